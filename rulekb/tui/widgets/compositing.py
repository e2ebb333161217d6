"""Blending of the image, labels, heatmap and strokes into the colour of each dot of a viewport."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from rulekb.model.colours import FIRING_COLOUR, UNCERTAINTY_COLOUR, get_class_colours
from rulekb.model.pixels import Array
from rulekb.tui.widgets.viewport import Viewport
from rulekb.workspace.heatmaps import Heatmap, View
from rulekb.workspace.labelling import Labelling

HIGHLIGHT_COLOUR = "#ffffff"
UNKNOWN_COLOUR = "#3a3a3a"
_VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")


@dataclass(frozen=True)
class Layers:
    """The inputs of `composite_layers`. Every array has the shape of the viewport's window.

    Attributes:
        rgb_image: The background.
        view: Which overlay to draw.
        labelling: The labels, or None to draw no overlay.
        heatmap: The heatmap of `view`, if it has one.
        changed_mask: The pixels to highlight in the labels view.
        region_mask: The selected region, outside which the image is darkened.
        stroke_mask: The painted pixels. Code 0 is unpainted; code k has `stroke_colours[k - 1]`.
        stroke_colours: The `#rrggbb` colour of each class of the brush.
        saturated_percent: The percentage of dots that contrast stretching clips at each end.
        overlay_opacity: The opacity of the overlay, from 0 to 1.
    """

    rgb_image: Image.Image
    view: View
    labelling: Labelling | None
    heatmap: Heatmap | None
    changed_mask: Array | None
    region_mask: Array | None
    stroke_mask: Array | None
    stroke_colours: tuple[str, ...]
    saturated_percent: float
    overlay_opacity: float


def apply_colour_map(values: Array) -> Array:
    """Map `values` from 0 to 1 to the viridis colour map. The result has a last axis of RGB."""
    stops = np.linspace(0, 1, len(_VIRIDIS))
    return np.stack([np.interp(values, stops, band) for band in _parse_colours(_VIRIDIS).T], -1)


def composite_layers(layers: Layers, viewport: Viewport, margin_colour: str) -> Array:
    """Return the uint8 colours of the dots, with shape (rows, columns, 3).

    Dots outside the image get `margin_colour`.
    """
    window = viewport.window
    xs, ys = viewport.get_pixel_coordinates()
    columns = np.flatnonzero((xs >= window.left) & (xs < window.right))
    rows = np.flatnonzero((ys >= window.top) & (ys < window.bottom))
    dots = np.empty((viewport.row_count, viewport.column_count, 3), np.uint8)
    dots[:] = ImageColor.getrgb(margin_colour)
    if len(rows) and len(columns):
        sampler = _DotSampler(xs[columns] - window.left, ys[rows] - window.top, viewport.scale)
        dots[np.ix_(rows, columns)] = _blend_layers(layers, sampler)
    return dots


@dataclass(frozen=True)
class _DotSampler:
    """Resamples arrays to the dots centred at `xs` and `ys`, which are `scale` pixels wide."""

    xs: Array
    ys: Array
    scale: float

    def sample_centres(self, array: Array) -> Array:
        return np.asarray(array[np.ix_(self.ys, self.xs)])

    def sample_coverage(self, mask: Array) -> Array:
        """Return the fraction of each dot that `mask` covers, so that thin changes are visible."""
        radius = int(self.scale / 2)
        mask = mask[: self.ys[-1] + radius + 1, : self.xs[-1] + radius + 1]
        tops, lefts = np.maximum(self.ys - radius, 0), np.maximum(self.xs - radius, 0)
        rows = np.stack([mask[top : top + 2 * radius + 1].sum(0, np.uint16) for top in tops])
        return np.asarray(np.add.reduceat(rows, lefts, 1, np.float32) / (2 * radius + 1) ** 2)

    def sample_maximum(self, codes: Array) -> Array:
        """Return the highest code within each dot, so that thin strokes are visible."""
        radius = int(self.scale / 2)
        for axis, centres in enumerate((self.ys, self.xs)):
            codes = np.split(codes, [centres[-1] + radius + 1], axis)[0]
            codes = np.maximum.reduceat(codes, np.maximum(centres - radius, 0), axis)
        return codes

    def sample_image(self, image: Image.Image) -> Array:
        left, top = int(self.xs[0]), int(self.ys[0])
        box = (left, top, int(self.xs[-1]) + 1, int(self.ys[-1]) + 1)
        if self.scale > 1:
            # Averaging only four pixels per dot preserves texture that a full mean would flatten.
            size = (2 * len(self.xs), 2 * len(self.ys))
            return np.asarray(image.resize(size, Image.Resampling.NEAREST, box).reduce(2), "f4")
        return np.asarray(np.asarray(image.crop(box))[np.ix_(self.ys - top, self.xs - left)], "f4")


def _blend_layers(layers: Layers, sampler: _DotSampler) -> Array:
    image = sampler.sample_image(layers.rgb_image)
    if percent := layers.saturated_percent:
        low, high = np.percentile(image, (percent, 100 - percent))
        image = ((image - low) * 255 / max(high - low, 1)).clip(0, 255)
    overlay = _render_overlay(layers, sampler, image)
    dots: Array = overlay * layers.overlay_opacity + image * (1 - layers.overlay_opacity)
    if layers.changed_mask is not None and layers.view is View.LABELS:
        coverage = sampler.sample_coverage(layers.changed_mask)
        alpha = np.minimum(0.7, np.sqrt(coverage) * 1.5)[..., None]
        alpha[alpha > 0] = alpha[alpha > 0].clip(0.15)
        dots = dots * (1 - alpha) + alpha * _parse_colours([HIGHLIGHT_COLOUR])
    if layers.region_mask is not None:
        dots[~sampler.sample_centres(layers.region_mask)] *= 0.45
    if layers.stroke_mask is not None:
        codes = sampler.sample_maximum(layers.stroke_mask)
        colours = _parse_colours([UNKNOWN_COLOUR, *layers.stroke_colours])
        dots = np.where((codes > 0)[..., None], colours[codes], dots)
    return dots


def _render_overlay(layers: Layers, sampler: _DotSampler, image: Array) -> Array:
    """Return the colours of `layers.view` over `image`, which has shape (rows, columns, 3)."""
    labelling, heatmap, view = layers.labelling, layers.heatmap, layers.view
    if labelling is None:
        return image
    grey = image.mean(2, keepdims=True)
    if heatmap is not None:
        values = sampler.sample_centres(heatmap.values).astype(float)
        values = np.nan_to_num((values - heatmap.low) / (heatmap.high - heatmap.low))
        alpha = values[..., None]
        if view is View.RULE:
            tinted = _tint_image(grey, _parse_colours([FIRING_COLOUR]))
            return np.asarray(tinted * alpha + image * 0.45 * (1 - alpha))
        if view is View.UNCERTAINTY:
            return np.asarray(
                image * 0.6 * (1 - alpha) + _parse_colours([UNCERTAINTY_COLOUR]) * alpha
            )
        return apply_colour_map(values)
    rulebase, labels = labelling.rulebase, sampler.sample_centres(labelling.labels)
    colours = _parse_colours([UNKNOWN_COLOUR]).repeat(256, axis=0)
    colours[list(rulebase.class_numbers)] = _parse_colours(get_class_colours(rulebase.classes))
    if view is View.LABELS:
        return _tint_image(grey, colours[labels])
    if view is View.MISCLASSIFIED and labelling.truth is not None:
        truth = sampler.sample_centres(labelling.truth)
        colours[0] = ImageColor.getrgb(HIGHLIGHT_COLOUR)
        return np.where(((truth > 0) & (truth != labels))[..., None], colours[labels], grey * 0.35)
    return image


def _tint_image(grey: Array, colours: Array) -> Array:
    """Modulate `colours` by the brightness `grey`, so that the image's texture stays visible."""
    return np.asarray(colours * (0.5 + grey / 420) + (grey - 128) / 8).clip(0, 255)


def _parse_colours(colours: Iterable[str]) -> Array:
    """Convert `#rrggbb` strings to an array with shape (colours, 3)."""
    return np.array([ImageColor.getrgb(colour) for colour in colours], np.float32)
