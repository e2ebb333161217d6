"""Accuracy on real photographs. Each minimum is a little below the measured accuracy."""

import numpy as np
import pytest

import rulekb
from rulekb.demo.walkthrough import TEXTURES, build_labelled_mosaic, load_photograph
from tests.learners.images.scenes import label_image


@pytest.fixture(scope="module")
def samples():
    """Rows of each photograph that the mosaic does not show."""
    return {name: [load_photograph(name)[:128], load_photograph(name)[-128:]] for name in TEXTURES}


@pytest.mark.parametrize(
    ("options", "min_accuracy"),
    [({}, 0.985), ({"max_conditions": 15}, 0.975), ({"preset": "greenspan"}, 0.86)],
    ids=["default", "short", "greenspan"],
)
def test_rules_from_three_textures_label_their_mosaic(samples, options, min_accuracy):
    mosaic, truth = build_labelled_mosaic()
    rulebase = rulekb.learn(samples, **options).rulebase
    predicted = np.array(["", *rulebase.class_names])[label_image(rulebase, mosaic).labels]
    assert (predicted == np.array(TEXTURES)[truth - 1]).mean() > min_accuracy
