"""Choose the conditions of a new rule by Quinlan's FOIL gain."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from rulekb.engine.scoring import evaluate_selector
from rulekb.model import Attribute, AttributeType, Op, Selector
from rulekb.model.pixels import Array

_MAX_CONDITIONS = 3
_THRESHOLD_QUANTILES = np.linspace(0.02, 0.98, 25)


def grow_conditions(
    attributes: Sequence[Attribute], seed_values: Array, values: Array, weights: Array
) -> Iterator[list[Selector]]:
    """Yield ever more specific conjunctions that hold on the samples in `seed_values`.

    `seed_values` and `values` have the shape (attributes, samples). `weights` has one entry
    for each sample of `values`. It is positive where the rule should fire, and negative where the
    current label is correct and should stay.
    """
    candidates = [
        (selector, evaluate_selector(selector, attribute, column))
        for attribute, seed_column, column in zip(attributes, seed_values, values, strict=True)
        for selector in _list_covering_selectors(attribute, seed_column, column)
    ]
    conditions: list[Selector] = []
    covered_weights = np.array([weights.clip(0), -weights.clip(None, 0)])  # Positive, negative.
    for _ in range(_MAX_CONDITIONS if candidates else 0):
        positives, negatives = np.transpose([covered_weights @ mask for _, mask in candidates]) + 1
        old_precision = (covered_weights[0].sum() + 1) / (covered_weights.sum() + 2)
        gains = positives * np.log(positives / (positives + negatives) / old_precision)
        if gains.max() <= 0 and conditions:
            return
        best, mask = candidates[int(gains.argmax())]
        # The new selector replaces an earlier one with the same attribute and operator.
        others = (c for c in conditions if (c.attribute, c.op) != (best.attribute, best.op))
        conditions, covered_weights = [*others, best], covered_weights * mask
        yield conditions


def _list_covering_selectors(attribute: Attribute, seeds: Array, column: Array) -> list[Selector]:
    """Return selectors that hold on most `seeds`, with round thresholds from `column`."""
    name, seeds = attribute.name, seeds[np.isfinite(seeds)]
    if not len(seeds):
        return [Selector(name, Op.EQ, (), missing=True)]
    if attribute.is_categorical:
        code = int(np.median(seeds))
        return [Selector(name, Op.EQ, (attribute.values[code],))] if code >= 0 else []
    low, high = np.quantile(seeds, (0.2, 0.8)).tolist()
    finite_values = np.append(column[np.isfinite(column)], seeds)
    quantiles = np.quantile(finite_values, _THRESHOLD_QUANTILES, method="lower").tolist()
    decimals = 1 - math.floor(math.log10(quantiles[-1] - quantiles[0] or 1))
    decimals = decimals if attribute.kind is AttributeType.NUMBER else min(decimals, 0)
    thresholds = sorted({round(value, decimals) + 0.0 for value in (*quantiles, low, high)})
    return [
        *(Selector(name, Op.GE, (value,)) for value in thresholds if value <= low),
        *(Selector(name, Op.LE, (value,)) for value in reversed(thresholds) if value >= high),
    ]
