"""Warnings about gaps, conflicts and undefined formulas.

In a gap no rule fires, and in a conflict rules of two classes do. Each warning includes an example
of input values. A band is a rule that adds to a total for one range of an input, as in a scorecard.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice

from rulekb.language.conditions import format_rule_reference, get_rule_name_token, warn_about_rule
from rulekb.language.goals import require_all
from rulekb.language.literals import format_name
from rulekb.language.printer import format_fact, format_selector
from rulekb.language.scope import Scope
from rulekb.language.solver import Example, Solver, StepLimitExceeded
from rulekb.language.subsumption import find_overlapping
from rulekb.language.tokens import Token
from rulekb.language.undefined_formulas import add_auxiliary_attributes, list_failure_conditions
from rulekb.language.value_sets import (
    Complex,
    choose_example_value,
    intersect_complexes,
    is_subcomplex,
    value_set_to_selectors,
)
from rulekb.model import AttributeType, Match, Origin, Rule, RuleBase, Selector

_MAX_GAPS = 10  # Reported for the classes, for one attribute, or for the bands of one input.
_MAX_PAIRED_RULES = 100  # With more rules than this, only each rule's first conflict is reported.
_MAX_SEARCH_STEPS = 300_000  # For one kind of gap, or for the conflicts: some tenths of a second.
_MAX_TOTAL_STEPS = 2 * _MAX_SEARCH_STEPS


class CompletenessChecker:
    """Reports the gaps and conflicts of a rule base without errors, within a budget of steps."""

    def __init__(self, scope: Scope, rulebase: RuleBase) -> None:
        self.scope, self.rulebase = scope, rulebase
        self.rules = rulebase.enabled_rules
        self._remaining_steps = _MAX_TOTAL_STEPS
        self._checked_bands: set[object] = set()
        self._failure_conditions = list_failure_conditions(rulebase)

    @cached_property
    def solver(self) -> Solver:
        return Solver(add_auxiliary_attributes(self.rulebase, self._failure_conditions))

    def report_undefined_formulas(self) -> None:
        """Report each formula that has no valid result for some declared values of its inputs."""
        reported_names = set()
        for attribute, description, fix, term, values in self._failure_conditions:
            if attribute.name in reported_names:
                continue
            token = self.scope.definitions["attribute", attribute.name, ""]
            with self._limit_steps(token, f"that {token.text} always has a valid value"):
                if (example := self.solver.find_example({term.name: values})) is not None:
                    reported_names.add(attribute.name)
                    message = f"{token.text} {description}; for example, "
                    self.scope.report_warning(token, message + self._format_example(example), fix)

    def report_gaps(self) -> None:
        """Report the gaps in totals, in concluded attributes and in strictly matched classes."""
        rulebase, rules_by_attribute = self.rulebase, defaultdict(list)
        for rule in self.rules:
            for assignment in rule.assignments:
                rules_by_attribute[assignment.attribute].append(rule)
        totals = {a.name for a in rulebase.attributes if a.origin is Origin.TOTAL}
        for attribute in (a for a in rulebase.attributes if rules_by_attribute[a.name]):
            rules, name = rules_by_attribute[attribute.name], format_name(attribute.name)
            if attribute.name in totals:  # Totals that one rule adds to share their bands.
                linked = totals & {a.attribute for rule in rules for a in rule.assignments}
                rules = [r for r in self.rules if any(a.attribute in linked for a in r.assignments)]
                self._report_band_gaps(name, rules)
            elif attribute.default is None and not self.solver.domains[attribute.name].missing:
                token = self.scope.definitions["attribute", attribute.name, ""]
                self._report_rule_gaps(
                    rules, token, f"concludes {name}", f"add a rule, or give {name} a default"
                )
        class_rules = [rule for rule in self.rules if rule.conclusions]
        has_fallback = rulebase.otherwise is not None or len(rulebase.levels) > 1
        if rulebase.match is Match.STRICT and class_rules and not has_fallback:
            fix = "add a rule" + ", or 'otherwise CLASS'" * (rulebase.image is None)
            # Learned covers leave many gaps by design, so one example is enough.
            max_count = 1 if all(rule.stats for rule in class_rules) else _MAX_GAPS
            token = self._get_name_token(class_rules[-1])
            self._report_rule_gaps(class_rules, token, "gives a class", fix, max_count=max_count)

    def _report_band_gaps(self, total_name: str, rules: list[Rule]) -> None:
        """Report the gaps between the bands of each input of a total.

        Gaps outside the bands count too if the author lists bands of +0 for that input, or for all
        the other inputs.
        """
        bands_by_input: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            for name in dict.fromkeys(s.attribute for s in reversed(rule.leaf_selectors)):
                bands_by_input[name].append(rule)
        zero_rules = (rule for rule in rules if all(a.value == 0 for a in rule.assignments))
        zero_inputs = {s.attribute for rule in zero_rules for s in rule.leaf_selectors}
        for name, bands in bands_by_input.items():
            is_exhaustive = name in zero_inputs or len(zero_inputs) == len(bands_by_input) - 1 > 1
            is_ordered = self.solver.attributes[name].kind is not AttributeType.NOMINAL
            key = tuple(rule.name for rule in bands), is_exhaustive or name
            if key not in self._checked_bands and (
                is_exhaustive or (is_ordered and len(bands) > 1)
            ):
                self._checked_bands.add(key)
                self._report_rule_gaps(
                    bands,
                    self._get_name_token(bands[0]),
                    f"on {format_name(name)} adds to {total_name}",
                    f"add a rule for that band; 'then {total_name} +0' says that it adds nothing",
                    interior_of=None if is_exhaustive else name,
                )

    def _report_rule_gaps(
        self,
        rules: Sequence[Rule],
        location: Token,
        predicate: str,
        fix: str,
        interior_of: str | None = None,
        max_count: int = _MAX_GAPS,
    ) -> None:
        """Report where none of `rules` fires. `predicate` continues the words "no rule"."""
        with self._limit_steps(location, f"that in every case some rule {predicate}"):
            gaps = self._iter_gaps(rules, interior_of)
            for number, (box, example) in enumerate(islice(gaps, max_count), 1):
                clause = f" where {self._format_box(box)}" if box else ""
                values = self._format_example(example)
                has_more = number == max_count and next(gaps, None) is not None
                self.scope.report_warning(
                    location,
                    f"gap: no rule {predicate}{clause}; for example, {values}",
                    fix + "; there are more gaps" * has_more,
                )

    def _iter_gaps(
        self, rules: Sequence[Rule], interior_of: str | None
    ) -> Iterator[tuple[Complex, Example]]:
        """Yield each maximal box in which none of `rules` fires, with an example.

        If `interior_of` names an attribute, boxes that reach an end of its domain are skipped.
        """
        solver, gaps = self.solver, list[Complex]()
        goal = solver.build_gap_goal(rules)
        for box in solver.iter_boxes(goal):
            if any(is_subcomplex(box, gap) for gap in gaps):
                continue
            if (example := solver.find_example(box)) is None:
                continue
            gaps.append(gap := solver.widen_box(goal, box, interior_of))
            if interior_of is None:
                yield gap, example
            elif interior_of in gap and gap[interior_of].intervals:
                ((low, high),) = gap[interior_of].intervals
                domain = solver.domains[interior_of].intervals
                if domain[0][0] < low and high < domain[-1][1]:
                    yield gap, example

    def report_conflicts(self, covers: Sequence[tuple[Rule, Complex]]) -> None:
        """Report the rules of different classes that fire together, where no override decides.

        `covers` pairs each rule with a complex that contains every point on which it fires.
        """
        if not covers:
            return
        rules, complexes = zip(*covers, strict=True)
        overrides = [rule for rule in self.rules if rule.always]
        is_learned = all(rule.stats for rule in rules)
        max_count = 1 if is_learned or len(rules) > _MAX_PAIRED_RULES else _MAX_PAIRED_RULES
        counts = Counter[int]()
        with self._limit_steps(self._get_name_token(rules[-1]), "that no other rules conflict"):
            for i, candidates in find_overlapping(complexes, [rule.class_name for rule in rules]):
                for j in candidates:
                    if counts[i] >= max_count:
                        break
                    common = intersect_complexes(complexes[j], complexes[i])
                    example = self._find_common_example(rules[i], rules[j], common, overrides)
                    if example is not None:
                        counts[i] += 1
                        self._warn_conflict(rules[i], rules[j], example)

    def _find_common_example(
        self, rule: Rule, earlier_rule: Rule, common: Complex, overrides: list[Rule]
    ) -> Example | None:
        attributes = self.scope.attributes
        has_groups = not all(
            isinstance(c, Selector) for c in rule.selectors + earlier_rule.selectors
        )
        if not (has_groups or overrides or any(attributes[name].is_derived for name in common)):
            # Both rules fire on all of the common complex, so no search is needed.
            return {name: choose_example_value(v, attributes[name]) for name, v in common.items()}
        goal = require_all(
            self.solver.build_firing_goal(earlier_rule),
            self.solver.build_firing_goal(rule),
            self.solver.build_gap_goal(overrides),
        )
        examples = map(self.solver.find_example, self.solver.iter_boxes(goal))
        return next((example for example in examples if example is not None), None)

    def _warn_conflict(self, rule: Rule, earlier_rule: Rule, example: Example) -> None:
        message = (
            f"for {format_name(rule.class_name)} overlaps "
            f"{format_rule_reference(self.scope, earlier_rule)} for "
            f"{format_name(earlier_rule.class_name)}: "
            f"both cover, for example, {self._format_example(example)}"
        )
        is_tie = dict(rule.stats).get("t") == dict(earlier_rule.stats).get("t")
        outcome = "the label is unknown" if is_tie else "the larger t wins"
        warn_about_rule(
            self.scope,
            rule,
            message,
            f"add a selector that tells them apart; in this conflict {outcome}",
        )

    @contextmanager
    def _limit_steps(self, location: Token, claim: str) -> Iterator[None]:
        """Give the enclosed search its steps, and warn if it could not prove `claim`."""
        solver = self.solver
        solver.remaining_steps = budget = min(_MAX_SEARCH_STEPS, self._remaining_steps)
        solver.is_inconclusive = False
        try:
            yield
        except StepLimitExceeded:
            solver.is_inconclusive = True
        if solver.is_inconclusive:
            self.scope.report_warning(
                location,
                f"could not prove {claim}",
                "the search gave up; it needs fewer rules, or formulas that share fewer inputs",
            )
        self._remaining_steps -= budget - solver.remaining_steps

    def _get_name_token(self, rule: Rule) -> Token:
        return get_rule_name_token(self.scope.syntax_nodes[id(rule)])

    def _format_box(self, box: Complex) -> str:
        attributes, domains = self.solver.attributes, self.solver.domains
        return " ".join(
            format_selector(selector, attributes[name])
            for name, values in box.items()
            for selector in value_set_to_selectors(
                values, attributes[name], domains[name], self.solver.has_times(name)
            )
        )

    def _format_example(self, example: Example) -> str:
        facts = (format_fact(name, value, self.scope.attributes) for name, value in example.items())
        return ", ".join(facts) or "any case"
