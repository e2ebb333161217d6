"""The paths and options with which the user opens a workspace."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rulekb.files import PathLike
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.io.tables.sources import is_table
from rulekb.model import Match
from rulekb.prediction.inputs import is_image_path


@dataclass(frozen=True)
class InputOptions:
    """The `paths` of the images or tables. The other fields are the options of `rulekb tui`."""

    paths: tuple[PathLike, ...] = ()
    masks: PathLike | None = None
    classes: PathLike | None = None
    zero: Literal["unlabelled", "background"] | None = None
    target: str | None = None
    match: Match | None = None
    closed_set: bool = False
    reading: Reading = DEFAULT_READ_OPTIONS


def is_rules_path(path: PathLike) -> bool:
    """Return whether `path` names rules, not data. A `.db` file never counts as a SQLite table."""
    return Path(path).suffix.lower() == ".db" or not (is_image_path(path) or is_table(path))
