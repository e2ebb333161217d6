import numpy as np
import pytest
from scipy import ndimage

from rulekb.language import format_rulebase, parse
from rulekb.learners.images.learner import learn_images
from rulekb.learners.images.ratios import Moments, choose_ratios
from tests.learners.images.scenes import (
    build_image_set,
    build_texture_samples,
    label_image,
    make_texture,
    make_texture_pair,
)


@pytest.fixture(scope="module")
def result():
    return learn_images(build_texture_samples("upright", "lying", "fine"), max_conditions=60)


def test_single_class_patches_give_sharp_borders(result):
    image, truth = make_texture_pair("upright", "lying", 10)
    assert (label_image(result.rulebase, image).labels == truth).mean() > 0.985
    assert result.rulebase.image.grid == 4
    assert result.rulebase.condition_count <= 60
    assert result.validation_confusion.trace() > 0.95 * result.validation_confusion.sum()


def test_untrained_texture_is_unknown(result):
    image, truth = make_texture_pair("fine", "coarse", 20)
    unknown = label_image(result.rulebase, image, closed_set=False).labels == 0
    assert unknown[truth == 2].mean() > 0.8
    assert unknown[truth == 1].mean() < 0.1
    assert all(len(bounds.selectors) <= 8 for bounds in result.rulebase.unknown.envelopes)


def test_rules_are_reproducible_and_round_trip_through_text(result):
    repeated = learn_images(
        build_texture_samples("upright", "lying", "fine"), max_conditions=60
    ).rulebase
    assert format_rulebase(repeated) == format_rulebase(result.rulebase)
    image, _ = make_texture_pair("fine", "coarse", 30)
    reparsed = label_image(parse(format_rulebase(repeated)), image, closed_set=False)
    np.testing.assert_array_equal(
        reparsed.probabilities, label_image(repeated, image, False).probabilities
    )


def test_rotation_option_gives_invariance_to_angle():
    rulebase = learn_images(
        build_texture_samples("upright", "fine", "coarse"), max_conditions=45, rotation=True
    ).rulebase
    for angle in 30, 90, 135:
        rotated = ndimage.rotate(make_texture("upright", 40), angle, reshape=False)[20:-20, 20:-20]
        assert (label_image(rulebase, rotated).labels == 1).mean() > 0.95


def test_few_strokes_separate_two_textures():
    image, truth = make_texture_pair("upright", "lying", 50)
    strokes = np.zeros_like(truth)
    strokes[30:33, 20:100], strokes[80:83, 150:230] = 1, 2
    rulebase = learn_images(build_image_set([(image, strokes)], ["upright", "lying"])).rulebase
    assert (label_image(rulebase, image).labels == truth).mean() > 0.95


def test_ratio_that_cancels_a_shared_factor_is_chosen():
    rng = np.random.default_rng(0)
    target = np.arange(2000) % 2
    values = np.exp(rng.normal(0, 0.05, (4, 2000)))
    values[[1, 3]] *= np.exp(rng.normal(0, 0.7, 2000))
    values[3] *= 1 + 0.3 * target
    assert choose_ratios(Moments.from_samples(values, target), 1) == [(1, 3)]
