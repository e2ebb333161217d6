"""Single-line widgets: the tab bar, the search field and the file status."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from rulekb.tui.text import render_inline
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.pane import Pane

_ABBREVIATIONS = {"mistakes": "wrong", "probability": "prob", "attribute": "attr"}


class TabBar(Widget):
    """A row of tabs. `labels` maps each tab's id to its text, whose leading digit is its key.

    Attributes:
        visible_tabs: The tabs whose content is on screen. The others are dimmed.
        are_keys_enabled: Whether the digit keys select tabs at present.
    """

    ALLOW_SELECT = False

    @dataclass
    class Selected(Message):
        tab_id: str

    def __init__(self, labels: Mapping[str, str], id: str | None = None) -> None:
        super().__init__(id=id)
        self._labels, self._active_tab = labels, ""
        self.visible_tabs: Collection[str] = ()
        self.are_keys_enabled = True

    def set_active_tab(self, tab_id: str) -> None:
        self._active_tab = tab_id
        self.refresh()

    def render(self) -> Text:
        palette, line = get_palette(self), Text(no_wrap=True, overflow="crop")
        key_colour = palette.number if self.are_keys_enabled else palette.faint
        for tab_id, label in self._fit_labels():
            text = Text(label, "" if tab_id in self.visible_tabs else palette.muted)
            if tab_id == self._active_tab:
                text.style = f"bold underline {palette.attribute}"
            text.highlight_regex(r"^\d ", f"not underline {key_colour}")
            line += Text.assemble(text, self._separator)
        return line

    def _fit_labels(self) -> list[tuple[str, str]]:
        """Return each displayed tab's id and label, abbreviated if the bar is too narrow."""
        if self._fits_width(self._labels.values()):
            return list(self._labels.items())
        tabs = [(tab_id, _ABBREVIATIONS.get(text, text)) for tab_id, text in self._labels.items()]
        # The last tab may still be cropped, so the first is dropped while the last is active.
        is_cropped = not self._fits_width(label for _, label in tabs)
        return tabs[1:] if is_cropped and tabs[-1][0] == self._active_tab else tabs

    def _fits_width(self, labels: Iterable[str]) -> bool:
        return len(" ".join(labels)) <= self.size.width

    @property
    def _separator(self) -> str:
        wide_length = sum(len(label) + 2 for label in self._labels.values())
        return "  " if wide_length <= self.size.width else " "

    def on_click(self, event: events.Click) -> None:
        right_edge = self.gutter.left
        for tab_id, label in self._fit_labels():
            right_edge += len(label + self._separator)
            if event.x < right_edge:
                self.post_message(self.Selected(tab_id))
                return


class SearchInput(Input):
    """A field that is hidden while it is empty. Enter and Escape return the focus to `results`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,down", "confirm_search", "Done", key_display="⏎"),
        Binding("escape", "clear_search", "Clear"),
    ]

    def __init__(self, results: Widget, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, compact=True)
        self._results = results
        self.display = False

    def start_search(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def set_query(self, query: str) -> None:
        self.value, self.display = query, bool(query)

    def action_confirm_search(self) -> None:
        self.screen.set_focus(self._results)
        self.display = bool(self.value)

    def action_clear_search(self) -> None:
        self.screen.set_focus(self._results)
        self.set_query("")


class FileStatus(Pane):
    """The name of the draft's file, and whether it has unsaved changes."""

    PANE_ID = "file-status"
    _displayed_state: object = None

    def on_mount(self) -> None:
        workspace = self.workspace
        self.connect_deferred(self.update_content, workspace.draft.changed, workspace.saver.changed)

    def update_content(self) -> None:
        # Refreshing this corner after every edit would redraw the full width of the screen.
        if self._displayed_state != (state := self._get_state()):
            self._displayed_state = state
            self.refresh()

    def _get_state(self) -> tuple[str, str]:
        draft, is_saving = self.workspace.draft, self.workspace.saver.is_saving
        suffix = " saving…" if is_saving else " ● unsaved" if draft.has_unsaved_work else ""
        return draft.path.name, suffix

    def render(self) -> Text:
        file_name, suffix = self._get_state()
        text = render_inline(file_name, "bold")
        text.truncate(max(1, self.size.width - len(suffix)), overflow="ellipsis")
        return Text.assemble(text, (suffix, get_palette(self).number), no_wrap=True)
