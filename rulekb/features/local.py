"""Nodes for operators on each sample and its eight neighbours: slope, curvature and extremes.

Derivatives are normalised by the scale at which they are measured (Lindeberg 1998), so that they
are in the units of the map at every scale.
"""

from enum import IntEnum

import numpy as np

from rulekb.features.compiled import nonallocating_kernel
from rulekb.features.filters import BINOMIAL_TAPS, get_offset, pad_taps, smooth_gaussian
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.features.kernels import (
    allocate_scratch,
    copy_mirrored_row,
    fast_max,
    filter_separable,
    mirror_index,
)
from rulekb.model.pixels import Array

_STRIP_HEIGHT = 16  # The input of this many pooled rows stays in the CPU cache.
_ZERO, _QUARTER, _HALF, _ONE = np.array([0, 0.25, 0.5, 1], np.float32)


class Operator(IntEnum):
    """Each operator is applied to the map times a sign. A sign of -1 turns peaks into pits."""

    MAGNITUDE = 0
    ENERGY = 1  # The square of the positive part.
    SLOPE = 2  # The length of the gradient.
    CURVATURE = 3  # The larger eigenvalue of the Hessian.
    POSITIVE_CURVATURE = 4
    EXTREME = 5  # The highest value, multiplied by the sign again.
    DEPTH = 6  # The highest value minus the sample.


_MAGNITUDE, _ENERGY, _SLOPE, _CURVATURE, _POSITIVE_CURVATURE, _EXTREME, _ = map(int, Operator)


def take_derivative(source: Node, sigma: float, operator: Operator, sign: int = 1) -> Node:
    """Return a node for `operator` after Gaussian smoothing with `sigma` pixels."""
    smoothed = smooth_gaussian(source, sigma, samples_per_sigma=2)
    scale = sign * sigma / smoothed.stride
    return Node(_compute_local, [smoothed], operator, scale, 1, radius=smoothed.stride)


def take_extreme(source: Node, radius: float, sign: int) -> Node:
    """Return a node for the maximum (`sign` 1) or minimum (-1) in a square around each sample.

    The square extends `radius` pixels in each direction. Each pass up to triples its side.
    """
    covered_radius, sample_radius = 0, round(radius / source.stride)
    while covered_radius < sample_radius:
        spacing = min(2 * covered_radius + 1, sample_radius - covered_radius)
        pass_radius = spacing * source.stride
        source = Node(_compute_local, [source], Operator.EXTREME, sign, spacing, radius=pass_radius)
        covered_radius += spacing
    return source


def pool_operator(source: Node, operator: Operator, sign: int = 1) -> Node:
    """Return a node for `operator`, downsampled by one level of the pyramid."""
    stride = source.stride
    return Node(_compute_pooled, [source], operator, sign, stride=2 * stride, radius=3 * stride)


def _compute_local(
    request: OutputRequest, source: FeatureMap, operator: Operator, scale: float, spacing: int
) -> Array:
    out, (top, left) = request.allocate_output(), get_offset(request, source)
    scratch = allocate_scratch(out.shape[2] + 2 * spacing)
    _apply_operator(
        source.array[0], top, left, int(operator), np.float32(scale), spacing, scratch, out[0]
    )
    return out


def _compute_pooled(
    request: OutputRequest, source: FeatureMap, operator: Operator, sign: int
) -> Array:
    out, (top, left) = request.allocate_output(), get_offset(request, source)
    strip_width = min(source.array.shape[2], left + 2 * out.shape[2] + 1) - max(0, left - 2)
    strip = np.empty((1, 2 * _STRIP_HEIGHT + 3, strip_width), np.float32)
    taps, scratch = pad_taps((BINOMIAL_TAPS, BINOMIAL_TAPS)), allocate_scratch(2 * out.shape[2])
    _pool_strips(
        source.array[0], top, left, int(operator), np.float32(sign), taps, strip, scratch, out
    )
    return out


@nonallocating_kernel
def _pool_strips(
    plane: Array,
    top: int,
    left: int,
    operator: int,
    sign: float,
    taps: Array,
    strip: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Apply `operator` to a few rows at a time, in `strip`, and downsample them to `out`."""
    # Literal arguments would make numba compile the callees again.
    spacing, step, radius, strip_left = np.int64(1), np.int64(2), np.int64(2), max(0, left - 2)
    for y in range(0, out.shape[1], _STRIP_HEIGHT):
        out_rows = out[0][y : y + _STRIP_HEIGHT]
        start, stop = max(0, top + 2 * y - 2), min(len(plane), top + 2 * (y + len(out_rows)) + 1)
        response = strip[0][: stop - start]
        _apply_operator(plane, start, strip_left, operator, sign, spacing, scratch, response)
        filter_separable(
            response.reshape(1, *response.shape),
            top + 2 * y - start,
            left - strip_left,
            step,
            taps,
            radius,
            scratch,
            out_rows.reshape(1, *out_rows.shape),
        )


@nonallocating_kernel
def _apply_operator(
    plane: Array,
    top: int,
    left: int,
    operator: int,
    scale: float,
    spacing: int,
    scratch: Array,
    out: Array,
) -> None:
    """The neighbours are `spacing` samples away, and `scale` includes the sign."""
    width = out.shape[1]
    start = min(width, max(0, spacing - left))
    stop = max(start, min(width, plane.shape[1] - spacing - left))
    # Only the columns at the edges of the image need mirrored copies of their rows.
    for x, end in ((np.int64(0), start), (start, stop), (stop, width)):
        if x < end:
            _apply_to_columns(
                plane, top, left + x, operator, scale, spacing, scratch, out, x, end - x
            )


@nonallocating_kernel
def _apply_to_columns(
    plane: Array,
    top: int,
    left: int,
    operator: int,
    scale: float,
    spacing: int,
    scratch: Array,
    out: Array,
    x: int,
    width: int,
) -> None:
    """Fill `out[:, x : x + width]`. `c` is the centre, amid the points of the compass."""
    height, west, padded_width = len(plane), left - spacing, width + 2 * spacing
    is_interior = west >= 0 and west + padded_width <= plane.shape[1]
    for y in range(len(out)):
        row, c = out[y][x:], plane[top + y][left:]
        if operator == _MAGNITUDE:
            for i in range(width):
                row[i] = abs(c[i])
            continue
        if operator == _ENERGY:
            for i in range(width):
                positive = fast_max(c[i] * scale, _ZERO)
                row[i] = positive * positive
            continue
        if is_interior:
            nw = plane[mirror_index(top + y - spacing, height)][west:]
            w = plane[top + y][west:]
            sw = plane[mirror_index(top + y + spacing, height)][west:]
        else:
            nw = copy_mirrored_row(plane, top + y - spacing, west, _ONE, scratch[0][:padded_width])
            w = copy_mirrored_row(plane, top + y, west, _ONE, scratch[1][:padded_width])
            sw = copy_mirrored_row(plane, top + y + spacing, west, _ONE, scratch[2][:padded_width])
        n, s = nw[spacing:], sw[spacing:]
        ne, e, se = nw[2 * spacing :], w[2 * spacing :], sw[2 * spacing :]
        if operator == _SLOPE:
            for i in range(width):
                dx, dy = e[i] - w[i], s[i] - n[i]
                row[i] = np.sqrt(dx * dx + dy * dy) * (_HALF * scale)
        elif operator in (_CURVATURE, _POSITIVE_CURVATURE):
            signed_half = _HALF if scale > 0 else -_HALF
            minimum = np.float32(0 if operator == _POSITIVE_CURVATURE else -np.inf)
            for i in range(width):
                xx, yy = (e[i] - c[i]) + (w[i] - c[i]), (s[i] - c[i]) + (n[i] - c[i])
                xy, skew = ((se[i] - sw[i]) - (ne[i] - nw[i])) * _QUARTER, (xx - yy) * _HALF
                eigenvalue = (xx + yy) * signed_half + np.sqrt(skew * skew + xy * xy)
                row[i] = fast_max(eigenvalue * (scale * scale), minimum)
        else:
            max_weight, centre_weight = (scale, _ZERO) if operator == _EXTREME else (_ONE, scale)
            for i in range(width):
                upper = fast_max(fast_max(nw[i] * scale, n[i] * scale), ne[i] * scale)
                middle = fast_max(fast_max(w[i] * scale, c[i] * scale), e[i] * scale)
                lower = fast_max(fast_max(sw[i] * scale, s[i] * scale), se[i] * scale)
                row[i] = (
                    fast_max(fast_max(upper, middle), lower) * max_weight - c[i] * centre_weight
                )
