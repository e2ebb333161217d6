"""Formulas, groups, ramps, overrides and the other forms of hand-written decision models."""

import pytest

from rulekb.language import format_rulebase, list_problems, parse, parse_rule
from rulekb.language.changes import diff_rulebases
from rulekb.limits import MAX_CHAIN_DEPTH, MAX_FORMULA_DEPTH
from rulekb.model import Formula, Group, Match, Op, Selector

DECLARATIONS = "attribute a: number attribute b: number class x class y\n"
CHAIN_RULES = f"""{DECLARATIONS}attribute n: total attribute g: one of p, q default q
rule one: if any of ([a > 1] [b > 1]) then n +1
rule two: if [n > 0] then g = p
rule three: if [n > 1] then g = q
rule four: if [g = p] [a < 5 ± 1] then x because "Why"
otherwise y
test t: given a = 2 expect x"""


def parse_formula(text):
    return parse(f"{DECLARATIONS}attribute f = {text}").attributes[-1].formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a -1", ("-", ("a", 1))),
        ("a - b - 2", ("-", (Formula("-", ("a", "b")), 2))),
        ("a + b * 2", ("+", ("a", Formula("*", ("b", 2))))),
        ("-2 ^ a", ("-", (Formula("^", (2, "a")),))),
        ("a ^ b ^ -2", ("^", ("a", Formula("^", ("b", -2))))),
        ("(a)", ("+", ("a",))),
    ],
)
def test_operator_precedence_and_associativity(text, expected):
    assert parse_formula(text) == Formula(*expected)


@pytest.mark.parametrize("sign", [" ± ", " +- ", "+-", " +/- "])
def test_each_spelling_of_a_ramp_is_accepted(sign):
    rulebase = parse(f"{DECLARATIONS}rule r: if [a > 17{sign}16] then x +1")
    assert rulebase.rules[0].selectors == (Selector("a", Op.GT, (17,), ramp=16),)
    assert "[a > 17 ± 16]" in format_rulebase(rulebase)


def test_groups_can_be_nested():
    rule = parse(f"{DECLARATIONS}rule r: if none of (2 of ([a > 1] [b > 1])) then x").rules[0]
    assert rule.selectors == (Group(0, (Group(2, rule.leaf_selectors),)),)


@pytest.mark.parametrize("format_line", ["", "format 1 ", "format 2 "])
def test_only_the_current_format_is_written(format_line):
    assert parse(format_line + DECLARATIONS) == parse(DECLARATIONS)
    assert format_rulebase(parse(format_line + DECLARATIONS)).startswith("format 2\n")


def test_statement_keywords_are_valid_as_names():
    rulebase = parse(
        "attribute test: one of\nalways,\nbecause,\notherwise class\ncost class total "
        "rule format: if [test = always] then\ncost +1"
    )
    assert rulebase.attributes[0].values == ("always", "because", "otherwise")
    assert rulebase.class_names == ("cost", "total")


def test_adding_to_a_total_does_not_select_evidence_matching():
    assert parse(CHAIN_RULES).match is Match.STRICT


def test_a_cycle_is_reported_with_its_attributes():
    (problem,) = list_problems(CHAIN_RULES.replace("[b > 1]", "[b > 1] [g = p]"))
    assert problem.message == "circular dependency: n needs g, which needs n"
    rule, (problem,) = parse_rule("rule new: if [g = p] then n +1", parse(CHAIN_RULES))
    assert (rule, problem.message) == (None, "circular dependency: n needs g, which needs n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("attribute f = a" + " + a" * 5000, f"at most {MAX_FORMULA_DEPTH} operations"),
        ("attribute f = " + "-" * 5000 + "a", f"at most {MAX_FORMULA_DEPTH} operations"),
        ("attribute f = " + "(" * 5000, "can be nested"),
        ("rule r: if " + "any of (" * 5000, "can be nested"),
        (
            "attribute f0 = a " + "".join(f"attribute f{n + 1} = f{n} " for n in range(2000)),
            f"at most {MAX_CHAIN_DEPTH} attributes",
        ),
    ],
    ids=["sum", "signs", "brackets", "groups", "chain"],
)
def test_nesting_beyond_the_limit_is_an_error(text, message):
    (error,) = (
        problem for problem in list_problems(DECLARATIONS + text) if problem.severity == "error"
    )
    assert message in error.message


def test_a_profile_ignores_undeclared_values():
    text = "attribute k: one of p class x seen k in 9 rows: p 50%, q 49.9%, ? 0.1%"
    text += " seen undeclared in 9 rows: 1 5%"
    assert parse(text).attributes[0].seen.shares == (("p", 0.5), (None, 0.001))


def test_editing_a_formula_makes_statistics_stale():
    rulebase = parse(f"{DECLARATIONS}attribute f = a / b rule r: if [f > 1] then x +1 stale (j: 1)")
    text = format_rulebase(rulebase)
    assert parse(text.replace("a / b", "b / a")).rules[0].stamp != rulebase.rules[0].stamp


def test_a_ramped_rule_inside_another_gives_no_warning():
    rules = "rule r: if [a > 5 ± 4] [a < 4 ± 3] [b > 1] then x +1 rule s: if [a > 1 ± 1] then x +1"
    assert list_problems(DECLARATIONS + rules) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("± 1", "± 2", "selector changed: [a < 5 ± 1] -> [a < 5 ± 2]"),
        ("any of", "2 of", "group changed: any of ([a > 1] [b > 1]) -> 2 of ([a > 1] [b > 1])"),
        ("n +1", "n +2", "concludes: n +1 -> n +2"),
        ("Why", "Since", 'because: "Why" -> "Since"'),
        ("rule four", "always rule four", "now 'always'"),
        ("otherwise y", "otherwise x", "changed otherwise\n    y -> x"),
        ("expect x", "expect y", "given a = 2 expect x -> given a = 2 expect y"),
        ("default q", "default p", "one of p, q default q -> one of p, q default p"),
    ],
)
def test_diff_names_each_change(old, new, expected):
    (change,) = diff_rulebases(parse(CHAIN_RULES), parse(CHAIN_RULES.replace(old, new)))
    assert expected in str(change)


def test_diff_names_a_new_order_where_the_first_rule_wins():
    lines = CHAIN_RULES.split("\n")
    lines[3], lines[4] = lines[4], lines[3]
    (change,) = diff_rulebases(parse(CHAIN_RULES), parse("\n".join(lines)))
    assert str(change) == "changed order of the rules for g\n    two, three -> three, two"
