"""The pixel rate of the whole classify command, against scikit-image's example forest."""

from itertools import count

import numpy as np
import tifffile
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from tests.benchmarks.harness import (
    Result,
    measure_median_seconds,
    run_command,
    temporary_directory,
)
from tests.benchmarks.image_helpers import learn_job, read_bands_last, read_mask, read_split

MIN_SPEEDUPS = {
    "mosaic5": 80,
    "brodatz10": 80,
    "mosaic16": 80,
    "membranes": 40,
    "superalloy": 40,
    "aerial": 40,
}
SMALL_SIDE, LARGE_SIDE = 1024, 8192


def run(data_directory):
    for name, min_speedup in MIN_SPEEDUPS.items():
        job = data_directory / name
        image = concatenate_images(read_split(job, "test"))
        with temporary_directory() as directory:
            learn_job(job).pixels_only.save(directory / "kb.db")
            seconds = {
                side: time_classify(directory, image, side)
                for side in (512, SMALL_SIDE, LARGE_SIDE)
            }
        rate = (LARGE_SIDE**2 - SMALL_SIDE**2) / (seconds[LARGE_SIDE] - seconds[SMALL_SIDE])
        forest_rate = measure_forest_rate(read_split(job, "train"), image)
        note = f"{rate / 1e6:.1f} against {forest_rate / 1e6:.2f} MP/s"
        yield Result(
            f"{name}: pixel rate",
            rate / forest_rate,
            "× the forest",
            at_least=min_speedup,
            note=note,
        )
        yield Result(f"{name}: classify 512×512", seconds[512], "s", at_most=2)


def concatenate_images(dataset):
    """Return the images of `dataset` side by side, so that the result shows every class."""
    arrays = [read_bands_last(image.pixels) for image in dataset.images]
    height = min(map(len, arrays))
    return np.hstack([array[:height] for array in arrays])


def repeat_to_square(image, side):
    return image.take(range(side), 0, mode="wrap").take(range(side), 1, mode="wrap")


def time_classify(directory, image, side):
    """Each run gets a new output directory, because a completed one would be resumed."""
    path = directory / f"{side}.tif"
    tifffile.imwrite(path, repeat_to_square(image, side).squeeze())
    outputs = (directory / f"{side}-{index}" for index in count())
    return measure_median_seconds(
        lambda: run_command("classify", directory / "kb.db", path, "-o", next(outputs))
    )


def measure_forest_rate(train, image):
    """Return the pixels per second of features and prediction, in this process.

    The settings are those of scikit-image's trainable segmentation example.
    """

    def compute_features(pixels):
        features = multiscale_basic_features(pixels, sigma_min=1, sigma_max=16, channel_axis=-1)
        return features.reshape(-1, features.shape[-1])

    values, target = [], []
    for labelled_image in train.images:
        labels = read_mask(labelled_image).ravel()
        indices = np.flatnonzero(labels)[:: max(1, labels.size * len(train.images) // 60_000)]
        values.append(compute_features(read_bands_last(labelled_image.pixels))[indices])
        target.append(labels[indices])
    forest = RandomForestClassifier(50, max_depth=10, max_samples=0.05, n_jobs=-1, random_state=0)
    forest.fit(np.concatenate(values), np.concatenate(target))
    square = repeat_to_square(image, SMALL_SIDE)
    return SMALL_SIDE**2 / measure_median_seconds(lambda: forest.predict(compute_features(square)))
