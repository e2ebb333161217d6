"""The main screen, with the keys that work in every pane, in its versions for images and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType
from textual.message import Message

from rulekb.files import PathLike
from rulekb.tui.help import BindingProvider, HelpScreen
from rulekb.tui.notifications import show_message
from rulekb.tui.pane_screen import PaneScreen
from rulekb.tui.widgets.dialogs import (
    ListDialog,
    NumberedOptionsDialog,
    TextDialog,
    ask_for_file,
    ask_for_path,
    ask_question,
    list_class_choices,
)
from rulekb.tui.widgets.image_pane import ImagePane
from rulekb.tui.widgets.pane import bind_key
from rulekb.tui.widgets.table_pane import TablePane
from rulekb.tui.widgets.training_pane import TrainingPane
from rulekb.views.labels import format_proposal_effect, format_proposals_title
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Callback, noop
from rulekb.workspace.heatmaps import View
from rulekb.workspace.inputs import InputOptions, is_rules_path
from rulekb.workspace.rule_edits import create_initial_rule
from rulekb.workspace.workspace import ImageWorkspace, TableWorkspace

if TYPE_CHECKING:
    from rulekb.queries.proposals import Proposals


@dataclass
class OpenFiles(Message):
    """Asks the application for a new main screen. The fields are passed to `Workspace.open`."""

    paths: Sequence[PathLike]
    options: InputOptions | None = None
    draft: Draft | None = None


class MainScreen(PaneScreen):
    """Subclasses implement `action_learn` and, for tables only, `action_ask_what_if`."""

    COMMANDS: ClassVar = {BindingProvider}
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("1", "focus_pane('rules')", "Go to the rules"),
        bind_key("2", "focus_pane('data')", "Go to the picture or the rows"),
        bind_key("3", "focus_pane('explanation')", "Go to the explanation"),
        bind_key(
            "4,i",
            "focus_pane('attribute')",
            "Go to the attribute: its meaning, map and distribution",
        ),
        bind_key("5,h", "focus_pane('history')", "Go to the history"),
        bind_key("6,t", "focus_pane('training')", "Train: paint strokes on each class"),
        bind_key("v", "cycle_view(1)", "Show the next view of the data; V the one before", "View"),
        bind_key("V", "cycle_view(-1)"),
        bind_key(
            "n",
            "find_misclassification(1)",
            "Jump to the next mistake; N to the one before",
            "Wrong",
        ),
        bind_key("N", "find_misclassification(-1)"),
        bind_key("w", "ask_why_not", "Ask why not another class"),
        bind_key("W", "ask_what_if", "Try what if the row had other values"),
        bind_key("p", "propose_edits", "Propose edits that give this sample its true class", "Fix"),
        bind_key("full_stop", "cycle_input(1)", "Turn to the next image or table"),
        bind_key("comma", "cycle_input(-1)", "Turn to the previous image or table"),
        bind_key("L", "learn", "Learn from the strokes, keeping locked rules; for a table, refit"),
        bind_key("u,ctrl+z", "undo", "Undo", "Undo"),
        bind_key("U,ctrl+y", "redo", "Redo"),
        bind_key("ctrl+s", "save", "Save", "Save"),
        bind_key("R", "write_report", "Write an HTML report"),
        bind_key("F", "label_directory", "Label a directory of images with the rules as edited"),
        bind_key("o", "open_file", "Open a file"),
        bind_key("z", "toggle_maximized", "Give the pane the whole screen, or put it back"),
        bind_key("T", "app.toggle_dark", "Switch between the light and the dark theme"),
        bind_key("question_mark,f1", "show_help", "Show the keys", "Help"),
        bind_key("q", "app.quit", "Quit", "Quit"),
    ]

    def on_mount(self) -> None:
        notifier = self.workspace.notifier
        notifier.message_posted.connect(partial(show_message, self))
        notifier.choice_requested.connect(ask_question)
        notifier.path_requested.connect(ask_for_path)
        self.action_focus_pane("training" if self.workspace.draft.is_blank else "rules")

    def confirm_close(self, close: Callback) -> None:
        """Call `close`, but first offer to save if work would be lost."""
        warning = "The rule in the editor has an error." if self.editor_pane.has_errors else ""
        self.workspace.saver.confirm_close(close, self.action_save, warning)

    def action_cycle_view(self, offset: int) -> None:
        views = self.data_pane.VIEWS
        self.data_pane.set_view(views[(views.index(self.data_pane.view) + offset) % len(views)])

    def action_cycle_input(self, offset: int) -> None:
        browser = self.workspace.browser
        if len(browser.names) > 1:
            browser.select_input(browser.index + offset)

    def action_find_misclassification(self, direction: int) -> None:
        if self.workspace.labels.current is None:
            return
        if self.workspace.labels.has_truth:
            self.workspace.navigator.jump_to_next(direction)
        else:
            show_message(
                self, "Mistakes need true labels: start with --masks, or --target for a table."
            )

    def action_ask_why_not(self) -> None:
        if self.show_pane("explanation", focus=True):
            self.explanation_pane.ask_why_not()

    def action_propose_edits(self) -> None:
        inspector = self.workspace.inspector
        if inspector.explanation is None or not self.editor_pane.finish_editing():
            return
        if inspector.missed_class:
            self._request_proposals(inspector.missed_class)
        else:
            label = inspector.explanation.label
            classes = tuple(c for c in self.workspace.draft.rulebase.classes if c.name != label)
            dialog = ListDialog("Which class should it be?", list_class_choices(classes))
            dialog.show_dialog(self._request_proposals)

    def _request_proposals(self, class_name: str) -> None:
        show_message(self, f"Looking for edits that make it {class_name}…")
        self.workspace.proposals.request_edits(class_name, self._show_proposals)

    def _show_proposals(self, proposals: "Proposals") -> None:
        def apply_proposal(number: str) -> None:
            edit = proposals.edits[int(number) - 1]
            self.workspace.draft.apply_edit(edit.rulebase, edit.text)

        self.app.clear_notifications()
        for note in proposals.notes:
            show_message(self, note)
        options = [(edit.text, format_proposal_effect(proposals, edit)) for edit in proposals.edits]
        if options:
            dialog = NumberedOptionsDialog(format_proposals_title(proposals), options)
            dialog.show_dialog(apply_proposal)
        else:
            show_message(self, format_proposals_title(proposals))

    def action_edit_rule(self) -> None:
        if (rule := self.workspace.editor.rule) is None:
            show_message(self, "No rule is selected. Press a to add one.")
        elif self.editor_pane.finish_editing():
            self.editor_pane.start_editing(rule, is_new=False)
            self.show_pane("editor", focus=True)

    def action_add_rule(self) -> None:
        draft, editor = self.workspace.draft, self.workspace.editor
        template = editor.rule

        def edit_new_rule(class_name: str) -> None:
            rule = create_initial_rule(draft.rulebase, editor.level_index, class_name, template)
            self.editor_pane.start_editing(rule, is_new=True)
            self.show_pane("editor", focus=True)

        choices = list_class_choices(
            draft.rulebase.classes, template.class_name if template else None
        )
        if choices and self.editor_pane.finish_editing():
            ListDialog("Add a rule for which class?", choices).show_dialog(edit_new_rule)

    def action_undo(self) -> None:
        self._report_undo_step("Undid", self.workspace.draft.undo_edit())

    def action_redo(self) -> None:
        self._report_undo_step("Redid", self.workspace.draft.redo_edit())

    def _report_undo_step(self, verb: str, description: str | None) -> None:
        self.app.clear_notifications()
        show_message(self, f"{verb}: {description}" if description else "There is no further step.")

    def action_save(self, on_saved: Callback = noop) -> None:
        if self.editor_pane.is_open and not self.editor_pane.action_accept_edit():
            return
        save_draft = partial(self.workspace.saver.save_draft, on_saved)
        if self.workspace.saver.creates_revision:
            default_message = self.workspace.draft.describe_rule_edits()
            TextDialog("Save, with this message for the log", default_message).show_dialog(
                save_draft
            )
        else:
            save_draft()

    def action_write_report(self) -> None:
        self.workspace.outputs.write_report()

    def action_label_directory(self) -> None:
        label_directory = self.workspace.outputs.label_directory
        ask_for_path("Label the images in which directory?", Path.cwd(), label_directory)

    def action_show_help(self) -> None:
        self.app.push_screen(HelpScreen(self))

    def action_open_file(self) -> None:
        def open_file(path: Path) -> None:
            if is_rules_path(path):
                self.confirm_close(lambda: self.post_message(OpenFiles([path])))
            elif self.editor_pane.finish_editing():
                options = replace(self.workspace.browser.options, masks=None)
                self.post_message(OpenFiles([path], options, self.workspace.draft))

        ask_for_file(self.app, open_file)


class TableScreen(MainScreen):
    workspace: TableWorkspace

    def __init__(self, workspace: TableWorkspace) -> None:
        super().__init__(workspace, TablePane(workspace))

    def action_learn(self) -> None:
        self.workspace.table_actions.refit_weights()

    def action_ask_what_if(self) -> None:
        from rulekb.tui.widgets.what_if_dialog import WhatIfDialog

        if self.workspace.labels.current and (position := self.workspace.inspector.position):
            self.app.push_screen(WhatIfDialog(self.workspace.table_actions, position.y + 1))


class ImageScreen(MainScreen):
    """Adds the training pane, and shows the attribute's heatmap with the attribute pane."""

    workspace: ImageWorkspace
    data_pane: ImagePane

    def __init__(self, workspace: ImageWorkspace) -> None:
        image_pane = ImagePane(workspace)
        super().__init__(workspace, image_pane, TrainingPane(workspace, image_pane.canvas))
        self._view_before_attribute = ""

    def apply_pane_layout(self) -> None:
        super().apply_pane_layout()
        shows_training = self.panes["training"].display
        self.data_pane.set_painting(shows_training or self.pane_layout.latest == "training")
        self.set_class(shows_training, "-training")
        self.update_tab_bar()

    def update_tab_bar(self) -> None:
        """While the canvas is painting, the digit keys select classes instead of panes."""
        super().update_tab_bar()
        canvas = self.data_pane.canvas
        self.tab_bar.are_keys_enabled = not (self.focused is canvas and canvas.is_painting)
        if not self.tab_bar.are_keys_enabled:
            self.tab_bar.set_active_tab("training")

    def show_pane(self, pane_id: str, focus: bool) -> bool:
        is_shown = super().show_pane(pane_id, focus)
        if (
            is_shown
            and self._view_before_attribute
            and pane_id not in ("attribute", "data", "editor")
        ):
            if self.data_pane.view == View.ATTRIBUTE:
                self.data_pane.set_view(self._view_before_attribute)
            self._view_before_attribute = ""
        return is_shown

    def action_focus_pane(self, pane_id: str) -> None:
        if self.show_pane(pane_id, focus=True):
            if pane_id == "attribute" and self.data_pane.view != View.ATTRIBUTE:
                self._view_before_attribute = self.data_pane.view
                self.data_pane.set_view(View.ATTRIBUTE)
            if pane_id == "training":
                self.data_pane.focus_content()

    def action_learn(self) -> None:
        if self.show_pane("training", focus=False):
            self.workspace.training.start_training()


def create_main_screen(workspace: ImageWorkspace | TableWorkspace) -> MainScreen:
    return (
        ImageScreen(workspace) if isinstance(workspace, ImageWorkspace) else TableScreen(workspace)
    )
