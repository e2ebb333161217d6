"""Atomic CSV output, with every cell escaped that a spreadsheet would run as a formula."""

import gzip
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, cast

import polars as pl

from rulekb.errors import OptionError
from rulekb.files import PathLike, atomic_write
from rulekb.io.spreadsheets import FORMULA_PATTERN, HARMLESS_PATTERN
from rulekb.io.tables.contents import build_text_frame
from rulekb.io.tables.encoder import TableEncoder
from rulekb.io.tables.names import fold_name
from rulekb.io.tables.table import Table, make_names_unique
from rulekb.model import AttributeType

RowWriter = Callable[[pl.DataFrame, Collection[str]], None]
"""Appends rows. Its second argument names the numeric columns, which need no escaping."""

_SEPARATORS_BY_SUFFIX = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix `'` to the `cells` that start like a formula, except signed numbers."""
    if cells.dtype != pl.String or not (is_formula := cells.str.contains(FORMULA_PATTERN)).any():
        return cells
    needs_escape = (is_formula & ~cells.str.contains(HARMLESS_PATTERN)).fill_null(False)
    return cells.zip_with(~needs_escape, "'" + cells)


@contextmanager
def open_csv_writer(path: PathLike, header: Sequence[str]) -> Iterator[RowWriter]:
    """Write `header` to `path`, and yield a function that appends rows.

    The suffix selects commas or tabs, and a final `.gz` selects compression. A background thread
    writes each batch while the caller prepares the next.
    """
    name = Path(path).name.lower()
    separator = _SEPARATORS_BY_SUFFIX.get(Path(name.removesuffix(".gz")).suffix)
    if separator is None:
        raise OptionError("rows are written as text, so end the name in .csv or .tsv", path)
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("wb") as file,
        (
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)
            if name.endswith(".gz")
            else nullcontext(file)
        ) as stream,
        ThreadPoolExecutor(1) as executor,
    ):

        def write_batch(frame: pl.DataFrame, numeric: Collection[str]) -> None:
            columns = [c if c.name in numeric else escape_formulas(c) for c in frame]
            pl.DataFrame(columns).write_csv(
                cast(IO[bytes], stream), include_header=False, separator=separator
            )

        def submit_batch(frame: pl.DataFrame, numeric: Collection[str]) -> None:
            pending.pop().result()
            pending.append(executor.submit(write_batch, frame, numeric))

        pending = [executor.submit(write_batch, build_text_frame([header], len(header)), ())]
        yield submit_batch
        pending.pop().result()


class OutputSchema:
    """The columns of an output: the union of those of `tables` by name, then the `added` ones.

    An added column whose name is in use gets a suffix, and an entry in `notes`.
    """

    def __init__(self, tables: Sequence[Table], added: Sequence[str]) -> None:
        self._input_names: dict[str, str] = {}  # By key. The first table's spelling is kept.
        for table in tables:
            for key, name in zip(_make_column_keys(table), table.header, strict=True):
                self._input_names.setdefault(key, name)
        input_names = list(self._input_names.values())
        added_names = make_names_unique([*map(fold_name, input_names), *added])[len(input_names) :]
        self.header = [*input_names, *added_names]
        self.notes = [
            f"The input has a column {name!r}, so the new one is {unique_name!r}."
            for name, unique_name in zip(added, added_names, strict=True)
            if name != unique_name
        ]

    def write_rows(
        self,
        write: RowWriter,
        encoder: TableEncoder,
        cells: pl.DataFrame,
        added: pl.DataFrame,
        parsed: bool = True,
    ) -> None:
        """Pass the input `cells` and the `added` columns to `write`, in header order.

        `parsed` means that `encoder` accepted these rows, so their numeric cells are valid.
        """
        numeric = {
            name
            for name, attribute in zip(encoder.columns, encoder.attributes, strict=True)
            if parsed and attribute.kind in (AttributeType.NUMBER, AttributeType.INTEGER)
        }
        cells = cells.with_columns(encoder.parser.disambiguate_numbers(cells[n]) for n in numeric)
        columns_by_key = dict(zip(_make_column_keys(encoder.table), cells, strict=True))
        empty = pl.Series(dtype=pl.String).extend_constant(None, cells.height)
        columns = [columns_by_key.get(key, empty) for key in self._input_names]
        # The columns are renamed to their indices, because the header may have duplicate names.
        frame = pl.DataFrame([c.alias(str(index)) for index, c in enumerate((*columns, *added))])
        write(frame, {str(index) for index, c in enumerate(columns) if c.name in numeric})


def _make_column_keys(table: Table) -> tuple[str, ...]:
    return make_names_unique(map(fold_name, table.columns))
