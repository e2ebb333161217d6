"""Reader for CSV and TSV, which streams the file in chunks of a few megabytes.

Polars parses the regular chunks. A chunk with anything that Polars would pad, reject or misalign,
such as a short row or a stray quote, goes to the `csv` module, which can report the line number.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulekb.errors import RulekbError
from rulekb.io.tables.contents import Batch, Contents, SkippedLines, build_text_frame
from rulekb.io.tables.headers import (
    COMMENT_MARKER,
    HEADER_SEARCH_ROWS,
    count_expected_names,
    count_nonempty_cells,
    find_header_row,
    read_header,
)
from rulekb.io.tables.sources import TableFile
from rulekb.io.tables.text import TextFile

CHUNK_CHARACTERS = 2**23
_PREVIEW_CHARACTERS = 2**18
_SEPARATORS = "\t;,|"
_SPACE_BEFORE_QUOTE = re.compile(' +"')
_EMPTY_LINES = re.compile(r"\n(?:\r?\n)+")


class _Dialect(NamedTuple):
    """`skip_initial_space` allows spaces between a separator and an opening quote."""

    separator: str
    quote: str | None = '"'
    skip_initial_space: bool = False

    def create_reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.skip_initial_space,
            strict=not self.skip_initial_space,
        )


@dataclass(frozen=True)
class _BodyReader:
    """Reads the rows that follow the first `header_lines` lines of `text_file`.

    A regular row has `field_count` fields, of which those past `column_count` must be empty.
    `padded` means that most rows have a space after each separator.
    """

    text_file: TextFile
    dialect: _Dialect
    header_lines: int
    column_count: int
    field_count: int
    padded: bool
    skipped: SkippedLines = field(default_factory=SkippedLines)

    def iter_batches(self) -> Iterator[Batch]:
        with self.text_file.open() as (stream, get_fraction_read):
            lines = self.text_file.iter_lines(stream)
            lines_read = sum(1 for _ in islice(lines, self.header_lines))
            while chunk := stream.read(CHUNK_CHARACTERS):
                chunk += next(lines, "")
                frame, line_count = self._parse_regular_chunk(chunk) or self._parse_irregular_chunk(
                    chunk, lines, lines_read
                )
                lines_read += line_count
                yield frame, get_fraction_read()

    def _parse_regular_chunk(self, chunk: str) -> tuple[pl.DataFrame, int] | None:
        """Return the rows of `chunk` and its line count, or None unless all rows are regular."""
        separator, quote, skip_initial_space = self.dialect
        has_quotes = quote is not None and quote in chunk
        data = chunk.encode()
        codes = np.frombuffer(data, np.uint8)

        def count_character(character: str) -> int:
            return int(np.count_nonzero(codes == ord(character)))

        has_bare_return = "\r" in chunk and (codes[1:][codes[:-1] == ord("\r")] != ord("\n")).any()
        if skip_initial_space or has_bare_return or (has_quotes and count_character('"') % 2):
            return None
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                quote_char=quote,
                missing_columns="insert",
                schema=dict.fromkeys(map(str, range(self.field_count)), pl.String),
            )
        except pl.exceptions.PolarsError:
            return None
        # Polars pads short rows silently, so the separators outside quotes are counted.
        surplus = count_character(separator) - frame.height * (self.field_count - 1)
        if surplus and has_quotes:
            in_cells = pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())
            surplus -= frame.select(in_cells).item()
        if surplus < 0 and not has_quotes:  # Empty lines may account for the deficit.
            compacted = _EMPTY_LINES.sub("\n", chunk).lstrip("\r\n")
            parsed = self._parse_regular_chunk(compacted) if compacted not in ("", chunk) else None
            return parsed and (parsed[0], count_character("\n"))
        extra_columns = frame[:, self.column_count :]
        if surplus or any(cells.null_count() < frame.height for cells in extra_columns):
            return None
        return frame[:, : self.column_count], count_character("\n")

    def _parse_irregular_chunk(
        self, chunk: str, following_lines: Iterator[str], lines_read: int
    ) -> tuple[pl.DataFrame, int]:
        """Return the rows of `chunk`, which follows `lines_read` lines, and their line count.

        A quoted cell in the last row may continue into `following_lines`.
        """
        lines, file = io.StringIO(chunk, newline="").readlines(), self.text_file.file
        reader, rows = self.dialect.create_reader(chain(lines, following_lines)), []
        while reader.line_num < len(lines):
            line_number = lines_read + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error as error:
                message = (
                    f"a quote is not closed where its cell ends, or a cell is too long ({error})"
                )
                raise RulekbError(message, file, str(line_number)) from None
            if len(row) == self.column_count or (
                len(row) > self.column_count and not count_nonempty_cells(row[self.column_count :])
            ):
                rows.append(row)
            elif count_nonempty_cells(row) and self._is_comment(row):
                self.skipped.comments.add(line_number)
            elif count_nonempty_cells(row):
                message = f"the header has {self.column_count} cells, but this line has {len(row)}"
                if len(row) > self.column_count:
                    message += f"; put a cell that holds {self.dialect.separator!r} in quotes"
                self.skipped.reject_line(RulekbError(message, file, str(line_number)), row)
        return build_text_frame(rows, self.column_count), reader.line_num

    def _is_comment(self, row: Sequence[str]) -> bool:
        """A marker is not enough: `# 12 Elm St,flat 2,9` is more likely a malformed row."""
        is_prose = len(row) == 1 or (_has_space_after_separators(row) and not self.padded)
        return is_prose and bool(COMMENT_MARKER.match(row[0]))


class _Preview(NamedTuple):
    """The first `rows` of a file in one `dialect`, with the line on which each row ends."""

    dialect: _Dialect
    rows: list[list[str]]
    end_lines: list[int]
    header_row: int

    def score_dialect(self, expected: Sequence[str]) -> tuple[int, float]:
        """Return the number of `expected` names in the header, and of rows as long as it.

        A header of one cell scores below any that the separator splits, and prefers the comma.
        """
        header = self.rows[self.header_row]
        consistency: float = sum(len(row) == len(header) for row in self.rows[self.header_row :])
        if len(header) <= 1:
            comma_bonus = 0.5 if self.dialect.separator == "," else 0
            consistency = (consistency + comma_bonus) / (HEADER_SEARCH_ROWS + 1)
        return count_expected_names(header, expected), consistency


def read_delimited(file: TableFile, expected: Sequence[str]) -> Contents:
    """Open `file` with the dialect and header row that best fit the `expected` column names."""
    text_file = TextFile(file)
    lines, character_count = list[str](), 0
    with text_file.open() as (stream, _):
        for line in islice(text_file.iter_lines(stream), HEADER_SEARCH_ROWS):
            lines.append(line if lines else line.removeprefix("\ufeff"))
            character_count += len(line)
            if character_count > _PREVIEW_CHARACTERS and len(lines) > 10:
                break
    if not any(line.strip() for line in lines):
        raise RulekbError("is empty", file)
    dialects = [*map(_Dialect, _SEPARATORS), _Dialect("\t", quote=None)]
    previews = list(filter(None, (_parse_preview(lines, d, expected) for d in dialects)))
    if not previews:
        raise RulekbError("a quote in the first row is not closed where its cell ends", file)
    dialect, rows, end_lines, header_row = max(previews, key=lambda p: p.score_dialect(expected))
    header = read_header(rows, header_row)
    modal_field_count = Counter(map(len, rows[header_row:])).most_common(1)[0][0]
    data_rows = [row for row in rows[header.last_row :] if row and not COMMENT_MARKER.match(row[0])]
    body = _BodyReader(
        text_file,
        dialect,
        header_lines=end_lines[header.last_row],
        column_count=len(header.names),
        field_count=max(modal_field_count, len(header.names)),
        padded=2 * sum(map(_has_space_after_separators, data_rows)) > len(data_rows),
    )
    return Contents(
        header.names,
        body.iter_batches,
        text_file.notes + header.notes,
        header.metadata,
        separator=dialect.separator,
        free_form=True,
        skipped=body.skipped,
    )


def _has_space_after_separators(row: Sequence[str]) -> bool:
    return all(cell.startswith(" ") for cell in row[1:])


def _parse_preview(lines: list[str], dialect: _Dialect, expected: Sequence[str]) -> _Preview | None:
    """Parse `lines` in `dialect` as far as possible. Returns None if no row parses."""
    reader, rows, end_lines = dialect.create_reader(lines), [], []
    with suppress(csv.Error):  # _BodyReader reports the error with its line number.
        for row in reader:
            rows.append(row)
            end_lines.append(reader.line_num)
    may_skip_spaces = dialect.quote and not dialect.skip_initial_space
    if may_skip_spaces and any(map(_SPACE_BEFORE_QUOTE.match, chain.from_iterable(rows))):
        return _parse_preview(lines, dialect._replace(skip_initial_space=True), expected)
    return _Preview(dialect, rows, end_lines, find_header_row(rows, expected)) if rows else None
