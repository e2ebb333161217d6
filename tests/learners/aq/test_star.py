import itertools

import numpy as np
import pytest

from rulekb.errors import OptionError
from rulekb.learners.aq.events import Domain
from rulekb.learners.aq.star import (
    Complex,
    EventSpace,
    build_criteria,
    build_star,
    compute_quality,
    extend_against,
    is_generalisation,
    rank_complexes,
)
from rulekb.learners.options import AQOptions
from rulekb.model import Attribute, AttributeType


def build_space(kinds, max_code, positives, negatives):
    levels = np.arange(max_code, dtype=float)
    domains = tuple(Domain(Attribute(f"x{i}", k), levels, levels) for i, k in enumerate(kinds))
    return EventSpace(domains, np.array([*positives, *negatives]).T, len(positives))


def list_allowed_codes(space, complex_):
    return {
        a: np.flatnonzero(mask).tolist() for a, mask in space.get_selector_masks(complex_).items()
    }


@pytest.mark.parametrize(
    ("kind", "seed", "negative", "codes"),
    [
        (AttributeType.NOMINAL, 2, 7, [0, 1, 2, 3, 4, 5, 6, 8, 9]),
        (AttributeType.INTEGER, 2, 7, [1, 2, 3, 4, 5, 6]),
        (AttributeType.ORDERED, 7, 2, [3, 4, 5, 6, 7, 8, 9]),
        (AttributeType.NUMBER, 2, 7, [1, 2, 3, 4]),
        (AttributeType.NUMBER, 7, 2, [5, 6, 7, 8, 9]),
        (AttributeType.NUMBER, 0, 2, [0]),
        (AttributeType.NUMBER, 7, 0, [1, 2, 3, 4, 5, 6, 7, 8, 9]),
    ],
)
def test_extension_against_separates_seed_from_negative(kind, seed, negative, codes):
    """Code 0 is the missing value. The second attribute is equal, so it gives no selector."""
    space = build_space([kind, kind], 9, [(seed, 3)], [(negative, 3)])
    (selector,) = extend_against(0, 1, space)
    assert list_allowed_codes(space, selector) == {0: codes}


def test_star_matches_hand_calculation():
    space = build_space([AttributeType.INTEGER] * 2, 5, [(2, 2), (3, 1)], [(4, 4), (1, 3)])
    star = build_star(0, space, build_criteria(space, space.positives, AQOptions()), maxstar=10)
    assert [list_allowed_codes(space, c) for c in star] == [
        {1: [1, 2]},
        {0: [2, 3]},
        {0: [2, 3, 4, 5], 1: [1, 2, 3]},
    ]


@pytest.mark.parametrize("seed", range(10))
def test_wide_star_contains_the_optimal_consistent_complex(seed):
    events = np.random.default_rng(seed).permutation(list(itertools.product((1, 2, 3), repeat=3)))
    positives, negatives = events[:10], events[10:18]
    space = build_space([AttributeType.NOMINAL] * 3, 3, positives, negatives)
    star = build_star(0, space, build_criteria(space, space.positives, AQOptions()), maxstar=1000)

    def list_matches(sets, rows):
        return [all(v in allowed for v, allowed in zip(row, sets, strict=True)) for row in rows]

    subsets = [s for size in (1, 2, 3) for s in itertools.combinations((1, 2, 3), size)]
    max_positives = max(
        sum(list_matches(sets, positives))
        for sets in itertools.product(subsets, repeat=3)
        if list_matches(sets, positives)[0] and not any(list_matches(sets, negatives))
    )
    assert (star[0].covered & space.positives).bit_count() == max_positives
    assert all(c.covered & 1 and not c.covered & space.negatives for c in star)
    assert not any(is_generalisation(a, b) for a, b in itertools.combinations(star, 2))


@pytest.mark.parametrize(("lef", "winner"), [("new,selectors", 0), ("new:0.1,selectors", 1)])
def test_tolerance_lets_the_next_criterion_decide(lef, winner):
    space = build_space([AttributeType.INTEGER], 2, [(1,)] * 10, [(2,)])
    ten_by_three, nine_by_two = Complex(1, 0b111, 2**10 - 1), Complex(2, 0b11, 2**9 - 1)
    complexes = [ten_by_three, nine_by_two, Complex(4, 0b1, 2**8 - 1)]
    order = list(
        rank_complexes(complexes, build_criteria(space, space.positives, AQOptions(lef=lef)))
    )
    assert order == [complexes[winner], complexes[1 - winner], complexes[2]]


def test_quality_matches_hand_calculation():
    # Completeness 30/40; consistency gain (30/40 - 40/100) * 100/60.
    assert compute_quality(30, 10, 40, 60, 0.5) == pytest.approx((0.75 * 0.35 * 100 / 60) ** 0.5)
    assert compute_quality(40, 0, 40, 60, 0.5) == pytest.approx(1)
    assert compute_quality(10, 30, 40, 60, 0.5) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maxstar": 0}, "from 1 to 1000"),
        ({"lef": "newest"}, "new, total, selectors, negatives"),
        ({"lef": "new:much"}, "a number such as 0.1"),
        ({"trim": "hard"}, "general, minimal, specific"),
        ({"noise": float("nan")}, "from 0 to 1"),
    ],
)
def test_invalid_option_reports_the_valid_values(options, message):
    with pytest.raises(OptionError, match=message):
        AQOptions(**options)
