"""Finding the info bar that a microscope has drawn over the last rows of an image."""

import numpy as np

from rulekb.io.images.raster import Raster
from rulekb.model.pixels import Window

_BORDER_SHARE = 0.9
"""This share of a bar's first row has one value. The bar may leave a margin at each side."""
_EDGE_SHARE = 0.25
"""This share of that row differs from the row above, even if much of the specimen is saturated."""
_BACKGROUND_SHARE = 0.5
"""This share of the rows from there down has one value, which noise rules out for a specimen."""


def find_info_bar(raster: Raster) -> int | None:
    """Return the first row of an info bar in the last quarter of `raster`, if there is one.

    A bar starts with a uniform row that differs from the row above, and has text on a uniform
    background. A saturated part of the specimen has neither such an edge nor text.
    """
    height, width = raster.shape
    top = height * 3 // 4
    rows = raster.read_raw(Window(top, 0, height, width)).values[0]
    is_uniform = (rows == np.median(rows, axis=1, keepdims=True)).mean(1) >= _BORDER_SHARE
    is_edge = (rows[1:] != rows[:-1]).mean(1) > _EDGE_SHARE
    for start in np.flatnonzero(is_uniform[1:] & is_edge) + 1:
        bar = rows[start:]
        if len(bar) >= height / 50 and _BACKGROUND_SHARE <= (bar == np.median(bar)).mean() < 1:
            return top + int(start)
    return None
