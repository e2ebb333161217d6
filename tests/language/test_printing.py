import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulekb.language import format_rulebase, parse
from rulekb.language.literals import format_day, parse_day
from rulekb.model import (
    Attribute,
    AttributeType,
    ClassDefinition,
    Conclusion,
    Level,
    Op,
    Rule,
    RuleBase,
    Selector,
)
from rulekb.model.intervals import mark_instant
from tests.language.models import generate_rulebase
from tests.language.mutations import check_parser_invariants, generate_mutated_files

UNFORMATTED = """\
# About the file.


class b   #second
RULE r : # why
 IF [x>1.50]  # one
 # two
 [ x<=+2e1 ][k=  "a" , "b c"] # three
 # four
 THEN b 2,a -.5(t:1) # five
attribute k : one of a, # first
  "b c"
class a prior 1 attribute x:number
#--- the end
"""

FORMATTED = """\
# About the file.

format 2
match evidence

# first
attribute k: one of a, "b c"
attribute x: number

class b  #second
class a prior +1

rule r:  # why
  if [x > 1.5]  # one
     # two
     [x <= 20] [k = a, "b c"]  # three
  # four
  then b +2, a -0.5 (t: 1)  # five

#--- the end
"""


def test_any_rulebase_round_trips():
    for seed in range(300):
        rulebase = generate_rulebase(seed, extended=seed % 3)
        assert parse(format_rulebase(rulebase)) == rulebase, seed


@given(st.text(), st.text(), st.floats(allow_nan=False, allow_infinity=False))
def test_any_name_and_number_round_trips(name, value, number):
    attributes = Attribute(name), Attribute(f"{name}_", AttributeType.NOMINAL, (value,))
    selectors = Selector(name, Op.LT, (number,)), Selector(f"{name}_", Op.EQ, (value,))
    rule = Rule(value, selectors, (Conclusion(name, 1),))
    rulebase = RuleBase(value, (ClassDefinition(name),), (Level(attributes, (rule,)),))
    assert parse(format_rulebase(rulebase)) == rulebase


@given(st.floats(-700_000, 2_900_000))
def test_any_timestamp_round_trips(days):
    parsed = parse_day(text := format_day(days))
    assert (mark_instant(parsed) if ":" in text else parsed) == days


def test_a_mutated_file_gives_a_rulebase_or_located_errors():
    is_valid = [check_parser_invariants(text) for text in generate_mutated_files(1500)]
    assert 100 < sum(is_valid) < 1400


def test_long_rules_wrap():
    text = "attribute measurement: number class a rule r: if {} then a +1"
    lines = format_rulebase(parse(text.format("[measurement > 1]" * 7))).splitlines()
    assert lines[-3:-1] == ["  if" + " [measurement > 1]" * 5, "    " + " [measurement > 1]" * 2]


def test_fmt_gives_the_canonical_layout_and_preserves_comments(cli, tmp_path):
    file = tmp_path / "a.rules"
    file.write_text(UNFORMATTED)
    assert "Would reformat" in cli("fmt", "--check", file, status=1).stderr
    assert file.read_text() == UNFORMATTED
    cli("fmt", file)
    assert file.read_text() == FORMATTED
    assert cli("fmt", "--check", file).output == ""


@pytest.mark.parametrize("name", ["bad.rules", "absent.rules", "kb.db"])
def test_fmt_skips_an_invalid_file_and_continues(cli, tmp_path, name):
    (tmp_path / "bad.rules").write_text("class   a b")
    (tmp_path / "good.rules").write_text(UNFORMATTED)
    assert name in cli("fmt", tmp_path / name, tmp_path / "good.rules", status=1).stderr
    assert (tmp_path / "bad.rules").read_text() == "class   a b"
    assert (tmp_path / "good.rules").read_text() == FORMATTED
