"""Decoding of text files, which may be compressed with gzip."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TextIO, cast

from rulekb.errors import RulekbError
from rulekb.io.tables.sources import TableFile
from rulekb.limits import MAX_LINE_CHARACTERS

# A table has too few words to tell other 8-bit encodings from Windows-1252, so users name those.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_BYTES = 2**24  # The first non-ASCII character may be far into the file.
_ENCODING_ADVICE = "save it as UTF-8, or name its encoding with `encoding`"


class TextFile:
    """A text file that can be opened repeatedly. chardet finds its encoding unless one is named."""

    def __init__(self, file: TableFile, encoding_advice: str = _ENCODING_ADVICE) -> None:
        self.file, self._advice = file, encoding_advice
        self.encoding = file.encoding or self._detect_encoding()
        note = "Read as Windows-1252. If letters look wrong, name the encoding with `encoding`."
        self.notes = (note,) if self.encoding == "cp1252" and not file.encoding else ()

    @contextmanager
    def open(self) -> Iterator[tuple[TextIO, Callable[[], float]]]:
        """Yield the stream, without newline translation, and a function for the fraction read."""
        with (
            self._open_binary() as (binary, get_fraction_read),
            io.TextIOWrapper(binary, self.encoding, newline="") as stream,
        ):
            try:
                yield stream, get_fraction_read
            except UnicodeError:
                raise RulekbError(
                    f"is not {self.encoding.upper()} text throughout; {self._advice}", self.file
                ) from None

    def iter_lines(self, stream: TextIO) -> Iterator[str]:
        """Yield the lines of `stream`, and raise at one longer than `MAX_LINE_CHARACTERS`."""
        while line := stream.readline(MAX_LINE_CHARACTERS + 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise RulekbError(
                    f"has a line longer than the limit of {MAX_LINE_CHARACTERS:,} characters",
                    self.file,
                )
            yield line

    def _detect_encoding(self) -> str:
        import chardet

        with self._open_binary() as (binary, _):
            encoding = chardet.detect(
                binary.read(_SAMPLE_BYTES),
                max_bytes=_SAMPLE_BYTES,
                include_encodings=_ENCODINGS,
                no_match_encoding=None,
                compat_names=False,
            )["encoding"]
        if encoding is None:
            raise RulekbError(f"is not text in a known encoding; {self._advice}", self.file)
        return "utf-8" if encoding == "ascii" else encoding  # UTF-8 may follow an ASCII sample.

    @contextmanager
    def _open_binary(self) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
        with open(self.file, "rb") as raw:
            size = os.fstat(raw.fileno()).st_size or 1
            compressed = str(self.file).lower().endswith(".gz")
            binary = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if compressed else raw
            try:
                yield binary, lambda: raw.tell() / size
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise RulekbError("is a damaged or truncated gzip file", self.file) from None
