"""`--within`: only pixels inside the mask count, with the labels of the unclipped image."""

import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter

import rulekb
from rulekb.engine.labels import Labeller

RULES = """
image bands grey
class dark
class light
attribute grey = mean(brightness(), window=3)
rule a: if [grey < 128] then dark +5
rule b: if [grey >= 128] then light +5
"""
STAGE = "region rule small: if [pixels < 60] then dissolve\n"
INSIDE = np.zeros((90, 2100), bool)
INSIDE[10:70, 470:512] = True


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blobs = gaussian_filter(np.random.default_rng(0).normal(size=INSIDE.shape), 2)
    Image.fromarray(np.uint8(blobs > 0) * 255).save("a.png")
    Image.fromarray(INSIDE).save("part.png")
    ring = [[470, 10], [512, 10], [512, 70], [470, 70], [470, 10]]
    (tmp_path / "part.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    (tmp_path / "k.rules").write_text(RULES)
    return tmp_path


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("stage", ["", STAGE])
@pytest.mark.parametrize("clip_file", ["part.png", "part.geojson"])
def test_labels_inside_are_the_same_and_nothing_else_counts(cli, directory, clip_file, stage):
    (directory / "k.rules").write_text(RULES + stage)
    expected = rulekb.open("k.rules").classify("a.png").labels * INSIDE
    counts = np.bincount(expected[INSIDE]).tolist()[1:]
    cli("classify", "k.rules", "a.png", "-o", "out", "--within", clip_file, "--tile", 256)
    assert np.array_equal(Image.open("out/a.png"), expected)
    summary = read_csv_rows(directory / "out/summary.csv")
    assert [int(row["pixels"]) for row in summary] == [*counts, 0, 0]
    assert float(summary[0]["share"]) == pytest.approx(counts[0] / INSIDE.sum(), abs=1e-6)
    label_image = rulekb.open("k.rules").classify("a.png", reading=rulekb.Reading(within=clip_file))
    assert np.array_equal(label_image.labels, expected)
    assert [area.pixels for area in label_image.areas] == [*counts, 0, 0]

    cli("regions", "k.rules", "a.png", "-o", "r.csv", "--within", clip_file)
    assert sum(int(row["pixels"]) for row in read_csv_rows(directory / "r.csv")) == INSIDE.sum()
    Image.fromarray(np.ones(INSIDE.shape, np.uint8)).save("truth.png")
    evaluation = rulekb.open("k.rules").evaluate(
        "a.png", masks="truth.png", classes={1: "dark"}, reading=rulekb.Reading(within=clip_file)
    )
    assert evaluation.accuracy == pytest.approx(counts[0] / INSIDE.sum())


@pytest.mark.parametrize(("stage", "expected_right_edge"), [("", 512), (STAGE, 1024)])
def test_tiles_outside_are_skipped(directory, monkeypatch, stage, expected_right_edge):
    (directory / "k.rules").write_text(RULES + stage)
    windows, label_window = [], Labeller.label_window
    monkeypatch.setattr(
        Labeller, "label_window", lambda *args: windows.append(args[2]) or label_window(*args)
    )
    rulekb.open("k.rules").classify("a.png", reading=rulekb.Reading(within="part.png"), tile=256)
    assert max(window.right for window in windows) == expected_right_edge


def test_a_pixel_outside_has_no_explanation(cli, directory):
    cli("explain", "k.rules", "a.png", "--at", "480,20", "--within", "part.png")
    result = cli("explain", "k.rules", "a.png", "--at", "5,20", "--within", "part.png", status=1)
    assert "outside of --within" in result.output


def test_saving_labels_replaces_a_users_file_only_with_force(directory):
    label_image = rulekb.open("k.rules").classify("a.png")
    with pytest.raises(rulekb.RulekbError, match="force"):
        label_image.save("part.png")
    label_image.save("part.png", force=True)
    assert np.array_equal(Image.open("part.png"), label_image.labels)


def test_a_directory_gives_each_image_its_mask_and_a_changed_mask_is_not_resumed(cli, directory):
    for name in "in", "parts":
        (directory / name).mkdir()
    for stem in "xy":
        tifffile.imwrite(f"in/{stem}.tif", np.array([Image.open("a.png")] * 2))
        Image.fromarray(INSIDE).save(f"parts/{stem}_mask.png")
    cli("classify", "k.rules", "in", "-o", "out", "--within", "parts")
    Image.fromarray(~INSIDE).save("parts/y_mask.png")
    cli("classify", "k.rules", "in", "-o", "out", "--within", "parts")
    assert np.array_equal(tifffile.imread("out/x.tif") > 0, [INSIDE] * 2)
    assert np.array_equal(tifffile.imread("out/y.tif") > 0, [~INSIDE] * 2)


@pytest.mark.parametrize(
    ("mask", "message"),
    [(np.zeros_like(INSIDE), "nothing lies within"), (INSIDE[:9], "but its image")],
)
def test_an_empty_or_mismatched_mask_is_rejected(cli, directory, mask, message):
    Image.fromarray(mask).save("part.png")
    result = cli("regions", "k.rules", "a.png", "--within", "part.png", status=1)
    assert message in " ".join(result.output.split())
