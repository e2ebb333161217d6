"""Verification of the monotonicity constraints `raises` and `lowers`.

A constraint holds if every rule that depends on its attribute has the right direction. A rule with
the wrong direction may still be offset by another one, so the engine then labels samples along the
attribute in search of a counterexample. That is a proof only if the samples are exhaustive.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rulekb.language.literals import format_name
from rulekb.language.printer import format_fact, format_value
from rulekb.model import Attribute, Match, Op, Rule, RuleBase, Selector, flatten_conditions
from rulekb.model.dependencies import find_input_attributes, resolve_dependencies

_SLOPES = {Op.LT: -1, Op.LE: -1, Op.GT: 1, Op.GE: 1}
_SAMPLE_BUDGET = 100_000  # Sets the number of samples that are labelled for one constraint.
_PROBABILITY_TOLERANCE = 1e-7  # Covers the rounding of scores.


class ConstraintViolation(NamedTuple):
    """`rule` is the likely cause. `evidence` is a counterexample, or None for a suspicion."""

    constraint: str
    rule: Rule
    evidence: str | None


def find_violations(
    rulebase: RuleBase, include_sampled: bool = False
) -> Iterator[ConstraintViolation]:
    """Yield the constraints that `rulebase` breaks, or may break if their attribute is derived.

    `include_sampled` adds those that hold on a sample of the cases, but are not proved.
    """
    for attribute in rulebase.attributes:
        constraints = [("raises", 1, class_name) for class_name in attribute.raises]
        constraints += [("lowers", -1, class_name) for class_name in attribute.lowers]
        for keyword, sign, class_name in constraints:
            suspects = list(_find_suspect_rules(rulebase, attribute, class_name, sign))
            if not suspects:
                continue
            constraint = f"{format_name(attribute.name)} {keyword} {format_name(class_name)}"
            if attribute.is_derived:  # A sample cannot set its value directly.
                yield ConstraintViolation(constraint, suspects[0], None)
            elif result := _find_counterexample(rulebase, attribute, class_name, sign, suspects):
                rule, evidence = result
                if evidence or include_sampled:
                    yield ConstraintViolation(constraint, rule, evidence)


def _find_suspect_rules(
    rulebase: RuleBase, attribute: Attribute, class_name: str, sign: int
) -> Iterator[Rule]:
    """Yield the class rules that depend on `attribute` and are not provably monotone in it.

    `sign` is 1 for `raises` and -1 for `lowers`. With `otherwise`, every such rule that
    scores is suspect, because the default class is certain until some rule fires.
    """
    dependent_names = {attribute.name} | {
        derived.name
        for derived in rulebase.attributes
        if derived.is_derived and attribute in resolve_dependencies(rulebase, [derived.name])
    }
    for rule in (rule for rule in rulebase.enabled_rules if rule.conclusions):
        weights = {
            name: float(name == rule.class_name) if rule.always else rule.get_weight(name)
            for name in rulebase.class_names
        }
        margins = [sign * (weights[class_name] - weight) for weight in weights.values()]
        is_additive = rule.always or (rulebase.match is Match.EVIDENCE and not rulebase.otherwise)
        for condition in rule.selectors:
            if dependent_names.isdisjoint(
                leaf.attribute for leaf in flatten_conditions([condition])
            ):
                continue
            slope = None
            if isinstance(condition, Selector) and condition.attribute == attribute.name:
                slope = _SLOPES.get(condition.op) if condition.values else 0
            if not is_additive or slope is None or any(slope * margin < 0 for margin in margins):
                yield rule
                break


def _find_counterexample(
    rulebase: RuleBase, attribute: Attribute, class_name: str, sign: int, suspects: list[Rule]
) -> tuple[Rule, str | None] | None:
    """Sweep `attribute` upward from many starting samples, and find the largest violation.

    Returns a suspect whose firing differs between the two samples, and a description of them.
    Without a violation, returns None if the search was exhaustive, and else no description.
    """
    import numpy as np

    from rulekb.engine.derived import match_chained_rules
    from rulekb.engine.explanation import softmax
    from rulekb.engine.rows import RowEngine
    from rulekb.evaluation.samples import generate_samples, list_probe_values

    engine = RowEngine(rulebase, closed_set=True)
    inputs, class_index = list(engine.attributes), rulebase.class_names.index(class_name)
    row, probes = inputs.index(attribute), list_probe_values(rulebase, attribute)
    # Without undecided conditions, a row with missing values has probabilities like any other.
    has_probabilities = rulebase.match is Match.EVIDENCE and not engine.scorer.logic
    optional = [column.name for column in inputs if has_probabilities]
    count = 2 + _SAMPLE_BUDGET // len(probes)
    starts, is_exhaustive = generate_samples(engine, suspects, count, optional)
    # The starts hold values that satisfy selectors on formulas, which the probes can miss.
    sweep = np.union1d(probes, starts[row, ~np.isnan(starts[row])])
    starts = starts[:, : 2 + 2 * _SAMPLE_BUDGET // len(sweep)]
    values = starts.repeat(len(sweep), axis=1)
    values[row] = np.tile(sweep, starts.shape[1])
    decisions = engine.classify(values)
    probabilities = decisions.best == class_index
    if rulebase.match is Match.EVIDENCE:
        is_certain = decisions.confidence == 1  # As where an `always` rule fires.
        probabilities = np.where(is_certain, probabilities, softmax(decisions.scores)[class_index])

    # Each row of `curves` is one sweep, which must never decrease.
    curves = sign * probabilities.astype(float).reshape(-1, len(sweep))
    drops = np.maximum.accumulate(curves, axis=1) - curves
    start, trough = np.unravel_index(drops.argmax(), drops.shape)
    if drops[start, trough] <= _PROBABILITY_TOLERANCE:
        return None if is_exhaustive else (suspects[0], None)
    peak = trough - curves[start, trough::-1].argmax()
    pair = start * len(sweep) + np.array([peak, trough])
    fires_at_peak, fires_at_trough = match_chained_rules(
        rulebase, suspects, inputs, values[:, pair]
    ).T
    rule = suspects[int((fires_at_peak != fires_at_trough).argmax())]

    decoded = {
        column.name: [column.decode_value(value) for value in column_values[pair]]
        for column, column_values in zip(inputs, values, strict=True)
    }
    context = ", ".join(
        format_fact(column.name, decoded[column.name][0], {column.name: column})
        for column in find_input_attributes(rulebase, [rule])
        if column != attribute
    )
    low, high = (format_value(value, attribute) for value in decoded[attribute.name])
    at_low, at_high = (f"{float(probabilities[sample]):.1%}" for sample in pair)
    description = (
        f"from {low} to {high}, the chance of {format_name(class_name)} "
        f"can go from {at_low} to {at_high}"
    )
    return rule, f"{description}, where {context}" if context else description
