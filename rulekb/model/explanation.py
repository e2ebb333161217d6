"""The record of why a pixel, region or row got its label.

For a region, each number is the mean over the region's pixels.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rulekb.model.attributes import Value as Value
from rulekb.model.rulebase import Match
from rulekb.model.rules import Group, Rule, Selector

UnknownReason = Literal[
    "no data",
    "required",
    "no values",
    "undecided",
    "no cover matched",
    "conflict",
    "no evidence",
    "unlike its class",
]
"""Why no class was predicted. If several reasons apply, the first in this list is reported."""


class Check(NamedTuple):
    """A selector evaluated on the measured `value`, which is None if it is missing.

    `gap` is the distance to the nearest allowed value, if the attribute has distances.
    `unseen` marks a category that the attribute does not declare. `fraction` is the fraction
    of the samples on which the selector holds, so 0 or 1 for a single sample. If the value is
    `undecided` because inputs are missing, it is None, and `span` bounds it.
    """

    selector: Selector
    value: Value
    holds: bool
    gap: float | None
    degree: float
    unseen: bool = False
    fraction: float = 0
    undecided: bool = False
    span: tuple[float, float] | None = None


class GroupCheck(NamedTuple):
    """An evaluated group. `fraction` is the fraction of the samples on which it holds."""

    group: Group
    members: tuple["Check | GroupCheck", ...]
    fraction: float
    undecided: bool


class RuleTrace(NamedTuple):
    """An evaluated rule. `fired` is the fraction of the samples on which it fires.

    `degree` is the product of its selectors' degrees. Under evidence matching, the rule adds its
    weights times `degree` to the scores.
    """

    rule: Rule
    level: int
    fired: float
    degree: float
    checks: tuple[Check, ...]
    groups: tuple[GroupCheck, ...] = ()
    undecided: bool = False

    @property
    def members(self) -> tuple[Check | GroupCheck, ...]:
        return (*self.checks, *self.groups)


class Derivation(NamedTuple):
    """A derived attribute's value, with the rules or formula operands that produced it.

    `value` and `span` have the same meaning as in `Check`.
    """

    value: Value
    span: tuple[float, float] | None
    rules: tuple[RuleTrace, ...]
    operands: dict[str, Value]


class Contribution(NamedTuple):
    """One term of a class's score. `source` is a rule's name, `prior` or a step's name."""

    source: str
    class_name: str
    amount: float
    level: int
    kind: Literal["rule", "prior", "spatial"]


@dataclass(frozen=True, slots=True)
class LevelTrace:
    """The outcome of the level `number`, counted from 1.

    `rules` holds the rules that fired, or else the closest rule of each class.
    """

    number: int
    best: str
    scores: dict[str, float]
    rules: tuple[RuleTrace, ...]


@dataclass(frozen=True, slots=True)
class UnknownTrace:
    """Why no class was predicted.

    `checks`, `excess` and `tolerance` refer to the novelty bounds of the best class.
    `excess` is the sample's own, and `spatial` is the amount that spatial steps added to it.
    If the reason is `undecided` or `required`, `inputs` holds the values that caused it.
    """

    reason: UnknownReason
    checks: tuple[Check, ...] = ()
    excess: float = 0
    spatial: float = 0
    tolerance: float = 0
    inputs: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RegionTrace:
    """How the region stage changed the label that `pixels` explains.

    `decision` explains the region as a table row, and is None if a step filled a hole here.
    `measurements` holds the values that the deciding rule tests, with lengths in `unit`.
    """

    pixels: "Explanation"
    decision: "Explanation | None" = None
    measurements: dict[str, float] = field(default_factory=dict)
    unit: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    """The complete trace of one prediction. Its numbers are means over `sample_count` samples.

    - `label` is None if no class is predicted, and `unknown` then gives the reason.
    - Under evidence matching, each class's `contributions` add up to its score.
    - `tie` lists the classes that share the best score.
    - `failed_rules` traces the rules for the class `why_not` that did not fire.
    - `unseen` holds the categories that their attributes do not declare.
    - `window_degrees` maps (level, spatial step) to each rule's mean degree in the step's window.
    - `chain` holds the derivation of each derived attribute.
    - An `override` (an `always` rule) sets the label, and `probabilities` remain those of the
      other rules. A label from `otherwise` has no probabilities.
    - `undecided` holds the rules for classes that might fire if no input were missing.
    """

    label: str | None
    best: str
    runner_up: str | None
    match: Match
    scores: dict[str, float]
    probabilities: dict[str, float] | None
    contributions: tuple[Contribution, ...]
    levels: tuple[LevelTrace, ...]
    tie: tuple[str, ...] = ()
    unknown: UnknownTrace | None = None
    why_not: str | None = None
    failed_rules: tuple[RuleTrace, ...] = ()
    location: str = ""
    unseen: dict[str, str] = field(default_factory=dict)
    sample_count: int = 1
    window_degrees: dict[tuple[int, str], dict[str, float]] = field(default_factory=dict)
    chain: dict[str, Derivation] = field(default_factory=dict)
    override: RuleTrace | None = None
    otherwise: bool = False
    undecided: tuple[RuleTrace, ...] = ()
    region: RegionTrace | None = None
