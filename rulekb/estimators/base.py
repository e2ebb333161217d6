"""The base class of the estimators, which converts `X` and `y` to and from rulekb's types."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import (
    assert_all_finite,
    check_consistent_length,
    check_random_state,
    check_scalar,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from rulekb.api.knowledge_base import KnowledgeBase
from rulekb.api.results import DisplayableExplanation
from rulekb.engine.rows import Decisions, RowEngine
from rulekb.errors import RulekbError
from rulekb.estimators.validation import (
    get_feature_names,
    name_columns,
    validate_features,
    validate_sample_weight,
)
from rulekb.evaluation.scoring import TrainingReport
from rulekb.io.tables.encoder import encode_table
from rulekb.io.tables.inference import infer_attributes
from rulekb.io.tables.names import quote_names
from rulekb.learners.examples import get_sample_weights, select_examples
from rulekb.limits import MAX_CLASSES
from rulekb.model import Attribute, RuleBase
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.model.pixels import Array
from rulekb.model.training import Examples, TrainingResult

_MAX_REPEATED_ROWS = 200_000


class RuleEstimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose model is a rule base. It always predicts a class, never unknown."""

    max_conditions: int | None
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn rules from `X`, an array or a frame with any column types, and labels `y`."""
        if self.max_conditions is not None:
            check_scalar(self.max_conditions, "max_conditions", Integral, min_val=1)
        with _raise_as_value_error():
            examples, notes = self._build_examples(X, y, sample_weight)
            result = self._learn_rules(examples, self._choose_seed())
            training = TrainingReport.from_result(result, (*notes, *result.messages))
            self._engine = self._create_engine(result.rulebase)
            self.rules_ = KnowledgeBase(result.rulebase, training=training)
        return self

    def predict(self, X: Any) -> Array:
        """Return the class of each row of `X`."""
        class_indices = self._classify_rows(X).best
        return np.asarray(self.classes_[class_indices])

    def decision_function(self, X: Any) -> Array:
        """Return the scores, (rows, classes); for two classes, the second's minus the first's."""
        decisions = self._classify_rows(X)
        scores = decisions.scores.T.astype(np.float64)
        # scikit-learn requires the class that won a tie to have the highest score too.
        is_tied = (scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1
        scores[is_tied, decisions.best[is_tied]] += 1e-9
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def explain(self, X: Any, row: int = 0, why_not: Any = None) -> DisplayableExplanation:
        """Explain the class of `X` at the index `row`, and why it is not `why_not`."""
        check_is_fitted(self)
        features = validate_features(self, X, reset=False)
        table = features if isinstance(features, dict) else name_columns(self, features.T)
        row_numbers = range(1, len(next(iter(table.values()))) + 1)
        with _raise_as_value_error():
            return self.rules_.explain(
                table,
                row=row_numbers[row],
                why_not=None if why_not is None else str(why_not),
                match=self._engine.match,
                closed_set=True,
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rules_")

    def _learn_rules(self, examples: Examples, seed: int) -> TrainingResult:
        raise NotImplementedError

    def _create_engine(self, rulebase: RuleBase) -> RowEngine:
        return RowEngine(rulebase, closed_set=True)

    def _choose_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _build_examples(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Examples, tuple[str, ...]]:
        """Return the training examples, and notes on how the columns were read."""
        features = validate_features(self, X, reset=True)
        notes: tuple[str, ...] = ()
        if isinstance(features, dict):
            attributes, values, notes = infer_attributes(features)
            if len(attributes) < len(features):
                warnings.warn(" ".join(notes), stacklevel=3)
        else:
            attributes = tuple(map(Attribute, get_feature_names(self)))
            values = np.ascontiguousarray(features.T)
        target = self._encode_target(y)
        check_consistent_length(values.T, target)
        classes = tuple(map(str, self.classes_))
        weights = validate_sample_weight(sample_weight, len(target))
        return _expand_weights(Examples(attributes, values, classes, target, weights)), notes

    def _encode_target(self, y: Any) -> Array:
        """Set `classes_`, and return the index in it of each label in `y`."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, target = np.unique(y, return_inverse=True)
        if not 2 <= (count := len(self.classes_)) <= MAX_CLASSES:
            raise ValueError(f"y has {count} class(es), and learning needs 2 to {MAX_CLASSES}")
        return np.asarray(target)

    def _classify_rows(self, X: Any) -> Decisions:
        check_is_fitted(self)
        features, attributes = validate_features(self, X, reset=False), self._engine.attributes
        if not isinstance(features, dict) and not any(a.is_categorical for a in attributes):
            names = get_feature_names(self)
            return self._engine.classify(features.T[[names.index(a.name) for a in attributes]])
        table = features if isinstance(features, dict) else name_columns(self, features.T)
        with _raise_as_value_error():
            values = encode_table(table, attributes)
        unseen = [
            attribute.name
            for attribute, codes in zip(attributes, values, strict=True)
            if attribute.is_categorical and UNSEEN_CODE in codes
        ]
        if unseen:
            message = f"{quote_names(unseen)}: some rows have a category never seen in training"
            warnings.warn(f"{message}, so their class may be unreliable", stacklevel=3)
        return self._engine.classify(values)


@contextmanager
def _raise_as_value_error() -> Iterator[None]:
    """Users of scikit-learn expect invalid input to raise `ValueError`."""
    try:
        yield
    except RulekbError as error:
        raise ValueError(str(error)) from error


def _expand_weights(examples: Examples) -> Examples:
    """Replace integer weights by repeated rows, in an order that depends only on their values.

    scikit-learn requires a weight of 2 and a duplicated row to give the same model.
    """
    weights = get_sample_weights(examples)
    if weights.sum() > _MAX_REPEATED_ROWS or (weights % 1).any():
        return examples
    order = np.lexsort((*examples.values, examples.target))
    rows = np.repeat(order, weights[order].astype(np.intp))
    return replace(select_examples(examples, rows), weights=None)
