"""The same table gives the same values in every file format and dialect."""

import csv
import gzip
import io
import sqlite3
from contextlib import closing
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from rulekb.errors import OptionError, RulekbError
from rulekb.io.tables import delimited
from rulekb.io.tables.encoder import encode_table
from rulekb.io.tables.sources import TableFile, is_table
from rulekb.io.tables.table import open_table

HEADER = ["height", "soil type", "sown", "watered"]
ROWS = [
    [1250.5, "clay", date(2024, 3, 1), True],
    [-0.25, "dark loam", date(2024, 3, 14), False],
    [None, "sand", None, False],
]
CLEAN_CSV = """height,soil type,sown,watered
1250.5,clay,2024-03-01,true
-0.25,dark loam,2024-03-14,false
,sand,,false
"""
# 2024-03-01 is 54 years, 13 of them leap years, and 60 days after 1970-01-01.
EXPECTED_VALUES = [[1250.5, -0.25, np.nan], [0, 2, 1], [19783, 19796, np.nan], [1, 0, 0]]
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")

CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "windows line ends": CLEAN_CSV.replace("\n", "\r\n"),
    "old mac line ends": CLEAN_CSV.replace("\n", "\r"),
    "doubled line ends": CLEAN_CSV.replace("\n", "\r\r\n"),
    "no last line end": CLEAN_CSV.rstrip(),
    "byte order mark": "\ufeff" + CLEAN_CSV,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", "|"),
    "semicolons": CLEAN_CSV.replace(",", ";"),
    "decimal commas": GERMAN_CSV,
    "thousands points": GERMAN_CSV.replace("1250", "1.250"),
    "thousands commas": CLEAN_CSV.replace("1250.5", '"1,250.5"'),
    "separator line": "sep=;\n" + GERMAN_CSV,
    "title": "Trial, spring 2024\n\n" + CLEAN_CSV,
    "title that is a column's name": "Height,,,\n,,,\n" + CLEAN_CSV,
    "group names": "Plant,,Care,\n" + CLEAN_CSV,
    "empty rows": CLEAN_CSV.replace("true\n", "true\n\n,,,\n  \n") + "\n,,,\n",
    "double spacing": CLEAN_CSV.replace("\n", "\n\n"),
    "totals": CLEAN_CSV.replace("\n", "\nx,").removesuffix("x,").join(("n,", "Total,1250.25,,,\n")),
    "code fence": f"```csv\n{CLEAN_CSV}```\n",
    "capitals": CLEAN_CSV.upper(),
    "padding": CLEAN_CSV.replace(",", " , "),
    "spaces before quotes": CLEAN_CSV.replace(",", ", ").replace("dark loam", '"dark loam"'),
    "last separator": CLEAN_CSV.replace("\n", ",\n"),
    "underscores": CLEAN_CSV.replace("soil type", "soil_type"),
    "yes and no": CLEAN_CSV.replace("true", "Yes").replace("false", "0"),
    "missing in words": CLEAN_CSV.replace(",sand,,", "NA,sand,?,"),
    "day first": CLEAN_CSV.replace("2024-03-01", "01/03/2024").replace("2024-03-14", "14/03/2024"),
    "month first": CLEAN_CSV.replace("2024-03-01", "3/1/24").replace("2024-03-14", "3/14/24"),
    "month names": CLEAN_CSV.replace("2024-03-01", "1 Mar 2024"),
    "reversed": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN_CSV.splitlines()),
}


@pytest.fixture
def assert_expected_values(plants):
    return lambda source: np.testing.assert_array_equal(
        encode_table(source, plants.attributes), EXPECTED_VALUES
    )


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_csv_variants(name, write_file, assert_expected_values):
    assert_expected_values(write_file(CSV_VARIANTS[name]))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("word", ["a", "é", "größe", "crème", "µm", "°C", "±", "£", "€", "½"])
def test_a_small_file_is_read_in_its_encoding(encoding, word, write_file):
    table = open_table(write_file(f"{word}\tb\n1\t{word}\n", encoding=encoding))
    assert table.read().to_dicts() == [{word: "1", "b": word}]


def test_past_the_sample_only_utf_8_is_read(write_file, monkeypatch):
    monkeypatch.setattr("rulekb.io.tables.text._SAMPLE_BYTES", 100)
    assert open_table(write_file("a,b\n" + "1,x\n" * 100 + "2,é\n")).read()["b"][-1] == "é"
    with pytest.raises(RulekbError, match=r"is not UTF-8 text throughout.*`encoding`"):
        open_table(write_file("a,b\n" + "1,x\n" * 100 + "2,é\n", encoding="cp1252")).read()


def test_an_encoding_can_be_named(write_file):
    path = write_file("n,город\n1,Ижевск\n", encoding="cp1251")
    assert "`encoding`" in open_table(path).notes[0]
    assert open_table(TableFile(path, encoding="cp1251")).read()["город"].to_list() == ["Ижевск"]


def test_the_first_non_ascii_character_may_be_far_into_the_file(write_file):
    path = write_file("a,b\n" + "1,x\n" * 30_000 + "2,é\n", encoding="cp1252")
    assert open_table(path).read()["b"][-1] == "é"


def test_gzip(write_file, assert_expected_values):
    assert_expected_values(write_file(gzip.compress(GERMAN_CSV.encode("utf-16")), "TABLE.CSV.GZ"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_byte_order_mark_is_skipped_under_a_named_encoding(encoding, write_file):
    path = write_file('\ufeff"a","b"\n1,2\n', encoding=encoding)
    assert open_table(TableFile(path, encoding=encoding)).header == ("a", "b")


def test_parquet(tmp_path, assert_expected_values):
    pl.DataFrame(ROWS, HEADER, orient="row").write_parquet(tmp_path / "t[1].parquet")
    assert_expected_values(tmp_path / "t[1].parquet")


def test_the_sheet_with_the_columns_is_read(tmp_path, assert_expected_values):
    data = [["Trial"], [], HEADER, ROWS[0], [], *ROWS[1:]]
    assert_expected_values(
        write_workbook(tmp_path / "t.xlsx", notes=[["Read me"]], empty=[], data=data)
    )


def test_two_matching_sheets_require_the_sheet_option(tmp_path, assert_expected_values):
    path = write_workbook(tmp_path / "t.xlsx", old=[HEADER], new=[HEADER, *ROWS])
    with pytest.raises(RulekbError, match="'old' and 'new'; choose one with `sheet`"):
        assert_expected_values(path)
    assert_expected_values(TableFile(path, sheet="New"))


def test_a_spreadsheet_error_is_not_a_missing_value(tmp_path, plants):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "height")
        sheet.write_formula(1, 0, "=1/0", None, "#DIV/0!")
    with pytest.raises(RulekbError, match="row 1: '#DIV/0!' in 'height' is not a number"):
        encode_table(tmp_path / "t.xlsx", plants.attributes[:1])


def test_sqlite(tmp_path, assert_expected_values):
    path = tmp_path / "what? #1.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("create table other (x)")
        connection.execute('create table "the ""plants""" (height, "soil type", sown, watered)')
        rows = [(height, soil, sown and str(sown), watered) for height, soil, sown, watered in ROWS]
        connection.executemany('insert into "the ""plants""" values (?, ?, ?, ?)', rows)
    original_bytes = path.read_bytes()
    assert_expected_values(path)
    assert path.read_bytes() == original_bytes


@pytest.mark.parametrize("quote", "'\"")
def test_arff(quote, write_file, assert_expected_values):
    text = """% A trial
@RELATION plants
@attribute height numeric
@ATTRIBUTE 'soil type'\t{clay, sand, 'dark loam'}
@attribute sown date yyyy-MM-dd
@attribute watered {true,false}

@data
1250.5,clay,2024-03-01,true
% it's a comment, with, four, parts
-0.25, 'dark loam', 2024-03-14, false
?,sand,?,false
%
"""
    assert_expected_values(write_file(text.replace("'", quote), "t.arff"))


def test_tables_in_memory(assert_expected_values):
    frame = pl.DataFrame(ROWS, HEADER, orient="row")
    pandas = pd.DataFrame(ROWS, columns=HEADER, index=[7, 3, 3])
    narrow = frame.cast({"height": pl.Float32, "soil type": pl.Categorical, "sown": pl.Datetime})
    typed = pandas.astype({"sown": "datetime64[ns]", "soil type": "category"}).convert_dtypes()
    for source in (frame, frame.lazy(), narrow, pandas, typed, frame.to_dicts()):
        assert is_table(source)
        assert_expected_values(source)
    assert_expected_values(frame.to_dict(as_series=False))


def test_a_frame_keeps_its_empty_rows(plants):
    assert encode_table({"height": [1, None, 3]}, plants.attributes[:1]).shape == (1, 3)


def test_one_column_with_decimal_commas(write_file, plants):
    assert encode_table(write_file("height\n1,5\n2,25\n"), plants.attributes[:1]).tolist() == [
        [1.5, 2.25]
    ]


def test_stray_quotes_stay_in_their_cells(write_file):
    table = open_table(write_file('a,b\n5" pipe,1\nx,2\n6" pipe,3\n'))
    assert table.read()["a"].to_list() == ['5" pipe', "x", '6" pipe']
    table = open_table(write_file('a\tb\n"No" she said\t1\nx\t2\n', "t.tsv"))
    assert table.read()["a"].to_list() == ['"No" she said', "x"]


@given(
    st.lists(st.tuples(*[st.text('ab ,;"\n\ré', max_size=6)] * 2), min_size=1, max_size=12),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 60),
)
def test_any_cells_survive_any_chunking(tmp_path_factory, rows, ending, chunk):
    rows = [("k", *row) for row in rows]
    text = io.StringIO()
    csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows(["xyz", *rows])
    path = tmp_path_factory.getbasetemp() / "chunks.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "CHUNK_CHARACTERS", chunk)
        assert open_table(path, "xyz").read().fill_null("").rows() == rows


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "t.csv: is empty"),
        ("a,b\n1,2\n1,2,3\n", "t.csv", "t.csv:3: the header has 2 cells, but this line has 3"),
        ("a,b,c\n1,2,3\n1,2", "t.csv", "t.csv:3: the header has 3 cells, but this line has 2"),
        ('a,b\n1,2\n1,"open\n2,3\n', "t.csv", "t.csv:3: a quote is not closed"),
        (gzip.compress(CLEAN_CSV.encode(), mtime=0)[:-12], "t.csv.gz", "damaged or truncated"),
        (b"PK\x03\x04 cut", "t.xlsx", "cannot be read as a workbook"),
        (b"PAR1 cut", "t.parquet", "cannot be read as Parquet"),
        (b"not a database at all, only some text", "t.sqlite", "cannot be read as an SQLite"),
        ("@relation r\n@attribute a real\n", "t.arff", "has no @data line"),
        ("@attribute a real\n@data\n{3 1}\n", "t.arff", "no attribute number 3"),
        (bytes(range(128, 256)), "t.csv", "is not text"),
    ],
)
def test_a_damaged_file_is_reported(content, name, message, write_file):
    with pytest.raises(RulekbError, match=message):
        open_table(write_file(content, name)).read()


def test_a_ragged_line_is_located_in_a_later_batch(write_file, small_chunks):
    with pytest.raises(RulekbError, match=r"csv:304: .* this line has 1"):
        open_table(write_file('Title\na,b\n"x\ny",1\n' + "1,2\n" * 299 + "3\n4,5\n")).read()


def test_limits(write_file, monkeypatch):
    monkeypatch.setattr("rulekb.io.tables.text.MAX_LINE_CHARACTERS", 100)
    with pytest.raises(RulekbError, match="longer than the limit"):
        open_table(write_file("a" * 200))
    monkeypatch.setattr("rulekb.io.tables.table.MAX_LOADED_CELLS", 5)
    with pytest.raises(RulekbError, match="more cells than the limit"):
        open_table(write_file(CLEAN_CSV)).read()
    monkeypatch.setattr("rulekb.io.tables.table.MAX_COLUMNS", 3)
    with pytest.raises(RulekbError, match="more columns than the limit"):
        open_table(write_file(CLEAN_CSV))


def test_invalid_paths_and_options(tmp_path, write_file):
    with pytest.raises(RulekbError, match=r"absent.csv: No such file"):
        open_table(tmp_path / "absent.csv")
    with pytest.raises(OptionError, match="`sheet` is for workbooks"):
        open_table(TableFile(write_file(CLEAN_CSV), sheet="x"))
    with pytest.raises(OptionError, match="no encoding 'klingon'"):
        TableFile("t.csv", encoding="klingon")


def test_a_workbooks_true_numbers_do_not_depend_on_the_decimal_option(tmp_path, plants):
    path = write_workbook(tmp_path / "t.xlsx", data=[["height"], [1.234], ["52.000"], ["0,5"]])
    values = encode_table(TableFile(path, decimal="comma"), plants.attributes[:1])
    assert values.tolist() == [[1.234, 52000, 0.5]]
