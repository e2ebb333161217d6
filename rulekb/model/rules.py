"""Selectors and rules in VL1, Michalski's variable-valued logic."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from rulekb.model.comments import NO_COMMENTS, Comments


class Op(StrEnum):
    """A selector's relational operator."""

    EQ = "="
    NE = "<>"
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="


@dataclass(frozen=True, slots=True)
class Span:
    """The closed range `low..high`. For an ordered attribute, the ends are category names."""

    low: float | str
    high: float | str


@dataclass(frozen=True, slots=True)
class Selector:
    """The condition `[attribute op values]`. `missing` is True if the values include `?`.

    It holds on a missing value only if `missing` is True and `op` is not `<>`.

    `ramp` applies only to `<`, `<=`, `>` and `>=`. If it is above 0, the selector's
    degree changes linearly between 0 and 1 over `threshold ± ramp`. Where a Boolean is needed,
    the selector holds if its degree is at least 0.5, which includes the threshold itself.
    """

    attribute: str
    op: Op
    values: tuple[float | str | Span, ...]
    missing: bool = False
    ramp: float = 0

    @property
    def numbers(self) -> list[float]:
        """The numbers in `values`, including the ends of ranges, in the order of the text."""
        ends = (e for v in self.values for e in ((v.low, v.high) if isinstance(v, Span) else (v,)))
        return [end for end in ends if not isinstance(end, str)]


@dataclass(frozen=True, slots=True)
class Group:
    """A condition that holds if at least `count` of its `members` hold.

    `any of` has a count of 1. A count of 0 stands for `none of`, which holds if no member does.
    """

    count: int
    members: tuple[Condition, ...]


Condition = Selector | Group


def flatten_conditions(conditions: Iterable[Condition]) -> tuple[Selector, ...]:
    """Return all selectors in `conditions`, including nested ones, in the order of the text."""
    return tuple(
        selector
        for condition in conditions
        for selector in (
            flatten_conditions(condition.members) if isinstance(condition, Group) else (condition,)
        )
    )


@dataclass(frozen=True, slots=True)
class Conclusion:
    """A class and its evidence `weight` in natural-log units. A cover's rule has no weight."""

    class_name: str
    weight: float | None = None


@dataclass(frozen=True, slots=True)
class Assignment:
    """`grade = poor` for a concluded attribute, or `points +1` for a total."""

    attribute: str
    value: float | str


@dataclass(frozen=True, slots=True)
class Rule:
    """`if selectors then conclusions (stats)`. The first conclusion names the rule's class.

    `stats` holds `t` and `u` for a cover's rule, and `coverage`, `precision` and `j`
    for an evidence rule. `stamp` is the checksum of the rule when they were measured.

    A rule with `assignments` may have no conclusions, and then has no class. An `always` rule
    has one class without a weight, which overrides the scores wherever the rule fires. A
    `regional` rule belongs to the region stage.
    """

    name: str
    selectors: tuple[Condition, ...]
    conclusions: tuple[Conclusion, ...]
    stats: tuple[tuple[str, float], ...] = ()
    stamp: str | None = None
    locked: bool = False
    disabled: bool = False
    remarks: Comments = NO_COMMENTS
    assignments: tuple[Assignment, ...] = ()
    always: bool = False
    because: str | None = None
    regional: bool = False

    @property
    def class_name(self) -> str:
        return self.conclusions[0].class_name

    @property
    def affects_scores(self) -> bool:
        """Whether the rule adds to the class scores: it has a class and is not an override."""
        return bool(self.conclusions) and not self.always

    @property
    def subject(self) -> str:
        """The rule's class or, if it has none, the first attribute that it assigns."""
        return self.class_name if self.conclusions else self.assignments[0].attribute

    @property
    def leaf_selectors(self) -> tuple[Selector, ...]:
        """All selectors, including those in groups, which need not all hold when the rule fires."""
        return flatten_conditions(self.selectors)

    @property
    def tie_break_rank(self) -> float:
        """The statistic `t`, even if it is stale. The larger one wins a tie between covers."""
        return dict(self.stats).get("t", 0)

    @property
    def supported_classes(self) -> set[str]:
        """The classes that the rule concludes without a negative weight."""
        return {c.class_name for c in self.conclusions if (c.weight or 0) >= 0}

    def get_weight(self, class_name: str | None) -> float:
        """Return the rule's weight for `class_name`, or 0 if it has none."""
        return sum(c.weight or 0 for c in self.conclusions if c.class_name == class_name)

    @property
    def stale(self) -> bool:
        """Whether the conditions or the class changed after the statistics were measured."""
        return self.stamp is not None and self.stamp != self._compute_checksum()

    def get_statistic(self, name: str) -> float | None:
        """Return the statistic `name`, or None if it is absent or stale."""
        return None if self.stale else dict(self.stats).get(name)

    def with_statistics(self, **stats: float) -> Rule:
        """Return a copy with `stats`, stamped as measured on the current conditions."""
        return replace(self, stats=tuple(stats.items()), stamp=self._compute_checksum())

    def _compute_checksum(self) -> str:
        # Users' files store this checksum, so the text that it covers must never change.
        conditions = sorted(map(_serialize_condition, self.selectors))
        return f"{zlib.crc32(repr((conditions, self.subject)).encode()) & 0xFFFFF:05x}"


def _serialize_condition(condition: Condition) -> str:
    if isinstance(condition, Group):
        return f"{condition.count} of {sorted(map(_serialize_condition, condition.members))}"
    values = [*map(serialize_value, condition.values)]
    ramp = f" {serialize_value(condition.ramp)}" if condition.ramp else ""
    return f"{condition.attribute} {condition.op} {values} {condition.missing}{ramp}"


def serialize_value(value: float | str | Span) -> str:
    """Return the canonical text of `value` for checksums. Adding 0.0 turns -0.0 into 0.0."""
    if isinstance(value, Span):
        return f"{serialize_value(value.low)}..{serialize_value(value.high)}"
    return value if isinstance(value, str) else repr(float(value) + 0.0)
