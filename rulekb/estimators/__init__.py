"""The boosting and AQ learners as scikit-learn classifiers. Requires the extra `sklearn`."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError('the estimators need scikit-learn: pip install "rulekb[sklearn]"')

from rulekb.estimators.classifiers import AQClassifier, RuleClassifier

__all__ = ["AQClassifier", "RuleClassifier"]
