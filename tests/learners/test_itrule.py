"""The steps of ITRULE, against brute force and the paper's formulas."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from rulekb.learners.itrule import compute_rule_weights, find_best_rules, select_by_mdl
from rulekb.learners.kmeans import compute_kmeans
from rulekb.learners.statistics import compute_j_bound, compute_j_measure


def compute_reference_j(p_y, q, p):
    return p_y * sum(a * math.log2(a / b) for a, b in ((q, p), (1 - q, 1 - p)) if a)


def test_j_measure_matches_hand_calculation():
    assert compute_j_measure(0.25, 1.0, 0.25) == pytest.approx(0.5)
    assert compute_j_measure(0.5, 0.3, 0.3) == 0
    assert compute_j_measure(0.5, 0.0, 0.5) == pytest.approx(0.5)
    assert compute_j_measure(0.4, 0.75, 0.5) == pytest.approx(0.4 * 0.188722, abs=1e-6)


@given(tp=st.integers(1, 8), fp=st.integers(0, 8), fn=st.integers(0, 8), tn=st.integers(1, 8))
def test_j_bound_is_the_maximum_over_all_specialisations(tp, fp, fn, tn):
    total = tp + fp + fn + tn
    p = (tp + fn) / total
    subsets = itertools.product(range(tp + 1), range(fp + 1))
    expected = max(
        compute_reference_j((a + b) / total, a / (a + b), p) for a, b in subsets if a + b
    )
    assert compute_j_bound((tp + fp) / total, tp / (tp + fp), p) == pytest.approx(expected)


def enumerate_rules(codes, target, order):
    """Yield (J, class) for every admissible rule on variables with three codes."""
    for length in range(1, order + 1):
        for variables in itertools.combinations(range(len(codes)), length):
            for values in itertools.product(range(3), repeat=length):
                masks = np.cumprod(values == codes[list(variables)].T, axis=1).T.astype(bool)
                sizes = [len(target), *masks.sum(axis=1)]
                if sizes[-1] == 0 or len(set(sizes)) <= length:
                    continue
                for x in range(3):
                    q, p = (target[masks[-1]] == x).mean(), (target == x).mean()
                    if q > p:
                        yield compute_reference_j(masks[-1].mean(), q, p), x


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("order", "count"), [(1, 3), (2, 1), (2, 10), (3, 5), (4, 30)])
@pytest.mark.parametrize("seed", range(4))
def test_bounded_search_matches_brute_force(seed, order, count, is_weighted):
    """A weighted row must count as that many copies."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 3, (4, 80))
    target = np.where(rng.random(80) < 0.7, (codes[0] + codes[2] // 2) % 3, rng.integers(0, 3, 80))
    copies = rng.integers(1, 5, 80) if is_weighted else 1
    candidates = find_best_rules(codes, target, order, count, copies / 7 if is_weighted else None)
    all_rules = list(enumerate_rules(codes.repeat(copies, axis=1), target.repeat(copies), order))
    for x in range(3):
        expected = sorted((j for j, index in all_rules if index == x), reverse=True)[:count]
        assert [rule.j for rule in candidates if rule.class_index == x] == pytest.approx(expected)


@given(st.lists(st.integers(0, 60), min_size=1, max_size=14), st.integers(2, 5))
def test_kmeans_matches_the_best_of_all_partitions(numbers, k):
    values = np.sort(numbers) / 4
    partitions = itertools.combinations(range(1, len(values)), min(k, len(values)) - 1)
    expected = min(
        sum(cluster.var() * len(cluster) for cluster in np.split(values, list(cuts)))
        for cuts in partitions
    )
    means = compute_kmeans(values[::-1], k)
    assert len(means) == min(k, len(set(numbers)))
    assert ((values[:, None] - means) ** 2).min(axis=1).sum() == pytest.approx(expected, abs=1e-9)


def test_weights_are_finite_log_ratios():
    # q = (9 + 0.05 p) / 9.05 for the first class, and 0.05 p / 9.05 for the others.
    weights = compute_rule_weights(np.array([9, 0, 0]), np.array([0.25, 0.25, 0.5]))
    assert weights.tolist() == [round(math.log(q / 9.05), 2) for q in (36.05, 0.05, 0.05)]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_mdl_adds_the_best_rule_while_the_description_length_falls(seed, is_weighted):
    rng = np.random.default_rng(seed)
    target = rng.integers(0, 3, 600)
    p = np.bincount(target) / 600
    fires = rng.random((25, 600)) < rng.random((25, 3))[:, target] ** 2
    weights = compute_rule_weights(
        np.array([np.bincount(target[f], minlength=3) for f in fires]), p
    )
    sample_weights = rng.uniform(0, 2, 600) if is_weighted else np.ones(600)

    def compute_length(rules):
        log_p = log_softmax(np.log(p) + fires[rules].T @ weights[rules], axis=1)
        return -sample_weights @ log_p[np.arange(600), target] + len(rules) / 2 * math.log(600)

    expected = []
    while True:
        best = min(set(range(25)) - set(expected), key=lambda r: compute_length([*expected, r]))
        if compute_length([*expected, best]) >= compute_length(expected):
            break
        expected.append(best)
    covered, scores = [np.flatnonzero(f) for f in fires], np.tile(np.log(p), (600, 1))
    assert 1 < len(expected) < 25
    assert list(select_by_mdl(covered, weights, scores, target, sample_weights)) == expected
