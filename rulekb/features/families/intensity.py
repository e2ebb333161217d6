"""Brightness, and the arithmetic from which other features are composed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rulekb import features
from rulekb.features.signatures import (
    BAND,
    DEFAULT_COST,
    FINE_RELATIVE_GREY,
    FULL_RESOLUTION_COST,
    GREY,
    RELATIVE_GREY,
    WINDOW,
    Family,
    FeatureDict,
    Option,
    RecipeContext,
    average_recipe,
    list_averages,
    list_sizes,
)
from rulekb.model import ImageSpec, Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node

AVERAGED_CLAUSE = "averaged within {window:g} px"

_MIN_SCALE = 5e-4  # As a fraction of the declared range.
_PATCH_TOLERANCE = 1  # Pixels that differ this much in relative brightness are in other patches.
_MIN_DIVISOR = 1e-6  # As a fraction of the declared range.


def list_band_means(spec: ImageSpec, window: float) -> FeatureDict:
    """Return the mean of each band within `window` pixels, if there are several bands."""
    bands = spec.bands if len(spec.bands) > 1 else ()
    return {
        band: average_recipe(Recipe.from_call("brightness", band=band), window) for band in bands
    }


def _list_structure_features(spec: ImageSpec, band_pairs: Sequence[tuple[str, str]]) -> FeatureDict:
    return {
        "relative_brightness": RELATIVE_GREY,
        **list_averages("pixel_brightness", FINE_RELATIVE_GREY, 0, 2),
        **list_averages("relative_brightness", RELATIVE_GREY, 4, 8, 16, 32),
        **list_sizes("above_mean", "above_mean", RELATIVE_GREY, window=(4, 8, 16, 32)),
        **list_sizes("contrast", "contrast", window=(4, 8, 16, 64)),
        **list_sizes("patch_brightness", "patch", RELATIVE_GREY, window=(8, 32)),
        **list_averages("brightness", GREY, 0, 2, 8, 32),
    }


def _list_texture_features(spec: ImageSpec, window: float, rotation_invariant: bool) -> FeatureDict:
    return list_band_means(spec, window) | {"brightness": average_recipe(GREY, window)}


def _list_exposure_features(spec: ImageSpec) -> FeatureDict:
    """Contrast varies least between scenes over a wide window, so haze stands out there."""
    contrast = average_recipe(Recipe.from_call("contrast", window=4), 64)
    return {"fine_contrast_64px": contrast, "brightness_8px": average_recipe(GREY, 8)}


def _get_cost(call: Recipe) -> float:
    return FULL_RESOLUTION_COST if call == FINE_RELATIVE_GREY else DEFAULT_COST


FAMILY = Family(
    rank=10,
    structure=_list_structure_features,
    texture=_list_texture_features,
    exposure=_list_exposure_features,
    cost=_get_cost,
)


@FAMILY.declare_recipe(
    "{band}brightness",
    BAND,
    high="high {band}brightness",
    low="low {band}brightness",
    poles=("bright", "dark"),
)
def brightness(context: RecipeContext, band: str) -> Node:
    return features.source.build_band_node(context.spec, band)


@FAMILY.declare_recipe(
    "brightness compared with the surroundings",
    Option("cell", default=2, choices=(1, 2)),
    high="a brighter shade than its surroundings",
    low="a darker shade than its surroundings",
    poles=("bright", "dark"),
)
def relative_brightness(context: RecipeContext, cell: float) -> Node:
    grey, min_scale = brightness(context, ""), _MIN_SCALE * (context.spec.high - context.spec.low)
    return features.normalisation.standardise_locally(
        pooled(context, grey, cell), pooled(context, grey, 2), min_scale
    )


@FAMILY.declare_recipe(
    "contrast within {window:g} px",
    WINDOW,
    high="strong contrast{within}",
    low="an even shade{within}",
)
def contrast(context: RecipeContext, window: float) -> Node:
    grey = pooled(context, brightness(context, ""), 2)
    return ratio(context, spread(context, grey, window), mean(context, grey, window))


@FAMILY.declare_recipe("variation in {0} within {window:g} px", WINDOW, input_count=1)
def spread(context: RecipeContext, x: Node, window: float) -> Node:
    squares = mean(context, features.arithmetic.take_square(x), window)
    return features.arithmetic.take_deviation(squares, mean(context, x, window))


@FAMILY.declare_recipe(
    "how {more} a place is beside the mean within {window:g} px{of}",
    WINDOW,
    input_count=1,
    high="a {more} place for the {window:g} px around{of}",
    low="a {less} place for the {window:g} px around{of}",
)
def above_mean(context: RecipeContext, x: Node, window: float) -> Node:
    return features.arithmetic.subtract_maps(x, mean(context, x, window))


@FAMILY.declare_recipe(
    "how {more} the same patch is",
    WINDOW,
    input_count=1,
    detail="up to its edges or {window:g} px{of}",
    high="a {more} patch around it{of}",
    low="a {less} patch around it{of}",
)
def patch(context: RecipeContext, x: Node, window: float) -> Node:
    guide = mean(context, relative_brightness(context, 2), 3)
    return features.paths.smooth_within_edges(x, guide, window, _PATCH_TOLERANCE)


@FAMILY.declare_recipe(
    "{0}",
    WINDOW,
    input_count=1,
    smoothing=AVERAGED_CLAUSE,
    high="{0}{within}",
    low="{0}{within}",
)
def mean(context: RecipeContext, x: Node, window: float) -> Node:
    return features.filters.smooth_gaussian(x, window / 2)


@FAMILY.declare_recipe(
    "{0}",
    Option("cell", choices=(2, 4, 8, 16, 32, 64)),
    input_count=1,
    smoothing="pooled over cells of {cell:g} px",
    high="{0}",
    low="{0}",
)
def pooled(context: RecipeContext, x: Node, cell: float) -> Node:
    return features.filters.downsample_map(x, int(cell))


@FAMILY.declare_recipe("{0} relative to {1}", input_count=2)
def ratio(context: RecipeContext, a: Node, b: Node) -> Node:
    min_divisor = _MIN_DIVISOR * min(1, context.spec.high - context.spec.low)
    return features.arithmetic.divide_maps(a, b, min_divisor)


@FAMILY.declare_recipe("balance of {0} against {1}", input_count=2, article="the")
def balance(context: RecipeContext, a: Node, b: Node) -> Node:
    magnitude_sum = features.arithmetic.add_maps(*map(features.arithmetic.take_absolute, (a, b)))
    return ratio(context, difference(context, a, b), magnitude_sum)


@FAMILY.declare_recipe("{0} less {1}", input_count=2)
def difference(context: RecipeContext, a: Node, b: Node) -> Node:
    return features.arithmetic.subtract_maps(a, b)


@FAMILY.declare_recipe(
    "{0}",
    Option("low"),
    Option("high"),
    Option("levels", "whole", 55, 2, 1000),
    input_count=1,
    detail="cut into {levels:g} equal levels from {low:g} to {high:g}",
)
def quantise(context: RecipeContext, x: Node, low: float, high: float, levels: int) -> Node:
    on_grid = features.filters.resample_to_stride(x, context.spec.grid)
    return features.arithmetic.quantise_map(on_grid, low, high, levels)
