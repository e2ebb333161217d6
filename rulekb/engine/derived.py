"""Derived attributes, and rules that test them, for callers outside the inference loop.

`values` has a row for each of `attributes`. An input that is not among those is missing.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from rulekb.engine.logic import LogicProgram
from rulekb.model import Attribute, Rule, RuleBase
from rulekb.model.dependencies import resolve_dependencies
from rulekb.model.pixels import Array


def compute_columns(
    rulebase: RuleBase,
    outputs: Sequence[Attribute],
    attributes: Sequence[Attribute],
    values: Array,
    decided_only: bool = False,
) -> Array:
    """Return (outputs, samples): the values of `outputs`, which may be inputs or derived.

    An undecided value is NaN with `decided_only`. Otherwise it is what the rules for classes
    read, which is the value if no undecided rule fires.
    """
    logic = _compile_logic(rulebase, (attribute.name for attribute in outputs))
    trace = logic.run(_arrange_inputs(logic, attributes, values), with_bounds=decided_only)
    columns = (
        np.where(trace.low < trace.high, np.nan, trace.values) if decided_only else trace.values
    )
    return np.asarray(columns[[logic.row_by_name[attribute.name] for attribute in outputs]])


def match_chained_rules(
    rulebase: RuleBase, rules: Sequence[Rule], attributes: Sequence[Attribute], values: Array
) -> Array:
    """Return bool (rules, samples): where each of `rules` definitely fires."""
    logic = _compile_logic(rulebase, (s.attribute for rule in rules for s in rule.leaf_selectors))
    conditions = [logic.add_rule(rule) for rule in rules]
    trace = logic.run(_arrange_inputs(logic, attributes, values))
    return np.asarray(trace.unpack_conditions(conditions)[0])


def _compile_logic(rulebase: RuleBase, names: Iterable[str]) -> LogicProgram:
    attributes = resolve_dependencies(rulebase, names)
    inputs = [attribute for attribute in attributes if not attribute.is_derived]
    return LogicProgram(inputs, [a for a in attributes if a.is_derived], rulebase.rules)


def _arrange_inputs(logic: LogicProgram, attributes: Sequence[Attribute], values: Array) -> Array:
    inputs = np.full((len(logic.inputs), values.shape[1]), np.nan)
    for attribute, column in zip(attributes, values, strict=True):
        if (row := logic.row_by_name.get(attribute.name, len(inputs))) < len(inputs):
            inputs[row] = column
    return inputs
