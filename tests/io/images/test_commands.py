import json

import numpy as np
import pytest

from rulekb import store
from tests.io.images.helpers import (
    compute_expected_labels,
    load_image,
    make_noise,
    make_threshold_rules,
    save_image,
)

# A light rectangle with a dark hole on a dark background: three regions.
FRAME = np.zeros((50, 70), np.uint8)
FRAME[10:40, 10:50] = 255
FRAME[20:25, 20:40] = 0


@pytest.fixture
def kb(tmp_path):
    store.save_rulebase(tmp_path / "kb.rules", make_threshold_rules(), "test")
    return tmp_path / "kb.rules"


def test_regions_and_explain_agree_on_region_numbers(cli, kb, tmp_path):
    image = save_image(tmp_path / "a.png", FRAME)
    listing = cli("regions", kb, image, "--top", 2, "-o", tmp_path / "r.geojson")
    assert "1,100" in listing.stdout
    assert "2 largest of 3" in listing.stderr
    assert len(json.loads((tmp_path / "r.geojson").read_text())["features"]) == 2
    for region in json.loads(cli("regions", kb, image, "--json").stdout):
        explained = cli("explain", kb, image, "--region", region["region"], "--json")
        assert json.loads(explained.stdout)["label"] == region["class"]


def test_regions_rejects_invalid_outputs_and_classes(cli, kb, tmp_path):
    image = save_image(tmp_path / "a.png", FRAME)
    assert "also an input" in cli("regions", kb, image, "-o", image, status=1).stderr
    assert ".geojson" in cli("regions", kb, image, "-o", tmp_path / "r.shp", status=2).stderr
    assert "dark, light" in cli("regions", kb, image, "--class", "grey", status=1).stderr


def test_range_and_bands_options_resolve_ambiguous_images(cli, kb, tmp_path):
    colour = make_noise(20, 30, 3)
    output_directory = tmp_path / "out"
    image_12_bit = save_image(tmp_path / "deep.png", colour[..., 0].astype(np.uint16) * 16)
    assert (
        "--range 0,4095"
        in cli("classify", kb, image_12_bit, "-o", output_directory, status=1).stderr
    )
    cli("classify", kb, image_12_bit, "-o", output_directory, "--range", "0,4080")
    cli(
        "classify",
        kb,
        save_image(tmp_path / "colour.png", colour),
        "-o",
        output_directory,
        "--bands",
        "1",
    )
    for name in ("deep.png", "colour.png"):
        assert (
            load_image(output_directory / name) == compute_expected_labels(colour[..., 0])
        ).all()
    cli("classify", kb, image_12_bit, "-o", output_directory, "--range", "wide", status=2)


def test_evaluate_reads_classify_outputs_as_masks(cli, kb, tmp_path):
    save_image(tmp_path / "in/a.png", FRAME)
    save_image(tmp_path / "in/b.tif", make_noise(20, 30))
    output_directory = tmp_path / "out"
    cli("classify", kb, tmp_path / "in", "-o", output_directory)
    mask_options = ("--masks", output_directory, "--classes", output_directory / "classes.csv")
    report = json.loads(cli("evaluate", kb, tmp_path / "in", *mask_options, "--json").stdout)
    assert (report["accuracy"], report["total"]) == (1, FRAME.size + 600)


def test_classify_prints_the_fraction_of_the_mapped_area(cli, kb, tmp_path):
    image = save_image(tmp_path / "a.png", np.uint8([[0, 0, 50, 200]]), transparency=0)
    lines = cli("classify", kb, image, "-o", tmp_path / "out").stdout.splitlines()
    light = next(line for line in lines if "light" in line)
    assert [float(cell[:-1]) for cell in light.split() if cell.endswith("%")] == [25, 50]
