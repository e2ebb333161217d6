"""An image section in memory. Its feature maps are cached, so that relabelling is fast."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from rulekb.io.images.preprocessing import get_measurement_scale, infer_image_spec, preprocess_page
from rulekb.io.images.preview import render_rgb_image
from rulekb.model import ImageSpec, Rule, RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array, ArrayPixels, Pixels, Window
from rulekb.queries.patches import Patches, find_example_patches
from rulekb.tiles import SMALL_TILE_SIZE, TILE_SIZE, map_tiles
from rulekb.workspace.events import Callback
from rulekb.workspace.inputs import InputOptions
from rulekb.workspace.labelling import (
    CursorPosition,
    Labelling,
    Misclassification,
    OpenInput,
    T,
    build_class_lookup,
)
from rulekb.workspace.pages import ImageSection

if TYPE_CHECKING:
    from rulekb.engine.images import FeatureCache, ImageEngine
    from rulekb.prediction.datasets import Batch, SampleSelection
    from rulekb.regions.components import Regions

_MAX_CACHE_BYTES = 2 * 2**30


class OpenImage(OpenInput):
    """Opening does not import the engine, so `rgb_image` can be displayed before the labels."""

    def __init__(self, section: ImageSection, rulebase: RuleBase, options: InputOptions) -> None:
        self._section, self.window, self._options = section, section.window, options
        top, left, bottom, right = self.window
        self.initial_position = CursorPosition((left + right) // 2, (top + bottom) // 2)
        spec = rulebase.image or infer_image_spec([section.page.raster], options.reading)
        page_pixels = preprocess_page(section.page.raster, spec, options.reading)
        self.rgb_image = render_rgb_image(page_pixels.read(self.window), spec)
        self._truth_codes = (
            section.truth.image.labels.read(self.window)[0] if section.truth else None
        )
        # Each of these caches keeps only its latest entry.
        self._truth_cache: dict[bytes, Array] = {}
        self._pixel_cache: dict[ImageSpec, tuple[Pixels, Pixels, FeatureCache]] = {}

    def compute_labelling(self, rulebase: RuleBase, raise_if_cancelled: Callback) -> ImageLabelling:
        from rulekb.engine.images import ImageEngine

        engine = ImageEngine(rulebase, self._options.match, self._options.closed_set)
        if engine.spec not in self._pixel_cache:
            page_pixels = preprocess_page(
                self._section.page.raster, engine.spec, self._options.reading
            )
            self._pixel_cache = {engine.spec: (page_pixels, engine.prepare_image(page_pixels), {})}
        truth = self._get_truth(rulebase)
        return ImageLabelling(
            self._section, engine, *self._pixel_cache[engine.spec], truth, raise_if_cancelled
        )

    def _get_truth(self, rulebase: RuleBase) -> Array | None:
        """Return the true labels as class numbers of `rulebase`."""
        if self._section.truth is None:
            return None
        lookup = build_class_lookup(self._section.truth.class_names, rulebase)
        if lookup.tobytes() not in self._truth_cache:
            self._truth_cache = {lookup.tobytes(): lookup[self._truth_codes]}
        return self._truth_cache[lookup.tobytes()]


class ImageLabelling(Labelling):
    """The labels of one section. Arrays cover its window, but positions are page coordinates.

    `page_pixels` is the preprocessed page, on which regions are measured, and `pixels` is the same
    page after `ImageEngine.prepare_image`.
    """

    def __init__(
        self,
        section: ImageSection,
        engine: ImageEngine,
        page_pixels: Pixels,
        pixels: Pixels,
        feature_cache: FeatureCache,
        truth: Array | None,
        raise_if_cancelled: Callback,
    ) -> None:
        self._section, self._window = section, section.window
        self._engine, self._pixels, self._feature_cache = engine, pixels, feature_cache
        self._array_window = Window(0, 0, *section.window.shape)
        nodata_mask = np.zeros(section.window.shape, bool)

        def label_tile(tile: Window, cache: FeatureCache | None) -> Array:
            raise_if_cancelled()
            tile_labels, tile_nodata, _ = engine.label_window(pixels, tile, cache=cache)
            if tile_nodata is not None:
                nodata_mask[tile.slices_within(section.window)] = tile_nodata
            return tile_labels

        def compute_always_labels(window: Window) -> Array:
            top, left = section.window[:2]
            page_window = Window(
                window.top + top, window.left + left, window.bottom + top, window.right + left
            )
            return engine.compute_always_labels(pixels, page_window)

        rulebase, labels = engine.rulebase, self._assemble_tiles(label_tile, np.uint8)
        self._nodata_mask = nodata_mask if nodata_mask.any() else None
        self._postprocessor = None
        if rulebase.regions:
            from rulekb.regions.postprocessing import RegionPostprocessor

            self._scale = get_measurement_scale(rulebase, page_pixels)
            self._postprocessor = RegionPostprocessor(
                rulebase,
                _find_regions(labels, self._nodata_mask),
                ArrayPixels(page_pixels.read(section.window)),
                self._scale,
                compute_always_labels=compute_always_labels,
            )
            labels = self._postprocessor.label_window(self._array_window).labels
        super().__init__(rulebase, labels, truth)

    def get_array_index(self, position: CursorPosition) -> tuple[int, int]:
        return position.y - self._window.top, position.x - self._window.left

    def explain_label(self, position: CursorPosition, why_not: str | None) -> Explanation:
        xs, ys, location = self._sample_pixels(position)
        explanation = self._engine.explain(self._pixels, xs, ys, why_not, self._feature_cache)
        if self._postprocessor:
            explanation = self._postprocessor.extend_explanation(
                explanation, xs - self._window.left, ys - self._window.top, self._scale
            )
        return replace(explanation, location=location)

    def select_samples(self, position: CursorPosition) -> SampleSelection:
        from rulekb.prediction.pixels import select_pixel_samples

        xs, ys, _ = self._sample_pixels(position)
        return select_pixel_samples(self._engine, self._pixels, xs, ys)

    def map_batches(self, function: Callable[[Batch], T]) -> Iterator[T]:
        from rulekb.prediction.pixels import TileBatch

        def process_tile(tile: Window) -> T:
            slices = tile.slices_within(self._window)
            truth = None if self.truth is None else self._to_class_positions(self.truth[slices])
            return function(TileBatch(self._engine, self._pixels, tile, truth))

        return map_tiles(process_tile, self._window.iter_tiles(SMALL_TILE_SIZE))

    def compute_region_mask(self, position: CursorPosition) -> Array:
        """Return the boolean mask of the region that contains `position`."""
        number = self._get_region_number(self._regions, position)
        return self._regions.render_mask(number, self._array_window)

    def compute_firing(self, rule: Rule) -> Array:
        if self._postprocessor and rule.regional:
            return self._postprocessor.render_firing(rule, self._array_window)
        if not rule.selectors:
            return np.ones(self.labels.shape, bool)
        return self._assemble_tiles(
            lambda tile, cache: self._engine.compute_rule_map(self._pixels, tile, rule.name, cache),
            bool,
        )

    def compute_degrees(self, rule: Rule) -> Array:
        """Return the fraction of its weight that `rule` contributes at each pixel."""
        if rule.regional:
            return self.compute_firing(rule).astype(np.float32)
        return self._assemble_tiles(
            lambda tile, cache: self._engine.compute_rule_map(
                self._pixels, tile, rule.name, cache, graded=True
            )
        )

    def compute_attribute(self, name: str) -> Array:
        return self._assemble_tiles(
            lambda tile, cache: self._engine.compute_attribute_map(self._pixels, tile, name, cache)
        )

    def find_patches(self, attribute_name: str, rgb_image: Array, count: int) -> Patches:
        """Return `count` patches each where the attribute is low and where it is high.

        They are cut from `rgb_image`, which has shape (height, width, 3).
        """
        radius = self._engine.get_attribute_radius(attribute_name)
        return find_example_patches(
            self.compute_attribute(attribute_name), rgb_image, radius, count
        )

    def compute_probability(self, class_name: str) -> Array:
        """Return the probability of `class_name` at each pixel, or its score under covers."""
        class_index = self.rulebase.class_names.index(class_name)
        return self._reduce_probabilities(lambda probabilities: probabilities[class_index])

    def compute_uncertainty(self) -> Array:
        """Return 1 minus the margin between the two most probable classes at each pixel.

        The result is 1 where the label is unknown, and 0 where the image has no data.
        """

        def compute_tile_uncertainty(probabilities: Array) -> Array:
            best, runner_up = np.zeros((2, *probabilities.shape[1:]), np.float32)
            for plane in probabilities:
                best, runner_up = np.maximum(best, plane), np.clip(plane, runner_up, best)
            return np.asarray(1 - np.clip(best - runner_up, 0, 1))

        uncertainty = self._reduce_probabilities(compute_tile_uncertainty)
        uncertainty[self.labels == 0] = 1
        return uncertainty if self._nodata_mask is None else uncertainty * ~self._nodata_mask

    def find_misclassification(
        self, after: CursorPosition | None, direction: int
    ) -> Misclassification | None:
        """Step through the connected components of misclassified pixels, largest first."""
        components = self._error_components
        numbers = (np.flatnonzero(components.labels) + 1).tolist()
        current_number = after and self._get_region_number(components, after)
        if current_number in numbers:
            index = numbers.index(current_number) + direction
        else:
            index = 0 if direction > 0 else len(numbers) - 1
        if not 0 <= index < len(numbers):
            return None
        x, y = components.interior_points[numbers[index] - 1].tolist()
        position = CursorPosition(self._window.left + x, self._window.top + y)
        side_length = components.pixels[numbers[index] - 1] ** 0.5
        return Misclassification(position, index + 1, len(numbers), side_length)

    @cached_property
    def _regions(self) -> Regions:
        if self._postprocessor:
            return self._postprocessor.regions
        return _find_regions(self.labels, self._nodata_mask)

    @cached_property
    def _error_components(self) -> Regions:
        return _find_regions(self.error_mask.view(np.uint8), None)

    def _get_region_number(self, regions: Regions, position: CursorPosition) -> int:
        return regions.get_number_at(position.x - self._window.left, position.y - self._window.top)

    def _sample_pixels(self, position: CursorPosition) -> tuple[Array, Array, str]:
        """Return the page coordinates `xs` and `ys` to explain, and a description of them."""
        from rulekb.engine.images import MAX_EXPLAINED_PIXELS

        if position.is_region and (number := self._get_region_number(self._regions, position)):
            xs, ys = self._regions.sample_region(number, MAX_EXPLAINED_PIXELS)
            area = f"{self._regions.pixels[number - 1]:,} px"
            # The number would differ from that of `rulekb regions`, unless the whole page is open.
            location = f"region {number} ({area})" if self._section.is_whole_page else area
            return xs + self._window.left, ys + self._window.top, location
        return np.array([position.x]), np.array([position.y]), f"pixel {position.x},{position.y}"

    def _reduce_probabilities(self, reduce_classes: Callable[[Array], Array]) -> Array:
        """Map each tile's (classes, height, width) probabilities to (height, width) values."""

        def compute_tile(tile: Window, cache: FeatureCache | None) -> Array:
            probabilities = self._engine.label_window(self._pixels, tile, True, cache).probabilities
            assert probabilities is not None
            return reduce_classes(probabilities)

        return self._assemble_tiles(compute_tile)

    def _assemble_tiles(
        self,
        compute_tile: Callable[[Window, FeatureCache | None], Array],
        dtype: DTypeLike = np.float32,
    ) -> Array:
        """Run `compute_tile` on all tiles in parallel, and join the results into one array.

        Only the first tiles use the feature cache, so that it stays within `_MAX_CACHE_BYTES`.
        """
        rulebase, grid = self._engine.rulebase, self._engine.spec.grid
        map_count = len(rulebase.attributes) + len(rulebase.classes) * len(rulebase.levels)
        cached_tile_count = _MAX_CACHE_BYTES * grid**2 // (4 * map_count * TILE_SIZE**2)
        output = np.empty(self._window.shape, dtype)

        def fill_tile(indexed_tile: tuple[int, Window]) -> None:
            index, tile = indexed_tile
            cache = self._feature_cache if index < cached_tile_count else None
            output[tile.slices_within(self._window)] = compute_tile(tile, cache)

        list(map_tiles(fill_tile, enumerate(self._window.iter_tiles(TILE_SIZE))))
        return output


def _find_regions(labels: Array, nodata_mask: Array | None) -> Regions:
    from rulekb.regions.components import Regions

    return Regions.from_labels(labels, nodata_mask)
