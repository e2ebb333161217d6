"""Labels and explanations for the rows of a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rulekb.engine.explanation import build_explanation, softmax
from rulekb.engine.levels import CompiledLevels, Inference, InferenceBackend, LevelResult, Outcome
from rulekb.engine.logic import LogicTrace
from rulekb.engine.missing_values import (
    MAX_COMPLETIONS,
    MissingValueEnumerator,
    count_completions,
    merge_completions,
)
from rulekb.engine.scoring import NoveltyDetector, Scorer, resolve_match_mode
from rulekb.model import Attribute, Match, RuleBase
from rulekb.model.dependencies import find_label_dependencies
from rulekb.model.explanation import Explanation
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.model.pixels import Array

SCORE_DECIMALS = 9
"""Scores are rounded to this many decimals, so that 0.1 + 0.2 ties with 0.3."""

UNDECIDED = -2
"""The label of a completion that is itself undecided."""

_CHUNK_SIZE = 8192  # The derived columns of this many rows stay in the CPU cache.


class Decisions(NamedTuple):
    """For each row, `best` is the index of the best class. `index` is that, or -1 for unknown.

    `scores` has the shape (classes, rows). Where `always` or `otherwise` gives the label, the
    confidence is 1. Under evidence matching, `always` leaves the scores unchanged.
    """

    index: Array  # type: ignore[assignment]
    best: Array
    confidence: Array
    scores: Array


def concatenate_decisions(chunks: Iterable[Decisions]) -> Decisions:
    """Join the decisions for consecutive `chunks` of rows."""
    return Decisions(*(np.concatenate(field, axis=-1) for field in zip(*chunks, strict=True)))


def build_cost_matrix(rulebase: RuleBase) -> Array:
    """Return costs as (true class, predicted class). A cost that names both takes precedence."""
    class_names = rulebase.class_names
    matrix = 1 - np.eye(len(class_names))
    for cost in sorted(rulebase.costs, key=lambda cost: cost.called is not None):
        predicted_mask = [
            name != cost.actual if cost.called is None else name == cost.called
            for name in class_names
        ]
        matrix[class_names.index(cost.actual), predicted_mask] = cost.amount
    return matrix


class RowEngine:
    """Applies `rulebase` to rows, whose values are encoded as in `model.intervals`.

    `attributes` are the inputs that it reads. `match` overrides the declared mode, and with
    `closed_set` every row gets a class.
    """

    def __init__(
        self, rulebase: RuleBase, match: Match | None = None, closed_set: bool = False
    ) -> None:
        self.rulebase, self.closed_set = rulebase, closed_set
        self.match = resolve_match_mode(rulebase, match)
        attributes = find_label_dependencies(rulebase, closed_set)
        self._levels = CompiledLevels(rulebase, self.match, closed_set, np.float64, attributes)
        self.scorer = self._levels.scorers[0]
        self.attributes = self.scorer.attributes
        self.costs = build_cost_matrix(rulebase) if rulebase.costs else None
        self._categorical_rows = [row for row, a in enumerate(self.attributes) if a.is_categorical]

    @cached_property
    def enumerator(self) -> MissingValueEnumerator:
        return MissingValueEnumerator(self.rulebase, self.match, self.attributes, self.scorer.logic)

    def classify(self, values: Array) -> Decisions:
        """Label `values`, which has the shape (attributes, rows)."""
        if self.scorer.logic and values.shape[1] > _CHUNK_SIZE:
            return concatenate_decisions(
                self.classify(values[:, start : start + _CHUNK_SIZE])
                for start in range(0, values.shape[1], _CHUNK_SIZE)
            )
        backend = _RowBackend(values, self.costs)
        inference = self._levels.run(backend)
        decisions = self._build_decisions(inference)
        if len(indices := np.flatnonzero(self._find_uncertain(backend, inference))):
            completed, is_unanimous = self._classify_completions(backend.columns[:, indices])
            is_changed = is_unanimous & (completed.index != decisions.index[indices])
            for field, completed_field in zip(decisions, completed, strict=True):
                field[..., indices[is_changed]] = completed_field[..., is_changed]
            decisions.index[indices[~is_unanimous]] = -1
        if self.closed_set:
            return decisions._replace(index=decisions.best.copy())
        if self.match is Match.STRICT:
            decisions.confidence[decisions.index < 0] = 0
        return decisions

    def explain(
        self, values: Array, why_not: str | None = None, unseen: Mapping[str, str] | None = None
    ) -> Explanation:
        """Explain the label of one row of `values`, and why it is not the class `why_not`.

        `unseen` has, by attribute name, the text of categories that are not declared.
        """
        inputs = np.reshape(values, (len(self.attributes), 1))
        backend = _RowBackend(inputs, self.costs, with_bounds=True)
        inference = self._levels.run(backend)
        trace, deciding_names = backend.trace, list[str]()
        if is_undecided := bool(self._find_uncertain(backend, inference)[0]):
            radices = self.enumerator.compute_radices(backend.columns)
            if (count := count_completions(radices)[0]) <= MAX_COMPLETIONS:
                columns = backend.columns.repeat(count, axis=1)
                completions = self._complete_rows(columns, radices, np.arange(count), True)
                labels = _get_completion_labels(self._levels.run(completions))
                is_undecided = labels[0] == UNDECIDED or bool((labels != labels[0]).any())
                deciding_names = self.enumerator.find_deciding_names(radices[:, 0], labels)
                trace = trace and completions.trace and merge_completions(trace, completions.trace)
                if not is_undecided and labels[0] != self._build_decisions(inference).index[0]:
                    completion = self._complete_rows(backend.columns, radices, np.zeros(1, int))
                    inference = self._levels.run(completion)
        rejections = {**inference.rejections, "undecided": np.array([is_undecided])}
        inference = replace(inference, rejections={} if self.closed_set else rejections)
        return build_explanation(
            inference, why_not, unseen or {}, trace=trace, deciding_names=deciding_names
        )

    def _build_decisions(self, inference: Inference[Array, Array]) -> Decisions:
        scores, best = inference.outcome
        top_scores = scores.max(axis=0)
        if self.match is not Match.EVIDENCE:
            confidence = top_scores / (scores == top_scores).sum(axis=0)
        elif self.costs is None:
            confidence = 1 / np.exp(scores - top_scores).sum(axis=0)
        else:
            confidence = softmax(scores)[best, np.arange(len(best))]
        masks = (mask for reason, mask in inference.rejections.items() if reason != "undecided")
        return Decisions(_apply_rejections(best, masks), best, confidence, inference.model_scores)

    def _find_uncertain(self, backend: "_RowBackend", inference: Inference[Array, Array]) -> Array:
        """Return where a missing value or an unseen category could change the label."""
        has_unseen: Array = (backend.columns[self._categorical_rows] == UNSEEN_CODE).any(axis=0)
        return has_unseen | inference.rejections.get("undecided", False)

    def _complete_rows(
        self, columns: Array, radices: Array, numbers: Array, with_bounds: bool = False
    ) -> "_RowBackend":
        inputs, assumed = self.enumerator.build_completions(columns, radices, numbers)
        return _RowBackend(inputs, self.costs, assumed, with_bounds)

    def _classify_completions(self, columns: Array) -> tuple[Decisions, Array]:
        """Return the decisions for each row's first completion, and whether all others agree.

        Most disagreements show early, so the completions are tried in batches of growing size, from
        the last one backwards.
        """
        radices = self.enumerator.compute_radices(columns)
        counts, tried_count = count_completions(radices), 1
        first = self._levels.run(self._complete_rows(columns, radices, np.zeros_like(counts)))
        labels = _get_completion_labels(first)
        is_unanimous = (counts <= MAX_COMPLETIONS) & (labels != UNDECIDED)
        while len(pending := np.flatnonzero(is_unanimous & (counts > tried_count))):
            batch_size = max(1, min(tried_count, _CHUNK_SIZE // len(pending)))
            rows, offsets = pending.repeat(batch_size), np.tile(np.arange(batch_size), len(pending))
            numbers = np.maximum(counts[rows] - offsets - tried_count, 0)
            batch = self._levels.run(
                self._complete_rows(columns[:, rows], radices[:, rows], numbers)
            )
            is_unanimous[rows[_get_completion_labels(batch) != labels[rows]]] = False
            tried_count += batch_size
        return self._build_decisions(first), is_unanimous


def _apply_rejections(best: Array, rejections: Iterable[Array]) -> Array:
    labels = best.copy()
    for measure in rejections:
        labels[measure > 0] = -1
    return labels


def _get_completion_labels(inference: Inference[Array, Array]) -> Array:
    labels = _apply_rejections(inference.outcome.best, inference.rejections.values())
    return np.where(inference.rejections.get("undecided", False), UNDECIDED, labels)


class _RowBackend(InferenceBackend[Array, Array]):
    """Every test reads the one array `columns` of all the scorer's columns, to avoid copies."""

    def __init__(
        self,
        inputs: Array,
        costs: Array | None,
        assumed: Array | None = None,
        with_bounds: bool = False,
    ) -> None:
        self.columns, self._costs = np.ascontiguousarray(inputs, np.float64), costs
        self._assumed, self._with_bounds = assumed, with_bounds
        self.trace: LogicTrace | None = None

    def get_values(self, attributes: Sequence[Attribute]) -> Array:
        return self.columns

    def get_column(self, values: Array, row: int) -> Array:
        return np.asarray(values[row])

    def compute_columns(self, scorer: Scorer) -> Array:
        if scorer.logic:
            self.trace = scorer.logic.run(self.columns, self._assumed, self._with_bounds)
            self.columns = self.trace.values
        return self.columns

    def score_rules(
        self, scorer: Scorer, values: Array, previous: Outcome[Array] | None
    ) -> Outcome[Array]:
        if scorer.match is not Match.EVIDENCE:
            scores, best, self._tie_mask = scorer.match_covers(values)
            return Outcome(scores, best)
        scores = self._sum_weights(scorer)
        scores += scorer.priors[:, None]
        scores.round(SCORE_DECIMALS, out=scores)
        if self._costs is None:
            return Outcome(scores, scores.argmax(axis=0))
        expected_costs = (self._costs.T @ softmax(scores)).round(SCORE_DECIMALS)
        return Outcome(scores, expected_costs.argmin(axis=0))

    def apply_function(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return function(*arguments)

    def find_conflicts(self, result: LevelResult[Array, Array]) -> Array:
        return self._tie_mask

    def find_undecided(
        self, result: LevelResult[Array, Array], rejections: Iterable[Array]
    ) -> Array:
        assert result.scorer.undecided_check
        assert self.trace
        labels = _apply_rejections(result.outcome.best, rejections)
        return result.scorer.undecided_check.find_undecided(self.trace, result.rule_scores, labels)

    def find_unsupported(self, result: LevelResult[Array, Array]) -> Array:
        is_unsupported = self._sum_weights(result.scorer).max(axis=0).round(SCORE_DECIMALS) <= 0
        overrides = result.scorer.overrides
        if overrides and overrides.otherwise_column is not None:
            is_unsupported &= self.columns[overrides.otherwise_column] > 0
        return np.asarray(is_unsupported)

    def compute_novelty(self, detector: NoveltyDetector, values: Array, best: Array) -> Array:
        return detector.compute_novelty(values, best).round(SCORE_DECIMALS)

    def _sum_weights(self, scorer: Scorer) -> Array:
        sums = np.zeros((len(scorer.priors), self.columns.shape[1]))
        scorer.add_evidence(self.columns, sums)
        return sums
