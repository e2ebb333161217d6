"""Labels, explanations and feature maps for any window of an image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rulekb.engine.image_graph import ImageGraph
from rulekb.engine.labels import (
    FeatureCache,
    Labeller,
    WindowLabels,
    find_nearest_samples,
    upsample_nearest,
)
from rulekb.engine.matching import compute_rule_degrees, match_rules
from rulekb.engine.pixel_explanation import explain_point_groups
from rulekb.engine.scoring import resolve_match_mode
from rulekb.features.catalogue import get_section_radius
from rulekb.features.filters import resample_to_stride
from rulekb.features.graph import compute_sample_window, compute_total_radius, evaluate_graph
from rulekb.features.source import NODATA_FILL_RADIUS, apply_equalisation
from rulekb.model import Match, RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array, Pixels, Window
from rulekb.model.rescaling import (
    RescaledImage,
    get_bounding_window,
    read_at_indices,
    take_at_indices,
)
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.stacks import Section, Stack
from rulekb.tiles import LARGE_TILE_SIZE, SMALL_TILE_SIZE, TILE_SIZE

__all__ = [
    "MAX_EXPLAINED_PIXELS",
    "FeatureCache",
    "ImageEngine",
    "PixelCoordinates",
    "WindowLabels",
]

PixelCoordinates = tuple[Array, Array]
"""The ys and xs of some pixels, relative to a window."""

MAX_EXPLAINED_PIXELS = 5_000
"""A larger group is explained by an even sample of its pixels, which gives fractions within 1%."""


class ImageEngine:
    """Applies `rulebase` to images. It is thread-safe.

    `match` overrides the declared mode, and with `closed_set` every pixel with data gets a
    class. `tile_size` is a good side for a window, and `halo` bounds how many pixels around a
    window are read.

    Windows and coordinates are in the image's own pixels. In a `RescaledImage`, each pixel has
    the outcome of the scaled pixel at its location.
    """

    def __init__(
        self, rulebase: RuleBase, match: Match | None = None, closed_set: bool = False
    ) -> None:
        assert rulebase.image
        self.rulebase, self.spec, self.closed_set = rulebase, rulebase.image, closed_set
        self.match = resolve_match_mode(rulebase, match)
        self.graph = ImageGraph(rulebase, self.match, closed_set)
        self._labeller, inference = Labeller(self.graph), self.graph.inference
        radius = compute_total_radius([inference.outcome.best, *inference.rejections.values()])
        self.halo = radius + self.spec.grid + NODATA_FILL_RADIUS
        self.tile_size = TILE_SIZE if self.spec.grid < 4 else LARGE_TILE_SIZE

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageEngine, (self.rulebase, self.match, self.closed_set)

    def prepare_image(self, pixels: Pixels) -> Pixels:
        """Apply whole-image statistics. Call it once, and pass the result to the other methods."""
        if isinstance(pixels, RescaledImage):
            return replace(pixels, scaled_pixels=self.prepare_image(pixels.scaled_pixels))
        if not isinstance(pixels, Section) and any(map(get_section_radius, self.rulebase.levels)):
            return self.prepare_image(Stack(lambda _: pixels, 1).get_section(0))
        return apply_equalisation(pixels, self.spec)

    def label_window(
        self,
        pixels: Pixels,
        window: Window,
        probabilities: bool = False,
        cache: FeatureCache | None = None,
    ) -> WindowLabels:
        """Label a `window` of `pixels`, with the classes' `probabilities` if requested.

        With a `cache`, the maps of the window are reused from it and stored in it.
        """
        if not isinstance(pixels, RescaledImage):
            return self._labeller.label_window(pixels, window, probabilities, cache)
        labels, nodata_mask = np.empty(window.shape, np.uint8), pixels.read_nodata_mask(window)
        planes = np.empty((len(self.rulebase.classes) * probabilities, *window.shape), np.float32)
        # An enlarged window is labelled in tiles, so that it takes no more memory than any other.
        zoom = max(np.divide(pixels.scaled_pixels.shape, pixels.shape))
        for tile in window.iter_tiles(math.ceil(self.tile_size / zoom)):
            slices = tile.slices_within(window)
            if nodata_mask is not None and nodata_mask[slices].all():
                continue
            indices = pixels.get_scaled_indices(tile)
            scaled_window = get_bounding_window(*indices)
            scaled = self.label_window(pixels.scaled_pixels, scaled_window, probabilities, cache)
            labels[slices] = take_at_indices(scaled.labels, scaled_window, *indices)
            if scaled.probabilities is not None:
                planes[:, *slices] = take_at_indices(scaled.probabilities, scaled_window, *indices)
        if nodata_mask is not None:
            labels *= ~nodata_mask
            np.copyto(planes, 0, where=nodata_mask)
        return WindowLabels(labels, nodata_mask, planes if probabilities else None)

    def explain(
        self,
        pixels: Pixels,
        xs: Sequence[int] | Array,
        ys: Sequence[int] | Array,
        why_not: str | None = None,
        cache: FeatureCache | None = None,
    ) -> Explanation:
        """Explain the pixel at `xs` and `ys`, or several pixels by their means."""
        return next(self.explain_groups(pixels, [(xs, ys)], why_not, cache))

    def explain_groups(
        self,
        pixels: Pixels,
        groups: Sequence[tuple[Sequence[int] | Array, ...]],
        why_not: str | None = None,
        cache: FeatureCache | None = None,
        threads: int | None = 1,
    ) -> Iterator[Explanation]:
        """Explain each of `groups`, a pair of xs and ys, with one pass over the image."""
        point_groups, forced_nodata = [], []
        for xs, ys in groups:
            points, is_nodata = np.array([np.atleast_1d(ys), np.atleast_1d(xs)], np.int64), False
            if isinstance(pixels, RescaledImage):
                if points.shape[1] == 1:
                    is_nodata = pixels.read_nodata_mask(get_bounding_window(*points)) is not None
                points = pixels.scale_points(points)
            indices = np.linspace(
                0, points.shape[1] - 1, min(points.shape[1], MAX_EXPLAINED_PIXELS)
            )
            point_groups.append(points[:, indices.round().astype(np.intp)])
            forced_nodata.append(is_nodata)
        scaled_pixels = pixels.scaled_pixels if isinstance(pixels, RescaledImage) else pixels
        # Without a cache, the halos of small tiles would dominate on a coarse grid.
        tile_size = SMALL_TILE_SIZE if cache else self.tile_size // 2
        yield from explain_point_groups(
            self.graph,
            scaled_pixels,
            point_groups,
            forced_nodata,
            why_not,
            cache,
            tile_size,
            threads,
        )

    def compute_attribute_map(
        self, pixels: Pixels, window: Window, name: str, cache: FeatureCache | None = None
    ) -> Array:
        """Return the value of the attribute `name` that the rules read at each pixel."""
        if isinstance(pixels, RescaledImage):
            read = partial(self.compute_attribute_map, pixels.scaled_pixels, name=name, cache=cache)
            return read_at_indices(read, *pixels.get_scaled_indices(window))
        values, sample_window = self._compute_attributes([name], pixels, window, cache)
        return upsample_nearest(values[0], sample_window, self.spec.grid, window)

    def sample_attributes(
        self,
        pixels: Pixels,
        window: Window,
        names: Sequence[str],
        points: PixelCoordinates,
        cache: FeatureCache,
    ) -> Array:
        """Return (names, points): the values that the rules read at `points` in `window`."""
        if isinstance(pixels, RescaledImage):
            rows, columns = pixels.get_scaled_indices(window)
            points = rows[points[0]] - rows[0], columns[points[1]] - columns[0]
            scaled_window = get_bounding_window(rows, columns)
            return self.sample_attributes(pixels.scaled_pixels, scaled_window, names, points, cache)
        values, sample_window = self._compute_attributes(names, pixels, window, cache)
        rows, columns = (
            find_nearest_samples(points[axis] + window[axis], self.spec.grid, size)
            - sample_window[axis]
            for axis, size in enumerate(pixels.shape)
        )
        return np.ascontiguousarray(values[:, rows, columns])

    def get_attribute_radius(self, name: str) -> int:
        """Return the distance, in pixels, up to which the image can affect the attribute."""
        return compute_total_radius([self.graph.attributes[name]])

    def compute_rule_map(
        self,
        pixels: Pixels,
        window: Window,
        rule_name: str,
        cache: FeatureCache | None = None,
        graded: bool = False,
    ) -> Array:
        """Return where all conditions of a rule hold or, if `graded`, the rule's degree."""
        if isinstance(pixels, RescaledImage):
            return read_at_indices(
                lambda area: self.compute_rule_map(
                    pixels.scaled_pixels, area, rule_name, cache, graded
                ),
                *pixels.get_scaled_indices(window),
            )
        rule = next(rule for rule in self.rulebase.rules if rule.name == rule_name)
        attributes = filter_tested_attributes(self.rulebase.attributes, [rule])
        names = [attribute.name for attribute in attributes]
        values, sample_window = self._compute_attributes(names, pixels, window, cache)
        columns = values.reshape(len(values), math.prod(sample_window.shape))
        rule_map = (compute_rule_degrees if graded else match_rules)([rule], attributes, columns)
        return upsample_nearest(
            rule_map.reshape(sample_window.shape), sample_window, self.spec.grid, window
        )

    def compute_always_labels(self, pixels: Pixels, window: Window) -> Array:
        """Return the class number that `always` rules give each pixel, or 0 where none fires."""
        rulebase, labels = self.rulebase, np.zeros(window.shape, np.uint8)
        for rule in reversed([rule for rule in rulebase.enabled_rules if rule.always]):
            class_number = rulebase.class_numbers[rulebase.class_names.index(rule.class_name)]
            labels[self.compute_rule_map(pixels, window, rule.name)] = class_number
        return labels

    def _compute_attributes(
        self, names: Sequence[str], pixels: Pixels, window: Window, cache: FeatureCache | None
    ) -> tuple[Array, Window]:
        """Return (names, rows, columns) on the grid, and the window of samples that it covers."""
        nodes = [resample_to_stride(self.graph.attributes[name], self.spec.grid) for name in names]
        maps = evaluate_graph(nodes, pixels, window, (cache or {}).get(window))
        sample_window = compute_sample_window(window, self.spec.grid, pixels.shape)
        values = np.array([maps[node].view(sample_window) for node in nodes], np.float32)
        return values.reshape(len(nodes), *sample_window.shape), sample_window
