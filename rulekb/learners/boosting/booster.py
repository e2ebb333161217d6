"""A set of rules that is grown and pruned, with all of a score's parameters refitted at each step.

Each class has its own score. The exception is a problem with two classes, which has one score, in
which the second class's rules have a negative sign.
"""

from dataclasses import dataclass, replace

import numpy as np

from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.boosting.newton import LogisticLoss, ParameterUpdate, QuadraticModel
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.boosting.search import RuleSearch
from rulekb.learners.boosting.terms import Terms
from rulekb.learners.vetoes import is_vetoed
from rulekb.learners.weights import FitData
from rulekb.model.pixels import Array

_LINE_SEARCH_FRACTIONS = 1, 0.4, 0.15
_MAX_ATTEMPTS = 3  # The quadratic model can be far off, so the true loss of several is computed.
_MAX_STALLED_ITERATIONS = 3  # A score gets no more rules after this many failed searches in a row.
_MAX_STALLED_ITERATIONS_BINARY = 6  # The limit for a single score, where it ends all growth.
_MAX_STEPS_PER_CONDITION = 2  # A step that revises a rule adds no condition.
_REFIT_GROWTH = 0.4  # All scores are refitted whenever the rules have grown by this fraction.
_PRIORITY_AGEING = 0.05  # Priorities rise each round, so one poor search cannot starve a class.
_MAX_SCORE = 300  # Keeps the odds within double precision.

# Exponents on `min_lift`. A rule may lose some lift when its ramps move, and then a little more
# through rounding and the addition of the validation samples.
_MOVED_LIFT_EXPONENT = 0.6
_FINAL_LIFT_EXPONENT = 0.3

# The conditions for giving a first rule to a class that validation left without any.
_FIRST_RULE_MAX_LOSS_RATIO = 0.7
_FIRST_RULE_MIN_SAMPLES = 5  # A rule can isolate fewer samples by chance.


@dataclass(frozen=True)
class TermsFit:
    """Terms, their sum on every sample, and the resulting change of the loss."""

    terms: Terms
    score: Array
    loss_change: float


@dataclass(frozen=True)
class BoosterState:
    """The terms of each score, and the carry, which multiplies the previous level's scores."""

    terms: tuple[Terms, ...]
    carry: float

    @property
    def condition_count(self) -> int:
        return sum(int(terms.lengths.sum()) for terms in self.terms)


class RuleBooster:
    """Rules that are being fitted to `data`. A sample of weight 0 is scored but not fitted.

    `terms` has an entry for each score, whose first term is the prior. `permitted` is (classes,
    attributes, 2), and says whether a class's selectors may hold on low values, and on high ones.
    """

    def __init__(
        self,
        bins: BinnedData,
        permitted: Array,
        options: BoostingOptions,
        rng: np.random.Generator,
        data: FitData,
    ) -> None:
        self.bins, self.data, self.options, self.rng = bins, data, options, rng
        class_count, sample_count = data.base_scores.shape
        self.rows = np.arange(sample_count, dtype=np.uint32)
        self._uniforms = rng.random(2 * sample_count, np.float32)
        self._search = RuleSearch(bins, options, rng, data.vetoes)
        self._class_totals = np.bincount(data.target, data.weights, class_count)
        self._permitted = permitted
        priors = np.log((self._class_totals + 0.01) / self._class_totals.mean())
        priors = priors[:1] - priors[1] if class_count == 2 else priors
        empty = Terms.create_empty(np.ones(1), options.max_selectors, bins.width)
        prior_terms = tuple(replace(empty, weights=prior[None]) for prior in priors)
        self.restore_state(BoosterState(prior_terms, 0))
        if data.previous_scores is not None or data.base_scores.any():
            self.refit_parameters(4)

    def restore_state(self, state: BoosterState) -> None:
        """Continue from the terms and the carry of `state`."""
        self.terms, self.carry = list(state.terms), state.carry
        self._term_scores = np.zeros_like(self.data.base_scores)
        for score_index, terms in enumerate(self.terms):
            self._term_scores[score_index] = terms.compute_score(self.bins, self.rows)
            self._search.mark_attributes_used(terms)
        self._update_offsets()
        self.condition_count = self._count_at_last_refit = state.condition_count
        # The score with the highest priority gets the next rule. A negative priority gets none.
        self._priorities = np.where(self._class_totals[: len(self.terms)] > 0, np.inf, -1.0)
        self._failure_counts = np.zeros(len(self.terms), int)

    @property
    def state(self) -> BoosterState:
        return BoosterState(tuple(self.terms), self.carry)

    def get_scores(self, rows: Array) -> Array:
        """Return the total scores of `rows`, as (classes, rows)."""
        return np.asarray(self._offsets[:, rows] + self._term_scores[:, rows])

    def get_class_index(self, score_index: int, sign: float) -> int:
        """Return the class that a term of this `sign` in the score at `score_index` supports."""
        return score_index if sign > 0 else 1

    def _update_offsets(self) -> None:
        self._offsets = self.data.base_scores
        if self.data.previous_scores is not None:
            self._offsets = self._offsets + np.float32(self.carry) * self.data.previous_scores
        if len(self.terms) > 1:
            self._odds = _compute_odds(self._offsets + self._term_scores)
            self._total_odds = self._odds.sum(axis=0)

    def _sum_other_odds(self, score_index: int) -> Array:
        other_odds = self._total_odds - self._odds[score_index]
        return np.asarray(np.maximum(other_odds, 1e-14 * self._total_odds))

    def build_loss(self, score_index: int) -> LogisticLoss:
        """Return the loss as a function of the score at `score_index`, with the others fixed."""
        if len(self.terms) > 1:
            other_scores = np.log(self._sum_other_odds(score_index)).astype(np.float32)
        else:
            other_scores = self._offsets[-1]
        signs = (self.data.target == score_index) * np.float32(2) - 1
        return LogisticLoss(
            other_scores - self._offsets[score_index], signs, self.data.weights, self.options.l2
        )

    def accept_fit(self, score_index: int, fit: TermsFit) -> None:
        """Replace the terms of the score at `score_index` by those of `fit`."""
        self.condition_count += int(fit.terms.lengths.sum() - self.terms[score_index].lengths.sum())
        self.terms[score_index], self._term_scores[score_index] = fit.terms, fit.score
        if len(self.terms) > 1:
            other_odds = self._sum_other_odds(score_index)
            self._odds[score_index] = _compute_odds(self._offsets[score_index] + fit.score)
            self._total_odds = other_odds + self._odds[score_index]

    def _compute_loss(self, score_index: int, loss: LogisticLoss) -> float:
        return loss.compute_loss(self.terms[score_index], self._term_scores[score_index])

    def _build_model(
        self, score_index: int, loss: LogisticLoss, sample_factor: int = 1
    ) -> QuadraticModel:
        uniforms = self._uniforms[self.rng.integers(len(self.rows)) :]
        sample_size = sample_factor * self.options.sample_size
        sample = loss.sample_derivatives(self._term_scores[score_index], uniforms, sample_size)
        return QuadraticModel(
            self.bins, self.terms[score_index], sample, self.options.l2, self.options.ramp_smoothing
        )

    def _search_line(
        self,
        score_index: int,
        update: ParameterUpdate,
        loss: LogisticLoss,
        initial_loss: float,
        target_change: float,
    ) -> TermsFit:
        """Return the first fraction of `update` that gets below `target_change`, or else the best.

        Rules whose weight has fallen to 0 are removed.
        """

        def evaluate_terms(terms: Terms) -> TermsFit:
            score = terms.compute_score(self.bins, self.rows)
            reward = self.options.ramp_smoothing * update.compute_log_widening(terms)
            return TermsFit(terms, score, loss.compute_loss(terms, score) - reward - initial_loss)

        fits: list[TermsFit] = []
        for fraction in _LINE_SEARCH_FRACTIONS:
            fits.append(evaluate_terms(update.apply_fraction(fraction, self.bins)))
            if fits[-1].loss_change < target_change or fits[-1].loss_change > fits[0].loss_change:
                break
        fit = min(fits, key=lambda fit: fit.loss_change)
        # Ramps are reverted and frozen if moving them leaves their rule with too little lift.
        moved = (fit.terms.ends != update.terms.ends).any(axis=(1, 2)).nonzero()[0]
        if len(moved):
            lifts = self._compute_lifts(score_index, fit.terms.take_rows(moved))
            if len(reverted := moved[lifts < self.options.min_lift**_MOVED_LIFT_EXPONENT]):
                terms = replace(fit.terms, frozen=fit.terms.frozen.copy())
                terms.ends[reverted], terms.frozen[reverted] = update.terms.ends[reverted], True
                fit = evaluate_terms(terms)
        weighted_rules = fit.terms.weights[1:].nonzero()[0] + 1
        return replace(fit, terms=fit.terms.take_rows([0, *weighted_rules]))

    def _compute_lifts(self, score_index: int, terms: Terms) -> Array:
        """Return the odds of each rule's class where it fires, divided by the overall odds.

        A vetoed rule gets 0, so that no step adds it, moves a ramp to it or prunes a rule to it.
        """
        fires, weights = (
            terms.sharpen_ramps().compute_degrees(self.bins, self.rows),
            self.data.weights,
        )
        class_total = self._class_totals[score_index]
        other_total = self._class_totals.sum() - class_total
        class_hits = fires @ (weights * (self.data.target == score_index))
        class_rates = class_hits / (class_total + 1e-20)
        other_rates = np.maximum(fires @ weights - class_hits, 0) / (other_total + 1e-20)
        true_rates, false_rates = np.where(
            terms.signs > 0, [class_rates, other_rates], [other_rates, class_rates]
        )
        if self.data.vetoes:
            true_rates *= [not self._is_vetoed(score_index, terms, i) for i in range(len(terms))]
        return np.asarray(true_rates / (false_rates + 1e-20))

    def _is_vetoed(self, score_index: int, terms: Terms, index: int) -> bool:
        def match_selectors(attribute_indices: frozenset[int]) -> Array:
            term = terms.take_rows([index]).sharpen_ramps()
            term.attribute_indices[~np.isin(term.attribute_indices, [*attribute_indices])] = -1
            return np.asarray(term.compute_degrees(self.bins, self.rows)[0] >= 0.5)

        class_index = self.get_class_index(score_index, terms.signs[index])
        tested = terms.attribute_indices[index].tolist()
        return is_vetoed(self.data.vetoes, class_index, tested, match_selectors)

    def _has_low_lift(self, score_index: int, terms: Terms, index: int) -> bool:
        lift = self._compute_lifts(score_index, terms.take_rows([index]))[0]
        return bool(lift < self.options.min_lift)

    def refit_parameters(self, rounds: int = 1, sample_factor: int = 1) -> None:
        """Take one step for the carry and one for each score, in each of up to `rounds` rounds.

        `sample_factor` multiplies the number of samples that a step uses.
        """
        for _ in range(rounds):
            self._fit_carry()
            improvement = 0.0
            for score_index in range(len(self.terms)):
                loss = self.build_loss(score_index)
                model = self._build_model(score_index, loss, sample_factor)
                improvement += self._take_step(score_index, model, loss)
            has_converged = improvement < 0.1 * self.options.min_penalised_gain
            if has_converged and self.data.previous_scores is None:
                break
        self._count_at_last_refit = self.condition_count

    def _take_step(self, score_index: int, model: QuadraticModel, loss: LogisticLoss) -> float:
        """Apply the step of `model` if it lowers the loss, and return the improvement."""
        initial_loss = self._compute_loss(score_index, loss)
        fit = self._search_line(score_index, model.compute_update(), loss, initial_loss, 0)
        if fit.loss_change < 0:
            self.accept_fit(score_index, fit)
            return -fit.loss_change
        return 0.0

    def _fit_carry(self) -> None:
        previous, weights = self.data.previous_scores, self.data.weights
        if previous is not None:
            scores = self._offsets + self._term_scores
            odds = np.exp(np.maximum(scores - scores.max(axis=0), -40))
            probabilities = odds / odds.sum(axis=0)
            centred = previous - (probabilities * previous).sum(axis=0)
            gradients = centred[self.data.target, self.rows]
            curvatures = np.maximum((probabilities * centred**2).sum(axis=0), gradients**2 / 4)
            self.carry += float(weights @ gradients / (weights @ curvatures + 1))
        self._update_offsets()

    def grow_rules(self, target_count: int, max_count: int | None = None) -> bool:
        """Add rules until they have `target_count` conditions, but never more than `max_count`.

        Returns False if no useful rule is left to add.
        """
        priorities, max_count = self._priorities, max_count or target_count
        score_count = len(priorities)
        max_stalled = _MAX_STALLED_ITERATIONS if score_count > 1 else _MAX_STALLED_ITERATIONS_BINARY
        missing_count = target_count - self.condition_count
        for _ in range(_MAX_STEPS_PER_CONDITION * (missing_count + score_count + 1)):
            if self.condition_count >= target_count:
                break
            index = int(priorities.argmax())
            if priorities[index] < 0:
                return False
            gain = self._add_best_candidate(index, max_count - self.condition_count)
            priorities *= 1 + _PRIORITY_AGEING / score_count
            self._failure_counts[index] = 0 if gain else self._failure_counts[index] + 1
            if self._failure_counts[index] >= max_stalled:
                priorities[index] = -1
            else:
                priorities[index] = gain or min(priorities[index], 1e9) / 4
            refit_threshold = (self._count_at_last_refit + score_count) * (1 + _REFIT_GROWTH)
            if score_count > 1 and self.condition_count > refit_threshold:
                self.refit_parameters()
        return True

    def add_rule_for_empty_classes(self, max_count: int) -> None:
        """Give each score without rules one that clearly helps, within `max_count` conditions.

        The validation samples may contain too few of a rare class to show that it needs a rule.
        """
        for index, terms in enumerate(self.terms):
            class_size = np.count_nonzero(self.data.target == index)
            has_samples = min(class_size, len(self.rows) - class_size) >= _FIRST_RULE_MIN_SAMPLES
            if len(terms) == 1 and self.condition_count < max_count and has_samples:
                loss = self.build_loss(index)
                original = TermsFit(terms, self._term_scores[index].copy(), 0)
                max_loss = _FIRST_RULE_MAX_LOSS_RATIO * self._compute_loss(index, loss)
                self._add_best_candidate(index, max_count - self.condition_count)
                self.refit_parameters(2)
                if self._compute_loss(index, loss) > max_loss:
                    self.accept_fit(index, original)

    def _add_best_candidate(self, score_index: int, budget: int) -> float:
        """Add the best candidate that lowers the true loss, and return its penalised gain.

        If there is none, refit the current terms instead, and return 0.
        """
        loss, min_gain = self.build_loss(score_index), self.options.min_penalised_gain
        model = self._build_model(score_index, loss)
        initial_loss = self._compute_loss(score_index, loss)
        signs = (1, -1) if len(self._class_totals) == 2 else (1,)
        permitted = {
            sign: self._permitted[self.get_class_index(score_index, sign)] for sign in signs
        }
        candidates, penalised_gains = self._search.find_candidates(
            model, permitted, budget, is_retry=self._failure_counts[score_index] % 2 == 1
        )
        attempt_count = 0
        for index in np.argsort(-penalised_gains, kind="stable").tolist():
            if not penalised_gains[index] >= min_gain or attempt_count == _MAX_ATTEMPTS:
                break
            if self._has_low_lift(score_index, candidates.terms, index):
                continue
            attempt_count += 1
            target_change = -max(min_gain, candidates.gains[index] / 4) / 2
            update = model.compute_update_with_candidate(candidates, index)
            fit = self._search_line(score_index, update, loss, initial_loss, target_change)
            if fit.loss_change < -min_gain / 4:
                self.accept_fit(score_index, fit)
                self._search.mark_attributes_used(fit.terms)
                return float(penalised_gains[index])
        self._take_step(score_index, model, loss)
        return 0.0

    def prune_rules(self, max_count: int) -> None:
        """Remove rules and selectors down to `max_count` conditions, cheapest first."""
        if self.condition_count <= max_count:
            return
        removals = [self._find_cheapest_removal(index) for index in range(len(self.terms))]
        up_to_date = set(range(len(removals)))
        while self.condition_count > max_count:
            index = min(range(len(removals)), key=lambda index: removals[index][0])
            fit = removals[index][1]
            assert fit
            if index not in up_to_date:
                # The cost may have risen, if another class has since lost an equivalent rule.
                loss = self.build_loss(index)
                change = loss.compute_loss(fit.terms, fit.score) - self._compute_loss(index, loss)
                expected = fit.loss_change + abs(fit.loss_change) / 2
                if change > expected + self.options.min_penalised_gain:
                    removals[index] = self._find_cheapest_removal(index)
                    up_to_date.add(index)
                    continue
            self.accept_fit(index, fit)
            up_to_date = {index}
            if self.condition_count > max_count:
                removals[index] = self._find_cheapest_removal(index)

    def _find_cheapest_removal(self, score_index: int) -> tuple[float, TermsFit | None]:
        """Return the lowest loss per condition of removing one rule or selector, and that fit."""
        terms = self.terms[score_index]
        best_cost, best_fit = np.inf, None
        if len(terms) == 1:
            return best_cost, best_fit
        loss, lengths = self.build_loss(score_index), terms.lengths
        model = self._build_model(score_index, loss)
        initial_loss = self._compute_loss(score_index, loss)
        rules, slots = ((terms.attribute_indices >= 0) & (lengths > 1)[:, None]).nonzero()
        shortened = model.evaluate_candidates(terms.clear_slots(rules, slots), rules)
        # These arrays list the removal of each entire rule, and then that of each selector.
        savings = np.concatenate([lengths[1:], np.ones(len(rules))])
        estimates = np.concatenate([model.compute_removal_costs()[1:], -shortened.gains]) / 2
        attempt_count = 0
        for index in np.argsort(estimates / savings, kind="stable").tolist():
            lower_bound = (estimates[index] - model.gain / 2) / savings[index]
            if lower_bound >= best_cost or attempt_count == 2 * _MAX_ATTEMPTS:
                break
            if (candidate := index + 1 - len(terms)) < 0:
                update = model.compute_update(removed=index + 1)
            elif self._has_low_lift(score_index, shortened.terms, candidate):
                continue
            else:
                update = model.compute_update_with_candidate(shortened, candidate)
            attempt_count += 1
            target_change = 2 * estimates[index] + self.options.min_penalised_gain
            fit = self._search_line(score_index, update, loss, initial_loss, target_change)
            if fit.loss_change / savings[index] < best_cost:
                best_cost, best_fit = fit.loss_change / savings[index], fit
            if fit.loss_change < target_change:
                break
        return best_cost, best_fit

    def remove_redundant_rules(self) -> None:
        """Remove the rules that duplicate an earlier rule, or that have lost most of their lift."""
        min_lift = self.options.min_lift**_FINAL_LIFT_EXPONENT
        for index in range(len(self.terms)):
            while True:
                loss = self.build_loss(index)
                model = self._build_model(index, loss)
                is_redundant = model.find_redundant_terms()
                is_redundant |= self._compute_lifts(index, self.terms[index]) < min_lift
                if not is_redundant[1:].any():
                    break
                update = model.compute_update(removed=int(is_redundant.nonzero()[0][-1]))
                self.accept_fit(index, self._search_line(index, update, loss, 0, -np.inf))


def _compute_odds(scores: Array) -> Array:
    return np.exp(scores.clip(-_MAX_SCORE, _MAX_SCORE).astype(np.float64))
