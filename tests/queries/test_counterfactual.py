"""The search for the smallest change that gives another class."""

import itertools
import json

import numpy as np
import pytest

import rulekb
from rulekb.engine.rows import RowEngine
from rulekb.language import parse

LOAN_RULES = [
    "if [age < 25] then yes +1",
    "if [amount > 9000] then yes +1",
    "if [amount < 2000] then yes +1",
    "if [months <= 12] then yes +1",
    "if [months <= 24] [savings >= 500] then yes +1",
]
APPLICANT = {"age": 26, "amount": 8000, "months": 36, "savings": 0}


def build_kb(attribute_types, rules, header="class no prior 0.5\nclass yes"):
    declarations = "".join(f"attribute {name}: {kind}\n" for name, kind in attribute_types.items())
    body = "".join(f"rule r{index}: {rule}\n" for index, rule in enumerate(rules))
    return rulekb.KnowledgeBase(parse(f'rulebase "t"\n{header}\n{declarations}{body}'))


def test_threshold_is_passed_by_one_round_step(kb, pump):
    solution = kb.counterfactual(pump)
    assert solution.changes == (("heat", 60, 80.6),)
    assert (solution.after.label, solution.proven) == ("repair", True)


def test_target_class_may_need_several_changes(kb, pump):
    solution = kb.counterfactual(pump, to="Scrap")
    new_values = {change.attribute: change.after for change in solution.changes}
    assert new_values == {"heat": 80.6, "seal": "cracked", "serviced": "2019-12-31"}
    assert kb.ask(pump | new_values).label == "scrap"


def test_target_that_is_current_unreachable_or_undeclared(kb, pump):
    assert kb.counterfactual(pump, to="fine").changes == ()
    assert kb.counterfactual(pump, fixed=["heat"]) is None
    with pytest.raises(rulekb.RulekbError, match="no class 'scarp'; the nearest is 'scrap'"):
        kb.counterfactual(pump, to="scarp")


def test_narrow_interval_between_thresholds_is_found():
    kb = build_kb({"x": "number"}, ["if [x > 1] [x < 2] then yes +1"])
    assert kb.counterfactual({"x": 5}).changes == (("x", 5, 1.5),)


def test_values_stay_within_the_declared_range():
    kb = build_kb({"x": "0..9"}, ["if [x >= 0] then no +1"], "class no\nclass yes prior 0.5")
    assert kb.counterfactual({"x": 5}) is None


def test_flexible_matching_stops_where_the_other_class_is_nearer():
    rules = ["if [x <= 10] then low", "if [x >= 41] then high"]
    kb = build_kb({"x": "0..54"}, rules, "match flexible\nclass low\nclass high")
    assert kb.counterfactual({"x": 3}).changes == (("x", 3, 26),)


@pytest.mark.parametrize("seed", range(25))
def test_search_equals_brute_force(seed):
    rng, names = np.random.default_rng(seed), "abcd"

    def generate_rule():
        selectors = " ".join(
            f"[{name} {rng.choice(['<', '>=', '=', '<>'])} {rng.integers(1, 5)}]"
            for name in rng.choice(list(names), rng.integers(1, 4), replace=False)
        )
        return f"if {selectors} then {rng.choice(['no', 'yes'])} +{rng.integers(1, 9) / 4}"

    kb = build_kb(dict.fromkeys(names, "0..5"), [generate_rule() for _ in range(10)])
    engine = RowEngine(kb.rulebase)
    start = rng.integers(0, 6, len(engine.attributes))
    grid = np.array(list(itertools.product(range(6), repeat=len(start))))
    offsets = grid[engine.classify(grid.T).index != engine.classify(start[:, None]).index] - start
    expected_size = min(((np.count_nonzero(o), abs(o).sum()) for o in offsets), default=None)
    solution = kb.counterfactual(
        {
            attribute.name: int(value)
            for attribute, value in zip(engine.attributes, start, strict=True)
        }
    )
    changes = solution and solution.changes
    size = changes and (len(changes), sum(abs(new - old) for _, old, new in changes))
    assert size == expected_size


def test_beam_search_reaches_a_rule_with_many_conditions(monkeypatch):
    monkeypatch.setattr("rulekb.queries.counterfactual._SELECTOR_TESTS_PER_ROUND", 1)
    names = [f"x{index}" for index in range(16)]
    weak_rules = [f"if [{name} > {n}] then yes +0.001" for name in names[:10] for n in (1, 2, 3)]
    long_rule = "if " + " ".join(f"[{name} > 5]" for name in names[10:]) + " then yes +1"
    kb = build_kb(dict.fromkeys(names, "number"), [*weak_rules, long_rule])
    solution = kb.counterfactual(dict.fromkeys(names, 0))
    assert solution.changes == tuple((name, 0, 6) for name in names[10:])
    assert not solution.proven
    assert "The smallest change found" in repr(solution)


def test_command_prints_the_changes_or_that_there_are_none(cli, rules_file, table_file):
    command = ("ask", rules_file, "--from", table_file, "--row", 3)
    solution = json.loads(cli(*command, "--counterfactual", "--json").stdout)
    assert solution["changes"] == [{"attribute": "heat", "before": 90, "after": 80.5}]
    output = cli(*command, "--to", "scrap", "--fixed", "seal").stdout
    assert "No change was found that gives scrap" in output


def test_declared_mutability_is_obeyed():
    mutability = {"age": "only rises", "amount": "only falls", "months": "", "savings": "fixed"}
    kb = build_kb({name: f"number {limit}" for name, limit in mutability.items()}, LOAN_RULES)
    solution = kb.counterfactual(APPLICANT)
    assert {option.changes for option in (solution, *solution.alternatives)} == {
        (("amount", 8000, 1999),),
        (("months", 36, 12),),
    }
    assert kb.ask({"age": 26, "amount": 8000, "months": 20}).could_change == ("savings",)


def test_alternatives_change_other_attributes_than_earlier_solutions():
    solution = build_kb(dict.fromkeys(APPLICANT, "number"), LOAN_RULES).counterfactual(APPLICANT)
    changed = [option.changes[0].attribute for option in (solution, *solution.alternatives)]
    assert changed == ["age", "amount", "months"]
    assert "Or instead\namount from 8000 to 9001\nmonths from 36 to 12" in repr(solution)
    assert len(solution.to_dict()["alternatives"]) == 2


def test_value_on_a_ramp_changes_only_as_far_as_needed():
    kb = build_kb({"income": "number"}, ["if [income > 30000 ± 20000] then yes +1.3"])
    # The degree must exceed 0.5 / 1.3, which it does at 25,385.
    assert kb.counterfactual({"income": 12345}).changes == (("income", 12345, 26000),)


def test_inputs_of_formulas_and_totals_are_changed():
    header = "class no\nclass yes\notherwise no\nattribute bmi = weight / height ^ 2"
    attributes = {"weight": "number", "height": "number fixed", "pulse": "number", "fit": "total"}
    rules = ["if [bmi < 25] then fit +1", "if [pulse < 80] then fit +1", "if [fit = 2] then yes"]
    kb = build_kb(attributes, rules, header)
    solution = kb.counterfactual({"weight": 95, "height": 1.8, "pulse": 90})
    assert solution.changes == (("weight", 95, 80), ("pulse", 90, 79))
