"""Synthetic images whose true labels are known."""

import numpy as np
from scipy import ndimage

from rulekb.engine.images import ImageEngine
from rulekb.model import ClassDefinition, ImageSpec
from rulekb.model.pixels import ArrayPixels, ImageSet, LabelledImage, get_full_window

TEXTURE_SIGMAS = {"upright": (4, 0.6), "lying": (0.6, 4), "fine": (0.6, 0.6), "coarse": (2.5, 2.5)}


def make_texture(name, seed, size=128):
    """Return filtered noise. All textures have the same mean and contrast."""
    noise = np.random.default_rng(seed).normal(size=(size, size))
    grain = ndimage.gaussian_filter(noise, TEXTURE_SIGMAS[name], mode="wrap")
    return (128 + 35 * grain / grain.std()).clip(0, 255).astype(np.uint8)


def make_texture_pair(left, right, seed):
    image = np.hstack([make_texture(left, seed), make_texture(right, seed + 1)])
    return image, np.repeat([[1, 2]], 128, 1).repeat(128, 0)


def make_speck_scene(seed, size=160):
    """Return grains, a matrix and dark specks on 1% of the pixels, with a random brightness."""
    rng = np.random.default_rng(seed)
    labels = 1 + (ndimage.gaussian_filter(rng.normal(size=(size, size)), 5) > 0.01)
    labels[ndimage.binary_dilation(rng.random((size, size)) < 0.0008, iterations=2)] = 3
    image = np.array([0, 110, 130, 85])[labels] + rng.normal(rng.normal(0, 12), 12, labels.shape)
    return image.clip(0, 255).astype(np.uint8), labels


def make_cell_scene(seed, size=128):
    """Return an image and the labels of cells between thin dark membranes."""
    rng = np.random.default_rng(seed)
    inside = ndimage.gaussian_filter(rng.normal(size=(size, size)), 7) > 0
    labels = 1 + ndimage.morphological_gradient(inside.astype(int), 5)
    return rng.normal(np.array([0, 120, 80])[labels], 8).astype(np.uint8), labels


def build_image_set(scenes, names, spec=None):
    images = tuple(
        LabelledImage(
            str(number),
            ArrayPixels(image if image.ndim == 3 else image[None]),
            ArrayPixels(np.broadcast_to(labels, (1, *image.shape[-2:])).astype(np.uint8)),
        )
        for number, (image, labels) in enumerate(scenes)
    )
    classes = tuple(ClassDefinition(name, number) for number, name in enumerate(names, 1))
    return ImageSet(images, classes, spec or ImageSpec())


def build_texture_samples(*names):
    return build_image_set([(make_texture(name, k), k) for k, name in enumerate(names, 1)], names)


def label_image(rulebase, image, closed_set=True):
    pixels = ArrayPixels(image if image.ndim == 3 else image[None])
    return ImageEngine(rulebase, closed_set=closed_set).label_window(
        pixels, get_full_window(pixels), True
    )
