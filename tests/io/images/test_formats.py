import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps

from rulekb import RulekbError
from rulekb.io.images.discovery import find_images
from rulekb.io.images.sources import open_pages
from rulekb.model.pixels import Window
from tests.io.images.helpers import (
    load_image,
    make_noise,
    open_page,
    read_page,
    read_preprocessed,
    save_image,
)

RGB = make_noise(70, 90, 3)
RGB_16_BIT = np.random.default_rng(1).integers(0, 65536, (70, 90, 3), np.uint16)


@pytest.mark.parametrize("suffix", ["png", "bmp", "ppm", "webp", "tif"])
def test_lossless_formats_give_the_saved_pixels(tmp_path, suffix):
    assert (read_page(save_image(tmp_path / f"a.{suffix}", RGB, lossless=True))[0] == RGB).all()


def test_format_is_detected_from_content_not_suffix(tmp_path):
    assert (read_page(save_image(tmp_path / "a.jpg", RGB, format="PNG"))[0] == RGB).all()


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True, "tile": (32, 48)},
        {"compression": "lzw", "rowsperstrip": 1},
        {"compression": "zlib", "predictor": True, "rowsperstrip": 24},
        {"compression": "zstd", "tile": (16, 16), "byteorder": ">"},
        {"planarconfig": "separate"},
        {"planarconfig": "separate", "compression": "packbits", "tile": (32, 32)},
        {"planarconfig": "separate", "compression": "zlib", "rowsperstrip": 9},
    ],
)
def test_windows_are_read_from_every_tiff_layout(tmp_path, layout):
    planes = np.moveaxis(RGB_16_BIT, 2, 0)
    data = planes if "planarconfig" in layout else RGB_16_BIT
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb", **layout)
    raster = open_page(tmp_path / "a.tif")
    for window in (Window(0, 0, 70, 90), Window(15, 31, 66, 50), Window(69, 89, 70, 90)):
        assert (raster.read(window).values == planes[:, *window.slices]).all()


def test_reading_a_window_does_not_decode_other_tiles(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RGB[..., 0], tile=(32, 32), compression="zlib")
    path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    raster = open_page(path)
    assert (raster.read(Window(0, 0, 40, 40)).values[0] == RGB[:40, :40, 0]).all()
    with pytest.raises(RulekbError, match="damaged"):
        raster.read(Window(60, 80, 70, 90))


def test_sixteen_bit_colour_keeps_its_low_bits(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(RGB_16_BIT))
    (tmp_path / "a.ppm").write_bytes(b"P6 90 70 65535\n" + RGB_16_BIT.astype(">u2").tobytes())
    assert (read_page(tmp_path / "a.png")[0] == RGB_16_BIT).all()
    assert (read_page(tmp_path / "a.ppm")[0] == RGB_16_BIT).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif", "a.bmp"])
def test_palette_is_expanded_to_rgb(tmp_path, name):
    image = Image.fromarray(RGB).quantize(13)
    image.save(tmp_path / name)
    assert (read_page(tmp_path / name)[0] == np.asarray(image.convert("RGB"))).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_is_converted_to_rgb(tmp_path, name):
    Image.frombytes("CMYK", (90, 70), make_noise(70, 90, 4).tobytes()).save(tmp_path / name)
    with Image.open(tmp_path / name) as image:
        expected = np.asarray(image.convert("RGB"), int)
    assert np.abs(read_page(tmp_path / name)[0] - expected).max() <= 1


def test_pnm_maximum_sets_the_white_level(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 4095\n" + bytes([0, 1, 15, 255]))
    (tmp_path / "text.pgm").write_bytes(b"P2 2 1 4095\n0 4095\n")
    assert read_page(tmp_path / "a.pgm")[0].ravel().tolist() == [1, 4095]
    assert (
        read_preprocessed(tmp_path / "a.pgm")[0, 0, 1]
        == read_preprocessed(tmp_path / "text.pgm")[0, 0, 1]
        == 255
    )


def test_malformed_exif_is_ignored(tmp_path):
    assert (
        read_page(save_image(tmp_path / "a.jpg", RGB, exif=b"Exif\0\0malformed"))[0].shape
        == RGB.shape
    )


def test_pillow_pixel_limit_is_bypassed_and_restored(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_page(save_image(tmp_path / "a.jpg", RGB))[0].shape == RGB.shape
    assert Image.MAX_IMAGE_PIXELS == 100


def test_mpo_is_one_page_and_animations_are_rejected(tmp_path):
    frames = {"save_all": True, "append_images": [Image.fromarray(RGB[::-1])]}
    assert len(open_pages(save_image(tmp_path / "phone.jpg", RGB, format="MPO", **frames))) == 1
    with pytest.raises(RulekbError, match="is an animation"):
        open_pages(save_image(tmp_path / "a.gif", RGB, **frames))


def test_bilevel_images_are_read_with_white_as_255(tmp_path):
    bits = RGB[..., 0] > 128
    tifffile.imwrite(tmp_path / "a.tif", ~bits, photometric="miniswhite")
    for path in (tmp_path / "a.tif", save_image(tmp_path / "a.png", bits)):
        assert (read_preprocessed(path)[0] == bits * 255).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
def test_orientation_matches_exif_transpose(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    reference = Image.fromarray(load_image(save_image(tmp_path / name, RGB)))
    reference.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(reference))
    window = Window(3, 10, 40, 61)
    values = open_page(save_image(tmp_path / name, RGB, exif=exif)).read(window).values
    assert (np.moveaxis(values, 0, 2) == expected[window.slices]).all()


def test_every_nodata_encoding_gives_the_same_mask(tmp_path):
    nodata_mask = np.zeros((70, 90), bool)
    nodata_mask[10:20, 30:50] = True
    grey = RGB[..., 0].clip(1)
    rgba = np.dstack([RGB, np.where(nodata_mask, 0, 255).astype(np.uint8)])
    signed = np.where(nodata_mask, np.int16(32767), grey)
    tifffile.imwrite(tmp_path / "tag.tif", signed, extratags=[(42113, "s", 0, "32767")])
    profile = {"transform": rasterio.Affine.scale(2), "count": 1, "dtype": "uint8"}
    with rasterio.open(tmp_path / "mask.tif", "w", "GTiff", 90, 70, **profile) as dataset:
        dataset.write(grey, 1)
        dataset.write_mask(~nodata_mask)
    sources = [
        tmp_path / "tag.tif",
        tmp_path / "mask.tif",
        save_image(tmp_path / "alpha.png", rgba),
        save_image(tmp_path / "alpha.tif", rgba),
        save_image(tmp_path / "key.png", grey * ~nodata_mask, transparency=0),
        rgba,
        np.where(nodata_mask, np.nan, grey),
        np.where(nodata_mask, np.finfo(np.float32).min, grey),
        np.ma.array(grey, mask=nodata_mask),
    ]
    for source in sources:
        assert (read_page(source)[1] == nodata_mask).all()


@pytest.mark.parametrize(
    "options", [{}, {"ome": True}, {"imagej": True}, {"ome": True, "compression": "zlib"}]
)
def test_channels_are_bands_and_other_axes_are_pages(tmp_path, options):
    stack = make_noise(2, 3, 5, 20, 30)
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "TZCYX"}, **options)
    assert len(open_pages(tmp_path / "a.tif")) == 6
    assert (read_page(tmp_path / "a.tif", 5)[0] == np.moveaxis(stack[1, 1], 0, 2)).all()
    with pytest.raises(RulekbError, match="pages run from 1 to 6"):
        open_page(tmp_path / "a.tif", 7)


def test_multiband_array_saved_with_a_page_per_row_is_one_page(tmp_path):
    bands = make_noise(40, 50, 6)
    tifffile.imwrite(tmp_path / "a.tif", bands)
    assert (read_page(tmp_path / "a.tif")[0] == bands).all()


def test_thumbnails_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(RGB, metadata=None)
        writer.write(RGB[::2, ::2], subfiletype=1, metadata=None)
    assert [page.shape for page in open_pages(tmp_path / "a.tif")] == [(70, 90)]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp", "a.webp", "a.ppm"])
@pytest.mark.parametrize("fraction", [0, 0.002, 0.5, 0.9])
def test_truncated_file_is_named_in_the_error(tmp_path, name, fraction):
    path = save_image(tmp_path / name, RGB)
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(RulekbError, match=name):
        read_page(path)


def test_truncated_stack_is_rejected(tmp_path):
    path = tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as writer:
        for page in make_noise(3, 20, 30):
            writer.write(page, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[2].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(RulekbError, match="truncated after page 2"):
        open_pages(path)


@pytest.mark.parametrize(
    ("side", "message"), [(20_000, "pixels for each byte"), (60_000, "decode at once")]
)
def test_small_png_that_declares_a_huge_image_is_rejected(tmp_path, side, message):
    content = bytearray(save_image(tmp_path / "a.png", RGB[..., 0]).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(RulekbError, match=message):
        read_preprocessed(tmp_path / "a.png")


@pytest.mark.parametrize("layout", [{}, {"tile": (16, 16)}, {"compression": "zlib"}])
def test_small_tiff_that_declares_a_huge_image_is_rejected(tmp_path, layout):
    tifffile.imwrite(tmp_path / "a.tif", RGB[..., 0], metadata=None, **layout)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(500_000)
    with pytest.raises(RulekbError, match="500000×500000"):
        read_preprocessed(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5), "has the shape"),
        (np.zeros((0, 5)), "no pixels"),
        (np.zeros((2, 2, 600)), "600 bands"),
        (np.zeros((2, 2), complex), "real numbers"),
    ],
)
def test_invalid_arrays_are_rejected(array, message):
    with pytest.raises(RulekbError, match=message):
        open_page(array)


def test_directory_images_are_listed_in_natural_order(tmp_path):
    for name in ("10.png", "2.PNG", "deep/1.tif", "._2.png", ".cache/3.png"):
        save_image(tmp_path / name, RGB, format="PNG")
    assert [path.name for path in find_images([tmp_path])] == ["2.PNG", "10.png", "1.tif"]
