"""Probability metrics, costs, reason columns, drift and unreadable rows on tables."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import rulekb
from rulekb.language import parse

RISK = """
attribute debt: number
attribute home: one of own, rent
class good prior +1
class bad
rule indebted: if [debt > 5 ± 4] then bad +2 because "Too much debt"
rule tenant: if [home = rent] then bad +0.5
rule owner: if [home = own] [debt < 2] then good +1
"""
WARD = """match strict
attribute pulse: number
attribute oxygen: number
attribute points: total
class home
class ward
rule fast: if [pulse > 100] then points +1
always rule blue: if [oxygen < 85] then ward because "Oxygen is low"
rule ill: if [points >= 1] any of ([oxygen < 95] [pulse > 130]) then ward
otherwise home
"""
COVERS = """match flexible
attribute debt: number 0..10
attribute home: one of own, rent
class good
class bad
rule a: if [debt < 2] then good (t: 1)
rule b: if [debt < 3] [home = own] then good (t: 9)
rule c: if [debt > 8] then bad
rule d: if [debt > 7] [home = rent] then bad
"""


def parse_kb(text):
    return rulekb.KnowledgeBase(parse(text))


def make_loans(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    debt, home = rng.integers(0, 101, rows) / 10, rng.choice(["own", "rent"], rows)
    bad = rng.random(rows) < 1 / (1 + np.exp(4 - debt / 2 - (home == "rent")))
    return pd.DataFrame({"debt": debt, "home": home, "fate": np.where(bad, "bad", "good")})


def test_auc_and_log_loss_equal_scikit_learns_in_each_group():
    frame, kb = make_loans(), parse_kb(RISK)
    evaluation = kb.evaluate(frame, by="Home")
    for group_evaluation, rows in [
        (evaluation, frame),
        *((evaluation.groups[k], g) for k, g in frame.groupby("home")),
    ]:
        probabilities, bad = kb.classify(rows).probabilities[:, 1], rows.fate == "bad"
        assert group_evaluation.auc == pytest.approx(roc_auc_score(bad, probabilities.round(12)))
        assert group_evaluation.log_loss == pytest.approx(log_loss(bad, probabilities))
        assert (group_evaluation.total, group_evaluation.positive) == (len(rows), "bad")
    assert "IoU" not in repr(evaluation)
    assert evaluation.to_dict()["groups"]["own"]["mean_iou"] > 0


def test_calibration_and_thresholds_match_closed_form_values():
    kb = parse_kb(RISK + "cost 4 when bad is missed")
    table = {"debt": [9, 9, 9, 0], "home": ["own"] * 4, "fate": ["bad", "bad", "good", "bad"]}
    evaluation = kb.evaluate(table)
    high, low = 1 / (1 + np.exp(-1)), 1 / (1 + np.exp(2))
    np.testing.assert_allclose(
        evaluation.calibration, [(0.1, 0.2, 1, low, 1), (0.7, 0.8, 3, high, 2 / 3)]
    )
    costs = {line.cut_off: line.cost for line in evaluation.cut_offs}
    assert (costs[0.1], costs[0.2], costs[0.8]) == (1 / 4, 5 / 4, 12 / 4)
    assert (evaluation.decision_threshold, evaluation.cost) == (0.2, 5 / 4)
    assert [list(counts) for counts in evaluation.curve("bad")[1:]] == [[0, 2, 3], [0, 1, 1]]


def test_a_cost_changes_the_label_but_not_the_probabilities():
    without_cost, with_cost = (
        parse_kb(RISK + end).classify(make_loans()) for end in ("", "cost 4 when bad is missed")
    )
    np.testing.assert_array_equal(without_cost.probabilities, with_cost.probabilities)
    np.testing.assert_array_equal(with_cost.labels == "bad", without_cost.probabilities[:, 1] > 0.2)
    answer = parse_kb(RISK + "cost 4 when bad is missed").ask({"debt": 1, "home": "rent"})
    assert (
        answer.to_dict()["summary"]
        == "bad (37.8%), not good (62.2%), because missing bad costs more."
    )


def test_class_weights_become_costs_and_keep_the_probabilities_calibrated(tmp_path):
    frame, path = make_loans(1000), tmp_path / "k.db"
    weighted = rulekb.learn(frame, path, target="fate", class_weight={"bad": 5}, max_conditions=6)
    probabilities = (
        rulekb.learn(frame, target="fate", max_conditions=6).classify(frame).probabilities
    )
    np.testing.assert_array_equal(weighted.classify(frame).probabilities, probabilities)
    np.testing.assert_array_equal(
        weighted.classify(frame).labels == "bad", probabilities[:, 0] > 1 / 6
    )
    assert "cost 5 when bad is missed" in rulekb.open(path).refit(frame).text
    parse_kb(weighted.text.replace("cost 5", "cost 7")).save(path)
    assert "cost 7 when bad is missed" in rulekb.learn(frame, path).text
    assert "cost" not in rulekb.learn(frame, path, class_weight={"bad": 1}).text


def test_a_pass_mark_sets_the_exit_status(cli, tmp_path):
    (tmp_path / "k.rules").write_text(RISK)
    make_loans().to_csv(tmp_path / "t.csv")
    arguments = "evaluate", tmp_path / "k.rules", tmp_path / "t.csv", "--pass-mark"
    cli(*arguments, "50%", "--pass-mark", "log-loss=0.9")
    failed = cli(*arguments, "auc=0.99", "--json", status=1)
    assert "below the pass mark 0.99" in failed.stderr
    assert json.loads(failed.stdout)["auc"] < 0.99
    assert "auc" in cli(*arguments, "area=0.5", status=2).stderr


@pytest.mark.parametrize("text", [RISK, RISK + "cost 4 when bad is missed", COVERS])
def test_reason_columns_equal_the_reasons_of_the_explanations(text):
    kb, frame = parse_kb(text), make_loans(60)
    reason_frame = kb.classify(frame, reasons=3).reasons
    for row, texts in zip(frame.to_dict("records"), reason_frame.rows(), strict=True):
        reasons = [reason["text"] for reason in kb.ask(row).to_dict()["reasons"]]
        assert list(filter(None, texts)) == (reasons or ["the prior: no rule speaks for it"])


def test_reasons_through_overrides_and_otherwise(cli, tmp_path):
    (tmp_path / "k.rules").write_text(WARD)
    (tmp_path / "t.csv").write_text("pulse,oxygen\n140,80\n140,99\n70,99\n70,\n")
    cli(
        "classify",
        tmp_path / "k.rules",
        tmp_path / "t.csv",
        "-o",
        tmp_path / "o.csv",
        "--reasons",
        2,
    )
    rows = pd.read_csv(tmp_path / "o.csv", keep_default_na=False)
    assert rows.reason_1.tolist() == [
        "Oxygen is low",
        "points is at least 1 and either oxygen is under 95 or pulse is over 130",
        "otherwise: no rule matches",
        "",
    ]
    assert set(rows.reason_2) == {""}


def test_drifted_columns_are_named(tmp_path):
    rulekb.learn(make_loans(1000), tmp_path / "k.rules", target="fate")
    kb, new = rulekb.open(tmp_path / "k.rules"), make_loans(300, 1)
    assert [kb.classify(make_loans(n, seed)).drift for n in (1, 20, 300) for seed in (1, 2)] == [
        {}
    ] * 6
    assert list(kb.classify(new.assign(debt=new.debt * 2)).drift) == ["debt"]
    assert list(kb.classify(new.assign(debt=new.debt.where(new.index % 3 > 0))).drift) == ["debt"]
    (note,) = kb.classify_files(new[new.home == "rent"], tmp_path / "o.csv").notes
    assert note.startswith("'home' has drifted from training: it is")


def test_a_constant_date_is_profiled_exactly(tmp_path):
    (tmp_path / "k.rules").write_text(
        "attribute day: date class a class b rule r: if [day > 2020-01-01] then a +1"
    )
    table = {"day": ["2024-01-01"] * 40, "fate": ["a", "b"] * 20}
    assert "2024-01-01 100%" in rulekb.open(tmp_path / "k.rules").refit(table, target="fate").text


def test_unreadable_rows_can_be_set_aside(cli, tmp_path):
    (tmp_path / "k.rules").write_text(RISK)
    (tmp_path / "t.csv").write_text("debt,home\n9,own\n=lots,own\n1,5,rent\n0,own\n")
    arguments = "classify", tmp_path / "k.rules", tmp_path / "t.csv", "-o", tmp_path / "o.csv"
    cli(*arguments, status=1)
    assert (
        "Set aside 2 unreadable rows" in cli(*arguments, "--set-aside", tmp_path / "bad.csv").stderr
    )
    assert pd.read_csv(tmp_path / "o.csv").predicted.tolist() == ["bad", "good"]
    header, cell, line = csv.reader((tmp_path / "bad.csv").read_text().splitlines())
    assert (header, cell[:2], line[:2]) == (
        ["debt", "home", "problem"],
        ["'=lots", "own"],
        ["1", "5,rent"],
    )
    assert "row 2: '=lots' in 'debt' is not a number" in cell[2]
    assert "t.csv:4: the header has 2 cells" in line[2]
    cli(*arguments, "--set-aside", tmp_path / "o.csv", status=2)


def test_predictions_as_a_pandas_frame():
    frame = pd.DataFrame({"debt": [9, None], "home": ["own", None]}, index=["Ann", "Bo"])
    joined = frame.join(parse_kb(RISK).classify(frame, reasons=1).to_pandas())
    assert joined.loc["Ann", ["predicted", "reason_1"]].tolist() == ["bad", "Too much debt"]
    assert joined.probability_bad["Ann"] == pytest.approx(1 / (1 + np.exp(-1)))
    assert pd.isna(joined.predicted["Bo"])
