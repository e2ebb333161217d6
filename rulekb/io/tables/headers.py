"""Detection of a table's header among title rows, a row of units, and Orange's type rows."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_high
from typing import NamedTuple

import polars as pl

from rulekb.io.tables.cells import is_missing_quantity, is_quantity
from rulekb.io.tables.contents import ColumnMetadata
from rulekb.io.tables.names import canonicalize_name, quote_names

Rows = Sequence[Sequence[str]]

HEADER_SEARCH_ROWS = 200
"""The number of rows at the top of a table that are examined to find the header."""

COMMENT_MARKER = re.compile(r"\s*(#(\W|$)|%|```)")

_ORANGE_TYPE = re.compile(r"d|discrete|c|continuous|s|string|text|t|time|")
_ORANGE_ROLE = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=(\\ |\S)*)( |$))*")
_UNIT = re.compile(r"\[\D.*\]|\((?![$€£¥₹]?[\d.]).*\)|-?")
_MIN_SECOND_HEADER_SAMPLE = 20
_TYPE_SAMPLE_SIZE = 50


class Header(NamedTuple):
    """The column `names`, and the index of the last row that belongs to the header."""

    names: tuple[str, ...]
    last_row: int
    notes: tuple[str, ...]
    metadata: ColumnMetadata = ColumnMetadata()


def count_nonempty_cells(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def count_expected_names(row: Sequence[str], expected: Sequence[str]) -> int:
    """Return how many of the `expected` column names occur in `row`."""
    return len(set(map(canonicalize_name, row)) & set(map(canonicalize_name, expected)))


def find_header_row(rows: Rows, expected: Sequence[str]) -> int:
    """Return the index of the row with the most `expected` names.

    A tie goes to the first row with more than half the median number of non-empty cells. The search
    ends at the second full row, so that a data value is not mistaken for a column name.
    """
    counts = [
        0 if row and COMMENT_MARKER.match(row[0]) else count_nonempty_cells(row) for row in rows
    ]
    median_count = median_high([count for count in counts if count] or [0])
    full_rows = [index for index, count in enumerate(counts) if count >= max(median_count, 1)]
    if len(full_rows) > 1 and median_count > 2:
        last_row = full_rows[1]
    else:  # In a narrow table, a title can look like a full row.
        last_row = min(len(rows) - 1, 30 + sum(full_rows[:1]))
    return max(
        range(last_row + 1),
        key=lambda index: (
            count_expected_names(rows[index], expected),
            2 * counts[index] > median_count,
            counts[index] > 0,
        ),
    )


def read_header(rows: Rows, header_row: int) -> Header:
    """Read the header whose names are `rows[header_row]`, without trailing empty columns."""
    names = list(rows[header_row])
    while names and not any(
        count_nonempty_cells(row[len(names) - 1 : len(names)]) for row in rows[header_row:]
    ):
        names.pop()
    titles = [
        next(filter(None, map(str.strip, row)))
        for row in rows[:header_row]
        if count_nonempty_cells(row)
    ]
    notes = (f"Skipped above the header: {quote_names(titles, 3)}.",) if titles else ()
    body = rows[header_row + 1 :]
    if metadata := _read_orange_metadata(names, body):
        return Header(tuple(names), header_row + 2, notes, metadata)
    units = [cell.strip() for cell in body[0]] if body else []
    if all(map(_UNIT.fullmatch, units)) and _has_unit_above_quantities(units, body[1:]):
        return Header(tuple(names), header_row + 1, (*notes, "Skipped the row of units."))
    return Header(tuple(names), header_row, notes)


def _has_unit_above_quantities(units: Sequence[str], rows: Rows) -> bool:
    columns = zip(units, *(row for row in rows if len(row) >= len(units)), strict=False)
    return any(len(unit) > 1 and is_quantity_column(cells) for unit, *cells in columns)


def _read_orange_metadata(names: Sequence[str], rows: Rows) -> ColumnMetadata | None:
    """Read the first two `rows` as Orange's types and roles, or return None if they are not.

    A type is a keyword, or the column's categories separated by spaces.
    """
    columns = list(zip_longest(names, *rows, fillvalue=""))[: len(names)]
    if len(rows) < 2 or not count_nonempty_cells(rows[0]):
        return None
    if all(len(column[2]) == 1 for column in columns):  # Single letters throughout are data.
        return None
    nominal, excluded, weight = set(), {}, None
    for name, column_type, role, *cells in columns:
        categories = {value.replace("\\", "") for value in re.split(r"(?<!\\) ", column_type)}
        lists_categories = len(categories) > 1 and not categories.isdisjoint(cells)
        is_valid_type = lists_categories or _ORANGE_TYPE.fullmatch(column_type)
        if not (is_valid_type and _ORANGE_ROLE.fullmatch(role)):
            return None
        if lists_categories or column_type.startswith("d"):
            nominal.add(name)
        if {"m", "meta", "i", "ignore"} & set(role.split()):
            excluded[name] = "is marked as no attribute"
        weight = name if role in ("w", "weight") else weight
    return ColumnMetadata(frozenset(nominal), excluded=excluded, weight=weight)


def is_quantity_column(cells: Sequence[str | None] | pl.Series) -> bool:
    """Return whether most of the first non-missing `cells` are numbers or dates."""
    present = [cell for cell in cells[:_TYPE_SAMPLE_SIZE] if cell and not is_missing_quantity(cell)]
    return 2 * sum(map(is_quantity, present)) > len(present)


def is_header_missing(
    names: Sequence[str], sample: pl.DataFrame, target: str | None = None
) -> bool:
    """Return whether the `names` that were read as the header resemble the rows in `sample`.

    Years and wavelengths are valid names, so the name of the `target` column must also resemble
    its values. The names 0, 1, 2 and so on are valid too: pandas writes them for an unnamed frame.
    """
    nonempty_names = [name for name in names if name]
    if nonempty_names == list(map(str, range(len(nonempty_names)))):
        return False
    resembles = {
        cells.name: _resembles_column(name, cells)
        for name, cells in zip(names, sample, strict=True)
    }
    if any(resembles[cells.name] is False and is_quantity_column(cells) for cells in sample):
        return False
    is_majority = 2 * sum(map(bool, resembles.values())) > len(resembles)
    return is_majority and (target is None or bool(resembles[target]))


def has_second_header(sample: pl.DataFrame) -> bool:
    """Return whether the first row of `sample` is unlike the rest, as survey questions are."""
    if sample.height < _MIN_SECOND_HEADER_SAMPLE:
        return False
    resembles = [_resembles_column(cells[0], cells[1:]) for cells in sample]
    return True not in resembles and resembles.count(False) > 1


def _resembles_column(cell: str | None, column: pl.Series) -> bool | None:
    """Return whether `cell` could be a value of `column`, or None if that is undecidable."""
    if not cell or is_missing_quantity(cell):
        return None
    if is_quantity_column(column):
        return is_quantity(cell)
    values = column.str.strip_chars()
    if (values == cell.strip()).any():
        return True
    # If over 5% of the values occur only once, one more new value is no evidence.
    return None if 20 * (values.unique_counts() == 1).sum() > len(column) else False
