"""Render the layout of an explanation with Rich."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rulekb.display import format_hint
from rulekb.features.catalogue import describe_feature
from rulekb.model import RuleBase
from rulekb.model.explanation import Explanation
from rulekb.names import pluralize
from rulekb.views.conditions import ConditionResult
from rulekb.views.layout import Layout, Section, build_layout
from rulekb.views.paragraphs import Paragraph, TruncatedParagraphs
from rulekb.views.phrases import format_location_prefix, format_reason_share
from rulekb.views.style import (
    create_table,
    left_column,
    render_attribute_label,
    render_bar,
    render_class_label,
    render_heading,
    render_text,
    right_column,
)
from rulekb.views.summary import MAX_REASONS_SHOWN, Reason, Summary, build_summary

_MAX_SUMMARY_LINES = 15
_MAX_RULES_PER_LEVEL = 5
_SYMBOL_STYLES = {"✓": "green", "~": "yellow", "?": "yellow", "✗": "red"}


def render_explanation(
    explanation: Explanation, rulebase: RuleBase, full: bool = False, footnotes: Sequence[str] = ()
) -> Group:
    """Render the sentence, the strongest reasons and `footnotes` in at most 15 lines.

    The why-not section follows, if there is one. `full` lifts the limit, and adds the class
    scores, all other sections and the descriptions of the attributes.
    """
    layout = build_layout(explanation, rulebase, None if full else _MAX_RULES_PER_LEVEL)
    paragraphs = [
        *_iter_summary_paragraphs(explanation, rulebase, layout.summary, full),
        *(Paragraph([render_text(footnote)]) for footnote in footnotes),
    ]
    blocks: list[RenderableType] = [
        TruncatedParagraphs(paragraphs, None if full else _MAX_SUMMARY_LINES)
    ]
    if full and layout.class_scores:
        blocks += ["", _render_class_scores(layout, rulebase)]
    for section in layout.sections:
        if full or section.kind == "why not":
            blocks += _render_section(section, layout.additive)
    return Group(*blocks, *(_render_glossary(layout, rulebase) if full else ()))


def render_verdict(explanation: Explanation, rulebase: RuleBase) -> Text:
    """Render the location, label, runner-up and notes. A cause is given only for unknown."""
    summary = build_summary(explanation, rulebase)
    if explanation.label is not None:
        summary = summary._replace(cause="")
    sentence = _render_sentence(explanation, rulebase, summary)
    return Text("\n").join([sentence, *map(render_text, summary.verdict.notes)])


def render_conditions(conditions: Iterable[ConditionResult], note: str = "") -> Text:
    """Render lines such as `✓ [income >= 40000] is 52000`, and then `note`."""
    notes = [render_text(note, "dim")] if note else []
    return Text("\n").join([*map(_render_condition, conditions), *notes])


def _render_condition(condition: ConditionResult) -> Text:
    return Text.assemble(
        (f"{condition.symbol} ", _SYMBOL_STYLES[condition.symbol]),
        render_text(condition.selector, "cyan"),
        render_text(f" {condition.description}"),
    )


def _render_sentence(explanation: Explanation, rulebase: RuleBase, summary: Summary) -> Text:
    label, margin, _ = summary.verdict
    return Text.assemble(
        render_text(format_location_prefix(explanation)),
        ("unknown", "bold italic")
        if label is None
        else render_class_label(rulebase, label, "bold"),
        render_text(margin + summary.cause),
    )


def _iter_summary_paragraphs(
    explanation: Explanation, rulebase: RuleBase, summary: Summary, full: bool
) -> Iterator[Paragraph]:
    yield Paragraph([_render_sentence(explanation, rulebase, summary)], extra_lines=2)
    yield Paragraph([*map(render_text, summary.verdict.notes)])
    yield Paragraph([Text()] if summary.reasons else [])
    for reason in summary.reasons[:MAX_REASONS_SHOWN]:
        margin = format_reason_share(reason.share) or "·"
        yield Paragraph([_render_reason(reason)], margin, extra_lines=1)
        details = (render_text(detail, "dim") for detail in reason.details)
        yield Paragraph([*map(_render_condition, reason.conditions), *details], margin="")
    if omitted := summary.reasons[MAX_REASONS_SHOWN:]:
        share = None if omitted[0].share is None else sum(reason.share or 0 for reason in omitted)
        hint = "" if full else format_hint("--all shows the exact sum", ".reasons lists them")
        text = render_text(pluralize(len(omitted), "more reason") + hint, "dim")
        yield Paragraph([text], format_reason_share(share))
    if summary.opposing_reason:
        prefix = render_text(f"Against, for {explanation.runner_up}: ")
        yield Paragraph([prefix + _render_reason(summary.opposing_reason)])


def _render_reason(reason: Reason) -> Text:
    rule = render_text(reason.rule and f" ({reason.rule})", "dim")
    return Text.assemble(render_text(reason.text), rule)


def _render_class_scores(layout: Layout, rulebase: RuleBase) -> Table:
    return create_table(
        left_column("Class"),
        *map(right_column, ["Score", "Probability"] if layout.additive else ["Score"]),
        left_column(),
        rows=(
            (
                render_class_label(rulebase, name),
                *([score, probability] if layout.additive else [score]),
                render_bar(bar_fraction),
            )
            for name, score, probability, bar_fraction in layout.class_scores
        ),
    )


def _render_section(section: Section, additive: bool) -> Iterator[RenderableType]:
    yield render_heading(section.title)
    if section.note:
        yield render_text(section.note)
    if not section.columns and section.kind != "chain":
        yield from (render_conditions(line.conditions, line.source) for line in section.lines)
        return
    lists_covers = not additive and section.kind != "chain"
    titles = ["Class", "Rule", "Conditions"] if lists_covers else ["Source", "Conditions"]
    table = create_table(*map(left_column, titles), *map(right_column, section.columns))
    for line in section.lines:
        source, note = line.source, line.note
        if line.kind == "more":
            source, note = "…", source + format_hint("--all lists them", ".to_dict() lists them")
        table.add_row(
            *([render_text(line.cover_class or "")] if lists_covers else []),
            render_text(source),
            render_conditions(line.conditions, note),
            *(amount.text for amount in line.amounts),
        )
    if section.totals:
        table.add_row("Score", "", *section.totals, style="bold")
    yield table


def _render_glossary(layout: Layout, rulebase: RuleBase) -> Iterator[RenderableType]:
    """Yield the description of each image attribute that the sections mention."""
    recipes = {a.name: a.recipe for a in rulebase.attributes if a.recipe}
    names = dict.fromkeys(
        condition.attribute
        for section in layout.sections
        for line in section.lines
        for condition in line.conditions
        if condition.attribute in recipes
    )
    if names:
        yield render_heading("What these attributes measure")
    yield from (render_attribute_label(name, describe_feature(recipes[name])) for name in names)
