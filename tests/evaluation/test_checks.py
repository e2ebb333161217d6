"""The checks that run the engine: a rule file's tests and its monotonicity constraints."""

import json
import re
from itertools import product

import pytest

import rulekb
from rulekb.language import list_problems, parse
from rulekb.language.tokens import GRAMMARS

NEWS2 = (GRAMMARS.parent / "rulebases" / "news2.rules").read_text("utf-8")
TRIAGE = """\
attribute weight: number attribute height: number attribute age: number
attribute bmi = weight / height ^ 2 attribute points: total
attribute build: one of thin, usual default usual
class home class ward
rule slight: if [bmi < 18.5] then build = thin
rule frail: if [build = thin] then points +1
rule old: if [age >= 80] then points +1
rule admit: if [points >= 2] then ward
otherwise home
test thin: given weight = 45, height = 2, age = 50
  expect home, bmi = 11.25, build = thin, points = 1
test unsure: given weight = 45, height = 0, age = 90 expect unknown, bmi = ?, points = ?
"""


def list_errors(text):
    return [problem.message for problem in rulekb.check(parse(text)).errors]


def test_tests_pass_and_the_rules_that_none_exercises_are_named(cli, tmp_path):
    (file := tmp_path / "a.rules").write_text(TRIAGE)
    report = cli("check", file).stderr
    assert f"{file}:8:6: warning: the rule admit is exercised by no test" in report
    assert "warnings; 2 tests passed" in report
    assert json.loads(cli("check", file, "--json").stdout)["untested"] == ["admit"]


def test_a_failed_test_is_an_error(cli, tmp_path):
    (file := tmp_path / "a.rules").write_text(TRIAGE.replace(">= 80", ">= 50"))
    assert (
        f"{file}:10:6: error: the test thin fails: it expects points = 1, but it is 2; "
        "and home, but the label is ward"
    ) in cli("check", file, status=1).stderr


def test_chained_rules_are_measured_on_data(cli, tmp_path):
    (file := tmp_path / "a.rules").write_text(TRIAGE)
    (data := tmp_path / "a.csv").write_text("weight,height,age,to\n45,2,90,ward\n90,2,90,home\n")
    assert "admit" in cli("check", file, data).stdout
    statistics = [
        (performance.fire_count, performance.precision)
        for performance in rulekb.check(file, data).statistics.rules
    ]
    assert statistics == [(1, None), (1, None), (2, None), (1, 1)]


LOANS = """\
attribute months: number raises bad attribute age: number attribute k: one of p, q
attribute years = months / 12
class good class bad
rule long: if [months > 24 ± 12] then bad +1
rule short: if [months <= 6] [age > 30] then good +0.5
"""


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ("[age > 50] then good +9", False),
        ("[months > 60] then good +0.1", True),
        ("[months = 30..40] [age = 17.5] [k = q] then bad +0.1", True),
        ("[years > 5] then bad +1", False),
        ("[years > 5] then good +1", True),
        ("any of ([months < 3] [k = p]) then bad +1", True),
        ("[months = 40..50] then bad +1 rule on: if [months > 50] then bad +2", False),
    ],
)
def test_a_constraint_is_verified_after_an_edit(rule, broken):
    messages = list_errors(f"{LOANS}rule new: if {rule}")
    assert len(messages) == broken
    assert all(
        "the rule new breaks the constraint that months raises bad" in message
        for message in messages
    )


def test_a_broken_constraint_is_reported_with_a_counterexample():
    text = "attribute x: 0..9 lowers a class a class b rule r: if [x > 4] then a +2"
    assert list_errors(text)[0].endswith("from 4 to 5, the chance of a can go from 50.0% to 88.1%")
    override = text.replace("rule r", "match evidence always rule r").removesuffix("+2")
    assert list_errors(override)[0].endswith("from 50.0% to 100.0%")


def test_otherwise_can_break_a_constraint():
    text = "attribute x: 0..9 raises a class a class b rule r: if [x > 4] then a +2 otherwise "
    assert list_errors(text + "a")[0].endswith(
        "from 4 to 5, the chance of a can go from 100.0% to 88.1%"
    )
    assert not list_errors(text + "b")


def test_check_finds_a_gap_for_every_disabled_news2_rule():
    for rule in parse(NEWS2).rules:
        without = NEWS2.replace(f"rule {rule.name}:", f"disabled rule {rule.name}:")
        assert any("gap" in problem.message for problem in list_problems(without)), rule.name


def test_news2_gives_the_chart_s_risk():
    """The points of the chart's columns, at the values where each begins and ends."""
    pulses = {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3}
    temperatures = {35: 3, 35.1: 1, 36.04: 1, 36.1: 0, 38: 0, 38.1: 1, 39: 1, 39.1: 2}
    normal_observations = {"respiration": 16, "saturation": 98, "scale": "1", "systolic": 120}
    rows, risks = [], []
    for pulse, degrees, gas in product(pulses, temperatures, ("air", "oxygen")):
        observations = {
            "pulse": pulse,
            "temperature": degrees,
            "breathing": gas,
            "consciousness": "alert",
        }
        points = pulses[pulse], temperatures[degrees], 2 * (gas == "oxygen")
        low = "low-medium" if 3 in points else "low"
        rows.append(normal_observations | observations)
        risks.append("high" if sum(points) >= 7 else "medium" if sum(points) >= 5 else low)
    assert (
        list(rulekb.open(GRAMMARS.parent / "rulebases" / "news2.rules").classify(rows).labels)
        == risks
    )


def test_a_chain_is_listed_with_its_formulas_and_its_default(cli, tmp_path):
    (file := tmp_path / "a.rules").write_text(TRIAGE)
    listing = cli("rules", file).stdout
    assert listing.startswith("attribute bmi = weight / height ^ 2\n")
    assert listing.endswith("otherwise home\n")
    assert "4 rules with 4 conditions" in cli("info", file).stdout


def test_a_broken_constraint_is_shown_on_plausible_dates():
    text = """attribute start: date attribute end: date raises a attribute n = days(start, end)
        class a class b rule r: if [n > 365] then b +2"""
    years = re.findall(r"(\d{4})-\d\d-\d\d(?!T)", list_errors(text)[0])
    assert len(years) == 3
    assert all("1940" < year < "2030" for year in years)


def list_messages(text):
    return [problem.message for problem in rulekb.check(parse(text)).problems]


INCOME = """\
match evidence attribute income: number 0..1000000 raises good class good class bad
rule earns: if [income > 20000] then good +1
"""


def test_a_narrow_band_on_a_formula_breaks_a_constraint():
    band = "attribute monthly = income / 12 rule band: if [monthly = 2000..2001] then bad +5"
    (message,) = list_errors(INCOME + band)
    assert "the rule band breaks the constraint that income raises good" in message


def test_a_constraint_is_proved_or_named_as_unproved():
    offset = "rule a: if [{0} = 40..50] then good +1 rule b: if [{0} > 50] then good +2"
    assert not any("constraint" in m for m in list_messages(INCOME + offset.format("income")))
    (message,) = list_messages(INCOME + "attribute m = income / 12 " + offset.format("m"))
    assert message.endswith("income raises good, which could not be proved")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y / x", "divides by 0; for example, x = 0"),
        ("y / (x - 37.5)", "divides by 0; for example, x = 37.5"),
        ("1 / (x - y)", "divides by 0"),
        ("log(y - 1)", "not positive; for example, y = 1"),
        ("1 + sqrt(x - y)", "negative number"),
        ("x ^ -1", "power; for example, x = 0"),
        ("(x - 5) ^ 0.5", "power"),
        ("sqrt(x) / y + log(y) + x ^ 2 + y ^ -0.5", None),
    ],
)
def test_an_undefined_formula_is_reported_with_an_example(formula, expected):
    text = f"""attribute x: number 0..200 required attribute y: number 1..9 required
        attribute f = {formula} class a class b rule r: if [f > 1] then a +1"""
    messages = list_messages(text)
    assert len(messages) == bool(expected)
    assert all(m.startswith("f is undefined") and expected in m for m in messages)


POLICY = """\
match evidence attribute arrears: number {} attribute income: number class good class bad
rule earns: if [income > 0] then good +1
"""
ALWAYS = "always rule policy: if [arrears >= 5] then bad"


@pytest.mark.parametrize(
    "rules",
    [
        ALWAYS,
        "attribute n = arrears / 2 always rule r: if [n >= 5] then bad",
        "attribute n: total rule r: if [arrears >= 5] then n +1 rule s: if [n > 0] then bad +3",
        "rule r: if any of ([arrears >= 5] [arrears < 0]) then bad +3",
    ],
)
def test_an_input_whose_absence_leaves_the_label_unknown_is_named(rules):
    expected = ["the label can be unknown because arrears is missing"]
    assert list_messages(POLICY.format("") + rules) == expected


@pytest.mark.parametrize(
    ("trait", "rules"),
    [
        ("required", ALWAYS),
        ("", ALWAYS.replace("then", "[arrears <> ?] then")),
        ("", f"always rule absent: if [arrears = ?] then good {ALWAYS}"),
        ("", "rule r: if [arrears >= 5] then bad +3"),
        (
            "",
            f"{ALWAYS} test a: given income = 1 expect unknown test b: given arrears=5 expect bad",
        ),
    ],
)
def test_an_input_whose_absence_is_provided_for_is_not_named(trait, rules):
    assert list_messages(POLICY.format(trait) + rules) == []


def test_a_formula_that_can_leave_its_range_is_reported():
    text = """attribute x: 0..9 required attribute f: number 0..{} = 2 * x
        class a class b rule r: if [f > 1] then a +1"""
    assert list_messages(text.format(18)) == []
    assert list_messages(text.format(17)) == [
        "f can leave its declared range, which makes the label unknown; for example, x = 9"
    ]
