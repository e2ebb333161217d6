"""Proposed rule edits that give a sample its expected class."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rulekb
from rulekb.io.images.sources import open_pages
from rulekb.language import format_rulebase, parse
from rulekb.model import ClassDefinition
from rulekb.model.pixels import Window
from rulekb.workspace.pages import Page
from rulekb.workspace.stroke_store import StrokeStore
from rulekb.workspace.strokes import Stroke

LOAN_RULES = """match {match}
attribute income: number 0..100
attribute home: one of own, rent, boat
class approve
class decline {prior}
rule earner: if [income >= 40] [home = own, rent] then approve {weight}
rule poor: if [income < 40] then decline {weight}
"""
INCOME = np.arange(100)
TABLE = {
    "income": INCOME,
    "home": ["own", "rent"] * 50,
    "outcome": np.where(INCOME >= 33, "approve", "decline"),
}


def build_kb(template=LOAN_RULES, match="evidence"):
    prior, weight = ("prior +0.5", "+2") if match == "evidence" else ("", "")
    return rulekb.KnowledgeBase(parse(template.format(match=match, prior=prior, weight=weight)))


@pytest.mark.parametrize("match", ["evidence", "strict", "flexible"])
def test_each_edit_fixes_the_row_and_its_counts_are_correct(match):
    kb = build_kb(match=match)
    edits = kb.propose(TABLE, "Approve", row=36).edits
    was_correct = kb.classify(TABLE).labels == TABLE["outcome"]
    assert 1 <= len(edits) <= 3
    assert edits[0].mends >= 5 > edits[0].breaks
    for edit in edits:
        reloaded = rulekb.KnowledgeBase(parse(format_rulebase(edit.rulebase)))
        is_correct = reloaded.classify(TABLE).labels == TABLE["outcome"]
        assert is_correct[35]
        assert edit.mends == (is_correct & ~was_correct).sum()
        assert edit.breaks == (was_correct & ~is_correct).sum()


def test_category_is_added_to_a_rule_unless_it_is_locked():
    table = {"income": [50, 60, 10], "home": ["boat"] * 3, "outcome": ["approve"] * 2 + ["decline"]}
    text = "In earner, change [home = own, rent] to [home = own, rent, boat]"
    edits = build_kb().propose(table, "approve", row=1).edits
    assert (text, 2, 0) in [(edit.text, edit.mends, edit.breaks) for edit in edits]
    locked_kb = build_kb(LOAN_RULES.replace("rule earner", "locked rule earner"))
    edits = locked_kb.propose(table, "approve", row=1).edits
    assert all(locked_kb.rules()[0] in edit.rulebase.rules for edit in edits)


def test_edit_that_fails_a_rule_test_names_it_and_comes_last():
    kb = build_kb(LOAN_RULES + "test low: given income = 36, home = own expect decline")
    failures = [edit.fails for edit in kb.propose(TABLE, "approve", row=36).edits]
    assert ("low",) in failures == sorted(failures)


def test_rule_for_a_derived_attribute_can_be_edited():
    kb = build_kb(
        "attribute income: number\nattribute points: total\nclass approve\nclass decline\n"
        "rule poor: if [income < 40] then points +1\n"
        "rule no: if [points >= 1] then decline\notherwise approve"
    )
    texts = [edit.text for edit in kb.propose(TABLE, "approve", row=36).edits]
    assert "In poor, change [income < 40] to [income < 35]" in texts


@pytest.mark.parametrize("location", [{"at": (40, 9)}, {"region": 1}])
def test_edits_are_proposed_for_pixels_and_regions(location):
    image, mask = (
        np.tile(np.repeat(np.uint8(values), [16, 48, 32]), (32, 1))
        for values in ([40, 120, 200], [1, 1, 2])
    )
    kb = build_kb(
        "image\nattribute light = brightness()\nclass dark prior +0.5\nclass bright\n"
        "rule glare: if [light > 110] [light < 150] then bright +1"
    )
    proposals = kb.propose(image, "dark", masks=mask, classes={1: "dark", 2: "bright"}, **location)
    best = proposals.edits[0]
    assert (best.mends, best.breaks, proposals.sample_count) == (48 * 32, 0, 96 * 32)
    assert rulekb.KnowledgeBase(best.rulebase).classify(image).labels[9, 40] == 1
    assert "changes 1,536 of 3,072 pixels" in repr(kb.propose(image, "dark", **location))


def test_command_evaluates_edits_on_the_training_data(cli, tmp_path):
    train_path, input_path, kb_path = (tmp_path / name for name in ("t.csv", "new.csv", "k.db"))
    rows = zip(TABLE["income"], TABLE["outcome"], strict=True)
    train_path.write_text("income,outcome\n" + "".join(f"{x},{label}\n" for x, label in rows))
    input_path.write_text("income\n30\n")
    cli("learn", train_path, "--target", "outcome", "-o", kb_path)
    command = "explain", kb_path, input_path, "--row", 1, "--should-be"
    output = json.loads(cli(*command, "approve", "--json").stdout)
    assert (output["label"], output["judged_on"]) == ("decline", 100)
    assert output["edits"][0]["mends"] == 0
    assert "of 100 labelled rows" in cli(*command, "approve").stdout
    assert "That is decline already." in cli(*command, "decline").stdout


def test_no_edit_violates_a_constraint():
    kb = build_kb(LOAN_RULES.replace("0..100", "0..100 raises approve"))
    table = TABLE | {"outcome": np.where((INCOME >= 40) | (INCOME < 10), "approve", "decline")}
    assert any(edit.breaks == 0 for edit in build_kb().propose(table, "approve", row=3).edits)
    assert not kb.propose(table, "approve", row=3).edits
    edits = kb.propose(TABLE, "approve", row=36).edits
    assert edits
    assert not any(rulekb.check(edit.rulebase).errors for edit in edits)


def test_edits_are_evaluated_on_the_input_and_on_the_training_data(tmp_path):
    train_path, input_path = tmp_path / "train.csv", tmp_path / "new.csv"
    rows = zip(TABLE["income"], TABLE["outcome"], strict=True)
    train_path.write_text("income,outcome\n" + "".join(f"{x},{label}\n" for x, label in rows))
    input_path.write_text("income,outcome\n20,approve\n")
    kb = rulekb.learn(train_path, target="outcome")
    proposals = kb.propose(input_path, "approve", row=1)
    assert proposals.sample_count == 101
    assert all(edit.mends == 1 and edit.breaks >= 1 for edit in proposals.edits)
    assert kb.propose(train_path, "approve", row=21).sample_count == 100
    assert kb.propose(input_path, "approve", row=1, data=input_path).sample_count == 1
    train_path.unlink()
    assert "train.csv: no longer exists" in repr(kb.propose(input_path, "approve", row=1))


def test_saved_strokes_override_the_mask_and_add_other_images(tmp_path, monkeypatch):
    """The mask labels a's 200 pixels as dark. Strokes label 20 of a and 30 of b as bright."""
    monkeypatch.chdir(tmp_path)
    Path("kb.rules").write_text(
        "image\nattribute light = brightness()\nclass dark prior +0.5\nclass bright\n"
        "rule glare: if [light > 110] then bright +1"
    )
    Image.new("L", (20, 10), 1).save("mask.png")
    for name, window in (("a.png", Window(0, 0, 10, 2)), ("b.png", Window(0, 0, 10, 3))):
        Image.new("L", (20, 10), 120).save(name)
        page, mask = Page(tuple(open_pages(name)), 0), np.ones(window.shape, bool)
        stroke = Stroke(page, window, mask, ClassDefinition("bright"))
        StrokeStore(Path("kb.rules")).save_strokes([stroke], ())
    kb = rulekb.open("kb.rules")
    proposals = kb.propose("a.png", "dark", at=(9, 9), masks="mask.png", classes={1: "dark"})
    best = proposals.edits[0]
    assert (best.mends, best.breaks, proposals.sample_count) == (180, 50, 230)
