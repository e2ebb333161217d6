"""Parsing of the row filters and assignments that users type, such as `age>60 housing=rent`."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from rulekb.engine.derived import match_chained_rules
from rulekb.errors import RulekbError
from rulekb.io.tables.names import NameIndex
from rulekb.language import parse_rule
from rulekb.language.literals import format_label, format_name
from rulekb.model import Attribute, ClassDefinition, Level, Match, RuleBase
from rulekb.model.pixels import Array

Column = tuple[Attribute, Array]
"""A column's type and its encoded values, which have shape (rows,)."""

_OPERATOR_PATTERN = r"<>|!=|<=|>=|==?|<|>"
_OPERATOR_ALIASES = {"==": "=", "!=": "<>"}


def is_filter(text: str) -> bool:
    return re.search(_OPERATOR_PATTERN, text) is not None


def evaluate_filter(
    text: str, column_names: Sequence[str], encode_column: Callable[[str], Column]
) -> Array:
    """Return the boolean mask of the rows on which a rule with the conditions `text` would fire.

    `text` is in the rule language, or is a list of comparisons without brackets and quotes. Only
    those of `column_names` that it mentions are passed to `encode_column`.
    """
    has_brackets = "[" in text
    if has_brackets and not text.endswith(("]", ")")):
        raise RulekbError("a condition is unfinished; write as in [age > 60] [housing = rent]")
    name_index = NameIndex(column_names)
    attributes = {name: Attribute(name) for name in column_names}
    selectors = []
    for name, operator, value in _split_comparisons(text, column_names, allow_prefix=has_brackets):
        if (index := name_index.find_index(name)) is not None:
            name = column_names[index]
            attributes[name] = encode_column(name)[0]
        if not has_brackets:
            attribute = attributes.get(name, Attribute(name))
            selectors.append(_format_selector(attribute, operator, value))
    level = Level(attributes=tuple(attributes.values()))
    rulebase = RuleBase("", (ClassDefinition("shown"),), (level,), match=Match.STRICT)
    conditions = text if has_brackets else " ".join(selectors)
    rule, problems = parse_rule(f"rule filter: if {conditions} then shown", rulebase)
    if rule is None:
        error = next(problem for problem in problems if problem.severity == "error")
        raise RulekbError(f"{error.message}; {error.fix}")
    inputs, values = zip(*(encode_column(s.attribute) for s in rule.leaf_selectors), strict=True)
    return np.asarray(match_chained_rules(rulebase, [rule], inputs, np.array(values, float))[0])


def parse_assignments(text: str, names: Sequence[str]) -> dict[str, str]:
    """Parse `NAME=VALUE` pairs. Those of `names` that contain spaces need no quotes."""
    comparisons = _split_comparisons(text, names)
    if any(operator != "=" or not value for _, operator, value in comparisons):
        raise RulekbError("write NAME=VALUE, with ? for a missing value")
    return {name: value.strip('"') for name, _, value in comparisons}


def _format_selector(attribute: Attribute, operator: str, value: str) -> str:
    if not value:
        raise RulekbError(f"{attribute.name} {operator} needs a value, or ? for a missing one")
    if (index := NameIndex(attribute.values).find_index(value)) is not None:
        value = format_label(attribute.values[index])
    return f"[{format_name(attribute.name)} {_OPERATOR_ALIASES.get(operator, operator)} {value}]"


def _split_comparisons(
    text: str, names: Sequence[str], allow_prefix: bool = False
) -> list[tuple[str, str, str]]:
    """Split `text` into (name, operator, value) triples. A value extends to the next name.

    Text before the first name is an error, unless `allow_prefix` is set.
    """
    escaped_names = [re.escape(name) for name in sorted(names, key=len, reverse=True) if name]
    name_pattern = "|".join([*escaped_names, r'"[^"]*"', r"[^\W\d][\w-]*"])
    pattern = rf"(?:^|[\s,\[]+(?:and\s+)?)({name_pattern})\s*({_OPERATOR_PATTERN})"
    prefix, *tokens = re.split(pattern, text, flags=re.IGNORECASE)
    if prefix.strip() and not allow_prefix:
        raise RulekbError(f"{prefix.strip()!r} is not a name with a value, as in age=60")
    triples = zip(tokens[::3], tokens[1::3], tokens[2::3], strict=True)
    return [(name.strip('"'), operator, value.strip()) for name, operator, value in triples]
