"""The Laplacian and oriented pyramids of Greenspan, Goodman, Chellappa and Anderson (1994)."""

import cmath
import math
from functools import cache

import numpy as np

from rulekb.features import kernels
from rulekb.features.arithmetic import subtract_maps
from rulekb.features.filters import BINOMIAL_TAPS, correlate_separable, downsample_map, get_offset
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.model.pixels import Array


def build_gaussian_level(image: Node, level: int) -> Node:
    """Return G_n for n = `level`: `image` filtered with W and subsampled, n times."""
    return downsample_map(image, image.stride << level)


def build_laplacian_level(image: Node, level: int) -> Node:
    """Return L_n = G_n - W * G_n for n = `level` (equation 1, filter-subtract-decimate)."""
    gaussian = build_gaussian_level(image, level)
    return subtract_maps(gaussian, correlate_separable(gaussian, BINOMIAL_TAPS, BINOMIAL_TAPS))


def build_oriented_power(laplacian: Node, angle: float, frequency: float) -> Node:
    """Return P = |W * (exp(i k.r) L)|, subsampled (equations 2 and 3).

    The wave vector k has `angle` in degrees, with y pointing down, and `frequency` in radians
    per sample. The wave modulates the filter's taps instead of the image. That changes only the
    phase, keeps the filter separable, and makes the result independent of where a tile starts.
    """
    stride = 2 * laplacian.stride
    return Node(_compute_power, [laplacian], angle, frequency, stride=stride, radius=stride)


def _compute_power(
    request: OutputRequest, source: FeatureMap, angle: float, frequency: float
) -> Array:
    out, taps = request.allocate_output(), _build_modulated_taps(angle, frequency)
    scratch = kernels.allocate_scratch(2 * out.shape[2])
    kernels.filter_complex_magnitude(source.array, *get_offset(request, source), taps, scratch, out)
    return out


@cache
def _build_modulated_taps(angle: float, frequency: float) -> Array:
    rows = []
    for k in math.sin(math.radians(angle)), math.cos(math.radians(angle)):
        wave = [tap * cmath.exp(1j * frequency * k * x) for x, tap in enumerate(BINOMIAL_TAPS, -2)]
        rows += [[round(z.real, 9) for z in wave], [round(z.imag, 9) for z in wave]]
    return np.array(rows, np.float32)
