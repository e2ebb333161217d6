"""Turning shape files into masks, and the names of their shapes into classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.images.discovery import get_base_stem
from rulekb.io.images.raster import Raster
from rulekb.io.images.rasterisation import rasterise_shapes
from rulekb.io.images.shape_files import read_shape_file
from rulekb.io.images.shape_placement import build_no_overlap_error, filter_by_page, project_shapes
from rulekb.io.images.shapes import Shape, ShapeFile
from rulekb.io.masks.class_mapping import DEFAULT_OBJECT_CLASS, ClassMapping
from rulekb.io.masks.legend import (
    BACKGROUND,
    ClassNames,
    Legend,
    add_missing_classes,
    match_spelling,
    parse_class_name,
)
from rulekb.io.masks.legend_formats import LegendValue
from rulekb.io.masks.mask import Mask, ZeroMode
from rulekb.io.masks.pairing import format_paths

_NAME_WITH_COUNTER = re.compile(r"(?P<base>.+?)[-_ #]+\d+")
_QUPATH_REGION_CLASS = "Region*"
"""Bounds the area that was annotated. QuPath does not train on it."""
_NUMBERED_CLASS = re.compile(r"class_(0|[1-9]\d*)")


class _AnnotatedPage(NamedTuple):
    page: Raster
    shape_file: ShapeFile
    shapes: list[Shape]


@dataclass(frozen=True)
class RasterisedShapes:
    """Masks that were made from shapes.

    Attributes:
        pairs: Each page with its mask.
        instance_masks: By page name, a mask with a number for each object. These exist only if
            everything outside the shapes is background.
        key_values: The legend value of each mask key, indexed by key.
        names: The class of each legend value.
    """

    pairs: list[tuple[Raster, Raster]]
    instance_masks: dict[str, Raster]
    key_values: list[LegendValue]
    names: ClassNames
    messages: list[str]

    def map_classes(self, masks: Sequence[Mask]) -> ClassMapping:
        """Return the mapping for `masks`, which were opened from `pairs`."""
        mask_values = [[self.key_values[key] for key in mask.key_counts] for mask in masks]
        return ClassMapping(mask_values, self.names, self.messages)


def rasterise_shape_files(
    files: Mapping[Path, Sequence[Raster]],
    legend: Legend | None,
    zero: ZeroMode | None,
    rule_classes: Collection[str] | None,
) -> RasterisedShapes:
    """Make masks from `files`, which maps each shape file to the pages that it annotates.

    `zero` says what the pixels outside all shapes are. `rule_classes` are the classes of the
    rules under evaluation, or None when learning.
    """
    messages: list[str] = []
    annotated_pages = [
        entry for path, pages in files.items() for entry in _assign_shapes(path, pages, messages)
    ]
    legend_names = legend.names if legend else {}
    shape_classes = _resolve_shape_names(annotated_pages, legend_names, rule_classes, messages)
    shape_files = dict.fromkeys(entry.shape_file for entry in annotated_pages)
    has_unnamed_objects = (
        "" in shape_classes
        and all(shape_file.allows_unnamed for shape_file in shape_files)
        and all(name == "" or name.casefold() == BACKGROUND for name in shape_classes)
    )
    if has_unnamed_objects:
        shape_classes[""] = _choose_object_class(legend_names, rule_classes)
        messages.append(f"ROIs without a name are objects of the class {shape_classes['']}.")
    else:
        messages += _describe_unnamed_shapes(annotated_pages)
    classes = sorted(set(filter(None, shape_classes.values())))
    implies_background = BACKGROUND not in map(str.casefold, classes) and (
        BACKGROUND in (legend_names.get(0), *(rule_classes or ()))
        or (has_unnamed_objects and rule_classes is None)
    )
    fills_background = zero == "background" if zero else implies_background
    first_path = next(iter(files))
    source = first_path if len(files) == 1 else first_path.parent
    if not classes:
        raise RulekbError(
            "has no shape with a class. Classify the shapes in QuPath, rename them in ImageJ's ROI "
            "Manager, or give the layer a field named class",
            source,
        )
    if fills_background:
        classes = list(dict.fromkeys([BACKGROUND, *classes]))
    elif len(classes) == 1 and rule_classes is None:
        raise RulekbError(
            f"only one class is labelled ({classes[0]}); learning requires two. "
            'If everything else is background, specify `zero="background"`',
            source,
        )
    if len(classes) > limits.MAX_CLASSES:
        raise RulekbError(
            f"has {len(classes):,} classes; the limit is {limits.MAX_CLASSES}", source
        )
    uncovered = "the class background" if fills_background else "unlabelled"
    messages.append(f"What no shape covers is {uncovered}.")

    # Without a legend, a class such as class_7 keeps its number.
    numbered: ClassNames = {int(m[1]): m[0] for m in map(_NUMBERED_CLASS.fullmatch, classes) if m}
    names, numbering_messages = add_missing_classes(legend_names or numbered, classes)
    first_values = {name: value for value, name in reversed(names.items())}
    # Key 0 is unlabelled. If the background is filled, it is key 1.
    keys = {name: key for key, name in enumerate([None, *classes])}
    pairs = []
    instance_masks = {}
    for page, shape_file, shapes in annotated_pages:
        shape_keys = np.array([keys[shape_classes[shape.name]] for shape in shapes], np.uint8)
        read_keys = rasterise_shapes(shapes, shape_keys, background=fills_background)
        mask = Raster(str(shape_file.path), page.shape, shape_keys.dtype, 1, read_keys)
        pairs.append((page, mask))
        if fills_background and len(shapes) < 2**16:
            is_object = (shape_keys > 1) & np.array([shape.is_instance for shape in shapes], bool)
            numbers = np.array(_number_objects(shapes), np.uint16) * is_object
            instance_masks[page.name] = replace(
                mask, dtype=numbers.dtype, read_stored=rasterise_shapes(shapes, numbers)
            )
    return RasterisedShapes(
        pairs,
        instance_masks,
        key_values=["", *(first_values[name] for name in classes)],
        names=names,
        messages=[*dict.fromkeys(messages)] + (numbering_messages if legend else []),
    )


def _number_objects(shapes: Sequence[Shape]) -> list[int]:
    """Return the number of each shape's object, from 1. The shapes of a group share a number."""
    numbers: dict[object, int] = {}
    keys = [
        index if shape.group_id is None else (shape.name, shape.group_id)
        for index, shape in enumerate(shapes)
    ]
    return [numbers.setdefault(key, len(numbers) + 1) for key in keys]


def _choose_object_class(legend_names: ClassNames, rule_classes: Collection[str] | None) -> str:
    """Return the only foreground class of the legend or else of the rules, or the default."""
    legend_classes = {name for value, name in legend_names.items() if name and value != 0}
    foreground = (legend_classes or set(rule_classes or ())) - {BACKGROUND}
    return foreground.pop() if len(foreground) == 1 else DEFAULT_OBJECT_CLASS


def _describe_unnamed_shapes(annotated_pages: Sequence[_AnnotatedPage]) -> list[str]:
    counts = Counter(
        shape_file.path
        for shape_file in dict.fromkeys(entry.shape_file for entry in annotated_pages)
        for shape in shape_file.shapes
        if not shape.name
    )
    return [
        f"Shapes left out, because they have no class: {count:,} in {path}."
        for path, count in counts.items()
    ]


def _assign_shapes(
    path: Path, pages: Sequence[Raster], messages: list[str]
) -> list[_AnnotatedPage]:
    """Return the `pages` that have shapes in `path`; add any omissions to `messages`."""
    source = read_shape_file(path)
    images = [list(group) for _, group in groupby(pages, lambda page: page.path or page.name)]
    images_by_file = defaultdict(list)
    for image_pages in images:
        images_by_file[source.select_image(image_pages[0])].append(image_pages)
    if unlisted := [Path(image[0].path or "") for image in images_by_file.get(None, [])]:
        if len(unlisted) == len(images):
            raise RulekbError(f"lists none of the images {format_paths(unlisted)}", path)
        messages.append(f"Left out, because {path} does not list them: {format_paths(unlisted)}.")
    name_counts = Counter(file.image_name for file in images_by_file if file)
    if (name := max(name_counts, key=name_counts.__getitem__)) and name_counts[name] > 1:
        raise RulekbError(f"its entry {name} matches {name_counts[name]} of the images", path)
    return [
        entry
        for shape_file, file_images in images_by_file.items()
        if shape_file
        for entry in _project_onto_pages(shape_file, file_images, messages)
    ]


def _project_onto_pages(
    shape_file: ShapeFile, images: Sequence[list[Raster]], messages: list[str]
) -> list[_AnnotatedPage]:
    """Return the pages of `images` that have shapes; add any omissions to `messages`.

    An empty `shape_file` applies to all pages: it says that they show no object.
    """
    path, first_page = shape_file.path, images[0][0]
    if len(images) > 1 and (
        shape_file.coordinate_space == "pixels"
        or not all(page.geometry.transform for pages in images for page in pages)
    ):
        raise RulekbError(
            "can label several images only if all are georeferenced; "
            "specify a directory of shape files, which are paired by stem",
            path,
        )
    messages += shape_file.messages
    shapes = [shape for shape in shape_file.shapes if shape.name != _QUPATH_REGION_CLASS]
    if len(shapes) < len(shape_file.shapes):
        messages.append(f"Shapes of the class {_QUPATH_REGION_CLASS} are left out, as in QuPath.")
    # ImageJ names a single ROI after its file, and that by default after the image.
    if path.suffix == ".roi" and get_base_stem(path) == get_base_stem(first_page.path or Path()):
        shapes = [shape._replace(name="") if shape.name == path.stem else shape for shape in shapes]
    shape_file = replace(shape_file, shapes=shapes)
    annotated_pages = []
    for pages in images:
        page_by_size = {page.shape: page for page in pages}
        projected = {size: project_shapes(shape_file, page) for size, page in page_by_size.items()}
        annotated_pages += [
            _AnnotatedPage(page, shape_file, filter_by_page(projected[page.shape], page))
            for page in pages
        ]
    if not shapes:
        return annotated_pages
    annotated_pages = [entry for entry in annotated_pages if entry.shapes]
    if not annotated_pages:
        raise build_no_overlap_error(shape_file, first_page)
    # A shape without a plane has one projected geometry on all pages of an image.
    placed_ids = {id(shape.geometry) for entry in annotated_pages for shape in entry.shapes}
    outside_count = len(shapes) - len(placed_ids)
    if outside_count > 0:
        messages.append(
            f"Shapes left out, because they lie outside the image: {outside_count:,} in {path}."
        )
    return annotated_pages


def _resolve_shape_names(
    annotated_pages: Sequence[_AnnotatedPage],
    legend_names: ClassNames,
    rule_classes: Collection[str] | None,
    messages: list[str],
) -> dict[str, str | None]:
    """Return the class of each shape name, or None if it has none; explain it in `messages`.

    A name that is a number is looked up in the legend. An instance counter is removed: `pore-1`
    and `pore 1` have one, unless two objects on a page share such a name.
    """
    declared_classes = [*filter(None, legend_names.values()), *(rule_classes or ())]
    exact_names = set(declared_classes)
    bases_of_numbered_classes = {"class"}
    normalised_names: dict[str, str] = {}
    for _, _, shapes in annotated_pages:
        exact_names |= {shape.name for shape in shapes if shape.is_exact_name}
        objects = dict(zip(_number_objects(shapes), shapes, strict=True))
        for raw_name, count in Counter(shape.name for shape in objects.values()).items():
            name = normalised_names[raw_name] = unicodedata.normalize("NFC", raw_name.strip())
            if count > 1 and (match := _NAME_WITH_COUNTER.fullmatch(name)):
                bases_of_numbered_classes.add(match["base"])
    classes: dict[str, str | None] = {}
    spellings = list(declared_classes)
    counter_messages = []
    for raw_name, name in normalised_names.items():
        match = None if raw_name in exact_names else _NAME_WITH_COUNTER.fullmatch(name)
        if match and match["base"] not in bases_of_numbered_classes:
            name = match["base"]
            counter_messages.append(
                f"A number that ends a name is a counter: {match[0]} is {name}."
            )
        if name not in declared_classes and (number := re.fullmatch(r"(\d{1,9})(\.0*)?", name)):
            name = legend_names.get(int(number[1]), f"class_{int(number[1])}") or ""
        classes[raw_name] = class_name = parse_class_name(match_spelling(name, spellings)) or None
        if class_name and class_name not in spellings and len(spellings) <= limits.MAX_CLASSES:
            spellings.append(class_name)
    messages += counter_messages[:1]
    return classes
