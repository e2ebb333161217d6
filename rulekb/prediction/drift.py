"""Profiles of the training columns, and the detection of new rows that have drifted from them.

A profile records the fraction of rows for each of a few keys. A key is a number (the rows at or
below it), a category (the rows equal to it) or None (the rows where the value is missing).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekb.io.tables.cells import format_cell
from rulekb.io.tables.records import decode_value
from rulekb.model import Attribute, AttributeType, RuleBase
from rulekb.model.attributes import Profile
from rulekb.model.dependencies import collect_formula_operands
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

ProfileKey = float | str | None

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MAX_CATEGORIES = 5
_MIN_PROFILE_ROWS = 30  # With fewer rows, the quantiles would reveal the rows themselves.
_MAX_STABLE_PSI = 0.1  # The conventional limit of the population stability index (PSI).


def add_profiles(rulebase: RuleBase, examples: Examples) -> RuleBase:
    """Return `rulebase` with a profile from `examples` for exactly the columns that it reads."""
    tested = {selector.attribute for rule in rulebase.rules for selector in rule.leaf_selectors}
    used_names = tested | collect_formula_operands(rulebase)
    profiles = {
        attribute.name: _build_profile(attribute, values)
        for attribute, values in zip(examples.attributes, examples.values, strict=True)
        if attribute.name in used_names and len(values) >= _MIN_PROFILE_ROWS
    }
    (level,) = rulebase.levels
    attributes = tuple(
        attribute if attribute.is_derived else replace(attribute, seen=profiles.get(attribute.name))
        for attribute in level.attributes
    )
    return replace(rulebase, levels=(replace(level, attributes=attributes),))


def _build_profile(attribute: Attribute, values: Array) -> Profile:
    """The keys are the most frequent categories, or quantiles rounded to the column's spread."""
    finite = values[np.isfinite(values)]
    keys: list[ProfileKey] = []
    if attribute.is_categorical:
        counts = np.bincount(finite[finite >= 0].astype(np.intp))
        frequent_codes = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
        keys += [attribute.values[code] for code in frequent_codes]
    elif len(finite):
        quantiles = np.quantile(finite, _QUANTILES, method="lower").tolist()
        magnitude = 1 if attribute.kind is AttributeType.DATE else abs(quantiles[0]) or 1
        spread = quantiles[3] - quantiles[1] or quantiles[4] - quantiles[0] or magnitude
        decimals = 1 - math.floor(math.log10(spread))
        if attribute.kind is not AttributeType.NUMBER:
            decimals = min(decimals, 0)
        keys += sorted({round(quantile, decimals) + 0.0 for quantile in quantiles})  # No -0.0.
    if np.isnan(values).any():
        keys.append(None)
    fractions = ((key, round(_count_rows(attribute, values, key) / len(values), 3)) for key in keys)
    return Profile(len(values), tuple(fractions))


def _count_rows(attribute: Attribute, values: Array, key: ProfileKey) -> int:
    if isinstance(key, str):
        return int(np.count_nonzero(values == attribute.values.index(key)))
    return int(np.count_nonzero(np.isnan(values) if key is None else values <= key))


class DriftMonitor:
    """Compares a stream of batches with the profiles of `attributes`."""

    def __init__(self, attributes: Sequence[Attribute]) -> None:
        self._attributes, self._row_count = attributes, 0
        self._baselines = [
            {None: 0.0} | dict(attribute.seen.shares) if attribute.seen else {}
            for attribute in attributes
        ]
        self._counts = [dict.fromkeys(baseline, 0) for baseline in self._baselines]

    def add_batch(self, values: Array) -> None:
        """Count `values`, which has shape (attributes, rows)."""
        self._row_count += values.shape[1]
        for attribute, counts, column in zip(self._attributes, self._counts, values, strict=True):
            for key in counts:
                counts[key] += _count_rows(attribute, column, key)

    def find_drifted_columns(self) -> tuple[dict[str, float], list[str]]:
        """Return the population stability index of each drifted column, and a note on each."""
        psi_by_name, notes, row_count = {}, [], self._row_count
        for attribute, baseline, counts in zip(
            self._attributes, self._baselines, self._counts, strict=True
        ):
            if not (attribute.seen and row_count):
                continue
            current = {key: count / row_count for key, count in counts.items()}
            expected = _compute_bin_fractions(baseline, attribute.seen.rows)
            observed = _compute_bin_fractions(current, row_count)
            psi = float((observed - expected) @ np.log(observed / expected))
            # Without drift, the PSI follows a scaled chi-squared distribution. This approximates
            # the value that it exceeds in about 1 of 1,000 samples.
            noise = (9 + 2.2 * (len(expected) - 1)) * (1 / row_count + 1 / attribute.seen.rows)
            if psi > _MAX_STABLE_PSI + noise:
                key = max(current, key=lambda key: abs(current[key] - baseline[key]))
                psi_by_name[attribute.name] = psi
                notes.append(
                    f"{attribute.name!r} has drifted from training: it is "
                    f"{_describe_key(attribute, key)} in {current[key]:.0%} of the rows, "
                    f"where it was in {baseline[key]:.0%}."
                )
        return psi_by_name, notes


def _compute_bin_fractions(fractions: dict[ProfileKey, float], row_count: int) -> Array:
    """Convert a profile's `fractions` to disjoint bins, with a last bin for the remaining rows.

    Each bin is smoothed by half a row, so that none is empty.
    """
    cumulative = sorted(value for key, value in fractions.items() if isinstance(key, int | float))
    discrete = [value for key, value in fractions.items() if not isinstance(key, int | float)]
    bins = np.array([*discrete, *np.diff(cumulative, prepend=0)])
    smoothed = np.append(bins, 1 - bins.sum()).clip(0) + max(0.5 / row_count, 0.001)
    return np.asarray(smoothed / smoothed.sum())


def _describe_key(attribute: Attribute, key: ProfileKey) -> str:
    if isinstance(key, int | float):
        return f"at most {format_cell(decode_value(attribute, key))}"
    return "missing" if key is None else repr(key)
