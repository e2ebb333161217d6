"""The list of rules. Each entry shows a rule's name and statistics, and then its conditions."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual import events

from rulekb.language.literals import format_weight
from rulekb.model import Match, Rule
from rulekb.names import pluralize
from rulekb.tui.text import (
    fit_text,
    get_colours_by_name,
    highlight_rule_text,
    justify_pair,
    render_inline,
    render_swatch,
    wrap_items,
)
from rulekb.tui.theme import get_palette
from rulekb.tui.widgets.entry_list import Entry, EntryList, create_entry
from rulekb.tui.widgets.rule_search import (
    FormattedRule,
    FormattedRuleCache,
    SortOrder,
    filter_rules,
    group_rules,
    is_rule_changed,
)
from rulekb.views.phrases import format_significant
from rulekb.workspace.rule_edits import EditableParameter, list_parameters
from rulekb.workspace.workspace import Workspace

STATISTIC_WIDTH = 6
_INDENT = 2


class RuleList(EntryList):
    """Lists the `match_count` rules that match `search_query`. The entry keys are rule names."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._draft, self._editor = workspace.draft, workspace.editor
        self._inspector = workspace.inspector
        self.search_query, self.rule_order, self.match_count = "", SortOrder.CLASS, 0
        self._rule_cache = FormattedRuleCache()
        self._saved_rules: dict[str, Rule] = {}

    @property
    def column_headers(self) -> tuple[str, ...]:
        rulebase = self._draft.rulebase
        if rulebase.match is Match.EVIDENCE:
            return "weight", "cover", "prec"
        return ("t", "u") if any(rule.stats for rule in rulebase.rules) else ()

    def build_entries(self, width: int) -> Sequence[Entry]:
        rulebase, explanation = self._draft.rulebase, self._inspector.explanation
        self._saved_rules = {r.name: r for r in (self._draft.saved_rulebase or rulebase).all_rules}
        levels = explanation.levels if explanation else ()
        fired_names = {trace.rule.name for level in levels for trace in level.rules if trace.fired}
        rules = self._rule_cache.format_rules(rulebase)
        matches = filter_rules(rules, self.search_query, self._saved_rules, fired_names)
        self.match_count, entries = len(matches), []
        if self._draft.is_blank:
            return [self.create_placeholder("No rules yet. Press 6 to train some.", width)]
        if not matches:
            hint = "No rule matches." if rulebase.rules else "No rules yet. a adds one."
            return [self.create_placeholder(hint, width)]
        for key, group in group_rules(matches, self.rule_order, rulebase):
            if key:
                entries.append(
                    Entry(None, 1, partial(self._render_heading, *key, len(group), width))
                )
            entries += [
                Entry(
                    item.rule.name,
                    self._count_lines(item, width),
                    partial(self._render_rule, item, width),
                )
                for item in group
            ]
        if (name := rulebase.otherwise) and not self.search_query:
            swatch = render_swatch(name, get_colours_by_name(rulebase.classes)[name])
            line = Text.assemble(("otherwise ", get_palette(self).keyword), swatch)
            entries.append(create_entry(line))
        return entries

    def handle_cursor_move(self) -> None:
        if self.cursor_key != self._editor.selection.rule_name:
            self._editor.select_rule(self.cursor_key if isinstance(self.cursor_key, str) else None)

    def on_focus(self) -> None:
        if self.cursor_indices:
            self.handle_cursor_move()

    def activate_entry(self) -> None:
        self.call_next(self.run_action, "screen.edit_rule")

    def handle_entry_click(self, event: events.Click) -> None:
        if (rule := self._editor.rule) and "parameter" in event.style.meta:
            clicked = EditableParameter(*event.style.meta["parameter"])
            parameters = list_parameters(rule)
            self._editor.select_rule(
                rule.name, parameters.index(clicked) if clicked in parameters else 0
            )

    def _render_heading(
        self, level_index: int, subject: str, rule_count: int, width: int
    ) -> list[Text]:
        rulebase, palette = self._draft.rulebase, get_palette(self)
        colour = get_colours_by_name(rulebase.classes).get(subject)
        title = render_swatch(subject, colour, "bold") if colour else render_inline(subject, "bold")
        level_name = f"level {level_index + 1} · " if len(rulebase.levels) > 1 else ""
        level_name = "regions · " if level_index == len(rulebase.levels) else level_name
        note = Text(f" {level_name}{pluralize(rule_count, 'rule')}", palette.muted)
        divider = Text(" " + "─" * width, palette.faint)
        divider = divider[: max(0, width - title.cell_len - note.cell_len)]
        return [justify_pair(title + divider, note, width)]

    def _count_lines(self, item: FormattedRule, width: int) -> int:
        """Return the height of `_render_rule`, which is too slow to call for every rule."""
        max_length, line_count, line_length = width - _INDENT, 1, width
        for length in map(cell_len, item.selector_texts):
            if length > max_length:
                return len(self._render_rule(item, width))
            line_length += 1 + length
            if line_length > max_length:
                line_count, line_length = line_count + 1, length
        return line_count + self._needs_conclusion_line(item.rule) + bool(item.rule.because)

    def _needs_conclusion_line(self, rule: Rule) -> bool:
        """Return False if the group's heading and the title already show the whole conclusion."""
        is_grouped = self.rule_order is SortOrder.CLASS
        return not is_grouped or len(rule.conclusions) > 1 or bool(rule.assignments)

    def _render_rule(self, item: FormattedRule, width: int) -> list[Text]:
        rule, palette, selectors = item.rule, get_palette(self), []
        parameter = (
            self._editor.parameter if rule.name == self._editor.selection.rule_name else None
        )
        for index, source in enumerate(item.selector_texts):
            selected_number = None
            if parameter and parameter.selector_index == index:
                # The numbers in a leading quantifier, such as `at least 2 of (`, are not editable.
                quantifier_numbers = re.findall(r"\d+", source.partition("[")[0])
                selected_number = len(quantifier_numbers) + parameter.number_index
            text = highlight_rule_text(source, palette, selected_number)
            underline = None if selected_number is None else True
            text.stylize(Style(underline=underline, meta={"parameter": (index, 0)}))
            selectors.append(text)
        body = wrap_items(selectors, width - _INDENT)
        if self._needs_conclusion_line(rule):
            body.append(self._render_conclusions(item, parameter))
        if rule.because:
            body.append(render_inline(f"“{rule.because}”", palette.muted))
        title = self._render_title(rule, parameter, width)
        body = [Text(" " * _INDENT) + line for line in body]
        if rule.disabled:
            title.stylize(palette.muted)
            for line in body:
                line.stylize(f"{palette.muted} strike", _INDENT)
        return [title, *body]

    def _render_title(self, rule: Rule, parameter: EditableParameter | None, width: int) -> Text:
        palette, statistics = get_palette(self), Text()
        flags = Text.assemble(
            (" ●" if is_rule_changed(rule, self._saved_rules) else "", palette.number),
            (" always" if rule.always else "", palette.keyword),
            (" lock" if rule.locked else "", palette.keyword),
            (" off" if rule.disabled else "", palette.error),
        )
        for text in self._render_statistics(rule, parameter):
            statistics += Text.assemble(" " * max(1, STATISTIC_WIDTH - text.cell_len), text)
        name = render_inline(rule.name, "bold")
        name = fit_text(name, min(name.cell_len, width - statistics.cell_len - flags.cell_len))
        return justify_pair(name + flags, statistics, width)

    def _render_statistics(self, rule: Rule, parameter: EditableParameter | None) -> Iterator[Text]:
        """Yield a text for each of `column_headers`."""
        palette, is_weighted = get_palette(self), self._draft.rulebase.match is Match.EVIDENCE
        if is_weighted:
            yield self._render_weight(rule, 0, parameter)
        for name in ("coverage", "precision") if is_weighted else self.column_headers:
            if (value := rule.get_statistic(name)) is None:
                yield Text("–", palette.faint)
            else:
                percentage = f"{value:.1%}" if value < 0.0995 else f"{value:.0%}"
                yield Text(percentage if is_weighted else format_significant(value), palette.muted)

    def _render_weight(self, rule: Rule, index: int, parameter: EditableParameter | None) -> Text:
        weight = rule.conclusions[index].weight if rule.conclusions else None
        style = Style(
            color=get_palette(self).number,
            reverse=parameter == EditableParameter(None, index) or None,
            meta={"parameter": (None, index)},
        )
        return Text.assemble(("" if weight is None else format_weight(weight), style))

    def _render_conclusions(self, item: FormattedRule, parameter: EditableParameter | None) -> Text:
        rule, colours = item.rule, get_colours_by_name(self._draft.rulebase.classes)
        conclusions = [
            Text.assemble(
                render_swatch(conclusion.class_name, colours.get(conclusion.class_name, "")),
                " ",
                self._render_weight(rule, index, parameter) if index else "",
            )
            for index, conclusion in enumerate(rule.conclusions)
        ]
        keyword = "then "
        if self.rule_order is SortOrder.CLASS and conclusions:  # The heading shows the first class.
            keyword, conclusions = "also ", conclusions[1:]
        text = Text(" ").join([*conclusions, render_inline(item.assignment_text)])
        return Text.assemble((keyword, get_palette(self).keyword), text)
