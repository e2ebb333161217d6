"""Choosing, among measures and the ratios of any two, the few that tell the classes apart best.

A threshold on one measure cannot say "more vertical than horizontal", and contrast moves all
measures together. A ratio is a difference of logarithms, so the class means and the covariance of
the logarithms give every ratio's worth without computing it.
"""

from dataclasses import dataclass

import numpy as np

from rulekb.model.pixels import Array

RatioIndices = tuple[int, int | None]
"""The positions of a numerator and its denominator, if it has one."""

_NEAREST_CLASS_COUNT = 8  # of each class, the nearest ones, against which candidates are weighed
_SEPARATION_SHRINKAGE = 0.25  # shrinks separations, so that pairs that look settled still count


@dataclass(frozen=True)
class Moments:
    """The logarithms' means (classes, measures) and covariances (classes, measures, measures)."""

    means: Array
    covariances: Array

    @classmethod
    def from_samples(cls, values: Array, target: Array) -> "Moments":
        values = np.abs(values, dtype=np.float64)
        logs = np.log(values + 0.01 * values.mean(axis=1, keepdims=True) + 1e-30)
        groups = [logs[:, target == k] for k in np.unique(target)]
        floor = 1e-4 * np.eye(len(values))
        covariances = [np.atleast_2d(np.cov(group, bias=True)) + floor for group in groups]
        return cls(np.array([group.mean(axis=1) for group in groups]), np.array(covariances))


def choose_ratios(
    moments: Moments, count: int, costs: Array | None = None, allowed: Array | None = None
) -> list[RatioIndices]:
    """Greedily add the candidate that most lowers the errors between pairs of classes.

    As with rules, each choice's evidence is weighed on its own and then summed, so one that repeats
    the others gains little. A measure loses the share `costs` of its gain until its first use.
    `allowed` says which pairs of measures may form a ratio.
    """
    means = np.pad(moments.means, ((0, 0), (0, 1)))  # the last measure is the constant 1
    covariances = np.pad(moments.covariances, ((0, 0), (0, 1), (0, 1)))
    pairs = np.ones(moments.covariances.shape[1:], bool) if allowed is None else allowed
    numerators, denominators = np.nonzero(np.triu(np.pad(pairs, (0, 1), constant_values=True), 1))
    a, b = _find_nearest_class_pairs(moments)
    gaps, shared = means[a] - means[b], (covariances[a] + covariances[b]) / 2
    gap = (gaps[:, numerators] - gaps[:, denominators]).astype(np.float32)
    variance = (
        shared[:, numerators, numerators]
        + shared[:, denominators, denominators]
        - 2 * shared[:, numerators, denominators]
    )
    variance = variance.astype(np.float32)
    individual_gain = gap * gap / variance
    gain_multipliers = np.append(
        1 - (np.zeros(len(moments.means.T)) if costs is None else costs), 1
    )

    direction, rows = np.zeros_like(gaps), np.arange(len(a))
    separation = np.zeros((len(a), 1), np.float32)  # squared, of a direction whose gap equals it
    selected: list[RatioIndices] = []
    is_available = np.ones(len(numerators))
    for _ in range(min(count, len(numerators))):
        pull = np.einsum("pij,pj->pi", shared, direction).astype(np.float32)
        cross = pull[:, numerators] - pull[:, denominators]
        residual = gap - cross
        spread = np.maximum(variance - cross * cross / np.maximum(separation, 1e-9), 0.5 * variance)
        weight = residual / spread
        gain = np.where(residual * gap > 0, np.minimum(residual * weight, individual_gain), 0)
        errors = np.exp(-_SEPARATION_SHRINKAGE * np.sqrt(separation + gain))
        lowered = (np.exp(-_SEPARATION_SHRINKAGE * np.sqrt(separation)) - errors).sum(axis=0)
        best = int(
            (
                (lowered + 1e-9)
                * gain_multipliers[numerators]
                * gain_multipliers[denominators]
                * is_available
            ).argmax()
        )
        i, j = int(numerators[best]), int(denominators[best])
        step = np.where(gain[:, best] > 0, weight[:, best], 0)
        direction[rows, i] += step
        direction[rows, j] -= step
        along = (direction * gaps).sum(axis=1)
        scale = along / np.maximum(np.einsum("pi,pij,pj->p", direction, shared, direction), 1e-12)
        direction *= scale[:, None]
        separation[:, 0] = along * scale
        gain_multipliers[[i, j]], is_available[best] = 1, 0
        selected.append((i, None if j == len(gain_multipliers) - 1 else j))
    return selected


def _find_nearest_class_pairs(moments: Moments) -> tuple[Array, Array]:
    """The pairs of classes in which one is among the nearest to the other."""
    means = moments.means
    whitened = np.linalg.solve(np.linalg.cholesky(moments.covariances.mean(axis=0)), means.T).T
    distances = np.square(whitened[:, None] - whitened).sum(axis=2)
    near = distances.argsort(axis=1).argsort(axis=1) <= _NEAREST_CLASS_COUNT
    a, b = np.nonzero(np.triu(near | near.T, 1))
    return a, b
