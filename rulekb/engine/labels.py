"""Turns the scores on the grid of an image into a label for each pixel."""

import threading
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rulekb.engine.explanation import softmax
from rulekb.engine.image_graph import ImageGraph
from rulekb.engine.score_kernels import label_by_nearest, relabel_borders
from rulekb.features.arena import Arena
from rulekb.features.arithmetic import apply_pointwise
from rulekb.features.filters import resample_window
from rulekb.features.graph import (
    FeatureMap,
    Node,
    compute_sample_window,
    evaluate_bands,
    evaluate_graph,
)
from rulekb.model import Match
from rulekb.model.pixels import Array, Pixels, Window

FeatureCache = dict[Any, Any]
"""The maps of each window of one image. A caller starts with an empty one and treats it as opaque.

Labelling the image again after an edit of the rules then reuses the maps that did not change.
"""


class WindowLabels(NamedTuple):
    """`labels` has a class number for each pixel, or 0. `no_data` is None if there is none.

    `probabilities` has the shape (classes, rows, columns) if it was requested. For covers it has
    the scores. It is 0 at pixels without a class.
    """

    labels: Array
    no_data: Array | None
    probabilities: Array | None


class Labeller:
    """Labels windows with `graph`. It is thread-safe."""

    def __init__(self, graph: ImageGraph) -> None:
        self._graph, inference = graph, graph.inference
        self._class_numbers = np.array(graph.rulebase.class_numbers, np.uint8)
        self._outputs = [*inference.outcome, inference.model_scores, graph.nodata_mask]
        self._rejection = None
        if rejections := list(inference.rejections.values()):
            self._rejection = reduce(partial(apply_pointwise, np.maximum), rejections)
            self._outputs.append(self._rejection)
        self._cached_outputs = [*self._outputs, *inference.novelty_values, *rejections]
        for result in inference.level_results:
            self._cached_outputs += [*result.values, result.outcome.scores]
        self._thread_state = threading.local()

    def label_window(
        self, pixels: Pixels, window: Window, probabilities: bool, cache: FeatureCache | None
    ) -> WindowLabels:
        """See `ImageEngine.label_window`. `pixels` must be at the scale of the rules."""
        # The arena is put back only on success, because an exception leaves its blocks allocated.
        arena = vars(self._thread_state).pop("arena", None) or Arena()
        if cache is None:
            bands = evaluate_bands(self._outputs, pixels, window, arena)
        else:
            cache[window] = evaluate_graph(self._cached_outputs, pixels, window, cache.get(window))
            bands = iter([(window, cache[window])])
        labels, nodata_mask = np.empty(window.shape, np.uint8), None
        planes = np.empty((len(self._class_numbers) * probabilities, *window.shape), np.float32)
        for band, maps in bands:
            rows = band.slices_within(window)[0]
            sample_window = compute_sample_window(band, self._graph.grid, pixels.shape)
            self._label_band(maps, sample_window, band, labels[rows])
            if (band_mask := maps[self._graph.nodata_mask].view(band)).any():
                nodata_mask = np.zeros(window.shape, bool) if nodata_mask is None else nodata_mask
                nodata_mask[rows] = band_mask[0]
                labels[rows][band_mask[0]] = 0
            if probabilities:
                band_probabilities = self._compute_probabilities(maps, sample_window, band)
                planes[:, rows] = np.where(labels[rows] > 0, band_probabilities, 0)
        self._thread_state.arena = arena
        return WindowLabels(labels, nodata_mask, planes if probabilities else None)

    def _label_band(
        self, maps: dict[Node, FeatureMap], sample_window: Window, band: Window, labels: Array
    ) -> None:
        grid, outcome = self._graph.grid, self._graph.inference.outcome
        best = maps[outcome.best].view(sample_window)[0].astype(np.uint8)
        accepted = (
            maps[self._rejection].view(sample_window)[0] <= 0
            if self._rejection
            else np.ones_like(best, bool)
        )
        offset = band.top - sample_window.top * grid, band.left - sample_window.left * grid
        label_by_nearest(best, accepted, grid, *offset, self._class_numbers, labels)
        if self._graph.interpolates and grid > 1:
            scores = maps[outcome.scores]
            start = sample_window.top - scores.top, sample_window.left - scores.left
            relabel_borders(scores.array, *start, best, grid, *offset, self._class_numbers, labels)

    def _compute_probabilities(
        self, maps: dict[Node, FeatureMap], sample_window: Window, band: Window
    ) -> Array:
        graph = self._graph
        score_map = maps[graph.inference.model_scores]
        if graph.interpolates:
            out = np.empty((len(score_map.array), *band.shape), np.float32)
            scores = resample_window(score_map, band, 1, out)
        else:
            scores = upsample_nearest(
                score_map.view(sample_window), sample_window, graph.grid, band
            )
        return softmax(scores) if graph.match is Match.EVIDENCE else scores


def find_nearest_samples(coordinates: Array, grid: int, size: int) -> Array:
    """Return the index of the sample nearest to each pixel, on an axis of `size` pixels."""
    return np.asarray(np.minimum((coordinates + grid // 2) // grid, (size - 1) // grid))


def upsample_nearest(values: Array, sample_window: Window, grid: int, window: Window) -> Array:
    """Return a new array with the value of the nearest sample at each pixel of `window`.

    The last two axes of `values` cover `sample_window`.
    """
    if grid == 1:
        return np.array(values)
    for axis, start, stop, first_sample, last_sample in (
        (-1, window.left, window.right, sample_window.left, sample_window.right - 1),
        (-2, window.top, window.bottom, sample_window.top, sample_window.bottom - 1),
    ):
        samples = find_nearest_samples(np.arange(start, stop), grid, last_sample * grid + 1)
        values = values.take(samples - first_sample, axis)
    return values
