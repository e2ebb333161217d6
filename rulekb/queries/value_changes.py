"""The candidate values that a counterfactual search tries for each input of a case.

Crisp selectors partition an attribute into segments, within which every rule behaves the same. From
each segment, only the value nearest to the current one needs to be tried. An attribute is graded
if the distance to a threshold matters, as under a ramp, in a formula or in flexible matching. A
graded attribute is tried on a grid.
"""

import math
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from rulekb.engine.rows import RowEngine
from rulekb.engine.scoring import evaluate_selector
from rulekb.model import Attribute, AttributeType, Match, Mutability, Selector
from rulekb.model.dependencies import collect_formula_operands, group_selectors_by_attribute
from rulekb.model.intervals import get_lower_bound
from rulekb.model.pixels import Array

_GRID_INTERVALS = 40
_REFINEMENT_POINTS = 2000
_OFFSET_FACTORS = np.r_[np.arange(1, 21) / 40, 0.6, 0.7, 0.8, 0.9, 1, 1.5, 2, 3, 5, 10, 100, 1000]
"""The changes tried for a formula's operand without a known range, as multiples of its scale."""


class CandidateChanges(NamedTuple):
    """Changes of one value each, as arrays of shape (changes,) that are sorted by attribute.

    `attribute_indices` index the engine's attributes, and `values` are the new encoded values.
    `distances` are fractions of the attribute's range. A change of category, or from a missing
    value, has the distance 1.
    """

    attribute_indices: Array
    values: Array
    distances: Array


class AttributeDomain(NamedTuple):
    """An input attribute with its `selectors`, their `thresholds`, and training `quantiles`.

    In each method, `current` is the attribute's encoded value in the case, or NaN if missing.
    """

    attribute: Attribute
    selectors: tuple[Selector, ...]
    thresholds: tuple[float, ...]
    quantiles: tuple[float, ...]
    is_graded: bool
    is_operand: bool

    def estimate_scale(self, current: float) -> float:
        """Return the length that distances are divided by: the first estimate that is not zero."""
        if self.attribute.is_categorical:
            return len(self.attribute.values)
        magnitude = abs(current) if math.isfinite(current) else 0
        estimates = [
            *(ends[-1] - ends[0] for ends in (self.quantiles, self._list_breakpoints()) if ends),
            abs(self.thresholds[0]) if self.thresholds else 0,
            365 if self.attribute.kind is AttributeType.DATE else magnitude,
        ]
        return self.attribute.extent or next(filter(None, estimates), 1.0)

    def list_candidates(self, current: float) -> tuple[Array, Array]:
        """Return round values to try, and the segment index of each."""
        values, segments = _partition_domain(self, self._choose_decimals(current))
        if not self.is_graded or self.attribute.is_categorical:
            return values, segments
        low, high = self._get_limits(current)
        declared = (end for end in (self.attribute.low, self.attribute.high) if end is not None)
        grid = np.empty(0)
        if anchors := [*self._list_breakpoints(), *self.quantiles, *declared]:
            grid = np.linspace(max(low, min(anchors)), min(high, max(anchors)), _GRID_INTERVALS + 1)
        if self.is_operand and self.attribute.extent is None:
            offsets = self.estimate_scale(current) * np.r_[-_OFFSET_FACTORS, _OFFSET_FACTORS]
            grid = np.r_[grid, (current if math.isfinite(current) else 0) + offsets]
        grid = self._round_values(grid, current)
        values = np.union1d(values, grid[(grid >= low) & (grid <= high)])
        return values, np.arange(len(values))

    def interpolate_values(self, current: float, target: float) -> Array:
        """Return round values that lead from `current`, exclusive, to `target`, inclusive."""
        if not (self.is_graded and math.isfinite(current)) or self.attribute.is_categorical:
            return np.array([target])
        values = self._round_values(np.linspace(current, target, _REFINEMENT_POINTS), current)
        values = values[(values - current) * (target - values) > 0]
        return np.append(np.unique(values)[:: 1 if target > current else -1], target)

    def _list_breakpoints(self) -> list[float]:
        """Return the thresholds and the ends of the ramps, sorted."""
        ramp_ends = (
            threshold + side * selector.ramp
            for selector in self.selectors
            if selector.ramp
            for threshold in selector.numbers
            for side in (-1, 1)
        )
        return sorted({*self.thresholds, *ramp_ends})

    def _get_limits(self, current: float) -> tuple[float, float]:
        """Return the declared range, else the training range, else 0 up if nothing is negative."""
        attribute, low, high = self.attribute, -math.inf, math.inf
        has_negatives = any(number < 0 for number in (current, *self.thresholds))
        if self.quantiles:
            low, high = min(self.quantiles + self.thresholds), max(self.quantiles + self.thresholds)
        elif attribute.kind is not AttributeType.DATE and not has_negatives:
            low = 0
        return (
            low if attribute.low is None else attribute.low,
            high if attribute.high is None else attribute.high,
        )

    def _round_values(self, values: Array, current: float) -> Array:
        """Round `values` to about a hundredth of the scale, but no finer than the column is."""
        decimals = 2 - round(math.log10(self.estimate_scale(current)))
        if self.attribute.kind is not AttributeType.NUMBER:
            decimals = 0
        elif self._is_integer_valued(current):
            decimals = min(decimals, 0)
        return np.array([round(value, decimals) + 0.0 for value in values.tolist()])

    def _choose_decimals(self, current: float) -> int:
        """Return the number of decimals for values that just pass a threshold."""
        kind = self.attribute.kind
        if kind is AttributeType.INTEGER or self._is_integer_valued(current):
            return 0
        current_decimals = min(_count_decimals(current), 3) if kind is AttributeType.NUMBER else 0
        return max([current_decimals, *map(_count_decimals, self.thresholds)])

    def _is_integer_valued(self, current: float) -> bool:
        return bool(self.quantiles) and not any(map(_count_decimals, (current, *self.quantiles)))


def list_candidate_changes(
    engine: RowEngine, values: Array, fixed: Collection[str], obey_mutability: bool
) -> CandidateChanges:
    """Return the changes to try for a case with the encoded `values`, of shape (attributes,).

    The attributes named in `fixed` get none. With `obey_mutability`, the declarations
    `fixed`, `only rises` and `only falls` in the rule file are obeyed too.
    """
    blocks = [np.empty((3, 0))]
    domains = build_domains(engine)
    for index, (domain, current) in enumerate(zip(domains, values.tolist(), strict=True)):
        attribute = domain.attribute
        mutability = attribute.change if obey_mutability else Mutability.FREE
        if attribute.name in fixed or mutability is Mutability.FIXED:
            continue
        candidates, segments = domain.list_candidates(current)
        if mutability is not Mutability.FREE:
            rises = mutability is Mutability.RISES
            allowed = ~(candidates < current if rises else candidates > current)
            candidates, segments = candidates[allowed], segments[allowed]
        distances = np.abs(candidates - current) / domain.estimate_scale(current)
        is_missing_or_unseen = math.isnan(current) or (attribute.is_categorical and current < 0)
        if attribute.kind is AttributeType.NOMINAL or is_missing_or_unseen:
            distances = (candidates != current).astype(float)
        order = np.lexsort((distances, segments))
        nearest = order[np.diff(segments[order], prepend=-1) != 0]  # One from each segment.
        nearest = nearest[distances[nearest] > 0]
        blocks.append(
            np.array([np.full(len(nearest), index), candidates[nearest], distances[nearest]])
        )
    indices, new_values, distances = np.concatenate(blocks, axis=1)
    return CandidateChanges(indices.astype(np.intp), new_values, np.minimum(distances, 1e9))


@lru_cache(maxsize=8)
def build_domains(engine: RowEngine) -> list[AttributeDomain]:
    """Return the domain of each of the engine's attributes, in order."""
    rulebase, domains = engine.rulebase, []
    selectors_by_name = group_selectors_by_attribute(rulebase, engine.closed_set)
    operands = collect_formula_operands(rulebase)
    detects_novelty = bool(rulebase.unknown.envelopes) and not engine.closed_set
    for attribute in engine.attributes:
        selectors = tuple(selectors_by_name[attribute.name])
        thresholds = sorted({get_lower_bound(n, attribute) for s in selectors for n in s.numbers})
        bins = attribute.seen.shares if attribute.seen else ()
        quantiles = sorted(edge for edge, _ in bins if isinstance(edge, int | float))
        is_operand = attribute.name in operands
        has_ramp = engine.match is not Match.STRICT and any(selector.ramp for selector in selectors)
        is_graded = attribute.kind is not AttributeType.NOMINAL and (
            has_ramp or is_operand or engine.match is Match.FLEXIBLE or detects_novelty
        )
        domains.append(
            AttributeDomain(
                attribute, selectors, tuple(thresholds), tuple(quantiles), is_graded, is_operand
            )
        )
    return domains


@lru_cache(maxsize=1024)
def _partition_domain(domain: AttributeDomain, decimals: int) -> tuple[Array, Array]:
    """Return round values at both ends of every segment, and the segment index of each."""
    attribute = domain.attribute
    values = np.arange(float(len(attribute.values)))
    if not attribute.is_categorical:
        values = np.unique(list(_iter_threshold_neighbours(domain, decimals)))
        low = -np.inf if attribute.low is None else attribute.low
        high = np.inf if attribute.high is None else attribute.high
        values = values[(values >= low) & (values <= high)]
    if domain.is_graded or not domain.selectors:
        return values, np.arange(len(values))
    outcomes = [evaluate_selector(selector, attribute, values) for selector in domain.selectors]
    return values, np.unique(outcomes, axis=1, return_inverse=True)[1].ravel()


def _iter_threshold_neighbours(domain: AttributeDomain, decimals: int) -> Iterator[float]:
    """Yield the values with `decimals` digits below, at and above each crisp threshold."""
    crisp = (selector for selector in domain.selectors if not (selector.ramp and domain.is_graded))
    thresholds = sorted({number for selector in crisp for number in selector.numbers})
    if not thresholds and not domain.is_graded:
        thresholds = [domain.attribute.low or 0.0]
    if domain.attribute.kind is AttributeType.DATE:  # A bound on a day lasts until the next day.
        yield from (threshold // 1 + 1 for threshold in thresholds)
    step = 10.0**-decimals
    for threshold, side in product(thresholds, (-1, 0, 1)):
        yield round(round(threshold, decimals) + side * step, decimals) + 0.0
    # Thresholds that are one step apart have no such value between them, so add the midpoint.
    if domain.attribute.kind is AttributeType.NUMBER:
        yield from (
            round((low + high) / 2, decimals + 1)
            for low, high in pairwise(thresholds)
            if high - low < 1.5 * step
        )


def _count_decimals(number: float) -> int:
    exponent = Decimal(repr(number)).normalize().as_tuple().exponent
    return max(0, -exponent) if isinstance(exponent, int) else 0
