"""The result of an evaluation: a confusion matrix and the metrics derived from it."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np

from rulekb.errors import OptionError
from rulekb.evaluation.probabilities import (
    CalibrationBin,
    ProbabilityMetrics,
    RocCurve,
    ThresholdMetrics,
)
from rulekb.model.pixels import Array

# The metrics that can have a pass mark.
_HIGHER_IS_BETTER = ("accuracy", "mean_iou", "auc", "object_f1")
_LOWER_IS_BETTER = ("unknown", "log_loss", "calibration_error", "cost")

_REPORTED_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class ObjectCounts(NamedTuple):
    """A class's predicted (`found`) and `true` objects, and the pairs with an IoU above 0.5.

    The field names are keys of `rulekb evaluate --json`.
    """

    matched: int
    found: int
    true: int


@dataclass(frozen=True)
class Evaluation:
    """Predicted labels compared with true classes. A metric omits classes where it is undefined.

    classes: the classes of the rules, followed by any true class that the rules lack.
    confusion: sample counts by (true class, predicted class), with a last column for unknown.
    folds: the accuracy of each fold, after cross-validation.
    probability_metrics: present only for rows under evidence matching.
    costs: the cost of each (true class, predicted class), if the rules declare any.
    groups: an evaluation for each value of the column `by`.
    positive: of two classes, the one that costs more to miss, or otherwise the rarer one.
    objects: counts for the classes whose true objects are numbered individually.
    """

    classes: tuple[str, ...]
    confusion: Array
    unit: Literal["pixel", "row"] = "row"
    calibration_error: float | None = None
    folds: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    probability_metrics: ProbabilityMetrics | None = None
    costs: Array | None = None
    groups: dict[str, "Evaluation"] = field(default_factory=dict)
    positive: str | None = None
    objects: dict[str, ObjectCounts] = field(default_factory=dict)

    @property
    def total(self) -> int:
        """The number of samples."""
        return round(float(self.confusion.sum()))

    @property
    def accuracy(self) -> float:
        """The fraction of samples that got their true class. Unknown counts as wrong."""
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def unknown(self) -> float:
        """The fraction of samples that got no class."""
        return float(self.confusion[:, -1].sum() / self.confusion.sum())

    @property
    def recall(self) -> dict[str, float]:
        """For each true class, the fraction of its samples that got it."""
        return self._divide_correct(self._true_totals)

    @property
    def precision(self) -> dict[str, float]:
        """For each predicted class, the fraction of those predictions that are correct."""
        return self._divide_correct(self._predicted_totals)

    @property
    def iou(self) -> dict[str, float]:
        """The intersection over union of each class that is true or predicted somewhere."""
        unions = self._true_totals + self._predicted_totals - self.confusion.diagonal()
        return self._divide_correct(unions)

    @property
    def mean_iou(self) -> float:
        """The mean IoU of the classes that have true samples."""
        iou, true_classes = self.iou, self.recall.keys()
        return sum(iou[name] for name in true_classes) / len(true_classes)

    @property
    def object_f1(self) -> float | None:
        """The F1 score of single objects, pooled over all classes and images."""
        total = sum(counts.found + counts.true for counts in self.objects.values())
        matched = sum(counts.matched for counts in self.objects.values())
        return 2 * matched / total if total else None

    @property
    def class_auc(self) -> dict[str, float]:
        """The area under each class's one-against-rest ROC curve."""
        aucs = self.probability_metrics.aucs if self.probability_metrics else ()
        return {name: auc for name, auc in zip(self.classes, aucs, strict=False) if auc is not None}

    @property
    def auc(self) -> float | None:
        """The mean of `class_auc`."""
        return fmean(aucs.values()) if (aucs := self.class_auc) else None

    @property
    def log_loss(self) -> float | None:
        return self.probability_metrics.log_loss if self.probability_metrics else None

    @property
    def cost(self) -> float:
        """The mean cost of a sample. Unknown costs as much as the true class's worst error."""
        costs = np.column_stack((self._cost_matrix, self._cost_matrix.max(axis=1)))
        return float((self.confusion * costs).sum() / self.confusion.sum())

    @property
    def calibration(self) -> list[CalibrationBin]:
        """The calibration of `positive` or, without one, of each row's most probable class."""
        metrics = self.probability_metrics
        class_index = None if self.positive is None else self.classes.index(self.positive)
        return metrics.compute_calibration(class_index) if metrics else []

    @property
    def decision_threshold(self) -> float | None:
        """The probability above which predicting `positive` has the lower expected cost."""
        if self.positive is None:
            return None
        miss_cost, false_alarm_cost = self._get_error_costs(self.positive)
        return false_alarm_cost / (miss_cost + false_alarm_cost or 1)

    @property
    def cut_offs(self) -> list[ThresholdMetrics]:
        """The metrics for predicting `positive` at several thresholds of its probability."""
        metrics, threshold = self.probability_metrics, self.decision_threshold
        if metrics is None or self.positive is None or threshold is None:
            return []
        return metrics.evaluate_thresholds(
            self.classes.index(self.positive),
            sorted({*_REPORTED_THRESHOLDS, threshold}),
            *self._get_error_costs(self.positive),
        )

    def curve(self, class_name: str) -> RocCurve | None:
        """Return the ROC curve of `class_name`, or None if it has no probabilities."""
        metrics, class_index = self.probability_metrics, self.classes.index(class_name)
        if metrics is None or class_index >= len(metrics.probabilities):
            return None
        return metrics.compute_roc_curve(class_index)

    def shortfalls(self, **pass_marks: float) -> list[str]:
        """Describe the `pass_marks`, such as `auc=0.8`, that are missed overall or in a group."""
        metric_names = _HIGHER_IS_BETTER + _LOWER_IS_BETTER
        messages = []
        for metric, mark in pass_marks.items():
            if metric not in metric_names:
                raise OptionError(f"a pass mark is for {', '.join(metric_names)}: {metric!r}")
            if getattr(self, metric) is None:
                raise OptionError(f"these rules and data give no {metric}")
            sign, side = (1, "below") if metric in _HIGHER_IS_BETTER else (-1, "above")
            for group, evaluation in ((None, self), *self.groups.items()):
                value = getattr(evaluation, metric)
                if value is not None and sign * (mark - value) > 1e-12:
                    scope = "" if group is None else f" in the group {group!r}"
                    messages.append(
                        f"{metric} is {value:.6g}{scope}, {side} the pass mark {mark:g}"
                    )
        return messages

    def list_confusions(self) -> list[tuple[str, str, float]]:
        """List the errors as (true class, predicted class, fraction of the true), largest first."""
        totals, classes = self._true_totals, self.classes
        errors = [
            (classes[row], classes[column], float(self.confusion[row, column] / totals[row]))
            for row, column in np.argwhere(self.confusion[:, :-1])
            if row != column
        ]
        return sorted(errors, key=lambda error: -error[2])

    def to_dict(self) -> dict[str, Any]:
        """Return what `rulekb evaluate --json` prints."""
        recall, precision, iou, auc = self.recall, self.precision, self.iou, self.class_auc
        return {
            "accuracy": self.accuracy,
            "error": 1 - self.accuracy,
            "mean_iou": self.mean_iou,
            "object_f1": self.object_f1,
            "objects": {name: counts._asdict() for name, counts in self.objects.items()},
            "unknown": self.unknown,
            "total": self.total,
            "unit": self.unit,
            "classes": list(self.classes),
            "per_class": {
                name: {
                    "total": round(float(total)),
                    "recall": recall.get(name),
                    "precision": precision.get(name),
                    "iou": iou.get(name),
                    "auc": auc.get(name),
                }
                for name, total in zip(self.classes, self._true_totals, strict=True)
            },
            "confusion": self.confusion.tolist(),
            "calibration_error": self.calibration_error,
            "auc": self.auc,
            "log_loss": self.log_loss,
            "cost": self.cost,
            "positive": self.positive,
            "calibration": [entry._asdict() for entry in self.calibration],
            "cut_offs": [entry._asdict() for entry in self.cut_offs],
            "groups": {name: group.to_dict() for name, group in self.groups.items()},
            "folds": [float(fold) for fold in self.folds],
            "notes": list(self.notes),
        }

    @property
    def _true_totals(self) -> Array:
        return np.asarray(self.confusion.sum(axis=1))

    @property
    def _predicted_totals(self) -> Array:
        return np.asarray(self.confusion[:, :-1].sum(axis=0))

    @property
    def _cost_matrix(self) -> Array:
        return 1 - np.eye(len(self.classes)) if self.costs is None else self.costs

    def _get_error_costs(self, positive: str) -> tuple[float, float]:
        """Return the costs of a false negative and of a false positive, for two classes."""
        costs, index = self._cost_matrix, self.classes.index(positive)
        return float(costs[index, 1 - index]), float(costs[1 - index, index])

    def _divide_correct(self, totals: Array) -> dict[str, float]:
        """Divide each class's correct samples by its entry in `totals`, unless that is 0."""
        rows = zip(self.classes, self.confusion.diagonal(), totals, strict=True)
        return {name: float(correct / total) for name, correct, total in rows if total}
