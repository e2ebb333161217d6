"""Colour features: the bands, and the balance between two of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rulekb.features.families.intensity import balance, brightness, list_band_means, pooled
from rulekb.features.signatures import (
    Family,
    FeatureDict,
    Option,
    RecipeContext,
    append_size,
    average_recipe,
    list_averages,
)
from rulekb.model import ImageSpec, Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node

_MAX_TINT_BANDS = 4  # With more bands, none is compared with their mean.


def _list_structure_features(spec: ImageSpec, band_pairs: Sequence[tuple[str, str]]) -> FeatureDict:
    bands = list_band_means(spec, 0)
    candidates = bands | {
        append_size(band, 4): recipe for band, recipe in list_band_means(spec, 4).items()
    }
    tints = {f"{a}_vs_{b}": Recipe.from_call("tint", band=a, against=b) for a, b in band_pairs}
    if 2 < len(bands) <= _MAX_TINT_BANDS:
        tints |= {f"{band}_tint": Recipe.from_call("tint", band=band) for band in bands}
    for name, recipe in tints.items():
        candidates |= list_averages(name, recipe, 0, 8, 32)
    for numerator, denominator in band_pairs[:1]:
        name = f"{numerator}_vs_{denominator}"
        candidates[f"{numerator}_to_{denominator}"] = Recipe.from_call(
            "ratio", bands[numerator], bands[denominator]
        )
        candidates[f"{name}_spread_8px"] = Recipe.from_call("spread", tints[name], window=8)
        candidates[f"{name}_above_mean"] = Recipe.from_call("above_mean", tints[name], window=32)
    return candidates


def _list_exposure_features(spec: ImageSpec) -> FeatureDict:
    bands = spec.bands if len(spec.bands) > 1 else ()
    return {
        f"{band}_tint_64px": average_recipe(Recipe.from_call("tint", band=band), 64)
        for band in bands
    }


FAMILY = Family(rank=50, structure=_list_structure_features, exposure=_list_exposure_features)


@FAMILY.declare_recipe(
    "{band} against {against}",
    Option("band", "band"),
    Option("against", "band", "", format_value=lambda band: band or "grey"),
    high="much {band} beside {against}",
    low="little {band} beside {against}",
    poles=("{band}", "{against}"),
)
def tint(context: RecipeContext, band: str, against: str) -> Node:
    """The normalised difference, as in the vegetation index NDVI."""
    a, b = (pooled(context, brightness(context, name), 2) for name in (band, against))
    return balance(context, a, b)
