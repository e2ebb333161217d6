"""Parsing legend files: CSV with a header, JSON, and the label lists of annotation tools."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.images.decoding import translate_decode_errors

LegendValue = int | str
"""A mask number, or a colour as `#rrggbb`."""

# The accepted column names, in order of preference.
_NAME_COLUMNS = ("name", "class_name", "label_name", "class", "label", "category")
_NUMBER_COLUMNS = ("value", "pixel_value", "id", "class_id", "label_id", "index", "code", "number")
_COLOUR_COLUMNS = ("colour", "color", "hex", "rgb")

_RGB = r"(?P<r>\d+)[ ,\t]+(?P<g>\d+)[ ,\t]+(?P<b>\d+)"
_LINE_PATTERNS = (
    rf"(?P<name>[^:]+):{_RGB}:.*",  # CVAT
    rf'(?P<number>\d+)\s+{_RGB}\s+[\d.]+\s+\d\s+\d\s+"(?P<name>.*)"',  # ITK-SNAP
    rf"(?P<number>\d+)[ ,]+{_RGB}[ ,]+\d+[ ,]+(?P<name>.+)",  # QGIS
    rf"(?P<number>\d+)\s+(?P<name>\S+)\s+{_RGB}\s+\d+",  # 3D Slicer, FreeSurfer
    rf"{_RGB}\s+(?P<name>\D.*)",  # CamVid
    r'"?(?P<number>\d+|#[\da-fA-F]{6})"?\s*[,;:=\s]\s*"?(?P<name>[^\d,;\t"][^,;\t"]*)"?',
    r"(?P<name>[^\d,;:=\t][^,;:=\t]*)",  # LabelMe
)
"""The line formats of files without a header. Lines without a number are numbered from 0."""
_COMMENT = re.compile(r"#(?![\da-fA-F]{6}\b|[A-Z/0]+[!?,;])")
"""A colour, or a spreadsheet's error value such as `#N/A`, does not start a comment."""


class LegendRow(NamedTuple):
    """An unparsed entry. `values` has one form of the value, or both a number and a colour."""

    name: str
    values: list[str]
    line_number: str | None = None


def read_legend_rows(path: Path) -> list[LegendRow]:
    """Read the entries of the legend file `path` in any supported format."""
    from rulekb.io.tables.sources import TableFile
    from rulekb.io.tables.text import TextFile

    with translate_decode_errors(path):
        if path.stat().st_size > limits.MAX_LEGEND_BYTES:
            raise RulekbError(
                f"exceeds the limit of {limits.MAX_LEGEND_BYTES:,} bytes for a legend", path
            )
        with TextFile(TableFile(path), encoding_advice="save it as UTF-8").open() as (text, _):
            lines = list(text)
        if path.suffix.lower() in (".json", ".labels"):
            return _parse_json(json.loads("".join(lines)))
        for index, line in enumerate(lines):
            for delimiter in ",;\t|":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if columns := _find_columns(cells):
                    rows = _parse_table(path, lines, index, delimiter, len(cells), columns)
                    return _drop_total_row(list(rows))
    return _parse_headerless(path, lines)


def parse_legend_value(text: str) -> LegendValue | None:
    """Parse an integer, or a colour such as `#3c1098`, `#f00` or `rgb(60, 16, 152)`."""
    text = text.strip().lower()
    # `1,000` and `1.000` could be one or a thousand.
    if number := re.fullmatch(r"(?![1-9]\d{0,2}[.,]000$)([+-]?\d{1,18})([.,]0*)?", text):
        return int(number[1])
    if colour := re.fullmatch(r"#?([0-9a-f]{6})|#([0-9a-f]{3})", text):
        return "#" + (colour[1] or "".join(2 * digit for digit in colour[2]))
    rgb = re.fullmatch(rf"(?:rgb)?[(\[]?{_RGB}[)\]]?", text)
    if rgb and max(map(int, rgb.groups())) < 256:
        return "#" + bytes(map(int, rgb.groups())).hex()
    return None


def _find_columns(cells: list[str]) -> list[list[int]]:
    """Return the column indices of the name and then of the number and colour that are present.

    A colour may span three columns. The result is empty if `cells` is not a legend's header.
    """
    header = [re.sub(r"\s+", "_", cell.strip().lower()) for cell in cells]
    name, number, colour = (
        [header.index(column) for column in accepted if column in header][:1]
        for accepted in (_NAME_COLUMNS, _NUMBER_COLUMNS, _COLOUR_COLUMNS)
    )
    for channels in ("r", "g", "b"), ("red", "green", "blue"):
        if set(channels) <= set(header):
            colour = list(map(header.index, channels))
    return [name, *filter(None, [number, colour])] if name and (number or colour) else []


def _parse_table(
    path: Path,
    lines: list[str],
    header_index: int,
    delimiter: str,
    column_count: int,
    columns: list[list[int]],
) -> Iterator[LegendRow]:
    reader = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True)
    has_colour_column = next(reader)[columns[-1][0]].strip().lower() in _COLOUR_COLUMNS
    for row in reader:
        line_number = str(header_index + reader.line_num)
        if any(cell.strip() for cell in row[column_count:]):
            raise RulekbError(
                f"has more cells than the header; quote a name that contains {delimiter!r}",
                path,
                line_number,
            )
        if any(cell.strip() for cell in row):
            cells = row + [""] * column_count
            name, *values = (",".join(cells[index] for index in indices) for indices in columns)
            if has_colour_column:  # There, six decimal digits are a colour too.
                values[-1] = re.sub(r"^(?=\d{6}\s*$)", "#", values[-1])
            yield LegendRow(name, values, line_number)


def _drop_total_row(rows: list[LegendRow]) -> list[LegendRow]:
    """Drop a last row that is named `Total` and holds the column sums of the other `rows`."""
    if len(rows) < 3 or rows[-1].name.strip().lower() != "total":
        return rows
    columns = zip(*(row.values[0].split(",") for row in rows), strict=False)
    is_sum = all(
        all(map(str.isdecimal, column)) and sum(map(int, column[:-1])) == int(column[-1])
        for column in columns
    )
    return rows[:-1] if is_sum else rows


def _parse_headerless(path: Path, lines: list[str]) -> list[LegendRow]:
    """Parse `lines` with the first pattern that matches all but blank lines and comments."""
    entries = {
        line_number: line
        for line_number, line in enumerate((line.strip().rstrip(",;") for line in lines), 1)
        if line and not _COMMENT.match(line)
    }
    first_number = -1 if next(iter(entries.values()), "") == "__ignore__" else 0  # LabelMe's.
    for pattern in _LINE_PATTERNS:
        matches = [match for line in entries.values() if (match := re.fullmatch(pattern, line))]
        if len(matches) == len(entries):
            break
    # In a list of names, a header would shift the numbers, and values would pass for names.
    is_ambiguous = (
        pattern == _LINE_PATTERNS[-1]
        and matches
        and (
            matches[0][0].lower() in (*_NAME_COLUMNS, *_NUMBER_COLUMNS, *_COLOUR_COLUMNS)
            or all(re.search(r"^#|\s\d+$|\s#", line) for line in entries.values())
        )
    )
    if is_ambiguous or len(matches) < len(entries):
        raise RulekbError("requires a header with the columns value and name", path)
    rows = []
    for number, (line_number, match) in enumerate(zip(entries, matches, strict=True), first_number):
        fields = match.groupdict()
        colour = [",".join(match.group("r", "g", "b"))] if "r" in fields else []
        values = [fields["number"], *colour] if "number" in fields else [*colour, str(number)]
        rows.append(LegendRow(fields["name"], values, str(line_number)))
    return rows


def _parse_json(document: Any) -> list[LegendRow]:
    """Parse a list of names, or a mapping in either direction, also under nnU-Net's `labels`."""
    if isinstance(document, list):
        pairs = list(enumerate(document))
    elif "labelSets" in document:  # Labkit's TIFF has a value for each combination of labels.
        names = (
            labels[0] if len(labels) == 1 else "unlabelled" for labels in document["labelSets"]
        )
        pairs = list(enumerate(names))
    else:
        pairs = document.get("labels", document).items()
    return [
        LegendRow(value, [str(key)])
        if isinstance(value, str) and parse_legend_value(str(key)) is not None
        else LegendRow(str(key), [str(value)])
        for key, value in pairs
    ]
