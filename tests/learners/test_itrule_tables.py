"""ITRULE on tables whose concept is known."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from rulekb.language import format_rulebase, format_selector, parse
from rulekb.learners import itrule
from rulekb.learners.itrule import learn_itrule
from rulekb.learners.options import ItruleOptions
from rulekb.learners.statistics import compute_firing_masks
from rulekb.model import Attribute, AttributeType


def format_conditions(rulebase, rule):
    attributes = rulebase.attributes_by_name
    return " ".join(format_selector(s, attributes[s.attribute]) for s in rule.selectors)


def get_weights(rulebase):
    """Return each rule's weights by class, keyed by the text of its conditions."""
    return {
        format_conditions(rulebase, rule): {c.class_name: c.weight for c in rule.conclusions}
        for rule in rulebase.rules
    }


def test_weights_priors_and_statistics_match_hand_calculation(build_examples):
    # p(yes) = 1/4, and q = 16/20 when it is sunny, or 4/60 when it is not.
    target = np.repeat(["yes", "no", "yes", "no"], [16, 4, 4, 56])
    rulebase = learn_itrule(
        build_examples(target, sky=np.repeat(["sun", "rain"], [20, 60]))
    ).rulebase
    assert get_weights(rulebase) == {
        "[sky = sun]": {"yes": 1.16, "no": -1.31},  # ln(16.0125 / 20.05 / 0.25), ln(4.0375 / ...)
        "[sky = rain]": {"no": 0.22, "yes": -1.32},
    }
    assert dict(rulebase.levels[0].priors) == {"no": 0.55, "yes": -0.55}  # ±ln(3) / 2
    j = 0.25 * (0.8 * math.log2(0.8 / 0.25) + 0.2 * math.log2(0.2 / 0.75))
    assert dict(rulebase.rules[-1].stats) == {"coverage": 0.25, "precision": 0.8, "j": round(j, 4)}


def test_row_weights_count_as_copies(build_examples):
    target, sky = (
        np.tile(["yes", "no", "yes", "no"], 20),
        np.tile(["sun", "sun", "rain", "rain"], 20),
    )
    copies = np.tile([16, 4, 4, 56], 20)
    rulebase = learn_itrule(build_examples(target, copies / 1000, sky=sky)).rulebase
    assert get_weights(rulebase)["[sky = sun]"] == {"yes": 1.16, "no": -1.31}
    assert dict(rulebase.levels[0].priors) == {"no": 0.55, "yes": -0.55}


def test_third_monks_concept_is_learned_from_noisy_labels(build_examples, compute_accuracy, rng):
    rows = rng.permutation(list(itertools.product(*map(range, (3, 3, 2, 3, 4, 2)))))
    concept = ((rows[:, 4] == 2) & (rows[:, 3] == 0)) | ((rows[:, 4] != 3) & (rows[:, 1] != 2))
    columns = {f"a{i}": column.astype(str) for i, column in enumerate(rows.T, 1)}
    noisy = concept[:122] ^ (rng.random(122) < 0.05)
    training_set = build_examples(noisy, **{name: c[:122] for name, c in columns.items()})
    rulebase = learn_itrule(training_set).rulebase
    assert compute_accuracy(rulebase, build_examples(concept, **columns)) >= 0.93
    assert "[a2 <> 2] [a5 <> 3]" in get_weights(rulebase)


@pytest.mark.parametrize(
    ("attribute", "centres", "expected"),
    [
        (Attribute("x"), [0.5, 10.5, 20.5], "[x = 5..15]"),
        (Attribute("x"), [1990, 1994, 1998], "[x = 1993..1995]"),
        (Attribute("x"), [1.5, np.nan, 2.5], "[x = ?]"),
        (Attribute("x", AttributeType.ORDERED, ("S", "M", "L")), [0, 1, 2], "[x = M]"),
        (Attribute("x", AttributeType.NOMINAL, ("a", "b")), [0, np.nan, 1], "[x = ?]"),
    ],
    ids=["fractions", "years", "missing", "ordered", "nominal missing"],
)
def test_each_column_type_separates_a_middle_cluster(
    build_examples, compute_accuracy, attribute, centres, expected
):
    examples = build_examples(np.repeat(["no", "yes", "no"], 30), x=np.repeat(centres, 30))
    examples = replace(examples, attributes=(attribute,))
    rulebase = learn_itrule(examples).rulebase
    assert format_conditions(rulebase, rulebase.rules[-1]) == expected
    assert compute_accuracy(rulebase, examples) == 1


@pytest.mark.parametrize("seed", range(10))
def test_weights_are_log_ratios_on_the_rows_that_the_engine_matches(build_examples, seed):
    rng = np.random.default_rng(seed)
    tenths, word = rng.normal(1e6, 2, 2000).round(1), rng.choice([*"abcd", ""], 2000)
    count, day = rng.poisson(3, 2000), rng.integers(19_000, 19_100, 2000)
    signal = (abs(tenths - 1e6) < 1) * 1 + (word > "a") + (count > 3) + (day < 19_030)
    tenths[rng.random(2000) < 0.1] = np.nan
    target = signal.clip(1, 3)
    examples = build_examples(target, rng.random(2000), x=tenths, word=word, count=count, day=day)
    attributes = (*examples.attributes[:3], Attribute("day", AttributeType.DATE))
    examples = replace(examples, attributes=attributes)
    rulebase = learn_itrule(examples).rulebase
    assert len(rulebase.rules) > 5
    assert parse(format_rulebase(rulebase)) == rulebase
    weights = examples.weights / examples.weights.mean()
    p = np.bincount(examples.target, weights) / 2000
    for rule, fires in zip(
        rulebase.rules, compute_firing_masks(rulebase.rules, examples), strict=True
    ):
        counts = np.bincount(examples.target[fires], weights[fires], 3)
        expected = np.log((counts + 0.05 * p) / (counts.sum() + 0.05) / p)
        assert [rule.get_weight(name) for name in "123"] == pytest.approx(expected, abs=0.0051)


@pytest.fixture
def two_causes(build_examples, rng):
    a, b = rng.integers(2, size=(2, 2000))
    target = np.where(rng.random(2000) < 0.05 + 0.6 * a + 0.3 * b, "yes", "no")
    return build_examples(target, a=a, b=b)


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_max_conditions_and_order_are_respected(two_causes, limit):
    rulebase = learn_itrule(two_causes, ItruleOptions(order=1), max_conditions=limit).rulebase
    assert rulebase.condition_count == len(rulebase.rules) == limit


def test_locked_evidence_is_not_learned_again(two_causes):
    keep = parse("""
        attribute a: number
        class no
        class yes
        class never
        locked rule high: if [a > 0.5] then yes +1.4
        locked rule low: if [a < 0.5] then no +1.4, never -1
    """)
    rulebase = learn_itrule(two_causes, ItruleOptions(order=1), keep=keep).rulebase
    assert [replace(r, stats=(), stamp=None) for r in rulebase.rules[:2]] == list(keep.rules)
    assert {s.attribute for rule in rulebase.rules[2:] for s in rule.selectors} == {"b"}
    assert rulebase.class_names == ("no", "yes", "never")
    assert parse(format_rulebase(rulebase)).rules == rulebase.rules
    assert learn_itrule(two_causes, keep=keep, max_conditions=2).rulebase.condition_count == 2


def test_uninformative_and_extreme_columns_give_no_rule(build_examples, rng):
    examples = build_examples(
        np.arange(48) % 2,
        constant=np.zeros(48),
        empty=np.full(48, np.nan),
        huge=np.linspace(-1, 1, 24).repeat(2) * 1.7e308,
        tiny=rng.random(24).repeat(2) * 1e-300,
    )
    result = learn_itrule(examples)
    assert not result.rulebase.rules
    assert result.messages == ("No new rule was worth its description length.",)


def test_large_table_is_sampled_without_changing_the_priors(build_examples, rng, monkeypatch):
    monkeypatch.setattr(itrule, "_MAX_ROWS", 2000)
    x = rng.random(20_000)
    result = learn_itrule(build_examples(x > 0.9, x=x))
    priors = dict(result.rulebase.levels[0].priors)
    assert priors["False"] - priors["True"] == pytest.approx(math.log(9), abs=0.15)
    assert "from a sample of" in result.messages[0]
