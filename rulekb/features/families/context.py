"""Features of the previous level's outcome around a pixel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rulekb import features
from rulekb.features.signatures import (
    Family,
    FeatureDict,
    Option,
    RecipeContext,
    list_averages,
    list_sizes,
)
from rulekb.model import Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node


_MAX_SHAPE_CLASSES = 8  # With more classes, their shapes would be too many candidates.
_SHAPE_RECIPES = (
    ("ridge", "size", (2, 4)),
    ("valley", "size", (2, 4)),
    ("line", "length", (16, 32, 64)),
    ("trench", "length", (16,)),
    ("patch", "window", (8, 32)),
    ("highest", "window", (4, 8)),
    ("lowest", "window", (4, 8)),
    ("all_round", "reach", (8, 16, 32)),
    ("moat", "reach", (8, 16)),
    ("linked", "reach", (12,)),
)


def _list_context_features(class_names: Sequence[str]) -> FeatureDict:
    """With two classes, the probability of one determines the other."""
    candidates = {}
    for name in class_names[:1] if len(class_names) == 2 else class_names:
        probability = Recipe.from_call("share", **{"class": name})
        candidates[f"{name}_here"] = probability
        candidates |= list_averages(f"{name}_within", probability, 4, 8, 16, 32, 64)
        if len(class_names) <= _MAX_SHAPE_CLASSES:
            for shape, option, sizes in _SHAPE_RECIPES:
                candidates |= list_sizes(f"{name}_{shape}", shape, probability, **{option: sizes})
    return candidates


FAMILY = Family(rank=60, context=_list_context_features)


@FAMILY.declare_recipe(
    "previous level's probability of {class}",
    Option("class", "class"),
    article="the",
    high="signs of {class}",
    low="little sign of {class}",
    poles=("{class}", "non-{class}"),
    reads_previous_level=True,
)
def share(context: RecipeContext, class_name: str) -> Node:
    assert context.previous_level
    return context.previous_level.build_probability_node(class_name)


@FAMILY.declare_recipe(
    "how {more} a place is",
    Option("reach", low=1, high=32, radius_per_unit=1),
    Option("slack", default=0.3, low=0),
    input_count=1,
    detail="counting clearer places that it joins within {reach:g} px{of}",
    high="a link to a clearly {more} place{of}",
    low="no link to a clearly {more} place{of}",
)
def linked(context: RecipeContext, x: Node, reach: float, slack: float) -> Node:
    return features.paths.apply_hysteresis(x, reach, slack)


@FAMILY.declare_recipe(
    "previous level's label {dx:g} px to the right and {dy:g} px down",
    Option("dx", "whole", 0, -64, 64),
    Option("dy", "whole", 0, -64, 64),
    article="the",
    reads_previous_level=True,
    returns_class=True,
)
def neighbour(context: RecipeContext, dx: int, dy: int) -> Node:
    assert context.previous_level
    grid = context.spec.grid
    return features.filters.shift_map(
        context.previous_level.build_label_node(), round(dx / grid), round(dy / grid)
    )
