"""Formatting of numbers and values, shared by the commands, the TUI and the report."""

import math
from collections.abc import Sequence

from rulekb.language.literals import format_day
from rulekb.model import Attribute, AttributeType, RuleBase
from rulekb.model.explanation import Check, Explanation, Value
from rulekb.names import pluralize


def format_rulebase_size(rulebase: RuleBase) -> str:
    """Return `12 rules with 30 conditions for 3 classes`, and the levels if there are several."""
    levels = f", on {len(rulebase.levels)} levels" if len(rulebase.levels) > 1 else ""
    return (
        f"{pluralize(len(rulebase.all_rules), 'rule')} "
        f"with {pluralize(rulebase.condition_count, 'condition')} "
        f"for {pluralize(len(rulebase.classes), 'class', 'classes')}{levels}"
    )


def format_percent(fraction: float) -> str:
    """Format `fraction` with one decimal. A value that only rounds to 0% or 100% is marked."""
    if 0.9995 <= fraction < 1:
        return ">99.9%"
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def format_weight(weight: float, decimals: int = 2) -> str:
    """Format `weight` with its sign. A value that rounds to zero is positive."""
    return f"{round(weight, decimals) + 0.0:+.{decimals}f}"


def format_significant(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits, but keep all of its integer part."""
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"


def format_against_bounds(value: float, bounds: Sequence[float], min_digits: int = 4) -> str:
    """Format `value` with enough digits to stay on the same side of each of `bounds`."""

    def compare_with_bounds(number: float) -> list[int]:
        return [(number > bound) - (number < bound) for bound in bounds]

    expected = compare_with_bounds(float(value))
    texts = (format_significant(value, digits) for digits in range(min_digits, 18))
    return next(text for text in texts if compare_with_bounds(float(text)) == expected)


def format_location_prefix(explanation: Explanation) -> str:
    """Return the start of a sentence, such as `Row 3: `, or nothing without a location."""
    location = explanation.location
    return f"{location[0].upper()}{location[1:]}: " if location else ""


def format_reason_share(share: float | None) -> str:
    """Format a reason's `share` as a whole percentage. None gives an empty string."""
    return "" if share is None else "<1%" if share < 0.005 else f"{share:.0%}"


def format_attribute_value(
    value: Value, attribute: Attribute, span: tuple[float, float] | None = None
) -> str:
    """Format a `value` of `attribute`, or the `span` within which an undecided one lies."""
    if span and all(map(math.isfinite, span)):
        return " to ".join(format_attribute_value(end, attribute) for end in span)
    if value is None or isinstance(value, str):
        return "undecided" if span else "missing" if value is None else value
    is_date = attribute.kind is AttributeType.DATE
    return format_day(value) if is_date else format_significant(value, 6)


def format_checked_value(check: Check, attribute: Attribute) -> str:
    """Format the value that `check` tested, with enough digits to tell it from the thresholds."""
    value, selector = check.value, check.selector
    if value is None or isinstance(value, str) or attribute.kind is AttributeType.DATE:
        suffix = " (never seen in training)" if check.unseen else ""
        return format_attribute_value(value, attribute, check.span) + suffix
    bounds = [end + side * selector.ramp for end in selector.numbers for side in (-1, 0, 1)]
    return format_against_bounds(value, bounds)


def format_gap(check: Check, attribute: Attribute) -> str:
    """Return how far a failed `check` is from holding, or nothing if there is no distance."""
    if check.holds or check.gap is None:
        return ""
    if check.gap < 1e-9 * abs(check.value if isinstance(check.value, float) else 0) + 1e-300:
        return "on the boundary"
    if attribute.kind in (AttributeType.DATE, AttributeType.ORDERED):
        unit = "day" if attribute.kind is AttributeType.DATE else "step"
        return f"off by {pluralize(max(1, round(check.gap)), unit)}"
    return f"off by {format_significant(check.gap, 3)}"


def format_class_score(explanation: Explanation, class_name: str) -> str:
    """Format the probability of `class_name` under evidence matching, and else its score."""
    if explanation.probabilities is not None:
        return format_percent(explanation.probabilities[class_name])
    return f"score {format_against_bounds(explanation.scores[class_name], (0, 1))}"
