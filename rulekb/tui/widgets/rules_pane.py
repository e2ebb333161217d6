"""The pane that lists the rules, with searching, filtering and sorting."""

import json
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input, Static

from rulekb.model import RuleBase
from rulekb.names import join_names, pluralize
from rulekb.tui.text import get_colours_by_name, justify_pair, render_inline, render_swatch
from rulekb.tui.widgets.bars import SearchInput
from rulekb.tui.widgets.dialogs import ListDialog
from rulekb.tui.widgets.pane import RuleCommandPane, bind_key
from rulekb.tui.widgets.rule_list import STATISTIC_WIDTH, RuleList
from rulekb.tui.widgets.rule_search import SortOrder
from rulekb.views.phrases import format_percent
from rulekb.workspace.rule_edits import find_rule
from rulekb.workspace.workspace import Workspace

_STATE_FILTERS = {
    "is:locked": "locked",
    "is:disabled": "disabled",
    "is:changed": "changed since the last save",
    "is:fired": "fired at the cursor",
}


class RulesPane(RuleCommandPane):
    PANE_ID = "rules"
    TITLE = "Rules"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "screen.edit_rule"),
        bind_key("slash", "start_search", "Search the rules", "Find"),
        bind_key("f", "filter_rules", "Filter by class, level or state"),
        bind_key("s", "sort_rules", "Sort the rules"),
        bind_key("escape", "clear_search", "Show all rules again"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._rule_list = RuleList(workspace)
        self._search = SearchInput(self._rule_list, "words, class:NAME, level:2, is:locked")
        self._test_summary = ""

    def compose(self) -> ComposeResult:
        yield self._search
        yield Static(classes="column-headers")
        yield self._rule_list

    def on_mount(self) -> None:
        workspace = self.workspace
        self.connect_deferred(self.update_if_visible, workspace.draft.changed)
        self.connect_deferred(self._show_selection, workspace.editor.selection_changed)
        self.connect_deferred(self._measure_selected_rule, workspace.labels.changed)
        self.connect_deferred(self._update_fired_filter, workspace.inspector.explanation_changed)

    def on_entry_list_rebuilt(self) -> None:
        rule_list = self._rule_list
        rule_count, match_count = (
            len(self.workspace.draft.rulebase.all_rules),
            rule_list.match_count,
        )
        count = (
            f"{rule_count:,}" if match_count == rule_count else f"{match_count:,} of {rule_count:,}"
        )
        self.border_title = render_inline(
            " · ".join(filter(None, (self.TITLE, count, self._test_summary)))
        )
        headers = justify_pair(
            Text(f" by {rule_list.rule_order}"),
            Text("".join(name.rjust(STATISTIC_WIDTH) for name in rule_list.column_headers)),
            rule_list.scrollable_content_region.width,
        )
        self.query_one(".column-headers", Static).update(headers, layout=False)
        if self.has_focus_within:
            rule_list.handle_cursor_move()

    def update_content(self) -> None:
        def show_test_summary(summary: str) -> None:
            self._test_summary = summary
            self.on_entry_list_rebuilt()

        self._rule_list.rebuild_entries(self.workspace.editor.selection.rule_name)
        jobs, rulebase = self.workspace.jobs, self.workspace.draft.rulebase
        if rulebase.tests:
            jobs.start_job(
                "run the tests", lambda job: _summarize_tests(rulebase), show_test_summary
            )
        else:
            jobs.cancel_job("run the tests")
            show_test_summary("")

    def _show_selection(self) -> None:
        if self.display:
            self._rule_list.move_cursor_to_key(self.workspace.editor.selection.rule_name)
            self._measure_selected_rule()

    def _update_fired_filter(self) -> None:
        if "is:fired" in self._rule_list.search_query:
            self.update_if_visible()

    def _measure_selected_rule(self) -> None:
        """Show statistics on the open input, because an edit makes the stored ones stale."""
        jobs, labelling = self.workspace.jobs, self.workspace.labels.current
        rule = labelling and find_rule(
            labelling.rulebase, self.workspace.editor.selection.rule_name
        )

        def show_statistics(statistics: tuple[float, float | None]) -> None:
            coverage, precision = statistics
            suffix = "" if precision is None else f", prec {format_percent(precision)}"
            self.border_subtitle = f"here: cover {format_percent(coverage)}{suffix}"

        if labelling and rule and self.display:
            jobs.start_job(
                "measure the rule", lambda job: labelling.measure_rule(rule), show_statistics
            )
        else:
            jobs.cancel_job("measure the rule")
            self.border_subtitle = ""

    def on_input_changed(self, event: Input.Changed) -> None:
        self._rule_list.search_query = event.value
        if event.value:
            self._rule_list.rebuild_from_top()
        else:
            self.update_content()

    def action_start_search(self) -> None:
        self._search.start_search()

    def action_clear_search(self) -> None:
        self._search.action_clear_search()

    def action_filter_rules(self) -> None:
        rulebase = self.workspace.draft.rulebase
        choices = [("", Text("all rules"))]
        for name, colour in get_colours_by_name(rulebase.classes).items():
            quoted_name = name if name.isalnum() else json.dumps(name, ensure_ascii=False)
            choices.append((f"class:{quoted_name}", render_swatch(name, colour)))
        level_numbers = range(1, len(rulebase.levels) + 1) if len(rulebase.levels) > 1 else ()
        choices += [(f"level:{number}", Text(f"level {number}")) for number in level_numbers]
        choices += [(query, Text(label)) for query, label in _STATE_FILTERS.items()]
        ListDialog("Show which rules?", choices).show_dialog(self._search.set_query)

    def action_sort_rules(self) -> None:
        def set_rule_order(value: str) -> None:
            self._rule_list.rule_order = SortOrder(value)
            self._rule_list.rebuild_from_top()
            self._rule_list.handle_cursor_move()

        choices = [(order.value, Text(order.value)) for order in SortOrder]
        ListDialog("Sort the rules by", choices).show_dialog(set_rule_order)


def _summarize_tests(rulebase: RuleBase) -> str:
    """Run the tests in `rulebase`, and describe the result in a few words."""
    from rulekb.evaluation.rule_tests import run_rule_tests

    if failed_names := [failure.test.name for failure in run_rule_tests(rulebase).failures]:
        return f"fails {join_names(failed_names, 2)}"
    return f"passes {pluralize(len(rulebase.tests), 'test')}"
