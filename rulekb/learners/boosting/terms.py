"""Rules during training, as arrays, and the kernels that compute their degrees and derivatives."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.kernels import compile_helper, compile_kernel
from rulekb.model.pixels import Array

_BLOCK_SIZE = 1024  # The degrees of this many samples fit in the first-level cache.
_STEP_WIDTH_FACTOR = 1e-3  # A ramp that is narrowed by this factor acts as a step.


@dataclass(frozen=True)
class Terms:
    """The terms of one score. Each is a sign, times a weight, times a product of degrees.

    A term has a fixed number of slots for selectors. Slot `s` of term `t` tests the attribute
    `attribute_indices[t, s]`, or is empty if that is -1. A ramp's degree is 0 at `ends[t, s, 0]`
    and 1 at `ends[t, s, 1]`. If the two ends are equal, the selector is crisp, and holds on the
    bins that `allowed[t, s]` flags. A ramp uses that mask only for missing values. The ramps of a
    `frozen` term are no longer fitted.
    """

    attribute_indices: Array
    ends: Array
    allowed: Array
    signs: Array
    weights: Array
    frozen: Array

    @classmethod
    def create_empty(cls, signs: Array, slot_count: int, mask_width: int) -> Terms:
        """Return a term of weight 0 for each of `signs`. With no selectors, it holds everywhere."""
        shape = len(signs), slot_count
        return cls(
            attribute_indices=np.full(shape, -1),
            ends=np.zeros((*shape, 2)),
            allowed=np.zeros((*shape, mask_width), bool),
            signs=signs,
            weights=np.zeros(len(signs)),
            frozen=np.zeros(len(signs), bool),
        )

    @classmethod
    def concatenate_all(cls, *groups: Terms) -> Terms:
        fields = zip(*(vars(terms).values() for terms in groups), strict=True)
        return cls(*map(np.concatenate, fields))

    def __len__(self) -> int:
        return len(self.signs)

    def take_rows(self, indices: Array | list[int]) -> Terms:
        """Return a copy of the terms at `indices`."""
        return Terms(*(array.take(indices, axis=0) for array in vars(self).values()))

    def clear_slots(self, indices: Array, slots: Array) -> Terms:
        """Return unfrozen copies of the terms at `indices`, each with one of `slots` emptied."""
        terms, copies = self.take_rows(indices), np.arange(len(indices))
        terms.attribute_indices[copies, slots], terms.ends[copies, slots] = -1, 0
        terms.frozen[:] = False
        return terms

    @property
    def lengths(self) -> Array:
        """The number of selectors in each term."""
        return np.asarray((self.attribute_indices >= 0).sum(axis=1))

    @property
    def widths(self) -> Array:
        """The signed width of each slot's ramp, which is negative if the ramp falls."""
        return np.asarray(self.ends[..., 1] - self.ends[..., 0])

    @property
    def is_ramp(self) -> Array:
        return np.asarray(self.ends[..., 0] != self.ends[..., 1])

    def compute_directions(self, bins: BinnedData) -> Array:
        """Return 1 for each slot that holds on high values, -1 on low values, and otherwise 0."""
        attributes = self.attribute_indices
        terms, slots = np.arange(len(self))[:, None], np.arange(attributes.shape[1])
        allows_last = self.allowed[terms, slots, bins.bin_counts[attributes] - 1].astype(np.int64)
        is_ordered = (attributes >= 0) & ~bins.is_nominal[attributes]
        return np.asarray((allows_last - self.allowed[..., 0]) * is_ordered)

    def compute_trends(self, bins: BinnedData) -> Array:
        """Return ±(attribute index + 1) for each term that is a single threshold, and otherwise 0.

        The result is positive if the score rises with the attribute.
        """
        directions = self.compute_directions(bins)
        trends = (directions * (self.attribute_indices + 1)).sum(axis=1) * self.signs
        return np.asarray(trends * (self.lengths == 1))

    def add_ramps(self, bins: BinnedData, bin_fraction: float) -> Terms:
        """Replace each crisp threshold by a ramp over `bin_fraction` of the bins on each side."""
        directions = self.compute_directions(bins)
        is_convertible = (directions != 0) & bins.supports_ramps[self.attribute_indices]
        slots = (is_convertible & ~self.is_ramp).nonzero()
        attributes, allowed = self.attribute_indices[slots], self.allowed[slots]
        bin_counts = bins.bin_counts[attributes]
        cuts = (allowed != allowed[:, :1]).argmax(axis=1)
        spans = directions[slots] * np.maximum(bin_fraction * bin_counts, 1).astype(np.int64)
        knots = np.minimum(np.maximum([cuts - spans, cuts + spans], 0), bin_counts)
        ends = self.ends.copy()
        ends[slots] = bins.knots[attributes, knots].T
        return replace(self, ends=ends)

    def sharpen_ramps(self) -> Terms:
        """Narrow each ramp to a step at its centre, so that a term is 1 where its rule fires."""
        centres = self.ends.mean(axis=2, keepdims=True)
        return replace(self, ends=centres + _STEP_WIDTH_FACTOR * (self.ends - centres))

    def compute_degrees(self, bins: BinnedData, rows: Array) -> Array:
        """Return each term's product of degrees on the ascending `rows`, as (terms, rows)."""
        degrees = np.zeros((len(self), len(rows)), np.float32)
        factors, outputs = np.ones(len(self)), np.arange(len(self))
        _accumulate_terms(*self._get_kernel_arguments(bins, rows), factors, outputs, degrees)
        return degrees

    def compute_score(self, bins: BinnedData, rows: Array) -> Array:
        """Return the sum of the terms on each of the ascending `rows`."""
        score = np.zeros((1, len(rows)), np.float32)
        factors, outputs = self.signs * self.weights, np.zeros(len(self), np.int64)
        _accumulate_terms(*self._get_kernel_arguments(bins, rows), factors, outputs, score)
        return np.asarray(score[0])

    def compute_jacobian(self, bins: BinnedData, rows: Array, row_scales: Array) -> Array:
        """Return the derivatives of the score, times `row_scales`, as (parameters, rows).

        Each term's weight is followed by the two ends of each of its ramps. An end is measured in
        units of its ramp's signed width.
        """
        jacobian = np.empty((len(self) + 2 * self.is_ramp.sum(), len(rows)), np.float32)
        arguments = self._get_kernel_arguments(bins, rows)
        _differentiate_terms(*arguments, self.signs, self.weights, row_scales, jacobian)
        return jacobian

    def _get_kernel_arguments(
        self, bins: BinnedData, rows: Array
    ) -> tuple[tuple[Array, ...], Array, Array]:
        scratch = np.empty((self.attribute_indices.shape[1] + 1, _BLOCK_SIZE), np.float32)
        data_arrays = bins.values, bins.columns, bins.bin_counts
        return (*data_arrays, self.attribute_indices, self.ends, self.allowed), rows, scratch


@compile_helper
def _compute_term_degrees(
    arrays: tuple[Array, ...], rows: Array, scratch: Array, term: int
) -> None:
    """Write each slot's degree on the ascending `rows` to `scratch`, and their product last."""
    values, columns, bin_counts, attribute_indices, ends, allowed = arrays
    product, first, count = scratch[-1], np.uint64(rows[0]), np.uint64(len(rows))
    is_contiguous = np.uint64(rows[-1]) - first + np.uint64(1) == count  # Allows vector loads.
    for i in range(count):
        product[i] = 1
    for slot in range(attribute_indices.shape[1]):
        attribute, out, mask = attribute_indices[term, slot], scratch[slot], allowed[term, slot]
        if attribute < 0:
            continue
        if ends[term, slot, 0] != ends[term, slot, 1]:
            column, missing_degree = values[attribute], np.float32(mask[bin_counts[attribute]])
            if is_contiguous:
                for i in range(count):
                    out[i] = column[first + i]
            else:
                for i in range(count):
                    out[i] = column[rows[i]]
            start = np.float32(ends[term, slot, 0])
            slope = np.float32(1 / (ends[term, slot, 1] - ends[term, slot, 0]))
            for i in range(count):
                degree = (out[i] - start) * slope
                degree = degree if degree == degree else missing_degree
                degree = degree if degree > 0 else np.float32(0)
                out[i] = degree if degree < 1 else np.float32(1)
        elif is_contiguous and bin_counts[attribute] < 63:
            # The mask fits in one integer, and a shift vectorises where a table lookup does not.
            codes, bits = columns[attribute], 0
            for code in range(bin_counts[attribute] + 2):
                bits |= np.int64(mask[code]) << code  # type: ignore[assignment]
            for i in range(count):
                out[i] = np.int32(bits >> np.int64(codes[first + i]) & 1)
        else:
            codes = columns[attribute]
            for i in range(count):
                out[i] = mask[codes[rows[i]]]
        for i in range(count):
            product[i] *= out[i]


@compile_kernel
def _accumulate_terms(
    arrays: tuple[Array, ...],
    rows: Array,
    scratch: Array,
    factors: Array,
    outputs: Array,
    out: Array,
) -> None:
    """Add `factors[t]` times the degree of each term `t` to the row `outputs[t]` of `out`."""
    product = scratch[-1]
    for start in range(0, len(rows), _BLOCK_SIZE):
        block = rows[start : start + _BLOCK_SIZE]
        for term in range(len(factors)):
            _compute_term_degrees(arrays, block, scratch, term)
            total, factor = out[outputs[term]][start:], np.float32(factors[term])
            for i in range(len(block)):
                total[i] += factor * product[i]


@compile_kernel
def _differentiate_terms(
    arrays: tuple[Array, ...],
    rows: Array,
    scratch: Array,
    signs: Array,
    weights: Array,
    row_scales: Array,
    out: Array,
) -> None:
    ends, product = arrays[4], scratch[-1]
    for start in range(0, len(rows), _BLOCK_SIZE):
        block, scales, parameter = rows[start : start + _BLOCK_SIZE], row_scales[start:], 0
        for term in range(len(signs)):
            _compute_term_degrees(arrays, block, scratch, term)
            by_weight = out[parameter][start:]
            sign, weight = np.float32(signs[term]), np.float32(weights[term])
            for i in range(len(block)):
                by_weight[i] = sign * scales[i] * product[i]
            parameter += 1
            for slot in range(ends.shape[1]):
                if ends[term, slot, 0] != ends[term, slot, 1]:
                    degrees = scratch[slot]
                    by_zero_end, by_one_end = out[parameter][start:], out[parameter + 1][start:]
                    for i in range(len(block)):
                        value = weight * by_weight[i] * np.float32(degrees[i] < 1)
                        by_one_end[i] = -value
                        by_zero_end[i] = value - value / (degrees[i] + np.float32(1e-20))
                    parameter += 2
