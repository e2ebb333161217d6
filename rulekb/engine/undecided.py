"""The check for whether an undecided condition could change a label."""

from collections.abc import Sequence

import numpy as np

from rulekb.engine.logic import LogicProgram, LogicTrace
from rulekb.engine.overrides import OverrideConditions
from rulekb.model import Group, Match, Rule, RuleBase, Selector
from rulekb.model.pixels import Array

SCORE_TOLERANCE = 1e-8
"""Larger than the rounding of scores."""


def compute_weight_range(rule: Rule) -> float:
    """Return the most by which `rule` can change the margin between two classes."""
    weights = [conclusion.weight or 0.0 for conclusion in rule.conclusions]
    return max(0, *weights) - min(0, *weights)


class UndecidedCheck:
    """Adds the conditions that it needs for the last level's scoring `rules` to their `logic`.

    `score_conditions` has one for each rule, which is undecided where the rule's effect on the
    scores is. If `can_compare_scores`, a large enough margin shows that this does not matter. The
    label is always undecided where one of `critical_conditions` is.
    """

    def __init__(
        self,
        rulebase: RuleBase,
        rules: Sequence[Rule],
        match: Match,
        logic: LogicProgram,
        overrides: OverrideConditions,
    ) -> None:
        self._match, self._overrides, unknown = match, overrides, rulebase.unknown
        bounded_names = (s.attribute for bounds in unknown.envelopes for s in bounds.selectors)
        self.critical_conditions = overrides.required_conditions + [
            logic.add_decided(name) for name in bounded_names if name in logic.rule_dependent_names
        ]
        self.score_conditions = [_add_score_condition(logic, rule, match) for rule in rules]
        self.can_compare_scores = not (
            match is Match.FLEXIBLE or unknown.no_evidence or unknown.envelopes or rulebase.costs
        )
        self._weight_ranges = np.array([compute_weight_range(rule) for rule in rules])
        self._ranks = np.array([rule.tie_break_rank for rule in rules])[:, None]
        self._supports_class = np.array(
            [[name in rule.supported_classes for name in rulebase.class_names] for rule in rules]
        )
        self._all_conditions = np.array(
            [*self.score_conditions, *overrides.always_conditions, *self.critical_conditions], int
        )

    def find_undecided(self, trace: LogicTrace, scores: Array, labels: Array) -> Array:
        """Return the mask of the samples whose label could change. It may include some others.

        `scores` has the shape (classes, samples). `labels` are class indices, or -1 for none.
        """
        overrides = self._overrides
        contested_masks = trace.condition_masks[:, 1, overrides.otherwise_contested]
        if trace.are_decided(self._all_conditions) and not np.count_nonzero(contested_masks):
            return np.zeros(len(labels), bool)
        definite, possible = trace.unpack_conditions(self.score_conditions)
        undecided: Array = np.asarray((possible & ~definite).any(axis=0))
        if self.can_compare_scores and len(indices := np.flatnonzero(undecided & (labels >= 0))):
            undecided[indices] = self._could_change_winner(
                definite[:, indices], possible[:, indices], scores[:, indices], labels[indices]
            )
        if overrides.otherwise_column is not None:
            contested = trace.unpack_conditions([overrides.otherwise_contested])[1, 0]
            undecided = np.where(
                trace.values[overrides.otherwise_column] == 0, contested, undecided
            )
        if overrides.required_conditions:
            undecided &= trace.unpack_conditions(overrides.required_conditions)[1].all(axis=0)
        undecided |= np.not_equal(*trace.unpack_conditions(self.critical_conditions)).any(axis=0)
        definite, possible = trace.unpack_conditions(overrides.always_conditions)
        for i in reversed(range(len(definite))):
            could_override = possible[i] & (labels != overrides.always_classes[i])
            undecided = ~definite[i] & (undecided | could_override)
        return undecided

    def _could_change_winner(
        self, definite: Array, possible: Array, scores: Array, labels: Array
    ) -> Array:
        """`definite` and `possible` are the `score_conditions`, as (rules, samples)."""
        if self._match is Match.EVIDENCE:
            margin = np.diff(np.sort(scores, axis=0)[-2:], axis=0).min(axis=0, initial=np.inf)
            max_change = self._weight_ranges @ (possible & ~definite)
            return np.asarray(margin <= max_change + SCORE_TOLERANCE)
        supports_label = self._supports_class[:, labels]
        supports_others = self._supports_class.sum(axis=1)[:, None] > supports_label
        winning_rank = np.where(definite & supports_label, self._ranks, -np.inf).max(axis=0)
        competitors = possible & supports_others & (self._ranks >= winning_rank)
        return np.asarray(competitors.any(axis=0) | np.isinf(winning_rank))


def _add_score_condition(logic: LogicProgram, rule: Rule, match: Match) -> int:
    """A graded condition affects the scores even where it fails, so it only has to be decided."""
    conditions = []
    for condition in rule.selectors:
        is_ramp = isinstance(condition, Selector) and condition.ramp and match is Match.EVIDENCE
        if not is_ramp and match is not Match.FLEXIBLE:
            conditions.append(logic.add_condition(condition, two_valued=True))
        elif isinstance(condition, Group):
            group = logic.add_condition(condition)
            conditions.append(logic.add_at_least(1, [group, logic.add_at_least(0, [group])]))
        elif condition.attribute in logic.rule_dependent_names:
            conditions.append(logic.add_decided(condition.attribute))
    return logic.add_conjunction(conditions)
