"""The lexer, which is built from the grammar's terminals, and syntax highlighting.

The lexer is one regular expression, so highlighting needs no parser and never fails. Lark's own
lexer takes 2.6 times as long, which makes reading a file of 10,000 rules 60% slower.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

_PACKAGE = Path(__file__).parent.parent
GRAMMARS = next(d for d in (_PACKAGE / "grammars", _PACKAGE.parent / "grammars") if d.is_dir())
"""The grammar directory, which is inside the package in a wheel, and beside it in a checkout."""

GRAMMAR = (GRAMMARS / "rules.lark").read_text("utf-8")
TERMINALS = dict(re.findall(r"^([A-Z]+): /(.*)/$", GRAMMAR, re.MULTILINE))
KEYWORDS = frozenset(re.findall(r'"([a-z]+)"', GRAMMAR))
LINE_START_KEYWORDS = (
    *("rule", "attribute", "class", "rulebase", "match", "image", "level"),
    *("priors", "final", "step", "unknown", "locked", "disabled"),
)
"""In the first column of a line, these begin a statement even where a name would be valid."""
STATEMENT_KEYWORDS = (
    *LINE_START_KEYWORDS,
    *("always", "otherwise", "test", "cost", "seen", "format", "region"),
)
"""All keywords that can begin a statement."""

_TERMINAL_GROUPS = "|".join(f"(?P<{name}>{pattern})" for name, pattern in TERMINALS.items())
SCANNER = re.compile(rf'(?P<SIGN>[\[\]:,=]|\.\.+)|{_TERMINAL_GROUPS}|(?P<OTHER>"[^\n]*|\S)')


class Token(NamedTuple):
    """`type` is the name of the grammar's terminal, and `start` is a character offset."""

    type: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


TokenRole = Literal[
    "keyword", "comment", "number", "operator", "attribute", "class", "rule", "value", "function",
    "property", "punctuation",
]  # fmt: skip

_TERMINAL_ROLES: dict[str, TokenRole] = {
    "COMMENT": "comment",
    "NUMERAL": "number",
    "DAY": "number",
    "STAMP": "property",
    "COMPARISON": "operator",
    "RAMP": "operator",
}
_OPERATORS = frozenset(("..", *"=?+-*/^"))
_NAME_ROLE_AFTER: dict[str, TokenRole] = {
    **dict.fromkeys(("attribute", "[", "given", "seen", *"+-*/^"), "attribute"),
    **dict.fromkeys(("class", "then", "priors", "final", "unless"), "class"),
    **dict.fromkeys(("otherwise", "expect", "raises", "lowers", "when", "called"), "class"),
    **dict.fromkeys(("rulebase", "of", "ordered", "bands", "colour", "=", ".."), "value"),
    **dict.fromkeys(("because", "default", "chosen", "type"), "value"),
    **dict.fromkeys(("rule", "test"), "rule"),
    "(": "property",
}


def highlight_tokens(text: str) -> Iterator[tuple[int, int, TokenRole]]:
    """Yield the start offset, end offset and role of each token. `text` need not be valid."""
    expected_role: TokenRole | None = None  # The role of the next token, if it is a name.
    list_role: TokenRole = "value"  # The role of a name after a comma.
    statement, in_selector = "", False
    for match in SCANNER.finditer(text):
        terminal, word = str(match.lastgroup), match.group()
        role = _TERMINAL_ROLES.get(terminal, "operator" if word in _OPERATORS else "punctuation")
        if terminal == "NAME":
            role = _classify_name(match, expected_role)
        yield match.start(), match.end(), role
        if word == ",":
            expected_role = list_role
        elif terminal == "NAME" and role != "keyword":
            expected_role = None
        elif terminal != "COMMENT":
            statement = word.lower() if word.lower() in STATEMENT_KEYWORDS else statement
            in_selector = word == "[" or (in_selector and word != "]")
            expected_role = (
                "value" if terminal == "COMPARISON" else _NAME_ROLE_AFTER.get(word.lower())
            )
            if word != "=" or in_selector:
                list_role = expected_role or list_role
            elif statement == "attribute" and list_role != "property":
                expected_role = "attribute"


def _classify_name(match: re.Match[str], expected_role: TokenRole | None) -> TokenRole:
    word, text = match.group(), match.string
    starts_line = text[match.start() - 1 : match.start()] in ("", "\n")
    starts_statement = starts_line and word in LINE_START_KEYWORDS
    if word.lower() in KEYWORDS and (expected_role is None or starts_statement):
        return "keyword"
    lookahead = text[match.end() : match.end() + 2]
    if expected_role == "class":
        return "attribute" if "=" in lookahead else "class"
    if lookahead.startswith("("):
        return "function"
    if expected_role == "property" and "=" not in lookahead and ":" not in lookahead:
        return "attribute"
    return expected_role or "value"
