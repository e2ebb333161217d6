"""The conditions that override the scores: `always`, `otherwise`, `required` and declared types."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekb.engine.logic import LogicProgram
from rulekb.model import Match, Rule, RuleBase
from rulekb.model.dependencies import resolve_dependencies
from rulekb.model.validity import (
    build_range_selector,
    list_bounded_attributes,
    list_integer_attributes,
)


class OverrideConditions:
    """Adds the overrides around the last level's scoring `rules` to its `logic`.

    Three attributes are rows among the logic's columns, or None if the rule base has no such thing:

    - `always_column` is the number, from 1, of the first of `always_rules` that fires, or 0.
      Unless `closed_set`, a rule does not fire if it or an earlier one reads an invalid value.
    - `required_column` is 1 where all `required_conditions` hold: every value fits its declared
      type, and no required one is missing. `required_names` has the attribute of each condition.
    - `otherwise_column` is 0 where no rule fires, so that `otherwise` applies.

    The condition `otherwise_contested` is possible where no rule fires, but one of
    `otherwise_competitors` could if missing values were known.
    """

    def __init__(
        self,
        rulebase: RuleBase,
        rules: Sequence[Rule],
        match: Match,
        logic: LogicProgram,
        closed_set: bool,
    ) -> None:
        self.always_column = self.required_column = self.otherwise_column = None
        self.always_rules = [rule for rule in rulebase.enabled_rules if rule.always]
        self.always_classes = np.array(
            [rulebase.class_names.index(rule.class_name) for rule in self.always_rules], int
        )
        self.always_conditions, type_tests = [], list[int]()
        for rule in self.always_rules:
            type_tests += [] if closed_set else _add_type_tests(rulebase, rule, logic)
            conditions = dict.fromkeys([logic.add_rule(rule), *type_tests])
            self.always_conditions.append(logic.add_conjunction(conditions))
        if self.always_rules:
            self.always_column = logic.create_first_match_column(self.always_conditions)

        bounded = list_bounded_attributes(rulebase, logic.columns)
        integers = list_integer_attributes(logic.columns)
        self.required_names = [attribute.name for attribute in (*bounded, *integers)]
        self.required_conditions = [
            *(logic.add_condition(build_range_selector(a), two_valued=True) for a in bounded),
            *(logic.add_integer_test(a.name) for a in integers),
        ]
        if self.required_conditions:
            all_present = logic.add_conjunction(self.required_conditions)
            self.required_column = logic.create_first_match_column([all_present])

        self.otherwise_competitors = [
            rule
            for rule in (() if rulebase.otherwise is None else rules)
            if match is not Match.STRICT or rule.supported_classes - {rulebase.otherwise}
        ]
        competitors = [logic.add_rule(r, two_valued=False) for r in self.otherwise_competitors]
        contested = [logic.add_at_least(1, competitors)]
        if rulebase.otherwise is not None:
            firing = [logic.add_rule(rule) for rule in rules]
            self.otherwise_column = logic.create_first_match_column([logic.add_at_least(1, firing)])
            contested.append(logic.add_at_least(0, firing))
        self.otherwise_contested = logic.add_conjunction(contested)


def _add_type_tests(rulebase: RuleBase, rule: Rule, logic: LogicProgram) -> list[int]:
    """Add the conditions that each number or date that `rule` depends on is valid or missing."""
    attributes = resolve_dependencies(rulebase, (s.attribute for s in rule.leaf_selectors))
    range_selectors = (
        replace(build_range_selector(attribute), missing=True)
        for attribute in list_bounded_attributes(rulebase, attributes)
        if attribute.low is not None
    )
    return [
        *map(logic.add_condition, range_selectors),
        *(logic.add_integer_test(a.name) for a in list_integer_attributes(attributes)),
    ]
