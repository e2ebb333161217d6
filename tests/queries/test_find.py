"""The rows and regions where a rule fires, and where it decides the label."""

import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import rulekb
from rulekb.language import parse

IMAGE_RULES = """
rulebase "Bright"
image bands grey range 0..255
attribute light = brightness()
class dark prior 1
class bright
rule lit: if [light > 128] then bright +3
"""


@pytest.mark.parametrize(
    ("rule", "fired", "decided"),
    [("hot", [2, 3, 4], [2, 3]), ("tired", [1, 2, 4], []), ("RUINED", [4], [4])],
)
def test_rows_are_found_across_batches(kb, table_file, rule, fired, decided, monkeypatch):
    monkeypatch.setattr("rulekb.io.tables.delimited.CHUNK_CHARACTERS", 30)
    assert kb.find(table_file, rule).rows.tolist() == fired
    assert kb.find(table_file, rule, decided=True).rows.tolist() == decided


def test_misspelt_rule_name_gets_a_suggestion(kb, table_file):
    with pytest.raises(rulekb.RulekbError, match="no rule 'tried'; the nearest is 'tired'"):
        kb.find(table_file, "tried")


def test_command_prints_and_writes_rows(cli, rules_file, table_file, tmp_path):
    output_path = tmp_path / "matches.csv"
    result = cli("find", rules_file, table_file, "--rule", "ruined", "--decided", "-o", output_path)
    assert "ruined decided the label of 1 of 4 rows" in result.stdout
    (row,) = csv.DictReader(output_path.read_text().splitlines())
    expected = {"tag": "004", "row": "4", "predicted": "scrap", "without_rule": "repair"}
    assert {column: row[column] for column in expected} == expected
    cli("find", rules_file, table_file, "--rule", "hot", "-o", table_file, status=1)


def test_command_finds_regions(cli, tmp_path):
    (tmp_path / "bright.rules").write_text(IMAGE_RULES)
    pixels = np.zeros((40, 40), np.uint8)
    pixels[5:15, 5:15] = 200
    Image.fromarray(pixels).save(tmp_path / "spot.png")
    command = ("find", tmp_path / "bright.rules", tmp_path / "spot.png", "--rule", "lit")
    (region,) = json.loads(cli(*command, "--json").stdout)["regions"]
    assert (region["class"], region["pixels"], region["fired"]) == ("bright", 100, 1)
    assert "lit fired in 1 of 2 regions" in cli(*command).stdout


@pytest.mark.parametrize(("rule", "fired", "decided"), [("lit", [2, 3], [2]), ("glare", [3], [])])
def test_rule_decides_a_region_if_the_other_rules_give_another_label(rule, fired, decided):
    pixels = np.zeros((40, 40), np.uint8)
    pixels[5:15, 5:15], pixels[25:30, 25:30] = 200, 250
    rulebase = parse(IMAGE_RULES + "rule glare: if [light > 240] then bright +9")
    kb = rulekb.KnowledgeBase(rulebase)
    assert [region.number for region, _ in kb.find(pixels, rule)] == fired
    assert [region.number for region, _ in kb.find(pixels, rule, decided=True)] == decided
    largest = kb.find(pixels, rule, top=1)
    assert ([region.number for region, _ in largest], largest.total) == (fired[:1], len(fired))


def test_top_keeps_the_first_rows(kb, table_file, tmp_path, monkeypatch):
    monkeypatch.setattr("rulekb.io.tables.delimited.CHUNK_CHARACTERS", 30)
    matches = kb.find(table_file, "hot", tmp_path / "top.csv", top=2)
    assert (matches.rows.tolist(), matches.total) == ([2, 3], 3)
    assert "hot fired on 3 of 4 rows" in repr(matches)
    assert len((tmp_path / "top.csv").read_text().splitlines()) == 3


def test_every_page_and_file_is_searched_despite_a_bad_file(cli, tmp_path):
    (rules := tmp_path / "bright.rules").write_text(IMAGE_RULES)
    (directory := tmp_path / "in").mkdir()
    pages = np.zeros((2, 40, 40), np.uint8)
    pages[1, 5:15, 5:15] = 200
    (directory / "a.png").write_bytes(b"")
    tifffile.imwrite(directory / "b.tif", pages, metadata=None)
    Image.fromarray(pages[1]).save(directory / "c.png")
    result = cli("find", rules, directory, "--rule", "lit", "-o", tmp_path / "r.csv", status=1)
    assert "lit fired in 2 of 5 regions" in result.stdout
    assert "a.png: is empty" in result.stderr
    rows = csv.DictReader((tmp_path / "r.csv").read_text("utf-8").splitlines())
    assert [(row["image"][-5:], row["page"]) for row in rows] == [("b.tif", "2"), ("c.png", "")]


@pytest.mark.parametrize(("glare_sections", "decided"), [(1, [2]), (2, [])])
def test_a_volume_is_matched_by_its_voxels(tmp_path, glare_sections, decided):
    volume = np.zeros((3, 20, 20), np.uint8)
    volume[:, 5:9, 5:9] = 200
    volume[:glare_sections, 5:9, 5:9] = 250
    tifffile.imwrite(path := tmp_path / "s.tif", volume, imagej=True, metadata={"axes": "ZYX"})
    kb = rulekb.KnowledgeBase(parse(IMAGE_RULES + "rule glare: if [light > 240] then bright +9"))
    [(region, fraction)] = kb.find(path, "glare")
    assert (region.number, region.pixels, fraction) == (2, 48, pytest.approx(glare_sections / 3))
    assert [region.number for region, _ in kb.find(path, "lit", decided=True)] == decided
