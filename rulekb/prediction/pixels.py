"""A set of images as a `Dataset`, whose batches are tiles and whose samples are pixels."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from rulekb.engine.images import FeatureCache, ImageEngine, WindowLabels
from rulekb.errors import OptionError, RulekbError
from rulekb.io.images.discovery import find_images, list_subdirectories
from rulekb.io.images.label_files import round_up_tile_size
from rulekb.io.images.preprocessing import preprocess_page
from rulekb.io.images.sources import open_pages
from rulekb.io.images.stacking import get_section, open_stacks
from rulekb.model import Attribute
from rulekb.model.pixels import Array, Pixels, Window, get_full_window
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.inputs import Data, LabelOptions, is_path
from rulekb.prediction.postprocessing import postprocess_page
from rulekb.tiles import SMALL_TILE_SIZE, T, Tile, group_points_by_tile, list_tiles, map_tiles

if TYPE_CHECKING:
    from rulekb.regions.postprocessing import RegionPostprocessor


def resolve_tile_size(engine: ImageEngine, tile: int | None, probabilities: bool = False) -> int:
    """Return the side of a tile in pixels: `tile` rounded up, or a default if it is None.

    The default is smaller with `probabilities`, which need a map for each class.
    """
    if tile is None:
        return SMALL_TILE_SIZE if probabilities else engine.tile_size
    if tile < 1:
        raise OptionError(f"`tile` must be at least 1 pixel, not {tile}")
    return round_up_tile_size(tile)


class TileBatch:
    """The `Batch` of the pixels in `window`. Pass `result` if their labels are already known."""

    def __init__(
        self,
        engine: ImageEngine,
        pixels: Pixels,
        window: Window,
        truth: Array | None,
        result: WindowLabels | None = None,
    ) -> None:
        self.engine, self.pixels, self.window, self.truth = engine, pixels, window, truth
        self._result = result
        self._cache: FeatureCache = {}

    @property
    def labels(self) -> Array:
        return self._label_window().labels

    @property
    def no_data(self) -> Array | None:
        return self._label_window().no_data

    def classify_with(self, engine: ImageEngine) -> Array:
        return engine.label_window(self.pixels, self.window, cache=self._cache).labels

    def compute_values(self, attributes: Sequence[Attribute]) -> tuple[Array, Array | None]:
        """Uses the grid points that have data and, if the batch has a truth, a true class."""
        engine, pixels, window = self.engine, self.pixels, self.window
        grid = np.s_[:: engine.spec.grid, :: engine.spec.grid]
        cache: FeatureCache = {}
        is_sample = engine.label_window(pixels, window, cache=cache).labels[grid] > 0
        if self.truth is not None:
            is_sample &= self.truth[grid] > 0
        columns = [
            engine.compute_attribute_map(pixels, window, attribute.name, cache)[grid][is_sample]
            for attribute in attributes
        ]
        values = np.array(columns, np.float32).reshape(len(columns), is_sample.sum())
        return values, None if self.truth is None else self.truth[grid][is_sample]

    def compute_values_at(self, attributes: Sequence[Attribute], positions: Array) -> Array:
        self.classify_with(self.engine)  # Fills the cache, so that the attributes share work.
        names = [attribute.name for attribute in attributes]
        points = np.divmod(positions, self.window.shape[1])
        values = self.engine.sample_attributes(self.pixels, self.window, names, points, self._cache)
        return values.astype(np.float64)

    def _label_window(self) -> WindowLabels:
        # Not a `cached_property`: in Python 3.11 all instances, and so all threads, share its lock.
        self._result = self._result or self.engine.label_window(self.pixels, self.window)
        return self._result


def select_pixel_samples(
    engine: ImageEngine, pixels: Pixels, xs: Array, ys: Array
) -> list[tuple[TileBatch, Array]]:
    """Return the pixels `xs`, `ys` as a `SampleSelection`, limited to the two fullest tiles."""
    tiles = sorted(group_points_by_tile(ys, xs, SMALL_TILE_SIZE), key=lambda tile: -len(tile[1]))
    return [
        (
            TileBatch(engine, pixels, window, None),
            (ys[indices] - window.top) * window.shape[1] + xs[indices] - window.left,
        )
        for window, indices in tiles[:2]
    ]


class ImageDataset:
    """The `Dataset` of every page of the images in `data`. See `open_dataset` for the options."""

    unit: Literal["pixel"] = "pixel"
    advice = None

    def __init__(
        self,
        engine: ImageEngine,
        data: Data,
        label_options: LabelOptions,
        truth_required: bool,
        tile: int | None,
        threads: int | None,
        postprocess: bool,
    ) -> None:
        self.engine, self.rulebase = engine, engine.rulebase
        self._tile_size, self._threads = resolve_tile_size(engine, tile), threads
        self._postprocess = postprocess and self.rulebase.regions is not None
        self.has_truth = truth_required or label_options.masks is not None or _includes_labels(data)
        self.classes = self.rulebase.class_names
        self.notes: tuple[str, ...] = ()
        if self.has_truth:
            from rulekb.io.masks.dataset import read_labelled_images

            labelled = read_labelled_images(
                data,
                label_options.masks,
                label_options.classes,
                label_options.zero,
                reading=label_options.reading,
                rulebase=self.rulebase,
                keep_resolution=True,
            )
            self.labelled_pages = labelled.images.images
            self._pages = [page.pixels for page in self.labelled_pages]
            self.classes = tuple(definition.name for definition in labelled.images.classes)
            self.notes = labelled.messages
        else:
            sources = data if isinstance(data, list) else [data]
            sources = find_images(sources) if is_path(data) else sources
            stacks = open_stacks(map(Path, filter(is_path, sources)), label_options.reading)
            self._pages = [
                preprocess_page(get_section(stacks, page), engine.spec, label_options.reading)
                for source in sources
                for page in open_pages(source)
            ]

    def require_truth(self, class_counts: Array) -> None:
        if not class_counts.any():
            message = "every labelled pixel lies where its image has no data"
            raise RulekbError(message, self.labelled_pages[0].name)

    def map_batches(
        self,
        function: Callable[[TileBatch], T],
        progress: ProgressCallback = ignore_progress,
        only_labelled: bool = False,
    ) -> Iterator[T]:
        @cache
        def prepare_page(page_index: int) -> Pixels:
            return self.engine.prepare_image(self._pages[page_index])

        def process_tile(postprocessor: RegionPostprocessor | None, tile: Tile) -> list[T]:
            """Returns a list with one result, or with none if the tile is skipped."""
            truth = None
            if self.has_truth:
                truth = self.labelled_pages[tile.page].labels.read(tile.window)[0]
                if only_labelled and not truth.any():
                    return []
            result = postprocessor.label_window(tile.window) if postprocessor else None
            pixels = prepare_page(tile.page)
            return [function(TileBatch(self.engine, pixels, tile.window, truth, result))]

        # The region stage runs page by page. Without it, all tiles form one group.
        tiles = list_tiles(map(get_full_window, self._pages), self._tile_size)
        for page_index, group in groupby(tiles, lambda tile: tile.page if self._postprocess else 0):
            postprocessor = self._postprocess_page(page_index) if self._postprocess else None
            process = partial(process_tile, postprocessor)
            for results in map_tiles(process, group, self._threads, progress):
                yield from results

    def count_object_matches(self) -> Array:
        """Count the matched, predicted and true objects of each class number, with shape (3, 256).

        Only pages whose masks number their objects are counted.
        """
        from rulekb.regions.objects import GroundTruth, count_matches, match_objects

        counts, class_numbers = np.zeros((3, 256), np.int64), np.zeros(256, np.uint8)
        class_numbers[1 : len(self.rulebase.classes) + 1] = self.rulebase.class_numbers
        for page_index, page in enumerate(self.labelled_pages):
            if page.objects is not None:
                truth = GroundTruth(page.labels, page.objects, class_numbers, page.name)
                regions = self._postprocess_page(page_index).regions
                matches = match_objects(regions, truth)
                counts += count_matches(
                    regions, matches, truth, regions.labels > 0, truth.is_numbered
                )
        return counts

    def _postprocess_page(self, page_index: int) -> RegionPostprocessor:
        image = self._pages[page_index]
        windows = get_full_window(image).iter_tiles(self._tile_size)
        map_windows = partial(map_tiles, tiles=windows, threads=self._threads)
        return postprocess_page(self.engine, image, map_windows, self._threads)


def _includes_labels(data: Data) -> bool:
    """Return whether `data` maps classes to images, or is a directory that includes labels."""
    from rulekb.io.masks.dataset_files import find_adjacent_shape_files

    if is_path(data) and os.path.isdir(data):
        return bool(list_subdirectories(Path(data)) or find_adjacent_shape_files(data))
    return isinstance(data, dict)
