"""The kinds of table source, and the options for reading a table file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rulekb.errors import OptionError

TableSource = Any
"""A path, a `TableFile`, a pandas or Polars frame, a dict of columns or a list of dicts."""

TableFormat = Literal["text", "arff", "parquet", "workbook", "database"]

_FORMATS_BY_SUFFIX: dict[str, TableFormat] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "text"),
    ".arff": "arff",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "database"),
}
DECIMAL_MARKS = ("point", "comma")
DATE_ORDERS = ("day-first", "month-first")


@dataclass(frozen=True)
class TableFile:
    """The path of a table, with options for what cannot be inferred from the file.

    `sheet` names a workbook's sheet or a database's table. `decimal` is `point` or `comma`,
    `dates` is `day-first` or `month-first`, and `encoding` is a name such as `cp1251`.
    """

    path: str | os.PathLike[str]
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("decimal", DECIMAL_MARKS), ("dates", DATE_ORDERS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise OptionError(f"`{name}` must be {' or '.join(choices)}, not {value!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise OptionError(f"there is no encoding {self.encoding!r}") from None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


def get_table_format(path: str | os.PathLike[str]) -> TableFormat | None:
    """Return the format that the suffix of `path` indicates, ignoring a final `.gz`."""
    return _FORMATS_BY_SUFFIX.get(Path(Path(path).name.lower().removesuffix(".gz")).suffix)


def is_table(source: object) -> bool:
    """Return whether `source` is a table, judging only by its file name or its type."""
    if isinstance(source, TableFile):
        return True
    if isinstance(source, str | os.PathLike):
        return get_table_format(source) is not None and not Path(source).is_dir()
    if isinstance(source, list):
        return bool(source) and isinstance(source[0], Mapping)
    return isinstance(source, Mapping) or type(source).__name__.endswith(("DataFrame", "LazyFrame"))
