"""The data that weights are fitted to, their penalty, and their fit for fixed conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulekb.learners.examples import get_sample_weights
from rulekb.learners.statistics import compute_evidence
from rulekb.learners.vetoes import Veto, build_vetoes
from rulekb.model import Rule
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

PRIOR_L2 = 0.01  # Keeps the prior of a class without examples finite.
# The penalty flattens above this weight, so that one strong rule costs less than two copies.
_PENALTY_KNEE = 2.0
# This fraction of the penalty stays quadratic, which bounds the weights of error-free rules.
_QUADRATIC_FRACTION = 0.01
_MAX_ITERATIONS = 200


@dataclass(frozen=True)
class FitData:
    """The class index and the weight of each sample, and the scores that a fit starts from.

    No fitted parameter changes `base_scores`. `previous_scores` are those of the previous level,
    which the fitted carry multiplies. Both are (classes, samples). No new rule may repeat one of
    `vetoes`.
    """

    target: Array
    weights: Array
    base_scores: Array
    previous_scores: Array | None = None
    vetoes: Sequence[Veto] = ()


def build_fit_data(
    examples: Examples,
    fixed_rules: Sequence[Rule],
    previous_scores: Array | None = None,
    other_rules: Sequence[Rule] = (),
) -> FitData:
    """Scale the sample weights to a mean of 1, and get scores and vetoes from `fixed_rules`.

    The disabled rules among `other_rules` are vetoes too.
    """
    if previous_scores is not None:
        previous_scores = previous_scores - previous_scores.max(axis=0)
        previous_scores = np.ascontiguousarray(previous_scores, np.float32)
    weights = get_sample_weights(examples)
    return FitData(
        examples.target.astype(np.int32),
        (weights / weights.mean()).astype(np.float32),
        compute_evidence(fixed_rules, examples),
        previous_scores,
        build_vetoes([*dict.fromkeys([*fixed_rules, *other_rules])], examples),
    )


def compute_penalty(weights: Array, l2: float) -> float:
    """Return a penalty that is `l2 / 2` times the squares of small `weights`, and less if large."""
    flattened = _PENALTY_KNEE**2 * np.log1p((weights / _PENALTY_KNEE) ** 2)
    return float(l2 / 2 * (flattened + _QUADRATIC_FRACTION * weights**2).sum())


def compute_ridges(weights: Array, l2: float) -> Array:
    """Return the derivative of the penalty by each of `weights`, divided by that weight."""
    return l2 * (1 / (1 + (weights / _PENALTY_KNEE) ** 2) + _QUADRATIC_FRACTION)


def fit_weights(
    degrees: Array,
    rule_indices: Array,
    class_indices: Array,
    min_weights: Array,
    data: FitData,
    l2: float,
) -> tuple[Array, Array, float]:
    """Return the weights, priors and carry that minimise the penalised log loss, by L-BFGS.

    `degrees` is (rules, samples). Weight `j` belongs to the rule `rule_indices[j]` and the class
    `class_indices[j]`, and is at least `min_weights[j]`.
    """
    from scipy.optimize import Bounds, minimize
    from scipy.sparse import csr_array

    weight_count, class_count = len(rule_indices), len(data.base_scores)
    previous = data.previous_scores
    if previous is None:
        previous = np.zeros_like(data.base_scores)
    true_entries = data.target, np.arange(len(data.target))

    def sum_by_parameter(values: Array) -> Array:
        by_weight = [
            degrees[rule] @ values[k] for rule, k in zip(rule_indices, class_indices, strict=True)
        ]
        return np.concatenate([by_weight, values.sum(axis=1), [np.vdot(values, previous)]])

    # Scaling each parameter by its initial curvature saves most of the iterations.
    curvature = np.abs(
        sum_by_parameter(np.broadcast_to(data.weights / class_count, previous.shape))
    )
    scales = (curvature + 1) ** -0.5

    def compute_objective(scaled_parameters: Array) -> tuple[float, Array]:
        parameters = (scales * scaled_parameters).astype(np.float32)
        weights, offsets = parameters[:weight_count], parameters[weight_count:]
        matrix = csr_array((weights, (class_indices, rule_indices)), (class_count, len(degrees)))
        scores = matrix @ degrees
        # The offsets are the priors, followed by the carry.
        scores += data.base_scores + offsets[:-1, None] + offsets[-1] * previous
        scores -= scores.max(axis=0)
        odds = np.exp(np.maximum(scores, -40))
        totals = odds.sum(axis=0)
        loss = (data.weights * (np.log(totals) - scores[true_entries])).sum(dtype=np.float64)
        errors = odds * (data.weights / totals)
        errors[true_entries] -= data.weights
        penalty_gradient = np.concatenate(
            [compute_ridges(weights, l2) * weights, PRIOR_L2 * offsets]
        )
        return (
            loss + compute_penalty(weights, l2) + PRIOR_L2 * (offsets @ offsets) / 2,
            scales * (sum_by_parameter(errors) + penalty_gradient),
        )

    solution = minimize(
        compute_objective,
        np.zeros(len(scales)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.concatenate([min_weights, np.full(class_count + 1, -np.inf)])),
        options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-7, "gtol": 1e-3},
    )
    parameters = scales * solution.x
    return parameters[:weight_count], parameters[weight_count:-1], float(parameters[-1])
