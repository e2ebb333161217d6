"""Describe in one clause why the region stage gave a region its label."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rulekb.engine.descriptions import humanise_name
from rulekb.features.region_schema import DISSOLVE, get_measurement_definitions
from rulekb.model import Op, RuleBase
from rulekb.model.explanation import Check, GroupCheck, RegionTrace
from rulekb.names import join_names
from rulekb.views.phrases import format_significant


class _Phrase(NamedTuple):
    """The words that follow "it". `{}` in a template stands for the measured value.

    `low_template` is used instead of `template` where the rule requires a low value.
    """

    verb: str
    template: str
    low_template: str | None = None


class _Predicate(NamedTuple):
    """A `verb` and its `complement`, such as `is` and `84 nm across`."""

    verb: str
    complement: str
    is_pixel_class: bool = False


_COPULA = "is"
_BAND_MEAN_PHRASE = _Phrase(_COPULA, "bright ({})", "dark ({})")
_MEASUREMENT_PHRASES = {
    "class": _Phrase("looks", "like {}"),
    "pixels": _Phrase("has", "{} px", "only {} px"),
    "area": _Phrase("covers", "{}"),
    "diameter": _Phrase(_COPULA, "{} across"),
    "length": _Phrase(_COPULA, "{} long"),
    "width": _Phrase(_COPULA, "{} wide"),
    "perimeter": _Phrase(_COPULA, "{} around"),
    "roundness": _Phrase(_COPULA, "round", "not round"),
    "solidity": _Phrase(_COPULA, "compact", "indented"),
    "orientation": _Phrase("leans", "{}°"),
    "centre_x": _Phrase(_COPULA, "{} from the left"),
    "centre_y": _Phrase(_COPULA, "{} from the top"),
    "touches_border": _Phrase(_COPULA, "at the edge", "inside"),
    "surroundings": _Phrase("lies", "in {}"),
    "nearest": _Phrase(_COPULA, "{} from the next"),
}


def describe_region_decision(trace: RegionTrace, rulebase: RuleBase) -> str:
    """Return a clause such as `it is 84 nm across and round` for the decision in `trace`."""
    if not (fired := trace.decision and trace.decision.override):
        return "it lies in a hole that was filled"
    assert rulebase.image
    checks = _iter_decisive_checks(fired.members)
    predicates = [*dict.fromkeys(_build_predicate(c, trace, rulebase.image.bands) for c in checks)]
    # The class of the pixels is mentioned only if the rule tests nothing else.
    predicates = [p for p in predicates if not p.is_pixel_class] or predicates
    previous_verbs = (None, *(predicate.verb for predicate in predicates))
    phrases = (
        complement if verb == previous_verb == _COPULA else f"{verb} {complement}"
        for (verb, complement, _), previous_verb in zip(predicates, previous_verbs, strict=False)
    )
    subject = "it lies in a dissolved region, which" if fired.rule.class_name == DISSOLVE else "it"
    return f"{subject} {join_names(phrases) or 'is a region'}"


def _iter_decisive_checks(checks: Iterable[Check | GroupCheck]) -> Iterator[Check]:
    """Flatten `checks`. Of a group, keep the members that hold, or all if it is `none of`."""
    for check in checks:
        if isinstance(check, Check):
            yield check
        else:
            members = (m for m in check.members if m.fraction or not check.group.count)
            yield from _iter_decisive_checks(members)


def _build_predicate(check: Check, trace: RegionTrace, bands: Sequence[str]) -> _Predicate:
    name, value = check.selector.attribute, check.value
    phrases = _MEASUREMENT_PHRASES | {f"mean_{band}": _BAND_MEAN_PHRASE for band in bands}
    if value is None:
        return _Predicate("has", f"{humanise_name(name)} none")
    if name not in phrases:
        text = value if isinstance(value, str) else format_significant(value, 3)
        return _Predicate("has", f"{humanise_name(name)} {text}")
    verb, template, low_template = phrases[name]
    low_operators = (Op.LT, Op.LE) if check.holds else (Op.GT, Op.GE)
    if low_template and (value == "no" or check.selector.op in low_operators):
        template = low_template
    if not isinstance(value, str):
        exponent = get_measurement_definitions(bands)[name].length_exponent
        unit = f" {trace.unit}{'²' if exponent == 2 else ''}" if exponent else ""
        value = format_significant(trace.measurements[name], 3) + unit
    return _Predicate(verb, template.format(value), is_pixel_class=name == "class")
