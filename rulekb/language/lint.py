"""Warnings about statements that are valid, but are probably not what the author intends.

A fix that says to remove or merge something never changes a result, even for a missing value or one
outside its declaration. A fix that can change results is offered only as "if that is meant".
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import accumulate, islice
from typing import TypeGuard

from rulekb.language.completeness import CompletenessChecker
from rulekb.language.conditions import format_rule_reference, warn_about_rule
from rulekb.language.literals import format_name
from rulekb.language.printer import format_condition, format_value
from rulekb.language.scope import Scope
from rulekb.language.subsumption import find_subsumed
from rulekb.language.syntax import Tree
from rulekb.language.value_sets import (
    Complex,
    ValueSet,
    get_domain,
    is_subcomplex,
    selector_to_value_set,
)
from rulekb.model import Attribute, Condition, Match, Rule, RuleBase, Selector, Span
from rulekb.model.intervals import holds_on_missing, selector_to_intervals

_MAX_SHOWN_SELECTORS = 4  # In one message.
_MAX_COMPARED = 100  # Bounds the quadratic comparisons of selectors and of region rules.

_ValueSetsByIndex = dict[int, ValueSet]
"""The values of a rule's selectors on one attribute, by index in `Rule.selectors`."""


def lint_rulebase(scope: Scope, rulebase: RuleBase) -> None:
    """Add all warnings about `rulebase` to the report of `scope`."""
    # A rule that was left out because of an error would cause a false gap.
    checker = None if scope.report.error_count else CompletenessChecker(scope, rulebase)
    for level in rulebase.levels:
        active_rules = [
            (rule, complex_)
            for rule in level.rules
            if (complex_ := lint_rule(scope, rule)) is not None
            and rule.affects_scores
            and not rule.disabled
        ]
        _warn_subsumed_rules(scope, rulebase, [p for p in active_rules if not p[0].assignments])
        if checker and rulebase.match is Match.STRICT:
            checker.report_conflicts(active_rules)
    if checker:
        checker.report_undefined_formulas()
        checker.report_gaps()
    if scope.region_scope and rulebase.regions:
        _warn_shadowed_rules(scope.region_scope, rulebase.regions.rules)
    _warn_unused_attributes(scope, rulebase)
    if rulebase.match is not Match.EVIDENCE:
        _warn_ignored_weights(scope, rulebase)


def lint_rule(scope: Scope, rule: Rule) -> Complex | None:
    """Add the warnings that concern `rule` alone, and return the complex of its crisp selectors.

    Returns None if the rule can never fire, or has too many selectors on one attribute to analyse.
    """
    if rule.stats and rule.stale:
        warn_about_rule(
            scope,
            rule,
            "was edited, so its statistics are stale",
            "if the edit is meant, run 'rulekb refit' to fit the rule and measure it again",
        )
    groups: dict[str, _ValueSetsByIndex] = defaultdict(dict)
    for index, condition in enumerate(rule.selectors):
        if _is_crisp(condition, scope.match):
            attribute = scope.attributes[condition.attribute]
            groups[attribute.name][index] = selector_to_value_set(condition, attribute)
    if any(len(group) > _MAX_COMPARED for group in groups.values()):
        return None
    complex_: Complex = {}
    for name, group in groups.items():
        complex_[name] = reduce(ValueSet.intersection, group.values())
        if complex_[name].is_empty:
            _warn_unsatisfiable(scope, rule, scope.attributes[name], group)
            return None
    for name, group in groups.items():
        _warn_redundant_selectors(scope, rule, group)
        _warn_unselective(scope, rule, scope.attributes[name], group)
    return complex_


def _is_crisp(condition: Condition, match: Match) -> TypeGuard[Selector]:
    """Return whether `condition` is a selector whose degree is only ever 0 or 1.

    Except under strict matching, a ramp contributes even where its selector does not hold.
    """
    return isinstance(condition, Selector) and (not condition.ramp or match is Match.STRICT)


def _warn_at_condition(scope: Scope, rule: Rule, index: int, message: str, fix: str) -> None:
    subtrees = (c for c in scope.syntax_nodes[id(rule)].children if isinstance(c, Tree))
    scope.report_warning(next(islice(subtrees, index, None)), message, fix)


def _format_conditions(scope: Scope, rule: Rule, indices: Sequence[int]) -> str:
    conditions = (rule.selectors[index] for index in indices[:_MAX_SHOWN_SELECTORS])
    return " ".join(format_condition(condition, scope.attributes) for condition in conditions)


def _warn_unsatisfiable(
    scope: Scope, rule: Rule, attribute: Attribute, group: _ValueSetsByIndex
) -> None:
    """Blame the first selector that is empty by itself, or else all selectors in `group`."""
    indices = [index for index, values in group.items() if values.is_empty][:1] or list(group)
    if len(indices) > 1:
        fix = (
            "a rule needs all its selectors; "
            "for 'or', list the values in one, or write any of (...)"
        )
    elif attribute.low is None or attribute.high is None:
        fix = "change the selector, or the attribute's declaration"
    else:
        declared_range = format_value(Span(attribute.low, attribute.high), attribute)
        fix = f"test for a value in the declared range, {declared_range}"
    reason = f"no value satisfies {_format_conditions(scope, rule, indices)}"
    _warn_at_condition(
        scope, rule, indices[-1], f"the rule {format_name(rule.name)} can never fire: {reason}", fix
    )


def _get_exact_values(scope: Scope, selector: Selector) -> ValueSet:
    """Return the values on which `selector` holds, including those outside the declaration."""
    intervals = selector_to_intervals(selector, scope.attributes[selector.attribute])
    return ValueSet(tuple(intervals), holds_on_missing(selector))


def _warn_redundant_selectors(scope: Scope, rule: Rule, indices: Collection[int]) -> None:
    """Going backwards, report each selector that the earlier and the retained later ones imply.

    A selector that lists `?` is decided on a missing value where the others may not be, so it
    neither implies them nor follows from them.
    """
    group = {
        index: _get_exact_values(scope, selector)
        for index in (indices if len(indices) > 1 else ())
        if isinstance(selector := rule.selectors[index], Selector) and not selector.missing
    }
    suffix = ValueSet(((-math.inf, math.inf),), True)
    prefixes = list(accumulate(group.values(), ValueSet.intersection, initial=suffix))[:-1]
    retained: list[int] = []
    for (index, values), prefix in zip(reversed(group.items()), reversed(prefixes), strict=True):
        if prefix.intersection(suffix).is_subset(values):
            implying = [i for i in islice(group, _MAX_SHOWN_SELECTORS) if i < index] + retained
            reason = f"it follows from {_format_conditions(scope, rule, implying)}"
            _warn_at_condition(scope, rule, index, f"redundant selector: {reason}", "remove it")
        else:
            retained.append(index)
            suffix = suffix.intersection(values)


def _warn_unselective(
    scope: Scope, rule: Rule, attribute: Attribute, group: _ValueSetsByIndex
) -> None:
    """Report a rule's only selector on `attribute` if it holds for every declared value."""
    (index, values), *others = group.items()
    selector = rule.selectors[index]
    lists_values = isinstance(selector, Selector) and selector.values  # Unlike [x <> ?].
    if not others and lists_values and values.intervals == get_domain(attribute).intervals:
        message = f"this selector holds for every declared value of {format_name(attribute.name)}"
        fix = "check its values; it can fail only on a missing or undeclared value"
        _warn_at_condition(scope, rule, index, message, fix)


def _is_implied(scope: Scope, condition: Condition, rule: Rule) -> bool:
    """Return whether one condition of `rule` implies `condition`, whatever values are missing."""
    return condition in rule.selectors or any(
        isinstance(condition, Selector)
        and _is_crisp(other, scope.match)
        and other.attribute == condition.attribute
        and not (other.missing or condition.missing)
        and _get_exact_values(scope, other).is_subset(_get_exact_values(scope, condition))
        for other in rule.selectors
    )


def _choose_subsumption_fix(scope: Scope, rule: Rule, wider: Rule, uses: Counter[str]) -> str:
    """Return the fix for a `rule` that `wider` subsumes on all declared values.

    `uses` counts the rules that test each attribute. The last rule on an attribute cannot be
    removed, because a row in which all tested values are missing gets no label.
    """
    is_covered = all(_is_implied(scope, condition, rule) for condition in wider.selectors)
    if scope.match is Match.EVIDENCE:
        if is_covered and all(_is_implied(scope, condition, wider) for condition in rule.selectors):
            return "merge the two, and add up their weights"
        return "both weights count here; if that is not meant, narrow the other rule"
    if (
        is_covered
        and rule.supported_classes <= wider.supported_classes
        and rule.tie_break_rank <= wider.tie_break_rank
        and all(
            s in wider.leaf_selectors or (uses[s.attribute] > 1 and not s.missing)
            for s in rule.leaf_selectors
        )
    ):
        return "remove it; if it is meant to add cases, narrow the other rule"
    return "it can still decide a tie or an incomplete row; if more is meant, narrow the other rule"


def _warn_subsumed_rules(
    scope: Scope, rulebase: RuleBase, rules: Sequence[tuple[Rule, Complex]]
) -> None:
    """Compare the `rules` that have the same class and the same sign of weight.

    Under evidence matching, fitted weights already account for nested rules, so a rule that has
    statistics is reported only if it duplicates another. So is any rule with ramps or groups.
    """
    class_rules = (rule for rule in rulebase.enabled_rules if rule.conclusions)
    uses = Counter(name for r in class_rules for name in {s.attribute for s in r.leaf_selectors})
    groups, first_graded_rules = defaultdict(list), dict[object, Rule]()
    for rule, complex_ in rules:
        key = rule.class_name, (rule.conclusions[0].weight or 0) < 0
        if all(_is_crisp(condition, scope.match) for condition in rule.selectors):
            groups[key].append((rule, complex_))
            continue
        conditions = frozenset(Counter(rule.selectors).items())  # A repeated ramp is squared.
        first = first_graded_rules.setdefault((key, conditions), rule)
        if first is not rule:
            message = f"has the same conditions as {format_rule_reference(scope, first)}"
            warn_about_rule(scope, rule, message, _choose_subsumption_fix(scope, rule, first, uses))
    for group in groups.values():
        for index, wider_index in find_subsumed([complex_ for _, complex_ in group]).items():
            (rule, complex_), (wider_rule, wider_complex) = group[index], group[wider_index]
            reference = format_rule_reference(scope, wider_rule)
            message = f"is subsumed by {reference}, which fires wherever it does"
            if scope.match is not Match.EVIDENCE or complex_ == wider_complex or not rule.stats:
                fix = _choose_subsumption_fix(scope, rule, wider_rule, uses)
                warn_about_rule(scope, rule, message, fix)


def _warn_shadowed_rules(scope: Scope, rules: Sequence[Rule]) -> None:
    """Report region rules that an earlier one subsumes, since the first that fires decides."""
    earlier_rules: list[tuple[Rule, Complex]] = []
    for rule in rules:
        if (complex_ := lint_rule(scope, rule)) is None or rule.disabled or not rule.conclusions:
            continue
        for earlier_rule, earlier_complex in earlier_rules[:_MAX_COMPARED]:
            if is_subcomplex(complex_, earlier_complex):
                reference = format_rule_reference(scope, earlier_rule)
                warn_about_rule(
                    scope,
                    rule,
                    f"never decides: {reference} fires wherever it does",
                    "remove it; if it is meant to decide, move it above that rule",
                )
                break
        if all(isinstance(condition, Selector) for condition in rule.selectors):
            earlier_rules.append((rule, complex_))


def _warn_unused_attributes(scope: Scope, rulebase: RuleBase) -> None:
    keys = {("attribute", a.name, "") for stage in rulebase.stages for a in stage.attributes}
    declarations = {key[1]: token for key, token in scope.definitions.items() if key in keys}
    used_names = {
        occurrence.name
        for occurrence in scope.occurrences
        if occurrence.kind == "attribute" and occurrence.token != declarations.get(occurrence.name)
    }
    used_names |= {attribute.name for attribute in rulebase.attributes if attribute.required}
    if rulebase.image is None and any(rule.stamp for rule in rulebase.rules):
        # A learner declares every column of its table, including those that no rule tests.
        used_names |= {a.name for a in rulebase.attributes if not a.is_derived}
    fix = "remove it; if it is meant to count, test it in a rule"
    if rulebase.match is Match.FLEXIBLE:
        fix = "it still counts in every rule's degree; if that is not meant, remove it"
    for name, token in declarations.items():
        if name not in used_names and not scope.may_use(name) and not scope.may_declare(name):
            scope.report_warning(token, f"unused attribute {format_name(name)}", fix)


def _warn_ignored_weights(scope: Scope, rulebase: RuleBase) -> None:
    """Report the first rule with a weight, and each prior. Only evidence matching uses them."""
    weighted_rules = (r for r in rulebase.rules if any(c.weight is not None for c in r.conclusions))
    if rule := next(weighted_rules, None):
        # Without its negative weight, a conclusion would support its class.
        has_negative = any((c.weight or 0) < 0 for r in rulebase.rules for c in r.conclusions)
        fix = (
            "a negative weight only withholds support"
            if has_negative
            else "remove the rules' weights"
        )
        warn_about_rule(
            scope,
            rule,
            f"has a weight, and {rulebase.match} matching does not add up weights",
            f"{fix}; if weights are meant to count, use 'match evidence'",
        )
    for name in dict.fromkeys(n for level in rulebase.levels for n, prior in level.priors if prior):
        scope.report_warning(
            scope.definitions["class", name, ""],
            f"the prior of {format_name(name)} has no effect under {rulebase.match} matching",
            "remove it; if it is meant to count, use 'match evidence'",
        )
