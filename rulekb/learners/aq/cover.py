"""The covering algorithm: a star for each seed that is not yet covered, and then trimming."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate, starmap

import numpy as np

from rulekb.learners.aq.events import MISSING, Domain, SelectorMasks
from rulekb.learners.aq.star import (
    Complex,
    EventSpace,
    build_criteria,
    build_star,
    build_tolerant_star,
    conjoin_complexes,
    pack_bits,
    rank_complexes,
    unpack_bits,
)
from rulekb.learners.options import AQOptions, TrimMode
from rulekb.model.pixels import Array

VetoTest = Callable[[SelectorMasks], bool]

_SEEDS_PER_COMPLEX = 3  # The noise-tolerant mode tries several, because a seed may itself be noise.
_MAX_CONSECUTIVE_FAILURES = 12
_MAX_CELL_EVENTS = 4000  # A star among this many events costs little more than among a few.
_RATE_WINDOW = 50  # The number of recent complexes from which the rate of covering is estimated.
_MAX_PROJECTED_COMPLEXES = 500  # If that rate implies more, the events are divided into cells.


def generate_trimmed_cover(
    space: EventSpace,
    uncovered: int,
    options: AQOptions,
    rng: np.random.Generator,
    is_vetoed: VetoTest | None = None,
) -> Iterator[tuple[SelectorMasks, float]]:
    """Yield trimmed complexes that cover the bitset `uncovered`, each with the fraction done.

    For noisy labels, the size of an exact cover grows with the number of events, and so does the
    cost of each star. Once covering becomes slow, the rest is therefore covered cell by cell.
    """
    initial_count, history = uncovered.bit_count(), []
    for complex_, fraction in generate_cover(space, uncovered, options, rng, is_vetoed):
        yield trim_complex(complex_, space, options.trim), fraction
        uncovered &= ~complex_.covered
        history.append(fraction)
        is_slow = len(history) > _RATE_WINDOW and (
            (fraction - history[-_RATE_WINDOW - 1]) / _RATE_WINDOW
            < (1 - fraction) / _MAX_PROJECTED_COMPLEXES
        )
        if is_slow and options.noise is None and space.event_count > 2 * _MAX_CELL_EVENTS:
            break
    else:
        return
    is_uncovered = unpack_bits(uncovered, space.event_count)
    for bounds, events in _split_into_cells(space, np.arange(space.event_count), {}):
        positive_count = int(np.count_nonzero(events < space.positives.bit_length()))
        cell = EventSpace(space.domains, space.codes[:, events], positive_count)
        box = reduce(conjoin_complexes, starmap(cell.build_selector, bounds.items()), cell.universe)
        fraction = 1 - int(is_uncovered.sum()) / initial_count
        for complex_, _ in generate_cover(cell, pack_bits(is_uncovered[events]), options, rng):
            yield trim_complex(conjoin_complexes(complex_, box), cell, options.trim), fraction
        is_uncovered[events] = False


def _split_into_cells(
    space: EventSpace, events: Array, bounds: SelectorMasks
) -> Iterator[tuple[SelectorMasks, Array]]:
    """Yield boxes and their events, by bisecting the widest attribute without missing values."""
    codes = space.codes[:, events]
    spreads = np.where(
        codes.min(axis=1) == MISSING, 0, codes.std(axis=1) / np.maximum(space.max_codes, 1)
    )
    if len(events) <= _MAX_CELL_EVENTS or not spreads.any():
        yield bounds, events
        return
    attribute = int(spreads.argmax())
    cut = min(np.median(codes[attribute]), codes[attribute].max() - 1)
    all_codes = np.arange(space.max_codes[attribute] + 1)
    for half in all_codes <= cut, all_codes > cut:
        allowed = half & bounds.get(attribute, all_codes != MISSING)
        half_events = events[half[codes[attribute]]]
        yield from _split_into_cells(space, half_events, bounds | {attribute: allowed})


def generate_cover(
    space: EventSpace,
    uncovered: int,
    options: AQOptions,
    rng: np.random.Generator,
    is_vetoed: VetoTest | None = None,
) -> Iterator[tuple[Complex, float]]:
    """Yield complexes until the bitset `uncovered` is covered, each with the fraction done.

    In the noise-tolerant mode, each complex after the first must gain more examples than it has
    selectors. Seeds without such a complex stay uncovered. A complex for which `is_vetoed` is
    True is chosen only if its star has no other, and the caller must then discard it.
    """
    initial_count, failure_count, is_first = uncovered.bit_count(), 0, True
    seeds = rng.permutation(np.flatnonzero(unpack_bits(uncovered, space.event_count)))
    while len(seeds) and failure_count < _MAX_CONSECUTIVE_FAILURES:
        lef = build_criteria(space, uncovered, options)
        if options.noise is None:
            star = build_star(int(seeds[0]), space, lef, options.maxstar)
        else:
            star = [
                complex_
                for seed in seeds[:_SEEDS_PER_COMPLEX].tolist()
                for complex_ in build_tolerant_star(seed, space, lef, options.maxstar, rng)
            ]
        star = [_drop_redundant_selectors(complex_, space) for complex_ in star]
        if options.noise is not None:
            star = [
                c
                for c in star
                if (c.covered & uncovered).bit_count() - (c.covered & space.negatives).bit_count()
                > (0 if is_first else c.attribute_bits.bit_count())
            ]
        if not star:
            seeds, failure_count = seeds[_SEEDS_PER_COMPLEX:], failure_count + 1
            continue
        ranked = (_widen_selectors(complex_, space) for complex_ in rank_complexes(star, lef))
        if is_vetoed:
            best = min(ranked, key=lambda c: is_vetoed(trim_complex(c, space, options.trim)))
        else:
            best = next(ranked)
        uncovered &= ~best.covered
        seeds = seeds[unpack_bits(uncovered, space.event_count)[seeds]]
        failure_count, is_first = 0, False
        yield best, 1 - uncovered.bit_count() / initial_count


def _drop_redundant_selectors(complex_: Complex, space: EventSpace) -> Complex:
    """Drop, narrowest first, each selector that excludes no negative beyond what the others do."""
    excluded = space.negatives & ~complex_.covered
    selectors = list(starmap(space.build_selector, space.get_selector_masks(complex_).items()))
    selectors.sort(key=lambda selector: (selector.covered & space.positives).bit_count())
    reduced = space.universe
    for selector, suffix in zip(selectors, _conjoin_suffixes(selectors, space), strict=True):
        if reduced.covered & suffix.covered & excluded:
            reduced = conjoin_complexes(reduced, selector)
    return reduced


def _widen_selectors(complex_: Complex, space: EventSpace) -> Complex:
    """Make each selector of `complex_` as wide as possible without covering another negative."""
    excluded = space.negatives & ~complex_.covered
    masks = space.get_selector_masks(complex_)
    suffixes = _conjoin_suffixes(list(starmap(space.build_selector, masks.items())), space)
    widened = space.universe
    for (attribute, allowed), suffix in zip(masks.items(), suffixes, strict=True):
        must_exclude = unpack_bits(widened.covered & suffix.covered & excluded, space.event_count)
        is_safe = np.ones_like(allowed)
        is_safe[space.codes[attribute, must_exclude]] = False
        if not space.is_nominal[attribute] and not is_safe.all():
            is_safe = _find_enclosing_run(allowed, is_safe)
        widened = conjoin_complexes(widened, space.build_selector(attribute, is_safe))
    return widened


def _conjoin_suffixes(selectors: list[Complex], space: EventSpace) -> list[Complex]:
    """Return, for each of `selectors`, the conjunction of those after it."""
    return list(accumulate(reversed(selectors), conjoin_complexes, initial=space.universe))[-2::-1]


def _find_enclosing_run(allowed: Array, is_safe: Array) -> Array:
    """Return the run of adjacent safe codes around the `allowed` ones. Missing is in no run."""
    if allowed[MISSING]:
        return allowed
    run_numbers = np.cumsum(~is_safe)
    run: Array = is_safe & (run_numbers == run_numbers[allowed.argmax()])
    run[MISSING] = False
    return run


def trim_complex(complex_: Complex, space: EventSpace, mode: TrimMode) -> SelectorMasks:
    """Trim the selectors of a maximally general `complex_`, without losing a positive."""
    codes = space.codes[:, unpack_bits(complex_.covered & space.positives, space.event_count)]
    general = space.get_selector_masks(complex_)
    trimmed = {}
    for attribute in range(len(space.domains)) if mode == "specific" else general:
        domain = space.domains[attribute]
        allowed = _compute_hull(codes[attribute], domain)
        if mode == "general":
            allowed = _expand_hull(allowed, general[attribute], domain)
        if attribute in general or not allowed[1:].all():
            trimmed[attribute] = allowed
    return trimmed


def _compute_hull(codes: Array, domain: Domain) -> Array:
    """Return the mask of the narrowest selector that allows all of `codes`."""
    allowed = np.zeros(domain.max_code + 1, bool)
    allowed[codes] = True
    if not domain.is_nominal and codes.max() != MISSING:
        allowed[codes.min() : codes.max()] = True
        allowed[1:] |= allowed[MISSING]
    return allowed


def _expand_hull(hull: Array, widest: Array, domain: Domain) -> Array:
    """Expand `hull` to `widest`, or halfway there if continuous, without adding missing values."""
    allowed = widest.copy()
    allowed[MISSING] = hull[MISSING]
    if domain.is_continuous and not hull[MISSING]:
        (first, last), (low, high) = (np.flatnonzero(mask)[[0, -1]] for mask in (hull, widest))
        if low > 1:
            allowed[: (low + first + 1) // 2] = False
        if high < domain.max_code:
            allowed[(high + last) // 2 + 1 :] = False
    return allowed
