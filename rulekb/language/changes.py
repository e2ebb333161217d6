"""The differences between two rule bases, as text for `rulekb diff`."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rulekb.language.literals import format_name, format_number, format_weight, quote_string
from rulekb.language.printer import (
    format_assignment,
    format_attribute,
    format_condition,
    format_image,
    format_misclassification,
    format_recipe,
    format_rule,
    format_selector,
    format_test,
    get_testable_attributes,
)
from rulekb.model import Attribute, Condition, Op, Origin, Rule, RuleBase, Selector, Span
from rulekb.model.comments import NO_COMMENTS

Verb = Literal["added", "removed", "changed"]

_THRESHOLD_SIDES = {Op.LT: "below", Op.LE: "below", Op.GT: "above", Op.GE: "above"}
_MAX_INLINE_LENGTH = 90


@dataclass(frozen=True)
class Change:
    """One difference, with a `subject` such as `rule owner`, and lines of `details`.

    The field names are keys of `diff --json`.
    """

    verb: Verb
    subject: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n    ".join((f"{self.verb} {self.subject}", *self.details))


class _RuleEntry(NamedTuple):
    """A rule, its level number (0 for the region stage), and the attributes that it may test."""

    rule: Rule
    level: int
    attributes: Mapping[str, Attribute]

    @property
    def content_key(self) -> Hashable:
        """Equal for rules that have the same conditions and subject."""
        return frozenset(self.rule.selectors), self.rule.subject

    @property
    def tested_names(self) -> set[str]:
        return {selector.attribute for selector in self.rule.leaf_selectors}

    def format_assignments(self) -> str:
        assignments = (format_assignment(a, self.attributes) for a in self.rule.assignments)
        return ", ".join(assignments) or "nothing"

    def to_change(self, verb: Verb) -> Change:
        """Describe the complete rule, as added or removed."""
        rule = self.rule
        bare_rule = replace(rule, stats=(), remarks=NO_COMMENTS, locked=False, disabled=False)
        lines = format_rule(bare_rule, self.attributes).split("\n")[1:]
        flags = ["locked"] * rule.locked + ["disabled"] * rule.disabled + ["always"] * rule.always
        subject = f"{'region ' * rule.regional}rule {format_name(rule.name)}"
        return Change(verb, subject, (*(line[2:] for line in lines), *flags))


def diff_rulebases(old: RuleBase, new: RuleBase) -> list[Change]:
    """List the changes to declarations, rules and order. It is empty only if `old == new`."""
    old_texts, new_texts = _format_declarations(old), _format_declarations(new)
    changes = [Change("removed", s, (text,)) for s, text in old_texts.items() if s not in new_texts]
    for subject, text in new_texts.items():
        if subject not in old_texts:
            changes.append(Change("added", subject, (text,)))
        elif text != old_texts[subject]:
            changes.append(Change("changed", subject, (_format_edit(old_texts[subject], text),)))
    changes += _diff_rules(_index_rules(old), _index_rules(new))
    old_sequences = _list_ordered_names(old)
    for subject, new_names in _list_ordered_names(new).items():
        old_names = old_sequences.get(subject, [])
        if [n for n in old_names if n in new_names] != [n for n in new_names if n in old_names]:
            edit = _format_edit(_format_names(old_names), _format_names(new_names))
            changes.append(Change("changed", f"order of the {subject}", (edit,)))
    if not changes and old != new:
        same_profiles = {a.seen for a in old.attributes} == {a.seen for a in new.attributes}
        subject = "comments or the order of statements" if same_profiles else "'seen' lines"
        changes.append(Change("changed", subject))
    return changes


def _format_edit(old: str, new: str) -> str:
    return f"{old} -> {new}" if len(old + new) < _MAX_INLINE_LENGTH else f"{old}\n    -> {new}"


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(map(format_name, names))


def _list_ordered_names(rulebase: RuleBase) -> dict[str, list[str]]:
    """List the classes, and each set of rules in which the first that fires wins, by subject."""
    sequences = {
        "classes": list(rulebase.class_names),
        "'always' rules": [rule.name for rule in rulebase.rules if rule.always],
        "region rules": [rule.name for rule in rulebase.all_rules if rule.regional],
    }
    concluded_names = {a.name for a in rulebase.attributes if a.origin is Origin.CONCLUDED}
    for rule in rulebase.rules:
        for name in (a.attribute for a in rule.assignments if a.attribute in concluded_names):
            sequences.setdefault(f"rules for {format_name(name)}", []).append(rule.name)
    return sequences


def _format_declarations(rulebase: RuleBase) -> dict[str, str]:
    """Return the text of everything except the rules, by subject."""
    attributes = rulebase.attributes_by_name
    texts = {"title": quote_string(rulebase.title), "matching": str(rulebase.match)}
    if rulebase.image:
        texts["image"] = format_image(rulebase.image)
    for definition, number in zip(rulebase.classes, rulebase.class_numbers, strict=True):
        colour = f", colour {definition.colour}" if definition.colour else ""
        texts[f"class {format_name(definition.name)}"] = f"number {number}{colour}"
    for number, level in enumerate(rulebase.levels, 1):
        suffix = f" on level {number}" if number > 1 else ""
        if number > 1:
            texts[f"level {number}"] = f"carry {format_number(level.carry)}"
        for attribute in level.attributes:
            subject = f"attribute {format_name(attribute.name)}"
            declaration = re.sub("\n *", " ", format_attribute(attribute))
            texts[subject + suffix] = declaration[len(subject) + 1 :].strip()
        for name, prior in level.priors:
            texts[f"prior of {format_name(name)}{suffix}"] = format_weight(prior)
        for name, score in level.final:
            texts[f"final score of {format_name(name)}{suffix}"] = format_number(score)
        if level.steps:
            texts[f"spatial steps{suffix}"] = ", ".join(map(format_recipe, level.steps))
    if stage := rulebase.regions:
        texts["unit of the regions' lengths"] = stage.unit
        texts |= {f"region attribute {a.name}": format_attribute(a) for a in stage.attributes}
        if stage.steps:
            texts["region steps"] = ", ".join(map(format_recipe, stage.steps))
    if rulebase.otherwise is not None:
        texts["otherwise"] = format_name(rulebase.otherwise)
    for cost in rulebase.costs:
        texts[f"cost {format_misclassification(cost)}"] = format_number(cost.amount)
    for test in rulebase.tests:
        lines = format_test(replace(test, remarks=NO_COMMENTS), attributes).split("\n")[1:]
        texts[f"test {format_name(test.name)}"] = " ".join(map(str.strip, lines))
    if rulebase.unknown.no_evidence:
        texts["test for unknown"] = "no evidence"
    for bounds in rulebase.unknown.envelopes:
        selectors = " ".join(format_selector(s, attributes[s.attribute]) for s in bounds.selectors)
        subject = f"test for unknown of {format_name(bounds.class_name)}"
        texts[subject] = f"{selectors} tolerance {format_number(bounds.tolerance)}"
    if rulebase.unknown.steps:
        texts["spatial steps for unknown"] = ", ".join(map(format_recipe, rulebase.unknown.steps))
    return texts


def _index_rules(rulebase: RuleBase) -> dict[str, _RuleEntry]:
    entries: dict[str, _RuleEntry] = {}
    for number, stage in enumerate(rulebase.stages, 1):
        is_regional = stage is rulebase.regions
        level, attributes = (
            0 if is_regional else number,
            get_testable_attributes(rulebase, is_regional),
        )
        entries |= {rule.name: _RuleEntry(rule, level, attributes) for rule in stage.rules}
    return entries


def _diff_rules(old: dict[str, _RuleEntry], new: dict[str, _RuleEntry]) -> Iterator[Change]:
    """Pair the rules of `old` with those of `new`, and yield the changes. Consumes `old`.

    Learning renumbers rules, so they are paired by name and content, then by content alone, and
    last by name if they test a common attribute.
    """
    predecessors = {
        name: old.pop(name)
        for name, entry in new.items()
        if name in old and old[name].content_key == entry.content_key
    }
    old_names = {entry.content_key: name for name, entry in old.items()}
    for name, entry in new.items():
        if name not in predecessors and entry.content_key in old_names:
            predecessors[name] = old.pop(old_names.pop(entry.content_key))
    for name, entry in new.items():
        if name not in predecessors and name in old and old[name].tested_names & entry.tested_names:
            predecessors[name] = old.pop(name)
    yield from (entry.to_change("removed") for entry in old.values())
    for name, entry in new.items():
        if name not in predecessors:
            yield entry.to_change("added")
        elif details := tuple(_describe_rule_edits(predecessors[name], entry)):
            yield Change("changed", f"rule {format_name(name)}", details)


def _describe_rule_edits(old_entry: _RuleEntry, new_entry: _RuleEntry) -> Iterator[str]:
    old, new = old_entry.rule, new_entry.rule
    if old.name != new.name:
        yield f"renamed from {format_name(old.name)}"
    if old_entry.level != new_entry.level:
        yield f"moved from level {old_entry.level} to level {new_entry.level}"
    yield from _describe_condition_edits(old_entry, new_entry)
    if old.conclusions and new.conclusions and old.class_name != new.class_name:
        yield f"class changed: {_format_edit(*(format_name(r.class_name) for r in (old, new)))}"
    old_weights, new_weights = ({c.class_name: c.weight for c in r.conclusions} for r in (old, new))
    for name in old_weights | new_weights:
        weights = old_weights.get(name), new_weights.get(name)
        if weights[0] != weights[1] or (name in old_weights) != (name in new_weights):
            texts = ("none" if weight is None else format_weight(weight) for weight in weights)
            yield f"weight for {format_name(name)}: {_format_edit(*texts)}"
    if (old_text := old_entry.format_assignments()) != (new_text := new_entry.format_assignments()):
        yield f"concludes: {_format_edit(old_text, new_text)}"
    if old.always != new.always:
        yield "now 'always'" if new.always else "no longer 'always'"
    if old.because != new.because:
        yield f"because: {_format_edit(*(quote_string(r.because or '') for r in (old, new)))}"
    if old.locked != new.locked:
        yield "locked" if new.locked else "unlocked"
    if old.disabled != new.disabled:
        yield "disabled" if new.disabled else "enabled"
    if (old_text := _format_statistics(old)) != (new_text := _format_statistics(new)):
        yield f"statistics: {_format_edit(old_text, new_text)}"
    if old.remarks != new.remarks:
        yield "comments changed"


def _format_statistics(rule: Rule) -> str:
    if rule.stats and rule.stale:
        return "stale"
    return ", ".join(f"{name} {format_number(value)}" for name, value in rule.stats) or "none"


def _describe_condition_edits(old: _RuleEntry, new: _RuleEntry) -> Iterator[str]:
    """Pair each added condition with a removed one on the same attribute, if there is one."""
    removed = [c for c in old.rule.selectors if c not in new.rule.selectors]
    for condition in (c for c in new.rule.selectors if c not in old.rule.selectors):
        text, kind = format_condition(condition, new.attributes), _get_threshold_kind(condition)
        candidates = [c for c in removed if _get_tested_name(c) == _get_tested_name(condition)]
        if not candidates:
            yield f"selector added: {text}"
            continue
        original = next((c for c in candidates if _get_threshold_kind(c) == kind), candidates[0])
        removed.remove(original)
        if not (isinstance(original, Selector) and isinstance(condition, Selector)):
            summary = "group changed"
        elif kind and _get_threshold_kind(original) == kind and original.values != condition.values:
            summary = "threshold moved"
        else:
            summary = "selector changed"
        yield f"{summary}: {_format_edit(format_condition(original, old.attributes), text)}"
    yield from (f"selector removed: {format_condition(c, old.attributes)}" for c in removed)


def _get_tested_name(condition: Condition) -> str | None:
    return condition.attribute if isinstance(condition, Selector) else None


def _get_threshold_kind(condition: Condition) -> str | None:
    """Return a key that tells lower bounds, upper bounds and ranges apart, or None for others."""
    if not isinstance(condition, Selector):
        return None
    is_range = len(condition.values) == 1 and isinstance(condition.values[0], Span)
    return f"{condition.op} range" if is_range else _THRESHOLD_SIDES.get(condition.op)
