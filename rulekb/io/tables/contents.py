"""The result of every format's reader, and the helpers that the readers share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from rulekb.errors import RulekbError
from rulekb.io.tables.cells import format_cell
from rulekb.io.tables.names import NameIndex, quote_names

Batch = tuple[pl.DataFrame, float]
"""Consecutive rows, with columns in header order, and the fraction of the table read so far."""

_BATCH_CELLS = 1_000_000


@dataclass
class SkippedLines:
    """The lines of a text file that were not read as rows.

    `comments` holds line numbers. A malformed line is an error, unless the caller has set
    `rejected` to a dict, which then maps the line's location to its error message and its cells.
    """

    comments: set[int] = field(default_factory=set)
    rejected: dict[str | None, tuple[str, list[str]]] | None = None

    def reject_line(self, error: RulekbError, cells: list[str]) -> None:
        if self.rejected is None:
            raise error from None
        self.rejected[error.place] = error.cause, cells


@dataclass(frozen=True)
class ColumnMetadata:
    """What a format declares about its columns.

    `nominal` names the categorical columns, and `ordered` maps the ordinal ones to their
    levels. `excluded` maps a column to the reason why it is not an attribute. `weight` names
    the column of row weights.
    """

    nominal: frozenset[str] = frozenset()
    ordered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    excluded: Mapping[str, str] = field(default_factory=dict)
    weight: str | None = None


@dataclass(frozen=True)
class Contents:
    """An opened table. Each call of `iter_batches` starts from the first row.

    `free_form` marks a format that people edit by hand, such as CSV, in which empty rows,
    comments and a row of totals are not data. `separator` is None unless the format is text.
    """

    header: tuple[str, ...]
    iter_batches: Callable[[], Iterator[Batch]]
    notes: tuple[str, ...] = ()
    metadata: ColumnMetadata = field(default_factory=ColumnMetadata)
    separator: str | None = None
    free_form: bool = False
    skipped: SkippedLines = field(default_factory=SkippedLines)


def choose_batch_size(column_count: int) -> int:
    """Return the number of rows in a batch of about `_BATCH_CELLS` cells."""
    return max(100, _BATCH_CELLS // max(column_count, 4))


def build_text_frame(rows: Sequence[Sequence[object]], column_count: int) -> pl.DataFrame:
    """Convert the first `column_count` values of each of `rows` to string columns."""
    columns = islice(zip(*rows, strict=False), column_count) if rows else [()] * column_count
    return pl.DataFrame(
        [
            pl.Series(str(index), list(map(format_cell, cells)), pl.String)
            for index, cells in enumerate(columns)
        ]
    )


def iter_text_batches(
    rows: Iterable[Sequence[object]], column_count: int, row_count: int, decimal: str | None
) -> Iterator[Batch]:
    """Yield `rows` that mix numbers and text as batches of string columns.

    Floats are written with the `decimal` mark of the text cells, so that a column parses in one
    format. `row_count` is the expected total, for progress.
    """
    if decimal == "comma":
        rows = ([_use_decimal_comma(cell) for cell in row] for row in rows)
    remaining, rows_read = iter(rows), 0
    while batch := list(islice(remaining, choose_batch_size(column_count) // 4)):
        rows_read += len(batch)
        yield build_text_frame(batch, column_count), rows_read / max(row_count, rows_read)


def _use_decimal_comma(value: object) -> object:
    return (format_cell(value) or "").replace(".", ",") if isinstance(value, float) else value


def choose_sheet(
    match_counts: dict[str, int], requested: str | None, noun: str, file: str
) -> tuple[str, tuple[str, ...]]:
    """Return the name of the sheet or database table to read, and notes on the choice.

    It is the `requested` one, or else the only one with the highest of `match_counts`, the
    number of expected column names in each. `noun` and `file` are for messages.
    """
    names = list(match_counts)
    if not names:
        raise RulekbError(f"has no {noun} with data", file)
    if requested is not None:
        if (index := NameIndex(names).find_index(requested)) is None:
            raise RulekbError(f"has no {noun} {requested!r}, only {quote_names(names, 20)}", file)
        return names[index], ()
    best = [name for name in names if match_counts[name] == max(match_counts.values())]
    if len(best) > 1:
        detail = "" if match_counts[best[0]] else ", none with the required columns"
        raise RulekbError(
            f"has the {noun}s {quote_names(best, 20)}{detail}; choose one with `sheet`", file
        )
    return best[0], (f"Read the {noun} {best[0]!r}.",) if len(names) > 1 else ()
