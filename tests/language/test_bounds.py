"""The static checks evaluate formulas without the engine, so the two must agree."""

from random import Random

import numpy as np

from rulekb.engine.derived import compute_columns
from rulekb.language import parse
from rulekb.language.bounds import compute_bounds
from rulekb.language.value_sets import ValueSet

TEMPLATES = (
    *(f"({{}} {sign} {{}})" for sign in "+-*/^"),
    *("min({}, {})", "max({}, {})", "abs({})", "sqrt({})", "log({})", "round({})", "round({}, 1)"),
)
POINTS = [-3, -1, -0.25, 0, 0.07, 0.5, 1, 1.005, 2.5, 100]


def generate_formula(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "a", "b", "2", "(-1)", "0.5"])
    return rng.choice(TEMPLATES).format(
        *(generate_formula(rng, rng.randrange(depth)) for _ in range(2))
    )


def make_box(a, b):
    return {"a": ValueSet(((min(a), max(a)),), False), "b": ValueSet(((min(b), max(b)),), False)}


def test_bounds_contain_the_engine_results_and_are_exact_at_a_point():
    rng = Random(0)
    for _ in range(300):
        text = generate_formula(rng, 3)
        rulebase = parse(f"attribute a: number attribute b: number attribute f = {text} class x")
        *inputs, derived = rulebase.attributes
        values = np.array([rng.choices(POINTS, k=3) for _ in inputs], float)
        box_bounds = compute_bounds(derived.formula, make_box(*values.tolist()))
        results = compute_columns(rulebase, [derived], inputs, values)[0].tolist()
        for (a, b), result in zip(values.T.tolist(), results, strict=True):
            expected = (
                ValueSet((), True) if np.isnan(result) else ValueSet(((result, result),), False)
            )
            point_bounds = compute_bounds(derived.formula, make_box([a], [b]))
            assert point_bounds.missing == expected.missing, (text, a, b)
            assert np.allclose(point_bounds.intervals, expected.intervals, rtol=1e-14, atol=0), (
                text,
                a,
                b,
            )
            assert point_bounds.is_subset(box_bounds), (text, values)
