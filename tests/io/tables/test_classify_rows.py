"""Classification of rows, in memory and to a file."""

import csv
import gzip
import math

import pytest

from rulekb.engine.rows import RowEngine
from rulekb.errors import OptionError, RulekbError
from rulekb.files import OutputFile
from rulekb.language import parse
from rulekb.prediction.classify_tables import classify_rows, classify_to_csv
from rulekb.prediction.rows import explain_row, load_table

HEADER = "height,soil type,sown,watered"
TABLE = f"""{HEADER}
20,clay,2024-03-01,true
20,sand,2024-04-01,false
,peat,2024-03-01,false
"""
SCORE_MARGINS = [1.25, -1.25, -0.75]  # The score of thrives minus that of wilts.


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_labels_and_probabilities(engine, write_file):
    predictions = classify_rows(engine, write_file(TABLE))
    assert predictions.labels.tolist() == ["thrives", "wilts", "wilts"]
    assert predictions.probabilities[:, 0] == pytest.approx(
        [1 / (1 + math.exp(-x)) for x in SCORE_MARGINS]
    )
    assert predictions.confidence == pytest.approx(predictions.probabilities.max(axis=1))
    assert "never seen in training: 'peat'" in repr(predictions)


def test_input_cells_are_copied_unchanged(engine, write_file, tmp_path):
    text = (
        ' Code ;HEIGHT;soil type;sown;watered;note\n007;-1,50; Clay ;1.3.2024;YES;"a, ""b""\nc"\n'
    )
    classify_to_csv(engine, write_file(text), tmp_path / "new" / "out.csv", probabilities=True)
    header, row = read_csv(tmp_path / "new" / "out.csv")
    assert header[:2] == [" Code ", "HEIGHT"]
    assert header[6:] == ["predicted", "confidence", "probability_thrives", "probability_wilts"]
    assert row[:7] == ["007", "-1,50", " Clay ", "1.3.2024", "YES", 'a, "b"\nc', "thrives"]
    assert row[7:] == ["0.562177", "0.562177", "0.437823"]


def test_formulas_are_escaped(tmp_path):
    engine = RowEngine(parse('rulebase "r"\nclass "=A1" prior 1\nclass b\n'))
    formulas = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", " =A1", "\t=A1", "-A1"]
    harmless = ["-1.50", "+7", "-1e-5", "-1,5 %", "-", "--", "a=b", "'=x"]
    classify_to_csv(engine, {"=head": formulas + harmless}, tmp_path / "out.csv")
    header, *rows = read_csv(tmp_path / "out.csv")
    assert [row[0] for row in rows] == [f"'{cell}" for cell in formulas] + harmless
    assert (header[0], rows[0][1]) == ("'=head", "'=A1")


def test_input_names_do_not_collide_with_added_names(tmp_path):
    text = 'rulebase "r"\nmatch strict\nattribute x: 0..9\nclass unknown\nclass b\n'
    engine = RowEngine(parse(text + "rule r: if [x = 1] then unknown"))
    counts = classify_to_csv(engine, {"x": [1, 2], "Predicted": ["p", "q"]}, tmp_path / "out.csv")
    assert [row[1:3] for row in read_csv(tmp_path / "out.csv")] == [
        ["Predicted", "predicted_2"],
        ["p", "unknown"],
        ["q", "(unknown)"],
    ]
    assert (counts.counts, counts.unknown, len(counts.notes)) == ({"unknown": 1, "b": 0}, 1, 2)


def test_several_tables_join_by_name(engine, write_file, tmp_path):
    second_table = write_file("WATERED,sown,soil type,height,extra\nfalse,,sand,1,x\n", "other.csv")
    classify_to_csv(engine, [write_file(TABLE), second_table], tmp_path / "out.tsv.gz")
    lines = gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).decode().splitlines()
    assert lines[0].split("\t") == [*HEADER.split(","), "extra", "predicted", "confidence"]
    assert lines[4].split("\t")[:6] == ["1", "sand", "", "false", "x", "wilts"]


def test_a_table_without_rows_gives_a_header(engine, write_file, tmp_path):
    assert len(classify_rows(engine, write_file(HEADER))) == 0
    assert classify_to_csv(engine, write_file(HEADER), tmp_path / "out.csv").rows == 0
    assert read_csv(tmp_path / "out.csv") == [[*HEADER.split(","), "predicted", "confidence"]]


def test_a_bad_row_leaves_the_old_output(engine, write_file, tmp_path, small_chunks):
    source, output = (
        write_file(TABLE + "\n1,clay,,true\n" * 50 + "tall,clay,,true\n"),
        write_file("old", "out.csv"),
    )
    with pytest.raises(RulekbError, match=r"table.csv:row 54: 'tall' in 'height' is not a number"):
        classify_to_csv(engine, source, OutputFile(output, force=True))
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [output, source]


def test_invalid_outputs_are_rejected(engine, write_file, tmp_path):
    with pytest.raises(RulekbError, match="is also an input"):
        classify_to_csv(engine, write_file(TABLE), tmp_path / "table.csv")
    with pytest.raises(OptionError, match=r"end the name in .csv"):
        classify_to_csv(engine, write_file(TABLE), tmp_path / "out.xlsx")


def test_explanations_agree_with_labels_across_batches(engine, plants, write_file, small_chunks):
    path = write_file(TABLE + TABLE.removeprefix(HEADER) * 3)
    predictions, rows = classify_rows(engine, path), load_table(plants, path)
    for index, label in enumerate(predictions.labels):
        explanation = explain_row(engine, path, index + 1)
        assert explanation == rows.explain_row(engine, index)
        assert (explanation.label, explanation.location) == (label, f"row {index + 1}")
        assert list(explanation.scores.values()) == predictions.scores[index].tolist()
    with pytest.raises(RulekbError, match="there is no row 13; the table has 12"):
        explain_row(engine, path, 13)


def test_an_unseen_category_is_shown_in_the_explanation(cli, rules_file, write_file):
    stdout = cli("explain", rules_file, write_file(TABLE), "--row", 3).stdout
    assert "peat" in stdout
    assert "never seen in training" in stdout


def test_reading_options_reach_the_commands(cli, rules_file, write_file, tmp_path):
    arguments = (
        "classify",
        rules_file,
        write_file(f"{HEADER}\n1,clay,04/03/2024,true\n", "t.data"),
    )
    assert "--dates" in cli(*arguments, "-o", tmp_path / "out.csv", status=1).stderr
    for order, label in (("day-first", "thrives"), ("month-first", "wilts")):
        cli(*arguments, "-o", tmp_path / "out.csv", "--dates", order)
        assert read_csv(tmp_path / "out.csv")[1][4] == label


def test_an_empty_column_that_the_rules_test_is_noted(engine, write_file):
    (note,) = classify_rows(engine, write_file(f"{HEADER}\n1,clay,,true\n2,sand,?,\n")).notes
    assert note.startswith("There are no values in 'sown',")
