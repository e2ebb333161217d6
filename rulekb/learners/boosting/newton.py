"""The joint fit of one score's weights, thresholds and ramp widths, by Gauss-Newton steps.

With the other classes' scores fixed, the loss is logistic in one class's score. A quadratic model
of that loss gives the next step. It also gives the gain of adding a rule, and the cost of removing
one, after all other parameters have adapted.
"""

from dataclasses import dataclass, replace

import numpy as np

from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.boosting.terms import Terms
from rulekb.learners.weights import PRIOR_L2, compute_penalty, compute_ridges
from rulekb.model.pixels import Array

_MAX_SCORE_STEP = 4  # A confidently misclassified sample has no curvature to bound its step.
_NEGLIGIBLE_DERIVATIVE = 0.03  # Samples with less gradient plus curvature are subsampled.
_MIN_SAMPLE_SIZE = 1000
_MIN_STEP_FRACTION = 0.2

# The score is not linear in the ends of a ramp, so their steps are damped and bounded.
_END_DAMPING, _RELATIVE_END_DAMPING = 1.0, 0.02
_MAX_INWARD_SHIFT, _MAX_OUTWARD_SHIFT = 0.35, 1.5  # In widths of the ramp.

_DUPLICATE_CORRELATION = 0.9  # Rules with a higher correlation count as duplicates.
_SAME_ATTRIBUTES_CORRELATION = 0.7  # The same limit for rules that test the same attributes.
_MAX_DUPLICATE_GAIN = 12  # Chance and the penalty can explain a smaller gain.


@dataclass(frozen=True)
class LogisticLoss:
    """The penalised loss as a function of one class's learned score.

    `other_class_logsumexp` is the log of the other classes' summed odds, minus this class's base
    score. `target_signs` is 1 for the samples of the class, and -1 for all others.
    """

    other_class_logsumexp: Array
    target_signs: Array
    weights: Array
    l2: float

    def compute_loss(self, terms: Terms, score: Array) -> float:
        """Return the loss of `score`, the sum of `terms` on each sample, plus their penalty."""
        deficits = (self.other_class_logsumexp - score) * self.target_signs
        losses = np.maximum(deficits, 0) + np.log(1 + np.exp(-np.minimum(np.abs(deficits), 40)))
        prior_penalty = PRIOR_L2 * float(terms.weights[0]) ** 2 / 2
        weight_penalty = compute_penalty(terms.weights[1:], self.l2)
        return float((losses * self.weights).sum()) + weight_penalty + prior_penalty

    def sample_derivatives(
        self, score: Array, uniforms: Array, sample_size: int
    ) -> tuple[Array, Array, Array]:
        """Return about `sample_size` rows, and their gradients and curvatures at `score`.

        Rows are drawn in proportion to their derivatives, using the random numbers `uniforms`. The
        derivatives are those of the log likelihood, rescaled so that their sums are unbiased.
        """
        margins = (score - self.other_class_logsumexp) * self.target_signs
        errors = 1 / (1 + np.exp(np.clip(margins, -30, 30)))
        curvatures = self.weights * errors * np.maximum(1 - errors, 1 / _MAX_SCORE_STEP)
        errors *= self.weights
        magnitudes = errors + curvatures
        total, threshold = float(magnitudes.sum()), 0.0
        if len(magnitudes) > _MIN_SAMPLE_SIZE:
            negligible = min(_NEGLIGIBLE_DERIVATIVE, total / _MIN_SAMPLE_SIZE)
            threshold = max(total / sample_size, negligible)
        rows = np.flatnonzero(magnitudes > threshold * uniforms[: len(magnitudes)])
        factors = np.maximum(threshold / magnitudes[rows], 1)
        gradients = errors[rows] * self.target_signs[rows] * factors
        return rows.astype(np.uint32), gradients, curvatures[rows] * factors


@dataclass(frozen=True)
class ParameterUpdate:
    """A step from `terms`. Each row of `steps` holds a term's weight and then its slots' ends."""

    terms: Terms
    steps: Array

    def apply_fraction(self, fraction: float, bins: BinnedData) -> Terms:
        """Return the terms after `fraction` of the step. No rule's weight falls below 0."""
        terms, steps = self.terms, fraction * self.steps
        shifts = steps[:, 1:].reshape(terms.ends.shape)
        shifts = np.maximum(shifts, (-_MAX_OUTWARD_SHIFT, -_MAX_INWARD_SHIFT))
        shifts = np.minimum(shifts, (_MAX_INWARD_SHIFT, _MAX_OUTWARD_SHIFT))
        ends = terms.ends + shifts * terms.widths[..., None]
        lows, highs = _get_value_ranges(terms, bins)
        ends = np.minimum(np.maximum(ends, lows), highs)
        # A ramp does not move if it is frozen, or if its width would become 0.
        moves = terms.is_ramp & ~terms.frozen[:, None] & (ends[..., 0] != ends[..., 1])
        weights = terms.weights + steps[:, 0]
        weights[1:] = np.maximum(weights[1:], 0)
        return replace(terms, ends=np.where(moves[..., None], ends, terms.ends), weights=weights)

    def compute_log_widening(self, updated: Terms) -> float:
        """Return the total increase of the logarithms of the ramps' widths in `updated`."""
        is_ramp = self.terms.is_ramp
        return float(np.log(updated.widths[is_ramp] / self.terms.widths[is_ramp]).sum())


def _get_value_ranges(terms: Terms, bins: BinnedData) -> tuple[Array, Array]:
    """Return the first and the last knot of each slot's attribute, each as (terms, slots, 1)."""
    return bins.knots[terms.attribute_indices, :1], bins.knots[terms.attribute_indices, -1:]


@dataclass(frozen=True)
class CandidateRules:
    """Terms that could be added. Each replaces the term at `replaced`, or none if that is 0.

    `gains` is twice the decrease of the loss at the optimal weights. `projections` is (parameters,
    candidates), and holds each candidate's regression on the model's current parameters.
    """

    terms: Terms
    replaced: Array
    gains: Array
    projections: Array


class QuadraticModel:
    """The second-order approximation of the loss around `terms`, of which the first is the prior.

    `sample` is the result of `LogisticLoss.sample_derivatives`. Each term has a row of parameters:
    its weight, and then the two ends of each slot. Of the ends, only those of ramps are active.

    `gain` is twice the decrease of the loss after a full step. `noise` is the ratio of the squared
    gradients to the curvatures, which is near 0 if the classes are separated without error.
    """

    def __init__(
        self,
        bins: BinnedData,
        terms: Terms,
        sample: tuple[Array, Array, Array],
        l2: float,
        ramp_smoothing: float,
    ) -> None:
        self.bins, self.terms = bins, terms
        self.rows, gradients, self.curvatures = sample
        self._row_scales = np.sqrt(self.curvatures)
        self._residuals = gradients / self._row_scales
        self._jacobian = terms.compute_jacobian(bins, self.rows, self._row_scales)
        hessian = (self._jacobian @ self._jacobian.T).astype(np.float64)
        gradient = (self._jacobian @ self._residuals).astype(np.float64)

        self._is_active = np.ones((len(terms), 1 + terms.ends[0].size), bool)
        self._is_active[:, 1:] = terms.is_ramp.repeat(2, axis=1)
        # The index of each active parameter in the Jacobian, the Hessian and the step.
        self._indices = self._is_active.cumsum().reshape(self._is_active.shape) - 1
        weight_indices, end_indices = self._indices[:, 0], self._indices[:, 1:]
        self._ridges = compute_ridges(terms.weights, l2)
        self._ridges[0] = l2  # For the candidates that replace no term.
        self._gram = hessian[weight_indices[:, None], weight_indices]

        is_active_end, diagonal = self._is_active[:, 1:], hessian.diagonal()
        gradient[end_indices[is_active_end].reshape(-1, 2)] += -ramp_smoothing, ramp_smoothing
        damping = _END_DAMPING + ramp_smoothing + _RELATIVE_END_DAMPING * diagonal
        damping[end_indices[is_active_end & self._find_pinned_ends(gradient)]] = 1e12
        damping[weight_indices], damping[0] = self._ridges, PRIOR_L2
        gradient[weight_indices] -= damping[weight_indices] * terms.weights
        self._inverse = np.linalg.inv(hessian + np.diag(damping + 1e-5 * diagonal))
        self._step = self._inverse @ gradient
        self.gain = float(self._step @ gradient)
        self.noise = float(gradients @ gradients / self.curvatures.sum())
        # Noise above 1 comes from subsampling. The step is shortened by the gain that it explains.
        is_subsampled = len(self.rows) < len(bins.codes)
        chance_gain = max(self.noise - 1, 0) * len(gradient) * is_subsampled
        self._step_fraction = max(1 - chance_gain / (self.gain + 1e-9), _MIN_STEP_FRACTION)

    def _find_pinned_ends(self, gradient: Array) -> Array:
        """Flag the frozen ends, and those that `gradient` pushes beyond the range of the data."""
        terms = self.terms
        pushes = gradient[self._indices[:, 1:]].reshape(terms.ends.shape) * terms.widths[..., None]
        lows, highs = _get_value_ranges(terms, self.bins)
        is_at_limit = np.where(pushes < 0, terms.ends <= lows, terms.ends >= highs)
        return np.asarray(is_at_limit.reshape(len(terms), -1) | terms.frozen[:, None])

    def compute_residual_gradient(self) -> Array:
        """Return the gradient that remains on each row after a full step."""
        residuals = self._residuals - self._step.astype(np.float32) @ self._jacobian
        return np.asarray(residuals * self._row_scales)

    def _compute_removal_blocks(self, term_indices: Array) -> tuple[Array, Array, Array]:
        """Return what the removal of each term involves.

        That is the indices of its parameters, their curvature after all others have adapted, and
        the displacement that undoes their step and sets the weight to 0.
        """
        indices, is_active = self._indices[term_indices], self._is_active[term_indices]
        covariances = self._inverse[indices[:, :, None], indices[:, None, :]]
        is_active_pair = is_active[:, :, None] & is_active[:, None, :]
        identity = np.eye(is_active.shape[1])
        curvatures = np.linalg.inv(np.where(is_active_pair, covariances, identity))
        displacements = self._step[indices]
        displacements[:, 0] += self.terms.weights[term_indices]
        is_rule = (term_indices > 0)[:, None, None]
        return indices, curvatures * is_active_pair * is_rule, displacements

    def compute_removal_costs(self) -> Array:
        """Return twice the increase of the loss if each term were removed."""
        _, curvatures, displacements = self._compute_removal_blocks(np.arange(len(self.terms)))
        return np.asarray(np.einsum("ri,rij,rj->r", displacements, curvatures, displacements))

    def evaluate_candidates(self, terms: Terms, replaced: Array) -> CandidateRules:
        """Compute the gain G² / H of each of `terms`, with the current parameters projected out.

        Each candidate replaces the current term at its index in `replaced`, or none if that is 0.
        A candidate whose weight would be negative, or that duplicates a term, has a gain of -inf.
        """
        columns = terms.compute_degrees(self.bins, self.rows)
        columns *= self._row_scales
        products = (self._jacobian @ columns.T) * terms.signs
        projections = self._inverse @ products
        squares = np.einsum("cm,cm->c", columns, columns)
        h = np.maximum(squares - (products * projections).sum(axis=0), 0) + self._ridges[replaced]
        g = (columns @ self._residuals) * terms.signs - self._step @ products

        # Correct G, H and the gain for the removal of the replaced term.
        indices, curvatures, displacements = self._compute_removal_blocks(replaced)
        candidates = np.arange(len(terms))
        vectors = np.stack([projections[indices, candidates[:, None]], displacements], axis=1)
        corrections = vectors @ curvatures @ vectors.transpose(0, 2, 1)
        g, h = g + corrections[:, 0, 1], h + corrections[:, 0, 0]
        duplicates = self._find_duplicates(terms, products[self._indices[:, 0]], squares)
        duplicates[replaced, candidates] = duplicates[0] = False
        is_valid = (g > 0) & ~duplicates.any(axis=0)
        gains = np.where(is_valid, g * g / h - corrections[:, 1, 1], -np.inf)
        return CandidateRules(replace(terms, weights=g / h), replaced, gains, projections)

    def _find_duplicates(self, terms: Terms, products: Array, squares: Array) -> Array:
        """Return whether each of `terms` duplicates each current term, as (current, new).

        `products` holds their inner products, and `squares` the squared norms of `terms`. A highly
        correlated term would gain only by splitting the penalty. A second threshold on the same
        attribute in the same direction would start a staircase, where one ramp is simpler.
        """
        sums, current_squares = self._gram[0], self._gram.diagonal()
        means = sums / sums[0]
        covariances = products - means[:, None] * products[0]
        variances = current_squares - means * sums, squares - products[0] ** 2 / sums[0]
        current_trends, new_trends = (t.compute_trends(self.bins) for t in (self.terms, terms))
        is_staircase = (current_trends[:, None] == new_trends) & (new_trends != 0)
        current, new = (np.sort(t.attribute_indices, axis=1) for t in (self.terms, terms))
        is_similar = (current[:, None] == new).all(axis=2) & (covariances > 0)
        limits = np.where(is_similar, _SAME_ATTRIBUTES_CORRELATION, _DUPLICATE_CORRELATION) ** 2
        return np.asarray(is_staircase | (covariances**2 > limits * np.outer(*variances)))

    def find_redundant_terms(self) -> Array:
        """Flag each term that duplicates an earlier rule and whose removal costs little."""
        duplicates = self._find_duplicates(self.terms, self._gram, self._gram.diagonal())
        is_duplicate = np.triu(duplicates, 1)[1:].any(axis=0)
        return np.asarray(is_duplicate & (self.compute_removal_costs() < _MAX_DUPLICATE_GAIN))

    def compute_update(self, removed: int = 0) -> ParameterUpdate:
        """Return the step of all parameters, without the term at `removed` unless that is 0."""
        return self._build_update(self._step_fraction * self._step, removed)

    def compute_update_with_candidate(
        self, candidates: CandidateRules, index: int
    ) -> ParameterUpdate:
        """Return the step of all parameters after adding the candidate at `index`."""
        term, replaced = candidates.terms.take_rows([index]), int(candidates.replaced[index])
        weight, initial_weight = term.weights[0], self.terms.weights[replaced] * (replaced > 0)
        step = self._step_fraction * self._step - weight * candidates.projections[:, index]
        update = self._build_update(step, replaced)
        steps = np.concatenate([update.steps, np.zeros_like(update.steps[:1])])
        term.weights[0], steps[-1, 0] = initial_weight, weight - initial_weight
        return ParameterUpdate(Terms.concatenate_all(update.terms, term), steps)

    def _build_update(self, step: Array, removed: int) -> ParameterUpdate:
        if not removed:
            return ParameterUpdate(self.terms, step[self._indices] * self._is_active)
        indices = self._indices[removed][self._is_active[removed]]
        displacement, covariances = step[indices], self._inverse[:, indices]
        displacement[0] += self.terms.weights[removed]
        step = step - covariances @ np.linalg.solve(covariances[indices], displacement)
        remaining = np.delete(np.arange(len(self.terms)), removed)
        steps = step[self._indices] * self._is_active
        return ParameterUpdate(self.terms.take_rows(remaining), steps[remaining])
