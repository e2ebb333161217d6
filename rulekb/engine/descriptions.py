"""Describes the conditions of a rule in English."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from rulekb.features.catalogue import build_clauses, describe_extreme_value
from rulekb.language.printer import format_value
from rulekb.model import Attribute, AttributeType, Condition, Op, Rule, Selector, Span
from rulekb.names import join_with_conjunction

_COMPARISON_TEMPLATES = {
    AttributeType.NUMBER: {
        Op.LT: "under {}",
        Op.LE: "at most {}",
        Op.GT: "over {}",
        Op.GE: "at least {}",
    },
    AttributeType.DATE: {
        Op.LT: "before {}",
        Op.LE: "{} or earlier",
        Op.GT: "after {}",
        Op.GE: "{} or later",
    },
    AttributeType.ORDERED: {
        Op.LT: "below {}",
        Op.LE: "{} or below",
        Op.GT: "above {}",
        Op.GE: "{} or above",
    },
}


def describe_rule(rule: Rule, attributes: Mapping[str, Attribute]) -> str:
    """Return the rule's `because` text, or else its conditions, such as "income is low"."""
    return (
        rule.because
        or join_with_conjunction(describe_conditions(rule.selectors, attributes), "and")
        or "every case"
    )


def describe_conditions(
    conditions: Sequence[Condition], attributes: Mapping[str, Attribute]
) -> list[str]:
    """Return a phrase for each of `conditions`, without repetitions.

    An attribute that must be both high and low is described once, as moderate.
    """
    phrases = list(dict.fromkeys(_describe_condition(c, attributes) for c in conditions))
    for attribute in (attributes[c.attribute] for c in conditions if isinstance(c, Selector)):
        low, high = describe_extreme(attribute, False), describe_extreme(attribute, True)
        if low != high and low in phrases and high in phrases:
            phrases[phrases.index(high)] = _describe_moderate(attribute)
            phrases.remove(low)
    return phrases


def humanise_name(name: str) -> str:
    """Return the identifier `name` with spaces for its underscores."""
    return name.replace("_", " ")


@lru_cache(maxsize=1024)
def describe_extreme(attribute: Attribute, high: bool) -> str:
    """Describe a `high` or low value: "a dark line" in an image, "income is high" in a table."""
    if attribute.recipe:
        return describe_extreme_value(attribute.recipe, high)
    adjectives = ("early", "late") if attribute.kind is AttributeType.DATE else ("low", "high")
    return f"{humanise_name(attribute.name)} is {adjectives[high]}"


def _describe_moderate(attribute: Attribute) -> str:
    if attribute.recipe:
        return f"moderate {build_clauses(attribute.recipe)[0].text}"
    return f"{humanise_name(attribute.name)} is moderate"


def _describe_condition(condition: Condition, attributes: Mapping[str, Attribute]) -> str:
    if isinstance(condition, Selector):
        return _describe_selector(condition, attributes[condition.attribute])
    members = [_describe_condition(member, attributes) for member in condition.members]
    if condition.count == 1:
        return f"either {join_with_conjunction(members, 'or')}" if len(members) > 1 else members[0]
    quantifier = f"at least {condition.count}" if condition.count else "none"
    return f"{quantifier} of ({'; '.join(members)})"


def _describe_selector(selector: Selector, attribute: Attribute) -> str:
    """A ramp has an effect on both sides of its threshold, so only its direction is described."""
    is_comparison = selector.op not in (Op.EQ, Op.NE)
    missing = ["missing"] if selector.missing else []
    if is_comparison and (selector.ramp or (attribute.recipe and not attribute.is_categorical)):
        extreme = describe_extreme(attribute, selector.op in (Op.GT, Op.GE))
        return join_with_conjunction([extreme, *missing], "or")
    values = [_describe_value(value, attribute) for value in selector.values]
    if is_comparison:
        kind = attribute.kind if attribute.kind in _COMPARISON_TEMPLATES else AttributeType.NUMBER
        values = [_COMPARISON_TEMPLATES[kind][selector.op].format(*values)]
    name, values = humanise_name(selector.attribute), values + missing
    if selector.op is Op.NE:
        negation = "neither" if len(values) > 1 else "not"
        return f"{name} is {negation} {join_with_conjunction(values, 'nor')}"
    return f"{name} is {join_with_conjunction(values, 'or')}"


def _describe_value(value: float | str | Span, attribute: Attribute) -> str:
    if isinstance(value, Span):
        low, high = _describe_value(value.low, attribute), _describe_value(value.high, attribute)
        return f"from {low} to {high}"
    return value if isinstance(value, str) else format_value(value, attribute)
