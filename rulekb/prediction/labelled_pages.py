"""Batches of pixels whose true classes come from several sources, such as masks and strokes."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from rulekb.engine.images import ImageEngine
from rulekb.model.pixels import Array, LabelledImage, Pixels, get_full_window
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.pixels import TileBatch
from rulekb.tiles import SMALL_TILE_SIZE, T, Tile, list_tiles, map_tiles

LabelledPage = tuple[LabelledImage, Sequence[str]]
"""A page at its own resolution, with the class names of its labels 1, 2, 3 and so on."""

_UNDECLARED_CLASS = 255


def map_labelled_tiles(
    engine: ImageEngine,
    pages: Iterable[LabelledPage],
    function: Callable[[TileBatch], T],
    progress: ProgressCallback = ignore_progress,
) -> Iterator[T]:
    """Apply `function` to each tile of `pages` that has a labelled pixel.

    A page that occurs several times is used once. Its later labels override its earlier ones.
    """
    codes = {name: code for code, name in enumerate(engine.rulebase.class_names, 1)}
    layers_by_name: dict[str, list[tuple[LabelledImage, Array]]] = defaultdict(list)
    for image, class_names in pages:
        lookup = np.array([0, *(codes.get(n, _UNDECLARED_CLASS) for n in class_names)], np.uint8)
        layers_by_name[os.path.realpath(image.name)].append((image, lookup))
    page_layers = list(layers_by_name.values())
    images = [layers[-1][0].pixels for layers in page_layers]

    @lru_cache
    def prepare_page(page_index: int) -> Pixels:
        return engine.prepare_image(images[page_index])

    def process_tile(tile: Tile) -> list[T]:
        truth = np.zeros(tile.window.shape, np.uint8)
        for image, lookup in page_layers[tile.page]:
            labels = lookup[image.labels.read(tile.window)[0]]
            np.copyto(truth, labels, where=labels > 0)
        if not truth.any():
            return []
        return [function(TileBatch(engine, prepare_page(tile.page), tile.window, truth))]

    tiles = list_tiles(map(get_full_window, images), SMALL_TILE_SIZE)
    for results in map_tiles(process_tile, tiles, None, progress):
        yield from results
