"""The pane that shows an attribute: its definition, its distribution, and example patches."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from PIL import Image
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.color import Color

from rulekb.engine.descriptions import describe_extreme
from rulekb.escaping import escape_control_characters
from rulekb.features.catalogue import describe_feature
from rulekb.language import format_attribute, format_recipe, format_selector
from rulekb.language.literals import format_day
from rulekb.model import Attribute, AttributeType
from rulekb.model.pixels import Array
from rulekb.queries.patches import Patch, Patches
from rulekb.tui.text import (
    fit_text,
    get_colours_by_name,
    highlight_rule_text,
    justify_pair,
    render_inline,
    render_meter,
    render_swatch,
    wrap_text,
)
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.dialogs import ListDialog
from rulekb.tui.widgets.entry_list import Entry, EntryList, create_entry
from rulekb.tui.widgets.pane import RuleCommandPane, bind_key
from rulekb.views.phrases import format_significant
from rulekb.views.style import render_text
from rulekb.workspace.histograms import ClassHistograms, compute_histograms
from rulekb.workspace.images import ImageLabelling, OpenImage
from rulekb.workspace.labelling import Labelling
from rulekb.workspace.workspace import Workspace

_BAR_CHARACTERS = " ▁▂▃▄▅▆▇█"
_PERCENT_WIDTH = 6
_MAX_LISTED_CATEGORIES = 30
_PATCH_WIDTH = 12


class AttributeView(EntryList):
    """Histograms and patches are computed in the background, so they lag behind an edit."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self._editor = workspace, workspace.editor
        # The arguments of the latest request of each type, which is not repeated until they change.
        self._histogram_request: object = None
        self._patch_request: object = None
        self._histograms: dict[Attribute, ClassHistograms] = {}
        self._patches = Patches([], [])

    def build_entries(self, width: int) -> Sequence[Entry]:
        if (attribute := self._editor.attribute) is None:
            return [self.create_placeholder("Press Enter to choose an attribute.", width)]
        lines = *self._render_definition(attribute, width), *self._render_values(attribute, width)
        return [create_entry(*lines)]

    def _render_definition(self, attribute: Attribute, width: int) -> Iterator[Text]:
        palette, selector, parameter = (
            get_palette(self),
            self._editor.selector,
            self._editor.parameter,
        )
        title = render_inline(attribute.name, palette.attribute)
        if selector and parameter:
            source = escape_control_characters(format_selector(selector, attribute))
            selected_number = None if parameter.selector_index is None else parameter.number_index
            title = highlight_rule_text(source, palette, selected_number)
        yield from wrap_text(title, width)
        paragraphs = list(filter(None, (*attribute.remarks.above, attribute.remarks.after)))
        if attribute.recipe:
            paragraphs.append(describe_feature(attribute.recipe))
        elif attribute.is_derived:
            paragraphs.append(format_attribute(attribute))
        declared_type = format_attribute(attribute).partition(": ")[2]
        type_name = "categories" if attribute.is_categorical else declared_type
        for paragraph in paragraphs or [f"a column: {type_name}"]:
            yield from wrap_text(render_text(paragraph.strip()), width)

    def _render_values(self, attribute: Attribute, width: int) -> Iterator[Text]:
        labelling, selector = self.workspace.labels.current, self._editor.selector
        if labelling is None or attribute not in labelling.rulebase.attributes:
            return
        muted, colours = get_palette(self).muted, get_colours_by_name(labelling.rulebase.classes)
        name_length = max((render_inline(name).cell_len for name in colours), default=0)
        name_width = min(width // 3, 3 + name_length)
        self._request_histograms(labelling, attribute, max(1, width - name_width - _PERCENT_WIDTH))
        histograms = self._histograms.get(attribute)
        if histograms is None or not histograms.counts:
            return
        heading = "by given class" if labelling.truth is None else "by true class"
        yield Text()
        yield justify_pair(Text(heading, muted), Text("holds" if selector else "", muted), width)
        for name, counts in histograms.counts.items():
            colour, fraction = colours.get(name, ""), histograms.match_fractions[name]
            percentage = Text(f"{fraction:>{_PERCENT_WIDTH}.0%}" if selector else "")
            if attribute.is_categorical:
                yield justify_pair(render_swatch(name, colour, "bold"), percentage, width)
                yield from self._render_categories(
                    attribute, counts, histograms.degrees, colour, width
                )
            else:
                label = fit_text(render_swatch(name, colour), name_width - 1)
                bars = self._render_histogram(counts, histograms.degrees, colour)
                yield Text.assemble(label, " ", bars, percentage)
        if not attribute.is_categorical:
            indent = Text(" " * name_width)
            yield from (indent + line for line in self._render_axis(attribute, histograms))
        if attribute.recipe:
            yield from self._render_patches(attribute, width)
            yield Text()
            yield from wrap_text(
                render_inline(f"= {format_recipe(attribute.recipe)}", muted), width
            )

    def _request_histograms(
        self, labelling: Labelling, attribute: Attribute, bin_count: int
    ) -> None:
        def show_histograms(histograms: ClassHistograms) -> None:
            self._histograms = {attribute: histograms}
            self.rebuild_entries()

        arguments = labelling, attribute, self._editor.selector, bin_count
        if self._histogram_request != arguments:
            self._histogram_request = arguments
            self.workspace.jobs.start_job(
                "measure the attribute", lambda job: compute_histograms(*arguments), show_histograms
            )

    def _render_patches(self, attribute: Attribute, width: int) -> Iterator[Text]:
        """Yield patches of the open image, at whose centres the attribute is low or high."""
        labelling, image = self.workspace.labels.current, self.workspace.browser.data
        if not (isinstance(labelling, ImageLabelling) and isinstance(image, OpenImage)):
            return

        def show_patches(patches: Patches) -> None:
            self._patches = patches
            self.rebuild_entries()

        count = max(1, (width + 1) // (_PATCH_WIDTH + 1))
        if self._patch_request != (request := (image, attribute, count)):
            self._patch_request, self._patches = request, Patches([], [])
            self.workspace.jobs.start_job(
                "find example patches",
                lambda job: labelling.find_patches(
                    attribute.name, np.asarray(image.rgb_image), count
                ),
                show_patches,
            )
        for is_high, patches in zip((False, True), self._patches, strict=True):
            if patches:
                title = (
                    f"{'high' if is_high else 'low'} ({format_significant(patches[0].value, 3)})"
                )
                caption = f"{title}: {describe_extreme(attribute, is_high)}"
                yield Text()
                yield from wrap_text(render_inline(caption, get_palette(self).muted), width)
                yield from map(Text(" ").join, zip(*map(_render_patch, patches), strict=True))

    def _render_histogram(self, counts: Array, degrees: Array, colour: str) -> Text:
        """Return one bar for each bin, blended from grey to `colour` by the selector's degree."""
        heights = np.ceil(counts / max(counts.max(), 1) * 8 - 0.1).astype(int)
        grey, class_colour = Color.parse(get_palette(self).faint), Color.parse(colour)
        return Text.assemble(
            *(
                (_BAR_CHARACTERS[height], grey.blend(class_colour, degree).hex)
                for height, degree in zip(heights.tolist(), degrees.tolist(), strict=True)
            )
        )

    def _render_axis(self, attribute: Attribute, histograms: ClassHistograms) -> Iterator[Text]:
        """Yield an axis that marks the selector's thresholds and range, and then its end labels."""
        selector, palette, axis = self._editor.selector, get_palette(self), Text()
        threshold_bins = set(map(histograms.get_bin_index, selector.numbers if selector else ()))
        for index, degree in enumerate(histograms.degrees.tolist()):
            if index in threshold_bins:
                axis.append("▲", palette.number)
            elif degree and selector:
                axis.append("━" if degree == 1 else "╍", palette.number)
            else:
                axis.append("─", palette.faint)
        yield axis
        is_date = attribute.kind is AttributeType.DATE
        low, high = (
            Text(format_day(round(end)) if is_date else format_significant(end, 3), palette.muted)
            for end in (histograms.low, histograms.high)
        )
        yield justify_pair(low, high, len(histograms.degrees))

    def _render_categories(
        self, attribute: Attribute, counts: Array, degrees: Array, colour: str, width: int
    ) -> Iterator[Text]:
        """Yield a bar for each of one class's most frequent categories, in the declared order."""
        palette = get_palette(self)
        frequent_indices = np.sort(np.argsort(-counts, kind="stable")[:_MAX_LISTED_CATEGORIES])
        for index in frequent_indices[counts[frequent_indices] > 0].tolist():
            fraction, is_match = counts[index] / counts.sum(), degrees[index] > 0
            prefix = "  ✓ " if is_match and self._editor.selector else "    "
            label = Text.assemble((prefix, palette.success), render_inline(attribute.values[index]))
            bar = render_meter(fraction, width // 3, colour if is_match else palette.faint)
            bar.append(f"{fraction:>{_PERCENT_WIDTH}.0%}", palette.muted)
            yield justify_pair(label, bar, width)


def _render_patch(patch: Patch) -> Iterator[Text]:
    """Yield the lines of `patch` in half-block characters, each of which shows two pixels."""
    image = Image.fromarray(patch.pixels).resize((_PATCH_WIDTH, _PATCH_WIDTH), Image.Resampling.BOX)
    rows = np.asarray(image).tolist()
    for upper_row, lower_row in zip(rows[::2], rows[1::2], strict=True):
        cells = zip(upper_row, lower_row, strict=True)
        yield Text.assemble(*(("▀", f"{Color(*a).hex} on {Color(*b).hex}") for a, b in cells))


class AttributePane(RuleCommandPane):
    PANE_ID = "attribute"
    TITLE = "Attribute"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "choose_attribute", "Choose any attribute", "Other"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._attribute_view = AttributeView(workspace)

    def compose(self) -> ComposeResult:
        yield self._attribute_view

    def on_mount(self) -> None:
        self.connect_deferred(
            self.update_if_visible,
            self.workspace.draft.changed,
            self.workspace.editor.selection_changed,
            self.workspace.labels.changed,
        )

    def update_content(self) -> None:
        editor = self.workspace.editor
        suffix = f" · in {editor.selection.rule_name}" if editor.selector else ""
        self.border_title = render_inline(self.TITLE + suffix)
        self._attribute_view.rebuild_entries()

    def action_choose_attribute(self) -> None:
        editor, selection = self.workspace.editor, self.workspace.editor.selection
        names = self.workspace.draft.rulebase.attributes_by_name
        ListDialog("Show which attribute?", [(n, render_inline(n)) for n in names]).show_dialog(
            lambda name: editor.select_rule(selection.rule_name, selection.parameter_index, name)
        )
