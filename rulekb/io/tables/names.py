"""Tolerant matching of column and category names against declared names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache

from rulekb.names import join_names

MISSING_MARKERS = ("", "?")
"""The cells that mean a missing value in a column of any type."""

_NUMERAL = re.compile(r"[+-]?\d{1,40}([.,]\d{1,40})?")
_FALSE_SYNONYMS = ("false", "no", "n", "f", "0")
_TRUE_SYNONYMS = ("true", "yes", "y", "t", "1")


def strip_name(text: str) -> str:
    """Strip white space and invisible characters from `text`, and compose its accents (NFC)."""
    return unicodedata.normalize("NFC", text).strip().strip("\0\ufeff\u200b").strip()


def fold_name(text: str) -> str:
    """Return a key for `text` that ignores case, spacing and character width."""
    return " ".join(unicodedata.normalize("NFKC", strip_name(text)).casefold().split())


@lru_cache(maxsize=2**16)
def canonicalize_name(text: str) -> str:
    """Like `fold_name`, but also ignore quotes, a final full stop and `_` for a space.

    A numeral becomes the text of its integer ratio, so `1.0` and `1` have the same key.
    """
    text = fold_name(text).strip("'\"").removesuffix(".")
    if _NUMERAL.fullmatch(text):
        return str(Decimal(text.replace(",", ".")).as_integer_ratio())
    return text.replace("_", " ")


_KEY_FUNCTIONS: tuple[Callable[[str], str], ...] = (strip_name, fold_name, canonicalize_name)
"""Ordered from the strictest to the most tolerant."""


class NameIndex:
    """Looks up text in `names`: exactly, or else by the strictest key that has a match."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: index for index, name in enumerate(names)}

    def find_candidates(self, text: str) -> list[int]:
        """Return the indices of the names that match `text` best. The list may be empty."""
        for lookup, make_key in zip(self._lookups, _KEY_FUNCTIONS, strict=True):
            if indices := lookup.get(make_key(text)):
                return indices
        return []

    def find_index(self, text: str) -> int | None:
        """Return the index of the name that matches `text`, or None if none or several do."""
        if text in self._exact:
            return self._exact[text]
        indices = self.find_candidates(text)
        return indices[0] if len(indices) == 1 else None

    @cached_property
    def _lookups(self) -> list[dict[str, list[int]]]:
        """For each of `_KEY_FUNCTIONS`, a mapping from key to indices."""
        lookups: list[dict[str, list[int]]] = [defaultdict(list) for _ in _KEY_FUNCTIONS]
        for index, name in enumerate(self.names):
            for lookup, make_key in zip(lookups, _KEY_FUNCTIONS, strict=True):
                lookup[make_key(name)].append(index)
        _, folded, canonical = lookups
        if set(folded) in ({"false", "true"}, {"no", "yes"}):
            for word, indices in folded.items():
                synonyms = _TRUE_SYNONYMS if word in _TRUE_SYNONYMS else _FALSE_SYNONYMS
                canonical.update(dict.fromkeys(map(canonicalize_name, synonyms), indices))
        return lookups


def sort_naturally(names: Iterable[str]) -> tuple[str, ...]:
    """Sort `names` ignoring case, and with embedded numbers by value: `v2` before `v10`."""

    def make_key(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name

    return tuple(sorted(names, key=make_key))


def quote_names(names: Iterable[str], max_count: int = 6) -> str:
    """Format `names` for a message as `'a', 'b' and 3 more`, truncating long ones."""
    truncated = (name if len(name) <= 60 else name[:57] + "..." for name in names)
    return join_names(map(repr, truncated), max_count)
