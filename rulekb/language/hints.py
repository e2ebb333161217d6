"""Heuristics that turn a syntax error into a specific message and fix.

Each `_diagnose_` function recognises common mistakes in one construct, and returns None if the
error is not among them.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from rulekb.features.catalogue import SPATIAL_STEPS
from rulekb.language.literals import quote_string
from rulekb.language.tokens import STATEMENT_KEYWORDS, Token
from rulekb.names import find_closest_name, join_alternatives

STATEMENT_FORMS = {
    "rule": "rule NAME: if [ATTRIBUTE > 1] then CLASS +1",
    "attribute": "attribute NAME: number, attribute NAME: one of A, B or attribute NAME = a / b",
    "class": 'class NAME, or class NAME number 1 colour "#e69f00" prior -0.5',
    "rulebase": 'rulebase "TITLE"',
    "match": "match evidence, match strict or match flexible",
    "image": "image bands red, green, blue range 0..255 grid 1",
    "level": "level 2, or level 2 carry 0.5",
    "priors": "priors CLASS +0.5, CLASS -0.5",
    "final": "final CLASS 0.9",
    "step": "step smooth(window=4)",
    "unknown": "unknown if no evidence, or unknown unless CLASS has [ATTRIBUTE = 1..2]",
    "otherwise": "otherwise CLASS",
    "cost": "cost 5 when CLASS is called CLASS, or cost 5 when CLASS is missed",
    "test": "test NAME: given ATTRIBUTE = 1, ATTRIBUTE = ? expect CLASS, ATTRIBUTE = 2",
    "seen": "seen ATTRIBUTE in 700 rows: 24 15%, 30 41%, ? 2%",
    "format": "format 2",
    "region": "region rule NAME: if [pixels < 20] then dissolve, or region step fill(...)",
}
_RULE_FLAGS = ("locked", "disabled", "always")
_TERMINAL_DESCRIPTIONS = {
    "NAME": "a name",
    "NUMERAL": "a number",
    "DAY": "a date",
    "COMPARISON": "a comparison such as '<='",
}


class Hint(NamedTuple):
    """The arguments of `Report.add_error` for one syntax error."""

    span: tuple[int, int]
    message: str
    fix: str
    replacement: str | None = None


@dataclass(frozen=True)
class SyntaxErrorContext:
    """A syntax error in `text`: `token` cannot follow the statement's `parsed_tokens`.

    `token` is None if the statement ends too early. `expected` holds the keywords, punctuation
    and terminals that the parser would accept.
    """

    text: str
    parsed_tokens: list[Token]
    token: Token | None
    expected: set[str]

    @property
    def word(self) -> str:
        """The unexpected token in lower case, or an empty string if there is none."""
        return self.token.text.lower() if self.token else ""

    @property
    def last_token(self) -> Token:
        return self.parsed_tokens[-1]

    @property
    def statement(self) -> str:
        """The statement's keyword, which is a key of `STATEMENT_FORMS`."""
        first = self.parsed_tokens[0].text.lower()
        return "rule" if first in _RULE_FLAGS else first

    @property
    def span(self) -> tuple[int, int]:
        return (self.token.start, self.token.end) if self.token else self.insertion_span

    @property
    def last_span(self) -> tuple[int, int]:
        return self.last_token.start, self.last_token.end

    @property
    def insertion_span(self) -> tuple[int, int]:
        """The empty span directly after the last parsed token."""
        return self.last_token.end, self.last_token.end

    @property
    def on_same_line(self) -> bool:
        return (
            self.token is not None and "\n" not in self.text[self.last_token.end : self.token.start]
        )

    @property
    def in_selector(self) -> bool:
        brackets = (token.text for token in reversed(self.parsed_tokens) if token.text in "[]")
        return next(brackets, "") == "["

    def match_text(self, pattern: str, start: int | None = None) -> re.Match[str] | None:
        """Match `pattern` at the offset `start`, which defaults to the unexpected token."""
        start = self.span[0] if start is None else start
        return re.compile(pattern, re.IGNORECASE).match(self.text, start, start + 300)


def _list_expected_tokens(error: SyntaxErrorContext) -> Hint:
    """Return the generic hint, for an error that no heuristic recognises."""
    expected = sorted(
        error.expected - {"$END", "STAMP", "RAMP", "stale"},
        key=lambda word: (not word.isupper(), word),
    )
    descriptions = [_TERMINAL_DESCRIPTIONS.get(word, f"'{word}'") for word in expected]
    descriptions += ["the next statement"] * ("$END" in error.expected)
    message = f"expected {join_alternatives(descriptions)} after '{error.last_token.text[:40]}'"
    if error.token is None and error.last_token.text == ",":
        return Hint(error.last_span, message, "remove the comma, or add to the list", "")
    if error.token is not None:
        message += f", not '{error.token.text[:40]}'"
    return Hint(error.span, message, f"the form is: {STATEMENT_FORMS[error.statement]}")


_RELATION_CORRECTIONS = {
    **{"==": "=", "in": "=", ":": "=", "!=": "<>", "/=": "<>", "≠": "<>", "><": "<>"},
    **{"=>": ">=", "≥": ">=", "=<": "<=", "≤": "<="},
}
_TYPE_CORRECTIONS = {
    **dict.fromkeys(("float", "real", "double", "numeric", "continuous", "decimal"), "number"),
    **dict.fromkeys(("bool", "boolean"), "one of false, true"),
    **dict.fromkeys(("int", "whole"), "integer"),
    **dict.fromkeys(("datetime", "time", "timestamp"), "date"),
}
_OPERATOR_CORRECTIONS = {"×": "*", "·": "*", "÷": "/", "−": "-", "+-": "+ -", "²": " ^ 2"}
_KEYWORDS_WITHOUT_COLON = (
    "OTHERWISE",
    "BECAUSE",
    "GIVEN",
    "EXPECT",
    "DEFAULT",
    "RULEBASE",
    "MATCH",
    "IMAGE",
    "CLASS",
    "ATTRIBUTE",
    "STEP",
    "PRIOR",
    "NUMBER",
)


def diagnose_syntax_error(error: SyntaxErrorContext) -> Hint:
    """Return the hint of the first heuristic that recognises `error`."""
    if hint := _diagnose_punctuation(error):
        return hint
    if not error.parsed_tokens or (error.word == "if" and "$END" in error.expected):
        return _diagnose_statement_start(error)
    for diagnose in (
        _diagnose_selector,
        _diagnose_conditions,
        _diagnose_declaration,
        _diagnose_conclusion,
        _diagnose_test,
        _diagnose_misspelling,
        _diagnose_unquoted_name,
    ):
        if hint := diagnose(error):
            return hint
    return _list_expected_tokens(error)


def _suggest_replacement(span: tuple[int, int], message: str, replacement: str) -> Hint:
    return Hint(span, message, f"write {replacement.strip()}", replacement)


def _suggest_insertion(error: SyntaxErrorContext, text: str, location: str) -> Hint:
    return Hint(
        error.insertion_span,
        f"expected '{text.strip()}' {location}",
        f"add '{text.strip()}' here",
        text,
    )


def _diagnose_punctuation(error: SyntaxErrorContext) -> Hint | None:
    """Recognise the quotes, comments and symbols of other languages and of word processors."""
    if error.token is None:
        return None
    if error.token.type == "OTHER" and error.word.startswith('"'):
        return Hint(error.span, "this quote is never closed", "add a closing '\"' on the same line")
    if match := error.match_text("['`“”„\u2018’]([^'`“”\u2018’\n]*)['`“”\u2018’]"):
        return _suggest_replacement(
            match.span(), "names take straight double quotes", quote_string(match[1])
        )
    if match := error.match_text(r"//|/\*|--(?!>)"):
        return _suggest_replacement(match.span(), "a comment begins with '#'", "#")
    if error.word.startswith("..."):
        return _suggest_replacement(
            error.span, "a range is written with two dots, as in 1..5", ".."
        )
    if (
        error.word in ("$", "€", "£", "%")
        and error.parsed_tokens
        and error.last_token.type != "NAME"
    ):
        return Hint(error.span, "a number takes no unit", f"write it without '{error.word}'", "")
    if error.word in ("−", "–") and "NUMERAL" in error.expected:
        return _suggest_replacement(error.span, "this dash is not the keyboard's minus sign", "-")
    if (
        error.word in (";", ".", ",")
        and "$END" in error.expected - {","}
        and error.match_text(r".[ \t]*(\n|$|#)")
    ):
        return Hint(error.span, f"a statement does not end with '{error.word}'", "remove it", "")
    return None


def _diagnose_statement_start(error: SyntaxErrorContext) -> Hint:
    if error.word == "if":
        return Hint(error.span, "a rule needs a name", "put 'rule NAME:' before 'if'")
    if error.word in ("else", "default"):
        return Hint(
            error.span,
            f"rules have no '{error.word}'",
            "write 'otherwise CLASS' on a line of its own, for where no rule fires",
            "otherwise",
        )
    if error.word in ("given", "expect"):
        return Hint(error.span, "a test needs a name", f"the form is: {STATEMENT_FORMS['test']}")
    if error.word == "classes":
        return Hint(
            error.span, "each class has a statement of its own", "write 'class NAME' for each"
        )
    message = f"a statement cannot begin with '{error.text[slice(*error.span)][:40]}'"
    if error.word in SPATIAL_STEPS:
        return Hint(error.span, message, f"write step {error.word}(...)", f"step {error.word}")
    if keyword := find_closest_name(error.word, STATEMENT_KEYWORDS):
        return Hint(error.span, message, f"did you mean '{keyword}'?", keyword)
    return Hint(
        error.span,
        message,
        f"begin with {join_alternatives(STATEMENT_KEYWORDS, 20)}, or '#' for a comment",
    )


def _diagnose_selector(error: SyntaxErrorContext) -> Hint | None:
    if not error.in_selector:
        return None
    expects_relation = "COMPARISON" in error.expected
    start = error.last_token.start if error.last_token.text in ("=", ">") else None
    match = error.match_text(r"==|!=|/=|=>|=<|><|[≠≤≥:]|in\b", start)
    if match and (expects_relation or start is not None):
        return _suggest_replacement(
            match.span(), f"'{match[0]}' is not a relation", _RELATION_CORRECTIONS[match[0].lower()]
        )
    if expects_relation and error.match_text(r"(?<= )[-+*/^] "):
        return Hint(
            error.span,
            "a selector cannot contain arithmetic",
            "declare a formula, as in 'attribute c = a * b', and test that",
        )
    if error.word in ("and", "&") or (error.word in "<=>=" and error.word and not expects_relation):
        return Hint(
            error.span,
            "a selector holds one test",
            "write [a > 1] [b < 2] for two tests, or [a = 1..2] for a range",
        )
    if error.word in ("or", "|", "{", "(", "["):
        if error.word == "[" and "]" in error.expected:
            return _suggest_insertion(error, "]", "to close the selector")
        return Hint(
            error.span,
            f"a selector's values take no '{error.word}'",
            "list them with commas, as in [a = x, y]; or write any of ([a = x] [b = y])",
        )
    if error.last_token.text == "[":
        fix = (
            "write [ATTRIBUTE > 1] or [ATTRIBUTE = 1..2], and quote a name that begins with a digit"
        )
        return Hint(error.span, "a selector begins with an attribute's name", fix)
    if error.last_token.type == "NUMERAL" and (
        match := error.match_text(r"\s*(-|–|to\b)\s*", error.last_token.end)
    ):
        return _suggest_replacement(
            match.span(), "a range is written with two dots, as in 1..5", ".."
        )
    if error.last_token.type == "NUMERAL" and (
        match := error.match_text(r" [0-9]{3}\b|[kK]\b", error.last_token.end)
    ):
        return Hint(
            match.span(), "a number cannot contain spaces or suffixes", "write it as in 40000"
        )
    if error.word == "is" or error.last_token.text.lower() == "not":
        return Hint(
            error.span if error.word == "is" else error.last_span,
            "a relation is an operator, not a word",
            "write [a = x] for 'is', [a <> x] for 'is not', and [a = ?] for 'is missing'",
        )
    if "]" in error.expected and (error.word in ("then", ")", "}") or not error.on_same_line):
        return _suggest_insertion(error, "]", "to close the selector")
    if error.word == "]" and expects_relation:
        return Hint(
            error.span, "this selector tests nothing", "add a relation and a value: [a = true]"
        )
    if error.word == "]":
        return Hint(
            error.span,
            f"a value is missing after '{error.last_token.text}'",
            "add one, or ? for no value",
        )
    return None


def _diagnose_conditions(error: SyntaxErrorContext) -> Hint | None:
    if error.statement != "rule" or error.in_selector:
        return None
    if error.last_token.type == "RULE":
        return Hint(error.span, "a rule needs a name that begins with a letter", "write rule NAME:")
    if "[" in error.expected:
        if error.word in ("and", "&", ","):
            return Hint(
                error.span, f"selectors need no '{error.word}' between them", "remove it", ""
            )
        if error.word in ("or", "|"):
            return Hint(
                error.span,
                "'or' is written as a group",
                "write any of ([a = x] [b = y]), or list one attribute's values: [a = x, y]",
            )
        if error.word in ("not", "!"):
            return Hint(
                error.span,
                "a rule has no 'not'",
                "use the opposite relation, [a <> x], or write none of ([a = x] [b = y])",
            )
        if error.word in ("all", "one", "two", "three", "at", "either", "neither"):
            return Hint(
                error.span,
                f"no group begins with '{error.word}'",
                "write any of (...), 2 of (...) or none of (...); for 'all', just list them",
            )
        if ")" in error.expected and (error.word == "then" or error.token is None):
            return _suggest_insertion(error, ")", "to close the group")
        if "then" in error.expected and (match := error.match_text("=+>|-+>|→|::>")):
            return _suggest_replacement(match.span(), "the conclusion follows 'then'", "then")
        if match := error.match_text(
            r'\(?((?:\w+|"[^"\n]*")\s*[<>=]+\s*(?:[-+\w.]+|"[^"\n]*"))\)?'
        ):
            return _suggest_replacement(
                match.span(), "a condition must be in square brackets", f"[{match[1]}]"
            )
    if error.expected == {"of"} and error.last_token.type != "NUMERAL":
        return _suggest_insertion(error, " of", f"after '{error.last_token.text}'")
    if error.expected == {"("} and error.last_token.type == "OF":
        return Hint(
            error.span, "a group must be in brackets", "write it as in any of ([a > 1] [b > 1])"
        )
    if error.word == "(" and "[" in error.expected:
        return Hint(
            error.span, "brackets belong to a group", "write any of ([a = x] [b = y]) for 'or'"
        )
    if error.word == "always" and error.expected == {"if"}:
        return Hint(
            error.span, "'always' comes first", f"write always rule {error.parsed_tokens[-2].text}:"
        )
    if error.word in _RULE_FLAGS and ":" in error.expected:
        return Hint(
            error.span,
            f"'{error.word}' comes first",
            f"write {error.word} rule {error.last_token.text}:",
        )
    if error.expected == {":"} and (error.word in ("if", "[") or not error.on_same_line):
        return _suggest_insertion(error, ":", "after the rule's name")
    if error.expected == {"if"} and error.word == "[":
        return _suggest_insertion(error, " if", "before the selectors")
    if error.expected == {"if"} and error.word == "when":
        return _suggest_replacement(error.span, "the selectors follow 'if'", "if")
    if "then" in error.expected and not find_closest_name(error.word, ["then"], 0.7):
        return Hint(
            error.insertion_span, "expected 'then' after the selectors", "add 'then' and a class"
        )
    return None


def _diagnose_declaration(error: SyntaxErrorContext) -> Hint | None:
    if error.last_token.type == "COLOUR":
        return Hint(
            error.insertion_span, "a colour must be in quotes", 'write it as in colour "#e69f00"'
        )
    if error.statement == "class" and error.word == ",":
        return Hint(
            error.span, "each class has a statement of its own", "write 'class NAME' for each"
        )
    if (
        error.statement == "class"
        and error.on_same_line
        and error.match_text("[-+]")
        and "prior" in error.expected
    ):
        return _suggest_replacement(
            error.span, "a class's own weight is its prior", f"prior {error.word}"
        )
    if error.word in (":", "=") and error.last_token.type in _KEYWORDS_WITHOUT_COLON:
        return Hint(
            error.span, f"'{error.last_token.text}' takes no '{error.word}'", "remove it", ""
        )
    if error.statement not in ("attribute", "step", "unknown"):
        return None
    if "ordered" in error.expected:
        if error.word in _TYPE_CORRECTIONS:
            return _suggest_replacement(
                error.span, f"there is no type '{error.word}'", _TYPE_CORRECTIONS[error.word]
            )
        if error.match_text(r"\w+\("):
            return _suggest_replacement(error.last_span, "a recipe follows '='", " =")
        if not find_closest_name(error.word, ["number", "integer", "ordered", "date"], 0.7):
            fix = (
                "write number, integer, date, a range such as 0..9, 'one of A, B' or 'ordered A, B'"
            )
            return Hint(error.span, f"expected a type after '{error.parsed_tokens[1].text}:'", fix)
    if error.expected == {":", "="} and (
        error.word in ("number", "one", "date") or error.match_text(r"-?[0-9]")
    ):
        return _suggest_insertion(error, ":", "between the attribute's name and its type")
    if (
        error.last_token.text in ("number", "integer", "date", "one")
        and len(error.parsed_tokens) == 4
        and "(" in error.expected
    ):
        return Hint(
            error.last_span,
            "a type follows ':'",
            f"write attribute {error.parsed_tokens[1].text}: ...",
        )
    if error.word == ":" and error.expected >= {"(", "="}:
        return _suggest_replacement(error.span, "an option's value follows '='", "=")
    if ")" in error.expected and not error.on_same_line:
        return _suggest_insertion(error, ")", "to close the call or bracket")
    if error.statement == "attribute" and "(" in error.expected:
        return _diagnose_formula(error)
    if error.expected == {"("} and error.on_same_line:
        return Hint(
            error.span,
            "options must be in brackets",
            f"write it as in {error.last_token.text}(window=4)",
        )
    if error.expected == {"("}:
        return Hint(
            error.last_span, "a recipe or step needs brackets", f"write {error.last_token.text}()"
        )
    return None


def _diagnose_formula(error: SyntaxErrorContext) -> Hint | None:
    if error.last_token.text + error.word == "**":
        return _suggest_replacement(
            (error.last_token.start, error.span[1]), "a power is written with '^'", "^"
        )
    if error.word in _OPERATOR_CORRECTIONS:
        return _suggest_replacement(
            error.span, f"'{error.word}' is not an operator", _OPERATOR_CORRECTIONS[error.word]
        )
    if error.word in ("if", "?") or error.match_text("[<>]|=="):
        return Hint(
            error.span,
            "a formula cannot contain conditions",
            "declare its type, and let rules conclude it, as in: if [a > 1] then b = 2",
        )
    return None


def _diagnose_test(error: SyntaxErrorContext) -> Hint | None:
    if error.statement != "test":
        return None
    if error.word == "[":
        return Hint(
            error.span, "a test has values, not selectors", "write it as in: given a = 1, b = x"
        )
    if "expect" in error.expected and (
        error.word in ("then", "expected", "expects") or error.token is None
    ):
        return Hint(error.span, "a test ends with what it expects", "write expect CLASS")
    if "," in error.expected and (error.word == "and" or error.match_text(r"\w+\s*=")):
        return Hint(error.span, "values are separated by commas", "write it as in: a = 1, b = x")
    return None


def _diagnose_conclusion(error: SyntaxErrorContext) -> Hint | None:
    has_extra_word = (
        error.last_token.text.lower() in ("class", "not")
        and error.parsed_tokens[-2:][0].type == "THEN"
    )
    if has_extra_word or (error.last_token.type == "THEN" and error.on_same_line):
        return Hint(
            error.last_span if has_extra_word else error.span,
            "a class's name follows 'then' directly",
            "write then CLASS +1, or then CLASS -1 for evidence against it",
        )
    if error.statement == "rule" and any(
        token.type == "LPAR" for token in error.parsed_tokens[-2:]
    ):
        return Hint(
            error.span,
            "these brackets hold statistics",
            "write a weight without brackets, and statistics as in (t: 6, u: 2)",
        )
    if error.statement != "rule" or "stale" not in error.expected:
        return None
    if error.word == "else":
        return _diagnose_statement_start(error)
    if error.word.startswith('"') and error.word.count(" ") > 1:
        return _suggest_insertion(error, " because", "before the rule's reason")
    if error.word == "and" or (
        error.last_token.type == "NUMERAL" and error.match_text(r'[^\W\d]|"')
    ):
        return Hint(
            error.span,
            "conclusions are separated by commas",
            "write them as in: then approve +1, decline -1",
        )
    if error.word == "+" and error.match_text(r"\+="):
        return Hint(
            error.span, "a total takes its amount directly", f"write {error.last_token.text} +1"
        )
    if error.word in (":", "=", "with", "weight"):
        return Hint(
            error.span, "the weight follows the class directly", "write it as in: approve +1"
        )
    return None


def _diagnose_misspelling(error: SyntaxErrorContext) -> Hint | None:
    keyword = find_closest_name(
        error.word, (word for word in sorted(error.expected) if word.islower()), 0.7
    )
    if keyword is None or keyword == error.word:
        return None
    return Hint(
        error.span, f"unknown keyword '{error.word[:40]}'", f"did you mean '{keyword}'?", keyword
    )


def _diagnose_unquoted_name(error: SyntaxErrorContext) -> Hint | None:
    """Recognise a name that has spaces or symbols, but no quotes."""
    if (
        not error.on_same_line
        or error.last_token.type not in ("NAME", "NUMERAL")
        or error.last_token.text[0] == '"'
    ):
        return None
    terminator = r"\s+(?:prior|number|colour)\b" if error.statement == "class" else r"\s+[-+][0-9.]"
    match = error.match_text(rf'(?:(?!{terminator})[^\[\]:,=<>#"\n])*', error.last_token.start)
    name = match[0].rstrip() if match else ""
    is_name = error.last_token.type == "NAME" or (
        error.token is not None and error.token.start == error.last_token.end
    )
    if len(name) <= len(error.last_token.text) or not is_name or error.word == "(":
        return None
    span = error.last_token.start, error.last_token.start + len(name)
    if "," in error.expected and error.statement == "attribute":
        return Hint(
            span,
            "expected ',' between values",
            f"put a comma between values, or write {quote_string(name)} for one value",
        )
    return _suggest_replacement(
        span, "a name with spaces or symbols must be in quotes", quote_string(name)
    )
