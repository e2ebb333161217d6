"""Formulas over the attributes of a row, as expression trees. They are never run as Python."""

from __future__ import annotations

from dataclasses import dataclass

# A result is snapped to the nearest multiple of 1 / SNAP_SCALE if its magnitude is below SNAP_LIMIT
# and the relative change is at most SNAP_TOLERANCE. This makes 0.07 * 100 exactly 7.
SNAP_TOLERANCE = 1e-11
SNAP_SCALE = 1e6
SNAP_LIMIT = 1e9

ROUNDING_OFFSET = 0.5 + 1e-9
"""Slightly more than a half, so that 1.005, whose binary value is smaller, rounds to 1.01."""


@dataclass(frozen=True, slots=True)
class Formula:
    """The operator or function `op`, applied to formulas, numbers and attribute names.

    - `+` and `-` take one or two operands. A lone name or number is stored as unary `+`.
    - `*`, `/` and `^` take two, and `min` and `max` take two or more.
    - `abs`, `sqrt` and `log` (natural) take one.
    - `round` takes a number and optionally a count of decimals. Halves round away from zero.
    - `date` marks its number as days since 1970-01-01, and `days(a, b)` is `b - a`.
    """

    op: str
    operands: tuple[Formula | float | str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The attributes that the formula reads, from left to right and without duplicates."""
        names: list[str] = []
        for operand in self.operands:
            if isinstance(operand, Formula):
                names += operand.names
            elif isinstance(operand, str):
                names.append(operand)
        return tuple(dict.fromkeys(names))
