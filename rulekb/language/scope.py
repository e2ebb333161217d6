"""The symbol table of a rule file, and the conversion of tokens to names and numbers."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from rulekb.language.literals import (
    format_label,
    format_name,
    format_number,
    is_large_integer,
    parse_day,
    parse_name,
    parse_number,
    quote_string,
)
from rulekb.language.problems import Report
from rulekb.language.syntax import Tree, get_span
from rulekb.language.tokens import Token
from rulekb.model import Attribute, ImageSpec, Match
from rulekb.names import find_closest_name, join_alternatives

SymbolKind = Literal[
    "attribute", "class", "rule", "value", "band", "recipe", "function", "test", "measure"
]
SymbolKey = tuple[SymbolKind, str, str]
"""The kind, name and owner of a symbol."""


class Occurrence(NamedTuple):
    """A declaration or use of a symbol.

    `owner` is the attribute of a value, and is `recipe` or `step` for the name of a call.
    """

    kind: SymbolKind
    name: str
    token: Token
    owner: str = ""

    @property
    def key(self) -> SymbolKey:
        return self.kind, self.name, self.owner


@dataclass
class Scope:
    """The declarations of a rule file, or of its region stage.

    - `attribute_levels` holds the index of the level that declares each attribute.
    - `unparsed_declarations` and `unparsed_references` hold the words of statements with
      syntax errors, so that those statements cause no follow-up errors.
    - `ignores_missing_image` is set where the absence of an `image` line is no new error.
    - `syntax_nodes` maps the `id` of each rule to its syntax tree.
    - `region_scope` is the scope of the region statements, and only that has `region_spans`,
      which locate those statements in the text.
    """

    report: Report
    match: Match = Match.EVIDENCE
    image: ImageSpec | None = None
    classes: list[str] = field(default_factory=list)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    attribute_levels: dict[str, int] = field(default_factory=dict)
    unparsed_declarations: set[str] = field(default_factory=set)
    unparsed_references: set[str] = field(default_factory=set)
    ignores_missing_image: bool = False
    definitions: dict[SymbolKey, Token] = field(default_factory=dict)
    occurrences: list[Occurrence] = field(default_factory=list)
    syntax_nodes: dict[int, Tree] = field(default_factory=dict)
    region_scope: "Scope | None" = None
    region_spans: list[tuple[int, int]] = field(default_factory=list)
    suggestion_cache: dict[SymbolKey, str | None] = field(default_factory=dict)

    def report_error(
        self, node: Tree | Token, message: str, fix: str, replacement: str | None = None
    ) -> None:
        self.report.add_error(get_span(node), message, fix, replacement)

    def report_warning(
        self, node: Tree | Token, message: str, fix: str, replacement: str | None = None
    ) -> None:
        self.report.add_warning(get_span(node), message, fix, replacement)

    def report_unknown_word(
        self, token: Token, message: str, valid_words: Collection[str], default_fix: str = ""
    ) -> None:
        """Report that `token` is none of `valid_words`, and suggest the closest, if any."""
        if closest := find_closest_name(get_token_name(token), valid_words):
            self.report_error(token, message, f"did you mean {closest}?", closest)
        else:
            fix = default_fix or f"use {join_alternatives(valid_words)}"
            self.report_error(token, message, fix)

    def may_declare(self, name: str) -> bool:
        """Return whether a declaration with a syntax error contains all words of `name`."""
        return set() < split_words(name) <= self.unparsed_declarations

    def may_use(self, name: str) -> bool:
        """Return whether a rule, test or formula with an error contains all words of `name`."""
        return set() < split_words(name) <= self.unparsed_references

    @property
    def suppresses_missing_image(self) -> bool:
        """Whether an error about a missing `image` line would only repeat another error."""
        return self.ignores_missing_image or self.may_declare("image")

    def add_attribute(self, attribute: Attribute, level: int) -> None:
        self.attributes[attribute.name], self.attribute_levels[attribute.name] = attribute, level

    def read_name(self, token: Token) -> str:
        """Return the name in `token`, and report an invalid escape."""
        try:
            return parse_name(token.text)
        except ValueError:
            escaped = quote_string(token.text[1:-1])
            self.report_error(
                token, "a backslash here begins no escape", f"write {escaped}", escaped
            )
            return token.text[1:-1]

    def read_number(self, token: Token, low: float = -math.inf, high: float = math.inf) -> float:
        """Return the number in `token`. One outside `low..high` is reported and clamped."""
        value = parse_number(token.text)
        if not math.isfinite(value):
            self.report_error(token, "this number is too large", "write one below 1e308")
            value = 0
        elif is_large_integer(token.text) and Decimal("".join(token.text.split())) != value:
            self.report_inexact_integer(token)
        elif not low <= value <= high:
            bounds = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
            self.report_error(token, f"{token.text} is out of range", f"write a number {bounds}")
        return max(low, min(high, value))

    def report_inexact_integer(self, token: Token) -> None:
        """Report that a double cannot tell the number in `token` from the adjacent integers."""
        approximation = format_number(parse_number(token.text))
        self.report_error(
            token,
            f"{token.text} cannot be compared exactly, because its magnitude is at least 2^53",
            f"declare an identifier with 'one of', or write {approximation}",
        )

    def read_integer(self, token: Token, low: float, high: float) -> int:
        """Like `read_number`, but also report a fractional part."""
        value = self.read_number(token, low, high)
        if value != int(value):
            self.report_error(token, f"{token.text} is not an integer", f"write {round(value)}")
        return int(value)

    def read_date(self, token: Token) -> float:
        """Return the date in `token` as days since 1970-01-01, and report an invalid date."""
        try:
            return parse_day(token.text)
        except ValueError:
            self.report_error(
                token, f"{token.text} is not a valid date", "write year-month-day: 2024-03-31"
            )
            return 0

    def define_name(self, kind: SymbolKind, token: Token, owner: str = "") -> str | None:
        """Declare the name in `token` and return it. A duplicate is reported and gives None."""
        name = self.read_name(token)
        first = self.definitions.setdefault((kind, name, owner), token)
        if first is not token:
            line = self.report.get_line_number(first.start)
            self.report_error(
                token,
                f"the {kind} {format_name(name)} is declared twice",
                f"rename or remove one; the first is on line {line}",
            )
            return None
        self.occurrences.append(Occurrence(kind, name, token, owner))
        return name

    def resolve_name(
        self, kind: SymbolKind, token: Token, declared_names: Collection[str], owner: str = ""
    ) -> str | None:
        """Return the name in `token` if it is in `declared_names`, and else report it."""
        name = self.read_name(token)
        occurrence = Occurrence(kind, name, token, owner)
        if name in declared_names:
            self.occurrences.append(occurrence)
            return name
        if not self.may_declare(name):
            self._report_undeclared(occurrence, declared_names)
        return None

    def _report_undeclared(self, occurrence: Occurrence, declared_names: Collection[str]) -> None:
        kind, name, token, owner = occurrence
        format_symbol = format_label if kind == "value" else format_name
        text = format_symbol(name)
        message = {
            "value": f"undeclared value {text} of {format_name(owner)}",
            "recipe": f"there is no {owner} {text}",
        }.get(kind, f"undeclared {kind} {text}")
        if occurrence.key not in self.suggestion_cache:
            self.suggestion_cache[occurrence.key] = find_closest_name(name, declared_names)
        replacement = None
        if kind == "attribute" and "-" in name and set(name.split("-")) <= set(declared_names):
            replacement = name.replace("-", " - ")
            fix = f"to subtract, write {replacement}"
        elif (closest := self.suggestion_cache[occurrence.key]) is not None:
            self.occurrences.append(occurrence._replace(name=closest))
            replacement = format_symbol(closest)
            fix = f"did you mean {replacement}?"
        elif kind == "attribute" and self.region_spans:
            message, fix = f"regions have no {text}", f"use {join_alternatives(declared_names, 30)}"
        else:
            definition = " = RECIPE" if self.image else ": number"
            advice = {
                "attribute": f"declare it, as in 'attribute {text}{definition}'",
                "class": f"declare it with 'class {text}'",
                "value": "add it to the attribute's values, write ? for missing",
                "band": "add it to the bands of the 'image' line",
            }.get(kind)
            names = join_alternatives(
                map(format_symbol, declared_names), 30 if kind == "recipe" else 8
            )
            fix = ", or ".join(filter(None, (advice, names and f"use {names}")))
        self.report_error(token, message, fix, replacement)


def get_token_name(token: Token) -> str:
    """Return the name in `token`, without reporting an invalid escape."""
    try:
        return parse_name(token.text)
    except ValueError:
        return token.text


def split_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
