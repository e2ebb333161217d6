"""Pure functions that find, create and modify single rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple, cast

from rulekb.language import format_rule
from rulekb.model import (
    Attribute,
    AttributeType,
    Conclusion,
    Match,
    Op,
    Origin,
    RegionStage,
    Rule,
    RuleBase,
    Selector,
    Span,
)
from rulekb.model.rules import Condition

_STEPS_PER_RANGE = 25


def find_rule(rulebase: RuleBase, name: str | None) -> Rule | None:
    return next((rule for rule in rulebase.all_rules if rule.name == name), None)


def replace_rule(
    rulebase: RuleBase, level_index: int, name: str | None, rule: Rule | None
) -> RuleBase:
    """Replace the rule called `name` in `rulebase.stages[level_index]` with `rule`.

    If `name` is None, `rule` is appended. If `rule` is None, the named rule is deleted.
    """
    stages = list(rulebase.stages)
    rules = list(stages[level_index].rules)
    index = next((i for i, old_rule in enumerate(rules) if old_rule.name == name), len(rules))
    rules[index : index + 1] = [] if rule is None else [rule]
    stages[level_index] = replace(stages[level_index], rules=tuple(rules))
    regions = cast("RegionStage", stages.pop()) if rulebase.regions else None
    return replace(rulebase, levels=tuple(stages), regions=regions)


def create_initial_rule(
    rulebase: RuleBase, level_index: int, class_name: str, template: Rule | None
) -> Rule:
    """Return a valid rule for `class_name` with an unused name, as a starting point for editing.

    It copies the first condition of `template`, or all of it if that is a rule over regions.
    """
    used_names = {rule.name for rule in rulebase.all_rules}
    name = next(name for n in count(1) if (name := f"{class_name}_{n}") not in used_names)
    if template is not None and template.regional:
        return Rule(name, template.selectors, template.conclusions, regional=True)
    if template is not None and template.selectors:
        selectors = template.selectors[:1]
    else:
        attributes = [a for level in rulebase.levels[: level_index + 1] for a in level.attributes]
        selectors = tuple(
            Selector(attribute.name, Op.EQ, attribute.values[:1])
            if attribute.is_categorical
            else Selector(attribute.name, Op.GE, (0.0,))
            for attribute in attributes[:1]
        )
    weight = 1.0 if rulebase.match is Match.EVIDENCE else None
    return Rule(name, selectors, (Conclusion(class_name, weight),))


def format_rule_for_editing(rule: Rule, rulebase: RuleBase) -> str:
    """Return the text of `rule` without its statistics, which `inherit_statistics` restores."""
    return format_rule(replace(rule, stats=(), stamp=None), rulebase)


def inherit_statistics(new_rule: Rule, old_rule: Rule | None) -> Rule:
    """Copy the statistics of `old_rule` to `new_rule`, marked as stale if the edit affects them."""
    if old_rule is None or not old_rule.stats or new_rule.stats not in ((), old_rule.stats):
        return new_rule
    checksum = old_rule.stamp or old_rule.with_statistics().stamp
    rule = replace(new_rule, stats=old_rule.stats, stamp=checksum)
    return rule if rule.stale else replace(rule, stamp=old_rule.stamp)


class EditableParameter(NamedTuple):
    """The address of one number in a rule.

    Attributes:
        selector_index: An index into `Rule.leaf_selectors`, or None for a weight.
        number_index: An index into the selector's numbers, or for a weight into the conclusions.
    """

    selector_index: int | None
    number_index: int = 0


def list_parameters(rule: Rule) -> list[EditableParameter]:
    """Return the parameters of `rule` from left to right.

    A selector without numbers has one parameter, so that it can be selected, but not nudged.
    """
    selector_parameters = [
        EditableParameter(selector_index, number_index)
        for selector_index, selector in enumerate(rule.leaf_selectors)
        for number_index in range(len(_list_editable_numbers(selector)) or 1)
    ]
    return selector_parameters + [
        EditableParameter(None, index)
        for index, conclusion in enumerate(rule.conclusions)
        if conclusion.weight is not None
    ]


def _list_editable_numbers(selector: Selector) -> list[float]:
    """Return the thresholds and then any ramp width, in the order of the rule text."""
    return [*selector.numbers, selector.ramp] if selector.ramp else selector.numbers


def list_breakpoints(selector: Selector) -> list[float]:
    """Return the attribute values at which the degree of `selector` starts or stops changing."""
    return [threshold + sign * selector.ramp for threshold in selector.numbers for sign in (-1, 1)]


def choose_step_size(attribute: Attribute, rulebase: RuleBase) -> float:
    """Return the size of one nudge of a threshold on `attribute`.

    It is 1, 2 or 5 times a power of ten, and at most 1/25 of the attribute's declared range, or
    else of the range of its thresholds in `rulebase`. It is 1 for attributes with integer values.
    """
    if attribute.kind is not AttributeType.NUMBER:
        return 1
    if attribute.origin is Origin.TOTAL and all(
        float(assignment.value).is_integer()
        for rule in rulebase.rules
        for assignment in rule.assignments
        if assignment.attribute == attribute.name
    ):
        return 1
    selectors = [selector for rule in rulebase.all_rules for selector in rule.leaf_selectors]
    selectors += [s for bounds in rulebase.unknown.envelopes for s in bounds.selectors]
    values = [v for s in selectors if s.attribute == attribute.name for v in list_breakpoints(s)]
    low, high = min(values, default=0), max(values, default=0)
    extent = attribute.extent or max(high - low, abs(low) / 2, abs(high) / 2) or 1
    max_step = min(extent, 1e300) / _STEPS_PER_RANGE
    power = 10.0 ** math.floor(math.log10(max(max_step, 1e-300)))
    return max((factor * power for factor in (2, 5) if factor * power <= max_step), default=power)


def shift_parameter(rule: Rule, parameter: EditableParameter, delta: float) -> Rule:
    """Return `rule` with `delta` added to `parameter`, which must address a number.

    The rule is unchanged if the bounds of a range would cross or a ramp width would reach 0.
    """

    def shift_number(number: float) -> float:
        # Rounding removes floating-point noise, and adding 0.0 turns -0.0 into 0.0.
        return round(number + delta, 9 - math.floor(math.log10(abs(delta)))) + 0.0

    selector_index, index = parameter
    if selector_index is None:
        conclusions = list(rule.conclusions)
        weight = shift_number(conclusions[index].weight or 0)
        conclusions[index] = replace(conclusions[index], weight=weight)
        return replace(rule, conclusions=tuple(conclusions))
    selectors = list(rule.leaf_selectors)
    selector = selectors[selector_index]
    numbers = (
        shift_number(number) if i == index else number
        for i, number in enumerate(_list_editable_numbers(selector))
    )
    values = tuple(
        Span(next(numbers), next(numbers)) if isinstance(value, Span) else next(numbers)
        for value in selector.values
    )
    ramp = next(numbers, 0)
    bounds_cross = any(isinstance(v, Span) and float(v.low) > float(v.high) for v in values)
    if bounds_cross or (selector.ramp and ramp <= 0):
        return rule
    selectors[selector_index] = replace(selector, values=values, ramp=ramp)
    return replace(rule, selectors=_replace_selectors(rule.selectors, iter(selectors)))


def _replace_selectors(
    conditions: Sequence[Condition], selectors: Iterator[Selector]
) -> tuple[Condition, ...]:
    """Rebuild the tree `conditions`, taking its leaves from `selectors` in depth-first order."""
    return tuple(
        next(selectors)
        if isinstance(condition, Selector)
        else replace(condition, members=_replace_selectors(condition.members, selectors))
        for condition in conditions
    )
