"""Interval arithmetic: the range of a formula whose inputs lie in intervals.

The bounds may be too wide, but they are exact if every input is a single number.
"""

import math
import operator
from collections.abc import Callable, Mapping
from itertools import product

from rulekb.language.value_sets import ValueSet
from rulekb.model import Formula
from rulekb.model.formulas import ROUNDING_OFFSET, SNAP_LIMIT, SNAP_SCALE, SNAP_TOLERANCE

_UNBOUNDED = ValueSet(((-math.inf, math.inf),), True)
_UNDEFINED = ValueSet((), True)


def _round_half_away(value: float, decimals: float = 0) -> float:
    scale = 10.0**decimals
    scaled = abs(value) * scale + ROUNDING_OFFSET
    return value if math.isinf(scaled) else math.copysign(math.floor(scaled), value) / scale


_OPERATIONS: dict[str, Callable[..., float]] = {
    "+": lambda *terms: sum(terms),
    "-": lambda *terms: terms[0] - terms[1] if terms[1:] else -terms[0],
    "*": lambda a, b: a * b if a and b else 0,
    "/": operator.truediv,
    "^": math.pow,
    "min": min,
    "max": max,
    "abs": abs,
    "round": _round_half_away,
    "sqrt": math.sqrt,
    "log": math.log,
    "days": lambda start, end: end - start,
    "date": float,
}


def compute_bounds(formula: Formula, inputs: Mapping[str, ValueSet]) -> ValueSet:
    """Return a set that contains every value of `formula` for attribute values in `inputs`."""
    intervals, missing = _bound_term(formula, inputs)
    return ValueSet(tuple((_snap_value(a), _snap_value(b)) for a, b in intervals), missing)


def _snap_value(value: float) -> float:
    """Remove rounding noise from `value`, as the engine does for a formula's result."""
    nearest = (
        math.floor(value * SNAP_SCALE + 0.5) / SNAP_SCALE if abs(value) < SNAP_LIMIT else value
    )
    return nearest if abs(nearest - value) <= SNAP_TOLERANCE * abs(value) else value


def _bound_term(term: Formula | float | str, inputs: Mapping[str, ValueSet]) -> ValueSet:
    """Each operation is monotonic on either side of 0, so its extremes are at critical points."""
    if not isinstance(term, Formula):
        return inputs[term] if isinstance(term, str) else ValueSet(((term, term),), False)
    operands = [_bound_term(operand, inputs) for operand in term.operands]
    if not all(operand.intervals for operand in operands):
        return _UNDEFINED
    ranges = [(operand.intervals[0][0], operand.intervals[-1][1]) for operand in operands]
    missing = any(operand.missing for operand in operands)
    is_exact = all(low == high for low, high in ranges)
    second_varies = len(ranges) > 1 and ranges[1][0] != ranges[1][1]
    if second_varies and (term.op == "round" or (term.op == "^" and ranges[0][0] < 0)):
        return _UNBOUNDED  # These are not monotonic in their second operand.
    corners = (
        zip(*ranges, strict=True)
        if term.op in ("min", "max")
        else product(*(_list_critical_points(low, high) for low, high in ranges))
    )
    results = []
    for corner in corners:
        try:
            result = _OPERATIONS[term.op](*corner)
        except OverflowError:
            return _UNDEFINED if is_exact else _UNBOUNDED
        except (ValueError, ZeroDivisionError):
            result = math.nan
        if math.isnan(result) or (is_exact and math.isinf(result)):
            missing = True
        else:
            results.append(result)
    return ValueSet(((min(results), max(results)),) if results else (), missing)


def _list_critical_points(low: float, high: float) -> set[float]:
    """Return both ends, and 0 and its neighbours, where division and logarithm are singular."""
    return {low, high, *(x for x in (-math.ulp(0), 0.0, math.ulp(0)) if low <= x <= high)}
