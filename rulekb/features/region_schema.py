"""The measurements and steps that region rules may use, and those rules as rules for a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rulekb.features.signatures import Option, Signature
from rulekb.model import Attribute, AttributeType, ClassDefinition, Level, Match, RuleBase

DISSOLVE = "dissolve"
"""Concluded in place of a class, it merges a region into the neighbour with the longest border."""

_CLASS_OPTION = Option("class", "class")
_LINE_OPTIONS = [Option(shade, default=0, low=0, high=32) for shade in ("dark", "bright")]
REGION_STEPS = {
    "fill": Signature(
        "fill",
        "gives {class} the holes in it of up to {pixels:g} pixels",
        options=(_CLASS_OPTION, Option("pixels", "whole", 10**12, 1, 10**12)),
    ),
    "split": Signature(
        "split",
        "cuts {class} at each neck that is under {neck:g} times as wide as the parts beside it, "
        "also along dark or else bright lines that stand out within {dark:g} or {bright:g} px",
        options=(_CLASS_OPTION, Option("neck", default=0.95, low=0, high=1), *_LINE_OPTIONS),
    ),
}


class MeasurementDefinition(NamedTuple):
    """A measurement of a region, in the unit of length to the power `length_exponent`."""

    description: str
    length_exponent: int = 0


_MEASUREMENTS = {
    "class": MeasurementDefinition("the class that the rules for pixels gave it"),
    "pixels": MeasurementDefinition("the number of its pixels"),
    "area": MeasurementDefinition("its area", 2),
    "diameter": MeasurementDefinition("the diameter of the circle of the same area", 1),
    "length": MeasurementDefinition("the long axis of the ellipse with the same moments", 1),
    "width": MeasurementDefinition("the short axis of that ellipse", 1),
    "perimeter": MeasurementDefinition("the length of its outline, holes included", 1),
    "roundness": MeasurementDefinition("4π area / perimeter², and at most 1"),
    "solidity": MeasurementDefinition("its share of its convex hull"),
    "orientation": MeasurementDefinition(
        "the degrees from upright to its long axis, anticlockwise"
    ),
    "centre_x": MeasurementDefinition("how far its centroid is from the first column", 1),
    "centre_y": MeasurementDefinition("how far its centroid is from the first row", 1),
    "touches_border": MeasurementDefinition("whether it reaches the image's edge or no-data"),
    "surroundings": MeasurementDefinition("the class along most of its border"),
    "nearest": MeasurementDefinition("from its centroid to the nearest of its class", 1),
}


class MeasurementAttribute(Attribute):
    """An attribute that every region has, so that no rule file declares it."""


def get_measurement_definitions(bands: Sequence[str]) -> dict[str, MeasurementDefinition]:
    """Return all measurements of a region in an image with `bands`, by name."""
    return _MEASUREMENTS | {
        f"mean_{b}": MeasurementDefinition(f"its mean in the band {b}") for b in bands
    }


def build_measurement_attributes(
    class_names: Sequence[str], bands: Sequence[str]
) -> tuple[Attribute, ...]:
    """Return the measurements as the attributes of a table."""
    categories = {
        "class": (*class_names,),
        "surroundings": (*class_names,),
        "touches_border": ("no", "yes"),
    }
    return tuple(
        MeasurementAttribute(name, AttributeType.NOMINAL, categories[name])
        if name in categories
        else MeasurementAttribute(name)
        for name in get_measurement_definitions(bands)
    )


def build_region_rulebase(rulebase: RuleBase) -> RuleBase:
    """Return the region rules as a rule base for a table with a row for each region.

    Its classes are those of `rulebase`, then `DISSOLVE`, and then an unnamed class for the
    regions that no rule decides.
    """
    assert rulebase.image
    assert rulebase.regions
    stage, names = rulebase.regions, rulebase.class_names
    attributes = *build_measurement_attributes(names, rulebase.image.bands), *stage.attributes
    rules = tuple(replace(rule, always=bool(rule.conclusions)) for rule in stage.rules)
    classes = tuple(map(ClassDefinition, (*names, DISSOLVE, "")))
    return RuleBase("", classes, (Level(attributes, rules),), Match.STRICT, otherwise="")
