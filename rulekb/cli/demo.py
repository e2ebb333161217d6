"""The command `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from rulekb.cli.options import PATH
from rulekb.cli.terminal import format_command, print_message, print_results, show_progress

if TYPE_CHECKING:
    from rulekb.demo.walkthrough import Demo
    from rulekb.prediction.classify_images import LabelledFiles

_EXPLAINED_PIXEL = 420, 128


@click.command("demo")
@click.argument("directory", metavar="[DIR]", type=PATH, default="rulekb-demo")
def demo_command(directory: Path) -> None:
    """Learn three textures, label a mosaic and explain a pixel; then count and measure particles.

    The samples, knowledge bases and label images are written to DIR, by default rulekb-demo.
    """
    print_message(
        "Learning from three photographs and two micrographs. A first run also compiles code."
    )
    from rulekb.demo.particles import PARTICLES_PER_IMAGE
    from rulekb.demo.walkthrough import prepare_demo
    from rulekb.views.listing import format_listing, highlight_source
    from rulekb.views.phrases import format_percent, format_rulebase_size
    from rulekb.views.style import render_heading, render_text

    with show_progress() as progress:
        demo = prepare_demo(directory, progress)
        progress("Labelling the mosaic", 1)
        batch = cast(
            "LabelledFiles", demo.textures.classify_files(demo.mosaic, directory / "labels")
        )
        if batch.failed:
            raise batch.failed[0]
        evaluation = demo.textures.evaluate(demo.mosaic, masks=demo.mask, classes=demo.legend)
        explanation = demo.textures.explain(demo.mosaic, at=_EXPLAINED_PIXEL)
        regions = demo.particles.regions(demo.micrographs, class_name="particle", max_listed=0)
    rulebase = demo.textures.rulebase
    first_rule_by_class = {
        rule.class_name: rule
        for rule in reversed(rulebase.rules)
        if rule.get_statistic("precision")
    }
    print_results(
        render_heading(f"1. Learned {format_rulebase_size(rulebase)}, among them:\n"),
        highlight_source(format_listing(rulebase, list(first_rule_by_class.values()))),
        render_heading("2. Labelled a mosaic of parts that it had not seen\n"),
        f"{format_percent(evaluation.accuracy)} of the pixels are right. "
        f"Look at {batch.done[0].overlay}",
        render_heading("3. Asked why\n"),
        explanation,
        render_heading(
            "4. Learned to find touching particles, and measured those in new micrographs\n"
        ),
        f"The micrographs are synthetic: the demo drew {PARTICLES_PER_IMAGE} particles in each.\n",
        regions.census,
        render_heading("5. Try next\n"),
    )
    for purpose, arguments in _suggest_commands(demo, directory).items():
        print_results(render_text(f"# {purpose}", "dim"))
        click.echo(format_command(*arguments))


def _suggest_commands(demo: "Demo", directory: Path) -> dict[str, tuple[object, ...]]:
    """Return the arguments of the commands to try next, by their purpose."""
    kb, mosaic, pixel = demo.database, demo.mosaic, "{},{}".format(*_EXPLAINED_PIXEL)
    labels = "--masks", demo.mask, "--classes", demo.legend
    particles = directory / "particles.db", demo.micrographs, "--class", "particle"
    return {
        "see, ask why and edit": ("tui", kb, mosaic),
        "read all the rules": ("rules", kb),
        "measure each particle": ("regions", *particles, "-o", directory / "particles.csv"),
        "ask why not": ("explain", kb, mosaic, "--at", pixel, "--why-not", "grass"),
        "measure the accuracy": ("evaluate", kb, mosaic, *labels),
        "learn from your own class directories": ("learn", "DIRECTORY", "-o", "my.db"),
    }
