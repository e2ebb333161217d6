"""Whole-day date bounds, values outside their declared type, and integers beyond a double."""

import pytest

import rulekb
from rulekb import KnowledgeBase, RulekbError
from rulekb.language import format_rulebase, parse
from rulekb.language.tokens import GRAMMARS

TIMES = ["03-30 23:59:59", "03-31", "03-31 09:00", "03-31 23:59:59", "04-01"]
BANDS = """class low class high
    rule lower: if [x <= 4] then low
    rule upper: if [x >= 5] then high
"""


def classify_values(rules, values, **options):
    return KnowledgeBase(parse(rules)).classify({"x": values}, **options).labels.tolist()


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("<= 2024-03-31", "yyyyn"),
        ("< 2024-03-31", "ynnnn"),
        ("> 2024-03-31", "nnnny"),
        (">= 2024-03-31", "nyyyy"),
        ("= 2024-03-31", "nyyyn"),
        ("<> 2024-03-31", "ynnny"),
        ("= 2024-03-01..2024-03-31", "yyyyn"),
        ("= 2024-03-31T09:00..2024-03-31", "nnyyn"),
        ("<= 2024-03-31T09:00", "yyynn"),
        ("<= 2024-03-31T00:00", "yynnn"),
        (">= 2024-03-31T00:00", "nyyyy"),
        ("= 2024-03-31T00:00", "nynnn"),
    ],
)
def test_a_date_without_a_time_is_a_whole_day(condition, expected):
    rules = f"attribute x: date class y class n rule r: if [x {condition}] then y otherwise n"
    assert f"[x {condition}]" in format_rulebase(parse(rules))
    assert classify_values(rules, [f"2024-{time}" for time in TIMES]) == list(expected)


def test_a_declared_date_range_includes_its_last_day():
    rules = "attribute x: date 2024-03-31..2024-03-31 class y rule r: if [x <> ?] then y"
    assert classify_values(rules, [f"2024-{t}" for t in TIMES]) == [None, "y", "y", "y", None]


def test_a_missing_date_is_tried_between_a_day_and_a_later_time():
    rules = """attribute x: date attribute z: number class y class n
        always rule r: if [x > 2024-03-31] [x < 2024-04-01T06:00] then y
        rule s: if [z > 0] then n"""
    assert KnowledgeBase(parse(rules)).ask({"z": 1}).label is None


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("0..9", ["low", None, None, None]),
        ("0..9 required", ["low", None, None, None]),
        ("integer", ["low", None, "low", "high"]),
        ("number 0..9", ["low", "low", None, None]),
        ("number", ["low", "low", "low", "high"]),
    ],
)
def test_an_invalid_value_withholds_the_label(declaration, expected):
    rules, values = f"attribute x: {declaration} {BANDS}", [3, 3.5, -1, 2**52 + 1]
    assert classify_values(rules, values) == expected
    assert classify_values(rules, values, closed_set=True) == ["low", "low", "low", "high"]


def test_the_explanation_names_an_invalid_value():
    kb = KnowledgeBase(parse(f"attribute z: 0..99 attribute x: number 0..9 = z / 2 {BANDS}"))
    assert "z is 3.5, which is not an integer" in repr(kb.ask({"z": 3.5}))
    assert "because x is 10, outside 0..9" in repr(kb.ask({"z": 20}))


def test_an_always_rule_does_not_fire_on_an_invalid_value():
    rules = """attribute x: number 0..100 class ward class home
        always rule hypoxic: if [x < 85] then ward
        always rule other: if true then home"""
    assert classify_values(rules, [80, 90, -999, 999]) == ["ward", "home", None, None]
    assert classify_values(rules, [-999], closed_set=True) == ["ward"]


def test_learned_covers_label_values_beyond_the_training_range():
    table = {"x": [1.5, 2, 3, 7, 8, 9.5], "y": ["low"] * 3 + ["high"] * 3}
    kb = rulekb.learn(table, target="y", method="aq")
    assert kb.classify({"x": [-20, 30]}).labels.tolist() == ["low", "high"]


def test_a_written_range_still_binds_after_learning():
    table = {"x": [1.5, 2, 3, 7, 8, 9.5], "y": ["low"] * 3 + ["high"] * 3}
    written = KnowledgeBase(parse("match evidence attribute x: number 0..20 class low class high"))
    kb = rulekb.learn(table, target="y", keep=written)
    assert kb.classify({"x": [15, 999]}).labels.tolist() == ["high", None]


def test_news2_scores_averaged_readings():
    readings = {"respiration": 24.5, "saturation": 91.5, "systolic": 90.5, "pulse": 130.5}
    readings |= {"scale": "1", "breathing": "air", "consciousness": "alert", "temperature": 37}
    assert rulekb.open(GRAMMARS.parent / "rulebases" / "news2.rules").ask(readings).label == "high"


@pytest.mark.parametrize(
    "condition", ["= 9007199254740993", "<> 9007199254740992", "< -9007199254740993"]
)
def test_an_integer_beyond_double_precision_is_refused(condition):
    with pytest.raises(RulekbError, match="cannot be compared exactly"):
        parse(f"attribute x: integer class y rule r: if [x {condition}] then y")


def test_long_identifiers_are_exact_as_categories():
    rules = """attribute x: one of 9007199254740992, 9007199254740993 class y class n
        rule r: if [x = 9007199254740993] then y otherwise n"""
    assert classify_values(rules, [9007199254740992, 9007199254740993]) == ["n", "y"]
