"""The first screen when no file is given, which offers the demo or a file chooser."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Button, Footer, Static

from rulekb.tui.main_screen import OpenFiles
from rulekb.tui.notifications import JobScreen
from rulekb.tui.widgets.dialogs import ask_for_file
from rulekb.views.style import render_text
from rulekb.workspace.draft import find_unused_path
from rulekb.workspace.inputs import InputOptions
from rulekb.workspace.jobs import Job


class WelcomeScreen(JobScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("d", "run_demo", "Demo"),
        Binding("o", "open_file", "Open"),
        Binding("q", "app.quit", "Quit"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static("rulekb", classes="title")
            yield Static("See the labels, ask why, change a rule and watch the picture change.")
            yield Button("Try the demo", action="screen.run_demo", compact=True, id="demo")
            yield Static("Learns from three photographs, in a new directory here.", classes="hint")
            yield Button("Open a file", action="screen.open_file", compact=True, id="open")
            yield Static("A .db or .rules file, or an image to label and train on.", classes="hint")
            yield Static(id="progress")
        yield Footer(compact=True)

    def action_open_file(self) -> None:
        ask_for_file(self.app, lambda path: self.post_message(OpenFiles([path])))

    def action_run_demo(self) -> None:
        button, status = self.query_one("#demo"), self.query_one("#progress", Static)
        if button.disabled:
            return

        def create_demo(job: Job) -> OpenFiles:
            from rulekb.demo.walkthrough import prepare_demo

            progress = job.wrap_progress(
                lambda stage, fraction: status.update(render_text(f"{stage}… {fraction:.0%}"))
            )
            demo = prepare_demo(find_unused_path(Path("rulekb-demo")), progress)
            options = InputOptions(masks=demo.mask, classes=demo.legend)
            return OpenFiles([demo.database, demo.mosaic], options)

        def reset_controls() -> None:
            button.disabled = False
            status.update()

        button.disabled = True
        status.update("Starting… The first run compiles its loops, which takes a while.")
        self.jobs.start_job("run the demo", create_demo, self.post_message, reset_controls)
