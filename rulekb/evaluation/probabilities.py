"""Metrics of predicted probabilities: ROC curves, log loss, calibration and cost by threshold."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulekb.model.pixels import Array

_CALIBRATION_BINS = 10
_MIN_PROBABILITY = 1e-15  # Keeps the log loss finite if a true class has probability 0.
_TIE_DECIMALS = 12  # Probabilities that agree to this many decimals are tied.


class CalibrationBin(NamedTuple):
    """The `rows` whose probability is from `low` to `high`.

    `predicted` is their mean probability, and `observed` is the fraction that has the class.
    """

    low: float
    high: float
    rows: int
    predicted: float
    observed: float


class RocCurve(NamedTuple):
    """Row counts for one class against the rest, if it is predicted at or above each threshold.

    `thresholds` decrease. The first one is infinite, so that no row is predicted positive.
    """

    thresholds: Array
    true_positives: Array
    false_positives: Array

    @property
    def auc(self) -> float | None:
        """The area under the curve, or None unless there are both positive and negative rows."""
        true_positives, false_positives = self.true_positives, self.false_positives
        pair_count = float(true_positives[-1]) * float(false_positives[-1])
        area = np.diff(false_positives) @ (true_positives[1:] + true_positives[:-1]) / 2
        return float(area / pair_count) if pair_count else None


class ThresholdMetrics(NamedTuple):
    """The metrics for predicting a class at or above the probability `cut_off`.

    `given` is the fraction of rows that get the class, and `cost` is the mean over all rows. The
    field names are keys of `rulekb evaluate --json`.
    """

    cut_off: float
    given: float
    recall: float | None
    precision: float | None
    cost: float


@dataclass(frozen=True, eq=False)
class ProbabilityMetrics:
    """`probabilities` has shape (classes, rows), and `truth` has each row's class index.

    An index beyond the classes denotes a true class that the rules lack.
    """

    probabilities: Array
    truth: Array

    @cached_property
    def aucs(self) -> list[float | None]:
        """The area under each class's ROC curve."""
        return [self.compute_roc_curve(index).auc for index in range(len(self.probabilities))]

    @property
    def log_loss(self) -> float:
        rows = np.flatnonzero(self.truth < len(self.probabilities))
        true_class_probabilities = np.zeros(len(self.truth))
        true_class_probabilities[rows] = self.probabilities[self.truth[rows], rows]
        return float(-np.log(np.maximum(true_class_probabilities, _MIN_PROBABILITY)).mean())

    @property
    def calibration_error(self) -> float:
        """The expected calibration error of each row's most probable class."""
        bins = self.compute_calibration()
        weighted_gaps = (abs(entry.predicted - entry.observed) * entry.rows for entry in bins)
        return sum(weighted_gaps) / len(self.truth)

    def compute_roc_curve(self, class_index: int) -> RocCurve:
        """Return the curve with one point for each distinct probability of the class."""
        probabilities = self.probabilities[class_index].round(_TIE_DECIMALS)
        thresholds, row_counts = np.unique(probabilities, return_counts=True)
        positives = np.sort(probabilities[self.truth == class_index])
        positive_counts = np.diff(positives.searchsorted(thresholds, "right"), prepend=0)
        return RocCurve(
            np.append(np.inf, thresholds[::-1]),
            np.append(0, positive_counts[::-1].cumsum()),
            np.append(0, (row_counts - positive_counts)[::-1].cumsum()),
        )

    def compute_calibration(self, class_index: int | None = None) -> list[CalibrationBin]:
        """List the non-empty bins for one class or, by default, for each row's most probable."""
        if class_index is None:
            probabilities = self.probabilities.max(axis=0)
            is_true = self.probabilities.argmax(axis=0) == self.truth
        else:
            probabilities, is_true = self.probabilities[class_index], self.truth == class_index
        bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.intp)
        sums = (np.bincount(bins, weights).tolist() for weights in (None, probabilities, is_true))
        return [
            CalibrationBin(
                index / _CALIBRATION_BINS,
                (index + 1) / _CALIBRATION_BINS,
                row_count,
                probability_sum / row_count,
                true_count / row_count,
            )
            for index, (row_count, probability_sum, true_count) in enumerate(
                zip(*sums, strict=True)
            )
            if row_count
        ]

    def evaluate_thresholds(
        self, class_index: int, thresholds: list[float], miss_cost: float, false_alarm_cost: float
    ) -> list[ThresholdMetrics]:
        """Evaluate predicting the class at each of `thresholds`, with these costs of the errors."""
        curve, row_count = self.compute_roc_curve(class_index), len(self.truth)
        points = np.searchsorted(-curve.thresholds, -np.array(thresholds), "right") - 1
        positive_count = int(curve.true_positives[-1])
        metrics = []
        for threshold, point in zip(thresholds, points, strict=True):
            true_positives = int(curve.true_positives[point])
            false_positives = int(curve.false_positives[point])
            predicted_count = true_positives + false_positives
            cost = (
                positive_count - true_positives
            ) * miss_cost + false_positives * false_alarm_cost
            metrics.append(
                ThresholdMetrics(
                    threshold,
                    predicted_count / row_count,
                    true_positives / positive_count if positive_count else None,
                    true_positives / predicted_count if predicted_count else None,
                    cost / row_count,
                )
            )
        return metrics
