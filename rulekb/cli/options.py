"""Arguments and options that several commands share.

An option has the name of the API keyword that it sets, so a command forwards most as `**options`.
"""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from rulekb.io.tables.sources import DATE_ORDERS, DECIMAL_MARKS, TableFile
from rulekb.model import Match

F = TypeVar("F", bound=Callable[..., Any])

SourceFactory = Callable[[Path], Path | TableFile]
"""Attaches the table options to a path. Without such options, it returns the path itself."""

PATH = click.Path(path_type=Path, readable=False)
"""Not validated by Click: a missing file is invalid input (status 1), not a usage error (2)."""


def combine_options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine `decorators` into one. `--help` lists their options in the same order."""

    def apply_decorators(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


kb_argument = click.argument("kb", type=PATH)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

force_option = click.option(
    "--force", is_flag=True, help="Overwrite a file that rulekb did not write, or that was edited."
)

match_options = combine_options(
    click.option(
        "--match",
        type=click.Choice([match.value for match in Match]),
        callback=lambda context, parameter, value: value and Match(value),
        help="How rules are combined into class scores.  [default: as the rules declare]",
    ),
    click.option(
        "--closed-set", is_flag=True, help="Always predict the best class, never unknown."
    ),
)

target_option = click.option("--target", metavar="COLUMN", help="The class column of a table.")

label_options = combine_options(
    click.option(
        "--masks", type=PATH, help="The label mask or shapes of an image, or a directory of them."
    ),
    click.option(
        "--classes", type=PATH, metavar="CSV", help="A legend with the columns value,name."
    ),
    click.option(
        "--zero",
        type=click.Choice(["unlabelled", "background"]),
        help="The meaning of 0 or black in masks without a legend, or of the area outside shapes.",
    ),
    target_option,
)

page_option = click.option(
    "--page", type=click.IntRange(1), metavar="N", help="The page of an image stack.  [default: 1]"
)

threads_option = click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="The number of threads.  [default: one for each core]",
)

tiling_options = combine_options(
    click.option(
        "--tile",
        type=click.IntRange(1),
        metavar="PIXELS",
        help="The side of a tile. It does not affect the labels.",
    ),
    threads_option,
)


def _parse_range(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if not text:
        return None
    try:
        low, high = map(float, text.replace("..", ",").split(","))
    except ValueError as error:
        raise click.BadParameter("give two numbers, as in 0,4095") from error
    return low, high


def _parse_bands(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or text.lower() in ("grey", "gray"):
        return text and "grey"
    bands = [band.strip() for band in text.split(",")]
    if not all(bands):
        raise click.BadParameter("give band numbers or names, as in 3,2,1, or the word grey")
    return tuple(int(band) if band.isdecimal() else band for band in bands)


def image_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options for reading images, which `command` receives as `reading`."""

    @click.option(
        "--range",
        "value_range",
        metavar="LOW,HIGH",
        callback=_parse_range,
        help="The pixel values that map to the ends of the rules' value range.",
    )
    @click.option(
        "--bands",
        metavar="N,N,...|grey",
        callback=_parse_bands,
        help="The bands to use, by name or numbered from 1; grey converts a colour image.",
    )
    @click.option(
        "--pixel-size",
        metavar="LENGTH",
        help="The size of a pixel, such as 10nm or 5x5x50nm.  [default: from the file's metadata]",
    )
    @click.option("--within", type=PATH, help="Use only the area inside this mask or these shapes.")
    @wraps(command)
    def run_command(
        value_range: Any, bands: Any, pixel_size: Any, within: Any, **options: Any
    ) -> Any:
        from rulekb.io.images.options import Reading

        return command(reading=Reading(value_range, bands, pixel_size, within), **options)

    return run_command


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options for reading tables, which `command` receives as `make_source`."""

    @click.option("--sheet", metavar="NAME", help="The sheet of a workbook or table of a database.")
    @click.option(
        "--decimal",
        type=click.Choice(DECIMAL_MARKS),
        help="The decimal mark, if a table's numbers are ambiguous.",
    )
    @click.option(
        "--dates",
        type=click.Choice(DATE_ORDERS),
        help="The order of an ambiguous date in a table, such as 01/02/2024.",
    )
    @click.option("--encoding", metavar="NAME", help="The encoding of a table, such as cp1251.")
    @wraps(command)
    def run_command(**options: Any) -> Any:
        settings = {name: options.pop(name) for name in ("sheet", "decimal", "dates", "encoding")}

        def make_source(path: Path) -> Path | TableFile:
            if not any(settings.values()):
                return path
            from rulekb.prediction.inputs import is_image_path, reject_options

            if is_image_path(path):
                reject_options("a table", **settings)
            return TableFile(path, **settings)

        return command(make_source=make_source, **options)

    return run_command
