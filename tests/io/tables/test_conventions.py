"""The conventions of the programs that write tables: headers, comments, indices and types."""

import csv
import json
import sqlite3
import zipfile
from contextlib import closing
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import rulekb
from rulekb.errors import RulekbError
from rulekb.io.spreadsheets import encode_csv, unescape_formula
from rulekb.io.tables.encoder import encode_table
from rulekb.io.tables.examples import read_examples
from rulekb.io.tables.output import escape_formulas
from rulekb.io.tables.sources import TableFile
from rulekb.io.tables.table import open_table
from rulekb.language import parse
from rulekb.model import Attribute, AttributeType

X_ATTRIBUTES = [Attribute("x")]
BODY = "".join(f"{k % 7}.5,{'abc'[k % 3]},{'yes' if k % 2 else 'no'}\n" for k in range(60))
HEADER = "x,line,ok\n"


def summarise_examples(source, target="ok", **options):
    """Return the attribute names, classes and row count that `source` is read with."""
    examples, _ = read_examples(source, target, **options)
    return [a.name for a in examples.attributes], examples.classes, len(examples.target)


def make_threshold_rules(threshold):
    text = f"attribute x: number\nclass low prior +1\nclass high\nrule r: if [x > {threshold}]"
    return rulekb.KnowledgeBase(parse(text + " then high +3"))


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (BODY, "no"),
        (BODY, "yes"),
        (BODY, "ok"),
        ("1.5,rare,no\n" + BODY, "no"),
        ("3.5,1\n4.5,0\n2.5,1\n", "1"),
    ],
)
def test_a_missing_header_is_reported(text, target, write_file):
    with pytest.raises(RulekbError, match="seems to lack a header"):
        read_examples(write_file(text), target)


@pytest.mark.parametrize(("names", "target"), [("400,line,ok", "ok"), ("x,a,no", "no")])
def test_names_may_be_numbers_or_values(names, target, write_file):
    assert summarise_examples(write_file(f"{names}\n{BODY}"), target)[2] == 60
    assert summarise_examples(write_file("2019,2020,ok\n1,2,a\n3,4,b\n"))[2] == 2
    assert summarise_examples(write_file("0,1\n" + "3.5,1\n4.5,0\n" * 20), "1")[2] == 40


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY[:90] + BODY[90:].replace("\n", "\n\ufeff" + HEADER, 1),
        HEADER + "(mm),-,\n" + BODY,
        HEADER + "continuous,a b c,discrete\n,,class\n" + BODY,
        HEADER + "c,d,d\n,,\n" + BODY,
        "# by Ann, Bo, Cy\n# one, two, three\n" + HEADER + BODY,
        HEADER + BODY + "# checked, then, twice\n# checked, twice\n% end\n",
        HEADER + BODY + "# 3.5,a,yes\n",
        HEADER + BODY + "1.5,a,NA\n2.5,b,#N/A\n2.5,b,NULL\n",
    ],
)
def test_headers_comments_and_na_are_not_classes(text, write_file):
    assert summarise_examples(write_file(text)) == (["x", "line"], ("no", "yes"), 60)


def test_a_footer_in_the_class_column_is_not_a_class(write_file):
    text = "ok,line\n" + "yes,a\nno,b\n" * 20 + "Source: the survey,\n# checked, twice\n"
    assert summarise_examples(write_file(text))[1:] == (("no", "yes"), 40)


def test_a_second_header_is_reported(write_file):
    text = "line,ok\nWhich line?,Did it pass?\n" + "a,yes\nb,no\n" * 20
    with pytest.raises(RulekbError, match=r"row 1: .* second header"):
        read_examples(write_file(text), "ok")


def test_orange_declares_types_and_roles(write_file):
    rows = "".join(f"{k % 3}\t{k % 5}\t{k % 2 + 1}\t{'ny'[k % 2]}\n" for k in range(30))
    path = write_file(f"line\tnote\tw\tok\nd\tc\tc\td\n\tmeta\tweight\tclass\n{rows}", "t.tab")
    examples, _ = read_examples(path, "ok")
    assert examples.attributes == (Attribute("line", AttributeType.NOMINAL, ("0", "1", "2")),)
    assert (examples.classes, examples.weights[:2].tolist()) == (("n", "y"), [1, 2])


@pytest.mark.parametrize("comma", [",", ", "])
def test_a_row_that_starts_like_a_comment_is_not_dropped(comma, write_file):
    def open_with_row(row):
        return open_table(
            write_file(f"address,x\n3 Oak Rd,1\n{row}\n5 Ash Ln,9\n".replace(",", comma))
        )

    assert (
        open_with_row("# 12 Elm St,9").read().height == open_with_row("% fat,").read().height == 3
    )
    with pytest.raises(RulekbError, match="csv:3: the header has 2 cells"):
        open_with_row("# 12 Elm St, flat 2,9").read()


def test_na_is_a_category_only_where_it_is_one():
    def infer_classes(cells, x=(1, 2, 3), **options):
        return summarise_examples({"x": list(x), "ok": cells}, **options)[1]

    assert infer_classes(["None", "Some", "NA"]) == ("None", "Some")
    assert infer_classes(["OK", "NG", "NA"], x=(1, "NA", 3)) == ("NG", "OK")
    assert infer_classes(["EU", "AS", "NA"], categorical="ok") == ("AS", "EU", "NA")
    with pytest.raises(RulekbError, match="may be a class or a missing value"):
        infer_classes(["EU", "AS", "NA"])
    table = {"a": ["red", "NA"] * 3, "b": ["EU", "NA"] * 3, "ok": ["y", "n"] * 3}
    examples, _ = read_examples(table, "ok")
    assert [a.values for a in examples.attributes] == [("red",), ("EU", "NA")]
    assert np.isnan(encode_table(table, examples.attributes[:1])[0, 1])


@pytest.mark.parametrize(
    ("name", "kind"), [("amount", AttributeType.NUMBER), ("zip", AttributeType.NOMINAL)]
)
def test_padded_amounts_are_numbers(name, kind):
    table = {name: [f"{k % 30 * 4:05}" for k in range(90)], "ok": ["y", "n"] * 45}
    assert read_examples(table, "ok")[0].attributes[0].kind is kind


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "__index_level_0__", "...1", "index"])
def test_an_index_column_is_excluded(name, write_file):
    rows = (f"{k * 7 % 41},{line}\n" for k, line in enumerate(BODY.splitlines()))
    assert summarise_examples(write_file(f"{name},{HEADER}{''.join(rows)}"))[0] == ["x", "line"]


def test_the_index_that_pandas_records_in_parquet(tmp_path):
    frame = pl.DataFrame({"x": [1.5, 2.5], "ok": ["y", "n"], "when": [0.5, 0.7]})
    metadata = {"pandas": json.dumps({"index_columns": ["when"]})}
    frame.write_parquet(tmp_path / "t.parquet", metadata=metadata)
    assert summarise_examples(tmp_path / "t.parquet")[0] == ["x"]
    assert summarise_examples(tmp_path / "t.parquet", include="when")[0] == ["x", "when"]


def test_prediction_columns_are_excluded(write_file, tmp_path):
    make_threshold_rules(3).classify_files(
        write_file(HEADER + BODY), tmp_path / "out.csv", probabilities=True
    )
    assert summarise_examples(tmp_path / "out.csv")[0] == ["x", "line"]


ARFF = """@relation r % by Ann
@attribute\tname\t{'%x', "it's", plain} % three
@attribute day date "MM.dd.yyyy"
@attribute x real
@data
'%x',02.03.2024,1 % a remark
% removed, 'tis noise
"it's"\t'12.01.2024'\t2, {0.5}
'it\\'s', ?, ?
{1 01.02.2024}, {2}
"""


def test_arff_as_weka_reads_it(write_file):
    assert open_table(write_file(ARFF, "t.arff")).read().rows() == [
        ("%x", "2024-02-03 00:00:00", "1", "1"),
        ("it's", "2024-12-01 00:00:00", "2", "0.5"),
        ("it's", "?", "?", "1"),
        ("%x", "2024-01-02 00:00:00", "0", "2"),
    ]
    assert read_examples(write_file(ARFF, "t.arff"), "name")[0].weights.tolist() == [1, 0.5, 1, 2]
    with pytest.raises(RulekbError, match="arff:11: there are 3 attributes, but 2 values"):
        open_table(write_file(ARFF + "plain,?\n", "t.arff")).read()


def test_merged_cells_hold_their_value_in_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B2:B3", "site")
        sheet.merge_range("C2:D2", "Size")
        sheet.write_row("C3", ["x", "y"])
        sheet.merge_range("B4:B6", "north")
        sheet.write_column("C4", [1, 2, 3, 4])
    table = open_table(tmp_path / "t.xlsx", ["site"]).read()
    assert table.columns == ["site", "x", "y"]
    assert table["site"].to_list() == ["north", "north", "north", None]


def test_merged_cells_of_opendocument(tmp_path):
    def build_cell(text, rows=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{rows}"'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    rows = (
        build_cell("a") + build_cell("b"),
        build_cell("n", 2) + build_cell(1),
        "<table:covered-table-cell/>" + build_cell(2),
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    namespace = "urn:oasis:names:tc:opendocument:xmlns"
    namespaces = " ".join(
        f'xmlns:{name}="{namespace}:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        workbook.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<table:table table:name="s">{body}</table:table>'
        workbook.writestr("content.xml", f"<office:body {namespaces}>{sheet}</office:body>")
    assert open_table(tmp_path / "t.ods").read().rows() == [("n", "1"), ("n", "2")]


def test_a_stale_view_leaves_the_other_tables_readable(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.sqlite")) as connection:
        connection.executescript(
            "create table gone (x); create view a as select * from gone; drop table gone;"
            "create table t (x); insert into t values (4);"
        )
    assert encode_table(tmp_path / "t.sqlite", X_ATTRIBUTES).tolist() == [[4]]
    with pytest.raises(RulekbError, match="no such table"):
        encode_table(TableFile(tmp_path / "t.sqlite", sheet="a"), X_ATTRIBUTES)


@pytest.mark.parametrize("dtype", ["Float32", "float32"])
def test_a_float32_is_widened_through_its_decimal_text(dtype):
    frame = pd.DataFrame({"x": pd.array([0.1, 0.2], dtype)})
    assert make_threshold_rules(0.1).classify(frame).labels.tolist() == ["low", "high"]
    assert make_threshold_rules(0.1).ask(frame.iloc[0]).label == "low"


def test_durations_are_seconds(write_file):
    cells = [timedelta(days=1, seconds=1.5), timedelta(hours=-1), None]
    frame = pd.DataFrame({"x": cells, "y": 0})
    for source in (frame, pl.DataFrame({"x": cells}), {"x": cells}, write_file(frame.to_csv())):
        np.testing.assert_array_equal(
            encode_table(source, X_ATTRIBUTES), [[86401.5, -3600, np.nan]]
        )
    frame = pd.DataFrame({"x": pd.to_timedelta(np.arange(40) ** 2, "s"), "ok": ["y", "n"] * 20})
    assert (
        summarise_examples(frame)[0] == summarise_examples(write_file(frame.to_csv()))[0] == ["x"]
    )


@pytest.mark.parametrize(("row", "label"), [("52.000;2,5", "high"), ("1,234;a", "low")])
def test_an_output_gets_the_labels_of_its_input(row, label, write_file, tmp_path):
    make_threshold_rules(100).classify_files(write_file(f"x;y\n{row}\n"), tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["predicted"].item() == label
    assert make_threshold_rules(100).classify(tmp_path / "out.csv").labels.tolist() == [label]


def test_both_csv_writers_escape_formulas_alike():
    cells = ["q\r=5+5.png", "=1", " @a", "-1.5", "-1\n+A1", "+x", "\t=1", 'a "b", c', "-"]
    (decoded,) = csv.reader([encode_csv([cells]).decode()])
    assert decoded == escape_formulas(pl.Series(cells)).to_list()
    assert [cell[0] == "'" for cell in decoded] == [0, 1, 1, 0, 1, 1, 1, 0, 0]
    assert list(map(unescape_formula, decoded)) == cells
