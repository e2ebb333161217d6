"""The selected rule, and the commands that edit it in the draft."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulekb.language import Problem, parse_rule
from rulekb.language.printer import get_testable_attributes
from rulekb.model import Attribute, Rule, RuleBase, Selector
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Event
from rulekb.workspace.rule_edits import (
    EditableParameter,
    choose_step_size,
    find_rule,
    inherit_statistics,
    list_parameters,
    replace_rule,
    shift_parameter,
)

_WEIGHT_STEP = 0.1


@dataclass(frozen=True)
class Selection:
    """A rule and one of its parameters. `attribute_name` overrides the parameter's attribute."""

    rule_name: str | None = None
    parameter_index: int = 0
    attribute_name: str | None = None


@dataclass(frozen=True, eq=False)
class TextEdit:
    """One session of typing a rule, which is undone as a whole. A new rule has no `rule_name`."""

    level_index: int
    rule_name: str | None


class RuleEditor:
    """Tracks the selection, which it resolves by name against the draft's current rules."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self.selection = draft, Selection()
        self.selection_changed = Event[()]()
        self._indexed_rulebase: RuleBase | None = None
        self._rules_by_name: dict[str | None, tuple[int, Rule]] = {}
        self._step_sizes: dict[Attribute, float] = {}

    def _resolve_selection(self) -> tuple[int, Rule | None]:
        """Return the selected rule's level index and the rule. The lookup table is cached."""
        rulebase = self._draft.rulebase
        if self._indexed_rulebase is not rulebase:
            self._indexed_rulebase = rulebase
            self._rules_by_name = {
                rule.name: (level_index, rule)
                for level_index, level in enumerate(rulebase.stages)
                for rule in level.rules
            }
        return self._rules_by_name.get(self.selection.rule_name, (len(rulebase.levels) - 1, None))

    @property
    def level_index(self) -> int:
        """The index in `RuleBase.stages` of the selected rule, or else of the last level."""
        return self._resolve_selection()[0]

    @property
    def rule(self) -> Rule | None:
        return self._resolve_selection()[1]

    @property
    def parameter(self) -> EditableParameter | None:
        parameters = list_parameters(rule) if (rule := self.rule) else []
        return parameters[self.selection.parameter_index % len(parameters)] if parameters else None

    @property
    def selector(self) -> Selector | None:
        """The selector of `parameter`, or the last selector if a weight is selected.

        It is None if the selection names an attribute that this selector does not test.
        """
        rule, parameter = self.rule, self.parameter
        if not (rule and parameter and rule.selectors):
            return None
        index = parameter.selector_index
        selector = rule.leaf_selectors[-1 if index is None else index]
        return selector if self.selection.attribute_name in (None, selector.attribute) else None

    @property
    def attribute(self) -> Attribute | None:
        name = selector.attribute if (selector := self.selector) else self.selection.attribute_name
        is_regional = bool(selector and self.rule and self.rule.regional)
        return get_testable_attributes(self._draft.rulebase, is_regional).get(name or "")

    def select_rule(
        self, rule_name: str | None, parameter_index: int = 0, attribute_name: str | None = None
    ) -> None:
        if (selection := Selection(rule_name, parameter_index, attribute_name)) != self.selection:
            self.selection = selection
            self.selection_changed.emit()

    def cycle_parameter(self, offset: int) -> None:
        """Select the parameter `offset` positions to the right, wrapping around."""
        if (rule := self.rule) and (count := len(list_parameters(rule))):
            self.select_rule(rule.name, (self.selection.parameter_index + offset) % count)

    def nudge_parameter(self, step_count: int) -> bool:
        """Add `step_count` steps to the selected number.

        Returns False if the selected condition has no number.
        """
        self.select_rule(self.selection.rule_name, self.selection.parameter_index)
        rule, parameter, attribute, step = self.rule, self.parameter, self.attribute, _WEIGHT_STEP
        if rule is None or parameter is None:
            return True
        if parameter.selector_index is not None and attribute is not None:
            if not rule.leaf_selectors[parameter.selector_index].numbers:
                return False
            # The step depends on the thresholds. It is cached so that opposite nudges cancel.
            if attribute not in self._step_sizes:
                self._step_sizes[attribute] = choose_step_size(attribute, self._draft.rulebase)
            step = self._step_sizes[attribute]
        new_rule = inherit_statistics(shift_parameter(rule, parameter, step_count * step), rule)
        self._replace_selected_rule(new_rule, "Nudge", group=(rule.name, parameter))
        return True

    def toggle_disabled(self) -> None:
        if rule := self.rule:
            verb = "Enable" if rule.disabled else "Disable"
            self._replace_selected_rule(replace(rule, disabled=not rule.disabled), verb)

    def toggle_locked(self) -> None:
        if rule := self.rule:
            verb = "Unlock" if rule.locked else "Lock"
            self._replace_selected_rule(replace(rule, locked=not rule.locked), verb)

    def delete_rule(self) -> None:
        if self.rule:
            self._replace_selected_rule(None, "Delete")

    def apply_text(self, edit: TextEdit, text: str) -> Sequence[Problem]:
        """Parse `text` as the rule of `edit`, and return its errors and warnings.

        Valid text goes into the draft at once. Invalid text reverts the whole of `edit`.
        """
        rulebase, old_name = self._draft.history.get_snapshot_before(edit).rulebase, edit.rule_name
        level_index = min(edit.level_index, len(rulebase.stages) - 1)
        rule, problems = parse_rule(text, rulebase, level_index, old_name)
        if rule is None:
            self._draft.discard_edit(edit)
        else:
            rule = inherit_statistics(rule, find_rule(rulebase, old_name))
            self._draft.apply_edit(
                replace_rule(rulebase, level_index, old_name, rule),
                f"{'Edit' if old_name else 'Add'} {rule.name}",
                group=edit,
            )
        if rule or old_name:
            self.select_rule(rule.name if rule else old_name, self.selection.parameter_index)
        return problems

    def cancel_text_edit(self, edit: TextEdit) -> None:
        self._draft.discard_edit(edit)
        self.select_rule(edit.rule_name, self.selection.parameter_index)

    def _replace_selected_rule(self, rule: Rule | None, verb: str, group: object = None) -> None:
        name = self.selection.rule_name
        rulebase = replace_rule(self._draft.rulebase, self.level_index, name, rule)
        self._draft.apply_edit(rulebase, f"{verb} {name}", group)
