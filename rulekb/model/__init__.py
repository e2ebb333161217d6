"""The rule model: frozen dataclasses for all layers. Importing it does not load NumPy."""

from rulekb.model.attributes import Attribute, AttributeType, Mutability, Origin, Profile, Recipe
from rulekb.model.comments import Comments
from rulekb.model.formulas import Formula
from rulekb.model.rulebase import (
    ClassDefinition,
    Cost,
    ImageSpec,
    Level,
    Match,
    NoveltyBounds,
    PixelSize,
    RegionStage,
    RuleBase,
    RuleTest,
    UnknownTests,
)
from rulekb.model.rules import (
    Assignment,
    Conclusion,
    Condition,
    Group,
    Op,
    Rule,
    Selector,
    Span,
    flatten_conditions,
)

__all__ = [
    "Assignment",
    "Attribute",
    "AttributeType",
    "ClassDefinition",
    "Comments",
    "Conclusion",
    "Condition",
    "Cost",
    "Formula",
    "Group",
    "ImageSpec",
    "Level",
    "Match",
    "Mutability",
    "NoveltyBounds",
    "Op",
    "Origin",
    "PixelSize",
    "Profile",
    "Recipe",
    "RegionStage",
    "Rule",
    "RuleBase",
    "RuleTest",
    "Selector",
    "Span",
    "UnknownTests",
    "flatten_conditions",
]
