"""Nodes for linear filters and for changes of stride."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from rulekb.features import kernels
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.model.pixels import Array, Window

Taps = tuple[float, ...]

BINOMIAL_TAPS: Taps = (1 / 16, 1 / 4, 3 / 8, 1 / 4, 1 / 16)
"""The low-pass filter W of Greenspan et al. Its variance is 1."""


def correlate_separable(
    source: Node, vertical_taps: Sequence[float], horizontal_taps: Sequence[float]
) -> Node:
    """Return a node for a separable correlation with two filters of the same length.

    A filter of even length has one more tap before the sample than after it.
    """
    taps = tuple(vertical_taps), tuple(horizontal_taps)
    return Node(_compute_separable, [source], taps, radius=len(vertical_taps) // 2 * source.stride)


def downsample_map(source: Node, stride: int | None = None) -> Node:
    """Low-pass filter and subsample `source` by two: once, or until it has `stride`."""
    stride = stride or 2 * source.stride
    while source.stride < stride:
        taps, doubled = (BINOMIAL_TAPS, BINOMIAL_TAPS), 2 * source.stride
        source = Node(_compute_separable, [source], taps, stride=doubled, radius=doubled)
    return source


def smooth_gaussian(source: Node, sigma: float, samples_per_sigma: float = 1) -> Node:
    """Return a node for the Gaussian mean of `source`, with `sigma` in pixels.

    Its stride is the coarsest that leaves `samples_per_sigma`. Downsampling supplies most of the
    blur, so a wide window costs no more than a narrow one.
    """
    variance = sigma * sigma
    while 2 * source.stride * samples_per_sigma <= sigma:
        variance -= source.stride**2
        source = downsample_map(source)
    taps = _build_gaussian_taps(variance / source.stride**2)
    return correlate_separable(source, taps, taps) if variance > 0 else source


@cache
def _build_gaussian_taps(variance: float) -> Taps:
    if variance <= 1:  # Two passes of three taps have exactly this variance.
        taps = np.array([variance / 4, 1 - variance / 2, variance / 4])
        return tuple(np.convolve(taps, taps).tolist())
    radius = math.ceil(2.5 * math.sqrt(variance) - 0.01)
    weights = [math.exp(-0.5 * x * x / variance) for x in range(-radius, radius + 1)]
    return tuple(round(weight / sum(weights), 9) for weight in weights)


def _compute_separable(
    request: OutputRequest, source: FeatureMap, taps: tuple[Taps, Taps]
) -> Array:
    out = request.allocate_output(len(source.array))
    step, tap_count = request.stride // source.stride, len(taps[0])
    scratch = kernels.allocate_scratch(out.shape[2] * step + tap_count)
    kernels.filter_separable(
        source.array,
        *get_offset(request, source),
        step,
        pad_taps(taps),
        tap_count // 2,
        scratch,
        out,
    )
    return out


@cache
def pad_taps(taps: tuple[Taps, Taps]) -> Array:
    """Return both filters as an array, padded with zeros to a multiple of `TAPS_PER_PASS`."""
    return np.pad(np.array(taps, np.float32), ((0, 0), (0, -len(taps[0]) % kernels.TAPS_PER_PASS)))


def resample_to_stride(source: Node, stride: int) -> Node:
    """Return a node for `source` interpolated to a finer `stride`, or subsampled to it."""
    return source if source.stride == stride else Node(_compute_resampled, [source], stride=stride)


def _compute_resampled(request: OutputRequest, source: FeatureMap) -> Array:
    out = request.allocate_output(len(source.array))
    return resample_window(source, request.window, request.stride, out)


def resample_window(source: FeatureMap, window: Window, stride: int, out: Array) -> Array:
    """Fill and return `out` with the samples in `window` of `source` at `stride`."""
    if source.stride > stride:
        factor = source.stride // stride
        top, left = window.top - source.top * factor, window.left - source.left * factor
        scratch = kernels.allocate_scratch(out.shape[2] + 3 * factor)
        kernels.upsample_bilinear(source.array, top, left, factor, scratch, out)
    else:
        factor = stride // source.stride
        top, left = window.top * factor - source.top, window.left * factor - source.left
        out[:] = source.array[:, top::factor, left::factor][:, : out.shape[1], : out.shape[2]]
    return out


def shift_map(source: Node, dx: int, dy: int) -> Node:
    """Return a node for the value of `source` `dx` samples to the right and `dy` down."""
    return Node(_compute_shifted, [source], dx, dy, radius=max(abs(dx), abs(dy)) * source.stride)


def _compute_shifted(request: OutputRequest, source: FeatureMap, dx: int, dy: int) -> Array:
    plane, top, left = pad_plane(request, source, max(abs(dx), abs(dy)))
    height, width = request.window.shape
    return plane[None, top + dy :, left + dx :][:, :height, :width].copy()


def pad_plane(request: OutputRequest, source: FeatureMap, margin: int) -> tuple[Array, int, int]:
    """Return the first plane of `source`, and the row and column of `request` in it.

    The plane is mirrored where the image ends less than `margin` samples from the request.
    """
    plane, (top, left) = source.array[0], get_offset(request, source)
    height, width = request.window.shape
    row_padding = max(0, margin - top), max(0, top + height + margin - plane.shape[0])
    column_padding = max(0, margin - left), max(0, left + width + margin - plane.shape[1])
    if any(row_padding + column_padding):
        plane = np.pad(plane, (row_padding, column_padding), "reflect")
    return plane, top + row_padding[0], left + column_padding[0]


def get_offset(request: OutputRequest, source: FeatureMap) -> tuple[int, int]:
    """Return the row and column of the first requested sample in `source.array`.

    The stride of `source` must not be coarser than that of `request`.
    """
    step = request.stride // source.stride
    return request.window.top * step - source.top, request.window.left * step - source.left
