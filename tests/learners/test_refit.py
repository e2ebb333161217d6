"""Refitting the weights and statistics of rules whose conditions a user wrote."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import rulekb
from rulekb.errors import RulekbError
from rulekb.language import parse
from rulekb.learners.refit import refit_weights

HEADER = """
rulebase "Written"
match evidence
attribute x: number
attribute colour: one of red, green
class no
class yes
"""


def get_weight(rule):
    return rule.conclusions[0].weight


@pytest.fixture
def examples(build_examples, rng):
    x, colour = rng.random(600), rng.choice(["green", "red"], 600)
    probability = expit(2 * (x > 0.5) - (colour == "red") - 0.3)
    return build_examples(np.where(rng.random(600) < probability, "yes", "no"), colour=colour, x=x)


@pytest.mark.parametrize("ramp", [0, 0.2])
def test_weights_match_logistic_regression_on_the_rules(examples, ramp):
    selector = f"[x > 0.5 ± {ramp}]" if ramp else "[x > 0.5]"
    original = parse(
        HEADER + f"rule a: if {selector} then yes -7\nrule b: if [colour = red] then no +1"
    )
    refitted = refit_weights(original, examples)
    red, high = (
        examples.values[0],
        np.clip((examples.values[1] - 0.5) / (2 * ramp + 1e-9) + 0.5, 0, 1),
    )

    def compute_loss(parameters):
        score = parameters[0] * high - parameters[1] * red + parameters[2]
        penalty = (2 * np.log(1 + parameters[:2] ** 2 / 4) + parameters[:2] ** 2 / 200).sum()
        return (np.logaddexp(0, score) - examples.target * score).sum() + penalty

    expected = minimize(compute_loss, np.zeros(3)).x
    priors = dict(refitted.levels[0].priors)
    assert [get_weight(r) for r in refitted.rules] == pytest.approx(expected[:2], abs=0.02)
    assert priors["yes"] - priors["no"] == pytest.approx(expected[2], abs=0.02)
    assert [r.selectors for r in refitted.rules] == [r.selectors for r in original.rules]
    assert refit_weights(refitted, examples) == refitted


def test_statistics_match_hand_calculation(build_examples):
    examples = build_examples(["yes"] * 3 + ["no"] * 5, x=[1, 1, 1, 1, 0, 0, 0, 0])
    (rule,) = refit_weights(parse(HEADER + "rule a: if [x > 0.5] then yes +1"), examples).rules
    j = 0.5 * (0.75 * math.log2(0.75 / 0.375) + 0.25 * math.log2(0.25 / 0.625))
    assert dict(rule.stats) == {"coverage": 0.5, "precision": 0.75, "j": round(j, 4)}
    assert not rule.stale


def test_locked_disabled_and_never_firing_rules_keep_their_weights(examples):
    text = """
    locked rule a: if [x > 0.5] then yes +0.5
    disabled rule b: if [colour = red] then yes +9
    rule idle: if [x > 7] then yes +3
    rule rest: if [x > 0.5] then yes +0.1
    """
    a, b, idle, ordinary = refit_weights(parse(HEADER + text), examples).rules
    assert [get_weight(a), get_weight(b), get_weight(idle)] == [0.5, 9, 3]
    assert dict(idle.stats) == {"coverage": 0}
    assert get_weight(ordinary) == pytest.approx(1.4, abs=0.35)


def test_covers_get_t_and_u_weights(build_examples):
    text = "rule a: if [x > 1] then yes\nrule b: if [x > 3] then yes\nrule c: if [x < 3] then no"
    examples = build_examples(["no", "no", "yes", "yes", "yes"], x=[1, 2, 3, 4, 5])
    rules = refit_weights(parse(HEADER.replace("evidence", "strict") + text), examples).rules
    assert [(r.get_statistic("t"), r.get_statistic("u")) for r in rules] == [(3, 1), (2, 0), (2, 2)]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (["no", "yes", "maybe"], "has the class 'maybe'"),
        (["no"] * 3, "no example of the class 'yes'"),
    ],
)
def test_mismatched_classes_are_rejected(build_examples, target, message):
    with pytest.raises(RulekbError, match=message):
        refit_weights(
            parse(HEADER + "rule a: if [x > 1] then yes +1"), build_examples(target, x=[1, 2, 3])
        )


def test_sign_of_an_image_rule_is_corrected(rng):
    text = """
    rulebase "Shades"
    match evidence
    image bands grey range 0..255 grid 1
    attribute shade = brightness()
    class light number 2
    class dark number 1
    rule bright: if [shade > 128] then dark +1
    """
    mask = np.repeat(np.array([[1, 2]], np.uint8), 32, axis=1).repeat(64, axis=0)
    image = (mask * 100 - 30 + rng.integers(20, size=mask.shape)).astype(np.uint8)
    original = rulekb.KnowledgeBase(parse(text))
    refitted = original.refit(image, masks=mask, classes={1: "dark", 2: "light"})
    assert get_weight(refitted.rules()[0]) < -4
    assert (refitted.classify(image).labels == mask).all()


def test_missing_weights_are_fitted_even_in_locked_rules(examples):
    text = "locked rule a: if [x > 0.5] then yes\nrule b: if [colour = red] then no"
    refitted = refit_weights(parse(HEADER + text), examples)
    assert [get_weight(rule) for rule in refitted.rules] == pytest.approx([2, 1], abs=0.4)
