"""A virtualised list, which renders only the entries that are scrolled into view."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from rulekb.tui.text import wrap_text
from rulekb.tui.theme import get_palette

CURSOR_BINDINGS: list[BindingType] = [
    Binding("up,k", "move_cursor(-1)", "Up", show=False),
    Binding("down,j", "move_cursor(1)", "Down", show=False),
    Binding("pageup", "move_page(-1)", "Page up", show=False),
    Binding("pagedown", "move_page(1)", "Page down", show=False),
    Binding("home", "move_cursor(-1000000000)", "First", show=False),
    Binding("end", "move_cursor(1000000000)", "Last", show=False),
]


class Entry(NamedTuple):
    """`height` lines, which `render_lines` produces on demand. The cursor skips a `key` of None."""

    key: Hashable | None
    height: int
    render_lines: Callable[[], Sequence[Text]]


def create_entry(*lines: Text, key: Hashable | None = None) -> Entry:
    """Return an entry of `lines` that are already rendered."""
    return Entry(key, len(lines), lambda: lines)


def render_strip(widget: Widget, line: Text, base_style: Style) -> Strip:
    """Render `line` over `base_style`, padded to the width of `widget`."""
    strip = Strip(Segment.apply_style(line.render(widget.app.console), base_style))
    return strip.adjust_cell_length(widget.size.width, base_style)


class EntryList(ScrollView, can_focus=True):
    """A list with a cursor. Subclasses implement `build_entries`, and call `rebuild_entries`.

    Attributes:
        cursor_key: The key of the entry at the cursor, which the cursor follows across rebuilds.
        cursor_indices: For each key, its index among the entries that have keys.
    """

    BINDINGS: ClassVar[list[BindingType]] = CURSOR_BINDINGS
    COMPONENT_CLASSES: ClassVar[set[str]] = {"entry--cursor"}
    ALLOW_SELECT = False

    class Rebuilt(Message):
        """Posted after `rebuild_entries`."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor_key: Hashable | None = None
        self.cursor_indices: dict[Hashable, int] = {}
        self._cursor_index = 0
        self._entries: Sequence[Entry] = ()
        self._entry_offsets = [0]  # The first line of each entry, and then the total line count.
        self._selectable_entries: list[int] = []  # Maps a cursor index to an entry index.
        self._rendered_entries: dict[int, Sequence[Text]] = {}
        self._entry_width = 0

    def build_entries(self, width: int) -> Sequence[Entry]:
        raise NotImplementedError

    def get_initial_cursor_index(self) -> int:
        return 0

    def handle_cursor_move(self) -> None:
        """Called after the user has moved the cursor."""

    def handle_entry_click(self, event: events.Click) -> None:
        """Called after the user has clicked on the entry at the cursor."""

    def activate_entry(self) -> None:
        """Called after the user has double-clicked on the entry at the cursor."""

    def create_placeholder(self, message: str, width: int) -> Entry:
        return create_entry(*wrap_text(Text(message, get_palette(self).muted), width))

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.rebuild_entries())

    def on_resize(self) -> None:
        if self._available_width != self._entry_width:
            self.rebuild_entries()

    @property
    def _available_width(self) -> int:
        """The width without the column of the cursor marker."""
        return max(self.scrollable_content_region.width - 1, 0)

    def rebuild_entries(self, cursor_key: Hashable | None = None) -> None:
        """Build the entries again, and move the cursor to `cursor_key` if that is given."""
        self.cursor_key = self.cursor_key if cursor_key is None else cursor_key
        self._entry_width = self._available_width
        if not self._entry_width:
            return
        self._entries = entries = self.build_entries(self._entry_width)
        self._entry_offsets = [0, *accumulate(entry.height for entry in entries)]
        self._selectable_entries = [i for i, entry in enumerate(entries) if entry.key is not None]
        self.virtual_size = Size(self._entry_width, self._entry_offsets[-1])
        self.cursor_indices = {entries[i].key: n for n, i in enumerate(self._selectable_entries)}
        default = self.get_initial_cursor_index() if self.cursor_key is None else self._cursor_index
        self._set_cursor_index(self.cursor_indices.get(self.cursor_key, default))
        self.post_message(self.Rebuilt())

    def rebuild_from_top(self) -> None:
        """Build the entries again, and reset the cursor and the scroll position."""
        self.cursor_key = None
        self.scroll_to(y=0, animate=False, immediate=True, force=True)
        self.rebuild_entries()

    def move_cursor_to_key(self, key: Hashable) -> bool:
        """Move the cursor to the entry with `key`, and return whether there is one."""
        if key in self.cursor_indices and key != self.cursor_key:
            self._set_cursor_index(self.cursor_indices[key])
        self.refresh()
        return key in self.cursor_indices

    def _set_cursor_index(self, index: int) -> None:
        """Clamp `index` and scroll to it. The first and last also reveal the ends of the list."""
        selectable, offsets = self._selectable_entries, self._entry_offsets
        self._cursor_index = index = max(0, min(index, len(selectable) - 1))
        self.cursor_key = self._entries[selectable[index]].key if selectable else None
        if index == 0:
            self.scroll_to(y=0, animate=False, immediate=True, force=True)
        else:
            top = offsets[selectable[index]]
            bottom = offsets[-1 if index == len(selectable) - 1 else selectable[index] + 1]
            region = Region(0, top, 1, min(bottom - top, self.scrollable_content_region.height))
            self.scroll_to_region(region, animate=False, immediate=True, force=True)
        self.refresh()

    def action_move_cursor(self, offset: int) -> None:
        if not self._selectable_entries:
            self.scroll_relative(y=offset, animate=False)
            return
        previous_index = self._cursor_index
        self._set_cursor_index(previous_index + offset)
        if self._cursor_index == previous_index and offset > 0:
            self.scroll_end(animate=False)
        self.handle_cursor_move()

    def action_move_page(self, direction: int) -> None:
        mean_height = self._entry_offsets[-1] / max(len(self._selectable_entries), 1) or 1
        self.action_move_cursor(direction * max(1, int(self.size.height / mean_height)))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        index = bisect_right(self._entry_offsets, offset.y + self.scroll_offset.y) - 1
        if index < len(self._entries) and self._entries[index].key is not None:
            self._set_cursor_index(self.cursor_indices[self._entries[index].key])
            self.handle_cursor_move()
            self.handle_entry_click(event)
            if event.chain == 2:
                self.activate_entry()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._rendered_entries.clear()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        index, style = bisect_right(self._entry_offsets, y) - 1, self.rich_style
        if index >= len(self._entries):
            return Strip.blank(self.size.width, style)
        entry, marker = self._entries[index], Text(" ")
        if entry.key is not None and entry.key == self.cursor_key:
            style += self.get_component_rich_style("entry--cursor").background_style
            palette = get_palette(self)
            marker = Text("▌", palette.number if self.has_focus else palette.faint)
        lines = self._rendered_entries.get(index) or entry.render_lines()
        self._rendered_entries[index] = lines
        line_index = y - self._entry_offsets[index]
        line = lines[line_index].copy() if line_index < len(lines) else Text()
        line.truncate(self._entry_width, overflow="ellipsis")
        return render_strip(self, Text.assemble(marker, line), style)
