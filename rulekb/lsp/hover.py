"""Descriptions of symbols. They are plain text, so that no user's name is read as markup."""

from rulekb.features.catalogue import NOVELTY_STEPS, RECIPES, SPATIAL_STEPS, describe_feature
from rulekb.features.region_schema import REGION_STEPS, get_measurement_definitions
from rulekb.features.signatures import Signature
from rulekb.language import format_attribute
from rulekb.language.conditions import STATISTICS
from rulekb.language.formulas import FUNCTIONS
from rulekb.language.literals import format_name, format_number
from rulekb.language.recipes import format_usage
from rulekb.language.scope import Occurrence
from rulekb.language.syntax import parse_prefix
from rulekb.lsp.document import Document
from rulekb.model import Attribute, Rule, RuleBase
from rulekb.names import pluralize


def describe_symbol(document: Document, occurrence: Occurrence) -> str:
    """Return the hover text for `occurrence`. It is empty if the definition has an error."""
    rulebase, (kind, name, token, owner) = document.rulebase, occurrence
    if kind in ("attribute", "value"):
        attributes = document.get_scope_at(token.start).attributes
        attribute = attributes[name if kind == "attribute" else owner]
        return _join_lines(describe_attribute(attribute), _describe_uses(attribute, rulebase))
    if kind == "rule":
        return _join_lines(*(_describe_rule(r) for r in rulebase.all_rules if r.name == name))
    if kind == "class":
        return _describe_class(name, rulebase) if name in rulebase.class_names else ""
    if kind == "function":
        return describe_function(name)
    if kind == "measure" and rulebase.image:
        return (
            f"Of a region: {get_measurement_definitions(rulebase.image.bands)[name].description}."
        )
    if kind == "test":
        return f"The test {format_name(name)}, which 'rulekb check' runs."
    if kind == "recipe":
        steps = NOVELTY_STEPS | SPATIAL_STEPS | REGION_STEPS
        if [t.type for t in parse_prefix(document.text[: token.start])[0][:1]] == ["UNKNOWN"]:
            steps |= NOVELTY_STEPS  # `smooth` is also the name of a spatial step.
        return describe_call((RECIPES if owner == "recipe" else steps)[name])
    return f"The band {format_name(name)} of the image."


def describe_attribute(attribute: Attribute) -> str:
    """Return the declaration of `attribute`, what its recipe measures, and its comments."""
    feature = _to_sentence(describe_feature(attribute.recipe)) if attribute.recipe else ""
    return _join_lines(format_attribute(attribute), feature, attribute.remarks.text)


def describe_function(name: str) -> str:
    """Return the usage and description of the formula function `name`."""
    return f"{FUNCTIONS[name].usage}\n{FUNCTIONS[name].description}."


def describe_call(signature: Signature) -> str:
    """Return the usage and description of a recipe or step, with placeholders for arguments."""
    placeholders = {o.name: "" if o.kind == "band" else o.name.upper() for o in signature.options}
    placeholders |= {"more": "high", "less": "low", "of": " in A"}
    description = signature.description.replace(":g}", "}").format("A", "B", **placeholders)
    optional = ", ".join(option.name for option in signature.options if option.default is not None)
    return _join_lines(
        format_usage(signature), _to_sentence(description), optional and f"Optional: {optional}."
    )


def _describe_uses(attribute: Attribute, rulebase: RuleBase) -> str:
    rule_count = sum(
        any(selector.attribute == attribute.name for selector in rule.leaf_selectors)
        for rule in rulebase.all_rules
    )
    sources = ", ".join(
        format_name(rule.name)
        for rule in rulebase.rules
        if any(assignment.attribute == attribute.name for assignment in rule.assignments)
    )
    return _join_lines(
        f"Tested by {pluralize(rule_count, 'rule')}.",
        sources and f"Its value comes from {sources}.",
    )


def _describe_rule(rule: Rule) -> str:
    if not rule.stats:
        statistics = ["No statistics; 'rulekb refit' measures them."]
    elif rule.stale:
        statistics = [
            "Its statistics are stale, since it was edited; 'rulekb refit' measures them again."
        ]
    else:
        statistics = [f"{k} {format_number(value)}: {STATISTICS[k]}" for k, value in rule.stats]
    return _join_lines(
        f"rule {format_name(rule.name)}, for {format_name(rule.subject)}",
        rule.because,
        rule.remarks.text,
        "Locked: learning and refitting keep it." if rule.locked else None,
        "Disabled: it does not fire." if rule.disabled else None,
        *statistics,
    )


def _describe_class(name: str, rulebase: RuleBase) -> str:
    index = rulebase.class_names.index(name)
    rule_count = sum(rule.class_name == name for rule in rulebase.rules if rule.conclusions)
    return _join_lines(
        f"class {format_name(name)}, number {rulebase.class_numbers[index]}",
        rulebase.classes[index].remarks.text,
        f"It has {pluralize(rule_count, 'rule')}.",
    )


def _to_sentence(phrase: str) -> str:
    return f"{phrase[0].upper()}{phrase[1:]}."


def _join_lines(*lines: str | None) -> str:
    return "\n".join(filter(None, lines))
