"""Vetoes, matching modes, costs and locked covers survive a fit, and replaced edits are named."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rulekb
from rulekb.learners.authorship import PARAMETER_TYPES, get_subject_type
from rulekb.model import Attribute, Conclusion, Match
from rulekb.model.intervals import selector_to_intervals

DECLARATIONS = "attribute x: number\nattribute z: number\nclass hi\nclass lo\n"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """The class is `hi` where `x` exceeds 50. `proxy` is a noisy copy of `x`, and `z` is noise."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 100, (2, 120)).round(1)
    proxy = (x + rng.normal(0, 8, 120)).round(1)
    return {"x": x, "z": z, "proxy": proxy, "y": np.where(x > 50, "hi", "lo")}


@pytest.fixture
def learn(table):
    def learn_table(output="kb.db", **options):
        return rulekb.learn(table, output, **{"target": "y", "max_conditions": 4} | options)

    return learn_table


def import_text(text, **options):
    Path("edit.rules").write_text(text)
    return rulekb.import_rules("edit.rules", "kb.db", **options)


def join_notes(kb):
    return " ".join(kb.training.notes)


@pytest.mark.parametrize(
    ("method", "flags"),
    [("boosting", "locked disabled"), ("itrule", "disabled"), ("aq", "disabled")],
)
def test_a_disabled_rule_stays_and_is_not_learned_again(learn, table, method, flags):
    rule = f"{flags} rule hi_1:\n  if [x > 50]\n  then hi +2"
    import_text(f"match evidence\n{DECLARATIONS}{rule}")
    kb = learn(method=method)
    assert rule in kb.text
    for new in kb.rulebase.enabled_rules:
        selectors = tuple(s for s in new.selectors if s.attribute == "x")
        holds = np.array([all(holds_on(s, x) for s in selectors) for x in table["x"]])
        vetoed = table["y"] == new.class_name
        if selectors and (new.class_name == "hi" or method != "aq"):
            assert (holds & vetoed).sum() < 0.8 * (holds | vetoed).sum()
    assert kb.evaluate(table).accuracy > 0.7


def holds_on(selector, value):
    intervals = selector_to_intervals(selector, Attribute("x"))
    return any(low <= value <= high for low, high in intervals)


@pytest.mark.parametrize("options", [{"method": "aq"}, {"preset": "greenspan"}, {}], ids=str)
def test_disabled_image_rules_are_not_learned_again(options):
    mask = np.repeat(np.uint8([[1, 2]]), 32, axis=1).repeat(64, axis=0)
    image = (60 * mask + np.random.default_rng(0).integers(20, size=mask.shape)).astype("u1")
    if not options:
        mask[8:], options = 0, {"zero": "unlabelled"}  # Strokes are the quickest to learn from.
    first = rulekb.learn(image, "kb.db", masks=mask, **options)
    import_text(re.sub("(?m)^rule ", "disabled rule ", first.text))
    second = rulekb.learn(image, "kb.db", masks=mask, **options).rulebase
    vetoed = {rule.selectors for rule in first.rules()}
    assert {rule.selectors for rule in second.rules if rule.disabled} == vetoed
    assert not vetoed & {rule.selectors for rule in second.enabled_rules}


def test_a_disabled_weighted_rule_survives_textral():
    mask = np.repeat(np.uint8([[1, 2]]), 32, axis=1).repeat(64, axis=0)
    image = (60 * mask + np.random.default_rng(0).integers(50, size=mask.shape)).astype("u1")
    rule = "disabled rule glare:\n  if [b > 115]\n  then light +3"
    import_text(f"image\nattribute b = brightness()\nclass dark\nclass light\n{rule}")
    classes = {1: "dark", 2: "light"}
    kb = rulekb.learn(image, "kb.db", masks=mask, classes=classes, preset="textral", levels=1)
    assert rule in kb.text


def test_a_disabled_rule_survives_without_its_column(learn):
    import_text(f"{DECLARATIONS}disabled rule hi_1: if [z > 50] then hi +2")
    rules = learn(method="itrule", ignore=["z"]).rules()
    assert [rule.name for rule in rules if rule.disabled] == ["hi_1"]
    assert len({rule.name for rule in rules}) == len(rules) > 1


@pytest.mark.parametrize("is_old_record", [False, True])
def test_replaced_edits_are_named_once(learn, is_old_record):
    kb = learn(method="itrule")
    edited, deleted = kb.rules()[:2]
    if is_old_record:
        record = {
            s: v for s, v in kb.authorship.items() if get_subject_type(s) not in PARAMETER_TYPES
        }
        with closing(sqlite3.connect("kb.db")) as db, db:
            db.execute("UPDATE revisions SET learned = ?", [json.dumps(record)])
    rulebase = kb.rulebase.with_rules(replace(edited, conclusions=(Conclusion("hi", 0.5),)))
    text = rulekb.KnowledgeBase(rulebase.map_rules(lambda r: None if r == deleted else r)).text
    import_text(re.sub("class hi.*", "class hi prior -7", text))
    notes = join_notes(learn())
    assert f"not locked: {edited.name}." in notes
    assert f"disabled ones: {deleted.name}." in notes
    assert "settings: prior of hi." in notes
    assert "Replaced" not in join_notes(learn())


def test_refitted_weights_are_not_edits(learn, table):
    learn(method="itrule").refit(table, "kb.db")
    assert "Replaced" not in join_notes(learn())


@pytest.mark.parametrize("method", ["aq", None])
def test_strict_matching_survives(learn, method):
    import_text(f"match strict\n{DECLARATIONS}rule big: if [x > 90] then hi")
    rulekb.open("kb.db").export(output="export.rules")
    for output in "kb.db", "kb.db", "export.rules":
        assert learn(output, method=method).rulebase.match is Match.STRICT


def test_weighted_rules_replace_a_written_mode_only_with_fresh(learn):
    import_text(f"match strict\n{DECLARATIONS}rule big: if [x > 90] then hi")
    with pytest.raises(rulekb.RulekbError, match="declare 'match strict'"):
        learn(method="itrule")
    assert "settings: the matching mode." in join_notes(learn(method="itrule", fresh=True))


def test_written_costs_survive_class_weights_and_are_not_dropped_for_covers(learn, table):
    def list_costs(kb):
        return re.findall("cost .*", kb.text)

    written = "cost 2 when lo is missed"
    import_text(f"{learn(method='itrule', class_weight={'hi': 5}).text}{written}")
    assert list_costs(learn(class_weight={"hi": 3})) == [written, "cost 3 when hi is missed"]
    assert list_costs(rulekb.open("kb.db").refit(table, target="y", fresh=True)) == [written]
    with pytest.raises(rulekb.RulekbError, match="cost when lo is missed needs weighted rules"):
        learn(method="aq")
    assert "settings: cost when lo is missed." in join_notes(learn(class_weight={"lo": 4}))
    assert list_costs(learn(method="aq")) == []


def test_an_explicit_method_keeps_the_constraints_or_names_them(learn):
    learn(raises={"x": "hi"}, max_conditions=1)
    kb = learn(method="boosting", max_conditions=1)
    assert kb.rulebase.attributes_by_name["x"].raises == ("hi",)
    assert "Dropped the recorded options `raises` x=hi" in join_notes(learn(method="itrule"))


@pytest.mark.parametrize("match", ["strict", "flexible"])
def test_a_locked_cover_wins_where_it_fires(learn, table, match):
    import_text(
        f"match {match}\n{DECLARATIONS.replace('number', 'number 0..100')}"
        "locked rule policy: if [z > 90] then hi\n"
        "rule small: if [x < 50] then lo\nrule large: if [x >= 50] then hi\n"
    )
    cases = {"x": [0, 10, 40], "z": [90.01, 95, 100], "proxy": [0, 10, 40]}
    for _ in range(2):
        kb = rulekb.open("kb.db").refit(table, "kb.db", target="y")
        assert list(kb.classify(cases).labels) == ["hi"] * 3
        assert [r.name for r in kb.rules()] == ["policy", "small", "large", "policy_upheld"]
    assert list(learn(max_conditions=8).classify(cases).labels) == ["hi"] * 3


def test_a_refit_keeps_the_precedence_of_locked_covers(table):
    import_text(
        f"{DECLARATIONS}locked rule policy: if [z > 90] then hi (t: 2)\n"
        "locked rule small: if [x < 50] then lo (t: 1)\n"
    )
    for _ in range(2):
        kb = rulekb.open("kb.db").refit(table, "kb.db", target="y")
        assert kb.ask({"x": 10, "z": 95}).label == "hi"
