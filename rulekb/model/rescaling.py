"""Lazy resampling of an image to another pixel size, and index mapping between the two sizes.

Each output pixel is a fixed weighted sum of source pixels, so its value does not depend on the
window through which it is read.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulekb.model.pixels import Array, LabelledImage, Pixels, Window

Shape = tuple[int, int]

_LANCZOS_LOBES = 3


def get_bounding_window(rows: Array, columns: Array) -> Window:
    """Return the smallest window that contains the indices `rows` and `columns`."""
    return Window(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)


def read_at_indices(read: Callable[[Window], Array], rows: Array, columns: Array) -> Array:
    """Call `read` once, and return its values at the grid of `rows` and `columns`.

    The result has shape (..., len(rows), len(columns)).
    """
    window = get_bounding_window(rows, columns)
    return take_at_indices(read(window), window, rows, columns)


def take_at_indices(values: Array, window: Window, rows: Array, columns: Array) -> Array:
    """Select the image's `rows` and `columns` from `values`, which covers `window`."""
    return values.take(rows - window.top, -2).take(columns - window.left, -1)


@dataclass(frozen=True)
class _NearestNeighbourPixels:
    """`source` resized to `shape` without interpolation, as labels require."""

    source: Pixels
    shape: Shape

    def read(self, window: Window) -> Array:
        rows, columns = _scale_window(window, self.shape, self.source.shape)
        return read_at_indices(self.source.read, rows, columns)


@dataclass(frozen=True)
class ResampledPixels:
    """`source` resized to `shape`: area averaging to shrink, and Lanczos to enlarge."""

    source: Pixels
    shape: Shape

    def read(self, window: Window) -> Array:
        (height, width), (source_height, source_width) = self.shape, self.source.shape
        rows, row_weights = _compute_taps(window.top, window.bottom, height, source_height)
        columns, column_weights = _compute_taps(window.left, window.right, width, source_width)
        extent = get_bounding_window(rows, columns)
        values = self.source.read(extent).astype(np.float32)
        values = _apply_taps(
            values, rows - extent.top, row_weights[..., None], 1, height > source_height
        )
        return _apply_taps(values, columns - extent.left, column_weights, 2, width > source_width)


@dataclass(frozen=True)
class RescaledImage:
    """An image that reads as `source_pixels`, while rules are matched on `scaled_pixels`."""

    source_pixels: Pixels
    scaled_pixels: Pixels

    @property
    def shape(self) -> Shape:
        return self.source_pixels.shape

    def read(self, window: Window) -> Array:
        return self.source_pixels.read(window)

    def get_scaled_indices(self, window: Window) -> tuple[Array, Array]:
        """Return the scaled row for each source row of `window`, and likewise the columns."""
        return _scale_window(window, self.shape, self.scaled_pixels.shape)

    def scale_points(self, points: Array) -> Array:
        """Map `points` of shape (2, n), rows first, from source to scaled coordinates."""
        return np.array([*map(_scale_indices, points, self.shape, self.scaled_pixels.shape)])

    def read_nodata_mask(self, window: Window) -> Array | None:
        """Return the (height, width) no-data mask of `window`, or None if it is all False."""
        nodata_mask = np.asarray(np.isnan(self.source_pixels.read(window)).any(0))
        return nodata_mask if nodata_mask.any() else None


def to_rule_scale(image: LabelledImage) -> LabelledImage:
    """Return `image` and its labels at the size at which rules are matched and learned."""
    if not isinstance(image.pixels, RescaledImage):
        return image
    pixels = image.pixels.scaled_pixels
    labels = _NearestNeighbourPixels(image.labels, pixels.shape)
    objects = image.objects and _NearestNeighbourPixels(image.objects, pixels.shape)
    return LabelledImage(image.name, pixels, labels, objects)


def _scale_indices(indices: Any, length: int, target_length: int) -> Array:
    """Map `indices` on an axis of `length` to the target pixels that contain their centres."""
    return np.asarray((2 * np.asarray(indices, np.int64) + 1) * target_length // (2 * length))


def _scale_window(window: Window, shape: Shape, target_shape: Shape) -> tuple[Array, Array]:
    """Map the rows and columns of `window` from an image of `shape` to `target_shape`."""
    rows = _scale_indices(np.arange(window.top, window.bottom), shape[0], target_shape[0])
    return rows, _scale_indices(np.arange(window.left, window.right), shape[1], target_shape[1])


def _compute_taps(start: int, stop: int, length: int, source_length: int) -> tuple[Array, Array]:
    """Return the source indices and weights for the output pixels `start:stop` of one axis.

    Both arrays have shape (taps, pixels), with the nearest tap first.
    """
    indices, stride = np.arange(start, stop), source_length / length
    radius = _LANCZOS_LOBES if stride < 1 else math.ceil(stride / 2)
    offsets = sorted(range(-radius, radius + 1), key=abs)
    taps = _scale_indices(indices, length, source_length) + np.array(offsets)[:, None]
    distance = np.abs(taps + 0.5 - (indices + 0.5) * stride)
    if stride < 1:
        weights = np.sinc(distance) * np.sinc(distance / radius) * (distance < radius)
    else:
        weights = ((stride + 1) / 2 - distance).clip(0, 1)
    taps = np.where(weights == 0, taps[0], taps).clip(0, source_length - 1)
    return taps, (weights / sum(weights)).astype(np.float32)


def _apply_taps(values: Array, taps: Array, weights: Array, axis: int, enlarging: bool) -> Array:
    """Resample `values` along `axis` with the output of `_compute_taps`.

    A no-data tap takes the value of the nearest valid tap. When `enlarging`, a pixel whose
    nearest tap is no-data stays no-data, so that no-data areas keep their size.
    """
    centre: Array = values.take(taps[0], axis)
    has_nodata = np.isnan(values).any()
    if has_nodata and not enlarging:
        for indices in taps[1:]:
            centre = np.where(np.isnan(centre), values.take(indices, axis), centre)
    total = centre.copy()
    for indices, weight in zip(taps[1:], weights[1:], strict=True):
        if weight.any():
            difference = values.take(indices, axis)
            difference -= centre  # Summing differences keeps constant areas exactly constant.
            difference *= weight
            total += np.nan_to_num(difference, copy=False) if has_nodata else difference
    return total
