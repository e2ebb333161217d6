"""Random rule bases with chained rules, and a brute-force reference for their labels."""

import math
import operator
import random
from itertools import product

import numpy as np

from rulekb.language import parse
from rulekb.model import Group, Match, Op, Origin, Span

UNSEEN = "never seen"
DOMAINS = {
    "x": [0, 1, 2, 3],
    "y": [0, 1, 2, 3],
    "z": [k / 2 for k in range(-1, 8)],
    "colour": ["red", "green", "blue"],
    "size": ["small", "medium", "large"],
}
CATEGORIES = {
    "colour": DOMAINS["colour"],
    "size": DOMAINS["size"],
    "grade": ["poor", "fair", "good"],
}
TOTAL_FORMULAS = ["x + y", "max(x, z) - 1", "abs(x - y) * 2", "min(y, z, 2)", "-z + 2"]
PARTIAL_FORMULAS = [
    "x / y",
    "sqrt(z - 1)",
    "log(x) + 1",
    "(z - 1) ^ (y / 2 - 1)",
    "round(z / 3, 1) * 10",
]


def generate_policy(seed, partial_formulas=False):
    """Return a random rule base.

    `partial_formulas` adds derived values that can be missing, and also ramps, costs, flexible
    matching and tests for unknown. `evaluate_reference` does not support those.
    """
    rng = random.Random(seed)
    match = rng.choice(
        ["strict", "evidence", "flexible"] if partial_formulas else ["strict", "evidence"]
    )

    def generate_selector(names, ramp=False):
        name = rng.choice(names)
        values = CATEGORIES.get(name, [0, 1, 2, 3])
        low, high = (values[k] for k in sorted(rng.sample(range(len(values)), 2)))
        forms = [f"= {low}", f"<> {high}", f"= {low}, {high}"]
        if name not in ("colour", "grade"):
            forms += [f"< {high}", f"<= {low}", f"> {low}", f">= {high}", f"= {low}..{high}"]
        if ramp and name not in CATEGORIES and rng.random() < 0.3:
            return f"[{name} {rng.choice('<>')} {low} +- 1.5]"
        if rng.random() < 0.1:
            return f"[{name} {rng.choice(['= ?', '<> ?', f'= {low}, ?'])}]"
        return f"[{name} {rng.choice(forms)}]"

    def generate_condition(names, depth=0):
        if depth > 1 or rng.random() < 0.75:
            return generate_selector(names, partial_formulas and not depth)
        members = " ".join(generate_condition(names, depth + 1) for _ in range(rng.randint(2, 3)))
        return f"{rng.choice(['any', 'none', '2'])} of ({members})"

    def add_rules(count, names, generate_conclusion, kind=""):
        for _ in range(count):
            conditions = " ".join(generate_condition(names) for _ in range(rng.randint(1, 2)))
            lines.append(f"{kind}rule r{len(lines)}: if {conditions} then {generate_conclusion()}")

    def generate_class_conclusion():
        if match == "evidence":
            return f"{rng.choice('abc')} {rng.choice([-1, 0.1, 0.2, 0.3, 2]):+}"
        return rng.choice("abc") + rng.choice(["", "", " (t: 1)", " (t: 2)"])

    def include_randomly(probability, text):
        return text if rng.random() < probability else ""

    default_chance = 0.6 if partial_formulas else 1
    lines = [
        f"match {match}",
        f"attribute x: 0..3 {include_randomly(0.2, 'required')}",
        "attribute y: 0..3",
        f"attribute z: number {'-1..4' * partial_formulas}",
        f"attribute colour: one of red, green, blue {include_randomly(0.1, 'required')}",
        "attribute size: ordered small, medium, large",
        f"attribute f = {rng.choice(TOTAL_FORMULAS + PARTIAL_FORMULAS * partial_formulas)}",
        "attribute points: total",
        "attribute grade: one of poor, fair, good "
        + include_randomly(default_chance, "default fair"),
        f"attribute bonus: number 0..2 {include_randomly(default_chance, 'default 0')}",
        f"attribute g = points {rng.choice('+-*' + '/' * partial_formulas)} bonus "
        + include_randomly(partial_formulas / 3, "+ y"),
        f"class a {include_randomly(match == 'evidence', 'prior 0.3')} class b class c",
        include_randomly(0.5, f"otherwise {rng.choice('abc')}"),
    ]
    names = [*DOMAINS, "f"]
    add_rules(rng.randint(1, 4), names, lambda: f"points {rng.choice([-1, 0.5, 1, 1, 2]):+}")
    add_rules(
        rng.randint(1, 3), [*names, "points"], lambda: f"grade = {rng.choice(CATEGORIES['grade'])}"
    )
    add_rules(rng.randint(1, 2), [*names, "grade"], lambda: f"bonus = {rng.randint(1, 2)}")
    ranged_names = [*DOMAINS, "grade", "bonus"]
    names = (
        ranged_names
        if match == "flexible"
        else [*ranged_names, "f", "points", "points", "grade", "g"]
    )
    add_rules(rng.choice([0, 0, 1, 2]), names, lambda: rng.choice("abc"), "always ")
    add_rules(rng.randint(1, 4), names, generate_class_conclusion)
    if partial_formulas:
        lines.append(
            include_randomly(0.2, f"unknown unless b has {generate_selector(names)} tolerance 0.5")
        )
        lines.append(include_randomly(0.2 * (match == "evidence"), "unknown if no evidence"))
        lines.append(include_randomly(0.3 * (match == "evidence"), "cost 4 when b is called a"))
    return parse("\n".join(lines))


def generate_rows(seed, count, max_unknown_count=2):
    """Return `count` rows, each with up to `max_unknown_count` missing or unseen values."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        row = {name: rng.choice(values) for name, values in DOMAINS.items()}
        for name in rng.sample(list(DOMAINS), rng.randint(0, max_unknown_count)):
            row[name] = UNSEEN if name in CATEGORIES and rng.random() < 0.4 else None
        rows.append(row)
    return rows


def encode_rows(rows, attributes):
    def encode_value(attribute, value):
        if isinstance(value, str):
            return attribute.values.index(value) if value in attribute.values else -1
        return math.nan if value is None else value

    return np.array(
        [[encode_value(a, row[a.name]) for row in rows] for a in attributes], float
    ).reshape(len(attributes), len(rows))


def evaluate_reference(rulebase, row, inputs):
    """Return the label that all completions of `row` agree on, or else None."""
    formula = next(a.formula for a in rulebase.attributes if a.name == "f")
    row = row | {"f": _evaluate_formula(formula, row)}
    domains = DOMAINS | {"f": DOMAINS["z"]}
    choices = [
        domains[name] if value is None else [value, *domains[name]] if value == UNSEEN else [value]
        for name, value in row.items()
    ]
    labels = set()
    for values in product(*choices):
        assumed = dict(zip(row, values, strict=True))
        actual = {name: None if row[name] is None else assumed[name] for name in row}
        labels.add(_compute_label(rulebase, actual, assumed, inputs))
    return labels.pop() if len(labels) == 1 else None


def _compute_label(rulebase, actual, assumed, inputs):
    def evaluate_condition(condition, two_valued=False):
        if isinstance(condition, Group):
            count = sum(map(evaluate_condition, condition.members))
            return count >= condition.count if condition.count else not count
        return _evaluate_selector(
            condition, (actual if two_valued or condition.missing else assumed)[condition.attribute]
        )

    def evaluate_rule(rule, two_valued=False):
        return all(evaluate_condition(condition, two_valued) for condition in rule.selectors)

    for a in rulebase.attributes:
        if a.name not in actual:
            assigning_rules = (
                r
                for r in rulebase.rules
                if r.assignments and r.subject == a.name and evaluate_rule(r)
            )
            values = [rule.assignments[0].value for rule in assigning_rules]
            value = sum(values) if a.origin is Origin.TOTAL else [*values, a.default][0]
            value = _evaluate_formula(a.formula, actual) if a.formula else value
            actual[a.name] = assumed[a.name] = value
    if overrides := [rule for rule in rulebase.rules if rule.always and evaluate_rule(rule)]:
        return overrides[0].class_name
    if any(a.required and actual[a.name] in (None, UNSEEN) for a in rulebase.attributes):
        return None
    handles_missing = {
        s.attribute for r in rulebase.rules for s in r.leaf_selectors if _evaluate_selector(s, None)
    }
    if all(actual[name] is None for name in inputs) and not handles_missing >= set(inputs):
        return None
    rules = [rule for rule in rulebase.rules if rule.conclusions and not rule.always]
    fired, strict = (
        [rule for rule in rules if evaluate_rule(rule, True)],
        rulebase.match is Match.STRICT,
    )
    if not fired and rulebase.otherwise:
        competitors = (r for r in rules if not strict or r.class_name != rulebase.otherwise)
        return None if any(map(evaluate_rule, competitors)) else rulebase.otherwise
    if strict:
        top = max((rule.get_statistic("t") or 0 for rule in fired), default=0)
        winners = {rule.class_name for rule in fired if (rule.get_statistic("t") or 0) == top}
        return winners.pop() if len(winners) == 1 else None
    scores = dict.fromkeys("abc", 0) | dict(rulebase.levels[0].priors)
    for rule in fired:
        scores[rule.class_name] += rule.conclusions[0].weight
    return max("abc", key=lambda name: round(scores[name], 9))


def _evaluate_selector(selector, value):
    if value is None or value == UNSEEN:
        return (selector.op is Op.NE) if value else selector.missing and selector.op is not Op.NE
    rank = CATEGORIES[selector.attribute].index if selector.attribute in CATEGORIES else float
    if selector.op in (Op.EQ, Op.NE):
        spans = (v if isinstance(v, Span) else Span(v, v) for v in selector.values)
        return any(rank(s.low) <= rank(value) <= rank(s.high) for s in spans) == (
            selector.op is Op.EQ
        )
    compare = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
    return compare[selector.op](rank(value), rank(selector.values[0]))


def _evaluate_formula(term, row):
    if isinstance(term, str | float):
        return row[term] if isinstance(term, str) else term
    operands = [_evaluate_formula(operand, row) for operand in term.operands]
    if None in operands:
        return None
    minus = operator.sub if operands[1:] else operator.neg
    functions = {
        "+": operator.add,
        "-": minus,
        "*": operator.mul,
        "min": min,
        "max": max,
        "abs": abs,
    }
    return functions[term.op](*operands)
