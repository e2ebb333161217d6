"""Example patches of the user's image that show what an attribute measures."""

from typing import NamedTuple

import numpy as np

from rulekb.model.pixels import Array

_SIDE_RANGE = 16, 64  # In pixels: large enough for context, small enough to show one structure.
_PERCENTILES = 2, 98  # Clear examples, without outliers.
_MAX_CENTRES = 50_000


class Patch(NamedTuple):
    """A square of `pixels` centred on (`x`, `y`), where the attribute has `value`."""

    x: int
    y: int
    value: float
    pixels: Array


class Patches(NamedTuple):
    """Examples of an attribute's `low` and `high` values."""

    low: list[Patch]
    high: list[Patch]


def find_example_patches(values: Array, image: Array, radius: int, count: int = 3) -> Patches:
    """Return up to `count` patches where an attribute is low, and as many where it is high.

    `values` is the attribute's map, of shape (height, width), and `radius` its receptive-field
    radius in pixels. The patches are cut from `image`, of shape (height, width, ...). Those in
    one list do not overlap. Both lists are empty if the attribute is constant.
    """
    side = min(int(np.clip(2 * radius, *_SIDE_RANGE)), *values.shape)
    stride, half = 1 + int((values.size / _MAX_CENTRES) ** 0.5), side // 2
    ys, xs = np.mgrid[tuple(slice(half, size - side + half + 1, stride) for size in values.shape)]
    is_finite = np.isfinite(values[ys, xs])
    ys, xs = ys[is_finite], xs[is_finite]
    centre_values = values[ys, xs]
    if not len(centre_values) or centre_values.min() == centre_values.max():
        return Patches([], [])
    low, high = np.percentile(centre_values, _PERCENTILES)
    low, high = (low, high) if low < high else (centre_values.min(), centre_values.max())

    def select_patches(target: float) -> list[Patch]:
        distances, patches = np.abs(centre_values - target), list[Patch]()
        while len(patches) < count and distances.min() < (high - low) / 4:
            index = distances.argmin()
            y, x = int(ys[index]), int(xs[index])
            pixels = image[y - half : y - half + side, x - half : x - half + side]
            patches.append(Patch(x, y, float(centre_values[index]), pixels))
            distances[(np.abs(ys - y) < side) & (np.abs(xs - x) < side)] = np.inf
        return patches

    return Patches(select_patches(low), select_patches(high))
