"""Validation of the arguments `X` and `sample_weight`, following scikit-learn's conventions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from rulekb.io.tables.names import strip_name
from rulekb.io.tables.sources import TableSource
from rulekb.model.pixels import Array


def validate_features(estimator: Any, X: Any, *, reset: bool) -> TableSource:
    """Return `X` as a float array (rows, columns), or as a dict of columns if it is not one.

    A frame's columns are matched by name. With `reset`, `estimator` records the columns.
    """
    if hasattr(X, "columns"):
        fitted_names = list(getattr(estimator, "feature_names_in_", ()))
        if not reset and fitted_names and set(fitted_names) <= set(X.columns):
            X = X[fitted_names]
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return name_columns(estimator, (X[name] for name in X.columns))
    if _contains_text(X):
        cells = validate_data(estimator, X, reset=reset, dtype=object, ensure_all_finite=False)
        return name_columns(estimator, cells.T)
    return validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")


def get_feature_names(estimator: Any) -> list[str]:
    """Return the column names that `estimator` was fitted with, or else x0, x1 and so on."""
    default_names = (f"x{index}" for index in range(estimator.n_features_in_))
    return list(map(strip_name, getattr(estimator, "feature_names_in_", default_names)))


def name_columns(estimator: Any, columns: Iterable[Any]) -> dict[str, Any]:
    """Return `columns` by the feature names of `estimator`."""
    return dict(zip(get_feature_names(estimator), columns, strict=True))


def validate_sample_weight(sample_weight: Any, row_count: int) -> Array | None:
    """Return `sample_weight` as `row_count` non-negative floats, not all zero, or None."""
    if sample_weight is None:
        return None
    weights: Array = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {row_count} rows")
    if not weights.any():
        raise ValueError("every sample weight is zero")
    return weights


def _contains_text(X: Any) -> bool:
    cells = np.asarray(X, object) if isinstance(X, Sequence) else X
    kind = getattr(getattr(cells, "dtype", None), "kind", "f")
    return kind in "UT" or (kind == "O" and any(isinstance(cell, str) for cell in cells.flat))
