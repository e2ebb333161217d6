"""Learning from brush strokes and polygons, against a forest on scikit-image's features.

Unknown counts as wrong. The forest gets the smoothing that does best on the data it is scored on.
"""

import statistics
import time
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from skimage.morphology import disk, skeletonize
from sklearn.ensemble import RandomForestClassifier

from rulekb.engine.images import ImageEngine
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.learners.images.learner import learn_images
from rulekb.model.pixels import ArrayPixels, LabelledImage, get_full_window
from rulekb.workspace.workspace import Workspace
from tests.benchmarks.harness import Result, temporary_directory
from tests.benchmarks.image_helpers import learn_job, read_bands, read_mask, read_split

# The mean IoU of the better of two peers, in percent, as it is supplied with the data.
PEER_IOUS = {"superalloy": 69.0, "membranes": 68.0, "aerial": 36.8, "nuclei": 87.7}
SMOOTHING_SIGMAS = (1, 0, 2, 4, 8)  # Corrections are guided by the first.
STROKE_HALF_LENGTH = 30  # In pixels.
BRUSH_FOOTPRINT = disk(2)
FOLD_COUNT = 3


def run(data_directory, quick=False):
    """`quick` uses two seeds, a forest stride of 2, and a small forest to guide corrections."""
    stride, supplied_ious = 2 if quick else 1, []
    for name, peer_iou in PEER_IOUS.items():
        job = data_directory / name
        experiment, kb = StrokeExperiment(job, "test"), learn_job(job, "strokes")
        create_rule_learner = partial(RuleLearner, experiment.dataset)
        iou = 100 * kb.evaluate(job / "test", classes=job / "classes.csv").mean_iou
        supplied_ious.append(iou)
        size = kb.rulebase.condition_count / len(kb.rulebase.classes)
        forest_iou = experiment.score(ForestLearner(stride), experiment.supplied_strokes)
        note = f"forest {forest_iou:.1f}; {size:.0f} conditions a class"
        yield Result(f"{name}: mean IoU from strokes/", iou, "%", at_least=peer_iou, note=note)

        stroke_sets = [experiment.draw_random_strokes(seed) for seed in range(2 if quick else 5)]
        iou, forest_iou = (
            statistics.mean(experiment.score(create_learner(), masks) for masks in stroke_sets)
            for create_learner in (create_rule_learner, partial(ForestLearner, stride))
        )
        yield Result(f"{name}: from {len(stroke_sets)} other sets", iou, "%", at_least=forest_iou)

        incremental_learner = create_rule_learner()
        guide = ForestLearner(stride=4, tree_count=25) if quick else ForestLearner()
        masks = experiment.draw_corrections(incremental_learner, 20)
        forest_iou = experiment.score(ForestLearner(stride), experiment.draw_corrections(guide, 40))
        note = f"learned anew, {experiment.score(create_rule_learner(), masks):.1f}"
        iou = experiment.score(incremental_learner, masks)
        yield Result(
            f"{name}: 20 corrections, against the forest's 40",
            iou,
            "%",
            at_least=forest_iou,
            note=note,
        )
    yield Result("mean IoU from strokes/", statistics.mean(supplied_ious), "%", at_least=70)
    yield from measure_polygon_learning(data_directory / "as-found" / "landsat")
    latency = measure_stroke_latency(data_directory)
    yield Result("from a stroke to the picture, 1 MP", latency, "s", at_most=1)


def draw_stroke(region_mask, rng, along_border=False):
    """Return the mask of a stroke along the skeleton of a region, or just inside its border."""
    depth = ndimage.distance_transform_edt(region_mask)
    line = (depth > 2) & (depth <= 3.2) & along_border
    line = line if line.any() else skeletonize(region_mask)
    start = np.zeros_like(region_mask)
    start.flat[rng.choice(np.flatnonzero(line))] = True
    path = ndimage.binary_dilation(start, np.ones((3, 3)), STROKE_HALF_LENGTH, line)
    return ndimage.binary_dilation(path, BRUSH_FOOTPRINT) & region_mask


def read_arrays(dataset):
    """Return the pixels and the mask of each image in `dataset`, by file name."""
    return {
        Path(image.name).name: (read_bands(image.pixels), read_mask(image))
        for image in dataset.images
    }


def compute_mean_iou(truths, predictions):
    """Return the mean IoU in percent, over the labelled pixels of all images."""
    truth, predicted = (
        np.hstack([array.ravel() for array in arrays]) for arrays in (truths, predictions)
    )
    truth, predicted = truth[truth > 0], predicted[truth > 0]
    mask_pairs = ((truth == label, predicted == label) for label in np.unique(truth))
    return 100 * statistics.mean((a & b).sum() / (a | b).sum() for a, b in mask_pairs)


class RuleLearner:
    """The default learner as the brush calls it: each fit continues from the previous one.

    The dataset `template` supplies the classes and the image settings.
    """

    def __init__(self, template):
        self.template, self.cache, self.rulebase = template, {}, None

    def fit(self, images, masks):
        labelled_images = tuple(
            LabelledImage("", ArrayPixels(image), ArrayPixels(mask[None]))
            for image, mask in zip(images, masks, strict=True)
        )
        dataset = replace(self.template, images=labelled_images)
        initial_rules = self.rulebase.rules if self.rulebase else ()
        self.rulebase = learn_images(
            dataset, initial_rules=initial_rules, cache=self.cache
        ).rulebase

    def iter_predictions(self, images):
        """Yield one list with the labels of each image."""
        engine = ImageEngine(self.rulebase)
        yield [
            engine.label_window(pixels, get_full_window(pixels)).labels
            for pixels in map(ArrayPixels, images)
        ]


class ForestLearner:
    """A forest that labels every `stride`-th pixel, from features or else from the raw bands."""

    def __init__(self, stride=1, use_features=True, tree_count=100):
        self.stride, self.use_features, self.cache = stride, use_features, {}
        self.forest = RandomForestClassifier(tree_count, n_jobs=-1, random_state=0)

    def get_features(self, image):
        if id(image) not in self.cache:
            bands = np.moveaxis(np.nan_to_num(image.astype(np.float32)), 0, -1)
            features = (
                multiscale_basic_features(bands, channel_axis=-1) if self.use_features else bands
            )
            self.cache[id(image)] = image, features  # The reference keeps the id from being reused.
        return self.cache[id(image)][1]

    def fit(self, images, masks):
        values = [
            self.get_features(image)[mask > 0] for image, mask in zip(images, masks, strict=True)
        ]
        self.forest.fit(np.vstack(values), np.hstack([mask[mask > 0] for mask in masks]))

    def iter_predictions(self, images):
        """Yield, for each smoothing, a list with the labels of each image."""
        grids = [self.get_features(image)[:: self.stride, :: self.stride] for image in images]
        probability_maps = [
            self.forest.predict_proba(grid.reshape(-1, grid.shape[2])).reshape(*grid.shape[:2], -1)
            for grid in grids
        ]
        for sigma in SMOOTHING_SIGMAS:
            yield [
                self.decide_labels(probabilities, image.shape[1:], sigma)
                for probabilities, image in zip(probability_maps, images, strict=True)
            ]

    def decide_labels(self, probabilities, shape, sigma):
        """Smooth `probabilities` by `sigma` pixels, upsample to `shape`, take the argmax."""
        planes = ndimage.gaussian_filter(probabilities, sigma / self.stride, axes=(0, 1)).transpose(
            2, 0, 1
        )
        if self.stride > 1:
            scale = [1 / self.stride] * 2
            planes = [
                ndimage.affine_transform(plane, scale, output_shape=shape, order=1, mode="nearest")
                for plane in planes
            ]
        return self.forest.classes_[np.argmax(planes, axis=0)]


class StrokeExperiment:
    """The images of `job` that have strokes, with their full masks. Scores use `test_split`."""

    def __init__(self, job, test_split):
        self.job, self.test_split = job, test_split
        self.dataset = read_split(job, "strokes")
        stroked, fully_labelled = read_arrays(self.dataset), read_arrays(read_split(job, "train"))
        self.images, self.supplied_strokes = zip(*stroked.values(), strict=True)
        self.truths = [fully_labelled[name][1] for name in stroked]

    @cached_property
    def test_set(self):
        """The test images, and their masks."""
        return list(zip(*read_arrays(read_split(self.job, self.test_split)).values(), strict=True))

    def score(self, learner, masks):
        """Fit `learner` to the strokes in `masks`, and return its best mean IoU in percent."""
        learner.fit(self.images, masks)
        images, truths = self.test_set
        return max(compute_mean_iou(truths, labels) for labels in learner.iter_predictions(images))

    def draw_random_strokes(self, seed):
        """Return masks with four strokes per class on each image, like those in `strokes/`."""
        rng, masks = np.random.default_rng(seed), [np.zeros_like(truth) for truth in self.truths]
        for mask, truth in zip(masks, self.truths, strict=True):
            for label in np.unique(truth[truth > 0]):
                for along_border in False, True, False, True:
                    mask[draw_stroke(truth == label, rng, along_border)] = label
        return masks

    def draw_corrections(self, learner, stroke_count):
        """Draw one stroke per class, then each further one in the learner's largest error."""
        rng, masks = np.random.default_rng(0), [np.zeros_like(truth) for truth in self.truths]
        labels = range(1, len(self.dataset.classes) + 1)
        for label in labels:
            index = np.argmax([(truth == label).sum() for truth in self.truths])
            masks[index][draw_stroke(self.truths[index] == label, rng)] = label
        for _ in range(stroke_count - len(labels)):
            learner.fit(self.images, masks)
            errors = []
            for index, predicted in enumerate(next(learner.iter_predictions(self.images))):
                for label in labels:
                    is_wrong = (
                        (self.truths[index] == label) & (predicted != label) & (masks[index] == 0)
                    )
                    components = ndimage.label(is_wrong)[0]
                    sizes = np.bincount(components.ravel(), is_wrong.ravel())
                    errors.append((sizes.max(), index, label, components == sizes.argmax()))
            _, index, label, error_mask = max(errors, key=lambda error: error[0])
            masks[index][draw_stroke(error_mask, rng)] = label
        return masks


def split_polygons(truth, seed):
    """Return one mask per fold. Each connected component of a class lies in a single fold."""
    rng, folds = np.random.default_rng(seed), np.zeros_like(truth)
    for label in np.unique(truth[truth > 0]):
        polygons, count = ndimage.label(truth == label, np.ones((3, 3)))
        if count >= FOLD_COUNT:
            folds += np.r_[0, 1 + rng.permutation(count) % FOLD_COUNT].astype(np.uint8)[polygons]
    return [folds == fold for fold in range(1, FOLD_COUNT + 1)]


def measure_polygon_learning(directory, repeat_count=3):
    """Cross-validate by polygon on the Landsat scene in `directory`."""
    dataset = read_labelled_images(
        directory / "scene.tif", masks=directory / "labels.tif", classes=directory / "classes.csv"
    ).images
    [(image, truth)] = read_arrays(dataset).values()
    truth = truth * np.isfinite(image).all(axis=0)
    test_masks = [mask for seed in range(repeat_count) for mask in split_polygons(truth, seed)]

    def cross_validate(create_learner):
        correct_counts = []
        for test_mask in test_masks:
            learner = create_learner()
            learner.fit([image], [truth * ~test_mask])
            predictions = learner.iter_predictions([image])
            correct_counts.append([(labels == truth)[test_mask].sum() for [labels] in predictions])
        return 100 * np.sum(correct_counts, axis=0).max() / np.count_nonzero(test_masks)

    forest_accuracy = max(
        cross_validate(ForestLearner), cross_validate(partial(ForestLearner, use_features=False))
    )
    accuracy = cross_validate(partial(RuleLearner, dataset))
    yield Result("landsat: right on held-out polygons", accuracy, "%", at_least=forest_accuracy)
    size = learn_images(dataset).rulebase.condition_count / len(dataset.classes)
    yield Result("landsat: conditions a class", size, at_most=20)


def measure_stroke_latency(data_directory):
    """Return the median seconds for the last 8 of 12 strokes, on 2×2 images of `superalloy`."""
    experiment = StrokeExperiment(data_directory / "superalloy", "train")
    image, truth = (np.block([[a, b], [c, d]]).squeeze() for a, b, c, d, *_ in experiment.test_set)
    rng, durations = np.random.default_rng(0), []
    with temporary_directory() as directory:
        Image.fromarray(image.astype(np.uint8)).save(directory / "alloy.png")
        workspace = Workspace.open([directory / "alloy.png"])
        workspace.browser.load_inputs()
        workspace.jobs.wait_until_idle()
        for label in (1, 2, 3) * 4:
            workspace.brush.select_class(f"class {label}")
            workspace.jobs.wait_until_idle()
            mask = np.where(draw_stroke(truth == label, rng), label, workspace.brush.mask)
            start = time.perf_counter()
            workspace.brush.apply_mask(mask)
            workspace.jobs.wait_until_idle()
            durations.append(time.perf_counter() - start)
        assert workspace.labels.comparison.current.rulebase is workspace.draft.rulebase
    return statistics.median(durations[4:])
