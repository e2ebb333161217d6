import numpy as np
import pytest

from rulekb.evaluation.metrics import Evaluation

# The rows are the true classes a, b and c. The columns are the predictions a, b, c and unknown.
CONFUSION = np.array([[6, 2, 1, 1], [1, 9, 0, 0], [0, 0, 0, 0]])
EVALUATION = Evaluation(("a", "b", "c"), CONFUSION)


def test_unknown_counts_as_wrong():
    assert EVALUATION.accuracy == 15 / 20
    assert EVALUATION.unknown == 1 / 20


def test_per_class_metrics():
    assert EVALUATION.recall == {"a": 6 / 10, "b": 9 / 10}
    assert EVALUATION.precision == {"a": 6 / 7, "b": 9 / 11, "c": 0}
    assert EVALUATION.iou == {"a": 6 / 11, "b": 9 / 12, "c": 0}


def test_mean_iou_is_over_the_classes_that_are_present():
    assert EVALUATION.mean_iou == pytest.approx((6 / 11 + 9 / 12) / 2)


def test_the_largest_confusion_comes_first():
    assert EVALUATION.list_confusions() == [("a", "b", 0.2), ("a", "c", 0.1), ("b", "a", 0.1)]
