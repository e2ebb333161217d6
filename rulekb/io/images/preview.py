"""Rendering images for display: the pixels, the labels blended over them, and a legend."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rulekb.model import ImageSpec
from rulekb.model.pixels import Array, Pixels, Window

# Sizes in pixels. The canvas holds the preview and its legend.
_MAX_CANVAS_SIZE = 2048
_MAX_PREVIEW_SIZE = 1700
_MIN_PREVIEW_SIZE = 256
_LEGEND_LINE_HEIGHT = 22
_MAX_LEGEND_WIDTH = 300

_STRIP_ROWS = 256
"""Previews are processed in strips, because allocating large arrays costs more than the work."""
_LABEL_OPACITY = 0.62
_UNICODE_FONTS = ("Arial Unicode.ttf", "DejaVuSans.ttf", "arial.ttf")


def render_rgb_image(pixels: Array, spec: ImageSpec) -> Image.Image:
    """Render `pixels` of (bands, height, width) from their first three bands, or else the first.

    The value range of `spec` is mapped to black and white.
    """
    values = _scale_to_bytes(pixels[:3] if len(pixels) >= 3 else pixels[:1], spec)
    bands = [Image.fromarray(band) for band in values]
    return Image.merge("RGB", bands) if len(bands) == 3 else bands[0].convert("RGB")


def render_palette_image(labels: Array, palette: Array) -> Image.Image:
    """Render uint8 `labels` of (height, width) with a `palette` of (256, 3)."""
    image = Image.fromarray(labels)
    image.putpalette(palette.tobytes())
    return image


def compute_preview_stride(shape: tuple[int, int]) -> int:
    """Return the distance between the pixels that the preview of an image of `shape` shows."""
    return -(-max(shape) // _MAX_PREVIEW_SIZE)


def subsample_tile(pixels: Pixels, spec: ImageSpec, window: Window, labels: Array) -> Array:
    """Return the preview's part of a tile as uint8 (2, height, width): brightness and labels.

    `labels` covers `window` of `pixels`. The brightness is that of the second band if there
    are several, which is green in a photograph.
    """
    stride = compute_preview_stride(pixels.shape)
    columns = slice(-window.left % stride, None, stride)
    brightness = []
    for top in range(window.top, window.bottom, _STRIP_ROWS):
        bands = pixels.read(window._replace(top=top, bottom=min(top + _STRIP_ROWS, window.bottom)))
        # The copy lets the full-size strip be freed.
        brightness.append(bands[min(1, len(bands) - 1), -top % stride :: stride, columns].copy())
    return np.stack(
        [
            _scale_to_bytes(np.vstack(brightness), spec),
            labels[-window.top % stride :: stride, columns],
        ]
    )


class Preview:
    """A subsampled copy of an image of `shape` and of its labels, filled tile by tile.

    An image whose longer side is below `min_size` is enlarged by the integer factor `zoom`.
    """

    def __init__(self, shape: tuple[int, int], min_size: int = _MIN_PREVIEW_SIZE) -> None:
        self.stride = compute_preview_stride(shape)
        self.zoom = max(1, min_size // max(shape))
        self._layers = np.zeros((2, *(-(-side // self.stride) for side in shape)), np.uint8)

    def add_tile(self, window: Window, layers: Array) -> None:
        """Store the `layers` that `subsample_tile` returned for `window`."""
        subsampled_window = Window(*(-(-edge // self.stride) for edge in window))
        self._layers[:, *subsampled_window.slices] = layers

    def render_overlay(self, palette: Array) -> Image.Image:
        """Blend the labels, in the colours of `palette`, over the brightness."""
        overlay = Image.new("RGB", (self._layers.shape[2], self._layers.shape[1]))
        for top in range(0, overlay.height, _STRIP_ROWS):
            brightness, labels = self._layers[:, top : top + _STRIP_ROWS]
            grey = Image.fromarray(brightness).convert("RGB")
            colours = render_palette_image(labels, palette).convert("RGB")
            overlay.paste(Image.blend(grey, colours, _LABEL_OPACITY), (0, top))
        size = (overlay.width * self.zoom, overlay.height * self.zoom)
        return overlay.resize(size, Image.Resampling.NEAREST)


def append_legend(
    image: Image.Image, palette: Array, entries: Sequence[tuple[int, str]]
) -> Image.Image:
    """Return `image` with a legend at its right; `entries` are class numbers and captions."""
    entries = [(number, " ".join(caption[:200].split())) for number, caption in entries]
    scale = max(1, min(image.height / 700, 1.6))
    line_height = round(_LEGEND_LINE_HEIGHT * scale)
    max_entries = (_MAX_CANVAS_SIZE - line_height) // line_height
    if len(entries) > max_entries:
        entries = [*entries[: max_entries - 1], (0, f"and {len(entries) - max_entries + 1} more")]
    font = load_font(round(14 * scale), all(caption.isascii() for _, caption in entries))
    text_width = max((font.getlength(caption) for _, caption in entries), default=0)
    width = image.width + round(min(text_width, _MAX_LEGEND_WIDTH * scale)) + 2 * line_height
    height = max(image.height, line_height * (len(entries) + 1))
    canvas = Image.new("RGB", (min(width, _MAX_CANVAS_SIZE), height), "white")
    canvas.paste(image)
    draw = ImageDraw.Draw(canvas)
    for row, (number, caption) in enumerate(entries):
        x, y = image.width + line_height // 2, line_height // 2 + row * line_height
        draw.rectangle((x, y, x + line_height * 0.7, y + line_height * 0.7), tuple(palette[number]))
        draw.text((x + line_height, y + line_height * 0.35), caption, "black", font, anchor="lm")
    return canvas


@cache
def load_font(size: int, ascii_only: bool = True) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Load Pillow's font, or a system font for non-ASCII text, which Pillow's barely covers."""
    for name in () if ascii_only else _UNICODE_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _scale_to_bytes(values: Array, spec: ImageSpec) -> Array:
    if values.dtype == np.uint8 and (spec.low, spec.high) == (0, 255):
        return values
    scaled: Array = (values - np.float32(spec.low)) * np.float32(255 / (spec.high - spec.low))
    return np.where(scaled > 0, scaled.clip(0, 255), 0).astype(np.uint8)  # NaN becomes 0.
