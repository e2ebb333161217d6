"""Applying the orientation tag of EXIF and TIFF, one window at a time."""

from dataclasses import replace

from rulekb.io.images.raster import Raster
from rulekb.model.pixels import Array, Window

ORIENTATION_TAG = 274

# For each tag value: whether to flip the stored rows, flip the columns, and then transpose.
_TRANSFORMS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def apply_orientation(raster: Raster, orientation: int | None) -> Raster:
    """Return `raster` as a viewer displays it, given the value of its `orientation` tag."""
    if orientation not in _TRANSFORMS:
        return raster
    flip_rows, flip_columns, transpose = _TRANSFORMS[orientation]
    height, width = raster.shape

    def read_oriented(window: Window) -> Array:
        top, left, bottom, right = window
        if transpose:
            top, left, bottom, right = left, top, right, bottom
        if flip_rows:
            top, bottom = height - bottom, height - top
        if flip_columns:
            left, right = width - right, width - left
        values = raster.read_stored(Window(top, left, bottom, right))
        values = values[:, :: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
        return values.swapaxes(1, 2) if transpose else values

    return replace(
        raster,
        read_stored=read_oriented,
        shape=(width, height) if transpose else raster.shape,
        geometry=raster.geometry.swap_axes() if transpose else raster.geometry,
    )
