"""Rendering of an explanation's layout as list entries."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rich.text import Text

from rulekb.escaping import escape_control_characters
from rulekb.language import format_selector
from rulekb.model import Rule, Selector
from rulekb.tui.text import (
    fit_text,
    get_colours_by_name,
    highlight_rule_text,
    justify_pair,
    render_inline,
    render_meter,
    render_swatch,
    wrap_text,
    wrap_with_prefix,
)
from rulekb.tui.theme import Palette
from rulekb.tui.widgets.entry_list import Entry, create_entry
from rulekb.views.conditions import ConditionResult
from rulekb.views.layout import Amount, Line, Section
from rulekb.views.phrases import format_reason_share
from rulekb.views.style import render_text
from rulekb.views.summary import MAX_REASONS_SHOWN, Reason
from rulekb.workspace.editor import RuleEditor
from rulekb.workspace.inspector import Inspection

_AMOUNT_WIDTH = 7
_MAX_REASON_LENGTH = 140  # With this many cells, the verdict and three reasons fit in 80 by 24.


class RuleKey(NamedTuple):
    """The key of a rule's entry. A rule can be listed once in each `role`."""

    role: Literal["reason", "fired", "missed"]
    rule_name: str


class ExplanationRenderer:
    """Renders `inspection` in `width` cells, and inverts the number that `editor` has selected.

    An entry's key is a `RuleKey`, or the number of the level that it links to.
    """

    def __init__(
        self, inspection: Inspection, editor: RuleEditor, palette: Palette, width: int
    ) -> None:
        self._layout, self._palette, self._width = inspection.layout, palette, width
        self._colours = get_colours_by_name(inspection.rulebase.classes)
        self._attributes = inspection.rulebase.attributes_by_name
        self._column_width = max(_AMOUNT_WIDTH + 5, width * 3 // 10)
        self._selected_rule_name, self._selected_source = editor.selection.rule_name, ""
        self._selected_number = 0
        parameter, selector = editor.parameter, editor.selector
        if selector and parameter and parameter.selector_index is not None:
            self._selected_source = self._format_selector(selector)
            self._selected_number = parameter.number_index

    def render_level(self, level_number: int, is_why_not_query: bool) -> Iterator[Entry]:
        """Yield the entries of one level, numbered from 1.

        The "why not" section comes first if `is_why_not_query`, and otherwise last.
        """
        layout = self._layout
        is_last_level = all(section.level <= level_number for section in layout.sections)
        reasons = layout.summary.reasons[:MAX_REASONS_SHOWN] if is_last_level else ()
        yield create_entry(*self._render_verdict())
        for reason in reasons:
            key = RuleKey("reason", reason.rule) if reason.rule else None
            yield create_entry(*self._render_reason(reason), key=key)
        # The details of a reason with conditions are the derivations of its attributes.
        for derivation in (text for r in reasons if r.conditions for text in r.details):
            yield create_entry(*self._wrap_note(derivation, indent=2))
        yield create_entry(*self._render_class_scores())
        sections = [section for section in layout.sections if section.level in (0, level_number)]
        if is_why_not_query:
            sections.sort(key=lambda section: section.kind != "why not")
        for section in sections:
            # With covers, the level's section already lists the nearest cover of the runner-up.
            if is_why_not_query or layout.additive or section.kind != "why not":
                yield from self._render_section(section)

    def render_removed_rule(self, rule: Rule) -> Entry:
        """Return an entry for a rule that an edit removed, so that the cursor can stay on it."""
        note = " is off" if rule.disabled else " no longer counts here"
        lines = [render_inline(rule.name, "bold") + Text(note, self._palette.muted)]
        for selector in rule.leaf_selectors:
            text = self._highlight_selector(self._format_selector(selector), rule.name)
            lines += wrap_text(text, self._width, 2)
        return create_entry(*lines, key=RuleKey("fired", rule.name))

    def _wrap_note(self, note: str, indent: int = 0) -> list[Text]:
        if not note:
            return []
        return wrap_text(render_text(note, self._palette.muted), self._width, indent)

    def _render_verdict(self) -> Iterator[Text]:
        """Yield the label. Its cause is omitted if the reasons follow."""
        (label, margin, notes), cause, reasons, _ = self._layout.summary
        if label is None:
            sentence = Text.assemble(("? unknown", "bold italic"), render_text(cause))
        else:
            ending = render_text(margin + (", because:" if reasons else cause))
            sentence = Text.assemble(render_swatch(label, self._colours[label], "bold"), ending)
        for text in (sentence, *map(render_text, notes)):
            yield from wrap_text(text, self._width)

    def _render_reason(self, reason: Reason) -> Iterator[Text]:
        """Yield a reason and, if its rule is selected, the selected condition."""
        percentage = f"{format_reason_share(reason.share) or '·':>4} "
        rule_name = render_inline(reason.rule and f" ({reason.rule})", self._palette.muted)
        prefix = Text.assemble((percentage, self._palette.number))
        lines = wrap_with_prefix(prefix, render_inline(reason.text) + rule_name, self._width)
        max_lines = math.ceil(_MAX_REASON_LENGTH / self._width)
        if len(lines) > max_lines:
            lines[max_lines - 1 :] = [fit_text(lines[max_lines - 1] + " …", self._width)]
        yield from lines
        for condition in reason.conditions:
            if self._is_selected(condition.selector, reason.rule):
                yield from self._render_condition(condition, reason.rule)

    def _render_class_scores(self) -> Iterator[Text]:
        label = self._layout.summary.verdict.label
        yield Text()
        for name, score, probability, fraction in self._layout.class_scores:
            colour = self._colours[name]
            title = render_swatch(name, colour, "bold" if name == label else "")
            bar = render_meter(fraction, 2 * self._column_width - _AMOUNT_WIDTH - 2, colour)
            value = f" {probability or score:>{_AMOUNT_WIDTH}}"
            yield justify_pair(title, Text.assemble(" ", bar, value), self._width)

    def _render_section(self, section: Section) -> Iterator[Entry]:
        palette, width, headers = self._palette, self._width, Text()
        for name in section.columns if section.kind == "level" else ():
            header = (
                render_swatch(name, self._colours[name])
                if self._layout.additive
                else render_inline(name, palette.muted)
            )
            headers += fit_text(Text(" ") + header, self._column_width)
        title = justify_pair(render_inline(section.title, "bold"), headers, width)
        yield create_entry(Text(), title, *self._wrap_note(section.note))
        next_level = section.level + 1
        if section.level and any(s.level == next_level for s in self._layout.sections):
            link = Text(f"▴ back up to level {next_level}", palette.keyword)
            yield create_entry(link, key=next_level)
        if section.totals:
            totals = "".join(
                t.rjust(_AMOUNT_WIDTH).ljust(self._column_width) for t in section.totals
            )
            yield create_entry(
                justify_pair(Text("score", palette.muted), Text(totals, "bold"), width)
            )
        for line in section.lines:
            rule_key = RuleKey("missed" if section.kind == "why not" else "fired", line.source)
            key = rule_key if line.kind == "rule" else line.level or None
            yield create_entry(*self._render_term(line), key=key)

    def _render_term(self, line: Line) -> Iterator[Text]:
        """Yield one term of a score: its source, its amounts as bars, and its conditions."""
        if line.kind == "level":
            name = render_inline(f"▾ {line.source}", self._palette.keyword)
        elif line.cover_class is not None:
            name = render_swatch(line.source, self._colours[line.cover_class], "bold")
        else:
            name = render_inline(line.source, "bold" if line.kind == "rule" else "")
        bars = Text().join(map(self._render_amount, line.amounts))
        if name.cell_len + bars.cell_len > self._width:
            yield name
            name = Text()
        if name or bars:
            yield justify_pair(name, bars, self._width)
        yield from self._wrap_note(line.note, indent=2)
        for condition in line.conditions:
            yield from self._render_condition(condition, line.source)

    def _render_amount(self, amount: Amount) -> Text:
        """Return a number and a bar, which is hatched if negative and has an arrow if clipped."""
        if not amount.text:
            return Text("·".rjust(_AMOUNT_WIDTH).ljust(self._column_width), self._palette.faint)
        bar_width, colour = self._column_width - _AMOUNT_WIDTH - 1, self._colours[amount.class_name]
        bar = render_meter(amount.bar_fraction, bar_width, colour)
        if amount.bar_fraction < 0:
            length = min(bar_width, max(1, round(-amount.bar_fraction * bar_width)))
            bar = fit_text(Text.assemble(("░" * length, colour)), bar_width)
        if abs(amount.bar_fraction) > 1:
            bar = Text.assemble(bar[:-1], ("▸", colour))
        return Text.assemble(f"{amount.text:>{_AMOUNT_WIDTH}} ", bar)

    def _render_condition(self, condition: ConditionResult, rule_name: str) -> list[Text]:
        palette, width = self._palette, self._width
        symbol = f"{condition.symbol} ", palette.success if condition.holds else palette.error
        description = render_inline(condition.description, "" if condition.holds else palette.error)
        selector = self._highlight_selector(condition.selector, rule_name)
        lines = wrap_with_prefix(Text.assemble(symbol), selector, width)
        lines[-1].rstrip()
        if lines[-1].cell_len + description.cell_len < width:
            return [*lines[:-1], Text.assemble(lines[-1], " ", description)]
        return lines + wrap_text(description, width, 3)

    def _format_selector(self, selector: Selector) -> str:
        """Return the text of `selector`, or "" if its attribute is newer than the explanation."""
        attribute = self._attributes.get(selector.attribute)
        return format_selector(selector, attribute) if attribute else ""

    def _is_selected(self, source: str, rule_name: str) -> bool:
        return (rule_name, source) == (self._selected_rule_name, self._selected_source)

    def _highlight_selector(self, source: str, rule_name: str) -> Text:
        selected_number = self._selected_number if self._is_selected(source, rule_name) else None
        return highlight_rule_text(
            escape_control_characters(source), self._palette, selected_number
        )
