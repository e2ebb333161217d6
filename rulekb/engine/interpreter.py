"""The compiled interpreter for the bytecode of `logic`. It runs 64 samples at a time.

For three-valued logic, each column has a value and a lower and an upper bound. The bounds are equal
where the value is known, NaN where it is missing, and infinite where it might even be missing. In a
block, the values come first, then the lower bounds, the upper bounds and the stack for formulas.

A condition is two bit masks: the samples where it definitely holds, and those where it possibly
does. `masks` has the shape (2, instructions) for them.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from rulekb.engine.simd import LANES, add_masked, allocate_block, copy_columns, mask_between
from rulekb.features.compiled import inlined, kernel, nonallocating_kernel
from rulekb.model.formulas import ROUNDING_OFFSET, SNAP_LIMIT, SNAP_SCALE, SNAP_TOLERANCE
from rulekb.model.pixels import Array


class Opcode(IntEnum):
    """What an instruction does with its column, its operands and its argument."""

    SELECT = 0  # The operands are intervals, and the argument is an IfMissing.
    ALL = 1  # The operands are conditions.
    COUNT = 2  # At least `argument` of the conditions hold, or none if it is 0.
    DECIDED = 3  # Undecided where the column is undecided, and otherwise true.
    TOTAL = 4  # The operands are conditions with integer amounts. The argument divides their sum.
    CONCLUDE = 5  # The operands are conditions with values.
    SET_BOUNDS = 6  # For an input or formula. The operands are columns that can leave it undecided.
    ASSUME = 7  # Where the value is missing, its bounds are row `argument` of the assumed values.
    # The remaining opcodes work on the stack.
    LOAD = 8
    NUMBER = 9
    STORE = 10
    ADD = 11
    SUBTRACT = 12
    MULTIPLY = 13
    DIVIDE = 14
    POWER = 15
    MIN = 16
    MAX = 17
    ROUND = 18
    # The remaining opcodes are unary.
    ABS = 19
    SQRT = 20
    LOG = 21


class IfMissing(IntEnum):
    """The truth value of a selector on a missing value."""

    FAILS = 0
    HOLDS = 1
    UNDECIDED = 2


class Bytecode(NamedTuple):
    """A program for `run_bytecode`.

    A row of `instructions` has an opcode, a column, the start and stop of its rows in
    `operands`, and an argument. An operand is two numbers. A condition is identified by the index
    of its instruction.
    """

    instructions: Array
    operands: Array
    column_count: int
    stack_size: int


@nonallocating_kernel
def _run_select(
    block: Array, row: int, column_count: int, intervals: Array, if_missing: int
) -> tuple[int, int]:
    low, high = row + column_count, row + 2 * column_count
    definite, possible = np.int64(0), np.int64(0)
    for j in range(len(intervals)):
        start, end = intervals[j, 0], intervals[j, 1]
        definite |= mask_between(block, low, start, np.inf) & mask_between(
            block, high, -np.inf, end
        )
        possible |= mask_between(block, low, -np.inf, end) & mask_between(
            block, high, start, np.inf
        )
    if if_missing == IfMissing.UNDECIDED:
        possible |= ~mask_between(block, low, -np.inf, np.inf)
    else:
        present = mask_between(block, row, -np.inf, np.inf)
        holds = ~present if if_missing == IfMissing.HOLDS else np.int64(0)
        definite, possible = definite & present | holds, possible & present | holds
    unbounded = mask_between(block, low, -np.inf, -np.inf) & mask_between(
        block, high, np.inf, np.inf
    )
    return definite & ~unbounded, possible | unbounded


@nonallocating_kernel
def _mask_at_least(count: int, operands: Array, masks: Array, counters: Array) -> int:
    """`counters[n]` is the mask on which at least n of the conditions so far hold."""
    for n in range(count + 1):
        counters[n] = 0 if n else -1
    for j in range(len(operands)):
        for n in range(count, 0, -1):
            counters[n] |= counters[n - 1] & masks[int(operands[j, 0])]
    return counters[count]  # type: ignore[no-any-return]


@nonallocating_kernel
def _run_total(
    block: Array, row: int, column_count: int, operands: Array, masks: Array, scale: int
) -> None:
    for target in range(row, 3 * column_count, column_count):
        for i in range(LANES):
            block[target, i] = 0
    for j in range(len(operands)):
        condition, amount = int(operands[j, 0]), operands[j, 1]
        add_masked(block, row, masks[0, condition], amount)
        add_masked(block, row + column_count, masks[int(amount < 0), condition], amount)
        add_masked(block, row + 2 * column_count, masks[int(amount > 0), condition], amount)
    for target in range(row, 3 * column_count if scale > 1 else 0, column_count):
        for i in range(LANES):
            block[target, i] /= scale


@nonallocating_kernel
def _run_conclude(block: Array, row: int, column_count: int, operands: Array, masks: Array) -> None:
    """The first condition that holds gives the value. Undecided ones before it widen the bounds."""
    value, low, high = block[row], block[row + column_count], block[row + 2 * column_count]
    unassigned = -1
    for i in range(LANES):
        value[i], low[i], high[i] = np.nan, np.inf, -np.inf
    for j in range(len(operands)):
        condition, candidate = int(operands[j, 0]), operands[j, 1]
        definite, possible = masks[0, condition] & unassigned, masks[1, condition] & unassigned
        for i in range(LANES if possible else 0):
            value[i] = candidate if definite >> i & 1 else value[i]
            low[i] = candidate if (possible >> i & 1) & (candidate < low[i]) else low[i]
            high[i] = candidate if (possible >> i & 1) & (candidate > high[i]) else high[i]
        unassigned &= ~definite
    for i in range(LANES if unassigned else 0):
        if unassigned >> i & 1:
            low[i], high[i] = (-np.inf, np.inf) if low[i] <= high[i] else (np.nan, np.nan)


@nonallocating_kernel
def _mask_undecided(block: Array, row: int, column_count: int) -> int:
    mask = 0
    for i in range(LANES):
        mask |= int(block[row + column_count, i] < block[row + 2 * column_count, i]) << i
    return mask


@nonallocating_kernel
def _run_set_bounds(block: Array, row: int, column_count: int, operands: Array) -> None:
    unbounded = 0
    for j in range(len(operands)):
        unbounded |= _mask_undecided(block, int(operands[j, 0]), column_count)
    value, low, high = block[row], block[row + column_count], block[row + 2 * column_count]
    for i in range(LANES):
        low[i] = -np.inf if unbounded >> i & 1 else value[i]
        high[i] = np.inf if unbounded >> i & 1 else value[i]


@inlined
def _apply_operator(opcode: int, x: float, y: float) -> Any:
    if opcode == Opcode.ROUND:
        return math.copysign(np.floor(abs(x) * 10.0**y + ROUNDING_OFFSET), x) / 10.0**y
    if opcode == Opcode.POWER:
        return x * x if y == 2 else x**y
    if opcode == Opcode.MIN or opcode == Opcode.MAX:
        return x if (x < y) == (opcode == Opcode.MIN) else y
    if opcode >= Opcode.ABS:
        return (
            abs(x) if opcode == Opcode.ABS else np.sqrt(x) if opcode == Opcode.SQRT else np.log(x)
        )
    if opcode == Opcode.ADD or opcode == Opcode.SUBTRACT:
        return x + y if opcode == Opcode.ADD else x - y
    return x * y if opcode == Opcode.MULTIPLY else x / y


@nonallocating_kernel
def _run_stack_opcode(block: Array, opcode: int, row: int, operands: Array, stack_end: int) -> int:
    """Run one instruction of a formula, and return the new `stack_end`.

    A result that is not finite, or that has a missing operand, is NaN.
    """
    if opcode == Opcode.LOAD or opcode == Opcode.NUMBER:
        for i in range(LANES):
            x = block[row, i] if opcode == Opcode.LOAD else operands[0, 0]
            block[stack_end, i] = x if abs(x) < np.inf else np.nan
        return stack_end + 1
    right = block[stack_end - 1]
    if opcode == Opcode.STORE:
        for i in range(LANES):
            x, snapped = right[i], np.floor(right[i] * SNAP_SCALE + 0.5) / SNAP_SCALE
            is_close = (abs(x) < SNAP_LIMIT) & (abs(snapped - x) <= SNAP_TOLERANCE * abs(x))
            block[row, i] = snapped if is_close else x
        return stack_end - 1
    stack_end -= opcode < Opcode.ABS
    left = block[stack_end - 1]
    for i in range(LANES):
        x, y = left[i], right[i]
        result = _apply_operator(opcode, x, y)
        left[i] = result if (x == x) & (y == y) & (abs(result) < np.inf) else np.nan
    return stack_end


@kernel
def run_bytecode(
    bytecode: Bytecode, inputs: Array, assumed: Array, out: Array, condition_masks: Array
) -> None:
    """Run `bytecode` on `inputs`, which has the shape (input columns, samples).

    `assumed` has no rows, or the values for `Opcode.ASSUME`. `out` gets the values of all
    columns and, if it has three times as many rows, their lower and upper bounds.
    `condition_masks` has the shape (blocks, 2, instructions).
    """
    block = allocate_block(3 * bytecode.column_count + bytecode.stack_size, inputs)
    input_block, assumed_block = block[: len(inputs)], allocate_block(len(assumed), inputs)
    counters = np.empty(len(bytecode.operands) + 2, np.int64)
    for start in range(0, inputs.shape[1], LANES):
        count, masks = min(LANES, inputs.shape[1] - start), condition_masks[start // LANES]
        copy_columns(inputs, start, input_block, np.int64(0), count)
        copy_columns(assumed, start, assumed_block, np.int64(0), count)
        _run_block(bytecode, block, assumed_block, masks, counters)
        copy_columns(block, np.int64(0), out, start, count)
        for j in range(masks.shape[1] if count < LANES else 0):  # Clear the unused lanes.
            masks[0, j], masks[1, j] = masks[0, j] & ~(-1 << count), masks[1, j] & ~(-1 << count)


@nonallocating_kernel
def _run_block(
    bytecode: Bytecode, block: Array, assumed: Array, masks: Array, counters: Array
) -> None:
    instructions, column_count = bytecode.instructions, bytecode.column_count
    stack_end = 3 * column_count
    for index in range(len(instructions)):
        opcode, row, argument = (
            instructions[index, 0],
            instructions[index, 1],
            instructions[index, 4],
        )
        operands = bytecode.operands[instructions[index, 2] : instructions[index, 3]]
        definite, possible = -1, -1
        if opcode == Opcode.SELECT:
            definite, possible = _run_select(block, row, column_count, operands, argument)
        elif opcode == Opcode.ALL:
            for j in range(len(operands)):
                definite &= masks[0, int(operands[j, 0])]
                possible &= masks[1, int(operands[j, 0])]
        elif opcode == Opcode.COUNT:
            definite = _mask_at_least(max(argument, 1), operands, masks[0], counters)
            possible = _mask_at_least(max(argument, 1), operands, masks[1], counters)
            definite, possible = (definite, possible) if argument else (~possible, ~definite)
        elif opcode == Opcode.DECIDED:
            definite = ~_mask_undecided(block, row, column_count)
        elif opcode == Opcode.TOTAL:
            _run_total(block, row, column_count, operands, masks, argument)
        elif opcode == Opcode.CONCLUDE:
            _run_conclude(block, row, column_count, operands, masks)
        elif opcode == Opcode.SET_BOUNDS:
            _run_set_bounds(block, row, column_count, operands)
        elif opcode == Opcode.ASSUME:
            for i in range(LANES if len(assumed) else 0):
                if block[row, i] != block[row, i]:
                    value = assumed[argument, i]
                    block[row + column_count, i] = block[row + 2 * column_count, i] = value
        else:
            stack_end = _run_stack_opcode(block, opcode, row, operands, stack_end)
        masks[0, index], masks[1, index] = definite, possible
