"""The report's data for the rule base: its statements as tokens, and its attributes."""

from collections.abc import Iterator
from dataclasses import replace

from rulekb.engine.descriptions import describe_rule
from rulekb.features.catalogue import describe_feature
from rulekb.features.region_schema import get_measurement_definitions
from rulekb.language import format_attribute, highlight_tokens
from rulekb.language.literals import format_name
from rulekb.language.printer import format_novelty_bounds, format_rulebase, get_testable_attributes
from rulekb.model import RuleBase
from rulekb.model.colours import get_class_colours
from rulekb.model.serialization import JsonObject
from rulekb.views.listing import format_rule_for_display
from rulekb.views.phrases import format_rulebase_size


def build_rules_content(rulebase: RuleBase) -> JsonObject:
    """Return the size, classes, statements and attributes of `rulebase`."""
    colours = get_class_colours(rulebase.classes)
    classes = zip(rulebase.class_names, rulebase.class_numbers, colours, strict=True)
    return {
        "rulebaseSize": format_rulebase_size(rulebase),
        "classes": [
            {"name": name, "number": number, "colour": colour} for name, number, colour in classes
        ],
        "statements": list(_iter_statements(rulebase)),
        "attributes": list(_iter_attributes(rulebase)),
    }


def _iter_statements(rulebase: RuleBase) -> Iterator[JsonObject]:
    """Yield each rule, each class's novelty bounds, and one entry for all other declarations."""
    for number, stage in enumerate(rulebase.stages, 1):
        regional = stage is rulebase.regions
        attributes = get_testable_attributes(rulebase, regional)
        level_heading = f"Level {number}" if len(rulebase.levels) > 1 else ""
        for rule in stage.rules:
            yield {
                "heading": "Over regions" if regional else level_heading,
                "name": rule.name,
                "classes": [c.class_name for c in rule.conclusions if (c.weight or 0) >= 0],
                "description": describe_rule(rule, attributes)
                if rule.selectors and not regional
                else "",
                "tokens": _tokenize_source(format_rule_for_display(rule, attributes)),
            }
    for bounds in rulebase.unknown.envelopes:
        tokens = _tokenize_source(format_novelty_bounds(bounds, get_testable_attributes(rulebase)))
        yield {"heading": "Tests for unknown", "classes": [bounds.class_name], "tokens": tokens}
    declarations = replace(
        rulebase,
        levels=tuple(replace(level, attributes=(), rules=()) for level in rulebase.levels),
        regions=rulebase.regions and replace(rulebase.regions, attributes=(), rules=()),
        unknown=replace(rulebase.unknown, envelopes=()),
        tests=(),
        remarks=(),
    )
    tokens = _tokenize_source(format_rulebase(declarations).replace("\n\n", "\n"))
    yield {"heading": "Classes, priors and steps", "classes": [], "tokens": tokens}


def _iter_attributes(rulebase: RuleBase) -> Iterator[JsonObject]:
    """Yield the declared attributes and the tested region measurements, sorted by name."""
    descriptions = {a.name: describe_feature(a.recipe) for a in rulebase.attributes if a.recipe}
    attributes = get_testable_attributes(rulebase)
    if stage := rulebase.regions:
        assert rulebase.image
        tested = {selector.attribute for rule in stage.rules for selector in rule.leaf_selectors}
        for name, definition in get_measurement_definitions(rulebase.image.bands).items():
            if name in tested:
                descriptions.setdefault(name, f"of a region: {definition.description}")
        attributes = {attribute.name: attribute for attribute in stage.attributes} | attributes
    for name in sorted({*attributes, *descriptions}, key=str.casefold):
        yield {
            "name": name,
            "sourceName": format_name(name),
            "meaning": descriptions.get(name, ""),
            "tokens": _tokenize_source(format_attribute(attributes[name]))
            if name in attributes
            else [],
        }


def _tokenize_source(text: str) -> list[tuple[str, str]]:
    """Split rule `text` into pairs of a token, with its leading whitespace, and its role."""
    tokens, start = [], 0
    for _, end, role in highlight_tokens(text):
        tokens.append((text[start:end], str(role)))
        start = end
    return tokens
