"""Locked rules survive relearning, and the learner fits around them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from rulekb.errors import OptionError, RulekbError
from rulekb.language import format_rulebase, parse
from rulekb.learners.tables import learn_table

EXPERT_RULES = """
rulebase "Loans"
match evidence
attribute Income: number
attribute housing: one of rent, tent, own
class yes
class no
class never
# An expert's word.
locked rule yes_1: if [Income > 50] then yes +2
rule guess: if [housing = rent] then no +1
"""


@pytest.fixture
def loans(build_examples, rng):
    income, housing = rng.integers(100, size=4000), rng.choice(["own", "rent", "boat"], 4000)
    probability = expit(2 * (income > 50) + 1.5 * (housing == "own") - 1.5)
    return build_examples(
        np.where(rng.random(4000) < probability, "yes", "no"), income=income, housing=housing
    )


def test_locked_rule_stays_and_its_evidence_is_not_learned_again(loans):
    keep = parse(EXPERT_RULES)
    rulebase = learn_table(loans, keep=keep).rulebase
    locked_rule, *new = rulebase.rules
    assert replace(locked_rule, stats=(), stamp=None) == keep.rules[0]
    assert locked_rule.get_statistic("coverage") == pytest.approx(0.49, abs=0.02)
    assert {s.attribute for rule in new for s in rule.selectors} == {"housing"}
    assert rulebase.class_names == ("yes", "no")
    assert parse(format_rulebase(rulebase)).rules == rulebase.rules


@pytest.mark.parametrize(
    "rule",
    [
        "locked rule yes_1: if [Income > 50] then yes -1",
        "locked disabled rule yes_1: if [Income > 50] then yes +2",
    ],
)
def test_learner_compensates_for_a_wrong_or_disabled_rule(loans, classify_examples, rule):
    keep = parse(EXPERT_RULES.replace("locked rule yes_1: if [Income > 50] then yes +2", rule))
    rulebase = learn_table(loans, keep=keep).rulebase
    renamed = replace(loans, attributes=rulebase.attributes)
    evidence = np.subtract(*classify_examples(rulebase, renamed).scores)
    is_high_income = loans.values[0] > 50
    assert rulebase.rules[0].conclusions == keep.rules[0].conclusions
    assert evidence[is_high_income].mean() - evidence[~is_high_income].mean() == pytest.approx(
        2, abs=0.3
    )


def test_values_and_classes_used_only_by_a_locked_rule_stay_declared(loans):
    keep = parse(EXPERT_RULES + "locked rule camper: if [housing = tent, own] then never +1")
    rulebase = learn_table(loans, keep=keep).rulebase
    assert rulebase.attributes[1].values == ("rent", "tent", "own", "boat")
    assert rulebase.class_names == ("yes", "no", "never")
    assert rulebase.rules[1].get_statistic("coverage") == pytest.approx(1 / 3, abs=0.03)


def test_locked_conditions_count_towards_max_conditions(loans):
    keep = parse(EXPERT_RULES.replace("rule guess", "locked rule guess"))
    for limit in (2, 3):
        assert learn_table(loans, keep=keep, max_conditions=limit).rulebase.condition_count == limit
    with pytest.raises(OptionError, match="locked rules alone have 2 conditions"):
        learn_table(loans, keep=keep, max_conditions=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXPERT_RULES.replace("Income", "incme"), "'incme'.*nearest is 'income'"),
        (
            EXPERT_RULES.replace("Income: number", "Income: one of low, high").replace(
                "> 50", "= high"
            ),
            "holds numbers, but the rules declare categories",
        ),
        (
            EXPERT_RULES.replace("evidence", "strict").replace(" +2", "").replace(" +1", ""),
            "belongs among covers",
        ),
    ],
    ids=["column", "kind", "cover"],
)
def test_incompatible_locked_rule_is_rejected(loans, text, message):
    with pytest.raises(RulekbError, match=message):
        learn_table(loans, keep=parse(text))
