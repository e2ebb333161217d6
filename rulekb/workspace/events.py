"""Synchronous events, through which the workspace reports changes to a front end."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Callback = Callable[[], object]


def noop() -> None:
    """Do nothing. This is the default for optional callbacks."""


class Event(Generic[*Arguments]):
    """A list of listeners, which are called in the order of connection, in the UI thread."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[*Arguments], object]] = []

    def connect(self, listener: Callable[[*Arguments], object]) -> None:
        self._listeners.append(listener)

    def emit(self, *arguments: *Arguments) -> None:
        for listener in self._listeners:
            listener(*arguments)


class Notifier:
    """Messages and questions that the front end must show to the user.

    If the user cancels a question, the front end calls none of its callbacks.

    Attributes:
        message_posted: Emits the text of a notification.
        choice_requested: Emits a question, its details, and a callback for each possible answer.
        path_requested: Emits a question, a default path, and the callback that takes the path.
    """

    def __init__(self) -> None:
        self.message_posted = Event[str]()
        self.choice_requested = Event[str, str, dict[str, Callback]]()
        self.path_requested = Event[str, Path, Callable[[Path], object]]()

    def post_message(self, message: str) -> None:
        self.message_posted.emit(message)
