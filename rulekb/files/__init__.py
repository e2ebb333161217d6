"""Safe file output: writes are atomic, and replace only unmodified files that rulekb wrote."""

from rulekb.files.atomic import (
    atomic_replace,
    make_temporary_path,
    remove_stale_temporary_files,
    translate_write_errors,
)
from rulekb.files.manifest import Manifest
from rulekb.files.outputs import (
    EditedFile,
    OutputFile,
    atomic_write,
    require_distinct_from_inputs,
    require_writable,
)
from rulekb.files.paths import (
    PathLike,
    build_sqlite_uri,
    compute_file_digest,
    get_file_identity,
    get_stat_signature,
    is_missing_or_empty,
)

__all__ = [
    "EditedFile",
    "Manifest",
    "OutputFile",
    "PathLike",
    "atomic_replace",
    "atomic_write",
    "build_sqlite_uri",
    "compute_file_digest",
    "get_file_identity",
    "get_stat_signature",
    "is_missing_or_empty",
    "make_temporary_path",
    "remove_stale_temporary_files",
    "require_distinct_from_inputs",
    "require_writable",
    "translate_write_errors",
]
