"""Accuracy, calibration and cross-validation."""

import math

import numpy as np
import pytest

from rulekb import KnowledgeBase
from rulekb.errors import OptionError, RulekbError
from rulekb.evaluation.scoring import cross_validate
from rulekb.io.tables.examples import read_examples
from rulekb.language import parse
from rulekb.learners.examples import split_stratified_folds

TABLE = """height,soil type,sown,watered,fate
20,clay,2024-03-01,true,thrives
20,clay,2024-03-01,true,WILTS
20,sand,2024-04-01,false,wilts
not measured,sand,2024-04-01,false,
20,clay,2024-04-01,true,eaten
"""


def test_confusion_and_calibration_of_a_worked_example(plants, write_file, small_chunks):
    result = KnowledgeBase(plants).evaluate(write_file(TABLE), target="fate")
    assert result.classes == ("thrives", "wilts", "eaten")
    assert result.confusion.tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0]]
    high_confidence, low_confidence = (1 / (1 + math.exp(-margin)) for margin in (1.25, 0.75))
    assert result.calibration_error == pytest.approx(
        (abs(3 * high_confidence - 2) + low_confidence) / 4
    )
    assert "Skipped 1 row with no value in 'fate'." in result.notes


def test_a_target_with_none_of_the_classes_is_rejected(plants, write_file):
    with pytest.raises(RulekbError, match="'soil type' holds 'clay' and 'sand', but the classes"):
        KnowledgeBase(plants).evaluate(
            write_file(TABLE.replace("not measured", "")), target="soil type"
        )


def test_folds_are_stratified():
    target = np.repeat([0, 1, 2], [50, 10, 3])
    folds = split_stratified_folds(target, np.random.default_rng(1).permutation(len(target)), 5)
    counts = np.array([np.bincount(target[rows], minlength=3) for rows in folds])
    assert np.ptp(counts, axis=0).tolist() == [0, 0, 1]
    assert sorted(np.concatenate(folds)) == list(range(len(target)))


def test_no_row_is_classified_by_rules_trained_on_it():
    examples, _ = read_examples({"x": range(12), "y": list("aab" * 4)}, "y")

    def memorise_rows(training):
        """Predict b only for the training rows of class b, with the classes in reverse order."""
        b_values = ", ".join(f"{x:g}" for x in training.values[0, training.target == 1])
        declarations = 'rulebase "m"\nattribute x: number\nclass b\nclass a prior 1\n'
        return parse(f"{declarations}rule seen: if [x = {b_values}] then b +9")

    result = cross_validate(examples, memorise_rows, folds=4)
    assert result.confusion.tolist() == [[8, 0, 0], [4, 0, 0]]
    assert result.folds == (2 / 3,) * 4
    with pytest.raises(OptionError, match="`folds` must be from 2 to the 12 rows"):
        cross_validate(examples, memorise_rows, folds=13)
