"""Atomic replacement of a file through a temporary file in the same directory."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rulekb.errors import RulekbError
from rulekb.files.paths import PathLike


@contextmanager
def atomic_replace(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block ends without an exception.

    The temporary name ends in `.partial`, so a writer cannot infer the format from it. Missing
    parent directories are created, links are followed, and a replaced file keeps its permissions.
    If `path` is a pipe or a device, it is yielded itself.
    """
    with translate_write_errors(path):
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = make_temporary_path(target)
        try:
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    """Re-raise an `OSError` from the block as a `RulekbError` about writing `path`."""
    try:
        yield
    except OSError as error:
        raise RulekbError(
            f"cannot be written: {error.strerror or error}", os.fspath(path)
        ) from error


def make_temporary_path(target: Path) -> Path:
    """Return a unique hidden path in the directory of `target`, with the process ID in its name.

    The name of `target` is truncated, so that the result stays within file system limits.
    """
    return target.with_name(
        f".{target.name[:20]}.{int.from_bytes(os.urandom(6))}.{os.getpid()}.partial"
    )


def remove_stale_temporary_files(directory: Path) -> None:
    """Delete the temporary files in `directory` whose process no longer exists."""
    if os.name != "posix":  # Only on POSIX does signal 0 test a process without affecting it.
        return
    for temporary_path in directory.glob(".*.[0-9]*.[0-9]*.partial"):
        with suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(temporary_path.suffixes[-2][1:]), 0)
            except ProcessLookupError:
                temporary_path.unlink()
