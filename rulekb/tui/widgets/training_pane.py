"""The pane next to the canvas: the brush's classes and size, and the state of training."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType

from rulekb.tui.text import (
    get_colours_by_name,
    justify_pair,
    render_meter,
    render_swatch,
    wrap_text,
)
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.canvas import BrushCanvas
from rulekb.tui.widgets.entry_list import Entry, EntryList, create_entry
from rulekb.tui.widgets.pane import Pane, ShowPane, bind_key
from rulekb.views.style import render_text
from rulekb.workspace.training import TrainingOption
from rulekb.workspace.workspace import ImageWorkspace

_USAGE_HINT = "Drag to paint, right-drag to pan. s least sure, C contrast, O overlay."


class TrainingControls(EntryList):
    """An entry's key is a class index, a `TrainingOption`, or the name of a command."""

    def __init__(self, workspace: ImageWorkspace, canvas: BrushCanvas) -> None:
        super().__init__(id="training-controls")
        self._brush, self._training, self._canvas = workspace.brush, workspace.training, canvas

    def build_entries(self, width: int) -> Sequence[Entry]:
        return list(self._iter_entries(width))

    def _iter_entries(self, width: int) -> Iterator[Entry]:
        brush, training, canvas = self._brush, self._training, self._canvas
        palette = get_palette(self)

        def create_control(
            key: int | str,
            shortcut: str,
            label: Text | str,
            note: str = "",
            is_active: bool = False,
        ) -> Entry:
            text = Text.assemble("▸" if is_active else " ", (shortcut, palette.number), " ", label)
            text.stylize("bold" if is_active else "")
            return create_entry(justify_pair(text, Text(f" {note}", palette.muted), width), key=key)

        for index, (name, colour) in enumerate(get_colours_by_name(brush.classes).items()):
            yield create_control(
                index,
                str(index + 1) if index < 9 else " ",
                render_swatch(name, colour),
                f"{brush.pixel_counts[name]:,} px" if brush.pixel_counts.get(name) else "–",
                is_active=name == brush.class_name and not canvas.is_erasing,
            )
        yield create_control("add", "a", "Add a class")
        yield create_control("erase", "x", "Eraser", is_active=canvas.is_erasing)
        yield create_control("wider", "]", "Wider", f"{canvas.brush_size} px")
        yield create_control("narrower", "[", "Narrower")
        yield create_entry(Text())
        yield create_control("learn", "L", "Learn", "click to stop" if training.progress else "")
        for option, label in training.option_labels.items():
            check_box = "[x]" if training.is_enabled(option) else "[ ]"
            yield create_entry(*wrap_text(render_text(f"{check_box} {label}"), width), key=option)
        yield create_entry(Text(), *wrap_text(render_text(training.status, "bold"), width))
        if training.progress:
            yield create_entry(render_meter(training.progress[1], width, palette.success))
        yield create_entry(Text(), *wrap_text(Text(_USAGE_HINT, palette.muted), width))

    def handle_entry_click(self, event: events.Click) -> None:
        # Only resizing is repeated by the later clicks of a double click.
        if event.chain == 1 or self.cursor_key in ("wider", "narrower"):
            self.run_selected_control()
            self.post_message(ShowPane("data"))

    def run_selected_control(self) -> None:
        key, training = self.cursor_key, self._training
        if isinstance(key, int):
            self._canvas.action_select_class(key)
        elif isinstance(key, TrainingOption):
            training.set_option(key, not training.is_enabled(key))
        elif key == "add":
            self._canvas.action_add_class()
        elif key == "erase":
            self._canvas.action_toggle_eraser()
        elif key in ("wider", "narrower"):
            self._canvas.action_resize_brush(1 if key == "wider" else -1)
        elif training.progress:
            training.cancel_training()
        else:
            training.start_training()


class TrainingPane(Pane):
    PANE_ID = "training"
    TITLE = "Train"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter,space", "run_control", footer="Choose"),
    ]

    workspace: ImageWorkspace

    def __init__(self, workspace: ImageWorkspace, canvas: BrushCanvas) -> None:
        super().__init__(workspace)
        self._controls, self._canvas = TrainingControls(workspace, canvas), canvas

    def compose(self) -> ComposeResult:
        yield self._controls

    def on_mount(self) -> None:
        self.connect_deferred(
            self.update_if_visible,
            self.workspace.brush.mask_changed,
            self.workspace.brush.changed,
            self.workspace.training.changed,
            self._canvas.tool_changed,
        )

    def update_content(self) -> None:
        """Rebuild the controls. Unless they are focused, the cursor follows the brush's class."""
        brush = self.workspace.brush
        index = next((i for i, c in enumerate(brush.classes) if c.name == brush.class_name), None)
        self._controls.rebuild_entries(None if self._controls.has_focus else index)

    def action_run_control(self) -> None:
        self._controls.run_selected_control()
