"""Construction of SQL expressions that are the same in every dialect."""

from collections.abc import Iterable, Sequence

from rulekb.errors import RulekbError

TRUE, FALSE = "1 = 1", "1 = 0"  # SQLite would take the keyword TRUE for a column of that name.

MAX_FLAT_TERMS = 50
"""Longer lists are nested, because databases limit expression depth and argument count."""


def quote_identifier(name: str) -> str:
    if "\0" in name:
        raise RulekbError(f"SQL has no way to write the name {name!r}")
    return '"' + name.replace('"', '""') + '"'


def build_and(terms: Iterable[str]) -> str:
    terms = [term for term in terms if term != TRUE]
    return FALSE if FALSE in terms else _join_terms(terms, " AND ", TRUE)


def build_or(terms: Iterable[str]) -> str:
    terms = [term for term in terms if term != FALSE]
    return TRUE if TRUE in terms else _join_terms(terms, " OR ", FALSE)


def build_sum(terms: Iterable[str]) -> str:
    return _join_terms(list(terms), "\n    + ", "0")


def build_case(branches: Iterable[tuple[str, object]], default: object = "NULL") -> str:
    """Build a CASE from `branches` of (condition, value), omitting those that are `FALSE`."""
    clauses = [
        f"WHEN {condition} THEN {value}" for condition, value in branches if condition != FALSE
    ]
    separator = " " if len(clauses) < 3 else "\n    "
    return f"CASE {separator.join(clauses)} ELSE {default} END" if clauses else str(default)


def build_count(conditions: Iterable[str]) -> str:
    """Build the number of `conditions` that are true."""
    return build_sum(build_case([(condition, 1)], 0) for condition in conditions)


def build_not_false(condition: str) -> str:
    """Build a condition that is true where `condition` is true or NULL."""
    return condition if condition in (TRUE, FALSE) else f"coalesce({condition}, {TRUE})"


def split_terms(terms: Sequence[str]) -> list[Sequence[str]]:
    """Split `terms` into consecutive chunks of at most `MAX_FLAT_TERMS`."""
    return [terms[start : start + MAX_FLAT_TERMS] for start in range(0, len(terms), MAX_FLAT_TERMS)]


def _join_terms(terms: Sequence[str], operator: str, identity: str) -> str:
    while len(terms) > MAX_FLAT_TERMS:
        terms = [f"({operator.join(chunk)})" for chunk in split_terms(terms)]
    if len(terms) > 1:
        return f"({operator.join(terms)})"
    return terms[0] if terms else identity
