"""A smooth classifier of painted pixels, whose guesses at the unpainted ones the rules learn from.

A few strokes are told apart by almost any one attribute, so rules fitted to them alone are
arbitrary. A kernel machine weighs all attributes at once, and rules can then follow its borders.
This one also keeps its scores even between unpainted neighbours that look alike (manifold
regularisation: Belkin, Niyogi and Sindhwani, 2006).
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from rulekb.model.pixels import Array
from rulekb.model.training import Examples

_CENTRE_COUNT = 160  # painted pixels that each case is compared with (the Nyström method)
_SHARPNESS = 1.5  # of the Gaussian kernel, for each mean squared difference of the attributes
_SCALING_SAMPLE_SIZE = (
    1000  # painted cases, and as many others, by which the attributes are standardised
)
_SOFT_LIMIT = 1.5  # standard deviations, to which outliers tend
_RELEVANCE_EXPONENT = 0.4  # the power of Fisher's ratio by which an attribute counts
_L2, _SMOOTHNESS_PENALTY = (
    4e-4,
    0.3,
)  # the penalties on the scores' norm, and on their steps to neighbours
_ITERATIONS = 40
_EPSILON = 1e-4  # keeps a quotient finite


def predict_pseudo_labels(
    painted: Examples, unlabelled: Examples, feature_weights: Array, rng: np.random.Generator
) -> Array:
    """A class for each of the `unlabelled`, among which successive cases of a group are neighbours.

    `feature_weights` is a factor for each attribute.
    """
    classes, target = np.unique(painted.target, return_inverse=True)
    count, weights = len(target), 1 / np.bincount(target)[target] / len(classes)
    samples = np.hstack([painted.values, unlabelled.values]).T
    drawn = (
        rng.choice(count, _SCALING_SAMPLE_SIZE),
        rng.integers(count, len(samples), _SCALING_SAMPLE_SIZE),
    )
    scaling_sample = samples[np.hstack(drawn)].astype(float)
    middle, spread = scaling_sample.mean(axis=0), _SOFT_LIMIT * scaling_sample.std(axis=0) + 1e-20
    samples = _SOFT_LIMIT * np.tanh((samples - middle.astype("f4")) / spread.astype("f4"))
    factors = feature_weights * _compute_relevance(samples[:count], target)
    samples *= factors / np.linalg.norm(factors)

    centres = rng.choice(count, min(count, _CENTRE_COUNT), replace=False, p=weights)
    kernel_matrix = _compute_kernel_matrix(samples, samples[centres])
    left = count + np.flatnonzero(np.diff(np.asarray(unlabelled.groups)) == 0)
    penalty = _L2 * kernel_matrix[centres] + _SMOOTHNESS_PENALTY * _compute_roughness(
        samples, kernel_matrix, left
    )
    sizes, axes = np.linalg.eigh(penalty.astype(float) / _L2)
    whitening = (axes / np.sqrt(np.abs(sizes) + _EPSILON)).astype(np.float32)
    slopes, priors = _fit_logistic_regression(
        kernel_matrix[:count] @ whitening, target, weights.astype(np.float32)
    )

    # The fit took all classes as equally common. The priors move halfway to the shares found.
    scores = kernel_matrix[count:] @ (whitening @ slopes) + priors
    class_counts = np.bincount(scores.argmax(axis=1), minlength=len(classes)) + 1
    return np.asarray(classes[(scores + np.log(class_counts) / 2).argmax(axis=1)])


def _compute_relevance(samples: Array, target: Array) -> Array:
    """A factor for each attribute. Every pair of classes has the same say."""
    members = [samples[target == k] for k in range(target.max() + 1)]
    means, variances = (
        np.array([f(class_samples, axis=0) for class_samples in members]) for f in (np.mean, np.var)
    )
    a, b = np.triu_indices(len(members), 1)
    fisher = (means[a] - means[b]) ** 2 / (variances[a] + variances[b] + 0.05) + _EPSILON
    return np.asarray(
        (fisher / fisher.mean(axis=1, keepdims=True)).mean(axis=0) ** _RELEVANCE_EXPONENT
    )


def _compute_kernel_matrix(samples: Array, centres: Array) -> Array:
    exponents = samples @ (2 * _SHARPNESS * centres.T)
    exponents -= _SHARPNESS * np.einsum("ij,ij->i", samples, samples)[:, None]
    exponents -= _SHARPNESS * np.square(centres).sum(axis=1)
    return np.asarray(np.exp(exponents, out=exponents))


def _compute_roughness(samples: Array, kernel_matrix: Array, left: Array) -> Array:
    """The mean squared step of the scores from each `left` case to the next, as a quadratic form.

    A pair counts less the more its two differ, as a border may lie between them.
    """
    gaps = np.square(samples[left] - samples[left + 1]).sum(axis=1)
    weights = np.exp(-gaps / (np.median(gaps) + 1e-20)) if len(left) else gaps
    steps = kernel_matrix[left] - kernel_matrix[left + 1]
    return np.asarray((steps.T * weights) @ steps / (weights.sum() + _EPSILON))


def _fit_logistic_regression(samples: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """The slopes and priors of a multinomial logistic regression."""
    truth = np.eye(target.max() + 1, dtype=np.float32)[target]

    def compute_loss(flat: Array) -> tuple[float, Array]:
        parameters = flat.reshape(-1, truth.shape[1]).astype(np.float32)
        slopes = parameters[:-1]
        logs = log_softmax(samples @ slopes + parameters[-1], axis=1)
        errors = (np.exp(logs) - truth) * weights[:, None]
        value = _L2 / 2 * np.square(slopes).sum() - weights @ (logs * truth).sum(axis=1)
        return value, np.vstack([samples.T @ errors + _L2 * slopes, errors.sum(axis=0)]).ravel()

    start = np.zeros((samples.shape[1] + 1) * truth.shape[1])
    fit = minimize(
        compute_loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
    )
    parameters = fit.x.reshape(-1, truth.shape[1]).astype(np.float32)
    return parameters[:-1], parameters[-1]
