"""Candidate edits of a rule base that might give a sample its expected class.

Edits come in series: the same edit in increasing strengths, of which the weakest that works is
proposed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from rulekb.engine.attribution import compute_attributions
from rulekb.language.literals import format_name, format_number
from rulekb.language.printer import format_selector
from rulekb.model import (
    Attribute,
    AttributeType,
    Conclusion,
    Match,
    Op,
    Rule,
    RuleBase,
    Selector,
    Span,
)
from rulekb.model.explanation import Check, Explanation, RuleTrace

_MAX_RULES_PER_ROLE = 4
_WEIGHT_STEPS = (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 4, 6, 8, 12)
_TOLERANCE_FACTORS = (1, 1.2, 1.5, 2, 3)
_SHIFT_FACTORS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3)
"""Shifts of a threshold, as multiples of its distance to the value.

Factors above 1 are for pixels, whose label changes only if that of their neighbours does.
"""


class RuleEdit(NamedTuple):
    """An edited `rulebase`. `subject` names the rule, or the class whose tolerance rises."""

    subject: str
    text: str
    rulebase: RuleBase


EditSeries = list[RuleEdit]


@dataclass(frozen=True)
class EditGenerator:
    """Generates edits of `rulebase`, leaving locked rules unchanged.

    `explanation` explains the sample, with `expected_class` as its `why_not`.
    """

    rulebase: RuleBase
    explanation: Explanation
    expected_class: str

    def edit_rules(self) -> Iterator[EditSeries]:
        """Yield edits that weaken the rules behind the label, or strengthen the expected class."""
        explanation, expected, predicted = (
            self.explanation,
            self.expected_class,
            self.explanation.best,
        )
        chained = [trace for derivation in explanation.chain.values() for trace in derivation.rules]
        chained += filter(None, [explanation.override])
        fired = [trace for level in explanation.levels for trace in level.rules]
        checks_by_rule = {trace.rule.name: trace.checks for trace in (*fired, *chained)}
        opposing = self._find_strongest_rules(predicted, expected) if predicted != expected else []
        for rule in dict.fromkeys(opposing + [trace.rule for trace in chained]):
            for check in checks_by_rule.get(rule.name, ()):
                yield self._edit_selector(rule, check, widen=False)
            yield self._edit_weight(rule, predicted, -1)
        for rule in self._find_strongest_rules(expected, predicted):
            yield self._edit_weight(rule, expected, +1)
        for trace in sorted(explanation.failed_rules, key=_sum_other_misses)[:_MAX_RULES_PER_ROLE]:
            if trace.checks:
                weakest = min(trace.checks, key=lambda check: (check.fraction, check.degree))
                yield self._edit_selector(trace.rule, weakest, widen=True)
        if explanation.unknown and explanation.unknown.checks and predicted == expected:
            yield self._raise_tolerance(explanation.unknown.excess + explanation.unknown.spatial)

    def add_rule(self, conditions: Sequence[Selector]) -> EditSeries:
        """Add a rule with `conditions`: with increasing weights, and lastly as an override."""
        expected = self.expected_class
        used_names = {rule.name for rule in self.rulebase.all_rules}
        names = (f"{'_'.join(expected.split())}_{number}" for number in count(1))
        name = next(name for name in names if name not in used_names)
        unweighted = Rule(name, tuple(conditions), (Conclusion(expected),))
        rules = [unweighted]
        if self.rulebase.match is Match.EVIDENCE:
            rules = [
                replace(unweighted, conclusions=(Conclusion(expected, weight),))
                for weight in _WEIGHT_STEPS
            ]
        body = f"if {' '.join(map(self._format_selector, conditions))} then {format_name(expected)}"
        return [
            RuleEdit(
                name,
                f"Add {'the override ' if rule.always else ''}{name}: {body}"
                + "".join(f" {c.weight:+g}" for c in rule.conclusions if c.weight),
                self.rulebase.with_rules(rule),
            )
            for rule in (*rules, replace(unweighted, always=True))
        ]

    def _find_strongest_rules(self, class_name: str, other_class: str) -> list[Rule]:
        """Return the rules that do most to put `class_name` ahead of `other_class`."""
        attributions = compute_attributions(
            self.explanation, self.rulebase, class_name, other_class
        )
        return [attribution.rule for attribution in attributions[:_MAX_RULES_PER_ROLE]]

    def _edit_weight(self, rule: Rule, class_name: str, sign: int) -> EditSeries:
        """Move the weight for `class_name` towards `sign`. Lowering ends with disabling."""
        if rule.locked:
            return []
        series = []
        old = next((c.weight for c in rule.conclusions if c.class_name == class_name), None)
        for new in () if old is None else (round(old + sign * step, 6) for step in _WEIGHT_STEPS):
            if new > 0:
                conclusions = tuple(
                    replace(c, weight=new) if c.class_name == class_name else c
                    for c in rule.conclusions
                )
                text = f"change the weight of {class_name} from {old:+g} to {new:+g}"
                series.append(
                    self._replace_rule(rule, replace(rule, conclusions=conclusions), text)
                )
        if sign < 0:
            rulebase = self.rulebase.with_rules(replace(rule, disabled=True))
            series.append(RuleEdit(rule.name, f"Disable {rule.name}", rulebase))
        return series

    def _edit_selector(self, rule: Rule, check: Check, widen: bool) -> EditSeries:
        """Widen or narrow the selector of `check`. Widening ends with dropping it."""
        old, series = check.selector, []
        if rule.locked or old not in rule.selectors:  # A selector in a group is not edited.
            return []
        for new in _vary_selector(check, self.rulebase.attributes_by_name[old.attribute], widen):
            selectors = tuple(new if selector == old else selector for selector in rule.selectors)
            text = f"change {self._format_selector(old)} to {self._format_selector(new)}"
            series.append(self._replace_rule(rule, replace(rule, selectors=selectors), text))
        if widen and (remaining := tuple(s for s in rule.selectors if s != old)):
            text = f"drop {self._format_selector(old)}"
            series.append(self._replace_rule(rule, replace(rule, selectors=remaining), text))
        return series

    def _raise_tolerance(self, excess: float) -> EditSeries:
        """Raise the expected class's novelty tolerance to multiples of the sample's `excess`."""
        unknown, expected, series = self.rulebase.unknown, self.expected_class, []
        for tolerance in (math.ceil(10 * factor * excess) / 10 for factor in _TOLERANCE_FACTORS):
            envelopes = tuple(
                replace(bounds, tolerance=tolerance) if bounds.class_name == expected else bounds
                for bounds in unknown.envelopes
            )
            rulebase = replace(self.rulebase, unknown=replace(unknown, envelopes=envelopes))
            text = f"Raise the tolerance of {expected} to {format_number(tolerance)}"
            series.append(RuleEdit(expected, text, rulebase))
        return series

    def _replace_rule(self, old: Rule, new: Rule, text: str) -> RuleEdit:
        if old.stats:  # The old checksum marks the statistics as stale if the conditions change.
            new = replace(new, stamp=old.stamp or old.with_statistics().stamp)
        return RuleEdit(old.name, f"In {old.name}, {text}", self.rulebase.with_rules(new))

    def _format_selector(self, selector: Selector) -> str:
        return format_selector(selector, self.rulebase.attributes_by_name[selector.attribute])


def _sum_other_misses(trace: RuleTrace) -> float:
    """Return by how much the conditions of `trace` fail, apart from the one that fails most."""
    return sum(sorted(1 - check.degree * check.fraction for check in trace.checks)[:-1])


def _vary_selector(check: Check, attribute: Attribute, widen: bool) -> list[Selector]:
    """Return ever stronger variants of the checked selector that include the value if `widen`.

    Otherwise they exclude it.
    """
    selector, value = check.selector, check.value
    if value is None or check.unseen or not selector.values:
        return []
    operand, tests_membership = selector.values[0], selector.op in (Op.EQ, Op.NE)
    enlarge_set = widen == (selector.op is Op.EQ)
    direction = 1 if widen == (selector.op in (Op.LT, Op.LE)) else -1  # In which a threshold moves.
    if tests_membership and not any(isinstance(member, Span) for member in selector.values):
        members = tuple(member for member in selector.values if member != value)
        members += (value,) if enlarge_set else ()
        is_exact = attribute.kind is not AttributeType.NUMBER or value in selector.values
        return [replace(selector, values=members)] if members and is_exact else []
    if tests_membership and (isinstance(value, str) or not isinstance(operand, Span)):
        return []
    if isinstance(value, str):
        categories = attribute.values[attribute.values.index(str(operand)) :: direction][1:]
        return [replace(selector, values=(category,)) for category in categories]
    if not isinstance(operand, Span):
        target = value + direction * selector.ramp
        thresholds = _list_thresholds(float(operand), target, direction, attribute)
        return [replace(selector, values=(threshold,)) for threshold in thresholds]
    low, high, outward = float(operand.low), float(operand.high), 1 if enlarge_set else -1
    if 2 * value < low + high:
        spans = [(end, high) for end in _list_thresholds(low, value, -outward, attribute)]
    else:
        spans = [(low, end) for end in _list_thresholds(high, value, outward, attribute)]
    return [
        replace(selector, values=(Span(start, end), *selector.values[1:]))
        for start, end in spans
        if start <= end
    ]


def _list_thresholds(start: float, target: float, sign: int, attribute: Attribute) -> list[float]:
    """Return round numbers from `start` to `target` and beyond, in the direction `sign`."""
    distance = abs(target - start) or (abs(start) / 10 if start % 1 else 1)
    if not math.isfinite(distance):
        return []
    decimals = -math.floor(math.log10(distance / 3))
    are_integers = start % 1 == target % 1 == 0 and distance >= 1
    if attribute.kind is not AttributeType.NUMBER or are_integers:
        decimals = min(decimals, 0)
    scale = 10.0**decimals
    ticks = {math.ceil((sign * start + factor * distance) * scale) for factor in _SHIFT_FACTORS}
    ticks.add(math.floor(sign * target * scale) + 1)
    thresholds = (round(sign * tick / scale, decimals) + 0.0 for tick in sorted(ticks))
    low, high = attribute.low, attribute.high
    return [value for value in thresholds if low is None or high is None or low <= value <= high]
