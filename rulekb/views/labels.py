"""Render labelled data: class areas, regions and rows, a rule's matches, and proposed edits."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Table

from rulekb.display import format_hint
from rulekb.language.printer import format_condition
from rulekb.model import RuleBase
from rulekb.names import join_names, pluralize
from rulekb.views.phrases import format_percent, format_significant
from rulekb.views.style import (
    create_table,
    left_column,
    render_bar,
    render_class_label,
    render_omitted_count,
    render_text,
    right_column,
)

if TYPE_CHECKING:
    from rulekb.io.images.class_areas import Area
    from rulekb.prediction.classify_tables import ClassCounts
    from rulekb.prediction.rows import Predictions
    from rulekb.queries.find import RegionMatches, RowMatches
    from rulekb.queries.proposals import Proposal, Proposals
    from rulekb.regions.components import Region

_MAX_ROWS_SHOWN = 10
_MAX_REGIONS_SHOWN = 20


def render_areas(rulebase: RuleBase, areas: Sequence[Area]) -> RenderableType:
    """Render `areas` summed over images and pages, in physical units if all have the same."""
    units = {area.unit for area in areas}
    unit = units.pop() if len(units) == 1 else ""
    pixel_counts, dissolved_counts = Counter[tuple[str, str]](), Counter[str]()
    sizes: dict[tuple[str, str], float] = defaultdict(float)
    for area in areas:
        pixel_counts[area.kind, area.name] += area.pixels
        sizes[area.kind, area.name] += area.extent if unit else area.pixels
        dissolved_counts[area.name] += area.dissolved
    total_size = sum(sizes.values())
    mapped_size = sum(size for (kind, _), size in sizes.items() if kind != "no data")
    has_nodata = 0 < mapped_size < total_size
    titles = ["Pixels", unit and f"Area ({unit})", "Share", "Of mapped" if has_nodata else ""]
    table = create_table(
        left_column("Class"), *map(right_column, filter(None, titles)), left_column()
    )
    for (kind, name), pixel_count in pixel_counts.items():
        is_class, size = kind == "class", sizes[kind, name]
        fraction = size / (total_size or 1)
        cells = [
            f"{pixel_count:,}",
            *([_format_size(size)] if unit else []),
            format_percent(fraction),
        ]
        if has_nodata:
            cells.append("" if kind == "no data" else format_percent(size / mapped_size))
        if is_class or pixel_count:
            label = (
                render_class_label(rulebase, name)
                if is_class
                else render_text(f"  {name}", "italic")
            )
            table.add_row(label, *cells, render_bar(fraction))
    if not rulebase.regions:
        return table
    by_class = ", ".join(f"{count:,} {name}" for name, count in dissolved_counts.items() if count)
    total = pluralize(dissolved_counts.total(), "region")
    return Group(table, render_text(f"Dissolved {total}{by_class and f': {by_class}'}."))


def render_predictions(predictions: Predictions) -> RenderableType:
    """Render the first rows of `predictions`, with their reasons if they have any."""
    frame = predictions.to_frame().head(_MAX_ROWS_SHOWN)
    table = create_table(
        right_column("Row"),
        left_column("Predicted"),
        right_column("Confidence"),
        *(left_column(f"Reason {rank}") for rank in range(1, frame.width - 1)),
        rows=(
            (
                str(row_number),
                render_text(label),
                f"{confidence:.3f}",
                *(render_text(reason or "") for reason in reasons),
            )
            for row_number, (label, confidence, *reasons) in enumerate(frame.rows(), 1)
        ),
    )
    return Group(
        table,
        *render_omitted_count(len(predictions) - _MAX_ROWS_SHOWN, "more row"),
        *(render_text(note, "dim") for note in predictions.notes),
    )


def render_class_counts(class_counts: ClassCounts) -> RenderableType:
    """Render the number and fraction of a table's rows that each class got."""
    from rulekb.prediction.rows import choose_unknown_label

    counts = dict(class_counts.counts)
    if class_counts.unknown:
        counts[choose_unknown_label(list(counts))] = class_counts.unknown
    table = create_table(
        left_column("Class"), right_column("Rows"), right_column("Share"), left_column()
    )
    for name, count in counts.items():
        fraction = count / max(class_counts.rows, 1)
        table.add_row(
            render_text(name), f"{count:,}", format_percent(fraction), render_bar(fraction)
        )
    return table


def render_proposals(proposals: Proposals) -> RenderableType:
    """Render the numbered edits, each above its effect on the data."""
    grid = Table.grid(padding=(0, 1))
    for rank, edit in enumerate(proposals.edits, 1):
        grid.add_row(f"{rank}.", render_text(edit.text))
        grid.add_row("", render_text(format_proposal_effect(proposals, edit), "dim"))
    title = render_text(format_proposals_title(proposals), "bold")
    return Group(title, grid, *map(render_text, proposals.notes))


def format_proposals_title(proposals: Proposals) -> str:
    """Return the heading for the edits, or the reason why there are none."""
    if proposals.label == proposals.expected_class:
        return f"That is {proposals.expected_class} already."
    if not proposals.edits:
        return f"No small edit was found that makes it {proposals.expected_class}."
    return f"Edits that make it {proposals.expected_class}"


def format_proposal_effect(proposals: Proposals, edit: Proposal) -> str:
    """Return how many labels `edit`, one of `proposals`, changes, and which tests it fails."""
    failures = f"; fails the test {join_names(edit.fails)}" if edit.fails else ""
    if edit.mends is None:
        samples = pluralize(proposals.sample_count, proposals.unit)
        return f"changes {edit.changes:,} of {samples}{failures}"
    samples = pluralize(proposals.sample_count, f"labelled {proposals.unit}")
    return f"mends {edit.mends:,} and breaks {edit.breaks:,} of {samples}{failures}"


def render_regions(
    rulebase: RuleBase,
    regions: Sequence[Region],
    fired: Sequence[float] = (),
    with_images: bool = False,
) -> Table:
    """Render `regions`. `fired` adds a column: the fraction of each on which a rule fires."""
    # Physical sizes are shown only if all have one unit, and all are areas or all are volumes.
    size_types = {(region.unit, "volume" in region.measurements) for region in regions}
    area_unit, is_volume = size_types.pop() if len(size_types) == 1 else ("", False)
    length_unit = area_unit.removesuffix("²")
    has_pages = any("page" in region.measurements for region in regions)
    size_title = f"Volume ({length_unit}³)" if is_volume else f"Area ({area_unit})"
    titles = [
        "Voxels" if is_volume else "Pixels",
        *([size_title, f"Across ({length_unit})"] if area_unit else []),
        *(["Page"] if has_pages else []),
        "At X,Y",
        *(["Fires on"] if fired else []),
        "Confidence",
    ]
    table = create_table(
        *([left_column("Image")] if with_images else []),
        right_column("Region"),
        left_column("Class"),
        *map(right_column, titles),
        left_column("Strongest rules"),
    )
    for index, region in enumerate(regions):
        size = float(region.measurements.get("volume") or region.area or 0)
        diameter = float(region.measurements.get("diameter") or math.sqrt(4 * size / math.pi))
        table.add_row(
            *([render_text(region.image)] if with_images else []),
            str(region.number),
            render_class_label(rulebase, region.class_name),
            f"{region.pixels:,}",
            *([_format_size(size), _format_size(diameter)] if area_unit else []),
            *([str(region.measurements.get("page", ""))] if has_pages else []),
            "{},{}".format(*region.point),
            *([format_percent(fired[index])] if fired else []),
            "" if region.confidence is None else format_percent(region.confidence),
            render_text(", ".join(region.rules)),
        )
    return table


def render_row_matches(matches: RowMatches) -> RenderableType:
    """Render the rule, the number of rows that it matches, and a preview of them."""
    from rulekb.io.tables.cells import format_cell

    attributes = {attribute.name: attribute for attribute in matches.attributes}
    conditions = " ".join(format_condition(c, attributes) for c in matches.rule.selectors)
    verb = "decided the label of" if matches.decided else "fired on"
    title = f"{matches.rule.name} {verb} {matches.total:,} of {pluralize(matches.searched, 'row')}"
    percentage = f" ({format_percent(matches.total / matches.searched)})" if matches else ""
    header = render_text(title + percentage, "bold"), render_text(conditions, "cyan")
    if not matches:
        return Group(*header)
    table = create_table(
        right_column("Row"),
        *map(left_column, attributes),
        left_column("Predicted"),
        right_column("Confidence"),
        left_column("Without the rule"),
        rows=(
            (
                str(row_number),
                *(render_text(format_cell(cell) or "") for cell in cells),
                render_text(label),
                f"{confidence:.3f}",
                render_text(label_without_rule, "dim" if label_without_rule == label else "bold"),
            )
            for row_number, label, confidence, label_without_rule, *cells in matches.preview.rows()
        ),
    )
    hint = format_hint("-o FILE.csv writes all", "output= writes all")
    footer = render_omitted_count(matches.total - len(matches.preview), "more row", hint)
    return Group(*header, "", table, *footer)


def render_region_matches(rulebase: RuleBase, matches: RegionMatches) -> RenderableType:
    """Render the number of regions that a rule matches, and the largest of them."""
    verb = "decided the label of" if matches.decided else "fired in"
    searched = pluralize(matches.searched, "region")
    title = render_text(f"{matches.rule} {verb} {matches.total:,} of {searched}", "bold")
    if not matches:
        return title
    by_size = sorted(matches, key=lambda match: -match[0].pixels)
    regions, fractions = zip(*by_size[:_MAX_REGIONS_SHOWN], strict=True)
    omitted_count = matches.total - len(regions)
    footer = render_omitted_count(omitted_count, "smaller region", " (-o FILE writes all)")
    table = render_regions(rulebase, regions, fractions, with_images=matches.image_count > 1)
    return Group(title, "", table, *footer)


def _format_size(size: float) -> str:
    return f"{size:,.0f}" if size >= 1000 else format_significant(size)
