"""Rasterising shapes window by window. A pixel belongs to a shape that contains its centre."""

from collections.abc import Sequence

import numpy as np
import shapely
from rusterize import rusterize

from rulekb.io.images.raster import WindowReader
from rulekb.io.images.shapes import Shape
from rulekb.model.pixels import Array, Window

_EDGE_OFFSET = 1e-6, 0.618e-6
"""Moves edges off the pixel centres, where rounding would decide differently in each window."""
_MAX_SLIVER_LENGTH = 2048
"""A longer shape is assumed to contain the centre of some pixel."""


def rasterise_shapes(shapes: Sequence[Shape], values: Array, background: int = 0) -> WindowReader:
    """Create a reader of (1, height, width): the value of each pixel's shape, or `background`.

    `shapes` are in pixel coordinates, and `values` has an entry for each. Where shapes overlap,
    a named shape wins over an unnamed one, then the higher `z_order`, and then the smaller area.
    """
    geometries = np.array([shape.geometry for shape in shapes], object)
    z_orders = [shape.z_order for shape in shapes]
    is_named = [bool(shape.name) for shape in shapes]
    order = np.lexsort((-shapely.area(geometries), z_orders, is_named))
    geometries, values = geometries[order], values[order]
    while (shapely.get_type_id(geometries) >= shapely.GeometryType.MULTIPOINT).any():
        geometries, parent_indices = shapely.get_parts(geometries, return_index=True)
        values = values[parent_indices]
    is_nonempty = ~shapely.is_empty(geometries)
    polygons, values = _convert_to_polygons(geometries[is_nonempty]), values[is_nonempty]
    tree = shapely.STRtree(polygons)
    encoded = _encode_wkb(polygons)

    def read(window: Window) -> Array:
        box = shapely.box(window.left, window.top, window.right, window.bottom)
        indices = np.sort(tree.query(box))
        return _burn_polygons(encoded[indices], values[indices], window, background)

    return read


def _convert_to_polygons(geometries: Array) -> Array:
    """Widen lines to one pixel; replace a point, or a shape with no pixel centre, by its pixel."""
    is_line = shapely.get_dimensions(geometries) == 1
    xs, ys = np.floor(shapely.get_coordinates(shapely.point_on_surface(geometries))).T
    geometries[is_line] = shapely.buffer(geometries[is_line], 0.5)
    for index in np.flatnonzero(~shapely.contains_xy(geometries, xs + 0.5, ys + 0.5)):
        if _misses_all_centres(geometries[index]):
            geometries[index] = shapely.box(xs[index], ys[index], xs[index] + 1, ys[index] + 1)
    return geometries


def _misses_all_centres(geometry: shapely.Geometry) -> bool:
    left, top, right, bottom = np.floor(geometry.bounds).astype(int).tolist()
    window = Window(top, left, bottom + 1, right + 1)
    return max(window.shape) < _MAX_SLIVER_LENGTH and not (
        geometry.area
        and _burn_polygons(_encode_wkb(np.array([geometry])), np.ones(1, np.uint8), window).any()
    )


def _encode_wkb(polygons: Array) -> Array:
    shifted = shapely.transform(polygons, lambda points: points + _EDGE_OFFSET)
    return np.asarray(shapely.to_wkb(shifted))


def _burn_polygons(encoded: Array, values: Array, window: Window, background: int = 0) -> Array:
    if not len(values):
        return np.full((1, *window.shape), background, values.dtype)
    pixels: Array = rusterize(
        list(encoded),
        out_shape=window.shape,
        extent=(window.left, window.top, window.right, window.bottom),
        burn=values,
        background=background,
        encoding="numpy",
        dtype=values.dtype.name,
    )
    return pixels[:, ::-1]  # In rusterize, y runs upwards.
