"""Attributes a label to the rules that fired at the sample, or in the window of a spatial step."""

from collections import defaultdict
from typing import NamedTuple

from rulekb.model import Match, Rule, RuleBase
from rulekb.model.explanation import Explanation

_MIN_MARGIN = 1e-6  # Anything smaller is a rounding error.


class RuleAttribution(NamedTuple):
    """The `amount` that `rule` adds to a margin. `local_amount` excludes spatial steps."""

    rule: Rule
    amount: float
    local_amount: float


def compute_margins(
    explanation: Explanation, kind: str, class_name: str, runner_up: str | None
) -> dict[tuple[int, str], float]:
    """Return how far each contribution of `kind` puts `class_name` ahead of `runner_up`.

    The keys are a level number and a source. Only positive margins are included.
    """
    margins: dict[tuple[int, str], float] = defaultdict(float)
    for term in explanation.contributions:
        if term.kind == kind and term.class_name in (class_name, runner_up):
            sign = 1 if term.class_name == class_name else -1
            margins[term.level, term.source] += sign * term.amount
    return {source: margin for source, margin in margins.items() if margin > _MIN_MARGIN}


def compute_attributions(
    explanation: Explanation, rulebase: RuleBase, class_name: str, runner_up: str | None
) -> list[RuleAttribution]:
    """Return the rules that put `class_name` ahead of `runner_up`, strongest first.

    What a spatial step added is divided among the rules in proportion to their mean contribution in
    its window.
    """
    if explanation.override and class_name == explanation.best:
        return [RuleAttribution(explanation.override.rule, 1, 1)]
    if explanation.match is Match.EVIDENCE:
        rule_margins = compute_margins(explanation, "rule", class_name, runner_up)
        local_amounts = {name: margin for (_, name), margin in rule_margins.items()}
    else:
        local_amounts = _attribute_covers(explanation, class_name)
    amounts = defaultdict(float, local_amounts)
    step_margins = compute_margins(explanation, "spatial", class_name, runner_up)
    for (level_number, step), margin in step_margins.items():
        degrees = explanation.window_degrees.get((level_number, step), {})
        weights = _compute_weights(rulebase, explanation.match, level_number, class_name, runner_up)
        window_amounts = {
            name: weight * degrees[name]
            for name, weight in weights.items()
            if weight * degrees.get(name, 0) > 0
        }
        total = sum(window_amounts.values())
        for name, window_amount in window_amounts.items():
            amounts[name] += margin * window_amount / total
    rules = {rule.name: rule for rule in rulebase.rules}
    names = sorted(amounts, key=lambda name: (-amounts[name], -rules[name].tie_break_rank))
    return [RuleAttribution(rules[n], amounts[n], local_amounts.get(n, 0)) for n in names]


def _attribute_covers(explanation: Explanation, class_name: str) -> dict[str, float]:
    """Return every rule of the class that fired, since any one suffices, or else the nearest."""
    nearest_degrees = compute_margins(explanation, "rule", class_name, None)
    level_numbers = {level_number for level_number, _ in nearest_degrees}
    firing_rates = {
        trace.rule.name: trace.fired
        for level in explanation.levels
        for trace in level.rules
        if level.number in level_numbers
        and trace.fired
        and class_name in trace.rule.supported_classes
    }
    return firing_rates or {name: degree for (_, name), degree in nearest_degrees.items()}


def _compute_weights(
    rulebase: RuleBase, match: Match, level_number: int, class_name: str, runner_up: str | None
) -> dict[str, float]:
    """Return what each rule adds to the margin in a level's scores, where its degree is 1."""
    if match is not Match.EVIDENCE:
        rules = rulebase.levels[level_number - 1].rules
        return {rule.name: 1 for rule in rules if class_name in rule.supported_classes}
    weights, carry = {}, 1.0
    for level in reversed(rulebase.levels[:level_number]):
        for rule in level.rules:
            weights[rule.name] = carry * (rule.get_weight(class_name) - rule.get_weight(runner_up))
        carry *= level.carry
    return weights
