"""Learning, refitting and cross-validation, from resolved data and options to a report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from rulekb import store
from rulekb.api.methods import learns_covers
from rulekb.api.options import PredictionOptions
from rulekb.api.relearning import (
    MergedOptions,
    PreviousRules,
    build_source,
    get_recorded_options,
    merge_options,
)
from rulekb.api.results.evaluation import DisplayableEvaluation, wrap_evaluation
from rulekb.api.training_data import ImageData, TableData
from rulekb.api.training_options import IMAGE_LABEL_OPTIONS, TrainingOptions
from rulekb.errors import OptionError
from rulekb.evaluation.constraints import find_violations
from rulekb.evaluation.scoring import TrainingReport, cross_validate
from rulekb.files import PathLike, require_distinct_from_inputs
from rulekb.learners.authorship import AuthorshipRecord, get_cost_subject
from rulekb.learners.user_edits import UserEdits, relearn_rules
from rulekb.model import RuleBase
from rulekb.model.training import Examples, ProgressCallback
from rulekb.prediction.inputs import Data, is_image_path

_REFIT_OPTIONS = (*IMAGE_LABEL_OPTIONS, "target", "weight", "class_weight", "seed")


def learn_rules(
    data: ImageData | TableData,
    merged: MergedOptions,
    previous: PreviousRules | None,
    output: PathLike | None,
    title: str | None,
    progress: ProgressCallback,
    notify: Callable[[str], None],
) -> tuple[TrainingReport, store.Source, AuthorshipRecord]:
    """Learn rules from `data`, keeping what a user wrote in `previous`.

    `output` is only checked not to be one of the files that are read. `notify` receives each note
    of the report as soon as it is known.
    """
    options, seed = merged.options, merged.options.seed or 0
    learner = data.create_learner(options)
    edits = UserEdits(previous.rulebase, previous.authorship) if previous else None
    notes: list[str] = []

    def add_notes(*new_notes: str) -> None:
        for note in new_notes:
            notes.append(note)
            notify(note)

    add_notes(*merged.notes)
    progress("Reading the data", 0)
    preserved = _select_preserved(previous, edits, options, merged.replace_costs)
    labelled = data.read_for_learning(options, preserved, merged.replace_costs)
    if output is not None:
        require_distinct_from_inputs(output, labelled.files)
    add_notes(*labelled.notes)
    result, authorship = relearn_rules(
        learner, labelled.samples, edits, options.max_conditions, seed=seed, progress=progress
    )
    add_notes(*result.messages, *_describe_violations(result.rulebase))

    rulebase = labelled.annotate_rulebase(result.rulebase)
    rulebase = replace(rulebase, title=title or rulebase.title)
    report = TrainingReport.from_result(replace(result, rulebase=rulebase), tuple(notes))
    source = build_source(data.source, labelled.files, vars(options) | {"seed": seed})
    return report, source, authorship


def refit_rules(
    previous: PreviousRules,
    data: ImageData | TableData,
    options: TrainingOptions,
    fresh: bool,
    progress: ProgressCallback,
) -> tuple[TrainingReport, store.Source]:
    """Fit the weights of `previous` to `data`. Unless `fresh`, recorded options are reused."""
    from rulekb.learners.refit import refit_rulebase

    merged = merge_options(options, previous.source, data, () if fresh else _REFIT_OPTIONS)
    options = merged.options
    rulebase = replace(previous.rulebase, costs=previous.select_costs(merged.replace_costs))
    labelled = data.read_for_refit(options, rulebase, merged.replace_costs)
    result = refit_rulebase(
        previous.rulebase,
        labelled.samples,
        previous.authorship,
        seed=options.seed or 0,
        progress=progress,
    )
    violations = _describe_violations(result.rulebase)
    notes = (*merged.notes, *labelled.notes, *result.messages, *violations)

    # The record keeps the learner's options, and its target and seed unless new ones are given.
    recorded = get_recorded_options(previous.source)
    updated = {name: getattr(options, name) for name in _REFIT_OPTIONS}
    retained = {name: recorded.get(name) for name in ("target", "seed") if updated[name] is None}
    source = build_source(data.source, labelled.files, recorded | updated | retained)
    source = replace(source, rules=store.hash_rule_text(previous.rulebase))
    return TrainingReport(labelled.annotate_rulebase(result.rulebase), notes=notes), source


def cross_validate_table(
    table: Data,
    options: TrainingOptions,
    previous: PreviousRules | None,
    folds: int,
    prediction: PredictionOptions,
) -> DisplayableEvaluation:
    """Cross-validate learning from `table`, keeping what a user wrote in `previous`."""
    if is_image_path(table):
        raise OptionError("cross-validation is only for a table", table)
    data, seed = TableData(table), options.seed or 0
    learner = data.create_learner(options)
    edits = UserEdits(previous.rulebase, previous.authorship) if previous else None
    preserved = _select_preserved(previous, edits, options, replace_costs=False)
    labelled = data.read_for_learning(options, preserved, replace_costs=False)

    def learn_fold(examples: Examples) -> RuleBase:
        result, _ = relearn_rules(learner, examples, edits, options.max_conditions, seed=seed)
        return labelled.annotate_rulebase(result.rulebase)

    evaluation = cross_validate(
        labelled.samples,
        learn_fold,
        folds,
        seed,
        prediction.match,
        prediction.closed_set,
        prediction.progress,
    )
    return wrap_evaluation(replace(evaluation, notes=labelled.notes))


def _select_preserved(
    previous: PreviousRules | None,
    edits: UserEdits | None,
    options: TrainingOptions,
    replace_costs: bool,
) -> RuleBase | None:
    """Return the statements that survive learning. Raises if covers would lose a user's costs."""
    if previous is None or edits is None:
        return None
    has_covers = learns_covers(options.method, options.preset)
    costs = previous.select_costs(replace_costs or (has_covers and bool(options.class_weight)))
    if costs and has_covers:
        raise OptionError(
            f"the {get_cost_subject(costs[0])} needs weighted rules, and this method learns "
            "covers; delete the costs and give `class_weight`, or learn into another file"
        )
    return replace(edits.preserved_rulebase, costs=costs)


def _describe_violations(rulebase: RuleBase) -> list[str]:
    """Return a note on each constraint that is violated, for example by a locked rule."""
    return [
        f"The rules break the constraint that {violation.constraint}; 'rulekb check' shows how."
        for violation in find_violations(rulebase)
        if violation.evidence
    ]
