"""The pane that shows the open table's rows, selected by a view and a filter, and sorted."""

from typing import Any, ClassVar

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input, Static

from rulekb.errors import RulekbError
from rulekb.language.literals import format_label
from rulekb.model.pixels import Array
from rulekb.names import pluralize
from rulekb.tui.notifications import show_message
from rulekb.tui.text import render_inline
from rulekb.tui.widgets.bars import SearchInput
from rulekb.tui.widgets.data_pane import DataPane, format_rank
from rulekb.tui.widgets.dialogs import ListDialog
from rulekb.tui.widgets.pane import bind_key
from rulekb.tui.widgets.row_grid import RowGrid
from rulekb.views.phrases import format_percent
from rulekb.views.style import render_text
from rulekb.workspace.jobs import Job
from rulekb.workspace.labelling import CursorPosition
from rulekb.workspace.live_labels import LabelComparison
from rulekb.workspace.rule_edits import find_rule
from rulekb.workspace.workspace import TableWorkspace

_FILE_ORDER = ("row", False)
_MAX_ROW_NUMBER_DIGITS = 18


class TablePane(DataPane):
    TITLE = "Rows"
    VIEWS = ("all", "mistakes", "rule", "changed")
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key(
            "slash",
            "start_search",
            "Filter, as in age>60; search the cells; #12 goes to a row",
            "Filter",
        ),
        bind_key("s", "sort_rows", "Sort the rows; a click on a column's name does too", "Sort"),
        bind_key("m", "list_class_errors", "List each class's mistakes"),
        bind_key("c", "add_test", "Keep the row as a test case in the rules"),
        bind_key("escape", "clear_search"),
    ]

    workspace: TableWorkspace

    def __init__(self, workspace: TableWorkspace) -> None:
        super().__init__(workspace)
        self._grid = RowGrid()
        self._search = SearchInput(self._grid, "age>60 housing=rent, text in any cell, or #ROW")
        self._filter_error = Static(classes="filter-error")
        self._filter_error.display = False
        self._row_order = _FILE_ORDER  # A column name, and whether the order is descending.

    def compose(self) -> ComposeResult:
        yield self.tab_bar
        yield Static("No table is open.\nPress o to open one.", classes="placeholder")
        yield self._search
        yield self._filter_error
        yield self._grid

    def on_mount(self) -> None:
        self.connect_deferred(self._update_rule_view, self.workspace.editor.selection_changed)
        self.connect_deferred(self._update_cursor, self.workspace.inspector.cursor_changed)

    def update_content(self, reset_cursor: bool = False) -> None:
        workspace, comparison = self.workspace, self.workspace.labels.comparison
        if comparison is None:
            workspace.jobs.cancel_job("list the rows")
            self._grid.clear_rows()
            workspace.navigator.restrict_to_rows(None)
            return
        labelling, query = comparison.current, self._search.value.strip()
        view, row_order = self.view, self._row_order
        rule = find_rule(labelling.rulebase, workspace.editor.selection.rule_name)

        def query_rows(job: Job) -> Array | str:
            """Return the indices of the rows to display, or the filter's error message."""
            row_mask = np.full(len(labelling.labels), view == "all")
            if view == "mistakes":
                row_mask = labelling.error_mask
            elif view == "rule" and rule:
                row_mask = labelling.compute_firing(rule)
            elif view == "changed" and comparison.changed_mask is not None:
                row_mask = comparison.changed_mask
            try:
                return labelling.query_rows(row_mask, "" if query[:1] == "#" else query, *row_order)
            except RulekbError as error:
                return str(error)

        def show_rows(rows: Array | str) -> None:
            self._filter_error.display = isinstance(rows, str)
            if isinstance(rows, str):
                self._filter_error.update(render_text(rows))
                rows = self._grid.row_indices
            self._grid.show_rows(comparison, rows)
            workspace.navigator.restrict_to_rows(
                rows if query or row_order != _FILE_ORDER else None
            )
            if reset_cursor:
                self._grid.select_line(0)
            self._update_title()

        workspace.jobs.start_job("list the rows", query_rows, show_rows)

    def render_summary(self, comparison: LabelComparison[Any]) -> Text:
        errors = ", ".join(
            f"{name} {error_count:,} of {row_count:,}"
            for name, error_count, row_count in comparison.current.class_errors
        )
        return super().render_summary(comparison) + render_inline(errors and f" · wrong: {errors}")

    def _update_rule_view(self) -> None:
        if self.view == "rule":
            self.update_content()

    def _update_cursor(self) -> None:
        if position := self.workspace.inspector.position:
            self._grid.set_cursor(position.y)
            self._update_title()

    def _update_title(self) -> None:
        if labelling := self.workspace.labels.current:
            browser, (column_name, descending) = self.workspace.browser, self._row_order
            listed_count, row_count = len(self._grid.row_indices), len(labelling.labels)
            prefix = f"{listed_count:,} of " if listed_count < row_count else ""
            items = (
                browser.names[browser.index],
                prefix + pluralize(row_count, "row"),
                "" if self._row_order == _FILE_ORDER else f"by {column_name} {'↑↓'[descending]}",
                format_rank(self.workspace.inspector.misclassification),
            )
            self.border_title = render_inline(" · ".join(filter(None, items)))

    def _sort_by_column(self, column_name: str) -> None:
        """Sort in ascending order, or reverse the order if it is by `column_name` already."""
        self._row_order = column_name, self._row_order == (column_name, False)
        self.update_content(reset_cursor=True)

    def on_row_grid_header_clicked(self, message: RowGrid.HeaderClicked) -> None:
        self._sort_by_column(message.column_name)

    def on_input_changed(self, event: Input.Changed) -> None:
        is_row_number = event.value.startswith("#")
        self.update_content(reset_cursor=bool(event.value) and not is_row_number)
        digits = event.value.strip().removeprefix("#").replace(",", "")
        row_count = len(labelling.labels) if (labelling := self.workspace.labels.current) else 0
        if row_count and is_row_number and digits.isdecimal():
            row_number = max(1, min(int(digits[:_MAX_ROW_NUMBER_DIGITS]), row_count))
            self.workspace.inspector.move_cursor(CursorPosition(0, row_number - 1))

    def action_sort_rows(self) -> None:
        if labelling := self.workspace.labels.current:
            names = dict.fromkeys(
                (self._row_order[0], "row", "confidence", *labelling.column_names)
            )
            ListDialog(
                "Sort the rows by (the same again turns them round)",
                [(name, render_inline(name)) for name in names],
            ).show_dialog(self._sort_by_column)

    def action_list_class_errors(self) -> None:
        def show_class_errors(class_name: str) -> None:
            self._search.set_query(f"true={format_label(class_name)}")
            self.set_view("mistakes")

        labelling = self.workspace.labels.current
        choices = [
            (
                name,
                render_inline(
                    f"{format_percent(errors / rows):>6}  {name}: {errors:,} of {rows:,}"
                ),
            )
            for name, errors, rows in (labelling.class_errors if labelling else ())
        ]
        if choices:
            ListDialog("Show the wrong rows of which class?", choices).show_dialog(
                show_class_errors
            )
        else:
            show_message(self, "Mistakes need true classes: `target` names their column.")

    def action_add_test(self) -> None:
        self.workspace.table_actions.add_row_as_test()

    def action_start_search(self) -> None:
        self._search.start_search()

    def action_clear_search(self) -> None:
        self._search.action_clear_search()
