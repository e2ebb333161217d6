"""The declared range of a date attribute selects the century of a two-digit year."""

import pytest

import rulekb
from rulekb.errors import RulekbError
from rulekb.io.tables.cells import format_date
from rulekb.io.tables.encoder import encode_table
from rulekb.io.tables.examples import read_examples
from rulekb.io.tables.records import RecordEncoder
from rulekb.language import parse


def build_rulebase(date_range="1900-01-01..2026-12-31"):
    return parse(f"""match strict attribute born: date {date_range} class senior class other
        rule old: if [born < 1960-01-01] then senior otherwise other""")


@pytest.mark.parametrize(
    ("date_range", "cell", "expected"),
    [
        ("1900-01-01..2026-12-31", "1/31/45", "1945-01-31"),
        ("1900-01-01..2026-12-31", "31.01.45 06:30", "1945-01-31 06:30:00"),
        ("1900-01-01..2026-12-31", "29-Feb-00", "2000-02-29"),  # 1900 was not a leap year.
        ("1900-01-01..2026-12-31", "1/31/2045", "2045-01-31"),
        ("1927-01-01..2026-12-31", "12/31/26 18:00", "2026-12-31 18:00:00"),
        ("2020-01-01..2080-12-31", "1/31/55", "2055-01-31"),
        ("1850-01-01..1899-12-31", "Jan 31, 71", "1871-01-31"),
    ],
)
def test_the_range_selects_the_century(date_range, cell, expected):
    attributes = build_rulebase(date_range).attributes
    assert format_date(encode_table({"born": [cell]}, attributes).item()) == expected
    record = RecordEncoder(attributes, attributes).encode_record({"born": cell})
    assert format_date(record.values.item()) == expected


def test_a_year_that_fits_two_centuries_is_an_error():
    kb = rulekb.KnowledgeBase(build_rulebase())
    with pytest.raises(RulekbError, match=r"row 2: '1/31/20' in 'born' .* more than one century"):
        kb.classify({"born": ["1/31/45", "1/31/20"]})


def test_learning_uses_the_range_of_the_existing_rules():
    table = {"born": ["1/31/45", "1/31/85"], "group": ["senior", "other"]}
    examples, _ = read_examples(table, "group", keep=build_rulebase())
    assert list(map(format_date, examples.values[0])) == ["1945-01-31", "1985-01-31"]


def test_without_a_range_the_assumed_century_is_reported():
    table = {"born": ["1/31/45", "1/31/85"], "group": ["senior", "other"]}
    expected = "In 'born', read two-digit years as 1950 to 2049"
    assert expected in " ".join(read_examples(table, "group")[1])
    assert expected in " ".join(rulekb.KnowledgeBase(build_rulebase("")).classify(table).notes)
