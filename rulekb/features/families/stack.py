"""Features of the previous level's outcome in the sections above and below."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rulekb import features
from rulekb.features.signatures import (
    Family,
    FeatureDict,
    NodeBuilder,
    Option,
    RecipeContext,
    list_averages,
)
from rulekb.model import Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node


def _list_section_features(class_names: Sequence[str]) -> FeatureDict:
    """The features are symmetric, because a stack may have been cut from either end."""
    candidates: FeatureDict = {}
    for name in class_names[:1] if len(class_names) == 2 else class_names:
        near = Recipe.from_call("across", **{"class": name})
        far = Recipe("across", options=(*near.options, ("sections", 2)))
        for window in 0, 4, 8, 16:
            candidates |= list_averages(f"{name}_above_and_below", near, window)
            candidates |= list_averages(f"{name}_within_2_sections", far, window)
    return candidates


FAMILY = Family(rank=70, sections=_list_section_features)


def _declare_recipe(side: str, singular: str = "section") -> Callable[[NodeBuilder], NodeBuilder]:
    location = f"in the {{sections}} {side}"
    return FAMILY.declare_recipe(
        f"previous level's probability of {{class}} {location}",
        Option("class", "class"),
        Option(
            "sections",
            "whole",
            1,
            1,
            8,
            format_value=lambda n: singular if n == 1 else f"{n:g} sections",
        ),
        article="the",
        high=f"signs of {{class}} {location}",
        low=f"little sign of {{class}} {location}",
        poles=(f"{{class}} ({location})", f"non-{{class}} ({location})"),
        reads_previous_level=True,
    )


@_declare_recipe("above")
def above(context: RecipeContext, class_name: str, sections: int) -> Node:
    return _average_sections(context, class_name, sections, [-1])


@_declare_recipe("below")
def below(context: RecipeContext, class_name: str, sections: int) -> Node:
    return _average_sections(context, class_name, sections, [1])


@_declare_recipe("above and below", "sections")
def across(context: RecipeContext, class_name: str, sections: int) -> Node:
    return _average_sections(context, class_name, sections, [-1, 1])


def _average_sections(
    context: RecipeContext, class_name: str, sections: int, directions: list[int]
) -> Node:
    assert context.previous_level
    offsets = (sign * (n + 1) for n in range(int(sections)) for sign in directions)
    return features.arithmetic.average_maps(
        [context.previous_level.build_probability_node(class_name, n) for n in offsets]
    )
