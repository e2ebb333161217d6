"""Inference of attributes, classes and weights from columns."""

import numpy as np
import pandas as pd
import pytest

from rulekb.errors import OptionError, RulekbError
from rulekb.io.tables.examples import read_examples, read_examples_for_rulebase
from rulekb.model import AttributeType

ROW_COUNT = 40
OTHER_COLUMNS = {
    "size": [index % 7 for index in range(ROW_COUNT)],
    "y": ["a", "b"] * (ROW_COUNT // 2),
}


def infer_column(cells, name="x", **options):
    """Return the attribute and values inferred for `cells`, None if excluded, and the notes."""
    examples, notes = read_examples({name: list(cells), **OTHER_COLUMNS}, "y", **options)
    indices = [
        index for index, attribute in enumerate(examples.attributes) if attribute.name == name
    ]
    if not indices:
        return None, None, " ".join(notes)
    return examples.attributes[indices[0]], examples.values[indices[0]], " ".join(notes)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1.5", "NA", "?", "2"], AttributeType.NUMBER, ()),
        (["$1,200.50", "$3"], AttributeType.NUMBER, ()),
        (["2024-01-31", "1 Feb 2024"], AttributeType.DATE, ()),
        (["TRUE", "False"], AttributeType.NOMINAL, ("false", "true")),
        (["2", "3", "4", "5more"], AttributeType.NOMINAL, ("2", "3", "4", "5more")),
        (["007", "012"], AttributeType.NOMINAL, ("007", "012")),
        (["v10", "v2"], AttributeType.NOMINAL, ("v2", "v10")),
        (["None", "Some"], AttributeType.NOMINAL, ("None", "Some")),
        (["red", "red", " Red", "blue"], AttributeType.NOMINAL, ("blue", "red")),
        (["AA", "Aa", "aa", "Aa"], AttributeType.NOMINAL, ("AA", "Aa", "aa")),
        (["m"] * 9 + ["M"] + ["f"] * 30, AttributeType.NOMINAL, ("f", "m")),
    ],
)
def test_column_types_are_inferred(cells, kind, values):
    attribute, codes, _ = infer_column(cells * (ROW_COUNT // len(cells)))
    assert (attribute.kind, attribute.values) == (kind, values)
    assert not (codes < 0).any()


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("who", [f"C{index:03}" for index in range(ROW_COUNT)], "is an identifier"),
        ("code", [f"{index * 7:04}" for index in range(ROW_COUNT)], "is an identifier"),
        ("CustomerID", [index * 37 % 101 for index in range(ROW_COUNT)], "is an identifier"),
        ("line", range(1, ROW_COUNT + 1), "counts the rows"),
        ("remark", [f"the plant had {index} leaves" for index in range(ROW_COUNT)], "is free text"),
        ("spare", [None] * ROW_COUNT, "has no values"),
        ("spare", ["NA", "?"] * (ROW_COUNT // 2), "has no values"),
    ],
)
def test_useless_columns_are_excluded_with_a_note(name, cells, reason):
    attribute, _, notes = infer_column(cells, name)
    assert attribute is None
    assert f"Left out {name!r}: it {reason}." in notes


@pytest.mark.parametrize("name", ["income", "humid", "x"])
def test_distinct_measurements_are_kept(name):
    assert (
        infer_column([index * 37 % 101 for index in range(ROW_COUNT)], name)[0].kind
        is AttributeType.NUMBER
    )


def test_column_roles_override_the_inference():
    assert infer_column(range(ROW_COUNT), "id", include=["ID"])[0].kind is AttributeType.NUMBER
    assert infer_column([1, 2] * 20, ignore="x")[0] is None
    assert infer_column([1, 2.0] * 20, categorical=["x"])[0].values == ("1", "2")
    attribute, values, _ = infer_column(
        ["Big", "small"] * 20, ordered={"x": ["small", "medium", "big"]}
    )
    assert (attribute.kind, values[:2].tolist()) == (AttributeType.ORDERED, [2, 0])
    with pytest.raises(RulekbError, match="row 2: 'huge' is not among the levels"):
        infer_column(["big", "huge"] * 20, ordered={"x": ["small", "big"]})


def test_a_frames_categories_are_respected():
    grade = pd.Categorical(["low", "high"] * 20, ["low", "high"], ordered=True)
    frame = pd.DataFrame({"grade": grade, "zone": pd.Categorical([1, 2] * 20), **OTHER_COLUMNS})
    grade, zone, _ = read_examples(frame, "y")[0].attributes
    assert (grade.kind, grade.values, zone.kind) == (
        AttributeType.ORDERED,
        ("low", "high"),
        AttributeType.NOMINAL,
    )


@pytest.mark.parametrize("cells", [[0, 1] * 20, [index / 8 for index in range(ROW_COUNT)]])
def test_text_among_numbers_is_reported_with_its_row(cells):
    table = {"x": [*cells[:29], "twelve", *cells[30:]], "y": [None, *OTHER_COLUMNS["y"][1:]]}
    with pytest.raises(
        RulekbError, match=r"row 30: 'twelve' in 'x' is not a number.*`categorical`"
    ):
        read_examples(table, "y")


def test_infinities_become_the_extremes():
    assert infer_column(["inf", "1", "3", "-inf"] * 10)[1][:4].tolist() == [3, 1, 3, 1]


def test_rows_without_a_class_or_weight_are_skipped():
    table = {"x": [1, 2, 3, 4, 5], "Y": ["b", "?", "A", "b", "A"], "w": [2, None, 0.5, 1, 0]}
    examples, notes = read_examples(table, "y", weight="w")
    assert (examples.classes, examples.target.tolist()) == (("A", "b"), [1, 0, 1])
    assert (examples.values.tolist(), examples.weights.tolist()) == ([[1, 3, 4]], [2, 0.5, 1])
    assert "Skipped 1 row with no value in 'Y'." in notes


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"x": [1, 2], "y": ["a", "a"]}, {}, "only the class 'a'"),
        ({"x": [1, 2], "y": [None, None]}, {}, "no row with a class"),
        ({"x": [], "y": []}, {}, "no rows"),
        ({"y": ["a", "b"]}, {}, "no column is left"),
        ({"x": [1, 2], "yy": ["a", "b"]}, {}, r"no column 'y' \(the nearest is 'yy'\)"),
        ({"x": range(300), "y": np.arange(300) / 7}, {}, "limit of 255 classes"),
        ({"x": [1, 2], "y": ["a", "b"], "w": [1, -1]}, {"weight": "w"}, "row 2: the weight"),
    ],
)
def test_an_unusable_table_is_rejected(table, options, message):
    with pytest.raises(RulekbError, match=message):
        read_examples(table, "y", **options)


def test_examples_use_the_attributes_and_classes_of_a_rulebase(plants):
    table = {
        "watered": [True] * 3,
        "sown": ["2024-01-31"] * 3,
        "soil type": ["sand"] * 3,
        "height": [1, 2, 3],
        "fate": ["Wilts", "thrives", "eaten"],
    }
    examples, notes = read_examples_for_rulebase(plants, table)
    assert examples.attributes == plants.attributes
    assert (examples.classes, examples.target.tolist()) == (
        ("thrives", "wilts", "eaten"),
        [1, 0, 2],
    )
    assert notes == (
        "The classes are in 'fate'.",
        "'fate' holds 'eaten', for which the rules have no class.",
    )
    with pytest.raises(OptionError, match="`target`: 'fate' and 'guess' each hold"):
        read_examples_for_rulebase(plants, {**table, "guess": ["wilts"] * 3})
