"""The dialog that shows how a row's label changes with its values, updated on each keystroke."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Input, Static

from rulekb.queries.answers import WhatIf
from rulekb.tui.widgets.dialogs import Dialog
from rulekb.views.answers import render_what_if
from rulekb.views.style import render_text
from rulekb.workspace.table_actions import TableActions


class WhatIfDialog(Dialog):
    AUTO_FOCUS = "Input"

    def __init__(self, table_actions: TableActions, row_number: int) -> None:
        super().__init__(f"What if, in row {row_number}")
        self._table_actions, self._result_view = table_actions, Static()

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as container:
            container.border_title, container.border_subtitle = self.question, "esc close"
            yield Input(placeholder="NAME=VALUE, one or more; ? is missing", compact=True)
            yield self._result_view

    def on_mount(self) -> None:
        self._table_actions.request_what_if("", self._show_result)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._table_actions.request_what_if(event.value, self._show_result)

    def _show_result(self, result: WhatIf | str) -> None:
        content = render_text(result) if isinstance(result, str) else render_what_if(result)
        self._result_view.update(content)
