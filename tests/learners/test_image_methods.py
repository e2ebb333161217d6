"""The behaviour that AQ and ITRULE on images share with the two presets."""

from dataclasses import replace

import numpy as np
import pytest

from rulekb.errors import RulekbError
from rulekb.language import format_rulebase, parse
from rulekb.learners.aq.learner import learn_aq_images
from rulekb.learners.greenspan import learn_greenspan, learn_itrule_images
from rulekb.learners.images.learner import learn_images
from rulekb.learners.options import AQOptions
from rulekb.learners.textral import learn_textral
from rulekb.model import ClassDefinition, Level, Match, RuleBase
from rulekb.model.pixels import ArrayPixels

for_each_learner = pytest.mark.parametrize(
    "learn", [learn_aq_images, learn_itrule_images, learn_greenspan, learn_textral]
)


def lock_first_rule(rulebase, level_index=0):
    levels = list(rulebase.levels)
    rule, *remaining = levels[level_index].rules
    levels[level_index] = replace(
        levels[level_index], rules=(replace(rule, locked=True), *remaining)
    )
    return replace(rulebase, levels=tuple(levels)), levels[level_index].rules[0]


def test_aq_flexible_matching_generalises_beyond_strict_matching(textures):
    images, less_noisy = textures.make_image_set(0), textures.make_arrays(1, noise=10)
    assert (
        textures.compute_recalls(learn_aq_images(images).rulebase, textures.make_arrays(1)).min()
        > 0.95
    )
    specific_rules = learn_aq_images(images, AQOptions(trim="specific")).rulebase
    assert (
        textures.compute_recalls(specific_rules, textures.make_arrays(0), match=Match.STRICT).min()
        == 1
    )
    assert textures.compute_recalls(specific_rules, less_noisy, match=Match.STRICT).mean() < 0.2
    assert textures.compute_recalls(specific_rules, less_noisy).min() > 0.95


@for_each_learner
def test_rules_are_reproducible_and_round_trip_through_text(textures, learn):
    images = textures.make_image_set(0, noise=60)
    rulebase = learn(images, seed=3).rulebase
    assert rulebase == learn(images, seed=3).rulebase == parse(format_rulebase(rulebase))


@for_each_learner
@pytest.mark.parametrize("limit", [1, 7])
def test_max_conditions_is_respected(textures, learn, limit):
    images = textures.make_image_set(0, noise=60)
    assert limit - 3 < learn(images, max_conditions=limit).rulebase.condition_count <= limit


@for_each_learner
def test_constant_images_with_contradictory_labels_are_accepted(textures, learn):
    flat = np.full((24, 24), 9, np.uint8)
    rulebase = learn(textures.to_image_set({"a": flat, "b": flat})).rulebase
    assert parse(format_rulebase(rulebase)) == rulebase
    assert (textures.label_image(rulebase, flat, closed_set=True).labels == 1).all()


@for_each_learner
def test_class_with_one_pixel_between_grid_points_gets_rules(textures, learn):
    images = textures.to_image_set(dict(list(textures.make_arrays(0).items())[:2]))
    dot = np.zeros((1, 64, 64), np.uint8)
    dot[0, 21, 35] = 2
    images = replace(
        images, images=(images.images[0], replace(images.images[1], labels=ArrayPixels(dot)))
    )
    assert {rule.class_name for rule in learn(images).rulebase.rules} == {"upright", "flat"}


@for_each_learner
def test_locked_rule_survives_with_its_attributes(textures, learn):
    old = learn(textures.make_image_set(0, noise=60)).rulebase
    old, rule = lock_first_rule(old, level_index=len(old.levels) - 1)
    new = learn(textures.make_image_set(1, noise=10), keep=old).rulebase
    assert rule in new.levels[len(old.levels) - 1].rules
    recipes = [{a.name: a.recipe for a in rulebase.attributes} for rulebase in (old, new)]
    assert all(recipes[0][s.attribute] == recipes[1][s.attribute] for s in rule.selectors)
    assert parse(format_rulebase(new)) == new
    assert textures.compute_recalls(new, textures.make_arrays(2, noise=10)).min() > 0.8


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (learn_greenspan, learn_aq_images, "belongs among weighted rules"),
        (learn_aq_images, learn_greenspan, "belongs among covers"),
        (learn_aq_images, learn_textral, "another equalisation"),
    ],
)
def test_incompatible_locked_rule_is_rejected(textures, first, second, message):
    old, _ = lock_first_rule(first(textures.make_image_set(0)).rulebase)
    with pytest.raises(RulekbError, match=message):
        second(textures.make_image_set(0), keep=old)


@for_each_learner
def test_class_used_only_by_a_locked_rule_stays_declared(textures, learn):
    old, rule = lock_first_rule(learn(textures.make_image_set(0)).rulebase)
    arrays = {name: a for name, a in textures.make_arrays(0).items() if name != rule.class_name}
    new = learn(textures.to_image_set(arrays), keep=old).rulebase
    assert rule in new.rules
    assert new.class_names == (*arrays, rule.class_name)
    assert parse(format_rulebase(new)) == new


@pytest.mark.parametrize("learn", [learn_images, learn_greenspan, learn_aq_images, learn_textral])
def test_locked_rules_that_exceed_max_conditions_are_rejected(textures, learn):
    images = textures.make_image_set(0)
    old = learn(images).rulebase
    rules = tuple(replace(rule, locked=True) for rule in old.levels[0].rules)
    old = replace(old, levels=(replace(old.levels[0], rules=rules),))
    with pytest.raises(
        RulekbError, match=f"locked rules alone have {old.condition_count} conditions"
    ):
        learn(images, keep=old, max_conditions=old.condition_count - 1)


@for_each_learner
def test_class_keeps_its_colour_after_relearning(textures, learn):
    old = RuleBase("old", (ClassDefinition("flat", colour="#123456"),), (Level(),))
    new = learn(textures.make_image_set(0), keep=old).rulebase
    assert [definition.colour for definition in new.classes] == [None, "#123456", None]
