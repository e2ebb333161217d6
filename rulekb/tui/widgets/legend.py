"""The lines under the image: the label at the cursor, and the meaning of the colours."""

from collections.abc import Iterator

import numpy as np
from rich.text import Text
from textual.widget import Widget

from rulekb.model.colours import FIRING_COLOUR, UNCERTAINTY_COLOUR
from rulekb.tui.text import (
    fit_text,
    get_colours_by_name,
    justify_pair,
    render_class,
    render_inline,
    render_swatch,
    wrap_items,
)
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.compositing import (
    HIGHLIGHT_COLOUR,
    UNKNOWN_COLOUR,
    Layers,
    apply_colour_map,
)
from rulekb.tui.widgets.data_pane import format_rank
from rulekb.views.phrases import format_significant
from rulekb.workspace.heatmaps import View
from rulekb.workspace.labelling import CursorPosition, Labelling, Misclassification

_COLOUR_BAR_WIDTH = 14
_SAMPLE_STRIDE = 5


class Legend(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._readout = Text()
        self._items: list[Text] = []
        self._misclassification: Misclassification | None = None

    def describe_layers(
        self, layers: Layers, position: CursorPosition, misclassification: Misclassification | None
    ) -> None:
        """Show the colours of `layers`, and their values at the cursor `position`."""
        palette, labelling = get_palette(self), layers.labelling
        self._misclassification = misclassification
        self._items = list(self._render_items(layers, labelling)) if labelling else []
        self._readout = Text(f"{position.x},{position.y} ", palette.muted)
        if labelling:
            index = labelling.get_array_index(position)
            label = int(labelling.labels[index])
            true_label = 0 if labelling.truth is None else int(labelling.truth[index])
            self._readout += render_class(labelling.rulebase, label)
            if true_label and true_label == label:
                self._readout.append(" ✓", palette.success)
            elif true_label:
                self._readout.append(" ✗ ", palette.error)
                self._readout += render_class(labelling.rulebase, true_label)
            if layers.heatmap and layers.view is not View.RULE:
                value = format_significant(float(layers.heatmap.values[index]), 3)
                self._readout.append(f"  {value}", palette.number)
        self.refresh()

    def render(self) -> Text:
        width, max_lines = self.size.width, self.size.height - 1
        lines = wrap_items(self._items, width, "  ")
        if len(lines) > max_lines > 0:
            lines[max_lines - 1 :] = [fit_text(Text("  ").join(lines[max_lines - 1 :]), width)]
        is_crowded = self._readout.cell_len + len(format_rank(self._misclassification)) >= width
        rank = Text(f" {format_rank(self._misclassification, is_crowded)}", get_palette(self).muted)
        return Text("\n").join([justify_pair(self._readout, rank, width), *lines])

    def _render_items(self, layers: Layers, labelling: Labelling) -> Iterator[Text]:
        palette, view, heatmap = get_palette(self), layers.view, layers.heatmap
        white_square = ("■", HIGHLIGHT_COLOUR) if self.app.current_theme.dark else ("□", "")
        if view is View.RULE and heatmap:
            yield render_swatch(f"{heatmap.title} fires", FIRING_COLOUR)
        elif view is View.UNCERTAINTY and heatmap:
            yield render_swatch("least sure: paint here next", UNCERTAINTY_COLOUR)
        elif heatmap:
            colours = apply_colour_map(np.linspace(0, 1, _COLOUR_BAR_WIDTH)).astype(int).tolist()
            cells = (("█", f"rgb({red},{green},{blue})") for red, green, blue in colours)
            low, high = (format_significant(end, 3) for end in (heatmap.low, heatmap.high))
            yield render_inline(heatmap.title, palette.attribute)
            yield Text.assemble(f"{low} ", *cells, f" {high}")
        elif view is View.MISCLASSIFIED and labelling.truth is None:
            yield Text("Mistakes need true labels: --masks", palette.muted)
        elif view is View.MISCLASSIFIED:
            yield Text("wrongly given:", palette.muted)
            yield from _render_classes(labelling, white_square)
        elif view is View.LABELS:
            if layers.changed_mask is not None:
                yield Text.assemble(white_square, " changed")
            yield from _render_classes(labelling, ("■", UNKNOWN_COLOUR))


def _render_classes(labelling: Labelling, unknown_square: tuple[str, str]) -> Iterator[Text]:
    """Yield the classes that occur in the image first, because a long legend is truncated."""
    rulebase, sample = labelling.rulebase, labelling.labels[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
    counts, colours = (
        np.bincount(sample.ravel(), minlength=256),
        get_colours_by_name(rulebase.classes),
    )
    classes = [*zip(rulebase.class_numbers, rulebase.class_names, strict=True), (0, "")]
    for number, name in sorted(classes, key=lambda entry: not counts[entry[0]]):
        if number:
            yield render_swatch(name, colours[name])
        elif counts[0]:
            yield Text.assemble(unknown_square, (" unknown", "italic"))
