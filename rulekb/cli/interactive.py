"""The commands `tui` and `lsp`, which start interactive front ends."""

import gc
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from rulekb.cli.options import (
    PATH,
    SourceFactory,
    image_options,
    label_options,
    match_options,
    table_options,
)
from rulekb.errors import OptionError, RulekbError


@click.command("tui")
@click.argument("paths", nargs=-1, type=PATH, metavar="[KB] [INPUT]...")
@label_options
@match_options
@image_options
@table_options
def tui_command(paths: tuple[Path, ...], make_source: SourceFactory, **options: Any) -> None:
    """Browse and edit the rules, view their labels and explanations, and train interactively.

    INPUT is images, directories of images, or tables. With --masks or --target, accuracy and
    errors are shown too. With images and no KB, rules are learned from brush strokes. Without
    arguments, you can choose the demo or a file. Press ? for the key bindings.
    """
    from rulekb.tui.app import RulekbApp
    from rulekb.workspace.inputs import InputOptions
    from rulekb.workspace.workspace import Workspace

    # A frame allocates thousands of small objects. With the default thresholds, garbage collection
    # takes a third of its time.
    gc.set_threshold(50_000, 20, 20)
    sources = [*map(make_source, paths)]
    workspace = Workspace.open(sources, InputOptions(**options)) if sources else None
    if not sys.stdin.isatty():
        raise OptionError("tui needs a terminal; over SSH, connect with 'ssh -t'")
    app = RulekbApp(workspace)
    app.run()
    sys.exit(app.return_code)


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some editors pass it.
def lsp_command() -> None:
    """Run the language server on standard input and output. An editor starts this command."""
    if find_spec("pygls") is None:
        raise RulekbError('the language server needs an extra: pip install "rulekb[lsp]"')
    from rulekb.lsp.server import start_language_server

    start_language_server()
