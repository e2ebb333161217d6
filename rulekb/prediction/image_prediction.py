"""The labels, regions and explanations of one page of an image, computed on demand."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from rulekb.engine.images import MAX_EXPLAINED_PIXELS, FeatureCache, ImageEngine, WindowLabels
from rulekb.errors import RulekbError, RulekbWarning
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.io.images.preprocessing import preprocess_page
from rulekb.io.images.raster import Raster, Volume
from rulekb.io.images.sources import ImageSource, resolve_geometry, select_page
from rulekb.io.images.stacking import open_image
from rulekb.io.images.units import format_pixel_size
from rulekb.model import ImageSpec, Match, RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array, Pixels, Scale, Window, get_full_window
from rulekb.model.rescaling import RescaledImage
from rulekb.model.rulebase import PIXEL_UNIT
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.pixels import resolve_tile_size, select_pixel_samples
from rulekb.prediction.postprocessing import (
    get_clipped_source,
    postprocess_around_pixel,
    postprocess_page,
)
from rulekb.tiles import Job, T, choose_tile_size, map_tiles

if TYPE_CHECKING:
    from rulekb.prediction.datasets import SampleSelection
    from rulekb.regions.components import Regions
    from rulekb.regions.measurements import Measurements
    from rulekb.regions.postprocessing import RegionPostprocessor


class ImagePrediction:
    """One page of `source` under `rulebase`. Each query labels only the tiles that it needs.

    `page` counts from 1. If it is None and the file has several pages, the first one is used and
    `pages` lists all of them; otherwise `pages` is empty. `tile` is the side of a tile in pixels.
    """

    def __init__(
        self,
        rulebase: RuleBase,
        source: ImageSource | Volume,
        *,
        page: int | None = None,
        match: Match | None = None,
        closed_set: bool = False,
        reading: Reading = DEFAULT_READ_OPTIONS,
        tile: int | None = None,
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.rulebase, self.reading = rulebase, reading
        self.tile, self.threads, self.progress = tile, threads, progress
        self.engine = ImageEngine(rulebase, match, closed_set)
        pages = open_image(source, reading)
        self.pages = pages if page is None and len(pages) > 1 else []
        self._load_page(select_page(pages, page))
        if message := describe_resampling(self.engine.spec, self._image):
            warnings.warn(f"{self.raster.name}: {message}", RulekbWarning, stacklevel=1)

    def open_page(
        self, page: Raster, threads: int | None, in_pixels: bool = False
    ) -> ImagePrediction:
        """Return the prediction for another `page` of the file, with its regions already found.

        With `in_pixels`, the page's pixel size is ignored. Call this before using `measurements`,
        because the copy would inherit the cached value.
        """
        prediction = copy(self)
        prediction.threads, prediction.progress = threads, ignore_progress
        prediction._load_page(page, in_pixels)
        # Assigned directly: in Python 3.11 all instances share the lock of a `cached_property`.
        prediction.postprocessor = prediction._postprocess_page()
        return prediction

    @cached_property
    def postprocessor(self) -> RegionPostprocessor:
        """The page's regions after the region stage. The first use labels the whole page."""
        return self._postprocess_page()

    @property
    def regions(self) -> Regions:
        return self.postprocessor.regions

    @cached_property
    def measurements(self) -> Measurements:
        from rulekb.regions.measurements import Measurements

        return Measurements(self.regions, self.rulebase, self._image, self.scale, self.threads)

    def label_page(self, probabilities: bool = False) -> WindowLabels:
        """Label the whole page in memory. `probabilities` adds a (classes, height, width) array."""
        if self.rulebase.regions:
            _ = self.postprocessor  # Compute it before the worker threads need it.
        shape, class_count = self.pixels.shape, len(self.rulebase.classes)
        labels, no_data = np.empty(shape, np.uint8), np.zeros(shape, bool)
        maps = np.empty((class_count, *shape), np.float32) if probabilities else None

        def fill_window(window: Window) -> bool:
            """Returns whether the window has pixels without data."""
            tile = self.label_tile(window, probabilities)
            labels[window.slices] = tile.labels
            if maps is not None:
                maps[:, *window.slices] = tile.probabilities
            if tile.no_data is not None:
                no_data[window.slices] = tile.no_data
            return tile.no_data is not None

        tiles = self.list_tiles(probabilities)
        has_no_data = list(self.map_tiles_in_order(fill_window, tiles, "Labelling"))
        return WindowLabels(labels, no_data if any(has_no_data) else None, maps)

    def label_tile(
        self, window: Window, probabilities: bool = False, cache: FeatureCache | None = None
    ) -> WindowLabels:
        """Label `window`. With a region stage, it is thread-safe once `postprocessor` exists."""
        if self.rulebase.regions and not probabilities:
            return self.postprocessor.label_window(window)
        tile = self.engine.label_window(self.pixels, window, probabilities, cache)
        return self.postprocessor.label_window(window, tile) if self.rulebase.regions else tile

    def explain_at(self, x: int, y: int, why_not: str | None = None) -> Explanation:
        """Explain the label of one pixel, labelling as little of the page as possible."""
        height, width = self.pixels.shape
        if not (0 <= x < width and 0 <= y < height):
            bounds = f"X runs from 0 to {width - 1} and Y from 0 to {height - 1}"
            raise RulekbError(f"has no pixel {x},{y}: {bounds}", self.raster.name)
        clipped = get_clipped_source(self._image)
        if clipped and not clipped.read_clip_mask(Window(y, x, y + 1, x + 1)).any():
            raise RulekbError(f"has its pixel {x},{y} outside of `within`", self.raster.name)
        xs, ys = np.array([[x], [y]])
        explanation = self.engine.explain(self.pixels, xs, ys, why_not)
        if self.rulebase.regions:
            local = postprocess_around_pixel(self.engine, self._image, x, y, self.threads)
            postprocessor = local or self.postprocessor
            explanation = postprocessor.extend_explanation(explanation, xs, ys, self.scale)
        page = f" on page 1 of {len(self.pages):,}" if self.pages else ""
        return replace(explanation, location=f"pixel {x},{y}{page}")

    def explain_region(self, number: int, why_not: str | None = None) -> Explanation:
        """Explain the label of region `number`, which counts from 1."""
        self.require_region(number)
        explanation = next(self.explain_regions(np.array([number]), why_not))
        x, y = self.regions.interior_points[number - 1]
        size = f"{self.regions.pixels[number - 1]:,} px"
        if unit := self.geometry.length_unit:
            size = f"{self.measurements.diameter[number - 1]:.3g} {unit} across, {size}"
        return replace(explanation, location=f"region {number} ({size} around {x},{y})")

    def explain_regions(self, numbers: Array, why_not: str | None = None) -> Iterator[Explanation]:
        """Explain the regions `numbers`, each from a sample of its pixels, in one pass."""
        region_indices, all_xs, all_ys = self.regions.sample_regions(numbers, MAX_EXPLAINED_PIXELS)
        boundaries = np.flatnonzero(np.diff(region_indices)) + 1
        groups = list(zip(np.split(all_xs, boundaries), np.split(all_ys, boundaries), strict=True))
        explanations = self.engine.explain_groups(
            self.pixels, groups, why_not, threads=self.threads
        )
        for explanation, (xs, ys) in zip(explanations, groups, strict=True):
            if self.rulebase.regions:
                explanation = self.postprocessor.extend_explanation(explanation, xs, ys, self.scale)
            yield explanation

    def select_pixel(self, x: int, y: int) -> SampleSelection:
        return select_pixel_samples(self.engine, self.pixels, np.array([x]), np.array([y]))

    def select_region(self, number: int) -> SampleSelection:
        xs, ys = self.regions.sample_region(number, MAX_EXPLAINED_PIXELS)
        return select_pixel_samples(self.engine, self.pixels, xs, ys)

    def require_region(self, number: int) -> None:
        """Raise unless the page has a region with this `number`."""
        if not 1 <= number <= self.regions.count:
            message = (
                f"has no region {number}: it has {self.regions.count:,}, numbered from 1, "
                "which 'rulekb regions' lists"
            )
            raise RulekbError(message, self.raster.name)

    def list_tiles(self, probabilities: bool = False) -> list[Window]:
        """List the windows that cover the page."""
        tile_size = resolve_tile_size(self.engine, self.tile, probabilities)
        if not (self.tile or probabilities):
            tile_size = choose_tile_size(tile_size, [self.pixels.shape], self.threads)
        return list(get_full_window(self.pixels).iter_tiles(tile_size))

    def map_tiles_in_order(
        self, function: Callable[[Job], T], tiles: Iterable[Job], stage: str
    ) -> Iterator[T]:
        """Apply `function` to `tiles` in parallel, reporting progress under the name `stage`."""
        return map_tiles(function, tiles, self.threads, self.progress, stage)

    def _load_page(self, raster: Raster, in_pixels: bool = False) -> None:
        self.raster = raster
        self.geometry = Geometry() if in_pixels else resolve_geometry(raster, self.reading)
        self.scale = Scale(self.geometry.length_unit or PIXEL_UNIT, self.geometry.compute_spacing)
        self._image = preprocess_page(raster, self.engine.spec, self.reading)
        self.pixels = self.engine.prepare_image(self._image)

    def _postprocess_page(self) -> RegionPostprocessor:
        map_windows = partial(
            self.map_tiles_in_order, tiles=self.list_tiles(), stage="Finding regions"
        )
        return postprocess_page(self.engine, self._image, map_windows, self.threads)


def describe_resampling(spec: ImageSpec, image: Pixels) -> str | None:
    """Return a message if the preprocessed `image` is resampled to the pixel size of `spec`."""
    scaled = image.scaled_pixels if isinstance(image, RescaledImage) else image
    if scaled.shape == image.shape or not spec.pixel_size:
        return None
    zoom = np.divide(scaled.shape, image.shape)
    return (
        f"resampled by a factor of {max(*zoom, *1 / zoom):.2g} to the rules' pixel size of "
        f"{format_pixel_size(spec.pixel_size)}. If the image's pixel size is wrong, "
        "specify `pixel_size`."
    )
