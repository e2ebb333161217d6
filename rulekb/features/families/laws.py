"""Laws's texture energy, as TEXTRAL uses it. The default learner does not use it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rulekb import features
from rulekb.features.families.intensity import brightness
from rulekb.features.signatures import (
    BAND,
    Family,
    Option,
    RecipeContext,
)

if TYPE_CHECKING:
    from rulekb.features.graph import Node

_VECTORS = {
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "R5": (1, -4, 6, -4, 1),
}

FAMILY = Family(rank=70)


@FAMILY.declare_recipe(
    "{band}texture energy under Laws's mask {mask}",
    Option("mask", "word", choices=("R5R5", "E5L5", "L5E5", "E5S5", "S5E5", "L5S5", "S5L5")),
    Option("window", "whole", 10, 1, 64, radius_per_unit=1),
    BAND,
    detail="in a square of {window:g} px",
)
def laws(context: RecipeContext, mask: str, window: int, band: str) -> Node:
    correlate, box = features.filters.correlate_separable, (1 / window,) * int(window)
    response = correlate(brightness(context, band), _VECTORS[mask[:2]], _VECTORS[mask[2:]])
    return correlate(features.arithmetic.take_absolute(response), box, box)
