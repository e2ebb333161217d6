"""A virtualised table of rows, with each row's predicted and true class in frozen columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rulekb.model.pixels import Array
from rulekb.tui.text import fit_text, render_class, render_inline
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.data_pane import CursorMoved
from rulekb.tui.widgets.entry_list import CURSOR_BINDINGS, render_strip
from rulekb.tui.widgets.pane import bind_key
from rulekb.workspace.labelling import CursorPosition
from rulekb.workspace.live_labels import LabelComparison

if TYPE_CHECKING:
    import polars as pl

    from rulekb.workspace.tables import TableLabelling

_MAX_COLUMN_WIDTH = 24
_WIDTH_SAMPLE_SIZE = 100


class RowGrid(ScrollView, can_focus=True):
    """Displays the table rows `row_indices` in that order. Row indices count from 0."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *CURSOR_BINDINGS,
        bind_key("left", "scroll_columns(-1)", "Scroll the columns to the left"),
        bind_key("right", "scroll_columns(1)", "Scroll the columns to the right"),
        bind_key("enter", "ask_why", "Ask why; a click does too", "Why?"),
    ]
    COMPONENT_CLASSES: ClassVar[set[str]] = {"entry--cursor"}
    ALLOW_SELECT = False

    @dataclass
    class HeaderClicked(Message):
        column_name: str

    def __init__(self) -> None:
        super().__init__()
        self.row_indices: Array = np.empty(0, int)
        self._cursor_row = 0  # An index into the table.
        self._cursor_line = 0  # An index into `row_indices`.
        self._comparison: LabelComparison[TableLabelling] | None = None
        self._first_column = self._class_column_width = 0
        self._column_widths: dict[str, int] = {}

    def show_rows(self, comparison: LabelComparison[TableLabelling], row_indices: Array) -> None:
        if (
            self._comparison is None
            or comparison.current.cells is not self._comparison.current.cells
        ):
            self._column_widths, self._first_column = {}, 0
        self._comparison, self.row_indices = comparison, row_indices
        name_width = max(map(cell_len, comparison.current.rulebase.class_names), default=0)
        self._class_column_width = max(len("predicted "), min(_MAX_COLUMN_WIDTH, name_width) + 3)
        self.virtual_size = Size(1, len(row_indices) + 1)
        self.set_cursor(self._cursor_row)

    def clear_rows(self) -> None:
        self._comparison, self.row_indices, self._cursor_row = None, np.empty(0, int), 0
        self.refresh()

    def set_cursor(self, row_index: int) -> None:
        """Move the cursor to a row. If that row is not displayed, the cursor stays on its line."""
        self._cursor_row, lines = row_index, np.flatnonzero(self.row_indices == row_index)
        self._cursor_line = int(lines[0]) if len(lines) else self._cursor_line
        # The region is two lines high, because the header covers the first visible line.
        region = Region(0, self._cursor_line, 1, 2)
        self.scroll_to_region(region, animate=False, immediate=True, force=True)
        self.refresh()

    def select_line(self, line: int, asks_why: bool = False) -> None:
        """Move the cursor to `row_indices[line]` on behalf of the user. `line` is clamped."""
        if len(self.row_indices):
            self.set_cursor(int(self.row_indices[max(0, min(line, len(self.row_indices) - 1))]))
            self.post_message(CursorMoved(CursorPosition(0, self._cursor_row), asks_why))

    def action_move_cursor(self, offset: int) -> None:
        # If the cursor's row is no longer displayed, its line already has the next row.
        is_on_next_row = offset > 0 and self._cursor_row not in self.row_indices
        self.select_line(self._cursor_line + offset - is_on_next_row)

    def action_move_page(self, direction: int) -> None:
        self.action_move_cursor(direction * max(1, self.size.height - 1))

    def action_ask_why(self) -> None:
        self.select_line(self._cursor_line, asks_why=True)

    def action_scroll_columns(self, offset: int) -> None:
        if self._comparison:
            last_column = self._comparison.current.cells.width - 1
            self._first_column = max(0, min(self._first_column + offset, last_column))
            self.refresh()

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if "column" in event.style.meta:
            self.post_message(self.HeaderClicked(event.style.meta["column"]))
        elif offset.y == 0:
            self.action_scroll_columns(1 if 2 * offset.x > self.size.width else -1)
        else:
            self.select_line(offset.y - 1 + self.scroll_offset.y, asks_why=True)

    def render_line(self, y: int) -> Strip:
        style, line = self.rich_style, y - 1 + self.scroll_offset.y
        if self._comparison is None or (y and line >= len(self.row_indices)):
            return Strip.blank(self.size.width, style)
        labelling, row = self._comparison.current, int(self.row_indices[line]) if y else None
        if row is None:
            style += Style(bold=True, color=get_palette(self).muted)
            text = self._render_frozen_headers(labelling)
        else:
            if row == self._cursor_row:
                style += self.get_component_rich_style("entry--cursor").background_style
            text = self._render_frozen_cells(self._comparison, row)
        for index in range(self._first_column, labelling.cells.width):
            if text.cell_len >= self.size.width:
                break
            column = labelling.cells.to_series(index)
            cell = (
                _render_header(column.name, column.name)
                if row is None
                else _render_cell(column[row])
            )
            text += fit_text(cell, self._get_column_width(column)) + Text("  ")
        return render_strip(self, fit_text(text, self.scrollable_content_region.width), style)

    def _get_column_width(self, column: pl.Series) -> int:
        if column.name not in self._column_widths:
            sample = column.gather_every(1 + len(column) // _WIDTH_SAMPLE_SIZE).to_list()
            width = max(_render_cell(value).cell_len for value in (column.name, *sample))
            self._column_widths[column.name] = min(_MAX_COLUMN_WIDTH, width)
        return self._column_widths[column.name]

    def _render_frozen_headers(self, labelling: TableLabelling) -> Text:
        width = self._class_column_width
        return Text.assemble(
            _render_header(f" {'row':>{_get_row_number_width(labelling)}} ", "row"),
            _render_header("predicted".ljust(width), "predicted"),
            _render_header("conf  ", "confidence"),
            "" if labelling.truth is None else _render_header("true".ljust(width + 2), "true"),
            "│ ",
        )

    def _render_frozen_cells(self, comparison: LabelComparison[TableLabelling], row: int) -> Text:
        palette, labelling, width = get_palette(self), comparison.current, self._class_column_width
        label = int(labelling.labels[row])
        is_changed = comparison.changed_mask is not None and comparison.changed_mask[row]
        cursor_colour = palette.number if self.has_focus else palette.faint
        text = Text.assemble(
            ("▌" if row == self._cursor_row else " ", cursor_colour),
            (f"{row + 1:>{_get_row_number_width(labelling)}}", palette.muted),
            ("●" if is_changed else " ", palette.number),
            fit_text(render_class(labelling.rulebase, label), width - 1),
            f" {labelling.confidence[row]:.2f}  ",
        )
        if labelling.truth is not None:
            true_label, truth_cell = int(labelling.truth[row]), Text()
            if true_label and true_label == label:
                truth_cell = Text("✓", palette.success)
            elif true_label:
                true_class = render_class(labelling.rulebase, true_label)
                truth_cell = Text.assemble(("✗ ", palette.error), true_class)
            text += fit_text(truth_cell, width + 2)
        return text + Text("│ ", palette.faint)


def _get_row_number_width(labelling: TableLabelling) -> int:
    return max(len("row"), len(str(len(labelling.labels))))


def _render_cell(value: object) -> Text:
    return render_inline("" if value is None else str(value)[: 2 * _MAX_COLUMN_WIDTH])


def _render_header(label: str, column_name: str) -> Text:
    return Text.assemble(_render_cell(label), meta={"column": column_name})
