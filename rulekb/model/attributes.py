"""Attributes, and the recipes that compute them from pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

from rulekb.model.comments import NO_COMMENTS, Comments
from rulekb.model.formulas import Formula

Value = float | str | None
"""An attribute's value: a number, a date in days, a category name, or None if it is missing."""


class AttributeType(StrEnum):
    """The type of an attribute's values."""

    NUMBER = "number"
    INTEGER = "integer"
    NOMINAL = "nominal"  # Categories without an order.
    ORDERED = "ordered"  # Categories in ascending order.
    DATE = "date"  # Stored as days since 1970-01-01.


class Origin(StrEnum):
    """The source of the value of an attribute that has neither a recipe nor a formula."""

    INPUT = "input"  # A column of the data.
    TOTAL = "total"  # The sum of the amounts of all rules that fire.
    CONCLUDED = "concluded"  # The value of the first rule that fires, or else the default.


class Mutability(StrEnum):
    """The direction in which a counterfactual may change an attribute."""

    FREE = "free"
    FIXED = "fixed"
    RISES = "only rises"
    FALLS = "only falls"


@dataclass(frozen=True, slots=True)
class Profile:
    """The distribution of a column in the training data, which is the baseline for drift.

    `rows` is the row count. `shares` pairs a value with a fraction of the rows: those equal to
    a category name, those at or below a number or date, or those that are missing (None).
    """

    rows: int
    shares: tuple[tuple[Value, float], ...]


@dataclass(frozen=True, slots=True)
class Recipe:
    """A feature expression, such as `mean(power(wavelength=4, angle=90), window=8)`.

    Spatial steps and region steps have the same syntax, so they use this class too.
    """

    name: str
    inputs: tuple[Recipe, ...] = ()
    options: tuple[tuple[str, float | str], ...] = ()

    @classmethod
    def from_call(cls, name: str, /, *inputs: Recipe, **options: float | str) -> Recipe:
        """Build the recipe that a rule file writes as `name(*inputs, **options)`."""
        return cls(name, inputs, tuple(options.items()))

    def list_calls(self) -> tuple[Recipe, ...]:
        """Return this call and all nested calls, in pre-order."""
        return (self, *(call for operand in self.inputs for call in operand.list_calls()))


@dataclass(frozen=True, slots=True)
class Attribute:
    """A table column, a feature map that `recipe` computes from an image, or a derived value.

    `values` lists the categories of a nominal or ordered attribute, and `low` and `high` are
    the declared range of any other. `raises` and `lowers` are monotonicity constraints: a
    larger value never makes a class in `raises` less probable, or one in `lowers` more
    probable. `change` restricts counterfactuals, and `seen` is the training distribution.
    """

    name: str
    kind: AttributeType = AttributeType.NUMBER
    values: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    recipe: Recipe | None = None
    remarks: Comments = NO_COMMENTS
    formula: Formula | None = None
    origin: Origin = Origin.INPUT
    default: Value = None
    required: bool = False
    raises: tuple[str, ...] = ()
    lowers: tuple[str, ...] = ()
    change: Mutability = Mutability.FREE
    seen: Profile | None = None

    @property
    def is_derived(self) -> bool:
        """Whether a formula or rules compute the value, so that it is not read from the data."""
        return self.formula is not None or self.origin is not Origin.INPUT

    @property
    def is_categorical(self) -> bool:
        """Whether the values are category names, which arrays store as indices in `values`."""
        return self.kind in (AttributeType.NOMINAL, AttributeType.ORDERED)

    def encode_value(self, value: Value) -> float:
        """Return the numeric code of a declared `value`. A missing value becomes NaN."""
        if value is None:
            return math.nan
        return float(self.values.index(value) if isinstance(value, str) else value)

    def decode_value(self, code: float) -> Value:
        """Return the value of `code`, or None if it is missing or an undeclared category."""
        if math.isnan(code) or (self.is_categorical and code < 0):
            return None
        return self.values[int(code)] if self.is_categorical else float(code)

    @property
    def supports_flexible_match(self) -> bool:
        """Whether flexible matching can compute a degree for a selector on this attribute."""
        return self.kind is AttributeType.NOMINAL or self.extent is not None

    @property
    def extent(self) -> float | None:
        """The divisor of distances in flexible matching: the level count or the range's width."""
        if self.kind is AttributeType.ORDERED:
            return len(self.values)
        if self.low is None or self.high is None:
            return None
        return self.high - self.low + (self.kind is AttributeType.INTEGER)
