"""Read-only queries on file paths."""

import hashlib
import os
import re
import stat
from pathlib import Path

PathLike = str | os.PathLike[str]


def build_sqlite_uri(path: PathLike, mode: str) -> str:
    """Return the URI that opens the database at `path` in `mode`, such as `ro`."""
    # SQLite expects the server of a Windows share in the URI's path, not as its host.
    uri = re.sub("^file://(?=[^/])", "file:////", Path(path).resolve().as_uri())
    return f"{uri}?mode={mode}"


def is_missing_or_empty(path: PathLike) -> bool:
    return not os.path.exists(path) or (os.path.isfile(path) and not os.path.getsize(path))


def is_read_only(path: PathLike) -> bool:
    """Test the mode bits of `path`, which neither a rename nor the superuser would respect."""
    return not os.stat(path).st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)


def get_file_identity(path: PathLike) -> tuple[int, int] | None:
    """Return the device and inode, which all links to a file share, or None if it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def get_stat_signature(path: PathLike) -> str:
    """Return the file's size and timestamps, for change detection, or "" if it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def compute_file_digest(path: PathLike) -> str:
    """Return the SHA-256 of the file's contents in hexadecimal."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
