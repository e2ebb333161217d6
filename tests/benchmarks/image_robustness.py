"""Robustness to textures that were not in the training data, to rotation and to exposure."""

import numpy as np
from PIL import Image

import rulekb
from tests.benchmarks.harness import Result
from tests.benchmarks.image_helpers import learn_job, read_bands_last, read_mask, read_split

CROP_SIDE = 90
# The gain and the offset that are applied to the grey values.
EXPOSURES = {"half the exposure": (0.5, 0), "washed out": (0.6, 90), "inverted": (-1, 255)}


def run(data_directory):
    for name, split_classes in (
        ("mosaic5", omit_each_class),
        ("brodatz10", omit_each_class),
        ("brodatz30", draw_class_subsets),
    ):
        rates = list(measure_novelty_detection(data_directory / name, split_classes))
        detection_rate, false_alarm_rate = 100 * np.mean(rates, axis=0)
        yield Result(f"{name}: the texture left out is unknown", detection_rate, "%", at_least=90)
        yield Result(f"{name}: the others are unknown", false_alarm_rate, "%", at_most=3)
    for name in "superalloy", "membranes", "aerial":
        yield from measure_exposure_changes(data_directory / name)
    for rotation in True, False:
        yield Result(
            f"brodatz10 turned in steps of 15°, {'with' if rotation else 'without'} --rotation",
            100 * measure_rotated_accuracy(data_directory / "brodatz10", rotation),
            "%",
            at_least=90 if rotation else None,
        )


def read_images_with_names(job, split):
    """Return each image, with an array of its pixels' class names, empty where unlabelled."""
    dataset = read_split(job, split)
    names = np.array(["", *(definition.name for definition in dataset.classes)])
    return [
        (read_bands_last(image.pixels).squeeze(), names[read_mask(image)])
        for image in dataset.images
    ]


def omit_each_class(names):
    """Return pairs of the training classes and one novel class, for each class in turn."""
    return [([name for name in names if name != novel], novel) for novel in names]


def draw_class_subsets(names):
    """Return 20 random pairs of 4 to 9 training classes and one novel class."""
    subsets = (np.random.default_rng(seed).permutation(names)[: 5 + seed % 6] for seed in range(20))
    return [(training_classes, novel) for novel, *training_classes in subsets]


def measure_novelty_detection(job, split_classes):
    """Yield, for each split, the unknown fraction of the novel class and of the other classes."""
    train = {truth[0, 0]: [image] for image, truth in read_images_with_names(job, "train")}
    test = read_images_with_names(job, "test")
    truth = np.concatenate([names.ravel() for _, names in test])
    for training_classes, novel in split_classes(list(train)):
        kb = rulekb.learn({str(name): train[name] for name in training_classes})
        is_unknown = np.concatenate([kb.classify(image).labels.ravel() == 0 for image, _ in test])
        yield is_unknown[truth == novel].mean(), is_unknown[np.isin(truth, training_classes)].mean()


def measure_exposure_changes(job):
    kb, test = learn_job(job), read_images_with_names(job, "test")
    name_by_number = dict(zip(kb.rulebase.class_numbers, kb.classes, strict=True))
    names = np.array([name_by_number.get(number, "") for number in range(256)])
    truth = np.concatenate([labels.ravel() for _, labels in test])

    def measure_rates(gain, offset):
        """Return the percentages of labelled pixels that are correct, and wrong but not unknown."""
        images = (
            np.rint(gain * image.astype(float) + offset).astype(np.uint8) for image, _ in test
        )
        predicted = np.concatenate([names[kb.classify(image).labels.ravel()] for image in images])
        correct = (predicted == truth)[truth != ""].mean()
        unknown = (predicted == "")[truth != ""].mean()
        return 100 * correct, 100 * (1 - correct - unknown)

    _, baseline_error = measure_rates(1, 0)
    for name, (gain, offset) in EXPOSURES.items():
        accuracy, error = measure_rates(gain, offset)
        yield Result(
            f"{job.name}, {name}: more pixels that are wrong and not unknown",
            error - baseline_error,
            "points",
            at_most=10,
            note=f"{accuracy:.0f}% right",
        )


def measure_rotated_accuracy(job, rotation):
    """Return the accuracy on the central crop of each test image after a bicubic rotation."""
    kb = learn_job(job, rotation=rotation)
    number_by_name = dict(zip(kb.classes, kb.rulebase.class_numbers, strict=True))
    accuracies = []
    for image, truth in read_images_with_names(job, "test"):
        margin = (len(image) - CROP_SIDE) // 2
        for angle in range(0, 360, 15):
            pixels = np.array(Image.fromarray(image).rotate(angle, Image.Resampling.BICUBIC))
            labels = kb.classify(pixels[margin:-margin, margin:-margin], closed_set=True).labels
            accuracies.append((labels == number_by_name[truth[0, 0]]).mean())
    return np.mean(accuracies)
