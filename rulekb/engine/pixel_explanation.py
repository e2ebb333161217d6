"""Explains groups of pixels, from the values of the graph at them and around them.

Points are arrays of shape (2, points), with the ys and the xs.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rulekb.engine.explanation import build_explanation
from rulekb.engine.image_graph import ImageGraph
from rulekb.engine.labels import FeatureCache, find_nearest_samples
from rulekb.engine.levels import Inference, LevelResult, Outcome
from rulekb.engine.matching import compute_program_degrees
from rulekb.engine.score_kernels import interpolate_points
from rulekb.features.filters import resample_to_stride
from rulekb.features.graph import FeatureMap, Node, evaluate_graph
from rulekb.model import Recipe
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array, Pixels, Window
from rulekb.tiles import group_points_by_tile, map_tiles

_NEIGHBOUR_COUNT = 512  # Enough to hit every sample of the grid in a typical window.
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))

_StepKey = tuple[int, str]
"""The number of a level, and the name of one of its spatial steps."""


def explain_point_groups(
    graph: ImageGraph,
    pixels: Pixels,
    groups: Sequence[Array],
    forced_nodata: Sequence[bool],
    why_not: str | None,
    cache: FeatureCache | None,
    tile_size: int,
    threads: int | None,
) -> Iterator[Explanation]:
    """Yield an explanation for each of `groups` of points, after one pass over `pixels`.

    A group is no-data if most of its points are, or if its entry in `forced_nodata` is set.
    """
    step_radii = {
        (level_number, step.name): _get_step_radius(step, graph.grid)
        for level_number, level in enumerate(graph.rulebase.levels, 1)
        for step in level.steps
    }
    # Each group is followed by its neighbours in the window of each step.
    extended_groups = [
        np.hstack(
            [points, *(_sample_neighbours(points, r, pixels.shape) for r in step_radii.values())]
        )
        for points in groups
    ]
    sampled = _SampledGraph(graph, pixels, np.hstack(extended_groups), cache, tile_size, threads)
    start = 0
    for points, extended, is_nodata in zip(groups, extended_groups, forced_nodata, strict=True):
        group = slice(start, start + points.shape[1])
        neighbours = slice(group.stop, start + extended.shape[1])
        explanation = build_explanation(
            sampled.take_inference(group),
            why_not,
            {},
            sampled.take_interpolated_outcome(group),
            no_data=is_nodata or bool(sampled.nodata_mask[group].mean() > 0.5),
        )
        degrees = sampled.compute_window_degrees(neighbours, list(step_radii)) if step_radii else {}
        yield replace(explanation, sample_count=points.shape[1], window_degrees=degrees)
        start = neighbours.stop


def _get_step_radius(step: Recipe, grid: int) -> float:
    window = float(dict(step.options).get("window", grid))
    return window / 2 if step.name == "majority" else window


def _sample_neighbours(points: Array, radius: float, shape: tuple[int, int]) -> Array:
    """Return points within `radius` of `points`, distributed as a Gaussian of half of it."""
    ranks = np.arange(_NEIGHBOUR_COUNT)
    distances = radius * np.sqrt(-np.log1p((ranks + 0.5) / _NEIGHBOUR_COUNT * math.expm1(-2)) / 2)
    offsets = distances * [np.sin(ranks * _GOLDEN_ANGLE), np.cos(ranks * _GOLDEN_ANGLE)]
    shuffled_ranks = ranks * 199 % _NEIGHBOUR_COUNT  # Or the distance would grow down a region.
    centres = points[:, shuffled_ranks * points.shape[1] // _NEIGHBOUR_COUNT]
    neighbours = centres + offsets.round().astype(np.int64)
    return np.asarray(neighbours.clip(0, np.array(shape)[:, None] - 1))


class _SampledGraph:
    """The values of all nodes of the inference at `points`. Methods take a slice of the points.

    A value is stored once for each sample of the grid, however many points share that sample.
    """

    def __init__(
        self,
        graph: ImageGraph,
        pixels: Pixels,
        points: Array,
        cache: FeatureCache | None,
        tile_size: int,
        threads: int | None,
    ) -> None:
        self._inference = inference = graph.inference
        grid, (height, width), point_count = graph.grid, pixels.shape, points.shape[1]
        nodes = [*inference.rejections.values(), *inference.novelty_values, inference.model_scores]
        for result in inference.level_results:
            nodes += [*result.values, result.rule_scores, *(scores for _, scores in result.steps)]
            nodes += [*result.outcome, *filter(None, [result.final_mask])]
        grid_nodes = {node: resample_to_stride(node, grid) for node in nodes}
        self.nodata_mask = np.empty(point_count, bool)
        self._sample_indices = np.empty(point_count, np.intp)
        self._interpolated_scores = None
        if graph.interpolates and grid > 1:
            class_count = len(inference.class_names)
            self._interpolated_scores = np.empty((point_count, class_count), np.float32)

        def sample_tile(tile: tuple[Window, Array]) -> list[Array]:
            window, indices = tile
            # The cache is copied, because another thread may add to it.
            entries = list((cache or {}).items())
            cached_maps = next((maps for area, maps in entries if area.union(window) == area), None)
            maps = evaluate_graph(
                [graph.nodata_mask, *grid_nodes.values()], pixels, window, cached_maps
            )
            ys, xs = points[:, indices]
            self.nodata_mask[indices] = _take_samples(maps[graph.nodata_mask], ys, xs).any(axis=0)
            if self._interpolated_scores is not None:
                scores, _, top, left = maps[inference.outcome.scores]
                self._interpolated_scores[indices] = interpolate_points(
                    scores, ys - top * grid, xs - left * grid, grid
                )
            rows, columns = (
                find_nearest_samples(ys, grid, height),
                find_nearest_samples(xs, grid, width),
            )
            samples, self._sample_indices[indices] = np.unique(
                rows * width + columns, return_inverse=True
            )
            rows, columns = np.divmod(samples, width)
            return [_take_samples(maps[node], rows, columns) for node in grid_nodes.values()]

        tiles = group_points_by_tile(points[0], points[1], tile_size)
        tile_values, sample_count = list(map_tiles(sample_tile, tiles, threads)), 0
        for (_, indices), values in zip(tiles, tile_values, strict=True):
            self._sample_indices[indices] += sample_count
            sample_count += values[0].shape[1]
        self._values = {
            node: np.concatenate(arrays, axis=1)
            for node, *arrays in zip(grid_nodes, *tile_values, strict=True)
        }

    def take_inference(self, points: slice) -> Inference[Array, Array]:
        """Return the inference with arrays in place of its nodes."""
        inference = self._inference

        def take_node(node: Node) -> Array:
            return self._values[node].take(self._sample_indices[points], axis=1)

        results = [
            LevelResult(
                result.scorer,
                self._take_attributes(result.values, points),
                take_node(result.rule_scores),
                Outcome(take_node(result.outcome.scores), take_node(result.outcome.best)[0]),
                [(name, take_node(scores)) for name, scores in result.steps],
                take_node(result.final_mask)[0] > 0 if result.final_mask else None,
            )
            for result in inference.level_results
        ]
        return Inference(
            inference.class_names,
            results,
            {reason: take_node(node) for reason, node in inference.rejections.items()},
            inference.novelty_detector,
            self._take_attributes(inference.novelty_values, points),
            take_node(inference.model_scores),
        )

    def take_interpolated_outcome(self, points: slice) -> Outcome[Array] | None:
        if self._interpolated_scores is None:
            return None
        scores = self._interpolated_scores[points].T
        return Outcome(scores, scores.argmax(axis=0))

    def compute_window_degrees(
        self, neighbours: slice, steps: Sequence[_StepKey]
    ) -> dict[_StepKey, dict[str, float]]:
        """Return the rules' mean degrees for `steps`, which divide `neighbours` evenly."""
        window_degrees: dict[_StepKey, dict[str, float]] = {step: {} for step in steps}
        for result in self._inference.level_results:
            values = self._take_attributes(result.values, neighbours)
            degrees = compute_program_degrees(values, result.scorer.program)
            names = [rule.name for rule in result.scorer.rules]
            for step, step_degrees in zip(steps, np.hsplit(degrees, len(steps)), strict=True):
                window_degrees[step] |= zip(names, step_degrees.mean(axis=1).tolist(), strict=True)
        return window_degrees

    def _take_attributes(self, nodes: Sequence[Node], points: slice) -> Array:
        indices = self._sample_indices[points]
        values = np.array([self._values[node].take(indices) for node in nodes], np.float32)
        return values.reshape(len(nodes), len(indices))


def _take_samples(source: FeatureMap, rows: Array, columns: Array) -> Array:
    return source.array[:, rows - source.top, columns - source.left]
