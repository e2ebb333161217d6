"""The brush: the classes that can be painted, and the strokes on the open image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rulekb import limits
from rulekb.io.images.preprocessing import infer_image_spec
from rulekb.model import ClassDefinition
from rulekb.model.colours import get_class_colours
from rulekb.model.pixels import Array, Window
from rulekb.workspace.browser import ImageBrowser
from rulekb.workspace.draft import BLANK_RULEBASE, Draft
from rulekb.workspace.events import Event, Notifier
from rulekb.workspace.jobs import Job, JobRunner
from rulekb.workspace.pages import read_ground_truth
from rulekb.workspace.stroke_store import StrokeStore, assign_class_codes
from rulekb.workspace.strokes import Stroke, diff_masks, rasterize_path
from rulekb.workspace.training_data import count_painted_pixels

DEFAULT_BRUSH_SIZE = 5
"""The initial diameter of the brush, in pixels."""


class Brush:
    """Adds strokes to the draft, and renders the saved and unsaved strokes in the background.

    Attributes:
        class_name: The class that the brush paints, or None if there is no class yet.
        mask: The strokes on the open section, with shape (height, width), or None while loading.
            Code 0 is unpainted, and code k is `classes[k - 1]`.
        pixel_counts: The number of painted pixels of each class, over all images.
        mask_changed: Emitted after `mask` is rendered.
        changed: Emitted when `class_name` or `pixel_counts` changes.
    """

    def __init__(
        self, draft: Draft, browser: ImageBrowser, jobs: JobRunner, notifier: Notifier
    ) -> None:
        self._draft, self._browser, self._jobs, self._notifier = draft, browser, jobs, notifier
        self.class_name: str | None = None
        self.mask: Array | None = None
        self.pixel_counts: dict[str, int] = {}
        self.mask_changed, self.changed = Event[()](), Event[()]()
        self._classes: dict[str, ClassDefinition] = {}
        self._counted_state: tuple[Path, tuple[Stroke, ...]] | None = None
        self._on_draft_changed()
        draft.changed.connect(self._on_draft_changed)
        browser.input_selected.connect(self._on_input_selected)

    @property
    def classes(self) -> tuple[ClassDefinition, ...]:
        """All classes of this session, painted or not. Their indices never change."""
        return tuple(self._classes.values())

    def select_class(self, name: str) -> None:
        """Paint the class `name` from now on. It is created unless it exists in any letter case."""
        name = " ".join(name.split())
        name = next((old for old in self._classes if old.casefold() == name.casefold()), name)
        if name not in self._classes and len(self._classes) >= limits.MAX_CLASSES:
            self._notifier.post_message(f"There can be at most {limits.MAX_CLASSES} classes.")
        elif name:
            self.class_name = self._register_class(name).name
            self._update_mask()
            self.changed.emit()

    def paint_path(self, points: list[tuple[int, int]], size: int, erase: bool = False) -> None:
        """Add a stroke of diameter `size` pixels through the (x, y) `points` of the open page."""
        if erase or self.class_name:
            definition = None if erase else self._classes[str(self.class_name)]
            (left, top), (right, bottom) = np.min(points, 0) - size, np.max(points, 0) + size
            window = Window(int(top), int(left), int(bottom), int(right))
            mask = rasterize_path(points, size, window)
            self._add_strokes([Stroke(self._browser.section.page, window, mask, definition)])

    def apply_mask(self, edited_mask: Array) -> None:
        """Convert the changes that a front end has made to its copy of `mask` into strokes.

        While `mask` is loading, that copy must start empty.
        """
        if self._browser.sections:
            old_mask = np.zeros_like(edited_mask) if self.mask is None else self.mask
            strokes = diff_masks(old_mask, edited_mask, self.classes, self._browser.section)
            self.mask = edited_mask.copy()
            self._add_strokes(strokes)

    def import_labels(self, path: Path) -> None:
        """Paint the open section with the shapes or masks at `path`, as one undoable edit."""
        if not self._browser.sections:
            return
        section = self._browser.section
        raster, rasters = section.page.raster, section.page.rasters
        options = replace(self._browser.options, masks=path, classes=None)

        def read_labels(job: Job) -> tuple[Array, tuple[str, ...]]:
            data = raster.path if raster.path and raster.path.is_file() else list(rasters)
            spec = infer_image_spec(rasters[:1], options.reading)
            truth = read_ground_truth(data, options, replace(BLANK_RULEBASE, image=spec))[
                raster.name
            ]
            return truth.image.labels.read(section.window)[0], truth.class_names

        def paint_labels(labels: tuple[Array, tuple[str, ...]]) -> None:
            mask, class_names = labels
            classes = [self._register_class(name) for name in class_names]
            self._add_strokes(diff_masks(np.zeros_like(mask), mask, classes, section))

        self._jobs.start_job("load the labels", read_labels, paint_labels)

    def _add_strokes(self, strokes: list[Stroke]) -> None:
        if strokes:
            self._draft.add_strokes(strokes)
        else:  # The front end may have painted with a code that belongs to no class.
            self._update_mask()

    def _register_class(self, name: str) -> ClassDefinition:
        """Return the class `name`. A new class gets an unused colour, which the rules will keep."""
        if name not in self._classes:
            used_colours = {definition.colour for definition in self.classes}
            palette = get_class_colours((ClassDefinition(name),) * (len(used_colours) + 1))
            colour = next(colour for colour in palette if colour not in used_colours)
            self._classes[name] = ClassDefinition(name, colour=colour)
        self.class_name = self.class_name or name
        return self._classes[name]

    def _on_draft_changed(self) -> None:
        draft, declared = self._draft, self._draft.rulebase.classes
        for definition, colour in zip(declared, get_class_colours(declared), strict=True):
            self._classes[definition.name] = ClassDefinition(definition.name, colour=colour)
        for definition in filter(None, (stroke.class_definition for stroke in draft.strokes)):
            self._classes.setdefault(definition.name, definition)
        self.class_name = self.class_name or next(iter(self._classes), None)
        if self._counted_state != (draft.path, draft.strokes):
            self._update_mask()

    def _on_input_selected(self) -> None:
        self.mask = None
        self._update_mask()

    def _update_mask(self) -> None:
        if not self._browser.sections:
            return
        section, sections = self._browser.section, self._browser.sections
        path, strokes, class_names = self._draft.path, self._draft.strokes, tuple(self._classes)

        def render_mask(job: Job) -> tuple[Array, dict[str, int]]:
            stroke_store = StrokeStore(path)
            codes = assign_class_codes((*class_names, *stroke_store.read_legend().values()))
            mask = stroke_store.open_mask(section.page, strokes, codes)
            return mask.read(section.window)[0], codes

        def set_mask(rendering: tuple[Array, dict[str, int]]) -> None:
            self.mask, codes = rendering
            for name in codes:
                self._register_class(name)
            self.mask_changed.emit()

        def set_pixel_counts(pixel_counts: dict[str, int]) -> None:
            self.pixel_counts = pixel_counts
            self.changed.emit()

        self._jobs.start_job("read the strokes", render_mask, set_mask)
        # Counting reads every painted page, so it is a separate job that only follows a change.
        if self._counted_state != (path, strokes):
            self._counted_state = path, strokes
            self._jobs.start_job(
                "count the strokes",
                lambda job: count_painted_pixels(sections, strokes, path),
                set_pixel_counts,
            )
