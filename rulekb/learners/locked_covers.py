"""Backing rules for locked covers, which would otherwise lose ties to a larger t-weight."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from rulekb.learners.rules import BACKING_SUFFIX, make_unique_name
from rulekb.model import Attribute, Rule, RuleBase, Selector
from rulekb.model.intervals import holds_on_missing, selector_to_intervals


def add_backing_covers(rulebase: RuleBase, previous: RuleBase) -> RuleBase:
    """Add a copy with a winning `t` of each locked cover that a competitor could beat or tie.

    A competitor is an overlapping cover of another class. The copies keep the order of precedence
    that the locked covers have in `previous`, the rule base before the fit with its backing rules.
    """
    attributes, used_names = rulebase.attributes_by_name, {r.name for r in rulebase.all_rules}
    ranks = {rule.name: rule.tie_break_rank for rule in previous.enabled_rules}
    previous_ranks = {
        rule.name: ranks.get(rule.name + BACKING_SUFFIX, rule.tie_break_rank)
        for rule in previous.enabled_rules
        if rule.locked
    }
    precedence = sorted({*previous_ranks.values()})
    levels = []
    for level in rulebase.levels:
        covers = [rule for rule in level.rules if rule.affects_scores and not rule.disabled]
        competing_pairs = [
            (rule, competitor)
            for rule, competitor in product((r for r in covers if r.name in previous_ranks), covers)
            if rule.class_name != competitor.class_name
            and not _are_disjoint(rule, competitor, attributes)
        ]
        # A locked competitor may get a copy too, so between two locked covers both need one.
        outranked = dict.fromkeys(
            rule
            for rule, competitor in competing_pairs
            if competitor.locked or competitor.tie_break_rank >= rule.tie_break_rank
        )
        min_rank = 1 + max((rule.tie_break_rank for rule in covers), default=0)
        copies = (
            Rule(
                make_unique_name(rule.name + BACKING_SUFFIX, used_names, BACKING_SUFFIX),
                rule.selectors,
                rule.conclusions,
                (("t", round(min_rank + precedence.index(previous_ranks[rule.name]), 2)),),
            )
            for rule in outranked
        )
        levels.append(replace(level, rules=(*level.rules, *copies)))
    return replace(rulebase, levels=tuple(levels))


def _are_disjoint(first: Rule, second: Rule, attributes: Mapping[str, Attribute]) -> bool:
    """Return whether a selector of `first` and a selector of `second` exclude each other."""
    return any(
        not (holds_on_missing(a) and holds_on_missing(b))
        and all(
            max(a_low, b_low) > min(a_high, b_high)
            for a_low, a_high in selector_to_intervals(a, attributes[a.attribute])
            for b_low, b_high in selector_to_intervals(b, attributes[a.attribute])
        )
        for a, b in product(first.selectors, second.selectors)
        if isinstance(a, Selector) and isinstance(b, Selector) and a.attribute == b.attribute
    )
