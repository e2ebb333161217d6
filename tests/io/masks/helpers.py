"""A small image with a three-value mask, and accessors for labelled data sets."""

import numpy as np
from PIL import Image

from rulekb.model.pixels import get_full_window
from tests.io.images.helpers import make_noise

IMAGE = make_noise(30, 40)
MASK = np.repeat(np.uint8([0, 1, 2, 2]), 10) * np.ones((30, 1), np.uint8)
COLOURS = np.uint8([(0, 0, 0), (255, 0, 0), (0, 0, 255)])
NAMES = np.array([None, "rock", "sea"])


def read_class_names(dataset, index=0):
    """Return the class name of each pixel in image `index`, or None if it is unlabelled."""
    labels = dataset.images.images[index].labels
    names = np.array([None, *(definition.name for definition in dataset.images.classes)])
    return names[labels.read(get_full_window(labels))[0]]


def get_class_numbers(dataset):
    return {definition.name: definition.number for definition in dataset.images.classes}


def save_palette_image(path, indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(np.uint8(palette).tobytes())
    path.parent.mkdir(exist_ok=True)
    image.save(path)
    return path
