"""Evaluating a window in bands of rows gives, bit for bit, the values of a single band."""

from dataclasses import dataclass

import numpy as np
import pytest

from rulekb.features import graph
from rulekb.features.arena import Arena
from rulekb.features.catalogue import (
    build_feature_node,
    list_structure_features,
    list_texture_features,
)
from rulekb.features.signatures import RecipeContext
from rulekb.features.source import build_nodata_node
from rulekb.model import ImageSpec
from rulekb.model.pixels import Window


@dataclass
class CopyingPixels:
    """Returns a new array from each read, as a file does."""

    values: np.ndarray

    @property
    def shape(self):
        return self.values.shape[1:]

    def read(self, window):
        return self.values[:, *window.slices].copy()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("window", [Window(0, 0, 701, 45), Window(333, 7, 410, 30)])
@pytest.mark.parametrize("band_height", [23, 150])
def test_bands_change_no_value(monkeypatch, dtype, window, band_height):
    monkeypatch.setattr(graph, "BAND_PIXELS", 45 * band_height)
    pixels = CopyingPixels(np.random.default_rng(0).integers(0, 256, (1, 701, 45)).astype(dtype))
    if dtype is np.float32:
        pixels.values[:, 340:360, 5:20] = np.nan
    spec = ImageSpec(("grey",), 0, 255)
    recipes = [
        *list_structure_features(spec, ()).values(),
        *list_texture_features(spec, 8, False).values(),
    ]
    nodes = [build_feature_node(recipe, RecipeContext(spec)) for recipe in recipes]
    nodata_node = build_nodata_node(spec)
    expected, covered_rows = graph.evaluate_graph(nodes, pixels, window), []
    for band, maps in graph.evaluate_bands([*nodes, nodata_node], pixels, window, Arena()):
        covered_rows += range(band.top, band.bottom)
        nodata_mask = np.isnan(pixels.read(band)[0])
        assert np.array_equal(maps[nodata_node].view(band).any(axis=0), nodata_mask)
        for node in nodes:
            samples = graph.compute_sample_window(band, node.stride, pixels.shape)
            assert np.array_equal(maps[node].view(samples), expected[node].view(samples))
    assert covered_rows == list(range(window.top, window.bottom))
