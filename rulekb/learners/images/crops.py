"""A bounded part of the labelled images, held in memory, and a survey of their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulekb.features.graph import compute_sample_window
from rulekb.model.pixels import (
    Array,
    ArrayPixels,
    ImageSet,
    LabelledImage,
    Pixels,
    Window,
    get_full_window,
)
from rulekb.model.stacks import Section
from rulekb.tiles import SMALL_TILE_SIZE, TILE_SIZE, map_parallel

SYNTHETIC = -1
"""The origin of a crop that was stitched or altered."""

MARGIN = 96  # of context around the labels

_MAX_PIXELS = 7_000_000
_MAX_VALUES = 100_000_000  # pixels times bands
_AREA_EXPONENT = 0.85  # the power of the classes' areas: a little in favour of rare ones
_MAX_SCRIBBLE_COVERAGE = 0.25  # the most of their tiles that strokes cover
_MIN_LABELLED_BLOCKS = 20  # squares that hold a label of a typical class


@dataclass(frozen=True)
class TrainingCrop:
    """`pixels` is (bands, rows, columns). `labels` holds 0, or 1 + a class's position.

    `origin` tells apart the images that crops come from. A `pure` one shows one class only.
    One from a stack has the same window of the others through its `section`.
    `objects` holds a number for each object, where they are known.
    """

    pixels: Array
    labels: Array
    origin: int
    pure: bool = False
    section: Section | None = None
    objects: Array | None = None

    @cached_property
    def image(self) -> LabelledImage:
        source_pixels = ArrayPixels(self.pixels)
        pixels = (
            replace(self.section, source_pixels=source_pixels) if self.section else source_pixels
        )
        objects = None if self.objects is None else ArrayPixels(self.objects[None])
        return LabelledImage("", pixels, ArrayPixels(self.labels[None]), objects)

    def count_labels(self, class_count: int) -> Array:
        return np.bincount(self.labels.ravel(), minlength=class_count + 1)[1:]

    def crop_to_window(self, window: Window) -> "TrainingCrop":
        pixels, labels = self.pixels[:, *window.slices], self.labels[window.slices]
        objects = None if self.objects is None else self.objects[window.slices]
        section = _crop_section(self.section, window)
        return replace(self, pixels=pixels, labels=labels, section=section, objects=objects)

    def apply_exposure(self, gain: float, offset: float) -> "TrainingCrop":
        def expose_page(page: Pixels) -> ArrayPixels:
            return ArrayPixels(page.read(get_full_window(page)).astype(np.float32) * gain + offset)

        section = self.section and self.section.map_pages((gain, offset), expose_page)
        return replace(self, pixels=expose_page(self.image.pixels).array, section=section)

    def trim_margins(self) -> "TrainingCrop":
        """Without the margins that are far from any label."""
        rows, columns = (np.flatnonzero(self.labels.any(axis=axis)) for axis in (1, 0))
        box = Window(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
        return self.crop_to_window(compute_sample_window(box, 1, self.labels.shape, MARGIN))


def number_blocks(shape: tuple[int, ...], side: int) -> Array:
    """The number of the square that each pixel lies in."""
    rows, columns = (np.arange(length, dtype=np.int32) // side for length in shape)
    return rows[:, None] * int(columns[-1] + 1) + columns


def count_block_labels(numbers: Array, labels: Array, class_count: int) -> Array:
    """The pixels of each class in each square, as (squares, classes)."""
    cells = (int(numbers[-1, -1]) + 1) * (class_count + 1)
    counts = np.bincount((numbers * (class_count + 1) + labels).ravel(), minlength=cells)
    return counts.reshape(-1, class_count + 1)[:, 1:]


@dataclass(frozen=True)
class LabelStatistics:
    """`totals` counts each class's pixels in all the images, of which `area` were looked at."""

    crops: list[TrainingCrop]
    totals: Array
    area: int

    @cached_property
    def is_single_class_patches(self) -> bool:
        """Whether the labels are mostly samples of one class each, so that few borders are seen."""
        pure = [crop for crop in self.crops if crop.pure]
        classes = {int(crop.labels.max()) for crop in pure}
        area = sum(crop.labels.size for crop in pure)
        labelled = sum(np.count_nonzero(crop.labels) for crop in self.crops)
        return len(classes) == np.count_nonzero(self.totals) and bool(2 * area > labelled)

    @property
    def is_dense(self) -> bool:
        """Whether the labels cover enough of real scenes to tell how common each class is."""
        return not self.is_single_class_patches and bool(self.totals.sum() > 0.5 * self.area)

    @property
    def is_scribbles(self) -> bool:
        """Whether most pixels near the labels have none."""
        return not self.is_single_class_patches and bool(
            self.totals.sum() < _MAX_SCRIBBLE_COVERAGE * self.area
        )

    @property
    def class_fractions(self) -> Array:
        """How common each class is taken to be. With samples or strokes, all count alike."""
        fractions: Array = (
            self.totals**_AREA_EXPONENT if self.is_dense else np.minimum(self.totals, 1)
        )
        return fractions / float(fractions.sum())

    @cached_property
    def max_window(self) -> int:
        """The widest window with enough independent examples. Wider ones would learn the place."""
        present = self.totals > 0
        windows = (
            w
            for w in (64, 32, 16)
            if np.median(self.count_labelled_blocks(w)[present]) >= _MIN_LABELLED_BLOCKS
        )
        return next(windows, 8)

    def count_labelled_blocks(self, side: int) -> Array:
        """For each class, the squares of this side that hold a label: its independent examples."""
        counts = np.zeros(len(self.totals), int)
        for crop in self.crops:
            squares = count_block_labels(
                number_blocks(crop.labels.shape, side), crop.labels, len(counts)
            )
            counts += np.count_nonzero(squares, axis=0)
        return counts


def collect_label_statistics(
    images: ImageSet, rng: np.random.Generator, tile: int = 0
) -> LabelStatistics:
    class_count = len(images.classes)

    def count_tile_labels(number: int) -> list[tuple[int, Window, Array]]:
        labels = images.images[number].labels
        # An image that fits in one tile is one crop. Small tiles spread the budget over more.
        windows = get_full_window(labels).iter_tiles(
            tile or (TILE_SIZE if max(labels.shape) <= TILE_SIZE else SMALL_TILE_SIZE)
        )
        return [
            (number, w, np.bincount(labels.read(w).ravel(), minlength=class_count + 1))
            for w in windows
        ]

    counts_by_image = map_parallel(count_tile_labels, range(len(images.images)))
    pure = [
        np.count_nonzero(sum(counts for _, _, counts in tiles)) == 1 for tiles in counts_by_image
    ]
    tiles = [entry for image in counts_by_image for entry in image if entry[2][1:].any()]
    counts = np.array([counts for _, _, counts in tiles]).reshape(-1, class_count + 1)
    budget = min(_MAX_PIXELS, _MAX_VALUES // len(images.spec.bands))

    def read_tile(index: int) -> TrainingCrop:
        number, window, _ = tiles[index]
        return _read_crop(images.images[number], number, window, pure[number])

    crops = map_parallel(read_tile, _spread_over_classes(counts, budget, rng))
    crops = [crop.trim_margins() for crop in crops if crop.labels.any()]
    return LabelStatistics(crops, counts[:, 1:].sum(axis=0), int(counts.sum()))


def _spread_over_classes(counts: Array, budget: int, rng: np.random.Generator) -> Sequence[int]:
    """Tiles within the budget: every other one for the class that has the fewest pixels so far."""
    areas, counts = counts.sum(axis=1), counts[:, 1:].astype(float)
    if areas.sum() <= budget:
        return range(len(counts))
    selected: list[int] = []
    pixel_counts = np.zeros(counts.shape[1])
    while counts.any():
        rarest = np.where(counts.any(axis=0), pixel_counts, np.inf).argmin()
        if pixel_counts[rarest] and areas[selected].sum() >= budget:
            break
        priorities = (
            counts.sum(axis=1) if len(selected) % 2 and pixel_counts[rarest] else counts[:, rarest]
        )
        selected.append(int(rng.choice(len(counts), p=priorities / priorities.sum())))
        pixel_counts += counts[selected[-1]]
        counts[selected[-1]] = 0
    return sorted(selected)


def _read_crop(image: LabelledImage, origin: int, window: Window, pure: bool) -> TrainingCrop:
    outer_window = window if pure else compute_sample_window(window, 1, image.pixels.shape, MARGIN)
    pixels, labels = (
        np.array(image.pixels.read(outer_window)),
        np.zeros(outer_window.shape, np.uint8),
    )
    labels[window.slices_within(outer_window)] = image.labels.read(window)[0]
    labels[~np.isfinite(pixels).all(axis=0)] = 0
    objects = image.objects.read(outer_window)[0] if image.objects else None
    return TrainingCrop(
        pixels, labels, origin, pure, _crop_section(image.pixels, outer_window), objects
    )


def _crop_section(pixels: Pixels | None, window: Window) -> Section | None:
    if not isinstance(pixels, Section) or pixels.stack.depth == 1:
        return None
    return pixels.map_pages(window, lambda page: ArrayPixels(page.read(window)))
