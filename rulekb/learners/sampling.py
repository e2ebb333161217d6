"""Attribute values at a random sample of labelled pixels, computed in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulekb.engine.image_graph import ImageGraph
from rulekb.features import source
from rulekb.features.catalogue import build_feature_node
from rulekb.features.filters import resample_to_stride
from rulekb.features.graph import Node, evaluate_graph
from rulekb.features.signatures import RecipeContext
from rulekb.learners.examples import select_examples
from rulekb.model import Attribute, ImageSpec, Recipe, RuleBase
from rulekb.model.pixels import Array, ImageSet, LabelledImage, Pixels, Window, get_full_window
from rulekb.model.training import Examples
from rulekb.tiles import SMALL_TILE_SIZE, list_tiles, map_parallel


class LevelExamples(NamedTuple):
    """A level's examples and, after the first level, the previous scores: (classes, samples)."""

    examples: Examples
    previous_scores: Array | None


@dataclass(frozen=True)
class SampleCoordinates:
    """The samples in one tile of an image. `rows` and `columns` count grid points, not pixels."""

    image_index: int
    rows: Array
    columns: Array
    target: Array
    weights: Array


class PixelSample:
    """About `per_class` labelled points of each class on the grid of `spec`, with a value cache.

    Samples are ordered by tile and then by row. For each sample, `weights` restores the frequency
    of its class, `image_indices` identifies its image, and `x` is its column in pixels.
    """

    def __init__(
        self,
        images: Sequence[LabelledImage],
        spec: ImageSpec,
        class_count: int,
        per_class: int,
        seed: int,
    ) -> None:
        self.spec = spec
        self._tiles = tiles = _draw_coordinates(images, class_count, spec.grid, per_class, seed)
        self._pixels = {
            index: source.apply_equalisation(images[index].pixels, spec)
            for index in {tile.image_index for tile in tiles}
        }
        self._cache: dict[Node, Array] = {}
        self.target = np.concatenate([tile.target for tile in tiles])
        self.weights = np.concatenate([tile.weights for tile in tiles])
        self.image_indices = np.concatenate(
            [np.full(len(tile.target), tile.image_index) for tile in tiles]
        )
        self.x = np.concatenate([tile.columns * spec.grid for tile in tiles])

    def compute_recipes(self, recipes: Iterable[Recipe]) -> Array:
        """Return the values of `recipes` that read only the image, as (recipes, samples)."""
        context = RecipeContext(self.spec)
        return self.compute_planes([build_feature_node(recipe, context) for recipe in recipes])

    def compute_level(
        self, rulebase: RuleBase, level_index: int
    ) -> tuple[tuple[Attribute, ...], Array, Array | None]:
        """Return the attributes up to `level_index`, their values, and the previous scores."""
        graph = ImageGraph(rulebase, rulebase.match)
        levels = rulebase.levels[: level_index + 1]
        attributes = tuple(attribute for level in levels for attribute in level.attributes)
        scores = (
            graph.inference.level_results[level_index - 1].outcome.scores if level_index else None
        )
        planes, count = self.compute_planes(graph.get_values(attributes), scores), len(attributes)
        return attributes, planes[:count], planes[count:] if level_index else None

    def compute_planes(self, nodes: Sequence[Node], scores: Node | None = None) -> Array:
        """Return one row of values for each of `nodes`, and then one per class of `scores`."""
        uncached = [node for node in dict.fromkeys(nodes) if node not in self._cache]
        score_planes: Iterable[Array] = ()
        if outputs := [*uncached, *filter(None, [scores])]:
            planes = _evaluate_nodes(outputs, self.spec.grid, self._pixels, self._tiles)
            self._cache.update(zip(uncached, planes, strict=False))
            score_planes = planes[len(uncached) :]
        return np.array([*(self._cache[node] for node in nodes), *score_planes])


def sample_level(
    rulebase: RuleBase, level_index: int, images: ImageSet, per_class: int, seed: int = 0
) -> LevelExamples:
    """Sample about `per_class` examples of each class for a level, leaving out no-data pixels.

    The labels of `images` and the targets of the result both refer to `images.classes`.
    """
    assert rulebase.image
    classes = tuple(definition.name for definition in images.classes)
    sample = PixelSample(images.images, rulebase.image, len(classes), per_class, seed)
    attributes, values, scores = sample.compute_level(rulebase, level_index)
    nodata = sample.compute_planes([source.build_nodata_node(rulebase.image)])[0]
    valid = np.flatnonzero(nodata == 0)
    examples = Examples(attributes, values, classes, sample.target, sample.weights)
    return LevelExamples(
        select_examples(examples, valid), None if scores is None else scores.take(valid, axis=1)
    )


def _draw_coordinates(
    images: Sequence[LabelledImage], class_count: int, grid: int, per_class: int, seed: int
) -> list[SampleCoordinates]:
    tiles = list_tiles([get_full_window(image.labels) for image in images], SMALL_TILE_SIZE)

    def read_labels(image_index: int, window: Window) -> Array:
        return images[image_index].labels.read(window)[0, ::grid, ::grid]

    counts = np.array(
        [np.bincount(read_labels(*tile).ravel(), minlength=class_count + 1) for tile in tiles]
    )
    probabilities = np.minimum(1, per_class / np.maximum(counts.sum(axis=0), 1))
    probabilities[0] = 0  # Label 0 marks unlabelled pixels.
    rng, coordinates = np.random.default_rng(seed), []
    for (image_index, window), tile_counts in zip(tiles, counts, strict=True):
        if not tile_counts[1:].any():
            continue
        labels = read_labels(image_index, window)
        rows, columns = np.nonzero(rng.random(labels.shape, np.float32) < probabilities[labels])
        if len(rows):
            labels = labels[rows, columns].astype(np.int32)
            rows, columns = rows + window.top // grid, columns + window.left // grid
            coordinates.append(
                SampleCoordinates(image_index, rows, columns, labels - 1, 1 / probabilities[labels])
            )
    return coordinates


def _evaluate_nodes(
    nodes: Sequence[Node], grid: int, pixels: dict[int, Pixels], tiles: Sequence[SampleCoordinates]
) -> Array:
    """Return the planes of `nodes` as (planes, samples). A map without planes gives zeros."""
    nodes = [resample_to_stride(node, grid) if node.stride > grid else node for node in nodes]

    def evaluate_tile(tile: SampleCoordinates) -> Array:
        top, left = int(tile.rows.min()) * grid, int(tile.columns.min()) * grid
        bottom, right = int(tile.rows.max()) * grid + 1, int(tile.columns.max()) * grid + 1
        maps = evaluate_graph(nodes, pixels[tile.image_index], Window(top, left, bottom, right))
        planes = []
        for node in nodes:
            feature_map, step = maps[node], grid // node.stride
            rows, columns = (
                tile.rows * step - feature_map.top,
                tile.columns * step - feature_map.left,
            )
            values = feature_map.array[:, rows, columns]
            planes.append(values if len(values) else np.zeros((1, len(rows))))
        return np.concatenate(planes, dtype=np.float32)

    return np.concatenate(map_parallel(evaluate_tile, tiles), axis=1)
