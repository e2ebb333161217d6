"""The panel with the controls of one workspace: classes, tools, training and saving."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari import Viewer
from qtpy import QtWidgets as qt
from qtpy.QtCore import Qt, Signal

from rulekb.napari.controls import (
    FileMode,
    ask_for_path,
    ask_question,
    create_button,
    create_label,
    create_list,
    create_list_item,
    lay_out_rows,
    show_error,
)
from rulekb.napari.overlays import Overlays
from rulekb.napari.tabs import ExplanationTab, HistoryTab, RulesTab
from rulekb.workspace.heatmaps import View
from rulekb.workspace.training import TrainingOption
from rulekb.workspace.workspace import ImageWorkspace

_TOOL_LABELS = {"paint": "Paint", "erase": "Erase", "pan_zoom": "Why?"}
"""The label of the button for each mode of napari's labels layer."""

_CLASS_LIST_HEIGHT = 96


class WorkspacePanel(qt.QWidget):
    """Shows `workspace` in `viewer`, and its notifications in `message_label`."""

    results_ready = Signal()

    def __init__(self, viewer: Viewer, workspace: ImageWorkspace, message_label: qt.QLabel) -> None:
        super().__init__()
        self.workspace, self.overlays = workspace, Overlays(viewer, workspace)
        self.class_name_field = qt.QLineEdit(placeholderText="Name a new class, and press Enter")
        self.class_list, self.status_label = create_list(), create_label()
        self.class_list.setFixedHeight(_CLASS_LIST_HEIGHT)
        self._tool_buttons = {
            mode: create_button(label, partial(self._activate_tool, mode))
            for mode, label in _TOOL_LABELS.items()
        }
        self._option_boxes = {
            TrainingOption.TRAIN_ON_STROKE: qt.QCheckBox(),
            TrainingOption.USE_SOURCE: qt.QCheckBox(),
        }
        self._uncertainty_box = qt.QCheckBox("Show least sure")
        self._save_button = create_button("Save", workspace.saver.save_draft)
        self.rules_tab, self.explanation_tab = RulesTab(workspace), ExplanationTab(workspace)
        self.tabs = qt.QTabWidget()
        self.tabs.addTab(self.rules_tab, "Rules")
        self.tabs.addTab(self.explanation_tab, "Why")
        self.tabs.addTab(HistoryTab(workspace), "History")
        lay_out_rows(
            self,
            self.class_name_field,
            self.class_list,
            list(self._tool_buttons.values()),
            [self._option_boxes[TrainingOption.TRAIN_ON_STROKE], self._uncertainty_box],
            self._option_boxes[TrainingOption.USE_SOURCE],
            [
                create_button("Learn", workspace.training.start_training),
                create_button("Undo", workspace.draft.undo_edit),
                create_button("Redo", workspace.draft.redo_edit),
            ],
            self.status_label,
            self.tabs,
            self._save_button,
            [
                self._create_path_button(
                    "Load shapes…", FileMode.ExistingFile, workspace.brush.import_labels
                ),
                self._create_path_button(
                    "Label a directory…", FileMode.Directory, workspace.outputs.label_directory
                ),
            ],
        )
        self._connect_workspace(message_label)
        self._connect_controls()
        self._update_controls()

    def _create_path_button(
        self, text: str, mode: qt.QFileDialog.FileMode, on_path: Callable[[Path], object]
    ) -> qt.QPushButton:
        draft = self.workspace.draft
        return create_button(
            text, lambda: ask_for_path(self, mode, text, draft.path.parent, on_path)
        )

    def _connect_workspace(self, message_label: qt.QLabel) -> None:
        workspace, jobs = self.workspace, self.workspace.jobs
        jobs.wake_ui = self.results_ready.emit
        self.results_ready.connect(jobs.deliver_results, Qt.ConnectionType.QueuedConnection)
        self.destroyed.connect(lambda: jobs.close())
        jobs.deliver_results()  # The tabs have started jobs before `wake_ui` was set.
        jobs.failed.connect(partial(show_error, message_label))
        workspace.notifier.message_posted.connect(message_label.setText)
        workspace.notifier.choice_requested.connect(partial(ask_question, self))
        workspace.notifier.path_requested.connect(partial(ask_for_path, self, FileMode.AnyFile))
        workspace.labels.started.connect(message_label.clear)
        workspace.editor.selection_changed.connect(self._update_rule_overlay)
        for event in (
            workspace.brush.mask_changed,
            workspace.brush.changed,
            workspace.training.changed,
            workspace.saver.changed,
        ):
            event.connect(self._update_controls)

    def _connect_controls(self) -> None:
        brush, overlays, name_field = self.workspace.brush, self.overlays, self.class_name_field
        name_field.returnPressed.connect(lambda: self._select_class(name_field.text()))
        self.class_list.clicked.connect(lambda i: self._select_class(brush.classes[i.row()].name))
        for option, check_box in self._option_boxes.items():
            check_box.clicked.connect(partial(self.workspace.training.set_option, option))
        uncertainty_layer = overlays.heatmap_layers[View.UNCERTAINTY]
        self._uncertainty_box.clicked.connect(partial(setattr, uncertainty_layer, "visible"))
        uncertainty_layer.events.visible.connect(self._update_controls)
        self.rules_tab.rule_list.clicked.connect(self._update_rule_overlay)
        self.tabs.currentChanged.connect(self._update_rule_overlay)
        overlays.stroke_layer.events.paint.connect(lambda: overlays.set_rule_visible(False))
        overlays.stroke_layer.events.selected_label.connect(self._select_class_of_layer)
        overlays.stroke_layer.events.mode.connect(self._update_controls)

    def _select_class(self, name: str) -> None:
        self.workspace.brush.select_class(name)
        self.class_name_field.clear()
        self._activate_tool("paint")
        self.overlays.update_heatmaps()

    def _select_class_of_layer(self) -> None:
        """Follow a label that the user has selected with napari's own controls."""
        brush, code = self.workspace.brush, self.overlays.stroke_layer.selected_label
        if 0 < code <= len(brush.classes) and brush.classes[code - 1].name != brush.class_name:
            brush.select_class(brush.classes[code - 1].name)

    def _activate_tool(self, mode: str) -> None:
        self.overlays.activate_tool(mode)
        self.tabs.setCurrentWidget(self.explanation_tab if mode == "pan_zoom" else self.rules_tab)
        self.overlays.set_rule_visible(False)
        self._update_controls()

    def _update_rule_overlay(self) -> None:
        shows_rules = self.tabs.currentWidget() is self.rules_tab
        self.overlays.set_rule_visible(shows_rules and self.workspace.editor.rule is not None)

    def _update_controls(self) -> None:
        draft, brush, training = self.workspace.draft, self.workspace.brush, self.workspace.training
        stroke_layer = self.overlays.stroke_layer
        for row, definition in enumerate(brush.classes):
            if row == self.class_list.count():
                self.class_list.addItem(create_list_item("", definition.colour))
            pixel_count = brush.pixel_counts.get(definition.name, 0)
            self.class_list.item(row).setText(f"{definition.name}    {pixel_count:,} px")
            if definition.name == brush.class_name:
                self.class_list.setCurrentRow(row)
                # Label 0 is napari's way to erase, so it stays selected.
                stroke_layer.selected_label = stroke_layer.selected_label and row + 1
        for mode, button in self._tool_buttons.items():
            button.setCheckable(True)
            button.setChecked(stroke_layer.mode == mode)
        # In a button's text Qt reads a single ampersand as the start of a shortcut.
        for option, check_box in self._option_boxes.items():
            check_box.setText(training.option_labels.get(option, "").replace("&", "&&"))
            check_box.setVisible(option in training.option_labels)
            check_box.setChecked(training.is_enabled(option))
        self._uncertainty_box.setChecked(self.overlays.heatmap_layers[View.UNCERTAINTY].visible)
        self.status_label.setText(training.status)
        self._save_button.setText(f"Save {draft.path.name}".replace("&", "&&"))
        self._save_button.setEnabled(draft.has_unsaved_work and not self.workspace.saver.is_saving)
