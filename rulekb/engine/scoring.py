"""Rules and novelty bounds, compiled to turn attribute values into scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rulekb.engine import matching
from rulekb.engine.logic import LogicProgram
from rulekb.engine.overrides import OverrideConditions
from rulekb.engine.program import compile_program
from rulekb.engine.undecided import UndecidedCheck
from rulekb.errors import OptionError, RulekbError
from rulekb.model import Attribute, Group, Match, Op, Rule, RuleBase, Selector, Span
from rulekb.model.intervals import selector_to_intervals
from rulekb.model.pixels import Array
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.validity import list_checked_attributes


def evaluate_selector(selector: Selector, attribute: Attribute, values: Array) -> Array:
    """Return where `selector` holds on `values`, a vector of the encoded `attribute`."""
    return np.asarray(
        matching.match_rules([Rule("", (selector,), ())], [attribute], values[None])[0]
    )


def resolve_match_mode(rulebase: RuleBase, match: Match | str | None) -> Match:
    """Return `match`, or else the declared mode. Raise if the rules do not support it."""
    match = Match(match or rulebase.match)
    rules = [rule for rule in rulebase.enabled_rules if rule.affects_scores]
    has_weights = any(c.weight is not None for rule in rules for c in rule.conclusions)
    unweighted_rules = [rule for rule in rules if any(c.weight is None for c in rule.conclusions)]
    if match is rulebase.match is Match.EVIDENCE and unweighted_rules:
        raise RulekbError(
            f"the rule {unweighted_rules[0].name!r} has no weight; write one after its class, "
            "such as +1, or let 'rulekb refit' supply it"
        )
    if match is Match.EVIDENCE and unweighted_rules:
        raise OptionError(
            "evidence matching needs weights, and these rules are covers without any; "
            'use `match="flexible"` or `match="strict"`'
        )
    if match is not Match.EVIDENCE and rulebase.match is Match.EVIDENCE and has_weights:
        raise OptionError(
            f"{match} matching needs covers, and these rules add up weights; "
            'use `match="evidence"`, or learn covers with `method="aq"`'
        )
    if match is Match.FLEXIBLE:
        for attribute in filter_tested_attributes(rulebase.attributes, rules):
            if not attribute.supports_flexible_match:
                raise OptionError(
                    f"flexible matching needs the range of the attribute {attribute.name!r}; "
                    'declare one, or use `match="strict"`'
                )
    return match


class Scorer:
    """The rules that score the classes in level `level_index`, compiled for values of `dtype`.

    It reads the inputs among `attributes`, which default to those that the rules test. If the
    rules need a `logic`, that adds the derived attributes and the groups, and the scores are
    computed from all these `columns`. A last level with a logic also has `overrides` and an
    `undecided_check`.

    A row of `terms` has the indices of a rule and of a class that it concludes. `weights` and
    `ranks` have an entry for each term. Flexible matching averages over `attribute_count`.
    """

    def __init__(
        self,
        rulebase: RuleBase,
        level_index: int,
        match: Match,
        dtype: Any,
        attributes: Sequence[Attribute] | None = None,
        closed_set: bool = False,
    ) -> None:
        level, class_names = rulebase.levels[level_index], rulebase.class_names
        self.match, self.level_number, self._dtype = match, level_index + 1, dtype
        self.rules = [rule for rule in level.rules if rule.affects_scores and not rule.disabled]
        is_last = self.level_number == len(rulebase.levels)
        always_rules = [rule for rule in rulebase.enabled_rules if is_last and rule.always]
        if attributes is None:
            attributes = filter_tested_attributes(rulebase.attributes, [*self.rules, *always_rules])
        self.attributes = tuple(attribute for attribute in attributes if not attribute.is_derived)
        self.logic = self.overrides = self.undecided_check = None
        if (
            always_rules
            or (is_last and rulebase.otherwise is not None)
            or any(attribute.is_derived for attribute in attributes)
            or list_checked_attributes(rulebase, attributes)
            or any(isinstance(c, Group) for rule in self.rules for c in rule.selectors)
        ):
            derived = [attribute for attribute in attributes if attribute.is_derived]
            self.logic = LogicProgram(self.attributes, derived, level.rules)
            if is_last:
                self.overrides = OverrideConditions(
                    rulebase, self.rules, match, self.logic, closed_set
                )
                self.undecided_check = UndecidedCheck(
                    rulebase, self.rules, match, self.logic, self.overrides
                )
        self.selectors = [
            _group_by_attribute(
                self.logic.flatten_rule(rule) if self.logic else rule.leaf_selectors
            )
            for rule in self.rules
        ]
        self.columns = tuple(self.logic.columns) if self.logic else self.attributes
        self.program = compile_program(self.selectors, self.columns, dtype)
        tested_attributes = filter_tested_attributes(rulebase.attributes, self.rules)
        self.attribute_count = len({a.name for a in (*level.attributes, *tested_attributes)}) or 1

        class_indices = {name: index for index, name in enumerate(class_names)}
        terms = [
            (rule_index, class_indices[conclusion.class_name], conclusion.weight or 0)
            for rule_index, rule in enumerate(self.rules)
            for conclusion in rule.conclusions
            if match is Match.EVIDENCE or (conclusion.weight or 0) >= 0
        ]
        self.terms = np.array([term[:2] for term in terms], int).reshape(-1, 2)
        self.weights = np.array([weight for *_, weight in terms], dtype)
        self.ranks = np.array([self.rules[index].tie_break_rank for index, *_ in terms], dtype)
        order = _interleave_classes(self.terms[:, 1])
        self._interleaved_terms = self.terms[order], self.weights[order]
        priors = dict(level.priors) if match is Match.EVIDENCE else {}
        self.priors = np.array([priors.get(name, 0) for name in class_names], dtype)
        self.carry = level.carry if match is Match.EVIDENCE and level_index else 0

    def add_evidence(self, values: Array, scores: Array, offset: int = 0) -> None:
        """Add each rule's weights, times its degree on `values`, to `scores[:, offset:]`."""
        matching.sum_evidence(values, self.program, *self._interleaved_terms, scores, offset)

    def match_covers(self, values: Array) -> tuple[Array, Array, Array]:
        """Return the highest degree of each class, the index of the best class, and a tie mask.

        The best class is chosen by degree, then by t-weight, and then by declaration order. The
        mask is set where covers matched and only the order chose among them.
        """
        out = np.zeros((2, len(self.priors), values.shape[1]), self._dtype)
        attribute_count = self.attribute_count if self.match is Match.FLEXIBLE else 0
        matching.find_best_covers(
            values, self.program, self.terms, self.ranks, attribute_count, out
        )
        scores = out[0].round(6 if self._dtype == np.float32 else 12)  # So that equal degrees tie.
        top_scores = scores.max(axis=0)
        ranks = np.where(scores == top_scores, out[1], -1)
        is_tied = ((ranks == ranks.max(axis=0)).sum(axis=0) > 1) & (top_scores > 0)
        return scores, ranks.argmax(axis=0), is_tied


def _group_by_attribute(selectors: Sequence[Selector]) -> list[Selector]:
    """Keep the order of `selectors`, except that those on one attribute become adjacent."""
    names = [selector.attribute for selector in selectors]
    return sorted(selectors, key=lambda selector: names.index(selector.attribute))


def _interleave_classes(class_indices: Array) -> Array:
    """Return an order that alternates between the classes, and keeps the order within each.

    The CPU can then overlap consecutive additions, because they go to different sums.
    """
    fractions = np.zeros(len(class_indices))
    for class_index in np.unique(class_indices):
        class_mask = class_indices == class_index
        fractions[class_mask] = np.linspace(0, 1, np.count_nonzero(class_mask))
    return fractions.argsort(kind="stable")


class NoveltyDetector:
    """Measures how far samples lie outside the bounds that are declared for their class.

    It reads an array of `dtype` with a row for each of `attributes`, which default to those
    that the bounds test.
    """

    def __init__(
        self, rulebase: RuleBase, dtype: Any, attributes: Sequence[Attribute] | None = None
    ) -> None:
        self.class_bounds = rulebase.unknown.envelopes
        self.selectors = [bounds.selectors for bounds in self.class_bounds]
        if attributes is None:
            attributes = filter_tested_attributes(rulebase.attributes, self.class_bounds)
        self.columns = tuple(attributes)
        self.program = compile_program(self.selectors, self.columns, dtype, _get_range_width)
        self.class_indices = np.array(
            [rulebase.class_names.index(bounds.class_name) for bounds in self.class_bounds],
            np.int32,
        )
        self.tolerances = np.zeros(len(rulebase.classes), dtype)
        self.tolerances[self.class_indices] = [bounds.tolerance for bounds in self.class_bounds]
        column_names = [attribute.name for attribute in self.columns]
        self._required_rows = [
            (class_index, column_names.index(selector.attribute))
            for class_index, selectors in zip(self.class_indices, self.selectors, strict=True)
            for selector in selectors
            if requires_value(selector)
        ]

    def compute_novelty(self, values: Array, best: Array) -> Array:
        """Return each sample's excess over the bounds of its `best` class, less the tolerance."""
        best = best.astype(np.int32)
        novelty: Array = -self.tolerances.take(best)
        matching.sum_excess(values, self.program, self.class_indices, best, novelty)
        for class_index, row in self._required_rows:
            novelty += (best == class_index) & np.isnan(values[row])
        return novelty


def requires_value(selector: Selector) -> bool:
    """Return whether a missing value violates `selector` as a novelty bound, as in [x <> ?]."""
    return selector.missing and selector.op is Op.NE


def _get_range_width(selector: Selector, attribute: Attribute) -> float:
    if selector.op is Op.EQ and len(selector.values) == 1 and isinstance(selector.values[0], Span):
        return sum(high - low for low, high in selector_to_intervals(selector, attribute))
    return 0
