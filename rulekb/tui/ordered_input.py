"""An application base class that handles keys and clicks strictly one after another."""

import asyncio
from contextlib import suppress

from textual import events
from textual.app import App
from textual.dom import DOMNode

_DRAIN_TIMEOUT_SECONDS = 1.0  # A widget that is being removed never drains its queue.


class OrderedInputApp(App[None]):
    """Delays each input event until the widgets have acted on the previous one.

    Textual routes a key to the widget that has the focus when the key arrives, but runs its action
    later. Over a slow connection `/x` arrives in one packet, so without this class `x` would delete
    a rule instead of reaching the search field that `/` opens.
    """

    def __init__(self) -> None:
        super().__init__()
        self.input_queue: asyncio.Queue[events.Event] = asyncio.Queue()
        self._input_task: asyncio.Task[None] | None = None

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            self._input_task = self._input_task or asyncio.create_task(self._dispatch_input())
            self.input_queue.put_nowait(event)
        else:
            await super().on_event(event)

    def on_unmount(self) -> None:
        if self._input_task:
            self._input_task.cancel()

    async def _dispatch_input(self) -> None:
        while event := await self.input_queue.get():
            self.call_later(super().on_event, event)
            await _drain_messages(self)
            # The first pass runs the event's action, and the second the messages that it posts.
            for _ in range(2 if isinstance(event, events.Key | events.MouseUp) else 0):
                for node in (
                    (self.focused or self.screen).ancestors_with_self if self.screen_stack else ()
                ):
                    await _drain_messages(node)
            self.input_queue.task_done()


async def _drain_messages(node: DOMNode) -> None:
    """Wait until `node` has processed the messages that are in its queue now."""
    drained = asyncio.Event()
    with suppress(TimeoutError):
        if node.call_later(drained.set):
            await asyncio.wait_for(drained.wait(), _DRAIN_TIMEOUT_SECONDS)
