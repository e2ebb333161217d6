"""The pane that lists the revisions, and the changes that the selected one made."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from rulekb import store
from rulekb.language.changes import Change
from rulekb.names import pluralize
from rulekb.tui.notifications import show_message
from rulekb.tui.text import justify_pair, render_inline, wrap_text
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.entry_list import Entry, EntryList, create_entry
from rulekb.tui.widgets.pane import Pane, bind_key
from rulekb.views.style import render_text
from rulekb.workspace.revisions import UNSAVED_REVISION
from rulekb.workspace.workspace import Workspace

_MAX_LISTED_CHANGES = 300


class RevisionList(EntryList):
    """The entry keys are revision numbers, including `UNSAVED_REVISION`."""

    def __init__(self, pane: "HistoryPane") -> None:
        super().__init__(id="revisions")
        self._pane = pane
        self.revisions: Sequence[store.Revision] = ()

    def build_entries(self, width: int) -> Sequence[Entry]:
        draft, palette, entries = self._pane.workspace.draft, get_palette(self), []
        if draft.has_rule_changes:
            title = Text("● unsaved", palette.number)
            message = render_inline(f"  {draft.describe_rule_edits()}")
            entries.append(create_entry(title, message, key=UNSAVED_REVISION))
        for revision in reversed(self.revisions):
            timestamp = Text(f"{revision.created.astimezone():%Y-%m-%d %H:%M}", palette.muted)
            title = Text.assemble(
                (f"rev {revision.number}", "bold"),
                (f"  {pluralize(revision.rules, 'rule')}", palette.muted),
            )
            lines = justify_pair(title, timestamp, width), render_inline(f"  {revision.message}")
            entries.append(create_entry(*lines, key=revision.number))
        if not self.revisions:
            is_saved = draft.saved_rulebase is not None
            hint = "A rule file keeps no revisions." if is_saved else "Nothing is saved yet."
            entries.append(self.create_placeholder(hint, width))
        return entries

    def handle_cursor_move(self) -> None:
        self._pane.update_diff()


class ChangeList(EntryList):
    changes: Sequence[Change] | None = None

    def build_entries(self, width: int) -> Sequence[Entry]:
        if self.changes is None:
            return []
        muted, listed_changes = get_palette(self).muted, self.changes[:_MAX_LISTED_CHANGES]
        entries = [create_entry(*self._render_change(change, width)) for change in listed_changes]
        if omitted_count := len(self.changes) - len(listed_changes):
            entries.append(create_entry(Text(f"{omitted_count:,} more: see 'rulekb diff'", muted)))
        return entries or [create_entry(Text("The rules are the same.", muted))]

    def _render_change(self, change: Change, width: int) -> Iterator[Text]:
        palette = get_palette(self)
        symbol, colour = {
            "added": ("+", palette.success),
            "removed": ("−", palette.error),
            "changed": ("~", palette.number),
        }[change.verb]
        yield render_inline(f"{symbol} {change.subject}", f"bold {colour}")
        for detail in change.details:
            yield from wrap_text(render_text(detail), width, 2)


class HistoryPane(Pane):
    PANE_ID = "history"
    TITLE = "History"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key(
            "r", "restore_revision", "Bring this revision's rules back, to be saved anew", "Revert"
        ),
        bind_key(
            "d",
            "toggle_diff_mode",
            "Compare with the present rules, or with its predecessor",
            "Diff to now",
        ),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._revision_list, self._change_list = RevisionList(self), ChangeList(id="changes")
        self._diff_against_draft = False

    def compose(self) -> ComposeResult:
        yield self._revision_list
        yield self._change_list

    def on_mount(self) -> None:
        self.connect_deferred(self.update_if_visible, self.workspace.draft.changed)

    def update_content(self) -> None:
        def show_revisions(revisions: list[store.Revision]) -> None:
            self._revision_list.revisions = revisions
            self._revision_list.rebuild_from_top()
            self.update_diff()

        self.workspace.revisions.request_revisions(show_revisions)

    def on_entry_list_rebuilt(self) -> None:
        if self._change_list.changes is None and self._revision_list.cursor_key is not None:
            self.update_diff()

    def update_diff(self) -> None:
        def show_diff(title: str, changes: list[Change] | None) -> None:
            self._change_list.border_title, self._change_list.changes = title, changes
            self._change_list.rebuild_from_top()

        if isinstance(number := self._revision_list.cursor_key, int):
            self.workspace.revisions.request_diff(number, self._diff_against_draft, show_diff)
        else:
            show_diff("", None)

    def action_toggle_diff_mode(self) -> None:
        self._diff_against_draft = not self._diff_against_draft
        self.update_diff()

    def action_restore_revision(self) -> None:
        if isinstance(number := self._revision_list.cursor_key, int):
            message = f"These are the rules of revision {number}. Ctrl+S saves them as a new one."
            self.workspace.revisions.restore_revision(number, lambda: show_message(self, message))
