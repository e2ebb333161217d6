"""Terminal output. Results go to standard output; messages and progress go to standard error."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from rulekb.errors import convert_keywords_to_flags
from rulekb.escaping import escape_control_characters

if TYPE_CHECKING:
    from rulekb.model.training import ProgressCallback

_PIPE_WIDTH = 120


def print_results(*renderables: object) -> None:
    """Print `renderables` with Rich. A string is never interpreted as markup."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as capture:
        for item in renderables:
            console.print(escape_control_characters(item) if isinstance(item, str) else item)
    click.echo(re.sub(r" +$", "", capture.get(), flags=re.MULTILINE), nl=False, color=True)


def print_json(document: Any) -> None:
    """Print `document`. Options in its `notes` become flags, as in all other messages."""
    for section in (document, document.get("effect")) if isinstance(document, dict) else ():
        if section and "notes" in section:
            section["notes"] = [*map(convert_keywords_to_flags, section["notes"])]
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_message(*messages: str) -> None:
    """Print each of `messages` on its own line of standard error."""
    for message in messages:
        # Unlike click.echo, print is redirected by Rich and so appears above a progress bar.
        print(escape_control_characters(convert_keywords_to_flags(message)), file=sys.stderr)


def print_error(error: object) -> None:
    text = escape_control_characters(convert_keywords_to_flags(str(error)))
    click.echo(f"{click.style('Error:', fg='red', bold=True)} {text}", err=True)


def format_command(*arguments: object) -> str:
    """Return a shell command with `arguments` that the user can paste.

    If rulekb is not on the PATH, as in an inactive virtual environment, it keeps its present path.
    """
    program = sys.argv[0]
    if os.path.basename(program) != "rulekb" or shutil.which("rulekb"):
        program = "rulekb"
    return escape_control_characters(shlex.join([program, *map(str, arguments)]))


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, fraction: None
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, fraction: bar.update(
            task, description=escape_control_characters(stage), completed=fraction
        )
