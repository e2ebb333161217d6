"""Vector operations on a block of 64 samples, whose truth values are the bits of one integer.

They are written as LLVM vectors, which compile to the widest instructions that the CPU has. A block
is a contiguous array with `LANES` columns. Clear numba's cache after changing this file.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from rulekb.features.compiled import intrinsic, kernel, nonallocating_kernel
from rulekb.model.pixels import Array

LANES = 64


def _get_row_pointer(context: Any, builder: Any, block_type: Any, block: Any, row: Any) -> Any:
    data = context.make_array(block_type)(context, builder, block).data
    vector = ir.VectorType(context.get_data_type(block_type.dtype), LANES)
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row], source_etype=vector)


def _broadcast_scalar(builder: Any, value: Any) -> Any:
    undefined, int32 = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined), ir.IntType(32)
    vector = builder.insert_element(undefined, value, int32(0))
    return builder.shuffle_vector(vector, undefined, ir.Constant(ir.VectorType(int32, LANES), None))


def _emit_masked_add(builder: Any, pointer: Any, mask: Any, amounts: Any) -> None:
    values = builder.load(pointer, align=4)
    lanes = builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES))
    builder.store(builder.select(lanes, builder.fadd(values, amounts), values), pointer, align=4)


@intrinsic
def mask_between(typing: Any, block: Any, row: Any, low: Any, high: Any) -> Any:
    """Return the bit mask of the samples with `low <= block[row] <= high`, which excludes NaN."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_get_row_pointer(context, builder, block, *arguments[:2]), align=4)
        above = builder.fcmp_ordered(">=", values, _broadcast_scalar(builder, arguments[2]))
        below = builder.fcmp_ordered("<=", values, _broadcast_scalar(builder, arguments[3]))
        return builder.bitcast(builder.and_(above, below), ir.IntType(LANES))

    return types.int64(block, types.int64, block.dtype, block.dtype), generate_code


@intrinsic
def add_masked(typing: Any, block: Any, row: Any, mask: Any, amount: Any) -> Any:
    """Add `amount` to `block[row]` for the samples in `mask`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_row_pointer(context, builder, block, *arguments[:2])
        _emit_masked_add(builder, pointer, arguments[2], _broadcast_scalar(builder, arguments[3]))
        return context.get_dummy_value()

    return types.none(block, types.int64, types.int64, block.dtype), generate_code


@intrinsic
def add_scaled_masked(
    typing: Any, block: Any, row: Any, mask: Any, amount: Any, degrees: Any, degree_row: Any
) -> Any:
    """Add `amount * degrees[degree_row]` to `block[row]` for the samples in `mask`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = builder.load(_get_row_pointer(context, builder, degrees, *arguments[4:]), align=4)
        amounts = builder.fmul(factors, _broadcast_scalar(builder, arguments[3]))
        pointer = _get_row_pointer(context, builder, block, *arguments[:2])
        _emit_masked_add(builder, pointer, arguments[2], amounts)
        return context.get_dummy_value()

    int64 = types.int64
    return types.none(block, int64, int64, block.dtype, degrees, int64), generate_code


@intrinsic
def multiply_by_ramp(
    typing: Any, block: Any, row: Any, ramp: Any, degrees: Any, degree_row: Any, overwrite: Any
) -> Any:
    """Multiply `degrees[degree_row]`, or 1 if `overwrite`, by the degree of `block[row]`.

    `ramp` is a row of `SelectorProgram.ramps`, as a tuple.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_get_row_pointer(context, builder, block, *arguments[:2]), align=4)
        threshold, width, if_missing = (
            _broadcast_scalar(builder, builder.extract_value(arguments[2], i)) for i in range(3)
        )
        zero, half, one = (ir.Constant(values.type, [level] * LANES) for level in (0.0, 0.5, 1.0))
        degree = builder.fadd(builder.fdiv(builder.fsub(values, threshold), width), half)
        degree = builder.select(builder.fcmp_ordered(">", degree, zero), degree, zero)
        degree = builder.select(builder.fcmp_ordered("<", degree, one), degree, one)
        degree = builder.select(builder.fcmp_ordered("ord", values, values), degree, if_missing)
        pointer = _get_row_pointer(context, builder, degrees, *arguments[3:5])
        product = builder.fmul(builder.load(pointer, align=4), degree)
        builder.store(builder.select(arguments[5], degree, product), pointer, align=4)
        return context.get_dummy_value()

    return types.none(block, types.int64, ramp, degrees, types.int64, types.boolean), generate_code


@intrinsic
def _copy_vector(
    typing: Any, source: Any, source_start: Any, target: Any, target_start: Any
) -> Any:
    """Copy `LANES` values between two contiguous arrays, with flat indices."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, pointers = ir.VectorType(context.get_data_type(source.dtype), LANES), []
        for array_type, array, offset in (source, *arguments[:2]), (target, *arguments[2:]):
            data = context.make_array(array_type)(context, builder, array).data
            pointers.append(builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()))
        builder.store(builder.load(pointers[0], align=4, typ=vector), pointers[1], align=4)
        return context.get_dummy_value()

    return types.none(source, types.int64, target, types.int64), generate_code


@kernel
def allocate_block(row_count: int, like: Array) -> Array:
    """Return zeros with the dtype of `like`, aligned so that no vector spans two cache lines."""
    buffer = np.zeros((row_count + 1) * LANES, like.dtype)
    start = np.int64(-np.int64(buffer.ctypes.data) % 64) // buffer.itemsize
    return buffer[start : start + row_count * LANES].reshape(row_count, LANES)


@nonallocating_kernel
def copy_columns(
    source: Array, source_start: int, target: Array, target_start: int, count: int
) -> None:
    """Copy `count` columns of every row of `target` from `source`."""
    source_width, target_width = source.shape[1], target.shape[1]
    for row in range(len(target)):
        if count == LANES:
            _copy_vector(
                source, row * source_width + source_start, target, row * target_width + target_start
            )
        else:
            for i in range(count):
                target[row, target_start + i] = source[row, source_start + i]
