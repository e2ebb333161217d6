"""Derived attributes, groups, overrides and three-valued logic."""

import math

import numpy as np
import pytest

import rulekb
from rulekb.engine.rows import RowEngine
from rulekb.language import parse
from tests.engine.policies import (
    DOMAINS,
    encode_rows,
    evaluate_reference,
    generate_policy,
    generate_rows,
)

FLOOD_RULES = """
attribute height: number 0..9 required
attribute rain: number
attribute hours: number
attribute wind: number
attribute tide: one of neap, spring
attribute breach: one of yes, no
attribute rate = rain / hours
attribute storm: one of yes, no default no
attribute points: total
class calm class watch class leave
rule gale: if any of ([wind > 60] [rate > 20]) then storm = yes
rule stormy: if [storm = yes] then points +1
rule high: if [height > 3] then points +2
rule springs: if [tide = spring] then points +1
always rule broken: if [breach = yes] then leave because "The dyke is broken"
rule worst: if [points >= 3] then leave
rule bad: if [points = 2] then watch
otherwise calm
"""
CALM_CASE = {"height": 1, "rain": 10, "hours": 2, "wind": 5, "tide": "neap", "breach": "no"}


def build_kb(text):
    return rulekb.KnowledgeBase(parse(text))


def get_label(text, case, **options):
    """Return the label of `case`, after checking that `ask` and `classify` agree."""
    kb = build_kb(text)
    answer, table = kb.ask(case, **options), {name: [v, v] for name, v in case.items()}
    assert kb.classify(table | {"id": [1, 2]}, **options).labels[0] == answer.label
    return answer.label


@pytest.mark.parametrize(
    ("changes", "expected", "deciding_input"),
    [
        ({}, "calm", ""),
        ({"height": 4}, "watch", ""),
        ({"height": 4, "rain": 50}, "leave", ""),
        ({"tide": None}, "calm", ""),
        ({"tide": None, "wind": 70}, None, "tide"),
        ({"hours": None, "wind": 70, "height": 4}, "leave", ""),
        ({"hours": None, "height": 4}, None, "hours"),
        ({"hours": 0, "height": 4}, None, "rate"),
        ({"breach": None}, None, "breach"),
        ({"breach": None, "height": 4, "tide": "spring"}, "leave", ""),
        ({"breach": "yess"}, None, "breach"),
        ({"tide": "king"}, "calm", ""),
        ({"height": None}, None, "height"),
        ({"height": 12}, None, "height"),
        ({"height": None, "breach": "yes"}, "leave", ""),
    ],
)
def test_a_label_is_unknown_only_where_a_reported_input_could_change_it(
    changes, expected, deciding_input
):
    assert get_label(FLOOD_RULES, CALM_CASE | changes) == expected
    answer = build_kb(FLOOD_RULES).ask(CALM_CASE | changes).to_dict()
    assert (answer["unknown"] or {"inputs": []})["inputs"] == deciding_input.split()
    assert deciding_input in answer["summary"]


BAND_RULES = """
attribute heat: number attribute base: number attribute score: total class low class high
rule cold: if [heat < 35] then score +2
rule warm: if [heat = 38..39] then score +1
rule hot: if [heat > 39] then score +2
rule frail: if [base = 1] then score +1
rule ill: if [base = 2] then score +3
"""


def test_the_bands_of_one_missing_input_do_not_add_up():
    rules = BAND_RULES + "rule r: if [score >= 4] then high otherwise low"
    assert get_label(rules, {"heat": None, "base": 1}) == "low"
    assert build_kb(rules).ask({"base": 1}).chain["score"].span == (1, 3)
    assert get_label(rules, {"heat": None, "base": 2}) is None


def test_undecided_rules_that_cover_every_value_give_their_class():
    rules = (
        BAND_RULES
        + "rule r: if [score = 3] then low rule s: if [score > 3] then low otherwise high"
    )
    assert get_label(rules, {"heat": None, "base": 2}) == "low"


def test_many_missing_inputs_cannot_change_a_decided_total():
    names = [f"x{k}" for k in range(40)]
    rules = "".join(f"attribute {x}: number rule {x}: if [{x} > 0] then n +1\n" for x in names)
    rules += "attribute n: total class few class many rule r: if [n > 1] then many otherwise few"
    all_missing = dict.fromkeys(names)
    assert get_label(rules, all_missing | {"x3": 1, "x7": 1}) == "many"
    assert get_label(rules, all_missing | {"x3": 1}) is None


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x * 100 / 100 / 100 * 100", 7),
        ("0.07 * 100", 7),
        ("-x ^ 2 + 2 ^ -1", -48.5),
        ("min(x, 3, 5) + max(x, 8) + abs(-1)", 12),
        ("round(x / 2) + round(-0.5) + round(1.005, 2)", 4.01),
        ("sqrt(x + 2) + log(1)", 3),
        ("days(2024-02-27, 2024-03-01)", 3),
        *((undefined, None) for undefined in ("x / 0", "sqrt(-x)", "log(x - 7)", "(-x) ^ 0.5")),
        *((missing, None) for missing in ("y ^ 0", "max(x, y)", "1 / 10 ^ 999")),
    ],
)
def test_formulas(formula, expected):
    rules = f"""attribute x: number attribute y: number attribute f = {formula}
        class a rule r: if [f > 0] [x > 0] then a"""
    assert build_kb(rules).ask({"x": 7}).chain["f"].value == expected


def test_a_total_is_an_exact_decimal_sum():
    rules = """attribute x: number attribute n: total class a rule c: if [n = 0.3] then a
        rule r: if [x > 0] then n +0.1 rule s: if [x > 0] then n +0.2"""
    assert get_label(rules, {"x": 1}) == "a"


def test_an_always_rule_sets_the_label_and_keeps_the_probabilities():
    kb = build_kb("""attribute x: number class a class b
        rule r: if [x > 0] then a +3 always rule veto: if [x > 9] then b""")
    result = kb.classify({"x": [5, 10]})
    assert result.labels.tolist() == ["a", "b"]
    assert result.confidence.tolist() == pytest.approx([1 / (1 + math.exp(-3)), 1])
    expected = pytest.approx([1 / (1 + math.exp(-3)), 1 / (1 + math.exp(3))], abs=1e-4)
    assert result.probabilities[1].tolist() == expected
    answer = kb.ask({"x": 10}).to_dict()
    assert list(answer["probabilities"].values()) == expected
    assert answer["summary"] == "b, because of x."
    assert [reason["rule"] for reason in answer["reasons"]] == ["veto"]


def test_the_explanation_goes_down_to_the_inputs():
    answer = build_kb(FLOOD_RULES).ask(CALM_CASE | {"height": 4, "rain": 50})
    text = " ".join(str(answer).split())
    assert "points is 3: +1 as storm is yes (stormy); +2 as height is 4 (high)." in text
    assert "storm is yes, as rate is 25 (gale)." in text
    assert "rate is 25: rain / hours, where rain is 50 and hours is 2." in text
    assert "%)" not in text
    derived = answer.to_dict()["derived"]
    assert derived["rate"]["operands"] == {"rain": 50, "hours": 2}
    assert [s["holds"] for s in derived["storm"]["rules"][0]["groups"][0]["selectors"]] == [0, 1]


def test_queries_evaluate_derived_attributes():
    kb, case = build_kb(FLOOD_RULES), CALM_CASE | {"height": 4}
    assert kb.what_if(case, {"hours": 0.25}).after.label == "leave"
    assert kb.ask({k: v for k, v in case.items() if k != "tide"}).could_change == ("tide",)
    with pytest.raises(rulekb.RulekbError, match="derive 'rate'; give the inputs"):
        kb.what_if(case, {"rate": 30})
    table = {name: [value, value] for name, value in case.items()} | {"rain": [10, 50]}
    assert kb.find(table, "gale").rows.tolist() == [2]
    assert kb.find(table, "gale", decided=True).rows.tolist() == [2]


def test_a_what_if_shows_derived_dates_and_undecided_totals():
    kb = build_kb("""attribute start: date attribute x: number attribute due: date = start + 30
        attribute points: total class a class b otherwise b rule p: if [x > 1] then points +2
        rule r: if [points > 1] [due > 2024-01-01] then a""")
    what_if = kb.what_if({"start": "2024-01-01", "x": 5}, {"start": "2024-03-01", "x": None})
    lines = [" ".join(line.split()) for line in repr(what_if).splitlines()]
    assert {"so due 2024-01-31 2024-03-31", "so points 2 0 to 2"} <= set(lines)


def test_a_what_if_counts_a_required_input_as_tested():
    kb = build_kb("attribute x: number required class a rule r: if true then a")
    assert "no rule tests it" not in repr(kb.what_if({}, {"x": 1}))


COVER_RULES = """attribute x: 0..9 attribute y: 0..9 class a class b
    rule r: if [x > 1] then a {} rule s: if [y > 1] then b {}"""


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("", "", None), ("(t: 2)",) * 2 + (None,), ("", "(t: 1)", "b")],
)
def test_a_conflict_of_strict_covers_is_unknown_unless_t_settles_it(first, second, expected):
    assert get_label(COVER_RULES.format(first, second), {"x": 5, "y": 5}) == expected


def test_the_confidence_shows_a_tie_of_flexible_covers():
    result = build_kb(COVER_RULES.format("", "")).classify(
        {"x": [5, 5], "y": [5, 0]}, match="flexible"
    )
    assert result.confidence.tolist() == [0.5, 1]


WEIGHTED_RULES = """attribute urea: number attribute plan: one of monthly, yearly
    class low prior 1 class high
    rule r: if [plan = monthly] then high +2 rule s: if [urea > 7] then high +4"""


def test_a_row_without_values_is_unknown_unless_the_rules_handle_missing_values():
    assert get_label(WEIGHTED_RULES, {"urea": None, "plan": None}) is None
    assert get_label(WEIGHTED_RULES, {"urea": None, "plan": None}, closed_set=True) == "low"
    assert (
        get_label("attribute x: number class a class b rule r: if [x = ?] then b +1", {"x": None})
        == "b"
    )


def test_an_unseen_category_is_unknown_where_it_could_change_the_label():
    assert get_label(WEIGHTED_RULES, {"urea": 1, "plan": "month-to-month"}) is None
    assert get_label(WEIGHTED_RULES, {"urea": 9, "plan": "month-to-month"}) == "high"


def test_novelty_bounds_can_require_a_value():
    rules = WEIGHTED_RULES + "\nunknown unless low has [urea <> ?] tolerance 0"
    assert get_label(rules, {"urea": None, "plan": "yearly"}) is None
    assert get_label(rules, {"urea": 1, "plan": "yearly"}) == "low"


def test_the_estimator_warns_of_an_unseen_category():
    from rulekb.estimators import RuleClassifier

    model = RuleClassifier().fit([["monthly"], ["yearly"]] * 20, [1, 0] * 20)
    with pytest.warns(UserWarning, match="'x0': some rows have a category never seen"):
        model.predict([["weekly"]])


@pytest.mark.parametrize("seed", range(20))
def test_random_chains_match_the_brute_force_reference(seed):
    rulebase, rows = generate_policy(1000 + seed), generate_rows(seed, 30)
    engine = RowEngine(rulebase)
    labels = engine.classify(encode_rows(rows, engine.attributes)).index
    expected = [
        evaluate_reference(rulebase, row, [a.name for a in engine.attributes]) for row in rows
    ]
    assert [(*"abc", None)[k] for k in labels] == expected


@pytest.mark.parametrize("seed", range(30))
def test_an_explanation_gives_the_label_of_classify(seed):
    rulebase, rows = (
        generate_policy(seed, partial_formulas=True),
        generate_rows(seed, 15, len(DOMAINS)),
    )
    kb, engine = rulekb.KnowledgeBase(rulebase), RowEngine(rulebase)
    for row, k in zip(
        rows, engine.classify(encode_rows(rows, engine.attributes)).index, strict=True
    ):
        answer = kb.ask(row)
        assert answer.label == (*"abc", None)[k]
        assert answer.to_dict()["summary"].startswith(answer.label or "unknown, because")
        if answer.unknown and answer.unknown.reason in ("undecided", "required"):
            assert answer.unknown.inputs
        assert len(str(answer).splitlines()) <= 15


def test_a_long_table_is_labelled_as_its_rows_are():
    engine = RowEngine(generate_policy(3, partial_formulas=True))
    values = encode_rows(generate_rows(0, 101, 3), engine.attributes)
    long_labels = engine.classify(np.tile(values, 200)).index
    assert (long_labels.reshape(200, -1) == engine.classify(values).index).all()


PIXEL_RULES = """image bands grey range 0..255 grid 1
attribute grey = brightness()
class ends number 1 class middle number 2 class marker number 3
rule outer: if any of ([grey < 50] [grey > 200]) then ends {0}
rule inner: if none of ([grey < 40] [grey > 200]) then middle {1}
always rule exact: if [grey = 100] then marker because "The marker's ink"
"""


@pytest.mark.parametrize(
    ("weights", "expected"), [(("+2", "+1"), [1, 1, 3, 2, 1]), (("", ""), [1, 0, 3, 2, 1])]
)
def test_groups_always_and_conflicts_on_pixels(weights, expected):
    kb = build_kb(PIXEL_RULES.format(*weights))
    image = np.array([10, 45, 100, 150, 250], np.uint8).repeat(8)[None].repeat(16, 0)
    assert kb.classify(image).labels[8, 4::8].tolist() == expected
    answers = [kb.explain(image, at=(x, 8)).to_dict() for x in range(4, 40, 8)]
    assert [a["label"] for a in answers] == [("unknown", *kb.classes)[k] for k in expected]
    assert answers[2]["summary"].endswith("marker, because “The marker's ink”.")
    assert answers[0]["levels"][0]["rules"][0]["groups"][0]["holds"]


def test_no_spatial_step_undoes_an_always_rule():
    kb = build_kb(PIXEL_RULES.format("+2", "+1") + "step smooth(window=8)")
    image = np.full((32, 32), 150, np.uint8)
    image[9, 9] = 100
    assert np.argwhere(kb.classify(image).labels == 3).tolist() == [[9, 9]]
