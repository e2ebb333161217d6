"""The boosting and AQ learners as scikit-learn classifiers."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rulekb.engine.explanation import softmax
from rulekb.engine.rows import RowEngine
from rulekb.estimators.base import RuleEstimator
from rulekb.estimators.validation import get_feature_names
from rulekb.learners.aq.learner import DEFAULT_AQ_OPTIONS, learn_aq
from rulekb.learners.examples import apply_class_weights
from rulekb.learners.options import AQOptions
from rulekb.learners.tables import learn_table
from rulekb.model import RuleBase
from rulekb.model.pixels import Array
from rulekb.model.training import Examples, TrainingResult
from rulekb.prediction.inputs import parse_match


class RuleClassifier(RuleEstimator):
    """Weighted rules whose evidence adds up to class probabilities.

    Parameters
    ----------
    max_conditions : int, optional
        The maximum number of conditions in all rules; by default 50 for each class. Within this
        limit, the number is chosen by validation on held-out rows.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row of a class.
    crisp : bool, default False
        Whether to learn hard thresholds, without ramps.
    raises, lowers : dict, optional
        Monotonic constraints. Each maps a column name to a class that a larger value never makes
        less likely (`raises`) or more likely (`lowers`).
    random_state : int, RandomState or None, default 0
        Controls which rows are held out, and where the searches start.

    Attributes
    ----------
    rules_ : KnowledgeBase
        The learned rules. `rules_.training` has the validation result for each model size.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        max_conditions: int | None = None,
        *,
        class_weight: Any = None,
        crisp: bool = False,
        raises: Any = None,
        lowers: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.max_conditions = max_conditions
        self.class_weight = class_weight
        self.crisp = crisp
        self.raises = raises
        self.lowers = lowers
        self.random_state = random_state

    def predict_proba(self, X: Any) -> Array:
        """Return the class probabilities for `X`, of shape (rows, classes)."""
        return softmax(self._classify_rows(X).scores).T

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the permutation importance on held-out rows."""
        check_is_fitted(self)
        importances = self.rules_.training.importance if self.rules_.training else {}
        return np.array([importances.get(name, 0.0) for name in get_feature_names(self)])

    def _learn_rules(self, examples: Examples, seed: int) -> TrainingResult:
        examples = apply_class_weights(examples, self._resolve_class_weights())
        return learn_table(
            examples,
            max_conditions=self.max_conditions,
            seed=seed,
            crisp=self.crisp,
            raises=self.raises,
            lowers=self.lowers,
        )

    def _resolve_class_weights(self) -> Any:
        """Return `class_weight` by class name.

        It may have extra labels if it covers every class, because a fold may lack a class.
        """
        if not isinstance(self.class_weight, Mapping):
            return self.class_weight
        labels = self.classes_.tolist()
        extra_labels = [label for label in self.class_weight if label not in labels]
        if extra_labels and any(label not in self.class_weight for label in labels):
            raise ValueError(f"class_weight names {extra_labels[0]!r}, which is not a class of y")
        pairs = zip(map(str, self.classes_), labels, strict=True)
        return {name: self.class_weight.get(label, 1) for name, label in pairs}


class AQClassifier(RuleEstimator):
    """A cover of unweighted rules for each class. It gives degrees of match, not probabilities.

    Parameters
    ----------
    max_conditions : int, optional
        The maximum number of conditions in all rules. The lightest rules are dropped to meet it.
    match : "flexible" or "strict", default "flexible"
        How a row is matched against the covers.
    maxstar, lef, trim, ambiguous, min_t, min_u, truncate, noise, events
        AQ's hyperparameters, as for `rulekb learn --method aq`.
    random_state : int, RandomState or None, default 0
        Controls the order of the seed examples.

    Attributes
    ----------
    rules_ : KnowledgeBase
        The learned rules.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        max_conditions: int | None = None,
        *,
        match: str = "flexible",
        maxstar: int = DEFAULT_AQ_OPTIONS.maxstar,
        lef: str = DEFAULT_AQ_OPTIONS.lef,
        trim: str = DEFAULT_AQ_OPTIONS.trim,
        ambiguous: str = DEFAULT_AQ_OPTIONS.ambiguous,
        min_t: float = DEFAULT_AQ_OPTIONS.min_t,
        min_u: float = DEFAULT_AQ_OPTIONS.min_u,
        truncate: float = DEFAULT_AQ_OPTIONS.truncate,
        noise: float | None = DEFAULT_AQ_OPTIONS.noise,
        events: int | None = DEFAULT_AQ_OPTIONS.events,
        random_state: Any = 0,
    ) -> None:
        self.max_conditions = max_conditions
        self.match = match
        self.maxstar = maxstar
        self.lef = lef
        self.trim = trim
        self.ambiguous = ambiguous
        self.min_t = min_t
        self.min_u = min_u
        self.truncate = truncate
        self.noise = noise
        self.events = events
        self.random_state = random_state

    def _learn_rules(self, examples: Examples, seed: int) -> TrainingResult:
        options = AQOptions(**{f.name: getattr(self, f.name) for f in fields(AQOptions)})
        return learn_aq(examples, options, max_conditions=self.max_conditions, seed=seed)

    def _create_engine(self, rulebase: RuleBase) -> RowEngine:
        return RowEngine(rulebase, parse_match(self.match), closed_set=True)
