"""Georeferenced areas and outlines, and the compatibility of outputs with other programs."""

import csv
import json

import numpy as np
import pytest
import tifffile
from rasterio import Affine

from rulekb import KnowledgeBase
from rulekb.io.images import label_files
from rulekb.prediction.classify_images import classify_images
from tests.io.images.helpers import (
    compute_expected_labels,
    make_noise,
    make_threshold_rules,
    save_geotiff,
)
from tests.io.images.test_outlines import compute_signed_area

RULES = make_threshold_rules()


def classify_and_read_summary(image, output_directory, **options):
    batch = classify_images(RULES, [image], output_directory, **options)
    with batch.summary.open(encoding="utf-8") as file:
        return {row["class"]: row for row in csv.DictReader(file)}


def compute_zone_area(south, north, degrees):
    """Return the area in m² on WGS 84 between two parallels, over `degrees` of longitude."""
    sines = np.sin(np.radians([south, north]))
    e = 0.0818191908426
    areas_from_equator = (
        6356752.314245**2 / 2 * (sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e)
    )
    return np.radians(degrees) * (areas_from_equator[1] - areas_from_equator[0])


def test_area_in_degrees_is_correct_at_any_tile_size(tmp_path):
    pixels = np.zeros((700, 100), np.uint8)
    pixels[:100] = 200
    image = save_geotiff(tmp_path / "a.tif", pixels, "EPSG:4326", Affine(0.05, 0, 10, 0, -0.05, 70))
    areas = [
        classify_and_read_summary(image, tmp_path / str(tile), tile=tile)["light"]["area"]
        for tile in (None, 48)
    ]
    assert areas[0] == areas[1]
    assert float(areas[0]) == pytest.approx(compute_zone_area(65, 70, 5), 1e-6)
    regions = KnowledgeBase(RULES).regions(image)
    assert [region.area for region in regions] == pytest.approx(
        [compute_zone_area(35, 65, 5), compute_zone_area(65, 70, 5)], 1e-6
    )


def test_web_mercator_gives_the_area_on_the_ground(tmp_path):
    south, north = 6378137 * np.arcsinh(np.tan(np.radians([60, 61])))
    transform = Affine(111319.490793 / 50, 0, 0, 0, (south - north) / 50, north)
    image = save_geotiff(tmp_path / "a.tif", np.zeros((50, 50), np.uint8), "EPSG:3857", transform)
    dark = classify_and_read_summary(image, tmp_path / "o")["dark"]
    assert float(dark["area"]) == pytest.approx(compute_zone_area(60, 61, 1), 1e-5)


def test_summary_has_fractions_of_the_page_and_of_the_mapped_area(tmp_path):
    pixels = np.repeat(np.uint8([[0, 0, 50, 200]]), 4, 0)
    image = save_geotiff(tmp_path / "a.tif", pixels, "EPSG:32633", Affine.scale(2), nodata=0)
    light = classify_and_read_summary(image, tmp_path / "out")["light"]
    assert (float(light["share"]), float(light["mapped_share"])) == (0.25, 0.5)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32660", Affine(5000, 0, 8e5, 0, -5000, 2e5)),
        ("EPSG:4326", Affine(0.05, 0, 179.5, 0, -0.05, 10)),
        ("EPSG:4326", Affine(0.05, 0, -180.5, 0, -0.05, 10)),
    ],
)
def test_region_is_split_at_the_antimeridian(tmp_path, crs, transform):
    image = save_geotiff(tmp_path / "a.tif", np.zeros((20, 20), np.uint8), crs, transform)
    KnowledgeBase(RULES).regions(image, tmp_path / "r.geojson")
    geometry = json.loads((tmp_path / "r.geojson").read_text())["features"][0]["geometry"]
    shells = [np.array(rings[0]) for rings in geometry["coordinates"]]
    assert sorted(shell[np.abs(shell[:, 0]).argmax(), 0] for shell in shells) == [-180, 180]
    assert all(0 < compute_signed_area(shell) < 1 for shell in shells)


@pytest.mark.parametrize(("page", "plane"), [(1, None), (3, (2, 0)), (5, (1, 1))])
def test_region_records_its_plane_for_qupath(tmp_path, page, plane):
    stack = np.zeros((2, 3, 8, 8), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    KnowledgeBase(RULES).regions(tmp_path / "a.tif", tmp_path / "r.geojson", page=page)
    geometry = json.loads((tmp_path / "r.geojson").read_text())["features"][0]["geometry"]
    assert geometry.get("plane") == (plane and {"c": -1, "z": plane[0], "t": plane[1]})


def test_outputs_use_the_strips_and_planes_that_imagej_requires(tmp_path):
    stack = make_noise(2, 70, 90)
    scale = {"resolution": (2, 2), "metadata": {"unit": "nm", "axes": "ZYX"}}
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, **scale)
    outputs = classify_images(
        RULES, [tmp_path / "a.tif"], tmp_path / "o", probabilities=True, tile=32
    ).done[0]
    with (
        tifffile.TiffFile(outputs.labels) as labels,
        tifffile.TiffFile(outputs.probabilities) as probabilities,
    ):
        assert not any(
            page.is_tiled or page.samplesperpixel > 1
            for page in (labels.pages[0], probabilities.pages[0])
        )
        assert (labels.asarray(key=[0, 1]) == compute_expected_labels(stack)).all()
        assert (probabilities.asarray().argmax(1) == (stack > 128)).all()
        assert probabilities.imagej_metadata["Labels"][:2] == ["dark", "light"]
        assert probabilities.imagej_metadata["unit"] == labels.imagej_metadata["unit"] == "nm"


def test_page_too_large_for_imagej_is_written_in_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(label_files, "_MAX_STRIPPED_PIXELS", 100)
    tifffile.imwrite(tmp_path / "a.tif", pixels := make_noise(70, 90))
    outputs = classify_images(RULES, [tmp_path / "a.tif"], tmp_path / "o", tile=32).done[0]
    with tifffile.TiffFile(outputs.labels) as labels:
        assert labels.pages.first.is_tiled
        assert (labels.asarray() == compute_expected_labels(pixels)).all()
