"""Builds the explanation of a label from what the engine computed on one or more samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from rulekb.engine.inspection import LevelInspection, SelectorInspection, find_mode
from rulekb.engine.levels import Inference, LevelResult, Outcome
from rulekb.engine.logic import LogicTrace
from rulekb.engine.logic_inspection import list_undecided_names
from rulekb.model import Match
from rulekb.model.explanation import (
    Contribution,
    Explanation,
    LevelTrace,
    UnknownReason,
    UnknownTrace,
)
from rulekb.model.pixels import Array
from rulekb.names import resolve_name

_MAX_ROUNDING_ERROR = 1e-4
_UNKNOWN_REASONS = get_args(UnknownReason)

_LevelArrays = LevelResult[Array, Array]


def softmax(scores: Array) -> Array:
    """Return the probabilities for `scores`, whose first axis is the classes."""
    probabilities: Array = np.exp(scores - scores.max(axis=0))
    probabilities /= probabilities.sum(axis=0)
    return probabilities


def find_runner_up(
    best: str, scores: Mapping[str, float], probabilities: Mapping[str, float] | None
) -> str | None:
    """Return the class other than `best` with the highest probability, or else the highest score.

    Over several samples, mean probabilities and mean scores can rank the classes differently.
    """
    others = (name for name in scores if name != best)
    return max(
        others, key=lambda name: ((probabilities or scores)[name], scores[name]), default=None
    )


def build_explanation(
    inference: Inference[Array, Array],
    why_not: str | None,
    unseen: Mapping[str, str],
    interpolated: Outcome[Array] | None = None,
    no_data: bool = False,
    trace: LogicTrace | None = None,
    deciding_names: Sequence[str] = (),
) -> Explanation:
    """Explain the most common label of the samples in `inference`, with means over all of them.

    The failed rules of the class `why_not` are listed too. `unseen` has the text of undeclared
    categories. Pixels may come with their `interpolated` outcome, or be `no_data`. A row comes
    with the `trace` of its logic, and with the `deciding_names` of the attributes that leave
    its label undecided, if those are known.
    """
    class_names, results = inference.class_names, inference.level_results
    outcome, match = interpolated or inference.outcome, results[-1].scorer.match
    unknown = UnknownTrace("no data") if no_data else _trace_unknown(inference, unseen)
    override_mask, _ = _find_overrides(results[-1])
    is_overridden = 2 * int(override_mask.sum()) > len(override_mask)

    inspections, level_traces, contributions = [], [], list[Contribution]()
    for result, weights in zip(results, _compute_level_weights(results), strict=True):
        inspection = LevelInspection(result.scorer, result.values, weights, unseen, trace)
        level_trace = LevelTrace(
            result.scorer.level_number,
            class_names[find_mode(result.outcome.best)],
            _average_by_class(
                class_names, np.where(*_find_overrides(result), result.outcome.scores)
            ),
            inspection.trace_relevant_rules(),
        )
        inspections.append(inspection)
        level_traces.append(level_trace)
        if match is Match.EVIDENCE:
            contributions += inspection.iter_evidence(class_names)
        elif weights.any():
            contributions += _list_cover_contributions(level_trace)
        previous_scores = result.rule_scores
        for step, step_scores in result.steps:
            change = (step_scores - previous_scores) * weights
            contributions += _list_step_contributions(step, class_names, change, level_trace.number)
            previous_scores = step_scores
    if interpolated:
        change = (interpolated.scores - inference.outcome.scores) * ~override_mask
        contributions += _list_step_contributions("interpolate", class_names, change, len(results))
    scores = _average_by_class(class_names, np.where(*_find_overrides(results[-1]), outcome.scores))
    if match is Match.EVIDENCE and outcome.scores.dtype == np.float32:
        _absorb_rounding_errors(contributions, scores)

    failed_rules = []
    if why_not is not None:
        why_not = resolve_name("class", why_not, class_names)
        for inspection in reversed(inspections):
            failed_rules += inspection.trace_failed_rules(class_names.index(why_not))
    best = class_names[find_mode(outcome.best)]
    tied_names = tuple(name for name in class_names if scores[name] == scores[best])
    probabilities = None
    if match is Match.EVIDENCE:
        model_scores = np.where(override_mask, inference.model_scores, outcome.scores)
        probabilities = _average_by_class(class_names, softmax(model_scores))
    explanation = Explanation(
        label=None if unknown else best,
        best=best,
        runner_up=find_runner_up(best, scores, probabilities),
        match=match,
        scores=scores,
        probabilities=probabilities,
        contributions=tuple(contributions),
        levels=tuple(level_traces),
        tie=tied_names if len(tied_names) > 1 and not is_overridden else (),
        unknown=unknown,
        unseen=dict(unseen),
        why_not=why_not,
        failed_rules=tuple(failed_rules),
    )
    return _add_logic(explanation, results[-1], inspections[-1], is_overridden, deciding_names)


def _trace_unknown(
    inference: Inference[Array, Array], unseen: Mapping[str, str]
) -> UnknownTrace | None:
    """Return the most common reason for withholding the label, if most samples get none."""
    rejections, detector = inference.rejections, inference.novelty_detector
    values, best = inference.novelty_values, inference.outcome.best
    counts = {reason: np.count_nonzero(measure > 0) for reason, measure in rejections.items()}
    if 2 * sum(counts.values()) <= len(best):
        return None
    reason: UnknownReason = max(_UNKNOWN_REASONS, key=lambda reason: counts.get(reason, 0))
    if reason != "unlike its class" or not detector:
        return UnknownTrace(reason)
    inspection = SelectorInspection(detector, values, np.ones(len(best)), unseen)
    bounds_indices = np.flatnonzero(detector.class_indices == find_mode(best)).tolist()
    checks = tuple(check for index in bounds_indices for check in inspection.build_checks(index))
    tolerance = detector.class_bounds[bounds_indices[-1]].tolerance if bounds_indices else 0
    novelty = float(detector.compute_novelty(values, best).mean())
    spatial_change = float(rejections[reason].mean()) - novelty
    return UnknownTrace(reason, checks, novelty + tolerance, spatial_change, tolerance)


def _find_overrides(result: _LevelArrays) -> tuple[Array, Array]:
    """Return where `always` or `otherwise` gave the label, and the scores without them."""
    mask, overrides = np.zeros(len(result.outcome.best), bool), result.scorer.overrides
    if overrides and overrides.always_column is not None:
        mask |= result.values[overrides.always_column] > 0
    if overrides and overrides.otherwise_column is not None:
        mask |= result.values[overrides.otherwise_column] == 0
    return mask, result.steps[-1][1] if result.steps else result.rule_scores


def _add_logic(
    explanation: Explanation,
    result: _LevelArrays,
    inspection: LevelInspection,
    is_overridden: bool,
    deciding_names: Sequence[str],
) -> Explanation:
    """Add the derived attributes, the override, and the inputs that left the label unknown."""
    logic, overrides, unknown = inspection.logic, result.scorer.overrides, explanation.unknown
    names = deciding_names or list(explanation.unseen)
    if logic and overrides:
        column, always_rules = overrides.always_column, overrides.always_rules
        rule_number = 0 if column is None else find_mode(result.values[column])
        is_otherwise = is_overridden and not rule_number
        if rule_number:
            undecided = logic.trace_undecided_rules(always_rules[: rule_number - 1])
        else:
            rules = overrides.otherwise_competitors if is_otherwise else result.scorer.rules
            undecided = logic.trace_undecided_rules(always_rules)
            undecided += logic.trace_undecided_rules(rules, two_valued=not is_otherwise)
        explanation = replace(
            explanation,
            chain=logic.build_derivations(),
            override=logic.trace_rule(always_rules[rule_number - 1]) if rule_number else None,
            otherwise=is_otherwise,
            probabilities=None if is_otherwise else explanation.probabilities,
            undecided=tuple(undecided),
        )
        if unknown:
            required = logic.find_failing_names(
                overrides.required_names, overrides.required_conditions
            )
            suspects = deciding_names or [*names, *list_undecided_names(undecided), *required]
            names = (
                required if unknown.reason == "required" else [*logic.iter_root_causes(suspects)]
            )
    if unknown and unknown.reason in ("required", "undecided"):
        values = logic.values if logic else inspection.values
        return replace(explanation, unknown=replace(unknown, inputs={n: values[n] for n in names}))
    return explanation


def _compute_level_weights(results: Sequence[_LevelArrays]) -> list[Array]:
    """Return, for each level and sample, the factor of the level's scores in the final scores."""
    remaining, level_weights = np.ones(len(results[0].outcome.best)), []
    for result in reversed(results):
        weights = (
            remaining if result.final_mask is None else np.where(result.final_mask, 0, remaining)
        )
        level_weights.append(weights)
        remaining = remaining - weights + weights * result.scorer.carry
    return level_weights[::-1]


def _average_by_class(class_names: Sequence[str], scores: Array) -> dict[str, float]:
    means = scores.sum(axis=1, dtype=np.float64) / scores.shape[1]
    return dict(zip(class_names, means.tolist(), strict=True))


def _list_step_contributions(
    step: str, class_names: Sequence[str], change: Array, level_number: int
) -> list[Contribution]:
    return [
        Contribution(step, name, amount, level_number, "spatial")
        for name, amount in _average_by_class(class_names, change).items()
        if amount
    ]


def _list_cover_contributions(level: LevelTrace) -> list[Contribution]:
    """Return a contribution for the rule that gave each class its score."""
    ascending = sorted(level.rules, key=lambda trace: (trace.degree, trace.rule.tie_break_rank))
    return [
        Contribution(trace.rule.name, name, trace.degree, level.number, "rule")
        for name, trace in {trace.rule.class_name: trace for trace in ascending}.items()
        if trace.degree
    ]


def _absorb_rounding_errors(contributions: list[Contribution], scores: Mapping[str, float]) -> None:
    """Add the error of single precision to the last spatial term of each class, in place."""
    residuals, last_spatial_indices = dict(scores), {}
    for index, term in enumerate(contributions):
        residuals[term.class_name] -= term.amount
        if term.kind == "spatial":
            last_spatial_indices[term.class_name] = index
    for name, index in last_spatial_indices.items():
        if abs(residuals[name]) < _MAX_ROUNDING_ERROR:
            term = contributions[index]
            contributions[index] = term._replace(amount=term.amount + residuals[name])
