"""The commands `log`, `diff` and `revert`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import rulekb
from rulekb.cli.options import (
    PATH,
    SourceFactory,
    image_options,
    json_option,
    kb_argument,
    label_options,
    table_options,
)
from rulekb.cli.terminal import print_json, print_message, print_results, show_progress
from rulekb.errors import OptionError


@click.command("log")
@kb_argument
@json_option
def log_command(kb: Path, as_json: bool) -> None:
    """List the revisions of a knowledge base, newest first."""
    revisions = rulekb.log(kb)
    if as_json:
        print_json([asdict(r) | {"created": r.created.isoformat()} for r in reversed(revisions)])
    elif revisions:
        from rulekb.views.history import render_log

        print_results(render_log(revisions))
    else:
        print_message(
            f"{kb} is a rule file, which has no revisions. Keep it in git, or 'rulekb import' it."
        )


def _parse_version(text: str) -> int | Path:
    if text.removeprefix("-").isdecimal() and len(text) < 20:
        return int(text)
    if not Path(text).exists() and not Path(text).suffix:
        raise OptionError(f"REV is a revision's number or a file, and {text!r} is neither")
    return Path(text)


@click.command("diff")
@kb_argument
@click.argument("revisions", nargs=-1, metavar="[REV [REV]]")
@click.option(
    "--data", type=PATH, help="Also show how the labels and accuracy change on this data."
)
@click.option("--closed-set", is_flag=True, help="With --data, never predict unknown.")
@label_options
@image_options
@table_options
@json_option
def diff_command(
    kb: Path,
    revisions: tuple[str, ...],
    data: Path | None,
    make_source: SourceFactory,
    as_json: bool,
    **options: Any,
) -> None:
    """Show which rules were added, removed or changed between two revisions.

    Without REV, show what the last revision changed. A single REV is compared with the last
    revision. REV can also be a file: 'rulekb diff KB edited.rules' previews importing it.
    """
    if len(revisions) > 2:
        raise OptionError("give at most two revisions; data goes after --data")
    old, new = [*map(_parse_version, revisions), None, None][:2]
    if data is None:
        if any(options[name] for name in ("masks", "classes", "zero", "target", "closed_set")):
            raise OptionError("the label options and --closed-set need --data")
        difference = rulekb.diff(kb, old, new)
    else:
        with show_progress() as progress:
            difference = rulekb.diff(kb, old, new, make_source(data), progress=progress, **options)
    print_message(*difference.effect.notes if difference.effect else ())
    if as_json:
        print_json(difference.to_dict())
    else:
        from rulekb.views.history import render_difference

        print_results(
            *render_difference(
                difference.old, difference.new, difference.changes, difference.effect
            )
        )


@click.command("revert")
@kb_argument
@click.argument("revision", type=int, metavar="REV")
@click.option("-m", "--message", help="The log message of the new revision.")
def revert_command(kb: Path, revision: int, message: str | None) -> None:
    """Restore an earlier revision by copying it to a new one. Nothing is deleted."""
    new_revision = rulekb.revert(kb, revision, message)
    print_message(f"Revision {new_revision} of {kb} is a copy of revision {revision}.")
