"""Render the count, density, area fraction and diameters of each class's regions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from rulekb.names import pluralize
from rulekb.views.phrases import format_percent, format_significant
from rulekb.views.style import (
    create_table,
    left_column,
    render_class_label,
    render_heading,
    render_text,
    right_column,
)

if TYPE_CHECKING:
    from rulekb.prediction.region_statistics import ClassStatistics, RegionStatistics

_BAR_GLYPHS = " ▁▂▃▄▅▆▇█"


def render_region_statistics(statistics: RegionStatistics) -> Group:
    """Render tables of the counts, the diameters and, with several images, their variation."""
    max_density = max(entry.summary.density for entry in statistics.classes.values())
    # Densities are given per the smallest power of 1,000 at which the largest is at least 1.
    reference_size = next((10**n for n in range(0, 30, 3) if max_density * 10**n >= 1), 1)
    quantity = f"{reference_size:,} " if reference_size > 1 else ""
    density_title = f"Per {quantity}{statistics.unit}{'²³'[statistics.axes - 2]}"
    count_table = create_table(
        left_column("Class"), *map(right_column, ("Regions", density_title, "Share"))
    )
    diameter_table = create_table(
        left_column("Class"), *map(right_column, ("25%", "Median", "75%")), left_column("Histogram")
    )
    spread_table = create_table(
        left_column("Class"),
        *map(right_column, ("Regions", density_title, "Share (%)", "Median diameter")),
    )
    factors = {"count": 1, "density": reference_size, "share": 100, "median": 1}
    for name, entry in statistics.classes.items():
        label = render_class_label(statistics.rulebase, name)
        count, density, fraction, quartiles = entry.summary
        density_text = format_significant(density * reference_size, 3)
        count_table.add_row(label, f"{count:,}", density_text, format_percent(fraction))
        if count:
            diameters = (format_significant(diameter, 3) for diameter in quartiles)
            diameter_table.add_row(label, *diameters, _render_histogram(entry))
        spreads = (
            f"{format_significant(mean * factors[key], 3)} ± "
            f"{format_significant(deviation * factors[key], 2)}"
            for key, (mean, deviation) in entry.spread.items()
        )
        spread_table.add_row(label, *spreads)
    title = render_text(f"Regions in {pluralize(len(statistics.images), 'image')}", "bold")
    blocks: list[RenderableType] = [title, count_table]
    if diameter_table.rows:
        blocks += [render_heading(f"Diameters ({statistics.unit})"), diameter_table]
    if len(statistics.images) > 1:
        blocks += [render_heading("Between the images: mean ± standard deviation"), spread_table]
    return Group(*blocks)


def _render_histogram(statistics: ClassStatistics) -> Text:
    counts, max_diameter = statistics.histogram, format_significant(statistics.edges[-1], 3)
    bars = "".join(_BAR_GLYPHS[math.ceil(8 * count / max(counts))] for count in counts)
    return Text.assemble(("0 ", "dim"), (bars, "cyan"), (f" {max_diameter}", "dim"))
