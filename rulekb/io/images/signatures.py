"""Identifying the format of an image file from its first bytes."""

import os
import re
from contextlib import suppress

from rulekb.files import PathLike

HEADER_BYTES = 32
_SIGNATURES = {
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "WebP": rb"RIFF....WEBP",
    "BMP": rb"BM.{13}\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PNM": rb"P[1-6fF]\s+(#|\d+\s+\d+\s)",
}


def match_signature(header: bytes) -> str | None:
    """Return the name of the format whose files start like `header`, if it is supported."""
    return next(
        (name for name, magic in _SIGNATURES.items() if re.match(magic, header, re.S)), None
    )


def detect_format(path: PathLike) -> str | None:
    """Return the format of the file `path`, or None if it is unsupported or unreadable."""
    if os.path.isfile(path):  # Reading from a pipe would consume its data.
        with suppress(OSError), open(path, "rb") as file:
            return match_signature(file.read(HEADER_BYTES))
    return None
