"""Converting the annotations of a COCO file, which covers many images, to shapes."""

from collections import defaultdict
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from rulekb.errors import RulekbError
from rulekb.io.images.decoding import translate_decode_errors
from rulekb.io.images.discovery import get_full_stem
from rulekb.io.images.raster import Raster
from rulekb.io.images.shapes import Shape, ShapeFile, connect_points


class CocoFile:
    """An index of the `document` of the file `path`. Annotations are decoded on demand."""

    def __init__(self, document: dict[str, Any], path: Path) -> None:
        self.path = path
        self._class_names = {entry["id"]: str(entry["name"]) for entry in document["categories"]}
        self._images_by_stem = defaultdict(list)
        for image in document["images"]:
            self._images_by_stem[get_full_stem(_get_image_path(image))].append(image)
        self._annotations_by_image = defaultdict(list)
        for annotation in document["annotations"]:
            if "segments_info" in annotation:
                raise RulekbError("is a panoptic COCO file; export COCO instances instead", path)
            self._annotations_by_image[annotation["image_id"]].append(annotation)

    def select_image(self, page: Raster) -> ShapeFile | None:
        """Return the shapes for the image of `page`, or None if the file does not list it."""
        if (image := self._find_image(page)) is None:
            return None
        annotations = self._annotations_by_image[image["id"]]
        with translate_decode_errors(self.path):
            shapes = [self._build_shape(annotation, page) for annotation in annotations]
        box_message = f"Annotations without a segmentation label their whole box in {self.path}."
        return ShapeFile(
            self.path,
            "pixels",
            shapes,
            image_shape=(image["height"], image["width"]) if image.get("height") else None,
            image_name=image["file_name"],
            messages=tuple({box_message for entry in annotations if not entry.get("segmentation")}),
        )

    def _find_image(self, page: Raster) -> dict[str, Any] | None:
        """Return the entry with the stem of `page` whose path has the longest ending in common."""
        if page.path is None:
            raise RulekbError(
                "identifies images by file name, so it cannot label arrays", self.path
            )
        path = page.path.absolute()
        images_by_score = defaultdict(list)
        for image in self._images_by_stem[get_full_stem(path)]:
            listed = _get_image_path(image)
            matches = map(eq, reversed(listed.parent.parts), reversed(path.parent.parts))
            depth = sum(takewhile(bool, matches))
            # `train/1.png` is not `test/1.png` if both exist.
            sibling = path.parent.parent / listed.parent.name / path.name
            if depth or not (listed.parent.name and sibling.exists()):
                images_by_score[depth, listed.name == path.name].append(image)
        best_images = images_by_score[max(images_by_score)] if images_by_score else []
        if len(best_images) > 1:
            names = " and ".join(image["file_name"] for image in best_images[:2])
            raise RulekbError(f"lists both {names}, and either could be {page.path}", self.path)
        return next(iter(best_images), None)

    def _build_shape(self, annotation: dict[str, Any], page: Raster) -> Shape:
        location = f"annotation {annotation.get('id')}"
        if (name := self._class_names.get(annotation["category_id"])) is None:
            message = f"has the category_id {annotation['category_id']!r}, which is not defined"
            raise RulekbError(message, self.path, location)
        segmentation = annotation.get("segmentation")
        if not segmentation:
            left, top, width, height = annotation["bbox"]
            geometry = shapely.box(left, top, left + width, top + height)
        elif isinstance(segmentation, list):
            geometry = shapely.GeometryCollection(
                [connect_points(np.reshape(ring, (-1, 2)), closed=True) for ring in segmentation]
            )
        else:
            counts = segmentation["counts"]
            counts = _decompress_counts(counts) if isinstance(counts, str) else counts
            height, width = segmentation["size"]
            if (height, width) != page.shape or sum(counts) != height * width or min(counts) < 0:
                message = f"its run lengths do not fit the {page.size_text} pixels of {page.name}"
                raise RulekbError(message, self.path, location)
            geometry = _convert_runs(counts, height)
        return Shape(geometry, name, is_exact_name=True, is_instance=not annotation.get("iscrowd"))


def _get_image_path(image: dict[str, Any]) -> Path:
    return Path(image["file_name"].replace("\\", "/"))


def _decompress_counts(text: str) -> list[int]:
    """Decode run lengths from signed variable-length integers.

    A character holds 48 plus 5 data bits, least significant first, and a continuation bit. From
    the fourth on, each integer is the difference from the run length two before it.
    """
    counts: list[int] = []
    value = bit_count = 0
    for character in text:
        has_continuation, bits = divmod(ord(character) - 48, 32)
        value += bits << bit_count
        bit_count += 5
        if not has_continuation:
            signed_value = value - (1 << bit_count) if bits >= 16 else value
            counts.append(signed_value + (counts[-2] if len(counts) > 2 else 0))
            value = bit_count = 0
    return counts


def _convert_runs(counts: list[int], height: int) -> Any:
    """Return rectangles for `counts`, which alternate between outside and inside by column."""
    run_ends = np.cumsum(counts)
    edges = np.union1d(run_ends, np.arange(0, run_ends[-1], height))
    is_inside = np.searchsorted(run_ends, edges[:-1], side="right") % 2 == 1
    xs, ys = np.divmod(edges[:-1][is_inside], height)
    return shapely.MultiPolygon(list(shapely.box(xs, ys, xs + 1, ys + np.diff(edges)[is_inside])))
