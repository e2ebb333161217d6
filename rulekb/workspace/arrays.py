"""Conversion of an array that a viewer displays into image pages."""

import math
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.images.discovery import is_image
from rulekb.io.images.raster import Raster, raster_from_array
from rulekb.io.images.sources import open_pages
from rulekb.model.pixels import Array, Window

_SAMPLE_SIDE = 512
# Equality would be too strict: readers may scale or invert values, and round JPEGs differently.
_MIN_CORRELATION = 0.99


class ArrayPages(NamedTuple):
    """The pages of an array, in row-major order of the axes that precede its rows.

    `leading_shape` has the lengths of those axes, with 1 for an axis that contains bands.
    """

    rasters: tuple[Raster, ...]
    leading_shape: tuple[int, ...]

    def get_page_index(self, leading_index: tuple[int, ...]) -> int:
        return int(np.ravel_multi_index((0, *leading_index), (1, *self.leading_shape), "clip"))


def open_array_pages(array: Any, is_rgb: bool, file_path: Path | None, name: str) -> ArrayPages:
    """Return the pages of `array`, which may be lazy and has shape (..., height, width[, rgb]).

    If the file at `file_path` has the same content, its pages are returned, because those are what
    `classify` will read. Otherwise the pages read from `array`. They then get a synthetic path,
    made of `name` and a checksum, under which their strokes are saved.
    """
    *leading_shape, height, width = array.shape[: array.ndim - is_rgb]
    top, left = max(0, height - _SAMPLE_SIDE) // 2, max(0, width - _SAMPLE_SIDE) // 2
    centre = Window(top, left, height - top, width - left)
    sample = np.asarray(array[(0,) * len(leading_shape) + centre.slices])
    with suppress(RulekbError):
        rasters = tuple(open_pages(file_path)) if file_path and is_image(file_path) else ()
        if (
            rasters
            and rasters[0].shape == (height, width)
            and _matches_sample(rasters[0], centre, sample)
        ):
            band_axes = [i for i, size in enumerate(leading_shape) if size == rasters[0].band_count]
            for band_axis in (None, *reversed(band_axes)):
                shape = tuple(1 if i == band_axis else size for i, size in enumerate(leading_shape))
                if math.prod(shape) == len(rasters):
                    return ArrayPages(rasters, shape)
    stem = re.sub(r"[^\w-]+", "_", name)
    directory = file_path.parent if file_path else Path()
    path = directory / f"{stem}-{zlib.crc32(sample.tobytes()):08x}.npy"
    template = replace(raster_from_array(sample, name), shape=(height, width), path=path)

    def create_raster(page_index: int, leading_index: tuple[int, ...]) -> Raster:
        def read_window(window: Window) -> Array:
            values = np.asarray(array[leading_index + window.slices], template.dtype)
            return np.moveaxis(np.atleast_3d(values), 2, 0)

        page_name = f"{name}, page {page_index + 1}" if leading_shape else name
        return replace(template, name=page_name, read_stored=read_window, page_index=page_index)

    rasters = tuple(create_raster(*indices) for indices in enumerate(np.ndindex(*leading_shape)))
    return ArrayPages(rasters, tuple(leading_shape))


def _matches_sample(raster: Raster, window: Window, sample: Array) -> bool:
    """Return whether any band of `raster` in `window` correlates with the first of `sample`."""
    expected = np.nan_to_num(np.atleast_3d(sample)[..., 0]).ravel()
    with np.errstate(all="ignore"):
        bands = (np.nan_to_num(band).ravel() for band in raster.read(window).values)
        return any(
            np.array_equal(expected, band)
            or abs(np.corrcoef(expected, band)[0, 1]) > _MIN_CORRELATION
            for band in bands
        )
