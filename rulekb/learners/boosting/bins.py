"""The examples in the booster's representation: bins for the search, and floats for the ramps."""

import numpy as np

from rulekb.learners.binning import Binning, build_ordered_binning
from rulekb.learners.kernels import compile_kernel
from rulekb.limits import MAX_CATEGORIES
from rulekb.model import Attribute, AttributeType
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

_EDGE_SAMPLES_PER_BIN = 64
_MAX_RARE_CLASSES = 8  # The number of rare classes that get additional edges.
_MAX_MAGNITUDE = 1e30  # Ramps are computed in single precision.


class BinnedData:
    """The bin of each value of `examples`, with about `max_bins` bins per ordered attribute.

    `columns` holds the bins as (attributes, samples), and `codes` is its transpose. `width` exceeds
    every bin index, including those for missing and unlisted values.

    For an attribute that `supports_ramps`, `values` holds the values minus its entry in `origins`,
    which preserves their precision. Its bin `b` extends from `knots[b]` to `knots[b + 1]`.
    """

    def __init__(self, examples: Examples, max_bins: int, rng: np.random.Generator) -> None:
        edge_rows = _sample_edge_rows(examples.target, max_bins * _EDGE_SAMPLES_PER_BIN, rng)
        class_sizes = np.bincount(examples.target)
        rare_class_rows = [
            np.flatnonzero(examples.target == class_index)
            for class_index in class_sizes.argsort()[:_MAX_RARE_CLASSES]
            if class_sizes[class_index] * 2 * max_bins < class_sizes.sum()
        ]
        self.binnings = [
            _bin_nominal_column(attribute, values)
            if attribute.kind is AttributeType.NOMINAL
            else _bin_ordered_column(attribute, values, edge_rows, max_bins, rare_class_rows)
            for attribute, values in zip(examples.attributes, examples.values, strict=True)
        ]
        self.columns = np.empty(examples.values.shape, np.uint16)
        for binning, values, column in zip(
            self.binnings, examples.values, self.columns, strict=True
        ):
            _encode_column(binning, values, column)
        self.codes = np.ascontiguousarray(self.columns.T)
        self.bin_counts = np.array([binning.size for binning in self.binnings], np.int64)
        self.is_nominal = np.array([binning.is_nominal for binning in self.binnings], bool)
        self.width = int(self.bin_counts.max(initial=0)) + 2

        attribute_count = len(self.binnings)
        self.supports_ramps = np.zeros(attribute_count, bool)
        self.origins = np.zeros(attribute_count)
        self.knots = np.zeros(
            (attribute_count, self.bin_counts[~self.is_nominal].max(initial=0) + 1)
        )
        self.values = np.zeros(examples.values.shape, np.float32)
        for index, binning in enumerate(self.binnings):
            is_numeric = binning.attribute.kind in (AttributeType.NUMBER, AttributeType.INTEGER)
            if is_numeric and binning.size > 2:
                self._enable_ramps(index, examples.values[index], examples.values[index, edge_rows])

    def _enable_ramps(self, index: int, values: Array, sample: Array) -> None:
        binning, finite = self.binnings[index], sample[np.isfinite(sample)]
        origin = float(binning.edges[len(binning.edges) // 2])
        inner_knots = binning.edges + binning.is_integer / 2
        knots = np.concatenate([[finite.min()], inner_knots, [finite.max()]])
        knots = knots.clip(-2 * _MAX_MAGNITUDE, 2 * _MAX_MAGNITUDE) - origin
        # A ramp that followed a long tail would be nearly flat over most samples.
        knots[[0, -1]] = knots[[0, -1]].clip(2 * knots[1] - knots[3], 2 * knots[-2] - knots[-4])
        if 1 / _MAX_MAGNITUDE < np.abs(knots).max() < _MAX_MAGNITUDE:
            self.supports_ramps[index], self.origins[index] = True, origin
            self.knots[index], self.knots[index, : len(knots)] = knots[-1], knots
            np.clip(values - origin, -_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=self.values[index])


def _sample_edge_rows(target: Array, size: int, rng: np.random.Generator) -> Array:
    """Draw the rows that determine the edges. Rare classes are oversampled to get bins."""
    if len(target) <= size:
        return np.arange(len(target))
    priorities = np.bincount(target)[target] ** -0.5
    return np.flatnonzero(rng.random(len(target)) < priorities * (size / priorities.sum()))


def _bin_nominal_column(attribute: Attribute, values: Array) -> Binning:
    counts = np.bincount(values[values >= 0].astype(np.intp))
    commonest = np.argsort(-counts, kind="stable")[: min(MAX_CATEGORIES, np.count_nonzero(counts))]
    return Binning(attribute, np.sort(commonest), is_integer=True)


def _bin_ordered_column(
    attribute: Attribute,
    values: Array,
    edge_rows: Array,
    max_bins: int,
    rare_class_rows: list[Array],
) -> Binning:
    """Put edges near quantiles, and on both sides of each class that is too rare to fill a bin."""
    sample = values[edge_rows].astype(np.float64)
    distinct, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if len(distinct) <= max_bins:
        return build_ordered_binning(attribute, distinct, distinct[:-1], distinct[1:])
    # An edge may lie a quarter of a bin from its quantile. A frequent value fills only one bin.
    ranks = np.cumsum(np.minimum(counts, max(1, counts.sum() // max_bins)))
    below, above = (
        np.searchsorted(ranks, (np.arange(1, max_bins) + offset) * (ranks[-1] / max_bins))
        for offset in (-0.25, 0.25)
    )
    below = np.minimum(below, len(distinct) - 2)
    above = np.maximum(above, below + 1)
    for rows in rare_class_rows:
        if len(class_values := values[rows][np.isfinite(values[rows])]):
            start = distinct.searchsorted(class_values.min())
            stop = distinct.searchsorted(class_values.max(), "right")
            gaps = np.clip([start, stop], 1, len(distinct) - 1)
            below, above = np.append(below, gaps - 1), np.append(above, gaps)
    return build_ordered_binning(attribute, distinct, distinct[below], distinct[above])


def _encode_column(binning: Binning, values: Array, out: Array) -> None:
    if binning.is_nominal:
        lookup = np.full(len(binning.attribute.values) + 2, binning.size + 1, np.uint16)
        lookup[binning.edges], lookup[-2] = np.arange(binning.size), binning.size
        out[:] = lookup[np.where(np.isnan(values), -2, values).astype(np.intp)]
    else:
        _find_bins(np.ascontiguousarray(values, np.float64), binning.edges, binning.size, out)


@compile_kernel
def _find_bins(values: Array, edges: Array, missing_bin: int, out: Array) -> None:
    """Count the edges below each value. With vector instructions, that is faster than bisection."""
    for i in range(len(values)):
        value, count = values[i], 0
        for j in range(len(edges)):
            count += edges[j] < value
        out[i] = count if value == value else missing_bin
