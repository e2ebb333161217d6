"""Readers for typed columns: data frames and dicts in memory, and Parquet files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rulekb.errors import RulekbError
from rulekb.io.tables.cells import format_cell
from rulekb.io.tables.contents import Batch, ColumnMetadata, Contents, choose_batch_size
from rulekb.io.tables.sources import TableFile, TableSource


def read_parquet(file: TableFile, expected: Sequence[str]) -> Contents:
    """Open `file` as Parquet. Columns that pandas recorded as its index are not attributes."""
    with _translate_parquet_errors(file):
        path = Path(file).resolve()
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema, row_count = scan.collect_schema(), scan.select(pl.len()).collect().item()
        pandas_metadata = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))
    index_columns = pandas_metadata.get("index_columns", ())
    metadata = ColumnMetadata(
        nominal=_find_categorical_columns(schema),
        excluded={name: "is an index" for name in schema if name in index_columns},
    )

    def iter_batches() -> Iterator[Batch]:
        batch_size = 2 * choose_batch_size(len(schema))
        for start in range(0, row_count, batch_size):
            with _translate_parquet_errors(file):
                frame = scan.slice(start, batch_size).collect()
            columns = list(map(_normalize_dtype, frame))
            yield pl.DataFrame(columns), (start + frame.height) / row_count

    return Contents(tuple(schema), iter_batches, metadata=metadata)


def read_frame(source: TableSource) -> Contents:
    """Open `source`, a pandas or Polars frame, a dict of columns or a list of dicts."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        header, columns = source.columns, source.get_columns()
        metadata = ColumnMetadata(nominal=_find_categorical_columns(source.schema))
    else:
        named_columns = _list_named_columns(source)
        header = [name for name, _ in named_columns]
        columns = [_convert_to_series(cells) for _, cells in named_columns]
        metadata = _read_pandas_categories(named_columns)
    if len({len(column) for column in columns}) > 1:
        raise RulekbError("the columns of the table differ in length")
    frame = pl.DataFrame(
        [_normalize_dtype(column).alias(str(index)) for index, column in enumerate(columns)]
    )

    def iter_batches() -> Iterator[Batch]:
        batch_size = choose_batch_size(frame.width)
        for start in range(0, frame.height, batch_size):
            yield frame.slice(start, batch_size), min(1, (start + batch_size) / frame.height)

    return Contents(tuple(header), iter_batches, metadata=metadata)


def _list_named_columns(source: TableSource) -> list[tuple[str, Any]]:
    if isinstance(source, Mapping) and not any(map(_is_column, source.values())):
        source = [source]  # A dict of scalars is a single row.
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        source = {name: [row.get(name) for row in source] for name in names}
    if not hasattr(source, "items"):
        raise RulekbError(
            "a table is a file, a pandas or Polars frame, a dict of columns or a list of dicts, "
            f"not {type(source).__name__}"
        )
    return [(str(name), cells) for name, cells in source.items()]


def _read_pandas_categories(named_columns: list[tuple[str, Any]]) -> ColumnMetadata:
    dtypes = {
        name: cells.dtype
        for name, cells in named_columns
        if str(getattr(cells, "dtype", "")) == "category"
    }
    ordered = {
        name: tuple(format_cell(level) or "" for level in dtype.categories)
        for name, dtype in dtypes.items()
        if dtype.ordered
    }
    return ColumnMetadata(frozenset(dtypes), ordered)


def _is_column(cells: object) -> bool:
    return hasattr(cells, "__len__") and not isinstance(cells, str)


def _convert_to_series(cells: Any) -> pl.Series:
    """Convert a list, a NumPy array or a pandas column to Polars without requiring pyarrow."""
    if isinstance(cells, pl.Series):
        return cells
    dtype = getattr(cells, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and np.ndim(cells) == 1:
        return pl.Series(np.asarray(cells), nan_to_null=True)
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return pl.Series(np.asarray(cells).astype(f"{dtype.kind}8[us]"))
    if hasattr(dtype, "numpy_dtype") and cells.dtype.kind == "f":  # A nullable float of pandas.
        return _convert_to_series(cells.to_numpy(cells.dtype.numpy_dtype, na_value=np.nan))
    if hasattr(cells, "isna"):
        cells = cells.astype(object).where(cells.notna(), None).tolist()
    if not _is_column(cells):
        raise RulekbError(f"each column of a table is a list of values, not {cells!r}")
    return pl.Series([format_cell(cell) for cell in cells], dtype=pl.String)


def _normalize_dtype(column: pl.Series) -> pl.Series:
    """Convert `column` to integers, doubles, dates or strings. Durations become seconds.

    A float32 is widened through its decimal text, so it gets the value that it would have in CSV.
    """
    dtype = column.dtype
    if dtype.is_integer() or dtype in (pl.Float64, pl.String, pl.Date, pl.Datetime):
        return column
    if dtype.is_float():
        return column.cast(pl.String).cast(pl.Float64)
    if dtype == pl.Duration:
        seconds = column.dt.total_microseconds().to_numpy() / 1e6
        return pl.Series(column.name, seconds, nan_to_null=True)
    if dtype in (pl.Boolean, pl.Categorical, pl.Enum, pl.Decimal, pl.Null):
        return column.cast(pl.String)
    return pl.Series(column.name, [format_cell(cell) for cell in column.to_list()], pl.String)


def _find_categorical_columns(schema: pl.Schema) -> frozenset[str]:
    return frozenset(name for name, dtype in schema.items() if dtype in (pl.Categorical, pl.Enum))


@contextmanager
def _translate_parquet_errors(file: TableFile) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        first_line = str(error).partition("\n")[0]
        raise RulekbError(f"cannot be read as Parquet: {first_line}", file) from None
