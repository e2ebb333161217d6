"""Assembly of one training set from strokes, masks and the previous training data."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rulekb import limits, store
from rulekb.errors import RulekbError
from rulekb.io.images.options import Reading
from rulekb.io.images.preprocessing import infer_image_spec, preprocess_page
from rulekb.model import ClassDefinition, ImageSpec, RuleBase
from rulekb.model.pixels import Array, ImageSet, LabelledImage, Pixels, Window, get_full_window
from rulekb.model.rescaling import to_rule_scale
from rulekb.tiles import LARGE_TILE_SIZE
from rulekb.workspace.inputs import InputOptions
from rulekb.workspace.pages import GroundTruth, ImageSection, Page, read_ground_truth
from rulekb.workspace.stroke_store import StrokeStore, assign_class_codes
from rulekb.workspace.strokes import Stroke
from rulekb.workspace.undo import Snapshot


@dataclass(frozen=True)
class _RecodedMask:
    """A lazy view of `mask` through `code_lookup`. Non-zero pixels of `overlay` take precedence."""

    mask: Pixels
    code_lookup: Array
    overlay: Pixels | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.mask.shape

    def read(self, window: Window) -> Array:
        labels: Array = self.code_lookup[self.mask.read(window)]
        if self.overlay is None:
            return labels
        overlay_labels = self.overlay.read(window)
        return np.where(overlay_labels > 0, overlay_labels, labels)


def find_training_source(rules_path: Path) -> store.Source | None:
    """Return the data that the rules were last learned from, if it is recorded and still exists."""
    source = store.find_last_source(rules_path) if rules_path.is_file() else None
    return source if source and os.path.exists(source.path) else None


def count_painted_pixels(
    sections: Sequence[ImageSection], strokes: Sequence[Stroke], rules_path: Path
) -> dict[str, int]:
    """Return the number of pixels of each class in the saved strokes and the unsaved `strokes`."""
    stroke_store = StrokeStore(rules_path)
    codes = assign_class_codes(c.name for c in stroke_store.list_classes((), strokes))
    pages = _list_pages(sections, strokes, stroke_store)
    masks = (stroke_store.open_mask(page, strokes, codes) for page in pages)
    counts = _count_codes(mask for mask in masks if not mask.is_empty)
    return {name: int(counts[code]) for name, code in codes.items()}


def iter_labelled_pages(
    sections: Sequence[ImageSection],
    strokes: Sequence[Stroke],
    rules_path: Path,
    spec: ImageSpec,
    read_options: Reading,
) -> Iterator[tuple[LabelledImage, Sequence[str]]]:
    """Yield each page with its true labels, and again with its saved strokes and `strokes`.

    The second element names the labels 1, 2, 3 and so on.
    """
    stroke_store = StrokeStore(rules_path)
    codes = assign_class_codes(c.name for c in stroke_store.list_classes((), strokes))
    truths = {section.page.key: section.truth for section in sections}
    for page in _list_pages(sections, strokes, stroke_store):
        truth, stroke_mask = truths.get(page.key), stroke_store.open_mask(page, strokes, codes)
        layers = [(truth.image.labels, truth.class_names)] if truth else []
        layers += [] if stroke_mask.is_empty else [(stroke_mask, tuple(codes))]
        for labels, class_names in layers:
            pixels = preprocess_page(page.raster, spec, read_options)
            yield LabelledImage(page.raster.name, pixels, labels), class_names


def build_training_set(
    sections: Sequence[ImageSection],
    snapshot: Snapshot,
    rules_path: Path,
    read_options: Reading,
    source: store.Source | None,
    use_masks: bool,
) -> ImageSet:
    """Combine all labels into a training set. Where they overlap, strokes take precedence.

    Args:
        sections: The sections of the input images.
        snapshot: The current rules and the unsaved strokes.
        rules_path: The draft's file, next to which the saved strokes are.
        read_options: How to read the images.
        source: Previous training data to include, or None.
        use_masks: Whether to include the true labels of `sections`.

    Raises:
        RulekbError: There are too many classes, or fewer than two have examples.
    """
    rulebase, strokes, stroke_store = snapshot.rulebase, snapshot.strokes, StrokeStore(rules_path)
    page_truths = {s.page.key: s.truth for s in sections if s.truth and use_masks}
    source_truths: list[GroundTruth] = []
    if source:
        label_options: dict[str, Any] = {
            key: source.options.get(key) for key in ("masks", "classes", "zero")
        }
        options = InputOptions(**label_options, reading=read_options)
        source_truths += read_ground_truth(Path(source.path), options, rulebase).values()
    truths = [*page_truths.values(), *source_truths]
    truth_class_names = (name for truth in truths for name in truth.class_names)
    classes = stroke_store.list_classes(rulebase.classes, strokes, truth_class_names)
    if len(classes) > limits.MAX_CLASSES:
        raise RulekbError(f"there are {len(classes)} classes; the limit is {limits.MAX_CLASSES}")
    codes = assign_class_codes(definition.name for definition in classes)

    def recode_truth(truth: GroundTruth, overlay: Pixels | None = None) -> Pixels:
        code_lookup = np.array([0, *(codes[name] for name in truth.class_names)], np.uint8)
        return _RecodedMask(truth.image.labels, code_lookup, overlay)

    labels_by_raster = {}
    truths_by_path = {os.path.realpath(truth.image.name): truth for truth in source_truths}
    for page in _list_pages(sections, strokes, stroke_store):
        stroke_mask = stroke_store.open_mask(page, strokes, codes)
        truth = page_truths.get(page.key) or truths_by_path.get(os.path.realpath(page.raster.name))
        if truth or not stroke_mask.is_empty:
            labels_by_raster[page.raster] = (
                recode_truth(truth, stroke_mask) if truth else stroke_mask
            )
    if not labels_by_raster and not source_truths:
        raise RulekbError("nothing is painted yet: paint a stroke on each class")
    spec = rulebase.image or infer_image_spec(list(labels_by_raster), read_options)
    spec = replace(spec, grid=1, equalise=False)
    images = [
        LabelledImage(raster.name, preprocess_page(raster, spec, read_options), labels)
        for raster, labels in labels_by_raster.items()
    ]
    included_paths = {os.path.realpath(raster.name) for raster in labels_by_raster}
    images += [
        replace(truth.image, labels=recode_truth(truth))
        for truth in source_truths
        if os.path.realpath(truth.image.name) not in included_paths
    ]
    return _remove_empty_classes(list(map(to_rule_scale, images)), classes, spec)


def _list_pages(
    sections: Sequence[ImageSection], strokes: Sequence[Stroke], stroke_store: StrokeStore
) -> Iterable[Page]:
    """Return the distinct pages that have saved strokes, have unsaved strokes, or are inputs."""
    pages = [*stroke_store.iter_painted_pages(), *(stroke.page for stroke in strokes)]
    pages += [section.page for section in sections]
    return {page.key: page for page in pages}.values()


def _remove_empty_classes(
    images: list[LabelledImage], classes: tuple[ClassDefinition, ...], spec: ImageSpec
) -> ImageSet:
    """Drop the classes without labelled pixels. The others keep their class numbers."""
    is_present = _count_codes(image.labels for image in images)[: len(classes) + 1] > 0
    is_present[0] = False
    numbers = RuleBase("", classes, ()).class_numbers
    present_classes = tuple(
        replace(classes[index], number=numbers[index]) for index in np.flatnonzero(is_present[1:])
    )
    if len(present_classes) < 2:
        subject = f"only {present_classes[0].name}" if present_classes else "nothing"
        raise RulekbError(f"{subject} is painted; learning needs strokes of two classes")
    code_lookup = (np.cumsum(is_present) * is_present).astype(np.uint8)
    images = [replace(image, labels=_RecodedMask(image.labels, code_lookup)) for image in images]
    return ImageSet(tuple(images), present_classes, spec)


def _count_codes(masks: Iterable[Pixels]) -> Array:
    """Return the total number of pixels with each code, with shape (256,)."""
    counts = np.zeros(256, np.int64)
    for mask in masks:
        for tile in get_full_window(mask).iter_tiles(LARGE_TILE_SIZE):
            counts += np.bincount(mask.read(tile).ravel(), minlength=256)
    return counts
