"""Protection against CSV injection: text that a spreadsheet would run as a formula is escaped.

The two patterns are valid both for Python's `re` and for Polars.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

FORMULA_PATTERN = r"^\s*(?:[=@\uff1d\uff20]|[-+\uff0d\uff0b](?s:.*)[^\d.,\s])|^[\t\r]"
"""Matches a cell that starts like a formula."""
HARMLESS_PATTERN = r"(?i)^\s*(?:[-+][$€£]?[\d.,'\s]*\d(?:e[-+]?\d+)?\s*[%$€£]?|[-+]inf|-+|\++)?\s*$"
"""Matches the exceptions to `FORMULA_PATTERN`: a signed number, or only signs."""


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `encode_csv` added to `cell`, if it added one."""
    return cell.removeprefix("'") if _needs_escape(cell) else cell


def encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Encode `rows` as UTF-8 CSV, with an apostrophe before text that looks like a formula."""
    lines = (",".join(map(_format_field, row)) + "\n" for row in rows)
    return "".join(lines).encode(errors="backslashreplace")


def _needs_escape(cell: str) -> bool:
    """Leading apostrophes are ignored, so that escaping is reversible."""
    text = cell.lstrip("'")
    return bool(re.match(FORMULA_PATTERN, text)) and not re.match(HARMLESS_PATTERN, text)


def _format_field(value: object) -> str:
    if isinstance(value, str):
        return _escape_text(value)
    return "" if value is None else str(value)


@lru_cache(maxsize=1024)
def _escape_text(value: str) -> str:
    text = f"'{value}" if _needs_escape(value) else value
    # The csv module is not used because it leaves a carriage return unquoted before Python 3.13.
    return '"{}"'.format(text.replace('"', '""')) if re.search('[",\r\n]', text) else text
