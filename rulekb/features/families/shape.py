"""Edges, lines and spots, from the derivatives of a smoothed map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rulekb import features
from rulekb.features.signatures import (
    FINE_RELATIVE_GREY,
    RELATIVE_GREY,
    Family,
    FeatureDict,
    Option,
    RecipeContext,
    list_averages,
    list_sizes,
)
from rulekb.model import ImageSpec, Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node

_SIZE = Option("size", low=0.5, high=32, radius_per_unit=2)
_SCALE_CLAUSE = "at a scale of {size:g} px"
_LENGTH = Option("length", low=2, high=64, radius_per_unit=0.5)


def _list_structure_features(spec: ImageSpec, band_pairs: Sequence[tuple[str, str]]) -> FeatureDict:
    candidates = {}
    for name, recipe_name in ("edge", "edge"), ("bright_ridge", "ridge"), ("dark_valley", "valley"):
        candidates[f"thinnest_{name}"] = Recipe.from_call(recipe_name, FINE_RELATIVE_GREY, size=1)
        candidates[f"thin_{name}"] = Recipe.from_call(recipe_name, FINE_RELATIVE_GREY, size=2)
        candidates |= list_sizes(name, recipe_name, RELATIVE_GREY, size=(1, 2, 4, 8, 16))
        candidates |= list_averages(f"{name}s_within", candidates[f"{name}_1px"], 8, 16, 32)
    for length in 12, 24, 48:
        candidates |= list_sizes("bright_line", "line", RELATIVE_GREY, length=[length])
        candidates |= list_sizes("dark_line", "trench", RELATIVE_GREY, length=[length])
    return candidates


FAMILY = Family(rank=20, structure=_list_structure_features)


@FAMILY.declare_recipe(
    "steepness of an edge{of}",
    _SIZE,
    input_count=1,
    detail=_SCALE_CLAUSE,
    high="sharp edges{of}",
    low="no sharp edge{of}",
    poles=("edge-like", "smooth"),
)
def edge(context: RecipeContext, x: Node, size: float) -> Node:
    return features.local.take_derivative(x, size, features.local.Operator.SLOPE)


@FAMILY.declare_recipe(
    "height of a {more} ridge or spot{of}",
    _SIZE,
    input_count=1,
    detail=_SCALE_CLAUSE,
    high="{more} ridges or spots{of}",
    low="no {more} ridge or spot{of}",
)
def ridge(context: RecipeContext, x: Node, size: float) -> Node:
    return features.local.take_derivative(x, size, features.local.Operator.CURVATURE, -1)


@FAMILY.declare_recipe(
    "depth of a {less} valley or spot{of}",
    _SIZE,
    input_count=1,
    detail=_SCALE_CLAUSE,
    high="{less} valleys or spots{of}",
    low="no {less} valley or spot{of}",
)
def valley(context: RecipeContext, x: Node, size: float) -> Node:
    return features.local.take_derivative(x, size, features.local.Operator.CURVATURE)


@FAMILY.declare_recipe(
    "strength of a straight {more} line {length:g} px long{of}",
    _LENGTH,
    input_count=1,
    high="a {more} line through it{of}",
    low="no {more} line through it{of}",
)
def line(context: RecipeContext, x: Node, length: float) -> Node:
    return features.paths.detect_lines(x, length, 1)


@FAMILY.declare_recipe(
    "strength of a straight {less} line {length:g} px long{of}",
    _LENGTH,
    input_count=1,
    high="a {less} line through it{of}",
    low="no {less} line through it{of}",
)
def trench(context: RecipeContext, x: Node, length: float) -> Node:
    return features.paths.detect_lines(x, length, -1)
