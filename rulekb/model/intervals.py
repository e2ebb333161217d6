"""The semantics of a selector: the closed intervals of encoded values on which it holds.

Arrays encode a category as its index in the attribute's values, an undeclared category as
`UNSEEN_CODE`, and a missing value as NaN. A date in a selector stands for its whole day, unless it
has a time.
"""

import math
from collections.abc import Iterable
from itertools import pairwise

from rulekb.model.attributes import Attribute, AttributeType, Value
from rulekb.model.rules import Op, Selector, Span

UNSEEN_CODE = -1.0

Interval = tuple[float, float]


def holds_on_missing(selector: Selector) -> bool:
    """Return whether `selector` holds on a missing value."""
    return selector.missing and selector.op is not Op.NE


def mark_instant(days: float) -> float:
    """Return the value with which a selector refers to the instant `days`, not to a whole day.

    An integer stands for a whole day, so midnight is stored as the next floating-point number.
    """
    return math.nextafter(days, math.inf) if float(days).is_integer() else days


def get_lower_bound(value: Value, attribute: Attribute) -> float:
    """Return the lowest code that the literal `value` stands for. This undoes `mark_instant`."""
    code = attribute.encode_value(value)
    previous = math.nextafter(code, -math.inf)
    return previous if attribute.kind is AttributeType.DATE and previous.is_integer() else code


def get_upper_bound(value: Value, attribute: Attribute) -> float:
    """Return the highest code that the literal `value` stands for: for a day, its last instant."""
    code = attribute.encode_value(value)
    if attribute.kind is AttributeType.DATE and code.is_integer():
        return math.nextafter(code + 1, -math.inf)
    return get_lower_bound(value, attribute)


def selector_to_intervals(selector: Selector, attribute: Attribute) -> list[Interval]:
    """Return the sorted, disjoint, closed intervals on which `selector` holds.

    An open end is replaced by the adjacent category index or floating-point number.
    """
    is_categorical = attribute.is_categorical

    def get_adjacent(value: float, direction: float) -> float:
        return value + direction if is_categorical else math.nextafter(value, direction * math.inf)

    spans = (v if isinstance(v, Span) else Span(v, v) for v in selector.values)
    bounds = (
        (get_lower_bound(s.low, attribute), get_upper_bound(s.high, attribute)) for s in spans
    )
    intervals = merge_intervals(bounds, is_categorical)
    if selector.op is Op.EQ:
        return list(intervals)
    if selector.op is Op.NE:
        lows = [-math.inf, *(get_adjacent(high, 1) for _, high in intervals)]
        highs = [*(get_adjacent(low, -1) for low, _ in intervals), math.inf]
        return list(zip(lows, highs, strict=True))
    threshold, upper_bound = intervals[0]
    minimum = 0.0 if is_categorical else -math.inf
    if selector.ramp:  # A ramp has degree 0.5 at its threshold, so it holds there too.
        return [(threshold, math.inf) if selector.op in (Op.GT, Op.GE) else (minimum, threshold)]
    low, high = {
        Op.LT: (minimum, get_adjacent(threshold, -1)),
        Op.LE: (minimum, upper_bound),
        Op.GT: (get_adjacent(upper_bound, 1), math.inf),
        Op.GE: (threshold, math.inf),
    }[selector.op]
    return [(low, high)] if low <= high else []


def merge_intervals(intervals: Iterable[Interval], step: float = 0) -> tuple[Interval, ...]:
    """Sort `intervals`, and merge those that touch or are at most `step` apart."""
    merged: list[Interval] = []
    for low, high in sorted(intervals):
        if merged and low <= math.nextafter(merged[-1][1] + 1.5 * step, math.inf):
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def generate_probe_values(thresholds: Iterable[float], attribute: Attribute) -> list[float]:
    """Return sorted, encoded values at, between and beyond `thresholds`.

    All values fit the type and the declared range of `attribute`.
    """
    if attribute.is_categorical:
        return [*map(float, range(len(attribute.values)))]
    low, high = attribute.low, attribute.high
    literals = [edge for edge in {*thresholds, low, high} if edge is not None] or [0.0]
    edges = sorted(get_lower_bound(edge, attribute) for edge in literals)
    if any(edge % 1 for edge in literals):  # A time can lie between a day's start and its end.
        edges = sorted({*edges, *(get_upper_bound(edge, attribute) for edge in literals)})
    high = None if high is None else get_upper_bound(high, attribute)
    below = edges[0] - max(1, math.ulp(edges[0]))
    above = edges[-1] + max(1, math.ulp(edges[-1]))
    midpoints = (a / 2 + b / 2 for a, b in pairwise(edges))
    values = set(filter(math.isfinite, [*edges, *midpoints, below, above]))
    if attribute.kind is AttributeType.INTEGER:
        values = {float(to_integer(v)) for v in values for to_integer in (math.floor, math.ceil)}
    return sorted(v for v in values if low is None or high is None or low <= v <= high)
