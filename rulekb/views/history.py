"""Render revisions, differences between rule bases, and the statistics of rules on data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rulekb.names import pluralize
from rulekb.views.phrases import format_percent
from rulekb.views.style import (
    create_table,
    left_column,
    render_heading,
    render_omitted_count,
    render_text,
    right_column,
)

if TYPE_CHECKING:
    from rulekb.evaluation.comparison import EditEffect
    from rulekb.evaluation.rule_statistics import RuleStatistics
    from rulekb.language.changes import Change
    from rulekb.store import Revision

_CHANGE_STYLES = {"added": "green", "removed": "red", "changed": "yellow"}
_MAX_TRANSITIONS_SHOWN = 20


def render_log(revisions: Sequence[Revision]) -> Table:
    """Render `revisions`, which are oldest first, in reverse order and in local time."""
    return create_table(
        right_column("Revision"),
        left_column("Saved"),
        right_column("Rules"),
        right_column("Conditions"),
        left_column("Why"),
        rows=(
            (
                str(revision.number),
                render_text(f"{revision.created.astimezone():%Y-%m-%d %H:%M}")
                + render_text(f"\nby {revision.author}" if revision.author else "", "dim"),
                f"{revision.rules:,}",
                f"{revision.conditions:,}",
                render_text(revision.message)
                + render_text(f"\n{revision.source.path}" if revision.source else "", "dim"),
            )
            for revision in reversed(revisions)
        ),
    )


def render_difference(
    old: str, new: str, changes: Sequence[Change], effect: EditEffect | None
) -> Iterator[RenderableType]:
    """Render the `changes` from the version named `old` to `new`, and their `effect`."""
    if old == new:
        yield render_text(f"Nothing to compare {new} with.")
        return
    count = pluralize(len(changes), "change") if changes else "no changes"
    yield render_text(f"From {old} to {new}: {count}", "bold")
    lines = []
    for change in changes:
        verb = Text(f"{change.verb} ", _CHANGE_STYLES[change.verb])
        lines.append(verb + render_text(change.subject, "bold"))
        lines += [render_text(f"    {detail}") for detail in change.details]
    if lines:
        yield Text("\n").join(lines)
    if effect:
        yield from _render_effect(effect)


def render_rule_statistics(statistics: RuleStatistics) -> Table:
    """Render how often each rule fires on the data, and its precision if there are true classes."""
    return create_table(
        left_column("Rule"),
        left_column("Class"),
        right_column(f"Of {pluralize(statistics.sample_count, statistics.unit)}"),
        right_column("Coverage"),
        right_column("Precision"),
        rows=(
            (
                render_text(entry.rule.name),
                render_text(entry.rule.subject),
                f"{entry.fire_count:,}",
                format_percent(entry.coverage),
                "" if entry.precision is None else format_percent(entry.precision),
            )
            for entry in statistics.rules
        ),
    )


def _render_effect(effect: EditEffect) -> Iterator[RenderableType]:
    percentage = format_percent(effect.changed / max(1, effect.cases))
    samples = pluralize(effect.cases, effect.unit)
    yield render_heading(f"Labels changed: {effect.changed:,} of {samples} ({percentage})")
    if effect.moves:
        count_column = right_column(f"{effect.unit.capitalize()}s")
        table = create_table(left_column("From"), left_column("To"), count_column)
        for labels, count in list(effect.moves.items())[:_MAX_TRANSITIONS_SHOWN]:
            cells = (
                render_text("no class", "italic") if label is None else render_text(label)
                for label in labels
            )
            table.add_row(*cells, f"{count:,}")
        yield table
    yield from render_omitted_count(len(effect.moves) - _MAX_TRANSITIONS_SHOWN, "rarer pair")
    if effect.accuracy:
        old, new = effect.accuracy
        yield render_heading(
            f"Accuracy: {format_percent(old)} -> {format_percent(new)} "
            f"({100 * (new - old):+.2f} points)"
        )
