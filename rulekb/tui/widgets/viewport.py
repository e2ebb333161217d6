"""The mapping between image pixels and dots. A dot is half of a terminal cell."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rulekb.model.pixels import Array, Window

_MIN_PIXELS_PER_DOT = 0.25


@dataclass(frozen=True)
class Viewport:
    """A grid of `column_count` by `row_count` dots over the image region `window`.

    It is centred on the pixel (`centre_x`, `centre_y`). At a `zoom` of 1 the whole window fits.
    """

    window: Window
    column_count: int = 1
    row_count: int = 1
    zoom: float = 1
    centre_x: float = 0
    centre_y: float = 0

    @property
    def scale(self) -> float:
        """The number of pixels per dot, along each axis."""
        height, width = self.window.shape
        return max(width / self.column_count, height / self.row_count) / self.zoom

    @property
    def origin(self) -> tuple[float, float]:
        """The image coordinates (x, y) of the top left corner."""
        top, left, bottom, right = self.window
        return (
            _clamp_start(self.centre_x, self.column_count * self.scale, left, right),
            _clamp_start(self.centre_y, self.row_count * self.scale, top, bottom),
        )

    def get_pixel_coordinates(self) -> tuple[Array, Array]:
        """Return the x of each dot column and the y of each dot row, even outside `window`."""
        left, top = self.origin
        return (
            np.floor(left + (np.arange(self.column_count) + 0.5) * self.scale).astype(int),
            np.floor(top + (np.arange(self.row_count) + 0.5) * self.scale).astype(int),
        )

    def dot_to_pixel(self, column: int, row: int) -> tuple[int, int]:
        """Return the (x, y) of the pixel in `window` that is nearest to a dot."""
        left, top = self.origin
        return self.clamp_pixel(left + (column + 0.5) * self.scale, top + (row + 0.5) * self.scale)

    def pixel_to_dot(self, x: int, y: int) -> tuple[int, int]:
        """Return the (column, row) of the dot that contains a pixel."""
        left, top = self.origin
        return int((x + 0.5 - left) // self.scale), int((y + 0.5 - top) // self.scale)

    def clamp_pixel(self, x: float, y: float) -> tuple[int, int]:
        top, left, bottom, right = self.window
        return min(max(int(x), left), right - 1), min(max(int(y), top), bottom - 1)

    def pan_by(self, column_offset: float, row_offset: float) -> Viewport:
        left, top = self.origin
        return replace(
            self,
            centre_x=left + (self.column_count / 2 + column_offset) * self.scale,
            centre_y=top + (self.row_count / 2 + row_offset) * self.scale,
        )

    def zoom_by(self, factor: float, x: int, y: int) -> Viewport:
        """Return a viewport magnified by `factor`, in which pixel (`x`, `y`) does not move."""
        zoom = max(1, min(self.zoom * factor, self.zoom * self.scale / _MIN_PIXELS_PER_DOT))
        clamped, ratio = self.pan_by(0, 0), self.zoom / zoom
        return replace(
            self,
            zoom=zoom,
            centre_x=x + (clamped.centre_x - x) * ratio,
            centre_y=y + (clamped.centre_y - y) * ratio,
        )

    def reveal_pixel(self, x: int, y: int) -> Viewport:
        """Return this viewport if it contains pixel (`x`, `y`), or else one centred on it."""
        column, row = self.pixel_to_dot(x, y)
        if 0 <= column < self.column_count and 0 <= row < self.row_count:
            return self
        return replace(self, centre_x=x + 0.5, centre_y=y + 0.5)


def _clamp_start(centre: float, length: float, low: int, high: int) -> float:
    """Return the start of an interval within [`low`, `high`]. One that is too long is centred."""
    if length >= high - low:
        return (low + high - length) / 2
    return min(max(centre - length / 2, low), high - length)
