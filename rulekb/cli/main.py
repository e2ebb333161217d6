"""The entry point. A command's module is imported only when that command runs."""

import atexit
import gc
import io
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn, cast

import click

from rulekb.errors import OptionError, RulekbError, RulekbWarning

_HELP_SECTIONS: dict[str, dict[str, str]] = {
    "Learn and classify": {
        "demo": "Learn from sample images, classify a mosaic and explain the result.",
        "learn": "Learn rules from labelled images or a table.",
        "classify": "Label images or the rows of a table.",
        "evaluate": "Measure accuracy on labelled data.",
        "tui": "Browse, inspect and edit rules in the terminal.",
    },
    "Explain and query": {
        "explain": "Explain the label of a pixel, region or row.",
        "regions": "List, measure or export the regions of images.",
        "ask": "Classify one record, or run a what-if or counterfactual query.",
        "find": "Find the rows or regions where a rule fired.",
        "report": "Write a self-contained HTML report.",
    },
    "Read and edit rules": {
        "info": "Summarise a knowledge base.",
        "rules": "Print the rules.",
        "export": "Write the rules as text, JSON, SQL or ONNX.",
        "import": "Store a rule file as a new revision.",
        "check": "Report errors and warnings in the rules.",
        "fmt": "Format rule files.",
        "refit": "Refit the weights and statistics, keeping the conditions.",
        "lsp": "Run the language server for editors.",
    },
    "History": {
        "log": "List the revisions.",
        "diff": "Compare two revisions.",
        "revert": "Restore an earlier revision.",
    },
}
COMMANDS = [name for section in _HELP_SECTIONS.values() for name in section]
_COMMANDS_BY_MODULE = {
    "demo": ("demo",),
    "learning": ("learn", "refit"),
    "prediction": ("classify", "evaluate"),
    "queries": ("explain", "regions", "ask", "find", "report"),
    "rules": ("info", "rules", "export", "import", "check", "fmt"),
    "history": ("log", "diff", "revert"),
    "interactive": ("tui", "lsp"),
}


def _exit_with_error(error: object, status: int = 1) -> NoReturn:
    from rulekb.cli.terminal import print_error

    print_error(error)
    raise click.exceptions.Exit(status)


def _print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
    from rulekb.cli.terminal import print_message

    print_message(f"Warning: {message}")


class _LazyGroup(click.Group):
    """Imports commands on demand, and converts their exceptions to error messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module_name, command_names in _COMMANDS_BY_MODULE.items():
            if cmd_name in command_names:
                module = import_module(f"rulekb.cli.{module_name}")
                return cast(click.Command, getattr(module, f"{cmd_name}_command"))
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # Click would suggest only commands that are already loaded.
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in _HELP_SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(action="default", category=RulekbWarning):
                warnings.showwarning = _print_warning
                return super().invoke(ctx)
        except OptionError as error:
            _exit_with_error(error, status=2)
        except RulekbError as error:
            _exit_with_error(error)
        except MemoryError:
            _exit_with_error("there is not enough memory for this input")
        except BrokenPipeError:
            raise  # Click exits silently.
        except OSError as error:
            _exit_with_error(RulekbError(error.strerror or str(error), error.filename))


@click.group(
    "rulekb",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with 'rulekb demo'. 'rulekb COMMAND --help' lists a command's options.",
)
@click.version_option(package_name="rulekb", prog_name="rulekb")
def main() -> None:
    """Learn readable rules from labelled images and tables, apply them, and explain each label."""
    # Garbage collection at exit, mostly of numba's objects, would take a fifth of a short command.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
