"""Detection of a final row of totals, by its label and by its numbers."""

import math
import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from rulekb.io.tables.cells import NumberFormat, find_decimal_marks, parse_number
from rulekb.io.tables.series import parse_numbers

_TOTAL_LABEL = re.compile(r"\s*((grand )?totals?|sum)\s*:?\s*", re.IGNORECASE)
_RELATIVE_TOLERANCE = 0.005  # Spreadsheets export rounded cells, but add the exact values.


def find_total_candidates(frame: pl.DataFrame) -> dict[int, str]:
    """Return the numbers of the last row by column index, if it has the form of totals.

    That form is a label such as `Total`, which is new to its column, and then only numbers.
    """
    last_row = frame.row(-1) if frame.height else ()
    cells = [(index, cell) for index, cell in enumerate(last_row) if cell and cell.strip()]
    if len(cells) < 2:
        return {}
    (label_column, label), *totals = cells
    is_candidate = (
        _TOTAL_LABEL.fullmatch(label)
        and (frame.to_series(label_column) == label).sum() == 1
        and all(find_decimal_marks(cell) for _, cell in totals)
    )
    return dict(totals) if is_candidate else {}


def verify_totals(candidates: dict[int, str], frames: Iterable[pl.DataFrame]) -> bool:
    """Return whether `candidates`, from the last row of `frames`, summarise the rows above.

    Of those that are neither zero nor missing, one must be the sum of its column, and most must
    be the sum or the mean. Either decimal mark may give the match.
    """
    totals = {
        (index, mark): total
        for index, cell in candidates.items()
        for mark in ".,"
        if (total := parse_number(cell, NumberFormat(mark))) and math.isfinite(total)
    }
    sums, counts = {key: -total for key, total in totals.items()}, dict.fromkeys(totals, -1)
    for frame in frames:
        for index, mark in totals:
            values = parse_numbers(frame.to_series(index), NumberFormat(mark)).to_numpy()
            sums[index, mark] += np.nansum(values)
            counts[index, mark] += int(np.isfinite(values).sum())
    sum_columns, mean_columns = set(), set()
    for key, total in totals.items():
        if math.isclose(total, sums[key], rel_tol=_RELATIVE_TOLERANCE):
            sum_columns.add(key[0])
        if math.isclose(total * counts[key], sums[key], rel_tol=_RELATIVE_TOLERANCE):
            mean_columns.add(key[0])
    column_count = len({index for index, _ in totals})
    return bool(sum_columns) and 2 * len(sum_columns | mean_columns) > column_count
