"""The base classes of the panes."""

from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget

from rulekb.tui.notifications import show_message
from rulekb.workspace.events import Callback, Event
from rulekb.workspace.workspace import Workspace


def bind_key(
    keys: str, action: str, tooltip: str = "", footer: str = "", key_display: str | None = None
) -> Binding:
    """Create a binding. A `tooltip` lists it in the help and the command palette.

    A `footer` label lists it in the footer. The labels of each pane must fit in 80 columns.
    """
    return Binding(keys, action, footer, bool(footer), key_display, tooltip=tooltip)


@dataclass
class ShowPane(Message):
    """Asks the screen to show a pane. A `pane_id` of None is the pane that preceded the editor."""

    pane_id: str | None
    focus: bool = True


class Pane(Widget):
    """A view of the workspace. A hidden pane does no work, and is updated when it is shown.

    `PANE_ID` is its CSS id, and `TITLE` labels its border, its tab and its section of the help.
    """

    PANE_ID: ClassVar[str]
    TITLE: ClassVar[str] = ""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(id=self.PANE_ID)
        self.workspace, self.border_title = workspace, self.TITLE

    def update_content(self) -> None:
        """Display the current state of the workspace."""

    def update_if_visible(self) -> None:
        if self.display:
            self.update_content()

    def connect_deferred(self, callback: Callback, *events: Event[()]) -> None:
        """Queue `callback` on each of `events`, so that it runs after the change is complete."""
        for event in events:
            event.connect(lambda: self.call_next(callback))

    def focus_content(self) -> None:
        self.screen.set_focus(next((w for w in self.query("*") if w.can_focus and w.display), None))


def find_pane(widget: Widget) -> Pane | None:
    """Return the pane that is or contains `widget`."""
    return next((node for node in widget.ancestors_with_self if isinstance(node, Pane)), None)


class RuleCommandPane(Pane):
    """A pane with the keys that edit the selected rule."""

    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("e", "screen.edit_rule", "Edit the rule's text", "Edit"),
        bind_key("left", "cycle_parameter(-1)", "Pick the number to the left"),
        bind_key("right", "cycle_parameter(1)", "Pick the number to the right"),
        bind_key("plus,equals_sign", "nudge_parameter(1)", "Nudge the number up", "Up"),
        bind_key("minus", "nudge_parameter(-1)", "Nudge the number down", "Down"),
        bind_key("right_square_bracket", "nudge_parameter(5)", "Nudge it five steps up"),
        bind_key("left_square_bracket", "nudge_parameter(-5)", "Nudge it five steps down"),
        bind_key("a", "screen.add_rule", "Add a rule"),
        bind_key("d", "toggle_disabled", "Disable or enable the rule"),
        bind_key("l", "toggle_locked", "Lock or unlock the rule"),
        bind_key("x,delete", "delete_rule", "Delete the rule"),
    ]

    def action_cycle_parameter(self, offset: int) -> None:
        self.workspace.editor.cycle_parameter(offset)

    def action_nudge_parameter(self, step_count: int) -> None:
        if not self.workspace.editor.nudge_parameter(step_count):
            show_message(
                self, "This condition has no number: ← and → pick another, e edits the text."
            )

    def action_toggle_disabled(self) -> None:
        self.workspace.editor.toggle_disabled()

    def action_toggle_locked(self) -> None:
        self.workspace.editor.toggle_locked()

    def action_delete_rule(self) -> None:
        if rule := self.workspace.editor.rule:
            self.workspace.editor.delete_rule()
            show_message(self, f"Deleted {rule.name}. u takes it back.")
