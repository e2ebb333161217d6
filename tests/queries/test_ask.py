"""Queries about one case: `ask` and what-if."""

import json
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import rulekb


def test_scores_are_the_prior_plus_the_weights_of_fired_rules(kb, pump):
    answer = kb.ask(pump)
    assert (answer.label, answer.not_given) == ("fine", ())
    assert answer.scores == {"fine": 1, "repair": 0.75, "scrap": -2}


@pytest.mark.parametrize(
    "case",
    [
        {"HEAT": "80,75", "run_hours": "6 000", "Seal": " Cracked", "serviced": "31 Dec 2019"},
        {
            "heat": np.float32(81),
            "run hours": np.int64(6000),
            "seal": "cracked",
            "serviced": date(2019, 1, 1),
        },
        pd.Series(
            {
                "heat": 81,
                "run hours": 6e3,
                "seal": "cracked",
                "serviced": pd.Timestamp(2019, 1, 1),
                "tag": 7,
            }
        ),
    ],
)
def test_values_are_parsed_from_any_supported_format(kb, case):
    assert kb.ask(case).scores == {"fine": 1, "repair": 2.25, "scrap": 3}


def test_omitted_values_are_missing_as_in_a_table(kb):
    answer = kb.ask({"seal": "worn"})
    row = {"seal": "worn", "heat": None, "run hours": None, "serviced": None}
    assert list(answer.scores.values()) == kb.classify([row]).scores[0].tolist()
    assert answer.not_given == ("heat", "run hours", "serviced")
    assert answer.could_change == ("heat",)
    assert "One value alone could change the label: heat." in repr(answer)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"haet": 90}, "no attribute 'haet'; the nearest is 'heat'"),
        ({"heat": "warm"}, "'warm' for 'heat' is not a number"),
        ({"run hours": "6,000"}, "'6,000' for 'run hours' is ambiguous"),
        ({"serviced": "01/02/2020"}, "'01/02/2020' for 'serviced' is ambiguous"),
        ({"heat": 1, "Heat": 2}, "'heat' is given twice"),
    ],
)
def test_invalid_names_and_values_are_reported(kb, case, message):
    with pytest.raises(rulekb.RulekbError, match=message):
        kb.ask(case)


def test_what_if_reports_changed_values_scores_and_rules(kb, pump):
    what_if = kb.what_if(pump, {"heat": 81, "seal": "?", "colour": "red"})
    assert (what_if.before.label, what_if.after.label) == ("fine", "repair")
    assert what_if.moved == {"fine": 0, "repair": 0.75, "scrap": 0}
    assert what_if.changes == (("heat", 60, 81), ("seal", "worn", None), ("colour", None, "red"))
    line_starts = [line.split()[:3] for line in repr(what_if).splitlines()]
    assert ["hot", "now", "fires"] in line_starts
    assert ["tired", "had", "fired"] in line_starts


def test_command_takes_values_from_arguments_or_a_row(cli, rules_file, table_file):
    answer = json.loads(cli("ask", rules_file, "heat=90", "run hours=1", "--json").stdout)
    assert (answer["label"], answer["not_given"]) == ("repair", ["seal", "serviced"])
    command = ("ask", rules_file, "--from", table_file, "--row", 4)
    what_if = json.loads(cli(*command, "SEAL=new", "--what-if", "heat=20", "--json").stdout)
    assert (what_if["before"]["label"], what_if["after"]["label"]) == ("repair", "fine")
    assert "[red]" in cli(*command, "--what-if", "seal=[red]").stdout


@pytest.mark.parametrize(
    "arguments",
    [["heat"], ["--row", "1"], ["--fixed", "heat"], ["--what-if", "heat=1", "--counterfactual"]],
)
def test_invalid_arguments_are_usage_errors(cli, rules_file, arguments):
    assert "Error:" in cli("ask", rules_file, *arguments, status=2).stderr


CHAINED_RULES = """\
attribute size: number 0..100 attribute liquid: number 0..100 attribute plastic: number 0..100
attribute shape: one of round, flat attribute index = liquid - plastic
attribute fines: one of clay, silt default silt
class CL class ML class G
rule sticky: if [index > 7] then fines = clay
rule cl: if [size < 10] [fines = clay] then CL
rule ml: if [size < 10] [fines = silt] then ML
rule g: if [size >= 10] [shape = round] then G
"""


@pytest.fixture
def chained_kb(tmp_path):
    (file := tmp_path / "chained.rules").write_text(CHAINED_RULES)
    return rulekb.open(file)


def test_an_unknown_label_names_the_inputs_that_settle_it(chained_kb):
    assert "Needed to settle the label: liquid and plastic." in repr(chained_kb.ask({"size": 5}))
    assert chained_kb.ask({"size": 50}).to_dict()["needed"] == ["shape"]
    assert chained_kb.ask({"size": 50, "shape": "round"}).needed == ()


def test_rules_are_selected_through_formulas_and_assignments(chained_kb, cli, tmp_path):
    listing = cli("rules", tmp_path / "chained.rules", "--attribute", "plastic").stdout
    assert re.findall(r"rule (\w+):", listing) == ["sticky", "cl", "ml"]


def test_a_what_if_reports_a_change_to_0(chained_kb):
    assert chained_kb.what_if({"size": 50}, {"size": 0}).changes == (("size", 50, 0),)
