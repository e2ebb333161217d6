"""Relearning the draft's rules, with the method and settings that its file records."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rulekb import store
from rulekb.api.methods import DEFAULT_METHOD, PRESETS, create_learner, resolve_learner_name
from rulekb.api.relearning import get_recorded_options, load_authorship
from rulekb.learners.authorship import AuthorshipRecord, find_edited_subjects, find_nearest_record
from rulekb.model import Match, RuleBase
from rulekb.model.pixels import ImageSet
from rulekb.model.training import ProgressCallback, TrainingResult
from rulekb.workspace.undo import Snapshot


def list_user_edited_rules(
    snapshot: Snapshot, rules_path: Path, unsaved_records: Sequence[AuthorshipRecord]
) -> list[str]:
    """Return the names of the rules that the user wrote or edited, and relearning would replace."""
    rulebase, learned_rules = snapshot.rulebase, snapshot.learned_rulebase.all_rules
    edited_subjects = (
        find_edited_subjects(rulebase, _find_record(rulebase, rules_path, unsaved_records))
        if learned_rules
        else ()
    )
    return [
        rule.name
        for rule in rulebase.all_rules
        if not (rule.locked or rule.always or rule.disabled)
        if rule not in learned_rules or f"rule {rule.name}" in edited_subjects
    ]


def relearn_draft(
    images: ImageSet,
    rulebase: RuleBase,
    rules_path: Path,
    unsaved_records: Sequence[AuthorshipRecord],
    progress: ProgressCallback,
    cache: dict[object, Any],
) -> tuple[TrainingResult, AuthorshipRecord]:
    """Learn new rules from `images`, preserving the locked rules and user edits of `rulebase`.

    Args:
        images: The training set.
        rulebase: The current rules, from which the default learner continues.
        rules_path: The draft's file, which records the method and its settings.
        unsaved_records: The authorship records that the file may not have yet, newest first.
        progress: Called with the name of the stage and the completed fraction.
        cache: The state that the default learner keeps from one stroke to the next.
    """
    from rulekb.learners.user_edits import UserEdits, relearn_rules

    has_history = rulebase.classes and rules_path.is_file()
    settings = get_recorded_options(store.find_last_source(rules_path) if has_history else None)
    method, preset = settings.pop("method", None), settings.pop("preset", None)
    max_conditions, seed = settings.pop("max_conditions", None), settings.pop("seed", 0)
    uses_covers = rulebase.match is not Match.EVIDENCE
    if uses_covers != ("aq" in (method, PRESETS.get(preset))):
        # The recorded method does not produce this type of rules, so its settings do not apply.
        method, preset, settings = "aq" if uses_covers else None, None, {}
    learner = create_learner(method, preset, settings, table=False)
    if resolve_learner_name(method, preset) == DEFAULT_METHOD:
        learner = partial(learner, initial_rules=rulebase.rules, cache=cache)
    record = _find_record(rulebase, rules_path, unsaved_records)
    edits = UserEdits(rulebase, record) if rulebase.classes else None
    result, record = relearn_rules(
        learner, images, edits, max_conditions, seed=seed, progress=progress
    )
    titled_rulebase = replace(result.rulebase, title=rulebase.title or rules_path.stem)
    return replace(result, rulebase=titled_rulebase), record


def _find_record(
    rulebase: RuleBase, rules_path: Path, unsaved_records: Sequence[AuthorshipRecord]
) -> AuthorshipRecord:
    return find_nearest_record(rulebase, [*unsaved_records, load_authorship(rulebase, rules_path)])
