"""The strongest reasons for many rows at once, with the text and order of their explanations."""

import numpy as np
import polars as pl

from rulekb.engine.descriptions import describe_rule
from rulekb.engine.matching import compute_rule_degrees, find_best_covers, match_rules
from rulekb.engine.rows import Decisions, RowEngine
from rulekb.model import Match, Rule
from rulekb.model.pixels import Array

_MAX_CHUNK_CELLS = 1 << 20  # Rules times rows.
_MIN_SUPPORT = 1e-6  # Smaller amounts are rounding errors.

# The indices of the last three entries of `ReasonColumns._texts`.
_OTHERWISE, _NO_RULE, _NO_REASON = -3, -2, -1


class ReasonColumns:
    """Builds the columns `reason_1` to `reason_<count>`. They are null for an unknown row."""

    def __init__(self, engine: RowEngine, count: int) -> None:
        scorer, rulebase = engine.scorer, engine.rulebase
        self._engine, self._count = engine, count
        self._is_evidence = engine.match is Match.EVIDENCE
        self._conditions = [Rule("", tuple(selectors), ()) for selectors in scorer.selectors]
        self._ranks = np.array([rule.tie_break_rank for rule in scorer.rules])
        self._weights = np.zeros((len(rulebase.classes), len(scorer.rules)))
        rule_indices, class_indices = scorer.terms.T
        weights = scorer.weights if self._is_evidence else 1
        np.add.at(self._weights, (class_indices, rule_indices), weights)

        attributes = rulebase.attributes_by_name
        descriptions = [describe_rule(rule, attributes) for rule in scorer.rules]
        always_rules = scorer.overrides.always_rules if scorer.overrides else []
        partial_prefix = "in part" if self._is_evidence else "nearly"
        self._texts = pl.Series(
            [
                *descriptions,
                *(f"{partial_prefix}: {description}" for description in descriptions),
                *(describe_rule(rule, attributes) for rule in always_rules),
                "otherwise: no rule matches",
                "the prior: no rule speaks for it" if self._is_evidence else "no rule matches",
                None,
            ]
        )

    def build_frame(self, values: Array, decisions: Decisions) -> pl.DataFrame:
        """Return the reasons for `decisions`, made on `values` of shape (attributes, rows)."""
        row_count = values.shape[1]
        text_indices = np.empty((self._count, row_count), np.intp)
        chunk_size = max(1, _MAX_CHUNK_CELLS // max(1, len(self._conditions)))
        for start in range(0, row_count, chunk_size):
            chunk = np.s_[..., start : start + chunk_size]
            chunk_decisions = Decisions(*(array[chunk] for array in decisions))
            text_indices[chunk] = self._select_texts(values[chunk], chunk_decisions)
        return pl.DataFrame(
            {
                f"reason_{number}": self._texts.gather(indices)
                for number, indices in enumerate(text_indices, 1)
            }
        )

    def _select_texts(self, values: Array, decisions: Decisions) -> Array:
        """Return indices into `_texts`, with shape (reasons, rows)."""
        scorer, overrides = self._engine.scorer, self._engine.scorer.overrides
        rule_count, rows = len(self._conditions), np.arange(values.shape[1])
        columns = scorer.logic.run(values).values if scorer.logic else np.ascontiguousarray(values)
        text_indices = np.full((self._count, len(rows)), _NO_REASON)
        if rule_count:
            fires = match_rules(self._conditions, scorer.columns, columns).T
            support = self._compute_support(columns, fires, decisions)
            for reason in text_indices[:rule_count]:
                best = support.argmax(axis=1)
                best_text = best + rule_count * ~fires[rows, best]  # Offset for a partial match.
                reason[:] = np.where(support[rows, best] > 0, best_text, _NO_REASON)
                support[rows, best] = 0
        text_indices[0, text_indices[0] == _NO_REASON] = _NO_RULE
        if overrides and overrides.otherwise_column is not None:
            is_default = columns[overrides.otherwise_column] == 0
            text_indices[0, is_default] = _OTHERWISE
            text_indices[1:, is_default] = _NO_REASON
        if overrides and overrides.always_column is not None:
            always_numbers = columns[overrides.always_column].astype(np.intp)  # From 1, or 0.
            is_overridden = always_numbers > 0
            text_indices[0, is_overridden] = 2 * rule_count + always_numbers[is_overridden] - 1
            text_indices[1:, is_overridden] = _NO_REASON
        text_indices[:, decisions.index < 0] = _NO_REASON
        return text_indices

    def _compute_support(self, columns: Array, fires: Array, decisions: Decisions) -> Array:
        """Return how much each rule supports each row's label, with shape (rows, rules).

        Evidence is measured against the runner-up class. Covers that fire are ordered by rank;
        under flexible matching, a row that none covers is supported by the closest one.
        """
        scorer, weights = self._engine.scorer, self._weights[decisions.best]
        if self._is_evidence:
            other_scores = decisions.scores.copy()
            other_scores[decisions.best, np.arange(len(weights))] = -np.inf
            if len(other_scores) > 1:
                weights -= self._weights[other_scores.argmax(axis=0)]
            weights *= compute_rule_degrees(self._conditions, scorer.columns, columns).T
            return np.where(weights > _MIN_SUPPORT, weights, 0)
        support: Array = (weights > 0) * fires * (1 + self._ranks)
        uncovered = np.flatnonzero(~support.any(axis=1))
        if self._engine.match is Match.FLEXIBLE and len(uncovered):
            degrees = self._compute_flexible_degrees(np.ascontiguousarray(columns[:, uncovered])).T
            degrees = degrees * (weights[uncovered] > 0)
            is_closest = degrees == degrees.max(axis=1, keepdims=True)
            # Ties go to the highest rank, and then to the last rule.
            index_from_end = np.where(is_closest, self._ranks, -1)[:, ::-1].argmax(axis=1)
            support[uncovered, -1 - index_from_end] = degrees.max(axis=1)
        return support

    def _compute_flexible_degrees(self, columns: Array) -> Array:
        """Return each rule's flexible degree of match, with shape (rules, rows).

        The kernel finds the best rule of each class, so each rule is passed as a separate class.
        """
        scorer, rule_indices = self._engine.scorer, np.arange(len(self._conditions))
        output = np.zeros((2, len(rule_indices), columns.shape[1]))
        terms = np.column_stack((rule_indices, rule_indices))
        ranks = self._ranks.astype(float)
        find_best_covers(columns, scorer.program, terms, ranks, scorer.attribute_count, output)
        return np.asarray(output[0].round(12))
