"""The SQL query that labels a table: overrides, rejections, and the handling of missing values."""

import math
from collections.abc import Iterable, Sequence

from rulekb.engine.levels import CERTAIN_MARGIN, requires_any_value
from rulekb.engine.rows import UNDECIDED, RowEngine
from rulekb.engine.undecided import SCORE_TOLERANCE, compute_weight_range
from rulekb.errors import OptionError, RulekbError
from rulekb.export.sql.builder import QueryBuilder
from rulekb.export.sql.dialects import DIALECTS
from rulekb.export.sql.expressions import (
    FALSE,
    TRUE,
    build_and,
    build_case,
    build_count,
    build_not_false,
    build_or,
    build_sum,
    quote_identifier,
)
from rulekb.export.sql.logic import LogicTranslator
from rulekb.export.sql.scores import ScoreTranslator
from rulekb.language.literals import quote_string
from rulekb.model import Match, RuleBase


def to_sql(
    rulebase: RuleBase,
    table: str,
    unknown: str,
    match: Match | None = None,
    closed_set: bool = False,
    dialect: str = "sqlite",
    probabilities: bool = False,
) -> str:
    """Return a query in `dialect` that selects the columns of `table` and `predicted`.

    A row without a class gets the text `unknown`. `match`, `closed_set` and `probabilities`
    have the same meaning as for `classify`.
    """
    if rulebase.image:
        raise RulekbError("only rules for a table can be written as SQL; these are for images")
    if dialect not in DIALECTS:
        raise OptionError(f"`dialect` is one of {', '.join(DIALECTS)}, not {dialect!r}")
    engine, builder = RowEngine(rulebase, match, closed_set), QueryBuilder(DIALECTS[dialect])
    names_by_key: dict[bytes, str] = {}  # Identifiers ignore the case of ASCII letters only.
    for name in (attribute.name for attribute in engine.attributes):
        if (earlier_name := names_by_key.setdefault(name.encode().lower(), name)) != name:
            raise RulekbError(f"SQL cannot tell the columns {earlier_name!r} and {name!r} apart")
    decision, format_string = _DecisionTranslator(engine, builder), builder.dialect.format_string
    label, row_filter = decision.add_final_label()
    class_names = (
        (f"{label} = {index}", format_string(name))
        for index, name in enumerate(rulebase.class_names)
    )
    expressions = {"predicted": build_case(class_names, format_string(unknown))}
    if probabilities:
        expressions |= decision.add_confidence_outputs(label)
    input_names, outputs = {attribute.name.lower() for attribute in rulebase.attributes}, {}
    for name, expression in expressions.items():
        while name.lower() in input_names:
            name += "_"
        outputs[name] = expression
    title = f"The rule base {quote_string(rulebase.title)} under {engine.match} matching"
    query = builder.build_query(outputs, row_filter, quote_identifier(table))
    return f"-- {title}, for {builder.dialect.title}.\n{query}"


class _DecisionTranslator:
    """Adds the columns that turn class scores into a label, in the same order as `engine`.

    The constructor adds those of a single completion of a row: `_scores`, the `_best` class,
    and `_label`, which is -1 where the best class is rejected.
    """

    def __init__(self, engine: RowEngine, builder: QueryBuilder) -> None:
        self._engine, self._builder = engine, builder
        self._logic = LogicTranslator(engine, builder)
        self._scoring = scoring = ScoreTranslator(engine, builder, self._logic.value)
        rulebase, overrides, values = engine.rulebase, engine.scorer.overrides, self._logic.value
        self._raw_scores, self._best, rejections = (
            scoring.add_evidence_scores()
            if engine.match is Match.EVIDENCE
            else scoring.add_cover_scores()
        )
        no_rule_fires = always_fires = FALSE
        if overrides and overrides.otherwise_column is not None:
            no_rule_fires = f"{values[overrides.otherwise_column]} = 0"
            rejections = [build_and([f"NOT {no_rule_fires}", build_or(rejections)])]
            default_class = rulebase.class_names.index(str(rulebase.otherwise))
            self._override_best_class([(no_rule_fires, default_class)])
        if overrides and overrides.required_column is not None:
            rejections.append(f"{values[overrides.required_column]} = 0")
        if requires_any_value(rulebase, engine.attributes):
            rejections.append(
                build_and(f"{scoring.values[a.name]} IS NULL" for a in engine.attributes)
            )
        if rulebase.unknown.envelopes and not engine.closed_set:
            novelty = build_case(scoring.iter_novelty_branches(self._best), 0)
            rejections.append(f"{scoring.build_rounding(novelty)} > 0")
        self._scores = self._add_overridden_scores(self._raw_scores, no_rule_fires)
        if overrides and overrides.always_column is not None:
            always_fires = f"{values[overrides.always_column]} > 0"
            self._override_best_class(
                (f"{values[overrides.always_column]} = {number}", class_index)
                for number, class_index in enumerate(overrides.always_classes, 1)
            )
        self._always_fires = always_fires
        if engine.match is not Match.EVIDENCE:  # `always` leaves probabilities unchanged.
            self._scores = self._add_overridden_scores(self._scores, always_fires)
        is_rejected = FALSE if engine.closed_set else build_or(rejections)
        label = build_case([(always_fires, self._best), (is_rejected, -1)], self._best)
        self._label = builder.add_column("label", label)

    def add_final_label(self) -> tuple[str, str]:
        """Return the row's class index or -1, and a condition that selects one of its completions.

        A row with an undecided label gets a class only if all its completions agree on it.
        """
        add_column, completion = self._builder.add_column, self._builder.completion_index
        label, undecided = self._label, self._add_undecided_test()
        if not completion:
            final_label = build_case([(undecided, -1)], label)
            return self._best if self._engine.closed_set else final_label, TRUE

        def add_aggregate(function: str, condition: str, value: str) -> str:
            window = self._builder.dialect.completion_window
            return add_column(function, f"{function}({build_case([(condition, value)])}) {window}")

        outcome = add_column("outcome", build_case([(undecided, UNDECIDED)], label))
        low, high = (add_aggregate(name, f"{completion} > 0", outcome) for name in ("min", "max"))
        is_uncertain = build_case([(build_or([undecided, self._logic.has_unseen]), 1)], 0)
        uncertain = add_aggregate("max", f"{completion} = 0", is_uncertain)
        original_label = add_aggregate("max", f"{completion} = 0", label)
        unanimous = f"coalesce({low} = {high} AND {low} <> {UNDECIDED}, {FALSE})"
        final_label = add_column(
            "index", build_case([(f"{uncertain} = 1 AND NOT {unanimous}", -1)], label)
        )
        # The original row is kept, unless the completions agree on a different label.
        changed = f"{uncertain} = 1 AND {unanimous} AND {low} <> {original_label}"
        row_filter = f"{completion} = {build_case([(changed, 1)], 0)}"
        return self._best if self._engine.closed_set else final_label, row_filter

    def add_confidence_outputs(self, label: str) -> dict[str, str]:
        """Return the confidence in `label` and each class's probability or score, by name."""
        match, prefix, values = self._engine.match, "score", self._scores
        top_score = self._scoring.add_maximum(values)
        tie_count = build_count(f"{score} = {top_score}" for score in values)
        confidence = f"{top_score} * {self._builder.dialect.format_number(1)} / {tie_count}"
        if match is Match.EVIDENCE:
            prefix, values = "probability", self._scoring.add_softmax(values)
            branches = ((f"{self._best} = {i}", p) for i, p in enumerate(values))
            confidence = build_case([(self._always_fires, 1), *branches])
        elif match is Match.STRICT:
            confidence = build_case([(f"{label} < 0", 0)], confidence)
        names = (f"{prefix}_{name}" for name in self._engine.rulebase.class_names)
        outputs = {"confidence": confidence, **dict(zip(names, values, strict=True))}
        return {name: self._scoring.build_rounding(value, 6) for name, value in outputs.items()}

    def _override_best_class(self, branches: Iterable[tuple[str, int]]) -> None:
        self._best = self._builder.add_column("best", build_case(branches, self._best))

    def _add_overridden_scores(self, raw_scores: list[str], is_overridden: str) -> list[str]:
        """Return `raw_scores`, but with the best class certain where `is_overridden` holds."""
        if is_overridden == FALSE:
            return raw_scores
        winner, loser = (0, -CERTAIN_MARGIN) if self._engine.match is Match.EVIDENCE else (1, 0)
        scores = []
        for index, raw_score in enumerate(raw_scores):
            certain_score = build_case([(f"{self._best} = {index}", winner)], loser)
            score = build_case([(is_overridden, certain_score)], raw_score)
            scores.append(self._builder.add_column("score", score))
        return scores

    def _add_undecided_test(self) -> str:
        """Add the test that an undecided condition could change the label.

        It mirrors `UndecidedCheck.find_undecided`.
        """
        overrides, check = self._engine.scorer.overrides, self._engine.scorer.undecided_check
        if overrides is None or check is None:
            return FALSE
        conditions, label = self._logic.conditions, self._label
        rule_conditions = [conditions[index] for index in check.score_conditions]
        nullable = [i for i in check.score_conditions if i not in self._logic.two_valued]
        test = build_or(f"({conditions[index]}) IS NULL" for index in nullable)
        if check.can_compare_scores and nullable:
            could_change = (
                self._build_close_score_test(rule_conditions)
                if self._engine.scorer.match is Match.EVIDENCE
                else self._build_competing_cover_test(rule_conditions)
            )
            test = build_and([test, build_or([f"{label} < 0", could_change])])
        if overrides.otherwise_column is not None:
            no_rule_fires = f"{self._logic.value[overrides.otherwise_column]} = 0"
            contested = build_not_false(conditions[overrides.otherwise_contested])
            test = build_case([(no_rule_fires, contested)], test)
        critical = [conditions[index] for index in check.critical_conditions]
        required = [conditions[index] for index in overrides.required_conditions]
        test = build_and([test, *map(build_not_false, required)])
        test = build_or([test, *(f"({condition}) IS NULL" for condition in critical)])
        branches = []
        for index, class_index in zip(
            overrides.always_conditions, overrides.always_classes, strict=True
        ):
            could_override = f"({conditions[index]}) IS NULL AND {label} <> {class_index}"
            branches += [(conditions[index], FALSE), (could_override, TRUE)]
        return self._builder.add_column("undecided", build_case(branches, test))

    def _build_close_score_test(self, rule_conditions: Sequence[str]) -> str:
        """Build the test that the undecided rules' weights could let another class win."""
        format_number = self._builder.dialect.format_number
        undecided_weight = build_sum(
            build_case([(f"({condition}) IS NULL", format_number(compute_weight_range(rule)))], 0)
            for condition, rule in zip(rule_conditions, self._engine.scorer.rules, strict=True)
        )
        best = self._scoring.add_argmax(self._raw_scores)
        top_score = self._scoring.add_maximum(self._raw_scores)
        slack = self._builder.add_column("slack", undecided_weight)
        return build_or(
            f"({best} <> {index} AND {score} >= {top_score} - {slack} - {SCORE_TOLERANCE})"
            for index, score in enumerate(self._raw_scores)
        )

    def _build_competing_cover_test(self, rule_conditions: Sequence[str]) -> str:
        """Build the test that another class's rule could fire and rank as high as the label's."""
        format_number, label = self._builder.dialect.format_number, self._label
        rules = zip(rule_conditions, self._engine.scorer.rules, strict=True)
        supporting, competing = [], []
        for condition, rule in sorted(rules, key=lambda pair: -pair[1].tie_break_rank):
            classes = [
                *map(self._engine.rulebase.class_names.index, sorted(rule.supported_classes))
            ]
            rank = format_number(rule.tie_break_rank)
            supports_label = build_or(f"{label} = {index}" for index in classes)
            supports_other = build_or(f"{label} <> {index}" for index in classes)
            supporting.append((build_and([condition, supports_label]), rank))
            competing.append((build_and([build_not_false(condition), supports_other]), rank))
        no_rank = format_number(-math.inf)
        return f"{build_case(competing, no_rank)} >= {build_case(supporting, no_rank)}"
