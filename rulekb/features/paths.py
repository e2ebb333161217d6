"""Nodes that follow paths from each sample: lines, rays, and paths that cross no edge."""

import math
from functools import cache

import numpy as np

from rulekb.features.arithmetic import apply_pointwise
from rulekb.features.compiled import inlined, nonallocating_kernel
from rulekb.features.filters import downsample_map, get_offset, resample_to_stride
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.features.kernels import allocate_scratch, copy_mirrored_row, fast_max
from rulekb.features.local import take_extreme
from rulekb.model.pixels import Array

_DIRECTION_COUNT = 8
_MAX_RAY_SAMPLES = 8
_CHUNK_WIDTH = 512  # With this many columns at a time, the nearby rows stay in the L1 cache.
_ZERO, _ONE = np.float32(0), np.float32(1)


def detect_lines(source: Node, length: float, sign: int) -> Node:
    """Return a node for the strength of a line of `length` pixels through each sample.

    That is how far the highest (`sign` 1) or lowest (-1) mean along a line lies from the mean
    over all directions.
    """
    source, radius = _downsample_for_radius(source, length / 2)
    weights = (-1 / _DIRECTION_COUNT, 0, 1) if sign > 0 else (1 / _DIRECTION_COUNT, -1, 0)
    mean_weights = tuple(weight / (2 * radius) for weight in weights)
    return Node(_compute_paths, [source], radius, 0, mean_weights, radius=radius * source.stride)


def detect_enclosure(source: Node, distance: float, sign: int) -> Node:
    """Return a node for the lowest of the maxima of `sign * source` on rays from each sample.

    The rays are `distance` pixels long.
    """
    source, radius = _downsample_for_radius(source, distance)
    return Node(_compute_paths, [source], radius, sign, (0, 1, 0), radius=radius * source.stride)


def _downsample_for_radius(source: Node, pixel_radius: float) -> tuple[Node, int]:
    """Return a map on which a long path costs no more than a short one, and the radius on it."""
    while pixel_radius > _MAX_RAY_SAMPLES * source.stride:
        source = downsample_map(source)
    return source, max(1, round(pixel_radius / source.stride))


def _compute_paths(
    request: OutputRequest, source: FeatureMap, radius: int, sign: int, weights: tuple[float, ...]
) -> Array:
    out = request.allocate_output()
    _aggregate_paths(
        source.array[0],
        *get_offset(request, source),
        _build_path_offsets(radius, is_line=not sign),
        np.float32(sign),
        np.array(weights, np.float32),
        np.zeros((2 * radius + 2, _CHUNK_WIDTH + 2 * radius), np.float32),
        allocate_scratch(_CHUNK_WIDTH),
        out[0],
    )
    return out


@cache
def _build_path_offsets(radius: int, is_line: bool) -> Array:
    """Return (directions, samples, 2): rows and columns in the square around a sample.

    Paths are padded to a multiple of `_MAX_RAY_SAMPLES`. A ray repeats its last sample, and a
    line refers to the row after the square, which holds zeros.
    """
    distances = np.arange(1, radius + 1)
    distances = np.r_[distances, -distances] if is_line else distances
    angles = np.arange(_DIRECTION_COUNT) * (1 if is_line else 2) * math.pi / _DIRECTION_COUNT
    directions = np.c_[np.sin(angles), np.cos(angles)]
    offsets = np.rint(distances[:, None] * directions[:, None]).astype(np.int64) + radius
    offsets = np.pad(offsets, ((0, 0), (0, -len(distances) % _MAX_RAY_SAMPLES), (0, 0)), "edge")
    if is_line:
        offsets[:, len(distances) :, 0] = 2 * radius + 1
    return offsets


@inlined
def _get_ring_row(ring: Array, y: int, offset: Array) -> Array:
    """`ring` is a ring buffer of the rows around row `y`, followed by a row of zeros."""
    size = len(ring) - 1
    return ring[size if offset[0] == size else (y + offset[0]) % size][offset[1] :]  # type: ignore[no-any-return]


@nonallocating_kernel
def _aggregate_paths(
    plane: Array,
    top: int,
    left: int,
    offsets: Array,
    sign: float,
    weights: Array,
    ring: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Combine the responses of the paths through each sample.

    A path's response is the maximum of `sign * plane` on it, or its sum if `sign` is 0. The
    three `weights` multiply the sum, the minimum and the maximum of the responses.
    """
    size, factor = len(ring) - 1, sign if sign else _ONE
    total, low, high = scratch[1], scratch[2], scratch[3]
    for x in range(0, out.shape[1], _CHUNK_WIDTH):
        width = min(_CHUNK_WIDTH, out.shape[1] - x)
        for y in range(1 - size, len(out)):
            line = ring[(y + size - 1) % size][: width + size - 1]
            copy_mirrored_row(plane, top + y + size // 2, left + x - size // 2, factor, line)
            if y < 0:
                continue
            for i in range(width):
                total[i], low[i], high[i] = _ZERO, np.inf, -np.inf
            for direction in range(len(offsets)):
                _accumulate_path(ring, y, offsets[direction], sign != 0, width, scratch)
            row, sum_weight, low_weight, high_weight = (
                out[y][x:],
                weights[0],
                weights[1],
                weights[2],
            )
            for i in range(width):
                row[i] = total[i] * sum_weight + low[i] * low_weight + high[i] * high_weight


@nonallocating_kernel
def _accumulate_path(
    ring: Array, y: int, offsets: Array, use_maximum: bool, width: int, scratch: Array
) -> None:
    """Update `scratch` with one path, eight samples at a time. A line may have sixteen."""
    partial_sum, total, low, high = scratch[0], scratch[1], scratch[2], scratch[3]
    for t in range(0, len(offsets), _MAX_RAY_SAMPLES):
        a, b = _get_ring_row(ring, y, offsets[t]), _get_ring_row(ring, y, offsets[t + 1])
        c, d = _get_ring_row(ring, y, offsets[t + 2]), _get_ring_row(ring, y, offsets[t + 3])
        e, f = _get_ring_row(ring, y, offsets[t + 4]), _get_ring_row(ring, y, offsets[t + 5])
        g, h = _get_ring_row(ring, y, offsets[t + 6]), _get_ring_row(ring, y, offsets[t + 7])
        if use_maximum:
            for i in range(width):
                near = fast_max(fast_max(a[i], b[i]), fast_max(c[i], d[i]))
                response = fast_max(near, fast_max(fast_max(e[i], f[i]), fast_max(g[i], h[i])))
                total[i] += response
                low[i], high[i] = -fast_max(-low[i], -response), fast_max(high[i], response)
        elif t + _MAX_RAY_SAMPLES < len(offsets):
            for i in range(width):
                partial_sum[i] = ((a[i] + b[i]) + (c[i] + d[i])) + ((e[i] + f[i]) + (g[i] + h[i]))
        else:
            for i in range(width):
                near = (a[i] + b[i]) + (c[i] + d[i])
                response = near + ((e[i] + f[i]) + (g[i] + h[i])) + partial_sum[i]
                total[i] += response
                low[i], high[i] = -fast_max(-low[i], -response), fast_max(high[i], response)


def smooth_within_edges(source: Node, guide: Node, window: float, tolerance: float) -> Node:
    """Return a node for the edge-avoiding à-trous filter (Dammertz 2010).

    It averages `source` over `window` pixels. A neighbour's weight falls to 0 as the difference
    in `guide` rises to `tolerance`.
    """
    stride, spacing = max(source.stride, guide.stride), 1
    source, guide = resample_to_stride(source, stride), resample_to_stride(guide, stride)
    while 2 * spacing * stride <= window:
        source = Node(_compute_guided, [source, guide], spacing, tolerance, radius=spacing * stride)
        spacing *= 2
    return source


def _compute_guided(
    request: OutputRequest, source: FeatureMap, guide: FeatureMap, spacing: int, tolerance: float
) -> Array:
    out = request.allocate_output()
    _average_guided(
        source.array[0],
        *get_offset(request, source),
        guide.array[0],
        *get_offset(request, guide),
        np.float32(1 / tolerance),
        np.empty((2, 2 * spacing + 1, _CHUNK_WIDTH + 2 * spacing), np.float32),
        allocate_scratch(_CHUNK_WIDTH),
        out[0],
    )
    return out


@inlined
def _compute_similarity(difference: float) -> float:
    return fast_max(_ONE - abs(difference), _ZERO)  # type: ignore[no-any-return]


@nonallocating_kernel
def _average_guided(
    plane: Array,
    top: int,
    left: int,
    guide: Array,
    guide_top: int,
    guide_left: int,
    guide_scale: float,
    rings: Array,
    scratch: Array,
    out: Array,
) -> None:
    """One pass of the filter. `rings` has ring buffers for the rows of `plane` and `guide`.

    `a`, `b` and `c` are the left, middle and right values in a row, `g`, `h` and `k`
    their guides, and `p`, `q` and `r` their weights.
    """
    sums, weights, size, spacing = scratch[0], scratch[1], rings.shape[1], rings.shape[1] // 2
    for x in range(0, out.shape[1], _CHUNK_WIDTH):
        width = min(_CHUNK_WIDTH, out.shape[1] - x)
        for y in range(1 - size, len(out)):
            slot, length, dy, dx = (
                (y + size - 1) % size,
                width + 2 * spacing,
                y + spacing,
                x - spacing,
            )
            copy_mirrored_row(plane, top + dy, left + dx, _ONE, rings[0, slot][:length])
            copy_mirrored_row(
                guide, guide_top + dy, guide_left + dx, guide_scale, rings[1, slot][:length]
            )
            if y < 0:
                continue
            a, g = rings[0, (y + spacing) % size], rings[1, (y + spacing) % size]
            b, c, centre, k = a[spacing:], a[2 * spacing :], g[spacing:], g[2 * spacing :]
            for i in range(width):
                p, r = _compute_similarity(g[i] - centre[i]), _compute_similarity(k[i] - centre[i])
                sums[i], weights[i] = a[i] * p + b[i] + c[i] * r, p + _ONE + r
            for row in (y % size, slot):
                a, g = rings[0, row], rings[1, row]
                b, c, h, k = a[spacing:], a[2 * spacing :], g[spacing:], g[2 * spacing :]
                for i in range(width):
                    p = _compute_similarity(g[i] - centre[i])
                    q = _compute_similarity(h[i] - centre[i])
                    r = _compute_similarity(k[i] - centre[i])
                    sums[i] += a[i] * p + b[i] * q + c[i] * r
                    weights[i] += p + q + r
            means = out[y][x:]
            for i in range(width):
                means[i] = sums[i] / weights[i]


def apply_hysteresis(source: Node, distance: float, max_increase: float) -> Node:
    """Return a node for hysteresis without thresholds.

    High values spread up to `distance` pixels, but raise no sample by more than `max_increase`.
    """
    ceiling = apply_pointwise(np.add, source, max_increase)
    for _ in range(round(distance / source.stride)):
        source = apply_pointwise(np.minimum, take_extreme(source, source.stride, 1), ceiling)
    return source
