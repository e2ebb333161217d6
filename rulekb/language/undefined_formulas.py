"""Finding the declared input values for which a formula has no valid result."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rulekb.language.literals import format_name
from rulekb.language.value_sets import ValueSet, get_domain
from rulekb.model import Attribute, Formula, RuleBase
from rulekb.model.dependencies import find_label_dependencies, resolve_dependencies
from rulekb.model.validity import list_bounded_attributes

_INVALID_OPERANDS = {
    "/": ("divides by 0", (0.0, 0.0)),
    "sqrt": ("takes the square root of a negative number", (-math.inf, -math.ulp(0))),
    "log": ("takes the logarithm of a number that is not positive", (-math.inf, 0.0)),
}
"""For each operation, the error and the interval of its last operand that causes it."""


class FailureCondition(NamedTuple):
    """The formula of `attribute` fails where the auxiliary attribute `term` has one of `values`."""

    attribute: Attribute
    description: str
    fix: str
    term: Attribute
    values: ValueSet


def list_failure_conditions(rulebase: RuleBase) -> list[FailureCondition]:
    """List the ways in which the formulas of `rulebase` could fail, inner operations first.

    A formula is skipped if a test gives all its inputs and expects a missing result.
    """
    conditions: list[FailureCondition] = []
    for attribute in rulebase.attributes:
        if not attribute.formula or _is_expected_missing(rulebase, attribute):
            continue
        fix = (
            f"if that is meant, add a test that expects {format_name(attribute.name)} = ?; "
            "if such values cannot occur, declare ranges that exclude them"
        )
        failures = [
            (f"is undefined, and so missing, where its formula {cause}", fix, term, values)
            for cause, term, values in _iter_failures(attribute.formula)
        ]
        if (
            attribute.low is not None
            and not attribute.required
            and _is_bounded(rulebase, attribute)
        ):
            outside = ValueSet(((-math.inf, math.inf),), True).difference(get_domain(attribute))
            description = "can leave its declared range, which makes the label unknown"
            fix = "if that is meant, mark it required; if not, widen its range"
            failures.append((description, fix, attribute.formula, outside))
        for description, fix, term, values in failures:
            auxiliary = Attribute(f"\0{len(conditions)}", formula=Formula("+", (term,)))
            conditions.append(FailureCondition(attribute, description, fix, auxiliary, values))
    return conditions


def add_auxiliary_attributes(rulebase: RuleBase, conditions: list[FailureCondition]) -> RuleBase:
    """Return `rulebase` with the `term` of each of `conditions` as an attribute."""
    *levels, last = rulebase.levels
    attributes = (*last.attributes, *(condition.term for condition in conditions))
    return replace(rulebase, levels=(*levels, replace(last, attributes=attributes)))


def _is_bounded(rulebase: RuleBase, attribute: Attribute) -> bool:
    return attribute in list_bounded_attributes(rulebase, find_label_dependencies(rulebase))


def _is_expected_missing(rulebase: RuleBase, attribute: Attribute) -> bool:
    return any(
        all(
            a.is_derived or dict(test.given).get(a.name) is not None
            for a in resolve_dependencies(rulebase, [attribute.name])
        )
        for test in rulebase.tests
        if (attribute.name, None) in test.expected
    )


def _iter_failures(formula: Formula) -> Iterator[tuple[str, Formula | float | str, ValueSet]]:
    """Yield each possible error in `formula`, with the term and the values that cause it."""
    for operand in formula.operands:
        if isinstance(operand, Formula):
            yield from _iter_failures(operand)
    last = formula.operands[-1]
    if formula.op in _INVALID_OPERANDS:
        description, interval = _INVALID_OPERANDS[formula.op]
        yield description, last, ValueSet((interval,), False)
    elif formula.op == "^" and not (isinstance(last, float) and last.is_integer() and last >= 0):
        yield "has an undefined or infinite power", formula, ValueSet((), True)
