"""The commands that explain and query labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import rulekb
from rulekb.cli.options import (
    PATH,
    SourceFactory,
    force_option,
    image_options,
    json_option,
    kb_argument,
    label_options,
    match_options,
    page_option,
    table_options,
    target_option,
    tiling_options,
)
from rulekb.cli.terminal import print_error, print_json, print_message, print_results, show_progress
from rulekb.errors import OptionError, RulekbError

_MAX_LISTED = 20


def _exit_if_failed(errors: Sequence[RulekbError]) -> None:
    """Print the `errors` of the skipped images, and exit with status 1 if there is any."""
    for error in errors:
        print_error(error)
    if errors:
        raise click.exceptions.Exit(1)


def _parse_pixel(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        x, y = map(int, text.strip("() ").split(","))
    except ValueError as error:
        raise click.BadParameter("give the column and the row, as in 120,45") from error
    return x, y


@click.command("explain")
@kb_argument
@click.argument("source", metavar="INPUT", type=PATH)
@click.option(
    "--at", metavar="X,Y", callback=_parse_pixel, help="The column and row of a pixel, from 0."
)
@click.option("--region", type=int, metavar="N", help="A region's number in 'rulekb regions'.")
@click.option("--row", type=int, metavar="N", help="A data row of a table, from 1.")
@click.option("--why-not", metavar="CLASS", help="Also show why the rules for CLASS failed.")
@click.option("--all", "show_all", is_flag=True, help="List every class and every rule that fired.")
@click.option("--should-be", metavar="CLASS", help="Propose small rule edits that predict CLASS.")
@click.option(
    "--data",
    type=PATH,
    help="Labelled data to evaluate the edits on.  [default: INPUT, or else the training data]",
)
@label_options
@json_option
@match_options
@page_option
@image_options
@table_options
def explain_command(
    kb: Path,
    source: Path,
    why_not: str | None,
    show_all: bool,
    should_be: str | None,
    as_json: bool,
    make_source: SourceFactory,
    **options: Any,
) -> None:
    """Explain the label of a pixel, region or row of INPUT, and propose edits if it is wrong.

    For a region, every number is the mean over its pixels.
    """
    if sum(options[name] is not None for name in ("at", "region", "row")) != 1:
        raise click.UsageError("Give one of --at X,Y, --region N and --row N.")
    dataset = {name: options.pop(name) for name in ("data", "masks", "classes", "zero", "target")}
    knowledge_base, proposals = rulekb.open(kb), None
    if should_be is None and (unused := [name for name, value in dataset.items() if value]):
        raise OptionError(f"--{unused[0]} goes with --should-be")
    dataset["data"] = dataset["data"] and make_source(dataset["data"])
    with show_progress() as progress:
        options |= {"source": make_source(source), "progress": progress}
        explanation = knowledge_base.explain(why_not=why_not, **options)
        if should_be is not None:
            proposals = knowledge_base.propose(should_be=should_be, **options, **dataset)
    if as_json:
        print_json(explanation.to_dict() | (proposals.to_dict() if proposals else {}))
    else:
        from rulekb.views.explanation import render_explanation

        edits = ("", proposals) if proposals else ()
        print_results(render_explanation(explanation, explanation.rulebase, show_all), *edits)


@click.command("regions")
@kb_argument
@click.argument("inputs", metavar="INPUT...", type=PATH, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    "outputs",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Write .csv, .geojson, or an image of region numbers as .tif or .png. May be repeated.",
)
@force_option
@click.option("--class", "class_name", metavar="NAME", help="Only the regions of this class.")
@click.option(
    "--min-pixels",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Only the regions of at least N pixels.",
)
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help=f"Only the N largest regions of each image.  [default: {_MAX_LISTED} on screen, else all]",
)
@click.option(
    "--pixel-coordinates",
    is_flag=True,
    help="Write GeoJSON in pixel coordinates, even for a georeferenced image.",
)
@json_option
@match_options
@page_option
@image_options
@tiling_options
def regions_command(
    kb: Path,
    inputs: tuple[Path, ...],
    outputs: tuple[Path, ...],
    top: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Count, measure and export the regions of images or directories, numbered from the largest.

    'rulekb explain KB IMAGE --region N' explains the label of a region.
    """
    from rulekb.views.labels import render_regions

    knowledge_base, is_single_image = rulekb.open(kb), len(inputs) == 1 and not inputs[0].is_dir()
    max_on_screen = (top or _MAX_LISTED) if is_single_image else 0
    with show_progress() as progress:
        regions = knowledge_base.regions(
            inputs,
            outputs,
            top=top,
            max_listed=None if as_json else max_on_screen,
            progress=progress,
            **options,
        )
    if as_json:
        print_json(regions.to_dicts())
    else:
        table = (render_regions(knowledge_base.rulebase, regions), "") if regions else ()
        print_results(*table, regions.census)
        if 0 < len(regions) < regions.total:
            print_message(
                f"Listed the {len(regions):,} largest of {regions.total:,}; --top N lists more."
            )
    print_message(*(f"Wrote {output}" for output in outputs))
    _exit_if_failed(regions.failed)


@click.command("ask")
@kb_argument
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("--from", "table", type=PATH, metavar="TABLE", help="Start from a row of this table.")
@click.option("--row", type=click.IntRange(1), metavar="N", help="The row of --from, from 1.")
@click.option(
    "--what-if", metavar="NAME=VALUE", multiple=True, help="Change a value and compare the scores."
)
@click.option(
    "--counterfactual", is_flag=True, help="Find the smallest change that gives another class."
)
@click.option("--to", metavar="CLASS", help="Find the smallest change that gives CLASS.")
@click.option("--fixed", metavar="NAME", multiple=True, help="An attribute that must not change.")
@click.option("--why-not", metavar="CLASS", help="Also show why the rules for CLASS failed.")
@click.option("--all", "show_all", is_flag=True, help="List every class and rule.")
@json_option
@match_options
@table_options
def ask_command(
    kb: Path,
    values: tuple[str, ...],
    table: Path | None,
    row: int | None,
    what_if: tuple[str, ...],
    counterfactual: bool,
    to: str | None,
    fixed: tuple[str, ...],
    why_not: str | None,
    show_all: bool,
    as_json: bool,
    make_source: SourceFactory,
    **options: Any,
) -> None:
    """Classify and explain one record. Omitted attributes count as missing.

    \b
    rulekb ask loans.db income=52000 housing=own
    rulekb ask loans.db income=52000 housing=own --what-if income=15000
    rulekb ask loans.db --from new.csv --row 2 --to approve --fixed age
    """
    counterfactual = counterfactual or to is not None
    if (table is None) != (row is None):
        raise OptionError("--from and --row go together")
    if counterfactual + bool(what_if) + (why_not is not None) > 1:
        raise OptionError("choose one of --what-if, --counterfactual (or --to) and --why-not")
    if fixed and not counterfactual:
        raise OptionError("--fixed goes with --counterfactual or --to")

    from rulekb.views.answers import render_answer, render_no_counterfactual, render_what_if

    knowledge_base = rulekb.open(kb)
    if knowledge_base.rulebase.image:
        raise OptionError("these rules are for images; use 'rulekb explain KB IMAGE --at X,Y'", kb)
    names = [attribute.name for attribute in knowledge_base.rulebase.attributes]
    record = _parse_assignments(values, names)
    if table is not None and row is not None:
        record = knowledge_base.case(make_source(table), row, record, **options)

    comparison: Any = None
    if counterfactual:
        comparison = knowledge_base.counterfactual(record, to, fixed=fixed, **options)
    elif what_if:
        comparison = knowledge_base.what_if(record, _parse_assignments(what_if, names), **options)
    result: Any = comparison or knowledge_base.ask(record, why_not=why_not, **options)
    no_counterfactual = counterfactual and not comparison
    if as_json and no_counterfactual:
        print_json({"changes": None, "before": result.to_dict(), "after": None, "alternatives": []})
    elif as_json:
        print_json(result.to_dict())
    elif no_counterfactual:
        print_results(render_no_counterfactual(result, to, fixed))
    else:
        render = render_what_if if comparison else render_answer
        print_results(render(result, show_all))


def _parse_assignments(arguments: Sequence[str], names: Sequence[str]) -> dict[str, object]:
    """Parse NAME=VALUE `arguments`. Both may contain `=`, so the longest of `names` wins."""
    assignments: dict[str, object] = {}
    for argument in arguments:
        if "=" not in argument:
            raise OptionError(f"{argument!r} is not NAME=VALUE; put one that has spaces in quotes")
        matches = (name for name in names if argument.startswith(f"{name}="))
        name = max(matches, key=len, default=argument.partition("=")[0])
        if name in assignments:
            raise OptionError(f"{name!r} is given twice")
        assignments[name] = argument[len(name) + 1 :]
    return assignments


@click.command("find")
@kb_argument
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--rule", required=True, metavar="NAME", help="The rule to search for.")
@click.option("--decided", is_flag=True, help="Only where the rule decided the label.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="Write all matches: rows as .csv, or regions as .csv, .geojson or .png.",
)
@force_option
@json_option
@match_options
@table_options
@page_option
@image_options
@tiling_options
def find_command(
    kb: Path,
    source: Path,
    rule: str,
    output: Path | None,
    as_json: bool,
    make_source: SourceFactory,
    **options: Any,
) -> None:
    """Find the rows of a table, or the regions of an image or a directory, where a rule fired."""
    knowledge_base, top = rulekb.open(kb), None if output or as_json else _MAX_LISTED
    with show_progress() as progress:
        matches = knowledge_base.find(
            make_source(source), rule, output, top=top, progress=progress, **options
        )
    if not isinstance(matches, list):
        print_message(*matches.notes)
    if as_json:
        print_json(matches.to_dict())
    elif isinstance(matches, list):
        from rulekb.views.labels import render_region_matches

        print_results(render_region_matches(knowledge_base.rulebase, matches))
    else:
        print_results(matches)
    if output:
        print_message(f"Wrote {output}")
    if isinstance(matches, list):
        _exit_if_failed(matches.failed)


@click.command("report")
@kb_argument
@click.argument("source", type=PATH, metavar="INPUT")
@click.option("-o", "--output", type=PATH, required=True, metavar="HTML", help="The file to write.")
@force_option
@target_option
@match_options
@page_option
@image_options
@table_options
def report_command(
    kb: Path, source: Path, output: Path, make_source: SourceFactory, **options: Any
) -> None:
    """Write one HTML file with summary statistics, an explanation of each label, and the rules.

    INPUT is an image, a directory of images or a table. The report opens in any browser, and needs
    no other file and no network.
    """
    with show_progress() as progress:
        errors = rulekb.open(kb).report(make_source(source), output, progress=progress, **options)
    print_message(f"Wrote {output}.")
    _exit_if_failed(errors)
