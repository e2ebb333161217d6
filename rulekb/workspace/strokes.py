"""Brush strokes, and their conversion from paths and masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from rulekb.model import ClassDefinition
from rulekb.model.pixels import Array, Window
from rulekb.workspace.pages import ImageSection, Page


@dataclass(frozen=True, eq=False)
class Stroke:
    """The pixels of `page` where the boolean `mask`, which covers `window`, is true.

    If `class_definition` is None, the stroke erases.
    """

    page: Page
    window: Window
    mask: Array
    class_definition: ClassDefinition | None


def rasterize_path(points: Sequence[tuple[int, int]], brush_size: int, window: Window) -> Array:
    """Return the boolean mask of the pixels in `window` that a round brush covers.

    The brush has a diameter of `brush_size` pixels, and moves through the (x, y) `points`.
    """
    image = Image.new("1", window.shape[::-1])
    path = [(x - window.left, y - window.top) for x, y in points]
    draw = ImageDraw.Draw(image)
    draw.line(path, 1, brush_size)
    draw.point(path, 1)
    for point in path if brush_size > 2 else ():
        draw.circle(point, (brush_size - 1) // 2, 1)
    return np.array(image.convert("L")) > 0


def diff_masks(
    old_mask: Array, new_mask: Array, classes: Sequence[ClassDefinition], section: ImageSection
) -> list[Stroke]:
    """Return the strokes that turn `old_mask` into `new_mask`, one for each changed code.

    Both masks cover the window of `section`. Code 0 is unpainted, code k is `classes[k - 1]`, and
    higher codes are ignored.
    """
    changed, strokes = old_mask != new_mask, []
    for code in np.unique(new_mask[changed & (new_mask <= len(classes))]):
        mask = changed & (new_mask == code)
        rows = (section.window.top + np.flatnonzero(mask.any(1))).tolist()
        columns = (section.window.left + np.flatnonzero(mask.any(0))).tolist()
        bounds = Window(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1)
        cropped_mask = mask[bounds.slices_within(section.window)].copy()
        strokes.append(Stroke(section.page, bounds, cropped_mask, (None, *classes)[code]))
    return strokes
