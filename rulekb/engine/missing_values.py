"""Enumerates the values that the missing inputs and unseen categories of a row could have.

Kleene's logic ignores that two undecided selectors may test the same value, as the bands of a score
do. A row that it leaves undecided is therefore labelled again for every completion: every choice of
one value from each range that the selectors distinguish. The label stands if all completions agree.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekb.engine.logic import LogicProgram, LogicTrace
from rulekb.model import Attribute, AttributeType, Match, RuleBase, Selector
from rulekb.model.dependencies import group_selectors_by_attribute
from rulekb.model.intervals import UNSEEN_CODE, generate_probe_values, selector_to_intervals
from rulekb.model.pixels import Array

MAX_COMPLETIONS = 256
"""The limit for one row. It bounds the time that a row can take, here and in exported SQL."""


class EnumeratedColumn(NamedTuple):
    """The `values` to try in the logic's `row` where it is `unseen`, or else missing."""

    row: int
    unseen: bool
    values: Array


class MissingValueEnumerator:
    """Numbers the completions of a table row in a mixed radix, with a digit for each variable.

    The parameter `columns` has the logic's values, as (columns, samples).
    """

    def __init__(
        self,
        rulebase: RuleBase,
        match: Match,
        inputs: Sequence[Attribute],
        logic: LogicProgram | None,
    ) -> None:
        logic = logic or LogicProgram(inputs)
        self._input_count, self._names = len(inputs), list(logic.row_by_name)
        selectors_by_name = group_selectors_by_attribute(rulebase)
        uses_distances = match is Match.FLEXIBLE or bool(rulebase.unknown.envelopes)
        self.variables = []
        for row, attribute in enumerate(inputs):
            if attribute.is_categorical:
                values = np.arange(UNSEEN_CODE, len(attribute.values))
                if not (uses_distances and attribute.kind is AttributeType.ORDERED):
                    values = _select_distinct(values, selectors_by_name[attribute.name], attribute)
                self.variables.append(EnumeratedColumn(row, True, values))
        for name, selectors in logic.undecidable_selectors.items():
            row = logic.row_by_name[name]
            thresholds = (number for selector in selectors for number in selector.numbers)
            probes = np.array(generate_probe_values(thresholds, logic.columns[row]))
            if len(values := _select_distinct(probes, selectors, logic.columns[row])):
                self.variables.append(EnumeratedColumn(row, False, values))

    def compute_radices(self, columns: Array) -> Array:
        """Return (variables, samples): the number of values to try, or 0 where the value is known.

        Missing values stay undecided in a sample that would otherwise have too many completions.
        """
        radices = np.zeros((len(self.variables), columns.shape[1]), np.int64)
        for radix, (row, unseen, values) in zip(radices, self.variables, strict=True):
            radix[columns[row] == UNSEEN_CODE if unseen else np.isnan(columns[row])] = len(values)
        is_for_missing = np.array([not variable.unseen for variable in self.variables], bool)
        radices[is_for_missing[:, None] & (count_completions(radices) > MAX_COMPLETIONS)] = 0
        return radices

    def build_completions(
        self, columns: Array, radices: Array, numbers: Array
    ) -> tuple[Array, Array]:
        """Return the inputs and assumed values for the completion `numbers[i]` of sample i."""
        inputs = columns[: self._input_count].copy()
        assumed = np.full((len(self._names), len(numbers)), np.nan)
        for radix, (row, unseen, values) in zip(radices, self.variables, strict=True):
            numbers, digit = np.divmod(numbers, np.maximum(radix, 1))
            np.copyto((inputs if unseen else assumed)[row], values[digit], where=radix > 0)
        return inputs, assumed

    def find_deciding_names(self, radices: Array, labels: Array) -> list[str]:
        """Return the attributes that affect `labels`, those of all completions of one sample."""
        names, stride = [], 1
        for radix, variable in zip(radices.tolist(), self.variables, strict=True):
            if radix and np.ptp(labels.reshape(-1, radix, stride), axis=1).any():
                names.append(self._names[variable.row])
            stride *= radix or 1
        return names


def merge_completions(sample: LogicTrace, completions: LogicTrace) -> LogicTrace:
    """Return `sample` with what is definite in all `completions`, and possible in any."""
    definite, possible = completions.unpack_conditions()
    masks = np.array([[definite.all(axis=1), possible.any(axis=1)]], "<i8")
    low = completions.low.min(axis=1, keepdims=True)
    high = completions.high.max(axis=1, keepdims=True)
    unbounded = np.isnan(low[:, 0]) & ~np.isnan(completions.low).all(axis=1)
    low[unbounded], high[unbounded] = -np.inf, np.inf
    return LogicTrace(sample.values, low, high, masks)


def count_completions(radices: Array) -> Array:
    """Return the number of completions of each sample, capped at twice `MAX_COMPLETIONS`."""
    logarithms = np.log(np.maximum(radices, 1)).sum(axis=0)
    return np.array(np.exp(np.minimum(logarithms, math.log(2 * MAX_COMPLETIONS))).round(), np.int64)


def _select_distinct(values: Array, selectors: Sequence[Selector], attribute: Attribute) -> Array:
    """Return the first of each set of `values` on which all `selectors` agree."""
    truth_table = np.zeros((len(selectors) + 1, len(values)), bool)
    for holds, selector in zip(truth_table, selectors, strict=False):
        for low, high in selector_to_intervals(selector, attribute):
            holds |= (values >= low) & (values <= high)
    return np.asarray(values[np.sort(np.unique(truth_table, axis=1, return_index=True)[1])])
