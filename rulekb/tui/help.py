"""The help screen and the command palette, which are generated from the widgets' key bindings."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.containers import VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import Static

from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.canvas import BrushCanvas
from rulekb.tui.widgets.editor_pane import EditorPane
from rulekb.tui.widgets.pane import RuleCommandPane, ShowPane, find_pane

_SECTION_TITLES: dict[type, str] = {
    RuleCommandPane: "The selected rule",
    BrushCanvas: "While painting",
}
_ACTIONS_OMITTED_FROM_PALETTE = ("move_cursor", "toggle_stroke", "select_class")
_INTRODUCTION = (
    "To correct a wrong region, click it or press n for the next error. Press p for proposed "
    "edits, or select a rule in Why and adjust it with + and - or edit it with e. "
    "Save with Ctrl+S."
)


class Command(NamedTuple):
    """A key binding, its section of the help, and the widget that runs its action."""

    section: str
    binding: Binding
    widget: Widget


def iter_commands(screen: Screen[Any]) -> Iterator[Command]:
    """Yield each binding with a tooltip that one of our classes on `screen` declares, once."""
    visited_classes: set[type] = set()
    for widget in (screen, *screen.query("Pane, ImageView, RowGrid")):
        pane = find_pane(widget)
        for cls in reversed(type(widget).__mro__):
            if cls not in visited_classes and cls.__module__.startswith("rulekb"):
                visited_classes.add(cls)
                section = _SECTION_TITLES.get(cls) or (pane.TITLE if pane else "Anywhere")
                bindings = vars(cls).get("BINDINGS", ())
                yield from (Command(section, b, widget) for b in bindings if b.tooltip)


def _format_keys(app: App[Any], binding: Binding) -> str:
    return " ".join(dict.fromkeys(map(app.get_key_display, Binding.make_bindings([binding]))))


class BindingProvider(Provider):
    """Lists the key bindings in the command palette."""

    def _iter_entries(self) -> Iterator[tuple[str, str, partial[Any]]]:
        for section, binding, widget in iter_commands(self.screen):
            is_omitted = binding.action.startswith(_ACTIONS_OMITTED_FROM_PALETTE)
            if not (is_omitted or isinstance(widget, EditorPane)):
                help_text = f"{_format_keys(self.app, binding)} · {section}"
                yield binding.tooltip, help_text, partial(self._run_binding, binding, widget)

    async def _run_binding(self, binding: Binding, widget: Widget) -> None:
        if pane := find_pane(widget):
            pane.post_message(ShowPane(pane.PANE_ID))
        self.screen.call_later(widget.run_action, binding.action)

    async def discover(self) -> Hits:
        for text, help_text, callback in self._iter_entries():
            yield DiscoveryHit(text, callback, help=help_text)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for text, help_text, callback in self._iter_entries():
            if score := matcher.match(text):
                yield Hit(score, matcher.highlight(text), callback, help=help_text)


class HelpScreen(ModalScreen[None]):
    """Lists the key bindings of `screen` by section."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q,f1", "dismiss")]

    def __init__(self, screen: Screen[None]) -> None:
        super().__init__()
        self._commands = list(iter_commands(screen))

    def compose(self) -> ComposeResult:
        palette = get_palette(self)
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", style=palette.number, no_wrap=True)
        for section in dict.fromkeys(command.section for command in self._commands):
            table.add_row()
            table.add_row("", Text(section, f"bold {palette.attribute}"))
            for binding in (c.binding for c in self._commands if c.section == section):
                table.add_row(Text(_format_keys(self.app, binding)), Text(binding.tooltip))
        with VerticalScroll(classes="dialog") as container:
            container.border_title, container.border_subtitle = "Help", "↑↓ scroll · esc close"
            yield Static(_INTRODUCTION)
            yield Static(table)
