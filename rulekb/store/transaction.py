"""Appending a revision to a knowledge base, in one transaction."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection

from sqlite_utils import Database

from rulekb.files import (
    PathLike,
    make_temporary_path,
    remove_stale_temporary_files,
    translate_write_errors,
)
from rulekb.model import RuleBase
from rulekb.store.database import open_connection, read_latest_number, require_supported_format
from rulekb.store.revision import Source
from rulekb.store.rows import compute_digest, rulebase_to_rows
from rulekb.store.schema import TABLES, create_schema, read_format_version
from rulekb.store.upgrade import encode_source, upgrade_database


def append_revision(
    path: PathLike,
    rulebase: RuleBase,
    message: str,
    source: Source | None,
    author: str,
    authorship_record: Mapping[str, str] | None,
    check_precondition: Callable[[Connection], None],
) -> int:
    """Store `rulebase` at `path`, creating the file if necessary. Return the revision number.

    For an existing knowledge base, `check_precondition` runs while the write lock is held. It
    can raise an exception to abort the transaction.
    """
    rows = rulebase_to_rows(rulebase)
    metadata = {
        "message": message.encode(errors="backslashreplace").decode(),
        "rules": len(rulebase.all_rules),
        "conditions": rulebase.condition_count,
        "source": source and encode_source(source),
        "digest": compute_digest(rows),
        "author": author.encode(errors="backslashreplace").decode(),
        "learned": json.dumps(authorship_record) if authorship_record else None,
    }

    def commit_revision(file: PathLike, journal_mode: str | None = None) -> int:
        with open_connection(file, path) as connection:
            database = Database(connection, execute_plugins=False)
            if journal_mode:
                database.execute(f"PRAGMA journal_mode = {journal_mode}")
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("BEGIN IMMEDIATE")  # Lock before reading the latest revision number.
            require_supported_format(read_format_version(connection), path)
            if database.table_names():
                upgrade_database(database)
                check_precondition(connection)
            else:
                create_schema(database)
            number = read_latest_number(connection) + 1
            created = datetime.now(UTC).isoformat(timespec="seconds")
            database.table("revisions").insert({"id": number, "created": created, **metadata})
            for name, table in TABLES.items():
                if numbered_rows := [(number, *row) for row in rows[name]]:
                    database.table(name).insert_all([list(table.columns), *numbered_rows])
            database.commit()
            return number

    with translate_write_errors(path):
        if not Path(path).exists() and _create_atomically(Path(path).resolve(), commit_revision):
            return 1
    return commit_revision(path)


def _create_atomically(path: Path, commit_revision: Callable[..., int]) -> bool:
    """Commit the first revision to a temporary file, and hard-link that file to `path`.

    Returns False if another writer created `path` first, the file system has no hard links, or a
    stale journal exists. `path` then exists, and the caller must commit to it directly.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_stale_temporary_files(path.parent)
    temporary_path = make_temporary_path(path)
    try:
        temporary_path.touch()
        commit_revision(temporary_path, journal_mode="MEMORY")
        with suppress(OSError):
            if not Path(f"{path}-journal").exists():
                os.link(temporary_path, path)  # Unlike a rename, this never replaces a file.
                return True
        path.touch()  # SQLite discards the stale journal of an empty database.
        return False
    finally:
        temporary_path.unlink(missing_ok=True)
