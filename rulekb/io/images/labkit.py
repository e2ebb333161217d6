"""Converting Labkit's labelings, which list the pixels of each label, to shapes."""

from pathlib import Path
from typing import Any

import numpy as np

from rulekb.io.images.shapes import Shape, ShapeFile, merge_pixels


def parse_labkit(document: dict[str, Any], path: Path) -> ShapeFile:
    """Parse the `document` of the file `path` into a shape for each label and plane.

    The axes are x and y, followed by the section, the time point or both. A pixel with several
    labels gets the first.
    """
    origin = np.array(document["interval"]["min"])
    width, height, *_ = (document["interval"]["max"] - origin + 1).tolist()
    shapes = []
    for label_index, (name, coordinates) in enumerate(document["labels"].items()):
        pixels = np.reshape(coordinates, (len(coordinates), len(origin))) - origin
        for position in np.unique(pixels[:, 2:], axis=0).tolist():
            xs, ys = pixels[(pixels[:, 2:] == position).all(1), :2].T
            shapes.append(
                Shape(
                    merge_pixels(xs, ys),
                    name,
                    is_exact_name=True,
                    plane=tuple(position) if len(position) == 2 else (-1, -1),
                    page_index=position[0] if len(position) == 1 else -1,
                    z_order=-label_index,
                    is_instance=False,
                )
            )
    return ShapeFile(path, "pixels", shapes, image_shape=(height, width))
