"""Exact k-means clustering in one dimension."""

import numpy as np

from rulekb.model.pixels import Array


def compute_kmeans(values: Array, cluster_count: int) -> Array:
    """Return the sorted means of the clustering of `values` with the smallest sum of squares.

    There are fewer than `cluster_count` means if there are fewer distinct values. In one dimension
    every cluster is a run of the sorted values, so dynamic programming finds the optimum.
    """
    points, counts = np.unique(values.astype(float), return_counts=True)
    if len(points) <= cluster_count:
        return points
    prefix_sizes = np.r_[0, np.cumsum(counts)]
    prefix_sums = np.r_[0, np.cumsum(counts * (points - points.mean()))]
    # The sum of squares is a constant minus each cluster's sum² / size, so those are maximised.
    objective = np.r_[-np.inf, prefix_sums[1:] ** 2 / prefix_sizes[1:]]
    start_tables = []
    for _ in range(cluster_count - 1):
        objective, starts = _add_cluster(objective, prefix_sizes, prefix_sums)
        start_tables.append(starts)
    ends = [len(points)]
    for starts in reversed(start_tables):
        ends.append(int(starts[ends[-1]]))
    bounds = [0, *reversed(ends)]
    return np.asarray(np.diff(prefix_sums[bounds]) / np.diff(prefix_sizes[bounds]) + points.mean())


def _add_cluster(objective: Array, prefix_sizes: Array, prefix_sums: Array) -> tuple[Array, Array]:
    """Return each prefix's best objective with one more cluster, and where that cluster starts.

    The best start never decreases as the prefix grows. Prefixes are therefore solved at strides
    that halve, and each searches only between the starts of its two solved neighbours.
    """
    prefix_count = len(objective)
    stride = 1 << prefix_count.bit_length()
    best_starts = np.full(2 * stride, prefix_count)
    best_starts[0] = 0
    new_objective = np.full(prefix_count, -np.inf)
    while stride := stride // 2:
        prefixes = np.arange(stride, prefix_count, 2 * stride)
        min_starts = best_starts[prefixes - stride]
        lengths = np.minimum(best_starts[prefixes + stride], prefixes - 1) - min_starts + 1
        offsets = np.cumsum(lengths) - lengths
        starts = np.arange(lengths.sum()) + np.repeat(min_starts - offsets, lengths)
        ends = np.repeat(prefixes, lengths)
        sums = prefix_sums[ends] - prefix_sums[starts]
        totals = objective[starts] + sums**2 / (prefix_sizes[ends] - prefix_sizes[starts])
        new_objective[prefixes] = np.maximum.reduceat(totals, offsets)
        optima = np.flatnonzero(totals == new_objective[ends])
        best_starts[prefixes] = starts[optima[np.searchsorted(optima, offsets)]]
    return new_objective, best_starts
