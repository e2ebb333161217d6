"""Converting ImageJ's regions of interest (ROIs) to shapes."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ImagejRoi
from tifffile import TiffFile

from rulekb.io.images.shapes import ARC_SEGMENTS, Shape, ShapeFile, connect_points
from rulekb.io.images.signatures import detect_format
from rulekb.model.pixels import Array

_GENERATED_NAME = re.compile(r"\d{3,}([-_]\d+)+|[\da-f]{8}(-[\da-f]{4,}){4}")
"""ImageJ names an unnamed ROI after its position, and roifile gives it a UUID."""
_NAME_WITH_POSITION = re.compile(r"(\d{4,6})-\d{4,6}-\d{4,6}")
"""In a stack, the generated name starts with the number of the page."""
_DECORATION_NAMES = ("|SB|", "|CB|")
"""The names of the parts of a scale bar and of a calibration bar."""
_MIN_NUMBERED_OBJECTS = 13
"""Fewer ROIs with a different number each as their name could just as well be classes."""
_MIN_SPLINE_POINTS = 100
_MAX_SPLINE_POINTS = 100_000
_POINTS_PER_SEGMENT = (1, 1, 2, 3, 0)
"""By Java's segment type: move, line, quadratic curve, cubic curve and close."""


def read_overlay(path: Path) -> ShapeFile:
    """Read the ROIs in the overlay of the TIFF `path`. There are none if it has no overlay."""
    with TiffFile(path) as tiff:
        overlay = (tiff.imagej_metadata or {}).get("Overlays", [])
    contents = [overlay] if isinstance(overlay, bytes) else overlay
    return parse_rois([(content, "") for content in contents], path)


def count_channels(path: Path | None) -> int:
    """Return the number of channels that ImageJ shows for the image `path`. RGB is one."""
    if path is None or detect_format(path) != "TIFF":
        return 1
    with TiffFile(path) as tiff:
        series = tiff.series[0]
        return series.shape[series.axes.index("C")] if "C" in series.axes else 1


def parse_rois(entries: Iterable[tuple[bytes, str]], path: Path) -> ShapeFile:
    """Parse the `entries` of the file `path`: each is an encoded ROI and its default name."""
    rois = [(ImagejRoi.frombytes(content), default_name) for content, default_name in entries]
    names = [roi.name or default_name for roi, default_name in rois]
    if len({name for name in names if name.isdigit()}) == len(names) >= _MIN_NUMBERED_OBJECTS:
        names = [""] * len(names)
    shapes = [
        shape
        for (roi, _), name in zip(rois, names, strict=True)
        for shape in _convert_roi(roi, name, path)
    ]
    return ShapeFile(path, "pixels", shapes, allows_unnamed=True)


def _convert_roi(roi: ImagejRoi, name: str, path: Path) -> list[Shape]:
    is_decoration = roi.subtype.name in ("TEXT", "IMAGE", "ARROW") or name in _DECORATION_NAMES
    if is_decoration or roi.roitype.name == "NOROI":
        return []
    plane = roi.z_position - 1, roi.t_position - 1
    position = roi.position
    if not (position or roi.c_position or roi.z_position or roi.t_position):
        position = int(match[1]) if (match := _NAME_WITH_POSITION.match(name)) else 0
    if not name or _GENERATED_NAME.fullmatch(name):
        name = str(roi.group or "")
    if roi.roitype.name != "POINT" or roi.multi_coordinates is not None:
        return [Shape(_build_geometry(roi), name, plane=plane, page_index=position - 1)]
    # Each point of a multi-point ROI may have a page and a counter, which is a class, of its own.
    points = shapely.points(_get_pixel_centres(roi))
    if roi.counters is None or roi.counter_positions is None:
        return [Shape(point, name, plane=plane, page_index=position - 1) for point in points]
    prefix = "" if name == path.stem else name
    has_classes = len(set(roi.counters)) > 1 if prefix else bool(roi.counters.any())
    return [
        Shape(
            point,
            f"{prefix} {counter}".lstrip() if has_classes else name,
            is_exact_name=has_classes,
            plane=(-1, -1) if point_position else plane,
            page_index=int(point_position or position) - 1,
            index_counts_channels=bool(point_position),
        )
        for point, counter, point_position in zip(
            points, roi.counters, roi.counter_positions, strict=True
        )
    ]


def _build_geometry(roi: ImagejRoi) -> Any:
    if roi.multi_coordinates is not None:
        shell, *holes = _parse_composite_path(roi.multi_coordinates.tolist())
        return shapely.make_valid(shapely.Polygon(shell, holes))  # Applies the even-odd rule.
    if roi.roitype.name in ("RECT", "OVAL"):
        return _build_rectangle_or_oval(roi)
    if roi.roitype.name in ("POLYGON", "FREEHAND", "TRACED"):
        return connect_points(_get_vertices(roi, closed=True), closed=True)
    line = connect_points(_get_pixel_centres(roi), closed=False)
    width = roi.float_stroke_width or roi.stroke_width
    return line.buffer(width / 2, cap_style="flat") if width > 1 else line


def _get_pixel_centres(roi: ImagejRoi) -> Array:
    """ImageJ measures lines and points from the centre of a pixel, but areas from its corner."""
    return _get_vertices(roi, closed=False) + 0.5


def _get_vertices(roi: ImagejRoi, closed: bool) -> Array:
    """Return the (n, 2) vertices of `roi`. A spline-fitted ROI stores only its control points.

    ImageJ's spline is cubic, and its parameter grows by the square root of each chord's length.
    """
    points = np.array(roi.coordinates(), float)
    if not roi.options & ROI_OPTIONS.SPLINE_FIT or len(points) < 3:
        return points
    from scipy.interpolate import CubicSpline

    nodes = np.vstack([points, points[:1]]) if closed else points
    chords = np.hypot(*np.diff(nodes, axis=0).T)
    knots = np.cumsum([0, *np.sqrt(chords).clip(0.001)])
    spline = CubicSpline(knots, nodes, bc_type="periodic" if closed else "natural")
    point_count = np.clip(int(chords.sum() / 2), _MIN_SPLINE_POINTS, _MAX_SPLINE_POINTS)
    return np.asarray(spline(np.linspace(0, knots[-1], point_count)))


def _build_rectangle_or_oval(roi: ImagejRoi) -> Any:
    left, top, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    if roi.widthd:  # ImageJ fills subpixel bounds as whole pixels.
        left, top = int(roi.xd), int(roi.yd)
        width, height = math.ceil(roi.widthd), math.ceil(roi.heightd)
    arc_size = math.inf if roi.roitype.name == "OVAL" else roi.rounded_rect_arc_size
    size = np.array([width, height])
    arc_sizes = np.minimum(arc_size, size)
    # Each corner is a quarter of an ellipse, which has no extent in a plain rectangle.
    angles = np.linspace(0, 2 * np.pi, 4 * ARC_SEGMENTS, endpoint=False) + np.pi / 4 / ARC_SEGMENTS
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    offsets = directions * arc_sizes + np.sign(directions) * (size - arc_sizes)
    return shapely.LineString(np.add([left, top], (size + offsets) / 2)).convex_hull


def _parse_composite_path(path: list[float]) -> list[list[Array]]:
    """Return the rings of a Java `path`, in which each segment type is followed by its points."""
    from scipy.interpolate import BPoly

    rings: list[list[Array]] = []
    numbers = iter(path)
    for segment_type in map(int, numbers):
        point_count = _POINTS_PER_SEGMENT[segment_type]
        points = [np.array([next(numbers), next(numbers)]) for _ in range(point_count)]
        if segment_type == 0:
            rings.append([])
        if point_count > 1:
            curve = BPoly(np.array([rings[-1][-1], *points])[:, None], [0, 1])
            points = list(curve(np.linspace(0, 1, ARC_SEGMENTS + 1)[1:]))
        rings[-1] += points
    return [ring for ring in rings if len(ring) > 2]
