"""The record of which files in a directory rulekb wrote."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rulekb.errors import RulekbError
from rulekb.files.paths import PathLike, compute_file_digest, is_missing_or_empty, is_read_only


class DamagedManifestError(RulekbError):
    """A manifest whose content cannot be read."""


class Manifest:
    """The digests of the files that rulekb wrote in `directory`, stored in a hidden file there.

    A digest is registered before its file appears, so a killed process leaves no untracked output.
    The manifest is an SQLite database, so that concurrent runs can share a directory. It is created
    on the first write.
    """

    SCHEMA = """
    pragma synchronous = off;
    create table if not exists files (name text, digest text, primary key (name, digest));
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / ".rulekb-ledger"
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def discard_if_damaged(self) -> None:
        """Delete a damaged manifest, so that the next write creates a new one."""
        try:
            self._check_integrity()
        except DamagedManifestError:
            self.close()
            self._connection = None
            self.path.unlink(missing_ok=True)

    def get_digests(self, path: Path) -> list[str]:
        """Return the digest of every version that was written under the name of `path`."""
        rows = self._fetch_rows("select digest from files where name = ?", ascii(path.name))
        return [digest for (digest,) in rows]

    def is_unmodified_output(self, path: Path) -> bool:
        """Return whether `path` is identical to a version that was written under its name."""
        digests = self.get_digests(path)
        return bool(digests) and path.is_file() and compute_file_digest(path) in digests

    def require_replaceable(self, path: Path, name: PathLike | None = None) -> None:
        """Raise if replacing `path` could lose a user's work. The error shows it as `name`."""
        if is_missing_or_empty(path):
            return
        if not self.get_digests(path):
            reason = "rulekb did not write it"
        elif not self.is_unmodified_output(path):
            reason = "it has been edited since rulekb wrote it"
        elif is_read_only(path):
            reason = "it is read-only"
        else:
            return
        advice = "choose another output, or give `force=True`"
        raise RulekbError(f"would be replaced, but {reason}; {advice}", name or path)

    def register_digests(self, digests: Mapping[str, str]) -> None:
        """Record files that are about to be written. `digests` maps file names to digests."""
        with self.transaction() as connection:
            rows = [(ascii(name), digest) for name, digest in digests.items()]
            connection.executemany("insert or ignore into files values (?, ?)", rows)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock for the block. A nested transaction joins the outer one."""
        with self._lock_connection() as connection:
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("begin immediate")
                yield connection

    def _check_integrity(self) -> None:
        if self._fetch_rows("pragma quick_check") not in ([], [("ok",)]):
            raise self._build_damage_error("is damaged")

    def _build_damage_error(self, cause: str) -> DamagedManifestError:
        advice = "`force=True` replaces it and any existing outputs"
        return DamagedManifestError(f"{cause}; {advice}", self.path)

    def _fetch_rows(self, query: str, *parameters: str) -> Sequence[Any]:
        if not self._connection and not self.path.exists():
            return []
        with self._lock_connection() as connection:
            return connection.execute(query, parameters).fetchall()

    @contextmanager
    def _lock_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection, opened on first use, to one thread at a time."""
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = sqlite3.connect(
                        self.path, timeout=60, check_same_thread=False
                    )
                    self._connection.executescript(self.SCHEMA)
                yield self._connection
            except sqlite3.Error as error:
                if type(error) is sqlite3.DatabaseError:  # Its subclasses do not mean corruption.
                    raise self._build_damage_error(f"is damaged ({error})") from error
                raise RulekbError(f"cannot be used: {error}", self.path) from error
