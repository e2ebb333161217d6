"""Reader for the sheets of Excel and OpenDocument workbooks."""

import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rulekb.errors import RulekbError
from rulekb.io.tables.cells import format_cell
from rulekb.io.tables.contents import Batch, Contents, choose_sheet, iter_text_batches
from rulekb.io.tables.headers import (
    HEADER_SEARCH_ROWS,
    count_expected_names,
    find_header_row,
    read_header,
)
from rulekb.io.tables.sources import TableFile

MergedRanges = list[tuple[tuple[int, int], tuple[int, int]]]
"""The (row, column) of the top left and bottom right corner of each merged cell."""

_ODF_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_READ_ERRORS = (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, LookupError, ValueError)


def read_workbook(file: TableFile, expected: Sequence[str]) -> Contents:
    """Open the sheet `file.sheet`, or else the visible one with the most `expected` names."""
    is_odf = str(file).lower().endswith(".ods")
    try:
        with open(file, "rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            sheets = {
                info.name: workbook.get_sheet_by_name(info.name, load_merged_cells=not is_odf)
                for info in workbook.sheets_metadata
                if info.typ == SheetTypeEnum.WorkSheet
                and (file.sheet or info.visible == SheetVisibleEnum.Visible)
            }
        merged_ranges = (
            _read_odf_merged_ranges(file)
            if is_odf
            else {name: sheet.merged_cell_ranges for name, sheet in sheets.items()}
        )
    except _READ_ERRORS as error:
        raise RulekbError(f"cannot be read as a workbook: {error}", file) from None
    previews = {
        name: [
            [format_cell(cell) or "" for cell in row]
            for row in islice(_iter_rows(sheet, merged_ranges[name]), HEADER_SEARCH_ROWS)
        ]
        for name, sheet in sheets.items()
        if sheet.height
    }
    header_rows = {name: find_header_row(preview, expected) for name, preview in previews.items()}
    match_counts = {
        name: count_expected_names(previews[name][row], expected)
        for name, row in header_rows.items()
    }
    name, notes = choose_sheet(match_counts, file.sheet, "sheet", str(file))
    sheet, preview, top_row = sheets[name], previews[name], header_rows[name]
    # In a header of two rows, some names are merged across both. The lower row has all the names.
    bottom_row = max(
        (end[0] for start, end in merged_ranges[name] if start[0] == top_row), default=top_row
    )
    header = read_header(preview, min(bottom_row, len(preview) - 1))

    def iter_batches() -> Iterator[Batch]:
        rows = islice(_iter_rows(sheet, merged_ranges[name]), header.last_row + 1, None)
        nonempty_rows = (row for row in rows if row.count("") < len(row))
        return iter_text_batches(nonempty_rows, len(header.names), sheet.height, file.decimal)

    notes += header.notes
    return Contents(header.names, iter_batches, notes, header.metadata, free_form=True)


def _iter_rows(sheet: CalamineSheet, merged_ranges: MergedRanges) -> Iterator[list[object]]:
    """Yield the rows of `sheet`, repeating a merged cell's value in each row that it spans.

    An error such as `#DIV/0!` is kept as text, so that it is reported in a numeric column.
    """
    first_column = sheet.start[1] if sheet.start else 0  # calamine omits leading empty columns.
    # A span maps a column to the last row of its merged cell.
    spans_by_top_row = defaultdict[int, dict[int, int]](dict)
    for (top, column), (bottom, _) in merged_ranges:
        if 0 <= column - first_column < sheet.width:
            spans_by_top_row[top][column - first_column] = bottom
    open_spans, previous_row = dict[int, int](), list[object]()
    rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for row_index, cells in enumerate(rows):
        row: list[object] = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
        for column, bottom in open_spans.items():
            if row_index <= bottom:
                row[column] = previous_row[column]
        open_spans |= spans_by_top_row.get(row_index, {})
        previous_row = row
        yield row


def _read_odf_merged_ranges(file: TableFile) -> dict[str, MergedRanges]:
    """Return the vertically merged cells of each sheet. calamine omits them for OpenDocument."""
    ranges, sheet_name, row, column = defaultdict[str, MergedRanges](list), "", 0, 0
    with zipfile.ZipFile(file) as archive, archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            tag = element.tag.removeprefix(_ODF_NAMESPACE)
            if event == "start" and tag == "table":
                sheet_name, row = element.get(f"{_ODF_NAMESPACE}name"), 0
            elif event == "end" and tag == "table-row":
                row, column = row + int(element.get(f"{_ODF_NAMESPACE}number-rows-repeated", 1)), 0
                element.clear()
            elif event == "end" and tag.endswith("table-cell"):
                if (row_span := int(element.get(f"{_ODF_NAMESPACE}number-rows-spanned", 1))) > 1:
                    ranges[sheet_name].append(((row, column), (row + row_span - 1, column)))
                column += int(element.get(f"{_ODF_NAMESPACE}number-columns-repeated", 1))
    return ranges
