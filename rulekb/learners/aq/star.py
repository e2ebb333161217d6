"""Stars: the most general complexes that cover a seed event and no negative event.

Complexes are bitsets, and the lexicographic evaluation functional (LEF) ranks them.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import accumulate, islice
from operator import or_

import numpy as np

from rulekb.learners.aq.events import MISSING, Domain, SelectorMasks
from rulekb.learners.options import AQOptions, parse_lef
from rulekb.model.pixels import Array

_SELECTOR_CACHE_SIZE = 1 << 14
_MAX_STALLED_ITERATIONS = 12


@dataclass(slots=True, unsafe_hash=True)
class Complex:
    """A conjunction of selectors, as three bitsets.

    `excluded_codes` has a bit for each attribute code that the complex excludes, `attribute_bits`
    one for each attribute that it tests, and `covered` one for each event that satisfies it.
    """

    excluded_codes: int
    attribute_bits: int
    covered: int


def conjoin_complexes(a: Complex, b: Complex) -> Complex:
    return Complex(
        a.excluded_codes | b.excluded_codes,
        a.attribute_bits | b.attribute_bits,
        a.covered & b.covered,
    )


def is_generalisation(general: Complex, specific: Complex) -> bool:
    """Return whether `general` subsumes `specific`: it allows every code that `specific` allows."""
    return general.excluded_codes & specific.excluded_codes == general.excluded_codes


def pack_bits(mask: Array) -> int:
    """Convert the boolean array `mask` to a bitset."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def unpack_bits(bits: int, count: int) -> Array:
    """Convert a bitset to `count` booleans. `bits` must have no higher bit set."""
    raw = np.frombuffer(bits.to_bytes((count + 7) // 8, "little"), np.uint8)
    return np.unpackbits(raw, count=count, bitorder="little").view(bool)


class EventSpace:
    """The events of one class against the rest.

    `codes` is (attributes, events), and begins with the `positive_count` positive events.
    `positives` and `negatives` are bitsets of events, and `universe` is the empty conjunction.
    """

    def __init__(self, domains: tuple[Domain, ...], codes: Array, positive_count: int) -> None:
        self.domains = domains
        self.codes = np.ascontiguousarray(codes, np.intp)
        self.event_count = codes.shape[1]
        self.universe = Complex(0, 0, (1 << self.event_count) - 1)
        self.positives = (1 << positive_count) - 1
        self.negatives = self.universe.covered ^ self.positives
        self.is_nominal = [domain.is_nominal for domain in domains]
        self.is_continuous = [domain.is_continuous for domain in domains]
        self.max_codes = [domain.max_code for domain in domains]
        self._bit_offsets = [0, *accumulate(max_code + 1 for max_code in self.max_codes)]
        # Nominal codes are not scaled, so that any two of them are 1 apart after clipping.
        scales = [1 if domain.is_nominal else 1 / max(domain.max_code, 1) for domain in domains]
        self._coordinates = self.codes.astype(np.float32) * np.array(scales, np.float32)[:, None]
        self.select_range = lru_cache(_SELECTOR_CACHE_SIZE)(self._select_range)
        self.exclude_code = lru_cache(_SELECTOR_CACHE_SIZE)(self._exclude_code)

    def compute_distances(self, event: int) -> Array:
        """Return the squared distance from `event` to each event. An attribute adds at most 1."""
        differences = self._coordinates - self._coordinates[:, event, None]
        differences *= differences
        return np.asarray(np.minimum(differences, 1, out=differences).sum(axis=0))

    def build_selector(self, attribute: int, allowed: Array) -> Complex:
        """Return the complex that restricts `attribute` to the codes that `allowed` flags."""
        excluded = pack_bits(~allowed) << self._bit_offsets[attribute]
        covered = pack_bits(allowed.take(self.codes[attribute]))
        return Complex(excluded, bool(excluded) << attribute, covered)

    def get_selector_masks(self, complex_: Complex) -> SelectorMasks:
        """Return the mask of allowed codes for each attribute that `complex_` tests."""
        allowed = ~unpack_bits(complex_.excluded_codes, self._bit_offsets[-1])
        return {
            attribute: allowed[self._bit_offsets[attribute] : self._bit_offsets[attribute + 1]]
            for attribute in range(len(self.domains))
            if complex_.attribute_bits >> attribute & 1
        }

    def _select_range(self, attribute: int, low: int, high: int) -> Complex:
        codes = np.arange(self.max_codes[attribute] + 1)
        return self.build_selector(attribute, (codes >= low) & (codes <= high))

    def _exclude_code(self, attribute: int, code: int) -> Complex:
        return self.build_selector(attribute, np.arange(self.max_codes[attribute] + 1) != code)


CostFunction = Callable[[list[Complex]], list[float]]
Criteria = Sequence[tuple[CostFunction, float]]
"""The LEF: cost functions, for which lower is better, each with its relative tolerance."""


def compute_quality(p: int, n: int, positive_count: int, negative_count: int, w: float) -> float:
    """Return Q(w) for a complex that covers `p` positives and `n` negatives, or 0 below chance."""
    total = positive_count + negative_count
    gain = (p / (p + n) - positive_count / total) * total / negative_count if negative_count else 1
    return float((p / positive_count) ** w * gain ** (1 - w)) if gain > 0 else 0


def build_criteria(space: EventSpace, uncovered: int, options: AQOptions) -> Criteria:
    """Build the LEF of `options`, given the bitset of the positives that are still `uncovered`."""
    cost_functions: dict[str, CostFunction] = {
        "new": lambda star: [-(c.covered & uncovered).bit_count() for c in star],
        "total": lambda star: [-(c.covered & space.positives).bit_count() for c in star],
        "negatives": lambda star: [(c.covered & space.negatives).bit_count() for c in star],
        "selectors": lambda star: [c.attribute_bits.bit_count() for c in star],
    }
    criteria = [(cost_functions[name], tolerance) for name, tolerance in parse_lef(options.lef)]
    if (w := options.noise) is None:
        return criteria
    positive_count, negative_count = uncovered.bit_count(), space.negatives.bit_count()

    def compute_quality_cost(complex_: Complex) -> float:
        p = (complex_.covered & uncovered).bit_count()
        n = (complex_.covered & space.negatives).bit_count()
        return -compute_quality(p, n, positive_count, negative_count, w)

    return [(lambda star: list(map(compute_quality_cost, star)), 0), *criteria]


def rank_complexes(complexes: list[Complex], lef: Criteria) -> Iterator[Complex]:
    """Yield `complexes`, best first. The next criterion ranks those within one's tolerance."""
    if not lef or len(complexes) == 1:
        yield from complexes
        return
    compute_costs, tolerance = lef[0]
    costs = compute_costs(complexes)
    order = sorted(range(len(costs)), key=costs.__getitem__)
    start = 0
    while start < len(order):
        best = costs[order[start]]
        end = bisect_right(order, best + tolerance * abs(best), start, key=costs.__getitem__)
        yield from rank_complexes([complexes[i] for i in order[start:end]], lef[1:])
        start = end


def extend_against(seed: int, negative: int, space: EventSpace) -> Iterator[Complex]:
    """Yield a selector that separates `seed` from `negative` for each attribute where they differ.

    A nominal selector allows every value but the negative's. An ordered one extends from the seed's
    side up to the negative, and a continuous one halfway across the gap between the two events.
    """
    code_pairs = zip(space.codes[:, seed].tolist(), space.codes[:, negative].tolist(), strict=True)
    for attribute, (seed_code, negative_code) in enumerate(code_pairs):
        if seed_code == negative_code:
            continue
        if space.is_nominal[attribute]:
            yield space.exclude_code(attribute, negative_code)
        elif seed_code == MISSING:
            yield space.select_range(attribute, MISSING, MISSING)
        else:
            stops_halfway = space.is_continuous[attribute] and negative_code != MISSING
            margin = 1 + ((abs(seed_code - negative_code) - 1) // 2 if stops_halfway else 0)
            if seed_code < negative_code:
                yield space.select_range(attribute, MISSING + 1, negative_code - margin)
            else:
                max_code = space.max_codes[attribute]
                yield space.select_range(attribute, negative_code + margin, max_code)


def build_star(seed: int, space: EventSpace, lef: Criteria, maxstar: int) -> list[Complex]:
    """Return up to `maxstar` consistent complexes that cover the event `seed`, best first.

    The nearest negative is excluded first, because its selectors also exclude many others. The star
    is complete once its best complex is consistent, since specialising cannot improve the rest.
    """
    star = [space.universe]
    distances = space.compute_distances(seed)
    while covered_negatives := star[0].covered & space.negatives:
        negatives = np.flatnonzero(unpack_bits(covered_negatives, space.event_count))
        negative = int(negatives[distances[negatives].argmin()])
        unaffected = [c for c in star if not c.covered >> negative & 1]
        candidates = unaffected + _specialise_complexes(star, seed, negative, space)
        star = _select_best_complexes(candidates, lef, maxstar)
    return [c for c in star if not c.covered & space.negatives]


def build_tolerant_star(
    seed: int, space: EventSpace, lef: Criteria, maxstar: int, rng: np.random.Generator
) -> list[Complex]:
    """Return a star whose complexes may cover negatives, if the `lef` prefers that.

    Negatives are drawn at random, because the nearest ones are often noise. The search ends when
    `_MAX_STALLED_ITERATIONS` negatives in a row leave the best complex unchanged.
    """
    star = [space.universe]
    untried, stalled_count = space.negatives, 0
    while stalled_count < _MAX_STALLED_ITERATIONS and (
        negatives := reduce(or_, (c.covered for c in star)) & untried
    ):
        negative = int(rng.choice(np.flatnonzero(unpack_bits(negatives, space.event_count))))
        untried ^= 1 << negative
        candidates = dict.fromkeys(star + _specialise_complexes(star, seed, negative, space))
        previous_best = star[0]
        star = list(islice(rank_complexes(list(candidates), lef), maxstar))
        stalled_count = stalled_count + 1 if star[0] == previous_best else 0
    return star


def _specialise_complexes(
    star: list[Complex], seed: int, negative: int, space: EventSpace
) -> list[Complex]:
    selectors = list(extend_against(seed, negative, space))
    covering = [c for c in star if c.covered >> negative & 1]
    return [conjoin_complexes(c, selector) for c in covering for selector in selectors]


def _select_best_complexes(candidates: list[Complex], lef: Criteria, maxstar: int) -> list[Complex]:
    """Return the best `maxstar` of `candidates` that no better complex subsumes."""
    star: list[Complex] = []
    for candidate in rank_complexes(candidates, lef):
        if not any(is_generalisation(better, candidate) for better in star):
            star.append(candidate)
            if len(star) == maxstar:
                break
    return star
