"""The tables and views of a knowledge base, which docs/history.md describes.

Every table except `revisions` holds a complete copy of the model for each revision. A column of
type `dict` or `list` holds JSON.
"""

from __future__ import annotations

from sqlite3 import Connection
from typing import TYPE_CHECKING, NamedTuple

from rulekb.model.serialization import FORMAT_VERSION

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"RLKB")


class TableSpec(NamedTuple):
    """A table whose primary key is its first `key_length` columns, starting at `revision`."""

    key_length: int
    columns: dict[str, type]


_REVISION_COLUMNS: dict[str, type] = {
    "id": int,
    "created": str,
    "message": str,
    "rules": int,
    "conditions": int,
    "source": dict,
    "digest": str,
    "author": str,
    "learned": list,
}

_STATEMENT_KEY: dict[str, type] = {"revision": int, "position": int}
_RULE_TERM_KEY: dict[str, type] = {"revision": int, "rule": str, "position": int}

TABLES = {
    "rulebases": TableSpec(
        1,
        {"revision": int, "title": str, "matching": str}
        | {"image": dict, "unknown": dict, "comments": dict, "details": dict},
    ),
    "classes": TableSpec(
        2, _STATEMENT_KEY | {"name": str, "number": int, "colour": str, "comments": dict}
    ),
    "levels": TableSpec(
        2,
        {"revision": int, "level": int, "carry": float}
        | {"priors": dict, "steps": list, "final": dict},
    ),
    "attributes": TableSpec(
        2,
        _STATEMENT_KEY
        | {"level": int, "name": str, "type": str, "names": list, "low": float, "high": float}
        | {"recipe": dict, "comments": dict, "details": dict},
    ),
    "rules": TableSpec(
        2,
        _STATEMENT_KEY
        | {"level": int, "name": str, "class": str, "locked": int, "disabled": int}
        | {"statistics": dict, "stamp": str, "stale": int, "comments": dict, "details": dict},
    ),
    "selectors": TableSpec(
        3,
        _RULE_TERM_KEY
        | {"attribute": str, "relation": str, "operands": list, "missing": int, "ramp": float},
    ),
    "conclusions": TableSpec(3, _RULE_TERM_KEY | {"class": str, "weight": float}),
}

_IS_LATEST = "revision = (SELECT max(id) FROM revisions)"
_STATISTIC_COLUMNS = ", ".join(
    f"CASE WHEN NOT stale THEN json_extract(statistics, '$.{name}') END AS {name}"
    for name in ("coverage", "precision", "j", "t", "u")
)
_VIEWS = {
    "current_rules": f"SELECT level, name, class, locked, disabled, {_STATISTIC_COLUMNS} "
    f"FROM rules WHERE {_IS_LATEST} ORDER BY position",
    "current_selectors": "SELECT rule, attribute, relation, operands, missing, ramp "
    f"FROM selectors WHERE {_IS_LATEST} ORDER BY rule, position",
    "current_conclusions": "SELECT rule, class, weight "
    f"FROM conclusions WHERE {_IS_LATEST} ORDER BY rule, position",
}


def create_schema(database: Database) -> None:
    """Turn the empty `database` into a knowledge base without revisions."""
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.table("revisions").create(_REVISION_COLUMNS, pk="id")
    for name, table in TABLES.items():
        database.table(name).create(
            table.columns,
            pk=list(table.columns)[: table.key_length],
            foreign_keys=[("revision", "revisions", "id")],
        )
    finish_schema(database)


def finish_schema(database: Database) -> None:
    """Create or replace the views of `database`, and mark it as having the current format."""
    for name, query in _VIEWS.items():
        database.create_view(name, query, replace=True)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def read_format_version(connection: Connection) -> int:
    """Return the format number in the file's header."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
