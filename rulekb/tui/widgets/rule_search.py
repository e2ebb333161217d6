"""Searching, sorting and grouping of the rules in the rule list."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from rulekb.escaping import escape_control_characters
from rulekb.language import format_selector
from rulekb.language.printer import format_assignment, format_quantifier, get_testable_attributes
from rulekb.model import Attribute, Rule, RuleBase, Selector
from rulekb.model.rules import Condition

_SEARCH_TERM_PATTERN = re.compile(r'(?:(class|level|is):)?(?:"([^"]*)"?|(\S+))')


class SortOrder(StrEnum):
    """The values are shown to the user."""

    CLASS = "class"
    FILE = "position in the file"
    WEIGHT = "weight"
    COVERAGE = "coverage"
    PRECISION = "precision"
    NAME = "name"


class FormattedRule(NamedTuple):
    """A rule with its text.

    Attributes:
        rule: The rule.
        level_index: Its index in `RuleBase.stages`.
        selector_texts: The text of each of its leaf selectors.
        assignment_text: The text of its assignments.
        search_text: All of its searchable text, case-folded.
    """

    rule: Rule
    level_index: int
    selector_texts: tuple[str, ...]
    assignment_text: str
    search_text: str


class FormattedRuleCache:
    """Caches by the identity of each rule, so that an edit formats only the edited rule again."""

    def __init__(self) -> None:
        self._rulebase: RuleBase | None = None
        self._rules_by_id: dict[int, FormattedRule] = {}

    def format_rules(self, rulebase: RuleBase) -> Collection[FormattedRule]:
        if rulebase is not self._rulebase:
            cached, self._rules_by_id, self._rulebase = self._rules_by_id, {}, rulebase
            for index, level in enumerate(rulebase.stages):
                attributes = get_testable_attributes(rulebase, level is rulebase.regions)
                self._rules_by_id |= {
                    id(rule): cached.get(id(rule)) or _format_rule(rule, index, attributes)
                    for rule in level.rules
                }
        return self._rules_by_id.values()


def _format_rule(rule: Rule, level_index: int, attributes: dict[str, Attribute]) -> FormattedRule:
    selectors = tuple(map(escape_control_characters, _format_selectors(rule.selectors, attributes)))
    assignments = [format_assignment(assignment, attributes) for assignment in rule.assignments]
    class_names = (conclusion.class_name for conclusion in rule.conclusions)
    search_text = " ".join((rule.name, *selectors, *class_names, *assignments, rule.because or ""))
    return FormattedRule(
        rule, level_index, selectors, ", ".join(assignments), search_text.casefold()
    )


def _format_selectors(
    conditions: Sequence[Condition], attributes: dict[str, Attribute]
) -> Iterator[str]:
    """Yield one text per leaf selector. A group's syntax is attached to its first and last."""
    for condition in conditions:
        if isinstance(condition, Selector):
            yield format_selector(condition, attributes[condition.attribute])
        else:
            members = list(_format_selectors(condition.members, attributes))
            members[0] = f"{format_quantifier(condition.count)} ({members[0]}"
            yield from (*members[:-1], f"{members[-1]})")


def is_rule_changed(rule: Rule, saved_rules: dict[str, Rule]) -> bool:
    saved_rule = saved_rules.get(rule.name)
    return saved_rule is not rule and saved_rule != rule


def filter_rules(
    rules: Collection[FormattedRule],
    query: str,
    saved_rules: dict[str, Rule],
    fired_names: Collection[str],
) -> list[FormattedRule]:
    """Return the rules that match every word and `class:`, `level:` or `is:` term of `query`.

    `is:changed` compares with `saved_rules`, and `is:fired` selects `fired_names`.
    """

    def create_predicate(field: str, value: str) -> Callable[[FormattedRule], bool]:
        predicates: dict[str, Callable[[FormattedRule], bool]] = {
            "": lambda item: value in item.search_text,
            "class": lambda item: item.rule.subject.casefold() == value,
            "level": lambda item: str(item.level_index + 1) == value,
            "is:locked": lambda item: item.rule.locked,
            "is:disabled": lambda item: item.rule.disabled,
            "is:changed": lambda item: is_rule_changed(item.rule, saved_rules),
            "is:fired": lambda item: item.rule.name in fired_names,
        }
        return predicates.get(f"is:{value}" if field == "is" else field, lambda item: False)

    matches = list(rules)
    for field, quoted_value, bare_value in _SEARCH_TERM_PATTERN.findall(query.casefold()):
        matches = list(filter(create_predicate(field, quoted_value or bare_value), matches))
    return matches


def group_rules(
    rules: list[FormattedRule], order: SortOrder, rulebase: RuleBase
) -> Iterator[tuple[tuple[int, str] | None, list[FormattedRule]]]:
    """Yield the sorted rules in groups, each with its level index and subject.

    For any order but `SortOrder.CLASS` there is one group, with None as its key.
    """
    if order is SortOrder.CLASS:
        class_indices = {name: index for index, name in enumerate(rulebase.class_names)}
        rules = sorted(rules, key=lambda r: (r.level_index, class_indices.get(r.rule.subject, -1)))
        for key, group in groupby(rules, lambda item: (item.level_index, item.rule.subject)):
            yield key, list(group)
    elif order is SortOrder.NAME:
        yield None, sorted(rules, key=lambda item: _get_natural_sort_key(item.rule.name))
    else:
        yield None, sorted(rules, key=lambda item: -_get_sort_value(item.rule, order))


def _get_natural_sort_key(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())


def _get_sort_value(rule: Rule, order: SortOrder) -> float:
    """A cover has neither a weight nor a coverage, so its example count `t` is used for both."""
    if order is SortOrder.WEIGHT:
        weight = rule.conclusions[0].weight if rule.conclusions else None
        return abs(weight or rule.get_statistic("t") or 0)
    if order is SortOrder.COVERAGE:
        return rule.get_statistic("coverage") or rule.get_statistic("t") or 0
    return (rule.get_statistic("precision") or 0) if order is SortOrder.PRECISION else 0
