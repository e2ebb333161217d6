"""Aggregates arrays by integer keys."""

import numpy as np

from rulekb.model.pixels import Array


def sum_by_pair(a: Array, b: Array, amounts: Array) -> tuple[Array, Array, Array]:
    """Return the distinct pairs of `a` and `b` in order, and the sum of `amounts` for each.

    The keys must be non-negative and fit in 32 bits.
    """
    keys, indices = np.unique(a.astype(np.int64) << 32 | b, return_inverse=True)
    return keys >> 32, keys & 0xFFFFFFFF, np.bincount(indices, amounts, len(keys))


def argmax_by_group(groups: Array, amounts: Array) -> Array:
    """Return the index of the first largest of `amounts` for each value in `groups`."""
    order = np.lexsort((-amounts, groups))
    return order[np.diff(groups[order], prepend=-1) > 0]
