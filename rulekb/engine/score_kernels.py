"""Compiled loops over maps of class scores, which have the shape (classes, rows, columns).

Unless a docstring says otherwise, `(top, left)` is the index in `scores` of the first sample of
`out`, and `scratch` comes from `features.kernels.allocate_scratch`.
"""

from typing import Any

import numpy as np

from rulekb.features.compiled import inlined, kernel, nonallocating_kernel
from rulekb.model.pixels import Array


@inlined
def _approximate_exp_root(x: Any) -> Any:
    """Return exp(x / 64) for x <= 0 as a Taylor series, which unlike `exp` is vectorised."""
    t = max(x, np.float32(-30)) * np.float32(1 / 64)
    tail = np.float32(1 / 24) + t * (np.float32(1 / 120) + t * np.float32(1 / 720))
    return np.float32(1) + t * (
        np.float32(1) + t * (np.float32(0.5) + t * (np.float32(1 / 6) + t * tail))
    )


@nonallocating_kernel
def softmax_planes(scores: Array, top: int, left: int, scratch: Array, out: Array) -> None:
    """Fill `out` with the probability of each class."""
    width, maxima, totals = out.shape[2], scratch[0], scratch[1]
    for y in range(out.shape[1]):
        for i in range(width):
            maxima[i], totals[i] = -np.inf, 0
        for k in range(len(out)):
            row = scores[k, top + y][left:]
            for i in range(width):
                maxima[i] = max(maxima[i], row[i])
        for k in range(len(out)):
            row, odds = scores[k, top + y][left:], out[k, y]
            for i in range(width):
                odds[i] = _approximate_exp_root(row[i] - maxima[i])
            for i in range(width):  # A separate loop, as the CPU overlaps short dependency chains.
                power = odds[i]
                for _ in range(6):
                    power *= power
                odds[i] = power
                totals[i] += power
        for i in range(width):
            totals[i] = np.float32(1) / totals[i]
        for k in range(len(out)):
            odds = out[k, y]
            for i in range(width):
                odds[i] *= totals[i]


@nonallocating_kernel
def add_planes(scores: Array, top: int, left: int, factor: float, out: Array) -> None:
    """Replace `out` with `scores + factor * out`."""
    for k in range(len(out)):
        for y in range(out.shape[1]):
            row, sums = scores[k, top + y][left:], out[k, y]
            for i in range(len(sums)):
                sums[i] = row[i] + sums[i] * factor


@nonallocating_kernel
def argmax_planes(scores: Array, top: int, left: int, scratch: Array, out: Array) -> None:
    """Fill the plane `out` with the index of the first class that has the highest score."""
    maxima = scratch[0]
    for y in range(len(out)):
        best = out[y]
        for i in range(len(best)):
            maxima[i], best[i] = -np.inf, 0
        for k in range(len(scores)):
            row, index = scores[k, top + y][left:], np.float32(k)
            for i in range(len(best)):
                increment = index - best[i] if row[i] > maxima[i] else np.float32(0)
                best[i] += increment
                maxima[i] = max(maxima[i], row[i])


@inlined
def _read_corners(scores: Array, k: int, row: int, column: int) -> Any:
    """Return the four scores of class `k` around a grid cell, in reading order."""
    below, right = min(row + 1, scores.shape[1] - 1), min(column + 1, scores.shape[2] - 1)
    return (
        scores[k, row, column],
        scores[k, row, right],
        scores[k, below, column],
        scores[k, below, right],
    )


@inlined
def _interpolate_corners(a: Any, b: Any, c: Any, d: Any, y_fraction: Any, x_fraction: Any) -> Any:
    left_weight, upper_weight = np.float32(1) - x_fraction, np.float32(1) - y_fraction
    upper, lower = a * left_weight + b * x_fraction, c * left_weight + d * x_fraction
    return upper * upper_weight + lower * y_fraction


@kernel
def interpolate_points(scores: Array, ys: Array, xs: Array, grid: int) -> Array:
    """Return (points, classes): bilinear scores at pixels that count from the first sample."""
    out = np.empty((len(ys), len(scores)), np.float32)
    for i in range(len(ys)):
        y_fraction, x_fraction = np.float32(ys[i] % grid / grid), np.float32(xs[i] % grid / grid)
        for k in range(len(scores)):
            a, b, c, d = _read_corners(scores, k, ys[i] // grid, xs[i] // grid)
            out[i, k] = _interpolate_corners(a, b, c, d, y_fraction, x_fraction)
    return out


@kernel
def label_by_nearest(
    best: Array,
    accepted: Array,
    grid: int,
    top: int,
    left: int,
    class_numbers: Array,
    labels: Array,
) -> None:
    """Give each pixel the number of its nearest sample's `best` class, or 0 if not `accepted`.

    `labels` starts `(top, left)` pixels from the first sample.
    """
    (height, width), half, current_row = best.shape, grid // 2, -1
    numbers, line = np.empty(width + 1, np.uint8), np.empty((width + 1) * grid, np.uint8)
    for y in range(len(labels)):
        i = min((top + y + half) // grid, height - 1)
        if i != current_row:
            classes, is_accepted, current_row = best[i], accepted[i], i
            for j in range(width):
                numbers[j] = class_numbers[classes[j]] * is_accepted[j]
            numbers[width] = numbers[width - 1]
            _repeat_values(numbers, width + 1, grid, line)
        row, shifted_line = labels[y], line[left + half :]
        for x in range(len(row)):
            row[x] = shifted_line[x]


@nonallocating_kernel
def _repeat_values(values: Array, count: int, repeats: int, line: Array) -> None:
    """The common numbers of `repeats` are unrolled, so that they are vectorised."""
    if repeats == 2:
        for j in range(count):
            line[2 * j] = line[2 * j + 1] = values[j]
    elif repeats == 4:
        for j in range(count):
            line[4 * j] = line[4 * j + 1] = line[4 * j + 2] = line[4 * j + 3] = values[j]
    else:
        for j in range(count):
            for phase in range(repeats):
                line[repeats * j + phase] = values[j]


@kernel
def relabel_borders(
    scores: Array,
    row: int,
    column: int,
    best: Array,
    grid: int,
    top: int,
    left: int,
    class_numbers: Array,
    labels: Array,
) -> None:
    """Relabel pixels by interpolated scores, in the grid cells whose corners differ in class.

    `best` starts at the sample `(row, column)` of `scores`, and `labels` starts
    `(top, left)` pixels from there. Unlabelled pixels stay unlabelled.
    """
    height, width = best.shape
    is_mixed = np.zeros(-(-width // 8) * 8, np.uint8)
    mixed_words = is_mixed.view(np.uint64)  # To skip eight uniform cells with one comparison.
    candidates = np.empty((len(scores), 5), np.float32)
    for i in range(height):
        upper, lower = best[i], best[min(i + 1, height - 1)]
        for j in range(width - 1):
            k = upper[j]
            is_mixed[j] = (k != upper[j + 1]) | (k != lower[j]) | (k != lower[j + 1])
        is_mixed[width - 1] = upper[-1] != lower[-1]
        for word in range(len(mixed_words)):
            for j in range(8 * word, 8 * word + 8 * (mixed_words[word] != 0)):
                if is_mixed[j]:
                    count = _list_candidates(scores, row + i, column + j, candidates)
                    _relabel_cell(
                        candidates,
                        count,
                        grid,
                        i * grid - top,
                        j * grid - left,
                        class_numbers,
                        labels,
                    )


@nonallocating_kernel
def _list_candidates(scores: Array, row: int, column: int, out: Array) -> int:
    """Count the classes that could be best somewhere in a grid cell.

    For each of them, a row of `out` gets the four scores at the corners and the class index.
    """
    count, threshold = 0, np.float32(-np.inf)
    for k in range(len(scores)):
        a, b, c, d = _read_corners(scores, k, row, column)
        out[k, 0], out[k, 1], out[k, 2], out[k, 3] = a, b, c, d
        threshold = max(threshold, min(min(a, b), min(c, d)))
    # This allowance is far larger than the rounding error of the interpolation.
    threshold -= np.float32(1e-4) * (np.float32(1) + abs(threshold))
    for k in range(len(scores)):
        a, b, c, d = out[k, 0], out[k, 1], out[k, 2], out[k, 3]
        out[count, 0], out[count, 1], out[count, 2], out[count, 3], out[count, 4] = a, b, c, d, k
        count += max(max(a, b), max(c, d)) >= threshold
    return count


@nonallocating_kernel
def _relabel_cell(
    candidates: Array, count: int, grid: int, y: int, x: int, class_numbers: Array, labels: Array
) -> None:
    pixel_fraction = np.float32(1 / grid)
    for dy in range(max(0, -y), min(grid, len(labels) - y)):
        for dx in range(max(0, -x), min(grid, labels.shape[1] - x)):
            y_fraction, x_fraction = (
                np.float32(dy) * pixel_fraction,
                np.float32(dx) * pixel_fraction,
            )
            maximum, best = np.float32(-np.inf), np.float32(0)
            for n in range(count):
                a, b, c, d = candidates[n, 0], candidates[n, 1], candidates[n, 2], candidates[n, 3]
                score = _interpolate_corners(a, b, c, d, y_fraction, x_fraction)
                best, maximum = candidates[n, 4] if score > maximum else best, max(maximum, score)
            labels[y + dy, x + dx] = class_numbers[int(best)] * (labels[y + dy, x + dx] != 0)
