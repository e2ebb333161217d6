"""Read the image jobs. A job is a directory with `classes.csv`, and splits such as `train`."""

import numpy as np
from PIL import Image

import rulekb
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.model.pixels import get_full_window


def learn_job(job, split="train", **options):
    """Learn from one `split` of `job`. `options` are passed to `rulekb.learn`."""
    return rulekb.learn(job / split, classes=job / "classes.csv", **options)


def read_split(job, split, rulebase=None):
    """Return the labelled images of one `split`, numbered as in `rulebase` if it is given."""
    return read_labelled_images(job / split, classes=job / "classes.csv", rulebase=rulebase).images


def read_bands(source):
    """Return all pixels of `source`, with the shape (bands, height, width)."""
    return source.read(get_full_window(source))


def read_bands_last(source):
    """Return all pixels of `source`, with the shape (height, width, bands)."""
    return np.moveaxis(read_bands(source), 0, -1)


def read_mask(labelled_image):
    """Return the class numbers of `labelled_image`, with the shape (height, width)."""
    return read_bands(labelled_image.labels)[0]


def write_enlarged_image(source_directory, output_path, side=2048):
    """Mirror the first image in `source_directory` until it is `side` pixels square."""
    pixels = np.asarray(Image.open(min(source_directory.iterdir())))
    padding = [(0, side), (0, side), (0, 0)][: pixels.ndim]
    Image.fromarray(np.pad(pixels, padding, "symmetric")[:side, :side]).save(output_path)
    return output_path
