from dataclasses import replace

import numpy as np

from rulekb.learners.images.crops import collect_label_statistics
from rulekb.learners.images.holdout import split_holdout
from tests.learners.images.scenes import build_image_set, build_texture_samples, make_speck_scene


def split_images(images):
    rng = np.random.default_rng(0)
    statistics = collect_label_statistics(images, rng)
    return split_holdout(
        statistics.crops, len(images.classes), statistics.is_single_class_patches, rng
    )


def count_labels(crops):
    return sum(crop.count_labels(3) for crop in crops)


def test_entire_images_are_held_out_if_there_are_enough():
    training_set, validation_set, unit = split_images(
        build_image_set(map(make_speck_scene, range(6)), "abc")
    )
    assert (len(training_set), len(validation_set), unit) == (4, 2, "images")
    assert not {c.origin for c in training_set} & {c.origin for c in validation_set}


def test_single_image_is_split_into_disjoint_blocks():
    image, labels = make_speck_scene(0, 256)
    training_set, validation_set, unit = split_images(build_image_set([(image, labels)], "abc"))
    assert unit.startswith("blocks")
    np.testing.assert_array_equal(training_set[0].labels + validation_set[0].labels, labels)
    assert count_labels(validation_set).all()


def test_single_class_patch_is_split_into_strips():
    training_set, validation_set, _ = split_images(
        build_texture_samples("upright", "lying", "fine")
    )
    assert (count_labels(training_set).tolist(), count_labels(validation_set).tolist()) == (
        [85 * 128] * 3,
        [43 * 128] * 3,
    )


def test_large_image_is_sampled_within_budget_and_keeps_its_rare_class(monkeypatch):
    monkeypatch.setitem(collect_label_statistics.__globals__, "_MAX_PIXELS", 600_000)
    labels = np.ones((2048, 2048), np.uint8)
    labels[1000:], labels[1900:1904, 70:74] = 2, 3
    statistics = collect_label_statistics(
        build_image_set([(labels, labels)], "abc"), np.random.default_rng(0)
    )
    assert statistics.totals.tolist() == [2048_000, 1048 * 2048 - 16, 16]
    assert count_labels(statistics.crops)[2] == 16
    assert count_labels(statistics.crops).sum() <= 4 * 512**2


def test_partly_labelled_scene_among_patches_is_only_used_for_training():
    images, labels = build_texture_samples("upright", "lying", "fine"), np.zeros((40, 40))
    labels[:9, :9] = 2
    scene = build_image_set([(np.zeros((40, 40), np.uint8), labels)], "abc").images
    training_set, validation_set, unit = split_images(replace(images, images=images.images + scene))
    assert (len(training_set), len(validation_set), unit) == (4, 3, "strips")
