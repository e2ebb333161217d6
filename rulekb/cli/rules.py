"""The commands that print, convert, check and format rules."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rulekb
from rulekb.api.exports import EXPORT_FORMATS
from rulekb.cli.options import (
    PATH,
    SourceFactory,
    force_option,
    image_options,
    json_option,
    kb_argument,
    label_options,
    match_options,
    table_options,
)
from rulekb.cli.terminal import print_error, print_json, print_message, print_results, show_progress
from rulekb.errors import OptionError, RulekbError
from rulekb.escaping import escape_control_characters

if TYPE_CHECKING:
    from rulekb.api.checks import CheckReport

_SEVERITY_COLOURS = {"error": "red", "warning": "yellow"}


@click.command("info")
@kb_argument
@json_option
def info_command(kb: Path, as_json: bool) -> None:
    """Summarise KB: its classes, its size, its most used attributes and its history."""
    knowledge_base = rulekb.open(kb)
    if as_json:
        print_json(knowledge_base.info())
    else:
        from rulekb.views.listing import render_overview

        print_results(render_overview(knowledge_base.rulebase, knowledge_base.info()))


@click.command("rules")
@kb_argument
@click.option("--class", "class_name", metavar="NAME", help="Only the rules for this class.")
@click.option("--attribute", metavar="NAME", help="Only the rules that depend on this attribute.")
def rules_command(kb: Path, class_name: str | None, attribute: str | None) -> None:
    """Print the rules of KB, and a description of their attributes.

    'rulekb export' prints the complete rule file.
    """
    from rulekb.views.listing import format_listing, highlight_source

    knowledge_base = rulekb.open(kb)
    text = format_listing(knowledge_base.rulebase, knowledge_base.rules(class_name, attribute))
    if not text:
        print_message("There is no such rule.")
    elif sys.stdout.isatty():
        print_results(highlight_source(text))
    else:
        click.echo(escape_control_characters(text))


@click.command("export")
@kb_argument
@click.option(
    "--format",
    type=click.Choice(EXPORT_FORMATS),
    help="The output format.  [default: from the suffix of --output, or rules]",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="The file to write.  [default: standard output]",
)
@click.option(
    "--revision", type=int, metavar="REV", help="The revision to export.  [default: the last]"
)
@click.option("--table", metavar="NAME", help="The table that the SQL reads.  [default: data]")
@click.option(
    "--dialect",
    type=click.Choice(["sqlite", "duckdb", "postgresql"], case_sensitive=False),
    help="The SQL dialect.  [default: sqlite]",
)
@click.option("--probabilities", is_flag=True, help="Add each class's probability to the SQL.")
@force_option
@match_options
def export_command(
    kb: Path, format: str | None, output: Path | None, revision: int | None, **options: Any
) -> None:
    """Write the rules as text, as JSON, as an SQL query or as an ONNX model."""
    if output is None and format == "onnx" and sys.stdout.isatty():
        raise OptionError("ONNX is not text; name a file for it with -o")
    data = rulekb.open(kb, revision).export(format, output, **options)
    if output is not None:
        print_message(f"Wrote {output}.")
    else:
        click.echo(
            escape_control_characters(data.decode()) if sys.stdout.isatty() else data, nl=False
        )


@click.command("import")
@click.argument("file", type=PATH, metavar="FILE.rules")
@click.option("-o", "--output", type=PATH, required=True, metavar="KB", help="The knowledge base.")
@click.option("-m", "--message", help="The log message of the new revision.")
@click.option(
    "--force",
    is_flag=True,
    help="Import even if a locked rule or a later revision's work would be lost.",
)
def import_command(file: Path, output: Path, message: str | None, force: bool) -> None:
    """Store a rule file as a new revision, and show what changed.

    A file that has errors, lacks a locked rule of KB, or is a stale export, is rejected.
    """
    from rulekb.views.history import render_difference

    revision = rulekb.import_rules(file, output, message, force=force)
    if revision > 1:
        difference = rulekb.diff(output, revision - 1, revision)
        print_results(*render_difference(difference.old, difference.new, difference.changes, None))
    print_message(f"Stored {file} as revision {revision} of {output}.")


@click.command("check")
@kb_argument
@click.argument("data", type=PATH, required=False)
@label_options
@image_options
@table_options
@json_option
def check_command(
    kb: Path, data: Path | None, make_source: SourceFactory, as_json: bool, **options: Any
) -> None:
    """Report every error and warning in the rules, each with its line and a suggested fix.

    This runs the file's tests, verifies its constraints, and gives an example of each gap and
    conflict. With DATA, it also measures each rule's coverage and precision, and finds the rules
    that never fire.

    The exit status is 1 if there are errors or a test fails, and 0 if there are only warnings.
    """
    if data is None:
        if any(options[name] for name in ("masks", "classes", "zero", "target")):
            raise OptionError("the label options need DATA after the rules")
        report = rulekb.check(kb)
    else:
        with show_progress() as progress:
            report = rulekb.check(kb, make_source(data), progress=progress, **options)
    if as_json:
        print_json(report.to_dict())
    else:
        _print_check_report(report)
    sys.exit(1 if report.errors else 0)


def _print_check_report(report: "CheckReport") -> None:
    if report.statistics:
        from rulekb.views.history import render_rule_statistics

        print_message(*report.statistics.notes)
        print_results(render_rule_statistics(report.statistics))
    for problem in report.problems:
        text = escape_control_characters(problem.render(report.name))
        severity = f" {problem.severity}:"
        styled = click.style(severity, fg=_SEVERITY_COLOURS[problem.severity], bold=True)
        click.echo(text.replace(severity, styled, 1), err=True)
    print_message(report.summary)


@click.command("fmt")
@click.argument("files", type=PATH, nargs=-1, required=True, metavar="FILE.rules...")
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit with status 1 if a file would change."
)
def fmt_command(files: tuple[Path, ...], check: bool) -> None:
    """Format rule files in place. Comments are kept, and a file with errors is not changed."""
    failed = False
    for file in files:
        try:
            if rulekb.format_file(file, write=not check):
                print_message(f"{'Would reformat' if check else 'Reformatted'} {file}")
                failed |= check
        except RulekbError as error:
            print_error(error)
            failed = True
    sys.exit(int(failed))
