"""Cross-validation folds that keep groups, and duplicates of a row, together."""

import numpy as np

from rulekb.learners.examples import split_stratified_folds
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

_MAX_DUPLICATES = 30  # A row that occurs more often is a common case, which new data will contain.
_MIN_EXCESS_RATIO = 10  # Relative to the number of equal rows that independent columns would give.


def split_grouped_folds(
    examples: Examples, fold_count: int, rng: np.random.Generator
) -> list[Array]:
    """Return the row indices of each non-empty fold, stratified by class.

    Each of `examples.groups` stays in one fold. Without groups, a row stays with its duplicates.
    """
    groups = _find_duplicates(examples.values) if examples.groups is None else examples.groups
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = rng.permutation(len(first_rows))
    folds = split_stratified_folds(examples.target[first_rows], shuffled, fold_count)
    return [np.flatnonzero(np.isin(group_indices, fold)) for fold in folds if len(fold)]


def _find_duplicates(values: Array) -> Array:
    """Return, for each row, the index of the first row that it duplicates, or its own index.

    If the columns have few distinct values, different cases are often equal by chance. Such rows
    do not count as duplicates.
    """
    row_count = values.shape[1]
    hashes = np.zeros(row_count, np.uint64)
    for column in values:
        hashes = (hashes ^ (column + 0.0).astype(float).view(np.uint64)) * 0x9E3779B97F4A7C15
        hashes ^= hashes >> 29
    _, first_rows, hash_indices, counts = np.unique(hashes, True, True, True)
    originals, rows = np.arange(row_count), np.flatnonzero(counts[hash_indices] > 1)
    if len(rows):
        expected = np.full(len(rows), float(row_count))
        for column in values:
            ordered = np.sort(column)
            low, high = (ordered.searchsorted(column[rows], side) for side in ("left", "right"))
            expected *= (high - low) / row_count
        observed = counts[hash_indices[rows]]
        rows = rows[(observed <= _MAX_DUPLICATES) & (observed > _MIN_EXCESS_RATIO * expected)]
        originals[rows] = first_rows[hash_indices[rows]]
    return originals
