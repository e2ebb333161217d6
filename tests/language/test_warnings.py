import json
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
import pytest

from rulekb.engine.matching import match_rules
from rulekb.language import format_rulebase, list_problems, parse, parse_rule, subsumption
from rulekb.language.value_sets import (
    choose_example_value,
    intersect_complexes,
    is_subcomplex,
    selector_to_value_set,
)
from rulekb.model import AttributeType
from tests.language.models import generate_rulebase

DECLARATIONS = "attribute x: 0..9 attribute y: number attribute k: one of p, q, r class a class b\n"


def list_warnings(rules, match="strict"):
    problems = list_problems(f"match {match} {DECLARATIONS}{rules}")
    assert all(problem.severity == "warning" for problem in problems)
    return [p.message for p in problems if not p.message.startswith(("unused", "gap"))]


@pytest.mark.parametrize(
    "selectors",
    ["[y > 5] [y <= 5]", "[x > 3] [x < 4]", "[x = 12]", "[k = p] [k = q]", "[k <> p, q, r]"],
)
def test_a_rule_that_can_never_fire(selectors):
    assert list_warnings(f"rule r: if {selectors} then a") == [
        f"the rule r can never fire: no value satisfies {selectors}"
    ]


@pytest.mark.parametrize(
    ("selectors", "reason"),
    [
        ("[y > 5] [y > 3]", "it follows from [y > 5]"),
        ("[y > 3] [y > 5]", "it follows from [y > 5]"),
        ("[k = p] [k = p]", "it follows from [k = p]"),
        ("[x >= 2] [x <= 4] [x <> 7]", "it follows from [x >= 2] [x <= 4]"),
    ],
)
def test_a_redundant_selector(selectors, reason):
    assert list_warnings(f"rule r: if {selectors} then a") == [f"redundant selector: {reason}"]


def test_a_selector_that_holds_for_every_declared_value():
    expected = ["this selector holds for every declared value of x"]
    assert list_warnings("rule r: if [x <= 9] [y = 1] then a") == expected


def test_a_guard_against_a_missing_value_is_not_redundant():
    assert list_warnings("always rule r: if [y >= 5] [y <> ?] then a") == []


@pytest.mark.parametrize(
    "selectors", ["[y > 3] [y < 4]", "[y >= 5] [y <= 5]", "[y <> ?]", "[y = ?]"]
)
def test_valid_selectors_give_no_warning(selectors):
    assert list_warnings(f"rule r: if {selectors} then a") == []


def test_a_repeated_rule_with_a_ramp_or_a_group():
    expected = ["the rule two has the same conditions as one (line 2)"]
    for selectors in ("[x > 2 ± 1] [k = p]", "any of ([x > 2] [k = p])"):
        rules = f"rule one: if {selectors} then a +1\nrule two: if {selectors} then {{}}"
        assert list_warnings(rules.format("a +2"), "evidence") == expected
        assert list_warnings(rules.format("b +2"), "evidence") == []
    different_ramps = "rule one: if [x > 2 ± 1] then a +1\nrule two: if [x > 2 ± 2] then a +1"
    assert list_warnings(different_ramps, "evidence") == []


def test_a_subsumed_rule():
    rules = "rule narrow: if [x = 2..3] [k = p] then a {}\nrule wide: if [x < 5] then a {}"
    expected = ["the rule narrow is subsumed by wide (line 3), which fires wherever it does"]
    assert list_warnings(rules.format("", "")) == expected
    assert list_warnings(rules.format("+1", "+2"), "evidence") == expected
    assert list_warnings(rules.format("-1", "+2"), "evidence") == []
    assert list_warnings(rules.format("+1 (j: 0.1)", "+2"), "evidence") == []
    assert list_warnings(rules.format("", "").replace("rule wide", "disabled rule wide")) == []


def test_overlapping_covers_come_with_an_example():
    rules = "rule r: if [x > 2] [k <> p] then a\nrule s: if [x < 4] [y > 1.5] [k <> q] then b"
    assert list_warnings(rules) == [
        "the rule s for b overlaps r (line 2) for a: both cover, for example, x = 3, k = r, y = 2"
    ]
    assert list_warnings(rules.replace("x < 4", "x < 3")) == []


def test_other_warnings():
    assert "needs a weight" in list_warnings("rule r: if [x = 1] then a", "evidence")[0]
    assert "comma separates" in list_warnings("rule r: if [y = 1,5] then a")[0]
    assert "does not add up weights" in list_warnings("rule r: if [x = 1] then a +1")[0]
    assert "has no effect" in list_warnings("class c prior +1")[0]


def test_warnings_alone_exit_with_0(cli, tmp_path):
    (file := tmp_path / "a.rules").write_text(f"{DECLARATIONS}rule r: if [x = 1] [k = p] then a +1")
    assert f"{file}:1:29: warning: unused attribute y" in cli("check", file).stderr
    (problem,) = json.loads(cli("check", file, "--json").stdout)["problems"]
    assert (problem["line"], problem["column"], problem["severity"]) == (1, 29, "warning")


def test_the_columns_that_learned_rules_do_not_need_give_no_warning():
    rulebase = parse(f"{DECLARATIONS}rule r: if [x = 1] then a +1")
    level = replace(rulebase.levels[0], rules=(rulebase.rules[0].with_statistics(j=0.1),))
    assert list_problems(format_rulebase(replace(rulebase, levels=(level,)))) == []


def build_complex(selectors, attributes):
    complexes = (
        {s.attribute: selector_to_value_set(s, attributes[s.attribute])} for s in selectors
    )
    return reduce(intersect_complexes, complexes, {})


def is_satisfiable(complex_):
    return not any(values.is_empty for values in complex_.values())


@pytest.mark.parametrize("block_size", [3, 4096])
def test_the_index_agrees_with_comparing_every_pair(monkeypatch, block_size):
    monkeypatch.setattr(subsumption, "_BLOCK_SIZE", block_size)
    match_count = 0
    for seed in range(120):
        rulebase = generate_rulebase(seed, images=False)
        one_selector_rules = [
            replace(rule, selectors=(s,)) for rule in rulebase.rules for s in rule.selectors
        ]
        complexes, classes = [], []
        for rule in (*rulebase.rules, *one_selector_rules):
            complex_ = build_complex(rule.selectors, rulebase.attributes_by_name)
            if is_satisfiable(complex_):
                complexes.append(complex_)
                classes.append(rule.class_name)
        expected_containers, expected_overlaps = {}, {}
        for (i, a), (j, b) in product(enumerate(complexes), repeat=2):
            if i != j and is_subcomplex(a, b) and (j < i or a != b):
                expected_containers.setdefault(i, j)
            if j < i and classes[i] != classes[j] and is_satisfiable(intersect_complexes(a, b)):
                expected_overlaps.setdefault(i, j)
        assert subsumption.find_subsumed(complexes) == expected_containers
        overlaps = subsumption.find_overlapping(complexes, classes)
        first_overlaps = [(i, next(indices)) for i, indices in overlaps]
        assert dict(reversed(first_overlaps)) == expected_overlaps
        match_count += len(expected_containers) * len(expected_overlaps)
    assert match_count > 100


def test_the_engine_fires_on_each_example():
    for seed in range(150):
        rulebase = generate_rulebase(seed, images=False)
        for rule in rulebase.rules:
            complex_ = build_complex(rule.selectors, rulebase.attributes_by_name)
            if not complex_ or not is_satisfiable(complex_):
                continue
            attributes = [rulebase.attributes_by_name[name] for name in complex_]
            example = {a: choose_example_value(complex_[a.name], a) for a in attributes}
            codes = [attribute.encode_value(value) for attribute, value in example.items()]
            assert match_rules([rule], attributes, np.array(codes)[:, None]).all()
            for attribute, value in example.items():
                if attribute.kind is AttributeType.INTEGER:
                    assert value is None or value == int(value)


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("> 3", "> 4", True),
        ("then a", "then b", True),
        ("window=4", "window=5", True),
        ("+1", "+2", False),
        ("> 3", ">3.0", False),
        ("rule r", "locked rule renamed", False),
    ],
)
def test_an_edit_makes_statistics_stale_until_it_is_undone(old, new, stale):
    rulebase = parse("image attribute x = mean(brightness(), window=4) class a class b")
    rule = parse_rule("rule r: if [x > 3] then a +1", rulebase)[0].with_statistics(precision=0.9)
    text = format_rulebase(replace(rulebase, levels=(replace(rulebase.levels[0], rules=(rule,)),)))
    edited_rulebase = parse(text.replace(old, new))
    assert edited_rulebase.rules[0].get_statistic("precision") == (None if stale else 0.9)
    assert ("stale (" in format_rulebase(edited_rulebase)) == stale
    assert (
        any("stale" in p.message for p in list_problems(format_rulebase(edited_rulebase))) == stale
    )
    if stale:
        assert format_rulebase(parse(format_rulebase(edited_rulebase).replace(new, old))) == text


def test_editing_one_rule_makes_even_unstamped_statistics_stale():
    rulebase = parse(f"match strict {DECLARATIONS}rule r: if [x = 1] then a (t: 6)")
    assert parse_rule("rule r: if [x = 2] then a (t: 6)", rulebase, replacing="r")[0].stale
    assert parse_rule("rule r: if [x=1] then a (t: 6)", rulebase, 0, "r")[0] == rulebase.rules[0]
