"""`KnowledgeBase.regions`: its list, its statistics and its output files."""

import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from rulekb import KnowledgeBase, OptionError, Reading, RulekbError
from rulekb.errors import RulekbWarning
from rulekb.language import parse
from tests.io.images.helpers import make_threshold_rules

KB = KnowledgeBase(make_threshold_rules())


def draw_squares(*sides):
    image = np.zeros((40, 100), np.uint8)
    for index, side in enumerate(sides):
        image[5 : 5 + side, 5 + 30 * index : 5 + 30 * index + side] = 255
    return image


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "in").mkdir()
    for name, sides in {"a": (10, 20, 4), "b": (10,), "c": ()}.items():
        Image.fromarray(draw_squares(*sides)).save(tmp_path / "in" / f"{name}.png")
    return tmp_path / "in"


def test_a_directory_gives_one_table_and_statistics_in_physical_units(image_directory, tmp_path):
    output = tmp_path / "r.csv"
    regions = KB.regions(
        image_directory, output, class_name="light", reading=Reading(pixel_size="10nm")
    )
    rows = list(csv.DictReader(output.read_text("utf-8").splitlines()))
    assert [(r["image"][-5:], float(r["area"]), r["unit"]) for r in rows] == [
        (f"{name}.png", 100 * side**2, "nm²")
        for name, side in zip("aaab", (20, 10, 4, 10), strict=True)
    ]
    diameter = 100 * 2 / np.sqrt(np.pi)
    assert float(rows[1]["diameter"]) == pytest.approx(diameter)
    assert (rows[1]["surroundings"], rows[1]["touches_border"], rows[3]["nearest"]) == (
        "dark",
        "no",
        "",
    )
    light = regions.census.classes["light"]
    assert light.summary[:3] == pytest.approx((4, 4 / 1.2e6, 616 / 12000))
    assert light.summary.quartiles[1] == pytest.approx(diameter)
    assert light.spread["count"] == pytest.approx((4 / 3, np.std([3, 1, 0], ddof=1)))
    assert sum(light.histogram) == 4
    assert "1.33 ± 1.5" in repr(regions.census)


def test_a_tiff_of_region_numbers_omits_other_classes(image_directory, tmp_path):
    KB.regions(image_directory / "a.png", tmp_path / "n.tif", class_name="light", max_listed=0)
    numbers = tifffile.imread(tmp_path / "n.tif")
    assert numbers[5, [0, 5, 35, 65]].tolist() == [0, 3, 2, 4]
    assert ((numbers > 0) == (draw_squares(10, 20, 4) > 0)).all()
    with pytest.raises(OptionError, match="regions of one image"):
        KB.regions(image_directory, tmp_path / "all.tif")


@pytest.mark.parametrize("image", [draw_squares(), np.full((4, 4), np.nan)])
def test_an_image_without_matching_regions_gives_an_empty_list(image, tmp_path):
    regions = KB.regions(image, [tmp_path / "r.csv", tmp_path / "r.tif"], class_name="light")
    assert (regions, regions.census.classes["light"].summary) == ([], (0, 0, 0, ()))
    assert "light" in repr(regions.census)


def test_a_bad_file_is_named_and_the_others_are_measured(cli, image_directory, tmp_path):
    KB.save(rules := tmp_path / "kb.rules")
    (image_directory / "b.png").write_bytes((image_directory / "b.png").read_bytes()[:60])
    result = cli("regions", rules, image_directory, "-o", tmp_path / "r.csv", status=1)
    assert "b.png: is truncated" in result.stderr
    rows = csv.DictReader((tmp_path / "r.csv").read_text("utf-8").splitlines())
    assert [row["image"][-5] for row in rows] == list("aaaac")


def test_if_every_file_fails_all_are_named_and_nothing_is_written(tmp_path):
    with pytest.raises(RulekbError, match=r"(?s)a\.png.*b\.png"):
        KB.regions([tmp_path / "a.png", tmp_path / "b.png"], tmp_path / "r.csv")
    assert not (tmp_path / "r.csv").exists()


@pytest.mark.parametrize("stage", ["", "region rule speck: if [pixels < 2] then dissolve"])
@pytest.mark.parametrize("use_within", [True, False])
def test_a_region_that_within_or_no_data_cuts_touches_the_border(tmp_path, stage, use_within):
    image, is_outside = draw_squares(10, 20), np.zeros((40, 100), bool)
    is_outside[:, 45:] = True
    Image.fromarray(~is_outside).save(tmp_path / "within.png")
    regions = KnowledgeBase(parse(KB.text + stage)).regions(
        image if use_within else np.ma.array(image, mask=is_outside),
        class_name="light",
        reading=Reading(within=tmp_path / "within.png" if use_within else None),
    )
    assert [(r.pixels, r.measurements["touches_border"]) for r in regions] == [
        (200, "yes"),
        (100, "no"),
    ]


def test_geojson_has_every_field_where_qupath_reads_it(tmp_path):
    KB.regions(draw_squares(10), tmp_path / "r.geojson", class_name="light")
    (feature,) = json.loads((tmp_path / "r.geojson").read_text("utf-8"))["features"]
    measurements, metadata = (feature["properties"][key] for key in ("measurements", "metadata"))
    expected = {"area": 100, "pixels": 100, "perimeter": 36, "solidity": 1, "centre_x": 9.5}
    assert {name: measurements[name] for name in expected} == expected
    assert all(isinstance(value, int | float) for value in measurements.values())
    assert (metadata["touches_border"], metadata["surroundings"]) == ("no", "dark")


@pytest.mark.parametrize("pixel_size", ["40nm", "2.5nm"])
def test_resampling_is_reported(image_directory, tmp_path, pixel_size):
    kb = KnowledgeBase(parse(KB.text.replace("0..255", "0..255 pixel 10 nm", 1)))
    reading, message = Reading(pixel_size=pixel_size), "resampled by a factor of 4 .* 10 nm"
    with pytest.warns(RulekbWarning, match=f"a.png: {message}"):
        kb.regions(image_directory / "a.png", reading=reading)
    (note,) = kb.classify_files(image_directory, tmp_path / "out", reading=reading).notes
    assert "a.png and 2 other images: resampled by a factor of 4" in note
