"""The search for each attribute's best crisp selector, using histograms of derivatives.

A *cell* packs a gradient into the upper half of a 64-bit integer and a curvature into the lower
half, so that adding a sample to a histogram takes one addition.
"""

import math

import numpy as np

from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.kernels import compile_helper, compile_kernel
from rulekb.model.pixels import Array

_FIXED_POINT_TOTAL = 2.0**29  # The derivatives are scaled to this sum, so no half overflows.
_CURVATURE_MASK = 0xFFFFFFFF
_MIN_CURVATURE_FRACTION = 0.4


def find_best_selectors(
    bins: BinnedData,
    rows: Array,
    gradients: Array,
    curvatures: Array,
    attributes: Array,
    permitted: Array,
    *,
    total_curvature: float,
    ridge: float,
    set_cost: float,
) -> tuple[Array, Array]:
    """Find, for each parent rule, the best selector on each of `attributes`.

    `gradients` and `curvatures` are (parents, rows). `permitted` is (parents, attributes, 2), and
    says whether a selector may hold on low values, and on high ones. `total_curvature` is the sum
    over all samples. `set_cost` is the gain charged per nat needed to specify a set of values.

    Returns the gain that each selector adds, (parents, attributes), which is -inf if there is none,
    and its mask of allowed bins, (parents, attributes, bins).
    """
    scale = _FIXED_POINT_TOTAL / (float((np.abs(gradients) + curvatures).sum(axis=1).max()) + 1e-20)
    cells = (gradients * scale).astype(np.int64) << 32 | (curvatures * scale).astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(bins.bin_counts[attributes] + 2)]).astype(np.uint32)
    histograms = np.zeros((len(cells), starts[-1]), np.int64)
    _fill_histograms(bins.codes, rows, cells, attributes, starts, histograms)
    gains = np.full((len(cells), len(attributes)), -np.inf)
    allowed = np.zeros((*gains.shape, bins.width), bool)
    is_nominal, order = bins.is_nominal[attributes], np.empty(bins.width, np.uint32)
    constants = scale * total_curvature, scale * ridge, scale * set_cost
    _scan_histograms(histograms, starts, is_nominal, permitted, *constants, order, gains, allowed)
    return gains / scale, allowed


@compile_kernel
def _fill_histograms(
    codes: Array, rows: Array, cells: Array, attributes: Array, starts: Array, histograms: Array
) -> None:
    for parent in range(len(cells)):
        histogram = histograms[parent]
        for i in range(len(rows)):
            cell = cells[parent, i]
            if cell:
                sample_bins = codes[rows[i]]
                for j in range(len(attributes)):
                    histogram[np.uint64(starts[j] + sample_bins[attributes[j]])] += cell


@compile_helper
def _compute_gain(cell: int, total_curvature: float, ridge: float) -> float:
    """Return G² / H with the sign of G, where H excludes the curvature that the prior absorbs.

    That correction is bounded, or rules that hold nearly everywhere would displace their
    complements.
    """
    g, h = float(cell >> 32), float(cell & _CURVATURE_MASK)
    fraction = 1 - h / total_curvature
    fraction = fraction if fraction > _MIN_CURVATURE_FRACTION else _MIN_CURVATURE_FRACTION
    return g * abs(g) / (h * fraction + ridge)


@compile_helper
def _order_bins(cells: Array, is_nominal: bool, ridge: float, order: Array) -> int:
    """Write the non-empty bins to `order`, so that the best set is a prefix or a suffix of it.

    Nominal bins are sorted by G / H, with Shell's sort. Returns the number of non-empty bins.
    """
    count = 0
    for bin_index in range(len(cells) - 2):
        order[count] = bin_index
        count += cells[bin_index] != 0
    gap = count // 2 if is_nominal else 0
    while gap:
        for position in range(gap, count):
            bin_index, destination = order[position], position
            g, h = float(cells[bin_index] >> 32), (cells[bin_index] & _CURVATURE_MASK) + ridge
            while destination >= gap:
                preceding = cells[order[destination - gap]]
                if float(preceding >> 32) * h <= g * ((preceding & _CURVATURE_MASK) + ridge):
                    break
                order[destination] = order[destination - gap]
                destination -= gap
            order[destination] = bin_index
        gap = (gap + 1) // 3
    return count


@compile_kernel
def _scan_histograms(
    histograms: Array,
    starts: Array,
    is_nominal: Array,
    permitted: Array,
    total_curvature: float,
    ridge: float,
    set_cost: float,
    order: Array,
    gains: Array,
    allowed: Array,
) -> None:
    """Try every cut of every histogram, and write the best to `gains` and `allowed`.

    Each cut has up to four variants. Bit 0 selects the bins above the cut instead of those below
    it, and bit 1 includes the missing values.
    """
    for parent in range(len(histograms)):
        for j in range(len(is_nominal)):
            cells = histograms[parent][starts[j] : starts[j + 1]]
            size, total, prefix = len(cells) - 2, 0, 0
            for bin_index in range(size + 2):
                total += cells[bin_index]
            missing, count = cells[size], _order_bins(cells, is_nominal[j], ridge, order)
            listed = total - missing - cells[size + 1]
            best_gain, log_set_count = -np.inf, 0.0
            best_cut = best_variant = 0
            permits_low, permits_high = permitted[parent, j, 0], permitted[parent, j, 1]
            for cut in range(count):
                for variant in range(4 if missing else 2):
                    cell = (listed - prefix if variant & 1 else prefix) + missing * (variant >> 1)
                    if (
                        cell != 0
                        and cell != total
                        and (permits_high if variant & 1 else permits_low)
                    ):
                        gain = (
                            _compute_gain(cell, total_curvature, ridge) - set_cost * log_set_count
                        )
                        if gain > best_gain:
                            best_gain, best_cut, best_variant = gain, cut, variant
                prefix += cells[order[cut]]
                if is_nominal[j] and cut:
                    log_set_count += math.log((count - cut) / (cut + 1))
            if best_gain > -np.inf:
                gains[parent, j] = best_gain - _compute_gain(total, total_curvature, ridge)
                mask = allowed[parent, j]
                _write_mask(
                    order[:count], best_cut, best_variant & 1 == 1, is_nominal[j], mask[:size]
                )
                mask[size] = best_variant >> 1


@compile_helper
def _write_mask(order: Array, cut: int, selects_high: bool, is_nominal: bool, mask: Array) -> None:
    """Flag the bins on one side of `cut`.

    A threshold lies halfway across any empty bins, and empty nominal bins join the larger side.
    """
    first_above = (order[cut - 1] + order[cut] + 1) // 2 if cut else 0
    for bin_index in range(len(mask)):
        if is_nominal:
            is_above = 2 * cut < len(order) + (not selects_high)
        else:
            is_above = bin_index >= first_above
        mask[bin_index] = is_above == selects_high
    for position in range(len(order)):
        mask[order[position]] = (position >= cut) == selects_high
