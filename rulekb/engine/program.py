"""Conjunctions of selectors as flat arrays, for the compiled loops in `matching`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rulekb.model import Attribute, AttributeType, Op, Selector
from rulekb.model.intervals import holds_on_missing, selector_to_intervals
from rulekb.model.pixels import Array


class SelectorProgram(NamedTuple):
    """Conjunction `r` consists of the selectors `offsets[r]:offsets[r + 1]`.

    - A row of `selectors` has the attribute's index, the start and stop of the selector's rows in
      `bounds`, whether it holds on a missing value, and whether the attribute is categorical.
    - `extents` has the divisor of each selector's distances. With 0, every failure is 1 away.
    - A row of `bounds` has the ends of an interval, and then the outermost values in the interval
      that the attribute can take.
    - A row of `ramps` has a selector's threshold, the change of value that takes its degree from
      0 to 1 (0 if it is crisp), and its degree on a missing value.
    - `has_ramp` marks the conjunctions that have a selector which is not crisp.
    """

    offsets: Array
    selectors: Array
    extents: Array
    bounds: Array
    ramps: Array
    has_ramp: Array


def compile_program(
    conjunctions: Sequence[Sequence[Selector]],
    attributes: Sequence[Attribute],
    dtype: Any,
    get_extent: Callable[[Selector, Attribute], float] = lambda _, attribute: attribute.extent or 0,
) -> SelectorProgram:
    """Compile `conjunctions` for an array of `dtype` with a row for each of `attributes`."""
    row_by_name = {attribute.name: row for row, attribute in enumerate(attributes)}
    selectors, extents, ramps = [], [], []
    bounds: list[tuple[float, ...]] = []
    for selector in (selector for conjunction in conjunctions for selector in conjunction):
        row, start = row_by_name[selector.attribute], len(bounds)
        attribute = attributes[row]
        is_integer = attribute.kind is AttributeType.INTEGER
        # A selector that holds nowhere gets one interval that contains no value.
        for low, high in selector_to_intervals(selector, attribute) or [(math.nan, math.nan)]:
            first_value = math.ceil(low) if is_integer and math.isfinite(low) else low
            last_value = math.floor(high) if is_integer and math.isfinite(high) else high
            bounds.append((low, high, first_value, last_value))
        selectors.append(
            (row, start, len(bounds), holds_on_missing(selector), attribute.is_categorical)
        )
        extents.append(get_extent(selector, attribute))
        ramps.append(_encode_ramp(selector) if selector.ramp else (0, 0, 0))
    offsets = np.cumsum([0, *map(len, conjunctions)])
    ramp_rows = np.array(ramps, dtype).reshape(-1, 3)
    ramps_before = ramp_rows[:, 1].nonzero()[0].searchsorted(offsets)
    return SelectorProgram(
        offsets,
        np.array(selectors, np.int64).reshape(-1, 5),
        np.array(extents, dtype),
        _round_inwards(np.array(bounds, np.float64).reshape(-1, 4), dtype),
        ramp_rows,
        ramps_before[1:] > ramps_before[:-1],
    )


def _encode_ramp(selector: Selector) -> tuple[Any, float, float]:
    sign = 1 if selector.op in (Op.GT, Op.GE) else -1
    return selector.values[0], 2 * sign * selector.ramp, holds_on_missing(selector)


def _round_inwards(bounds: Array, dtype: Any) -> Array:
    """Convert `bounds` to `dtype`, so that each interval contains the same values as before."""
    with np.errstate(over="ignore"):
        rounded = bounds.astype(dtype)
    low, high = rounded[:, 0], rounded[:, 1]
    np.nextafter(low, np.inf, out=low, where=low < bounds[:, 0])
    np.nextafter(high, -np.inf, out=high, where=high > bounds[:, 1])
    return rounded
