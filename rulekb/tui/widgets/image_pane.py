"""The pane that shows the open image with its labels, heatmaps and strokes."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Static

from rulekb.model.pixels import Array
from rulekb.tui.text import get_colours_by_name
from rulekb.tui.widgets.canvas import BrushCanvas
from rulekb.tui.widgets.compositing import Layers
from rulekb.tui.widgets.data_pane import DataPane
from rulekb.tui.widgets.dialogs import ListDialog, list_class_choices
from rulekb.tui.widgets.legend import Legend
from rulekb.tui.widgets.pane import ShowPane, bind_key
from rulekb.workspace.heatmaps import Heatmap, View
from rulekb.workspace.images import OpenImage
from rulekb.workspace.labelling import Misclassification
from rulekb.workspace.workspace import ImageWorkspace

_SATURATED_PERCENTS = (0, 0.5, 5, 20)
_OVERLAY_OPACITIES = (1, 0.5, 0)
_OPACITY_WHILE_PAINTING = 0.55  # A fainter overlay makes the strokes and the image stand out.


class ImagePane(DataPane):
    TITLE = "Picture"
    VIEWS = tuple(View)
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key(
            "g", "toggle_region_mode", "Ask about whole regions, or single pixels again", "Region"
        ),
        bind_key("c", "show_probability", "Show the probability of a class"),
        bind_key("m", "toggle_changes", "Show or hide the changed pixels"),
        bind_key(
            "s", "toggle_uncertainty", "Show where the rules are least sure, or the labels again"
        ),
        bind_key("C", "cycle_contrast", "Step through contrasts, stretched over what is in view"),
        bind_key("O", "cycle_opacity", "Make the overlay fainter, hide it, or bring it back"),
    ]

    workspace: ImageWorkspace

    def __init__(self, workspace: ImageWorkspace) -> None:
        super().__init__(workspace)
        self.canvas, self._legend = BrushCanvas(workspace), Legend()
        self._heatmap: Heatmap | None = None
        self._region_mask: Array | None = None
        self._probability_class: str | None = None
        self._shows_changes = True
        self._contrast_index = self._opacity_index = 0

    def compose(self) -> ComposeResult:
        yield self.tab_bar
        yield Static("No image is open.\nPress o to open one.", classes="placeholder")
        yield self.canvas
        yield self._legend

    def on_mount(self) -> None:
        workspace = self.workspace
        self.connect_deferred(self._update_heatmap, workspace.editor.selection_changed)
        self.connect_deferred(self._update_cursor, workspace.inspector.cursor_changed)
        workspace.brush.mask_changed.connect(self.canvas.clear_preview)
        workspace.brush.mask_changed.connect(self._update_canvas)
        workspace.browser.input_selected.connect(self._clear_overlays)
        workspace.navigator.jumped.connect(self._zoom_to_misclassification)

    def set_painting(self, is_painting: bool) -> None:
        if is_painting != self.canvas.is_painting:
            self.canvas.is_painting = is_painting
            self.refresh_bindings()
            self.update_content()

    def update_content(self) -> None:
        self._update_canvas()
        self._update_heatmap()
        self._update_region_mask()

    def _clear_overlays(self) -> None:
        self._heatmap = self._region_mask = None

    def _zoom_to_misclassification(self, misclassification: Misclassification) -> None:
        position = misclassification.position
        self.canvas.zoom_to_object(position.x, position.y, misclassification.side_length)

    def _build_layers(self, image: OpenImage) -> Layers:
        comparison, brush = self.workspace.labels.comparison, self.workspace.brush
        is_painting, opacity = self.canvas.is_painting, _OVERLAY_OPACITIES[self._opacity_index]
        shows_changes = self._shows_changes and not is_painting
        return Layers(
            image.rgb_image,
            View(self.view),
            self.workspace.labels.current,
            self._heatmap if self._heatmap and self._heatmap.view == self.view else None,
            changed_mask=comparison.changed_mask
            if shows_changes and comparison and comparison.changed_count
            else None,
            region_mask=self._region_mask,
            stroke_mask=brush.mask if is_painting else None,
            stroke_colours=tuple(get_colours_by_name(brush.classes).values()),
            saturated_percent=_SATURATED_PERCENTS[self._contrast_index],
            overlay_opacity=opacity * _OPACITY_WHILE_PAINTING if is_painting else opacity,
        )

    def _update_canvas(self) -> None:
        if image := self.workspace.browser.data:
            self.canvas.show_layers(self._build_layers(image), image.window)
            self._update_legend()
        else:
            self.canvas.clear_layers()

    def _update_legend(self) -> None:
        image, inspector = self.workspace.browser.data, self.workspace.inspector
        if image and inspector.position:
            self._legend.describe_layers(
                self._build_layers(image), inspector.position, inspector.misclassification
            )

    def _update_heatmap(self) -> None:
        workspace, view, rule = self.workspace, View(self.view), self.workspace.editor.rule

        def show_heatmap(heatmap: Heatmap | None) -> None:
            if heatmap is not self._heatmap and view == self.view:
                self._heatmap = heatmap
                self._update_canvas()

        default_class = rule.class_name if rule else workspace.brush.class_name
        class_name = self._probability_class or default_class
        workspace.request_heatmap(view, class_name, self._heatmap, show_heatmap)

    def _update_region_mask(self) -> None:
        def show_region(region_mask: Array | None) -> None:
            if region_mask is not self._region_mask:
                self._region_mask = region_mask
                self._update_canvas()

        labelling, position = self.workspace.labels.current, self.workspace.inspector.position
        if labelling and position and position.is_region:
            self.workspace.jobs.start_job(
                "find the region", lambda job: labelling.compute_region_mask(position), show_region
            )
        else:
            self.workspace.jobs.cancel_job("find the region")
            show_region(None)

    def _update_cursor(self) -> None:
        if position := self.workspace.inspector.position:
            self.canvas.set_cursor(position.x, position.y)
            self._update_legend()
            self._update_region_mask()

    def action_toggle_region_mode(self) -> None:
        if self.workspace.inspector.position:
            self.workspace.inspector.toggle_region_mode()
            self.post_message(ShowPane("explanation", focus=False))

    def action_toggle_changes(self) -> None:
        self._shows_changes = not self._shows_changes
        self._update_canvas()

    def action_toggle_uncertainty(self) -> None:
        self.set_view(View.LABELS if self.view == View.UNCERTAINTY else View.UNCERTAINTY)

    def action_cycle_contrast(self) -> None:
        self._contrast_index = (self._contrast_index + 1) % len(_SATURATED_PERCENTS)
        self._update_canvas()

    def action_cycle_opacity(self) -> None:
        self._opacity_index = (self._opacity_index + 1) % len(_OVERLAY_OPACITIES)
        self._update_canvas()

    def action_show_probability(self) -> None:
        def show_class(class_name: str) -> None:
            self._probability_class = class_name
            self.set_view(View.PROBABILITY)

        choices = list_class_choices(self.workspace.draft.rulebase.classes)
        ListDialog("The probability of which class?", choices).show_dialog(show_class)
