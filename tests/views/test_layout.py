"""The layout of an explanation, which the commands, the TUI and the report share."""

import numpy as np
import pytest

import rulekb
from rulekb.language import parse
from rulekb.views.layout import build_layout

IMAGE_RULES = """image bands grey range 0..255 grid 1
class dark
class bright
level 1
attribute light = brightness()
rule glare: if [light >= 110] then bright +1
level 2 carry 0.5
attribute bright_near = mean(share(class=bright), window=2)
rule follower: if [bright_near > 0.6] then bright +3
"""
TABLE_RULES = """attribute x: 0..9
class a prior +1 class b class c
rule weak: if [x > 0] then a +0.25
rule aside: if [x > 1] then c -4
rule strong: if [x > 2] then a +2
rule contrary: if [x > 3] then b +0.5
rule far: if [x > 8] [x > 7] then b +3
rule near: if [x > 6] then b +1
"""


def build_row_sections(max_rules, why_not=None):
    kb = rulekb.KnowledgeBase(parse(TABLE_RULES))
    return build_layout(kb.ask({"x": 5}, why_not=why_not), kb.rulebase, max_rules).sections


def build_pixel_sections(rule_text):
    kb = rulekb.KnowledgeBase(parse(rule_text))
    explanation = kb.explain(np.full((8, 8), 200, np.uint8), at=(4, 4))
    return build_layout(explanation, kb.rulebase, max_rules=10).sections


def list_amounts(section):
    return [(line.source, *(amount.text for amount in line.amounts)) for line in section.lines]


def test_strongest_terms_come_first_and_omitted_rules_are_summed():
    (evidence,) = build_row_sections(max_rules=1)
    assert (evidence.columns, evidence.totals) == (("a", "b"), ("+3.25", "+0.50"))
    assert list_amounts(evidence) == [
        ("strong", "+2.00", ""),
        ("prior", "+1.00", ""),
        ("3 more rules fired", "+0.25", "+0.50"),
    ]


@pytest.mark.parametrize(("max_rules", "is_listed"), [(10, False), (None, True)])
def test_rule_for_neither_class_is_listed_only_in_the_full_layout(max_rules, is_listed):
    (evidence,) = build_row_sections(max_rules)
    assert ("aside" in [line.source for line in evidence.lines]) == is_listed


def test_why_not_starts_with_the_fewest_failed_selectors():
    _, why_not = build_row_sections(max_rules=10, why_not="b")
    assert why_not.note.startswith("It is 2.75 behind a.")
    assert list_amounts(why_not) == [("near", "+1.00"), ("far", "+3.00")]
    # The gap is measured to 7, the nearest integer that satisfies the selector.
    assert why_not.lines[0].conditions[0][:3] == ("[x > 6]", False, "is 5, off by 2")


def test_earlier_level_adds_up_to_its_line_in_the_next_level():
    second, first = build_pixel_sections(IMAGE_RULES)
    assert list_amounts(second) == [("level 1", "+0.50", ""), ("follower", "+3.00", "")]
    assert (second.lines[0].level, second.totals) == (1, ("+3.50", "+0.00"))
    assert (list_amounts(first), first.totals) == ([("glare", "+0.50", "")], ("+0.50", "+0.00"))
    assert first.note == "Its weights count × 0.5."


def test_level_without_carry_shows_unscaled_weights():
    _, first = build_pixel_sections(IMAGE_RULES.replace(" carry 0.5", ""))
    assert (list_amounts(first)[0], first.totals) == (("glare", "+1.00", ""), ("+1.00", "+0.00"))
