"""Grey-level dilation and erosion, the gaps and spots that they detect, and enclosure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rulekb import features
from rulekb.features.families.intensity import ratio
from rulekb.features.signatures import (
    GREY,
    RELATIVE_GREY,
    Family,
    FeatureDict,
    Option,
    RecipeContext,
    average_recipe,
    list_sizes,
)
from rulekb.model import ImageSpec, Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node

_SQUARE_WINDOW = Option("window", low=1, high=32, radius_per_unit=1)
_REACH = Option("reach", low=1, high=64, radius_per_unit=1)

_SMOOTH_GREY = average_recipe(GREY, 4)
_RECIPE_BY_ATTRIBUTE = {
    "brightest": "highest",
    "darkest": "lowest",
    "below_brightest": "below_highest",
    "above_darkest": "above_lowest",
    "dark_to_bright": "between",
    "dark_gap": "gap",
    "bright_spot": "spot",
}


def _list_structure_features(spec: ImageSpec, band_pairs: Sequence[tuple[str, str]]) -> FeatureDict:
    candidates: FeatureDict = {}
    relative = average_recipe(RELATIVE_GREY, 3)
    for window in 2, 4, 8, 16:
        for name, recipe_name in _RECIPE_BY_ATTRIBUTE.items():
            if window > 2 or recipe_name in ("highest", "lowest", "below_highest", "above_lowest"):
                source = _SMOOTH_GREY if recipe_name == "between" else relative
                candidates |= list_sizes(name, recipe_name, source, window=[window])
    for window in 8, 16, 32:
        candidates |= list_sizes("above_background", "above_ground", _SMOOTH_GREY, window=[window])
        candidates |= list_sizes("below_background", "below_ground", _SMOOTH_GREY, window=[window])
    candidates |= list_sizes("dark_to_bright", "between", _SMOOTH_GREY, window=[32])
    candidates |= list_sizes("signal", "above_lowest", _SMOOTH_GREY, window=[8])
    candidates |= list_sizes("bright_all_round", "all_round", relative, reach=(8, 16, 32, 64))
    edges = Recipe.from_call("edge", RELATIVE_GREY, size=2)
    for reach in 16, 32:
        candidates |= list_sizes("bright_wall", "wall", relative, reach=[reach])
        candidates |= list_sizes("dark_moat", "moat", relative, reach=[reach])
        candidates |= list_sizes("edges_all_round", "all_round", edges, reach=[reach])
    return candidates


def _list_exposure_features(spec: ImageSpec) -> FeatureDict:
    """Whether detail is mostly dark on bright or bright on dark, which a negative reverses."""
    return {
        f"bright_ground_{w}px": average_recipe(
            Recipe.from_call("between", RELATIVE_GREY, window=w), 64
        )
        for w in (2, 4, 8, 16)
    }


FAMILY = Family(rank=40, structure=_list_structure_features, exposure=_list_exposure_features)


@FAMILY.declare_recipe(
    "highest value within {window:g} px of {0}",
    _SQUARE_WINDOW,
    input_count=1,
    article="the",
    high="something {more} within {window:g} px{of}",
    low="nothing {more} within {window:g} px{of}",
)
def highest(context: RecipeContext, x: Node, window: float) -> Node:
    return features.local.take_extreme(x, window, 1)


@FAMILY.declare_recipe(
    "lowest value within {window:g} px of {0}",
    _SQUARE_WINDOW,
    input_count=1,
    article="the",
    high="nothing {less} within {window:g} px{of}",
    low="something {less} within {window:g} px{of}",
)
def lowest(context: RecipeContext, x: Node, window: float) -> Node:
    return features.local.take_extreme(x, window, -1)


@FAMILY.declare_recipe(
    "depth below the {more} extreme within {window:g} px{of}",
    _SQUARE_WINDOW,
    input_count=1,
    high="a contrasting {more} spot within {window:g} px{of}",
    low="no contrasting {more} spot within {window:g} px{of}",
)
def below_highest(context: RecipeContext, x: Node, window: float) -> Node:
    return features.arithmetic.subtract_maps(highest(context, x, window), x)


@FAMILY.declare_recipe(
    "height above the {less} extreme within {window:g} px{of}",
    _SQUARE_WINDOW,
    input_count=1,
    high="a contrasting {less} spot within {window:g} px{of}",
    low="no contrasting {less} spot within {window:g} px{of}",
)
def above_lowest(context: RecipeContext, x: Node, window: float) -> Node:
    return features.arithmetic.subtract_maps(x, lowest(context, x, window))


@FAMILY.declare_recipe(
    "share by which a place outshines the {less} background within {window:g} px{of}",
    _SQUARE_WINDOW,
    input_count=1,
    high="a clear rise above the background{of}",
    low="no rise above the background{of}",
)
def above_ground(context: RecipeContext, x: Node, window: float) -> Node:
    return ratio(context, above_lowest(context, x, window), x)


@FAMILY.declare_recipe(
    "share by which a place falls short of the {more} background within {window:g} px{of}",
    _SQUARE_WINDOW,
    input_count=1,
    high="a clear dip below the background{of}",
    low="no dip below the background{of}",
)
def below_ground(context: RecipeContext, x: Node, window: float) -> Node:
    return ratio(context, below_highest(context, x, window), highest(context, x, window))


@FAMILY.declare_recipe(
    "position from {less} (0) to {more} (1) among the places within {window:g} px{of}",
    _SQUARE_WINDOW,
    input_count=1,
    high="a place on the {more} side, within {window:g} px{of}",
    low="a place on the {less} side, within {window:g} px{of}",
)
def between(context: RecipeContext, x: Node, window: float) -> Node:
    span = features.arithmetic.subtract_maps(
        highest(context, x, window), lowest(context, x, window)
    )
    return ratio(context, above_lowest(context, x, window), span)


@FAMILY.declare_recipe(
    "depth of a {less} gap that closes within {window:g} px{of}",
    _SQUARE_WINDOW,
    input_count=1,
    high="a narrow {less} gap{of}",
    low="no narrow {less} gap{of}",
)
def gap(context: RecipeContext, x: Node, window: float) -> Node:
    return features.arithmetic.subtract_maps(
        lowest(context, highest(context, x, window), window), x
    )


@FAMILY.declare_recipe(
    "height of a {more} spot that ends within {window:g} px{of}",
    _SQUARE_WINDOW,
    input_count=1,
    high="a small {more} spot{of}",
    low="no small {more} spot{of}",
)
def spot(context: RecipeContext, x: Node, window: float) -> Node:
    return features.arithmetic.subtract_maps(
        x, highest(context, lowest(context, x, window), window)
    )


@FAMILY.declare_recipe(
    "how {more} it gets in every direction within {reach:g} px{of}",
    _REACH,
    input_count=1,
    high="something {more} on every side{of}",
    low="a side with nothing {more}{of}",
)
def all_round(context: RecipeContext, x: Node, reach: float) -> Node:
    return features.paths.detect_enclosure(x, reach, 1)


@FAMILY.declare_recipe(
    "height of a closed {more} wall around a place",
    _REACH,
    input_count=1,
    detail="within {reach:g} px{of}",
    high="a {more} wall all round{of}",
    low="no {more} wall all round{of}",
)
def wall(context: RecipeContext, x: Node, reach: float) -> Node:
    return features.arithmetic.subtract_maps(all_round(context, x, reach), x)


@FAMILY.declare_recipe(
    "depth of a closed {less} moat around a place",
    _REACH,
    input_count=1,
    detail="within {reach:g} px{of}",
    high="a {less} moat all round{of}",
    low="no {less} moat all round{of}",
)
def moat(context: RecipeContext, x: Node, reach: float) -> Node:
    return features.arithmetic.add_maps(features.paths.detect_enclosure(x, reach, -1), x)
