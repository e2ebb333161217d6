import csv
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rulekb
from rulekb.engine.rows import RowEngine
from rulekb.language import parse
from rulekb.language.literals import format_day
from rulekb.model import AttributeType, Match
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.prediction.rows import build_predictions
from tests.engine.policies import (
    DOMAINS,
    encode_rows,
    evaluate_reference,
    generate_policy,
    generate_rows,
)
from tests.export.databases import QueryError
from tests.language.models import generate_large_rulebase, generate_rulebase

RULEBASES = Path(__file__).parents[2] / "rulebases"
COLUMN_TYPES = {"x": "integer", "y": "text", "z": "float8", "colour": "text", "size": "text"}


def query_labels(database, rules, columns, rows, **options):
    rulebase = parse(rules) if isinstance(rules, str) else rules
    return [label for (label,) in database(rulebase, columns, rows, **options)]


def get_class_names(rulebase, index):
    return [(*rulebase.class_names, "no class")[k] for k in index]


def decode_cell(attribute, value):
    if np.isnan(value):
        return None
    if attribute.is_categorical:
        return "never seen" if value == UNSEEN_CODE else attribute.values[int(value)]
    return format_day(value) if attribute.kind is AttributeType.DATE else value


def assert_agreement(database, rulebase, values, closed_set=False, number_type="float8"):
    attributes, engine = rulebase.attributes, RowEngine(rulebase, closed_set=closed_set)
    index = engine.classify(values[[attributes.index(a) for a in engine.attributes]]).index
    rows = [list(map(decode_cell, attributes, row)) for row in values.T.tolist()]
    columns = {
        a.name: "text" if a.is_categorical or a.kind is AttributeType.DATE else number_type
        for a in attributes
    }
    labels = query_labels(database, rulebase, columns, rows, closed_set=closed_set)
    assert labels == get_class_names(rulebase, index)
    return set(index)


def test_chains_give_the_labels_of_the_engine_and_of_the_reference(database):
    for seed in database.seeds:
        rulebase, rows = generate_policy(seed), generate_rows(seed, 25)
        engine = RowEngine(rulebase)
        inputs = [attribute.name for attribute in engine.attributes]
        expected = [evaluate_reference(rulebase, row, inputs) or "no class" for row in rows]
        assert (
            get_class_names(rulebase, engine.classify(encode_rows(rows, engine.attributes)).index)
            == expected
        )
        assert (
            query_labels(database, rulebase, COLUMN_TYPES, [row.values() for row in rows])
            == expected
        ), seed


def test_every_form_gives_the_labels_and_probabilities_of_classify(database):
    for seed in database.seeds:
        rulebase, rows = (
            generate_policy(seed, partial_formulas=True),
            generate_rows(seed, 40, len(DOMAINS)),
        )
        options = {"closed_set": seed % 5 == 0}
        engine = RowEngine(rulebase, **options)
        decisions = engine.classify(encode_rows(rows, engine.attributes))
        table = [row.values() for row in rows]
        outputs = np.array(database(rulebase, COLUMN_TYPES, table, probabilities=True, **options))
        assert outputs[:, 0].tolist() == get_class_names(rulebase, decisions.index), seed
        expected_probabilities = (
            build_predictions(engine, decisions).to_frame(probabilities=True)[:, 1:].to_numpy()
        )
        assert outputs[:, 1:].astype(float) == pytest.approx(expected_probabilities, abs=2e-6), seed


@pytest.mark.parametrize("match", list(Match))
def test_names_and_selectors_of_every_kind(database, match):
    rng, multi_class_count = np.random.default_rng(0), 0
    for seed in database.seeds:
        rulebase = generate_rulebase(seed, images=False, match=match)
        if "\\u0000" in rulekb.KnowledgeBase(rulebase).text:
            continue
        domains = [
            range(-1, len(a.values)) if a.is_categorical else np.arange(-4, 9, 0.5)
            for a in rulebase.attributes
        ]
        values = np.array([rng.choice([*domain, np.nan], 40) for domain in domains])
        number_type = "text" if seed % 2 else "float8"
        multi_class_count += (
            len(assert_agreement(database, rulebase, values, seed % 4 == 0, number_type)) > 1
        )
    assert multi_class_count > len(database.seeds) / 5


@pytest.mark.parametrize("match", list(Match))
def test_a_large_rule_base_stays_within_the_limits(database, match):
    values = np.random.default_rng(0).uniform(0, 100, (40, 10))
    count = len(database.seeds) * (110 if match is Match.EVIDENCE else 15)
    assert assert_agreement(database, generate_large_rulebase(count, match), values)


INSURANCE_RULES = """
attribute insured: one of yes, no
attribute city: one of "Zürich", Bern, new_york
class cover class pay
rule r: if [insured = yes] [city = "Zürich", new_york] then cover
otherwise pay
"""


def test_names_are_read_as_classify_reads_them(database):
    rows = [
        ("Y", "ZÜRICH"),
        ("n", "Zürich"),
        (" TRUE ", "New York"),
        ("1", "bern"),
        ("NA", "Zürich"),
        ("yes", "Basel"),
        ("no", "Basel"),
    ]
    expected = ["cover", "pay", "cover", "pay", "no class", "no class", "pay"]
    assert (
        query_labels(database, INSURANCE_RULES, {"insured": "text", "city": "text"}, rows)
        == expected
    )
    table = dict(zip(["insured", "city"], zip(*rows, strict=True), strict=True))
    labels = rulekb.KnowledgeBase(parse(INSURANCE_RULES)).classify(table).labels
    assert [label or "no class" for label in labels] == expected


@pytest.mark.parametrize(
    "city", ["Zu\u0308rich", "zÜRICH", "Bern.", "'Bern'", "Bern\t", "new  york"]
)
def test_a_spelling_that_only_classify_can_read_is_an_error(database, city):
    with pytest.raises(QueryError, match="only classify can read this spelling in city"):
        query_labels(
            database, INSURANCE_RULES, {"insured": "text", "city": "text"}, [("yes", city)]
        )


@pytest.mark.parametrize("bound", [0.0040791, 0.1 + 0.2, 1e-30, 123456789.125e20, -7.3])
def test_a_threshold_is_exact(database, bound):
    rules = f"""attribute x: number class below class at class above
        rule b: if [x < {bound}] then below rule a: if [x > {bound}] then above otherwise at"""
    rows = [[math.nextafter(bound, -math.inf)], [bound], [math.nextafter(bound, math.inf)]]
    assert query_labels(database, rules, {"x": "float8"}, rows) == ["below", "at", "above"]
    if abs(bound) in (0.0040791, 7.3):
        assert query_labels(database, rules, {"x": "text"}, [[str(bound)]]) == ["at"]


def test_days_between_dates(database):
    rules = """attribute sent: date attribute paid: date attribute late = days(sent, paid)
        class prompt class slow rule r: if [late > 30] then slow otherwise prompt"""
    paid = ["2024-03-01", "2024-03-01 00:00:01", "2024-03-01T00:30:00+01:00", None]
    labels = query_labels(
        database, rules, {"sent": "date", "paid": "text"}, [("2024-01-31", d) for d in paid]
    )
    assert labels == ["prompt", "slow", "prompt", "no class"]
    for invalid in ("01/03/2024", "2024-02-30"):
        with pytest.raises(QueryError, match=invalid):
            query_labels(
                database, rules, {"sent": "date", "paid": "text"}, [("2024-01-31", invalid)]
            )


def test_a_bad_table_is_an_error_and_never_a_label(database):
    rules = "attribute x: number class a rule r: if [x < 1] then a +1"
    with pytest.raises(QueryError, match="many"):
        query_labels(database, rules, {"x": "text"}, [["many"]])
    with pytest.raises(QueryError, match="column"):
        query_labels(database, rules, {"y": "integer"}, [[1]])


def test_the_exported_query_labels_an_imported_csv(cli):
    header, *rows = csv.reader((RULEBASES / "watering.csv").read_text().splitlines())
    rows[0][0], rows[0][1] = " Tomato ", " 22 "
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE data ({', '.join(f'[{name}] TEXT' for name in header)})")
        connection.executemany(f"INSERT INTO data VALUES ({','.join('?' * len(header))})", rows)
        arguments = "export", RULEBASES / "watering.rules", "--format", "sql"
        assert [row[-1] for row in connection.execute(cli(*arguments).stdout)] == [
            row[-1] for row in rows
        ]
        added_columns = connection.execute(cli(*arguments, "--probabilities").stdout).description[
            len(header) :
        ]
    assert [column[0] for column in added_columns][:2] == ["predicted", "confidence"]
    assert "for DuckDB" in cli(*arguments, "--dialect", "duckdb").stdout


def test_rules_for_images_have_no_sql(cli):
    result = cli("export", RULEBASES / "textures-written.rules", "--format", "sql", status=1)
    assert "these are for images" in result.stderr
