"""The server, started as an editor starts it and driven by pygls's client."""

import asyncio
import sys
from itertools import count

import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from rulekb.language.formulas import FUNCTIONS

pytestmark = pytest.mark.asyncio(loop_scope="module")

IMAGE_RULES = """\
match evidence
image bands red, green range 0..255 grid 1

class "🌱 plant"
class soil

level 1

# Leaves are bright.
attribute light = mean(brightness(band=green), window=4)

rule leaf:
  if [light > 9]
  then "🌱 plant" +2, soil -1 (coverage: 0.25, precision: 0.9)

level 2

attribute left = neighbour(dx=-1)

rule next_to_soil:
  if [left = soil]
  then soil +1
"""


class Editor:
    """An LSP client with one open document. `|` in a text marks the cursor."""

    def __init__(self):
        self.client = LanguageClient("tests", "1")
        self.published = asyncio.Queue()
        self._document_numbers = count()

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def queue_diagnostics(params):
            self.published.put_nowait(params)

    async def wait_for_diagnostics(self):
        return list((await asyncio.wait_for(self.published.get(), 30)).diagnostics)

    async def open_document(self, text):
        self.document = types.TextDocumentIdentifier(
            f"untitled:{next(self._document_numbers)}.rules"
        )
        lines = text.partition("|")[0].split("\n")
        self.cursor = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        item = types.TextDocumentItem(self.document.uri, "rulekb", 1, text.replace("|", ""))
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.wait_for_diagnostics()

    def change_text(self, text, version):
        document = types.VersionedTextDocumentIdentifier(version, self.document.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def send_request(self, request, params_class, **fields):
        params = params_class(text_document=self.document, **fields)
        return await asyncio.wait_for(
            getattr(self.client, f"text_document_{request}_async")(params), 30
        )


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def editor():
    editor = Editor()
    await editor.client.start_io(sys.executable, "-m", "rulekb", "lsp", "--stdio")
    await editor.client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    editor.client.initialized(types.InitializedParams())
    yield editor
    await editor.client.shutdown_async(None)
    editor.client.exit(None)
    await editor.client.stop()


def range_to_tuple(text_range):
    return text_range.start.line, text_range.start.character, text_range.end.character


async def test_diagnostics_are_updated_after_each_change(editor):
    assert await editor.open_document(IMAGE_RULES) == []
    editor.change_text(IMAGE_RULES.replace("soil -1", "s -1"), 2)
    editor.change_text(IMAGE_RULES.replace("soil -1", "sol -1").replace("\n", "\r\n"), 3)
    while "sol" not in (diagnostics := await editor.wait_for_diagnostics())[0].message:
        pass
    assert [(range_to_tuple(d.range), d.message) for d in diagnostics] == [
        ((13, 22, 25), "undeclared class sol\ndid you mean soil?")  # The emoji is two UTF-16 units.
    ]
    context = types.CodeActionContext(diagnostics)
    (fix,) = await editor.send_request(
        "code_action", types.CodeActionParams, range=diagnostics[0].range, context=context
    )
    (edit,) = fix.edit.changes[editor.document.uri]
    assert (edit.range, edit.new_text) == (diagnostics[0].range, "soil")
    editor.change_text(IMAGE_RULES, 4)
    assert await editor.wait_for_diagnostics() == []


@pytest.mark.parametrize(
    ("prefix", "expected", "excluded"),
    [
        ("ru|", {"rule", "attribute"}, {"light"}),
        ("rule new: |", {"if"}, {"rule"}),
        ("rule new: if [li|", {"light", "left"}, {"soil", "rule"}),
        ("rule new: if [left = |]", {"soil", '"🌱 plant"', "?"}, {"light"}),
        ("rule new: if [light > 1] |", {"then"}, {"soil"}),
        ('rule new: if [light > 1] then soil +1, "|', {'"🌱 plant"'}, {"light"}),
        ("rule new: if [light > 1] then soil +1 (|", {"coverage"}, {"soil"}),
        ("attribute new: |", {"number", "one", "ordered"}, {"mean"}),
        ("attribute new = |", {"mean", "power"}, {"smooth"}),
        ("attribute new = mean(brightness(), |", {"window="}, {"band="}),
        ("attribute new = mean(brightness(band=|", {"red", "green"}, {"soil"}),
        ("step |", {"smooth"}, {"mean"}),
        ("# a comment on ru|", set(), {"rule"}),
    ],
)
async def test_completion(editor, prefix, expected, excluded):
    await editor.open_document(IMAGE_RULES + prefix)
    completions = await editor.send_request(
        "completion", types.CompletionParams, position=editor.cursor
    )
    labels = {item.label for item in completions.items}
    assert labels >= expected
    assert not labels & excluded


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[light", "[li|ght", "Green brightness, averaged within 4 px.\nLeaves are bright."),
        ("rule leaf", "rule le|af", "precision 0.9: the share of those that have the rule's class"),
        ("mean(", "me|an(", "A, averaged within WINDOW px."),
        ("+2, soil", "+2, s|oil", "class soil, number 2"),
    ],
)
async def test_hover(editor, old, new, expected):
    await editor.open_document(IMAGE_RULES.replace(old, new))
    assert (
        expected
        in (
            await editor.send_request("hover", types.HoverParams, position=editor.cursor)
        ).contents.value
    )


TABLE_RULES = """\
attribute weight: number
attribute sex: one of f, m
attribute mass = sqrt(weight)
attribute grade: one of poor, good
class ward
rule r: if [mass > 1] then grade = poor
"""


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("otherwise |", {"ward"}),
        ("rule s: if any of ([|", {"weight", "sex", "mass", "grade"}),
        ("rule s: if true then |", {"ward", "grade"}),
        ("rule s: if true then grade = |", {"poor", "good"}),
        ("attribute a: one of x, y default |", {"x", "y"}),
        ("attribute a = 2 * |", {"weight", "mass", *FUNCTIONS}),
        ("test t: given |", {"weight", "sex"}),
        ("test t: given sex = |", {"f", "m"}),
        ("test t: given sex = f expect |", {"ward", "mass", "grade"}),
    ],
)
async def test_completion_in_formulas_groups_and_tests(editor, prefix, expected):
    await editor.open_document(TABLE_RULES + prefix)
    completions = await editor.send_request(
        "completion", types.CompletionParams, position=editor.cursor
    )
    assert {item.label for item in completions.items} == expected


@pytest.mark.parametrize(
    ("marked_text", "expected"),
    [("sq|rt", "The square root."), ("then gr|ade", "Its value comes from r.")],
)
async def test_hover_in_a_chain(editor, marked_text, expected):
    await editor.open_document(TABLE_RULES.replace(marked_text.replace("|", ""), marked_text))
    hover = await editor.send_request("hover", types.HoverParams, position=editor.cursor)
    assert expected in hover.contents.value


async def test_hover_omits_stale_statistics(editor):
    await editor.open_document(
        IMAGE_RULES.replace("0.9)", "0.9) @00000").replace("rule leaf", "rule l|eaf")
    )
    hover_text = (
        await editor.send_request("hover", types.HoverParams, position=editor.cursor)
    ).contents.value
    assert "stale" in hover_text
    assert "0.9" not in hover_text


async def test_navigation(editor):
    await editor.open_document(IMAGE_RULES.replace("[light", "[li|ght"))
    at_cursor = {"position": editor.cursor}
    assert range_to_tuple(
        (await editor.send_request("definition", types.DefinitionParams, **at_cursor)).range
    ) == (
        9,
        10,
        15,
    )
    context = types.ReferenceContext(include_declaration=False)
    references = await editor.send_request(
        "references", types.ReferenceParams, context=context, **at_cursor
    )
    assert [range_to_tuple(reference.range) for reference in references] == [(12, 6, 11)]
    names = [
        s.name for s in await editor.send_request("document_symbol", types.DocumentSymbolParams)
    ]
    assert names == ['"🌱 plant"', "soil", "light", "leaf", "left", "next_to_soil"]
    semantic_tokens = await editor.send_request("semantic_tokens_full", types.SemanticTokensParams)
    assert list(semantic_tokens.data[:15]) == [0, 0, 5, 0, 0, 0, 6, 8, 0, 0, 1, 0, 5, 0, 0]


async def test_formatting(editor):
    options = types.FormattingOptions(tab_size=2, insert_spaces=True)
    await editor.open_document(IMAGE_RULES.replace("\n  ", " ").replace(" = ", "="))
    (edit,) = await editor.send_request(
        "formatting", types.DocumentFormattingParams, options=options
    )
    assert (edit.new_text, edit.range.end) == (f"format 2\n{IMAGE_RULES}", types.Position(18, 0))
    await editor.open_document("class a b")
    assert (
        await editor.send_request("formatting", types.DocumentFormattingParams, options=options)
        is None
    )
