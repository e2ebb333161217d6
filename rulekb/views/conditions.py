"""The results of a rule's conditions, formatted for display."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rulekb.language.printer import format_quantifier, format_selector
from rulekb.model import Attribute, Span
from rulekb.model.explanation import Check, GroupCheck
from rulekb.views.phrases import (
    format_against_bounds,
    format_checked_value,
    format_gap,
    format_percent,
)


class ConditionResult(NamedTuple):
    """A `selector` such as `[x <= 1]`, and a `description` such as `is 4, off by 3`.

    `symbol` is `✓` if it holds, `?` if it is undecided, `~` if it fails but counts in
    part, and else `✗`. A group has a result too, which is followed by those of its members.
    """

    selector: str
    holds: bool
    description: str
    attribute: str
    symbol: str


def list_condition_results(
    checks: Iterable[Check | GroupCheck],
    attributes: Mapping[str, Attribute],
    *,
    show_degree: bool = False,
    is_region: bool = False,
) -> Iterator[ConditionResult]:
    """Yield the result of each of `checks`, and of the members of groups.

    `show_degree` adds the degree to crisp selectors too. With `is_region`, the description
    gives the fraction of the region on which the condition holds, in place of a value.
    """
    for check in checks:
        coverage = f"holds on {format_percent(check.fraction)}" if is_region else ""
        if isinstance(check, GroupCheck):
            holds = check.fraction > 0.5
            description = f"the next {len(check.members)}{coverage and f' {coverage}'}:"
            symbol = _choose_symbol(holds, check.undecided, check.fraction > 0)
            yield ConditionResult(
                format_quantifier(check.group.count), holds, description, "", symbol
            )
            yield from list_condition_results(check.members, attributes, is_region=is_region)
        else:
            attribute = attributes[check.selector.attribute]
            yield ConditionResult(
                format_selector(check.selector, attribute),
                bool(check.holds),
                coverage or _describe_value(check, attribute, show_degree),
                attribute.name,
                _choose_symbol(
                    check.holds, check.undecided, _is_on_ramp(check) or check.fraction > 0
                ),
            )


def sort_by_excess(checks: Sequence[Check], attributes: Mapping[str, Attribute]) -> list[Check]:
    """Sort the `checks` of a class's novelty bounds by gap per width, largest first."""

    def compute_excess(check: Check) -> float:
        span = check.selector.values[0] if check.selector.values else None
        is_numeric = not attributes[check.selector.attribute].is_categorical
        width = float(span.high) - float(span.low) if isinstance(span, Span) and is_numeric else 0
        return check.gap / width if check.gap and width else 1 - check.fraction

    return sorted(checks, key=compute_excess, reverse=True)


def _describe_value(check: Check, attribute: Attribute, show_degree: bool) -> str:
    on_ramp = _is_on_ramp(check)
    phrases = [
        format_checked_value(check, attribute),
        "" if on_ramp else format_gap(check, attribute),
    ]
    if show_degree or on_ramp:
        degree = format_against_bounds(check.degree, (0, 0.5, 1), 3 if show_degree else 2)
        phrases.append(f"degree {degree}")
    return f"is {', '.join(filter(None, phrases))}"


def _is_on_ramp(check: Check) -> bool:
    return bool(check.selector.ramp) and 0 < check.degree < 1


def _choose_symbol(holds: bool, is_undecided: bool, counts_in_part: bool) -> str:
    return "✓" if holds else "?" if is_undecided else "~" if counts_in_part else "✗"
