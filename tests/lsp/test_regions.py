from lsprotocol.types import Position
from pygls.workspace import PositionCodec

from rulekb.lsp.completion import list_completions
from rulekb.lsp.document import Document
from rulekb.lsp.hover import describe_symbol

PIXEL_RULES = (
    "image\nattribute shade = brightness()\nclass pore\nrule a: if [shade < 9] then pore +1\n"
)


def list_completion_labels(line):
    document = Document(PIXEL_RULES + line, PositionCodec())
    return {item.label.strip('"') for item in list_completions(document, Position(4, len(line)))}


def test_region_statements_are_completed_from_the_region_scope():
    assert {"diameter", "mean_grey"} <= (names := list_completion_labels("region rule b: if ["))
    assert "shade" not in names
    assert list_completion_labels("region rule b: if [class = ") == {"pore", "?"}
    assert list_completion_labels("region rule b: if [pixels < 3] then ") == {"pore", "dissolve"}
    assert list_completion_labels("region step ") == {"fill", "split"}


def test_measurements_and_steps_are_described():
    lines = "region step split(class=pore)\nregion rule b: if [solidity < 1] then dissolve"
    document = Document(PIXEL_RULES + lines, PositionCodec())
    step, measurement = (
        document.find_occurrence(Position(*position)) for position in ((4, 14), (5, 22))
    )
    assert "each neck" in describe_symbol(document, step)
    assert "convex hull" in describe_symbol(document, measurement)


def test_a_step_of_the_test_for_unknown_has_its_own_description():
    lines = "unknown step vote(window=8)\nunknown step smooth(window=8)"
    document = Document(PIXEL_RULES + lines, PositionCodec())
    vote, smooth = (document.find_occurrence(Position(line, 14)) for line in (4, 5))
    assert "Withholds the label" in describe_symbol(document, vote)
    assert "the test's measure" in describe_symbol(document, smooth)


def test_nothing_is_completed_where_parsing_is_aborted():
    assert list_completion_labels("format 99 ") == set()
