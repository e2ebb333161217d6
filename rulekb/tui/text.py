"""Rich text helpers. All widths are in terminal cells.

Users' text must be passed to Textual as `Text`, because a string like `[x = y]` is read as markup.
"""

from collections.abc import Iterable
from functools import lru_cache

from rich.console import Console
from rich.text import Text

from rulekb.language import highlight_tokens
from rulekb.model import ClassDefinition, RuleBase
from rulekb.model.colours import get_class_colours
from rulekb.tui.theme import Palette
from rulekb.views.style import render_bar, render_text

_CONSOLE = Console()


def render_inline(text: object, style: str = "") -> Text:
    """Return `text` on one line, with line breaks and control characters escaped."""
    return render_text(str(text).replace("\n", "\\n").replace("\t", " "), style)


def highlight_rule_text(source: str, palette: Palette, selected_number: int | None = None) -> Text:
    """Highlight the syntax of `source`, and invert its number at index `selected_number`."""
    styles = {
        **dict.fromkeys(("comment", "property", "punctuation"), palette.muted),
        **dict.fromkeys(("keyword", "function"), palette.keyword),
        **dict.fromkeys(("class", "rule"), "bold"),
        "attribute": palette.attribute,
        "number": palette.number,
        "value": palette.value,
    }
    text, number_index = Text(source), 0
    for start, end, role in highlight_tokens(source):
        text.stylize(styles.get(role, ""), start, end)
        if role == "number" and number_index == selected_number:
            text.stylize("reverse", start, end)
        number_index += role == "number"
    return text


@lru_cache(maxsize=4)
def get_colours_by_name(classes: tuple[ClassDefinition, ...]) -> dict[str, str]:
    return dict(zip((c.name for c in classes), get_class_colours(classes), strict=True))


def render_swatch(name: str, colour: str, style: str = "") -> Text:
    """Return a square of `colour`, followed by `name` in `style`."""
    return Text.assemble(("■ ", colour), render_inline(name, style))


def render_class(rulebase: RuleBase, number: int) -> Text:
    """Return the class with `number`. Italics distinguish unknown from a class of that name."""
    if number not in (numbers := rulebase.class_numbers):
        return Text("another class" if number else "? unknown", "italic")
    name = rulebase.classes[numbers.index(number)].name
    return render_swatch(name, get_colours_by_name(rulebase.classes)[name])


def render_meter(fraction: float, width: int, colour: str) -> Text:
    """Return a bar that fills `fraction` of `width`, padded to `width`."""
    return fit_text(Text.assemble((render_bar(fraction, width).plain, colour)), width)


def fit_text(text: Text, width: int) -> Text:
    """Return a copy of `text` that is truncated or padded to `width`."""
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def justify_pair(left: Text, right: Text, width: int) -> Text:
    """Align two texts with the ends of a line. If they do not fit, `left` is truncated."""
    return Text.assemble(fit_text(left, width - right.cell_len), right)


def wrap_text(text: Text, width: int, indent: int = 0) -> list[Text]:
    lines = text.wrap(_CONSOLE, max(width - indent, 1), overflow="fold")
    return [Text.assemble(" " * indent, line) for line in lines]


def wrap_with_prefix(prefix: Text, text: Text, width: int) -> list[Text]:
    """Wrap `text` with a hanging indent, and put `prefix` in the indent of the first line."""
    first_line, *other_lines = wrap_text(text, width, prefix.cell_len)
    return [prefix + first_line[prefix.cell_len :], *other_lines]


def wrap_items(items: Iterable[Text], width: int, separator: str = " ") -> list[Text]:
    """Join `items` into lines. Only an item that is longer than a line is broken."""
    lines: list[Text] = []
    for item in items:
        if lines and lines[-1].cell_len + len(separator) + item.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], separator, item)
        else:
            lines += [item] if item.cell_len <= width else wrap_text(item, width)
    return lines
