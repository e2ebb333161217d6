"""The exceptions and the warning that report problems in a user's input.

Messages and notes name an option as a keyword in backticks, alone or with a value in Python syntax:
`closed_set`, `match="strict"`, `range=(0, 4095)`. The command line prints these as its flags.
"""

import re
from os import PathLike

# The first two alternatives consume the user's own text, in which backticks mark no keyword: a
# source line that is shown after a bar, and a quoted string.
_KEYWORD = re.compile(
    r"""^ *\d* \|.*|(?<!\w)'[^'\n]*'|`(?P<name>[a-z_]+)(?:=(?P<value>[^`\n]+))?`""", re.MULTILINE
)


class RulekbError(Exception):
    """Invalid input. `str()` formats it as `file:place: cause`.

    `cause` is the message, `file` is the path of the input, and `place` is the location
    within it, such as `12:5` or `row 3`.
    """

    def __init__(
        self, cause: str, file: str | PathLike[str] | None = None, place: str | None = None
    ) -> None:
        super().__init__(cause, file, place)
        self.cause = cause
        self.file = file
        self.place = place

    def __str__(self) -> str:
        location = ":".join(str(field) for field in (self.file, self.place) if field is not None)
        return f"{location}: {self.cause}" if location else self.cause


class OptionError(RulekbError):
    """An invalid option, or options that cannot be combined."""


class RulekbWarning(UserWarning):
    """A problem that is reported to the user but does not stop the operation."""


def convert_keywords_to_flags(message: str) -> str:
    """Rewrite the keywords in `message` as command-line flags, such as `--range 0,4095`."""
    return _KEYWORD.sub(_format_flag, message)


def _format_flag(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    value = re.sub(r""",\)$|["'() ]|^True$""", "", match["value"] or "")
    return f"--{match['name'].replace('_', '-')} {value}".rstrip()
