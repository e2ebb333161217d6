"""Monotone constraints: columns that may only raise, or only lower, a probability."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import rulekb
from rulekb.errors import OptionError
from rulekb.learners.refit import refit_weights
from rulekb.learners.tables import learn_table


def compute_probability_changes(classify_examples, rulebase, examples):
    """Return the change in the probability of class 1 between successive x, for 50 rows."""
    values = np.repeat(examples.values[:, :50], 41, axis=1)
    values[0] = np.tile(np.linspace(0, 1, 41), 50)
    scores = classify_examples(rulebase, replace(examples, values=values)).scores
    return np.diff(softmax(scores, axis=0)[1].reshape(50, 41))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("keyword", "sign"), [("raises", 1), ("lowers", -1)])
def test_probability_is_monotone_after_learning_and_refitting(
    build_examples, classify_examples, rng, classes, keyword, sign
):
    x, y = rng.random((2, 3000))
    wavy = np.sin(9 * x) + y + rng.normal(0, 0.3, 3000)
    examples = build_examples(np.digitize(wavy, [0.3, 1.2][: classes - 1]), x=x, y=y)
    assert (
        sign
        * compute_probability_changes(classify_examples, learn_table(examples).rulebase, examples)
    ).min() < -0.05

    rulebase = learn_table(examples, **{keyword: {"X": "1"}}).rulebase
    assert getattr(rulebase.attributes[0], keyword) == ("1",)
    assert (sign * compute_probability_changes(classify_examples, rulebase, examples)).max() > 0.02
    reversed_x = replace(examples, values=np.array([1 - x, y]))
    for rules in (rulebase, refit_weights(rulebase, reversed_x)):
        assert (
            sign * compute_probability_changes(classify_examples, rules, examples)
        ).min() > -1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raises": {"debts": "1"}}, "no column to learn from: 'debts'"),
        ({"lowers": {"debt": "2"}}, "names no class: '2'"),
        ({"raises": {"town": "1"}}, "'town' holds categories"),
        ({"raises": {"debt": "1"}, "lowers": {"debt": "1"}}, "cannot both raise and lower"),
    ],
)
def test_invalid_constraint_is_rejected(build_examples, options, message):
    with pytest.raises(OptionError, match=message):
        learn_table(build_examples([0, 1], debt=[1, 2], town=["a", "b"]), **options)


def test_constraint_is_recorded_and_survives_relearning(tmp_path, rng):
    debt = rng.random(200).round(2)
    frame = pl.DataFrame({"debt": debt, "risk": np.where(abs(debt - 0.6) < 0.3, "bad", "good")})
    rulekb.learn(frame, tmp_path / "k.db", target="risk", raises={"debt": "bad"})
    relearned = rulekb.learn(frame, tmp_path / "k.db", target="risk").rulebase
    assert relearned.attributes[0].raises == ("bad",)
    assert all(s.values[0] < 0.6 for rule in relearned.rules for s in rule.selectors)


@pytest.mark.parametrize(("code_risk", "is_contradicted"), [(0.1, True), (0.9, False)])
@pytest.mark.parametrize(
    "constraint", [{"lowers": {"months": "bad"}}, {"raises": {"months": "good"}}]
)
def test_special_code_that_contradicts_a_constraint_is_named(
    code_risk, is_contradicted, constraint
):
    rng = np.random.default_rng(0)
    months = np.where(rng.random(800) < 0.4, -7, rng.integers(80, size=800))
    risk = np.where(months == -7, code_risk, 0.8 - months / 160)
    table = {"months": months, "outcome": np.where(rng.random(800) < risk, "bad", "good")}
    notes = rulekb.learn(table, target="outcome", **constraint).training.notes
    assert any("contradicts" in note and "up to -7 " in note for note in notes) == is_contradicted
