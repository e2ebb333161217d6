import numpy as np
import pytest

from rulekb.features.catalogue import build_feature_node
from rulekb.features.graph import evaluate_graph
from rulekb.features.signatures import RecipeContext
from rulekb.model import ImageSpec
from rulekb.model.pixels import ArrayPixels, get_full_window


@pytest.fixture(scope="session")
def compute_feature():
    """A function that returns the `FeatureMap` of a recipe over an image, or over a window."""

    def evaluate_recipe(recipe, image, window=None, spec=None):
        pixels = ArrayPixels(image if image.ndim == 3 else image[None])
        node = build_feature_node(recipe, RecipeContext(spec or ImageSpec()))
        return evaluate_graph([node], pixels, window or get_full_window(pixels))[node]

    return evaluate_recipe


@pytest.fixture(params=[(61, 83), (64, 64), (7, 3), (1, 1), (2, 40)], ids=str)
def image(request):
    return np.random.default_rng(1).integers(0, 256, request.param).astype(np.uint8)
