"""Permutation importance: how much worse rules do on held-out samples without an attribute."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from rulekb.learners.examples import create_rng, get_sample_weights
from rulekb.learners.statistics import compute_evidence
from rulekb.model import Rule, RuleBase
from rulekb.model.pixels import Array
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.training import Examples


class ValidationFit(NamedTuple):
    """`rules` that were fitted without `examples`, and their `scores`, as (classes, samples)."""

    rules: Sequence[Rule]
    examples: Examples
    scores: Array


def compute_importance(
    rulebase: RuleBase, fits: Iterable[ValidationFit]
) -> tuple[tuple[str, float], ...]:
    """Rank the attributes that `rulebase` tests by the log loss that shuffling each adds to `fits`.

    Each attribute gets its fraction of the total increase. One that adds no loss is omitted.
    """
    tested, rng = filter_tested_attributes(rulebase.attributes, rulebase.rules), create_rng(0)
    increases: defaultdict[str, float] = defaultdict(float)
    for fit in fits:
        for attribute in tested:
            increases[attribute.name] += _compute_loss_increase(fit, attribute.name, rng)
    ranking = sorted((item for item in increases.items() if item[1] > 0), key=lambda item: -item[1])
    total = sum(increase for _, increase in ranking)
    return tuple((name, increase / total) for name, increase in ranking)


def _compute_loss_increase(fit: ValidationFit, name: str, rng: np.random.Generator) -> float:
    """Give each sample the value of `name` from a random sample, which is drawn by its weight."""
    rules = [rule for rule in fit.rules if any(s.attribute == name for s in rule.leaf_selectors)]
    if not rules:
        return 0
    examples, weights = fit.examples, get_sample_weights(fit.examples)
    index = [attribute.name for attribute in examples.attributes].index(name)
    values = examples.values.copy()
    values[index] = rng.choice(values[index], len(weights), p=weights / weights.sum())
    shuffled_evidence = compute_evidence(rules, replace(examples, values=values))
    scores = fit.scores - compute_evidence(rules, examples) + shuffled_evidence
    increases = _compute_losses(scores, examples) - _compute_losses(fit.scores, examples)
    return float(weights @ increases)


def _compute_losses(scores: Array, examples: Examples) -> Array:
    log_probabilities = log_softmax(scores, axis=0)
    return np.asarray(-log_probabilities[examples.target, np.arange(len(examples.target))])
