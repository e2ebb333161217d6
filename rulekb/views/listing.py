"""Display a rule base: its rules in the rule language, and the overview that `info` prints."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from rulekb.engine.descriptions import describe_rule
from rulekb.features.catalogue import describe_feature
from rulekb.io.images.units import format_pixel_size
from rulekb.language import format_attribute, format_recipe, format_rule, highlight_tokens
from rulekb.language.literals import format_name
from rulekb.language.printer import get_testable_attributes
from rulekb.model import Attribute, Rule, RuleBase
from rulekb.model.comments import NO_COMMENTS
from rulekb.model.dependencies import resolve_dependencies
from rulekb.model.rulebase import PIXEL_UNIT
from rulekb.names import join_names, pluralize
from rulekb.views.phrases import format_rulebase_size
from rulekb.views.style import (
    create_table,
    left_column,
    render_attribute_label,
    render_class_label,
    render_text,
    right_column,
)

_MAX_RULES_SHOWN = 30
_MAX_ATTRIBUTES_SHOWN = 10
_LINE_WIDTH = 100
_TOKEN_STYLES = {
    "keyword": "magenta",
    "comment": "dim",
    "number": "blue",
    "attribute": "cyan",
    "class": "bold",
    "rule": "bold",
    "value": "green",
    "property": "dim",
}


def format_listing(rulebase: RuleBase, rules: Sequence[Rule]) -> str:
    """Format `rules`, a subset of `rulebase`, with the derived attributes that they depend on.

    Stale statistics are omitted. The text ends with a description of each tested image attribute.
    """
    return "\n\n".join(_iter_listing_blocks(rulebase, rules))


def format_rule_for_display(rule: Rule, attributes: Mapping[str, Attribute]) -> str:
    """Format `rule` without its checksum, and without its statistics if they are stale."""
    return format_rule(
        replace(rule, stats=() if rule.stale else rule.stats, stamp=None), attributes
    )


def highlight_source(source: str) -> Text:
    """Return the rule text `source` with syntax highlighting."""
    text = render_text(source)
    for start, end, role in highlight_tokens(text.plain):
        if role in _TOKEN_STYLES:
            text.stylize(_TOKEN_STYLES[role], start, end)
    return text


def render_listing(rulebase: RuleBase) -> Group:
    """Render the title and size of `rulebase`, and its first rules."""
    rules = rulebase.all_rules[:_MAX_RULES_SHOWN]
    blocks = [
        render_text(f"{rulebase.title or 'Rules'}: {format_rulebase_size(rulebase)}\n", "bold"),
        highlight_source(format_listing(rulebase, rules)),
    ]
    if omitted_count := len(rulebase.all_rules) - len(rules):
        footer = f"\n{pluralize(omitted_count, 'more rule')}: print(kb.text) has them all."
        blocks.append(render_text(footer, "dim"))
    return Group(*blocks)


def render_overview(rulebase: RuleBase, info: Mapping[str, Any]) -> Group:
    """Render `info`, which is what `KnowledgeBase.info` returns for `rulebase`."""
    properties = Table.grid(left_column(), left_column(), padding=(0, 2))
    for name, value in _iter_properties(rulebase, info):
        properties.add_row(render_text(name, "dim"), render_text(value))
    keys = ["number", "rules", "conditions"] if rulebase.image else ["rules", "conditions"]
    classes = create_table(
        left_column("Class"),
        *(right_column(key.capitalize()) for key in keys),
        rows=(
            (render_class_label(rulebase, name), *(f"{counts[key]:,}" for key in keys))
            for name, counts in info["per_class"].items()
        ),
    )
    attributes = ("", _render_attribute_usage(info["attributes"])) if info["attributes"] else ()
    return Group(
        render_text(rulebase.title or "Rules", "bold"), properties, "", classes, *attributes
    )


def _format_compact_rule(rule: Rule, attributes: Mapping[str, Attribute], describe: bool) -> str:
    """Format `rule` with its statistics as a comment, on two lines if it fits.

    With `describe`, the comment starts with the conditions in words.
    """
    if rule.stale:
        text = format_rule_for_display(rule, attributes)
        return f"{text}\n  # edited since it was measured; refit it"
    comment = ", ".join(
        f"{name} {100 * value:g}%"
        for name, value in rule.stats
        if name in ("coverage", "precision")
    )
    if not comment or rule.because or rule.remarks != NO_COMMENTS:
        return format_rule_for_display(rule, attributes)
    header, *body = format_rule_for_display(replace(rule, stats=()), attributes).split("\n")
    single_line = "  " + " ".join(line.strip() for line in body)
    if len(body) <= 2 and len(single_line) <= _LINE_WIDTH:
        body = [single_line]
    if describe:
        comment = f"{' '.join(describe_rule(rule, attributes).split())} ({comment})"
    return "\n".join([f"{header}  # {comment}", *body])


def _iter_listing_blocks(rulebase: RuleBase, rules: Sequence[Rule]) -> Iterator[str]:
    """Yield the blocks of the listing, which blank lines separate."""
    attributes, names = rulebase.attributes_by_name, {rule.name for rule in rules}
    tested = {s.attribute for rule in rules if not rule.regional for s in rule.leaf_selectors}
    if derived := [a for a in resolve_dependencies(rulebase, tested) if a.is_derived]:
        yield "\n".join(map(format_attribute, derived))
    for number, level in enumerate(rulebase.levels, 1):
        level_rules = [rule for rule in level.rules if rule.name in names]
        if level_rules and len(rulebase.levels) > 1:
            yield f"level {number}"
        # Consecutive learned rules for one class form one block.
        for is_learned, run in groupby(level_rules, lambda rule: rule.stats and rule.subject):
            texts = (_format_compact_rule(rule, attributes, bool(rulebase.image)) for rule in run)
            yield from ["\n".join(texts)] if is_learned else texts
    if rulebase.otherwise is not None and len(rules) == len(rulebase.rules):
        yield f"otherwise {format_name(rulebase.otherwise)}"
    if stage := rulebase.regions:
        declarations = [
            *([] if stage.unit == PIXEL_UNIT else [f"region lengths in {stage.unit}"]),
            *(f"region step {format_recipe(step)}" for step in stage.steps),
            *(f"region {format_attribute(attribute)}" for attribute in stage.attributes),
        ]
        if declarations and len(rules) == len(rulebase.all_rules):
            yield "\n".join(declarations)
        region_attributes = get_testable_attributes(rulebase, regional=True)
        yield from (
            _format_compact_rule(rule, region_attributes, describe=False)
            for rule in stage.rules
            if rule.name in names
        )
    tested = {selector.attribute for rule in rules for selector in rule.leaf_selectors}
    if descriptions := [
        f"{attribute.name}: {describe_feature(attribute.recipe)}"
        for attribute in rulebase.attributes
        if attribute.recipe and attribute.name in tested
    ]:
        yield "\n".join(
            textwrap.fill(text, _LINE_WIDTH, initial_indent="# ", subsequent_indent="#   ")
            for text in descriptions
        )


def _iter_properties(rulebase: RuleBase, info: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the name and the value of each line at the top of the overview."""
    unknown_causes = list(info["unknown"])
    if info["match"] == "strict":
        unknown_causes += ["no cover matches"] if rulebase.otherwise is None else []
        unknown_causes.append("covers conflict")
    if spec := rulebase.image:
        value_range = f"{spec.low:g} to {spec.high:g}"
        pixel_size = f"; pixels of {format_pixel_size(spec.pixel_size)}" if spec.pixel_size else ""
        grid = f"; rules match every {spec.grid} px" if spec.grid > 1 else ""
        yield "For", f"images ({join_names(spec.bands)}; {value_range}{pixel_size}){grid}"
    else:
        yield "For", "the rows of a table"
        unknown_causes.append("needed values are missing")
    yield "Size", format_rulebase_size(rulebase)
    if flags := [f"{info[flag]:,} {flag}" for flag in ("locked", "disabled") if info[flag]]:
        yield "Marked", join_names(flags)
    if info["stale"]:
        yield (
            "Stale",
            f"the statistics of {pluralize(info['stale'], 'edited rule')}; refit renews them",
        )
    yield "Matching", info["match"]
    if info["steps"]:
        yield "Spatial steps", ", ".join(info["steps"])
    if rulebase.regions:
        yield (
            "Regions",
            join_names([*info["region_steps"], pluralize(info["region_rules"], "rule")]),
        )
    yield "Unknown", f"if {' or '.join(unknown_causes)}" if unknown_causes else "never"
    if info["revisions"]:
        yield "Revisions", f"{info['revisions']:,}"
    if info["data"] and info["data"]["path"]:
        yield "Fitted to", info["data"]["path"]


def _render_attribute_usage(attributes: Sequence[Mapping[str, Any]]) -> Table:
    """Render the attributes that the most rules test."""
    table = create_table(right_column("Rules"), left_column("Attribute"))
    for entry in sorted(attributes, key=lambda entry: -entry["rules"])[:_MAX_ATTRIBUTES_SHOWN]:
        table.add_row(
            f"{entry['rules']:,}", render_attribute_label(entry["name"], entry["meaning"])
        )
    if len(attributes) > _MAX_ATTRIBUTES_SHOWN:
        table.add_row("", render_text(f"{len(attributes) - _MAX_ATTRIBUTES_SHOWN:,} more", "dim"))
    return table
