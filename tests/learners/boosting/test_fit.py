"""The components of rule boosting, against brute force and the textbook formulas."""

import itertools

import numpy as np
import pytest
from scipy.special import expit

from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.boosting.booster import RuleBooster
from rulekb.learners.boosting.conversion import convert_to_rules, convert_to_state, finalise_terms
from rulekb.learners.boosting.newton import LogisticLoss, QuadraticModel
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.boosting.selectors import find_best_selectors
from rulekb.learners.boosting.terms import Terms
from rulekb.learners.monotone import compute_permitted_sides
from rulekb.learners.statistics import compute_evidence
from rulekb.learners.weights import build_fit_data


def build_ramp_terms(bins, *rules):
    """Return the prior, and a term of weight 1 for each list of (attribute, zero end, one end)."""
    terms = Terms.create_empty(np.ones(1 + len(rules)), 2, bins.width)
    terms.weights[1:] = 1
    for term, rule in enumerate(rules, 1):
        for slot, (attribute, *ends) in enumerate(rule):
            terms.attribute_indices[term, slot], terms.ends[term, slot] = (
                attribute,
                ends - bins.origins[attribute],
            )
    return terms


def create_booster(examples, seed):
    rng = np.random.default_rng(seed)
    bins, data = BinnedData(examples, 32, rng), build_fit_data(examples, ())
    return RuleBooster(
        bins, compute_permitted_sides(examples), BoostingOptions(min_penalised_gain=0.1), rng, data
    )


def test_jacobian_matches_finite_differences(build_examples, rng):
    x, y = rng.random((2, 300))
    bins, rows = (
        BinnedData(build_examples(x > y, x=x, y=y), 32, rng),
        np.arange(0, 300, 2, dtype=np.uint32),
    )
    x, y = x[rows], y[rows]

    def compute_score(weight, x0, x1, y0, y1):
        return weight * np.clip((x - x0) / (x1 - x0), 0, 1) * np.clip((y - y0) / (y1 - y0), 0, 1)

    point, units = np.array([1, 0.2, 0.6, 0.9, 0.4]), np.diag([1, 0.4, 0.4, -0.5, -0.5])
    expected = [
        (compute_score(*(point + 1e-7 * unit)) - compute_score(*point)) / 1e-7 for unit in units
    ]
    terms = build_ramp_terms(bins, [(0, 0.2, 0.6), (1, 0.9, 0.4)])
    assert terms.compute_score(bins, rows) == pytest.approx(compute_score(*point), abs=1e-5)
    jacobian = terms.compute_jacobian(bins, rows, np.ones(150, np.float32))
    assert jacobian[1:] == pytest.approx(np.array(expected), abs=1e-4)


def test_sampled_derivatives_have_unbiased_sums(rng):
    score, signs = rng.normal(1, 2, 40_000), rng.choice([-1, 1], 40_000)
    loss, uniforms = LogisticLoss(0 * score, signs, np.ones(40_000), 0), rng.random(40_000)
    rows, gradient, curvature = loss.sample_derivatives(score, uniforms, 8000)
    assert len(rows) == pytest.approx(8000, rel=0.1)
    assert gradient.sum() == pytest.approx(((signs > 0) - expit(score)).sum(), rel=0.08)
    assert curvature.sum() == pytest.approx(
        loss.sample_derivatives(score, uniforms, 10**9)[2].sum(), 0.05
    )


def test_gains_and_removal_costs_match_least_squares(build_examples, rng):
    x, y = rng.random((2, 500))
    bins, rows = (
        BinnedData(build_examples(x > y, x=x, y=y), 32, rng),
        np.arange(500, dtype=np.uint32),
    )
    all_terms = build_ramp_terms(
        bins, [(0, 0.2, 0.6)], [(1, 0.3, 0.8)], [(0, 0.5, 0.9), (1, 0.1, 0.5)]
    )
    all_terms.frozen[:] = True
    columns = all_terms.compute_degrees(bins, rows).T
    gradient = (3 * columns[:, 3] + rng.normal(size=500)).astype(np.float32)
    working = gradient + columns[:, 1] + columns[:, 2]

    def compute_error(*used):
        return np.linalg.lstsq(columns[:, used], working)[1][0]

    sample = rows, gradient, np.ones(500, np.float32)
    model = QuadraticModel(bins, all_terms.take_rows([0, 1, 2]), sample, l2=0, ramp_smoothing=0)
    candidates, current_error = (
        model.evaluate_candidates(all_terms.take_rows([3, 3]), np.array([0, 1])),
        compute_error(0, 1, 2),
    )
    assert model.compute_removal_costs()[1:] == pytest.approx(
        [compute_error(0, 2) - current_error, compute_error(0, 1) - current_error], 0.01
    )
    assert candidates.gains == pytest.approx(
        current_error - [compute_error(0, 1, 2, 3), compute_error(0, 2, 3)], 0.01
    )


@pytest.mark.parametrize("seed", range(10))
def test_best_selector_matches_brute_force(build_examples, seed):
    rng = np.random.default_rng(seed)
    x, colour = rng.integers(12, size=200), rng.choice(list("abcdef"), 200)
    g, h = rng.normal(size=200), rng.random(200)
    g -= g.mean()

    def compute_gain(mask):
        return max(g[mask].sum(), 0) ** 2 / (h[mask].sum() * max(h[~mask].sum() / h.sum(), 0.4) + 2)

    thresholds = [half for cut in range(11) for half in (x <= cut, x > cut)]
    sets = [np.isin(colour, c) for n in range(1, 6) for c in itertools.combinations("abcdef", n)]
    bins, permitted = (
        BinnedData(build_examples(x > 5, x=x, colour=colour), 64, rng),
        np.ones((1, 2, 2), bool),
    )
    rows, attributes = np.arange(200, dtype=np.uint32), np.arange(2, dtype=np.uint32)
    gains, allowed = find_best_selectors(
        bins,
        rows,
        g[None],
        h[None],
        attributes,
        permitted,
        total_curvature=h.sum(),
        ridge=2,
        set_cost=0,
    )
    for attribute, masks in enumerate((thresholds, sets)):
        assert gains[0, attribute] == pytest.approx(max(map(compute_gain, masks)), rel=1e-3)
        assert gains[0, attribute] == pytest.approx(
            compute_gain(allowed[0, attribute, bins.columns[attribute]]), rel=1e-3
        )


@pytest.mark.parametrize("seed", range(4))
def test_terms_round_trip_through_rules(build_examples, seed):
    rng = np.random.default_rng(seed)
    tenths, wide = rng.normal(0, 9, 900).round(1), rng.lognormal(0, 5, 900)
    tenths[rng.random(900) < 0.1] = np.nan
    words = rng.choice([*"abcdefg", ""], 900)
    target = (abs(tenths) < 4) + (rng.random(900) < 0.3) * 1
    examples = build_examples(
        target, tenths=tenths, wide=wide, n=rng.integers(-99, 99, 900), word=words
    )
    booster, fresh_booster = create_booster(examples, seed), create_booster(examples, seed)
    booster.grow_rules(60)
    finalise_terms(booster)
    rules = list(convert_to_rules(booster, examples.classes, 1))
    priors = np.array([terms.weights[:1] for terms in booster.terms])
    evidence = compute_evidence(rules, examples)
    assert len(rules) > 15
    assert evidence + priors == pytest.approx(booster.get_scores(booster.rows), abs=0.08)

    initial_scores = fresh_booster.get_scores(fresh_booster.rows)
    fresh_booster.restore_state(convert_to_state(fresh_booster, rules, examples))
    assert fresh_booster.get_scores(fresh_booster.rows) - initial_scores == pytest.approx(
        evidence, abs=0.01
    )
