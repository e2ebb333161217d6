"""Permutation importance on held-out samples."""

import math

import numpy as np
import pytest

import rulekb
from rulekb.language import parse
from rulekb.learners.importance import ValidationFit, compute_importance
from rulekb.learners.statistics import compute_evidence
from rulekb.learners.tables import learn_table


def test_fractions_equal_the_expected_increases_of_the_log_loss(build_examples):
    rulebase = parse(
        "attribute a: number\nattribute b: number\nattribute unused: number\nclass no\nclass yes\n"
        "rule strong: if [a > 0] then yes +2\nrule weak: if [b > 0] then yes +1"
    )
    # In the first fit, `a` equals the class and `b` is 0. In the second, they swap.
    target = np.arange(20_000) % 2
    labels, zeros, fits = np.array(["no", "yes"])[target], 0 * target, []
    for a, b in ((target, zeros), (zeros, target)):
        examples = build_examples(labels, a=a, b=b, unused=target)
        fits.append(
            ValidationFit(rulebase.rules, examples, compute_evidence(rulebase.rules, examples))
        )
    # A quarter of the rows wrongly gain the weight w, and a quarter lose it. That adds w / 4.
    assert dict(compute_importance(rulebase, fits)) == pytest.approx(
        {"a": 2 / 3, "b": 1 / 3}, abs=0.01
    )


def test_attribute_with_cancelling_rules_has_no_importance(build_examples):
    rulebase = parse(
        "attribute a: number\nattribute b: number\nclass no\nclass yes\n"
        "rule up: if [b > 0] then yes +8\nrule down: if [b > 0] then yes -8\n"
        "rule real: if [a > 0] then yes +1"
    )
    rows = np.arange(400)
    examples = build_examples(np.array(["no", "yes"])[rows % 2], a=rows % 2, b=rows // 2 % 2)
    fit = ValidationFit(rulebase.rules, examples, compute_evidence(rulebase.rules, examples))
    assert compute_importance(rulebase, [fit]) == (("a", 1),)


def test_table_without_held_out_rows_has_no_importance(build_examples):
    result = learn_table(build_examples(np.arange(10) > 4, x=np.arange(10)))
    assert result.rulebase.rules
    assert result.importance == ()


def test_informative_band_is_the_most_important_in_an_image():
    rng = np.random.default_rng(0)
    mask, image = rng.integers(2, size=(48, 48)), rng.integers(256, size=(48, 48, 3), dtype="u1")
    image[..., 1] = 100 + 50 * mask
    importance = rulekb.learn(image, masks=np.uint8(mask)).training.importance
    assert "green" in next(iter(importance))
    assert math.isclose(sum(importance.values()), 1)
