"""A widget that draws an image in half-block characters, with a cursor, panning and zooming."""

from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from rulekb.model.pixels import Array, Window
from rulekb.tui.widgets.compositing import Layers, composite_layers
from rulekb.tui.widgets.data_pane import CursorMoved
from rulekb.tui.widgets.pane import bind_key
from rulekb.tui.widgets.viewport import Viewport
from rulekb.workspace.labelling import CursorPosition

_CURSOR_SEGMENT = Segment("╋", Style(color="#000000", bgcolor="#ffffff", bold=True))
_MIN_OBJECT_DOTS = 4
_WHEEL_ZOOM_FACTOR = 1.5


class ImageView(Widget, can_focus=True):
    """`cursor` is the (x, y) of a pixel of the page."""

    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key(
            "left",
            "move_cursor(-1, 0)",
            "Move the cursor; with Shift, in leaps",
            key_display="←↑↓→",
        ),
        bind_key("right", "move_cursor(1, 0)"),
        bind_key("up", "move_cursor(0, -1)"),
        bind_key("down", "move_cursor(0, 1)"),
        bind_key("shift+left", "move_cursor(-8, 0)"),
        bind_key("shift+right", "move_cursor(8, 0)"),
        bind_key("shift+up,pageup", "move_cursor(0, -4)"),
        bind_key("shift+down,pagedown", "move_cursor(0, 4)"),
        bind_key("enter", "ask_why", "Ask why; a click does too", "Why?"),
        bind_key(
            "plus,equals_sign", "zoom_by(2)", "Zoom in; the wheel does too, and a drag pans", "In"
        ),
        bind_key("minus", "zoom_by(0.5)", "Zoom out", "Out"),
        bind_key("0", "zoom_by(0)", "Fit the whole image"),
    ]
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.viewport = Viewport(Window(0, 0, 1, 1))
        self.cursor = (0, 0)
        self._image_layers: Layers | None = None
        self._dots: Array | None = None
        self._drag_offset: Offset | None = None
        self._has_dragged = False

    def show_layers(self, layers: Layers, window: Window) -> None:
        self._image_layers = layers
        if window != self.viewport.window:
            self.viewport = replace(self.viewport, window=window, zoom=1)
        self.set_viewport(self.viewport)

    def clear_layers(self) -> None:
        self._image_layers = None
        self.refresh()

    def set_viewport(self, viewport: Viewport) -> None:
        """Redraw all dots for `viewport`."""
        self.viewport, self._dots = viewport, None
        self.refresh()

    def set_cursor(self, x: int, y: int) -> None:
        """Move the cursor to pixel (`x`, `y`), and pan if that is out of view."""
        dirty_lines = {
            self.viewport.pixel_to_dot(*pixel)[1] // 2 for pixel in (self.cursor, (x, y))
        }
        self.cursor = (x, y)
        if (viewport := self.viewport.reveal_pixel(x, y)) is not self.viewport:
            self.set_viewport(viewport)
        else:
            self.refresh(*(Region(0, line, self.size.width, 1) for line in dirty_lines))

    def report_cursor(self, x: int, y: int, asks_why: bool = False) -> None:
        """Move the cursor on behalf of the user."""
        self.set_cursor(x, y)
        self.post_message(CursorMoved(CursorPosition(x, y), asks_why))

    def zoom_to_object(self, x: int, y: int, side_length: float) -> None:
        """Magnify an object of `side_length` pixels if it is tiny, to at most a dot per pixel."""
        factor = self.viewport.scale / max(1, side_length / _MIN_OBJECT_DOTS)
        if factor > 2:
            self.set_viewport(replace(self.viewport.zoom_by(factor, x, y), centre_x=x, centre_y=y))

    def get_pixel_at_pointer(self, event: events.MouseEvent) -> tuple[int, int]:
        # Some terminals report fractional coordinates, which select the half of a cell.
        return self.viewport.dot_to_pixel(int(event.pointer_x), int(2 * event.pointer_y))

    def on_resize(self) -> None:
        column_count, row_count = max(self.size.width, 1), max(2 * self.size.height, 1)
        self.set_viewport(replace(self.viewport, column_count=column_count, row_count=row_count))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._dots = None

    def action_move_cursor(self, column_offset: int, line_offset: int) -> None:
        x = self.cursor[0] + column_offset * max(1, round(self.viewport.scale))
        y = self.cursor[1] + line_offset * max(1, round(2 * self.viewport.scale))
        self.report_cursor(*self.viewport.clamp_pixel(x, y))

    def action_ask_why(self) -> None:
        self.report_cursor(*self.cursor, asks_why=True)

    def action_zoom_by(self, factor: float) -> None:
        self.set_viewport(self.viewport.zoom_by(factor, *self.cursor).reveal_pixel(*self.cursor))

    def focus_on_click(self) -> bool:
        """Decline the focus, because a click moves it to the explanation pane."""
        return False

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._drag_offset, self._has_dragged = event.screen_offset, False
        self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag_offset is not None and self._drag_offset != event.screen_offset:
            column_offset, line_offset = self._drag_offset - event.screen_offset
            self._drag_offset, self._has_dragged = event.screen_offset, True
            self.set_viewport(self.viewport.pan_by(column_offset, 2 * line_offset))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self._drag_offset is None:
            return
        self._drag_offset = None
        self.release_mouse()
        if self._has_dragged:
            self.focus()
        else:
            self.report_cursor(*self.get_pixel_at_pointer(event), asks_why=True)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        pixel = self.get_pixel_at_pointer(event)
        self.set_viewport(self.viewport.zoom_by(_WHEEL_ZOOM_FACTOR, *pixel))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        pixel = self.get_pixel_at_pointer(event)
        self.set_viewport(self.viewport.zoom_by(1 / _WHEEL_ZOOM_FACTOR, *pixel))

    def render_dots(self, layers: Layers) -> Array:
        """Return the colour of each dot as the integer 0xRRGGBB, with shape (rows, columns)."""
        colours = composite_layers(layers, self.viewport, self.background_colors[1].hex6)
        return np.asarray(colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1]))

    def render_line(self, y: int) -> Strip:
        if self._image_layers is None or 2 * y + 1 >= self.viewport.row_count:
            return Strip.blank(self.size.width, self.rich_style)
        if self._dots is None:
            self._dots = self.render_dots(self._image_layers)
        cells = list(map(_create_cell, *self._dots[2 * y : 2 * y + 2].tolist()))
        column, row = self.viewport.pixel_to_dot(*self.cursor)
        if row // 2 == y and 0 <= column < len(cells):
            cells[column] = _CURSOR_SEGMENT
        return Strip(cells, len(cells))


@lru_cache(maxsize=1 << 15)
def _create_cell(upper_rgb: int, lower_rgb: int) -> Segment:
    return Segment("▀", Style.from_color(_unpack_colour(upper_rgb), _unpack_colour(lower_rgb)))


@lru_cache(maxsize=1 << 13)
def _unpack_colour(rgb: int) -> Color:
    return Color.from_rgb(rgb >> 16, rgb >> 8 & 255, rgb & 255)
