"""The workspace's strokes, labels and heatmaps as napari layers over an image layer."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels
from napari.utils import Colormap, DirectLabelColormap

from rulekb.model.colours import FIRING_COLOUR, UNCERTAINTY_COLOUR, get_class_colours
from rulekb.model.pixels import Array, Window
from rulekb.workspace.arrays import ArrayPages
from rulekb.workspace.brush import DEFAULT_BRUSH_SIZE
from rulekb.workspace.heatmaps import Heatmap, View
from rulekb.workspace.labelling import CursorPosition
from rulekb.workspace.workspace import ImageWorkspace

METADATA_KEY = "rulekb"
"""The metadata key that identifies the plug-in's layers. Its value is the layer's colours."""

_CLICK_TOLERANCE = 4  # The number of screen pixels that the mouse may move during a click.


def get_source_path(layer: Image) -> Path | None:
    return Path(layer.source.path) if layer.source.path else None


class Overlays:
    """Two-dimensional layers over `image_layer`.

    They cover the section at the centre of the view, on the page that napari's sliders select.
    """

    def __init__(self, viewer: Viewer, workspace: ImageWorkspace) -> None:
        self._viewer, self._workspace = viewer, workspace
        self.image_layer: Image | None = None
        self._pages: ArrayPages | None = None
        self._displayed_mask: Array | None = None
        self._heatmaps: dict[View, Heatmap | None] = {}
        empty = np.zeros((1, 1), np.uint8)
        self.stroke_layer = Labels(empty.copy(), name="strokes", opacity=1)
        self._label_layer = Labels(empty, name="labels", opacity=0.3)
        self.heatmap_layers = {
            view: Image(empty, name=name, colormap=colormap, opacity=0.7, visible=False)
            for view, name, colormap in (
                (View.PROBABILITY, "probability", "viridis"),
                (View.RULE, "selected rule", _create_alpha_colormap(FIRING_COLOUR)),
                (View.UNCERTAINTY, "least sure", _create_alpha_colormap(UNCERTAINTY_COLOUR)),
            )
        }
        self._layers = (self._label_layer, *self.heatmap_layers.values(), self.stroke_layer)
        for layer in self._layers:
            layer.metadata[METADATA_KEY] = None
        self.stroke_layer.brush_size = DEFAULT_BRUSH_SIZE
        self.stroke_layer.events.paint.connect(self._submit_strokes)
        self.stroke_layer.bind_key("Control-Z", lambda layer: workspace.draft.undo_edit())
        self.stroke_layer.bind_key("Control-Shift-Z", lambda layer: workspace.draft.redo_edit())
        for layer in self.heatmap_layers.values():
            layer.events.visible.connect(self.update_heatmaps)
        viewer.dims.events.point.connect(self._select_visible_section)
        viewer.scene.camera.events.center.connect(self._select_visible_section)
        viewer.mouse_drag_callbacks.append(self._explain_on_click)
        workspace.browser.input_selected.connect(self._align_layers)
        workspace.brush.mask_changed.connect(self._update_strokes)
        workspace.labels.changed.connect(self._update_labels)
        workspace.editor.selection_changed.connect(self.update_heatmaps)

    def attach_to_image(self, layer: Image | None) -> None:
        def show_pages(pages: ArrayPages) -> None:
            self._pages = pages
            self._select_visible_section(force=True)
            self.activate_tool("paint")

        self.image_layer, self._pages, browser = layer, None, self._workspace.browser
        if layer is None:
            browser.cancel_add_array()
        else:
            array = layer.data[0] if layer.multiscale else layer.data
            browser.add_array(array, layer.rgb, get_source_path(layer), layer.name, show_pages)

    def activate_tool(self, mode: str) -> None:
        """Activate the stroke layer in `mode`. Deleted or hidden overlays go back on top."""
        if self._pages is None:
            return
        layers = self._viewer.layers
        layers.extend([layer for layer in self._layers if layer not in layers])
        if layers.index(self.image_layer) > layers.index(self._label_layer):
            for layer in self._layers:
                layers.move(layers.index(layer), len(layers))
        layers.selection.active, self.stroke_layer.visible = self.stroke_layer, True
        self.stroke_layer.mode = mode

    def set_rule_visible(self, is_visible: bool) -> None:
        """Show the selected rule's heatmap instead of the labels, so that no colours mix."""
        rule_layer = self.heatmap_layers[View.RULE]
        if rule_layer.visible != is_visible:
            rule_layer.visible, self._label_layer.visible = is_visible, not is_visible

    def remove_layers(self) -> None:
        self.image_layer = self._pages = None
        self._viewer.mouse_drag_callbacks.remove(self._explain_on_click)
        layers = self._viewer.layers
        layers.selection = {layer for layer in self._layers if layer in layers}
        layers.remove_selected()

    def update_heatmaps(self) -> None:
        class_name = self._workspace.brush.class_name
        for view, layer in self.heatmap_layers.items():
            if layer.visible and self._pages is not None:
                self._workspace.request_heatmap(
                    view, class_name, self._heatmaps.get(view), partial(self._show_heatmap, view)
                )

    @property
    def _window(self) -> Window:
        return self._workspace.browser.section.window

    def _create_empty_data(self) -> Array:
        return np.zeros(self._window.shape, np.uint8)

    def _select_visible_section(self, *, force: bool = False) -> None:
        if self.image_layer is not None and self._pages is not None:
            viewer, browser = self._viewer, self._workspace.browser
            centre = (*viewer.dims.point[:-2], *viewer.scene.camera.center[-2:])
            *leading_index, y, x = (
                np.rint(self.image_layer.world_to_data(centre)).astype(int).tolist()
            )
            index = browser.find_section(self._pages, tuple(leading_index), x, y)
            if force or index != browser.index:
                browser.select_input(index)

    def _align_layers(self) -> None:
        """Clear the layers, and transform them so that they cover the selected section."""
        if (image := self.image_layer) is None:
            return
        top, left = self._window[:2]
        origin, next_row, next_column = (
            np.array(image.data_to_world((0,) * (image.ndim - 2) + pixel)[-2:])
            for pixel in ((top, left), (top + 1, left), (top, left + 1))
        )
        scale, affine = image.scale[-2:], np.eye(3)
        affine[:2] = np.c_[
            (next_row - origin) / scale[0], (next_column - origin) / scale[1], origin
        ]
        self._displayed_mask = None
        for layer in self._layers:
            layer.data = self._create_empty_data()
            layer.scale, layer.affine, layer.units = scale, affine, image.units[-2:]

    def _submit_strokes(self) -> None:
        self._workspace.brush.apply_mask(self.stroke_layer.data)
        self._displayed_mask = self._workspace.brush.mask

    def _update_strokes(self) -> None:
        """Copy only the changed pixels, so that a stroke in progress is not overwritten."""
        brush = self._workspace.brush
        if brush.mask is not None and self._pages is not None:
            changed = True if self._displayed_mask is None else brush.mask != self._displayed_mask
            np.copyto(self.stroke_layer.data, brush.mask, where=changed)
            self._displayed_mask = brush.mask
            _set_label_colours(self.stroke_layer, enumerate(get_class_colours(brush.classes), 1))
            self.stroke_layer.refresh()

    def _update_labels(self) -> None:
        if self._pages is None:
            return
        if labelling := self._workspace.labels.current:
            rulebase = labelling.rulebase
            colours = zip(rulebase.class_numbers, get_class_colours(rulebase.classes), strict=True)
            _set_label_colours(self._label_layer, colours)
        self._label_layer.data = labelling.labels if labelling else self._create_empty_data()
        self._label_layer.editable = False
        self.update_heatmaps()

    def _show_heatmap(self, view: View, heatmap: Heatmap | None) -> None:
        self._heatmaps[view], layer = heatmap, self.heatmap_layers[view]
        layer.data = heatmap.values if heatmap else self._create_empty_data()
        layer.contrast_limits = (heatmap.low, heatmap.high) if heatmap else (0, 1)

    def _explain_on_click(self, viewer: Viewer, event: Any) -> Iterator[None]:
        """Move the cursor on a click without a tool. napari resumes this on each mouse event."""
        press_position, active_layer = event.pos, viewer.layers.selection.active
        yield
        while event.type == "mouse_move":
            yield
        has_no_tool = active_layer is None or active_layer.mode == "pan_zoom"
        is_click = np.abs(event.pos - press_position).max() < _CLICK_TOLERANCE
        if has_no_tool and is_click and self._workspace.browser.data:
            y, x = np.rint(self.stroke_layer.world_to_data(event.position)).astype(int).tolist()
            (height, width), (top, left) = self._window.shape, self._window[:2]
            if 0 <= y < height and 0 <= x < width:
                self._workspace.inspector.move_cursor(CursorPosition(left + x, top + y))


def _create_alpha_colormap(colour: str) -> Colormap:
    """Return a colour map from transparent to the `#rrggbb` value `colour`."""
    return Colormap([f"{colour}00", colour], name=f"rulekb {colour}")


def _set_label_colours(layer: Labels, label_colours: Iterable[tuple[int, str]]) -> None:
    """Replace the colour map only if it differs, because that is slow and most strokes keep it."""
    colours = dict([(None, "transparent"), *label_colours])
    if layer.metadata[METADATA_KEY] != colours:
        layer.metadata[METADATA_KEY] = colours
        layer.colormap = DirectLabelColormap(color_dict=colours)
