"""AQ's events: the distinct examples, encoded as small integers, with their weight per class."""

from dataclasses import dataclass, replace

import numpy as np

from rulekb.learners.binning import decode_selector_values, find_roundest_number, round_significant
from rulekb.learners.examples import get_sample_weights
from rulekb.learners.options import AmbiguityPolicy
from rulekb.model import Attribute, AttributeType, Op, Selector, Span
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

MISSING = 0
"""The code of a missing value."""

_NUMERIC_CODE_COUNT = 64  # More codes give more exact thresholds, but slow down every star.

SelectorMasks = dict[int, Array]
"""A complex: for the index of each attribute that it tests, a mask of the codes that it allows."""


@dataclass(frozen=True)
class Domain:
    """An attribute's codes. Code k, from 1, represents the values `lows[k-1]..highs[k-1]`."""

    attribute: Attribute
    lows: Array
    highs: Array
    is_integer: bool = True

    @property
    def is_nominal(self) -> bool:
        return self.attribute.kind is AttributeType.NOMINAL

    @property
    def is_continuous(self) -> bool:
        return self.attribute.kind in (AttributeType.NUMBER, AttributeType.DATE)

    @property
    def max_code(self) -> int:
        return len(self.lows)

    def build_selector(self, allowed: Array) -> Selector:
        """Return the shortest selector for the `allowed` codes, which are adjacent unless nominal.

        Both ends are closed, so that a failing value has a non-zero distance in flexible matching.
        """
        name, missing = self.attribute.name, bool(allowed[MISSING])
        included, excluded = (np.flatnonzero(mask[1:]).tolist() for mask in (allowed, ~allowed))
        if not excluded:
            return Selector(name, Op.NE, (), missing=True)
        if self.is_nominal and len(excluded) < len(included) and not missing:
            return Selector(name, Op.NE, decode_selector_values(self.attribute, *excluded))
        if self.is_nominal or not included:
            return Selector(name, Op.EQ, decode_selector_values(self.attribute, *included), missing)
        first, last = included[0], included[-1]
        low, high = decode_selector_values(
            self.attribute, self.lows[first], self.highs[last], is_integer=self.is_integer
        )
        if low == high and not self.is_continuous:
            return Selector(name, Op.EQ, (low,))
        if first == 0:
            return Selector(name, Op.LE, (high,))
        if last == self.max_code - 1:
            return Selector(name, Op.GE, (low,))
        return Selector(name, Op.EQ, (low if low == high else Span(low, high),))


def _build_domain(attribute: Attribute, column: Array, boundary_values: Array) -> Domain:
    """Assign a code to each category or small integer, or else to each run of `column`'s values.

    Runs start at quantiles and at each of `boundary_values`. Adjacent runs meet at a round number
    near the centre of the gap between them.
    """
    distinct = np.unique(column[~np.isnan(column)]).astype(float)
    attribute = _declare_range(attribute, distinct)
    extent = attribute.extent or 0
    if attribute.is_categorical or (
        attribute.kind is AttributeType.INTEGER and extent <= _NUMERIC_CODE_COUNT
    ):
        levels = (attribute.low or 0.0) + np.arange(len(attribute.values) or extent)
        return Domain(attribute, levels, levels)
    run_count = min(_NUMERIC_CODE_COUNT, len(distinct))
    quantiles = (
        np.arange(run_count) * max(len(distinct), _NUMERIC_CODE_COUNT) // _NUMERIC_CODE_COUNT
    )
    starts = np.union1d(quantiles, np.flatnonzero(np.isin(distinct, boundary_values)))
    lows, highs = distinct[starts], distinct[np.roll(starts, -1) - 1]
    below, above = highs[:-1], lows[1:]  # Views of the values on each side of each gap.
    if is_integer := bool((distinct == np.rint(distinct)).all()):
        cuts = np.floor(find_roundest_number(below - 0.5, above - 0.5) + 0.5).clip(below, above - 1)
        below[:], above[:] = cuts, cuts + 1
    else:
        cuts = np.array([round_significant(cut, 15) for cut in find_roundest_number(below, above)])
        is_in_gap = (below < cuts) & (cuts < above)
        below[is_in_gap] = above[is_in_gap] = cuts[is_in_gap]
    return Domain(attribute, lows, highs, is_integer)


def _declare_range(attribute: Attribute, distinct: Array) -> Attribute:
    """Give an attribute without a range that of its values, which flexible matching divides by."""
    if attribute.is_categorical or attribute.extent is not None or not len(distinct):
        return attribute
    low, high = distinct[0], distinct[-1]
    if attribute.kind is AttributeType.NUMBER:
        span = max(high - low or 1, 1e-300)  # A tenth of a smaller span would underflow.
        digits = 1 - int(np.floor(np.log10(span)))
        unit = 10.0**-digits
        low = round(np.floor(low / unit) * unit, digits)
        high = round(np.ceil(max(high, low + span) / unit) * unit, digits)
    elif attribute.kind is AttributeType.DATE:
        high = max(high, low + 1)
    return replace(attribute, low=float(low) + 0.0, high=float(high) + 0.0)


@dataclass(frozen=True)
class Events:
    """The distinct events. `codes` is (attributes, events), and `weights` is (classes, events)."""

    domains: tuple[Domain, ...]
    codes: Array
    weights: Array

    @property
    def is_ambiguous(self) -> Array:
        """Whether each event occurs in more than one class."""
        return np.asarray(np.count_nonzero(self.weights, axis=0) > 1)

    def find_covered(self, selectors: SelectorMasks) -> Array:
        """Return the indices of the events that satisfy all of `selectors`."""
        if not selectors:
            return np.arange(self.codes.shape[1])
        # The narrowest selector goes first, so that the others look at few events.
        (attribute, allowed), *remaining = sorted(
            selectors.items(), key=lambda item: item[1].mean()
        )
        covered = np.flatnonzero(allowed.take(self.codes[attribute]))
        for attribute, allowed in remaining:
            covered = covered[allowed[self.codes[attribute][covered]]]
        return covered

    def split_by_class(self, class_index: int, policy: AmbiguityPolicy) -> tuple[Array, Array]:
        """Return the masks of a class's positive events and of its negative ones."""
        in_class = self.weights[class_index] > 0
        if policy == "positive":
            return in_class, ~in_class
        if policy == "majority":
            # A tie goes to the larger class.
            by_size = np.argsort(-self.weights.sum(axis=1), kind="stable")
            is_majority = by_size[self.weights[by_size].argmax(axis=0)] == class_index
            return is_majority, ~is_majority
        positive = in_class & ~self.is_ambiguous
        return positive, ~positive if policy == "negative" else ~in_class & ~self.is_ambiguous


def encode_events(examples: Examples) -> tuple[Events, Array]:
    """Return the distinct events of `examples`, and the index of each example's event.

    Adjacent values share a code, unless that would merge different examples of different classes.
    """
    domains, codes, event_indices = _encode_columns(examples, np.zeros(len(examples.target), bool))
    exact_indices = _number_distinct_rows(np.nan_to_num(examples.values, nan=np.inf))
    is_conflated = _varies_in_group(exact_indices, event_indices)
    is_conflated &= _varies_in_group(examples.target, event_indices)
    if is_conflated.any():
        domains, codes, event_indices = _encode_columns(examples, is_conflated[event_indices])
    weights = np.zeros((len(examples.classes), event_indices.max() + 1))
    np.add.at(weights, (examples.target, event_indices), get_sample_weights(examples))
    first_rows = np.unique(event_indices, return_index=True)[1]
    event_codes = np.ascontiguousarray(codes[:, first_rows], np.int32)
    return Events(domains, event_codes, weights), event_indices


def _encode_columns(
    examples: Examples, is_boundary: Array
) -> tuple[tuple[Domain, ...], Array, Array]:
    """Return the domains, codes and event indices. Rows in `is_boundary` start new codes."""
    domains = tuple(
        _build_domain(attribute, column, column[is_boundary])
        for attribute, column in zip(examples.attributes, examples.values, strict=True)
    )
    codes = np.array(
        [
            np.where(np.isnan(column), MISSING, np.searchsorted(domain.lows, column, "right"))
            for domain, column in zip(domains, examples.values, strict=True)
        ]
    )
    return domains, codes, _number_distinct_rows(codes)


def _number_distinct_rows(columns: Array) -> Array:
    """Number the samples of `columns`, (attributes, samples), so that equal ones share a number."""
    order = np.lexsort(columns)
    ordered = columns[:, order]
    numbers = np.zeros(len(order), np.intp)
    numbers[order[1:]] = np.cumsum((ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    return numbers


def _varies_in_group(values: Array, groups: Array) -> Array:
    """Return, for each group, whether its members differ in `values`."""
    representatives = np.zeros(groups.max() + 1, values.dtype)
    representatives[groups] = values
    return np.bincount(groups, values != representatives[groups]) > 0
