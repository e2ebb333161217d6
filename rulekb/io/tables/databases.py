"""Reader for a table or view in an SQLite database."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from rulekb.errors import RulekbError
from rulekb.files import build_sqlite_uri
from rulekb.io.tables.contents import Batch, Contents, choose_sheet, iter_text_batches
from rulekb.io.tables.headers import count_expected_names
from rulekb.io.tables.sources import TableFile

_SELECT_TABLES = r"""
    select name from sqlite_master
    where type in ('table', 'view') and name not like 'sqlite\_%' escape '\' order by name
"""
_SELECT_COLUMNS = "select name from pragma_table_xinfo(?) where hidden != 1 order by cid"


def read_database(file: TableFile, expected: Sequence[str]) -> Contents:
    """Open the table `file.sheet`, or else the one with the most `expected` column names."""
    headers: dict[str, list[str]] = {}
    with _connect_read_only(file) as connection:
        for (table,) in connection.execute(_SELECT_TABLES).fetchall():
            try:
                headers[table] = [name for (name,) in connection.execute(_SELECT_COLUMNS, [table])]
            except sqlite3.OperationalError:
                if table == file.sheet:  # A view of a dropped table is ignored unless requested.
                    raise
    match_counts = {name: count_expected_names(row, expected) for name, row in headers.items()}
    name, notes = choose_sheet(match_counts, file.sheet, "table", str(file))
    identifier = '"{}"'.format(name.replace('"', '""'))

    def iter_batches() -> Iterator[Batch]:
        with _connect_read_only(file) as connection:
            (row_count,) = connection.execute(f"select count(*) from {identifier}").fetchone()
            rows = connection.execute(f"select * from {identifier}")
            yield from iter_text_batches(rows, len(headers[name]), row_count, file.decimal)

    return Contents(tuple(headers[name]), iter_batches, notes)


@contextmanager
def _connect_read_only(file: TableFile) -> Iterator[sqlite3.Connection]:
    uri = build_sqlite_uri(file, "ro")
    try:
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise RulekbError(f"cannot be read as an SQLite database: {error}", file) from None
