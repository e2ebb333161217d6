"""A robust standard score: a map relative to the location and scale of its surroundings.

With an ordinary mean, a speck of dust or a scale bar would change the labels far around it.
"""

import numpy as np

from rulekb.features.arithmetic import take_deviation, take_square
from rulekb.features.compiled import kernel, nonallocating_kernel
from rulekb.features.filters import downsample_map, get_offset, pad_plane, resample_to_stride
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.model.pixels import Array

_CELL_SIZE = 16  # In pixels.
_RADIUS, _SIGMA = 5, 2  # Of the Gaussian window, in cells.
_MEDIAN_ITERATIONS, _TUKEY_ITERATIONS = 2, 3
_OUTLIER_DISTANCE = 5  # A cell this many scales from the location has no weight.
_MIN_RELATIVE_SCALE = 0.005  # A smaller fraction of the location is rounding, not structure.
_MAX_SCORE = 10  # The scores of outliers approach this.


def standardise_locally(x: Node, reference: Node, min_scale: float) -> Node:
    """Return a node for the score of `x` under the local location and scale of `reference`.

    The scale is at least `min_scale`.
    """
    means, mean_squares = (
        resample_to_stride(downsample_map(moment, _CELL_SIZE // 2), _CELL_SIZE)
        for moment in (reference, take_square(reference))
    )
    cells = [means, take_deviation(mean_squares, means)]
    statistics = Node(_compute_location_scale, cells, min_scale, radius=_RADIUS * _CELL_SIZE)
    return Node(_compute_standard_score, [x, resample_to_stride(statistics, x.stride)])


def _compute_location_scale(
    request: OutputRequest, means: FeatureMap, deviations: FeatureMap, min_scale: float
) -> Array:
    out = request.allocate_output(2)
    cells = *pad_plane(request, means, _RADIUS), *pad_plane(request, deviations, _RADIUS)
    _estimate_robust_location_scale(*cells, np.float32(min_scale), out)
    return out


@kernel
def _estimate_robust_location_scale(
    means: Array,
    top: int,
    left: int,
    deviations: Array,
    deviations_top: int,
    deviations_left: int,
    min_scale: float,
    out: Array,
) -> None:
    """Put the location in `out[0]` and the scale in `out[1]`, by iterative reweighting.

    The location starts at the cell's mean and moves towards the median of the nearby cells. Tukey's
    biweight then refines it. Until the end, `out[1]` holds the square of the scale.
    """
    width = out.shape[2]
    sums, gaussian = np.empty((3, width), np.float32), np.empty(2 * _RADIUS + 1, np.float32)
    for j in range(len(gaussian)):
        gaussian[j] = np.exp(-0.5 * ((j - _RADIUS) / _SIGMA) ** 2)
    weight_sum, residual_sum, scale_sum = sums[0], sums[1], sums[2]
    for y in range(out.shape[1]):
        location, scale = out[0, y], out[1, y]
        for i in range(width):  # A slice assignment takes numba two seconds longer to compile.
            location[i] = means[top + y, left + i]
        for iteration in range(_MEDIAN_ITERATIONS + _TUKEY_ITERATIONS):
            sums[:] = 0
            for j in range(len(gaussian)):
                for k in range(len(gaussian)):
                    dy, dx, proximity = y + j - _RADIUS, k - _RADIUS, gaussian[j] * gaussian[k]
                    mean = means[top + dy][left + dx :]
                    deviation = deviations[deviations_top + dy][deviations_left + dx :]
                    for i in range(width):
                        residual = mean[i] - location[i]
                        squared_distance = (
                            residual * residual
                            + deviation[i] * deviation[i]
                            + min_scale * min_scale
                        )
                        if iteration < _MEDIAN_ITERATIONS:
                            weight, scale_term = proximity / np.sqrt(squared_distance), proximity
                        else:
                            cutoff = np.float32(_OUTLIER_DISTANCE**2) * scale[i]
                            taper = max(np.float32(1) - squared_distance / cutoff, np.float32(0))
                            weight = proximity * taper * taper
                            scale_term = weight * squared_distance
                        weight_sum[i] += weight
                        residual_sum[i] += weight * residual
                        scale_sum[i] += scale_term
            for i in range(width):
                location[i] += residual_sum[i] / weight_sum[i]
                # This is the harmonic mean distance at first, and later the variance.
                ratio = scale_sum[i] / weight_sum[i]
                scale[i] = (
                    np.float32(2) * ratio * ratio if iteration < _MEDIAN_ITERATIONS else ratio
                )
        for i in range(width):
            scale[i] = max(np.sqrt(scale[i]), abs(location[i]) * np.float32(_MIN_RELATIVE_SCALE))


def _compute_standard_score(request: OutputRequest, x: FeatureMap, statistics: FeatureMap) -> Array:
    out = request.allocate_output()
    _standardise_plane(
        x.array[0],
        *get_offset(request, x),
        statistics.array,
        *get_offset(request, statistics),
        out[0],
    )
    return out


@nonallocating_kernel
def _standardise_plane(
    plane: Array,
    top: int,
    left: int,
    statistics: Array,
    statistics_top: int,
    statistics_left: int,
    out: Array,
) -> None:
    for y in range(len(out)):
        values, row = plane[top + y][left:], out[y]
        location = statistics[0, statistics_top + y][statistics_left:]
        scale = statistics[1, statistics_top + y][statistics_left:]
        for i in range(len(row)):
            residual = values[i] - location[i]
            row[i] = residual / (scale[i] + abs(residual) * np.float32(1 / _MAX_SCORE))
