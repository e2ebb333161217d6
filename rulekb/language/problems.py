"""Errors and warnings about a rule file, each with a location and a suggested fix."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal
from unicodedata import combining, east_asian_width

from rulekb.errors import RulekbError
from rulekb.escaping import escape_control_characters
from rulekb.files import PathLike
from rulekb.limits import MAX_ERRORS

Severity = Literal["error", "warning"]
TextSpan = tuple[int, int]
"""The start and end of a piece of text, as character offsets."""

_CONTEXT_LENGTH = 60  # Characters that are shown on each side of a problem in a long line.
_MAX_MESSAGE_LENGTH = 1000  # A message may quote a name of any length.


@dataclass(frozen=True, slots=True)
class Problem:
    """A problem with `length` characters at `line` and `column`, which count from 1.

    `source` is the text of the line. `replacement`, if given, is text that fixes the problem
    when it replaces those characters. The field names are the keys of `check --json`.
    """

    severity: Severity
    message: str
    fix: str
    line: int
    column: int
    length: int
    source: str
    replacement: str | None = None

    def format_excerpt(self) -> str:
        """Return the source line, a line of carets under the problem, and the fix."""
        start = self.column - 1
        prefix = self.source[max(0, start - _CONTEXT_LENGTH) : start]
        marked_text = self.source[start : start + min(self.length, _CONTEXT_LENGTH)]
        line = prefix + self.source[start : start + len(marked_text) + _CONTEXT_LENGTH]
        carets = " " * _measure_width(prefix) + "^" * max(1, _measure_width(marked_text))
        margin = " " * len(str(self.line))
        return (
            f"  {self.line} | {_escape_line(line)}\n  {margin} | {carets}\n  {margin} = {self.fix}"
        )

    def render(self, file: PathLike | None) -> str:
        """Return the complete diagnostic, which begins with `file:line:column:`."""
        location = f"{file}:{self.line}:{self.column}"
        return f"{location}: {self.severity}: {self.message}\n{self.format_excerpt()}"


class RulesError(RulekbError):
    """Invalid rule text. `problems` holds all errors, and the message shows the first."""

    def __init__(self, problems: Sequence[Problem], file: PathLike | None = None) -> None:
        first = problems[0]
        message = f"{first.message}\n{first.format_excerpt()}"
        if file and len(problems) > 1:
            message += f"\nand {len(problems) - 1:,} more; 'rulekb check' lists all"
        super().__init__(message, file, f"{first.line}:{first.column}")
        self.problems = tuple(problems)
        self.args = (self.problems, file)  # Unpickling passes these to the constructor.


class ParseAborted(Exception):
    """Parsing cannot continue. The reason is already in the report."""


class Report:
    """Collects the problems of one text.

    `text` has no byte-order mark, and only `\\n` line endings. All spans refer to it.
    """

    def __init__(self, text: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.problems: list[Problem] = []
        self.error_count = 0

    @property
    def sorted_problems(self) -> list[Problem]:
        return sorted(self.problems, key=lambda problem: (problem.line, problem.column))

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.lines[:-1]), initial=0))

    def get_line_number(self, offset: int) -> int:
        """Return the number, counted from 1, of the line that contains `offset`."""
        return bisect_right(self.line_starts, offset)

    def add_error(
        self, span: TextSpan, message: str, fix: str, replacement: str | None = None
    ) -> None:
        """Record an error. Raises `ParseAborted` after `MAX_ERRORS` errors."""
        self.error_count += 1
        if self.error_count > MAX_ERRORS:
            message = f"more than {MAX_ERRORS:,} errors; the rest was not read"
            self._add_problem("error", span, message, "fix the errors above first", None)
            raise ParseAborted
        self._add_problem("error", span, message, fix, replacement)

    def add_warning(
        self, span: TextSpan, message: str, fix: str, replacement: str | None = None
    ) -> None:
        self._add_problem("warning", span, message, fix, replacement)

    def _add_problem(
        self, severity: Severity, span: TextSpan, message: str, fix: str, replacement: str | None
    ) -> None:
        start, end = span
        line = self.get_line_number(start)
        column, source = start - self.line_starts[line - 1], self.lines[line - 1]
        length = min(end - start, len(source) - column)
        if length != end - start:  # A problem covers one line, so this would replace too little.
            replacement = None
        message, fix = _truncate_message(message), _truncate_message(fix)
        self.problems.append(
            Problem(severity, message, fix, line, column + 1, length, source, replacement)
        )


def _truncate_message(text: str) -> str:
    return text if len(text) <= _MAX_MESSAGE_LENGTH else f"{text[:_MAX_MESSAGE_LENGTH]}..."


def _escape_line(text: str) -> str:
    return escape_control_characters(text).replace("\t", "    ")


def _measure_width(text: str) -> int:
    """Return the number of terminal cells that the escaped `text` occupies."""
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in _escape_line(text))
