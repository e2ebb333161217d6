"""Parsing of numbers, dates and names. An invalid cell is reported with its row."""

from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulekb.errors import RulekbError
from rulekb.io.tables.cells import NumberFormat, format_date, parse_date, parse_number
from rulekb.io.tables.encoder import TableEncoder, encode_table
from rulekb.io.tables.names import NameIndex
from rulekb.io.tables.sources import TableFile
from rulekb.io.tables.table import open_table
from rulekb.model import Attribute, AttributeType

NUMBER_ATTRIBUTES, DATE_ATTRIBUTES = [Attribute("x")], [Attribute("x", AttributeType.DATE)]


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("1,234,567.5", ".", 1234567.5),
        ("12,34,567", ".", 1234567),
        ("1'234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\u00a0234,5", ",", 1234.5),
        ("(12.5)", ".", -12.5),
        ("12.5-", ".", -12.5),
        ("−3", ".", -3),
        ("-$1,200", ".", -1200),
        ("4,50 €", ",", 4.5),
        ("7%", ".", 0.07),
        ("1,5E-3", ",", 0.0015),
        ("\uff11\uff12", ".", 12),
        ("-Inf", ".", -np.inf),
        *(
            (text, ".", None)
            for text in ("1,5", "0,123", "1.2.3", "--1", "(-1)", "-", "5 kg", "e5")
        ),
        *((text, ".", None) for text in ("()", "1_000", "0x10", "1 2", "2024-01-31", ".")),
    ],
)
def test_numbers(text, mark, number):
    assert parse_number(text, NumberFormat(mark)) == number


@given(st.text("0123456789.,-+()e %$' n", max_size=8), st.sampled_from(".,"), st.booleans())
def test_no_text_makes_a_parser_fail(text, mark, certain):
    assert isinstance(parse_number(text, NumberFormat(mark, certain)), float | None)
    assert isinstance(parse_date(text), float | None)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x;y\n52.000;1,5\n", [52000]),
        ("x;y\n52.000;1.5\n", [52]),
        ("x;y\n1,234;a\n", [1.234]),
        ('x,y\n"1,234",a\n', [1234]),
        ('x,y\n"1,234",a\n"0,5",a\n"7,25",a\n', [1.234, 0.5, 7.25]),
        ("x\ty\n1.234\ta\n", [1.234]),
        ("x;y\n1.234;2,5\n0.5;3,5\n", [1.234, 0.5]),
    ],
)
def test_the_decimal_mark_comes_from_the_column_then_the_file(text, values, write_file):
    assert encode_table(write_file(text), NUMBER_ATTRIBUTES).tolist() == [values]


@pytest.mark.parametrize(("text", "mark"), [("x;y\n1.234;a\n", "."), ("x\ty\n1,234\ta\n", ",")])
def test_an_ambiguous_number_needs_an_option(text, mark, write_file):
    with pytest.raises(RulekbError, match=rf"row 1: '1{mark}234' in 'x' is ambiguous.*`decimal="):
        encode_table(write_file(text), NUMBER_ATTRIBUTES)
    values = {
        d: encode_table(TableFile(write_file(text), decimal=d), NUMBER_ATTRIBUTES).item()
        for d in ("point", "comma")
    }
    assert sorted(values.values()) == [1.234, 1234]


def test_one_stray_comma_does_not_rescale_a_column(write_file):
    with pytest.raises(RulekbError, match="row 31: '3,5' in 'x' has a decimal comma"):
        encode_table(write_file("x\ty\n" + "1.234\ta\n" * 30 + "3,5\ta\n"), NUMBER_ATTRIBUTES)


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31",
        "2024/1/31",
        "20240131",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31-Jan-24",
        "31JAN2024",
        "January 31st, 2024",
        "Wed, 31 Jan 2024 00:00:00 GMT",
        "2024-01-31T01:30:00+01:30",
        "1/31/2024 12:00 AM",
        "31. 1. 2024",
        "2024年1月31日",
        "2024-01-31T00:00:00Z",
        "31 Jan 2024 02:00 GMT+02:00",
    ],
)
def test_dates(text):
    assert (
        encode_table({"x": [text]}, DATE_ATTRIBUTES).item()
        == (date(2024, 1, 31) - date(1970, 1, 1)).days
    )


def test_two_digit_years_run_from_1950_to_2049():
    days = encode_table({"x": ["31.12.49", "1 Jan 50"]}, DATE_ATTRIBUTES)[0]
    assert list(map(format_date, days)) == ["2049-12-31", "1950-01-01"]


@pytest.mark.parametrize("day", ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%d/%m/%y", "%d %b %Y"])
@pytest.mark.parametrize("time", [" %H:%M", "T%H:%M:%S.%f", " %I:%M %p", " %H:%M:%S+00:00"])
def test_a_column_and_a_single_cell_give_the_same_timestamp(day, time):
    text = datetime(1970, 1, 14, 18).strftime(day + time)
    assert encode_table({"x": [text]}, DATE_ATTRIBUTES).item() == parse_date(text) == 13.75


@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)))
def test_a_timestamp_has_the_same_code_in_every_representation(timestamp):
    timestamp = timestamp.replace(microsecond=0)
    codes = encode_table(
        {"x": [str(timestamp), f"{timestamp:%d.%m.%Y %H:%M:%S}"]}, DATE_ATTRIBUTES
    )[0].tolist()
    typed = encode_table({"x": np.array([timestamp], "datetime64[s]")}, DATE_ATTRIBUTES).item()
    assert codes == [typed, typed] == [parse_date(format_date(typed))] * 2
    assert typed == pytest.approx((timestamp - datetime(1970, 1, 1)).total_seconds() / 86400)


def test_the_order_of_day_and_month_may_show_only_at_the_end(write_file, small_chunks):
    path = write_file("x,y\n" + "02/01/1970,a\n" * 50 + "01/13/1970,a\n")
    assert encode_table(path, DATE_ATTRIBUTES)[0, [0, -1]].tolist() == [31, 12]


def test_an_ambiguous_date_needs_an_option(write_file):
    path = write_file("x\n02/01/1970\n")
    with pytest.raises(RulekbError, match=r"row 1: '02/01/1970' in 'x' is ambiguous.*`dates="):
        encode_table(path, DATE_ATTRIBUTES)
    assert encode_table(TableFile(path, dates="day-first"), DATE_ATTRIBUTES).item() == 1
    assert encode_table(TableFile(path, dates="month-first"), DATE_ATTRIBUTES).item() == 31


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("2023-02-29", "is not a date"),
        ("24-01-31", "is not a date"),
        *((cell, "is not a date") for cell in ("May", "May 2024", "1.2.3", "2024-31-01", "9:30")),
        *((cell, "is not a date") for cell in ("45 Jan 12", "01.13.2024", "2024-01-31 9:30 EST")),
        ("45000", "serial number"),
        ("01/13/2024", "is written month-first, but the column is read day-first"),
    ],
)
def test_an_invalid_date_is_reported(cell, message):
    with pytest.raises(RulekbError, match=f"row 2: '{cell}' in 'x' .*{message}"):
        encode_table({"x": ["31/01/2024", cell]}, DATE_ATTRIBUTES)


def test_names_match_by_the_strictest_key():
    names = NameIndex(["Aa", "aa", "café", "007", ">50K", "=x"])
    queries = ["aa", " Aa ", "AA", "CAFE\u0301", "7.0", ">50K.", "'=x", "tea"]
    assert [names.find_index(text) for text in queries] == [1, 0, None, 2, 3, 4, 5, None]


def test_missing_columns_are_reported_with_suggestions(plants):
    message = r"no column 'height' \(the nearest is 'heigth'\), no 'sown' \(the nearest is 'sowed'"
    with pytest.raises(RulekbError, match=message):
        encode_table({"heigth": 1, "soil type": 1, "sowed": 1, "watered": 1}, plants.attributes)


def test_a_missing_header_and_a_duplicate_name_are_reported(write_file):
    with pytest.raises(RulekbError, match="seems to lack a header"):
        encode_table(write_file("1,2,a\n3,4,b\n"), NUMBER_ATTRIBUTES)
    with pytest.raises(RulekbError, match="columns 1 and 3 are both named 'x'"):
        encode_table(write_file("x,y,x\n1,2,3\n"), NUMBER_ATTRIBUTES)


def test_only_an_empty_cell_or_a_question_mark_is_a_missing_category():
    table = open_table({"x": ["NA", "?", " ", "peat", None, "peat"]})
    encoder = TableEncoder(table, [Attribute("x", AttributeType.NOMINAL, ("EU", "NA"))])
    np.testing.assert_array_equal(
        encoder.encode_rows(table.read()), [[1, np.nan, np.nan, -1, np.nan, -1]]
    )
    assert encoder.notes == ("In 'x', 2 rows have a value never seen in training: 'peat'.",)


def test_one_column_does_not_bind_to_two_attributes():
    with pytest.raises(RulekbError, match="no column 'X'"):
        encode_table({"x": [1], "z": [2]}, [Attribute("x"), Attribute("X")])


def test_values_outside_the_declared_type_are_counted():
    attributes = [Attribute("age", low=0, high=120), Attribute("pulse", AttributeType.INTEGER)]
    table = open_table({"age": [999, 120, None, -1], "pulse": [60, 90.5, None, 70]})
    encoder = TableEncoder(table, attributes)
    assert encoder.encode_rows(table.read())[:, 0].tolist() == [999, 60]
    assert encoder.notes == (
        "In 'age', 2 rows have a value outside the declared range, such as 999.",
        "In 'pulse', 1 row has a fraction, such as 90.5.",
    )


def test_a_mantissa_has_no_thousands_separator(write_file):
    path = write_file("x;y\n1.200E+03;0,5\n3E+00;1,5\n")
    assert encode_table(path, NUMBER_ATTRIBUTES).tolist() == [[1200, 3]]


def test_a_padded_comma_among_integers_is_ambiguous(write_file):
    with pytest.raises(RulekbError, match="row 1: '1,200' in 'x' is ambiguous"):
        encode_table(write_file("x;y\n1,200;0,5\n3;1,5\n"), NUMBER_ATTRIBUTES)
    path = write_file("x;y\n1,200;0,5\n3,000;1,5\n0;2\n")
    assert encode_table(path, NUMBER_ATTRIBUTES).tolist() == [[1.2, 3, 0]]
