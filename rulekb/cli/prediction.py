"""The commands `classify` and `evaluate`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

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
    table_options,
    threads_option,
    tiling_options,
)
from rulekb.cli.terminal import print_error, print_json, print_message, print_results, show_progress
from rulekb.names import join_names, pluralize

if TYPE_CHECKING:
    from rulekb.model import RuleBase
    from rulekb.prediction.classify_images import LabelledFiles

_pixels_only_option = click.option(
    "--pixels-only", is_flag=True, help="Skip the rules' final stage, which relabels regions."
)


@click.command("classify")
@kb_argument
@click.argument("inputs", metavar="INPUT...", type=PATH, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="OUT",
    help="A directory for images, or a CSV file for tables.",
)
@force_option
@match_options
@_pixels_only_option
@click.option("--probabilities", is_flag=True, help="Also write each class's probability.")
@click.option(
    "--reasons", type=int, default=0, metavar="N", help="Also write each row's N strongest reasons."
)
@click.option(
    "--set-aside", type=PATH, metavar="FILE", help="Write invalid rows to this file and continue."
)
@tiling_options
@click.option("--scheduler", metavar="ADDRESS", help="Process the tiles on this Dask cluster.")
@image_options
@table_options
def classify_command(
    kb: Path,
    inputs: tuple[Path, ...],
    output: Path,
    pixels_only: bool,
    threads: int | None,
    make_source: SourceFactory,
    **options: Any,
) -> None:
    """Label images, directories of images, or the rows of tables.

    For images, OUT receives a label image and an overlay for each, with classes.csv and
    summary.csv. For a table, OUT has the input's columns, then 'predicted' and 'confidence'.
    """
    knowledge_base = rulekb.open(kb).pixels_only if pixels_only else rulekb.open(kb)
    if threads and not knowledge_base.rulebase.image:
        os.environ["POLARS_MAX_THREADS"] = str(min(threads, os.cpu_count() or 1))
    with show_progress() as progress:
        result = knowledge_base.classify_files(
            [*map(make_source, inputs)], output, threads=threads, progress=progress, **options
        )
    print_message(*result.notes)
    if knowledge_base.rulebase.image:
        _print_image_batch(cast("LabelledFiles", result), knowledge_base.rulebase, output)
    else:
        print_results(result)
        print_message(f"Wrote {output}")


def _print_image_batch(batch: LabelledFiles, rulebase: RuleBase, output: Path) -> None:
    """Print the class areas and the files written. Exits with status 1 if any image failed."""
    from rulekb.views.labels import render_areas

    if batch.done:
        areas = [area for image in batch.done for area in image.areas]
        print_results(render_areas(rulebase, areas))
    if len(batch.done) == 1:
        image = batch.done[0]
        paths = image.labels, image.overlay, image.probabilities, batch.legend, batch.summary
        print_message(f"Wrote {join_names(path.name for path in paths if path)} in {output}")
    elif batch.done:
        resumed_count = sum(image.resumed for image in batch.done)
        detail = f" ({resumed_count:,} by an earlier run)" if resumed_count else ""
        print_message(
            f"Labelled {pluralize(len(batch.done), 'image')}{detail}; see {batch.summary}"
        )
    for error in batch.failed:
        print_error(error)
    if batch.failed:
        raise click.exceptions.Exit(1)


def _parse_thresholds(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, float]:
    thresholds = {}
    for name, _, value in (text.rpartition("=") for text in texts):
        if not re.fullmatch(r"\d*\.?\d+%?", value):
            raise click.BadParameter("write it like accuracy=90% or auc=0.8")
        thresholds[name.lower().replace("-", "_") or "accuracy"] = float(value.replace("%", "e-2"))
    return thresholds


@click.command("evaluate")
@kb_argument
@click.argument("data", type=PATH)
@label_options
@match_options
@_pixels_only_option
@click.option(
    "--folds",
    type=click.IntRange(2),
    metavar="N",
    help="Run N-fold cross-validation on a table, with the options that KB was learned with.",
)
@click.option("--by", metavar="COLUMN", help="Also report the metrics for each value of COLUMN.")
@click.option(
    "--pass-mark",
    "thresholds",
    metavar="MEASURE=VALUE",
    multiple=True,
    callback=_parse_thresholds,
    help="Exit with status 1 if the metric, such as accuracy, auc or cost, is worse than VALUE.",
)
@json_option
@threads_option
@image_options
@table_options
def evaluate_command(
    kb: Path,
    data: Path,
    pixels_only: bool,
    thresholds: dict[str, float],
    as_json: bool,
    make_source: SourceFactory,
    **options: Any,
) -> None:
    """Evaluate KB on labelled DATA: accuracy, confusion matrix, IoU or AUC, calibration and cost.

    DATA is labelled as for 'rulekb learn'. Classes are matched by name, and unknown counts as
    an error.
    """
    knowledge_base = rulekb.open(kb).pixels_only if pixels_only else rulekb.open(kb)
    with show_progress() as progress:
        evaluation = knowledge_base.evaluate(make_source(data), progress=progress, **options)
    shortfalls = evaluation.shortfalls(**thresholds)
    print_message(*evaluation.notes)
    if as_json:
        print_json(evaluation.to_dict())
    else:
        print_results(evaluation)
    print_message(*(f"Failed: {shortfall}." for shortfall in shortfalls))
    if shortfalls:
        raise click.exceptions.Exit(1)
