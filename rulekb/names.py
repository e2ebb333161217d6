"""Lookup of names with spelling suggestions, and formatting of names and counts for messages."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from itertools import islice

from rulekb.errors import RulekbError

# difflib takes quadratic time in the length of a name. These bounds keep an error report fast.
_MAX_COMPARED_CHARACTERS = 60
_MAX_COMPARED_NAMES = 300


def find_closest_name(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the candidate most similar to `name`, ignoring case.

    Returns None if no similarity, on a scale of 0 to 1, reaches `cutoff`. Of many `candidates`,
    only the alphabetical neighbours of `name` are compared.
    """
    by_key = {
        candidate.casefold()[:_MAX_COMPARED_CHARACTERS]: candidate for candidate in candidates
    }
    key = name.casefold()[:_MAX_COMPARED_CHARACTERS]
    keys = list(by_key)
    if len(keys) > _MAX_COMPARED_NAMES:
        keys.sort()
        start = max(0, bisect_right(keys, key) - _MAX_COMPARED_NAMES // 2)
        keys = keys[start : start + _MAX_COMPARED_NAMES]
    matches = get_close_matches(key, keys, 1, cutoff)
    return by_key[matches[0]] if matches else None


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return `; the nearest is 'x'` for an unknown `name`, or "" without `candidates`."""
    closest = find_closest_name(name, candidates, cutoff=0)
    return "" if closest is None else f"; the nearest is {closest!r}"


def resolve_name(kind: str, name: str, candidates: Collection[str]) -> str:
    """Return the candidate that equals `name`, or else the only one that does ignoring case.

    Raises `RulekbError` otherwise. `kind` is the noun for its message, such as `class`.
    """
    if name in candidates:
        return name
    matches = [candidate for candidate in candidates if candidate.casefold() == name.casefold()]
    if len(matches) != 1:
        raise RulekbError(f"there is no {kind} {name!r}{format_suggestion(name, candidates)}")
    return matches[0]


def join_alternatives(names: Iterable[str], max_count: int = 8) -> str:
    """Format `names` as `a, b or c`, with an ellipsis after the first `max_count`."""
    head = list(islice(names, max_count + 1))
    if len(head) > max_count:
        return ", ".join(head[:max_count]) + ", ..."
    return join_with_conjunction(head, "or")


def join_names(names: Iterable[str], max_count: int = 8) -> str:
    """Format `names` as `a, b and c`, or as `a, b and 7 more` beyond `max_count` items."""
    names = list(names)
    if len(names) > max_count:
        names[max_count - 1 :] = [f"{len(names) - max_count + 1:,} more"]
    return join_with_conjunction(names, "and")


def join_with_conjunction(items: Sequence[str], conjunction: str) -> str:
    """Join `items` with commas, and with `conjunction` before the last."""
    return f" {conjunction} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """Format `count` with its `noun`, as in `1 rule` or `1,200 rules`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
