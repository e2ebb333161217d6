"""Opening and reading a knowledge base. It uses `sqlite3` directly, which imports quickly.

A file that is not a knowledge base, or that has a newer format, is rejected without being opened
in SQLite.
"""

import json
import sqlite3
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from rulekb.errors import RulekbError, RulekbWarning
from rulekb.files import PathLike, build_sqlite_uri
from rulekb.language import RulesError, format_rulebase, parse
from rulekb.model import RuleBase
from rulekb.model.serialization import FORMAT_VERSION
from rulekb.store.revision import Revision
from rulekb.store.rows import compute_digest, rulebase_from_rows
from rulekb.store.schema import APPLICATION_ID, TABLES
from rulekb.store.upgrade import decode_source, upgrade_connection

LOCK_TIMEOUT_SECONDS = 60

_SQLITE_MAGIC = b"SQLite format 3\0"
_USER_VERSION_BYTES = slice(60, 64)
_APPLICATION_ID_BYTES = slice(68, 72)
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")

# Closing any descriptor of a file releases all POSIX locks that the process holds on it, including
# SQLite's. So no thread may read a header while another thread has a connection open.
_FILE_LOCK = threading.RLock()


def _read_header(path: PathLike) -> bytes:
    if not Path(path).is_file():
        return b""
    try:
        with _FILE_LOCK, open(path, "rb") as file:
            return file.read(100)
    except OSError as error:
        raise RulekbError(f"cannot be read: {error.strerror or error}", path) from error


def is_database(path: PathLike) -> bool:
    """Return whether `path` is a SQLite file or has such a suffix. Other files are rule text."""
    suffix = Path(path).suffix.lower()
    return suffix in _DATABASE_SUFFIXES or _read_header(path).startswith(_SQLITE_MAGIC)


def is_knowledge_base(path: PathLike) -> bool:
    """Return whether `path` is a SQLite file with rulekb's application ID."""
    header = _read_header(path)
    application_id = int.from_bytes(header[_APPLICATION_ID_BYTES])
    return header.startswith(_SQLITE_MAGIC) and application_id == APPLICATION_ID


def require_knowledge_base(path: PathLike) -> None:
    """Raise `RulekbError` unless `path` is a knowledge base in a supported format."""
    if Path(path).is_dir():
        raise RulekbError("is a directory, not a knowledge base", path)
    if not Path(path).exists():
        raise RulekbError("no such file", path)
    header = _read_header(path)
    if not header.startswith(_SQLITE_MAGIC):
        reason = "it is not a SQLite database" if header else "it is empty"
        raise RulekbError(f"is not a rulekb knowledge base: {reason}", path)
    if not is_knowledge_base(path):
        raise RulekbError("is not a rulekb knowledge base: it is another program's database", path)
    require_supported_format(int.from_bytes(header[_USER_VERSION_BYTES]), path)


def require_supported_format(version: int, path: PathLike) -> None:
    """Raise `RulekbError` if a newer release wrote the file at `path`."""
    if version > FORMAT_VERSION:
        message = f"is in format {version}, and this release reads up to {FORMAT_VERSION}"
        raise RulekbError(f"{message}; upgrade rulekb", path)


@contextmanager
def open_connection(path: PathLike, display_path: PathLike) -> Iterator[sqlite3.Connection]:
    """Connect to the existing file at `path`. SQLite's errors are reported for `display_path`.

    Readers also request write access, so that SQLite can roll back a killed writer's journal.
    """
    uri = build_sqlite_uri(path, "rw")
    try:
        with (
            _FILE_LOCK,
            closing(sqlite3.connect(uri, timeout=LOCK_TIMEOUT_SECONDS, uri=True)) as connection,
        ):
            yield connection
    except UnicodeDecodeError as error:  # SQLite's error message quotes the invalid byte.
        raise RulekbError("is damaged: its schema cannot be read", display_path) from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            message = (
                f"another program has kept it locked for {LOCK_TIMEOUT_SECONDS} s; "
                "nothing was changed"
            )
        elif code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            message = f"is damaged or truncated: {error}"
        else:
            message = f"{error}; nothing was changed"
        raise RulekbError(message, display_path) from error


@contextmanager
def open_for_reading(path: PathLike) -> Iterator[sqlite3.Connection]:
    """Connect to the knowledge base at `path`. Queries can assume the current schema."""
    if Path(path).is_file() and not is_database(path):
        message = "is not a knowledge base, so it has no revisions; 'rulekb import' makes one"
        raise RulekbError(message, path)
    require_knowledge_base(path)
    with open_connection(path, path) as connection:
        upgrade_connection(connection)
        yield connection


def read_latest_number(connection: sqlite3.Connection) -> int:
    """Return the number of the latest revision, or 0 if there is none."""
    return int(connection.execute("SELECT coalesce(max(id), 0) FROM revisions").fetchone()[0])


def read_rulebase(
    connection: sqlite3.Connection, path: PathLike, revision: int | None = None
) -> RuleBase:
    """Read the rule base of `revision`, which defaults to the latest.

    If the rows do not match their digest, they are validated like a rule file, with a warning.
    """
    latest = read_latest_number(connection)
    number = latest if revision is None else revision
    query = "SELECT digest FROM revisions WHERE id = ?"
    digest_row = connection.execute(query, (number,)).fetchone() if 1 <= number <= latest else None
    if digest_row is None:
        available = {0: "none", 1: "only revision 1"}.get(latest, f"1 to {latest}")
        raise RulekbError(f"has no revision {number}; it has {available}", path)
    rows = {}
    for name, table in TABLES.items():
        columns = [f"[{column}]" for column in table.columns]
        order = ", ".join(columns[: table.key_length])
        query = f"SELECT {', '.join(columns[1:])} FROM {name} WHERE revision = ? ORDER BY {order}"
        rows[name] = connection.execute(query, (number,)).fetchall()
    with _translate_decoding_errors(path, f"revision {number}"):
        rulebase = rulebase_from_rows(rows)
        if compute_digest(rows) == digest_row[0]:
            return rulebase
        rulebase = parse(format_rulebase(rulebase))
    warnings.warn(
        f"{path}: revision {number} is not as it was saved: another program or a fault has changed "
        "it. Read the rules; to accept them, export and import them.",
        RulekbWarning,
        stacklevel=1,
    )
    return rulebase


def read_authorship_records(connection: sqlite3.Connection, path: PathLike) -> list[dict[str, str]]:
    """Return the stored authorship records, newest first."""
    query = "SELECT learned FROM revisions WHERE learned IS NOT NULL ORDER BY id DESC"
    with _translate_decoding_errors(path, "the list of revisions"):
        return [dict(json.loads(record)) for (record,) in connection.execute(query)]


def read_revisions(connection: sqlite3.Connection, path: PathLike) -> list[Revision]:
    """Return the metadata of all revisions, oldest first."""
    rows = connection.execute(
        "SELECT id, created, message, rules, conditions, source, author FROM revisions ORDER BY id"
    )
    with _translate_decoding_errors(path, "the list of revisions"):
        return [
            Revision(
                number,
                datetime.fromisoformat(created),
                message,
                int(rule_count),
                int(condition_count),
                source and decode_source(source),
                author,
            )
            for number, created, message, rule_count, condition_count, source, author in rows
        ]


@contextmanager
def _translate_decoding_errors(path: PathLike, subject: str) -> Iterator[None]:
    try:
        yield
    except RulesError as error:
        message = f"{subject} was changed by another program, and is invalid: {error.cause}"
        raise RulekbError(message, path) from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise RulekbError(f"is damaged: {subject} cannot be read ({error})", path) from error
