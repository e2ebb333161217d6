"""Metadata and sidecar files are interpreted as the program that wrote them intended."""

import numpy as np
import pytest
import rasterio
import tifffile

from rulekb import KnowledgeBase, RulekbError
from rulekb.io.images.sources import open_pages
from rulekb.prediction.classify_images import classify_images
from tests.io.images.helpers import (
    make_noise,
    make_threshold_rules,
    open_page,
    read_page,
    read_preprocessed,
    save_image,
)

PIXELS = make_noise(48, 64)
FEI = "[User]\r\nUser=a\r\n[Scan]\r\nPixelWidth=2e-006\r\nPixelHeight=2e-006\r\n"
ZEISS = "0\r\nAP_PIXEL_SIZE\r\nPixel Size = 125.0 nm\r\nAP_WIDTH\r\nWidth = 128.0 \xb5m\r\n"
PHENOM = '<FeiImage><pixelWidth unit="um">2</pixelWidth><databarHeight>8</databarHeight></FeiImage>'
TESCAN = "\1\2ImageStripSize=8\r\nPixelSizeX=2e-6\r\nPixelSizeY=2e-6\r\n"


def make_text_tag(code, text, data_type=2):
    data = text.encode("latin-1") + b"\0" * (data_type == 2)
    return code, data_type, len(data), data, True


def get_pixel_size(page):
    return *np.round(page.geometry.pixel_size, 9), page.geometry.unit


@pytest.mark.parametrize(
    ("tags", "sidecar_text", "specimen_rows"),
    [
        ([make_text_tag(34682, FEI + "[Image]\r\nResolutionY=40\r\n")], "", 40),
        ([make_text_tag(34682, FEI + "[PrivateFei]\r\nDatabarHeight=8\r\n")], "", 40),
        (
            [
                make_text_tag(
                    34682, FEI + "[Image]\r\nResolutionY=48\r\n[PrivateFei]\r\nDatabarHeight=8"
                )
            ],
            "",
            48,
        ),
        ([make_text_tag(34683, PHENOM)], "", 40),
        ([make_text_tag(50431, TESCAN, 1)], "", 40),
        ([make_text_tag(34118, ZEISS, 1)], "", 48),
        (
            [
                make_text_tag(65003, "µm"),
                make_text_tag(65004, "nm"),
                (65009, "d", 1, 2),
                (65010, "d", 1, 2e3),
            ],
            "",
            48,
        ),
        ([], "[SemImageFile]\nDataSize=64x40\nPixelSize=2000\n", 40),
        ([], "$CM_FULL_SIZE 64 40\n$$SM_MICRON_BAR 5\n$$SM_MICRON_MARKER 10um\n", 40),
    ],
)
def test_electron_micrograph_area_excludes_the_info_bar(
    tmp_path, tags, sidecar_text, specimen_rows
):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, metadata=None, extratags=tags)
    (tmp_path / "a.txt").write_text(sidecar_text)
    prediction = KnowledgeBase(make_threshold_rules()).classify(tmp_path / "a.tif")
    assert prediction.labels[:specimen_rows].all()
    assert not prediction.labels[specimen_rows:].any()
    area = sum(
        entry.area / (1e6 if entry.unit == "nm²" else 1)
        for entry in prediction.areas
        if entry.kind != "no data"
    )
    assert area == pytest.approx(specimen_rows * 64 * 4)


def test_each_ome_scene_has_its_own_pixel_size(tmp_path):
    scenes = [
        {"PhysicalSizeX": 2, "PhysicalSizeY": 2},
        {"PhysicalSizeX": 0.1, "PhysicalSizeY": 100, "PhysicalSizeYUnit": "nm"},
        {"PhysicalSizeX": 9, "PhysicalSizeY": 9, "Name": "macro image"},
    ]
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as writer:
        for metadata in scenes:
            writer.write(PIXELS, metadata=metadata | {"PhysicalSizeXUnit": "mm"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('"mm"', '"&#181;m"'))
    assert list(map(get_pixel_size, open_pages(path))) == [(2, 2, "µm"), (0.1, 0.1, "µm")]


def test_imagej_pixel_height_may_have_another_unit(tmp_path):
    units = {"unit": "micron", "yunit": "nm"}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, resolution=(2, 0.002), metadata=units)
    assert get_pixel_size(open_page(tmp_path / "a.tif")) == (0.5, 0.5, "µm")


@pytest.mark.parametrize(
    "lookup_table",
    [
        np.outer([1, 1, 1], range(255, -1, -1)),
        np.outer([0, 1, 0], range(256)),
        np.column_stack([(0, 0, 255), np.outer([1, 1, 1], range(1, 255)), (255, 0, 0)]),
    ],
)
def test_imagej_lookup_table_is_ignored(tmp_path, lookup_table):
    tifffile.imwrite(
        tmp_path / "a.tif", PIXELS, imagej=True, colormap=lookup_table.astype("u2") * 256
    )
    assert (read_preprocessed(tmp_path / "a.tif") == PIXELS).all()


def test_unmarked_preview_is_not_a_page(tmp_path):
    pixels = PIXELS.repeat(4, 0).repeat(4, 1)
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for page in PIXELS, pixels, make_noise(48, 64, seed=1):
            writer.write(page, metadata=None)
    assert [page.shape for page in open_pages(tmp_path / "a.tif")] == [(192, 256), (48, 64)]


@pytest.mark.parametrize("layout", [{"compress": "lerc"}, {"compress": "lerc_zstd", "tiled": True}])
def test_nan_in_lerc_is_no_data(tmp_path, layout):
    values = np.where(PIXELS < 30, np.nan, PIXELS).astype(np.float32)
    profile = {"transform": rasterio.Affine.scale(2), "count": 1, "dtype": "float32"}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 64, 48, **profile, **layout) as dataset:
        dataset.write(values, 1)
    assert np.array_equal(read_preprocessed(tmp_path / "a.tif")[0], values, equal_nan=True)


def test_sidecars_provide_mask_transform_and_crs(tmp_path):
    transform = rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)
    profile = {"transform": transform, "crs": "EPSG:32633", "count": 1, "dtype": "uint8"}
    sidecar_options = {"profile": "baseline", "tfw": True}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        rasterio.open(
            tmp_path / "a.tif", "w", "GTiff", 64, 48, **profile, **sidecar_options
        ) as dataset,
    ):
        dataset.write(PIXELS, 1)
        dataset.write_mask(PIXELS > 30)
    assert {path.suffix for path in tmp_path.iterdir()} == {".tif", ".tfw", ".msk", ".xml"}
    classify_images(make_threshold_rules(), [tmp_path / "a.tif"], tmp_path / "out")
    with rasterio.open(tmp_path / "out/a.tif") as labels:
        assert (labels.crs, labels.transform) == ("EPSG:32633", transform)
        assert ((labels.read(1) > 0) == (PIXELS > 30)).all()


def test_world_file_georeferences_labels_and_invalidates_them_when_changed(tmp_path):
    images = [save_image(tmp_path / name, PIXELS) for name in ("a.tif", "b.tif")]
    for east in 100, 1000:
        (tmp_path / "a.tfw").write_text(f"2\n0\n0\n-2\n{east + 1}\n199\n")
        classify_images(make_threshold_rules(), images, tmp_path / "out")
        with rasterio.open(tmp_path / "out/a.tif") as labels:
            assert labels.transform[:6] == (2, 0, east, 0, -2, 200)


def test_world_file_georeferences_a_png(tmp_path):
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n101\n199\n")
    page = open_page(save_image(tmp_path / "a.png", PIXELS))
    assert page.geometry.transform == (2, 0, 100, 0, -2, 200)


@pytest.mark.parametrize("layout", [{"predictor": True, "byteorder": ">"}, {"tile": (32, 48)}])
def test_lzw_is_decoded_in_every_layout(tmp_path, layout):
    rgb_16_bit = make_noise(50, 70, 3).astype(np.uint16) * 201
    tifffile.imwrite(tmp_path / "a.tif", rgb_16_bit, compression="lzw", rowsperstrip=7, **layout)
    assert (read_page(tmp_path / "a.tif")[0] == rgb_16_bit).all()


def test_damaged_lzw_file_does_not_stop_the_batch(tmp_path):
    tifffile.imwrite(tmp_path / "good.tif", PIXELS, compression="lzw")
    content = bytearray((tmp_path / "good.tif").read_bytes())
    with tifffile.TiffFile(tmp_path / "good.tif") as tiff:
        second_byte_offset = tiff.pages.first.dataoffsets[0] + 1
    for value in range(0x41, 0x80, 4):  # These make the first LZW code invalid.
        content[second_byte_offset] = value
        (tmp_path / f"{value}.tif").write_bytes(content)
    result = classify_images(make_threshold_rules(), [tmp_path], tmp_path / "out")
    assert ([file.image.name for file in result.done], len(result.failed)) == (["good.tif"], 16)
    with pytest.raises(RulekbError, match=r"65\.tif: is truncated, damaged"):
        read_page(tmp_path / "65.tif")
