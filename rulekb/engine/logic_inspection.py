"""What groups, derived attributes and undecided rules contribute to an explanation."""

import math
from collections.abc import Iterable, Iterator, Mapping

from rulekb.engine.logic import LogicProgram, LogicTrace
from rulekb.model import Attribute, Group, Origin, Rule, Selector
from rulekb.model.explanation import Check, Derivation, GroupCheck, RuleTrace, Value


class LogicInspection:
    """Reads the `trace` of a level's `logic`, for one row or as fractions of several pixels.

    `values` has the value to show for each column, and `unseen` the undeclared categories.
    """

    def __init__(
        self,
        logic: LogicProgram,
        level_number: int,
        trace: LogicTrace,
        values: Mapping[str, Value],
        unseen: Mapping[str, str],
    ) -> None:
        self._logic, self._level_number, self._unseen = logic, level_number, unseen
        self._definite, self._possible = trace.unpack_conditions().mean(axis=2).tolist()
        self.values, self._spans = dict(values), {}
        for name in logic.rule_dependent_names:
            row = logic.row_by_name[name]
            low, high, attribute = trace.low[row, 0], trace.high[row, 0], logic.columns[row]
            if low < high:
                span = (
                    (-math.inf, math.inf) if attribute.is_categorical else (float(low), float(high))
                )
                self.values[name], self._spans[name] = None, span
            elif low == high:
                self.values[name] = attribute.decode_value(low)

    def trace_rule(self, rule: Rule, two_valued: bool = False) -> RuleTrace:
        """Return the trace of `rule`. `two_valued` is as in `LogicProgram.add_condition`."""
        fraction, is_undecided = self._get_truth(self._logic.add_rule(rule, two_valued))
        selectors = (condition for condition in rule.selectors if isinstance(condition, Selector))
        checks = tuple(self._check_selector(selector, two_valued) for selector in selectors)
        groups = self._check_groups(rule)
        return RuleTrace(rule, self._level_number, fraction, fraction, checks, groups, is_undecided)

    def complete_trace(self, trace: RuleTrace) -> RuleTrace:
        """Return the matcher's `trace` with the groups in place of their columns."""
        checks = tuple(
            self._check_selector(check.selector, two_valued=True)
            if check.selector.attribute in self._spans
            else check
            for check in trace.checks
            if check.selector.attribute in self._logic.row_by_name
        )
        _, undecided = self._get_truth(self._logic.add_rule(trace.rule))
        return trace._replace(
            checks=checks, groups=self._check_groups(trace.rule), undecided=undecided
        )

    def trace_undecided_rules(
        self, rules: Iterable[Rule], two_valued: bool = False
    ) -> list[RuleTrace]:
        """Return the traces of those `rules` that are undecided."""
        return [
            self.trace_rule(rule, two_valued)
            for rule in rules
            if self._get_truth(self._logic.add_rule(rule, two_valued))[1]
        ]

    def build_derivations(self) -> dict[str, Derivation]:
        """Return how each derived attribute got its value."""
        return {a.name: self._build_derivation(a) for a in self._logic.derived}

    def find_failing_names(self, names: Iterable[str], conditions: Iterable[int]) -> list[str]:
        """Return those `names` whose entry in `conditions` holds for no sample."""
        pairs = zip(names, conditions, strict=True)
        return [name for name, condition in pairs if not self._definite[condition]]

    def iter_root_causes(self, names: Iterable[str]) -> Iterator[str]:
        """Yield the attributes that leave `names` missing or undecided, depth first.

        Each is an input, or a derived attribute whose own operands all have values.
        """
        visited, stack, derivations = set(), list(names)[::-1], self.build_derivations()
        while stack:
            if (name := stack.pop()) in visited:
                continue
            visited.add(name)
            causes = []
            if derivation := derivations.get(name):
                causes = [
                    operand for operand, value in derivation.operands.items() if value is None
                ]
                causes += list_undecided_names(derivation.rules)
            stack += reversed(causes)
            if not causes:
                yield name

    def _build_derivation(self, attribute: Attribute) -> Derivation:
        """It shows the rules that do or could affect the value, or all of them if none can."""
        assignments, effective_rules = self._logic.assignments[attribute.name], []
        for rule, _, condition in assignments:
            if self._possible[condition]:
                effective_rules.append(rule)
            if self._definite[condition] and attribute.origin is Origin.CONCLUDED:
                break
        rules = effective_rules or [assignment.rule for assignment in assignments]
        operand_names = attribute.formula.names if attribute.formula else ()
        return Derivation(
            self.values[attribute.name],
            self._spans.get(attribute.name),
            tuple(map(self.trace_rule, rules)),
            {name: self.values[name] for name in operand_names},
        )

    def _get_truth(self, condition: int) -> tuple[float, bool]:
        """Return the fraction on which `condition` holds, and whether it is mostly undecided."""
        definite = self._definite[condition]
        return definite, self._possible[condition] - definite > 0.5

    def _check_groups(self, rule: Rule) -> tuple[GroupCheck, ...]:
        return tuple(self._check_group(c) for c in rule.selectors if isinstance(c, Group))

    def _check_group(self, group: Group) -> GroupCheck:
        members = tuple(
            self._check_group(m) if isinstance(m, Group) else self._check_selector(m)
            for m in group.members
        )
        return GroupCheck(group, members, *self._get_truth(self._logic.add_condition(group)))

    def _check_selector(self, selector: Selector, two_valued: bool = False) -> Check:
        fraction, undecided = self._get_truth(self._logic.add_condition(selector, two_valued))
        name, holds = selector.attribute, fraction > 0.5
        value, span, unseen = self.values[name], self._spans.get(name), name in self._unseen
        return Check(selector, value, holds, None, fraction, unseen, fraction, undecided, span)


def list_undecided_names(traces: Iterable[RuleTrace | GroupCheck | Check]) -> list[str]:
    """Return the attributes of the selectors that leave `traces` undecided."""
    names = []
    for trace in traces:
        if trace.undecided:
            names += (
                [trace.selector.attribute]
                if isinstance(trace, Check)
                else list_undecided_names(trace.members)
            )
    return names
