"""Relearning: the user's edits are removed before a learner runs, and merged back afterwards.

A learner sees only ordinary columns and the locked rules that conclude classes. Disabled rules
count as locked. It replaces the other rules that conclude classes, and every other statement that a
learner produced.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from rulekb.language import format_recipe
from rulekb.learners.authorship import (
    AuthorshipRecord,
    build_authorship_record,
    find_edited_subjects,
    get_subject_type,
)
from rulekb.learners.examples import bind_attributes, find_name_index
from rulekb.learners.merging import merge_rulebases
from rulekb.learners.policies import (
    TrainingData,
    count_policy_conditions,
    fit_around_locked_rules,
    is_backing_rule,
)
from rulekb.learners.threads import limit_blas_threads
from rulekb.model import AttributeType, Level, Rule, RuleBase
from rulekb.model.dependencies import collect_formula_operands
from rulekb.model.pixels import ImageSet
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress
from rulekb.names import join_names, join_with_conjunction

_MAX_LISTED_NAMES = 6
_SETTING_NAMES = {"match": "the matching mode", "image": "the image statement"}
# An edit of these types is reported once, unless it belongs to a preserved rule or attribute.
_UNMARKED_TYPES = ("rule", "weights", "prior", "carry", "attribute")


class UserEdits:
    """The statements of `rulebase` that survive relearning, given its authorship `record`.

    `subjects` holds the edited subjects. `preserved_rulebase` is what a learner receives as `keep`.
    """

    def __init__(self, rulebase: RuleBase, record: AuthorshipRecord) -> None:
        self.rulebase = rulebase
        # An image always has these settings, so only a change from a learned value is an edit.
        unrecorded_settings = {"range", "image"} - record.keys()
        self.subjects = find_edited_subjects(rulebase, record) - unrecorded_settings
        self.preserved_rulebase = _extract_preserved(rulebase, self.subjects)

    def bind_data(self, data: TrainingData) -> TrainingData:
        """Apply the user's attribute declarations, or edited range of pixel values, to `data`."""
        if isinstance(data, ImageSet):
            old_spec = self.rulebase.image
            if (
                old_spec
                and "range" in self.subjects
                and old_spec.value_type == data.spec.value_type
            ):
                return replace(data, spec=replace(data.spec, low=old_spec.low, high=old_spec.high))
            return data
        names = [attribute.name for attribute in data.attributes]
        ordered_names = {a.name for a in data.attributes if a.kind is AttributeType.ORDERED}
        declared = [
            attribute
            for attribute in self.preserved_rulebase.attributes
            if not attribute.is_derived
            and find_name_index(attribute.name, names) is not None
            and not (attribute.kind is AttributeType.NOMINAL and attribute.name in ordered_names)
        ]
        return bind_attributes(data, declared)

    def get_learner_budget(self, max_conditions: int) -> int:
        """Reduce `max_conditions` by the conditions that are added after the learner has run."""
        keep = self.preserved_rulebase
        locked_count = sum(len(rule.leaf_selectors) for rule in keep.rules if rule.locked)
        reserved_count = keep.condition_count - locked_count + count_policy_conditions(keep)
        return max(min(locked_count or 1, max_conditions), max_conditions - reserved_count)

    def build_record(self, merged: RuleBase) -> AuthorshipRecord:
        """Return the record of `merged`, in which the surviving edits remain marked as the user's.

        Deletions are remembered too, except those of rules and attributes, which may return.
        """
        keep = self.preserved_rulebase
        preserved = {f"rule {rule.name}" for rule in keep.rules}
        preserved |= {f"attribute {attribute.name}" for attribute in keep.attributes}
        forgotten = {s for s in self.subjects if get_subject_type(s) in _UNMARKED_TYPES}
        forgotten |= self._find_replaced_settings(merged)
        user_subjects = self.subjects - (forgotten - preserved)
        return build_authorship_record(merged) | dict.fromkeys(user_subjects, "written")

    def describe_outcome(self, merged: RuleBase) -> Iterator[str]:
        """Yield messages that list the edits that `merged` preserves, and those that it lacks."""
        keep = self.preserved_rulebase
        edited_attributes = self._list_edited_names("attribute")
        step_levels = self._list_edited_names("steps")
        names_by_heading = {
            "the attributes": [a.name for a in keep.attributes if a.name in edited_attributes],
            "the rules": [rule.name for rule in keep.rules],
            "the stage over": ["regions"] if keep.regions else [],
            "the tests for unknown of": [bounds.class_name for bounds in keep.unknown.envelopes],
        }
        if step_levels == ["last"]:
            names_by_heading["the steps of"] = ["the last level"]
        else:
            names_by_heading["the steps on level"] = step_levels
        if phrases := [
            f"{heading} {join_names(names, _MAX_LISTED_NAMES)}"
            for heading, names in names_by_heading.items()
            if names
        ]:
            yield f"Kept as written: {'; '.join(phrases)}."
        replaced = [
            rule.name
            for rule in self.rulebase.rules
            if self.subjects & {f"rule {rule.name}", f"weights of {rule.name}"}
            and not _is_preserved(rule)
            and not is_backing_rule(rule, self.rulebase)
        ]
        deleted = {*self._list_edited_names("rule")} - {rule.name for rule in self.rulebase.rules}
        if deleted:
            names = join_with_conjunction(sorted(deleted), "and")
            yield f"These deleted rules may have been learned again, unlike disabled ones: {names}."
        if settings := sorted(self._find_replaced_settings(merged)):
            names = join_with_conjunction([_SETTING_NAMES.get(s, s) for s in settings], "and")
            yield f"Replaced these written settings: {names}."
        if replaced:
            names = join_with_conjunction(replaced, "and")
            yield f"Replaced these written or edited rules, which were not locked: {names}."

    def _find_replaced_settings(self, merged: RuleBase) -> set[str]:
        """Return the edited subjects, other than rules and attributes, that `merged` changes."""
        changed = find_edited_subjects(merged, build_authorship_record(self.rulebase))
        subjects = changed & self.subjects
        return {s for s in subjects if get_subject_type(s) not in ("rule", "weights", "attribute")}

    def _list_edited_names(self, subject_type: str) -> list[str]:
        subjects = (subject.partition(" ") for subject in self.subjects)
        return sorted(name for prefix, _, name in subjects if prefix == subject_type)


@limit_blas_threads()
def relearn_rules(
    learner: Callable[..., TrainingResult],
    data: TrainingData,
    edits: UserEdits | None,
    max_conditions: int | None = None,
    *,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> tuple[TrainingResult, AuthorshipRecord]:
    """Run `learner` on `data`, and merge `edits` into its rules. Also return their new record.

    `learner` takes the data and the keywords `max_conditions`, `seed`, `keep` and `progress`.
    """
    is_mergeable = edits is not None and isinstance(data, ImageSet) == bool(edits.rulebase.image)
    if edits and is_mergeable and max_conditions:
        max_conditions = edits.get_learner_budget(max_conditions)
    has_edited_stage = edits is not None and is_mergeable and "regions" in edits.subjects

    def run_learner(keep: RuleBase | None, data: TrainingData) -> TrainingResult:
        result = learner(
            data, max_conditions=max_conditions, seed=seed, keep=keep, progress=progress
        )
        if isinstance(data, Examples):
            result = replace(result, rulebase=replace(result.rulebase, costs=data.costs))
        if (stage := result.rulebase.regions) and not has_edited_stage:
            contents = [*map(format_recipe, stage.steps), *(rule.name for rule in stage.rules)]
            return _add_messages(result, f"Added a last stage over regions: {', '.join(contents)}.")
        return result

    if edits is None:
        result = run_learner(None, data)
        return result, build_authorship_record(result.rulebase)
    keep = edits.preserved_rulebase
    if not is_mergeable:
        result = run_learner(keep, data)  # The learner raises an error if `keep` has locked rules.
        message = "Nothing is kept of the earlier rules, which were for another kind of data."
        return _add_messages(result, message), build_authorship_record(result.rulebase)
    result = fit_around_locked_rules(
        run_learner, keep, edits.bind_data(data), edits.rulebase, edits.subjects, relabel=True
    )
    merged = merge_rulebases(result.rulebase, edits.rulebase, keep, edits.subjects)
    result = _add_messages(replace(result, rulebase=merged), *edits.describe_outcome(merged))
    return result, edits.build_record(merged)


def _add_messages(result: TrainingResult, *messages: str) -> TrainingResult:
    return replace(result, messages=(*result.messages, *messages))


def _is_preserved(rule: Rule) -> bool:
    return rule.locked or rule.disabled or not rule.affects_scores or bool(rule.assignments)


def _extract_preserved(rulebase: RuleBase, subjects: set[str]) -> RuleBase:
    """Remove what a learner replaces from `rulebase`, and lock the rules that add to scores."""
    envelopes = tuple(
        bounds for bounds in rulebase.unknown.envelopes if f"guard {bounds.class_name}" in subjects
    )
    rules = filter(_is_preserved, rulebase.rules)
    used_names = {selector.attribute for rule in rules for selector in rule.leaf_selectors}
    used_names |= {selector.attribute for bounds in envelopes for selector in bounds.selectors}
    used_names |= {name for test in rulebase.tests for name, _ in (*test.given, *test.expected)}
    used_names |= collect_formula_operands(rulebase)
    levels = (
        Level(
            tuple(
                attribute
                for attribute in level.attributes
                if attribute.name in used_names or f"attribute {attribute.name}" in subjects
            ),
            tuple(
                replace(rule, locked=rule.affects_scores)
                for rule in level.rules
                if _is_preserved(rule)
            ),
        )
        for level in rulebase.levels
    )
    return replace(
        rulebase,
        levels=tuple(levels),
        unknown=replace(rulebase.unknown, envelopes=envelopes),
        regions=rulebase.regions if "regions" in subjects else None,
    )
