"""Rules record their training images' bands, value type and pixel size, and enforce them."""

import json

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from rulekb import KnowledgeBase, OptionError, Reading, RulekbError, store
from rulekb.io.images.preprocessing import infer_image_spec, preprocess_page
from rulekb.io.images.units import parse_pixel_size
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.model import ImageSpec, PixelSize
from rulekb.model.pixels import ArrayPixels, Window, get_full_window
from rulekb.model.rescaling import ResampledPixels
from tests.io.images.helpers import (
    compute_expected_labels,
    load_image,
    make_noise,
    make_threshold_rules,
    open_page,
    read_preprocessed,
    save_image,
)

STAINS = dict(zip(("DAPI", "GFP", "Alexa 594"), make_noise(3, 20, 30), strict=True))
DIM_PIXELS = (make_noise(60, 80) // 2).astype(np.uint16)
SPEC_10_NM = ImageSpec(pixel_size=PixelSize(10, 10, "nm"))


def create_ome_page(path, names, channel_names=None):
    metadata = {"axes": "CYX", "Channel": {"Name": list(channel_names or names)}}
    planes = np.stack([STAINS[name] for name in names])
    tifffile.imwrite(path, planes, ome=True, photometric="minisblack", metadata=metadata)
    return open_page(path)


def create_imagej_page(path, names):
    planes = np.stack([STAINS[name] for name in names])
    tifffile.imwrite(path, planes, imagej=True, metadata={"axes": "CYX", "Labels": list(names)})
    return open_page(path)


def create_geotiff_page(path, names):
    profile = {"transform": rasterio.Affine.scale(2), "count": len(names), "dtype": "uint8"}
    with rasterio.open(path, "w", "GTiff", 30, 20, **profile) as dataset:
        dataset.write(np.stack([STAINS[name] for name in names]))
        dataset.descriptions = names
    return open_page(path)


def save_with_pixel_size(path, pixels, nanometres):
    resolution = (1000 / nanometres,) * 2
    tifffile.imwrite(path, pixels, imagej=True, resolution=resolution, metadata={"unit": "um"})
    return path


@pytest.mark.parametrize("create_page", [create_ome_page, create_imagej_page, create_geotiff_page])
def test_bands_are_matched_by_name(tmp_path, create_page):
    first = create_ome_page(tmp_path / "a.tif", ["DAPI", "GFP"])
    spec = infer_image_spec([first, create_page(tmp_path / "b.tif", ["GFP", "DAPI"])])
    assert spec.bands == ("DAPI", "GFP")
    three_bands = create_page(tmp_path / "c.tif", ["Alexa 594", "GFP", "DAPI"])
    assert (read_preprocessed(three_bands, spec) == [STAINS["DAPI"], STAINS["GFP"]]).all()
    with pytest.raises(RulekbError, match="has the bands GFP, Alexa 594, but the rules are for DA"):
        read_preprocessed(create_page(tmp_path / "d.tif", ["GFP", "Alexa 594"]), spec)


def test_numbered_or_unnamed_bands_are_matched_by_position(tmp_path):
    numbered_page = create_ome_page(tmp_path / "a.tif", ["GFP", "DAPI"], ["Channel 1", "Channel 2"])
    named_page = create_ome_page(tmp_path / "b.tif", ["GFP", "DAPI"])
    assert infer_image_spec([numbered_page]).bands == ("band1", "band2")
    for image, spec in (
        (numbered_page, infer_image_spec([named_page])),
        (named_page, ImageSpec(("band1", "band2"))),
    ):
        assert (read_preprocessed(image, spec) == [STAINS["GFP"], STAINS["DAPI"]]).all()


@pytest.mark.parametrize("bands", [(2,), ("gfp",)])
def test_selected_band_is_found_by_name(tmp_path, bands):
    spec = infer_image_spec(
        [create_ome_page(tmp_path / "a.tif", ["DAPI", "GFP"])], Reading(bands=bands)
    )
    assert (
        read_preprocessed(create_ome_page(tmp_path / "b.tif", ["GFP", "DAPI"]), spec)
        == STAINS["GFP"]
    ).all()


@pytest.mark.parametrize("bands", [(3, 2, 1), (2,), ("red",), "grey"])
def test_band_selection_is_recorded_and_survives_relearning(bands):
    image = open_page(make_noise(9, 9, 3))
    spec = infer_image_spec([image], Reading(bands=bands))
    assert (
        read_preprocessed(image, spec) == read_preprocessed(image, spec, Reading(bands=bands))
    ).all()
    assert infer_image_spec([image], previous_rulebase=make_threshold_rules(spec=spec)) == spec


def test_unnamed_8_bit_bands_are_red_green_and_blue(tmp_path):
    spec = infer_image_spec([create_ome_page(tmp_path / "a.tif", STAINS, ["Blue", "Green", "Red"])])
    pixels = make_noise(9, 9, 3)
    assert (read_preprocessed(pixels, spec) == np.moveaxis(pixels, 2, 0)[::-1]).all()


def test_image_without_a_selected_band_is_rejected():
    spec = infer_image_spec([open_page(make_noise(9, 9, 5))], Reading(bands=(5, 4, 3)))
    with pytest.raises(RulekbError, match=r"learned with `bands=\(5, 4, 3\)`"):
        read_preprocessed(make_noise(9, 9, 3), spec)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32])
@pytest.mark.parametrize("gain", [1, 7, 100])
def test_values_of_the_training_type_are_unchanged(dtype, gain):
    spec = infer_image_spec([open_page((DIM_PIXELS * gain).astype(dtype))])
    with_bright_spot = DIM_PIXELS.copy()
    with_bright_spot[:6, :6] = 30_000
    for image in (
        with_bright_spot,
        DIM_PIXELS // 32,
        DIM_PIXELS * 0,
        DIM_PIXELS * 257,
        DIM_PIXELS * 0 + 32_767,
        DIM_PIXELS[:1, :1],
        DIM_PIXELS * 20,
    ):
        assert (read_preprocessed(image.astype(dtype), spec) == image).all()


def test_dim_image_is_scaled_like_the_stretched_training_images():
    pixels = make_noise(60, 80)
    assert np.allclose(
        read_preprocessed(pixels / 900, infer_image_spec([open_page(pixels / 255)])),
        pixels / 900 * 255,
        atol=1e-3,
    )


@pytest.mark.parametrize(
    "image", [DIM_PIXELS * 499, DIM_PIXELS / 300, DIM_PIXELS * 9, DIM_PIXELS + 0.5]
)
def test_other_value_type_requires_a_range_unless_it_converts_exactly(image):
    with pytest.raises(RulekbError, match="`range="):
        read_preprocessed(image, infer_image_spec([open_page(make_noise(9, 9))]))


def test_bright_spot_does_not_rescale_an_image_for_rules_without_a_type():
    with_bright_spot = DIM_PIXELS.copy()
    with_bright_spot[:6, :6] = 50_000
    with pytest.raises(RulekbError, match="`range="):
        read_preprocessed(with_bright_spot)


def test_geotiff_scale_and_offset_are_applied(tmp_path):
    path = tmp_path / "a.tif"
    numbers = DIM_PIXELS * 90
    profile = {"transform": rasterio.Affine.scale(2), "count": 1, "dtype": "uint16", "nodata": 0}
    with rasterio.open(path, "w", "GTiff", 80, 60, **profile) as dataset:
        dataset.write(numbers, 1)
        dataset.scales = [1e-4]
        dataset.offsets = [-0.1]
    numbers = np.where(numbers, numbers, np.nan)
    for spec in infer_image_spec([open_page(path)]), ImageSpec(high=1):
        assert np.allclose(
            read_preprocessed(path, spec), numbers * 1e-4 - 0.1, 0, 1e-6, equal_nan=True
        )
    assert np.allclose(read_preprocessed(path, ImageSpec(high=16383)), numbers, equal_nan=True)


@pytest.mark.parametrize(
    ("text", "size"),
    [("10nm", (10, 10, "nm")), ("0,5 um", (0.5, 0.5, "µm")), ("2x3e1 Microns", (2, 30, "µm"))],
)
def test_pixel_size_is_parsed(text, size):
    assert parse_pixel_size(text) == PixelSize(*size)


@pytest.mark.parametrize("text", ["10", "nm", "0nm", "-1nm", "3 parsecs", "1e99m"])
def test_invalid_pixel_size_is_rejected(text):
    with pytest.raises(OptionError, match="such as 10nm"):
        Reading(pixel_size=text)


def test_pixel_size_is_accepted_resampled_or_rejected_by_its_ratio(tmp_path):
    pixels = make_noise(40, 40)
    for nanometres in 9, 11:
        labels = KnowledgeBase(make_threshold_rules(spec=SPEC_10_NM)).classify(
            save_with_pixel_size(tmp_path / "a.tif", pixels, nanometres)
        )
        assert (labels.labels == compute_expected_labels(pixels)).all()
    for nanometres, side in (2.5, 10), (40, 160):
        page = open_page(save_with_pixel_size(tmp_path / "a.tif", pixels, nanometres))
        assert preprocess_page(page, SPEC_10_NM).scaled_pixels.shape == (side, side)
    for nanometres in 2.4, 41:
        with pytest.raises(RulekbError, match=r"rules are for 10 nm; .* more than a factor of 4"):
            read_preprocessed(
                save_with_pixel_size(tmp_path / "a.tif", pixels, nanometres), SPEC_10_NM
            )


@pytest.mark.parametrize(("shape", "method"), [((20, 16), "BOX"), ((150, 131), "LANCZOS")])
def test_resampling_agrees_with_pillow(shape, method):
    pixels = make_noise(60, 64).astype(np.float32)
    expected = Image.fromarray(pixels).resize(shape[::-1], Image.Resampling[method])
    resampled = ResampledPixels(ArrayPixels(pixels[None]), shape).read(Window(0, 0, *shape))[0]
    assert np.allclose(resampled[8:-8, 7:-7], np.asarray(expected)[8:-8, 7:-7], atol=0.01)


@pytest.mark.parametrize("size", ["3.7nm", "27nm", "6x19nm"])
def test_resampled_labels_and_nodata_do_not_depend_on_tile_size(size):
    pixels = make_noise(90, 70).astype(np.float32)
    pixels[30:37, 20:51] = pixels[5, 5] = np.nan
    rules = KnowledgeBase(make_threshold_rules(window=2, spec=SPEC_10_NM))
    reading = Reading(pixel_size=size)
    untiled, tiled = (
        rules.classify(pixels, reading=reading, probabilities=True, tile=tile) for tile in (999, 16)
    )
    assert (untiled.probabilities == tiled.probabilities).all()
    assert ((untiled.labels == 0) == np.isnan(pixels)).all()
    assert (untiled.no_data == np.isnan(pixels)).all()


def test_outputs_have_the_resolution_of_the_input(cli, tmp_path):
    rules = make_threshold_rules(window=2, spec=SPEC_10_NM)
    pixels = make_noise(30, 40)
    store.save_rulebase(kb := tmp_path / "kb.rules", rules, "test")
    expected = KnowledgeBase(rules).classify(pixels).labels.repeat(2, 0).repeat(2, 1)
    image = save_image(tmp_path / "a.png", pixels.repeat(2, 0).repeat(2, 1))
    size = ("--pixel-size", "5nm")
    output_directory = tmp_path / "out"
    cli("classify", kb, image, "-o", output_directory, *size)
    assert (load_image(output_directory / "a.png") == expected).all()

    def run_json_command(command, *options):
        return json.loads(cli(command, kb, image, *options, *size, "--json").stdout)

    metrics = run_json_command(
        "evaluate",
        "--masks",
        output_directory / "a.png",
        "--classes",
        output_directory / "classes.csv",
    )
    assert (metrics["accuracy"], metrics["total"]) == (1, 60 * 80)
    regions = run_json_command("regions")
    assert (sum(region["area"] for region in regions), regions[0]["unit"]) == (60 * 80 * 25, "nm²")
    for region in regions[:2] + regions[-2:]:
        assert (
            run_json_command("explain", "--at", f"{region['x']},{region['y']}")["label"]
            == region["class"]
        )
        assert run_json_command("explain", "--region", region["region"])["label"] == region["class"]


def test_training_images_are_resampled_to_one_pixel_size(tmp_path):
    pixels = make_noise(30, 40)
    mask = 1 + (pixels > 128).astype(np.uint8)
    zooms = (1, 2, 1)
    images = [
        save_with_pixel_size(tmp_path / f"{n}.tif", np.kron(pixels, np.ones((z, z), "u1")), 10 / z)
        for n, z in enumerate(zooms)
    ]
    image_set = read_labelled_images(images, [mask.repeat(z, 0).repeat(z, 1) for z in zooms]).images
    assert image_set.spec.pixel_size == PixelSize(0.01, 0.01, "µm")
    for image in image_set.images:
        assert (image.pixels.read(get_full_window(image.pixels)) == pixels).all()
        assert (image.labels.read(get_full_window(image.labels)) == mask).all()
