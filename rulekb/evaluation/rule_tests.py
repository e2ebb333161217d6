"""Runs the `test` statements of a rule file through the engine that labels tables."""

import math
from typing import NamedTuple

import numpy as np

from rulekb.engine.derived import compute_columns, match_chained_rules
from rulekb.engine.rows import RowEngine
from rulekb.language.literals import format_name
from rulekb.language.printer import format_fact, format_value
from rulekb.model import Rule, RuleBase, RuleTest

# Far above the rounding error of a formula, and far below the precision of a typed number.
_RELATIVE_TOLERANCE = 1e-9


class RuleTestFailure(NamedTuple):
    test: RuleTest
    message: str


class RuleTestReport(NamedTuple):
    """`untested` lists the enabled rules that fire in no test."""

    failures: list[RuleTestFailure]
    untested: list[Rule]


def run_rule_tests(rulebase: RuleBase) -> RuleTestReport:
    """Label all tests of `rulebase` as one batch, and compare them with their expectations."""
    attributes = rulebase.attributes_by_name
    inputs = [attribute for attribute in rulebase.attributes if not attribute.is_derived]
    derived = [attribute for attribute in rulebase.attributes if attribute.is_derived]
    input_indices = {attribute.name: index for index, attribute in enumerate(inputs)}
    values = np.full((len(inputs), len(rulebase.tests)), np.nan)
    for test_index, test in enumerate(rulebase.tests):
        for name, value in test.given:
            values[input_indices[name], test_index] = attributes[name].encode_value(value)

    engine = RowEngine(rulebase)
    engine_rows = [input_indices[attribute.name] for attribute in engine.attributes]
    decisions = engine.classify(values[engine_rows])
    labels = [(*rulebase.class_names, "unknown")[index] for index in decisions.index]
    derived_codes = compute_columns(rulebase, derived, inputs, values, decided_only=True).T.tolist()
    failures = []
    for test, label, codes in zip(rulebase.tests, labels, derived_codes, strict=True):
        actual = {
            attribute.name: attribute.decode_value(code)
            for attribute, code in zip(derived, codes, strict=True)
        }
        mismatches = [
            f"{format_fact(name, expected, attributes)}, "
            f"but it is {format_value(actual[name], attributes[name])}"
            for name, expected in test.expected
            if not _is_close(expected, actual[name])
        ]
        if test.label is not None and test.label != label:
            mismatches.append(f"{format_name(test.label)}, but the label is {format_name(label)}")
        if mismatches:
            failures.append(RuleTestFailure(test, f"it expects {'; and '.join(mismatches)}"))

    rules = rulebase.enabled_rules
    firing = match_chained_rules(rulebase, rules, inputs, values) if rules else np.zeros(0)
    untested = [rule for rule, fires in zip(rules, firing, strict=True) if not fires.any()]
    return RuleTestReport(failures, untested)


def _is_close(expected: float | str | None, actual: float | str | None) -> bool:
    if isinstance(expected, float) and isinstance(actual, float):
        return math.isclose(
            expected, actual, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_RELATIVE_TOLERANCE**2
        )
    return expected == actual
