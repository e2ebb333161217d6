"""Reader for Weka's ARFF. Commas or white space separate values, and `%` starts a comment."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from rulekb.errors import RulekbError
from rulekb.io.tables.contents import (
    Batch,
    ColumnMetadata,
    Contents,
    SkippedLines,
    build_text_frame,
    choose_batch_size,
)
from rulekb.io.tables.sources import TableFile
from rulekb.io.tables.text import TextFile
from rulekb.limits import MAX_COLUMNS

_WEIGHT_COLUMN = "instance weight"

_TOKEN = re.compile(r"""'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*"|%.*|[{}'"]|[^\s,{}%'"]+""")
_SPECIAL_CHARACTER = re.compile(r"""[{}%'"]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

# ARFF declares dates as patterns of Java's SimpleDateFormat. A single letter in this mapping also
# stands for its repetitions that have no entry.
_JAVA_DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*")
_STRPTIME_CODES = {"yy": "%y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"} | {
    java: f"%{python}" for java, python in zip("ydHhmsSaEDZXz", "YdHIMSfpajzzZ", strict=True)
}


class _Column(NamedTuple):
    """An attribute declaration. `sparse_default` is the value that a sparse row omits."""

    name: str
    nominal: bool
    sparse_default: str
    date_format: str | None


def read_arff(file: TableFile, expected: Sequence[str]) -> Contents:
    """Open `file` as ARFF. Row weights, if there are any, become an additional last column."""
    text_file, columns, skipped = TextFile(file), list[_Column](), SkippedLines()
    with text_file.open() as (stream, _):
        lines = text_file.iter_lines(stream)
        for header_lines, line in enumerate(lines, 1):
            keyword, *tokens = _split_tokens(line.lstrip("\ufeff")) or ["@relation"]
            location = str(header_lines)
            if keyword.lower() == "@data" or len(columns) > MAX_COLUMNS:
                break
            if keyword.lower() == "@attribute" and len(tokens) > 1:
                if tokens[1].lower() == "relational":
                    raise RulekbError("relational attributes are not supported", file, location)
                columns.append(_parse_declaration(*map(_unquote_token, tokens)))
            elif keyword.lower() != "@relation":
                raise RulekbError("expected @relation, @attribute or @data", file, location)
        else:
            raise RulekbError("has no @data line; it is truncated or not ARFF", file)
        weighted = any("{" in line and _has_weight(_split_tokens(line)) for line in lines)
    header = tuple(column.name for column in columns) + ((_WEIGHT_COLUMN,) if weighted else ())

    def iter_rows(lines: Iterator[str]) -> Iterator[list[str]]:
        for line_number, line in islice(enumerate(lines, 1), header_lines, None):
            try:
                if row := _parse_row(line, columns):
                    yield row
            except ValueError as error:
                skipped.reject_line(RulekbError(str(error), file, str(line_number)), [line.strip()])

    def iter_batches() -> Iterator[Batch]:
        with text_file.open() as (stream, get_fraction_read):
            rows = iter_rows(text_file.iter_lines(stream))
            while batch := list(islice(rows, choose_batch_size(len(header)) // 4)):
                yield build_text_frame(batch, len(header)), get_fraction_read()

    metadata = ColumnMetadata(
        nominal=frozenset(column.name for column in columns if column.nominal),
        weight=_WEIGHT_COLUMN if weighted else None,
    )
    return Contents(header, iter_batches, text_file.notes, metadata, separator=",", skipped=skipped)


def _parse_declaration(name: str, column_type: str, argument: str = "", *_: str) -> _Column:
    """`argument` is the token after the type: the first category, or the date pattern."""
    has_pattern = column_type.lower() == "date" and argument not in ("", "{")
    return _Column(
        name,
        nominal=column_type.lower() in ("{", "string"),
        sparse_default=argument if column_type == "{" else "0",
        date_format=_JAVA_DATE_FIELD.sub(_translate_date_field, argument) if has_pattern else None,
    )


def _translate_date_field(match: re.Match[str]) -> str:
    letters, literal = match[0], match[1]
    return literal or _STRPTIME_CODES.get(letters) or _STRPTIME_CODES.get(letters[0], letters)


def _parse_row(line: str, columns: Sequence[_Column]) -> list[str]:
    """Return the values of `line` followed by its weight, or an empty list for a blank line."""
    if not (tokens := _split_tokens(line)):
        return []
    if "'" in tokens or '"' in tokens:
        raise ValueError("a quote is not closed")
    tokens, weight = (tokens[:-3], tokens[-2]) if _has_weight(tokens) else (tokens, "1")
    if tokens[:1] == ["{"]:
        sparse = dict(zip(tokens[1:-1:2], tokens[2::2], strict=False))
        tokens = [sparse.pop(str(i), column.sparse_default) for i, column in enumerate(columns)]
        if sparse:
            raise ValueError(f"there is no attribute number {next(iter(sparse))}")
    elif line.count(",") + 1 == len(columns) != len(tokens) and not _SPECIAL_CHARACTER.search(line):
        # Programs other than Weka do not quote values that contain spaces.
        tokens = [token.strip() for token in line.split(",")]
    if len(tokens) != len(columns):
        raise ValueError(f"there are {len(columns)} attributes, but {len(tokens)} values here")
    cells = [_unquote_token(token) for token in tokens]
    for index, column in enumerate(columns):
        if column.date_format and cells[index] != "?":
            cells[index] = str(datetime.strptime(cells[index], column.date_format))
    return [*cells, weight]


def _has_weight(tokens: list[str]) -> bool:
    """A weight is a single value in braces at the end of a row."""
    return tokens[-3:-2] == ["{"]


def _split_tokens(line: str) -> list[str]:
    if not _SPECIAL_CHARACTER.search(line):
        return line.replace(",", " ").split()
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _unquote_token(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
