"""Factories for Qt widgets and dialogs.

Qt interprets text that resembles HTML, so widgets that show users' text are set to plain text.
"""

from collections.abc import Callable
from pathlib import Path

from qtpy import QtWidgets as qt
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap

from rulekb.workspace.events import Callback
from rulekb.workspace.jobs import format_error

FileMode = qt.QFileDialog.FileMode

_SWATCH_SIZE = 12


def create_label() -> qt.QLabel:
    return qt.QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=True)


def create_button(text: str, on_click: Callback) -> qt.QPushButton:
    button = qt.QPushButton(text)
    button.clicked.connect(lambda: on_click())  # The lambda drops the signal's `checked` argument.
    return button


def create_list() -> qt.QListWidget:
    policy = Qt.ScrollBarPolicy.ScrollBarAlwaysOff
    return qt.QListWidget(wordWrap=True, horizontalScrollBarPolicy=policy)


def create_list_item(text: str, colour: str | None) -> qt.QListWidgetItem:
    """Return an item with a swatch of `colour`, which selecting the item does not tint."""
    swatch = QPixmap(_SWATCH_SIZE, _SWATCH_SIZE)
    swatch.fill(QColor(colour or "transparent"))
    icon = QIcon(swatch)
    icon.addPixmap(swatch, QIcon.Mode.Selected)
    return qt.QListWidgetItem(icon, text)


def lay_out_rows(parent: qt.QWidget, *rows: qt.QWidget | list[qt.QWidget]) -> None:
    """Stack `rows` vertically in `parent`. The widgets in a list share one row."""
    layout = qt.QVBoxLayout(parent)
    layout.setContentsMargins(2, 2, 2, 2)
    for row in rows:
        layout.addLayout(row_layout := qt.QHBoxLayout())
        for widget in row if isinstance(row, list) else [row]:
            row_layout.addWidget(widget)


def show_error(label: qt.QLabel, description: str, error: Exception) -> None:
    label.setText(f"Could not {description}: {format_error(error)}")


def ask_question(
    parent: qt.QWidget, question: str, details: str, callbacks: dict[str, Callback]
) -> None:
    """Offer the keys of `callbacks` as answers, and call the chosen one's callback."""
    dialog = qt.QMessageBox(parent, windowTitle="rulekb", textFormat=Qt.TextFormat.PlainText)
    dialog.setText(f"{question}\n\n{details}")
    for answer, callback in callbacks.items():
        button = dialog.addButton(answer, qt.QMessageBox.ButtonRole.AcceptRole)
        button.clicked.connect(lambda _, callback=callback: callback())
    dialog.addButton(qt.QMessageBox.StandardButton.Cancel)
    dialog.open()


def ask_for_path(
    parent: qt.QWidget,
    mode: qt.QFileDialog.FileMode,
    title: str,
    default_path: Path,
    on_path: Callable[[Path], object],
) -> None:
    """Open a file dialog. With the `mode` `AnyFile` it is a dialog for saving."""
    dialog = qt.QFileDialog(parent, title, str(default_path.absolute()))
    dialog.setFileMode(mode)
    if mode == FileMode.AnyFile:
        dialog.setAcceptMode(qt.QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(qt.QFileDialog.Option.DontConfirmOverwrite)  # The workspace confirms it.
    dialog.fileSelected.connect(lambda name: on_path(Path(name)))
    dialog.open()
