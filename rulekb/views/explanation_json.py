"""Serialize an explanation to the JSON object that `explain --json` prints."""

import math
from collections.abc import Mapping

from rulekb.language.literals import format_day
from rulekb.language.printer import (
    format_condition,
    format_formula,
    format_selector,
    get_testable_attributes,
)
from rulekb.model import Attribute, AttributeType, RuleBase
from rulekb.model.explanation import Check, Explanation, GroupCheck, RuleTrace, Value
from rulekb.model.serialization import JsonObject
from rulekb.views.summary import build_summary, format_summary


def serialize_explanation(explanation: Explanation, rulebase: RuleBase) -> JsonObject:
    """Return `explanation` as a JSON object. Numbers that are not finite become null.

    The key `unknown` is null whenever a class is given, even a class that is named "unknown".
    """
    attributes, unknown, region = (
        rulebase.attributes_by_name,
        explanation.unknown,
        explanation.region,
    )
    summary = build_summary(explanation, rulebase)
    sentence = format_summary(explanation, summary)
    region_rule = region and region.decision and region.decision.override
    return {
        "place": explanation.location,
        "summary": sentence,
        "reasons": [
            {"rule": reason.rule, "share": reason.share, "text": reason.text}
            for reason in summary.reasons
            if reason.share is not None
        ],
        "label": "unknown" if explanation.label is None else explanation.label,
        "best": explanation.best,
        "runner_up": explanation.runner_up,
        "match": explanation.match.value,
        "scores": _serialize_scores(explanation.scores),
        "probabilities": explanation.probabilities and _serialize_scores(explanation.probabilities),
        "contributions": [
            {
                "source": term.source,
                "class": term.class_name,
                "amount": _serialize_number(term.amount),
                "kind": term.kind,
                "level": term.level,
            }
            for term in explanation.contributions
        ],
        "levels": [
            {
                "level": level.number,
                "best": level.best,
                "scores": _serialize_scores(level.scores),
                "rules": [_serialize_rule(trace, attributes) for trace in level.rules],
            }
            for level in explanation.levels
        ],
        "tie": list(explanation.tie),
        "unknown": unknown
        and {
            "reason": unknown.reason,
            "excess": _serialize_number(unknown.excess),
            "spatial": _serialize_number(unknown.spatial),
            "tolerance": unknown.tolerance,
            "selectors": [_serialize_check(check, attributes) for check in unknown.checks],
            "inputs": list(unknown.inputs),
        },
        "why_not": explanation.why_not
        and {
            "class": explanation.why_not,
            "rules": [_serialize_rule(trace, attributes) for trace in explanation.failed_rules],
        },
        "always": explanation.override and _serialize_rule(explanation.override, attributes),
        "otherwise": explanation.otherwise,
        "undecided": [_serialize_rule(trace, attributes) for trace in explanation.undecided],
        "derived": {
            name: {
                "value": _serialize_value(derivation.value, attributes[name]),
                "between": derivation.span and [*map(_serialize_number, derivation.span)],
                "formula": (formula := attributes[name].formula) and format_formula(formula),
                "operands": {
                    operand: _serialize_value(value, attributes[operand])
                    for operand, value in derivation.operands.items()
                },
                "rules": [_serialize_rule(trace, attributes) for trace in derivation.rules],
            }
            for name, derivation in explanation.chain.items()
        },
        "region": region
        and {
            "rule": region_rule
            and _serialize_rule(region_rule, get_testable_attributes(rulebase, regional=True)),
            "pixels": {
                "label": region.pixels.label,
                "scores": _serialize_scores(region.pixels.scores),
            },
        },
        "unseen": explanation.unseen,
        "notes": [*([sentence] if unknown else []), *summary.verdict.notes],
    }


def _serialize_rule(trace: RuleTrace, attributes: Mapping[str, Attribute]) -> JsonObject:
    return {
        "name": trace.rule.name,
        "level": trace.level,
        "fired": _serialize_number(trace.fired),
        "degree": _serialize_number(trace.degree),
        "conclusions": [
            {"class": conclusion.class_name, "weight": conclusion.weight}
            for conclusion in trace.rule.conclusions
        ],
        "selectors": [_serialize_check(check, attributes) for check in trace.checks],
        "groups": [_serialize_group(group, attributes) for group in trace.groups],
        "undecided": trace.undecided,
        "because": trace.rule.because,
    }


def _serialize_group(check: GroupCheck, attributes: Mapping[str, Attribute]) -> JsonObject:
    members = check.members
    return {
        "group": format_condition(check.group, attributes),
        "holds": check.fraction > 0.5,
        "undecided": check.undecided,
        "selectors": [_serialize_check(m, attributes) for m in members if isinstance(m, Check)],
        "groups": [_serialize_group(m, attributes) for m in members if isinstance(m, GroupCheck)],
    }


def _serialize_check(check: Check, attributes: Mapping[str, Attribute]) -> JsonObject:
    attribute = attributes[check.selector.attribute]
    return {
        "selector": format_selector(check.selector, attribute),
        "attribute": attribute.name,
        "value": _serialize_value(check.value, attribute),
        "between": check.span and [*map(_serialize_number, check.span)],
        "holds": bool(check.holds),
        "undecided": check.undecided,
        "share": check.fraction,
        "gap": _serialize_number(check.gap),
        "degree": _serialize_number(check.degree),
        "unseen": bool(check.unseen),
    }


def _serialize_value(value: Value, attribute: Attribute) -> Value:
    if value is None or isinstance(value, str):
        return value
    return format_day(value) if attribute.kind is AttributeType.DATE else _serialize_number(value)


def _serialize_scores(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {class_name: _serialize_number(score) for class_name, score in scores.items()}


def _serialize_number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
