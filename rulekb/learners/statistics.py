"""Statistics of rules on examples: coverage, precision, J-measure, t-weights and u-weights.

For a rule "if y then x", the formulas use p_y = p(y), p = p(x) and q = p(x|y).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import rel_entr

from rulekb.engine.matching import compute_rule_degrees, match_rules
from rulekb.learners.binning import round_significant
from rulekb.learners.examples import get_sample_weights
from rulekb.model import Rule
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

_BATCH_SIZE = 64  # The number of rules whose degrees are held in double precision at a time.


def compute_j_measure(p_y: Array, q: Array, p: Array) -> Array:
    """Return J = p(y) [q log2(q/p) + (1-q) log2((1-q)/(1-p))], the mean information in bits."""
    return np.asarray(p_y * (rel_entr(q, p) + rel_entr(1 - q, 1 - p)) / np.log(2))


def compute_j_bound(p_y: Array, q: Array, p: Array) -> Array:
    """Return the maximum J of any specialisation: p(y) max{q log2(1/p), (1-q) log2(1/(1-p))}."""
    return np.asarray(p_y * np.maximum(-q * np.log2(p), -(1 - q) * np.log2(1 - p)))


def compute_firing_masks(rules: Sequence[Rule], examples: Examples) -> Array:
    """Return where each of `rules` fires, as a boolean array of shape (rules, samples)."""
    if not rules:
        return np.empty((0, len(examples.target)), bool)
    return match_rules(rules, examples.attributes, examples.values)


def compute_firing_degrees(rules: Sequence[Rule], examples: Examples) -> Array:
    """Return the product of each rule's selector degrees, as float32 of shape (rules, samples)."""
    degrees = np.empty((len(rules), len(examples.target)), np.float32)
    for start in range(0, len(rules), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        degrees[batch] = compute_rule_degrees(rules[batch], examples.attributes, examples.values)
    return degrees


def compute_evidence(rules: Sequence[Rule], examples: Examples) -> Array:
    """Return what the enabled `rules` add to the scores, as (classes, samples)."""
    evidence = np.zeros((len(examples.classes), len(examples.target)), np.float32)
    enabled = [rule for rule in rules if not rule.disabled]
    for rule, degrees in zip(enabled, compute_firing_degrees(enabled, examples), strict=True):
        for conclusion in rule.conclusions:
            class_index = examples.classes.index(conclusion.class_name)
            evidence[class_index] += degrees * np.float32(conclusion.weight or 0)
    return evidence


def add_rule_statistics(rules: Sequence[Rule], examples: Examples) -> list[Rule]:
    """Return `rules` with their coverage, precision and J-measure on `examples`."""
    weights, target = get_sample_weights(examples), examples.target
    class_count = len(examples.classes)
    covered = (mask.nonzero()[0] for mask in compute_firing_masks(rules, examples))
    counts = np.reshape(
        [np.bincount(target[rows], weights[rows], class_count) for rows in covered],
        (-1, class_count),
    )
    rule_classes = np.array([examples.classes.index(rule.class_name) for rule in rules], np.int64)
    totals = np.bincount(target, weights, class_count)
    coverages = np.minimum(counts.sum(axis=1) / totals.sum(), 1)
    precisions = counts[np.arange(len(rules)), rule_classes] / np.maximum(counts.sum(axis=1), 1e-30)
    priors = np.clip(totals[rule_classes] / totals.sum(), 1e-12, 1 - 1e-12)
    table = np.c_[coverages, precisions, compute_j_measure(coverages, precisions, priors)].tolist()
    return [
        rule.with_statistics(
            coverage=round_significant(coverage, 2),
            precision=round(precision, 2),
            j=round(j, 4) + 0.0,
        )
        if coverage
        else rule.with_statistics(coverage=0.0)
        for rule, (coverage, precision, j) in zip(rules, table, strict=True)
    ]


def add_cover_statistics(rules: Sequence[Rule], examples: Examples) -> list[Rule]:
    """Return `rules` with their t-weights and u-weights on `examples`.

    t is the weight of the examples of its class that a rule covers, and u is the weight of those
    that no other enabled rule covers.
    """
    masks, weights = compute_firing_masks(rules, examples), get_sample_weights(examples)
    cover_counts = np.zeros(len(weights), np.intp)
    for rule, mask in zip(rules, masks, strict=True):
        mask &= examples.target == examples.classes.index(rule.class_name)
        cover_counts += 0 if rule.disabled else mask
    updated_rules = []
    for rule, mask in zip(rules, masks, strict=True):
        unique_mask = mask & (cover_counts == (not rule.disabled))
        t, u = (round(float(weights[rows].sum()), 2) for rows in (mask, unique_mask))
        updated_rules.append(rule.with_statistics(t=t, u=u))
    return updated_rules
