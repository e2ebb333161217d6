"""Vectorised parsing of a column as numbers, dates or categories.

Polars converts the common formats. Each remaining distinct cell goes to a parser in `cells`.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, partial

import polars as pl

from rulekb.errors import RulekbError
from rulekb.io.tables.cells import (
    FIRST_DEFAULT_YEAR,
    NumberFormat,
    describe_invalid_date,
    describe_invalid_number,
    encode_category,
    find_date_orders,
    find_decimal_marks,
    has_two_digit_year,
    parse_date,
)
from rulekb.io.tables.names import NameIndex, strip_name
from rulekb.io.tables.series import parse_numbers, parse_remaining
from rulekb.io.tables.table import Table
from rulekb.model import Attribute, AttributeType
from rulekb.model.pixels import Array

RowNumbers = range | Array
"""For each row of a frame, its number in the table, counted from 1."""

RowErrors = dict[int, str]
"""The error message for each invalid row, by its index in a frame."""

_AMBIGUOUS_NUMBER = r"^(\D*[1-9]\d{{0,2}}){mark}(\d{{3}})(\D*)$"
_MARK_SAMPLE_SIZE = 50

_AMBIGUOUS_DATE = r"^\W*(?:[A-Za-z]+,? )?(\d\d?[-/]\d\d?[-/]\d{2,4})"
_MICROSECONDS_PER_DAY = 86_400_000_000
_DATE_AND_TIME = r"^(?<date>[^:]+?)[T ](?<time>\d\d?:\d\d.*)$"
_TIME_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%I:%M %p", "%I:%M:%S %p")


class ColumnParser:
    """Parses the numbers and dates of `table`, inferring each column's format from its cells."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._default_century_columns: set[str] = set()
        self._get_number_format = cache(self._infer_number_format)
        self._get_date_order = cache(self._infer_date_order)

    @property
    def notes(self) -> list[str]:
        """Messages on the columns so far whose century was assumed."""
        return [
            f"In {name!r}, read two-digit years as {FIRST_DEFAULT_YEAR} to "
            f"{FIRST_DEFAULT_YEAR + 99}. For other years, declare the attribute's range, or "
            "write four digits."
            for name in sorted(self._default_century_columns)
        ]

    def parse_column(
        self,
        cells: pl.Series,
        attribute: Attribute,
        row_numbers: RowNumbers | None,
        errors: RowErrors | None = None,
        advice: str = "",
    ) -> Array:
        """Parse `cells` as numbers, or as days since 1970 for a date `attribute`; NaN if missing.

        An invalid cell raises an error with its entry in `row_numbers`, unless `errors` is
        passed to collect the messages. `advice` ends each message that suggests no option.
        """
        is_date = attribute.kind is AttributeType.DATE
        values = self._parse_dates(cells, attribute) if is_date else self._parse_numbers(cells)
        invalid, name = values.is_null().arg_true(), cells.name
        texts = map(strip_name, cast_to_text(cells.gather(invalid)))
        for index, text in zip(invalid, texts, strict=True):
            if is_date:
                message = describe_invalid_date(text, name, self._get_date_order(name), advice)
            else:
                message = describe_invalid_number(text, name, self._get_number_format(name), advice)
            if errors is None:
                row_number = index + 1 if row_numbers is None else row_numbers[index]
                raise RulekbError(message, self._table.name, f"row {row_number}")
            errors.setdefault(index, message)
        return values.to_numpy()

    def disambiguate_numbers(self, cells: pl.Series) -> pl.Series:
        """Rewrite the `cells` of a decimal-comma column that another file would read differently.

        `52.000` becomes `52000`, and `1,234` becomes `1,2340`.
        """
        if cells.dtype != pl.String or self._get_number_format(cells.name).decimal_mark == ".":
            return cells
        ungrouped = cells.str.replace(_AMBIGUOUS_NUMBER.format(mark=r"\."), "${1}${2}${3}")
        return ungrouped.str.replace(_AMBIGUOUS_NUMBER.format(mark=","), "${1},${2}0${3}")

    def _parse_numbers(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return cells.cast(pl.Float64).fill_null(float("nan"))
        return parse_numbers(cast_to_text(cells), self._get_number_format(cells.name))

    def _parse_dates(self, cells: pl.Series, attribute: Attribute) -> pl.Series:
        if cells.dtype in (pl.Date, pl.Datetime):
            return _convert_to_days(cells.dt.epoch("us")).fill_null(float("nan"))
        text, order = cast_to_text(cells), None
        iso_text = _keep_where(text, text.str.slice(4, 1) == "-")
        values = _convert_to_days(iso_text.str.to_date("%Y-%m-%d", strict=False).dt.epoch("us"))
        if values.null_count() > text.null_count():
            unparsed = _keep_where(text, values.is_null())
            if unparsed.str.contains(_AMBIGUOUS_DATE).any():
                order = self._get_date_order(cells.name)
            values = values.fill_null(
                _parse_timestamps(unparsed, partial(self._parse_date, cells.name, attribute, order))
            )
        return parse_remaining(
            values, text, partial(self._parse_date, cells.name, attribute, order)
        )

    def _parse_date(
        self, column: str, attribute: Attribute, order: str | None, cell: str
    ) -> float | None:
        if attribute.low is None and has_two_digit_year(cell):
            self._default_century_columns.add(column)
        return parse_date(cell, order, attribute)

    def _infer_number_format(self, column: str) -> NumberFormat:
        """Use the `decimal` option, or else `column`, the other columns or the separator."""
        file, separator = self._table.file, self._table.contents.separator
        if file and file.decimal:
            return NumberFormat("." if file.decimal == "point" else ",")
        counts = _count_decimal_marks(self._table.sample[column])
        if counts["."] or counts[","]:
            # Ambiguous cells such as 1.234 count towards the point, so that one stray 3,5 among
            # them is reported and does not multiply all the others by a thousand.
            point_bonus = counts[".,"] * (1 if separator in (",", None) else 0.1)
            return NumberFormat("," if counts[","] > counts["."] + point_bonus else ".")
        if separator == "," or self._table_decimal_marks == {"."}:
            return NumberFormat(".")
        if counts[".,"] and _suggests_thousands_commas(self._table.sample[column]):
            return NumberFormat(".", certain=False)
        if self._table_decimal_marks == {","}:
            return NumberFormat(",", certain=separator is not None)
        return NumberFormat("," if separator == ";" else ".", certain=False)

    @cached_property
    def _table_decimal_marks(self) -> set[str]:
        """The decimal marks that occur unambiguously in any column."""
        columns = self._table.sample
        return {marks for cells in columns for marks in _count_decimal_marks(cells)} & {".", ","}

    def _infer_date_order(self, column: str) -> str | None:
        """Use the `dates` option, or else any row of `column`, or else the other columns."""
        table = self._table
        if table.file and table.file.dates:
            return table.file.dates
        for batch in table.iter_batches():
            if order := _detect_date_order(batch[column]):
                return order
        orders = set(map(_detect_date_order, table.sample)) - {None}
        return orders.pop() if len(orders) == 1 else None


def encode_categories(cells: pl.Series, categories: NameIndex) -> pl.Series:
    """Return each cell's index in `categories`, NaN if it is missing, or else `UNSEEN_CODE`."""
    text = cast_to_text(cells)
    codes = text.cast(pl.Enum(categories.names), strict=False).to_physical().cast(pl.Float64)
    return parse_remaining(codes, text, lambda cell: encode_category(cell, categories))


def cast_to_text(cells: pl.Series) -> pl.Series:
    """Cast `cells` to strings. NaN becomes null, and a whole float loses its `.0`."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def _convert_to_days(microseconds: pl.Series) -> pl.Series:
    # NumPy divides exactly. Polars multiplies by the reciprocal, which can miss a whole number.
    return pl.Series(microseconds.to_numpy() / _MICROSECONDS_PER_DAY, nan_to_null=True)


def _parse_timestamps(text: pl.Series, parse: Callable[[str], float | None]) -> pl.Series:
    """Return days since 1970 for the cells with a time in `_TIME_FORMATS`, and null for others.

    Polars parses the times, so that `parse` runs only once for each distinct date.
    """
    dates, times = text.str.extract_groups(_DATE_AND_TIME).struct.unnest()
    nulls, times = text.clear(len(text)).cast(pl.Float64), "1970-01-01 " + times
    for time_format in _TIME_FORMATS:
        if times.drop_nulls().head(1).str.to_datetime(f"%F {time_format}", strict=False).count():
            days = parse_remaining(nulls, dates, parse)
            offsets = times.str.to_datetime(f"%F {time_format}", time_unit="us", strict=False)
            return _convert_to_days(
                offsets.dt.epoch("us") + days.cast(pl.Int64, strict=False) * _MICROSECONDS_PER_DAY
            )
    return nulls


def _keep_where(cells: pl.Series, mask: pl.Series) -> pl.Series:
    """Return `cells` with null wherever `mask` is false."""
    return pl.select(pl.when(mask).then(cells)).to_series()


def _count_decimal_marks(cells: pl.Series) -> Counter[str]:
    """Count the first `cells` that need a point, need a comma, or allow either (key `.,`)."""
    if cells.dtype != pl.String:
        return Counter()
    sample = cells.filter(cells.str.contains("[.,]")).head(_MARK_SAMPLE_SIZE)
    return Counter(map(find_decimal_marks, sample))


def _suggests_thousands_commas(cells: pl.Series) -> bool:
    """Return whether `cells` mix `1,200` with `3`. As decimals, both or neither would be padded."""
    return all(cells.str.contains(pattern).any() for pattern in (r",\d\d0\b", r"^[1-9]\d{0,2}$"))


def _detect_date_order(cells: pl.Series) -> str | None:
    """Return the order of the first of `cells` that allows only one, such as `31/01/2024`."""
    dates = cast_to_text(cells).str.extract(_AMBIGUOUS_DATE).drop_nulls()
    candidates = map(find_date_orders, dates.unique(maintain_order=True))
    return next((orders[0] for orders in candidates if len(orders) == 1), None)
