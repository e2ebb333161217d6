"""Gaps and conflicts, compared with a brute-force search of small random rule bases."""

import operator
import re
from itertools import product
from random import Random

import pytest

from rulekb.language import completeness, format_rulebase, list_problems, parse
from rulekb.model import Group, Match, Origin, Span
from tests.language.models import generate_large_rulebase

INPUTS = {"a": range(4), "b": range(-2, 3), "k": ("p", "q", "r")}
FORMULAS = {
    "a * b": lambda a, b: a * b,
    "a / 2 - b": lambda a, b: a / 2 - b,
    "b ^ 2 - a": lambda a, b: b**2 - a,
    "max(a, abs(b)) - a": lambda a, b: max(a, abs(b)) - a,
    "6 / (b - 0.5)": lambda a, b: 6 / (b - 0.5),
}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def generate_rule_text(rng, formula):
    def generate_condition(names, depth=2):
        if depth and rng.random() < 0.25:
            members = " ".join(
                generate_condition(names, depth - 1) for _ in range(rng.randint(2, 3))
            )
            return f"{rng.choice(['any', 'none', 2])} of ({members})"
        if (name := rng.choice(names)) in "kg":
            values = ", ".join(rng.sample("pqr", rng.randint(1, 2)))
            return f"[{name} {rng.choice(['=', '<>'])} {values}]"
        return f"[{name} {rng.choice([*COMPARISONS, '=', '<>'])} {rng.randint(0, 3)}]"

    def generate_rules(count, names, conclusions, flag=""):
        for _ in range(count):
            conditions = " ".join(generate_condition(names) for _ in range(rng.randint(1, 2)))
            name = f"r{rng.getrandbits(40)}"
            yield f"{flag}rule {name}: if {conditions} then {rng.choice(conclusions)}"

    return "\n".join(
        [
            "match strict attribute a: 0..3 attribute b: -2..2 attribute k: one of p, q, r",
            f"attribute f = {formula} attribute n: total attribute g: one of p, q, r default r",
            "class x class y class z",
            *generate_rules(3, "abkf", ["n +1", "n +2", "n -1"]),
            *generate_rules(2, "akfn", ["g = p", "g = q"]),
            *generate_rules(rng.randint(0, 1), "abkfng", "xyz", "always "),
            *generate_rules(rng.randint(2, 6), "abkfnngg", "xyz"),
        ]
    )


def evaluate_condition(condition, case):
    if isinstance(condition, Group):
        count = sum(evaluate_condition(member, case) for member in condition.members)
        return count >= condition.count if condition.count else not count
    value = case[condition.attribute]
    if condition.op in COMPARISONS:
        return COMPARISONS[condition.op](value, condition.values[0])
    matches = (
        v.low <= value <= v.high if isinstance(v, Span) else v == value for v in condition.values
    )
    return any(matches) == (condition.op == "=")


def evaluate_rule(rule, case):
    return all(evaluate_condition(condition, case) for condition in rule.selectors)


def iter_cases(rulebase, formula):
    for values in product(*INPUTS.values()):
        case = dict(zip(INPUTS, values, strict=True))
        case["f"] = FORMULAS[formula](case["a"], case["b"])
        for attribute in rulebase.attributes[-2:]:
            firing_rules = (
                r for r in rulebase.rules if r.subject == attribute.name and evaluate_rule(r, case)
            )
            assigned_values = [rule.assignments[0].value for rule in firing_rules]
            is_total = attribute.origin is Origin.TOTAL
            case[attribute.name] = (
                sum(assigned_values) if is_total else [*assigned_values, attribute.default][0]
            )
        yield case


def filter_by_example(example, cases):
    """Return the `cases` that have the values in a message's `example`."""
    facts = re.findall(r"(\w) = ([-\w]+)", example)
    matching_cases = [
        case for case in cases if all(str(case[name]) == value for name, value in facts)
    ]
    assert matching_cases
    return matching_cases


def test_gaps_and_conflicts_match_brute_force(monkeypatch):
    monkeypatch.setattr(completeness, "_MAX_GAPS", 1000)
    complete_count = conflicting_count = 0
    for seed in range(150):
        formula = (rng := Random(seed)).choice(list(FORMULAS))
        rulebase = parse(text := generate_rule_text(rng, formula))
        cases = list(iter_cases(rulebase, formula))
        for case in cases:
            case["fired"] = [r for r in rulebase.rules if r.conclusions and evaluate_rule(r, case)]
            covers = [] if any(rule.always for rule in case["fired"]) else case["fired"]
            pairs = ((r, s) for n, r in enumerate(covers) for s in covers[:n])
            case["conflicts"] = {(r.name, s.name) for r, s in pairs if r.subject != s.subject}
        messages = "\n".join(problem.message for problem in list_problems(text))
        assert "could not prove" not in messages, seed

        gap_matches = re.findall(
            r"gap: no rule gives a class(?: where (.*))?; for example, (.*)", messages
        )
        gap_rulebases = [
            parse(f"{text} rule it: if {where or 'true'} then x") for where, _ in gap_matches
        ]
        cases_in_gaps = [
            c
            for c in cases
            if any(evaluate_rule(gap_rulebase.rules[-1], c) for gap_rulebase in gap_rulebases)
        ]
        assert cases_in_gaps == [case for case in cases if not case["fired"]], seed
        assert not any(
            case["fired"]
            for _, example in gap_matches
            for case in filter_by_example(example, cases)
        ), seed

        conflicts = re.findall(r"rule (\w+) for . overlaps (\w+) .* example, (.*)", messages)
        assert {c[:2] for c in conflicts} == set().union(*(c["conflicts"] for c in cases)), seed
        for *pair, example in conflicts:
            assert all(
                (*pair,) in case["conflicts"] for case in filter_by_example(example, cases)
            ), seed
        complete_count += not gap_matches
        conflicting_count += bool(conflicts)
    assert 20 < complete_count < 130
    assert 20 < conflicting_count < 130


def list_gap_messages(text):
    return [problem.message for problem in list_problems(text) if "gap" in problem.message]


def list_band_gaps(declaration, *rule_bodies):
    rules = (f"rule r{n}: if {body}" for n, body in enumerate(rule_bodies))
    return list_gap_messages(
        f"attribute {declaration} attribute n: total class a class b {' '.join(rules)}"
    )


def test_an_interval_that_is_left_out_between_the_bands_of_a_total():
    low, high = "[t <= 38] then n +1", "[t >= 39.1] then n +2"
    assert list_band_gaps("t: number", low, high) == [
        "gap: no rule on t adds to n where [t > 38] [t < 39.1]; for example, t = 39"
    ]
    assert list_band_gaps("t: number", low, "[t > 38] [t < 39.1] then n +0", high) == []
    assert list_band_gaps("t: number", "[t > 30] then n +1", high) == []
    assert list_band_gaps("t: number", "any of ([t < 36] [t > 38]) then n +1") == []


@pytest.mark.parametrize(
    ("declaration", "count"),
    [("t: number", 1), ("t: integer", 0), ("u: number attribute t = round(u)", 0)],
)
def test_bands_need_only_cover_the_values_that_can_occur(declaration, count):
    assert len(list_band_gaps(declaration, "[t <= 8] then n +3", "[t >= 9] then n +1")) == count


def test_a_gap_in_a_formula_comes_with_inputs_that_reach_it():
    declaration = "w: number 30..200 attribute h: number 1.4..1.9 attribute t = w / h ^ 2"
    (message,) = list_band_gaps(declaration, "[t <= 24.9] then a", "[t >= 25] then b")
    w, h = map(float, re.search(r"w = (.*), h = (.*)", message).groups())
    assert 24.9 < w / h**2 < 25
    assert list_band_gaps(declaration, "[t = 8..25] then a", "[t > 25] [t < 103] then b") == []


def test_a_conflict_is_found_through_formulas_of_many_inputs():
    inputs = "".join(f"attribute {name}: number " for name in ("income", "rent", "sum", "months"))
    undefined, problem = list_problems(
        f"""{inputs} attribute rate: number 0..0.2 class yes class no otherwise no
        attribute payment = sum * rate / 12 / (1 - (1 + rate / 12) ^ -months)
        attribute room = (income - rent) * 0.6 - payment
        rule grant: if [room > 100] [payment > 500] then yes
        rule refuse: if [room < 101] [payment < 600] then no"""
    )
    assert undefined.message.startswith("payment is undefined")
    income, rent, amount, months, rate = map(float, re.findall(r"= ([-.0-9e]+)", problem.message))
    payment = amount * rate / 12 / (1 - (1 + rate / 12) ** -months)
    assert 500 < payment < 600
    assert 100 < (income - rent) * 0.6 - payment < 101


def test_a_long_table_of_bands_is_searched_completely():
    rule_bodies = (f"[t >= {n}] [t < {n + 1}] then n +1" for n in range(400) if n != 377)
    assert list_band_gaps("t: number", *rule_bodies) == [
        "gap: no rule on t adds to n where [t >= 377] [t < 378]; for example, t = 377.5"
    ]


def test_a_concluded_attribute_without_a_default_has_gaps():
    text = "attribute x: 0..9 attribute g: number class a rule r: if [x < 9] then g = 1"
    assert list_gap_messages(text) == ["gap: no rule concludes g where [x = 9]; for example, x = 9"]
    assert list_gap_messages(text.replace("number", "number default 0")) == []
    assert list_gap_messages(f"{text} rule s: if [g = 1, ?] then a") == []
    assert list_gap_messages(f"{text} rule s: if [g = ?] then a") == [
        "gap: no rule gives a class where [g = 1]; for example, x = 4"
    ]


def test_otherwise_closes_the_gaps():
    text = "attribute d: date class a rule r: if [d <= 2024-01-31] then a"
    assert list_gap_messages(text) == [
        "gap: no rule gives a class where [d >= 2024-02-01]; for example, d = 2024-02-01"
    ]
    assert list_gap_messages(f"{text} otherwise a") == []


def test_exceeding_the_step_limit_is_reported():
    problems = list_problems(format_rulebase(generate_large_rulebase(1500, Match.STRICT)))
    assert sum(problem.message.startswith("could not prove") for problem in problems) == 1


def test_a_gap_tells_midnight_from_the_whole_day():
    (problem,) = list_problems(
        """attribute t: date class a class b
        rule r: if [t <= 2024-03-31T00:00] then a rule s: if [t > 2024-03-31] then b"""
    )
    assert "where [t > 2024-03-31T00:00] [t < 2024-04-01];" in problem.message
