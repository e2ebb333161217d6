import pytest

from rulekb.export.sql.query import to_sql
from tests.export.databases import DATABASES, TABLE

SEED_COUNTS = {"sqlite": 40, "duckdb": 12, "postgresql": 25}


@pytest.fixture(scope="session", params=DATABASES)
def database(request):
    """A function that exports rules, runs the query on a table and returns the added columns."""
    with DATABASES[request.param]() as run_query:

        def query_added_columns(rulebase, columns, rows, **options):
            query = to_sql(rulebase, TABLE, "no class", dialect=request.param, **options)
            return [row[len(columns) :] for row in run_query(query, columns, rows)]

        query_added_columns.seeds = range(SEED_COUNTS[request.param])
        yield query_added_columns
