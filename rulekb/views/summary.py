"""The summary that opens an explanation: one sentence, and the reasons with their shares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from rulekb.engine.attribution import RuleAttribution, compute_attributions, compute_margins
from rulekb.engine.descriptions import (
    describe_conditions,
    describe_extreme,
    describe_rule,
    humanise_name,
)
from rulekb.features.region_schema import build_region_rulebase
from rulekb.language.printer import format_value
from rulekb.model import AttributeType, Match, Op, Rule, RuleBase, Span
from rulekb.model.explanation import Check, Explanation, GroupCheck, RegionTrace, UnknownTrace
from rulekb.names import join_names
from rulekb.views.conditions import ConditionResult, list_condition_results, sort_by_excess
from rulekb.views.derivations import DerivationFormatter, list_derived_dependencies
from rulekb.views.phrases import format_location_prefix, format_percent
from rulekb.views.region_explanation import describe_region_decision
from rulekb.views.verdict import Verdict, build_verdict, is_decided_by_costs

MAX_REASONS_SHOWN = 3
_MAX_NAMES_IN_SENTENCE = 4
_MAX_CLAUSE_PAIR_LENGTH = 72  # In characters. If two clauses are longer, the sentence has one.
_MIN_OPPOSING_FRACTION = 0.2  # Of the evidence for the label. A weaker opposing rule is omitted.
_UNKNOWN_CAUSES = {
    "no data": "the image has no data here",
    "required": "{faults}",
    "no values": "it has none of the values that the rules test",
    "undecided": "{faults}, and that could change the label",
    "conflict": "rules for {tied} {quantifier} match, and nothing says which goes first",
    "no cover matched": "no cover matched: every rule has a selector that fails",
    "no evidence": "the rules that fire {location} favour no class",
    "unlike its class": "it is unlike {best}, which scores highest",
}


class Reason(NamedTuple):
    """A `rule` described in `text`, with its `share` of the evidence for the label.

    If the label is unknown, `share` is None, and the reason may be a missed range without a rule.
    `details` are further sentences, such as how a derived attribute got its value.
    """

    rule: str
    share: float | None
    text: str
    conditions: tuple[ConditionResult, ...] = ()
    details: tuple[str, ...] = ()


class Summary(NamedTuple):
    """`cause` ends the sentence that `verdict` starts.

    The shares of the `reasons` add up to 1. `opposing_reason` is the strongest rule for the
    runner-up.
    """

    verdict: Verdict
    cause: str
    reasons: tuple[Reason, ...]
    opposing_reason: Reason | None = None


class _Firing(Enum):
    """Where and how far a rule fires. The value is the prefix of the reason's text."""

    FULL = ""
    NEARBY = "around it: "
    NEAR_MATCH = "nearly: "
    PARTIAL = "in part: "


def build_summary(explanation: Explanation, rulebase: RuleBase) -> Summary:
    """Summarise `explanation`, which must have been computed with `rulebase`."""
    if explanation.region:
        return _summarise_region(explanation.label, explanation.region, rulebase)
    writer = _ReasonWriter(explanation, rulebase)
    verdict, label, runner_up = build_verdict(explanation), explanation.label, explanation.runner_up
    if label is None:
        return Summary(verdict, writer.describe_unknown(), tuple(writer.iter_near_misses()))
    if explanation.otherwise:
        cause = ", by default (otherwise): no rule for another class fires."
        return Summary(verdict, cause, tuple(writer.iter_near_misses()))
    attributions = compute_attributions(explanation, rulebase, label, runner_up)
    total = sum(attribution.amount for attribution in attributions)
    reasons = tuple(writer.describe_attribution(a, a.amount / total) for a in attributions)
    opposing_reason = None
    if (
        runner_up is not None
        and explanation.match is not Match.FLEXIBLE
        and not explanation.override
    ):
        opposing = compute_attributions(explanation, rulebase, runner_up, label)
        if opposing and opposing[0].amount > _MIN_OPPOSING_FRACTION * total:
            opposing_reason = writer.describe_attribution(opposing[0], None)
    return Summary(verdict, writer.describe_cause(attributions), reasons, opposing_reason)


def format_summary(explanation: Explanation, summary: Summary) -> str:
    """Return the sentence of `summary` as plain text, after the location of `explanation`."""
    label, margin, _ = summary.verdict
    name = "unknown" if label is None else label
    return f"{format_location_prefix(explanation)}{name}{margin}{summary.cause}"


def _summarise_region(label: str | None, trace: RegionTrace, rulebase: RuleBase) -> Summary:
    """Give the region stage's decision first, and then the reasons for the pixels' label."""
    cause = describe_region_decision(trace, rulebase)
    region_reason = Reason("", 1, cause)
    if trace.decision:
        region_reason = build_summary(trace.decision, build_region_rulebase(rulebase)).reasons[0]
    pixel_summary = build_summary(trace.pixels, rulebase)
    pixel_sentence = format_summary(replace(trace.pixels, location=""), pixel_summary)
    reasons = (
        region_reason,
        Reason("", None, f"By the pixels alone: {pixel_sentence}"),
        *(reason._replace(share=None) for reason in pixel_summary.reasons),
    )
    return Summary(Verdict(label, "", ()), f", because {cause}.", reasons)


class _ReasonWriter:
    """Words the cause and the reasons of one explanation."""

    def __init__(self, explanation: Explanation, rulebase: RuleBase) -> None:
        self._explanation, self._attributes = explanation, rulebase.attributes_by_name
        self._is_image = rulebase.image is not None
        traces = [trace for level in explanation.levels for trace in level.rules]
        self._traces = {t.rule.name: t for t in (*traces, explanation.override) if t}
        self._described_attributes: set[str] = set()

    def describe_attribution(self, attribution: RuleAttribution, share: float | None) -> Reason:
        """Return the reason for the rule of `attribution`."""
        rule, firing = attribution.rule, self._classify_firing(attribution)
        text = firing.value + describe_rule(rule, self._attributes)
        if firing is not _Firing.NEARBY:
            return self._build_reason(rule, share, text, self._traces[rule.name].members)
        windows = self._explanation.window_degrees.values()
        degree = format_percent(max(degrees.get(rule.name, 0) for degrees in windows))
        return Reason(rule.name, share, text, details=(f"it gives {degree} of its weight there",))

    def describe_cause(self, attributions: Sequence[RuleAttribution]) -> str:
        """Return the end of the sentence, from the `attributions`, which are largest first."""
        explanation = self._explanation
        if is_decided_by_costs(explanation):
            return f", because missing {explanation.best} costs more."
        margins = compute_margins(explanation, "prior", explanation.best, explanation.runner_up)
        prior_margin = sum(margins.values())
        if not attributions:
            return f", {'by its prior:' if prior_margin else 'though'} no rule speaks for it."
        rule = attributions[0].rule
        conjunction = "mainly because" if len(attributions) > 1 else "because"
        if prior_margin > sum(a.amount for a in attributions) and not explanation.override:
            conjunction = "by its prior and because"
        if rule.because:
            return f", {conjunction} “{rule.because.rstrip('.')}”."
        # A threshold on an image attribute is worded as a noun phrase, such as "a thin dark line".
        only_thresholds = all(s.op not in (Op.EQ, Op.NE) for s in rule.leaf_selectors)
        if self._is_image and only_thresholds and rule.selectors:
            clauses = describe_conditions(rule.selectors, self._attributes)[:2]
            clauses = clauses[:1] if sum(map(len, clauses)) > _MAX_CLAUSE_PAIR_LENGTH else clauses
            is_nearby = self._classify_firing(attributions[0]) is _Firing.NEARBY
            suffix = " in its surroundings" if is_nearby else ""
            return f", {conjunction} of {join_names(clauses)}{suffix}."
        names = dict.fromkeys(humanise_name(s.attribute) for s in rule.leaf_selectors)
        return f", {conjunction} of {join_names(names, _MAX_NAMES_IN_SENTENCE) or rule.name}."

    def describe_unknown(self) -> str:
        """Return the end of the sentence for a label that is unknown."""
        explanation = self._explanation
        assert explanation.unknown
        cause = _UNKNOWN_CAUSES[explanation.unknown.reason].format(
            location="around here" if self._is_image else "here",
            best=explanation.best,
            faults=join_names(self._iter_input_faults(explanation.unknown))
            or "a rule is undecided",
            tied=join_names(explanation.tie) or "several classes",
            quantifier="both" if len(explanation.tie) == 2 else "all",
        )
        return f", because {cause}."

    def iter_near_misses(self) -> Iterator[Reason]:
        """Yield missed novelty bounds, or the rules that conflict, might fire or came closest."""
        explanation, unknown = self._explanation, self._explanation.unknown
        reason = unknown.reason if unknown else "no cover matched"
        traces = explanation.levels[-1].rules
        for check in sort_by_excess(unknown.checks if unknown else (), self._attributes):
            if check.fraction < 1 and (check.value is not None or check.selector.missing):
                yield Reason("", None, self._describe_outlier(check), self._list_results([check]))
        if reason in ("undecided", "conflict"):
            fired = [trace for trace in traces if trace.fired]
            for trace in explanation.undecided if reason == "undecided" else fired:
                clauses = join_names(describe_conditions(trace.rule.selectors, self._attributes))
                text = trace.rule.class_name + (clauses and f" if {clauses}")
                yield self._build_reason(trace.rule, None, text, trace.members)
        elif reason == "no cover matched":
            for trace in sorted(traces, key=lambda t: sum(1 - c.fraction for c in t.members)):
                failed = [check for check in trace.members if check.fraction <= 0.5]
                if failed and trace.rule.class_name != explanation.label:
                    conditions = [c.selector if isinstance(c, Check) else c.group for c in failed]
                    clauses = join_names(describe_conditions(conditions, self._attributes))
                    text = f"{trace.rule.class_name} needs: {clauses}"
                    yield self._build_reason(trace.rule, None, text, failed)

    def _iter_input_faults(self, unknown: UnknownTrace) -> Iterator[str]:
        """Yield a clause for the missing inputs, and one for each other value that is at fault."""
        prefix = "the required " if unknown.reason == "required" else ""
        absent = (name for name, value in unknown.inputs.items() if value is None)
        if missing := [name for name in absent if not self._attributes[name].is_derived]:
            yield f"{prefix}{join_names(missing)} {'are' if len(missing) > 1 else 'is'} missing"
        for name, value in unknown.inputs.items():
            attribute = self._attributes[name]
            if value is None and attribute.is_derived:
                yield (
                    f"{name} is undefined" if attribute.formula else f"no rule gives {name} a value"
                )
            elif isinstance(value, str):
                yield f"{prefix}{name} is {value!r}, which the rules do not know"
            elif value is not None:
                text = f"{prefix * attribute.required}{name} is {format_value(value, attribute)}"
                if attribute.kind is AttributeType.INTEGER and value % 1 > 0:
                    yield f"{text}, which is not an integer"
                else:
                    ends = (format_value(end, attribute) for end in (attribute.low, attribute.high))
                    yield f"{text}, outside {'..'.join(ends)}"

    def _build_reason(
        self, rule: Rule, share: float | None, text: str, checks: Sequence[Check | GroupCheck]
    ) -> Reason:
        """Return a reason whose details are the derivations that no earlier reason has given."""
        chain = self._explanation.chain
        dependencies = list_derived_dependencies(chain, checks)
        names = [name for name in dependencies if name not in self._described_attributes]
        self._described_attributes.update(names)
        details = tuple(map(DerivationFormatter(chain, self._attributes).format_sentence, names))
        return Reason(rule.name, share, text, self._list_results(checks), details)

    def _describe_outlier(self, check: Check) -> str:
        attribute, spans = self._attributes[check.selector.attribute], check.selector.values
        description = f"its {humanise_name(attribute.name)}"
        if isinstance(check.value, float) and len(spans) == 1 and isinstance(spans[0], Span):
            is_high = 2 * check.value > float(spans[0].low) + float(spans[0].high)
            description = describe_extreme(attribute, is_high)
        return f"unusual for {self._explanation.best}: {description}"

    def _classify_firing(self, attribution: RuleAttribution) -> _Firing:
        trace = self._traces.get(attribution.rule.name)
        if trace is None or (not trace.fired and 2 * attribution.local_amount < attribution.amount):
            return _Firing.NEARBY
        if trace.fired >= 0.5:
            return _Firing.FULL
        is_flexible = self._explanation.match is Match.FLEXIBLE
        return _Firing.NEAR_MATCH if is_flexible else _Firing.PARTIAL

    def _list_results(self, checks: Sequence[Check | GroupCheck]) -> tuple[ConditionResult, ...]:
        is_region = self._explanation.sample_count > 1
        return tuple(list_condition_results(checks, self._attributes, is_region=is_region))
