"""The compiled loops of the linear filters.

All arrays are contiguous float32, and every border is mirrored. `source` and `out` have the
shape (planes, rows, columns), and `(top, left)` is the index in `source` of the first sample of
`out`. `scratch` comes from `allocate_scratch`.
"""

import numpy as np

from rulekb.features.compiled import inlined, nonallocating_kernel
from rulekb.model.pixels import Array

TAPS_PER_PASS = 5
"""Filters are applied this many taps at a time, so their length must be a multiple of it."""


def allocate_scratch(length: int) -> Array:
    """Return four rows of zeros, each long enough for `length` samples and a filter's margins."""
    return np.zeros((4, length + 8), np.float32)


@inlined
def fast_max(a: float, b: float) -> float:
    """Return the larger number. Ignoring NaN lets this compile to one vector instruction."""
    return a if a > b else b


@nonallocating_kernel
def mirror_index(index: int, size: int) -> int:
    """Reflect `index` into `range(size)`, without repeating the samples at the ends."""
    if not 0 <= index < size:
        index = abs(index) % max(1, 2 * size - 2)
        index = index if index < size else 2 * size - 2 - index
    return index


@nonallocating_kernel
def copy_mirrored_row(plane: Array, y: int, x: int, factor: float, line: Array) -> Array:
    """Fill and return `line` with `factor * plane[y, x:]`, mirrored outside `plane`."""
    row = plane[mirror_index(y, len(plane))]
    start, stop = max(0, -x), min(len(line), plane.shape[1] - x)
    row_interior, line_interior = row[x + start :], line[start:stop]
    for i in range(len(line_interior)):
        line_interior[i] = row_interior[i] * factor
    for i in range(start):
        line[i] = row[mirror_index(x + i, len(row))] * factor
    for i in range(stop, len(line)):
        line[i] = row[mirror_index(x + i, len(row))] * factor
    return line


@nonallocating_kernel
def _apply_five_taps(
    a: Array, b: Array, c: Array, d: Array, e: Array, taps: Array, start: int, out: Array
) -> None:
    """Add the five rows, weighted by `taps[start:]`, to `out`. The first pass overwrites it."""
    p, q, r, s, t = taps[start], taps[start + 1], taps[start + 2], taps[start + 3], taps[start + 4]
    if start == 0:
        for i in range(len(out)):
            out[i] = (a[i] * p + e[i] * t) + (b[i] * q + d[i] * s) + c[i] * r
    else:
        for i in range(len(out)):
            out[i] += (a[i] * p + e[i] * t) + (b[i] * q + d[i] * s) + c[i] * r


@nonallocating_kernel
def _filter_vertically(plane: Array, y: int, x: int, taps: Array, radius: int, line: Array) -> None:
    """Fill `line` with the vertical response at row `y`, from column `x` on."""
    height, width = plane.shape
    start, stop = max(0, x), min(width, x + len(line))
    interior = line[start - x : stop - x]
    for tap in range(0, len(taps), TAPS_PER_PASS):
        row = y - radius + tap
        _apply_five_taps(
            plane[mirror_index(row, height)][start:],
            plane[mirror_index(row + 1, height)][start:],
            plane[mirror_index(row + 2, height)][start:],
            plane[mirror_index(row + 3, height)][start:],
            plane[mirror_index(row + 4, height)][start:],
            taps,
            tap,
            interior,
        )
    for i in range(start - x):
        line[i] = interior[min(mirror_index(x + i, width) - start, len(interior) - 1)]
    for i in range(stop - x, len(line)):
        line[i] = interior[max(mirror_index(x + i, width) - start, 0)]


@nonallocating_kernel
def _deinterleave_row(line: Array, even: Array, odd: Array) -> None:
    """Split `line` for a subsampling filter, because adjacent values load faster."""
    for i in range(len(even)):
        even[i], odd[i] = line[2 * i], line[2 * i + 1]


@nonallocating_kernel
def filter_separable(
    source: Array,
    top: int,
    left: int,
    step: int,
    taps: Array,
    radius: int,
    scratch: Array,
    out: Array,
) -> None:
    """Correlate with `taps[0]` vertically and `taps[1]` horizontally, every `step` samples.

    `radius` is the index of the central tap. A `step` of 2 requires exactly five taps.
    """
    width, vertical_taps, horizontal_taps = out.shape[2], taps[0], taps[1]
    v, even, odd = scratch[0], scratch[1][: width + 2], scratch[2]  # v is the vertical response.
    line = v[: (width - 1) * step + len(vertical_taps)]
    for k in range(len(out)):
        for y in range(out.shape[1]):
            _filter_vertically(
                source[k], top + y * step, left - radius, vertical_taps, radius, line
            )
            if step == 2:
                _deinterleave_row(v, even, odd)
                _apply_five_taps(
                    even, odd, even[1:], odd[1:], even[2:], horizontal_taps, np.int64(0), out[k, y]
                )
                continue
            for i in range(0, len(horizontal_taps), TAPS_PER_PASS):
                _apply_five_taps(
                    v[i:],
                    v[i + 1 :],
                    v[i + 2 :],
                    v[i + 3 :],
                    v[i + 4 :],
                    horizontal_taps,
                    i,
                    out[k, y],
                )


@nonallocating_kernel
def filter_complex_magnitude(
    source: Array, top: int, left: int, taps: Array, scratch: Array, out: Array
) -> None:
    """Compute the magnitude of a complex separable filter of five taps, at every second sample.

    The rows of `taps` are the real and imaginary parts of the vertical filter, and then those of
    the horizontal one. Real parts must be symmetric, and imaginary parts antisymmetric.
    """
    width, radius = out.shape[2], np.int64(2)
    has_vertical_phase = taps[1, 3] != 0 or taps[1, 4] != 0
    line, half = scratch[0], width + 2
    # The even and odd columns of the vertical response: a and b are real, and c and d imaginary.
    a, b, c, d = scratch[1][:half], scratch[1][half:], scratch[2][:half], scratch[2][half:]
    p, q, r, s, t = taps[2, 0], taps[2, 1], taps[2, 2], taps[3, 3], taps[3, 4]
    for y in range(out.shape[1]):
        for component in range(2 if has_vertical_phase else 1):
            _filter_vertically(
                source[0], top + 2 * y, left - 2, taps[component], radius, line[: 2 * half - 1]
            )
            _deinterleave_row(line, c if component else a, d if component else b)
        row = out[0, y]
        for i in range(width):
            real = (a[i] + a[i + 2]) * p + (b[i] + b[i + 1]) * q + a[i + 1] * r
            imaginary = (c[i] + c[i + 2]) * p + (d[i] + d[i + 1]) * q + c[i + 1] * r
            real -= (d[i + 1] - d[i]) * s + (c[i + 2] - c[i]) * t
            imaginary += (b[i + 1] - b[i]) * s + (a[i + 2] - a[i]) * t
            row[i] = np.sqrt(real * real + imaginary * imaginary)


@inlined
def _upsample_row(row: Array, left: int, width: int, factor: int, scratch: Array) -> Array:
    """Return `row` interpolated by `factor`, from the fine column `left` on.

    Each round doubles the resolution, and alternates between two rows of `scratch`. The last
    value of `row` is repeated beyond its end.
    """
    start = left // factor
    interval_count = (left + width - 1) // factor - start + 1
    coarse, slot, remaining_factor = row[start : start + interval_count + 1], 0, factor
    while remaining_factor > 1:
        fine, last = scratch[slot], len(coarse) - 1
        for i in range(last):
            fine[2 * i] = coarse[i]
            fine[2 * i + 1] = (coarse[i] + coarse[i + 1]) * np.float32(0.5)
        for i in range(2 * last, 2 * interval_count + 1):
            fine[i] = coarse[last]
        coarse, interval_count = fine[: 2 * interval_count + 1], 2 * interval_count
        slot, remaining_factor = 1 - slot, remaining_factor // 2
    return coarse[left - start * factor :]


@nonallocating_kernel
def upsample_bilinear(
    source: Array, top: int, left: int, factor: int, scratch: Array, out: Array
) -> None:
    """Interpolate by `factor`, a power of two. `top` and `left` count the finer samples."""
    width, last_row = out.shape[2], source.shape[1] - 1
    for k in range(len(out)):
        slot = top // factor % 2
        upper = lower = _upsample_row(
            source[k, top // factor], left, width, factor, scratch[2 * slot :]
        )
        for y in range(out.shape[1]):
            coarse_y, phase = divmod(top + y, factor)
            if y == 0 or phase == 0:
                next_row, slot = source[k, min(coarse_y + 1, last_row)], 1 - slot
                upper = lower
                lower = _upsample_row(next_row, left, width, factor, scratch[2 * slot :])
            row, lower_weight = out[k, y], np.float32(phase / factor)
            upper_weight = np.float32(1) - lower_weight
            for i in range(width):
                row[i] = upper[i] * upper_weight + lower[i] * lower_weight
