"""The base class of the panes that show the open image or table."""

from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.message import Message

from rulekb.names import pluralize
from rulekb.tui.text import render_inline
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.bars import TabBar
from rulekb.tui.widgets.pane import Pane, ShowPane, bind_key
from rulekb.views.phrases import format_percent
from rulekb.workspace.labelling import CursorPosition, Labelling, Misclassification
from rulekb.workspace.live_labels import LabelComparison
from rulekb.workspace.workspace import Workspace

_MAX_NARROW_WIDTH = 44
_BUSY_DELAY_SECONDS = 0.4  # The previous accuracy stays on screen for this long while labelling.


def format_rank(misclassification: Misclassification | None, is_short: bool = False) -> str:
    """Describe which of the misclassifications the cursor is on, or how many remain."""
    if misclassification is None:
        return ""
    rank, total = misclassification.rank, misclassification.total
    if not rank:
        return f"{pluralize(total, 'mistake')} left"
    return f"{rank:,}/{total:,}" if is_short else f"mistake {rank:,} of {total:,}"


@dataclass
class CursorMoved(Message):
    """The user has moved the cursor in the image or table. A click or Enter also `asks_why`."""

    position: CursorPosition
    asks_why: bool


class DataPane(Pane):
    """Shows the open input in one of `VIEWS`, with the accuracy in the lower border."""

    PANE_ID = "data"
    VIEWS: ClassVar[tuple[str, ...]]
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("e", "screen.edit_rule")]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.tab_bar, self.view = TabBar({view: view for view in self.VIEWS}), self.VIEWS[0]

    def on_mount(self) -> None:
        browser, labels = self.workspace.browser, self.workspace.labels
        self.set_class(not browser.options.paths, "-empty")
        self.tab_bar.set_active_tab(self.view)
        browser.input_selected.connect(self._show_input_name)
        browser.loading_finished.connect(self._show_labels)
        labels.changed.connect(self._show_labels)
        labels.started.connect(self._schedule_busy_notice)
        self.workspace.navigator.jumped.connect(
            lambda _: self.post_message(ShowPane("explanation", focus=False))
        )
        self.workspace.jobs.call_after_drawing = self.call_after_refresh
        self.call_after_refresh(browser.load_inputs)

    def on_tab_bar_selected(self, message: TabBar.Selected) -> None:
        message.stop()
        self.set_view(message.tab_id)

    def on_cursor_moved(self, message: CursorMoved) -> None:
        if self.workspace.browser.data:
            self.workspace.inspector.move_cursor(message.position)
            if message.asks_why:
                self.post_message(ShowPane("explanation"))

    def set_view(self, view: str) -> None:
        self.view = view
        self.tab_bar.set_active_tab(view)
        self.update_content()

    def render_summary(self, comparison: LabelComparison[Labelling]) -> Text:
        """Return the accuracy, its change in percentage points, and the changed label count."""
        palette, items = get_palette(self), []
        accuracy, saved_accuracy = comparison.current.accuracy, comparison.saved.accuracy
        is_edited = comparison.changed_mask is not None
        if accuracy is not None and saved_accuracy is not None:
            suffix = "" if is_edited and self.size.width <= _MAX_NARROW_WIDTH else " right"
            items.append(Text(format_percent(accuracy) + suffix, "bold"))
            if round(change := 100 * (accuracy - saved_accuracy), 2):
                items[0].append(f" {change:+.2f}", palette.success if change > 0 else palette.error)
        if is_edited:
            items.append(Text(f"{comparison.changed_count:,} changed", palette.number))
        return Text(" · ").join(items)

    def _show_input_name(self) -> None:
        names, index = self.workspace.browser.names, self.workspace.browser.index
        self.set_class(not names, "-empty")
        if names:
            counter = f" {index + 1}/{len(names)}" if len(names) > 1 else ""
            self.border_title = render_inline(names[index] + counter)

    def _schedule_busy_notice(self) -> None:
        labels, comparison = self.workspace.labels, self.workspace.labels.comparison

        def show_busy_notice() -> None:
            if labels.is_running and labels.comparison is comparison:
                self.border_subtitle = "labelling…"

        if comparison is None:
            show_busy_notice()
        else:
            self.set_timer(_BUSY_DELAY_SECONDS, show_busy_notice)

    def _show_labels(self) -> None:
        comparison = self.workspace.labels.comparison
        status = "reading…" if self.workspace.browser.is_loading else ""
        self.border_subtitle = self.render_summary(comparison) if comparison else status
        self.update_content()
