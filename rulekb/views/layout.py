"""The layout of an explanation: what is shown, in which order, and what is summed or omitted.

A layout is plain data with its text and numbers already formatted. The commands, the TUI and the
HTML report only draw it. The report's script reads these tuples by position, so a new field must
come last.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from rulekb.features.region_schema import build_region_rulebase
from rulekb.model import Match, RuleBase
from rulekb.model.explanation import Check, Explanation, GroupCheck, LevelTrace, RuleTrace
from rulekb.names import join_names, pluralize
from rulekb.views.conditions import ConditionResult, list_condition_results, sort_by_excess
from rulekb.views.derivations import DerivationFormatter, list_active_rules
from rulekb.views.phrases import format_against_bounds, format_percent, format_weight
from rulekb.views.summary import Summary, build_summary

_MAX_CLASSES_SHOWN = 4
_MAX_RANGES_SHOWN = 5
_MAX_FAILED_RULES_SHOWN = 5
_CONTRIBUTION_NOTES = {
    "prior": "",
    "spatial": "what the neighbourhood adds",
    "regions": "what the stage over regions adds",
}


class ClassScore(NamedTuple):
    """A class's formatted `score`, and its `probability`, which is empty for covers."""

    class_name: str
    score: str
    probability: str
    bar_fraction: float


class Amount(NamedTuple):
    """A formatted weight or degree. `bar_fraction` is negative if it counts against the class."""

    class_name: str
    text: str
    bar_fraction: float


class Line(NamedTuple):
    """A rule, the sum of an earlier `level`, the omitted entries, or another term of a score.

    `cover_class` is the class of a rule that has a degree in place of weights.
    """

    kind: Literal["rule", "level", "more", "other"]
    source: str
    amounts: tuple[Amount, ...] = ()
    note: str = ""
    conditions: tuple[ConditionResult, ...] = ()
    cover_class: str | None = None
    level: int = 0


class Section(NamedTuple):
    """`lines` with one amount for each of `columns`. They add up to `totals`, if present."""

    kind: Literal["unlike", "level", "why not", "chain"]
    title: str
    note: str = ""
    columns: tuple[str, ...] = ()
    lines: tuple[Line, ...] = ()
    totals: tuple[str, ...] = ()
    level: int = 0


class Layout(NamedTuple):
    """If `additive`, the columns of the `sections` are classes. The last level comes first."""

    summary: Summary
    additive: bool
    class_scores: tuple[ClassScore, ...]
    sections: tuple[Section, ...]


def build_layout(explanation: Explanation, rulebase: RuleBase, max_rules: int | None) -> Layout:
    """Lay out `explanation`, which must have been computed with `rulebase`.

    Each level lists its `max_rules` strongest rules and sums the others. With None, no rule,
    class or range is omitted.
    """
    summary, additive = build_summary(explanation, rulebase), explanation.match is Match.EVIDENCE
    if explanation.unknown and explanation.unknown.reason == "no data":
        return Layout(summary, additive, (), ())
    builder = _LayoutBuilder(explanation, rulebase, max_rules)
    return Layout(summary, additive, tuple(builder.iter_scores()), tuple(builder.iter_sections()))


class _Term(NamedTuple):
    """A line with unformatted `amounts`. A rule stays a trace until it is known to be shown."""

    source: RuleTrace | Line
    amounts: tuple[float, ...]


class _LayoutBuilder:
    def __init__(self, explanation: Explanation, rulebase: RuleBase, max_rules: int | None) -> None:
        self._explanation, self._rulebase, self._max_rules = explanation, rulebase, max_rules
        self._attributes = rulebase.attributes_by_name
        self._is_full, self._is_additive = max_rules is None, explanation.match is Match.EVIDENCE

    def iter_scores(self) -> Iterator[ClassScore]:
        """Yield the scores of the leading classes, unless `always` or `otherwise` decided."""
        explanation, scores = self._explanation, self._explanation.scores
        is_certain = explanation.override or explanation.otherwise
        for name in () if is_certain else self._rank_classes(explanation.best, scores):
            if explanation.probabilities:
                fraction = explanation.probabilities[name]
                texts = format_weight(scores[name]), format_percent(fraction)
            else:
                fraction, texts = scores[name], (format_against_bounds(scores[name], (0, 1)), "")
            yield ClassScore(name, *texts, round(fraction, 4))

    def iter_sections(self) -> Iterator[Section]:
        """Yield the sections in display order: what decided last comes first."""
        explanation, levels = self._explanation, self._explanation.levels
        if explanation.unknown and explanation.unknown.checks:
            yield self._build_novelty_section(explanation.unknown.checks)
        if explanation.region and (decision := explanation.region.decision) and decision.override:
            builder = _LayoutBuilder(
                decision, build_region_rulebase(self._rulebase), self._max_rules
            )
            line = builder._build_rule_line(decision.override, f"gives {decision.label}")
            yield Section("chain", "The region", lines=(line, *builder._iter_derivation_lines()))
        if explanation.override:
            note = "Its class is the label, whatever the other rules say."
            yield Section(
                "chain", "Always", note, lines=(self._build_rule_line(explanation.override),)
            )
        if explanation.undecided:
            lines = (self._build_rule_line(t, t.rule.class_name) for t in explanation.undecided)
            yield Section("chain", "Undecided rules", lines=tuple(lines))
        if self._is_additive:
            yield from map(self._build_evidence_section, reversed(levels))
        else:
            rule_levels = (term.level for term in explanation.contributions if term.kind == "rule")
            deciding_level = max(rule_levels, default=len(levels))
            for level in reversed(levels if self._is_full else levels[:deciding_level]):
                yield self._build_cover_section(level, level.number == deciding_level < len(levels))
        if explanation.chain:
            yield Section("chain", "Derived attributes", lines=tuple(self._iter_derivation_lines()))
        if explanation.why_not is not None:
            yield self._build_why_not_section(explanation.why_not)

    def _iter_derivation_lines(self) -> Iterator[Line]:
        """Yield each derived attribute after its dependants, followed by the rules that set it."""
        formatter = DerivationFormatter(self._explanation.chain, self._attributes)
        for name, derivation in reversed(self._explanation.chain.items()):
            yield Line("other", formatter.format_value(name), note=formatter.format_origin(name))
            for trace in derivation.rules if self._is_full else list_active_rules(derivation):
                verb = "gives" if trace.fired else "might give" if trace.undecided else "would give"
                note = f"{verb} {formatter.format_assignments(name, trace.rule)}"
                yield self._build_rule_line(trace, note)

    def _rank_classes(self, best: str, scores: dict[str, float]) -> list[str]:
        """Return the classes to show: `best`, the next by score, and the why-not class."""
        ranked = sorted(scores, key=lambda name: (name != best, -scores[name]))
        return [
            name
            for rank, name in enumerate(ranked)
            if self._is_full or rank < _MAX_CLASSES_SHOWN or name == self._explanation.why_not
        ]

    def _build_novelty_section(self, checks: Sequence[Check]) -> Section:
        """List the best class's novelty bounds, starting with those that are missed by the most."""
        shown = sort_by_excess(checks, self._attributes)[
            : None if self._is_full else _MAX_RANGES_SHOWN
        ]
        lines = (
            Line("other", "", conditions=self._list_results(shown)),
            *_build_omitted_line(len(checks) - len(shown), "range"),
        )
        return Section("unlike", f"What {self._explanation.best} usually looks like", lines=lines)

    def _build_evidence_section(self, level: LevelTrace) -> Section:
        """Compare the evidence for the best class of `level` with that for its runner-up."""
        explanation = self._explanation
        is_last = level.number == len(explanation.levels)
        outcome = explanation if is_last else level
        ranked = self._rank_classes(outcome.best, outcome.scores)
        candidates = dict.fromkeys([outcome.best, explanation.why_not, explanation.best, *ranked])
        classes = tuple(name for name in candidates if name is not None)[:2]
        carry = math.prod(later.carry for later in self._rulebase.levels[level.number :])
        terms = (
            self._collect_terms(level, classes) if carry else _collect_local_terms(level, classes)
        )
        totals = (
            [outcome.scores[name] for name in classes] if is_last else _sum_terms(terms, classes)
        )
        note = f"Its weights count × {carry:.3g}." if carry not in (0, 1) else ""
        return Section(
            "level",
            f"Level {level.number}" if len(explanation.levels) > 1 else "Evidence",
            note if level.rules else "No rule fired.",
            classes,
            tuple(self._format_terms(self._select_terms(terms, classes), classes)),
            tuple(map(format_weight, totals)),
            level.number,
        )

    def _select_terms(self, terms: Iterable[_Term], classes: Sequence[str]) -> list[_Term]:
        """Return the previous level, the terms that most separate `classes`, and a remainder."""

        def get_sort_key(term: _Term) -> tuple[bool, float]:
            is_previous_level = isinstance(term.source, Line) and term.source.kind == "level"
            return not is_previous_level, -abs(term.amounts[0] - sum(term.amounts[1:]))

        shown, omitted, rule_budget = [], [], self._max_rules or 0
        for term in sorted(terms, key=get_sort_key):
            if self._is_full or isinstance(term.source, Line):
                shown.append(term)
            elif rule_budget and any(term.amounts):
                shown.append(term)
                rule_budget -= 1
            else:
                omitted.append(term)
        if omitted:
            line = Line("more", f"{pluralize(len(omitted), 'more rule')} fired")
            shown.append(_Term(line, _sum_terms(omitted, classes)))
        return shown

    def _collect_terms(self, level: LevelTrace, classes: Sequence[str]) -> list[_Term]:
        """Return what `level` adds to the final scores, with all earlier levels as one term."""
        previous_level = self._build_previous_level_line(level)
        # The amounts by class, for each rule name or line.
        sums: dict[str | Line, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        sums.update({line: defaultdict(float) for line in previous_level})
        for term in self._explanation.contributions:
            key: str | Line = term.source
            if term.level < level.number:
                key = previous_level[0]
            elif term.kind != "rule":
                note = _CONTRIBUTION_NOTES.get(term.source, _CONTRIBUTION_NOTES[term.kind])
                key = Line("other", term.source, note=note)
            if term.level <= level.number:
                sums[key][term.class_name] += term.amount
        terms = [_Term(t, tuple(sums[t.rule.name][name] for name in classes)) for t in level.rules]
        for key, amount_by_class in sums.items():
            amounts = tuple(amount_by_class[name] for name in classes)
            if isinstance(key, Line) and (any(amounts) or key.kind == "level"):
                terms.append(_Term(key, amounts))
        return terms

    def _build_cover_section(self, level: LevelTrace, is_final: bool) -> Section:
        """List the leading classes' nearest rules. If `is_final`, no later level counts."""
        classes = self._rank_classes(level.best, level.scores)
        traces = sorted(level.rules, key=lambda trace: -trace.degree)
        lines = self._build_previous_level_line(level) + [
            self._build_cover_line(trace)
            for name in classes
            for trace in traces
            if trace.rule.class_name == name
        ]
        sums_by_step: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for term in self._explanation.contributions:
            if term.kind == "spatial" and term.level == level.number:
                sums_by_step[term.source][term.class_name] += term.amount
        for step, sums in sums_by_step.items():
            amounts = ", ".join(f"{name} {format_weight(sums[name])}" for name in classes[:2])
            source = "stage over regions" if step == "regions" else "neighbourhood"
            lines.append(Line("other", step, note=f"the {source} adds {amounts}"))
        title, note = "Nearest covers", ""
        if len(self._explanation.levels) > 1:
            title = f"Level {level.number}: nearest covers"
            steps = join_names(step.name for step in self._rulebase.levels[level.number - 1].steps)
            note = f"It gives {level.best}{steps and f', after {steps}'}."
            note += " The label is final from here on." if is_final else ""
        return Section("level", title, note, ("Degree",), tuple(lines), level=level.number)

    def _build_why_not_section(self, name: str) -> Section:
        """List the rules for the class `name` that did not fire, the nearest first."""
        explanation, title = self._explanation, f"Why not {name}?"
        if name == explanation.label:
            return Section("why not", title, f"The label is {name}.")
        if explanation.override:
            return Section("why not", title, f"{explanation.override.rule.name} always goes first.")
        if explanation.region and explanation.region.pixels.label == name:
            return Section("why not", title, f"The pixels give {name}, but not the region.")
        deficit = explanation.scores[explanation.best] - explanation.scores[name]
        note = f"It is {deficit:.3g} behind {explanation.best}. " if deficit else ""
        if not explanation.failed_rules:
            return Section("why not", title, f"{note}No rule for it failed here.")

        def get_sort_key(trace: RuleTrace) -> tuple[float, ...]:
            failures = sum(check.fraction <= 0.5 for check in trace.members)
            return (
                (failures, -trace.rule.get_weight(name)) if self._is_additive else (-trace.degree,)
            )

        limit = None if self._is_full else _MAX_FAILED_RULES_SHOWN
        shown = sorted(explanation.failed_rules, key=get_sort_key)[:limit]
        if self._is_additive:
            terms = [_Term(trace, (trace.rule.get_weight(name),)) for trace in shown]
            column, lines = name, self._format_terms(terms, [name])
        else:
            column, lines = "Degree", [self._build_cover_line(trace) for trace in shown]
        lines += _build_omitted_line(len(explanation.failed_rules) - len(shown), "rule")
        fired_in_part = self._is_additive and any(trace.degree for trace in shown)
        note += f"These rules for it did not fire{', or only in part' if fired_in_part else ''}:"
        return Section("why not", title, note, (column,), tuple(lines))

    def _build_previous_level_line(self, level: LevelTrace) -> list[Line]:
        """Return the line that refers to the level before `level`, or no line for the first."""
        return [
            Line("level", f"level {trace.number}", note=f"gives {trace.best}", level=trace.number)
            for trace in self._explanation.levels
            if trace.number == level.number - 1
        ]

    def _format_terms(self, terms: Sequence[_Term], classes: Sequence[str]) -> list[Line]:
        """Turn `terms` into lines. Bars are scaled to the rules, as a step can be far larger."""
        weights = (w for term in terms if isinstance(term.source, RuleTrace) for w in term.amounts)
        scale = max(map(abs, weights), default=1) or 1
        lines = []
        for source, values in terms:
            amounts = tuple(
                Amount(
                    name, format_weight(value) if round(value, 2) else "", round(value / scale, 3)
                )
                for name, value in zip(classes, values, strict=True)
            )
            line = self._build_rule_line(source) if isinstance(source, RuleTrace) else source
            lines.append(line._replace(amounts=amounts))
        return lines

    def _build_cover_line(self, trace: RuleTrace) -> Line:
        name = trace.rule.class_name
        degree = min(trace.degree, 0.9999) if trace.degree < 1 else 1  # Only a match shows as 1.
        amount = Amount(name, f"{degree:.4f}", round(trace.degree, 3))
        return self._build_rule_line(trace)._replace(amounts=(amount,), cover_class=name)

    def _build_rule_line(self, trace: RuleTrace, note: str = "") -> Line:
        conditions = self._list_results(trace.members, self._explanation.match is Match.FLEXIBLE)
        default_note = "" if conditions else "always"
        if 0 < trace.fired < 1:
            default_note = f"fires on {format_percent(trace.fired)} of the region"
        return Line("rule", trace.rule.name, note=note or default_note, conditions=conditions)

    def _list_results(
        self, checks: Sequence[Check | GroupCheck], show_degree: bool = False
    ) -> tuple[ConditionResult, ...]:
        is_region = self._explanation.sample_count > 1
        return tuple(
            list_condition_results(
                checks, self._attributes, show_degree=show_degree, is_region=is_region
            )
        )


def _collect_local_terms(level: LevelTrace, classes: Sequence[str]) -> list[_Term]:
    """Return the terms of the scores of a `level` that no later level carries forward."""
    terms = [
        _Term(trace, tuple(trace.rule.get_weight(name) * trace.degree for name in classes))
        for trace in level.rules
    ]
    rule_sums = zip(classes, _sum_terms(terms, classes), strict=True)
    remainder = tuple(level.scores[name] - rule_sum for name, rule_sum in rule_sums)
    note = "prior, neighbourhood, earlier levels" if level.number > 1 else "prior, neighbourhood"
    return [*terms, _Term(Line("other", "the rest", note=note), remainder)]


def _sum_terms(terms: Sequence[_Term], classes: Sequence[str]) -> tuple[float, ...]:
    return tuple(sum(term.amounts[index] for term in terms) for index in range(len(classes)))


def _build_omitted_line(count: int, noun: str) -> list[Line]:
    return [Line("more", pluralize(count, f"more {noun}"))] if count else []
