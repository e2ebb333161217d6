from dataclasses import replace

import numpy as np
import pytest
import tifffile

from rulekb import OptionError, RulekbError
from rulekb.io.images.options import Reading
from rulekb.io.images.preprocessing import infer_image_spec, preprocess_page
from rulekb.io.images.sources import open_pages
from rulekb.model import ImageSpec
from rulekb.model.pixels import get_full_window
from tests.io.images.helpers import COLOUR, GREY, make_noise, open_page, read_preprocessed

PIXELS = make_noise(60, 80)
PIXELS_UINT16 = PIXELS.astype(np.uint16)
FULL_16_BIT = PIXELS_UINT16 * 256 + make_noise(60, 80, seed=1)
ENCODINGS = {
    "uint8": PIXELS,
    "grey as RGB": np.dstack([PIXELS] * 3),
    "grey as RGBA": np.dstack([PIXELS] * 3 + [np.full_like(PIXELS, 255)]),
    "stretched to 16 bits": PIXELS_UINT16 * 257,
    "shifted to 16 bits": PIXELS_UINT16 << 8,
    "16 bits, not stretched": PIXELS_UINT16,
    "16-bit RGB": np.dstack([PIXELS_UINT16 * 257] * 3),
    "floats to 1": (PIXELS / 255).astype(np.float32),
    "doubles to 1": PIXELS / 255,
    "floats to 255": PIXELS.astype(np.float32),
    "64-bit integers": PIXELS.astype(np.int64),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_of_an_8_bit_image_gives_identical_values(encoding):
    spec = infer_image_spec([open_page(ENCODINGS[encoding])])
    assert replace(spec, value_type=None) == GREY
    assert all(
        (read_preprocessed(source, spec) == PIXELS).all()
        for source in (PIXELS, ENCODINGS[encoding])
    )
    assert (
        read_preprocessed(ENCODINGS[encoding], infer_image_spec([open_page(PIXELS)])) == PIXELS
    ).all()
    assert (read_preprocessed(ENCODINGS[encoding]) == PIXELS).all()


def test_dark_image_stretched_to_16_bits_is_not_read_as_12_bit():
    assert (read_preprocessed(PIXELS_UINT16 // 32 * 257) == PIXELS // 32).all()


def test_uint8_is_not_converted():
    assert read_preprocessed(PIXELS).dtype == np.uint8


@pytest.mark.parametrize(
    ("image", "high"),
    [
        (FULL_16_BIT, 65535),
        (FULL_16_BIT >> 4, 4095),
        (FULL_16_BIT >> 2, 16383),
        (FULL_16_BIT / 65535, 1),
        (FULL_16_BIT / 257, 255),
    ],
)
def test_spec_records_the_range_of_the_training_image(image, high):
    spec = infer_image_spec([open_page(image)])
    assert (spec.low, spec.high) == (0, high)
    assert np.allclose(read_preprocessed(image, spec), image, atol=high * 1e-6)


@pytest.mark.parametrize(
    ("image", "high", "expected"),
    [
        (FULL_16_BIT, 255, FULL_16_BIT / 257),
        (PIXELS, 65535, PIXELS_UINT16 * 257),
        (PIXELS, 1, PIXELS / 255),
        (PIXELS.astype(float), 1, PIXELS / 255),
        (FULL_16_BIT / 65535, 255, FULL_16_BIT / 257),
    ],
)
def test_standard_ranges_are_converted(image, high, expected):
    assert np.allclose(read_preprocessed(image, ImageSpec(high=high)), expected, atol=high * 1e-5)


@pytest.mark.parametrize(
    ("image", "high"),
    [
        (FULL_16_BIT >> 4, 255),
        (FULL_16_BIT >> 4, 65535),
        (FULL_16_BIT >> 11, 255),
        (FULL_16_BIT, 4095),
        (PIXELS, 4095),
        (PIXELS_UINT16, 4095),
        (FULL_16_BIT / 257, 1),
        (PIXELS - 128.0, 255),
        (FULL_16_BIT / 65535, 3100),
    ],
)
def test_ambiguous_scale_is_rejected(image, high):
    with pytest.raises(RulekbError, match="`range="):
        read_preprocessed(image, ImageSpec(high=high))


def test_range_option_sets_the_scale():
    assert np.allclose(read_preprocessed(PIXELS_UINT16 * 16, GREY, Reading((0, 4080))), PIXELS)
    with pytest.raises(OptionError):
        Reading((5, 5))


def test_declared_bit_depth_sets_the_scale(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS_UINT16 % 16, bitspersample=12)
    assert np.allclose(read_preprocessed(tmp_path / "a.tif"), PIXELS_UINT16 % 16 * 255 / 4095)


@pytest.mark.parametrize(
    "images",
    [
        [FULL_16_BIT, FULL_16_BIT >> 6],
        [FULL_16_BIT / 1000 - 20, FULL_16_BIT / 9000],
        [FULL_16_BIT / 1e9],
        [FULL_16_BIT * 1e3],
        [(FULL_16_BIT >> 3).astype(np.int16) - 1000],
    ],
)
def test_training_images_keep_their_values(images):
    spec = infer_image_spec([open_page(image) for image in images])
    for image in images:
        assert np.allclose(read_preprocessed(image, spec), image)


def test_dim_page_uses_the_scale_of_its_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([FULL_16_BIT >> 8, FULL_16_BIT]))
    pixels = preprocess_page(open_pages(tmp_path / "a.tif")[0], GREY)
    assert np.allclose(pixels.read(get_full_window(pixels)), (FULL_16_BIT >> 8) / 257)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("high", [1, 255, 65535])
def test_zero_image_is_valid_for_any_range(dtype, high):
    assert not read_preprocessed(np.zeros((4, 4), dtype), ImageSpec(high=high)).any()


@pytest.mark.parametrize(
    ("image", "spec", "message"),
    [
        (make_noise(9, 9, 3), GREY, '`bands="grey"`'),
        (PIXELS, COLOUR, r"`bands=\(1, 1, 1\)`"),
        (make_noise(9, 9, 5), COLOUR, r"`bands=\(1, 2, 3\)`"),
        (make_noise(9, 9, 2), COLOUR, "has 2 bands, but the rules are for 3"),
    ],
)
def test_mismatched_band_count_is_rejected(image, spec, message):
    with pytest.raises(RulekbError, match=message):
        read_preprocessed(image, spec)


def test_bands_option_selects_bands():
    image = make_noise(9, 9, 5)
    selected = read_preprocessed(image, COLOUR, Reading(bands=(5, 1, 2)))
    assert (np.moveaxis(selected, 0, 2) == image[..., [4, 0, 1]]).all()
    red = np.full((2, 2, 3), (255, 0, 0), np.uint8)
    assert (read_preprocessed(red, GREY, Reading(bands="grey")) == 76).all()
    with pytest.raises(RulekbError, match="from 1 to 5"):
        read_preprocessed(image, GREY, Reading(bands=(6,)))
