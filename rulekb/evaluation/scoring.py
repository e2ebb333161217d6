"""Compares predicted labels with true classes, on a dataset or by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from rulekb.errors import OptionError
from rulekb.evaluation.metrics import Evaluation, ObjectCounts
from rulekb.evaluation.probabilities import ProbabilityMetrics
from rulekb.model import Match, RuleBase
from rulekb.model.pixels import Array
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress
from rulekb.prediction.datasets import Batch, Dataset, count_pairs

if TYPE_CHECKING:
    from rulekb.engine.rows import Decisions
    from rulekb.prediction.pixels import ImageDataset
    from rulekb.prediction.rows import TableDataset


@dataclass(frozen=True)
class TrainingReport:
    """What a learner measured. `held_out` evaluates its validation data, if it uses any.

    `importance` is each attribute's fraction of the permutation importance on that data, largest
    first. `sizes` pairs a number of conditions with its held-out accuracy. `notes` say how the data
    was read and what the learner decided.
    """

    rulebase: RuleBase
    held_out: Evaluation | None = None
    importance: dict[str, float] = field(default_factory=dict)
    sizes: tuple[tuple[int, float], ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def from_result(cls, result: TrainingResult, notes: tuple[str, ...]) -> "TrainingReport":
        """Build the report for a learner's `result`."""
        rulebase, confusion, held_out = result.rulebase, result.validation_confusion, None
        if confusion is not None and confusion.sum():
            # Add the column for unknown if the learner has none.
            confusion = np.pad(confusion, ((0, 0), (0, len(confusion) + 1 - confusion.shape[1])))
            held_out = Evaluation(
                rulebase.class_names, confusion, "pixel" if rulebase.image else "row"
            )
        return cls(rulebase, held_out, dict(result.importance), result.accuracy_by_size, notes)


def evaluate_dataset(
    dataset: Dataset, progress: ProgressCallback = ignore_progress, by: str | None = None
) -> Evaluation:
    """Evaluate every labelled sample. For a table, the column `by` also groups the rows."""
    if dataset.unit == "row":
        return _evaluate_rows(cast("TableDataset", dataset), progress, by)
    return _evaluate_pixels(cast("ImageDataset", dataset), progress)


def build_evaluation(dataset: Dataset, pair_counts: Array) -> Evaluation:
    """Build an evaluation from `count_pairs` of the truth and the labels of `dataset`'s batches."""
    confusion = _build_confusion(pair_counts, len(dataset.classes), dataset.rulebase.class_numbers)
    dataset.require_truth(confusion.sum(axis=1))
    return Evaluation(dataset.classes, confusion, dataset.unit, notes=dataset.notes)


def cross_validate(
    examples: Examples,
    learner: Callable[[Examples], RuleBase],
    folds: int = 5,
    seed: int = 0,
    match: Match | None = None,
    closed_set: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Call `learner` `folds` times, and label each row with the rules learned without it."""
    from rulekb.engine.rows import RowEngine
    from rulekb.learners.examples import bind_attributes, select_examples
    from rulekb.learners.folds import split_grouped_folds

    row_count = len(examples.target)
    if not 2 <= folds <= row_count:
        raise OptionError(f"`folds` must be from 2 to the {row_count:,} rows, not {folds}")
    classes, outcomes, accuracies = examples.classes, [], []
    test_sets = split_grouped_folds(examples, folds, np.random.default_rng(seed))
    for fold, test_rows in enumerate(test_sets):
        progress(f"Fold {fold + 1} of {folds}", fold / folds)
        rulebase = learner(select_examples(examples, np.setdiff1d(np.arange(row_count), test_rows)))
        engine = RowEngine(rulebase, match, closed_set)
        test_set = bind_attributes(select_examples(examples, test_rows), engine.attributes)
        names = [attribute.name for attribute in test_set.attributes]
        input_indices = [names.index(attribute.name) for attribute in engine.attributes]
        decisions = engine.classify(test_set.values[input_indices])

        # Reindex from this fold's classes, which may lack or add some, to the combined classes.
        classes = tuple(dict.fromkeys((*classes, *rulebase.class_names)))
        class_indices = [classes.index(name) for name in rulebase.class_names]
        scores = np.full((len(classes), len(test_rows)), -np.inf)
        scores[class_indices] = decisions.scores
        predicted = np.array([*class_indices, -1])[decisions.index]
        decisions = decisions._replace(index=predicted, scores=scores)
        outcomes.append(_RowOutcomes.from_decisions(test_set.target, decisions, engine.match))
        accuracies.append(float((predicted == test_set.target).mean()))
    evaluation = _RowOutcomes.from_batches(outcomes).to_evaluation(classes, rulebase)
    return replace(evaluation, folds=tuple(accuracies))


def _evaluate_pixels(dataset: "ImageDataset", progress: ProgressCallback) -> Evaluation:
    def count_batch(batch: Batch) -> Array:
        assert batch.truth is not None
        return count_pairs(batch.truth, batch.labels, batch.no_data)

    batch_counts = dataset.map_batches(count_batch, progress, only_labelled=True)
    evaluation = build_evaluation(dataset, sum(batch_counts, np.zeros((256, 256), np.int64)))
    object_counts = [ObjectCounts(*row) for row in dataset.count_object_matches().T.tolist()]
    classes = zip(dataset.rulebase.class_names, dataset.rulebase.class_numbers, strict=True)
    objects = {
        name: object_counts[number] for name, number in classes if object_counts[number].true
    }
    return replace(evaluation, objects=objects)


def _evaluate_rows(
    dataset: "TableDataset", progress: ProgressCallback, by: str | None
) -> Evaluation:
    from rulekb.io.tables.inference import group_rows_by_category

    group_column = None if by is None else dataset.table.require_columns([by])[0]
    batches, group_cells = [], []
    for batch in dataset.iter_batches(progress, only_labelled=True):
        assert batch.truth is not None
        batches.append(
            _RowOutcomes.from_decisions(batch.truth - 1, batch.decisions, dataset.engine.match)
        )
        if group_column:
            group_cells.append(batch.cells[group_column])
    classes, rulebase = dataset.classes, dataset.rulebase
    class_counts = (np.bincount(outcomes.truth, minlength=len(classes)) for outcomes in batches)
    dataset.require_truth(sum(class_counts, np.zeros(len(classes), np.intp)))

    outcomes = _RowOutcomes.from_batches(batches)
    rows_by_group = group_rows_by_category(group_cells, dataset.table.name) if group_cells else {}
    overall = outcomes.to_evaluation(classes, rulebase)
    groups = {
        name: replace(
            outcomes.select_rows(rows).to_evaluation(classes, rulebase), positive=overall.positive
        )
        for name, rows in rows_by_group.items()
    }
    return replace(overall, notes=dataset.notes, groups=groups)


class _RowOutcomes(NamedTuple):
    """Each row's true and predicted class index (-1 for unknown), and its probabilities.

    `probabilities` has shape (classes, rows) under evidence matching, and otherwise (0, rows).
    """

    truth: Array
    predicted: Array
    probabilities: Array

    @classmethod
    def from_decisions(cls, truth: Array, decisions: "Decisions", match: Match) -> "_RowOutcomes":
        from rulekb.engine.explanation import softmax

        scores = decisions.scores
        return cls(
            truth, decisions.index, softmax(scores) if match is Match.EVIDENCE else scores[:0]
        )

    @classmethod
    def from_batches(cls, batches: Sequence["_RowOutcomes"]) -> "_RowOutcomes":
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*batches, strict=True)))

    def select_rows(self, rows: Array) -> "_RowOutcomes":
        return _RowOutcomes(*(array[..., rows] for array in self))

    def to_evaluation(self, classes: tuple[str, ...], rulebase: RuleBase) -> Evaluation:
        from rulekb.engine.rows import build_cost_matrix

        pair_counts = count_pairs(self.truth + 1, (self.predicted + 1).astype(np.uint8))
        confusion = _build_confusion(pair_counts, len(classes), range(1, len(classes) + 1))
        class_indices = [classes.index(name) for name in rulebase.class_names]
        costs = 1 - np.eye(len(classes))
        costs[np.ix_(class_indices, class_indices)] = build_cost_matrix(rulebase)
        positive = None
        if len(self.probabilities) == 2:  # The class that costs more to miss, or else the rarer.
            is_first = (costs[0, 1], confusion[1].sum()) > (costs[1, 0], confusion[0].sum())
            positive = classes[0 if is_first else 1]
        has_probabilities = len(self.probabilities) > 0
        metrics = ProbabilityMetrics(self.probabilities, self.truth) if has_probabilities else None
        return Evaluation(
            classes,
            confusion,
            calibration_error=metrics.calibration_error if metrics else None,
            probability_metrics=metrics,
            costs=costs if rulebase.costs else None,
            positive=positive,
        )


def _build_confusion(pair_counts: Array, class_count: int, class_numbers: Sequence[int]) -> Array:
    """Return the confusion matrix, with shape (classes, classes + 1) and unknown last.

    `class_numbers` are the labels of the first classes; the other classes are never predicted.
    """
    confusion = np.zeros((class_count, class_count + 1), np.int64)
    columns = [*range(len(class_numbers)), -1]
    confusion[:, columns] = pair_counts[1 : class_count + 1, [*class_numbers, 0]]
    return confusion
