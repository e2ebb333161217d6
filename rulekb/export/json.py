"""Export of a rule base as JSON, in the form that `grammars/rulebase.schema.json` describes."""

import json

from rulekb.features.catalogue import describe_feature
from rulekb.model import Attribute, Comments, Level, Rule, RuleBase
from rulekb.model.colours import get_class_colours
from rulekb.model.serialization import (
    FORMAT_VERSION,
    JsonObject,
    condition_to_dict,
    details_to_dict,
    image_spec_to_dict,
    recipe_to_dict,
    rule_test_to_dict,
    unknown_tests_to_dict,
)


def to_json(rulebase: RuleBase) -> str:
    """Serialise `rulebase` as indented JSON text."""
    classes = zip(
        rulebase.classes, rulebase.class_numbers, get_class_colours(rulebase.classes), strict=True
    )
    document = {
        "format": FORMAT_VERSION,
        "title": rulebase.title,
        "match": rulebase.match.value,
        "image": rulebase.image and image_spec_to_dict(rulebase.image),
        "classes": [
            {
                "name": definition.name,
                "number": number,
                "colour": colour,
                "comment": _get_comment_text(definition.remarks),
            }
            for definition, number, colour in classes
        ],
        "levels": [_level_to_dict(level) for level in rulebase.levels],
        "unknown": unknown_tests_to_dict(rulebase.unknown, _get_comment_text),
    } | details_to_dict(rulebase)
    if region_level := rulebase.regions:
        document["regions"] = _level_to_dict(region_level) | {"unit": region_level.unit}
    if rulebase.tests:
        document["tests"] = [rule_test_to_dict(test, _get_comment_text) for test in rulebase.tests]
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _level_to_dict(level: Level) -> JsonObject:
    return {
        "attributes": [_attribute_to_dict(attribute) for attribute in level.attributes],
        "carry": level.carry,
        "priors": dict(level.priors),
        "rules": [_rule_to_dict(rule) for rule in level.rules],
        "steps": [recipe_to_dict(step) for step in level.steps],
        "final": dict(level.final),
    }


def _attribute_to_dict(attribute: Attribute) -> JsonObject:
    return {
        "name": attribute.name,
        "type": attribute.kind.value,
        "values": list(attribute.values),
        "low": attribute.low,
        "high": attribute.high,
        "recipe": attribute.recipe and recipe_to_dict(attribute.recipe),
        "meaning": attribute.recipe and describe_feature(attribute.recipe),
        "comment": _get_comment_text(attribute.remarks),
    } | details_to_dict(attribute)


def _rule_to_dict(rule: Rule) -> JsonObject:
    return {
        "name": rule.name,
        "selectors": [condition_to_dict(selector) for selector in rule.selectors],
        "conclusions": [{"class": c.class_name, "weight": c.weight} for c in rule.conclusions],
        "statistics": {} if rule.stale else dict(rule.stats),
        "stale_statistics": dict(rule.stats) if rule.stale else {},
        "locked": rule.locked,
        "disabled": rule.disabled,
        "comment": _get_comment_text(rule.remarks),
    } | details_to_dict(rule)


def _get_comment_text(comments: Comments) -> str | None:
    return comments.text or None
