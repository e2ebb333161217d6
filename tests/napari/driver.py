"""A driver that sends mouse and key events to the plug-in through napari's window."""

import time
import tomllib
from pathlib import Path

import napari
import numpy as np
from npe2 import PluginManager, PluginManifest
from qtpy import QtWidgets as qt
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

ROOT = Path(__file__).parents[2]
LEFT_BUTTON = Qt.MouseButton.LeftButton


class NapariDriver:
    """Each action waits for the background jobs that it starts."""

    def __init__(self):
        self.viewer = napari.Viewer()
        self.window = self.viewer.window._qt_window
        self.canvas = self.viewer.window._qt_viewer.canvas.native
        self.window.resize(1100, 800)
        # In a clone that is not installed, the plug-in must be registered explicitly.
        if "rulekb" not in (plugins := PluginManager.instance()):
            project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
            package, file_name = project["entry-points"]["napari.manifest"]["rulekb"].split(":")
            plugins.register(
                PluginManifest.from_file(ROOT.joinpath(*package.split("."), file_name))
            )

    def open_dock(self):
        self.dock_widget, self.dock = self.viewer.window.add_plugin_dock_widget("rulekb")
        self.wait_until_idle()

    @property
    def panel(self):
        return self.dock.panel

    @property
    def dialog(self):
        return qt.QApplication.activeModalWidget()

    def wait_until_idle(self):
        idle_poll_count = 0
        while idle_poll_count < 3:
            qt.QApplication.processEvents()
            time.sleep(0.005)
            idle_poll_count = 0 if self.panel.workspace.jobs.is_busy else idle_poll_count + 1

    def _press_and_move(self, widget, *points):
        window = widget.window()
        start, *waypoints = (widget.mapTo(window, point) for point in points)
        QTest.mousePress(window.windowHandle(), LEFT_BUTTON, pos=start, delay=500)
        for point in waypoints:
            QTest.mouseMove(window.windowHandle(), point)
            QTest.qWait(20)
        QTest.mouseRelease(window.windowHandle(), LEFT_BUTTON, pos=[start, *waypoints][-1])
        self.wait_until_idle()

    def click_button(self, text):
        buttons = (self.dialog or self.dock).findChildren(qt.QAbstractButton)
        button = next(b for b in buttons if b.text().startswith(text) and b.isVisible())
        self._press_and_move(button, QPoint(8, button.height() // 2))

    def click_list_row(self, list_widget, row):
        self._press_and_move(
            list_widget.viewport(), list_widget.visualItemRect(list_widget.item(row)).center()
        )

    def click_tab(self, index):
        bar = self.panel.tabs.tabBar()
        self._press_and_move(bar, bar.tabRect(index).center())

    def type_text(self, widget, text, enter=True):
        QTest.keyClick(widget, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        QTest.keyClicks(widget, text)
        if enter:
            QTest.keyClick(widget, Qt.Key.Key_Return)
        self.wait_until_idle()

    def enter_file_path(self, path):
        self.type_text(self.dialog.findChild(qt.QLineEdit, "fileNameEdit"), str(path))

    def drag_pointer(self, *pixels):
        """Drag the mouse through the (x, y) `pixels` of the image."""
        canvas, image = self.canvas, self.panel.overlays.image_layer
        camera, leading_index = self.viewer.scene.camera, (0,) * (image.ndim - 2)
        world = np.array([image.data_to_world((*leading_index, y, x))[-2:] for x, y in pixels])
        offsets = np.rint((world - camera.center[-2:]) * camera.zoom).astype(int).tolist()
        self._press_and_move(canvas, *(canvas.rect().center() + QPoint(x, y) for y, x in offsets))

    def paint_stroke(self, name, *pixels):
        self.type_text(self.panel.class_name_field, name)
        self.drag_pointer(*pixels)
