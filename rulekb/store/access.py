"""Loading and saving of rule bases, in both databases and rule files."""

import getpass
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from rulekb.errors import RulekbError
from rulekb.files import PathLike, atomic_write, is_missing_or_empty, require_writable
from rulekb.language import RulesError, format_rulebase, parse, read_rules
from rulekb.model import RuleBase
from rulekb.store.database import (
    is_database,
    is_knowledge_base,
    open_for_reading,
    read_authorship_records,
    read_revisions,
    read_rulebase,
    require_knowledge_base,
)
from rulekb.store.revision import Revision, Source
from rulekb.store.upgrade import rebuild_authorship_records

_FOREIGN_SUFFIXES = {".json", ".sql", ".onnx", ".pmml", ".xml", ".csv", ".txt", ".pkl", ".joblib"}


class ConcurrentModificationError(RulekbError):
    """The file has changed since the caller loaded it."""


def load_rulebase(path: PathLike, revision: int | None = None) -> RuleBase:
    """Load the rule file or knowledge base at `path`. `revision` defaults to the latest."""
    if revision is None and not is_database(path):
        return read_rules(path)
    with open_for_reading(path) as connection:
        return read_rulebase(connection, path, revision)


def list_revisions(path: PathLike) -> list[Revision]:
    """Return the revisions of the knowledge base at `path`, oldest first."""
    with open_for_reading(path) as connection:
        return read_revisions(connection, path)


def iter_authorship_records(
    path: PathLike, build_record: Callable[[RuleBase], Mapping[str, str]]
) -> Iterator[Mapping[str, str]]:
    """Yield the authorship record of each learned revision at `path`, newest first.

    `build_record` computes the record of a rule base, for revisions that did not store one.
    """
    with open_for_reading(path) as connection:
        records = read_authorship_records(connection, path)
        revisions = read_revisions(connection, path)
    yield from records
    yield from rebuild_authorship_records(revisions, partial(load_rulebase, path), build_record)


def find_last_source(path: PathLike | None) -> Source | None:
    """Return the most recent training data that the file at `path` records, if there is any."""
    if not path or not is_database(path) or is_missing_or_empty(path):
        return None
    return next((r.source for r in reversed(list_revisions(path)) if r.source), None)


def load_existing(path: PathLike) -> RuleBase | None:
    """Return the rule base that saving to `path` would supersede, or None for a new file.

    Raises `RulekbError` if saving to `path` would fail.
    """
    require_writable(path)
    _require_storage_suffix(path)
    if is_missing_or_empty(path):
        return None
    if not is_rule_file(path):
        require_knowledge_base(path)
        if not os.access(path, os.W_OK):
            raise RulekbError("cannot be written: it is read-only", path)
    return load_rulebase(path)


def _require_storage_suffix(path: PathLike) -> None:
    """Raise if a new knowledge base at `path` would have the suffix of another file format."""
    if Path(path).suffix.lower() in _FOREIGN_SUFFIXES and is_missing_or_empty(path):
        message = "rules are saved as .db or .rules; 'rulekb export' writes JSON, SQL and ONNX"
        raise RulekbError(message, path)


def is_rule_file(path: PathLike) -> bool:
    """Return whether `save_rulebase` writes text to `path`, rather than a database."""
    return Path(path).suffix.lower() == ".rules" and not is_database(path)


def save_rulebase(
    path: PathLike,
    rulebase: RuleBase,
    message: str,
    *,
    source: Source | None = None,
    expected: RuleBase | None = None,
    validated: bool = False,
    force: bool = False,
    learned: Mapping[str, str] | None = None,
) -> int | None:
    """Append a revision and return its number, or rewrite a `.rules` file and return None.

    A revision stores `message`, `source` and the authorship record `learned`. If the file
    holds a rule base other than `expected`, raises `ConcurrentModificationError`. `rulebase`
    is validated by printing and parsing it, unless it is `validated` already, as a parsed or
    loaded one is. With `force`, a new database replaces a file that is not a knowledge base.
    """
    if not validated:
        try:
            rulebase = parse(format_rulebase(rulebase))
        except RulesError as error:
            problem = f"not saved, as the rules are invalid: {error.cause}"
            raise RulekbError(problem, path) from error

    def require_unchanged(connection: Connection | None) -> None:
        if expected is not None and not _contains_rulebase(path, connection, expected):
            raise ConcurrentModificationError("has changed on disk since it was opened", path)

    if is_rule_file(path):
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(format_rulebase(rulebase).encode())
            if not is_missing_or_empty(path):
                require_unchanged(None)
        return None
    require_writable(path)
    _require_storage_suffix(path)
    if not is_missing_or_empty(path):
        if force and Path(path).is_file() and not is_knowledge_base(path):
            Path(path).unlink()
        else:
            require_knowledge_base(path)
    from rulekb.store.transaction import append_revision  # sqlite-utils is slow to import.

    author = get_author()
    return append_revision(path, rulebase, message, source, author, learned, require_unchanged)


def get_author() -> str:
    """Return the author of the revisions that this process saves."""
    try:
        return os.environ.get("RULEKB_AUTHOR") or getpass.getuser()
    except (OSError, KeyError):  # The user ID of a container may have no name.
        return "unknown"


def _contains_rulebase(path: PathLike, connection: Connection | None, rulebase: RuleBase) -> bool:
    try:
        stored = read_rules(path) if connection is None else read_rulebase(connection, path)
    except RulesError:
        return False
    return format_rulebase(stored) == format_rulebase(rulebase)
