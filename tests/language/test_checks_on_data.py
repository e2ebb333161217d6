"""`check` and `diff` with data, which measure the rules on it."""

import json

import numpy as np
import pytest
from PIL import Image

TABLE_RULES = """attribute x: number class low class high
rule big: if [x > 2] then high +1
rule huge: if [x < 0] then high +1
disabled rule off: if [x > 0] then low +1"""
IMAGE_RULES = """image attribute light = brightness() class dark class bright
rule lit: if [light > 100] then bright +1"""


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.rules").write_text(TABLE_RULES)
    (tmp_path / "t2.rules").write_text(TABLE_RULES.replace("> 2", "> 3"))
    (tmp_path / "t.csv").write_text("x,truth\n1,low\n2,low\n3,low\n4,high\n5,high\n")
    (tmp_path / "bare.csv").write_text("x\n1\n3\n")
    (tmp_path / "i.rules").write_text(IMAGE_RULES)
    renumbered_rules = IMAGE_RULES.replace("class dark", "class dark number 7")
    (tmp_path / "i2.rules").write_text(renumbered_rules.replace("100", "150"))
    (tmp_path / "legend.csv").write_text("value,name\n1,dark\n2,bright\n")
    for name, columns in {"image": [0, 120, 200, 250], "mask": [1, 1, 2, 0]}.items():
        Image.fromarray(np.tile(np.repeat(np.uint8(columns), 8), (10, 1))).save(f"{name}.png")


pytestmark = pytest.mark.usefixtures("data_directory")
MASK_OPTIONS = "--masks", "mask.png", "--classes", "legend.csv"


def test_check_measures_rules_on_a_table(cli):
    document = json.loads(cli("check", "t.rules", "t.csv", "--json").stdout)
    assert document["rules"] == [
        {"name": "big", "fires": 3, "coverage": 0.6, "precision": 2 / 3},
        {"name": "huge", "fires": 0, "coverage": 0, "precision": None},
    ]
    result = cli("check", "t.rules", "t.csv")
    assert "t.rules:3:6: warning: the rule huge never fires on these 5 rows" in result.stderr
    assert "66.7%" in result.stdout


def test_check_measures_rules_on_images(cli):
    (statistics,) = json.loads(
        cli("check", "i.rules", "image.png", *MASK_OPTIONS, "--json").stdout
    )["rules"]
    assert statistics == {"name": "lit", "fires": 160, "coverage": 2 / 3, "precision": 0.5}


@pytest.mark.parametrize(
    ("rules", "data", "coverage"), [("t", "bare.csv", 0.5), ("i", "image.png", 0.75)]
)
def test_unlabelled_data_gives_coverage_alone(cli, rules, data, coverage):
    statistics = json.loads(cli("check", f"{rules}.rules", data, "--json").stdout)["rules"][0]
    assert (statistics["coverage"], statistics["precision"]) == (coverage, None)


def test_diff_counts_the_rows_that_change(cli):
    output = cli("diff", "t.rules", "t2.rules", "--data", "t.csv").stdout
    assert "Labels changed: 1 of 5 rows (20.0%)" in output
    assert "Accuracy: 80.0% -> 100.0% (+20.00 points)" in output


@pytest.mark.parametrize(("labels", "accuracy"), [(MASK_OPTIONS, [2 / 3, 1]), ((), None)])
def test_diff_counts_the_pixels_that_change_by_class_name(cli, labels, accuracy):
    result = cli("diff", "i.rules", "i2.rules", "--data", "image.png", *labels, "--json")
    effect = json.loads(result.stdout)["effect"]
    assert effect["moves"] == [{"from": "bright", "to": "dark", "count": 80}]
    assert (effect["cases"], effect["accuracy"]) == (320, accuracy)


def test_data_of_the_wrong_type_is_rejected(cli):
    assert "rules are for a table" in cli("check", "t.rules", "image.png", status=1).stderr
    assert "need DATA" in cli("check", "t.rules", "--target", "truth", status=2).stderr
