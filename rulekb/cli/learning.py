"""The commands `learn` and `refit`.

A learner's options default to None here, so that the learner's own defaults apply.
"""

from pathlib import Path
from typing import Any, get_args

import click

import rulekb
from rulekb.api.methods import METHODS, PRESETS
from rulekb.cli.options import (
    PATH,
    SourceFactory,
    combine_options,
    force_option,
    image_options,
    kb_argument,
    label_options,
    table_options,
)
from rulekb.cli.terminal import format_command, print_message, print_results, show_progress
from rulekb.errors import OptionError
from rulekb.learners.options import AmbiguityPolicy, TrimMode
from rulekb.names import pluralize


def _parse_class_weights(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> Any:
    if texts in ((), ("balanced",)):
        return "balanced" if texts else None
    try:
        return {name: float(weight) for name, weight in (text.rsplit("=", 1) for text in texts)}
    except ValueError as error:
        raise click.BadParameter("give the word balanced, or CLASS=WEIGHT as in sick=5") from error


def _parse_monotone_constraints(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    pairs = [text.split("=", 1) for text in texts]
    if any(len(pair) < 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise click.BadParameter("give COLUMN=CLASS as in debt=default, once for each column")
    return dict(pairs) or None


def _parse_levels(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[str]]:
    assignments = [text.partition("=") for text in texts]
    if not all(levels for _, _, levels in assignments):
        raise click.BadParameter("write it like size=small,medium,large")
    return {name: [*map(str.strip, levels.split(","))] for name, _, levels in assignments}


def _make_option(flag: str, value_type: Any, help_text: str, metavar: str | None = None) -> Any:
    metavar = metavar or {int: "N", float: "X"}.get(value_type)
    return click.option(flag, type=value_type, metavar=metavar, help=help_text)


_common_options = combine_options(
    click.option(
        "--fresh", is_flag=True, help="Do not reuse the options stored in the knowledge base."
    ),
    force_option,
    label_options,
    _make_option("--weight", str, "The column of row weights.", "COLUMN"),
    click.option(
        "--class-weight",
        metavar="CLASS=W|balanced",
        multiple=True,
        callback=_parse_class_weights,
        help="Weight the rows of a table by their class.",
    ),
    _make_option("--seed", click.IntRange(0), "The random seed.  [default: 0]", "N"),
)

_method_options = combine_options(
    _make_option(
        "--method",
        click.Choice(METHODS),
        "The learner: boosted weighted rules, AQ covers, or the ITRULE algorithm of the 1994 paper."
        "  [default: boosting]",
    ),
    _make_option(
        "--preset",
        click.Choice(list(PRESETS)),
        "For images: the complete system of the 1994 paper (greenspan) or the 1991 one (textral).",
    ),
    _make_option(
        "--max-conditions", click.IntRange(1), "The maximum number of conditions in all rules.", "N"
    ),
    click.option("--rotation", is_flag=True, help="Recognise textures at any angle."),
    click.option("--crisp", is_flag=True, help="Learn hard thresholds, without ramps."),
    click.option(
        "--raises",
        metavar="COLUMN=CLASS",
        multiple=True,
        callback=_parse_monotone_constraints,
        help="A monotonic constraint: a larger value never makes the class less likely.",
    ),
    click.option(
        "--lowers",
        metavar="COLUMN=CLASS",
        multiple=True,
        callback=_parse_monotone_constraints,
        help="A monotonic constraint: a larger value never makes the class more likely.",
    ),
)

_column_options = combine_options(
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Exclude this column."),
    click.option(
        "--include",
        metavar="COLUMN",
        multiple=True,
        help="Use this column even if it looks like an identifier.",
    ),
    click.option(
        "--categorical",
        metavar="COLUMN",
        multiple=True,
        help="Read the numbers in this column as categories.",
    ),
    click.option(
        "--ordered",
        metavar="COLUMN=A,B,C",
        multiple=True,
        callback=_parse_levels,
        help="The categories of an ordinal column, lowest first.",
    ),
)

_hyperparameter_options = combine_options(
    _make_option("--maxstar", int, "aq: the maximum number of complexes in a star."),
    _make_option(
        "--lef", str, "aq: ranking criteria with tolerances, as in new:0.1,selectors.", "CRITERIA"
    ),
    _make_option("--trim", click.Choice(get_args(TrimMode)), "aq: how general a complex remains."),
    _make_option(
        "--ambiguous",
        click.Choice(get_args(AmbiguityPolicy)),
        "aq: how to treat an example that occurs in two classes.",
    ),
    _make_option("--min-t", float, "aq: drop complexes with a lower t-weight."),
    _make_option("--min-u", float, "aq: drop complexes with a lower u-weight."),
    _make_option("--truncate", float, "aq: the fraction of a class that may remain uncovered."),
    _make_option("--noise", float, "aq: tolerate noise, with this w in the quality measure Q(w)."),
    _make_option("--events", int, "aq: the maximum number of examples of each class."),
    _make_option("--levels", int, "textral: the maximum number of levels."),
    _make_option("--finish", float, "textral: the fraction of its area that finishes a class."),
    _make_option("--clusters", int, "itrule: the k-means clusters for each attribute."),
    _make_option("--order", int, "itrule: the maximum number of conditions in a rule."),
    _make_option("--candidates", int, "itrule: the candidate rules for each class, before MDL."),
    _make_option("--smooth", float, "itrule on images: the smoothing window in pixels, or 0."),
)


@click.command("learn")
@click.argument("data", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="KB",
    help="The knowledge base. An existing one gets a new revision that keeps manual edits.",
)
@_common_options
@_method_options
@click.option("--title", help="A title for the rules.")
@image_options
@_column_options
@table_options
@_hyperparameter_options
def learn_command(data: Path, output: Path, make_source: SourceFactory, **options: Any) -> None:
    """Learn rules from labelled images or a table.

    \b
    DATA is one of:
      a directory with a subdirectory for each class, such as grass/*.png and wood/*.png
      a directory that contains images/ and masks/, paired by file stem
      one image, or a directory of images, with --masks
      a table, with --target
    """
    with show_progress() as progress:
        knowledge_base = rulekb.learn(
            make_source(data), output, progress=progress, notify=print_message, **options
        )
    print_results(knowledge_base.training)
    print_message(f"\nSaved {output}. Read the rules with: {format_command('rules', output)}")


@click.command("refit")
@kb_argument
@click.argument("data", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="KB",
    help="The file to save to.  [default: a new revision of KB]",
)
@_common_options
@image_options
@table_options
def refit_command(
    kb: Path, data: Path, output: Path | None, make_source: SourceFactory, **options: Any
) -> None:
    """Fit the weights and statistics of KB to DATA, keeping its conditions.

    Locked rules keep their weights. DATA is labelled as for 'rulekb learn'.
    """
    from rulekb import store
    from rulekb.language.changes import diff_rulebases

    original = rulekb.open(kb)
    if output is None and not store.is_database(kb):
        raise OptionError(
            f"{kb} keeps no history, so say where to save: -o NEW.rules, -o NEW.db, "
            f"or -o {kb} to replace its weights"
        )
    output = output or kb
    with show_progress() as progress:
        refitted = original.refit(make_source(data), output, progress=progress, **options)
    print_message(*refitted.training.notes if refitted.training else ())
    revision = len(rulekb.log(output))
    destination = f"{output} as revision {revision}" if revision else output
    changes = diff_rulebases(original.rulebase, refitted.rulebase)
    print_message(f"Saved {destination}, with {pluralize(len(changes), 'change')}.")
