import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import rulekb
from rulekb.estimators import AQClassifier, RuleClassifier

for_each_estimator = pytest.mark.parametrize("estimator_class", [RuleClassifier, AQClassifier])


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.integers(10, 30, 300) * 1000.0,
            "housing": rng.choice(["own", "rent", "free"], 300),
            "since": pd.to_datetime("2020-01-01") + pd.to_timedelta(rng.integers(9, size=300), "D"),
        }
    )
    X.loc[::17, "income"] = np.nan
    return X, np.where((X.income > 20_000) | (X.housing == "own"), "approve", "decline")


@for_each_estimator
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_conformance_suite(estimator_class):
    check_estimator(estimator_class())


@for_each_estimator
def test_a_grid_search_over_a_pipeline(estimator_class):
    X, y = load_iris(return_X_y=True)
    grid = {f"{estimator_class.__name__.lower()}__max_conditions": [1, 30]}
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator_class()), grid, cv=3).fit(X, y)
    assert list(search.best_params_.values()) == [30]
    assert search.best_score_ > 0.9


@for_each_estimator
def test_frames_keep_their_column_types_and_bind_by_name(estimator_class, loans):
    X, y = loans
    model = estimator_class().fit(X, y)
    assert "housing = own" in model.rules_.text or "housing <> own" in model.rules_.text
    assert (model.predict(X[["since", "housing", "income"]].assign(extra=1)) == y).all()
    assert (model.predict(pl.DataFrame({name: X[name].tolist() for name in X})) == y).all()
    with pytest.raises(ValueError, match="housing"):
        model.predict(X.drop(columns="housing"))


@for_each_estimator
def test_an_array_with_text(estimator_class, loans):
    cells, y = loans[0][["income", "housing"]].to_numpy(), loans[1]
    assert (estimator_class().fit(cells, y).predict(cells) == y).all()


@for_each_estimator
def test_saved_and_pickled_rules_give_the_same_labels(estimator_class, loans, tmp_path):
    X, y = loans
    model = estimator_class(max_conditions=3).fit(X, y)
    model.rules_.save(tmp_path / "loans.db")
    labels = rulekb.open(tmp_path / "loans.db").classify(X, closed_set=True).labels
    assert (labels == model.predict(X)).all()
    assert (labels == pickle.loads(pickle.dumps(model)).predict(X)).all()


def test_an_explanation_adds_up_to_the_prediction():
    X, y = load_iris(return_X_y=True)
    model = RuleClassifier().fit(X, y * 10)
    for row in (0, 70, -1):
        explanation = model.explain(X, row, why_not=10)
        assert explanation.label == str(model.predict(X)[row])
        assert list(explanation.probabilities.values()) == pytest.approx(
            model.predict_proba(X)[row]
        )
    assert "<pre" in explanation._repr_html_()
    assert model.rules_.rules()[0].name in model.rules_._repr_html_()
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[2:].sum() > 0.6


def test_an_identifier_is_excluded_with_a_warning(loans):
    X, y = loans
    with pytest.warns(UserWarning, match="customer"):
        model = RuleClassifier().fit(X.assign(customer=[f"c{i}" for i in range(300)]), y)
    assert model.feature_importances_[-1] == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RuleClassifier(max_conditions=0), "max_conditions"),
        (RuleClassifier(class_weight={"aprove": 2}), "aprove"),
        (RuleClassifier(class_weight="even"), "balanced"),
        (AQClassifier(trim="some"), "trim"),
        (AQClassifier(match="evidence"), "needs weights"),
    ],
)
def test_a_bad_parameter_is_a_value_error(loans, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*loans)
    assert not hasattr(model, "rules_")


def test_the_example_in_the_manual(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(page.split("## scikit-learn")[1].split("```python")[1].split("```")[0], {})
    assert "proline" in capsys.readouterr().out
    assert rulekb.open("wine.db").classes == ("0", "1", "2")
