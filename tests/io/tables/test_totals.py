"""A last row labelled `Total` is skipped only if its numbers summarise the rows above."""

import pytest

from rulekb.io.tables.table import open_table

COMPANIES = "company;revenue;staff;debt\nShell;1.200,5;90;0\nBP;800;70;0\nEni;(100);20;0\n"


@pytest.mark.parametrize(
    ("last_row", "is_skipped"),
    [
        ("Total;1.900,5;180;0", True),
        ("Grand total:;1901;;", True),
        ("Sum;1900,5;60;0", True),
        ("Total;950;100;0", False),
        ("Total;950;180;7", False),
        ("Total;633,5;60;0", False),
        ("Total;0;0;0", False),
    ],
)
def test_the_numbers_decide(write_file, last_row, is_skipped):
    table = open_table(write_file(COMPANIES + last_row))
    assert table.read().height == (3 if is_skipped else 4)
    assert table.notes[0].startswith("Skipped" if is_skipped else "Read the last row as data")


@pytest.mark.parametrize(("total", "row_count"), [(5050, 100), (100, 101)])
def test_the_sum_spans_all_batches(write_file, small_chunks, total, row_count):
    rows = "".join(f"item {number},{number}\n" for number in range(1, 101))
    assert open_table(write_file(f"name,x\n{rows}Total,{total}\n")).read().height == row_count
