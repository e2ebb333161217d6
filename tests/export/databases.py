"""The three real databases. Each yields a function that loads a table and runs a query on it."""

import csv
import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import duckdb
import pytest

from rulekb.export.sql.expressions import quote_identifier

TABLE = 'my "table"; --'


class QueryError(Exception):
    """An error that the database raised for the query."""


def _build_create_table(columns):
    definitions = ", ".join(
        f"{quote_identifier(name)} {column_type}" for name, column_type in columns.items()
    )
    return f"CREATE TEMPORARY TABLE {quote_identifier(TABLE)} ({definitions})"


def _make_embedded_runner(connect, error_type):
    def run_query(query, columns, rows):
        with closing(connect()) as connection:
            connection.execute(_build_create_table(columns))
            placeholders = ", ".join([f"({','.join('?' * len(columns))})"] * len(rows))
            connection.execute(
                f"INSERT INTO {quote_identifier(TABLE)} VALUES {placeholders}", [*chain(*rows)]
            )
            try:
                return connection.execute(query).fetchall()
            except error_type as error:
                raise QueryError(str(error)) from None

    return run_query


@contextmanager
def open_sqlite():
    yield _make_embedded_runner(lambda: sqlite3.connect(":memory:"), sqlite3.Error)


@contextmanager
def open_duckdb():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield _make_embedded_runner(connection.cursor, duckdb.Error)


@contextmanager
def open_postgresql():
    """Start a private server that listens only on a Unix socket in a temporary directory."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    bin_directory, user = Path(initdb).resolve().parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:

        def run_program(program, *arguments, check=True, **options):
            command, environment = (
                [bin_directory / program, *arguments],
                {"PGCLIENTENCODING": "UTF8"},
            )
            options |= {"user": user, "cwd": directory, "env": environment, "encoding": "utf-8"}
            return subprocess.run(command, capture_output=True, check=check, **options)

        def run_query(query, columns, rows):
            def format_literal(value):
                return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"

            values = ", ".join(f"({', '.join(map(format_literal, row))})" for row in rows)
            insert = f"INSERT INTO {quote_identifier(TABLE)} VALUES {values}"
            script = f"{_build_create_table(columns)}; {insert};\n"
            options = "-h", directory, "-U", "tester", "-Xqt", "--csv", "-vON_ERROR_STOP=1"
            process = run_program("psql", *options, "postgres", input=script + query, check=False)
            if process.returncode:
                raise QueryError(process.stderr)
            return list(csv.reader(io.StringIO(process.stdout)))

        if user:
            shutil.chown(directory, user)
        run_program(
            "initdb", "-D", "data", "-U", "tester", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        settings = f"-k {directory} -c listen_addresses= -c fsync=off -c jit=off"
        run_program("pg_ctl", "start", "-D", "data", "-l", "log", "-o", settings)
        try:
            yield run_query
        finally:
            run_program("pg_ctl", "stop", "-D", "data", "-m", "immediate")


DATABASES = {"sqlite": open_sqlite, "duckdb": open_duckdb, "postgresql": open_postgresql}
