"""The layout of the panes, which depends on the size of the terminal."""

from dataclasses import dataclass, replace

from textual.app import ComposeResult
from textual.containers import Container, Horizontal, Vertical
from textual.widgets import Footer

from rulekb.tui.notifications import JobScreen
from rulekb.tui.widgets.attribute_pane import AttributePane
from rulekb.tui.widgets.bars import FileStatus, TabBar
from rulekb.tui.widgets.data_pane import DataPane
from rulekb.tui.widgets.editor_pane import EditorPane
from rulekb.tui.widgets.explanation_pane import ExplanationPane
from rulekb.tui.widgets.history_pane import HistoryPane
from rulekb.tui.widgets.pane import Pane, ShowPane, find_pane
from rulekb.tui.widgets.rules_pane import RulesPane
from rulekb.workspace.workspace import Workspace

_MIN_WIDTH_FOR_TWO_SIDEBARS = 130
_MIN_HEIGHT_FOR_STACKED_PANES = 36
_LEFT_PANES = ("rules", "attribute", "editor")
_RIGHT_PANES = ("explanation", "history", "training")


@dataclass(frozen=True)
class PaneLayout:
    """The ids of the most recently requested panes, other than the data pane.

    Attributes:
        latest: The latest in either sidebar.
        left: The latest in the left sidebar, other than the editor.
        right: The latest in the right sidebar.
        before_editor: The value of `latest` when the editor was opened.
    """

    latest: str = "rules"
    left: str = "rules"
    right: str = "explanation"
    before_editor: str = "rules"

    def with_pane(self, pane_id: str) -> "PaneLayout":
        if pane_id in ("data", self.latest):
            return self
        if pane_id == "editor":
            return replace(self, latest=pane_id, before_editor=self.latest)
        if pane_id in _LEFT_PANES:
            return replace(self, latest=pane_id, left=pane_id)
        return replace(self, latest=pane_id, right=pane_id)

    def get_visible_panes(self, width: int, height: int, is_editing: bool) -> set[str]:
        """Return the ids of the panes that fit a terminal of `width` by `height` cells."""
        if width < _MIN_WIDTH_FOR_TWO_SIDEBARS:
            return {"data", self.latest}
        if height < _MIN_HEIGHT_FOR_STACKED_PANES:
            return {"data", self.right, "editor" if is_editing else self.left}
        return {"data", self.right, "rules", "editor" if is_editing else "attribute"}


class PaneScreen(JobScreen):
    """Shows `data_pane` between two sidebars. `extra_panes` are added to the standard panes."""

    AUTO_FOCUS = ""

    def __init__(self, workspace: Workspace, data_pane: DataPane, *extra_panes: Pane) -> None:
        super().__init__(workspace.jobs)
        self.workspace, self.data_pane = workspace, data_pane
        self.editor_pane, self.explanation_pane = EditorPane(workspace), ExplanationPane(workspace)
        tabbed_panes = (
            RulesPane(workspace),
            data_pane,
            self.explanation_pane,
            AttributePane(workspace),
            HistoryPane(workspace),
            *extra_panes,
        )
        self.panes = {pane.PANE_ID: pane for pane in (*tabbed_panes, self.editor_pane)}
        labels = {pane.PANE_ID: f"{n} {pane.TITLE}" for n, pane in enumerate(tabbed_panes, 1)}
        self.tab_bar = TabBar(labels, id="pane-tabs")
        self.pane_layout, self._maximized_pane_id = PaneLayout(), ""
        for pane in self.panes.values():
            pane.display = False

    def compose(self) -> ComposeResult:
        yield Horizontal(self.tab_bar, FileStatus(self.workspace), id="header")
        with Container(id="body"):
            yield Vertical(*(self.panes[name] for name in _LEFT_PANES), id="left")
            yield self.data_pane
            yield Vertical(*filter(None, map(self.panes.get, _RIGHT_PANES)), id="right")
        yield Footer(compact=True)

    @property
    def _focused_pane_id(self) -> str:
        return pane.PANE_ID if self.focused and (pane := find_pane(self.focused)) else ""

    def apply_pane_layout(self) -> None:
        width, height = self.app.size
        visible_ids = self.pane_layout.get_visible_panes(width, height, self.editor_pane.is_open)
        visible_ids = {self._maximized_pane_id} if self._maximized_pane_id else visible_ids
        is_wide = width >= _MIN_WIDTH_FOR_TWO_SIDEBARS
        self.set_class(is_wide, "-wide")
        self.set_class(bool(self._maximized_pane_id), "-single-pane")
        self.query_one(Footer).compact = not is_wide
        for pane_id, pane in self.panes.items():
            if pane.display != (pane_id in visible_ids):
                pane.display = pane_id in visible_ids
                pane.update_if_visible()
        for sidebar in self.query("#left, #right"):
            sidebar.display = any(pane.display for pane in sidebar.children)
        self.update_tab_bar()

    def update_tab_bar(self) -> None:
        self.tab_bar.visible_tabs = [name for name, pane in self.panes.items() if pane.display]
        self.tab_bar.set_active_tab(self._focused_pane_id)

    def show_pane(self, pane_id: str, focus: bool) -> bool:
        """Make a pane visible, and with `focus` also focus it.

        Returns False and changes nothing if that would hide an editor with invalid text.
        """
        pane_layout = self.pane_layout.with_pane(pane_id)
        is_editing = self.editor_pane.is_open and pane_id != "attribute"
        hides_editor = "editor" not in pane_layout.get_visible_panes(*self.app.size, is_editing)
        if hides_editor and not self.editor_pane.finish_editing():
            return False
        focused_id, self.pane_layout = self._focused_pane_id, pane_layout
        if self._maximized_pane_id and focus:
            self._maximized_pane_id = pane_id
        self.apply_pane_layout()
        if focus or (focused_id and not self.panes[focused_id].display):
            self.panes[pane_id].focus_content()
        return True

    def on_resize(self) -> None:
        self.apply_pane_layout()

    def on_descendant_focus(self) -> None:
        self.update_tab_bar()

    def on_tab_bar_selected(self, message: TabBar.Selected) -> None:
        self.action_focus_pane(message.tab_id)

    def on_show_pane(self, message: ShowPane) -> None:
        self.show_pane(message.pane_id or self.pane_layout.before_editor, message.focus)

    def action_focus_pane(self, pane_id: str) -> None:
        if pane_id in self.panes:
            self.show_pane(pane_id, focus=True)

    def action_toggle_maximized(self) -> None:
        self._maximized_pane_id = "" if self._maximized_pane_id else self._focused_pane_id
        self.apply_pane_layout()
