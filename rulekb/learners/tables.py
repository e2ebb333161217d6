"""The default learner on a table: boosted rules, whose number is chosen on validation rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rulekb.engine.rows import build_cost_matrix
from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.boosting.booster import RuleBooster
from rulekb.learners.boosting.conversion import convert_to_rules
from rulekb.learners.boosting.learner import finalise_level
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.boosting.size_search import SizeSearch, SizeTrial
from rulekb.learners.examples import create_rng, select_examples, subsample_examples
from rulekb.learners.folds import split_grouped_folds
from rulekb.learners.importance import ValidationFit, compute_importance
from rulekb.learners.locked import LockedRules, extract_table_rules
from rulekb.learners.monotone import (
    apply_monotone_constraints,
    compute_permitted_sides,
    describe_contradicted_constraints,
)
from rulekb.learners.threads import limit_blas_threads
from rulekb.learners.weights import FitData, build_fit_data
from rulekb.model import RuleBase
from rulekb.model.pixels import Array
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress

_CONDITIONS_PER_CLASS = 50
_ROWS_PER_CONDITION = 4  # With more conditions, the rules would only memorise the rows.
_UNINFORMATIVE_LOSS_RATIO = 0.99  # Relative to the validation loss of the priors alone.
_MIN_ROWS_TO_VALIDATE = 30
_MIN_VALIDATION_ROWS = 900  # Folds are added until they hold this many rows in total.
_MIN_SCORE_MARGIN = 0.5  # Rounding the weights cannot reverse a larger difference of scores.

# The sample's rows times classes bounds time and memory, within these limits on the rows.
_MAX_SAMPLE_SCORES = 3_000_000
_MIN_SAMPLE_ROWS = 50_000
_MAX_SAMPLE_ROWS = 400_000

_SMALL_TABLE_ROWS = 2500  # With fewer rows, there is time for a wider search.
_LARGE_TABLE_ROWS = 10_000  # With more rows, a single validation fold is enough.
_FAST_SEARCH_SCORES = 40_000  # With more rows times classes, pruning and a second run gain little.
_WIDE_TABLE_COLUMNS = 200  # With more columns, the search is coarser.
_MAX_SEARCHED_COLUMNS = 1500  # One search considers no more columns than these.

_BASE_OPTIONS = BoostingOptions(
    min_penalised_gain=0.3, l2=1, ramp_smoothing=1, loss_tolerance=0.003, min_budget_fraction=0.8
)
_THOROUGH_OPTIONS = replace(
    _BASE_OPTIONS, max_selectors=4, l2=1.5, length_penalty=1, start_count=4, revision_count=6
)
_DEFAULT_OPTIONS = replace(
    _BASE_OPTIONS, length_penalty=0.75, ramp_smoothing=1.5, include_crisp=True, loss_tolerance=0
)
_FAST_OPTIONS = replace(
    _DEFAULT_OPTIONS,
    length_penalty=0.5,
    ramp_smoothing=1,
    max_bins=128,
    sample_size=9000,
    revision_count=2,
    overgrowth=0,
    min_lift=1.15,
)
_NOISY_DATA_OPTIONS = BoostingOptions(
    max_selectors=2,
    length_penalty=1.5,
    min_penalised_gain=0.5,
    min_lift=1.15,
    l2=12,
    ramp_smoothing=4,
    max_bins=16,
    start_count=2,
    revision_count=1,
    overgrowth=0,
    min_budget_fraction=0.4,
    loss_tolerance=0,
    retrain_from_scratch=True,
)
_TINY_TABLE_OPTIONS = BoostingOptions(l2=0.2, min_penalised_gain=0.02, min_lift=1.1, crisp=True)


@limit_blas_threads()
def learn_table(
    examples: Examples,
    *,
    max_conditions: int | None = None,
    seed: int = 0,
    crisp: bool = False,
    raises: Mapping[str, str] | None = None,
    lowers: Mapping[str, str] | None = None,
    keep: RuleBase | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Learn a table's rule base, given the evidence of the locked rules of `keep`.

    The result has at most `max_conditions` conditions. `raises` maps a column to the class that
    its larger values never make less likely, and `lowers` to one that they never make more likely.
    With `crisp`, thresholds get no ramps.
    """
    progress("Preparing rows", 0)
    rng = create_rng(seed)
    locked = extract_table_rules("Learned rules", examples, keep, max_conditions)
    examples = apply_monotone_constraints(locked.bind_examples(examples), raises, lowers)
    class_count = len(examples.classes)
    max_rows = max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_SCORES // class_count))
    sample = subsample_examples(examples, max_rows, rng)
    row_count = len(sample.target)
    if max_conditions is None:
        row_limit = max(_MIN_ROWS_TO_VALIDATE, row_count // _ROWS_PER_CONDITION)
        max_conditions = min(_CONDITIONS_PER_CLASS * class_count, row_limit)
    budget = locked.get_remaining_budget(max_conditions)
    data = build_fit_data(sample, locked.rules)

    if row_count < _MIN_ROWS_TO_VALIDATE or not (folds := _choose_folds(sample, rng)):
        booster = _fit_until_correct(sample, data, budget, rng)
        message = (
            f"With {row_count} rows, none were held out: "
            "nothing shows how far the rules generalise."
        )
        return TrainingResult(_build_rulebase(booster, sample, locked), messages=(message,))
    searches, costs = [], build_cost_matrix(replace(locked.template, costs=examples.costs))
    permitted = compute_permitted_sides(sample)
    for options in _list_candidate_options(row_count, class_count, len(sample.attributes)):
        bins = BinnedData(sample, options.max_bins, rng)
        create_booster = partial(RuleBooster, bins, permitted, replace(options, crisp=crisp), rng)
        searches.append(SizeSearch(create_booster, data, folds, costs))
        searches[-1].search_sizes(budget, progress)
    best_search = min(searches, key=lambda search: search.select_best_trial(budget).loss)
    progress("Learning from all rows", 0.9)
    best_trial = best_search.select_best_trial(budget)
    booster = best_search.fit_final_booster(budget)
    rulebase = _build_rulebase(booster, sample, locked, best_trial.calibration)
    fits = (
        ValidationFit(
            (*locked.rules, *convert_to_rules(fold_booster, sample.classes, calibration=1)),
            select_examples(sample, rows),
            fold_booster.get_scores(rows),
        )
        for fold_booster, rows in zip(
            best_search.restore_fold_boosters(best_trial), folds, strict=True
        )
    )

    messages = list(describe_contradicted_constraints(sample, booster.get_scores(booster.rows)))
    if len(examples.target) > max_rows:
        messages.append(
            f"Learned from a sample of {row_count:,} rows that favours the rare classes."
        )
    if (
        best_trial.loss > _UNINFORMATIVE_LOSS_RATIO * best_search.trials[0].loss
        and not locked.rules
    ):
        messages.append(
            "On held-out rows, the rules did hardly better than the classes' shares alone."
        )

    # The number of the table's rows that one sampled row of each class represents.
    table_counts = np.bincount(examples.target, minlength=class_count)
    sample_counts = np.bincount(sample.target, minlength=class_count)
    row_factors = (table_counts / np.maximum(sample_counts, 1))[:, None]
    accuracies = {
        locked.condition_count + trial.size: _compute_accuracy(trial, row_factors)
        for trial in _list_reported_trials(best_search.trials, best_trial)
    }
    accuracies[rulebase.condition_count] = _compute_accuracy(best_trial, row_factors)
    return TrainingResult(
        rulebase,
        validation_confusion=np.rint(best_trial.confusion * row_factors).astype(np.int64),
        importance=compute_importance(rulebase, fits),
        accuracy_by_size=tuple(sorted(accuracies.items())),
        messages=tuple(messages),
    )


def _choose_folds(examples: Examples, rng: np.random.Generator) -> list[Array]:
    """Return the rows of as many validation folds as are needed for a reliable estimate."""
    row_count = len(examples.target)
    is_large = row_count >= _LARGE_TABLE_ROWS
    fold_count = 8 if is_large else 5
    used_count = 1 if is_large else math.ceil(_MIN_VALIDATION_ROWS * fold_count / row_count)
    folds = split_grouped_folds(examples, fold_count, rng)
    return [fold for fold in folds if len(fold) < row_count][:used_count]


def _list_candidate_options(
    row_count: int, class_count: int, column_count: int
) -> list[BoostingOptions]:
    if row_count < _SMALL_TABLE_ROWS:
        candidates = [_THOROUGH_OPTIONS, _NOISY_DATA_OPTIONS]
    elif row_count * class_count < _FAST_SEARCH_SCORES:
        candidates = [_DEFAULT_OPTIONS, _NOISY_DATA_OPTIONS]
    else:
        candidates = [_FAST_OPTIONS]
    if column_count <= _WIDE_TABLE_COLUMNS:
        return candidates
    fraction = min(1, _MAX_SEARCHED_COLUMNS / column_count)
    return [
        replace(
            options, start_count=1, max_bins=min(options.max_bins, 32), attribute_fraction=fraction
        )
        for options in candidates
    ]


def _fit_until_correct(
    examples: Examples, data: FitData, budget: int, rng: np.random.Generator
) -> RuleBooster:
    """Add rules until all rows are labelled correctly. This is for tables too small to split."""
    bins = BinnedData(examples, _TINY_TABLE_OPTIONS.max_bins, rng)
    booster = RuleBooster(bins, compute_permitted_sides(examples), _TINY_TABLE_OPTIONS, rng, data)
    while booster.condition_count < budget:
        scores = booster.get_scores(booster.rows)
        is_competitive = scores > scores[data.target, booster.rows] - _MIN_SCORE_MARGIN
        is_correct = is_competitive.sum() == len(data.target)
        if is_correct or not booster.grow_rules(booster.condition_count + 1, budget):
            break
        booster.refit_parameters(3)
    return booster


def _build_rulebase(
    booster: RuleBooster, examples: Examples, locked: LockedRules, calibration: float = 1
) -> RuleBase:
    level = finalise_level(booster, examples, locked.rules, calibration)
    return replace(locked.template, levels=(replace(level, attributes=examples.attributes),))


def _list_reported_trials(trials: Sequence[SizeTrial], best_trial: SizeTrial) -> list[SizeTrial]:
    """Return the trials at the other sizes that growth reached, by descending loss."""
    sizes = {trial.size for trial in trials if trial.size == trial.peak != best_trial.size}
    return sorted((trial for trial in trials if trial.size in sizes), key=lambda trial: -trial.loss)


def _compute_accuracy(trial: SizeTrial, row_factors: Array) -> float:
    confusion = trial.confusion * row_factors
    return float(confusion.trace() / confusion.sum())
