"""Completion: the keywords that the parser accepts at the cursor, and the names that fit there."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lsprotocol.types import CompletionItem, CompletionItemKind, Position, TextEdit

from rulekb.features.catalogue import NOVELTY_STEPS, RECIPES, SPATIAL_STEPS
from rulekb.features.region_schema import REGION_STEPS
from rulekb.features.signatures import Signature
from rulekb.language.conditions import STATISTICS
from rulekb.language.formulas import FUNCTIONS
from rulekb.language.literals import format_label, format_name, format_number
from rulekb.language.region_statements import create_region_scope
from rulekb.language.scope import Scope, get_token_name
from rulekb.language.syntax import parse_prefix
from rulekb.language.tokens import SCANNER, STATEMENT_KEYWORDS, Token
from rulekb.lsp.document import Document
from rulekb.lsp.hover import describe_attribute, describe_call, describe_function
from rulekb.model import Attribute, Origin

_STATEMENT_START = re.compile(rf"^(?:{'|'.join(STATEMENT_KEYWORDS)})\b", re.MULTILINE)


class _Candidate(NamedTuple):
    label: str
    kind: CompletionItemKind
    documentation: str | None = None


def list_completions(document: Document, position: Position) -> list[CompletionItem]:
    """Return the completions at `position`. Each replaces the partly typed word, if any."""
    text, cursor = document.text, document.position_to_offset(position)
    start = end = cursor
    for match in SCANNER.finditer(text, text.rfind("\n", 0, cursor) + 1, cursor):
        if match.end() == cursor and match.lastgroup == "COMMENT":
            return []
        if match.end() == cursor and (match.lastgroup == "NAME" or match[0].startswith('"')):
            has_closing_quote = match[0].startswith('"') and text.startswith('"', cursor)
            start, end = match.start(), cursor + has_closing_quote
    statement_start = max((m.start() for m in _STATEMENT_START.finditer(text, 0, start)), default=0)
    tokens, expected = parse_prefix(text[statement_start:start])
    keywords = sorted(word for word in expected if word.islower())
    keywords += STATEMENT_KEYWORDS if "$END" in expected else ()
    candidates = [_Candidate(keyword, CompletionItemKind.Keyword) for keyword in keywords]
    candidates += _suggest_names(document.scope, tokens) if "NAME" in expected else ()
    edit_range = document.get_range(start, end)
    in_quotes = text.startswith('"', start) and start < cursor
    return [
        CompletionItem(
            label,
            kind=kind,
            documentation=documentation,
            filter_text='"' * in_quotes + label.strip('"'),
            text_edit=TextEdit(edit_range, label),
        )
        for label, kind, documentation in candidates
    ]


def _suggest_names(file_scope: Scope, tokens: Sequence[Token]) -> list[_Candidate]:
    """Return the names that can follow `tokens`, which are the beginning of a statement."""
    scope, terminals = file_scope, [token.type for token in tokens]
    statement, last = terminals[0], terminals[-1]
    open_brackets: list[int] = []
    for index, terminal in enumerate(terminals):
        if terminal in ("LSQB", "LPAR"):
            open_brackets.append(index)
        elif terminal in ("RSQB", "RPAR"):
            open_brackets.pop()
    signatures = {"ATTRIBUTE": RECIPES, "STEP": SPATIAL_STEPS}.get(statement, NOVELTY_STEPS)
    if "REGION" in terminals and scope.image:
        statement = "ATTRIBUTE" if "ATTRIBUTE" in terminals else statement
        signatures = REGION_STEPS
        scope = scope.region_scope or create_region_scope(scope, ()) or scope
    attributes = scope.attributes.values()
    classes = [_Candidate(format_name(name), CompletionItemKind.Class) for name in scope.classes]
    if last == "LSQB":
        return _suggest_attributes(attributes)
    if open_brackets and terminals[open_brackets[-1]] == "LSQB":
        return _suggest_values([*_list_categories(scope, tokens[open_brackets[-1] + 1]), "?"])
    if last in ("OTHERWISE", "RAISES", "LOWERS", "WHEN", "CALLED"):
        return classes
    if last == "DEFAULT":
        return _suggest_values(token.text for token in tokens[4:] if token.type == "NAME")
    if statement == "ATTRIBUTE" and "EQUAL" in terminals and scope.image is None:
        return _suggest_attributes(a for a in attributes if not a.is_categorical) + [
            _Candidate(name, CompletionItemKind.Function, describe_function(name))
            for name in FUNCTIONS
        ]
    if last == "EQUAL" and {"THEN", "TEST"} & set(terminals):
        return _suggest_values(_list_categories(scope, tokens[-2]))
    if "EXPECT" in terminals:
        derived = _suggest_attributes(a for a in attributes if a.is_derived)
        return derived + classes if last == "EXPECT" else derived
    if "GIVEN" in terminals:
        return _suggest_attributes(a for a in attributes if not a.is_derived)
    if open_brackets and "THEN" in terminals:
        return [_Candidate(n, CompletionItemKind.Property, text) for n, text in STATISTICS.items()]
    if open_brackets:
        signature = signatures.get(tokens[open_brackets[-1] - 1].text)
        return _suggest_arguments(file_scope, signature, tokens) if signature else []
    if last in ("EQUAL", "STEP"):
        return _suggest_calls(signatures.values())
    if "THEN" in terminals and last != "BECAUSE":
        return classes + _suggest_attributes(a for a in attributes if a.origin is not Origin.INPUT)
    return classes if {"PRIORS", "FINAL", "UNLESS"} & set(terminals) else []


def _suggest_arguments(
    scope: Scope, signature: Signature, tokens: Sequence[Token]
) -> list[_Candidate]:
    """Return an option's values after `=`, and elsewhere the option names and input recipes."""
    if tokens[-1].type != "EQUAL":
        options = [_Candidate(f"{o.name}=", CompletionItemKind.Property) for o in signature.options]
        return options + _suggest_calls(RECIPES.values() if signature.input_count else ())
    names_by_kind = {"class": scope.classes, "band": scope.image.bands if scope.image else ()}
    return _suggest_values(
        format_name(value) if isinstance(value, str) else format_number(value)
        for option in signature.options
        if option.name == tokens[-2].text
        for value in names_by_kind.get(option.kind, option.choices)
    )


def _list_categories(scope: Scope, attribute_token: Token) -> list[str]:
    attribute = scope.attributes.get(get_token_name(attribute_token))
    return [format_label(value) for value in attribute.values] if attribute else []


def _suggest_attributes(attributes: Iterable[Attribute]) -> list[_Candidate]:
    return [
        _Candidate(format_name(a.name), CompletionItemKind.Field, describe_attribute(a))
        for a in attributes
    ]


def _suggest_calls(signatures: Iterable[Signature]) -> list[_Candidate]:
    return [_Candidate(s.name, CompletionItemKind.Function, describe_call(s)) for s in signatures]


def _suggest_values(labels: Iterable[str]) -> list[_Candidate]:
    return [_Candidate(label, CompletionItemKind.EnumMember) for label in labels]
