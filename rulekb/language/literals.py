"""Formatting and parsing of names, numbers and dates. Every value round-trips exactly."""

import json
import math
import re
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import count

from rulekb.language.tokens import TERMINALS

_NAME = re.compile(TERMINALS["NAME"])
_DECIMAL_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_INVISIBLE = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")
# These are valid names, but without quotes a reader would take them for keywords.
_ALWAYS_QUOTED = frozenset(("rulebase", "match", "attribute", "class", "rule", "if", "then"))
_EPOCH = datetime(1970, 1, 1)
_SECONDS_PER_DAY = 86400
_MAX_EXACT_INTEGER = 2**53


def quote_string(text: str) -> str:
    """Return `text` in double quotes, with JSON escapes for invisible characters too."""
    literal = json.dumps(text, ensure_ascii=False)
    return _INVISIBLE.sub(lambda match: f"\\u{ord(match.group()):04x}", literal)


def format_name(name: str) -> str:
    """Return `name` as a token: unquoted if it is a single word, and otherwise quoted."""
    is_word = not name.startswith('"') and name not in _ALWAYS_QUOTED and _NAME.fullmatch(name)
    return name if is_word else quote_string(name)


def format_label(name: str) -> str:
    """Return the category `name` as a token. Unlike other names, a number needs no quotes."""
    return name if _DECIMAL_NUMBER.fullmatch(name) else format_name(name)


def parse_name(text: str) -> str:
    """Return the name in the token `text`. Raises ValueError for an invalid escape."""
    if text[0] != '"':
        return text
    if "\\" not in text:
        return text[1:-1]
    name: str = json.loads(text, strict=False)
    name.encode()  # Raises for an unpaired surrogate.
    return name


def format_number(value: float) -> str:
    """Return the shortest decimal text that parses to `value`."""
    text = repr(float(value) + 0.0)
    if is_large_integer(text):  # The exponent marks it as approximate.
        text = f"{Decimal(text).normalize():e}"
    return text.removesuffix(".0").replace("e-0", "e-").replace("e+", "e")


def format_weight(value: float) -> str:
    """Return `value` with an explicit sign."""
    return ("+" if value >= 0 else "") + format_number(value)


def parse_number(text: str) -> float:
    """Return the number in the token `text`, which may have a space after its sign."""
    return float(text.replace(" ", "").replace("\t", ""))


def is_large_integer(text: str) -> bool:
    """Return whether the number `text` has no exponent and a magnitude of at least 2^53."""
    return "e" not in text.lower() and abs(parse_number(text)) >= _MAX_EXACT_INTEGER


def format_day(days: float) -> str:
    """Return `days` since 1970-01-01 in ISO 8601, with as precise a time as it needs."""
    if (midnight := math.nextafter(days, -math.inf)).is_integer():  # See `mark_instant`.
        return f"{format_day(midnight)}T00:00"
    for digits in count():
        seconds, decimals = divmod(
            round(Fraction(days) * _SECONDS_PER_DAY * 10**digits), 10**digits
        )
        if float((seconds + Fraction(decimals, 10**digits)) / _SECONDS_PER_DAY) == days:
            break
    text = (_EPOCH + timedelta(seconds=seconds)).isoformat()
    if decimals:
        return f"{text}.{decimals:0{digits}}"
    return text.removesuffix(":00").removesuffix("T00:00")


def parse_day(text: str) -> float:
    """Return the ISO 8601 `text` as days since 1970-01-01. Raises ValueError if it is invalid."""
    timestamp, _, decimals = text.partition(".")
    seconds = (datetime.fromisoformat(timestamp) - _EPOCH) // timedelta(seconds=1)
    days = float((seconds + Fraction(f"0.{decimals or 0}")) / _SECONDS_PER_DAY)
    if days >= (datetime.max - _EPOCH).days + 1:
        raise ValueError(f"{text} rounds to the year 10000")
    return days
