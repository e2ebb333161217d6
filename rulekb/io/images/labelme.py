"""Converting LabelMe's JSON files to shapes."""

import re
from base64 import b64decode
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from rulekb.io.images.shapes import ARC_SEGMENTS, Shape, ShapeFile, connect_points, merge_pixels


def parse_labelme(document: dict[str, Any], path: Path) -> ShapeFile:
    """Parse the `document` of the file `path`. A later shape covers an earlier one."""
    shapes = []
    for index, entry in enumerate(document["shapes"]):
        name = str(entry.get("label") or "")
        # Before LabelMe had `group_id`, the parts of an object shared a label such as `car-1`.
        group_id = entry.get("group_id", name if re.search(r"-\d+$", name) else None)
        shapes.append(Shape(_build_geometry(entry), name, group_id=group_id, z_order=index))
    height, width = document.get("imageHeight"), document.get("imageWidth")
    return ShapeFile(
        path, "pixels", shapes, image_shape=(height, width) if height and width else None
    )


def _build_geometry(entry: dict[str, Any]) -> Any:
    points = np.array(entry["points"], float)
    shape_type = entry.get("shape_type")
    if shape_type == "mask":  # A bitmap of the bounding box.
        ys, xs = np.nonzero(np.array(Image.open(BytesIO(b64decode(entry["mask"]))).convert("L")))
        return merge_pixels(xs + int(points[0, 0]), ys + int(points[0, 1]))
    if shape_type == "rectangle":
        return shapely.box(*points.min(0), *points.max(0))
    if shape_type == "circle":
        radius = np.hypot(*(points[1] - points[0]))
        return shapely.Point(points[0]).buffer(radius, quad_segs=ARC_SEGMENTS)
    if shape_type in ("point", "points"):
        return shapely.MultiPoint(points)
    return connect_points(points, closed=shape_type not in ("line", "linestrip"))
