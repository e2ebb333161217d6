import numpy as np
import pytest
from scipy import ndimage

from rulekb.learners import sampling
from rulekb.learners.images.learner import learn_images
from rulekb.learners.images.pseudo_labels import predict_pseudo_labels
from rulekb.model import Attribute
from rulekb.model.training import Examples
from tests.learners.images.scenes import build_image_set, label_image

CLASS_NAMES = ["road", "crack"]


def make_crack_scene(seed, size=192):
    """Return an image and the labels of a mottled road with two cracks, one pixel wide."""
    rng, truth, columns = np.random.default_rng(seed), np.ones((size, size), int), np.arange(size)
    for row in 50, 130:
        truth[(row + 12 * np.sin(columns / 15 + rng.uniform(0, 6))).astype(int), columns] = 2
    mottle = 150 * ndimage.gaussian_filter(rng.normal(size=truth.shape), 8)
    return (130 + mottle - 50 * (truth == 2) + rng.normal(0, 4, truth.shape)).astype("u1"), truth


def paint_strokes(truth, *boxes):
    painted = np.zeros_like(truth)
    for box in np.s_[35:66, 20:50], np.s_[90:93, 60:170], *boxes:
        painted[box] = truth[box]
    return painted


def compute_iou(rulebase, seed):
    image, truth = make_crack_scene(seed)
    labels = label_image(rulebase, image, closed_set=False).labels
    return ((labels == 2) & (truth == 2)).sum() / ((labels != 1) | (truth == 2)).sum()


@pytest.fixture(scope="module")
def initial_training():
    (image, truth), cache = make_crack_scene(0), {}
    return learn_images(
        build_image_set([(image, paint_strokes(truth))], CLASS_NAMES), cache=cache
    ), cache


def test_rare_thin_class_is_segmented(initial_training):
    assert compute_iou(initial_training[0].rulebase, 1) > 0.8


def test_few_strokes_give_few_rules(initial_training):
    assert initial_training[0].rulebase.condition_count <= 20


def test_training_image_is_known_and_noise_is_unknown(initial_training):
    rulebase, noise = (
        initial_training[0].rulebase,
        np.random.default_rng(0).integers(0, 256, (96, 96), "u1"),
    )
    assert label_image(rulebase, make_crack_scene(0)[0], closed_set=False).labels.all()
    assert not label_image(rulebase, noise, closed_set=False).labels.any()


def test_incremental_training_evaluates_only_the_new_stroke(initial_training, monkeypatch):
    (image, truth), (result, cache) = make_crack_scene(0), initial_training
    images = build_image_set([(image, paint_strokes(truth, np.s_[115:143, 150:170]))], CLASS_NAMES)
    from_scratch, evaluate_nodes, sample_counts = learn_images(images), sampling._evaluate_nodes, []

    def record_evaluation(nodes, grid, pixels, tiles):
        sample_counts.extend(len(tile.rows) for tile in tiles)
        return evaluate_nodes(nodes, grid, pixels, tiles)

    monkeypatch.setattr(sampling, "_evaluate_nodes", record_evaluation)
    incremental = learn_images(images, initial_rules=result.rulebase.rules, cache=dict(cache))
    assert 0 < sum(sample_counts) <= 28 * 20
    assert compute_iou(incremental.rulebase, 1) > compute_iou(from_scratch.rulebase, 1) - 0.05
    assert (
        np.trace(incremental.validation_confusion) / incremental.validation_confusion.sum() > 0.95
    )


def test_one_pixel_per_class_is_enough_without_validation():
    image = np.repeat([[40, 200]], 32, 1).repeat(64, 0).astype("u1")
    painted = np.zeros_like(image)
    painted[31, 11], painted[31, 51] = 1, 2
    result = learn_images(build_image_set([(image, painted)], CLASS_NAMES))
    assert label_image(result.rulebase, image, closed_set=False).labels[5, [5, 60]].tolist() == [
        1,
        2,
    ]
    assert not result.validation_confusion.any()


def test_pseudo_labels_shift_the_boundary_towards_a_rare_class():
    rng = np.random.default_rng(0)

    def make_examples(common, rare):
        target = np.repeat([0, 1], [common, rare])
        values = rng.normal(2 * target)[None].astype("f4")
        return Examples((Attribute("x"),), values, ("a", "b"), target, None, np.arange(len(target)))

    unlabelled = make_examples(4900, 100)
    boundary = unlabelled.values[
        0, predict_pseudo_labels(make_examples(1000, 1000), unlabelled, np.ones(1), rng) == 1
    ].min()
    # Equal priors put it at 1, and the true shares at 1 + ln(49) / 2.
    assert 1.2 < boundary < 2.95
