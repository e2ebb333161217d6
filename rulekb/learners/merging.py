"""The merge of a newly learned rule base with the user's edits of the one that it replaces."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from rulekb.errors import RulekbError
from rulekb.language import format_rulebase
from rulekb.learners.authorship import get_level_key
from rulekb.learners.locked import adapt_to_classes, describe_image_mismatch
from rulekb.learners.rules import make_unique_name
from rulekb.model import Attribute, Group, Level, Match, NoveltyBounds, Rule, RuleBase
from rulekb.model.comments import NO_COMMENTS, Comments

_RENAME_SUFFIX = "_learned"

ConditionOwner = TypeVar("ConditionOwner", Rule, NoveltyBounds)
Statement = TypeVar("Statement", Rule, Attribute, NoveltyBounds)


def merge_rulebases(
    learned: RuleBase, old: RuleBase, preserved: RuleBase, edited_subjects: Collection[str]
) -> RuleBase:
    """Return `old` with the statements of `learned` in place of those that a learner produced.

    `preserved` is the subset of `old` that the learner was given. Every subject that is in
    `edited_subjects` keeps the value, or the absence, that it has in `old`.
    """
    user_bounds = preserved.unknown.envelopes
    if user_bounds and (reason := describe_image_mismatch(old.image, learned.image)):
        raise RulekbError(
            f"the written test for unknown {reason}; remove it, or learn into another file"
        )
    learned = _rename_conflicts(learned, preserved)

    def get_source(subject: str) -> RuleBase:
        return old if subject in edited_subjects else learned

    colours = {c.name: c.colour for c in old.classes if f"colour {c.name}" in edited_subjects}
    learned_bounds = (
        bounds
        for bounds in learned.unknown.envelopes
        if f"guard {bounds.class_name}" not in edited_subjects
    )
    # The user's matching mode applies only if both rule bases consist of covers.
    has_weights = Match.EVIDENCE in (old.match, learned.match)
    levels = _merge_levels(learned, old, preserved)
    _restore_level_settings(levels, old, learned.class_names, edited_subjects)
    merged = replace(
        old,
        title=old.title or learned.title,
        classes=tuple(replace(c, colour=colours.get(c.name, c.colour)) for c in learned.classes),
        levels=tuple(levels),
        match=learned.match if has_weights else get_source("match").match,
        image=learned.image,
        costs=learned.costs,
        unknown=replace(
            get_source("no evidence").unknown,
            envelopes=(*learned_bounds, *user_bounds),
            steps=get_source("unknown steps").unknown.steps,
        ),
        regions=get_source("regions").regions,
    )
    return _append_orphaned_comments(_copy_comments(merged, old), old)


def _rename_conflicts(learned: RuleBase, preserved: RuleBase) -> RuleBase:
    """Rename the learned attributes and rules whose names mean something else in `preserved`."""
    user_attributes = preserved.attributes_by_name
    attribute_names = {*user_attributes, *learned.attributes_by_name}
    renames = {
        attribute.name: make_unique_name(attribute.name, attribute_names, _RENAME_SUFFIX)
        for attribute in learned.attributes
        if attribute.recipe != user_attributes.get(attribute.name, attribute).recipe
    }
    # The learner avoids the names of the locked rules, but may not see the user's other rules.
    hidden_names = {
        r.name for r in preserved.all_rules if r.regional or r.disabled or not r.affects_scores
    }
    rule_names = {*hidden_names, *(rule.name for rule in learned.rules)}

    def rename_rule(rule: Rule) -> Rule:
        renamed = _rename_selectors(rule, renames)
        if renamed.selectors != rule.selectors:
            renamed = renamed.with_statistics(**dict(rule.stats))  # Otherwise they would be stale.
        if rule.name in hidden_names and not rule.locked:
            return replace(renamed, name=make_unique_name(rule.name, rule_names, _RENAME_SUFFIX))
        return renamed

    return _map_statements(
        learned,
        rename_rule,
        lambda attribute: replace(attribute, name=renames.get(attribute.name, attribute.name)),
        lambda bounds: _rename_selectors(bounds, renames),
    )


def _rename_selectors(owner: ConditionOwner, renames: Mapping[str, str]) -> ConditionOwner:
    """Rename the attributes that `owner` tests. Only users write groups, so those are unchanged."""
    selectors = tuple(
        s if isinstance(s, Group) else replace(s, attribute=renames.get(s.attribute, s.attribute))
        for s in owner.selectors
    )
    return replace(owner, selectors=selectors)


def _merge_levels(learned: RuleBase, old: RuleBase, preserved: RuleBase) -> list[Level]:
    """Add the preserved attributes and rules to the learned levels.

    If they need a level that the learner did not produce, one is added that carries the scores on.
    """
    levels = list(learned.levels)
    while any(level.attributes or level.rules for level in preserved.levels[len(levels) :]):
        levels[-1:] = replace(levels[-1], steps=()), Level(carry=1, steps=levels[-1].steps)
    learned_attributes = learned.attributes_by_name
    old_rules = {rule.name: rule for rule in old.rules}
    remeasured_rules = old_rules | {rule.name: rule for rule in learned.rules}
    user_rule_names = {rule.name for rule in preserved.rules}
    for index, (level, user_level) in enumerate(zip(levels, preserved.levels, strict=False)):
        attributes = {attribute.name: attribute for attribute in level.attributes}
        attributes |= {
            attribute.name: _merge_attribute(attribute, attributes.get(attribute.name), learned)
            for attribute in user_level.attributes
            if attribute.name in attributes or attribute.name not in learned_attributes
        }
        remeasured = (remeasured_rules[rule.name] for rule in user_level.rules)
        rules = [replace(old_rules[r.name], stats=r.stats, stamp=r.stamp) for r in remeasured]
        rules += [rule for rule in level.rules if rule.name not in user_rule_names]
        levels[index] = replace(level, attributes=tuple(attributes.values()), rules=tuple(rules))
    return levels


def _merge_attribute(
    declared: Attribute, observed: Attribute | None, learned: RuleBase
) -> Attribute:
    """Return the user's declaration, completed by what the learner `observed` in the data."""
    if observed is None or (learned.image and declared.values):
        return adapt_to_classes(declared, learned)
    range_source = observed if declared.low is None else declared
    constraint_source = observed if observed.raises or observed.lowers else declared
    return replace(
        declared,
        kind=observed.kind,
        values=observed.values,
        low=range_source.low,
        high=range_source.high,
        raises=constraint_source.raises,
        lowers=constraint_source.lowers,
        seen=observed.seen,
    )


def _restore_level_settings(
    levels: list[Level],
    old: RuleBase,
    class_names: Collection[str],
    edited_subjects: Collection[str],
) -> None:
    """Copy the edited spatial steps and `final` thresholds of `old` into `levels`, in place."""
    for old_index, old_level in enumerate(old.levels):
        key = get_level_key(old, old_index)
        index = -1 if old_index == len(old.levels) - 1 else old_index
        if f"steps {key}" in edited_subjects:
            if index < len(levels) - 1:
                levels[index] = replace(levels[index], steps=old_level.steps)
            else:  # The level is gone or is now the last, so its steps precede the last level's.
                levels[-1] = replace(levels[-1], steps=(*old_level.steps, *levels[-1].steps))
        if f"final {key}" in edited_subjects and index < len(levels):
            final = tuple((name, score) for name, score in old_level.final if name in class_names)
            levels[index] = replace(levels[index], final=final)


def _copy_comments(merged: RuleBase, old: RuleBase) -> RuleBase:
    """Give each uncommented statement of `merged` the comments of its counterpart in `old`."""
    by_rule = {
        (r.selectors, r.subject): r.remarks for r in old.rules if not (r.locked or r.disabled)
    }
    by_attribute = {attribute.name: attribute.remarks for attribute in old.attributes}
    by_class = {bounds.class_name: bounds.remarks for bounds in old.unknown.envelopes}
    # Comments on steps are keyed by level number, which for the last level may have changed.
    old_prefix, new_prefix = f"step {len(old.levels)} ", f"step {len(merged.levels)} "
    by_key = {key.replace(old_prefix, new_prefix): comments for key, comments in old.remarks}
    return _map_statements(
        replace(merged, remarks=tuple(by_key.items())),
        lambda rule: _set_comments(rule, by_rule.get((rule.selectors, rule.subject))),
        lambda attribute: _set_comments(attribute, by_attribute.get(attribute.name)),
        lambda bounds: _set_comments(bounds, by_class.get(bounds.class_name)),
    )


def _set_comments(statement: Statement, comments: Comments | None) -> Statement:
    if comments and statement.remarks == NO_COMMENTS:
        return replace(statement, remarks=comments)
    return statement


def _append_orphaned_comments(merged: RuleBase, old: RuleBase) -> RuleBase:
    """Move each comment of `old` that the text of `merged` would lack to the end of the file."""
    text = format_rulebase(merged)
    orphaned_comments = [
        (f"On the former {subject}:", *lines)
        for subject, lines in _list_comments(old, {rule.because for rule in merged.rules})
        if not all(
            f"# {line}".rstrip() in text or (line.startswith("#") and line in text)
            for line in lines
        )
    ]
    if not orphaned_comments:
        return merged
    by_key = dict(merged.remarks)
    by_key["end"] = Comments(apart=(*by_key.get("end", NO_COMMENTS).apart, *orphaned_comments))
    return replace(merged, remarks=tuple(by_key.items()))


def _list_comments(
    rulebase: RuleBase, retained_reasons: set[str | None]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each statement's comment lines, and each `because` text not in `retained_reasons`."""
    for subject, comments in (
        *rulebase.remarks,
        *((f"class {definition.name}", definition.remarks) for definition in rulebase.classes),
        *((f"attribute {attribute.name}", attribute.remarks) for attribute in rulebase.attributes),
        *((f"rule {rule.name}", rule.remarks) for rule in rulebase.rules),
        *((f"test for unknown of {b.class_name}", b.remarks) for b in rulebase.unknown.envelopes),
    ):
        detached_lines = (line for paragraph in comments.apart for line in paragraph)
        yield subject, [*detached_lines, *comments.text.splitlines()]
    for rule in rulebase.rules:
        if rule.because and rule.because not in retained_reasons:
            yield f"rule {rule.name}", rule.because.splitlines()


def _map_statements(
    rulebase: RuleBase,
    map_rule: Callable[[Rule], Rule],
    map_attribute: Callable[[Attribute], Attribute],
    map_bounds: Callable[[NoveltyBounds], NoveltyBounds],
) -> RuleBase:
    levels = (
        replace(level, attributes=tuple(map(map_attribute, level.attributes)))
        for level in rulebase.map_rules(map_rule).levels
    )
    envelopes = tuple(map(map_bounds, rulebase.unknown.envelopes))
    unknown = replace(rulebase.unknown, envelopes=envelopes)
    return replace(rulebase, levels=tuple(levels), unknown=unknown)
