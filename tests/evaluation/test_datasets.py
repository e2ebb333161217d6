"""The same samples give the same metrics as rows and as pixels."""

import numpy as np
import pytest

from rulekb.evaluation.comparison import measure_edit_effect
from rulekb.evaluation.rule_statistics import compute_rule_statistics
from rulekb.evaluation.scoring import evaluate_dataset
from rulekb.language import parse
from rulekb.prediction.datasets import count_pairs, open_dataset
from rulekb.prediction.inputs import LabelOptions

RULES = """
rulebase "Bright"
{declarations}
class dark prior 1
class bright
rule lit: if [light > {threshold}] then bright {weight}
"""
LIGHT = [0, 100, 150, 200, 250]


@pytest.fixture(params=["rows", "pixels"])
def scenario(request):
    """A factory of rules, the data, and its label options. The last sample is unlabelled."""
    if request.param == "rows":
        declarations, label_options = "attribute light: number", LabelOptions(target="truth")
        data = {"light": LIGHT, "truth": ["dark", "dark", "dark", "bright", None]}
    else:
        declarations = "image bands grey range 0..255\nattribute light = brightness()"
        label_options = LabelOptions(np.array([[1, 1, 1, 2, 0]]), {1: "dark", 2: "bright"})
        data = np.array([LIGHT], np.uint8)

    def make_rules(threshold):
        return parse(RULES.format(declarations=declarations, threshold=threshold, weight="+3"))

    return make_rules, data, label_options


def test_evaluation(scenario):
    make_rules, data, label_options = scenario
    evaluation = evaluate_dataset(open_dataset(make_rules(128), data, label_options))
    assert evaluation.confusion.tolist() == [[2, 1, 0], [0, 1, 0]]


def test_comparison(scenario):
    make_rules, data, label_options = scenario
    effect = measure_edit_effect(make_rules(50), make_rules(180), data, label_options)
    assert (effect.cases, effect.moves) == (5, {("bright", "dark"): 2})
    assert effect.accuracy == (0.5, 1)


def test_rule_statistics_with_and_without_labels(scenario):
    make_rules, data, label_options = scenario
    (lit,) = compute_rule_statistics(make_rules(128), data, label_options).rules
    assert (lit.fire_count, lit.coverage, lit.precision) == (2, 0.5, 0.5)
    (lit,) = compute_rule_statistics(
        make_rules(128), {"light": LIGHT} if label_options.target else data, LabelOptions()
    ).rules
    assert (lit.fire_count, lit.coverage, lit.precision) == (3, 0.6, None)


def test_rule_statistics_do_not_need_weights():
    text = RULES.format(declarations="attribute light: number", threshold=128, weight="")
    assert (
        compute_rule_statistics(parse(text), {"light": LIGHT}, LabelOptions()).rules[0].fire_count
        == 3
    )


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_counting_pairs_by_runs(size):
    first, second = np.random.default_rng(0).choice(np.uint8([0, 1, 255]), (2, size))
    expected = np.zeros((256, 256), int)
    np.add.at(expected, (first, second), 1)
    assert np.array_equal(count_pairs(first, second), expected)
