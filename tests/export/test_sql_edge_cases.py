"""Exported SQL agrees with `classify` on NaN, overflow, underflow and the limits of a day."""

import itertools
import math
import sys

import numpy as np
import pytest

import rulekb
from rulekb.language import parse
from tests.export.databases import QueryError

MAGNITUDES = [5e-324, 1e-200, 0.5, 2.0, 2001.0, 1e200, 1.7e308, math.inf]
EXTREME_VALUES = [0.0, math.nan, *MAGNITUDES, *(-value for value in MAGNITUDES)]
SIGN_RULES = """match strict
attribute x: number attribute y: number attribute result = {}
class negative class zero class positive
rule n: if [result < 0] then negative
rule z: if [result = 0] then zero
rule p: if [result > 0] then positive
"""


def assert_same_outputs(database, rules, columns, rows):
    """Compare the labels, confidences and scores of SQL and `classify`, and return the labels."""
    rulebase = parse(rules)
    table = dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True))
    expected = rulekb.KnowledgeBase(rulebase).classify(table)
    outputs = np.array(database(rulebase, columns, rows, probabilities=True))
    labels = outputs[:, 0].tolist()
    assert list(zip(rows, labels, strict=True)) == [
        (row, label or "no class") for row, label in zip(rows, expected.labels, strict=True)
    ]
    expected_numbers = expected.to_frame(probabilities=True)[:, 1:].to_numpy()
    np.testing.assert_allclose(outputs[:, 1:].astype(float), expected_numbers, atol=2e-6)
    return labels


@pytest.mark.parametrize("formula", ["x + y", "x - y", "x * y", "x / y", "x ^ y", "1e200 ^ y"])
def test_arithmetic_on_extreme_values(database, formula):
    rows = list(itertools.product(EXTREME_VALUES, repeat=2))
    assert_same_outputs(database, SIGN_RULES.format(formula), {"x": "float8", "y": "float8"}, rows)


@pytest.mark.parametrize(
    ("formula", "x", "expected"),
    [
        ("x + 0.5 ^ 2000", 1.0, "positive"),
        ("0.5 ^ x", 1074.0, "positive"),
        ("0.5 ^ x", 1075.0, "zero"),
        ("2 ^ x", 1024.0, "no class"),
        ("x + 1", sys.float_info.max, "positive"),
        ("round(x, 2)", 1.7e308, "no class"),
        ("round(x, 2)", 5e-324, "zero"),
    ],
)
def test_overflow_is_missing_and_underflow_is_zero(database, formula, x, expected):
    rules = SIGN_RULES.format(formula)
    assert assert_same_outputs(database, rules, {"x": "float8"}, [(x,)]) == [expected]


@pytest.mark.parametrize(("match", "conclusion"), [("evidence", "high +2"), ("flexible", "high")])
def test_ramps_and_distances_of_extreme_values(database, match, conclusion):
    rules = f"""match {match}
        attribute x: number -10..10 attribute y: number -0.01..0.01 class low class high
        rule r: if [x > 0 ± 5] then {conclusion}
        rule s: if [y > 0 ± 0.001] [y < 0] then {conclusion}"""
    rows = list(itertools.product(EXTREME_VALUES, repeat=2))
    assert_same_outputs(database, rules, {"x": "float8", "y": "float8"}, rows)


THRESHOLD_RULES = """match strict attribute x: number class low class high
    rule l: if [x <= 0] then low rule h: if [x > 0] then high"""


def test_nan_with_either_sign_is_missing(database):
    outputs = database(parse(THRESHOLD_RULES), {"x": "float8"}, [("nan",), ("-nan",), ("1",)])
    assert [label for (label,) in outputs] == ["no class", "no class", "high"]


def test_text_beyond_the_range_of_a_double(database):
    cells = ["1e999", "-1E+999", "1e-999", "1e-300", "inf", "-Infinity", "+NaN", "-nan"]
    labels = assert_same_outputs(database, THRESHOLD_RULES, {"x": "text"}, [(c,) for c in cells])
    assert labels == ["high", "low", "low", "high", "high", "low", "no class", "no class"]


DAY_RULES = """match strict attribute x: date class before class after
    rule b: if [x < 2024-02-01] then before rule a: if [x >= 2024-02-01] then after"""


def test_the_last_instant_of_a_day_belongs_to_it(database):
    cells = ["2024-01-31 23:59:59.9996", "2024-01-31T23:59:59.9999999"]
    cells += ["2024-02-01T00:59:59.999999+01:00", "2024-02-01T00:00:00.0Z", "2024-02-01 00:00"]
    labels = assert_same_outputs(database, DAY_RULES, {"x": "text"}, [(c,) for c in cells])
    assert labels == ["before"] * 3 + ["after"] * 2


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T24:00",
        "2024-01-31 24:00:00",
        "2024-01-31 23:00 EST",
        "2024-01-31T",
        "0x10",
        "1_000",
    ],
)
def test_a_cell_that_classify_rejects_fails_the_query(database, cell):
    rulebase = parse(DAY_RULES if cell.startswith("2024") else THRESHOLD_RULES)
    with pytest.raises(rulekb.RulekbError, match="is not a"):
        rulekb.KnowledgeBase(rulebase).classify({"x": [cell]})
    with pytest.raises(QueryError, match=cell):
        database(rulebase, {"x": "text"}, [(cell,)])


def test_a_value_outside_its_declared_type_has_no_label(database):
    rules = THRESHOLD_RULES.replace("number", "-5..5")
    rows = [(5.0,), (-5.0,), (0.5,), (6.0,), (5e-324,), (math.inf,)]
    labels = assert_same_outputs(database, rules, {"x": "float8"}, rows)
    assert labels == ["high", "low", *["no class"] * 4]


def test_a_bound_on_a_day_includes_that_whole_day(database):
    rules = DAY_RULES.replace("< 2024-02-01", "<= 2024-01-31").replace(
        ">= 2024-02-01", "> 2024-01-31"
    )
    rows = [("2024-01-31 23:59:59.999999",), ("2024-02-01",)]
    assert assert_same_outputs(database, rules, {"x": "text"}, rows) == ["before", "after"]


def test_always_sets_the_label_and_keeps_the_probabilities(database):
    rulebase = parse("""attribute x: number class accept class refuse
        rule r: if [x > 0] then accept +2 always rule veto: if [x > 5] then refuse""")
    ((label, *numbers),) = database(rulebase, {"x": "float8"}, [(6,)], probabilities=True)
    assert label == "refuse"
    assert list(map(float, numbers)) == pytest.approx([1, 0.880797, 0.119203])
