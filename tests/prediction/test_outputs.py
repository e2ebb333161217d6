"""The files that `classify_images` writes for one image."""

import csv

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from rulekb.evaluation.scoring import evaluate_dataset
from rulekb.prediction.classify_images import classify_images
from rulekb.prediction.datasets import open_dataset
from rulekb.prediction.image_prediction import ImagePrediction
from rulekb.prediction.inputs import LabelOptions
from tests.io.images.helpers import (
    DARK,
    LIGHT,
    compute_expected_labels,
    load_image,
    make_noise,
    make_threshold_rules,
    open_page,
    save_image,
)

RULES = make_threshold_rules()
IMAGE = make_noise(75, 101)


def read_summary(output):
    with (output / "summary.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_geotiff(path, array, crs, transform, **options):
    height, width = array.shape
    profile = {"crs": crs, "transform": transform, "count": 1, "dtype": array.dtype}
    with rasterio.open(path, "w", "GTiff", width, height, **profile, **options) as dataset:
        dataset.write(array, 1)
    return path


def test_a_png_gives_a_palette_image_a_legend_a_summary_and_a_preview(tmp_path):
    output = tmp_path / "new/out"
    classify_images(RULES, [save_image(tmp_path / "a.png", IMAGE)], output)
    with Image.open(output / "a.png") as labels:
        assert labels.mode == "P"
        assert (np.asarray(labels) == compute_expected_labels(IMAGE)).all()
        assert labels.getpalette()[3 * DARK : 3 * DARK + 3] == [0x10, 0x20, 0x30]
    assert (output / "classes.csv").read_text() == "value,name\n3,dark\n7,light\n"
    light = (IMAGE > 128).sum()
    assert [(row["class"], int(row["pixels"])) for row in read_summary(output)] == [
        ("dark", IMAGE.size - light),
        ("light", light),
        ("unknown", 0),
        ("no data", 0),
    ]
    assert load_image(output / "a.overlay.jpg").ndim == 3


@pytest.mark.parametrize("shape", [(1, 1), (3, 4100), (1700, 5)])
def test_odd_shapes_and_the_size_of_their_previews(tmp_path, shape):
    array = make_noise(*shape)
    rules = make_threshold_rules(names=("dark", "a very long name " * 30))
    classify_images(rules, [save_image(tmp_path / "a.tif", array)], tmp_path / "out")
    assert (load_image(tmp_path / "out/a.tif") == compute_expected_labels(array)).all()
    assert max(load_image(tmp_path / "out/a.overlay.jpg").shape) <= 2048


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_tiles_and_threads_change_no_label(tmp_path, name):
    rules, image = make_threshold_rules(window=6), save_image(tmp_path / name, IMAGE)
    expected = ImagePrediction(rules, IMAGE).label_page().labels
    assert len(np.unique(expected)) == 2
    for tile, threads in ((16, 3), (37, 1), (10**6, 2)):
        classify_images(rules, [image], tmp_path / "out", tile=tile, threads=threads)
        assert (load_image(tmp_path / "out" / name) == expected).all()


def test_probabilities_are_the_softmax_of_the_weights(tmp_path):
    image = save_image(tmp_path / "a.png", IMAGE)
    classify_images(RULES, [image], tmp_path / "out", probabilities=True, tile=32)
    probabilities = tifffile.imread(tmp_path / "out/a.probabilities.tif")
    expected = np.where(IMAGE > 128, 1 / (1 + np.exp(-2)), 1 / (1 + np.exp(1)))
    assert np.allclose(probabilities, [1 - expected, expected], atol=1e-5)
    assert (load_image(tmp_path / "out/a.png") == compute_expected_labels(IMAGE)).all()


def test_a_stack_is_labelled_page_by_page(tmp_path):
    pages = [IMAGE, make_noise(20, 30), make_noise(75, 101, seed=2)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for page in pages:
            writer.write(page)
    classify_images(RULES, [tmp_path / "a.tif"], tmp_path / "out", tile=48, probabilities=True)
    with tifffile.TiffFile(tmp_path / "out/a.tif") as labels:
        for page, label_page in zip(pages, labels.pages, strict=True):
            assert (label_page.asarray() == compute_expected_labels(page)).all()
    assert {row["page"] for row in read_summary(tmp_path / "out")} == {"1", "2", "3"}


def test_a_geotiff_keeps_its_georeferencing_and_no_data_changes_no_label(tmp_path):
    values = np.full((40, 60), 200, np.float32)
    values[10:20, 10:30] = -99999
    transform = rasterio.Affine(30, 2, 500000, 3, -30, 4000000)
    image = write_geotiff(tmp_path / "a.tif", values, "EPSG:32617", transform, nodata=-99999)
    classify_images(make_threshold_rules(window=8), [image], tmp_path / "out", probabilities=True)
    for name in ("a.probabilities.tif", "a.tif"):
        with rasterio.open(tmp_path / "out" / name) as dataset:
            assert (dataset.crs, dataset.transform) == ("EPSG:32617", transform)
            labels, bands = dataset.read(1), dataset.descriptions
        assert name == "a.tif" or bands == ("dark", "light")
    assert (labels == np.where(values < 0, 0, LIGHT)).all()
    areas = {
        row["class"]: (float(row["area"]), row["unit"]) for row in read_summary(tmp_path / "out")
    }
    assert areas["light"] == (2200 * 906, "m²")
    assert areas["no data"] == (200 * 906, "m²")
    assert areas["unknown"] == (0, "m²")


def test_areas_in_degrees_are_converted_to_square_metres(tmp_path):
    transform = rasterio.Affine(0.01, 0, 10, 0, -0.01, 60.5)
    array = np.zeros((100, 100), np.uint8)
    image = write_geotiff(tmp_path / "a.tif", array, "EPSG:4326", transform)
    classify_images(RULES, [image], tmp_path / "out")
    # At 60 degrees, a degree is 111,412 m along the meridian and 55,800 m along the parallel.
    assert float(read_summary(tmp_path / "out")[0]["area"]) == pytest.approx(
        111412 * 55800, rel=1e-3
    )


@pytest.mark.parametrize(
    ("options", "pixel", "unit"),
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "um"}}, (0.25, 0.5), "µm"),
        ({"ome": True, "metadata": {"PhysicalSizeX": 3, "PhysicalSizeY": 2}}, (3, 2), "µm"),
        ({"resolution": (20000, 20000), "resolutionunit": "CENTIMETER"}, (0.5, 0.5), "µm"),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None, ""),
    ],
)
def test_a_micrograph_keeps_its_pixel_size(tmp_path, options, pixel, unit):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, **options)
    (outcome,) = classify_images(RULES, [tmp_path / "a.tif"], tmp_path / "out").done
    geometry, dark = open_page(outcome.labels).geometry, outcome.areas[0]
    assert (geometry.pixel_size, geometry.unit) == (pixel, unit)
    assert dark.area == (pixel and pytest.approx(dark.pixels * pixel[0] * pixel[1]))


def test_evaluation_counts_labelled_pixels_that_have_data():
    array = np.array([[0, 0, 255, 255, np.nan, 0, 255]])
    mask = np.array([[1, 2, 2, 3, 1, 0, 2]])
    classes = {1: "dark", 2: "light", 3: "other"}
    evaluation = evaluate_dataset(open_dataset(RULES, array, LabelOptions(mask, classes)))
    assert evaluation.classes == ("dark", "light", "other")
    assert evaluation.confusion.tolist() == [[1, 0, 0, 0], [1, 2, 0, 0], [0, 1, 0, 0]]
