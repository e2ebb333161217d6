"""Parsing of text into one syntax tree for each statement, with recovery after a syntax error."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import cache_from_source
from itertools import islice
from typing import Any

from lark import Lark, UnexpectedToken, __version__
from lark.parsers.lalr_interactive_parser import InteractiveParser

from rulekb.errors import RulekbError
from rulekb.files import atomic_replace
from rulekb.language.hints import SyntaxErrorContext, diagnose_syntax_error
from rulekb.language.problems import ParseAborted, Report, TextSpan
from rulekb.language.tokens import (
    GRAMMAR,
    LINE_START_KEYWORDS,
    SCANNER,
    STATEMENT_KEYWORDS,
    TERMINALS,
    Token,
)
from rulekb.limits import MAX_RECIPE_DEPTH, MAX_RULES, MAX_STATEMENT_TOKENS, MAX_STATEMENTS
from rulekb.model.serialization import FORMAT_VERSION

_END = "$END"
_STATEMENT_KEYWORDS = frozenset(STATEMENT_KEYWORDS)
_LINE_START_KEYWORDS = frozenset(LINE_START_KEYWORDS)
_READABLE_FORMATS = frozenset(map(str, range(1, FORMAT_VERSION + 1)))
_COMMENT_OR_STRING = r'#.*|"(?:[^"\\\n]|\\.)*"?'
_RULE_HEADER = re.compile(rf"{_COMMENT_OR_STRING}|(?i:\b(rule)\b)\s*(?:{TERMINALS['NAME']})\s*:")


@dataclass(slots=True)
class Tree:
    """A node for the grammar rule `data`. `children` holds all its tokens and subtrees."""

    data: str
    children: list[Any]


@dataclass
class Statement:
    """The tokens of a statement, and its `tree`, which is None after a syntax error."""

    tokens: list[Token] = field(default_factory=list)
    tree: Tree | None = None


@dataclass
class ParsedText:
    statements: list[Statement] = field(default_factory=list)
    comments: list[Token] = field(default_factory=list)


def get_span(node: Tree | Token) -> TextSpan:
    """Return the start and end offsets of `node` in the text."""
    first = last = node
    while isinstance(first, Tree):
        first = first.children[0]
    while isinstance(last, Tree):
        last = last.children[-1]
    return first.start, last.end


def find_children(node: Tree, rule_name: str) -> list[Tree]:
    """Return the direct children of `node` for the grammar rule `rule_name`."""
    return [child for child in node.children if isinstance(child, Tree) and child.data == rule_name]


def parse_statements(report: Report) -> ParsedText:
    """Parse the text of `report`, and add its syntax errors to `report`."""
    if len(report.text) > MAX_RULES:  # Counting rules is much faster than parsing them.
        headers = (match for match in _RULE_HEADER.finditer(report.text) if match[1])
        if excess_header := next(islice(headers, MAX_RULES, None), None):
            report.add_error(
                excess_header.span(1), f"a rule base has at most {MAX_RULES:,} rules", "use fewer"
            )
            raise ParseAborted
    reader = _StatementReader(report)
    reader.feed_text()
    reader.finish_statement()
    return reader.parsed_text


def parse_prefix(text: str) -> tuple[list[Token], set[str]]:
    """Return the tokens of the last statement in `text`, and what may follow them.

    The second item holds keywords, punctuation and the names of other terminals. Both are empty
    if `text` exceeds a limit or has a newer format.
    """
    reader = _StatementReader(Report(text))
    try:
        reader.feed_text()
    except ParseAborted:
        return [], set()
    return reader.statement.tokens, reader.list_expected() if reader.parser else {_END}


@cache
def _load_parser() -> Lark:
    """Return the parser. Building its tables dominates a short command, so they are cached.

    The cache file is beside this module's bytecode. Lark's own cache is in a world-writable
    directory, and is not safe against two processes that write it at once.
    """
    key = zlib.crc32(f"{__version__} {Tree} {GRAMMAR}".encode())
    cache_path = f"{cache_from_source(__file__)}.{key:x}.lark"
    with (
        suppress(Exception),
        open(cache_path, "rb") as file,
    ):  # A corrupt pickle can raise anything.
        return Lark.load(file)
    parser = Lark(
        GRAMMAR,
        tree_class=Tree,
        parser="lalr",
        lexer="basic",
        keep_all_tokens=True,
        maybe_placeholders=False,
    )
    with suppress(RulekbError), atomic_replace(cache_path) as path, path.open("wb") as output:
        parser.save(output)
    return parser


@cache
def _get_literal_terminals() -> dict[str, str]:
    """Map each keyword and punctuation mark to the name of its terminal."""
    return {t.pattern.value: t.name for t in _load_parser().terminals if t.pattern.type == "str"}


class _StatementReader:
    """Feeds tokens to a new parser for each statement.

    `parser` is None while the rest of a statement with a syntax error is skipped.
    """

    def __init__(self, report: Report) -> None:
        self.report, self.text = report, report.text
        self.parsed_text = ParsedText()
        self.statement = Statement()
        self.parser: InteractiveParser | None = None
        self.nesting_depth = 0

    def feed_text(self) -> None:
        """Feed all tokens of the text, and leave the last statement unfinished."""
        terminals = _get_literal_terminals()
        new_tuple = tuple.__new__  # Faster than the constructor of a named tuple.
        for match in SCANNER.finditer(self.text):
            terminal, word, start = str(match.lastgroup), match.group(), match.start()
            if terminal == "COMMENT":
                self.parsed_text.comments.append(Token(terminal, word, start))
                continue
            if terminal == "NAME":
                terminal = self._classify_word(word, start)
            else:
                terminal = terminals.get(word, terminal)
            if terminal == "NUMERAL" and word[0] in "+-" and "MINUS" in self._get_choices():
                # In a formula, the sign of a number is a separate token.
                self._feed_token(Token(terminals[word[0]], word[0], start))
                word = word[1:].lstrip()
                start = match.end() - len(word)
            self._feed_token(new_tuple(Token, (terminal, word, start)))

    def finish_statement(self) -> None:
        if self.parser is not None:
            try:
                self.statement.tree = self.parser.feed_token(Token(_END, "", 0))  # type: ignore[arg-type]
            except UnexpectedToken:
                self._report_syntax_error(None)

    def list_expected(self) -> set[str]:
        """Return the keywords, punctuation and terminals that may follow the tokens so far."""
        parser = _load_parser().parse_interactive()
        for token in self.statement.tokens:
            parser.feed_token(token)  # type: ignore[arg-type]
        literals = {name: text for text, name in _get_literal_terminals().items()}
        return {literals.get(name, name) for name in parser.accepts()}  # type: ignore[no-untyped-call]

    def _get_choices(self) -> Collection[str]:
        """Return the terminals that have an action in the parser's current state."""
        return self.parser.choices() if self.parser else ()  # type: ignore[no-untyped-call]

    def _feed_token(self, token: Token) -> None:
        if self.parser is None and not self.parsed_text.statements:
            self._begin_statement()
        tokens = self.statement.tokens
        if self.parser is not None:
            try:
                self.parser.feed_token(token)  # type: ignore[arg-type]
            except UnexpectedToken:
                self._report_syntax_error(token)
        tokens.append(token)
        if len(tokens) > MAX_STATEMENT_TOKENS:
            self.report.add_error(
                get_span(tokens[0]),
                f"a statement has at most {MAX_STATEMENT_TOKENS:,} tokens",
                "split it",
            )
            raise ParseAborted
        if token.type in ("LPAR", "RPAR"):
            self._track_nesting(token)
        elif len(tokens) == 2 and (tokens[0].type, token.type) == ("FORMAT", "NUMERAL"):
            self._require_readable_format(token)

    def _track_nesting(self, parenthesis: Token) -> None:
        self.nesting_depth += 1 if parenthesis.type == "LPAR" else -1
        if self.nesting_depth > MAX_RECIPE_DEPTH and self.parser is not None:
            self.parser = None
            self.report.add_error(
                get_span(parenthesis),
                f"at most {MAX_RECIPE_DEPTH} calls, groups or brackets can be nested",
                "write it more simply, or in several parts",
            )

    def _require_readable_format(self, version: Token) -> None:
        if version.text not in _READABLE_FORMATS:
            span = self.statement.tokens[0].start, version.end
            self.report.add_error(
                span, "this file is in a newer format", "upgrade rulekb to read it"
            )
            raise ParseAborted

    def _classify_word(self, word: str, start: int) -> str:
        """Return the terminal of `word`, and begin a new statement if `word` starts one."""
        choices = self._get_choices()
        if "NAME" in choices and (word not in _LINE_START_KEYWORDS or self.text[start - 1] != "\n"):
            return "NAME"
        terminal = _get_literal_terminals().get(word.lower(), "NAME")
        if terminal not in choices and self._starts_statement(word.lower(), start, _END in choices):
            self._begin_statement()
        return terminal

    def _starts_statement(self, word: str, start: int, previous_is_complete: bool) -> bool:
        """Decide by keyword and indentation whether an unexpected `word` begins a statement."""
        is_keyword = word in _STATEMENT_KEYWORDS
        if is_keyword and previous_is_complete:
            return True
        indent = self._get_indent(start)
        if indent is None or not self.statement.tokens:
            return False
        is_outdented = indent <= (self._get_indent(self.statement.tokens[0].start) or 0)
        return is_outdented and (is_keyword or previous_is_complete)

    def _get_indent(self, start: int) -> int | None:
        """Return the indent of the token at `start`, or None if it does not begin a line."""
        line_prefix = self.text[max(0, start - 200) : start].rpartition("\n")[2]
        return None if line_prefix.strip() else len(line_prefix)

    def _begin_statement(self) -> None:
        self.finish_statement()
        if len(self.parsed_text.statements) > MAX_STATEMENTS:
            self.report.add_error(
                get_span(self.statement.tokens[0]),
                f"a rule file has at most {MAX_STATEMENTS:,} statements",
                "use fewer",
            )
            raise ParseAborted
        self.statement, self.nesting_depth = Statement(), 0
        self.parser = _load_parser().parse_interactive()
        self.parsed_text.statements.append(self.statement)

    def _report_syntax_error(self, token: Token | None) -> None:
        context = SyntaxErrorContext(self.text, self.statement.tokens, token, self.list_expected())
        self.parser = None
        self.report.add_error(*diagnose_syntax_error(context))
