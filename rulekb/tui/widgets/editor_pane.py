"""The pane that edits one rule's text, which is checked and applied on each keystroke."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static, TextArea

from rulekb.language import Problem, highlight_tokens
from rulekb.language.literals import format_name
from rulekb.language.printer import get_testable_attributes
from rulekb.model import Rule
from rulekb.tui.notifications import show_message
from rulekb.tui.text import highlight_rule_text, render_inline
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.pane import Pane, ShowPane, bind_key
from rulekb.views.style import render_text
from rulekb.workspace.editor import TextEdit
from rulekb.workspace.rule_edits import format_rule_for_editing
from rulekb.workspace.workspace import Workspace

_PARTIAL_NAME_PATTERN = re.compile(r'(?:"[^"\[\]]*|\w+)$')
_MAX_LISTED_PROBLEMS = 5


class RuleTextArea(TextArea):
    """A text area that highlights rule syntax, underlines `problems` and suggests `completions`."""

    problems: Sequence[Problem] = ()
    completions: Sequence[str] = ()

    def get_line(self, line_index: int) -> Text:
        palette, lines = get_palette(self), self.document.lines
        start = sum(len(line) + 1 for line in lines[:line_index])
        text = highlight_rule_text("\n".join(lines), palette)[
            start : start + len(lines[line_index])
        ]
        for problem in self.problems:
            if problem.line == line_index + 1:
                colour = palette.error if problem.severity == "error" else ""
                column = problem.column - 1
                text.stylize(f"underline {colour}", column, column + max(1, problem.length))
        text.end, text.no_wrap = "", True
        return text

    def update_suggestion(self) -> None:
        row, column = self.cursor_location
        line = self.document.get_line(row)
        prefix = _PARTIAL_NAME_PATTERN.search(line[:column])
        suffixes = [
            n[len(prefix[0]) :] for n in self.completions if prefix and n.startswith(prefix[0])
        ]
        is_inside_word = line[column : column + 1].strip() not in ("", "]", ",")
        self.suggestion = "" if is_inside_word else min(suffixes, key=len, default="")


class EditorPane(Pane):
    """Puts valid text into the draft at once, as one undoable edit. Invalid text reverts it."""

    PANE_ID = "editor"
    TITLE = "Editor"
    BINDINGS: ClassVar[list[BindingType]] = [
        replace(bind_key("enter", "accept_edit", "Keep the edit", "Keep"), priority=True),
        bind_key("escape", "cancel_edit", "Take the edit back", "Cancel"),
        bind_key("tab", "complete_text", "Complete a name, or apply the suggested fix", "Complete"),
        bind_key("ctrl+j,shift+enter", "insert_line", "Start a new line", "New line"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.text_area = RuleTextArea(compact=True, highlight_cursor_line=False)
        self.text_area.cursor_blink = False
        self.is_open = False
        self._edit = TextEdit(0, None)
        self._applied_text: str | None = None
        self._applied_rulebase = workspace.draft.rulebase

    def compose(self) -> ComposeResult:
        yield self.text_area
        with VerticalScroll(can_focus=False):
            yield Static(id="problems")

    def on_mount(self) -> None:
        self.connect_deferred(self._close_if_superseded, self.workspace.draft.changed)

    @property
    def has_errors(self) -> bool:
        return self.is_open and any(p.severity == "error" for p in self.text_area.problems)

    def start_editing(self, rule: Rule, is_new: bool) -> None:
        """Load `rule`, which belongs to the selected level, with the cursor on its first number."""
        rulebase, level_index = self.workspace.draft.rulebase, self.workspace.editor.level_index
        self._edit = TextEdit(level_index, None if is_new else rule.name)
        self.border_title = render_inline("New rule" if is_new else f"Edit {rule.name}")
        if rule.regional:
            attributes = list(get_testable_attributes(rulebase, True).values())
        else:
            attributes = [
                a for level in rulebase.levels[: level_index + 1] for a in level.attributes
            ]
        names = [*(attribute.name for attribute in attributes), *rulebase.class_names]
        names += [value for attribute in attributes for value in attribute.values]
        self.text_area.completions = list(map(format_name, names))
        text = format_rule_for_editing(rule, rulebase)
        self.text_area.load_text(text)
        offset = next((end for _, end, role in highlight_tokens(text) if role == "number"), None)
        lines = text[:offset].split("\n")
        self.text_area.move_cursor((len(lines) - 1, len(lines[-1])))
        self.is_open, self._applied_text = True, None
        self._apply_text()

    def finish_editing(self) -> bool:
        """End the edit and return True, or else show that the text has errors and return False."""
        self._apply_text()
        if self.has_errors:
            show_message(
                self, "The rule in the editor has an error. Fix it, or press Esc to drop the edit."
            )
            self.post_message(ShowPane(self.PANE_ID))
            return False
        self.is_open = False
        return True

    def on_text_area_changed(self) -> None:
        self._apply_text()

    def _apply_text(self) -> None:
        if self.is_open and self._applied_text != (text := self.text_area.text):
            self.text_area.problems = self.workspace.editor.apply_text(self._edit, text)
            self._applied_text, self._applied_rulebase = text, self.workspace.draft.rulebase
            self._show_problems()

    def _show_problems(self) -> None:
        palette, lines = get_palette(self), []
        for problem in self.text_area.problems[:_MAX_LISTED_PROBLEMS]:
            is_error = problem.severity == "error"
            symbol, colour = ("✗", palette.error) if is_error else ("!", palette.number)
            message = f"{symbol} {problem.line}:{problem.column} {problem.message}"
            fix = problem.fix + (" (Tab)" if problem.replacement is not None else "")
            lines += [render_text(message, colour), render_text(fix, palette.muted)]
        if not self.has_errors:
            hint = "The labels follow as you type."
            lines.append(Text.assemble(("✓ ", palette.success), (hint, palette.muted)))
        self.query_one("#problems", Static).update(Text("\n").join(lines))
        self.set_class(self.has_errors, "-invalid")
        # This clears the text area's line cache, in which the underlines are out of date.
        self.text_area.notify_style_update()
        self.text_area.refresh()

    def _close_if_superseded(self) -> None:
        """Close if another command has changed the rules, unless that would lose invalid text."""
        is_superseded = self.workspace.draft.rulebase is not self._applied_rulebase
        if self.is_open and is_superseded and not self.has_errors:
            self._close_pane()

    def _close_pane(self) -> None:
        self.is_open = False
        self.post_message(ShowPane(None, focus=self.has_focus_within))

    def action_accept_edit(self) -> bool:
        """Close the pane unless the text has errors, and return whether it was closed."""
        if is_finished := self.finish_editing():
            self._close_pane()
        return is_finished

    def action_cancel_edit(self) -> None:
        self.workspace.editor.cancel_text_edit(self._edit)
        self._close_pane()

    def action_insert_line(self) -> None:
        self.text_area.insert("\n  ")

    def action_complete_text(self) -> None:
        text_area = self.text_area
        problem = next((p for p in text_area.problems if p.replacement is not None), None)
        if text_area.suggestion:
            text_area.insert(text_area.suggestion)
        elif problem is not None:
            row, column = problem.line - 1, problem.column - 1
            text_area.replace(
                problem.replacement or "", (row, column), (row, column + problem.length)
            )
        else:
            self.screen.focus_next()
