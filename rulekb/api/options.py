"""The keywords of `KnowledgeBase`'s methods, grouped as they are passed to its backend."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rulekb.files import OutputFile, PathLike
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.model import Match
from rulekb.model.training import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class PredictionOptions:
    """How to label an input. `page`, `reading`, `tile` and `threads` apply to images."""

    match: Match | None = None
    closed_set: bool = False
    page: int | None = None
    reading: Reading = DEFAULT_READ_OPTIONS
    tile: int | None = None
    threads: int | None = None
    progress: ProgressCallback = ignore_progress


class RegionOptions(NamedTuple):
    """The keywords of `KnowledgeBase.regions` that select and format the regions."""

    class_name: str | None
    min_pixels: int
    top: int | None
    max_listed: int | None
    pixel_coordinates: bool


class OverwritePolicy(NamedTuple):
    """An output never replaces `rules_path`, and replaces a user's file only with `force`."""

    rules_path: PathLike | None
    force: bool

    def prepare_output(self, path: PathLike, inputs: Iterable[object]) -> OutputFile:
        """Return `path` as an output. Raises if it is one of `inputs` or may not be replaced."""
        return OutputFile(path, [self.rules_path, *inputs], self.force)


def list_sources(source: Any) -> list[Any]:
    """Return the items of a list, tuple or iterator, or else a list with `source` alone."""
    return list(source) if isinstance(source, list | tuple | Iterator) else [source]
