"""The application, which switches between screens and confirms quitting."""

from collections.abc import Iterator

from textual.app import SystemCommand
from textual.screen import Screen

from rulekb.errors import RulekbError
from rulekb.tui.main_screen import MainScreen, OpenFiles, create_main_screen
from rulekb.tui.notifications import show_error
from rulekb.tui.ordered_input import OrderedInputApp
from rulekb.tui.theme import DARK_THEME, LIGHT_THEME
from rulekb.tui.welcome_screen import WelcomeScreen
from rulekb.workspace.jobs import JobRunner
from rulekb.workspace.workspace import ImageWorkspace, TableWorkspace, Workspace


class RulekbApp(OrderedInputApp):
    """Starts on the main screen of `workspace`, or on the welcome screen if that is None."""

    TITLE = "rulekb"
    CSS_PATH = "app.tcss"

    def __init__(self, workspace: ImageWorkspace | TableWorkspace | None = None) -> None:
        super().__init__()
        self._initial_workspace = workspace
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        self.theme = DARK_THEME.name

    def on_mount(self) -> None:
        workspace = self._initial_workspace
        self.push_screen(create_main_screen(workspace) if workspace else WelcomeScreen(JobRunner()))

    def on_open_files(self, message: OpenFiles) -> None:
        try:
            workspace = Workspace.open(message.paths, message.options, message.draft)
        except (RulekbError, OSError) as error:
            show_error(self.screen, "open the file", error)
        else:
            self.switch_screen(create_main_screen(workspace))

    def get_system_commands(self, screen: Screen[object]) -> Iterator[SystemCommand]:
        """Omit Textual's commands for help, maximising and quitting, which the main screen has."""
        commands = super().get_system_commands(screen)
        return (command for command in commands if command.title in ("Theme", "Screenshot"))

    def action_toggle_dark(self) -> None:
        self.theme = LIGHT_THEME.name if self.current_theme.dark else DARK_THEME.name

    async def action_quit(self) -> None:
        main_screen = next((s for s in self.screen_stack if isinstance(s, MainScreen)), None)
        if main_screen is None:
            self.exit()
        else:
            main_screen.confirm_close(self.exit)
