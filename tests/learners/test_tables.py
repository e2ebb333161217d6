"""The default learner on tables whose concept is known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

import rulekb
from rulekb.errors import OptionError, RulekbError
from rulekb.language import format_rulebase, format_selector, parse
from rulekb.learners import tables
from rulekb.learners.examples import apply_class_weights, subsample_examples
from rulekb.learners.tables import learn_table
from rulekb.model import Attribute, AttributeType


def format_conditions(rulebase):
    attributes = {attribute.name: attribute for attribute in rulebase.attributes}
    return [
        {format_selector(s, attributes[s.attribute]) for s in rule.selectors}
        for rule in rulebase.rules
    ]


def test_conjunction_is_recovered_with_round_thresholds(build_examples, compute_accuracy, rng):
    age, noise = rng.integers(18, 80, 1500), rng.random(1500)
    rate = rng.choice([0.11, 0.23, 0.37, 0.64, 0.82], 1500)
    examples = build_examples((age > 40) & (rate < 0.5), age=age, rate=rate, noise=noise)
    rulebase = learn_table(examples).rulebase
    thresholds = [(s.attribute, *s.values) for rule in rulebase.rules for s in rule.selectors]
    assert sorted(thresholds) == [("age", 40), ("rate", 0.5)]
    assert compute_accuracy(rulebase, examples) == 1


def test_two_crisp_thresholds_on_one_column_become_a_range(build_examples, rng):
    x = rng.integers(30, size=900)
    assert format_conditions(learn_table(build_examples((x >= 10) & (x <= 14), x=x)).rulebase) == [
        {"[x = 10..14]"}
    ]


def test_narrow_range_in_a_large_noisy_table_stays_crisp(build_examples, rng):
    x, trend = rng.integers(100, size=20_000), rng.normal(size=20_000)
    target = rng.random(20_000) < expit(trend - 1 + 5 * ((x >= 90) & (x <= 91)))
    assert {"[x = 90..91]"} in format_conditions(
        learn_table(build_examples(target, x=x, trend=trend)).rulebase
    )


def test_value_set_and_missing_value_each_take_one_selector(build_examples, rng):
    x, word = rng.integers(30, size=900), rng.choice(list("abcdefgh"), 900)
    incomplete = np.where(rng.random(900) < 0.2, np.nan, rng.random(900))
    for target, selector in (
        (np.isin(word, list("bdg")), "[word = b, d, g]"),
        (np.isnan(incomplete), "[incomplete = ?]"),
    ):
        examples = build_examples(target, x=x, word=word, incomplete=incomplete)
        assert format_conditions(learn_table(examples, max_conditions=1).rulebase) == [{selector}]


def test_ordered_attribute_is_split_between_levels(build_examples, rng):
    level = rng.integers(4, size=400)
    size = Attribute("size", AttributeType.ORDERED, ("S", "M", "L", "XL"))
    examples = replace(build_examples(level >= 2, size=level), attributes=(size,))
    conditions = format_conditions(learn_table(examples, max_conditions=1).rulebase)
    assert conditions in ([{"[size > M]"}], [{"[size <= M]"}])


@pytest.mark.parametrize("seed", range(5))
def test_exclusive_or_is_learned_from_its_truth_table(build_examples, compute_accuracy, seed):
    bits = np.array(list(itertools.product((0, 1), repeat=7))).T
    examples = build_examples(
        bits[3] ^ bits[5], **{f"b{i}": column for i, column in enumerate(bits)}
    )
    assert compute_accuracy(learn_table(examples, seed=seed).rulebase, examples) == 1


@pytest.mark.parametrize("rows", [2000, 12_000])
def test_probabilities_and_validation_accuracy_match_new_data(
    build_examples, classify_examples, compute_accuracy, rng, rows
):
    def generate_examples(count):
        a, b, c = rng.normal(size=(3, count))
        true_probabilities = expit(2 * a - b)
        return build_examples(
            rng.random(count) < true_probabilities, a=a, b=b, c=c
        ), true_probabilities

    result, (test_set, true_probabilities) = (
        learn_table(generate_examples(rows)[0]),
        generate_examples(20_000),
    )
    probabilities = softmax(classify_examples(result.rulebase, test_set).scores, axis=0)[1]
    assert abs(probabilities - true_probabilities).mean() < 0.06
    reported_accuracy = result.validation_confusion.trace() / result.validation_confusion.sum()
    assert reported_accuracy == pytest.approx(compute_accuracy(result.rulebase, test_set), abs=0.03)
    assert dict(result.accuracy_by_size)[result.rulebase.condition_count] == pytest.approx(
        reported_accuracy
    )
    assert result.accuracy_by_size[0][1] < reported_accuracy
    assert [name for name, _ in result.importance][:2] == ["a", "b"]


def test_random_labels_give_few_rules_and_a_message(build_examples, rng):
    columns = {f"x{i}": rng.random(3000) for i in range(8)}
    result = learn_table(build_examples(rng.integers(2, size=3000), **columns))
    assert result.rulebase.condition_count <= 8
    assert any("hardly better" in note for note in result.messages)


def test_groups_stay_in_one_fold(build_examples, rng):
    group = np.arange(600) // 10
    examples = build_examples(rng.integers(2, size=60)[group], mark=group.astype(str))
    assert learn_table(examples).accuracy_by_size[-1][1] > 0.9
    assert learn_table(replace(examples, groups=group)).accuracy_by_size[-1][1] < 0.75


def test_duplicate_rows_stay_in_one_fold(build_examples, rng):
    a, b, c = np.tile(rng.random((3, 150)), 6)
    confusion = learn_table(
        build_examples(np.tile(rng.integers(2, size=150), 6), a=a, b=b, c=c)
    ).validation_confusion
    assert confusion.trace() / confusion.sum() < 0.65


def test_rows_that_are_equal_by_chance_are_not_duplicates(build_examples, rng):
    a, b = rng.integers(6, size=(2, 500)).astype(str)
    confusion = learn_table(build_examples(a == b, a=a, b=b)).validation_confusion
    assert confusion.trace() / confusion.sum() > 0.98


@pytest.mark.parametrize("common_class_count", [1, 2])
def test_class_too_rare_for_validation_gets_a_rule(
    build_examples, classify_examples, rng, common_class_count
):
    a, b = rng.normal(size=(2, 50_000))
    target = (a + rng.normal(size=50_000) > 0) * (common_class_count - 1)
    target[:7], b[:7] = common_class_count, b[:7] + 10
    examples = build_examples(target, a=a, b=b)
    rulebase = learn_table(examples).rulebase
    predicted = classify_examples(rulebase, examples).best
    assert rulebase.rules[-1].class_name == str(common_class_count)
    assert np.flatnonzero(predicted == common_class_count).tolist() == list(range(7))


def test_rare_class_is_recalled(build_examples, classify_examples, rng):
    a, b = rng.random((2, 5000))
    examples = build_examples(np.where((a > 0.9) & (b > 0.95), 2, a + b > 1), a=a, b=b)
    predicted = classify_examples(learn_table(examples).rulebase, examples).best
    assert (predicted[examples.target == 2] == 2).mean() > 0.9


@pytest.mark.parametrize(
    ("class_weights", "odds"), [(None, 1 / 9), ("balanced", 1), ({"1": 3}, 1 / 3)]
)
def test_class_weights_multiply_the_odds(build_examples, classify_examples, class_weights, odds):
    examples = build_examples(np.arange(1000) % 10 // 9, constant=np.ones(1000))
    rulebase = learn_table(apply_class_weights(examples, class_weights)).rulebase
    scores = classify_examples(rulebase, examples).scores[:, 0]
    assert not rulebase.rules
    assert np.exp(scores[1] - scores[0]) == pytest.approx(odds, rel=0.03)


def test_row_weights_decide_between_contradictory_rows(build_examples, classify_examples, rng):
    x = np.tile(rng.random(200), 2)
    target = np.r_[x[:200] > 0.5, x[:200] <= 0.5]
    for weights, heavier_rows in (([5.0, 1], slice(200)), ([0, 1.0], slice(200, None))):
        examples = build_examples(target, np.repeat(weights, 200), x=x)
        predicted = classify_examples(
            learn_table(examples, max_conditions=6).rulebase, examples
        ).best
        assert (predicted == target)[heavier_rows].mean() > 0.95


def test_invalid_class_weights_are_rejected(build_examples):
    examples = build_examples([0, 1], x=[0, 1])
    with pytest.raises(OptionError, match="'2' has a weight but is not one of the classes"):
        apply_class_weights(examples, {"2": 1})
    with pytest.raises(OptionError, match="0 or more"):
        apply_class_weights(examples, {"1": -1})
    with pytest.raises(RulekbError, match="no row has a weight"):
        learn_table(apply_class_weights(examples, {"0": 0, "1": 0}))


def test_subsample_keeps_rare_classes_and_class_totals(build_examples, rng):
    examples = build_examples(np.repeat([0, 1, 2], [80_000, 20_000, 10]), x=np.zeros(100_010))
    sample = subsample_examples(examples, 40_000, rng)
    assert len(sample.target) == pytest.approx(40_000, rel=0.03)
    assert np.bincount(sample.target, sample.weights) == pytest.approx([80_000, 20_000, 10], 0.02)


def test_oversized_table_is_sampled_with_a_message(build_examples, rng, monkeypatch):
    monkeypatch.setattr(tables, "_MIN_SAMPLE_ROWS", 3000)
    monkeypatch.setattr(tables, "_MAX_SAMPLE_ROWS", 3000)
    x = rng.random(30_000)
    result = learn_table(build_examples(x > 0.9, x=x))
    assert "sample" in result.messages[0]
    assert result.validation_confusion.sum(axis=1)[
        1
    ] / result.validation_confusion.sum() == pytest.approx(0.1, abs=0.01)


def test_rules_are_reproducible_and_round_trip_through_text(build_examples, rng):
    a, b = rng.normal(size=(2, 300))
    examples = build_examples(np.digitize(a + b, [-1, 1]), a=a, b=b)
    first, repeated, reseeded = (learn_table(examples, seed=seed).rulebase for seed in (1, 1, 2))
    assert first == repeated != reseeded
    assert parse(format_rulebase(first)).levels == first.levels


@pytest.mark.parametrize("rows", [2, 5, 14, 29])
def test_tiny_table_is_fitted_exactly_without_validation(
    build_examples, compute_accuracy, rng, rows
):
    examples = build_examples(np.arange(rows) % 2, a=rng.random(rows), b=rng.random(rows))
    result = learn_table(examples)
    assert compute_accuracy(result.rulebase, examples) == 1
    assert result.validation_confusion is None
    assert "none were held out" in result.messages[0]


@pytest.mark.parametrize("rows", [6, 60])
def test_degenerate_columns_and_a_singleton_class_are_accepted(
    build_examples, compute_accuracy, rng, rows
):
    x = np.arange(rows) % 2
    examples = build_examples(
        np.r_[x[:-1], 2],
        constant=np.ones(rows),
        empty=np.full(rows, np.nan),
        huge=np.where(x, 1.7e308, -1.7e308),
        tiny=rng.random(rows) * 1e-300,
    )
    assert compute_accuracy(learn_table(examples).rulebase, examples) >= 1 - 1 / rows


def test_common_categories_are_learned_among_many_rare_ones(build_examples, compute_accuracy, rng):
    code = np.where(
        rng.random(6000) < 0.9, rng.integers(20, size=6000), rng.integers(900, size=6000)
    )
    examples = build_examples(code < 10, code=code.astype(str))
    assert compute_accuracy(learn_table(examples).rulebase, examples) == 1


def test_two_thousand_informative_categories_are_learned(build_examples, compute_accuracy, rng):
    code, noise = rng.integers(2000, size=(2, 10_000))
    examples = build_examples(
        rng.integers(2, size=2000)[code], noise=noise.astype(str), code=code.astype(str)
    )
    result = learn_table(examples)
    assert compute_accuracy(result.rulebase, examples) > 0.99
    assert result.importance == (("code", 1),)


def test_rule_names_are_unique_and_have_no_spaces(build_examples, rng):
    x = rng.integers(3, size=90)
    rulebase = learn_table(build_examples(np.array(["a b", "a_b", "c"])[x], x=x)).rulebase
    names = [rule.name for rule in rulebase.rules]
    assert "a_b_1" in names
    assert len(set(names)) == len(names)
    assert " " not in "".join(names)


@pytest.mark.parametrize("method", ["boosting", "itrule", "aq"])
def test_threshold_at_midnight_separates_timestamps(method):
    times = [f"2024-03-{day} {hour}:00" for day in (30, 31) for hour in range(10, 15)] * 4
    table = {"time": times, "day": ["first" if "-30 " in time else "second" for time in times]}
    kb = rulekb.learn(table, target="day", method=method)
    assert kb.classify(table).labels.tolist() == table["day"]
