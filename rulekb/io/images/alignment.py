"""Aligning a mask with the pixel grid of its image."""

from dataclasses import replace

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.images.raster import Raster
from rulekb.model.pixels import Array, Window
from rulekb.model.rescaling import read_at_indices


def align_mask(mask: Raster, image: Raster) -> Raster:
    """Return the unscaled numbers of `mask` on the pixel grid of `image`.

    The two must have the same shape, unless both are georeferenced.
    """
    mask = replace(mask, scaling=None)
    if mask.geometry.transform and image.geometry.transform:
        mask = _resample_georeferenced(mask, image)
    if mask.shape != image.shape:
        raise RulekbError(
            f"is {mask.size_text} pixels, but its image {image.name} is {image.size_text}",
            mask.name,
        )
    return mask


def _resample_georeferenced(mask: Raster, image: Raster) -> Raster:
    """Sample `mask` at the pixel centres of `image`; those beyond the mask get no data."""
    source, target = mask.geometry, image.geometry
    crs_differs = source.epsg and target.epsg and source.epsg != target.epsg
    if crs_differs and source.transform != target.transform:
        raise RulekbError(
            f"is in EPSG:{source.epsg}, but its image is in EPSG:{target.epsg}; reproject it",
            mask.name,
        )
    mask_to_map, image_to_map = np.array([source.transform, target.transform]).reshape(2, 2, 3)
    # The affine transform from the image's pixel coordinates to the mask's.
    (a, b, c), (d, e, f) = np.linalg.pinv(mask_to_map[:, :2]) @ (
        image_to_map - mask_to_map * [0, 0, 1]
    )
    height, width = image.shape
    if abs(b) * height + abs(d) * width > 0.5:
        raise RulekbError(f"is rotated relative to its image {image.name}; reproject it", mask.name)
    rows = np.floor(e * (np.arange(height) + 0.5) + f).astype(np.int64)
    columns = np.floor(a * (np.arange(width) + 0.5) + c).astype(np.int64)
    if all(map(np.array_equal, (rows, columns), map(np.arange, mask.shape))):
        return mask
    clamped_rows = rows.clip(0, mask.shape[0] - 1)
    clamped_columns = columns.clip(0, mask.shape[1] - 1)
    valid_rows, valid_columns = rows == clamped_rows, columns == clamped_columns
    if not (valid_rows.any() and valid_columns.any()):
        raise RulekbError(f"does not overlap its image {image.name} on the map", mask.name)

    def read_resampled(window: Window) -> Array:
        ys, xs = window.slices
        return read_at_indices(mask.read_stored, clamped_rows[ys], clamped_columns[xs])

    return replace(mask, shape=image.shape, read_stored=read_resampled, geometry=target).apply_mask(
        lambda window: np.outer(valid_rows[window.slices[0]], valid_columns[window.slices[1]])[None]
    )
