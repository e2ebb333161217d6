"""Sets of an attribute's values, for the static analysis of rules."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from rulekb.model import Attribute, AttributeType, Op, Selector, Span
from rulekb.model.attributes import Value
from rulekb.model.intervals import (
    Interval,
    get_upper_bound,
    holds_on_missing,
    mark_instant,
    merge_intervals,
    selector_to_intervals,
)


class ValueSet(NamedTuple):
    """Sorted, disjoint, closed `intervals` of encoded values, plus the missing value if set."""

    intervals: tuple[Interval, ...]
    missing: bool

    @property
    def is_empty(self) -> bool:
        return not self.intervals and not self.missing

    def intersection(self, other: "ValueSet") -> "ValueSet":
        intervals, i, j = [], 0, 0
        while i < len(self.intervals) and j < len(other.intervals):
            (low, high), (other_low, other_high) = self.intervals[i], other.intervals[j]
            if max(low, other_low) <= min(high, other_high):
                intervals.append((max(low, other_low), min(high, other_high)))
            i, j = (i + 1, j) if high < other_high else (i, j + 1)
        return ValueSet(tuple(intervals), self.missing and other.missing)

    def difference(self, other: "ValueSet") -> "ValueSet":
        lows = [-math.inf, *(math.nextafter(high, math.inf) for _, high in other.intervals)]
        highs = [*(math.nextafter(low, -math.inf) for low, _ in other.intervals), math.inf]
        complement = tuple(
            (low, high)
            for low, high in zip(lows, highs, strict=True)
            if low <= high and low < math.inf and high > -math.inf
        )
        return self.intersection(ValueSet(complement, not other.missing))

    def is_subset(self, other: "ValueSet") -> bool:
        return self.intersection(other) == self


Complex = dict[str, ValueSet]
"""A conjunction: the allowed values by attribute name. Other attributes are unconstrained."""


def get_domain(attribute: Attribute) -> ValueSet:
    """Return all values that `attribute` declares, and the missing value."""
    if attribute.is_categorical:
        return ValueSet(((0, len(attribute.values) - 1),), True)
    if attribute.low is None or attribute.high is None:
        return ValueSet(((-math.inf, math.inf),), True)
    return ValueSet(((attribute.low, get_upper_bound(attribute.high, attribute)),), True)


def selector_to_value_set(selector: Selector, attribute: Attribute) -> ValueSet:
    """Return the values in the domain of `attribute` on which `selector` holds."""
    intervals = tuple(selector_to_intervals(selector, attribute))
    if attribute.kind is AttributeType.INTEGER:
        intervals = restrict_to_grid(intervals, 0)
    values = ValueSet(intervals, holds_on_missing(selector))
    is_bounded = attribute.is_categorical or attribute.extent
    return values.intersection(get_domain(attribute)) if is_bounded else values


def value_set_to_selectors(
    values: ValueSet, attribute: Attribute, domain: ValueSet, has_times: bool = False
) -> list[Selector]:
    """Return selectors whose conjunction selects `values` from `domain`.

    For a numeric `attribute`, `values` has at most one interval. Each of its ends is written
    as a strict or a non-strict comparison, whichever has fewer digits. With `has_times`, an
    end at midnight is that instant and not a whole day.
    """
    name = attribute.name
    if attribute.is_categorical or not values.intervals:
        codes = (code for low, high in values.intervals for code in range(int(low), int(high) + 1))
        return [Selector(name, Op.EQ, tuple(attribute.values[c] for c in codes), values.missing)]
    ((low, high),) = values.intervals
    comparisons = [
        min(
            Selector(name, closed_op, (end,)),
            Selector(name, strict_op, (math.nextafter(end, direction),)),
            key=lambda selector: len(repr(selector.values)),
        )
        for end, domain_end, closed_op, strict_op, direction in (
            (float(low), domain.intervals[0][0], Op.GE, Op.GT, -math.inf),
            (float(high), domain.intervals[-1][1], Op.LE, Op.LT, math.inf),
        )
        if end != domain_end
    ]
    if (is_point := low == high) or [selector.op for selector in comparisons] == [Op.GE, Op.LE]:
        high = mark_instant(high) if has_times else high
        return [Selector(name, Op.EQ, (high if is_point else Span(low, high),))]
    return [
        replace(s, values=(mark_instant(s.numbers[0]),))
        if has_times and s.op in (Op.GT, Op.LE)
        else s
        for s in comparisons
    ]


def intersect_complexes(first: Complex, second: Complex) -> Complex:
    """Return the conjunction of `first` and `second`."""
    common = {name: first[name].intersection(second[name]) for name in first.keys() & second}
    return first | second | common


def is_subcomplex(inner: Complex, outer: Complex) -> bool:
    """Return whether `inner` constrains each attribute of `outer` at least as tightly."""
    return all(name in inner and inner[name].is_subset(values) for name, values in outer.items())


def choose_example_value(values: ValueSet, attribute: Attribute) -> Value:
    """Return a decoded member of `values` with few digits, or None if it has no intervals."""
    if not values.intervals:
        return None
    low, high = values.intervals[0]
    if attribute.is_categorical:
        return attribute.values[int(low)]
    if math.isinf(low) or math.isinf(high):
        return math.floor(high) if high < 0 else math.ceil(low) if low > 0 else 0
    return choose_round_number(low, high)


def choose_round_number(low: float, high: float) -> float:
    """Return the midpoint of `low..high`, rounded to as few decimals as keep it in that range."""
    candidates = (round(low / 2 + high / 2, decimals) for decimals in range(17))
    return next((number for number in candidates if low <= number <= high), low)


def restrict_to_grid(intervals: Iterable[Interval], decimals: int | None) -> tuple[Interval, ...]:
    """Shrink `intervals` to the numbers with at most `decimals` decimals, and merge them."""
    if decimals is None:
        return merge_intervals(intervals)
    step = 10.0**-decimals

    def round_inwards(end: float, direction: int) -> float:
        nearest = round(end, decimals)
        is_outside = (end - nearest) * direction > 0
        return round(nearest + direction * step, decimals) if is_outside else nearest

    rounded = ((round_inwards(low, 1), round_inwards(high, -1)) for low, high in intervals)
    return merge_intervals(((low, high) for low, high in rounded if low <= high), step)
