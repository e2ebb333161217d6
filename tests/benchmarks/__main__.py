"""Run the benchmarks.

A topic is a module of this package whose function `run(data_directory)` yields `Result`s.
"""

import json
import re
from dataclasses import asdict
from importlib import import_module
from inspect import signature
from pathlib import Path

import click
from rich.table import Table

from rulekb.cli.terminal import print_message, print_results

# The source is searched because importing every topic would need all the optional peer libraries.
TOPICS = sorted(
    path.stem
    for path in Path(__file__).parent.glob("*.py")
    if re.search(r"^def run\(", path.read_text(encoding="utf-8"), re.MULTILINE)
)


def format_number(value):
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def render_results(topic, results):
    table = Table("Check", "Measured", "Target", "Met", "Note", title=topic, title_justify="left")
    for result in results:
        bounds = (("≤", result.at_most), ("≥", result.at_least))
        table.add_row(
            result.name,
            f"{format_number(result.value)} {result.unit}",
            " ".join(f"{op} {format_number(bound)}" for op, bound in bounds if bound is not None),
            {None: "", True: "yes", False: "NO"}[result.meets_target],
            result.note,
        )
    return table


@click.command()
@click.option(
    "--data",
    "data_directory",
    required=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The directory of benchmark data.",
)
@click.option(
    "--save", "json_file", type=click.File("w"), help="Also write the results as JSON lines."
)
@click.option("--quick", is_flag=True, help="Measure less, in the topics that support it.")
@click.argument("topics", nargs=-1, type=click.Choice(TOPICS))
def main(data_directory, json_file, quick, topics):
    """Measure TOPICS, or all of them, and print each result with its target."""
    for topic in topics or TOPICS:
        print_message(f"Measuring {topic}")
        run = import_module(f"tests.benchmarks.{topic}").run
        supports_quick = "quick" in signature(run).parameters
        results = list(run(data_directory, quick) if supports_quick else run(data_directory))
        print_results(render_results(topic, results))
        for result in results if json_file else ():
            print(json.dumps({"topic": topic, **asdict(result)}, default=float), file=json_file)


if __name__ == "__main__":
    main()
