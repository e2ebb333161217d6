"""Micrographs at half and at twice the training magnification, with their pixel size stated."""

import numpy as np
from PIL import Image

import rulekb
from tests.benchmarks.harness import Result
from tests.benchmarks.image_helpers import learn_job

TRAINING_PIXEL_NM = 10


def run(data_directory):
    job = data_directory / "superalloy"
    kb = learn_job(job, reading=rulekb.Reading(pixel_size=f"{TRAINING_PIXEL_NM}nm"))
    baseline_iou = measure_mean_iou(kb, job, 1)
    yield Result("superalloy: mean IoU", baseline_iou, "%")
    for zoom in 0.5, 2:
        loss = baseline_iou - measure_mean_iou(kb, job, zoom)
        yield Result(f"superalloy at {zoom} times: mean IoU lost", loss, "points", at_most=5)


def measure_mean_iou(kb, job, zoom):
    """Return the mean IoU, in percent, on the test images of `job` resized by `zoom`."""
    images = read_resized_images(job / "test/images", zoom, Image.Resampling.BICUBIC)
    masks = read_resized_images(job / "test/masks", zoom, Image.Resampling.NEAREST)
    reading = rulekb.Reading(pixel_size=f"{TRAINING_PIXEL_NM / zoom}nm")
    evaluation = kb.evaluate(images, masks=masks, classes=job / "classes.csv", reading=reading)
    return 100 * evaluation.mean_iou


def read_resized_images(directory, zoom, resampling):
    arrays = []
    for path in sorted(directory.iterdir()):
        with Image.open(path) as image:
            size = [round(side * zoom) for side in image.size]
            arrays.append(np.asarray(image.resize(size, resampling)))
    return arrays
