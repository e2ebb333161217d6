"""The compiled loops against the definitions, evaluated sample by sample."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rulekb.engine.matching import compute_rule_degrees, match_rules
from rulekb.engine.rows import RowEngine
from rulekb.errors import OptionError, RulekbError
from rulekb.language import parse
from rulekb.model import Attribute, Conclusion, Match, Op, Rule, Selector, Span

NUMBERS = st.sampled_from([-2.5, -1.0, 0.0, 0.1, 0.3, 1.0, 7.0])
SPANS = st.tuples(NUMBERS, NUMBERS).map(lambda bounds: Span(*sorted(bounds)))
NAMES, MISSING = st.sampled_from("xy"), st.booleans()
SELECTORS = st.builds(
    Selector, NAMES, st.sampled_from([Op.LT, Op.LE, Op.GT, Op.GE]), st.tuples(NUMBERS), MISSING
) | st.builds(
    Selector, NAMES, st.sampled_from([Op.EQ, Op.NE]), st.lists(NUMBERS | SPANS, max_size=3), MISSING
)

COVERS = """
match flexible
attribute size: 0..9
attribute tone: ordered dark, grey, light, white
attribute shape: one of round, square
class a
class b
rule a_1: if [size > 5] [size <= 7] [shape = round] then a (t: 2)
rule b_1: if [tone >= light] then b (t: 3)
"""


def evaluate_selector(selector, value):
    if math.isnan(value):
        return selector.missing and selector.op is not Op.NE
    if selector.op in (Op.EQ, Op.NE):
        spans = [v if isinstance(v, Span) else Span(v, v) for v in selector.values]
        return any(span.low <= value <= span.high for span in spans) == (selector.op is Op.EQ)
    bound = selector.values[0]
    return {"<": value < bound, "<=": value <= bound, ">": value > bound, ">=": value >= bound}[
        selector.op
    ]


@given(
    st.lists(st.lists(SELECTORS, max_size=3), max_size=4),
    st.sampled_from([0, 1, 63, 64, 65, 150]),
    st.sampled_from([np.float32, np.float64]),
)
def test_a_rule_fires_where_all_its_selectors_hold(conjunctions, sample_count, dtype):
    rules = [Rule("r", tuple(selectors), (Conclusion("c"),)) for selectors in conjunctions]
    pool = [-2.5, -1, 0, 0.1, 0.2, 0.3, 1, 7, 9, np.nan]
    values = np.random.default_rng(sample_count).choice(pool, (2, sample_count)).astype(dtype)
    rows = [dict(zip("xy", row, strict=True)) for row in values.T.tolist()]
    expected = [
        [all(evaluate_selector(s, row[s.attribute]) for s in c) for row in rows]
        for c in conjunctions
    ]
    assert match_rules(rules, [Attribute("x"), Attribute("y")], values).tolist() == expected


def test_evidence_is_the_prior_plus_the_weights_that_fire():
    engine = RowEngine(
        parse("""attribute x: number
        class a prior -0.5
        class b
        rule one: if [x > 1] then a +2, b -1
        rule two: if [x > 100] then b +4
        disabled rule off: if [x > 0] then b +50""")
    )
    x = np.arange(130.0)
    decisions = engine.classify(x[None])
    np.testing.assert_array_equal(
        decisions.scores, [2 * (x > 1) - 0.5, 4 * (x > 100) - 1.0 * (x > 1)]
    )
    assert decisions.index[[0, 50, 129]].tolist() == [1, 0, 1]
    assert decisions.confidence[50] == pytest.approx(1 / (1 + math.exp(-2.5)))


def test_sums_that_are_equal_in_decimal_tie():
    text = """attribute x: number
    class a
    class b
    rule one: if [x > 0] then a +0.3, b +0.1
    rule two: if [x > 0] then b +0.2"""
    explanation = RowEngine(parse(text)).explain(np.ones(1))
    assert (explanation.label, explanation.tie) == ("a", ("a", "b"))


@pytest.mark.parametrize(
    ("case", "degrees"),
    [
        ([6, 2, 0], [1, 1]),
        ([5, 0, 0], [1 - 0.1 / 3, 1 - 0.5 / 3]),  # an open end is one whole level away
        ([9, 1, 1], [1 - 1.2 / 3, 1 - 0.25 / 3]),  # two selectors on size count once
        ([np.nan, -1, -1], [1 / 3, 2 / 3]),  # missing and unseen values have degree 0
    ],
)
def test_flexible_degrees(case, degrees):
    engine = RowEngine(parse(COVERS))
    explanation = engine.explain(np.array(case, float))
    assert list(explanation.scores.values()) == pytest.approx(degrees)
    assert sorted(t.degree for t in explanation.levels[0].rules) == pytest.approx(sorted(degrees))


def test_strict_ties_go_to_the_larger_t_weight_and_no_match_is_unknown():
    values = np.array([[6, 3, 0], [6, 0, 0], [0, 0, 0]], float).T
    assert RowEngine(parse(COVERS), Match.STRICT).classify(values).index.tolist() == [1, 0, -1]
    assert RowEngine(parse(COVERS), Match.STRICT, True).classify(values).index.tolist() == [1, 0, 1]
    explanation = RowEngine(parse(COVERS), Match.STRICT).explain(values[:, 2])
    assert explanation.unknown.reason == "no cover matched"


def test_novelty_bounds_measure_distances_in_widths_of_their_ranges():
    engine = RowEngine(
        parse("""attribute x: number
        attribute y: number
        class a prior 1
        class b
        rule r: if [x > 100] then b +2
        unknown unless a has [x = 0..4] [y < 0] tolerance 1.5""")
    )
    values = np.array([[6, 1], [6.4, 1], [10.4, np.nan], [101, 1]]).T
    assert engine.classify(values).index.tolist() == [0, -1, -1, 1]
    assert engine.explain(values[:, 1]).unknown.excess == pytest.approx(1.6)


def test_a_mode_that_the_rules_cannot_support_names_one_that_they_can():
    with pytest.raises(OptionError, match='`match="flexible"`'):
        RowEngine(parse(COVERS), Match.EVIDENCE)
    with pytest.raises(RulekbError, match="'r' has no weight"):
        RowEngine(
            parse("match evidence attribute x: number class a class b rule r: if [x > 1] then a")
        )


RAMPS = st.builds(
    Selector,
    NAMES,
    st.sampled_from([Op.LT, Op.LE, Op.GT, Op.GE]),
    st.tuples(NUMBERS),
    MISSING,
    ramp=st.sampled_from([0.05, 1.0, 16.0]),
)


def compute_degree(selector, value):
    if not selector.ramp or math.isnan(value):
        return float(evaluate_selector(selector, value))
    bounds = selector.values[0] - selector.ramp, selector.values[0] + selector.ramp
    return np.interp(value, bounds, (0, 1) if selector.op in (Op.GT, Op.GE) else (1, 0))


@given(
    st.lists(st.lists(RAMPS | SELECTORS, max_size=4), max_size=4),
    st.sampled_from([0, 1, 64, 65, 150]),
    st.sampled_from([np.float32, np.float64]),
)
@example([[Selector("x", op, (1.0,), ramp=1)] for op in (Op.LT, Op.GT)], 150, np.float32)
def test_a_rules_degree_is_the_product_of_its_selectors(conjunctions, sample_count, dtype):
    rules = [Rule("r", tuple(selectors), (Conclusion("c"),)) for selectors in conjunctions]
    pool = [-np.inf, -2.5, -1, 0, 0.125, 0.25, 0.5, 1, 7, 9, np.inf, np.nan]
    values = np.random.default_rng(sample_count).choice(pool, (2, sample_count)).astype(dtype)
    rows = [dict(zip("xy", row, strict=True)) for row in values.T.tolist()]
    selector_degrees = [
        [[compute_degree(s, row[s.attribute]) for s in c] for row in rows] for c in conjunctions
    ]
    attributes = [Attribute("x"), Attribute("y")]
    degrees = compute_rule_degrees(rules, attributes, values)
    expected = np.reshape(
        [[math.prod(case) for case in rule] for rule in selector_degrees], degrees.shape
    )
    np.testing.assert_allclose(degrees, expected, atol=1e-6)
    assert np.array_equal(compute_rule_degrees(rules, attributes, values[:, 3:]), degrees[:, 3:])
    expected_firing = [[all(d >= 0.5 for d in case) for case in rule] for rule in selector_degrees]
    assert match_rules(rules, attributes, values).tolist() == expected_firing


def test_an_explanation_counts_a_ramp_that_is_under_a_half():
    ramps = Selector("x", Op.GT, (17.0,), ramp=16), Selector("y", Op.LT, (0.0,), ramp=1)
    rulebase = parse("""attribute x: number attribute y: number class a class b
    rule r: if [x > 17] [y < 0] then b +2""")
    level = replace(rulebase.levels[0], rules=(replace(rulebase.rules[0], selectors=ramps),))
    explanation = RowEngine(replace(rulebase, levels=(level,))).explain(np.array([9, -0.5]))
    assert explanation.scores == {"a": 0, "b": 2 * 0.25 * 0.75}
    assert [c.amount for c in explanation.contributions] == [0.375]
    (trace,) = explanation.levels[0].rules
    assert (trace.fired, trace.degree) == (0, 0.1875)
    assert [(c.holds, c.degree) for c in trace.checks] == [(False, 0.25), (True, 0.75)]
