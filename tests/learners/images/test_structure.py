import re
from dataclasses import replace

import numpy as np
import pytest

from rulekb.errors import RulekbError
from rulekb.features.catalogue import describe_feature
from rulekb.language import format_rulebase, parse
from rulekb.learners.images.learner import learn_images
from rulekb.model import ImageSpec
from tests.learners.images.scenes import (
    build_image_set,
    label_image,
    make_cell_scene,
    make_speck_scene,
)

CLASS_NAMES = ["matrix", "grain", "speck"]
RGB = ImageSpec(("red", "green", "blue"))
LOCKED_RULES = """image
class matrix class grain class speck class scratch
attribute brightness = mean(brightness(), window=3)
locked rule matrix_1: if [brightness > 250] then scratch +40  # saturated
rule loose: if [brightness < 9] then speck +1"""


@pytest.fixture(scope="module")
def result():
    return learn_images(
        build_image_set(map(make_speck_scene, range(5)), CLASS_NAMES), max_conditions=150
    )


@pytest.fixture(scope="module")
def default_rulebase():
    return learn_images(
        build_image_set(map(make_cell_scene, range(3)), ["cell", "membrane"])
    ).rulebase


def test_class_with_one_percent_of_the_pixels_is_recalled(result):
    image, truth = make_speck_scene(10)
    labels = label_image(result.rulebase, image).labels
    assert (truth == 3).mean() < 0.015
    assert (labels == truth).mean() > 0.94
    assert (labels[truth == 3] == 3).mean() > 0.7
    assert len(result.rulebase.levels) > 1
    assert result.rulebase.condition_count <= 150


def test_probabilities_and_validation_accuracy_match_new_data(result):
    image, truth = make_speck_scene(11, 256)
    prediction = label_image(result.rulebase, image)
    accuracy = (prediction.labels == truth).mean()
    assert prediction.probabilities.max(axis=0).mean() == pytest.approx(accuracy, abs=0.03)
    assert result.validation_confusion.trace() / result.validation_confusion.sum() == pytest.approx(
        accuracy, abs=0.03
    )
    assert "held-out images" in result.messages[0]


def test_untrained_material_is_unknown(result):
    image, _ = make_speck_scene(12)
    image[40:90, 40:90] = 250
    unknown = label_image(result.rulebase, image, closed_set=False).labels == 0
    assert unknown[45:85, 45:85].all()
    assert unknown[110:].mean() < 0.01


def test_uniform_colour_samples_preserve_small_objects():
    rng, colours = np.random.default_rng(0), np.array([[150, 90, 60], [90, 150, 60]])

    def render_labels(labels):
        return rng.normal(np.moveaxis(colours[labels - 1], 2, 0), 5).astype(np.uint8)

    scenes = [(render_labels(np.full((64, 64), k)), k) for k in (1, 2)]
    rulebase = learn_images(
        build_image_set(scenes, ["soil", "leaf"], RGB), max_conditions=20
    ).rulebase
    truth = np.ones((60, 60), int)
    truth[21:26, 30:35] = 2
    assert (
        label_image(rulebase, render_labels(truth), closed_set=False).labels != truth
    ).sum() <= 6


def test_locked_rules_survive_with_their_attributes_and_classes():
    keep = parse(LOCKED_RULES)
    images = build_image_set(map(make_speck_scene, range(2)), CLASS_NAMES)
    rulebase = parse(format_rulebase(learn_images(images, max_conditions=30, keep=keep).rulebase))
    locked_rules = [rule for rule in rulebase.rules if rule.locked]
    assert [replace(rule, stats=(), stamp=None) for rule in locked_rules] == [keep.rules[0]]
    assert keep.attributes[0] in rulebase.attributes
    assert "loose" not in {rule.name for rule in rulebase.rules}
    assert (label_image(rulebase, np.full((9, 9), 255, np.uint8)).labels == 4).all()
    with pytest.raises(RulekbError, match="'matrix_1' is for the bands grey"):
        learn_images(replace(images, spec=RGB), keep=keep)


@pytest.mark.parametrize("max_conditions", [1, 5])
def test_one_labelled_pixel_per_class_on_a_constant_image_is_accepted(max_conditions):
    labels = np.zeros((12, 12), int)
    labels[1, 1], labels[9, 9] = 1, 2
    result = learn_images(
        build_image_set([(np.zeros((12, 12), np.uint8), labels)], "ab"),
        max_conditions=max_conditions,
    )
    assert np.isfinite(label_image(result.rulebase, np.zeros((5, 5), np.uint8)).probabilities).all()
    assert parse(format_rulebase(result.rulebase)).condition_count <= max_conditions


def test_easy_dataset_gives_few_rules():
    rng = np.random.default_rng(0)
    scenes = [
        (rng.integers(low, low + 60, (64, 64)).astype(np.uint8), k)
        for k, low in ((1, 20), (2, 160))
    ]
    rulebase = learn_images(build_image_set(scenes, ["dark", "light"])).rulebase
    assert rulebase.condition_count <= 16
    assert [label_image(rulebase, image, False).labels.mean() for image, _ in scenes] == [1, 2]


def test_default_rules_are_few_positive_and_describable(default_rulebase):
    assert default_rulebase.condition_count <= 20 * 2
    assert all(len(bounds.selectors) <= 8 for bounds in default_rulebase.unknown.envelopes)
    assert all(
        len(r.conclusions) == 1 and r.conclusions[0].weight > 0 for r in default_rulebase.rules
    )
    assert any(selector.ramp for rule in default_rulebase.rules for selector in rule.selectors)
    assert not any(
        re.search(r"\([a-z]", describe_feature(a.recipe)) for a in default_rulebase.attributes
    )


@pytest.mark.parametrize(
    ("gain", "offset", "min_accuracy"), [(0.5, 0, 0.9), (1.5, 0, 0.9), (0.6, 90, 0), (-1, 255, 0)]
)
def test_pixel_is_correct_or_unknown_under_another_exposure(
    default_rulebase, gain, offset, min_accuracy
):
    image, truth = make_cell_scene(10)
    labels = label_image(
        default_rulebase, (gain * image.astype(float) + offset).astype(np.uint8), False
    ).labels
    assert ((labels != truth) & (labels != 0)).mean() < 0.1
    assert (labels == truth).mean() >= min_accuracy


def test_classes_that_differ_only_in_intensity_are_separated():
    def make_scene(seed):
        labels = np.full((64, 64), 1 + seed % 2)
        labels[0, 0] = 0
        return np.random.default_rng(seed).normal(
            60 * labels.max(), 3 * labels.max(), (64, 64)
        ), labels

    scenes = [(image.astype(np.uint8), labels) for image, labels in map(make_scene, range(8))]
    rulebase = learn_images(build_image_set(scenes[:6], "ab"), crisp=True).rulebase
    assert [label_image(rulebase, image).labels.mean() for image, _ in scenes[6:]] == [1, 2]
    assert not any(selector.ramp for rule in rulebase.rules for selector in rule.selectors)


def test_two_informative_bands_are_selected_among_200():
    rng, truth = np.random.default_rng(0), np.tile(np.repeat([1, 2], 8), (48, 3))
    spec = ImageSpec(tuple(f"b{number}" for number in range(1, 201)))

    def make_scene():
        bands = rng.normal(100, 10, (200, *truth.shape))
        bands[100:102] += 30 * (truth == 2)
        return bands.astype(np.uint8)

    rulebase = learn_images(build_image_set([(make_scene(), truth)], "ab", spec)).rulebase
    assert (label_image(rulebase, make_scene()).labels == truth).mean() > 0.97
