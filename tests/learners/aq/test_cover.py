import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulekb.engine.matching import match_rules
from rulekb.engine.rows import RowEngine
from rulekb.language import format_rulebase, parse
from rulekb.learners.aq import cover
from rulekb.learners.aq.learner import learn_aq
from rulekb.learners.options import AQOptions
from rulekb.model import Attribute, AttributeType, Match, Op, Selector, Span
from rulekb.model.training import Examples

MIXED_ATTRIBUTES = (
    Attribute("colour", AttributeType.NOMINAL, ("red", "green", "blue", "grey")),
    Attribute("size", AttributeType.ORDERED, ("small", "medium", "large", "huge")),
    Attribute("floor", AttributeType.INTEGER, low=0, high=3),
    Attribute("count"),
    Attribute("weight"),
    Attribute("day", AttributeType.DATE),
)
DIGIT = Attribute("x", AttributeType.INTEGER, low=0, high=9)


def build_table(attributes, rows, labels):
    classes, target = np.unique(list(labels), return_inverse=True)
    values = np.array(rows, float).reshape(len(target), -1).T
    return Examples(tuple(attributes), values, tuple(classes.tolist()), target)


def classify_table(rulebase, examples, match=None):
    engine = RowEngine(rulebase, match)
    names = [attribute.name for attribute in examples.attributes]
    return engine.classify(examples.values[[names.index(a.name) for a in engine.attributes]])


def learn_rulebase(examples, **options):
    return learn_aq(examples, AQOptions(**options)).rulebase


def make_noisy_table(seed, size=400, flip_probability=0.1):
    rng = np.random.default_rng(seed)
    rows = rng.random((size, 3))
    truth = (rows[:, 0] > 0.5) & (rows[:, 1] > 0.3)
    labels = np.where(truth ^ (rng.random(size) < flip_probability), "yes", "no")
    return build_table(map(Attribute, "abc"), rows, labels)


code_strategy = st.sampled_from([0, 1, 2, 3, np.nan])
number_strategy = st.floats(-1e6, 1e6) | st.just(np.nan)
consistent_rows = st.lists(
    st.tuples(
        st.tuples(
            code_strategy,
            code_strategy,
            code_strategy,
            code_strategy,
            number_strategy,
            code_strategy,
        ),
        st.sampled_from("abc"),
    ),
    min_size=2,
    max_size=30,
    unique_by=lambda example: repr([value + 0.0 for value in example[0]]),
).filter(lambda examples: len({label for _, label in examples}) > 1)


@given(consistent_rows, st.sampled_from(["general", "minimal", "specific"]), st.integers(1, 4))
def test_covers_are_complete_and_consistent_with_degree_one(data, trim, maxstar):
    examples = build_table(MIXED_ATTRIBUTES, *zip(*data, strict=True))
    rulebase = learn_rulebase(examples, trim=trim, maxstar=maxstar)
    is_true_class = np.arange(len(examples.classes))[:, None] == examples.target
    assert (classify_table(rulebase, examples, Match.STRICT).scores == is_true_class).all()
    assert (classify_table(rulebase, examples, Match.FLEXIBLE).scores[is_true_class] == 1).all()


@given(consistent_rows)
def test_t_and_u_weights_count_the_examples(data):
    examples = build_table(MIXED_ATTRIBUTES, *zip(*data, strict=True))
    rules = learn_rulebase(examples).rules
    fires = match_rules(rules, MIXED_ATTRIBUTES, examples.values)
    assert [rule.get_statistic("t") for rule in rules] == fires.sum(axis=1).tolist()
    assert [rule.get_statistic("u") for rule in rules] == (fires & (fires.sum(0) == 1)).sum(
        1
    ).tolist()
    assert all(rule.get_statistic("u") > 0 for rule in rules)


def test_adjacent_values_of_different_classes_are_separated():
    examples = build_table([Attribute("x")], np.arange(300) / 7, "ab" * 150)
    assert (
        classify_table(learn_rulebase(examples), examples, Match.STRICT).index == examples.target
    ).all()


def test_first_monks_concept_is_learned_from_a_third_of_its_cases():
    sizes = (3, 3, 2, 3, 4, 2)
    attributes = [
        Attribute(f"a{i}", AttributeType.NOMINAL, tuple("wxyz"[:n])) for i, n in enumerate(sizes)
    ]
    rows = np.random.default_rng(0).permutation(list(itertools.product(*map(range, sizes))))
    labels = np.where((rows[:, 0] == rows[:, 1]) | (rows[:, 4] == 0), "yes", "no")
    rulebase = learn_rulebase(build_table(attributes, rows[:144], labels[:144]))
    all_cases = build_table(attributes, rows, labels)
    assert (classify_table(rulebase, all_cases).index == all_cases.target).all()
    assert sum(rule.class_name == "yes" for rule in rulebase.rules) == 4


@pytest.mark.parametrize(
    ("trim", "selectors"),
    [
        ("general", [Selector("x", Op.EQ, (Span(2, 7),))]),
        ("minimal", [Selector("x", Op.EQ, (Span(4, 5),))]),
        ("specific", [Selector("x", Op.EQ, (Span(4, 5),)), Selector("y", Op.EQ, (Span(2, 3),))]),
    ],
)
def test_trim_mode_sets_the_selectors(trim, selectors):
    attributes = [DIGIT, Attribute("y", AttributeType.INTEGER, low=0, high=9)]
    examples = build_table(attributes, [(4, 2), (5, 3), (1, 2), (8, 3)], "aabb")
    assert list(learn_rulebase(examples, trim=trim).rules[0].selectors) == selectors


def test_continuous_attribute_is_cut_at_a_round_number_in_the_gap():
    rulebase = learn_rulebase(build_table([Attribute("x")], [0.113, 1.27, 2.81, 3.94], "aabb"))
    assert [rule.selectors for rule in rulebase.rules] == [
        (Selector("x", Op.LE, (2,)),),
        (Selector("x", Op.GE, (2,)),),
    ]
    assert (rulebase.attributes[0].low, rulebase.attributes[0].high) == (0.1, 4)


def test_missing_value_can_separate_classes():
    rules = learn_rulebase(build_table([Attribute("x")], [np.nan, np.nan, 1.5, 2.5], "aabb")).rules
    assert rules[0].selectors == (Selector("x", Op.EQ, (), missing=True),)
    assert rules[1].selectors == (Selector("x", Op.NE, (), missing=True),)


@pytest.mark.parametrize(
    ("policy", "trim", "covered"),
    [
        ("majority", "minimal", [0, 1]),
        ("positive", "minimal", [1, 1]),
        ("negative", "general", [0, 0]),
        ("ignore", "general", [1, 1]),
        ("ignore", "minimal", [0, 0]),
    ],
)
def test_ambiguous_example_follows_the_policy(policy, trim, covered):
    examples = build_table([DIGIT], [1, 5, 5, 5, 8], "aabbb")
    result = learn_aq(examples, AQOptions(ambiguous=policy, trim=trim))
    assert classify_table(result.rulebase, examples, Match.STRICT).scores[:, 1].tolist() == covered
    assert "3 examples have the same values" in result.messages[0]


def test_singleton_class_and_constant_attribute_are_accepted():
    examples = build_table([Attribute("same"), DIGIT], [(7, 1), (7, 2), (7, 3), (7, 8)], "aaab")
    rulebase = learn_rulebase(examples, trim="specific")
    assert [attribute.name for attribute in rulebase.attributes] == ["x"]
    assert (classify_table(rulebase, examples).index == examples.target).all()


@pytest.mark.parametrize(("option", "stat"), [("min_t", "t"), ("min_u", "u")])
def test_complexes_below_the_minimum_weight_are_removed(option, stat):
    complete, truncated = (
        learn_rulebase(make_noisy_table(0)),
        learn_rulebase(make_noisy_table(0), **{option: 10}),
    )
    assert min(rule.get_statistic(stat) for rule in complete.rules) < 10
    assert min(rule.get_statistic(stat) for rule in truncated.rules) >= 10


def test_truncation_uncovers_at_most_its_fraction():
    examples, clean = make_noisy_table(0), make_noisy_table(1, flip_probability=0)
    complete, truncated = learn_rulebase(examples), learn_rulebase(examples, truncate=0.2)
    strict = classify_table(truncated, examples, Match.STRICT).index == examples.target
    assert all(0.8 <= strict[examples.target == k].mean() < 0.9 for k in (0, 1))
    assert len(truncated.rules) < 0.6 * len(complete.rules)
    assert (classify_table(truncated, clean).index == clean.target).mean() > 0.93


def test_noise_tolerant_mode_recovers_the_concept():
    complete, tolerant, clean = (
        learn_rulebase(make_noisy_table(0)),
        learn_rulebase(make_noisy_table(0), noise=0.5),
        make_noisy_table(1, flip_probability=0),
    )
    best = next(rule for rule in tolerant.rules if rule.class_name == "yes")
    assert {selector.attribute for selector in best.selectors} == {"a", "b"}
    assert tolerant.condition_count < complete.condition_count / 2
    assert (classify_table(tolerant, clean).index == clean.target).mean() > 0.95


@pytest.mark.parametrize("limit", [1, 2, 5, 30])
def test_max_conditions_is_respected_with_a_rule_for_each_class(limit):
    rulebase = learn_aq(make_noisy_table(0), max_conditions=limit).rulebase
    assert limit - 3 < rulebase.condition_count <= limit
    assert len({rule.class_name for rule in rulebase.rules}) == min(limit, 2)


def test_seed_determines_the_rules():
    first, repeated, reseeded = (
        learn_aq(make_noisy_table(0), seed=seed).rulebase for seed in (1, 1, 2)
    )
    assert first == repeated != reseeded


def test_events_option_limits_the_examples_per_class():
    examples = build_table([DIGIT], [1] * 50 + [8] * 3, "a" * 50 + "b" * 3)
    assert [rule.get_statistic("t") for rule in learn_rulebase(examples, events=10).rules] == [
        10,
        3,
    ]


@given(consistent_rows, st.sampled_from(["general", "minimal", "specific"]))
def test_covers_round_trip_through_text(data, trim):
    rulebase = learn_rulebase(build_table(MIXED_ATTRIBUTES, *zip(*data, strict=True)), trim=trim)
    assert parse(format_rulebase(rulebase)) == rulebase


def test_examples_of_a_locked_rule_are_not_covered_again():
    examples = build_table([DIGIT], [1, 2, 5, 8, 9], "aabaa")
    old = learn_rulebase(examples)
    rule = replace(old.rules[0], locked=True, name="mine")
    old = replace(old, levels=(replace(old.levels[0], rules=(rule,)),))
    new = learn_aq(examples, keep=old).rulebase
    assert [r.name for r in new.rules] == ["mine", "a_1", "b_1"]
    assert new.rules[0] == rule
    assert (classify_table(new, examples, Match.STRICT).index == examples.target).all()


def test_large_table_is_sampled_with_a_message_and_keeps_its_rare_class():
    result = learn_aq(build_table([DIGIT], [1] * 50_000 + [8], "a" * 50_000 + "b"))
    assert [rule.get_statistic("t") for rule in result.rulebase.rules] == [20_000, 1]
    assert "20,001 of the 50,001 examples" in result.messages[0]


def test_cover_finished_cell_by_cell_is_complete_and_consistent(monkeypatch):
    monkeypatch.setattr(cover, "_MAX_CELL_EVENTS", 100)
    monkeypatch.setattr(cover, "_RATE_WINDOW", 2)
    monkeypatch.setattr(cover, "_MAX_PROJECTED_COMPLEXES", 5)
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(4, size=(500, 3)), rng.normal(size=(500, 2)), np.arange(500)]
    rows[rng.random(500) < 0.1, 3] = np.nan
    examples = build_table(MIXED_ATTRIBUTES, rows, rng.choice(["a", "b"], 500))
    rules = learn_aq(examples).rulebase.rules
    fires = match_rules(rules, MIXED_ATTRIBUTES, examples.values)
    rule_classes = np.array([examples.classes.index(rule.class_name) for rule in rules])
    assert fires.any(axis=0).all()
    assert not (fires & (rule_classes[:, None] != examples.target)).any()
