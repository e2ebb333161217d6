"""An image view on which the user can paint strokes."""

from typing import ClassVar

from textual import events
from textual.binding import BindingType

from rulekb.model.pixels import Array, Window
from rulekb.tui.text import get_colours_by_name
from rulekb.tui.widgets.compositing import HIGHLIGHT_COLOUR, Layers
from rulekb.tui.widgets.dialogs import ListDialog, ask_for_path, list_class_choices
from rulekb.tui.widgets.image_view import ImageView
from rulekb.tui.widgets.pane import ShowPane, bind_key
from rulekb.workspace.brush import DEFAULT_BRUSH_SIZE
from rulekb.workspace.events import Event
from rulekb.workspace.strokes import rasterize_path
from rulekb.workspace.workspace import ImageWorkspace

_BRUSH_SIZES = (1, 3, 5, 9, 15, 25, 41, 65)
_LEFT_BUTTON = 1
_BRUSH_BINDINGS = [
    bind_key("a", "add_class", "Add a class, or choose one by name"),
    bind_key("1", "select_class(0)", "Paint with that class", key_display="1…9"),
    *(bind_key(str(digit), f"select_class({digit - 1})") for digit in range(2, 10)),
    bind_key("x", "toggle_eraser", "Erase, or paint again"),
    bind_key("right_square_bracket", "resize_brush(1)", "Widen the brush"),
    bind_key("left_square_bracket", "resize_brush(-1)", "Narrow the brush"),
    bind_key(
        "space", "toggle_stroke", "Put the brush down at the cursor, or lift it; a drag paints too"
    ),
    bind_key("I", "import_labels", "Paint shapes or a mask from a file"),
    bind_key("escape", "stop_painting", "Give the digits back to the panes"),
]
_BRUSH_ACTIONS = {binding.action.partition("(")[0] for binding in _BRUSH_BINDINGS}


class BrushCanvas(ImageView):
    """While `is_painting`, the brush keys work, the left button paints and the other buttons pan.

    `tool_changed` is emitted when `brush_size`, in pixels, or `is_erasing` changes.
    """

    BINDINGS: ClassVar[list[BindingType]] = [*_BRUSH_BINDINGS]

    def __init__(self, workspace: ImageWorkspace) -> None:
        super().__init__()
        self._browser, self._brush = workspace.browser, workspace.brush
        self.brush_size = DEFAULT_BRUSH_SIZE
        self.is_painting = self.is_erasing = self._is_brush_down = False
        self.tool_changed = Event[()]()
        self._stroke_points: list[tuple[int, int]] = []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.is_painting or action not in _BRUSH_ACTIONS

    def focus_on_click(self) -> bool:
        return self.is_painting

    def action_add_class(self) -> None:
        choices = list_class_choices(self._brush.classes)
        dialog = ListDialog("Paint which class?", choices, "new class", "Type its name, old or new")
        dialog.show_dialog(self._paint_class)

    def action_select_class(self, index: int) -> None:
        if index < len(self._brush.classes):
            self._paint_class(self._brush.classes[index].name)

    def _paint_class(self, name: str) -> None:
        self.is_erasing = False
        self._brush.select_class(name)

    def action_toggle_eraser(self) -> None:
        self.is_erasing = not self.is_erasing
        self.tool_changed.emit()

    def action_resize_brush(self, offset: int) -> None:
        index = _BRUSH_SIZES.index(self.brush_size) + offset
        self.brush_size = _BRUSH_SIZES[max(0, min(index, len(_BRUSH_SIZES) - 1))]
        self.tool_changed.emit()

    def action_import_labels(self) -> None:
        ask_for_path("Paint the shapes or the mask in which file?", "", self._brush.import_labels)

    def action_stop_painting(self) -> None:
        """Discard the stroke in progress or, if there is none, go to the rules pane."""
        if self._is_brush_down:
            self._is_brush_down = False
            self.clear_preview()
        else:
            self.post_message(ShowPane("rules"))

    def action_toggle_stroke(self) -> None:
        if self._is_brush_down:
            self._is_brush_down = False
            if self._browser.data:
                self._brush.paint_path(self._stroke_points, self.brush_size, self.is_erasing)
        elif self._brush.class_name is None:
            self.action_add_class()
        elif self._browser.data:
            self._is_brush_down, self._stroke_points = True, []
            self.set_cursor(*self.cursor)

    def set_cursor(self, x: int, y: int) -> None:
        super().set_cursor(x, y)
        if self._is_brush_down and self._stroke_points[-1:] != [(x, y)]:
            self._stroke_points.append((x, y))
            self.set_viewport(self.viewport)

    def clear_preview(self) -> None:
        """Stop drawing the last stroke on top of the layers, unless it is still in progress."""
        if not self._is_brush_down:
            self._stroke_points = []
            self.set_viewport(self.viewport)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self.is_painting and event.button == _LEFT_BUTTON:
            event.prevent_default()  # Otherwise `ImageView` would start panning.
            self.cursor, self._is_brush_down = self.get_pixel_at_pointer(event), False
            self.action_toggle_stroke()
            self.capture_mouse(self._is_brush_down)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._is_brush_down and self.app.mouse_captured is self:
            self.set_cursor(*self.get_pixel_at_pointer(event))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self._is_brush_down and self.app.mouse_captured is self:
            self.release_mouse()
            self.report_cursor(*self.get_pixel_at_pointer(event))
            self.action_toggle_stroke()

    def render_dots(self, layers: Layers) -> Array:
        dots = super().render_dots(layers)
        if self._stroke_points:
            path = [self.viewport.pixel_to_dot(*point) for point in self._stroke_points]
            size_in_dots = max(1, round(self.brush_size / self.viewport.scale))
            colour = get_colours_by_name(self._brush.classes)[str(self._brush.class_name)]
            preview_mask = rasterize_path(path, size_in_dots, Window(0, 0, *dots.shape))
            dots[preview_mask] = int((HIGHLIGHT_COLOUR if self.is_erasing else colour)[1:], 16)
        return dots
