"""Synthetic images, so that rules do not lean on chance.

Copies show a scene as another photograph might. Mosaics of samples of one class each teach what a
border looks like.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np
from scipy import ndimage

from rulekb.features.filters import resample_to_stride, smooth_gaussian
from rulekb.features.graph import evaluate_graph
from rulekb.features.source import build_band_node
from rulekb.learners.images.crops import SYNTHETIC, TrainingCrop
from rulekb.model import ImageSpec
from rulekb.model.pixels import Array, ArrayPixels, Pixels, Window, get_full_window

Exposure = tuple[float, float]
"""A gain, and an offset as a share of the brightest value."""
DIM, BRIGHT, WASHED_OUT, INVERTED = (0.45, 0), (1.5, 0), (0.55, 0.35), (-1, 1)

_BLOCK_SIZE = 64  # pixels that are degraded alike
_MAX_CONTRAST_CHANGE = 0.3  # the largest change, as a share
_MAX_BLUR = 0.6  # the most that a pixel moves towards a blur of one pixel
_MAX_NOISE = 3  # the most that is added, in units of the image's own
_NOISE_QUANTILE = (
    0.25  # the quantile of 16×16 squares whose pixel-to-pixel variation is taken for noise
)
_ZOOM, _GAIN = 0.1, 0.1  # the largest changes, as natural logarithms
_FOCUS = 0.12  # the largest weight of a neighbour in blurring or sharpening
_INTERPOLATION = 1 / 12  # the same weight for the mean blur of bilinear interpolation
_SQUARE_SIZE = 112
_SQUARES_PER_CLASS = 8  # of each class
_EXPOSED_CROP_SIZE, _MAX_EXPOSED_CROPS = (
    256,
    100,
)  # the side of the parts that are exposed anew, and their number

_MOSAIC_SIDE = 384


def augment_crops(
    crops: Sequence[TrainingCrop], rotate: bool, rng: np.random.Generator
) -> list[TrainingCrop]:
    """Squares of each class at another zoom, focus, gain, contrast and, if asked, angle."""
    crops_by_label: dict[int, list[TrainingCrop]] = {}
    for crop in crops:
        for label in np.flatnonzero(np.bincount(crop.labels.ravel())[1:]).tolist():
            crops_by_label.setdefault(label + 1, []).append(crop)
    squares = []
    for label, group in crops_by_label.items():
        order = rng.permutation(len(group))
        for number in range(min(max(_SQUARES_PER_CLASS, 2 * len(group)), 3 * _SQUARES_PER_CLASS)):
            angle = rng.uniform(0, 2 * math.pi) if rotate else 0
            matrix = build_rotation_matrix(angle) * math.exp(rng.uniform(-_ZOOM, _ZOOM))
            squares.append(_augment_square(group[order[number % len(group)]], label, matrix, rng))
    return [crop for crop in squares if crop.labels.any()]


def build_rotation_matrix(angle: float) -> Array:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def warp_bands(
    bands: Array, matrix: Array, shape: Sequence[int], rng: np.random.Generator
) -> Array:
    """The middle of the bands through a linear map, a little sharper or softer."""
    sharpen, bands = _INTERPOLATION + rng.uniform(-_FOCUS, _FOCUS), bands.astype(np.float32)
    for axis in 1, 2:
        bands = ndimage.correlate1d(bands, [-sharpen, 1 + 2 * sharpen, -sharpen], axis)
    return np.array([_transform_plane(band, matrix, shape, order=1) for band in bands])


def _transform_plane(plane: Array, matrix: Array, shape: Sequence[int], order: int) -> Array:
    offset = (np.array(plane.shape) - 1) / 2 - matrix @ (np.array(shape) - 1) / 2
    return ndimage.affine_transform(plane, matrix, offset, shape, order=order, mode="mirror")  # type: ignore[no-any-return]


def _augment_square(
    crop: TrainingCrop, label: int, matrix: Array, rng: np.random.Generator
) -> TrainingCrop:
    stretch, size = np.abs(matrix).sum(axis=1).max(), np.array(crop.labels.shape)
    extent = np.minimum(size, math.ceil(_SQUARE_SIZE * stretch))
    region = _crop_around(crop, crop.labels == label, extent, rng)
    shape = np.maximum(1, extent // stretch).astype(int).tolist()
    pixels = warp_bands(region.pixels, matrix, shape, rng) * math.exp(rng.uniform(-_GAIN, _GAIN))
    grey = pixels.mean(axis=0)
    pixels += rng.uniform(-_MAX_CONTRAST_CHANGE, _MAX_CONTRAST_CHANGE) * (
        grey - _blur_plane(grey, 16)
    )
    labels = _transform_plane(region.labels, matrix, shape, order=0) * np.isfinite(grey)
    return TrainingCrop(pixels, labels, SYNTHETIC, crop.pure)


def add_blur_and_noise(crop: TrainingCrop, rng: np.random.Generator) -> TrainingCrop:
    """With another contrast, a softer focus and more noise, each in half of its blocks.

    The sections around it change too, or rules would trust them more than its own.
    """

    def degrade_page(page: Pixels) -> ArrayPixels:
        bands = page.read(get_full_window(page))
        return ArrayPixels(_degrade_bands(bands, np.random.default_rng(crc32(bands.tobytes()))))

    section = crop.section and crop.section.map_pages("degraded", degrade_page)
    return replace(crop, pixels=_degrade_bands(crop.pixels, rng), section=section)


def _degrade_bands(bands: Array, rng: np.random.Generator) -> Array:
    """All bands change by the same amount, so colours stay, and so does the mean brightness."""
    (height, width), grey = bands.shape[1:], bands.mean(axis=0, dtype=np.float32)

    def draw_block_amounts(low: float, high: float) -> Array:
        shape = height // _BLOCK_SIZE + 1, width // _BLOCK_SIZE + 1
        amounts = (rng.uniform(low, high, shape) * (rng.random(shape) < 0.5)).astype(np.float32)
        return amounts.repeat(_BLOCK_SIZE, 0).repeat(_BLOCK_SIZE, 1)[:height, :width]

    change = draw_block_amounts(-_MAX_CONTRAST_CHANGE, _MAX_CONTRAST_CHANGE) * (
        grey - _blur_plane(grey, 16)
    )
    change += draw_block_amounts(0, _MAX_BLUR) * (_blur_plane(grey, 1) - grey)
    change += draw_block_amounts(0, _MAX_NOISE * _estimate_noise(grey)) * rng.standard_normal(
        grey.shape, np.float32
    )
    if len(bands) > 1:  # below black, ratios of bands would show colours that no image has
        darkest = bands.min(axis=0).astype(np.float32)
        change = np.where(darkest < 0, change, np.maximum(change, -darkest))
    return np.asarray(bands + change)


def change_exposure(
    crops: Sequence[TrainingCrop],
    changes: Sequence[Exposure],
    pixel_budget: float,
    rng: np.random.Generator,
) -> list[TrainingCrop]:
    """Parts of the crops, about so many pixels in all. The origin is the change's position."""
    low = min(0, *(float(np.nanmin(crop.pixels)) for crop in crops))
    white = max(float(np.nanmax(crop.pixels)) for crop in crops) - low
    exposed_crops, order = list[TrainingCrop](), _cycle_shuffled(range(len(crops)), rng)
    while pixel_budget > 0 and len(exposed_crops) < _MAX_EXPOSED_CROPS:
        crop = crops[next(order)]
        region = _crop_around(
            crop, crop.labels > 0, np.minimum(crop.labels.shape, _EXPOSED_CROP_SIZE), rng
        )
        for number, (gain, offset) in enumerate(changes):
            exposed = region.apply_exposure(gain, low - low * gain + offset * white)
            exposed_crops.append(replace(exposed, origin=number))
            pixel_budget -= region.labels.size
    return exposed_crops


def _crop_around(
    crop: TrainingCrop, mask: Array, extent: Array, rng: np.random.Generator
) -> TrainingCrop:
    """A part of this extent that shows one of the places."""
    size = np.array(mask.shape)
    centre = np.unravel_index(rng.choice(np.flatnonzero(mask)), size)
    corner = np.clip(centre - extent // 2, 0, size - extent)
    return crop.crop_to_window(Window(*corner.tolist(), *(corner + extent).tolist()))


def _blur_plane(grey: Array, sigma: float) -> Array:
    node, pixels = (
        resample_to_stride(smooth_gaussian(build_band_node(ImageSpec()), sigma), 1),
        ArrayPixels(grey[None]),
    )
    return evaluate_graph([node], pixels, get_full_window(pixels))[node].array[0]  # type: ignore[no-any-return]


def _estimate_noise(grey: Array) -> float:
    """The standard deviation of white noise, from the diagonal detail of a Haar transform."""
    rows, columns = len(grey) // 16, len(grey.T) // 16
    grey = grey[: 16 * rows, : 16 * columns]
    detail = (grey[::2, ::2] - grey[::2, 1::2] - grey[1::2, ::2] + grey[1::2, 1::2]) / 2
    squares = np.sqrt(np.square(detail).reshape(rows, 8, columns, 8).mean(axis=(1, 3)))
    squares = squares[np.isfinite(squares)]
    return float(np.quantile(squares, _NOISE_QUANTILE)) if squares.size else 0


def build_mosaics(
    samples: Sequence[TrainingCrop], count: int, across: int, rotate: bool, rng: np.random.Generator
) -> list[TrainingCrop]:
    """Squares of `across`² Voronoi regions from the pure samples; with `rotate`, at any angle."""
    patches: dict[int, list[Array]] = {}
    for sample in samples:
        if sample.pure and (label := int(sample.labels.max())):
            patches.setdefault(label, []).append(sample.pixels)
    labels = _cycle_shuffled(list(patches), rng)
    patch_order = {
        label: _cycle_shuffled(range(len(group)), rng) for label, group in patches.items()
    }
    stitched = []
    for _ in range(count):
        regions = _build_voronoi_regions(across, rng)
        pixels = np.empty((len(samples[0].pixels), _MOSAIC_SIDE, _MOSAIC_SIDE), np.float32)
        classes = np.empty((_MOSAIC_SIDE, _MOSAIC_SIDE), np.uint8)
        for number, box in enumerate(ndimage.find_objects(regions), 1):
            label, inside = next(labels), regions[box] == number
            patch = patches[label][next(patch_order[label])]
            piece = (_sample_rotated_patch if rotate else _sample_patch)(patch, inside.shape, rng)
            np.copyto(pixels[:, *box], piece, where=inside)
            np.copyto(classes[box], np.uint8(label), where=inside)
        classes[~np.isfinite(pixels).all(axis=0)] = 0
        stitched.append(TrainingCrop(pixels, classes, SYNTHETIC))
    return stitched


def _cycle_shuffled(items: Sequence[int], rng: np.random.Generator) -> Iterator[int]:
    """The items again and again, each time in another order."""
    while True:
        yield from rng.permutation(items).tolist()


def _build_voronoi_regions(across: int, rng: np.random.Generator) -> Array:
    corners = np.indices((across, across)).reshape(2, -1).T
    seeds = ((corners + rng.uniform(0.1, 0.9, corners.shape)) * (_MOSAIC_SIDE / across)).astype(
        np.float32
    )
    axis = np.arange(_MOSAIC_SIDE, dtype=np.float32)
    nearest, regions = (
        np.full((_MOSAIC_SIDE, _MOSAIC_SIDE), np.inf, np.float32),
        np.zeros((_MOSAIC_SIDE, _MOSAIC_SIDE), np.uint8),
    )
    for number, (y, x) in enumerate(seeds, 1):
        distance = np.add.outer(np.square(axis - y), np.square(axis - x))
        np.copyto(regions, np.uint8(number), where=distance < nearest)
        np.minimum(nearest, distance, out=nearest)
    return regions


def _sample_patch(patch: Array, shape: Sequence[int], rng: np.random.Generator) -> Array:
    """A random part of the patch. A small one repeats, as a mirror would swap its diagonals."""
    for axis, length in enumerate(shape, 1):
        slack = patch.shape[axis] - length
        start = rng.integers(slack + 1 if slack >= 0 else patch.shape[axis])
        patch = patch.take(np.arange(start, start + length), axis, mode="wrap")
    return patch


def _sample_rotated_patch(patch: Array, shape: Sequence[int], rng: np.random.Generator) -> Array:
    matrix = build_rotation_matrix(rng.uniform(0, 2 * math.pi))
    extent = np.ceil(np.abs(matrix) @ shape).astype(int) + 2
    return warp_bands(_sample_patch(patch, extent, rng), matrix, shape, rng)
