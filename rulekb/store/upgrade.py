"""Support for files that earlier releases wrote. No other module knows about old formats.

Format 1 differs from format 2 as follows:

- Its database lacks the columns in `_ADDED_COLUMNS`.
- Its revisions record neither an author nor which statements the learner produced.
- Its rule text has no `format` line. The text is valid in format 2, so the parser needs no
  upgrade, but the hash of the text differs.

Releases up to 0.2 also stored two values that are now obsolete:

- The key `stacks` in the JSON column `rulebases.image`, which the deserializer ignores.
- The option `method="itrule"` as an alias of the default learner.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from sqlite3 import Connection
from typing import TYPE_CHECKING

from rulekb.language import format_rulebase
from rulekb.model import RuleBase
from rulekb.store.revision import Revision, Source, hash_rule_text
from rulekb.store.schema import finish_schema, read_format_version

if TYPE_CHECKING:
    from sqlite_utils import Database

_ADDED_COLUMNS: dict[str, dict[str, type]] = {
    "revisions": {"author": str, "learned": list},
    "rulebases": {"details": dict},
    "attributes": {"details": dict},
    "rules": {"details": dict},
    "selectors": {"ramp": float},
}
_STORED_ITRULE_METHOD = "paper-itrule"
_MAX_REBUILT_RECORDS = 20  # Rebuilding a record loads a complete revision.


def upgrade_connection(connection: Connection) -> None:
    """Let a read-only `connection` query its file with the current schema.

    Temporary views shadow the old tables and supply NULL columns, so the file does not change.
    """
    if read_format_version(connection) == 1:
        for table, columns in _ADDED_COLUMNS.items():
            nulls = ", ".join(f"NULL AS {column}" for column in columns)
            connection.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {nulls} FROM main.{table}")


def upgrade_database(database: Database) -> None:
    """Migrate `database` to the current schema, inside the caller's transaction.

    No row changes, and the added columns are NULL, so the stored digests stay valid.
    """
    if read_format_version(database.conn) == 1:
        for table, columns in _ADDED_COLUMNS.items():
            for column, column_type in columns.items():
                database.table(table).add_column(column, column_type)
        finish_schema(database)


def encode_source(source: Source) -> str:
    """Return `source` as JSON, in which ITRULE is distinct from the obsolete alias."""
    data = asdict(source)
    if _selects_itrule(source):
        data["options"]["method"] = _STORED_ITRULE_METHOD
    return json.dumps(data)


def decode_source(text: str) -> Source:
    """Invert `encode_source`. Dropping the obsolete alias selects the default learner."""
    source = Source(**json.loads(text))
    if _selects_itrule(source):
        del source.options["method"]
    elif source.options.get("method") == _STORED_ITRULE_METHOD:
        source.options["method"] = "itrule"
    return source


def _selects_itrule(source: Source) -> bool:
    return source.options.get("method") == "itrule" and not source.options.get("preset")


def rebuild_authorship_records(
    revisions: Sequence[Revision],
    load_revision: Callable[[int], RuleBase],
    build_record: Callable[[RuleBase], Mapping[str, str]],
) -> Iterator[Mapping[str, str]]:
    """Yield an authorship record for each recent, learned revision of format 1, newest first.

    The learner of format 1 produced every statement except the locked rules and their attributes.
    Those get a value that equals no digest, so that they count as the user's.
    """
    # Format 1 has no field for the command. Only its generated message tells learn from refit.
    candidates = [r for r in revisions if r.author is None and "Learn " in r.message]
    for revision in reversed(candidates[-_MAX_REBUILT_RECORDS:]):
        if revision.source or "Learn from marks" in revision.message:
            rulebase = load_revision(revision.number)
            locked_rules = [rule for rule in rulebase.rules if rule.locked]
            subjects = [f"rule {rule.name}" for rule in locked_rules]
            subjects += [f"attribute {s.attribute}" for r in locked_rules for s in r.leaf_selectors]
            yield {**build_record(rulebase), **dict.fromkeys(subjects, "written")}


def list_rule_text_hashes(rulebase: RuleBase) -> set[str]:
    """Return every hash that a release may have stored in `Source.rules` for `rulebase`."""
    old_text = re.sub(r"^format \d+\n+", "", format_rulebase(rulebase), flags=re.MULTILINE)
    return {hash_rule_text(rulebase), hashlib.sha256(old_text.encode()).hexdigest()}
