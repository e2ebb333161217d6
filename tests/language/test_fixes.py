"""Applying a fix that `check` offers never changes a label or a confidence."""

import random
import re
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np

from rulekb.engine.rows import RowEngine
from rulekb.language import analyse_text, parse
from rulekb.model import Conclusion

DECLARATIONS = """\
attribute x: 0..3
attribute y: number 0..3
attribute k: one of p, q
attribute f: number 0..4 = x + 1
attribute points: total
"""
# Fractional, out of range, unseen (-1) and missing values are included.
VALUES = {"x": [0, 1, 1.5, 2, 3, 7], "y": [-1, 0, 1, 1.5, 2, 3, 7], "k": [-1, 0, 1]}
ROWS = np.array(list(product(*([*values, np.nan] for values in VALUES.values())))).T


def generate_rule_text(seed):
    """Return a rule file with one statement on each line, and many overlapping conditions."""
    rng = random.Random(seed)
    match = rng.choice(["strict", "evidence", "flexible"])
    names = rng.sample("xykf", 2)

    def generate_condition(depth=0):
        name, number = rng.choice(names), rng.randint(0, 3)
        if not depth and rng.random() < 0.1:
            return f"any of ({generate_condition(1)} {generate_condition(1)})"
        tests = ["= p", "<> q", "= p, q", "= p, ?"]
        if name != "k":
            tests = [f"{op} {number}" for op in ("=", "<>", "<", "<=", ">", ">=")]
            tests += ["= 1..2", f"> {number}, ?", f"> {number} +- 1"]
        return f"[{name} {rng.choice([*tests, '<> ?', '= ?'])}]"

    def generate_conclusion():
        first, second = rng.sample("ab", 2)
        if match == "evidence" or rng.random() < 0.1:
            return f"{first} {rng.choice([-1, 1, 2]):+}"
        return first + rng.choice(["", "", " (t: 1)", " (t: 2)", f", {second}"])

    pool = [generate_condition() for _ in range(4)]
    lines = [f"match {match}", DECLARATIONS, "class a", "class b", "class c prior +1"]
    for index in range(rng.randint(2, 5)):
        conditions = " ".join(rng.choices(pool, k=rng.randint(1, 3)))
        modifier, conclusion = rng.choice(
            [("always ", "c"), ("", "points +1"), *[("", generate_conclusion())] * 5]
        )
        lines.append(f"{modifier}rule r{index}: if {conditions} then {conclusion}")
    lines += rng.choice([[], ["always rule total: if [points >= 1] then b"]])
    return "\n".join(lines + rng.choice([[], ["otherwise c"]]))


def apply_fix(text, problem):
    """Return the rule base after the fix of `problem`, or None if the fix is no definite edit."""
    lines, rulebase = text.split("\n"), parse(text)
    if problem.fix.startswith("merge"):
        pattern = r"the rule (\w+) .* (\w+) \(line"
        rule, other = (
            next(rule for rule in rulebase.rules if rule.name == name)
            for name in re.match(pattern, problem.message).groups()
        )
        weight = rule.conclusions[0].weight + other.conclusions[0].weight
        merged = replace(other, conclusions=(Conclusion(other.class_name, weight),))
        return rulebase.with_rules(merged).map_rules(lambda r: None if r is rule else r)
    if not re.search(r"(^|, or )(remove|delete)", problem.fix):
        return None
    start, source = problem.column - 1, problem.source
    if "weights" in problem.fix:
        return parse(re.sub(r"(then [ab]) [-+]\d", r"\1", text))
    if "prior" in problem.message:
        lines[problem.line - 1] = "class c"
    elif "selector" in problem.message:
        lines[problem.line - 1] = source[:start] + source[start + problem.length :]
    else:
        del lines[problem.line - 1]
    return parse("\n".join(lines))


def classify_rows(rulebase):
    """Return each row's label, and the confidence of those that are known."""
    engine = RowEngine(rulebase)
    decisions = engine.classify(ROWS[[list(VALUES).index(a.name) for a in engine.attributes]])
    return decisions.index, np.where(decisions.index < 0, 0, decisions.confidence)


def check_fixes(seeds):
    """Assert the property for each seed. Returns how often each kind of warning had a fix."""
    counts = Counter()
    for seed in seeds:
        analysis = analyse_text(text := generate_rule_text(seed))
        if analysis.errors or not any(rule.affects_scores for rule in analysis.rulebase.rules):
            continue
        expected = classify_rows(analysis.rulebase)
        for problem in analysis.problems:
            if (edited := apply_fix(text, problem)) is not None:
                message = f"seed {seed}:\n{text}\n{problem.render('file')}"
                np.testing.assert_allclose(classify_rows(edited), expected, err_msg=message)
                counts.update(re.findall("redundant|subsumed|unused|prior|merge", message))
    return counts


def test_no_fix_changes_a_result():
    assert check_fixes(range(40)).keys() == {"redundant", "subsumed", "unused", "prior", "merge"}
