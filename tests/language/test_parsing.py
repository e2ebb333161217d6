import pickle

import pytest

from rulekb import RulekbError
from rulekb.language import (
    RulesError,
    format_rulebase,
    list_problems,
    parse,
    parse_rule,
    read_rules,
)
from rulekb.limits import (
    MAX_ERRORS,
    MAX_RECIPE_DEPTH,
    MAX_RULE_FILE_BYTES,
    MAX_RULES,
    MAX_STATEMENT_TOKENS,
)
from rulekb.model import Attribute, AttributeType, Conclusion, Match, Op, Recipe, Selector, Span

DECLARATIONS = "attribute x: 0..9 attribute d: date attribute k: one of 1, 2.5, b class a class b "


def parse_selector(text):
    return parse(f"{DECLARATIONS} rule r: if {text} then a +1").rules[0].selectors[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[x=1..3]", Selector("x", Op.EQ, (Span(1, 3),))),
        ("[x<>-1..-.5,7,?]", Selector("x", Op.NE, (Span(-1, -0.5), 7), missing=True)),
        ("[x\n<=\n1e-3]", Selector("x", Op.LE, (0.001,))),
        ("[x = ?]", Selector("x", Op.EQ, (), missing=True)),
        ('["k" = 1.0, "2.5", b]', Selector("k", Op.EQ, ("1", "2.5", "b"))),
        ("[d > 1970-01-31]", Selector("d", Op.GT, (30,))),
        ("[d < 1969-12-31T18:00]", Selector("d", Op.LT, (-0.25,))),
    ],
)
def test_selector_syntax(text, expected):
    assert parse_selector(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0..54", Attribute("x", AttributeType.INTEGER, low=0, high=54)),
        ("0.0..1", Attribute("x", AttributeType.NUMBER, low=0, high=1)),
        ("number 0..1", Attribute("x", AttributeType.NUMBER, low=0, high=1)),
        ("1970-01-01..1970-01-03", Attribute("x", AttributeType.DATE, low=0, high=2)),
        ("ordered low, high", Attribute("x", AttributeType.ORDERED, ("low", "high"))),
    ],
)
def test_attribute_type_syntax(text, expected):
    assert parse(f"attribute x: {text} class a").attributes == (expected,)


def test_a_recipe_nests():
    rulebase = parse("class a attribute x = mean(power(wavelength=4, angle=90), window=8) image")
    power = Recipe.from_call("power", wavelength=4, angle=90)
    assert rulebase.attributes[0].recipe == Recipe.from_call("mean", power, window=8)


def test_weights_need_no_spaces():
    rule = parse(f"{DECLARATIONS} rule r:if[x=1]then a-0.5,b + 2").rules[0]
    assert rule.conclusions == (Conclusion("a", -0.5), Conclusion("b", 2))


def test_keywords_are_names_wherever_a_name_is_valid():
    rulebase = parse(
        "attribute class: one of if, then, rule class unknown class level "
        "RULE rule: IF [class = rule] Then level +1"
    )
    assert rulebase.class_names == ("unknown", "level")
    assert rulebase.rules[0].selectors == (Selector("class", Op.EQ, ("rule",)),)


@pytest.mark.parametrize(
    ("declaration", "weight", "match"),
    [("0..9", "+1", Match.EVIDENCE), ("0..9", "", Match.STRICT), ("number", "", Match.STRICT)],
)
def test_the_match_mode_is_inferred_without_a_match_line(declaration, weight, match):
    text = f"attribute x: {declaration} class a rule r: if [x > 1] then a {weight}"
    assert parse(text).match is match


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_each_encoding_and_line_ending_is_read(tmp_path, watering_text, encoding, line_end):
    text = watering_text.replace("basil", "バジル")
    editor_text = text.replace("\n  ", "\n\t").replace("\n", line_end)
    (tmp_path / "a.rules").write_bytes(editor_text.encode(encoding))
    assert format_rulebase(read_rules(tmp_path / "a.rules")) == text


def test_a_legacy_encoding_is_reported_with_its_location(tmp_path):
    (tmp_path / "a.rules").write_bytes("class a\nclass größe\n".encode("cp1252"))
    with pytest.raises(RulekbError, match=r"a\.rules:2:9: .*save it as UTF-8"):
        read_rules(tmp_path / "a.rules")


def test_the_error_names_the_file_and_survives_pickling():
    with pytest.raises(
        RulesError, match=r"^a\.rules:2:7: the class a is declared twice"
    ) as error_info:
        parse("class a\nclass a\nclass a", "a.rules")
    assert "and 1 more" in str(error_info.value)
    assert str(pickle.loads(pickle.dumps(error_info.value))) == str(error_info.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image attribute x = " + "mean(" * 5000, f"at most {MAX_RECIPE_DEPTH} calls"),
        ("attribute x: one of " + "a," * MAX_STATEMENT_TOKENS, "a statement has at most"),
        ("class\n" * 5000, f"more than {MAX_ERRORS:,} errors"),
        ("".join(f"class c{n}\n" for n in range(256)), "at most 255 classes"),
        ("rule r: if true then a\n" * (MAX_RULES + 1), "at most 100,000 rules"),
        ("format 3\nclass a", "newer format"),
        ("# only a comment", "declares no class"),
    ],
    ids=["nesting", "statement", "errors", "classes", "rules", "format", "empty"],
)
def test_exceeding_a_limit_is_an_error(text, message):
    assert message in list_problems(text)[-1].message


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "a.rules").open("wb") as file:
        file.truncate(MAX_RULE_FILE_BYTES + 1)
    with pytest.raises(RulekbError, match="at most 32 MiB"):
        read_rules(tmp_path / "a.rules")


def test_one_rule_is_read_in_its_context(watering_text):
    rulebase = parse(watering_text)
    rule, problems = parse_rule("# Why.\nrule new: if [sun = full] then water +1", rulebase)
    assert (rule.name, rule.remarks.above, problems) == ("new", ("Why.",), [])
    assert parse_rule("rule soaked: if true then wait +1", rulebase, replacing="soaked")[0]
    for text, location, message in [
        ("rule soaked: if true then wait +1", (1, 6), "exists already"),
        ("rule new:\n  if [sun = ful] then water +1", (2, 13), "undeclared value ful"),
        ("class more", (1, 1), "only one rule"),
        ("", (1, 1), "no rule"),
    ]:
        rule, (problem,) = parse_rule(text, rulebase)
        assert (rule, (problem.line, problem.column)) == (None, location)
        assert message in problem.message
