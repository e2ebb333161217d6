"""Synthetic rows on both sides of each threshold, for the checks that run the engine."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from rulekb.engine.rows import RowEngine
from rulekb.language.solver import Solver, StepLimitExceeded
from rulekb.model import Attribute, AttributeType, Match, Rule, RuleBase
from rulekb.model.dependencies import collect_formula_operands, group_selectors_by_attribute
from rulekb.model.intervals import generate_probe_values, selector_to_intervals
from rulekb.model.pixels import Array

_MAX_SOLVED_RULES = 200
_MAX_SOLVER_STEPS = 20_000  # For finding a sample on which one rule fires.
_REFERENCE_DAY = 20_089.0  # 2025-01-01, in days since 1970.
_DAY_OFFSETS = (0, 2, 10, 30, 100, 400, 1000, 4000, 10000, 30000)


class Samples(NamedTuple):
    """`values` has the shape (inputs, samples).

    If `is_exhaustive`, every row of declared values has the same scores as one of the samples.
    """

    values: Array
    is_exhaustive: bool


def generate_samples(
    engine: RowEngine, rules: Sequence[Rule], count: int, optional: Collection[str] = ()
) -> Samples:
    """Return every combination of probe values, or else `count` random ones.

    In half of the random samples, one of `rules` fires. An input can be missing if it is in
    `optional`, or if a selector lists `?` for it.
    """
    rulebase, inputs = engine.rulebase, engine.attributes
    selectors, operands = group_selectors_by_attribute(rulebase), collect_formula_operands(rulebase)
    probes = [
        list_probe_values(rulebase, a)
        + [math.nan] * (a.name in optional or any(s.missing for s in selectors[a.name]))
        for a in inputs
    ]
    is_graded = engine.match is Match.FLEXIBLE or any(
        a.name in operands or any(s.ramp for s in selectors[a.name]) for a in inputs
    )
    if not is_graded and math.prod(map(len, probes)) <= count:
        return Samples(np.array(list(product(*probes))).T, is_exhaustive=True)
    rng, solver = np.random.default_rng(0), Solver(rulebase)
    values = np.array([rng.choice(probe_values, count) for probe_values in probes])
    rules = rules[:_MAX_SOLVED_RULES]
    for rule_index, rule in enumerate(rules):
        solver.remaining_steps = _MAX_SOLVER_STEPS
        with suppress(StepLimitExceeded):
            boxes = solver.iter_boxes(solver.build_firing_goal(rule))
            example = next(filter(None, map(solver.find_example, boxes)), {})
            for row, attribute in enumerate(inputs):
                if attribute.name in example:
                    code = attribute.encode_value(example[attribute.name])
                    values[row, rule_index : count // 2 : len(rules)] = code
    return Samples(values, is_exhaustive=False)


def list_probe_values(rulebase: RuleBase, attribute: Attribute) -> list[float]:
    """List sorted values on both sides of each threshold.

    The thresholds of a formula's operand are unknown, so it also gets a grid of plausible values.
    """
    selectors = [
        selector
        for rule in rulebase.rules
        for selector in rule.leaf_selectors
        if selector.attribute == attribute.name
    ]
    is_integer = attribute.kind is AttributeType.INTEGER
    edges = {
        float(f"{bound + offset * (selector.ramp or is_integer):.12g}")
        for selector in selectors
        for interval in selector_to_intervals(selector, attribute)
        for bound in filter(math.isfinite, interval)
        for offset in (-1, -0.5, 0, 0.5, 1)
    }
    is_operand = attribute.name in collect_formula_operands(rulebase)
    is_graded = is_operand or rulebase.match is Match.FLEXIBLE
    if is_graded and attribute.low is not None and attribute.high is not None:
        span = attribute.high - attribute.low
        edges |= {attribute.low + span * step / 16 for step in range(17)}
    elif is_operand:
        if attribute.kind is AttributeType.DATE:
            edges |= {_REFERENCE_DAY - days for days in _DAY_OFFSETS}
        else:
            edges |= {digit * 10.0**power for digit in (1, 2, 5) for power in range(-2, 7)}
    values = generate_probe_values(edges, attribute)
    has_times = any(s.ramp or any(number % 1 for number in s.numbers) for s in selectors)
    if attribute.kind is AttributeType.DATE and not has_times:
        return sorted({value // 1 for value in values})
    return values
