"""Modal dialogs: choosing from a list or a directory, typing a line, and pressing a button."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.events import Key
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static
from textual.widgets.option_list import Option

from rulekb.io.images.discovery import is_image
from rulekb.io.tables.sources import is_table
from rulekb.model import ClassDefinition
from rulekb.tui.notifications import show_error
from rulekb.tui.text import get_colours_by_name, render_inline, render_swatch
from rulekb.views.style import render_text
from rulekb.workspace.events import Callback

Choice = tuple[str, Text]
"""The value that a dialog returns, and its label."""

_MAX_LISTED_CHOICES = 500


class Dialog(ModalScreen[str | None]):
    """A dialog with a `question` above its body. Escape dismisses it with None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self.question = question

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(render_text(self.question), classes="title")
            yield from self.compose_body()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def show_dialog(self, on_answer: Callable[[str], object]) -> None:
        """Push the dialog. `on_answer` is not called if the user cancels."""

        def handle_answer(answer: str | None) -> None:
            if answer is not None:
                on_answer(answer)

        self.app.push_screen(self, handle_answer)


class ListDialog(Dialog):
    """A list of `choices` that typing filters.

    With a `free_text_label`, the typed text is a choice too. It is listed after the choices that
    start with it, and before those that only contain it.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move_cursor(1)"),
        Binding("up", "move_cursor(-1)"),
        Binding("pagedown", "move_cursor(10)"),
        Binding("pageup", "move_cursor(-10)"),
    ]

    def __init__(
        self,
        question: str,
        choices: Sequence[Choice],
        free_text_label: str | None = None,
        placeholder: str = "Type to narrow the list",
    ) -> None:
        super().__init__(question)
        self._choices, self._free_text_label = choices, free_text_label
        self._placeholder = placeholder
        self._listed_choices: list[Choice] = []

    def compose_body(self) -> ComposeResult:
        yield Input(placeholder=self._placeholder, compact=True)
        yield OptionList(compact=True)
        yield Static("↑↓ move · ⏎ choose · esc cancel", classes="hint")

    def on_mount(self) -> None:
        self._filter_choices("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._filter_choices(event.value.strip())

    def _filter_choices(self, text: str) -> None:
        query = text.casefold()
        choices = [choice for choice in self._choices if query in choice[1].plain.casefold()]
        has_exact_match = any(value.casefold() == query for value, _ in choices)
        if self._free_text_label and text and not has_exact_match:
            label = Text.assemble((self._free_text_label, "italic"), " ", render_text(text, "bold"))
            choices.append((text, label))
        if text:
            choices.sort(key=lambda choice: not choice[0].casefold().startswith(query))
        if text and has_exact_match:
            choices.sort(key=lambda choice: choice[0].casefold() != query)
        self._listed_choices = choices[:_MAX_LISTED_CHOICES]
        option_list = self.query_one(OptionList)
        option_list.set_options([Option(label) for _, label in self._listed_choices])
        option_list.highlighted = 0 if choices else None

    def action_move_cursor(self, offset: int) -> None:
        option_list = self.query_one(OptionList)
        if option_list.highlighted is not None:
            option_list.highlighted += offset

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._listed_choices[event.option_index][0])


def list_class_choices(
    classes: tuple[ClassDefinition, ...], first_name: str | None = None
) -> list[Choice]:
    """Return a choice for each of `classes`, with the one called `first_name` moved to the top."""
    colours = get_colours_by_name(classes)
    names = sorted(colours, key=lambda name: name != first_name)
    return [(name, render_swatch(name, colours[name])) for name in names]


class TextDialog(Dialog):
    """A single-line text field. Empty text counts as cancelling."""

    def __init__(self, question: str, default_text: str) -> None:
        super().__init__(question)
        self._default_text = default_text

    def compose_body(self) -> ComposeResult:
        yield Input(self._default_text, compact=True)
        yield Static("⏎ confirm · esc cancel", classes="hint")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip() or None)


class ButtonDialog(Dialog):
    """Returns the name of the pressed button. The first character of a label is its key."""

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.name)

    def on_key(self, event: Key) -> None:
        for button in self.query(Button):
            if event.key == str(button.label)[0].lower():
                event.stop()
                self.dismiss(button.name)


class QuestionDialog(ButtonDialog):
    """A row of buttons for `answers` and Cancel."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "app.focus_next"),
        Binding("left", "app.focus_previous"),
    ]

    def __init__(self, question: str, details: str, answers: Sequence[str]) -> None:
        super().__init__(question)
        self._details, self._answers = details, answers

    def compose_body(self) -> ComposeResult:
        yield Static(render_text(self._details))
        with Horizontal(classes="buttons"):
            for answer in (*self._answers, None):
                label = Text(answer or "Cancel")
                label.stylize("underline", 0, 1)
                yield Button(label, name=answer, compact=True)


class NumberedOptionsDialog(ButtonDialog):
    """Returns the number, from 1, of one of `options`. Each option is a text and its details."""

    def __init__(self, question: str, options: Sequence[tuple[str, str]]) -> None:
        super().__init__(question)
        self._options = options

    def compose_body(self) -> ComposeResult:
        for number, (text, details) in enumerate(self._options, 1):
            with Horizontal(classes="option"):
                yield Button(str(number), name=str(number), compact=True)
                yield Static(Text.assemble(render_text(text), "\n", render_text(details, "italic")))
        yield Static("its number applies one · esc cancel", classes="hint")


def ask_question(question: str, details: str, callbacks: dict[str, Callback]) -> None:
    """Offer the keys of `callbacks` as answers, and call the chosen one's callback."""
    QuestionDialog(question, details, list(callbacks)).show_dialog(lambda name: callbacks[name]())


def ask_for_path(
    question: str, default_path: Path | str, on_path: Callable[[Path], object]
) -> None:
    dialog = TextDialog(question, str(default_path))
    dialog.show_dialog(lambda text: on_path(Path(os.path.expanduser(text))))


def ask_for_file(
    app: App[None], on_path: Callable[[Path], object], directory: Path = Path()
) -> None:
    """Let the user navigate from `directory` to a file, or type its path."""

    def open_entry(name: str) -> None:
        path = directory / os.path.expanduser(name)
        if name != "." and os.path.isdir(path):
            ask_for_file(app, on_path, Path(os.path.normpath(path)))
        else:
            on_path(path)

    try:
        choices = _list_directory(directory)
    except OSError as error:
        show_error(app.screen, "list the directory", error)
    else:
        question = f"Open in {directory.resolve()}"
        ListDialog(question, choices, "the path", "Type a name or a path").show_dialog(open_entry)


def _list_directory(directory: Path) -> list[Choice]:
    """Return choices for the rule files, then the data files, then the subdirectories."""
    paths = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    subdirectories = {path for path in paths if os.path.isdir(path)}
    files = [path for path in paths if path not in subdirectories]
    rule_files = [path for path in files if path.suffix.lower() in (".db", ".rules")]
    data_files = [p for p in files if (is_image(p) or is_table(p)) and p not in rule_files]
    return [
        *((path.name, render_inline(path.name, "bold")) for path in rule_files),
        *((path.name, render_inline(path.name)) for path in data_files),
        *((path.name, render_inline(f"{path.name}/")) for path in sorted(subdirectories)),
        ("..", Text("../")),
        (".", Text("all images in this directory", "italic")),
    ]
