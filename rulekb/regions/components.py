"""The connected regions of a label image of any size, computed from its run-length encoding.

A run is a sequence of pixels with one code in one row. Memory grows with the number of runs, not of
pixels, and no border between tiles can cut a region. The lowest byte of a code is its class number,
and a flat index counts pixels along the rows of the image.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.model.pixels import Array, Window
from rulekb.regions import runs
from rulekb.regions.grouping import sum_by_pair

NODATA_CODE = 256
"""The code of the pixels that belong to no region."""
INSTANCE_SHIFT = 9
"""The bits of a code from this one up separate touching objects of the same class."""
UNLABELLED_CODE = 1 << INSTANCE_SHIFT
"""The code of the pixels that were not labelled, or whose code depends on such pixels."""

_CHUNK_SIZE = 2**18  # The number of runs that are processed at a time, which bounds the memory.


@dataclass(frozen=True, slots=True)
class Region:
    """Connected pixels with one label. `class_name` and `confidence` are None for unknown.

    `area` is in `unit`, if the image states the size of a pixel. `point` is an (x, y) inside
    the region. `rules` did most to put its class ahead of the runner-up, strongest first. Lengths
    in `measurements` are in the unit of the pixel size, or else in pixels.
    """

    number: int
    class_name: str | None
    pixels: int
    area: float | None
    unit: str
    point: tuple[int, int]
    box: Window
    confidence: float | None
    rules: tuple[str, ...]
    image: str = ""
    measurements: Mapping[str, float | str | None] = field(default_factory=dict)


class Runs(NamedTuple):
    """The runs of a window that begins at row `top`: their flat indices and their codes."""

    top: int
    starts: Array
    codes: Array

    @classmethod
    def from_codes(cls, codes: Array, no_data: Array | None, window: Window, width: int) -> "Runs":
        """Encode `codes` and the mask `no_data`, a `window` of an image of `width`."""
        codes = codes if no_data is None else np.where(no_data, np.uint16(NODATA_CODE), codes)
        ys, xs = np.divmod(runs.find_run_starts(np.ascontiguousarray(codes)), codes.shape[1])
        return cls(window.top, (ys + window.top) * width + xs + window.left, codes[ys, xs])

    @classmethod
    def create_unlabelled(cls, window: Window, width: int) -> "Runs":
        """Return the runs for a `window`, of an image of `width`, that was not labelled."""
        starts = np.arange(window.top, window.bottom) * width + window.left
        return cls(window.top, starts, np.full(len(starts), UNLABELLED_CODE, np.uint16))


class Regions:
    """The 4-connected sets of pixels with equal codes. Unknown pixels form regions too.

    Regions are numbered from 1 by descending size, and then from the top left. `codes`,
    `labels`, `pixels` and `first_pixels` have each region's code, class number, size and
    first flat index. `run_regions` has the region number of each run, or 0 for no-data.
    """

    def __init__(self, shape: tuple[int, int], starts: Array, codes: Array) -> None:
        """`starts` must be sorted. Adjacent runs in a row with equal `codes` are merged."""
        starts, codes = _merge_equal_runs(starts, codes, shape[1])
        self.shape, codes = shape, codes.astype(np.promote_types(codes.dtype, np.uint16))
        self._run_bounds = np.append(starts, math.prod(shape))
        del starts
        self.run_starts = self._run_bounds[:-1]
        self.run_lengths = np.diff(self._run_bounds).astype(np.int32)
        components = np.arange(len(codes), dtype=np.int32)
        for pairs in self._iter_adjacent_runs(axes=[0]):
            runs.merge_sets(components, pairs, codes)
        first_runs = runs.enumerate_sets(components)
        sizes = np.zeros(len(first_runs), np.int64)
        for chunk in (slice(run, run + _CHUNK_SIZE) for run in range(0, len(codes), _CHUNK_SIZE)):
            np.add.at(sizes, components[chunk], self.run_lengths[chunk].astype(np.int64))
        order = np.argsort(-sizes, kind="stable")
        order = order[codes[first_runs[order]] != NODATA_CODE]
        numbers = np.zeros(len(first_runs), np.int32)
        numbers[order] = np.arange(1, len(order) + 1)
        self.run_regions: Array = numbers[components]
        self.count = len(order)
        self.codes: Array = codes[first_runs[order]]
        self.first_pixels: Array = self.run_starts[first_runs[order]]
        self.labels: Array = self.codes.astype(np.uint8)
        self.pixels: Array = sizes[order]

    @classmethod
    def from_labels(cls, labels: Array, no_data: Array | None = None) -> "Regions":
        """Find the regions of the image `labels`, except where the mask `no_data` is set."""
        tile = Runs.from_codes(labels, no_data, Window(0, 0, *labels.shape), labels.shape[1])
        return cls.from_tiles(labels.shape, [tile], "the image")

    @classmethod
    def from_tiles(cls, shape: tuple[int, int], tiles: Iterable[Runs], name: str) -> "Regions":
        """Find the regions from all `tiles`, row by row. `name` is the file, for errors."""
        rows, run_count = [], 0
        for _, tile_row in groupby(tiles, lambda tile: tile.top):
            _, tile_starts, tile_codes = zip(*tile_row, strict=True)
            starts, codes = np.concatenate(tile_starts), np.concatenate(tile_codes)
            order = np.argsort(starts, kind="stable")
            rows.append(_merge_equal_runs(starts[order], codes[order], shape[1]))
            run_count += len(rows[-1][0])
            if run_count > limits.MAX_RUNS:
                raise RulekbError(
                    f"has labels that change over {limits.MAX_RUNS:,} times along its rows, which "
                    "is the limit for regions; use a part of it, or label it with `pixels_only`",
                    name,
                )
        starts, codes = map(np.concatenate, zip(*rows, strict=True))
        del rows
        return cls(shape, starts, codes)

    def list_tiles(self, size: int) -> list[tuple[Window, bool]]:
        """Return the tiles of the image, and whether each may have a pixel that was labelled."""
        labelled = image = Window(0, 0, *self.shape)
        if UNLABELLED_CODE in self.codes:
            boxes = self.boxes[self.codes != UNLABELLED_CODE]
            labelled = Window(*boxes[:, :2].min(0, initial=2**31), *boxes[:, 2:].max(0, initial=0))
        return [
            (tile, min(tile.intersection(labelled).shape) > 0) for tile in image.iter_tiles(size)
        ]

    def broadcast_to_runs(self, values: Array, nodata_value: int = 0) -> Array:
        """Return, for each run, the entry of its region in `values`."""
        return np.asarray(np.insert(values, 0, nodata_value)[self.run_regions])

    def sum_by_region(self, run_values: Array) -> Array:
        """Return, for each region, the sum of the entries of its runs in `run_values`."""
        return np.bincount(self.run_regions, run_values, self.count + 1)[1:]

    def build_region_mask(self, numbers: Array) -> Array:
        """Return, for each region, whether it is among `numbers`."""
        return np.bincount(numbers, minlength=self.count + 1)[1:] > 0

    def lookup_numbers(self, flat_indices: Array) -> Array:
        """Return the region numbers at `flat_indices`, which are 0 for no-data."""
        return self.run_regions[np.searchsorted(self.run_starts, flat_indices, "right") - 1]

    def get_number_at(self, x: int, y: int) -> int:
        """Return the number of the region at a pixel, or 0 for no-data."""
        return int(self.lookup_numbers(np.array(y * self.shape[1] + x)))

    def render_values(self, values: Array, window: Window) -> Array:
        """Return `values[number]` at each pixel of `window`. `values[0]` is for no-data."""
        out, width = np.empty(window.shape, values.dtype), self.shape[1]
        start = window.top * width + window.left
        runs.render_runs(self._run_bounds, self.run_regions, values, start, width, out)
        return out

    def render_numbers(self, window: Window) -> Array:
        """Return the region number at each pixel of `window`."""
        return self.render_values(self._numbers, window)

    def render_mask(self, number: int, window: Window) -> Array:
        """Return where the pixels of `window` belong to the region `number`."""
        return np.asarray(self.render_numbers(window) == number)

    def find_contacts(self, region_mask: Array) -> tuple[Array, Array, Array]:
        """Return region numbers, the numbers of their neighbours, and the shared border lengths.

        The rows are sorted, and include only the regions in `region_mask`.
        """
        is_selected, chunks = np.append(False, region_mask), []
        for pairs in self._iter_adjacent_runs(axes=[0, 1]):
            pair_numbers = self.run_regions[pairs[:2]]
            for numbers, neighbours in (pair_numbers, pair_numbers[::-1]):
                i = np.flatnonzero(
                    is_selected[numbers] & (numbers != neighbours) & (neighbours > 0)
                )
                chunks.append(sum_by_pair(numbers[i], neighbours[i], pairs[2, i]))
        return sum_by_pair(*map(np.concatenate, zip(*chunks, strict=True)))

    def find_neighbours(self, region_mask: Array) -> Array:
        """Return, for each region, whether it shares an edge with one in `region_mask`."""
        return self.build_region_mask(self.find_contacts(region_mask)[1])

    def sample_region(self, number: int, max_count: int) -> tuple[Array, Array]:
        """Return the xs and ys of all pixels of a region, or of `max_count` spread over it."""
        return self.sample_regions(np.array([number]), max_count)[1:]

    def sample_regions(self, numbers: Array, max_count: int) -> tuple[Array, Array, Array]:
        """Return indices in `numbers`, xs and ys for up to `max_count` pixels of each."""
        sorted_runs, region_offsets = self._runs_by_region
        pixel_offsets = np.append(0, np.cumsum(self.run_lengths[sorted_runs], dtype=np.int64))
        sizes = self.pixels[numbers - 1]
        counts = np.minimum(sizes, max_count)
        indices = np.repeat(np.arange(len(numbers)), counts)
        ranks = np.arange(len(indices)) - (np.cumsum(counts) - counts)[indices]
        # One pixel from each equal stratum. The golden ratio keeps them from lining up in a column.
        low, high = (rank * sizes[indices] // counts[indices] for rank in (ranks, ranks + 1))
        picks = low + (ranks * 0.6180339887 % 1 * (high - low)).astype(np.int64)
        picks += pixel_offsets[region_offsets[numbers - 1]][indices]
        picked_runs = np.searchsorted(pixel_offsets, picks, "right") - 1
        flat_indices = (
            self.run_starts[sorted_runs[picked_runs]] + picks - pixel_offsets[picked_runs]
        )
        ys, xs = np.divmod(flat_indices, self.shape[1])
        return indices, xs, ys

    @cached_property
    def boxes(self) -> Array:
        """The bounding boxes, as (regions, 4): top, left, bottom and right."""
        ys, xs, lengths, offsets = self._get_sorted_runs()
        top, left = np.minimum.reduceat(ys, offsets), np.minimum.reduceat(xs, offsets)
        bottom, right = (
            np.maximum.reduceat(ys + 1, offsets),
            np.maximum.reduceat(xs + lengths, offsets),
        )
        return np.column_stack([top, left, bottom, right])

    @property
    def run_centres(self) -> list[Array]:
        """The ys and xs of the middles of the runs. A pixel's centre has integer coordinates."""
        ys, xs = np.divmod(self.run_starts, self.shape[1])
        return [ys, xs + (self.run_lengths - 1) / 2]

    @cached_property
    def centroids(self) -> Array:
        """The ys and xs of the centroids, as (2, regions). One may lie outside its region."""
        sums = [self.sum_by_region(centres * self.run_lengths) for centres in self.run_centres]
        return np.asarray(sums / self.pixels)

    @cached_property
    def touches_border(self) -> Array:
        """Whether each region has a pixel at the edge of the image, or next to no-data."""
        height, width = self.shape
        left, top = np.arange(height) * width, np.arange(width)
        border = np.concatenate([left, left + width - 1, top, top + left[-1]])
        is_cut = self.build_region_mask(self.lookup_numbers(border))
        for pairs in () if self.run_regions.all() else self._iter_adjacent_runs(axes=[0, 1]):
            numbers = self.run_regions[pairs[:2]]
            is_cut |= self.build_region_mask(numbers[numbers[::-1] == 0])
        return is_cut

    @cached_property
    def hull_areas(self) -> Array:
        """The number of pixels in the convex hull of each region."""
        if not self.count:
            return self.pixels
        ys, xs, lengths, offsets = self._get_sorted_runs()
        starts_row = np.append(True, ys[1:] != ys[:-1])
        starts_row[offsets] = True
        rows = np.flatnonzero(starts_row)
        row_offsets = np.append(np.searchsorted(rows, offsets), len(rows))
        # The right side of the hull is the left side of the mirrored region.
        sides = xs[rows], -np.maximum.reduceat(xs + lengths - 1, rows)
        column_sums = sum(runs.sum_hull_columns(ys[rows], side, row_offsets) for side in sides)
        return np.asarray(np.diff(row_offsets) - column_sums)

    @cached_property
    def interior_points(self) -> Array:
        """An x and y in each region, as (regions, 2): the middle of a long, central run."""
        ys, xs, lengths, offsets = self._get_sorted_runs()
        indices = self.run_regions[self._runs_by_region[0]] - 1
        heights = (self.boxes[:, 2] - self.boxes[:, 0])[indices]
        scores = lengths * (1 - np.abs(ys - self.centroids[0, indices]) / heights) ** 4
        candidates = np.flatnonzero(scores == np.maximum.reduceat(scores, offsets)[indices])
        best = candidates[np.searchsorted(candidates, offsets)]
        return np.column_stack([xs[best] + lengths[best] // 2, ys[best]])

    @cached_property
    def _numbers(self) -> Array:
        return np.arange(self.count + 1, dtype=np.int32)

    @cached_property
    def _runs_by_region(self) -> tuple[Array, Array]:
        """The indices of the runs with data, sorted by region, and each region's offset in them."""
        nodata_count = np.count_nonzero(self.run_regions == 0)
        order = np.argsort(self.run_regions, kind="stable")[nodata_count:]
        return order, np.searchsorted(self.run_regions[order], np.arange(1, self.count + 1))

    def _get_sorted_runs(self) -> tuple[Array, Array, Array, Array]:
        """Return the ys, xs and lengths of `_runs_by_region`, and each region's offset."""
        order, offsets = self._runs_by_region
        ys, xs = np.divmod(self.run_starts[order], self.shape[1])
        return ys, xs, self.run_lengths[order], offsets

    def _iter_adjacent_runs(self, axes: Iterable[int]) -> Iterator[Array]:
        for axis in axes:
            stride, period = math.prod(self.shape[axis + 1 :]), math.prod(self.shape[axis:])
            for start in range(0, len(self.run_starts), _CHUNK_SIZE):
                stop = min(start + _CHUNK_SIZE, len(self.run_starts))
                yield runs.find_adjacent_runs(self._run_bounds, start, stop, stride, period)


def _merge_equal_runs(starts: Array, codes: Array, width: int) -> tuple[Array, Array]:
    """Drop each run that continues the code of the previous run in its row."""
    is_boundary = starts % width == 0
    is_boundary[1:] |= codes[1:] != codes[:-1]
    return starts[is_boundary], codes[is_boundary]
