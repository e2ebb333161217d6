"""The dock widget, which selects the image and the rules, and guards unsaved work on closing."""

from functools import partial
from pathlib import Path

from napari import Viewer
from napari.layers import Image
from qtpy import QtWidgets as qt
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtOpenGLWidgets import QOpenGLWidget

from rulekb.errors import RulekbError
from rulekb.napari.controls import (
    FileMode,
    ask_for_path,
    create_button,
    create_label,
    lay_out_rows,
    show_error,
)
from rulekb.napari.overlays import METADATA_KEY, get_source_path
from rulekb.napari.panel import WorkspacePanel
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Callback
from rulekb.workspace.inputs import InputOptions
from rulekb.workspace.workspace import ImageWorkspace

_MIN_WIDTH = 340


class Dock(qt.QWidget):
    """The plug-in's entry point. napari passes the viewer to the parameter `napari_viewer`."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(minimumWidth=_MIN_WIDTH)
        self.viewer, self.message_label = napari_viewer, create_label()
        self._image_selector = qt.QComboBox(
            placeholderText="Open an image to begin",
            sizeAdjustPolicy=qt.QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon,
        )
        self._image_layers: list[Image] = []
        self._is_close_confirmed = False
        self._canvas: QOpenGLWidget | None = None
        open_button = create_button("Open rules…", self._ask_for_rules)
        lay_out_rows(self, [self._image_selector, open_button], self.message_label)
        self.panel = self._add_panel(Draft(Path("rules.db")))
        self._image_selector.activated.connect(
            lambda row: self._show_image(self._image_layers[row])
        )
        self.viewer.layers.events.inserted.connect(self._update_image_list)
        self.viewer.layers.events.removed.connect(self._update_image_list)
        self._update_image_list()

    def _update_image_list(self) -> None:
        layers = [
            layer
            for layer in self.viewer.layers
            if isinstance(layer, Image) and METADATA_KEY not in layer.metadata
        ]
        if layers != self._image_layers:
            self._image_layers, current_layer = layers, self.panel.overlays.image_layer
            self._image_selector.clear()
            self._image_selector.addItems([layer.name for layer in layers])
            if current_layer in layers:
                self._image_selector.setCurrentIndex(layers.index(current_layer))
            else:  # This is deferred, because napari is still modifying its list of layers.
                QTimer.singleShot(0, self._show_last_image)

    def _show_last_image(self) -> None:
        self._show_image(self._image_layers[-1] if self._image_layers else None)

    def _show_image(self, layer: Image | None) -> None:
        if layer is not None:
            self._image_selector.setCurrentIndex(self._image_layers.index(layer))
            self.panel.workspace.name_draft_after(get_source_path(layer) or Path("rules"))
        self.panel.overlays.attach_to_image(layer)

    def _add_panel(self, draft: Draft) -> WorkspacePanel:
        panel = WorkspacePanel(
            self.viewer, ImageWorkspace(draft, InputOptions()), self.message_label
        )
        self.layout().insertWidget(1, panel, 1)
        return panel

    def _remove_panel(self) -> None:
        self.panel.workspace.jobs.close()
        # Otherwise napari frees the layers' buffers in another OpenGL context, and crashes.
        if self._canvas:
            self._canvas.makeCurrent()
        self.panel.overlays.remove_layers()
        self.panel.hide()
        self.panel.deleteLater()

    def _ask_for_rules(self) -> None:
        title, directory = "Open a .db or .rules file", self.panel.workspace.draft.path.parent
        ask_for_path(self, FileMode.ExistingFile, title, directory, self._open_rules)

    def _open_rules(self, path: Path) -> None:
        image_layer = self.panel.overlays.image_layer

        def replace_panel() -> None:
            self._remove_panel()
            self.panel = self._add_panel(draft)
            self._show_image(image_layer)

        try:
            draft = Draft.load_file(path)
            if draft.rulebase.image is None:
                raise RulekbError("these rules are for a table, not for images", path)
        except (RulekbError, OSError) as error:
            show_error(self.message_label, "open the file", error)
        else:
            self.panel.workspace.saver.confirm_close(replace_panel)

    @property
    def _needs_confirmation(self) -> bool:
        return self.panel.workspace.draft.has_unsaved_work and not self._is_close_confirmed

    def _confirm_close(self, close: Callback) -> None:
        def close_without_asking() -> None:
            self._is_close_confirmed = True
            close()
            self._is_close_confirmed = False

        self.panel.workspace.saver.confirm_close(close_without_asking)

    def showEvent(self, event: QEvent) -> None:
        if window := self.parent() and self.parent().parent():
            window.installEventFilter(self)
            self._canvas = window.findChild(QOpenGLWidget)

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        """Block the closing of napari's window until the user has saved or discarded the work."""
        if is_blocked := event.type() == QEvent.Type.Close and self._needs_confirmation:
            event.ignore()
            self._confirm_close(window.close)
        return is_blocked

    def changeEvent(self, event: QEvent) -> None:
        """Handle removal. napari cannot cancel it, so a dock with unsaved work is added again."""
        if event.type() != QEvent.Type.ParentChange or self.parent() is not None:
            return
        window = self.viewer.window

        def restore_and_confirm() -> None:
            window.add_dock_widget(self, name="rulekb")
            self._confirm_close(partial(window.remove_dock_widget, self))

        if self._needs_confirmation:
            QTimer.singleShot(0, restore_and_confirm)
        else:
            self.viewer.layers.events.disconnect(self)
            self._remove_panel()
