import math

import numpy as np
import pytest

from rulekb.engine.matching import match_rules
from rulekb.learners.greenspan import learn_greenspan, learn_itrule_images
from rulekb.learners.options import GreenspanOptions
from rulekb.learners.sampling import sample_level


@pytest.fixture(scope="module")
def result(textures):
    return learn_greenspan(textures.make_image_set(0))


def test_new_patches_are_labelled_on_a_grid_of_eight_pixels(textures, result):
    assert result.rulebase.image.grid == 8
    assert textures.compute_recalls(result.rulebase, textures.make_arrays(1)).min() > 0.95


def test_untrained_texture_is_unknown_with_zero_probabilities(textures, result):
    plaid = (textures.make_stripes(0, 1).astype(int) + textures.make_stripes(90, 1) - 128).clip(
        0, 255
    )
    prediction = textures.label_image(result.rulebase, plaid.astype("u1"))
    unknown = prediction.labels == 0
    assert unknown.mean() > 0.9
    assert not prediction.probabilities[:, unknown].any()
    assert textures.label_image(result.rulebase, plaid.astype("u1"), closed_set=True).labels.all()


def test_weights_are_log_ratios_for_each_class(textures, result):
    rulebase = result.rulebase
    examples = sample_level(rulebase, 0, textures.make_image_set(0), 1000).examples
    fires = match_rules(rulebase.rules, examples.attributes, examples.values)
    assert dict(rulebase.levels[0].priors) == dict.fromkeys(rulebase.class_names, -1.1)
    for rule, mask in zip(rulebase.rules, fires, strict=True):
        counts = np.bincount(examples.target[mask], minlength=3)
        q = dict(zip(rulebase.class_names, (counts + 0.05 / 3) / (mask.sum() + 0.05), strict=True))
        expected = {name: math.log(3 * fraction) for name, fraction in q.items()}
        assert {c.class_name: c.weight for c in rule.conclusions} == pytest.approx(
            expected, abs=0.006
        )


def test_only_used_attributes_are_declared_and_reported(result):
    used = {selector.attribute for rule in result.rulebase.rules for selector in rule.selectors}
    assert {attribute.name for attribute in result.rulebase.attributes} == used
    assert f"need {len(used)} of the 15 features" in result.messages[0]


def test_options_set_clusters_order_and_smoothing(textures):
    options = GreenspanOptions(clusters=2, order=1, smooth=0)
    rulebase = learn_greenspan(textures.make_image_set(0), options).rulebase
    selectors = [selector for rule in rulebase.rules for selector in rule.selectors]
    assert len(selectors) == len(rulebase.rules)
    assert len({(s.attribute, s.values) for s in selectors}) == len(rulebase.attributes)
    assert rulebase.levels[0].steps == rulebase.unknown.steps == ()


def test_majority_class_has_the_larger_prior_and_is_not_unknown(textures):
    arrays = {
        "upright": textures.make_stripes(0, 0, size=192),
        "flat": textures.make_stripes(90, 0, size=64),
    }
    rulebase = learn_greenspan(textures.to_image_set(arrays)).rulebase
    assert dict(rulebase.levels[0].priors) == {"upright": -0.11, "flat": -2.3}  # 9 to 1
    large, small, _ = textures.compute_recalls(rulebase, textures.make_arrays(1))
    assert large > 0.95
    assert small > 0.7


def test_itrule_method_also_searches_the_ratios(textures):
    result = learn_itrule_images(textures.make_image_set(0))
    assert "of the 29 features" in result.messages[0]
    assert textures.compute_recalls(result.rulebase, textures.make_arrays(1)).min() > 0.95
