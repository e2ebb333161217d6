"""Nodes that combine feature maps sample by sample."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from rulekb.features.compiled import nonallocating_kernel
from rulekb.features.filters import get_offset, resample_to_stride
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.model.pixels import Array


def apply_pointwise(function: Callable[..., Any], *operands: Node | float) -> Node:
    """Return a node for `function(*operands, out=...)` at the finest stride of the operands.

    The nodes among `operands` must come before the numbers.
    """
    nodes = [operand for operand in operands if isinstance(operand, Node)]
    return Node(_compute_pointwise, _align_strides(nodes), *operands[len(nodes) :], function)


def _align_strides(nodes: list[Node]) -> list[Node]:
    finest_stride = min(node.stride for node in nodes)
    return [resample_to_stride(node, finest_stride) for node in nodes]


def _compute_pointwise(request: OutputRequest, *arguments: Any) -> Array:
    *operands, function = arguments
    values = [
        operand.view(request.window) if isinstance(operand, FeatureMap) else np.float32(operand)
        for operand in operands
    ]
    out = request.allocate_output(
        max(len(value) for value in values if isinstance(value, np.ndarray))
    )
    function(*values, out=out)
    return out


def subtract_maps(a: Node, b: Node) -> Node:
    return apply_pointwise(np.subtract, a, b)


def add_maps(a: Node, b: Node) -> Node:
    return apply_pointwise(np.add, a, b)


def average_maps(nodes: list[Node]) -> Node:
    return apply_pointwise(np.divide, reduce(add_maps, nodes), len(nodes))


def take_square(x: Node) -> Node:
    return apply_pointwise(np.square, x)


def take_square_root(x: Node) -> Node:
    return apply_pointwise(np.sqrt, x)


def take_absolute(x: Node) -> Node:
    return apply_pointwise(np.absolute, x)


def take_norm(a: Node, b: Node) -> Node:
    """Return a node for the Euclidean length of the vector `(a, b)`."""
    return apply_pointwise(_compute_norm, a, b)


def _compute_norm(a: Array, b: Array, out: Array) -> None:
    np.sqrt(np.add(np.square(a, out=out), np.square(b), out=out), out=out)


def take_deviation(mean_square: Node, mean: Node) -> Node:
    """Return a node for the standard deviation, from the first two moments."""
    return apply_pointwise(_compute_deviation, mean_square, mean)


def _compute_deviation(mean_square: Array, mean: Array, out: Array) -> None:
    np.subtract(mean_square, np.square(mean, out=out), out=out)
    np.sqrt(np.maximum(out, 0, out=out), out=out)


def quantise_map(x: Node, low: float, high: float, level_count: int) -> Node:
    """Return a node for the index of `x` among equal bins from `low` to `high`."""
    return apply_pointwise(_compute_bins, x, low, high, level_count)


def _compute_bins(values: Array, low: float, high: float, level_count: float, out: Array) -> None:
    scaled = (values - low) * (level_count / (high - low or 1))
    np.clip(np.floor(scaled, out=out), 0, level_count - 1, out=out)


def divide_maps(numerator: Node, denominator: Node, min_divisor: float) -> Node:
    """Return a node for the ratio. A denominator nearer to 0 counts as `min_divisor`."""
    return Node(_compute_ratio, _align_strides([numerator, denominator]), min_divisor)


def _compute_ratio(
    request: OutputRequest, numerator: FeatureMap, denominator: FeatureMap, min_divisor: float
) -> Array:
    out = request.allocate_output()
    _divide_planes(
        numerator.array[0],
        get_offset(request, numerator),
        denominator.array[0],
        get_offset(request, denominator),
        np.float32(min_divisor),
        out[0],
    )
    return out


@nonallocating_kernel
def _divide_planes(
    numerator: Array,
    numerator_offset: tuple[int, int],
    denominator: Array,
    denominator_offset: tuple[int, int],
    min_divisor: float,
    out: Array,
) -> None:
    for y in range(len(out)):
        a = numerator[numerator_offset[0] + y][numerator_offset[1] :]
        b, row = denominator[denominator_offset[0] + y][denominator_offset[1] :], out[y]
        for i in range(len(row)):
            row[i] = a[i] / (b[i] if abs(b[i]) > min_divisor else min_divisor)
