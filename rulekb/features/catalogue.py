"""Every recipe and spatial step that a rule file may call, and the learner's candidate features."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from rulekb.features import families
from rulekb.features.clauses import Clause, concatenate_clauses, fill_template, format_clauses
from rulekb.features.signatures import (
    GREY,
    WINDOW,
    Family,
    FeatureDict,
    Option,
    RecipeContext,
    Signature,
)
from rulekb.model import ImageSpec, Level, Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node

_FAMILY_MODULES = pkgutil.iter_modules(families.__path__, f"{families.__name__}.")
_FAMILIES: list[Family] = sorted(
    (import_module(module.name).FAMILY for module in _FAMILY_MODULES),
    key=lambda family: family.rank,
)
_FAMILY_BY_RECIPE = {name: family for family in _FAMILIES for name in family.recipes}

RECIPES = {name: family.recipes[name][0] for name, family in _FAMILY_BY_RECIPE.items()}


def _index_by_name(*signatures: Signature) -> dict[str, Signature]:
    return {signature.name: signature for signature in signatures}


SPATIAL_STEPS = _index_by_name(
    Signature("smooth", "averages the class probabilities within {window:g} px", 0, (WINDOW,)),
    Signature(
        "agree",
        "adds {strength:g} times each class's share within {window:g} px, {rounds:g} times over",
        0,
        (WINDOW, Option("strength", low=0, high=100), Option("rounds", "whole", 1, 1, 8)),
    ),
    Signature(
        "majority",
        "gives each place the commonest label in a square of {window:g} px",
        0,
        (Option("window", "whole", None, 1, 129),),
    ),
    Signature("interpolate", "blends the scores of the four nearest grid points at each pixel"),
)
"""`interpolate` can only be the last step of the last level."""

NOVELTY_STEPS = _index_by_name(
    Signature("smooth", "averages the test's measure within {window:g} px", 0, (WINDOW,)),
    Signature(
        "vote",
        "withholds the label where over {share:g} of the places within {window:g} px fail",
        0,
        (WINDOW, Option("share", "number", 0.5, 0, 1)),
    ),
)


def describe_feature(call: Recipe) -> str:
    """Return what `call` measures, such as "brightness, averaged within 8 px"."""
    return format_clauses(build_clauses(call))


def describe_extreme_value(call: Recipe, is_high: bool) -> str:
    """Return what a pixel has where `call` is high or low: "a dark line", "no dark line"."""
    signature = RECIPES[call.name]
    if template := signature.high if is_high else signature.low:
        inputs = {str(i): describe_extreme_value(x, is_high) for i, x in enumerate(call.inputs)}
        return format_clauses(fill_template(template, _build_template_fields(call) | inputs))
    return f"{'more' if is_high else 'less'} {build_clauses(call)[0]}"


def build_clauses(call: Recipe) -> list[Clause]:
    """Return the description of `call` as clauses."""
    signature, fields = RECIPES[call.name], _build_template_fields(call)
    inputs, shared_clauses = [build_clauses(source) for source in call.inputs], []
    if len(inputs) == 2:
        if inputs[0][-1].is_smoothing and inputs[0][-1] == inputs[1][-1]:
            shared_clauses = [Clause(f"each {inputs[0][-1]}")]
            inputs = [clauses[:-1] for clauses in inputs]
        for i, source in enumerate(call.inputs):
            if len(_strip_smoothing(source).inputs) > 1:
                inputs[i] = concatenate_clauses("(", inputs[i], ")")
    fields |= {str(i): clauses for i, clauses in enumerate(inputs)}
    clauses = fill_template(signature.main_clause, fields)
    if signature.article:
        clauses = concatenate_clauses([Clause("", signature.article)], clauses)
    clauses += fill_template(signature.detail, fields)
    if signature.smoothing and fields.get("window") != 0:
        clauses.append(Clause(signature.smoothing.format_map(fields), is_smoothing=True))
    return clauses + shared_clauses


def _build_template_fields(call: Recipe) -> dict[str, float | str | list[Clause]]:
    """Return the named fields that `Signature` documents."""
    signature = RECIPES[call.name]
    options = signature.resolve_options(call)
    options |= {
        o.name: o.format_value(options[o.name]) for o in signature.options if o.format_value
    }
    options["within"] = f" within {options['window']:g} px" if options.get("window") else ""
    if not call.inputs:
        return {**options}
    source = _strip_smoothing(call.inputs[0])
    if poles := RECIPES[source.name].poles:
        more, less = (pole.format_map(_build_template_fields(source)) for pole in poles)
        return {**options, "more": more, "less": less, "of": ""}
    source_clauses = concatenate_clauses(" in ", build_clauses(source))
    return {**options, "more": "high", "less": "low", "of": source_clauses}


def _strip_smoothing(call: Recipe) -> Recipe:
    return _strip_smoothing(call.inputs[0]) if call.name in ("mean", "pooled") else call


def build_feature_node(call: Recipe, context: RecipeContext) -> Node:
    """Return the node that computes `call`."""
    signature, builder = _FAMILY_BY_RECIPE[call.name].recipes[call.name]
    values = signature.resolve_options(call)
    options = [
        float(values[option.name]) if option.kind == "number" else values[option.name]
        for option in signature.options
    ]
    inputs = (build_feature_node(source, context) for source in call.inputs)
    return builder(context, *inputs, *options)


def compute_feature_cost(recipe: Recipe) -> float:
    """Return the fraction of its gain that an attribute with `recipe` loses on first use."""
    return max(_FAMILY_BY_RECIPE[call.name].cost(call) for call in recipe.list_calls())


def filter_by_radius(candidates: FeatureDict, max_radius: int) -> FeatureDict:
    """Return the `candidates` in which no call looks farther than `max_radius` pixels."""
    return {
        name: recipe
        for name, recipe in candidates.items()
        if all(_estimate_radius(call) <= max_radius for call in recipe.list_calls())
    }


def _estimate_radius(call: Recipe) -> float:
    signature = RECIPES[call.name]
    values = signature.resolve_options(call)
    return max(
        (o.radius_per_unit * float(values[o.name]) for o in signature.options if o.radius_per_unit),
        default=0,
    )


def filter_offset_invariant(candidates: FeatureDict) -> FeatureDict:
    """Return the `candidates` that do not change if a constant is added to the grey values."""
    return {
        name: recipe
        for name, recipe in candidates.items()
        if not any(call == GREY or call.name == "contrast" for call in recipe.list_calls())
    }


def get_section_radius(level: Level) -> int:
    """Return how many sections above and below the attributes of `level` read."""
    calls = (call for a in level.attributes if a.recipe for call in a.recipe.list_calls())
    radii = (RECIPES[call.name].resolve_options(call).get("sections", 0) for call in calls)
    return max(map(int, radii), default=0)


def _merge_features(groups: Iterable[FeatureDict]) -> FeatureDict:
    return {name: recipe for group in groups for name, recipe in group.items()}


def list_texture_features(spec: ImageSpec, window: float, rotation: bool) -> FeatureDict:
    """Return positive texture features that are averaged within `window` pixels.

    With `rotation`, only the rotation-invariant ones are returned.
    """
    return _merge_features(family.texture(spec, window, rotation) for family in _FAMILIES)


def list_structure_features(spec: ImageSpec, band_pairs: Sequence[tuple[str, str]]) -> FeatureDict:
    """Return features of brightness, contrast and shape, and of colour for `band_pairs`."""
    return _merge_features(family.structure(spec, band_pairs) for family in _FAMILIES)


def list_novelty_features(
    spec: ImageSpec, band_pairs: Sequence[tuple[str, str]]
) -> tuple[FeatureDict, FeatureDict]:
    """Return the features that reveal an untrained material, and those for a different exposure."""
    candidates = list_structure_features(spec, band_pairs)
    tints = [name for a, b in band_pairs if (name := f"{a}_vs_{b}_8px") in candidates]
    names = "relative_brightness_8px", "contrast_16px", *tints[:2]
    exposure_features = _merge_features(family.exposure(spec) for family in _FAMILIES)
    return {name: candidates[name] for name in names}, exposure_features


def list_context_features(
    class_names: Sequence[str], level_number: int, stacked: bool = False
) -> FeatureDict:
    """Return features of the outcome of level `level_number`, from 1, around each pixel.

    With `stacked`, features of the sections above and below are included.
    """
    candidates = _merge_features(family.context(class_names) for family in _FAMILIES)
    candidates |= _merge_features(family.sections(class_names) for family in _FAMILIES if stacked)
    suffix = f"_after_{level_number}" if level_number > 1 else ""
    return {name.replace(" ", "_") + suffix: recipe for name, recipe in candidates.items()}
