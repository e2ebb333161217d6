"""The division of an attribute into bins at round numbers, and selectors for sets of bins."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from rulekb.model import Attribute, AttributeType, Op, Selector, Span
from rulekb.model.intervals import mark_instant
from rulekb.model.pixels import Array

# An edge lies in this central fraction of its interval. A larger fraction gives rounder edges, but
# lets them come closer to the examples.
_CENTRAL_FRACTION = 0.7


@dataclass(frozen=True)
class Binning:
    """The bins of one attribute. The bin with index `size` holds the missing values.

    Bin `b` of an ordered attribute holds the values above `edges[b - 1]`, up to and including
    `edges[b]`. Bin `b` of a nominal attribute holds the value code `edges[b]`, and bin `size + 1`
    holds all unlisted codes.

    A range selector includes both of its ends, so a range that begins above `edges[b]` is written
    as beginning at `range_starts[b]`, or at the next integer if `is_integer` is set.
    """

    attribute: Attribute
    edges: Array
    is_integer: bool
    range_starts: Array | None = None

    @property
    def is_nominal(self) -> bool:
        return self.attribute.kind is AttributeType.NOMINAL

    @property
    def size(self) -> int:
        """The number of bins, without those for missing and unlisted values."""
        return len(self.edges) + (not self.is_nominal)

    def build_selector(self, allowed: Array) -> Selector:
        """Return the shortest selector that holds on the bins that the mask `allowed` flags."""
        name, missing = self.attribute.name, bool(allowed[self.size])
        allowed_bins = allowed[: self.size].nonzero()[0]
        if not len(allowed_bins):
            return Selector(name, Op.EQ, (), missing)
        if self.is_nominal:
            included = set(self.edges[allowed_bins].tolist())
            excluded = set(range(len(self.attribute.values))) - included
            if len(excluded) < len(included) and not missing:
                return Selector(name, Op.NE, self._decode_values(*sorted(excluded)), not excluded)
            return Selector(name, Op.EQ, self._decode_values(*sorted(included)), missing)
        first, last = int(allowed_bins[0]), int(allowed_bins[-1])
        if first == 0 and last == self.size - 1:
            return Selector(name, Op.NE, (), True)
        if first == 0:
            return Selector(name, Op.LE, self._decode_values(self.edges[last]), missing)
        if last == self.size - 1:
            return Selector(name, Op.GT, self._decode_values(self.edges[first - 1]), missing)
        starts = self.edges + self.is_integer if self.range_starts is None else self.range_starts
        low, high = self._decode_values(starts[first - 1], self.edges[last])
        return Selector(name, Op.EQ, (low if low == high else Span(low, high),), missing)

    def _decode_values(self, *codes: float) -> tuple[float | str, ...]:
        return decode_selector_values(self.attribute, *codes, is_integer=self.is_integer)


def decode_selector_values(
    attribute: Attribute, *codes: float, is_integer: bool = True
) -> tuple[float | str, ...]:
    """Convert `codes` to the values that a selector on `attribute` holds: names or floats.

    Unless the column `is_integer`, a date at midnight is an instant and not its whole day.
    """
    if attribute.kind is AttributeType.DATE and not is_integer:
        codes = tuple(map(mark_instant, codes))
    return cast(tuple[float | str, ...], tuple(map(attribute.decode_value, codes)))


def build_ordered_binning(
    attribute: Attribute, distinct: Array, lows: Array, highs: Array
) -> Binning:
    """Bin an ordered `attribute` with one round edge between each of `lows` and `highs`.

    `distinct` holds the attribute's sorted distinct values, from which both bounds are taken.
    """
    is_integer = attribute.recipe is None and bool((distinct == np.rint(distinct)).all())
    offset = 0.5 if is_integer else 0
    edges = find_roundest_number(lows - offset, highs - offset)
    edges = np.unique([round_significant(edge, 15) for edge in edges.tolist()])
    if is_integer:
        return Binning(attribute, edges, is_integer)
    next_values = distinct[np.minimum(np.searchsorted(distinct, edges, "right"), len(distinct) - 1)]
    range_starts = np.where(np.isin(edges, distinct), next_values, edges)
    return Binning(attribute, edges, is_integer, range_starts)


def round_significant(number: float, digits: int) -> float:
    """Round `number` to `digits` significant digits. The result is never a negative zero."""
    return float(f"{number:.{digits}g}") + 0.0


def find_roundest_number(lows: Array, highs: Array) -> Array:
    """Return the number with the fewest digits near the centre of each interval `lows..highs`."""
    centres = lows / 2 + highs / 2
    radii = (highs / 2 - lows / 2) * _CENTRAL_FRACTION
    unit = 10.0 ** np.floor(np.log10(np.clip(radii, 1e-300, 1e300)))
    roundest = centres
    for step in (unit, 5 * unit, 10 * unit, 100 * unit):
        rounded = np.rint(centres / step) * step
        roundest = np.where(np.abs(rounded - centres) <= radii, rounded, roundest)
    return roundest
