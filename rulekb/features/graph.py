"""The graph of operations that computes feature maps, and its executor.

A map with a `stride` of s has a sample at every s-th pixel, counted from the top left corner of
the image. Every operation has a bounded radius and mirrors its input at the edge of the image, so
the value of a sample never depends on the window in which it was requested.

The executor computes each sample once, and only if an output needs it. It goes through a window in
bands of rows, and each map retains only the rows that later bands still read. `evaluate_graph`
is the case of a single band.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from rulekb.features.arena import Arena
from rulekb.model.pixels import Array, Pixels, Window

BAND_PIXELS = 3 << 19
"""Larger bands overflow the CPU cache. In smaller ones, Python's overhead per node dominates."""

_NO_LIMIT = sys.maxsize  # A row after the end of every image.


class FeatureMap(NamedTuple):
    """An `array` of shape (planes, rows, columns) that starts at the sample `(top, left)`."""

    array: Array
    stride: int
    top: int
    left: int

    def view(self, window: Window) -> Array:
        """Return a view of the samples in `window`, which is in units of samples."""
        top, left, bottom, right = window
        rows = slice(top - self.top, bottom - self.top)
        return self.array[:, rows, left - self.left : right - self.left]

    def contains_window(self, window: Window) -> bool:
        """Return whether the map has all samples in `window`."""
        height, width = self.array.shape[1:]
        extent = Window(self.top, self.left, self.top + height, self.left + width)
        return extent.union(window) == extent


_EMPTY_MAP = FeatureMap(np.empty((0, 0, 0), np.float32), 1, 0, 0)


class OutputRequest(NamedTuple):
    """The `window` of samples at `stride` that an operation must compute for `pixels`."""

    window: Window
    stride: int
    pixels: Pixels
    arena: Arena | None
    buffer: Array | None = None

    def allocate_output(self, plane_count: int = 1) -> Array:
        """Return an uninitialised array for the result. An operation may call this only once."""
        if self.buffer is not None and plane_count == 1:
            return self.buffer
        shape = plane_count, *self.window.shape
        return self.arena.allocate(shape) if self.arena else np.empty(shape, np.float32)


class Node:
    """The map that `operation(request, *input_maps, *arguments)` computes.

    `stride` defaults to that of the first input. The operation reads its inputs up to `radius`
    pixels from each sample. Nodes that compute the same map are equal, which requires that the
    operation has a unique name and that each argument has a complete `repr`.
    """

    __slots__ = ("arguments", "inputs", "key", "operation", "radius", "stride")

    def __init__(
        self,
        operation: Callable[..., Array],
        inputs: Iterable[Node],
        *arguments: Any,
        stride: int | None = None,
        radius: int = 0,
    ) -> None:
        self.operation, self.inputs, self.arguments = operation, tuple(inputs), arguments
        self.stride: int = stride or self.inputs[0].stride
        self.radius = radius
        identity = operation.__name__, [node.key for node in self.inputs], arguments, self.stride
        self.key: bytes = blake2b(repr(identity).encode(), digest_size=16).digest()

    def __repr__(self) -> str:
        return f"Node({self.key.hex()})"

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key


def sort_topologically(nodes: Iterable[Node]) -> list[Node]:
    """Return `nodes` and all their dependencies, with each node after its inputs."""
    ordered: dict[bytes, Node] = {}
    stack = list(nodes)[::-1]
    while stack:
        if unvisited := [source for source in stack[-1].inputs if source.key not in ordered]:
            stack += unvisited[::-1]
        else:
            node = stack.pop()
            ordered[node.key] = node
    return list(ordered.values())


def compute_total_radius(nodes: Iterable[Node]) -> int:
    """Return a bound on the distance, in pixels, at which the image can affect `nodes`."""
    radii: dict[Node, int] = {}
    for node in sort_topologically(nodes):
        inherited = (radii[source] + max(0, source.stride - node.stride) for source in node.inputs)
        radii[node] = node.radius + max(inherited, default=0)
    return max(radii.values(), default=0)


def compute_sample_window(
    window: Window, stride: int, shape: tuple[int, int], radius: int = 0
) -> Window:
    """Return the samples at `stride` that enclose a `window` of pixels and its surroundings.

    The surroundings extend `radius` pixels, and are clipped to an image of `shape`.
    """
    return Window(
        max(0, (window.top - radius) // stride),
        max(0, (window.left - radius) // stride),
        min((window.bottom + radius + stride - 2) // stride, (shape[0] - 1) // stride) + 1,
        min((window.right + radius + stride - 2) // stride, (shape[1] - 1) // stride) + 1,
    )


def compute_pixel_window(sample_window: Window, stride: int) -> Window:
    """Return the smallest window of pixels that contains `sample_window` at `stride`."""
    top, left, bottom, right = sample_window
    return Window(top * stride, left * stride, (bottom - 1) * stride + 1, (right - 1) * stride + 1)


def evaluate_graph(
    outputs: Iterable[Node],
    pixels: Pixels,
    window: Window,
    cached_maps: Mapping[Node, FeatureMap] | None = None,
) -> dict[Node, FeatureMap]:
    """Return the map of each of `outputs` over a `window` of `pixels`.

    A map in `cached_maps` is reused if it is large enough. The caller owns the results.
    """
    executor = _Executor(outputs, pixels, window, Arena(), cached_maps)
    return executor.compute_band(output_arena=None)


def evaluate_bands(
    outputs: Sequence[Node], pixels: Pixels, window: Window, arena: Arena
) -> Iterator[tuple[Window, dict[Node, FeatureMap]]]:
    """Yield each band of rows of `window`, with maps of `outputs` that cover it.

    Memory does not grow with the height of `window`. The maps are allocated from `arena`, and
    are valid only until the next band is requested.
    """
    executor = _Executor(outputs, pixels, window, arena)
    height, width = max(task.window.shape for task in executor.tasks)
    band_height = max(1, BAND_PIXELS // width)
    # The bands above the window yield nothing. They let the early maps get ahead of the later ones.
    top = window.top - 2 * compute_total_radius(outputs) if height > band_height else window.top
    for bottom in reversed(range(window.bottom, top, -band_height)):
        executor.schedule_band(window, bottom)
        maps = executor.compute_band(output_arena=arena)
        if bottom > window.top:
            yield window._replace(top=max(window.top, bottom - band_height), bottom=bottom), maps
        for task in executor.output_tasks.values():
            task.discard_rows(arena)


class _Task:
    """The state of one node during an evaluation. Rows and windows are in units of samples.

    `window` is all that is needed of the node, and `map` is what is in memory at present. In
    the current band, the rows before `stop_row` are computed, and afterwards those before
    `first_needed_row` are discarded. `expiring_inputs` are the inputs that no later task reads.
    """

    def __init__(self, node: Node, window: Window) -> None:
        self.node, self.window = node, window
        self.inputs: list[_Task] = []
        self.expiring_inputs: list[_Task] = []
        self.map = _EMPTY_MAP
        self.stop_row = self.first_needed_row = _NO_LIMIT
        self._next_row, self._allocation = 0, _EMPTY_MAP.array

    def request_rows(self, last_needed_y: int, first_retained_y: int) -> None:
        """Extend the band to `last_needed_y`, and retain `first_retained_y`, both in pixels."""
        stride = self.node.stride
        self.stop_row = min(max(self.stop_row, -(-last_needed_y // stride) + 1), self.window.bottom)
        self.first_needed_row = min(self.first_needed_row, first_retained_y // stride)

    def compute_rows(self, pixels: Pixels, arena: Arena | None) -> None:
        """Append the rows of the current band to those that were retained."""
        node, retained = self.node, self.map.array
        top, left, bottom, right = self.window
        top, bottom = max(top, self._next_row), min(bottom, self.stop_row)
        if bottom <= top:
            return
        plane_count, retained_height, width = retained.shape
        joined = buffer = None
        if arena and retained_height:
            joined = arena.allocate((plane_count, retained_height + bottom - top, width))
            buffer = joined[:, retained_height:] if plane_count == 1 else None
        request = OutputRequest(
            Window(top, left, bottom, right), node.stride, pixels, arena, buffer
        )
        rows = node.operation(request, *[task.map for task in self.inputs], *node.arguments)
        if arena and joined is not None:
            if rows is not buffer:
                joined = _copy_new_rows(rows, joined, retained, arena)
            joined[:plane_count, :retained_height] = retained
            arena.free(self._allocation)
            rows = joined
        self.map = FeatureMap(rows, node.stride, top - retained_height, left)
        self._next_row, self._allocation = bottom, rows

    def discard_rows(self, arena: Arena) -> None:
        """Drop the rows that are no longer needed. If few remain, copy them to free the rest."""
        if self.first_needed_row == _NO_LIMIT:
            arena.free(self._allocation)
            self.map, self._allocation = _EMPTY_MAP, _EMPTY_MAP.array
            return
        array, stride, top, left = self.map
        first_row = max(top, self.first_needed_row)
        retained = array[:, first_row - top :]
        if self._next_row == self.window.bottom or 4 * retained.size <= self._allocation.size:
            arena.free(self._allocation)
            retained = self._allocation = retained.copy()
        self.map = FeatureMap(retained, stride, first_row, left)


def _copy_new_rows(rows: Array, joined: Array, retained: Array, arena: Arena) -> Array:
    """Move `rows` to the end of `joined`, or of a replacement if they do not fit its type."""
    # A plane for no-data exists only in the bands that have any, and pixels have their own dtype.
    if len(rows) != len(joined) or rows.dtype != joined.dtype:
        arena.free(joined)
        shape = max(len(rows), len(joined)), *joined.shape[1:]
        joined = np.zeros(shape, np.result_type(rows, retained))
    joined[: len(rows), retained.shape[1] :] = rows
    arena.free(rows)
    return joined


class _Executor:
    """The `tasks` that compute `outputs` over `window`, each after its inputs.

    Unless `schedule_band` is called, the whole window is one band.
    """

    def __init__(
        self,
        outputs: Iterable[Node],
        pixels: Pixels,
        window: Window,
        arena: Arena,
        cached_maps: Mapping[Node, FeatureMap] | None = None,
    ) -> None:
        self._pixels, self._arena, shape = pixels, arena, pixels.shape
        self.output_tasks = {
            node: _Task(node, compute_sample_window(window, node.stride, shape)) for node in outputs
        }
        self.tasks: list[_Task] = []
        tasks_by_key = {node.key: task for node, task in self.output_tasks.items()}
        for node in reversed(sort_topologically(self.output_tasks)):
            if not (task := tasks_by_key.get(node.key)):
                continue
            cached_map = cached_maps.get(node) if cached_maps else None
            if cached_map and cached_map.contains_window(task.window):
                task.map = cached_map
                continue
            self.tasks.append(task)
            pixel_window = compute_pixel_window(task.window, node.stride)
            for source in node.inputs:
                needed = compute_sample_window(pixel_window, source.stride, shape, node.radius)
                if input_task := tasks_by_key.get(source.key):
                    input_task.window = input_task.window.union(needed)
                else:
                    input_task = tasks_by_key[source.key] = _Task(source, needed)
                    task.expiring_inputs.append(input_task)
                task.inputs.append(input_task)
        self.tasks.reverse()

    def schedule_band(self, window: Window, bottom: int) -> None:
        """Set the rows of each task for the band of `window` that ends before row `bottom`."""
        is_last_band = bottom == window.bottom
        for task in self.tasks:
            task.stop_row = _NO_LIMIT if is_last_band else -_NO_LIMIT
            task.first_needed_row = _NO_LIMIT
        if is_last_band:
            return
        for task in self.output_tasks.values():
            task.request_rows(bottom - 1, max(bottom, window.top))
        for task in reversed(self.tasks):
            stride, radius = task.node.stride, task.node.radius
            next_y = max(task.stop_row, task.window.top) * stride
            for input_task in task.inputs:
                input_task.request_rows((task.stop_row - 1) * stride + radius, next_y - radius)

    def compute_band(self, output_arena: Arena | None) -> dict[Node, FeatureMap]:
        """Run all tasks on the current band, and return the outputs' maps.

        The outputs are allocated from `output_arena`. It may be None only for a single band.
        """
        for task in self.tasks:
            arena = output_arena if task.node in self.output_tasks else self._arena
            task.compute_rows(self._pixels, arena)
            for input_task in task.expiring_inputs:
                input_task.discard_rows(self._arena)
        return {node: task.map for node, task in self.output_tasks.items()}
