"""A table in any format, with column lookup by name and row access in batches."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat

import polars as pl

from rulekb.errors import OptionError, RulekbError
from rulekb.io.tables.arff import read_arff
from rulekb.io.tables.contents import Contents, build_text_frame
from rulekb.io.tables.databases import read_database
from rulekb.io.tables.delimited import read_delimited
from rulekb.io.tables.frames import read_frame, read_parquet
from rulekb.io.tables.headers import (
    COMMENT_MARKER,
    has_second_header,
    is_header_missing,
    is_quantity_column,
)
from rulekb.io.tables.names import NameIndex, quote_names, strip_name
from rulekb.io.tables.sources import TableFile, TableSource, get_table_format
from rulekb.io.tables.totals import find_total_candidates, verify_totals
from rulekb.io.tables.workbooks import read_workbook
from rulekb.limits import MAX_COLUMNS, MAX_LOADED_CELLS
from rulekb.names import find_closest_name

_SAMPLE_ROWS = 1000
_PADDING = " \t\r\n\u00a0\ufeff"
_PREDICTION_COLUMN = re.compile(r"(predicted|confidence|reason)(_\d+)*|(probability|score)_.+")
_MISSING_HEADER = "the first row is like the others, so the table seems to lack a header"
_READERS = {
    "text": read_delimited,
    "arff": read_arff,
    "parquet": read_parquet,
    "workbook": read_workbook,
    "database": read_database,
}


class Table:
    """An opened table.

    `header` holds the column names as written, and `columns` the same names stripped and made
    unique. `name` is the path, or None for a table in memory. `fraction_read` is the progress
    of `iter_batches`, from 0 to 1.
    """

    def __init__(self, contents: Contents, file: TableFile | None = None) -> None:
        self.contents, self.file = contents, file
        self.name = file and str(file)
        self.header = contents.header
        if not self.header:
            raise RulekbError("has no columns" if file else "the table has no columns", self.name)
        if len(self.header) > MAX_COLUMNS:
            raise RulekbError(f"has more columns than the limit of {MAX_COLUMNS:,}", self.name)
        self._name_index = NameIndex(
            [strip_name(name) or f"column {number}" for number, name in enumerate(self.header, 1)]
        )
        self.columns = make_names_unique(self._name_index.names)
        self.fraction_read = 0.0
        self._notes = dict.fromkeys(contents.notes)  # An ordered set.
        self._sample: pl.DataFrame | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages on what was skipped or assumed in the rows read so far."""
        if comments := self.contents.skipped.comments:
            return (*self._notes, f"Skipped remarks, the first at line {min(comments)}.")
        return tuple(self._notes)

    @property
    def prediction_columns(self) -> list[str]:
        """The columns that an earlier run of `classify` added."""
        names = [name for name in self.columns if _PREDICTION_COLUMN.fullmatch(name)]
        is_output = {"predicted", "confidence"} <= set(names)
        return names[names.index("predicted") :] if is_output else []

    @property
    def sample(self) -> pl.DataFrame:
        """The first rows, from which number formats and other conventions are inferred."""
        if self._sample is None:
            next(self.iter_batches(), None)
        return self.read() if self._sample is None else self._sample

    def validate_header(self, target: str) -> None:
        """Raise if the header looks like data, or the first data row looks like a second header."""
        if not self.contents.free_form:
            return
        if is_header_missing(self.header, self.sample, self.find_column(target)):
            raise RulekbError(f"{_MISSING_HEADER}; add a row of column names", self.name)
        if has_second_header(self.sample):
            raise RulekbError(
                "is like no other row, and seems to be a second header; delete it",
                self.name,
                "row 1",
            )

    def find_column(self, name: str) -> str | None:
        """Return the column that matches `name`, or None. Raises if several columns match."""
        indices = self._name_index.find_candidates(name)
        if len(indices) > 1 and name not in set(self.columns) - set(self._name_index.names):
            numbers = f"{indices[0] + 1} and {indices[1] + 1}"
            raise RulekbError(f"columns {numbers} are both named {name!r}; rename one", self.name)
        if indices:
            return self.columns[indices[0]]
        return name if name in self.columns else None

    def require_columns(self, names: Sequence[str]) -> list[str]:
        """Return the column for each of `names`, or raise with suggestions for missing ones."""
        matches = {name: self.find_column(name) for name in names}
        match_counts = Counter(matches.values())
        # A column that several names match belongs only to the name that equals it.
        columns = {
            name: column
            for name, column in matches.items()
            if column and (match_counts[column] == 1 or column == name)
        }
        missing = [name for name in names if name not in columns]
        if not missing:
            return [columns[name] for name in names]
        unmatched = [name for name in self.columns if name not in columns.values()] or self.columns
        suggestions = [
            f"{name!r} (the nearest is {find_closest_name(name, unmatched, cutoff=0)!r})"
            for name in missing[:5]
        ]
        message = f"there is no column {', no '.join(suggestions)}"
        if len(missing) > 5:
            message += f", nor {quote_names(missing[5:], 3)}"
        with suppress(RulekbError):  # The missing column takes priority over a malformed row.
            if self.contents.free_form and is_header_missing(self.header, self.sample):
                message += f"; {_MISSING_HEADER}"
        raise RulekbError(message, self.name)

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield the data rows unparsed: as text, or as numbers and dates if the format is typed."""
        batches = self.contents.iter_batches()
        next_batch = next(batches, None)
        while next_batch:
            frame, self.fraction_read = next_batch
            next_batch = next(batches, None)
            frame.columns = list(self.columns)
            if self.contents.free_form:
                frame = self._drop_non_data_rows(frame)
                if next_batch is None and self._ends_in_totals(frame):
                    frame = frame.head(-1)
            if frame.height:
                self._sample = frame.head(_SAMPLE_ROWS) if self._sample is None else self._sample
                yield frame

    def _ends_in_totals(self, last_frame: pl.DataFrame) -> bool:
        """Return whether the last row holds totals. A candidate costs one more pass of the file."""
        if not (candidates := find_total_candidates(last_frame)):
            return False
        if verify_totals(candidates, (frame for frame, _ in self.contents.iter_batches())):
            self._notes["Skipped the last row, which holds totals."] = None
            return True
        self._notes["Read the last row as data: its numbers are not the columns' totals."] = None
        return False

    def _drop_non_data_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Drop empty rows, repeated headers, and comments in a first column of numbers or dates."""
        frame = _drop_matching_rows(frame, repeat(""))
        if frame.width > 1 and len(body := _drop_matching_rows(frame, self.header)) < len(frame):
            self._notes["Skipped rows that repeat the header."] = None
            frame = body
        first_column = frame.to_series()
        is_comment = first_column.str.contains(f"^{COMMENT_MARKER.pattern}").fill_null(False)
        if is_comment.any() and is_quantity_column(first_column.filter(~is_comment)):
            example = quote_names(first_column.filter(is_comment)[:1])
            self._notes[f"Skipped remarks such as {example}."] = None
            return frame.filter(~is_comment)
        return frame

    def build_frame(self, rows: Sequence[Sequence[str]]) -> pl.DataFrame:
        """Fit ragged `rows` to the table's columns. Surplus cells are joined in the last one."""
        last, separator = len(self.columns) - 1, self.contents.separator or ","
        padded_rows = [[*row[:last], separator.join(row[last:]), *[""] * last] for row in rows]
        frame = build_text_frame(padded_rows, len(self.columns))
        frame.columns = list(self.columns)
        return frame

    def read_row(self, number: int) -> pl.DataFrame:
        """Return the row `number`, counted from 1. The table is read only as far as that row."""
        if number < 1:
            raise OptionError(f"rows count from 1, so there is no row {number}")
        rows_read = 0
        for frame in self.iter_batches():
            if number <= rows_read + frame.height:
                return frame.slice(number - rows_read - 1, 1)
            rows_read += frame.height
        raise RulekbError(f"there is no row {number}; the table has {rows_read:,}", self.name)

    def read(self) -> pl.DataFrame:
        """Load all rows, up to `MAX_LOADED_CELLS` cells."""
        frames, row_count = [], 0
        for frame in self.iter_batches():
            frames.append(frame)
            row_count += frame.height
            if row_count * frame.width > MAX_LOADED_CELLS:
                message = f"has more cells than the limit of {MAX_LOADED_CELLS:,} in memory"
                raise RulekbError(f"{message}; use a sample of its rows", self.name)
        return pl.concat(frames or [pl.DataFrame(schema=dict.fromkeys(self.columns, pl.String))])


def open_table(source: TableSource, expected: Sequence[str] = ()) -> Table:
    """Open `source`. The `expected` column names help to find the sheet and the header row."""
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return Table(read_frame(source))
    file = source if isinstance(source, TableFile) else TableFile(source)
    table_format = get_table_format(file) or "text"
    if file.sheet is not None and table_format not in ("workbook", "database"):
        raise OptionError("`sheet` is for workbooks and databases only", file)
    try:
        if not stat.S_ISREG(os.stat(file).st_mode):
            raise RulekbError("is not a regular file, so it cannot be read as a table", file)
        return Table(_READERS[table_format](file, expected), file)
    except OSError as error:
        raise RulekbError(error.strerror or str(error), file) from None


def make_names_unique(names: Iterable[str]) -> tuple[str, ...]:
    """Give each repetition in `names` the first free suffix of `_2`, `_3` and so on."""
    names = list(names)
    reserved, unique = set(names), dict[str, None]()
    for name in names:
        candidate, suffix = name, 1
        while candidate in unique or (suffix > 1 and candidate in reserved):
            suffix += 1
            candidate = f"{name}_{suffix}"
        unique[candidate] = None
    return tuple(unique)


def _drop_matching_rows(frame: pl.DataFrame, cells: Iterable[str]) -> pl.DataFrame:
    """Drop the rows of `frame` that equal `cells`, ignoring padding."""
    is_match = pl.repeat(True, frame.height, eager=True)
    for column, cell in zip(frame, cells, strict=False):
        is_match &= (column.str.strip_chars(_PADDING) == cell.strip(_PADDING)).fill_null(not cell)
        if not is_match.any():
            return frame
    return frame.filter(~is_match)
