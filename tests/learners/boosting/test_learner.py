"""One level of rules, on examples whose concept is known."""

import numpy as np
import pytest
from scipy.special import expit

from rulekb.learners.boosting.learner import boost_rules
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.tables import learn_table


def list_tested_attributes(level):
    return [selector.attribute for rule in level.rules for selector in rule.selectors]


@pytest.fixture
def nonlinear_examples(build_examples, rng):
    a, b, c = rng.normal(size=(3, 2000))
    return build_examples(np.digitize(a * b + c, [-1, -0.3, 0.3, 1]), a=a, b=b, c=c)


@pytest.mark.parametrize("overgrowth", [0, 0.5])
@pytest.mark.parametrize("budget", [1, 7, 40])
def test_rules_fit_the_budget_and_support_their_class(nonlinear_examples, budget, overgrowth):
    rules = boost_rules(
        nonlinear_examples, budget, options=BoostingOptions(max_selectors=2, overgrowth=overgrowth)
    ).rules
    assert budget - 3 <= sum(len(rule.selectors) for rule in rules) <= budget
    assert len({frozenset(rule.selectors) for rule in rules}) == len(rules)
    for rule in rules:
        (conclusion,) = rule.conclusions
        assert len(rule.selectors) <= 2
        assert conclusion.weight > 0
        assert rule.name.startswith(f"{conclusion.class_name}_")
        assert (
            rule.get_statistic("precision")
            > (nonlinear_examples.target == int(conclusion.class_name)).mean()
        )


def test_linear_trend_is_recovered_as_one_round_ramp(build_examples, rng):
    x = rng.uniform(0, 100, 30_000)
    examples = build_examples(rng.random(30_000) < expit(6 * np.clip((x - 50) / 40, 0, 1) - 3), x=x)
    (rule,) = learn_table(examples, max_conditions=10).rulebase.rules
    (selector,) = rule.selectors
    assert (*selector.values, selector.ramp) == (70, 20)
    assert rule.conclusions[0].weight == pytest.approx(6, abs=0.3)


def test_strong_penalty_adds_no_duplicates_or_staircases(build_examples, rng):
    x, word = rng.random(800), rng.choice(["a", "b"], 800)
    examples = build_examples(
        rng.random(800) < expit(4 * x - 3 + 2 * (word == "a")), x=x, word=word
    )
    rules = boost_rules(examples, 12, options=BoostingOptions(l2=30, max_selectors=1)).rules
    assert sorted(rule.selectors[0].attribute for rule in rules) == ["word", "x"]


def test_steps_and_crisp_rules_get_no_ramps(build_examples, rng, nonlinear_examples):
    x = rng.integers(40, size=3000)
    (rule,) = boost_rules(build_examples(rng.random(3000) < 0.1 + 0.8 * (x > 12), x=x), 1).rules
    assert [(*s.values, s.ramp) for s in rule.selectors] == [(12, 0)]
    for crisp in (False, True):
        rules = boost_rules(nonlinear_examples, 20, options=BoostingOptions(crisp=crisp)).rules
        assert any(s.ramp for rule in rules for s in rule.selectors) != crisp


def test_training_continues_from_initial_rules(build_examples, rng):
    x = rng.random(500)
    examples = build_examples(x > 0.5, first=x, second=x)
    initial_rules = boost_rules(
        examples, 1, options=BoostingOptions(attribute_costs=(0.2, 0))
    ).rules
    assert list_tested_attributes(boost_rules(examples, 1)) == ["first"]
    assert list_tested_attributes(boost_rules(examples, 1, initial_rules=initial_rules)) == [
        "second"
    ]


def test_carry_rescales_the_previous_scores(build_examples, rng):
    logit = rng.normal(0, 2, 20_000)
    examples = build_examples(logit + rng.logistic(size=20_000) > 0, noise=rng.random(20_000))
    overconfident = np.array([np.zeros(20_000), 4 * logit])
    assert boost_rules(examples, 2, previous_scores=overconfident).carry == pytest.approx(
        0.25, abs=0.02
    )


def test_cheaper_of_two_equal_attributes_is_used(build_examples, rng):
    x = rng.random(500)
    examples = build_examples(x > 0.5, first=x, second=x)
    for costs, expected in (((0.2, 0), "second"), ((0, 0.2), "first")):
        assert list_tested_attributes(
            boost_rules(examples, 1, options=BoostingOptions(attribute_costs=costs))
        ) == [expected]
