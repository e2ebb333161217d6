"""The description of a feature as a list of clauses, which becomes text only at the end."""

from collections.abc import Mapping
from string import Formatter
from typing import NamedTuple


class Clause(NamedTuple):
    """One of the comma-separated parts of a description.

    `is_smoothing` marks a clause that says how the feature is averaged or pooled.
    """

    text: str
    article: str = ""
    is_smoothing: bool = False

    def __str__(self) -> str:
        return f"{self.article} {self.text}" if self.article else self.text


TemplateFields = Mapping[str, float | str | list[Clause]]


def concatenate_clauses(*fragments: str | list[Clause]) -> list[Clause]:
    """Join `fragments`, so that the first clause of each continues the previous clause."""
    clauses: list[Clause] = []
    for fragment in filter(None, fragments):
        head, *tail = [Clause(fragment)] if isinstance(fragment, str) else fragment
        if clauses:
            previous = clauses.pop()
            head = previous._replace(text=f"{previous.text}{head}")
        clauses += [head, *tail]
    return clauses


def fill_template(template: str, fields: TemplateFields) -> list[Clause]:
    """Format `template` as `str.format` does, but keep the clauses of `fields` separate."""
    fragments: list[str | list[Clause]] = []
    for literal, name, format_spec, _ in Formatter().parse(template):
        value = fields[name] if name else ""
        fragments += [
            literal,
            value if isinstance(value, list) else format(value, format_spec or ""),
        ]
    return concatenate_clauses(*fragments)


def format_clauses(clauses: list[Clause]) -> str:
    return ", ".join(map(str, clauses))
