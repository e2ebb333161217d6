"""Building blocks of all Rich output.

Users' text is always wrapped in `Text`, because Rich reads `[x = y]` in a string as markup.
"""

from collections.abc import Iterable

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from rulekb.escaping import escape_control_characters
from rulekb.model import RuleBase
from rulekb.model.colours import get_class_colours
from rulekb.names import pluralize


def render_text(text: object, style: str = "") -> Text:
    """Return `text` without markup, and with its control characters escaped."""
    return Text(escape_control_characters(text), style)


def render_heading(text: str) -> Text:
    """Return `text` in bold, after a blank line."""
    return render_text(f"\n{text}", "bold")


def render_omitted_count(count: int, noun: str, hint: str = "") -> list[Text]:
    """Return the line under a truncated list, or no line if `count` is not positive."""
    return [render_text(f"and {pluralize(count, noun)}{hint}", "dim")] if count > 0 else []


def render_class_label(rulebase: RuleBase, name: str | None, style: str = "") -> Text:
    """Return a swatch of the class's colour and its `name`. None is rendered as unknown."""
    if name is None:
        return render_text("  unknown", "dim")
    colour = get_class_colours(rulebase.classes)[rulebase.class_names.index(name)]
    return Text.assemble(("■ ", colour), render_text(name, style))


def render_attribute_label(name: str, description: str | None) -> RenderableType:
    """Return an attribute's `name`, with its `description` indented below it."""
    label = render_text(name, "cyan")
    return (
        Group(label, Padding.indent(render_text(description, "dim"), 2)) if description else label
    )


def render_bar(fraction: float, width: int = 20) -> Text:
    """Return a horizontal bar that fills `fraction` of `width` terminal cells."""
    full_cells, eighths = divmod(round(max(0.0, min(1.0, fraction)) * width * 8), 8)
    return Text("█" * full_cells + " ▏▎▍▌▋▊▉"[eighths].strip(), "cyan")


def left_column(title: str = "") -> Column:
    """Return a left-aligned table column."""
    return Column(render_text(title), overflow="fold")


def right_column(title: str) -> Column:
    """Return a right-aligned table column, for numbers."""
    return Column(render_text(title), justify="right", overflow="fold")


def create_table(*columns: Column, rows: Iterable[Iterable[RenderableType]] = ()) -> Table:
    """Return a table of `rows`, with a line under its header and no other borders."""
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for cells in rows:
        table.add_row(*cells)
    return table
