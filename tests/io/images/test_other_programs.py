"""Files are read as ImageJ, GDAL and microscopes define them, and ImageJ can read the outputs."""

import struct

import numpy as np
import pytest
import rasterio
import tifffile

from rulekb import KnowledgeBase, RulekbError
from rulekb.io.images.preprocessing import infer_image_spec
from rulekb.io.images.sources import open_pages
from rulekb.model import ImageSpec
from rulekb.prediction.classify_images import classify_images
from tests.io.images.helpers import (
    compute_expected_labels,
    make_noise,
    make_threshold_rules,
    open_page,
    read_page,
    read_preprocessed,
    save_geotiff,
    save_image,
)
from tests.io.images.test_metadata import ZEISS, get_pixel_size, make_text_tag

PIXELS = make_noise(48, 64)
TRANSFORM = rasterio.Affine(10, 0, 400000, 0, -10, 5300000)


def save_geokeys(path, keys, scale=(10, 10, 0), origin=(400000, 5300000), **options):
    entries = [value for key in sorted(keys) for value in (key, 0, 1, keys[key])]
    tags = [
        (33550, "d", 3, scale),
        (33922, "d", 6, (0, 0, 0, *origin, 0)),
        (34735, "H", 4 + len(entries), (1, 1, 1, len(keys), *entries)),
    ]
    tifffile.imwrite(path, PIXELS, extratags=tags, **options)
    return path


def save_imagej(path, values, fields, **options):
    description = "\n".join(["ImageJ=1.54f", *fields.split(), ""])
    options.setdefault("photometric", "minisblack")
    tifffile.imwrite(path, values, description=description, metadata=None, **options)
    return path


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({3072: 25832, 4096: 5783}, (10, 10, "m")),
        ({3072: 2263}, (10, 10, "US ft")),
        ({3072: 2222}, (10, 10, "ft")),
        ({3072: 2314}, (3.047972654, 3.047972654, "m")),  # Clarke's foot.
    ],
)
def test_geotiff_unit_follows_from_the_epsg_code(tmp_path, keys, expected, byte_order):
    page = open_page(save_geokeys(tmp_path / "a.tif", {1024: 1, **keys}, byteorder=byte_order))
    assert get_pixel_size(page) == expected
    assert page.geometry.epsg == keys[3072]


def test_geotiff_in_grads_has_the_area_of_its_equivalent_in_degrees(tmp_path):
    grads = save_geokeys(tmp_path / "a.tif", {1024: 2, 2048: 4807}, (0.1, 0.1, 0), (0, 50))
    degrees = save_geokeys(tmp_path / "b.tif", {1024: 2, 2048: 4326}, (0.09, 0.09, 0), (0, 45))
    areas = [open_page(path).geometry.compute_pixel_area(3, 20) for path in (grads, degrees)]
    assert areas[0] == pytest.approx(areas[1])


def test_approximate_match_of_a_crs_gives_no_epsg_code(tmp_path):
    crs = rasterio.CRS.from_proj4(rasterio.CRS.from_epsg(32119).to_proj4())
    geometry = open_page(save_geotiff(tmp_path / "a.tif", PIXELS, crs, TRANSFORM)).geometry
    assert (geometry.unit, geometry.epsg) == ("m", None)


def test_geotiff_point_coordinates_refer_to_pixel_centres(tmp_path):
    page = open_page(save_geokeys(tmp_path / "a.tif", {1024: 1, 1025: 2, 3072: 25832}))
    assert page.geometry.transform == (10, 0, 399995, 0, -10, 5300005)


@pytest.mark.parametrize(
    ("name", "driver"),
    [("a.gtif", "GTiff"), ("a.png", "GTiff"), ("a.jp2", "JP2OpenJPEG"), ("a.png", "PNG")],
)
def test_labels_keep_the_georeferencing_of_any_format(tmp_path, name, driver):
    options = {"reversible": True, "quality": 100} if name == "a.jp2" else {}
    with rasterio.open(
        tmp_path / name, "w", driver, 64, 48, 1, "EPSG:25832", TRANSFORM, "uint8", **options
    ) as dataset:
        dataset.write(PIXELS, 1)
    classify_images(make_threshold_rules(), [tmp_path], tmp_path / "out")
    with rasterio.open(tmp_path / "out/a.tif") as labels:
        assert (labels.crs, labels.transform) == ("EPSG:25832", TRANSFORM)
        assert (labels.read(1) == compute_expected_labels(PIXELS)).all()


def test_georeferenced_probabilities_have_bands_for_gdal_and_pages_for_imagej(tmp_path):
    image = save_geotiff(tmp_path / "a.tif", PIXELS, "EPSG:25832", TRANSFORM)
    classify_images(make_threshold_rules(), [image], tmp_path / "out", probabilities=True)
    with rasterio.open(path := tmp_path / "out/a.probabilities.tif") as dataset:
        assert (dataset.descriptions, dataset.transform) == (("dark", "light"), TRANSFORM)
        assert not dataset.subdatasets + dataset.overviews(1)
        bands = dataset.read()
    assert ((bands[1] > bands[0]) == (PIXELS > 128)).all()
    assert (tifffile.imread(path) == bands).all()
    with tifffile.TiffFile(path) as tiff:  # ImageJ reads the first band of each page.
        for page, band in zip(tiff.pages, bands, strict=True):
            assert page.tags["BitsPerSample"].count == page.tags["SampleFormat"].count == 1
            assert len(page.dataoffsets) > 1
            assert (page.imagelength, page.imagewidth) == band.shape
            assert (np.memmap(path, "f4", "r", page.dataoffsets[0], band.shape) == band).all()
        assert tiff.pages[1].dataoffsets[0] > tiff.pages[0].dataoffsets[0] + bands[0].nbytes


def save_named_bands(path, names, values):
    with rasterio.open(path, "w", "GTiff", 64, 48, 3, None, TRANSFORM, "uint16") as dataset:
        dataset.write(values)
        dataset.descriptions = names
    return path


def test_named_bands_are_matched_although_one_has_no_name(tmp_path):
    values = make_noise(3, 48, 64).astype(np.uint16) * 9
    partial = save_named_bands(tmp_path / "a.tif", ("thermal", "swir", None), values)
    reordered = save_named_bands(tmp_path / "b.tif", (None, "swir", "thermal"), values[::-1])
    complete = save_named_bands(tmp_path / "c.tif", ("nir", "swir", "thermal"), values[::-1])
    spec = infer_image_spec([open_page(partial)])
    assert spec.bands == ("thermal", "swir", "band3")
    for path in partial, reordered, complete:
        assert (read_preprocessed(path, spec) == values).all()
    assert (
        read_preprocessed(partial, infer_image_spec([open_page(complete)])) == values[::-1]
    ).all()
    with pytest.raises(RulekbError, match="has the bands thermal, red, band3"):
        read_preprocessed(
            save_named_bands(tmp_path / "d.tif", ("thermal", "red", None), values), spec
        )


@pytest.mark.parametrize(
    ("name", "sidecar", "text"),
    [
        ("a.bmp", "a.txt", "$CM_FULL_SIZE 64 40\n$$SM_MICRON_BAR 5\n$$SM_MICRON_MARKER 10um\n"),
        ("a.jpg", "a.TXT", "DataSize=64x40\nPixelSize=2000\n"),
        ("a.png", "a-png.hdr", "PixelSizeX=2e-6\nPixelSizeY=2e-6\nImageStripSize=8\n"),
    ],
)
def test_microscope_sidecar_applies_to_any_format(tmp_path, name, sidecar, text):
    (tmp_path / sidecar).write_text(text)
    path = save_image(tmp_path / name, PIXELS)
    assert get_pixel_size(open_page(path)) in [(2, 2, "µm"), (2000, 2000, "nm")]
    assert read_page(path)[1].all(1).tolist() == [False] * 40 + [True] * 8


@pytest.mark.parametrize("background", [0, 255])
def test_zeiss_info_bar_is_found_in_the_pixels(tmp_path, background):
    pixels = make_noise(96, 128)
    pixels[84:95, 1:-1] = background
    pixels[87:92, 10:100:3] = 255 - background
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[make_text_tag(34118, ZEISS, 1)])
    assert read_page(tmp_path / "a.tif")[1].all(1).tolist() == [False] * 84 + [True] * 12


def test_saturated_specimen_is_not_an_info_bar(tmp_path):
    rows, columns = np.mgrid[:96, :128]
    pixels = np.where(rows > 75 + columns // 12, 0, make_noise(96, 128))
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[make_text_tag(34118, ZEISS, 1)])
    assert read_page(tmp_path / "a.tif")[1] is None


def test_olympus_display_copy_is_not_a_page(tmp_path):
    header = struct.pack("<4s6x5h6x32sh", b"SIS0", 0, 12, 1, 0, 120, b"", 1)
    calibration = struct.pack("<10xhdd8xd2x34s32s", -6, 2, 2, 100, b"", b"")
    tag = header + struct.pack("<hhI", 1, 1, 0) + calibration
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(np.dstack([PIXELS] * 3), metadata=None)
        writer.write(PIXELS.astype("u2") * 9, metadata=None, extratags=[(33560, 1, len(tag), tag)])
    content = bytearray(path.read_bytes())
    offset = content.index(calibration)
    struct.pack_into("<I", content, offset - 4, offset)
    path.write_bytes(content)
    (page,) = open_pages(path)
    assert (page.dtype, get_pixel_size(page)) == (np.uint16, (2, 2, "µm"))


def test_metamorph_stack_has_all_its_planes(tmp_path):
    planes = make_noise(3, 48, 64)
    z_and_times = [1, 2, 2451545, 0, 2451545, 0] * 3
    tags = [(33628, "I", 2, (0, 0)), (33629, "2I", 9, z_and_times)]
    tifffile.imwrite(path := tmp_path / "a.stk", planes[0], extratags=tags, metadata=None)
    content = path.read_bytes().replace(*(struct.pack("<HHI", 33629, 5, n) for n in (9, 3)))
    path.write_bytes(content + planes[1:].tobytes())
    classify_images(make_threshold_rules(), [tmp_path], tmp_path / "out")
    assert (tifffile.imread(tmp_path / "out/a.tif") == compute_expected_labels(planes)).all()


@pytest.mark.parametrize(
    ("fields", "spacing"),
    [("slices=3", 1), ("", 1), ("slices=3 spacing=-0.5", 0.5), ("frames=3", None)],
)
def test_imagej_spacing_defaults_to_one_unit(tmp_path, fields, spacing):
    fields += r" images=3 unit=\u00B5m"
    options = {"resolution": (4, 4), "resolutionunit": 1}
    page = open_page(save_imagej(tmp_path / "a.tif", make_noise(3, 8, 8), fields, **options))
    assert (*get_pixel_size(page), page.geometry.section_spacing) == (0.25, 0.25, "µm", spacing)
    assert bool(page.volume) == bool(spacing)


def test_imagej_resolution_per_centimetre_is_converted_to_micrometres(tmp_path):
    options = {"resolution": (20000, 20000), "resolutionunit": 3}
    page = open_page(save_imagej(tmp_path / "a.tif", PIXELS, "unit=um", **options))
    assert get_pixel_size(page) == (0.5, 0.5, "µm")


def test_labels_are_in_imagej_order_whatever_the_stored_order(tmp_path):
    planes = make_noise(3, 2, 8, 8)
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, metadata={"axes": "ZTYX"})
    classify_images(make_threshold_rules(), [tmp_path / "a.ome.tif"], tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "out/a.ome.tif") as tiff:
        assert "order" not in tiff.imagej_metadata
        labels = np.reshape([page.asarray() for page in tiff.pages], (2, 3, 8, 8))
    assert (labels == compute_expected_labels(planes.swapaxes(0, 1))).all()


def test_imagej_signed_values_are_read_as_int16(tmp_path):
    signed = PIXELS.astype(np.int16) * 8 - 1000
    stored = (signed.astype(int) + 32768).astype(np.uint16)
    path = save_imagej(tmp_path / "a.tif", stored, "cf=0 c0=-32768.0 c1=1.0 vunit=HU")
    assert open_page(path).value_type == "int16"
    assert (read_page(path)[0][..., 0] == signed).all()


# The values are those of ImageJ 1.53t's `Calibration.getCValue(50)`.
CALIBRATED_VALUES = {
    0: 3.5,
    1: 3753.5,
    2: 1.0003754e7,
    3: 1.0010004e7,
    4: 8.963378,
    5: 2.24905,
    6: 0.8109302,
    7: 43.049446,
    8: 5.4752812,
    9: 2.116447,
    10: 9551920.0,
    11: 1.9462603,
    12: 0.3607087,
    13: 3.0537398,
    20: 50.0,
    21: 0.7075702,
}


@pytest.mark.parametrize(("function", "expected"), CALIBRATED_VALUES.items())
def test_imagej_calibration_functions(tmp_path, function, expected):
    fields = f"cf={function} c0=2 c1=0.03 c2=1.5 c3=80 c4=0.001 vunit=OD"
    path = save_imagej(tmp_path / "a.tif", np.full((2, 2), 50, np.uint8), fields)
    assert read_page(path)[0] == pytest.approx(expected, rel=1e-5)


def test_rules_learned_without_calibration_read_the_stored_numbers(tmp_path):
    path = save_imagej(tmp_path / "a.tif", PIXELS, "cf=0 c0=1 c1=-0.001 vunit=OD")
    kb = KnowledgeBase(make_threshold_rules(spec=ImageSpec(value_type="uint8")))
    assert (kb.classify(path).labels == compute_expected_labels(PIXELS)).all()
