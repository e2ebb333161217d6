"""What each rule and selector did on some samples, as means, for an explanation."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rulekb.engine.logic import LogicTrace
from rulekb.engine.logic_inspection import LogicInspection
from rulekb.engine.matching import sum_match_statistics
from rulekb.engine.scoring import NoveltyDetector, Scorer
from rulekb.model import Attribute, Match
from rulekb.model.explanation import Check, Contribution, RuleTrace
from rulekb.model.pixels import Array


class SelectorInspection:
    """Matches the conjunctions of `matcher` on `values`, of shape (columns, samples).

    `weights` has an entry for each sample, and `unseen` the text of undeclared categories. The
    attribute `values` has the typical value of each column.
    """

    def __init__(
        self,
        matcher: Scorer | NoveltyDetector,
        values: Array,
        weights: Array,
        unseen: Mapping[str, str],
    ) -> None:
        self._conjunctions, self._unseen = matcher.selectors, unseen
        self._offsets = matcher.program.offsets.tolist()
        rule_sums = np.zeros((len(matcher.selectors), 3))
        selector_sums = np.zeros((len(matcher.program.selectors), 3))
        sum_match_statistics(values, matcher.program, weights, rule_sums, selector_sums)
        self._firing_rates, self._degrees, self._weighted_degrees = (rule_sums / len(weights)).T
        self._selector_means = selector_sums / len(weights)
        typical = zip(matcher.columns, _iter_typical_values(matcher.columns, values), strict=True)
        self.values = {a.name: unseen.get(a.name, value) for a, value in typical}

    def build_checks(self, index: int) -> tuple[Check, ...]:
        """Return the checks of conjunction `index`. Each holds if it does for most samples."""
        means = self._selector_means[self._offsets[index] : self._offsets[index + 1]].tolist()
        return tuple(
            Check(
                selector,
                self.values[selector.attribute],
                fraction > 0.5,
                None if math.isnan(distance) else distance,
                degree,
                selector.attribute in self._unseen,
                fraction,
            )
            for selector, (fraction, distance, degree) in zip(
                self._conjunctions[index], means, strict=True
            )
        )


def _iter_typical_values(
    attributes: Sequence[Attribute], values: Array
) -> Iterator[float | str | None]:
    """Yield the mean of each numeric attribute, or the most common category, ignoring NaN."""
    means = values.mean(axis=1) if values.shape[1] > 1 else values[:, 0]
    for attribute, value, row in zip(attributes, means.tolist(), values, strict=True):
        is_mean_unusable = len(row) > 1 and (attribute.is_categorical or math.isnan(value))
        if is_mean_unusable and len(present := row[~np.isnan(row)]):
            value = find_mode(present) if attribute.is_categorical else present.mean()
        yield attribute.decode_value(value)


def find_mode(indices: Array) -> int:
    """Return the most common of some non-negative `indices`, or the lowest in a tie."""
    return int(indices[0] if len(indices) == 1 else np.bincount(indices.astype(int)).argmax())


class LevelInspection(SelectorInspection):
    """The rules of one level. `weights` are the factors of its scores in the final scores.

    `trace` is the result of the scorer's logic. It is computed here if it is needed and None.
    """

    def __init__(
        self,
        scorer: Scorer,
        values: Array,
        weights: Array,
        unseen: Mapping[str, str],
        trace: LogicTrace | None,
    ) -> None:
        super().__init__(scorer, values, weights, unseen)
        self.logic = None
        if scorer.logic:
            trace = trace or scorer.logic.run(values[: len(scorer.attributes)])
            self.logic = LogicInspection(
                scorer.logic, scorer.level_number, trace, self.values, unseen
            )
        self._scorer, self._mean_weight = scorer, float(weights.sum()) / len(weights)
        self._effects = self._degrees if scorer.match is Match.EVIDENCE else self._firing_rates

    def trace_relevant_rules(self) -> tuple[RuleTrace, ...]:
        """Return the rules with an effect and, for covers, the nearest of each unmatched class."""
        traces = [self._trace_rule(index) for index in np.flatnonzero(self._effects).tolist()]
        if self._scorer.match is not Match.EVIDENCE:
            for class_index in range(len(self._scorer.priors)):
                traces += self._trace_nearest_rule(class_index, only_if_unmatched=True)
        return tuple(traces)

    def trace_failed_rules(self, class_index: int) -> list[RuleTrace]:
        """Return the failed rules for a class, strongest first, or else its nearest cover."""
        if self._scorer.match is not Match.EVIDENCE:
            return self._trace_nearest_rule(class_index)
        (rules, classes), weights = self._scorer.terms.T, self._scorer.weights
        failed = np.flatnonzero(
            (classes == class_index) & (weights > 0) & (self._effects[rules] < 1)
        )
        return [*map(self._trace_rule, rules[failed[np.argsort(-weights[failed])]].tolist())]

    def iter_evidence(self, class_names: Sequence[str]) -> Iterator[Contribution]:
        """Yield what the priors and the rules' weights contribute to the final scores."""
        level_number = self._scorer.level_number
        for name, prior in zip(class_names, self._scorer.priors.tolist(), strict=True):
            if amount := _remove_float32_noise(prior) * self._mean_weight:
                yield Contribution("prior", name, amount, level_number, "prior")
        for index in np.flatnonzero(self._weighted_degrees).tolist():
            rule, degree = self._scorer.rules[index], float(self._weighted_degrees[index])
            for conclusion in rule.conclusions:
                amount = (conclusion.weight or 0) * degree
                yield Contribution(rule.name, conclusion.class_name, amount, level_number, "rule")

    def _trace_rule(self, index: int) -> RuleTrace:
        scorer, checks, degree = self._scorer, self.build_checks(index), float(self._effects[index])
        if scorer.match is Match.FLEXIBLE:
            shortfalls: dict[str, float] = {}
            for check in checks:
                name = check.selector.attribute
                shortfalls[name] = max(shortfalls.get(name, 0), 1 - check.degree)
            degree = round(1 - sum(shortfalls.values()) / scorer.attribute_count, 12)
        firing_rate = float(self._firing_rates[index])
        trace = RuleTrace(scorer.rules[index], scorer.level_number, firing_rate, degree, checks)
        return self.logic.complete_trace(trace) if self.logic else trace

    def _trace_nearest_rule(
        self, class_index: int, only_if_unmatched: bool = False
    ) -> list[RuleTrace]:
        """Return the class's failed rule that came closest to firing, if there is one."""
        rules = self._scorer.terms[self._scorer.terms[:, 1] == class_index, 0]
        failed = rules[self._firing_rates[rules] < 1]
        if not len(failed) or (only_if_unmatched and self._firing_rates[rules].any()):
            return []
        cumulative_shortfalls = np.r_[0, np.cumsum(1 - self._selector_means[:, 2])]
        shortfalls = np.diff(cumulative_shortfalls[self._offsets])
        return [self._trace_rule(int(failed[shortfalls[failed].argmin()]))]


def _remove_float32_noise(number: float) -> float:
    """Return the decimal that was written, if `number` was stored in single precision."""
    return float(f"{number:.7g}") if np.float32(number) == number else number
