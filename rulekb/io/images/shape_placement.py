"""Converting shapes to the pixel coordinates of an image, and assigning them to its pages."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely

from rulekb.errors import RulekbError
from rulekb.io.images.imagej_rois import count_channels
from rulekb.io.images.raster import Raster
from rulekb.io.images.shapes import Shape, ShapeFile
from rulekb.io.images.sidecars import get_georeferenced_crs
from rulekb.model.pixels import Array

_MAX_COORDINATE = 1e12


def project_shapes(shape_file: ShapeFile, page: Raster) -> list[Shape]:
    """Return the shapes that touch the area of `page`, in its pixel coordinates.

    The shapes may belong to any page of the image. If the file's coordinates are ambiguous, the
    interpretation that puts the most vertices on the image is used.
    """
    if shape_file.image_shape and shape_file.image_shape != page.shape:
        height, width = shape_file.image_shape
        raise RulekbError(
            f"was drawn on {width}×{height} pixels, but its image {page.name} is {page.size_text}",
            shape_file.path,
        )
    geometries = np.array([shape.geometry for shape in shape_file.shapes], object)
    points, shape_indices = shapely.get_coordinates(geometries, return_index=True)
    if not (np.abs(points) < _MAX_COORDINATE).all():
        raise RulekbError(
            f"has a coordinate that is not a number below {_MAX_COORDINATE:g}", shape_file.path
        )
    if not len(points):
        return []
    size = np.array(page.shape[::-1])
    points = max(
        _iter_interpretations(shape_file, page, points),
        key=lambda pixels: np.count_nonzero((np.abs(pixels - size / 2) < size / 2 + 1).all(1)),
    )
    is_invalid = ~(np.abs(points).max(1) < _MAX_COORDINATE)
    projected = shapely.transform(geometries, lambda _: np.where(is_invalid[:, None], 0, points))
    projected[shape_indices[is_invalid]] = None
    visible = np.flatnonzero(shapely.intersects(shapely.box(0, 0, *(size - 1e-6)), projected))
    return [shape_file.shapes[index]._replace(geometry=projected[index]) for index in visible]


def filter_by_page(shapes: Sequence[Shape], page: Raster) -> list[Shape]:
    """Return the `shapes` whose page index and plane match `page`."""
    # In an image of one page, ImageJ's position counts the channels.
    indices = (-1, page.page_index) if page.sibling_pages else range(-1, page.samples_per_pixel)
    z, t = page.plane
    if any(shape.index_counts_channels for shape in shapes):
        channel_count = count_channels(page.path)
        shapes = [
            shape._replace(page_index=shape.page_index // channel_count)
            if shape.index_counts_channels
            else shape
            for shape in shapes
        ]
    return [
        shape
        for shape in shapes
        if shape.page_index in indices and shape.plane[0] in (-1, z) and shape.plane[1] in (-1, t)
    ]


def build_no_overlap_error(shape_file: ShapeFile, page: Raster) -> RulekbError:
    """Return the error for a `shape_file` that has no shape on the image of `page`."""
    geometries = [shape.geometry for shape in shape_file.shapes]
    if not len(shapely.get_coordinates(geometries)):
        return RulekbError("contains no shapes", shape_file.path)
    message = f"its shapes all lie outside the image {page.path or page.name}"
    if project_shapes(shape_file, page):
        return RulekbError(f"{message}, on pages that it does not have", shape_file.path)
    left, top, right, bottom = shapely.total_bounds(geometries)
    return RulekbError(
        f"{message} ({page.size_text} pixels): their x runs from {left:.7g} to {right:.7g} "
        f"and y from {top:.7g} to {bottom:.7g}",
        shape_file.path,
    )


def _iter_interpretations(shape_file: ShapeFile, page: Raster, points: Array) -> Iterator[Array]:
    """Yield the (n, 2) `points` in pixels for each possible interpretation, likeliest first."""
    transform = page.geometry.transform
    is_unspecified = shape_file.coordinate_space == "unspecified"
    fits_wgs84 = is_unspecified and bool((np.abs(points) <= [180.001, 90.001]).all())
    # Pixel coordinates are usually multiples of 0.5.
    looks_like_degrees = fits_wgs84 and (points % 0.5).any()
    if shape_file.coordinate_space == "pixels" or transform is None:
        spans_under_a_pixel = len(points) > 1 and np.ptp(points, axis=0).max() < 1
        if shape_file.crs or (looks_like_degrees and spans_under_a_pixel):
            raise RulekbError(
                f"has map coordinates, but its image {page.name} is not georeferenced",
                shape_file.path,
            )
        # A GIS displays an image without georeferencing below the x axis.
        flips_y = shape_file.coordinate_space == "map" and points[:, 1].mean() < 0
        yield points * [1, -1 if flips_y else 1]
        return
    map_to_pixels = np.linalg.pinv(np.reshape(transform, (2, 3))[:, :2]).T
    origin = np.array(transform[2::3])
    crs = get_georeferenced_crs(page) if fits_wgs84 or not is_unspecified else None
    map_points = _reproject_points(points, shape_file, crs) if crs else points
    yield (map_points - origin) @ map_to_pixels
    if crs and crs.is_geographic:  # The image's longitudes may run beyond 180°.
        centre_longitude = origin[0] + transform[0] * page.shape[1] / 2
        map_points[:, 0] -= 360 * np.round((map_points[:, 0] - centre_longitude) / 360)
        yield (map_points - origin) @ map_to_pixels
    if is_unspecified and not looks_like_degrees:
        yield points


def _reproject_points(points: Array, shape_file: ShapeFile, target_crs: Any) -> Array:
    """Convert `points` to `target_crs`; those outside its domain become NaN."""
    import rasterio.warp

    def reproject_chunk(chunk: Array) -> Array:
        """One invalid point fails the whole call, so a failing chunk is bisected."""
        try:
            return np.column_stack(rasterio.warp.transform(source_crs, target_crs, *chunk.T))
        except Exception:  # GDAL's errors have no public base class.
            halves = map(reproject_chunk, np.array_split(chunk, 2))
            return np.vstack(list(halves)) if len(chunk) > 1 else chunk * np.nan

    if shape_file.coordinate_space == "map" and not shape_file.crs:
        raise RulekbError(
            "is in an unknown CRS: it states none. A Shapefile requires its .prj file",
            shape_file.path,
        )
    with rasterio.Env():  # Keeps GDAL's messages off standard error.
        try:
            source_crs = rasterio.CRS.from_user_input(shape_file.crs or "EPSG:4326")
        except ValueError as error:
            raise RulekbError(f"is in an unknown CRS: {shape_file.crs}", shape_file.path) from error
        return np.nan_to_num(reproject_chunk(points), nan=np.nan, posinf=np.nan, neginf=np.nan)
