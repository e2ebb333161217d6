"""Model selection: the search for the number of conditions with the lowest validation loss.

The rules are grown through a geometric grid of sizes, and then pruned back through it. Pruning
finds the smaller model if a few rules explain everything, and growth does if the data is noisy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulekb.learners.boosting.booster import BoosterState, RuleBooster
from rulekb.learners.weights import FitData
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback

_SIZE_RATIO = 1.2
_MAX_STALLED_ITERATIONS = 3  # Growth stops this many sizes after the best one.
_MIN_CONDITIONS_PER_CLASS = 6  # Growth does not stop early below this size.
_ABSOLUTE_TOLERANCE = 0.0015  # On the mean validation loss. It matters if that is near 0.
# The nats that a condition must save on all samples together. It offsets validation noise.
_CONDITION_COST = 0.12
_PRUNING_STOP_FACTOR = 3  # Pruning does not recover from a loss of this many tolerances.

_CALIBRATIONS = np.array([1, 1.15, 1.4, 0.9, 0.8, 0.7, 0.6, 0.5], np.float32)
_CALIBRATION_COST = 2  # The nats that a factor other than 1 must save on the validation set.
_MAX_LOSS_TO_SCALE_UP = 0.1  # At a higher loss, weights are too small only for lack of convergence.


@dataclass(frozen=True)
class SizeTrial:
    """The validation result of rules that were grown to `peak` conditions and pruned to `size`.

    `calibration` is the factor on their weights that gave the lowest mean log loss, `loss`.
    `confusion` counts (true class, predicted class). `states` holds each fold's rules.
    """

    size: int
    peak: int
    loss: float
    calibration: float
    confusion: Array
    states: tuple[BoosterState, ...]


class SizeSearch:
    """One booster for each of `folds`, fitted to all of `data` except the rows of that fold.

    `costs` is (true class, predicted class). If it is set, predictions minimise the expected cost.
    """

    def __init__(
        self,
        create_booster: Callable[[FitData], RuleBooster],
        data: FitData,
        folds: Sequence[Array],
        costs: Array | None = None,
    ) -> None:
        self._create_booster, self._data, self._folds = create_booster, data, folds
        self._costs = 1 - np.eye(len(data.base_scores)) if costs is None else costs
        self._boosters = []
        for fold in folds:
            weights = data.weights.copy()
            weights[fold] = 0
            self._boosters.append(create_booster(replace(data, weights=weights)))
        rows = np.concatenate(folds)
        self._validation = FitData(data.target[rows], data.weights[rows], data.base_scores[:, rows])
        self._options, size = self._boosters[0].options, self._boosters[0].condition_count
        self.trials = [self._validate_boosters(size, size)]

    def select_best_trial(self, budget: float = np.inf, tolerance_factor: float = 1) -> SizeTrial:
        """Return the smallest trial within `budget` whose loss is within tolerance of the best."""
        cost = tolerance_factor * _CONDITION_COST / len(self._data.target)
        trials = [trial for trial in self.trials if trial.size <= budget]
        min_loss = min(trial.loss + cost * trial.size for trial in trials)
        max_loss = self._add_tolerance(min_loss, tolerance_factor)
        acceptable = (trial for trial in trials if trial.loss + cost * trial.size <= max_loss)
        return min(acceptable, key=lambda trial: (trial.size, trial.loss))

    def _add_tolerance(self, loss: float, factor: float) -> float:
        return loss + factor * (self._options.loss_tolerance * loss + _ABSOLUTE_TOLERANCE)

    def search_sizes(self, budget: int, progress: ProgressCallback) -> None:
        """Fill `trials` by growing to `budget` conditions and beyond, and then pruning back."""
        options, class_count = self._options, len(self._costs)
        max_size = round(budget * (1 + options.overgrowth))
        min_stop_size = max(
            options.min_budget_fraction * budget, _MIN_CONDITIONS_PER_CLASS * class_count
        )
        sizes = _build_size_grid(budget, max_size, (class_count + 1) // 2)
        for size in [size for size in sizes if size > self.trials[0].size]:
            progress("Learning rules", 0.7 * size / max_size)
            max_count = max(size, min(size + 2, budget))
            finished = [b for b in self._boosters if not b.grow_rules(size, max_count)]
            for booster in finished:
                booster.refit_parameters(3)
            self.trials.append(self._validate_boosters(size, size))
            best = self.select_best_trial(tolerance_factor=0.25)
            is_stalled = all(trial is not best for trial in self.trials[-_MAX_STALLED_ITERATIONS:])
            if len(finished) == len(self._boosters) or (is_stalled and size >= min_stop_size):
                break
        if options.retrain_from_scratch:
            return  # Growing again could not reproduce a pruned set of rules.
        peak = self.trials[-1].size
        if not options.overgrowth and self.select_best_trial().size > peak / 2 > budget / 4:
            return  # If so many rules still lower the loss, there is little to prune.
        for booster in self._boosters:
            booster.remove_redundant_rules()
        for size in [size for size in reversed(sizes) if size < peak]:
            progress("Pruning rules", 0.7 + 0.2 * (1 - size / peak))
            for booster in self._boosters:
                booster.prune_rules(size)
                booster.refit_parameters()
            self.trials.append(self._validate_boosters(size, peak))
            if size <= budget:
                best_loss = self.select_best_trial(budget, tolerance_factor=0).loss
                if self.trials[-1].loss > self._add_tolerance(best_loss, _PRUNING_STOP_FACTOR):
                    break

    def fit_final_booster(self, budget: int) -> RuleBooster:
        """Fit the best trial within `budget` to all samples. Some rules may be replaced."""
        trial = self.select_best_trial(budget)
        booster = self._create_booster(self._data)
        size = max(trial.size, trial.states[0].condition_count)
        if self._options.retrain_from_scratch:
            booster.grow_rules(size)
        else:
            booster.restore_state(trial.states[0])
        if extra_count := int(size * self._options.overgrowth / 2):
            booster.refit_parameters()
            booster.grow_rules(size + extra_count)
            booster.remove_redundant_rules()
            booster.prune_rules(size)
        booster.add_rule_for_empty_classes(budget)
        return booster

    def restore_fold_boosters(self, trial: SizeTrial) -> list[RuleBooster]:
        """Return each fold's booster with the rules that it had in `trial`."""
        for booster, state in zip(self._boosters, trial.states, strict=True):
            booster.restore_state(state)
        return self._boosters

    def _validate_boosters(self, size: int, peak: int) -> SizeTrial:
        """Score each fold with its booster, and choose the calibration factor."""
        target, base_scores = self._validation.target, self._validation.base_scores
        raw_scores = np.hstack(list(map(RuleBooster.get_scores, self._boosters, self._folds)))
        scores = base_scores + _CALIBRATIONS[:, None, None] * (raw_scores - base_scores)
        scores -= scores.max(axis=1, keepdims=True)
        true_scores = scores[:, target, np.arange(len(target))]
        odds = np.exp(np.maximum(scores, -40))
        losses = np.average(np.log(odds.sum(axis=1)) - true_scores, 1, self._validation.weights)
        penalties = _CALIBRATION_COST * (_CALIBRATIONS != 1) / len(target)
        penalties[(_CALIBRATIONS > 1) & (losses > _MAX_LOSS_TO_SCALE_UP)] = np.inf
        best = int((losses + penalties).argmin())
        confusion = np.zeros(self._costs.shape, np.int64)
        np.add.at(confusion, (target, (self._costs.T @ odds[best]).argmin(axis=0)), 1)
        loss, calibration = float(losses[best]), float(_CALIBRATIONS[best])
        states = tuple(booster.state for booster in self._boosters)
        return SizeTrial(size, peak, loss, calibration, confusion, states)


def _build_size_grid(budget: int, max_size: int, min_size: int) -> list[int]:
    """Return ascending sizes from about `min_size` to `max_size` that include `budget`."""
    if not budget:
        return []
    low, high = np.log([min(min_size / budget, 1), max_size / budget]) / np.log(_SIZE_RATIO)
    return sorted({round(budget * _SIZE_RATIO**power) for power in range(int(low), int(high) + 1)})
