"""Tracing the outlines of regions, and converting them to longitude and latitude."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.images.geometry import EARTH_RADIUS
from rulekb.io.images.raster import Raster
from rulekb.io.images.sidecars import get_georeferenced_crs
from rulekb.model.pixels import Array
from rulekb.regions.components import Regions

Polygon = list[Array]
"""The shell and then the holes, each a closed ring of (vertices, 2) with x and y."""

_MAX_EDGE_PIXELS = 256
"""A straight edge on the map is a curve on the globe, so longer edges are subdivided."""


def trace_outlines(regions: Regions, numbers: Sequence[int]) -> list[Polygon]:
    """Return the polygon, in pixel coordinates, of each region in `numbers`.

    The polygons are valid: no ring touches itself. Shells run clockwise on screen.

    Each run of pixels has two vertical edges: the left one points up and the right one down. Along
    a horizontal grid line, the heads and tails of a region's edges come in pairs from left to
    right. Joining each pair gives every edge its successor, and the cycles are the rings.
    """
    runs = np.flatnonzero(np.isin(regions.run_regions, numbers))
    if not len(runs):
        return []
    rows, lefts = np.divmod(regions.run_starts[runs], regions.shape[1])
    xs = np.column_stack([lefts, lefts + regions.run_lengths[runs]]).ravel()
    edge_regions = np.repeat(regions.run_regions[runs], 2)
    points_down = np.tile([0, 1], len(runs))
    head_ys = np.repeat(rows, 2) + points_down
    tail_ys = head_ys + 1 - 2 * points_down

    # Where a region meets itself at a corner, the left edge sorts first, which joins the pixels.
    grid_lines = np.tile(edge_regions, 2) * np.int64(regions.shape[0] + 1)
    grid_lines += np.append(head_ys, tail_ys)
    pairs = np.lexsort((np.tile(2 * xs + points_down, 2), grid_lines)).reshape(-1, 2)
    successors = np.empty(len(xs), np.int64)
    successors[pairs.min(1)] = pairs.max(1) - len(xs)

    path, ring_ends = _find_cycles(successors.tolist())
    is_turn = xs[successors[path]] != xs[path]
    edges = path[is_turn]
    corners = np.column_stack([xs[edges], head_ys[edges], xs[successors[edges]], head_ys[edges]])
    rings = np.split(corners.reshape(-1, 2), 2 * np.cumsum(is_turn)[ring_ends[:-1] - 1])
    polygons: dict[int, Polygon] = {number: [] for number in numbers}
    for number, ring in zip(edge_regions[path[ring_ends - 1]].tolist(), rings, strict=True):
        polygons[number].append(np.concatenate([ring, ring[:1]]))
    return [polygons[number] for number in numbers]


def _find_cycles(successors: list[int]) -> tuple[Array, Array]:
    """Return the edges in ring order, and the index at which each ring ends.

    A region's first edge lies on its shell, so the shell comes before the holes.
    """
    path: list[int] = []
    ring_ends = []
    for edge in range(len(successors)):
        if successors[edge] >= 0:
            while successors[edge] >= 0:
                path.append(edge)
                successors[edge], edge = -1, successors[edge]
            ring_ends.append(len(path))
    return np.array(path), np.array(ring_ends)


def georeference_polygons(polygons: list[Polygon], raster: Raster) -> list[list[Polygon]]:
    """Convert `polygons` from the pixels of `raster` to WGS 84, each as a list of its parts.

    A polygon has several parts if it crosses the antimeridian. Without a transform the coordinates
    stay in pixels, and without a CRS they are those of the local grid.
    """
    if raster.geometry.transform is None or not polygons:
        return [[polygon] for polygon in polygons]
    rings = [_subdivide_ring(ring) for polygon in polygons for ring in polygon]
    ring_ends = np.cumsum([len(ring) for ring in rings])[:-1]
    a, b, c, d, e, f = raster.geometry.transform
    columns, rows = np.concatenate(rings).T
    map_points = np.column_stack([a * columns + b * rows + c, d * columns + e * rows + f])
    direction = -1 if a * e - b * d < 0 else 1  # Shells must run anticlockwise on the map.

    def group_into_polygons(points: Array) -> list[Polygon]:
        point_rings = iter(np.split(points, ring_ends))
        return [[next(point_rings)[::direction] for _ in polygon] for polygon in polygons]

    map_polygons = group_into_polygons(map_points)
    if not (crs := get_georeferenced_crs(raster)):
        return [[polygon] for polygon in map_polygons]
    wgs84_polygons = group_into_polygons(_convert_to_wgs84(map_points, crs, raster.name))
    return [
        _split_at_antimeridian(on_map, crs) if _crosses_antimeridian(wgs84[0], crs) else [wgs84]
        for on_map, wgs84 in zip(map_polygons, wgs84_polygons, strict=True)
    ]


def build_geojson_geometry(polygons: list[Polygon]) -> dict[str, Any]:
    """Return a GeoJSON `Polygon` for one of `polygons`, or a `MultiPolygon` for several."""
    coordinates = [[ring.tolist() for ring in polygon] for polygon in polygons]
    if len(coordinates) == 1:
        return {"type": "Polygon", "coordinates": coordinates[0]}
    return {"type": "MultiPolygon", "coordinates": coordinates}


def _subdivide_ring(ring: Array) -> Array:
    distances = np.append(0, np.abs(np.diff(ring, axis=0)).sum(1).cumsum())
    if np.diff(distances).max() <= _MAX_EDGE_PIXELS:
        return ring
    stops = np.union1d(distances, np.arange(0, distances[-1], _MAX_EDGE_PIXELS))
    return np.column_stack([np.interp(stops, distances, coordinates) for coordinates in ring.T])


def _convert_to_wgs84(points: Array, crs: Any, image_name: str) -> Array:
    from rasterio.warp import transform

    try:
        points = np.column_stack(transform(crs, "EPSG:4326", *points.T))
    except Exception:  # GDAL's errors have no public base class.
        points = np.array([np.inf])
    if not np.isfinite(points).all():
        raise RulekbError(
            "has coordinates with no longitude and latitude; specify `pixel_coordinates=True`",
            image_name,
        )
    return points.round(9)


def _crosses_antimeridian(shell: Array, crs: Any) -> bool:
    longitudes = shell[:, 0]
    wraps_around = crs.is_projected and np.abs(np.diff(longitudes)).max() > 180
    return bool(wraps_around or np.abs(longitudes).max() > 180)


def _split_at_antimeridian(polygon: Polygon, crs: Any) -> list[Polygon]:
    """Return the parts of `polygon` in WGS 84 with anticlockwise shells, as RFC 7946 requires."""
    import shapely
    from rasterio.warp import transform_geom

    if crs.is_geographic:  # GDAL splits only geometries that it reprojects.
        longitude = (polygon[0][:, 0].min() + polygon[0][:, 0].max()) / 2
        polygon = [(ring - [longitude, 0]) * EARTH_RADIUS * np.pi / 180 for ring in polygon]
        crs = f"+proj=eqc +lon_0={longitude} +datum=WGS84"
    split = transform_geom(crs, "EPSG:4326", build_geojson_geometry([polygon]), precision=9)
    return [
        [np.array(ring.coords) for ring in shapely.get_rings(piece)]
        for piece in shapely.get_parts(shapely.orient_polygons(shapely.geometry.shape(split)))
    ]
