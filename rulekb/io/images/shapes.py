"""Vector annotations, independent of the file format that they were read from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from rulekb.io.images.raster import Raster
from rulekb.model.pixels import Array

ARC_SEGMENTS = 64
"""The number of straight segments that approximate a quarter circle or a Bézier curve."""


class Shape(NamedTuple):
    """An annotation.

    Attributes:
        geometry: A Shapely geometry.
        name: The name of its class, or an empty string.
        is_exact_name: Whether a number at the end of `name` is certainly not an instance counter.
        plane: The indices of its section and time point, from 0; -1 matches any.
        page_index: The index of its page, from 0; -1 matches any.
        group_id: Shapes with the same `name` and the same `group_id` are parts of one object.
            With None, the shape is a whole object.
        z_order: Where shapes overlap, the one with the highest `z_order` wins.
        is_instance: If False, the shape may cover any number of objects.
        index_counts_channels: Whether `page_index` counts each channel as a page.
    """

    geometry: Any
    name: str
    is_exact_name: bool = False
    plane: tuple[int, int] = (-1, -1)
    page_index: int = -1
    group_id: int | str | None = None
    z_order: int = 0
    is_instance: bool = True
    index_counts_channels: bool = False


@dataclass(frozen=True, eq=False)
class ShapeFile:
    """The shapes of one file.

    Attributes:
        coordinate_space: `unspecified` is for GeoJSON without a CRS, which may be in pixels or on
            the map.
        image_shape: The height and width of the annotated image, if the file states them.
        image_name: The annotated image, if the shapes were selected from a file for many images.
        allows_unnamed: Whether shapes without a name may be the objects of a single class.
        messages: Explanations for the user of how the file was read.
    """

    path: Path
    coordinate_space: Literal["pixels", "map", "unspecified"]
    shapes: list[Shape]
    crs: str | None = None
    image_shape: tuple[int, int] | None = None
    image_name: str | None = None
    allows_unnamed: bool = False
    messages: tuple[str, ...] = ()

    def select_image(self, page: Raster) -> "ShapeFile | None":
        """Return the shapes for the image of `page`: all of them, unlike in a `CocoFile`."""
        return self


def connect_points(points: Array, closed: bool) -> Any:
    """Return the polygon or line through (n, 2) `points`, or a simpler geometry for too few."""
    if closed and len(points) > 2:
        return shapely.Polygon(points)
    return shapely.LineString(points) if len(points) > 1 else shapely.MultiPoint(points)


def merge_pixels(xs: Array, ys: Array) -> Any:
    """Return a geometry that covers the pixels at `xs` and `ys`, with a rectangle for each run."""
    ys, xs = np.unique([ys, xs], axis=1)
    is_start = (np.diff(xs, prepend=np.inf) != 1) | (np.diff(ys, prepend=np.inf) != 0)
    rights = xs[np.roll(is_start, -1)] + 1
    return shapely.MultiPolygon(
        list(shapely.box(xs[is_start], ys[is_start], rights, ys[is_start] + 1))
    )
