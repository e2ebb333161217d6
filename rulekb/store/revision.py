"""The metadata of a revision. The field names are keys in the database and in `log --json`."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from rulekb.files import PathLike, compute_file_digest
from rulekb.language import format_rulebase
from rulekb.model import RuleBase


@dataclass(frozen=True)
class Source:
    """The path and hash of a revision's training data. The data itself is never stored.

    `options` holds the keyword arguments of the fit. For a refit, `rules` is the
    `hash_rule_text` of the rule base that it started from.
    """

    path: str
    sha256: str
    options: dict[str, Any] = field(default_factory=dict)
    rules: str | None = None

    @classmethod
    def from_path(cls, path: PathLike, files: Iterable[PathLike] = (), **options: Any) -> "Source":
        """Hash the data at `path`, and record those `options` that are not None.

        If `path` is a directory or has sidecar files, `files` lists all files that were read.
        """
        digest = hashlib.sha256()
        for file in sorted(os.fspath(file) for file in files) or [os.fspath(path)]:
            if os.path.isfile(file):
                digest.update(bytes.fromhex(compute_file_digest(file)))
        json_options = {
            name: os.path.abspath(value) if isinstance(value, os.PathLike) else value
            for name, value in options.items()
            if value is not None
        }
        return cls(os.path.abspath(path), digest.hexdigest(), json_options)


@dataclass(frozen=True)
class Revision:
    """One saved state of a knowledge base, with its counts of `rules` and `conditions`.

    `number` counts from 1.
    """

    number: int
    created: datetime
    message: str
    rules: int
    conditions: int
    source: Source | None
    author: str | None = None


def hash_rule_text(rulebase: RuleBase) -> str:
    """Return the SHA-256 hash of the rule file of `rulebase`, for `Source.rules`."""
    return hashlib.sha256(format_rulebase(rulebase).encode()).hexdigest()
