"""Texture: the spread of values, and measures on the pyramid of Greenspan et al. (1994)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rulekb import features
from rulekb.features.families.intensity import AVERAGED_CLAUSE, brightness, mean
from rulekb.features.signatures import (
    BAND,
    DEFAULT_COST,
    FULL_RESOLUTION_COST,
    GREY,
    WINDOW,
    Family,
    FeatureDict,
    Option,
    RecipeContext,
    average_recipe,
    list_averages,
)
from rulekb.model import ImageSpec, Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node

_WAVELENGTHS = {"fine": 4, "medium": 8, "coarse": 16, "broad": 32}
_SCALE_NAMES = {*_WAVELENGTHS, "finest"}
STRIPE_ANGLES = {"vertical": 0, "rising": 45, "horizontal": 90, "falling": 135}
"""The angle, in degrees with y pointing down, along which brightness varies across the stripes."""

_FINEST_WAVES = {"vertical": (2, 0), "horizontal": (2, 90), "speckle": (1.4, 45)}
_COUNTERPARTS = (
    {*STRIPE_ANGLES, *_FINEST_WAVES},
    {"highlights", "shadows"},
    {"crests", "furrows"},
    {"peaks", "pits"},
)
_RATIOS = {
    "graininess": ("fine_roughness", "brightness"),
    "fineness": ("fine_roughness", "coarse_roughness"),
    "bright_vs_dark_specks": ("medium_highlights", "medium_shadows"),
    "fine_streakiness": ("medium_alignment", "medium_roughness"),
    "coarse_streakiness": ("coarse_alignment", "coarse_roughness"),
}
_OCTAVE = Option("wavelength", choices=(4, 8, 16, 32, 64), radius_per_unit=0.5)
_ACROSS = "{wavelength:g} px across"


def _list_texture_features(spec: ImageSpec, window: float, rotation_invariant: bool) -> FeatureDict:
    candidates = {"contrast": Recipe.from_call("spread", GREY, window=window)}
    for scale, wavelength in _WAVELENGTHS.items():
        for name, recipe in _iter_scale_features(wavelength, window, rotation_invariant):
            candidates[f"{scale}_{name}"] = recipe
    if not rotation_invariant:
        for name, (period, angle) in _FINEST_WAVES.items():
            finest = Recipe.from_call("power", wavelength=period, angle=angle)
            candidates[f"finest_{name}"] = average_recipe(finest, window)
    return candidates


def _iter_scale_features(
    wavelength: int, window: float, rotation_invariant: bool
) -> Iterator[tuple[str, Recipe]]:
    build_call = partial(Recipe.from_call, wavelength=wavelength)
    yield "roughness", average_recipe(build_call("roughness"), window)
    for name, angle in () if rotation_invariant else STRIPE_ANGLES.items():
        yield name, average_recipe(build_call("power", angle=angle), window)
    if wavelength <= 16:
        for name in "steepness", "crests", "furrows", "peaks", "pits":
            yield name, average_recipe(build_call(name), window)
        for name in "highlights", "shadows":
            yield name, build_call(name, window=window)
        yield "streaks", average_recipe(build_call("streaks", window=0), window)
    if rotation_invariant:
        yield "alignment", build_call("streaks", window=max(window, 16))


def _list_structure_features(spec: ImageSpec, band_pairs: Sequence[tuple[str, str]]) -> FeatureDict:
    candidates = _list_texture_features(spec, 16, rotation_invariant=True)
    candidates["brightness"] = average_recipe(GREY, 16)
    return {
        name: Recipe.from_call("ratio", candidates[a], candidates[b])
        for name, (a, b) in _RATIOS.items()
    }


def _list_exposure_features(spec: ImageSpec) -> FeatureDict:
    """A negative reverses this balance. It is local and bounded, so no single object dominates."""
    candidates = _list_texture_features(spec, 8, rotation_invariant=True)
    operands = (candidates[name] for name in _RATIOS["bright_vs_dark_specks"])
    return list_averages("bright_vs_dark_specks", Recipe.from_call("balance", *operands), 32)


def is_interpretable_ratio(numerator: str, denominator: str) -> bool:
    """Return whether the ratio of two texture features, given by name, is easy to interpret.

    That holds for one kind at two scales, for two counterparts at one scale, and for a feature
    relative to the roughness at its scale, to the contrast or to a band.
    """
    scale_a, _, kind_a = numerator.partition("_")
    scale_b, _, kind_b = denominator.partition("_")
    scales, kinds = {scale_a, scale_b}, {kind_a, kind_b}
    if not scales <= _SCALE_NAMES or kind_a == kind_b:
        return True
    are_related = "roughness" in kinds or any(kinds <= group for group in _COUNTERPARTS)
    return are_related and (scale_a == scale_b or scales == {"fine", "finest"})


def build_ratio_name(numerator: str, denominator: str) -> str:
    """Return the name of a ratio, with a shared word only once, as in `fine_to_coarse_pits`."""
    scale_a, _, kind_a = numerator.partition("_")
    scale_b, _, kind_b = denominator.partition("_")
    if scale_a in _SCALE_NAMES and scale_a == scale_b:
        return f"{numerator}_to_{kind_b}"
    if scale_a in _SCALE_NAMES and kind_a == kind_b:
        return f"{scale_a}_to_{denominator}"
    return f"{numerator}_to_{denominator}"


def _describe_stripes(angle: float) -> str:
    descriptions = (
        f"{name} stripes" for name, stripe_angle in STRIPE_ANGLES.items() if stripe_angle == angle
    )
    return next(descriptions, f"stripes crossed at {angle:g}° and")


def _get_cost(call: Recipe) -> float:
    is_downsampled = float(dict(call.options).get("wavelength", 0)) > _WAVELENGTHS["fine"]
    return DEFAULT_COST if is_downsampled else FULL_RESOLUTION_COST


FAMILY = Family(
    rank=30,
    structure=_list_structure_features,
    texture=_list_texture_features,
    exposure=_list_exposure_features,
    cost=_get_cost,
)


@FAMILY.declare_recipe(
    "{band}{angle} {wavelength:g} px apart",
    Option("wavelength", low=1.4, high=64, radius_per_unit=0.5),
    Option("angle", low=0, high=180, format_value=_describe_stripes),
    BAND,
)
def power(context: RecipeContext, wavelength: float, angle: float, band: str) -> Node:
    laplacian = _build_laplacian(context, wavelength, band)
    return features.pyramid.build_oriented_power(
        laplacian, angle, 2 * math.pi * laplacian.stride / wavelength
    )


@FAMILY.declare_recipe("{band}grain " + _ACROSS, _OCTAVE, BAND)
def roughness(context: RecipeContext, wavelength: float, band: str) -> Node:
    return _pool_operator(_build_laplacian(context, wavelength, band), "MAGNITUDE")


@FAMILY.declare_recipe("{band}edges " + _ACROSS, _OCTAVE, BAND)
def steepness(context: RecipeContext, wavelength: float, band: str) -> Node:
    return _pool_operator(_build_gaussian(context, wavelength, band), "SLOPE")


@FAMILY.declare_recipe("{band}bright ridges " + _ACROSS, _OCTAVE, BAND)
def crests(context: RecipeContext, wavelength: float, band: str) -> Node:
    return _pool_operator(_build_gaussian(context, wavelength, band), "POSITIVE_CURVATURE", -1)


@FAMILY.declare_recipe("{band}dark furrows " + _ACROSS, _OCTAVE, BAND)
def furrows(context: RecipeContext, wavelength: float, band: str) -> Node:
    return _pool_operator(_build_gaussian(context, wavelength, band), "POSITIVE_CURVATURE")


@FAMILY.declare_recipe("{band}peaks " + _ACROSS, _OCTAVE, BAND)
def peaks(context: RecipeContext, wavelength: float, band: str) -> Node:
    return _pool_operator(_build_gaussian(context, wavelength, band), "DEPTH", -1)


@FAMILY.declare_recipe("{band}pits " + _ACROSS, _OCTAVE, BAND)
def pits(context: RecipeContext, wavelength: float, band: str) -> Node:
    return _pool_operator(_build_gaussian(context, wavelength, band), "DEPTH")


@FAMILY.declare_recipe(
    "{band}bright specks " + _ACROSS, _OCTAVE, WINDOW, BAND, smoothing=AVERAGED_CLAUSE
)
def highlights(
    context: RecipeContext, wavelength: float, window: float, band: str, sign: int = 1
) -> Node:
    energy = _pool_operator(_build_laplacian(context, wavelength, band), "ENERGY", sign)
    return features.arithmetic.take_square_root(mean(context, energy, window))


@FAMILY.declare_recipe(
    "{band}dark specks " + _ACROSS, _OCTAVE, WINDOW, BAND, smoothing=AVERAGED_CLAUSE
)
def shadows(context: RecipeContext, wavelength: float, window: float, band: str) -> Node:
    return highlights(context, wavelength, window, band, -1)


@FAMILY.declare_recipe(
    "{band}parallel streaks {wavelength:g} px apart",
    _OCTAVE,
    WINDOW,
    BAND,
    smoothing=AVERAGED_CLAUSE,
)
def streaks(context: RecipeContext, wavelength: float, window: float, band: str) -> Node:
    a, b, c, d = (
        mean(context, power(context, wavelength, 45.0 * i, band), window) for i in range(4)
    )
    subtract = features.arithmetic.subtract_maps
    return features.arithmetic.take_norm(subtract(a, c), subtract(b, d))


def _pool_operator(level: Node, operator_name: str, sign: int = 1) -> Node:
    return features.local.pool_operator(level, features.local.Operator[operator_name], sign)


def _build_gaussian(context: RecipeContext, wavelength: float, band: str) -> Node:
    return features.pyramid.build_gaussian_level(
        brightness(context, band), _get_pyramid_level(wavelength)
    )


def _build_laplacian(context: RecipeContext, wavelength: float, band: str) -> Node:
    return features.pyramid.build_laplacian_level(
        brightness(context, band), _get_pyramid_level(wavelength)
    )


def _get_pyramid_level(wavelength: float) -> int:
    """Return the level on which the wavelength is nearest to four samples."""
    return max(0, round(math.log2(wavelength)) - 2)
