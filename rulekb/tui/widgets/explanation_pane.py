"""The pane that explains the label at the cursor."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from rulekb.tui.notifications import show_message
from rulekb.tui.text import get_colours_by_name, render_inline, render_swatch
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.dialogs import ListDialog
from rulekb.tui.widgets.entry_list import Entry, EntryList
from rulekb.tui.widgets.explanation_renderer import ExplanationRenderer, RuleKey
from rulekb.tui.widgets.pane import RuleCommandPane, bind_key
from rulekb.views.phrases import format_class_score
from rulekb.workspace.workspace import Workspace

_USAGE_HINT = "Click a pixel or a row, or move to one and press Enter, to see why it got its label."


class ExplanationList(EntryList):
    """Shows one level of the explanation. See `ExplanationRenderer` for the entry keys."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._editor, self._inspector = workspace.editor, workspace.inspector
        self._levels_below_last = 0

    @property
    def level_number(self) -> int:
        inspection = self._inspector.inspection
        return max(1, inspection.level_count - self._levels_below_last) if inspection else 1

    def show_level(self, level_number: int) -> None:
        """Show the level with `level_number`, from 1. Level 0 wraps around to the last."""
        if inspection := self._inspector.inspection:
            self._levels_below_last = -level_number % inspection.level_count
            self.rebuild_from_top()

    def build_entries(self, width: int) -> Sequence[Entry]:
        if (inspection := self._inspector.inspection) is None:
            return [self.create_placeholder(_USAGE_HINT, width)]
        renderer = ExplanationRenderer(inspection, self._editor, get_palette(self), width)
        entries = list(
            renderer.render_level(self.level_number, self._inspector.why_not is not None)
        )
        # Keep the cursor on the selected rule, even if an edit has changed its role or removed it.
        if (rule := self._editor.rule) and self._cursor_rule_name == rule.name:
            keys = [e.key for e in entries if isinstance(e.key, RuleKey) and e.key[1] == rule.name]
            if not keys and rule in inspection.rulebase.rules:
                entries.insert(1, renderer.render_removed_rule(rule))
            if self.cursor_key not in keys:
                self.cursor_key = keys[0] if keys else RuleKey("fired", rule.name)
        return entries

    @property
    def _cursor_rule_name(self) -> str | None:
        return self.cursor_key.rule_name if isinstance(self.cursor_key, RuleKey) else None

    def get_initial_cursor_index(self) -> int:
        """Start on the first rule, and not on a link to another level."""
        return next((i for key, i in self.cursor_indices.items() if isinstance(key, RuleKey)), 0)

    def handle_cursor_move(self) -> None:
        if (
            self._inspector.inspection
            and self._cursor_rule_name != self._editor.selection.rule_name
        ):
            self._editor.select_rule(self._cursor_rule_name)

    def activate_entry(self) -> None:
        if isinstance(self.cursor_key, int):
            self.show_level(self.cursor_key)
        elif self.cursor_key is not None:
            self.call_next(self.run_action, "screen.edit_rule")

    def on_focus(self) -> None:
        self.rebuild_entries()

    def on_entry_list_rebuilt(self) -> None:
        if self.has_focus:
            self.handle_cursor_move()


class ExplanationPane(RuleCommandPane):
    PANE_ID = "explanation"
    TITLE = "Why"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "activate_entry", "Edit the rule, or step to the level"),
        bind_key("w", "screen.ask_why_not", footer="Why not"),
        bind_key("b", "show_previous_level", "Step down to the earlier level, and round again"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._entry_list = ExplanationList(workspace)
        self._explained_query: object = None
        self._listed_selection = True

    def compose(self) -> ComposeResult:
        yield self._entry_list

    def on_mount(self) -> None:
        self.workspace.inspector.explanation_changed.connect(self._show_explanation)
        self.connect_deferred(self._show_selection, self.workspace.editor.selection_changed)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "show_previous_level" or len(self.workspace.draft.rulebase.levels) > 1

    def _show_selection(self) -> None:
        """Rebuild only if the list contains the selected rule, or contained the previous one."""
        entry_list, name = self._entry_list, self.workspace.editor.selection.rule_name or ""
        lists_selection = (
            entry_list.cursor_key in (RuleKey("missed", name), RuleKey("reason", name))
            or entry_list.move_cursor_to_key(RuleKey("reason", name))
            or entry_list.move_cursor_to_key(RuleKey("fired", name))
        )
        if lists_selection or self._listed_selection:
            entry_list.rebuild_entries()
        self._listed_selection = lists_selection

    def _show_explanation(self) -> None:
        """Keep the cursor on its rule after an edit, but reset it for a new position or class."""
        inspector, explanation = self.workspace.inspector, self.workspace.inspector.explanation
        query = (inspector.position, inspector.why_not) if explanation else None
        suffix = f" · {explanation.location}" if explanation else ""
        self.border_title = render_inline(self.TITLE + suffix)
        if query == self._explained_query:
            self._entry_list.rebuild_entries()
        else:
            self._entry_list.rebuild_from_top()
        self._explained_query = query

    def ask_why_not(self) -> None:
        """Ask for a class to contrast the label with. Cancelling restores the default."""
        if (explanation := self.workspace.inspector.explanation) is None:
            show_message(self, _USAGE_HINT)
            return
        colours, scores = (
            get_colours_by_name(self.workspace.draft.rulebase.classes),
            explanation.scores,
        )
        choices = [
            (
                name,
                render_swatch(name, colours.get(name, ""))
                + Text(f"  {format_class_score(explanation, name)}", get_palette(self).muted),
            )
            for name in sorted(scores, key=lambda name: -scores[name])
            if name != explanation.label
        ]
        dialog = ListDialog("Why not which class?", choices)
        self.app.push_screen(dialog, self.workspace.inspector.set_why_not)

    def action_activate_entry(self) -> None:
        self._entry_list.activate_entry()

    def action_show_previous_level(self) -> None:
        self._entry_list.show_level(self._entry_list.level_number - 1)
