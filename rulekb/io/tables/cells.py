"""Parsing of a single cell as a number, a date or a category, in the common regional formats.

This module does not import Polars, so that a single query starts quickly.
"""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from rulekb.io.tables.names import MISSING_MARKERS, NameIndex, fold_name, quote_names, strip_name
from rulekb.io.tables.sources import DATE_ORDERS
from rulekb.model import Attribute
from rulekb.model.intervals import UNSEEN_CODE

MISSING_QUANTITIES = frozenset(
    (*MISSING_MARKERS, "na", "nan", "-nan", "+nan", "n/a", "#n/a", "<na>", "nat", "null", "none")
)
"""The cells that mean a missing number or date, in lower case."""

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
MISSING_CATEGORIES = frozenset(
    ("NA", "na", "N/A", "n/a", "<NA>", "NaN", "nan", "-nan", "NaT", "NULL", "null", "\\N", ".")
).union(_SPREADSHEET_ERRORS)
"""What programs write for a missing category. `None` and `Na` are often real categories."""

_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_FORMATTED_NUMBER = re.compile(
    r"(?P<sign>[+-]?)[$€£¥₹]? ?(?P<inner_sign>[+-]?)(?P<digits>[\d.,' ]*\d[.,]?)"
    r"(?P<exponent>e[+-]?\d{1,4})? ?(?P<unit>[%$€£¥₹]?)(?P<trailing_sign>-?)",
    re.ASCII,
)
# The digits without and with thousands separators, by decimal mark.
_UNGROUPED_DIGITS = {mark: re.compile(rf"\d*\{mark}?\d*") for mark in ".,"}
_GROUPED_DIGITS = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(\{thousands}\d\d)*([{thousands}' ]\d{{3}})+(\{mark}\d*)?")
    for mark, thousands in ((".", ","), (",", "."))
}
_NONZERO_DIGITS_TO_ONE = str.maketrans("23456789", "1" * 8)
_SIGNS_TO_ASCII = str.maketrans("−–’", "--'")

FIRST_DEFAULT_YEAR = 1950
"""A two-digit year is in the century that starts here, unless a declared range selects another."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# dateutil accepts nearly anything ("May", "1.5") and reorders fields that are out of range, so it
# receives only complete dates in which the day and the year have a known position.
_COMPLETE_DATE = re.compile(
    r"""([a-z]+,?[ ])??                                                # Wed,
    ( \d{4}([-/.]\w+[-/.]\d\d?|\d{4})                                  # 2024-01-31, 20240131
    | ( (?!\d\d-\d\d-\d\d\b)(?P<day_or_month>\d\d?)[-/]\d\d?[-/]       # 1/31/24, not 24-01-31
      | (?P<day>\d\d?)(\.\d\d?\.|(st|nd|rd|th)?\W{0,2}[a-z]{3,9}\W{0,3}) # 31.01.24, 31 Jan 24
      | [a-z]{3,9}\W{1,2}(?P<day_after>\d\d?)(st|nd|rd|th)?\W{1,2}     # January 31st, 2024
      ) (\d{4}|(?P<short_year>\d\d))
    ) ((t|,?[ ])\d\d?:\d\d[\d:.,]*[ ]?([ap]m)?[ ]?(z|[+-][\d:]+)?)?""",
    re.VERBOSE,
)
_CJK_DATE_TO_ISO = str.maketrans("年月", "--", "日")
# Removed before parsing: dateutil takes a space after "31." for the end of the date, and reads
# GMT+1 as POSIX does, west of Greenwich.
_MISLEADING_DATE_TEXT = re.compile(r"(?<=\d\.) (?=\d)|(?<=[\d ])(utc|gmt)(?=[+-]|$)")


class NumberFormat(NamedTuple):
    """The decimal mark of a column.

    Unless it is `certain`, a cell that contains the thousands mark must be unambiguous by itself.
    """

    decimal_mark: str = "."
    certain: bool = True

    @property
    def thousands_mark(self) -> str:
        return "," if self.decimal_mark == "." else "."


def is_missing_quantity(text: str) -> bool:
    return text.strip().lower() in MISSING_QUANTITIES


def parse_number(text: str, number_format: NumberFormat) -> float | None:
    """Parse `text` such as `1,234.5`, `(12)`, `$3`, `5%` or `1e-3`.

    A duration such as `2 days 01:30:00` is converted to seconds. Returns NaN for a missing value,
    and None if `text` is not a number in `number_format`.
    """
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS_TO_ASCII).strip().lower()
    if text in MISSING_QUANTITIES:
        return math.nan
    if text.lstrip("+-") in ("inf", "infinity") and text[1] not in "+-":
        return float(text)
    if duration := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, duration.groups("0"))
        return ((24 * days + hours) * 60 + minutes) * 60 + seconds
    if not number_format.certain and number_format.thousands_mark in text:
        marks = find_decimal_marks(text)
        return parse_number(text, NumberFormat(marks)) if len(marks) == 1 else None
    bracketed = text[0] == "(" and text[-1] == ")"
    match = _FORMATTED_NUMBER.fullmatch(text[1:-1] if bracketed else text)
    if match is None:
        return None
    signs, digits = match["sign"] + match["inner_sign"] + match["trailing_sign"], match["digits"]
    if len(signs) + bracketed > 1:
        return None
    if not _UNGROUPED_DIGITS[number_format.decimal_mark].fullmatch(digits):
        # A mantissa has no thousands separator, so 1.200E+03 always has a decimal point.
        if match["exponent"] or not _GROUPED_DIGITS[number_format.decimal_mark].fullmatch(digits):
            return None
        digits = re.sub(f"[{number_format.thousands_mark}' ]", "", digits)
    exponent = int((match["exponent"] or "e0")[1:]) - 2 * (match["unit"] == "%")
    value = float(f"{digits.replace(',', '.')}e{exponent}")
    return -value if bracketed or signs == "-" else value


def find_decimal_marks(text: str) -> str:
    """Return the decimal marks under which `text` is a number: `.`, `,`, both or neither."""
    # The answer does not depend on which non-zero digits occur, so few cache entries are needed.
    return _find_marks_of_pattern(text.translate(_NONZERO_DIGITS_TO_ONE))


@lru_cache(maxsize=4096)
def _find_marks_of_pattern(pattern: str) -> str:
    return "".join(mark for mark in ".," if parse_number(pattern, NumberFormat(mark)) is not None)


def parse_date(
    text: str, order: str | None = None, attribute: Attribute | None = None
) -> float | None:
    """Parse `text` as days since 1970. Returns NaN if it is missing, and None if it is invalid.

    `order` is one of `DATE_ORDERS`. Without it, an ambiguous `01/02/2024` is invalid. The range
    of `attribute` selects the century of a two-digit year, which is invalid if several fit.
    """
    text = _normalize_date(text)
    if text in MISSING_QUANTITIES:
        return math.nan
    if not (match := _COMPLETE_DATE.fullmatch(text)):
        return None
    orders = DATE_ORDERS if match["day_or_month"] and not order else (order,)
    timestamps = set(filter(None, (_convert_to_timestamp(match, order) for order in orders)))
    if len(timestamps) == 1 and match["short_year"] and attribute:
        timestamps = _find_timestamps_in_range(min(timestamps), attribute) or timestamps
    return (timestamps.pop() - _EPOCH) / timedelta(days=1) if len(timestamps) == 1 else None


def has_two_digit_year(text: str) -> bool:
    match = _COMPLETE_DATE.fullmatch(_normalize_date(text))
    return bool(match and match["short_year"])


def _normalize_date(text: str) -> str:
    return _MISLEADING_DATE_TEXT.sub("", fold_name(text).translate(_CJK_DATE_TO_ISO))


def _convert_to_timestamp(match: re.Match[str], order: str | None) -> datetime | None:
    """Convert a `match` of `_COMPLETE_DATE`, or return None if it is invalid in `order`."""
    from dateutil import parser

    day_or_month = match["day_or_month"]
    day_first = bool(match["day"] or (day_or_month and order == "day-first"))
    try:
        timestamp: datetime = parser.parse(match[0].upper(), dayfirst=day_first)
        if year := match["short_year"]:
            offset = (int(year) - FIRST_DEFAULT_YEAR) % 100
            timestamp = timestamp.replace(year=FIRST_DEFAULT_YEAR + offset)
        timestamp.utcoffset()  # Raises for an offset of 24 hours or more.
    except (ValueError, OverflowError):
        return None
    # Reject the result if dateutil swapped fields to make the date valid.
    written_field = day_or_month or match["day"] or match["day_after"]
    parsed_field = timestamp.month if day_or_month and not day_first else timestamp.day
    if written_field and int(written_field) != parsed_field:
        return None
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC)


def _find_timestamps_in_range(timestamp: datetime, attribute: Attribute) -> set[datetime]:
    """Return `timestamp` in each century in which its day is within the range of `attribute`."""
    if attribute.low is None or attribute.high is None:
        return set()
    first_day, last_day = (
        _EPOCH.date() + timedelta(days=math.floor(bound))
        for bound in (attribute.low, attribute.high)
    )
    timestamps = set()
    first_year = first_day.year + (timestamp.year - first_day.year) % 100
    for year in range(first_year, last_day.year + 1, 100):
        with suppress(ValueError):  # 29 February does not exist in every century.
            if first_day <= timestamp.date().replace(year=year) <= last_day:
                timestamps.add(timestamp.replace(year=year))
    return timestamps


def format_date(days: float) -> str:
    """Format `days` since 1970 as an ISO 8601 date, with the time unless it is midnight."""
    timestamp = datetime(1970, 1, 1) + timedelta(milliseconds=round(days * 86_400_000))
    return str(timestamp).removesuffix(" 00:00:00")


def find_date_orders(text: str) -> list[str]:
    """Return the `DATE_ORDERS` under which `text` is a date."""
    return [order for order in DATE_ORDERS if parse_date(text, order) is not None]


def is_quantity(text: str) -> bool:
    """Return whether `text` is a number or a date in any supported format."""
    return bool(find_decimal_marks(text) or find_date_orders(text))


def format_cell(value: object) -> str | None:
    """Return `value` as the text that a CSV file would contain, or None for an empty cell."""
    if isinstance(value, str):
        return value or None
    if value is None or (isinstance(value, float | Decimal | date) and value != value):
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return float.__repr__(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time() and not value.tzinfo:
        return value.date().isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def encode_category(text: str, categories: NameIndex) -> float:
    """Return the index of `text` in `categories`, NaN if missing, or else `UNSEEN_CODE`."""
    if strip_name(text) in MISSING_MARKERS:
        return math.nan
    if (index := categories.find_index(text)) is not None:
        return index
    return math.nan if strip_name(text) in MISSING_CATEGORIES else UNSEEN_CODE


def describe_invalid_number(
    text: str, column: str, number_format: NumberFormat, advice: str
) -> str:
    """Return the error message for the cell `text` of a numeric `column`.

    `advice` is appended unless the `decimal` option would make the cell readable.
    """
    cell = f"{quote_names([text])} in {column!r}"
    if not (marks := find_decimal_marks(text)):
        return f"{cell} is not a number; correct it, or leave it empty{advice}"
    if len(marks) == 2:
        return (
            f"{cell} is ambiguous: {number_format.thousands_mark!r} may mark decimals or "
            'thousands; say which with `decimal="point"` or `decimal="comma"`'
        )
    cell_mark, column_mark = ("point", "comma") if marks == "." else ("comma", "point")
    return (
        f"{cell} has a decimal {cell_mark}, but the column is read with a decimal {column_mark}; "
        f'correct it, or give `decimal="{cell_mark}"`'
    )


def describe_invalid_date(text: str, column: str, order: str | None, advice: str) -> str:
    """Return the error message for the cell `text` of a date `column` read in `order`.

    `advice` is appended unless the cell only needs the `dates` option.
    """
    cell = f"{quote_names([text])} in {column!r}"
    if parse_date(text, order) is not None:
        return (
            f"{cell} is ambiguous: the declared range allows its year in more than one century; "
            "write the year with four digits, or narrow the range to at most 100 years"
        )
    orders = find_date_orders(text)
    if len(orders) == 2:
        return (
            f"{cell} is ambiguous: the day or the month may come first; "
            'say which with `dates="day-first"` or `dates="month-first"`'
        )
    if orders:
        return f"{cell} is written {orders[0]}, but the column is read {order}; correct it{advice}"
    hint = " (perhaps a spreadsheet's serial number)" if find_decimal_marks(text) else ""
    return f"{cell} is not a date{hint}; write it like 2024-01-31, or leave it empty{advice}"
