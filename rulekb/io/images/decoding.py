"""Guards that turn a damaged or oversized input file into a `RulekbError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.files import PathLike


def check_decoded_size(byte_count: int, description: str, file: PathLike) -> None:
    """Raise if a block of `byte_count` bytes that must be decoded at once exceeds the limit.

    `description` names the block in the message, such as `tiles of 256×256 pixels`.
    """
    if byte_count > limits.MAX_DECODED_BYTES:
        raise RulekbError(
            f"declares {description}, or {byte_count / 2**30:,.1f} GiB to decode at once; "
            f"the limit is {limits.MAX_DECODED_BYTES / 2**30:g} GiB. "
            "Save a larger image as a tiled TIFF",
            str(file),
        )


@contextmanager
def translate_decode_errors(file: PathLike) -> Iterator[None]:
    """Report any exception in the block as a `RulekbError` about `file`.

    Decoders raise exceptions of every type on damaged files, so no narrower set can be caught.
    """
    try:
        yield
    except RulekbError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise RulekbError(f"cannot be read: {error.strerror}", str(file)) from error
        raise RulekbError(
            f"is truncated, damaged or in an unsupported format ({error or type(error).__name__})",
            str(file),
        ) from error
