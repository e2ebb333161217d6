"""Toast notifications, and a screen that shows the failures of background jobs."""

from functools import partial

from textual.screen import Screen
from textual.widget import Widget

from rulekb.errors import convert_keywords_to_flags
from rulekb.escaping import escape_control_characters
from rulekb.workspace.jobs import JobRunner, format_error

_ERROR_TIMEOUT_SECONDS = 12


def show_message(widget: Widget, message: str) -> None:
    widget.notify(escape_control_characters(convert_keywords_to_flags(message)), markup=False)


def show_error(widget: Widget, description: str, error: Exception) -> None:
    """Show `error` under the title "Could not" followed by `description`."""
    widget.notify(
        escape_control_characters(convert_keywords_to_flags(format_error(error))),
        title=f"Could not {description}",
        severity="error",
        timeout=_ERROR_TIMEOUT_SECONDS,
        markup=False,
    )


class JobScreen(Screen[None]):
    """Delivers the results of `jobs` in the UI thread, and cancels the jobs when it is closed."""

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__()
        self.jobs = jobs
        jobs.wake_ui = partial(self.call_later, jobs.deliver_results)
        jobs.failed.connect(partial(show_error, self))

    def on_unmount(self) -> None:
        self.jobs.close()
