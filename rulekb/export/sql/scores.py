"""Translation of selectors, class scores and novelty tests to SQL, mirroring the engine."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rulekb.engine.program import compile_program
from rulekb.engine.rows import SCORE_DECIMALS, RowEngine
from rulekb.engine.scoring import NoveltyDetector, requires_value
from rulekb.export.sql.builder import QueryBuilder
from rulekb.export.sql.expressions import (
    FALSE,
    build_and,
    build_case,
    build_count,
    build_or,
    build_sum,
)
from rulekb.language.literals import format_name
from rulekb.model import AttributeType, Match, Selector
from rulekb.model.intervals import holds_on_missing, selector_to_intervals

_MIN_EXPONENT = -700  # PostgreSQL raises an error where exp() underflows to 0.

ClassScores = tuple[list[str], str, list[str]]
"""The score columns, the column of the best class, and the conditions that reject it."""


class ScoreTranslator:
    """Adds the class scores of `engine` to `builder`.

    `values` maps the index of each of the scorer's attributes to its SQL column.
    """

    def __init__(self, engine: RowEngine, builder: QueryBuilder, values: dict[int, str]) -> None:
        self._engine, self._scorer, self._builder = engine, engine.scorer, builder
        self._dialect, self._format_number = builder.dialect, builder.dialect.format_number
        self._attributes = {attribute.name: attribute for attribute in self._scorer.columns}
        self.values = {a.name: values[index] for index, a in enumerate(self._scorer.columns)}

    def add_evidence_scores(self) -> ClassScores:
        """Sum each class's prior and rule weights. With costs, the best class is the cheapest."""
        scorer, engine, add_column = self._scorer, self._engine, self._builder.add_column
        class_terms: list[list[str]] = [[] for _ in scorer.priors]
        for (rule_index, class_index), weight in zip(
            scorer.terms.tolist(), scorer.weights.tolist(), strict=True
        ):
            selectors = scorer.selectors[rule_index]
            ramps = (self._build_ramp(selector) for selector in selectors if selector.ramp)
            amount = " * ".join([self._format_number(weight), *ramps])
            fires = build_and(self._build_test(s) for s in selectors if not s.ramp)
            term = self._append_rule_name(build_case([(fires, amount)], 0), rule_index)
            class_terms[class_index].append(term)
        totals = [
            add_column(f"{name} evidence", build_sum(terms))
            for name, terms in zip(engine.rulebase.class_names, class_terms, strict=True)
        ]
        no_evidence = f"{self.build_rounding(self._dialect.build_max(totals))} <= 0"
        rejections = [no_evidence] if engine.rulebase.unknown.no_evidence else []
        scores = [
            add_column("score", self.build_rounding(f"({total} + {self._format_number(prior)})"))
            for total, prior in zip(totals, scorer.priors.tolist(), strict=True)
        ]
        if engine.costs is None:
            return scores, self.add_argmax(scores), rejections
        probabilities, gains = self.add_softmax(scores), []
        for costs in engine.costs.T.tolist():
            expected_gain = build_sum(
                f"{self._format_number(-cost)} * {probability}"
                for cost, probability in zip(costs, probabilities, strict=True)
            )
            gains.append(add_column("gain", self.build_rounding(expected_gain)))
        return scores, self.add_argmax(gains), rejections

    def add_cover_scores(self) -> ClassScores:
        """Score each class by its best-matching rule. The rules' ranks break a tie."""
        scorer, add_column, scores, ranks = self._scorer, self._builder.add_column, [], []
        for class_index, name in enumerate(self._engine.rulebase.class_names):
            rule_indices = scorer.terms[scorer.terms[:, 1] == class_index, 0]
            ranked = sorted(rule_indices, key=lambda index: -scorer.rules[index].tie_break_rank)
            degrees = [self._append_rule_name(self._build_rule_degree(i), i) for i in ranked]
            best_degree = add_column(f"{name} degree", self._dialect.build_max(["0", *degrees]))
            branches = (
                (f"{degree} = {best_degree}", self._format_number(rank))
                for degree, index in zip(degrees, ranked, strict=True)
                if (rank := scorer.rules[index].tie_break_rank) > 0
            )
            ranks.append(build_case(branches, 0))
            scores.append(add_column("score", self.build_rounding(best_degree, 12)))
        top_score = self.add_maximum(scores)
        ranks = [
            add_column("rank", build_case([(f"{score} = {top_score}", rank)], -1))
            for score, rank in zip(scores, ranks, strict=True)
        ]
        rejections = []
        if scorer.match is Match.STRICT:
            top_rank = add_column("highest", self._dialect.build_max(ranks))
            tie_count = build_count(f"{rank} = {top_rank}" for rank in ranks)
            rejections = [f"{top_score} = 0", f"{tie_count} > 1"]
        return scores, self.add_argmax(ranks), rejections

    def add_maximum(self, values: Sequence[str]) -> str:
        return self._builder.add_column("top", self._dialect.build_max(values))

    def add_argmax(self, values: Sequence[str]) -> str:
        """Add a column with the index of the first maximum of `values`."""
        maximum = self.add_maximum(values)
        branches = ((f"{value} = {maximum}", index) for index, value in enumerate(values))
        return self._builder.add_column("best", build_case(branches))

    def add_softmax(self, scores: Sequence[str]) -> list[str]:
        """Add the columns for the softmax of `scores`, and return each class's probability."""
        maximum, add_column = self.add_maximum(scores), self._builder.add_column
        exponents = (
            self._dialect.build_max([f"{score} - {maximum}", str(_MIN_EXPONENT)])
            for score in scores
        )
        numerators = [add_column("odds", f"exp({exponent})") for exponent in exponents]
        denominator = add_column("all odds", build_sum(numerators))
        return [f"{numerator} / {denominator}" for numerator in numerators]

    def build_rounding(self, value: str, decimals: int = SCORE_DECIMALS) -> str:
        scale = self._format_number(10**decimals)
        return f"round({value} * {scale}) / {scale}"

    def iter_novelty_branches(self, best: str) -> Iterator[tuple[str, str]]:
        """Yield, for each class with novelty bounds, when it is `best` and by how much it fails.

        The amount is the summed excess over the bounds minus their tolerance.
        """
        detector = NoveltyDetector(self._engine.rulebase, np.float64)
        extents = iter(detector.program.extents.tolist())
        for class_index, bounds in zip(detector.class_indices, detector.class_bounds, strict=True):
            excess = build_sum(
                build_case(
                    [
                        (
                            f"{self.values[selector.attribute]} IS NULL",
                            int(requires_value(selector)),
                        ),
                        (self._build_test(selector), 0),
                    ],
                    self._build_distance(selector, extent),
                )
                for selector, extent in zip(bounds.selectors, extents, strict=False)
            )
            yield f"{best} = {class_index}", f"{excess} - {self._format_number(bounds.tolerance)}"

    def _append_rule_name(self, expression: str, rule_index: int) -> str:
        return f"{expression}  -- {format_name(self._scorer.rules[rule_index].name)}\n     "

    def _build_test(self, selector: Selector) -> str:
        """Build a condition that is true where `selector` holds, and false or NULL elsewhere."""
        value = self.values[selector.attribute]
        intervals = selector_to_intervals(selector, self._attributes[selector.attribute])
        inside = self._builder.build_interval_test(value, value, intervals)
        return build_or([inside, f"{value} IS NULL" if holds_on_missing(selector) else FALSE])

    def _build_ramp(self, selector: Selector) -> str:
        """Build the degree, from 0 to 1, of a `selector` with a ramp."""
        program = compile_program([[selector]], self._scorer.columns, np.float64)
        midpoint, width, if_missing = program.ramps[0].tolist()
        value = self.values[selector.attribute]
        ratio = self._dialect.build_ratio(f"({value} - {self._format_number(midpoint)})", width)
        degree = self._dialect.build_max(["0", f"{ratio} + 0.5"])
        clipped = self._dialect.build_min(["1", degree])
        return build_case([(f"{value} IS NULL", self._format_number(if_missing))], clipped)

    def _build_rule_degree(self, rule_index: int) -> str:
        """Build a rule's degree of match: 0 or 1 if matching is strict, or else from 0 to 1."""
        selectors = self._scorer.selectors[rule_index]
        if self._scorer.match is Match.STRICT:
            return build_case([(build_and(map(self._build_test, selectors)), 1)], 0)
        shortfalls: dict[str, list[str]] = defaultdict(list)
        for selector in selectors:
            shortfalls[selector.attribute].append(f"({self._build_shortfall(selector)})")
        total = build_sum(map(self._dialect.build_max, shortfalls.values()))
        return f"1 - {total} / {self._format_number(self._scorer.attribute_count)}"

    def _build_shortfall(self, selector: Selector) -> str:
        """Build 1 minus the degree of `selector` under flexible matching."""
        if selector.ramp:
            return f"1 - {self._build_ramp(selector)}"
        distance = self._build_distance(selector, self._attributes[selector.attribute].extent or 0)
        capped = self._dialect.build_min(["1", distance])
        return build_case([(self._build_test(selector), 0)], capped)

    def _build_distance(self, selector: Selector, extent: float) -> str:
        """Build the distance to the nearest value that `selector` allows, in units of `extent`.

        It is 1 where no distance is defined: for a nominal, missing or unseen value.
        """
        value, attribute = self.values[selector.attribute], self._attributes[selector.attribute]
        endpoints, number = [], self._format_number
        for *_, low, high in compile_program([[selector]], [attribute], np.float64).bounds.tolist():
            if low > high:  # The interval lies between two integer levels.
                endpoints.append(
                    build_case([(f"{value} < {number(low)}", number(low))], number(high))
                )
            else:
                endpoints += [number(e) for e in (low, high) if math.isfinite(e)]
        if not (endpoints and extent) or attribute.kind is AttributeType.NOMINAL:
            return "1"
        nearest = self._dialect.build_min([f"abs({value} - {e})" for e in dict.fromkeys(endpoints)])
        has_distance = f"{value} >= 0" if attribute.is_categorical else f"{value} IS NOT NULL"
        return build_case([(has_distance, self._dialect.build_ratio(nearest, extent))], 1)
