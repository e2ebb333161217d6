"""The default learner on the image jobs: accuracy, size and learning time, against a forest."""

import json
from dataclasses import replace

import numpy as np
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

import rulekb
from rulekb.engine.images import ImageEngine
from rulekb.evaluation.metrics import Evaluation
from rulekb.features.filters import resample_to_stride
from rulekb.features.graph import evaluate_graph
from rulekb.learners.sampling import sample_level
from rulekb.model.pixels import get_full_window
from tests.benchmarks.harness import Result, run_command, temporary_directory
from tests.benchmarks.image_helpers import read_mask, read_split

# The maximum pixel error and minimum mean IoU, in percent, and the maximum conditions per class.
TARGETS = {
    "mosaic5": (2.0, None, 12),
    "mosaic16": (6.5, None, 12),
    "brodatz10": (5, None, 12),
    "brodatz30": (3, None, 12),
    "materials": (5, None, 12),
    "superalloy": (None, 87.9, 20),
    "aerial": (None, 59.1, 20),
    "membranes": (None, 70, 20),
    "nuclei": (None, 87.7, 20),
}
MIN_FOREST_STRIDE = 2
FOREST_SAMPLE_COUNT = 60_000
SMOOTHING_SIGMAS = (0, 1, 2, 4, 8)


def run(data_directory):
    structure_ious = []
    with temporary_directory() as directory:
        for name, (max_error, min_iou, max_conditions) in TARGETS.items():
            job, kb_path = data_directory / name, directory / f"{name}.db"
            legend = job / "classes.csv"
            learning = run_command("learn", job / "train", "--classes", legend, "-o", kb_path)
            kb = rulekb.open(kb_path)
            closed = kb.evaluate(job / "test", classes=legend, closed_set=True)
            unknown = kb.evaluate(job / "test", classes=legend).unknown
            info = json.loads(run_command("info", kb_path, "--json").stdout)
            if min_iou:
                structure_ious.append(100 * closed.mean_iou)
            yield Result(
                f"{name}: pixel error", 100 - 100 * closed.accuracy, "%", at_most=max_error
            )
            yield Result(f"{name}: mean IoU", 100 * closed.mean_iou, "%", at_least=min_iou)
            yield Result(f"{name}: unknown, all classes taught", 100 * unknown, "%", at_most=3)
            size = info["conditions"] / len(info["classes"])
            yield Result(f"{name}: conditions a class", size, at_most=max_conditions)
            yield Result(f"{name}: learn", learning.seconds, "s", at_most=15)
            yield Result(f"{name}: learn, memory", learning.peak_mib, "MiB", at_most=2048)
            forest = evaluate_forest(kb.rulebase, job)
            yield Result(
                f"{name}: error of a forest on our attributes",
                100 - 100 * forest.accuracy,
                "%",
                note=f"mean IoU {100 * forest.mean_iou:.1f}%",
            )
    yield Result("fine structure: mean IoU", np.mean(structure_ious), "%", at_least=78.5)


def evaluate_forest(rulebase, job):
    """Evaluate 100 trees that are trained on the attributes of the first level of `rulebase`.

    Their probabilities get the Gaussian smoothing that does best on the test images, which favours
    the forest.
    """
    train, test = (read_split(job, split, rulebase) for split in ("train", "test"))
    class_count, stride = len(rulebase.classes), max(MIN_FOREST_STRIDE, rulebase.image.grid)
    first_level = replace(
        rulebase, levels=rulebase.levels[:1], image=replace(rulebase.image, grid=stride)
    )
    examples = sample_level(first_level, 0, train, FOREST_SAMPLE_COUNT).examples
    weights = examples.weights / examples.weights.sum()
    indices = np.random.default_rng(0).choice(len(weights), FOREST_SAMPLE_COUNT, p=weights)
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    forest.fit(examples.values.T[indices], examples.target[indices])

    graph = ImageEngine(first_level).graph
    nodes = [resample_to_stride(node, stride) for node in graph.get_values(examples.attributes)]
    confusions = np.zeros((len(SMOOTHING_SIGMAS), class_count, class_count + 1), int)
    for image in test.images:
        window, truth = get_full_window(image.pixels), read_mask(image)
        feature_maps = evaluate_graph(nodes, image.pixels, window)
        values = np.concatenate([feature_maps[node].array for node in nodes])
        probabilities = forest.predict_proba(values.reshape(len(nodes), -1).T).T
        probabilities = probabilities.reshape(class_count, *values.shape[1:])
        coordinates = np.indices(window.shape) / stride
        for confusion, sigma in zip(confusions, SMOOTHING_SIGMAS, strict=True):
            smoothed = (ndimage.gaussian_filter(plane, sigma) for plane in probabilities)
            upsampled = [
                ndimage.map_coordinates(plane, coordinates, order=1, mode="nearest")
                for plane in smoothed
            ]
            predicted = np.argmax(upsampled, axis=0)
            np.add.at(confusion, (truth[truth > 0] - 1, predicted[truth > 0]), 1)
    return Evaluation(rulebase.class_names, max(confusions, key=np.trace), "pixel")
