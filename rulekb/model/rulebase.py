"""The complete model: classes, levels of rules, novelty detection and the region stage."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from rulekb.model.attributes import Attribute, Recipe, Value
from rulekb.model.comments import NO_COMMENTS, Comments
from rulekb.model.rules import Rule, Selector, flatten_conditions

PIXEL_UNIT = "px"
"""The unit of length if the physical pixel size is unknown."""


class Match(StrEnum):
    """The method that turns matched rules into class scores."""

    EVIDENCE = "evidence"
    STRICT = "strict"
    FLEXIBLE = "flexible"


@dataclass(frozen=True, slots=True)
class ClassDefinition:
    """A class, with its `number` in label images (1 to 255) and its `#rrggbb` colour."""

    name: str
    number: int | None = None
    colour: str | None = None
    remarks: Comments = NO_COMMENTS


@dataclass(frozen=True, slots=True)
class PixelSize:
    """The size of a pixel and the `spacing` of a stack's sections, in a unit such as `nm`."""

    width: float
    height: float
    unit: str
    spacing: float | None = None


@dataclass(frozen=True, slots=True)
class ImageSpec:
    """The images that a rule base expects. Attributes are in the units of `low..high`.

    Rules are matched at every `grid`-th pixel, where `grid` is a power of two. `chosen` lists
    the file bands that were selected for training, by name or number. `value_type` is the NumPy
    dtype name of the training images.
    """

    bands: tuple[str, ...] = ("grey",)
    low: float = 0
    high: float = 255
    grid: int = 1
    equalise: bool = False
    chosen: tuple[str, ...] = ()
    value_type: str | None = None
    pixel_size: PixelSize | None = None


@dataclass(frozen=True, slots=True)
class Level:
    """One pass of matching. Its rules may test the attributes of this level and of earlier ones.

    Under evidence matching, the scores start at `carry` times those of the previous level.
    `final` pairs classes with scores: a pixel that such a class wins here with at least that
    score keeps its label on all later levels.
    """

    attributes: tuple[Attribute, ...] = ()
    rules: tuple[Rule, ...] = ()
    priors: tuple[tuple[str, float], ...] = ()
    steps: tuple[Recipe, ...] = ()
    carry: float = 0
    final: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class RegionStage(Level):
    """The post-processing of regions, after all pixels are labelled.

    `steps` reshape the regions, and then the first of `rules` that fires labels each region.
    `attributes` are derived from the region measurements, whose lengths are in `unit`.
    """

    unit: str = PIXEL_UNIT


@dataclass(frozen=True, slots=True)
class NoveltyBounds:
    """The expected attribute values of a class, which `unknown unless` declares.

    A value's excess is its distance outside its selector's range, divided by the range's width. It
    is 1 for a failed selector that is not one closed range, and 0 for a missing value. If the class
    wins and the sum of the excesses is above `tolerance`, the label is unknown.
    """

    class_name: str
    selectors: tuple[Selector, ...]
    tolerance: float = 0
    remarks: Comments = NO_COMMENTS


@dataclass(frozen=True, slots=True)
class UnknownTests:
    """The conditions under which no label is predicted.

    `no_evidence` enables the 1994 test, which applies if no class has a positive sum of weights.
    `steps` are spatial steps on the map of each pixel's excess over the tolerance.
    """

    no_evidence: bool = False
    envelopes: tuple[NoveltyBounds, ...] = ()
    steps: tuple[Recipe, ...] = ()


@dataclass(frozen=True, slots=True)
class Cost:
    """The cost of predicting `called` for a sample of the class `actual`.

    `called` is None for any wrong label. A misclassification without a declared cost costs 1.
    """

    actual: str
    called: str | None
    amount: float


@dataclass(frozen=True, slots=True)
class RuleTest:
    """A `test` statement: input values, with the label and derived values that they must give.

    `label` may be `unknown`. A value of None is missing, and so is any input that `given`
    omits. Dates are days since 1970-01-01.
    """

    name: str
    given: tuple[tuple[str, Value], ...]
    label: str | None = None
    expected: tuple[tuple[str, Value], ...] = ()
    remarks: Comments = NO_COMMENTS


@dataclass(frozen=True, slots=True)
class RuleBase:
    """The model that a rule file describes. For a table, `image` is None and there is one level.

    `remarks` holds the comments of the statements that have no object in the model, under keys
    such as `match` or `level 2`.
    """

    title: str
    classes: tuple[ClassDefinition, ...]
    levels: tuple[Level, ...]
    match: Match = Match.EVIDENCE
    image: ImageSpec | None = None
    unknown: UnknownTests = UnknownTests()
    remarks: tuple[tuple[str, Comments], ...] = ()
    otherwise: str | None = None
    costs: tuple[Cost, ...] = ()
    tests: tuple[RuleTest, ...] = ()
    regions: RegionStage | None = None

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(definition.name for definition in self.classes)

    @property
    def class_numbers(self) -> tuple[int, ...]:
        """Each class's number. A class that declares none gets the lowest unused number."""
        declared_numbers = {definition.number for definition in self.classes}
        free_numbers = (n for n in range(1, 2 * len(self.classes) + 1) if n not in declared_numbers)
        return tuple(definition.number or next(free_numbers) for definition in self.classes)

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        """The attributes of all levels, excluding the region stage."""
        return tuple(attribute for level in self.levels for attribute in level.attributes)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules of all levels, excluding the region stage."""
        return tuple(rule for level in self.levels for rule in level.rules)

    @property
    def attributes_by_name(self) -> dict[str, Attribute]:
        return {attribute.name: attribute for attribute in self.attributes}

    @property
    def enabled_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if not rule.disabled]

    @property
    def stages(self) -> tuple[Level, ...]:
        """The levels, followed by the region stage if there is one."""
        return (*self.levels, self.regions) if self.regions else self.levels

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        """The rules of all levels and of the region stage."""
        return tuple(rule for stage in self.stages for rule in stage.rules)

    @property
    def condition_count(self) -> int:
        """The number of selectors in `all_rules`. Novelty bounds do not count."""
        return sum(len(rule.leaf_selectors) for rule in self.all_rules)

    def map_rules(self, transform: Callable[[Rule], Rule | None]) -> "RuleBase":
        """Return a copy with `transform` applied to each of `rules`. None removes a rule."""
        levels = tuple(
            replace(level, rules=tuple(filter(None, map(transform, level.rules))))
            for level in self.levels
        )
        return replace(self, levels=levels)

    def with_rules(self, *rules: Rule) -> "RuleBase":
        """Return a copy in which each of `rules` replaces the rule with the same name.

        A rule with a new name is appended to the last level.
        """
        new_rules = {rule.name: rule for rule in rules}
        *levels, last_level = self.map_rules(lambda rule: new_rules.pop(rule.name, rule)).levels
        last_level = replace(last_level, rules=(*last_level.rules, *new_rules.values()))
        return replace(self, levels=(*levels, last_level))


def filter_tested_attributes(
    attributes: Iterable[Attribute], tests: Iterable[Rule | NoveltyBounds]
) -> tuple[Attribute, ...]:
    """Return those of `attributes` that a selector in any of `tests` refers to."""
    names = {s.attribute for test in tests for s in flatten_conditions(test.selectors)}
    return tuple(attribute for attribute in attributes if attribute.name in names)
