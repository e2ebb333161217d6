"""Accuracy, size, calibration and learning time on tables, against LightGBM, EBM and RuleKit.

LightGBM has its defaults with `reg_lambda=1`, on one-hot columns. RuleKit, which needs Java, gets
the better of its C2 and correlation measures on each test table, which favours it. RuleKit and
rulekb are both timed from a frame in memory to the finished rules. The Explainable Boosting Machine
(EBM) has its defaults with four outer bags.
"""

import statistics
import warnings
from typing import NamedTuple

import lightgbm
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from rulekit.classification import RuleClassifier
from rulekit.params import Measures
from sklearn.metrics import roc_auc_score

import rulekb
from tests.benchmarks.harness import Result, measure_median_seconds, time_call

AUC_TABLES = "credit-g", "churn", "adult", "spambase"
SPEED_TABLE = "adult"
EXCLUDED_FROM_MEANS = "churn"  # It counts only towards the mean AUC.


class RuleKitScore(NamedTuple):
    accuracy: float
    condition_count: int
    seconds: float


class TableScores(NamedTuple):
    """The scores on one table that are aggregated over all. Accuracies and AUC are in percent."""

    accuracy: float
    lightgbm_accuracy: float
    rulekit_accuracy: float
    accuracy_at_rulekit_size: float
    calibration_error: float
    condition_count: int
    auc: float | None


def read_table(path):
    frame = pd.read_csv(path, na_values=["?", ""], keep_default_na=False, dtype={"class": str})
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))


def score_lightgbm(train, test):
    values = pd.get_dummies(pd.concat([train, test]).drop(columns="class")).to_numpy(float)
    model = lightgbm.LGBMClassifier(reg_lambda=1, verbose=-1)
    model.fit(values[: len(train)], train["class"])
    return 100 * (model.predict(values[len(train) :]) == test["class"]).mean()


def score_rulekit(train, test, measure):
    model = RuleClassifier(
        induction_measure=measure, pruning_measure=measure, voting_measure=measure
    )
    seconds = time_call(model.fit, train.drop(columns="class"), train["class"])
    is_correct = model.predict(test.drop(columns="class")) == test["class"]
    stats = model.model.stats
    condition_count = round(stats.rules_count * stats.conditions_per_rule)
    return RuleKitScore(100 * is_correct.mean(), condition_count, seconds)


def score_ebm(train, test):
    """Return the AUC in percent, and the learning time in seconds."""
    model = ExplainableBoostingClassifier(outer_bags=4)
    seconds = time_call(model.fit, train.drop(columns="class"), train["class"])
    probabilities = model.predict_proba(test.drop(columns="class"))[:, 1]
    return 100 * roc_auc_score(test["class"], probabilities), seconds


def measure_table(directory):
    """Return the `TableScores` of the table in `directory`, and its own results."""
    name = directory.name
    train, test = read_table(directory / "train.csv"), read_table(directory / "test.csv")

    def learn_rules(max_conditions=None):
        return rulekb.learn(train, target="class", max_conditions=max_conditions)

    def evaluate_rules(kb):
        return kb.evaluate(directory / "test.csv", target="class", closed_set=True)

    kb, seconds = learn_rules(), measure_median_seconds(learn_rules)
    rulekit = max(
        (score_rulekit(train, test, measure) for measure in (Measures.C2, Measures.Correlation)),
        key=lambda score: score.accuracy,
    )
    evaluation = evaluate_rules(kb)
    scores = TableScores(
        accuracy=100 * evaluation.accuracy,
        lightgbm_accuracy=score_lightgbm(train, test),
        rulekit_accuracy=rulekit.accuracy,
        accuracy_at_rulekit_size=100
        * evaluate_rules(learn_rules(rulekit.condition_count)).accuracy,
        calibration_error=evaluation.calibration_error,
        condition_count=kb.rulebase.condition_count,
        auc=100 * evaluation.auc if name in AUC_TABLES else None,
    )
    note = (
        f"{scores.condition_count} conditions in {seconds:.2f} s; "
        f"LightGBM {scores.lightgbm_accuracy:.1f}; "
        f"RuleKit {rulekit.accuracy:.1f} with {rulekit.condition_count} "
        f"in {rulekit.seconds:.1f} s, "
        f"and ours within that size {scores.accuracy_at_rulekit_size:.1f}"
    )
    results = [Result(name, scores.accuracy, "%", note=note)]
    if name in AUC_TABLES:
        ebm_auc, ebm_seconds = score_ebm(train, test)
        results.append(Result(f"{name}: AUC", scores.auc, "%", note=f"EBM {ebm_auc:.1f}"))
    if name == SPEED_TABLE:
        results += [
            Result(
                f"{name}: learning speed over {peer}'s",
                peer_seconds / seconds,
                "times",
                at_least=20,
            )
            for peer, peer_seconds in (("RuleKit", rulekit.seconds), ("EBM", ebm_seconds))
        ]
    return scores, results


def run(data_directory):
    scores_by_table = {}
    for path in sorted(data_directory.glob("tables/*/train.csv")):
        with warnings.catch_warnings(action="ignore"):
            scores_by_table[path.parent.name], results = measure_table(path.parent)
        yield from results
    included = [scores for name, scores in scores_by_table.items() if name != EXCLUDED_FROM_MEANS]

    def compute_mean(field):
        return statistics.mean(getattr(scores, field) for scores in included)

    note = f"LightGBM {compute_mean('lightgbm_accuracy'):.1f}"
    yield Result("mean accuracy", compute_mean("accuracy"), "%", at_least=91.6, note=note)
    yield Result(
        "mean accuracy at RuleKit's size",
        compute_mean("accuracy_at_rulekit_size"),
        "%",
        at_least=compute_mean("rulekit_accuracy"),
    )
    yield Result(
        "conditions in all", sum(scores.condition_count for scores in included), at_most=2150
    )
    mean_auc = statistics.mean(scores_by_table[name].auc for name in AUC_TABLES)
    yield Result("mean AUC", mean_auc, "%", at_least=88.7)
    yield Result("mean expected calibration error", compute_mean("calibration_error"), at_most=0.05)
