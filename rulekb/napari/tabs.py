"""The panel's tabs: the rules with their editor, the explanation, and the history."""

from qtpy import QtWidgets as qt
from qtpy.QtCore import QSignalBlocker
from qtpy.QtGui import QFontDatabase

from rulekb.engine.descriptions import describe_rule
from rulekb.language.printer import get_testable_attributes
from rulekb.napari.controls import (
    create_button,
    create_label,
    create_list,
    create_list_item,
    lay_out_rows,
)
from rulekb.store import Revision
from rulekb.views.phrases import format_reason_share
from rulekb.views.summary import format_summary
from rulekb.workspace.editor import TextEdit
from rulekb.workspace.rule_edits import format_rule_for_editing
from rulekb.workspace.undo import Snapshot
from rulekb.workspace.workspace import ImageWorkspace

_EDITOR_HEIGHT = 110


class RulesTab(qt.QWidget):
    """Lists the rules. Valid text in the editor enters the draft at once, as one undoable edit."""

    def __init__(self, workspace: ImageWorkspace) -> None:
        super().__init__()
        self._draft, self._editor, self._brush = workspace.draft, workspace.editor, workspace.brush
        self.rule_list, self.problem_label = create_list(), create_label()
        self.text_editor = qt.QPlainTextEdit(
            maximumHeight=_EDITOR_HEIGHT,
            placeholderText="Select a rule to edit it, or write one.",
            font=QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont),
            styleSheet="QPlainTextEdit { border: 1px solid grey }",
        )
        self._lock_button = create_button("Lock", self._editor.toggle_locked)
        buttons = [
            create_button("New", lambda: self._select_row(-1)),
            self._lock_button,
            create_button("Delete", self._editor.delete_rule),
        ]
        lay_out_rows(self, self.rule_list, self.text_editor, self.problem_label, buttons)
        self._text_edit = TextEdit(0, None)
        self._listed_snapshot: Snapshot | None = None
        self._is_applying_text = False
        self.rule_list.currentRowChanged.connect(self._select_row)
        self.text_editor.textChanged.connect(self._apply_text)
        self._draft.changed.connect(self._update_rule_list)
        self._editor.selection_changed.connect(self._highlight_selected_rule)
        self._update_rule_list()

    def _update_rule_list(self) -> None:
        if self._draft.snapshot is self._listed_snapshot:
            return
        self._listed_snapshot, rulebase = self._draft.snapshot, self._draft.rulebase
        colours = {definition.name: definition.colour for definition in self._brush.classes}
        with QSignalBlocker(self.rule_list):
            self.rule_list.clear()
            for rule in rulebase.all_rules:
                description = describe_rule(rule, get_testable_attributes(rulebase, rule.regional))
                text = f"{rule.name}{' (locked)' if rule.locked else ''}: {description}"
                self.rule_list.addItem(create_list_item(text, colours.get(rule.class_name)))
        self._highlight_selected_rule()
        if not self._is_applying_text:
            self._load_selected_rule()

    def _highlight_selected_rule(self) -> None:
        rules, selected_rule = self._draft.rulebase.all_rules, self._editor.rule
        with QSignalBlocker(self.rule_list):
            self.rule_list.setCurrentRow(rules.index(selected_rule) if selected_rule else -1)

    def _select_row(self, row: int) -> None:
        """Edit the rule in `row`, or a new rule if `row` is -1."""
        self._editor.select_rule(self._draft.rulebase.all_rules[row].name if row >= 0 else None)
        self._load_selected_rule()

    def _load_selected_rule(self) -> None:
        rule, rulebase = self._editor.rule, self._draft.rulebase
        self._text_edit = TextEdit(self._editor.level_index, rule.name if rule else None)
        with QSignalBlocker(self.text_editor):
            self.text_editor.setPlainText(format_rule_for_editing(rule, rulebase) if rule else "")
        self.text_editor.setEnabled(not self._draft.is_blank)
        self._lock_button.setText("Unlock" if rule and rule.locked else "Lock")
        self.problem_label.hide()

    def _apply_text(self) -> None:
        self._is_applying_text = True
        problems = self._editor.apply_text(self._text_edit, self.text_editor.toPlainText())
        self._is_applying_text = False
        message = "".join(f"Line {p.line}: {p.message}. {p.fix}" for p in problems[:1])
        self.problem_label.setText(message)
        self.problem_label.setVisible(bool(problems))


class ExplanationTab(qt.QPlainTextEdit):
    def __init__(self, workspace: ImageWorkspace) -> None:
        super().__init__(readOnly=True, placeholderText="Choose Why?, and click on the image.")
        self._inspector = workspace.inspector
        self._inspector.explanation_changed.connect(self._show_explanation)

    def _show_explanation(self) -> None:
        lines = []
        if inspection := self._inspector.inspection:
            summary = inspection.layout.summary
            lines = [format_summary(inspection.explanation, summary), *summary.verdict.notes]
            for reason in summary.reasons:
                heading = f"{format_reason_share(reason.share)} {reason.rule}: {reason.text}"
                lines += ["", heading.strip()]
                lines += [f"   {c.symbol} {c.selector} {c.description}" for c in reason.conditions]
        self.setPlainText("\n".join(lines))


class HistoryTab(qt.QWidget):
    """Lists the revisions, newest first."""

    def __init__(self, workspace: ImageWorkspace) -> None:
        super().__init__()
        self._revision_log, self.revision_list = workspace.revisions, create_list()
        self._revisions: list[Revision] = []
        lay_out_rows(self, self.revision_list, create_button("Bring back", self._restore_revision))
        workspace.saver.changed.connect(self._update_revisions)
        workspace.draft.changed.connect(self._update_revisions)
        self._update_revisions()

    def _update_revisions(self) -> None:
        def show_revisions(revisions: list[Revision]) -> None:
            if revisions[::-1] != self._revisions:
                self._revisions = revisions[::-1]
                self.revision_list.clear()
                self.revision_list.addItems([f"{r.number}. {r.message}" for r in self._revisions])

        self._revision_log.request_revisions(show_revisions)

    def _restore_revision(self) -> None:
        if (row := self.revision_list.currentRow()) >= 0:
            self._revision_log.restore_revision(self._revisions[row].number)
