"""The inference loop: attributes, rules and steps for each level, and then the tests for unknown.

The loop is written once for rows and pixels. An `InferenceBackend` decides how numbers are held:
for rows it computes arrays at once, and for pixels it builds a graph to evaluate on any window.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from rulekb.engine.scoring import NoveltyDetector, Scorer
from rulekb.model import Attribute, Level, Match, RuleBase
from rulekb.model.explanation import UnknownReason
from rulekb.model.intervals import holds_on_missing
from rulekb.model.pixels import Array

CERTAIN_MARGIN = 50.0
"""Under evidence matching, the margin of a class that an override imposes. Its probability is 1."""

T = TypeVar("T")
"""A number for each sample, or for each class and sample."""
Values = TypeVar("Values")
"""The values of several attributes for each sample."""


class Outcome(NamedTuple, Generic[T]):
    """The score of each class, and the index of the best class."""

    scores: T
    best: T


@dataclass(frozen=True)
class LevelResult(Generic[T, Values]):
    """What one level computed.

    `values` has the scorer's columns, `rule_scores` the scores that its rules gave, and
    `steps` the name of each spatial step with the scores after it. `outcome` also includes
    `otherwise` and `always`. Where `final_mask` is set, the label of an earlier level was
    final, and `outcome` is that level's.
    """

    scorer: Scorer
    values: Values
    rule_scores: T
    outcome: Outcome[T]
    steps: Sequence[tuple[str, T]] = ()
    final_mask: T | None = None


@dataclass(frozen=True)
class Inference(Generic[T, Values]):
    """What all levels computed.

    Each of `rejections` is positive where its reason withholds the label. `novelty_values` are
    the attributes that `novelty_detector` reads. `model_scores` are the scores to report. Under
    evidence matching they exclude `always` rules, which set the label but not the probabilities.
    """

    class_names: tuple[str, ...]
    level_results: Sequence[LevelResult[T, Values]]
    rejections: dict[UnknownReason, T]
    novelty_detector: NoveltyDetector | None
    novelty_values: Values
    model_scores: T

    @property
    def outcome(self) -> Outcome[T]:
        return self.level_results[-1].outcome


class InferenceBackend(Protocol[T, Values]):
    """The operations on one kind of sample, for one run of the loop."""

    def declare_level(self, level: Level, previous: Outcome[T] | None) -> None:
        """Define the attributes of `level`, which may read the `previous` level's outcome.

        Rows need nothing here, because the scorer's logic derives all but their inputs.
        """
        return None

    def get_values(self, attributes: Sequence[Attribute]) -> Values: ...

    def get_column(self, values: Values, row: int) -> T: ...

    def compute_columns(self, scorer: Scorer) -> Values:
        """Return the attributes that `scorer` reads, and the columns that its logic adds."""

    def score_rules(
        self, scorer: Scorer, values: Values, previous: Outcome[T] | None
    ) -> Outcome[T]: ...

    def finish_level(
        self, result: LevelResult[T, Values], previous: LevelResult[T, Values] | None
    ) -> LevelResult[T, Values]:
        """Return `result` after any further processing of the rules' scores."""
        return result

    def apply_function(self, function: Callable[..., Array], *arguments: Any) -> T:
        """Apply `function` sample by sample. Constants must be the first `arguments`."""

    def find_conflicts(self, result: LevelResult[T, Values]) -> T:
        """Return a positive value where covers of several classes match in a tie."""

    def find_undecided(self, result: LevelResult[T, Values], rejections: Iterable[T]) -> T:
        """Return a positive value where an undecided rule could change the label."""

    def find_unsupported(self, result: LevelResult[T, Values]) -> T:
        """Return a positive value where the rules give no class a positive sum of weights."""

    def compute_novelty(self, detector: NoveltyDetector, values: Values, best: T) -> T:
        """Return a positive value where a sample is outside the bounds of its `best` class."""


class CompiledLevels:
    """All levels of a rule base, compiled for values of `dtype`.

    Each level reads `attributes`, or by default those that it tests. With `closed_set`, no
    label is withheld.
    """

    def __init__(
        self,
        rulebase: RuleBase,
        match: Match,
        closed_set: bool,
        dtype: Any,
        attributes: Sequence[Attribute] | None = None,
    ) -> None:
        self._rulebase, self._match, self._closed_set = rulebase, match, closed_set
        self._class_names = rulebase.class_names
        self.scorers = [
            Scorer(rulebase, index, match, dtype, attributes, closed_set)
            for index in range(len(rulebase.levels))
        ]
        self._requires_value = requires_any_value(rulebase, self.scorers[-1].attributes)
        self._detector = None
        if not closed_set and rulebase.unknown.envelopes:
            self._detector = NoveltyDetector(
                rulebase, dtype, attributes and self.scorers[-1].columns
            )

    def run(self, backend: InferenceBackend[T, Values]) -> Inference[T, Values]:
        """Run all levels and the tests for unknown on the samples of `backend`."""
        results: list[LevelResult[T, Values]] = []
        for level, scorer in zip(self._rulebase.levels, self.scorers, strict=True):
            previous = results[-1] if results else None
            backend.declare_level(level, previous.outcome if previous else None)
            values = backend.compute_columns(scorer)
            outcome = backend.score_rules(scorer, values, previous.outcome if previous else None)
            result = LevelResult(scorer, values, outcome.scores, outcome)
            if scorer.overrides and (row := scorer.overrides.otherwise_column) is not None:
                choices = self._class_names.index(str(self._rulebase.otherwise)), -1
                result = self._impose_classes(backend, result, row, choices)
            results.append(backend.finish_level(result, previous))

        last, overrides = results[-1], self.scorers[-1].overrides
        novelty_values = backend.get_values(self._detector.columns if self._detector else ())
        rejections = (
            {} if self._closed_set else self._find_rejections(backend, last, novelty_values)
        )
        if overrides and (row := overrides.always_column) is not None:
            choices_by_rule = -1, *overrides.always_classes.tolist()
            results[-1] = self._impose_classes(backend, last, row, choices_by_rule)
            always_column = backend.get_column(last.values, row)
            for reason, measure in rejections.items():
                rejections[reason] = backend.apply_function(_clear_where, always_column, measure)
        # The only value that a pixel can lack is a label that an earlier level withheld.
        can_lack_values = not self._rulebase.image or (
            not self._closed_set and any(a.is_categorical for a in last.scorer.attributes)
        )
        if overrides and can_lack_values:
            rejections["undecided"] = backend.find_undecided(results[-1], rejections.values())
        model_scores = (last if self._match is Match.EVIDENCE else results[-1]).outcome.scores
        return Inference(
            self._class_names, results, rejections, self._detector, novelty_values, model_scores
        )

    def _find_rejections(
        self,
        backend: InferenceBackend[T, Values],
        last: LevelResult[T, Values],
        novelty_values: Values,
    ) -> dict[UnknownReason, T]:
        rejections: dict[UnknownReason, T] = {}
        scorer, apply = last.scorer, backend.apply_function
        if scorer.overrides and (row := scorer.overrides.required_column) is not None:
            rejections["required"] = apply(np.logical_not, backend.get_column(last.values, row))
        if self._requires_value:
            rejections["no values"] = apply(_find_empty_rows, len(scorer.attributes), last.values)
        if self._match is Match.STRICT:
            rejections["no cover matched"] = apply(_find_unmatched, last.outcome.scores)
            rejections["conflict"] = backend.find_conflicts(last)
        if self._match is Match.EVIDENCE and self._rulebase.unknown.no_evidence:
            rejections["no evidence"] = backend.find_unsupported(last)
        if self._detector:
            rejections["unlike its class"] = backend.compute_novelty(
                self._detector, novelty_values, last.outcome.best
            )
        return rejections

    def _impose_classes(
        self,
        backend: InferenceBackend[T, Values],
        result: LevelResult[T, Values],
        row: int,
        choices: tuple[int, ...],
    ) -> LevelResult[T, Values]:
        """Make the class `choices[value]` certain for each value in `row`, unless it is -1."""
        column, outcome = backend.get_column(result.values, row), result.outcome
        score_pair = (0.0, -CERTAIN_MARGIN) if self._match is Match.EVIDENCE else (1.0, 0.0)
        scores = backend.apply_function(_impose_scores, choices, score_pair, column, outcome.scores)
        best = backend.apply_function(_impose_best, choices, column, outcome.best)
        return replace(result, outcome=Outcome(scores, best))


def requires_any_value(rulebase: RuleBase, inputs: Sequence[Attribute]) -> bool:
    """Return whether a row in which all `inputs` are missing is unknown.

    It is, unless each of them has a selector that holds on a missing value.
    """
    selectors = (selector for rule in rulebase.enabled_rules for selector in rule.leaf_selectors)
    handled_names = {selector.attribute for selector in selectors if holds_on_missing(selector)}
    return not rulebase.image and any(attribute.name not in handled_names for attribute in inputs)


def _find_empty_rows(input_count: int, values: Array) -> Array:
    is_empty: Array = np.isnan(values[0])
    if is_empty.any():
        is_empty[is_empty] = np.isnan(values[:input_count, is_empty]).all(axis=0)
    return is_empty


def _find_unmatched(scores: Array) -> Array:
    return np.asarray(scores.max(axis=0) == 0)


def _clear_where(mask: Array, measure: Array) -> Array:
    return np.where(mask > 0, 0, measure)


def _impose_best(choices: tuple[int, ...], column: Array, best: Array) -> Array:
    imposed = np.array(choices)[column.astype(np.intp)]
    return np.where(imposed < 0, best, imposed)


def _impose_scores(
    choices: tuple[int, ...], score_pair: tuple[float, float], column: Array, scores: Array
) -> Array:
    """`score_pair` has the scores of the imposed class and of all other classes."""
    imposed = np.array(choices)[column.astype(np.intp)]
    class_mask = imposed == np.arange(len(scores)).reshape(-1, *[1] * (scores.ndim - 1))
    return np.where(imposed < 0, scores, np.where(class_mask, *score_pair))
