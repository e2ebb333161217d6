"""The compiled loops over runs.

A flat index counts pixels along the rows of the image. `run_bounds` has the flat index at which
each run starts, followed by the size of the image.
"""

import numpy as np

from rulekb.features.compiled import inlined, kernel
from rulekb.model.pixels import Array


@kernel
def find_run_starts(codes: Array) -> Array:
    """Return the flat indices at which runs start in `codes`, of shape (rows, columns)."""
    count = len(codes)
    for row in codes:
        for x in range(1, len(row)):
            count += row[x] != row[x - 1]
    starts, count = np.empty(count, np.int64), 0
    for y, row in enumerate(codes):
        for x in range(len(row)):
            if x == 0 or row[x] != row[x - 1]:
                starts[count] = y * len(row) + x
                count += 1
    return starts


@kernel
def find_adjacent_runs(
    run_bounds: Array, first_run: int, stop_run: int, stride: int, period: int
) -> Array:
    """Return (3, contacts): a run, a run `stride` pixels before it, and their overlap in pixels.

    The former is among `first_run:stop_run`. The axis of `stride` restarts every `period`.
    """
    neighbour = max(0, np.searchsorted(run_bounds, run_bounds[first_run] - stride, "right") - 1)
    neighbour_count = np.searchsorted(run_bounds, run_bounds[stop_run] - stride) - neighbour
    contacts, count = np.empty((3, stop_run - first_run + neighbour_count), np.int64), 0
    for run in range(first_run, stop_run):
        if run_bounds[run] % period < stride:
            continue
        start, stop = run_bounds[run] - stride, run_bounds[run + 1] - stride
        while start < stop:
            while run_bounds[neighbour + 1] <= start:
                neighbour += 1
            end = min(stop, run_bounds[neighbour + 1])
            if neighbour != run:
                contacts[0, count], contacts[1, count] = run, neighbour
                contacts[2, count] = end - start
                count += 1
            start = end
    return contacts[:, :count]


@inlined
def _find_root(parents: Array, member: int) -> int:
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@kernel
def merge_sets(parents: Array, pairs: Array, codes: Array) -> None:
    """Merge the sets of each of `pairs`, (2, pairs), whose `codes` are equal.

    `parents` is a union-find forest in which no member comes before its parent.
    """
    for pair in range(pairs.shape[1]):
        if codes[pairs[0, pair]] == codes[pairs[1, pair]]:
            a, b = _find_root(parents, pairs[0, pair]), _find_root(parents, pairs[1, pair])
            parents[max(a, b)] = min(a, b)


@kernel
def enumerate_sets(parents: Array) -> Array:
    """Replace each of `parents` with the index of its set, and return each set's first member."""
    first_members, count = np.empty(len(parents), np.int32), 0
    for member, parent in enumerate(parents):
        if parent == member:
            first_members[count], parents[member] = member, count
            count += 1
        else:
            parents[member] = parents[parent]
    return first_members[:count].copy()


@kernel
def render_runs(
    run_bounds: Array, run_regions: Array, values: Array, start: int, width: int, out: Array
) -> None:
    """Fill `out` with `values[run_regions]`, for an image of `width`.

    `start` is the flat index of the first pixel of `out`.
    """
    for y, row in enumerate(out):
        row_start, x = start + y * width, 0
        run = np.searchsorted(run_bounds, row_start, "right") - 1
        while x < len(row):
            end = min(run_bounds[run + 1] - row_start, len(row))
            row[x:end] = values[run_regions[run]]
            x, run = end, run + 1


@kernel
def sum_hull_columns(ys: Array, xs: Array, offsets: Array) -> Array:
    """Return, for each region, the sum over its rows of the first column in its convex hull.

    `ys` and `xs` are the first pixel of each row, and `offsets` divides them among the
    regions. As in scikit-image, the hull goes around the midpoints of the pixels' edges, so its
    vertices are in half pixels. They are found with Andrew's monotone chain.
    """
    sums = np.zeros(len(offsets) - 1, np.int64)
    hull_ys, hull_xs = np.empty((2, 2 * len(ys) + 1), np.int64)
    for region in range(len(sums)):
        first, last, count = offsets[region], offsets[region + 1] - 1, 0
        for half_row in range(2 * first - 1, 2 * last + 2):
            above, below = xs[max(half_row // 2, first)], xs[min((half_row + 1) // 2, last)]
            y, x = 2 * (ys[first] - first) + half_row, 2 * min(above, below) - 1 + half_row % 2
            while count > 1 and (hull_xs[count - 1] - hull_xs[count - 2]) * (
                y - hull_ys[count - 2]
            ) >= (x - hull_xs[count - 2]) * (hull_ys[count - 1] - hull_ys[count - 2]):
                count -= 1
            hull_ys[count], hull_xs[count] = y, x
            count += 1
        for vertex in range(1, count):
            y, x = hull_ys[vertex - 1], hull_xs[vertex - 1]
            dy, dx = hull_ys[vertex] - y, hull_xs[vertex] - x
            for row in range(y + y % 2, y + dy, 2):
                sums[region] -= -(x * dy + (row - y) * dx) // (2 * dy)
    return sums


@kernel
def flood_watershed(heights: Array, order: Array, width: int, neck_ratio: float) -> Array:
    """Return the flat index of the peak of each pixel in `order`, and -1 for the others.

    `heights` is a flattened image of `width` columns. `order` goes from high to low, and must
    not include the outermost pixels. Two basins merge where they meet at a height of at least
    `neck_ratio` times the lower peak.
    """
    peaks = np.full(len(heights), -1, np.int32)
    for pixel in order:
        neighbours, highest = (pixel - width, pixel - 1, pixel + 1, pixel + width), -1
        for neighbour in neighbours:
            if peaks[neighbour] >= 0 and (highest < 0 or heights[neighbour] > heights[highest]):
                highest = neighbour
        peaks[pixel] = pixel if highest < 0 else _find_root(peaks, highest)
        for neighbour in neighbours:
            if peaks[neighbour] >= 0:
                low, high = _find_root(peaks, neighbour), _find_root(peaks, pixel)
                if heights[low] > heights[high]:
                    low, high = high, low
                if heights[pixel] >= neck_ratio * heights[low]:
                    peaks[low] = high
    for pixel in order:
        peaks[pixel] = _find_root(peaks, pixel)
    return peaks
