"""The handlers of the LSP requests. Each answers from the analysis of the open text."""

import asyncio
from importlib.metadata import version

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from rulekb.language import format_rulebase, highlight_tokens
from rulekb.lsp.completion import list_completions
from rulekb.lsp.document import Document
from rulekb.lsp.hover import describe_symbol

_DEBOUNCE_SECONDS = 0.15
_SYMBOL_KINDS = {
    "attribute": types.SymbolKind.Field,
    "class": types.SymbolKind.Class,
    "rule": types.SymbolKind.Function,
    "test": types.SymbolKind.Event,
}
_TOKEN_TYPES = {
    **{role: role for role in ("keyword", "comment", "number", "operator", "class")},
    **{"function": "function", "property": "property", "attribute": "variable"},
    **{"rule": "method", "value": "string"},
}
"""The LSP token type of each highlighting role."""


class RulesServer(LanguageServer):
    """A language server that caches the analysis of each open document."""

    def __init__(self) -> None:
        super().__init__("rulekb", version("rulekb"), types.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}

    def get_document(self, uri: str) -> Document:
        """Return the analysis of the current text at `uri`."""
        source = self.workspace.get_text_document(uri).source
        if uri not in self.documents or self.documents[uri].source != source:
            self.documents[uri] = Document(source, self.workspace.position_codec)
        return self.documents[uri]

    def publish_diagnostics(self, uri: str) -> None:
        """Send the problems of `uri` to the client, or clear them if the document is closed."""
        params = types.PublishDiagnosticsParams(uri, [])
        if text_document := self.workspace.text_documents.get(uri):
            diagnostics = [diagnostic for _, diagnostic in self.get_document(uri).diagnostics]
            params = types.PublishDiagnosticsParams(uri, diagnostics, text_document.version)
        self.text_document_publish_diagnostics(params)


server = RulesServer()


def start_language_server() -> None:
    """Serve on standard input and output until the client exits."""
    server.start_io()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def on_open(params: types.DidOpenTextDocumentParams) -> None:
    server.publish_diagnostics(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
async def on_change(params: types.DidChangeTextDocumentParams) -> None:
    await asyncio.sleep(_DEBOUNCE_SECONDS)
    current = server.workspace.text_documents.get(params.text_document.uri)
    if current and current.version == params.text_document.version:
        server.publish_diagnostics(current.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def on_close(params: types.DidCloseTextDocumentParams) -> None:
    server.documents.pop(params.text_document.uri, None)
    server.publish_diagnostics(params.text_document.uri)


@server.feature(
    types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["[", "(", '"'])
)
def provide_completions(params: types.CompletionParams) -> types.CompletionList:
    items = list_completions(server.get_document(params.text_document.uri), params.position)
    return types.CompletionList(is_incomplete=False, items=items)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def provide_hover(params: types.HoverParams) -> types.Hover | None:
    document = server.get_document(params.text_document.uri)
    occurrence = document.find_occurrence(params.position)
    if occurrence is None or not (text := describe_symbol(document, occurrence)):
        return None
    content = types.MarkupContent(types.MarkupKind.PlainText, text)
    return types.Hover(content, document.get_token_range(occurrence.token))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def provide_definition(params: types.DefinitionParams) -> types.Location | None:
    document = server.get_document(uri := params.text_document.uri)
    occurrence = document.find_occurrence(params.position)
    token = document.scope.definitions.get(occurrence.key) if occurrence else None
    return types.Location(uri, document.get_token_range(token)) if token else None


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def provide_references(params: types.ReferenceParams) -> list[types.Location]:
    document = server.get_document(uri := params.text_document.uri)
    if (symbol := document.find_occurrence(params.position)) is None:
        return []
    declaration = document.scope.definitions.get(symbol.key)
    return [
        types.Location(uri, document.get_token_range(occurrence.token))
        for occurrence in document.scope.occurrences
        if occurrence.key == symbol.key
        and (params.context.include_declaration or occurrence.token != declaration)
    ]


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def provide_symbols(params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    document = server.get_document(params.text_document.uri)
    definitions = sorted(document.scope.definitions.items(), key=lambda item: item[1].start)
    return [
        types.DocumentSymbol(
            token.text,
            _SYMBOL_KINDS[kind],
            name_range := document.get_token_range(token),
            name_range,
        )
        for (kind, _, _), token in definitions
        if kind in _SYMBOL_KINDS
    ]


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def format_document(params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    document = server.get_document(params.text_document.uri)
    if document.analysis.errors:
        return None
    text = format_rulebase(document.rulebase)
    full_range = types.Range(types.Position(0, 0), document.offset_to_position(len(document.text)))
    return [] if text == document.text else [types.TextEdit(full_range, text)]


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix])
)
def provide_quick_fixes(params: types.CodeActionParams) -> list[types.CodeAction]:
    uri = params.text_document.uri
    return [
        types.CodeAction(
            problem.fix,
            types.CodeActionKind.QuickFix,
            diagnostics=[diagnostic],
            edit=types.WorkspaceEdit(
                {uri: [types.TextEdit(diagnostic.range, problem.replacement)]}
            ),
        )
        for problem, diagnostic in server.get_document(uri).diagnostics
        if problem.replacement is not None
        and params.range.start.line <= diagnostic.range.start.line <= params.range.end.line
    ]


@server.feature(
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL,
    types.SemanticTokensLegend(token_types=list(_TOKEN_TYPES.values()), token_modifiers=[]),
)
def provide_semantic_tokens(params: types.SemanticTokensParams) -> types.SemanticTokens:
    """Return delta-encoded highlighting, for editors that do not read TextMate grammars."""
    document, roles = server.get_document(params.text_document.uri), list(_TOKEN_TYPES)
    data, previous = [], types.Position(0, 0)
    for start, end, role in highlight_tokens(document.text):
        if role in _TOKEN_TYPES:
            position = document.offset_to_position(start)
            line_delta = position.line - previous.line
            column_delta = position.character - (0 if line_delta else previous.character)
            length = document.count_code_units(document.text[start:end])
            data += [line_delta, column_delta, length, roles.index(role), 0]
            previous = position
    return types.SemanticTokens(data)
