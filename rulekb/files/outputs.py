"""Validated output paths, which protect inputs and users' files from being overwritten."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from rulekb.errors import RulekbError
from rulekb.files.atomic import atomic_replace, translate_write_errors
from rulekb.files.manifest import Manifest
from rulekb.files.paths import (
    PathLike,
    compute_file_digest,
    get_file_identity,
    get_stat_signature,
    is_read_only,
)


class OutputFile(os.PathLike[str]):
    """A path that may be written. The constructor validates it, so errors come before any work.

    `path` must not be one of `inputs`. Unless `force` is set, an existing file must be empty
    or an unmodified output of rulekb.
    """

    def __init__(self, path: PathLike, inputs: Iterable[object] = (), force: bool = False) -> None:
        self._path, self._force = os.fspath(path), force
        require_distinct_from_inputs(path, inputs)
        require_writable(path)
        self._validated_signature = ""
        self.require_replaceable()

    def __fspath__(self) -> str:
        return self._path

    __str__ = __fspath__

    def require_replaceable(self) -> None:
        """Raise if the file must not be replaced. It is hashed again only if it has changed."""
        signature, target = get_stat_signature(self), Path(self).resolve()
        if not self._force and signature != self._validated_signature and target.is_file():
            with translate_write_errors(self), closing(Manifest(target.parent)) as manifest:
                manifest.require_replaceable(target, self._path)
        self._validated_signature = signature

    def register_contents(self, temporary_path: Path) -> None:
        """Record in the manifest that the file will have the contents of `temporary_path`."""
        # If another user owns the manifest, the file is still written but stays untracked.
        with suppress(RulekbError, OSError), closing(Manifest(temporary_path.parent)) as manifest:
            if self._force:
                manifest.discard_if_damaged()
            name = Path(self).resolve().name
            manifest.register_digests({name: compute_file_digest(temporary_path)})


class EditedFile(OutputFile):
    """A user's own file that rulekb modifies at their request."""

    def require_replaceable(self) -> None:
        if not self._force and Path(self).is_file() and is_read_only(self):
            raise RulekbError("cannot be written: it is read-only", self._path)

    def register_contents(self, temporary_path: Path) -> None:
        """Leave the file untracked, so that no later output replaces it."""


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Like `atomic_replace`, but validate `path` as an `OutputFile` and track the result."""
    output = path if isinstance(path, OutputFile) else OutputFile(path)
    with atomic_replace(os.fspath(output)) as temporary_path:
        yield temporary_path
        if temporary_path != Path(output):  # They are equal for a pipe or a device.
            output.require_replaceable()
            output.register_contents(temporary_path)


def require_writable(path: PathLike) -> None:
    """Raise unless a file can be created at `path`, along with any missing directories."""
    with translate_write_errors(path), suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            raise RulekbError("is a directory, but the output must be a file", path)
        if not stat.S_ISREG(mode):
            return
    directory = next(filter(os.path.exists, Path(path).resolve().parents), "")
    if not os.access(directory, os.W_OK):
        raise RulekbError("cannot be written: its directory is read-only", path)


def require_distinct_from_inputs(output: PathLike, inputs: Iterable[object]) -> None:
    """Raise if `output` is the same file as any of `inputs`. Non-path inputs are ignored."""
    identity = get_file_identity(output)
    paths = (path for path in inputs if isinstance(path, str | os.PathLike))
    if identity and any(get_file_identity(path) == identity for path in paths):
        raise RulekbError("is also an input, and would be replaced; choose another output", output)
