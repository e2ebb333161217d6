"""Every file in a directory is read by its content, or named as skipped."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from rulekb.errors import RulekbWarning
from rulekb.io.images.discovery import find_images
from rulekb.prediction.classify_images import classify_images
from tests.io.images.helpers import make_noise, make_threshold_rules, read_page, save_image

PIXELS = make_noise(16, 24)
FORMATS = {"a.jfif": "JPEG", "b.jp2": "JPEG2000", "c": "PNG", "d.dib": "BMP", "e.gtif": "TIFF"}


@pytest.mark.filterwarnings("error::rulekb.errors.RulekbWarning")
def test_content_decides_the_input_and_output_format(tmp_path):
    for name, image_format in (FORMATS | {"f.tif": "PNG"}).items():
        save_image(tmp_path / name, PIXELS, format=image_format)
    for name in "a.txt", "e.gtif.aux.xml", "e.gtif.ovr", "c.json", "classes.csv", "k.rules":
        (tmp_path / name).write_text("")
    result = classify_images(make_threshold_rules(), [tmp_path], tmp_path / "out")
    names = [file.labels.name for file in result.done]
    assert names == ["a.png", "b.tif", "c.png", "d.png", "e.tif", "f.png"]


def test_other_files_are_named_as_skipped(tmp_path):
    image = save_image(tmp_path / "a.png", PIXELS)
    save_image(tmp_path / "raw/b.nef", PIXELS, format="TIFF")
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE")
    (tmp_path / "d.zip").write_bytes(b"PK")
    (tmp_path / "c.csv").write_text("BMI,age,weight,height\n")
    with pytest.warns(
        RulekbWarning, match=r"skipped 4 file.*: a\.czi, c\.csv, d\.zip, raw.b\.nef$"
    ):
        assert find_images([tmp_path]) == [image]


@pytest.mark.parametrize("values", [make_noise(16, 24, 3), PIXELS.astype(np.uint16) * 200])
@pytest.mark.parametrize("name", ["a.jp2", "a.j2k"])
def test_jpeg_2000_keeps_its_bands_and_bits(tmp_path, values, name):
    Image.fromarray(values).save(tmp_path / name)
    assert (read_page(tmp_path / name)[0] == np.atleast_3d(values)).all()


def test_array_with_tags_for_one_plane_has_all_its_planes(tmp_path):
    planes = make_noise(5, 20, 24)
    tifffile.imwrite(tmp_path / "a.tif", planes, truncate=True)
    assert (read_page(tmp_path / "a.tif", 5)[0][..., 0] == planes[4]).all()
