"""A search for input values that satisfy conditions, including those on derived attributes.

The solver splits the attribute space into boxes (complexes) until the goal is decided on each.
In that phase, a derived attribute is treated as a free variable. `find_example` then searches
for inputs that give the derived attributes values in the box. No input is ever missing.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count

from rulekb.language.bounds import compute_bounds
from rulekb.language.goals import (
    AtLeast,
    Constraint,
    Goal,
    choose_branch_constraint,
    require_all,
    require_at_least,
    restrict_to_attribute,
)
from rulekb.language.value_sets import (
    Complex,
    ValueSet,
    choose_example_value,
    choose_round_number,
    get_domain,
    restrict_to_grid,
    selector_to_value_set,
)
from rulekb.model import AttributeType, Condition, Formula, Origin, Rule, RuleBase, Selector
from rulekb.model.attributes import Value
from rulekb.model.dependencies import (
    build_dependency_graph,
    group_selectors_by_attribute,
    resolve_dependencies,
)
from rulekb.model.intervals import merge_intervals

_MAX_TOTAL_INTERVALS = 64  # With more possible values than this, a total is only bounded.
_TOTAL_DECIMALS = 9
_MAX_BOXES_PER_EXAMPLE = 1500  # Keeps one hard example from using up the steps of the others.
_MAX_SPLITS = 24  # Splits that are spent on one value of an operand before the next is tried.
_DERIVATION_STEPS = 10  # Steps that are charged for evaluating a derived attribute.

Example = dict[str, Value]
"""Decoded input values by attribute name."""


class StepLimitExceeded(Exception):
    """The search used more steps than `Solver.remaining_steps` allowed."""


class Solver:
    """Searches the attribute space of a rule base.

    Set `remaining_steps` before a search. Each visited node of a goal costs one step, and
    `StepLimitExceeded` is raised when none remain. `is_inconclusive` is set if
    `find_example` abandons a box that may still contain an example. `domains` holds the
    possible values of each attribute.
    """

    def __init__(self, rulebase: RuleBase) -> None:
        self.remaining_steps = 0
        self.is_inconclusive = False
        self.attributes = rulebase.attributes_by_name
        self._dependencies = build_dependency_graph(rulebase)
        self._order = [a.name for a in resolve_dependencies(rulebase, self.attributes)]
        self._selectors = group_selectors_by_attribute(rulebase, closed_set=True)
        rules = [rule for rule in rulebase.enabled_rules if rule.assignments]
        self._assignments: dict[str, list[tuple[Rule, float]]] = defaultdict(list)
        for rule in rules:
            for assignment in rule.assignments:
                value = self.attributes[assignment.attribute].encode_value(assignment.value)
                self._assignments[assignment.attribute].append((rule, value))
        self._decimals: dict[str, int | None] = {}
        self.domains: Complex = {}
        for name in self._order:
            self._decimals[name] = self._infer_decimals(name)
            self.domains[name] = self._compute_domain(name)
        self._firing_goals = {rule.name: self.build_firing_goal(rule) for rule in rules}

    def has_times(self, name: str) -> bool:
        """Return whether `name` is a date that is searched at every instant, not by whole days."""
        return self.attributes[name].kind is AttributeType.DATE and self._decimals[name] is None

    def build_firing_goal(self, rule: Rule) -> Goal:
        """Return the goal that `rule` fires."""
        return _merge_goals(self._build_condition_goal(c, True) for c in rule.selectors)

    def build_gap_goal(self, rules: Iterable[Rule]) -> Goal:
        """Return the goal that none of `rules` fires."""
        return _merge_goals(self._negate_goal(self.build_firing_goal(rule)) for rule in rules)

    def iter_boxes(self, goal: Goal) -> Iterator[Complex]:
        """Yield disjoint boxes whose union is the set of all points that satisfy `goal`."""
        stack: list[tuple[Goal, Complex, Complex]] = [(goal, {}, {})]
        while stack:
            goal, box, restriction = stack.pop()
            goal, box = self._simplify_goal(goal, restriction), box | restriction
            if goal is True:
                yield box
            elif goal is not False:
                constraint = choose_branch_constraint(goal)
                stack += [
                    (goal, box, {constraint.name: component})
                    for side in self._split_by_constraint(box, constraint)
                    for component in self._list_components(constraint.name, side)
                ][::-1]

    def widen_box(self, goal: Goal, box: Complex, first_name: str | None = None) -> Complex:
        """Return a box that contains `box` and also satisfies `goal`.

        The box is widened along one attribute at a time, beginning with `first_name`.
        """
        box = dict(box)
        for name in sorted(box, key=lambda name: name != first_name):
            original, domain = box.pop(name), self.domains[name]
            remainder = restrict_to_attribute(self._simplify_goal(goal, box), name)
            value_sets = [original, *(b.get(name, domain) for b in self.iter_boxes(remainder))]
            intervals = (interval for values in value_sets for interval in values.intervals)
            union = ValueSet(
                restrict_to_grid(intervals, self._decimals[name]),
                any(values.missing for values in value_sets),
            )
            if union != domain:
                box[name] = next(filter(original.is_subset, self._list_components(name, union)))
        return {name: box[name] for name in self.attributes if name in box}

    def find_example(self, box: Complex) -> Example | None:
        """Return values of the relevant inputs for a point in `box`, or None if none is found.

        The search is best-first by branch cost, and depth-first among equal costs.
        """
        names = set(box)
        for name in reversed(self._order):
            names.update(self._dependencies.get(name, ()) if name in names else ())
        derived_names = [n for n in self._order if n in names and self.attributes[n].is_derived]
        inputs = {name: self.domains[name] for name in names.difference(derived_names)}
        tie_breakers = count(0, -1)
        heap = [(0, 0, box)]
        for _ in range(_MAX_BOXES_PER_EXAMPLE):
            if not heap:
                return None
            total_cost, _, box = heappop(heap)
            branches = self._list_branches(box, inputs | box, derived_names)
            if branches is None:
                return {
                    name: choose_example_value(box[name], attribute)
                    for name, attribute in self.attributes.items()
                    if name in box and not attribute.is_derived
                }
            for cost, restriction in reversed(branches):
                heappush(heap, (total_cost + cost, next(tie_breakers), box | restriction))
        self.is_inconclusive = True
        return None

    def _simplify_goal(self, goal: Goal, bindings: Mapping[str, ValueSet]) -> Goal:
        """Return what remains of `goal` if the attributes have the values in `bindings`."""
        self.remaining_steps -= 1
        if isinstance(goal, AtLeast):
            if self.remaining_steps < 0:
                raise StepLimitExceeded
            members = [self._simplify_goal(member, bindings) for member in goal.members]
            return require_at_least(goal.min_count, members)
        if isinstance(goal, bool) or (values := bindings.get(goal.name)) is None:
            return goal
        if values.missing and not self.domains[goal.name].missing:
            return goal
        common = values.intersection(goal.values)
        return common == values or (not common.is_empty and goal)

    def _list_branches(
        self, box: Complex, bindings: Complex, derived_names: list[str]
    ) -> list[tuple[int, Complex]] | None:
        """Return (cost, restriction) pairs that narrow `box`, or None if it is solved.

        An empty list means that `box` is infeasible. The operands of a formula are fixed one by
        one, and the last is found by bisection. Adds the derived values to `bindings`.
        """
        unsolved = None  # The goal of an undecided rule, or the name of a formula's attribute.
        for name in derived_names:
            bindings[name], undecided_goal = self._derive_values(name, bindings)
            if name in box and not bindings[name].is_subset(box[name]):
                bindings[name] = bindings[name].intersection(box[name])
                if bindings[name].is_empty:
                    return []
                unsolved = unsolved or undecided_goal or name
        if unsolved is None:
            return None
        if not isinstance(unsolved, str):
            constraint = choose_branch_constraint(unsolved)
            sides = self._split_by_constraint(box, constraint)
            return [(-_MAX_SPLITS, {constraint.name: side}) for side in sides]
        if not (operands := self._list_free_operands(unsolved, bindings)):
            return []
        name = operands[-1]
        values = bindings[name].intersection(self.domains[name])
        if not values.intervals:
            return []
        pivot = _choose_pivot(values, self._decimals[name] == 0)
        branches = (
            (-_MAX_SPLITS, (pivot, pivot)),
            (1, (math.nextafter(pivot, math.inf), math.inf)),
            (1, (-math.inf, math.nextafter(pivot, -math.inf))),
        )
        subsets = (
            (cost, self._snap_to_grid(name, values.intersection(ValueSet((interval,), False))))
            for cost, interval in branches
        )
        return [(cost, {name: subset}) for cost, subset in subsets if not subset.is_empty]

    def _list_free_operands(self, name: str, bindings: Complex) -> list[str]:
        """Return the operands of a formula, through other formulas, that are not yet one number."""
        queue, free_names = [name], []
        for name in queue:
            if formula := self.attributes[name].formula:
                queue += [operand for operand in formula.names if operand not in queue]
            elif bindings[name].missing or len(set().union(*bindings[name].intervals)) > 1:
                free_names.append(name)
        return free_names

    def _derive_values(
        self, name: str, bindings: Complex
    ) -> tuple[ValueSet, Constraint | AtLeast | None]:
        """Return a derived attribute's possible values, and its first undecided rule's goal."""
        attribute, undecided_goal = self.attributes[name], None
        self.remaining_steps -= _DERIVATION_STEPS
        if self.remaining_steps < 0:
            raise StepLimitExceeded
        if attribute.formula:
            return self._snap_to_grid(name, compute_bounds(attribute.formula, bindings)), None
        is_total = attribute.origin is Origin.TOTAL
        intervals = [(0.0, 0.0)] if is_total else []
        for rule, value in self._assignments[name]:
            if (goal := self._simplify_goal(self._firing_goals[rule.name], bindings)) is False:
                continue
            if goal is not True:
                undecided_goal = undecided_goal or goal
            if is_total:
                shifted = [
                    (round(low + value, _TOTAL_DECIMALS), round(high + value, _TOTAL_DECIMALS))
                    for low, high in intervals
                ]
                intervals = shifted if goal is True else list(merge_intervals(intervals + shifted))
                if len(intervals) > _MAX_TOTAL_INTERVALS:
                    intervals = [(intervals[0][0], intervals[-1][1])]
            else:
                intervals.append((value, value))
                if goal is True:
                    return ValueSet(merge_intervals(intervals), False), undecided_goal
        if attribute.default is not None:
            intervals.append((attribute.encode_value(attribute.default),) * 2)
        may_be_missing = not is_total and attribute.default is None
        return ValueSet(merge_intervals(intervals), may_be_missing), undecided_goal

    def _build_condition_goal(self, condition: Condition, holds: bool) -> Goal:
        """Return the goal that `condition` is decided, with the truth value `holds`."""
        if isinstance(condition, Selector):
            attribute, domain = (
                self.attributes[condition.attribute],
                self.domains[condition.attribute],
            )
            if attribute.is_derived:  # A derived value can exceed the declared range.
                attribute = replace(attribute, low=None, high=None)
            values = selector_to_value_set(condition, attribute)
            if not holds:  # A missing value leaves a selector undecided, unless that lists it.
                excluded = values._replace(missing=values.missing or not condition.missing)
                values = domain.difference(excluded)
            return self._build_constraint(attribute.name, domain.intersection(values))
        members_hold = holds == (condition.count > 0)  # "none of" negates its members.
        members = [self._build_condition_goal(member, members_hold) for member in condition.members]
        min_count = condition.count or len(members)
        return require_at_least(min_count if holds else len(members) - min_count + 1, members)

    def _negate_goal(self, goal: Goal) -> Goal:
        if isinstance(goal, AtLeast):
            min_count = len(goal.members) - goal.min_count + 1
            return require_at_least(min_count, map(self._negate_goal, goal.members))
        if isinstance(goal, bool):
            return not goal
        return self._build_constraint(goal.name, self.domains[goal.name].difference(goal.values))

    def _build_constraint(self, name: str, values: ValueSet) -> Goal:
        """Return False if `values` is empty, and True if it is the attribute's whole domain."""
        values = self._snap_to_grid(name, values)
        return not values.is_empty and (values == self.domains[name] or Constraint(name, values))

    def _snap_to_grid(self, name: str, values: ValueSet) -> ValueSet:
        return ValueSet(restrict_to_grid(values.intervals, self._decimals[name]), values.missing)

    def _split_by_constraint(self, box: Complex, constraint: Constraint) -> list[ValueSet]:
        """Return the non-empty sets of the box's values that satisfy and violate `constraint`."""
        values = box.get(constraint.name, self.domains[constraint.name])
        outside = self._snap_to_grid(constraint.name, values.difference(constraint.values))
        return [s for s in (values.intersection(constraint.values), outside) if not s.is_empty]

    def _list_components(self, name: str, values: ValueSet) -> list[ValueSet]:
        """Split `values` into single intervals and the missing value, unless they are nominal."""
        if self.attributes[name].kind is AttributeType.NOMINAL:
            return [values]
        components = [ValueSet((interval,), False) for interval in values.intervals]
        return components + [ValueSet((), True)] * values.missing

    def _compute_domain(self, name: str) -> ValueSet:
        """A concluded attribute counts as possibly missing only if a selector tests for that."""
        attribute = self.attributes[name]
        values = [value for _, value in self._assignments[name]]
        if not attribute.is_derived:
            intervals = get_domain(attribute).intervals
        elif attribute.formula:
            intervals = compute_bounds(attribute.formula, self.domains).intervals
        elif attribute.origin is Origin.TOTAL:
            low = round(sum(min(value, 0) for value in values), _TOTAL_DECIMALS)
            high = round(sum(max(value, 0) for value in values), _TOTAL_DECIMALS)
            intervals = ((low, high),)
        else:
            values += (
                [] if attribute.default is None else [attribute.encode_value(attribute.default)]
            )
            intervals = tuple((value, value) for value in values)
        lacks_default = attribute.origin is Origin.CONCLUDED and attribute.default is None
        missing = lacks_default and any(selector.missing for selector in self._selectors[name])
        return self._snap_to_grid(name, ValueSet(intervals, missing))

    def _infer_decimals(self, name: str) -> int | None:
        """Return the most decimals that the attribute's values can have, or None if unlimited."""
        attribute = self.attributes[name]
        if attribute.formula:
            return self._infer_term_decimals(attribute.formula)
        if attribute.is_derived and not attribute.is_categorical:
            values = [value for _, value in self._assignments[name]] + [attribute.default or 0]
            return 0 if all(float(value).is_integer() for value in values) else None
        if attribute.kind is AttributeType.DATE:  # Whole days, unless a rule names a time of day.
            numbers = (number for selector in self._selectors[name] for number in selector.numbers)
            return 0 if all(float(number).is_integer() for number in numbers) else None
        return None if attribute.kind is AttributeType.NUMBER else 0

    def _infer_term_decimals(self, term: Formula | float | str) -> int | None:
        if isinstance(term, str):
            return self._decimals[term]
        if not isinstance(term, Formula):
            return 0 if float(term).is_integer() else None
        if term.op == "round":
            decimals = term.operands[1] if term.operands[1:] else 0
            if isinstance(decimals, float | int) and 0 <= decimals < _TOTAL_DECIMALS:
                return int(decimals)
        if term.op in ("round", "/", "^", "sqrt", "log"):
            return None
        return 0 if all(self._infer_term_decimals(t) == 0 for t in term.operands) else None


def _merge_goals(goals: Iterable[Goal]) -> Goal:
    """Return the conjunction of `goals`, with one constraint for each attribute."""
    value_sets: Complex = {}
    other_goals = []
    for goal in goals:
        if isinstance(goal, Constraint):
            value_sets[goal.name] = value_sets.get(goal.name, goal.values).intersection(goal.values)
        else:
            other_goals.append(goal)
    constraints = (not v.is_empty and Constraint(name, v) for name, v in value_sets.items())
    return require_all(*constraints, *other_goals)


def _choose_pivot(values: ValueSet, is_integer: bool) -> float:
    """Return a member with few digits to try and to split at. Towards infinity, a power of 10."""
    low, high = values.intervals[len(values.intervals) // 2]
    if math.isinf(low) and math.isinf(high):
        return 1
    if math.isinf(low) or math.isinf(high):
        sign, end = (1, low) if math.isinf(high) else (-1, -high)
        return sign * (0 if end < 0 else max(end, 10.0 ** min(308, math.ceil(math.log10(end + 1)))))
    # A margin makes the split even. Without one, a narrow interval can yield its round end.
    margin = 0 if is_integer or high - low < 1 else high / 4 - low / 4
    return choose_round_number(low + margin, high - margin)
