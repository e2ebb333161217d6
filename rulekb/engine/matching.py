"""The loops that match rules.

`values` has the shape (attributes, samples), and `scores` has (classes, samples). Each loop
copies a block of 64 samples at a time, which stays in the L1 cache while all rules pass over it. A
mask is an integer with one bit for each sample of the block. The indices `r`, `s` and `k`
stand for a rule, a selector and a class.
"""

from collections.abc import Sequence

import numpy as np

from rulekb.engine.logic import LogicProgram
from rulekb.engine.program import SelectorProgram, compile_program
from rulekb.engine.simd import (
    LANES,
    add_masked,
    add_scaled_masked,
    allocate_block,
    copy_columns,
    mask_between,
    multiply_by_ramp,
)
from rulekb.features.compiled import inlined, kernel, nonallocating_kernel
from rulekb.model import Attribute, Group, Rule
from rulekb.model.pixels import Array

_ZERO, _ONE = np.float32(0), np.float32(1)
# The rows of a scratch block.
_HOLDS, _DISTANCE, _WORST_SHORTFALL, _RULE_DEGREE, _SHORTFALL = range(5)


def match_rules(rules: Sequence[Rule], attributes: Sequence[Attribute], values: Array) -> Array:
    """Return bool (rules, samples): where all conditions hold. A ramp holds from degree 0.5."""
    values, program = _compile_rules(rules, attributes, values)
    masks = np.empty((len(rules), -(-values.shape[1] // LANES)), "<i8")
    _match_blocks(values, program, masks)
    bits = np.unpackbits(masks.view(np.uint8), axis=1, count=values.shape[1], bitorder="little")
    return bits.view(bool)


def compute_rule_degrees(
    rules: Sequence[Rule], attributes: Sequence[Attribute], values: Array
) -> Array:
    """Return (rules, samples): the product of the degrees of each rule's conditions.

    That is the fraction of its weight that the rule adds.
    """
    return compute_program_degrees(*_compile_rules(rules, attributes, values))


def compute_program_degrees(values: Array, program: SelectorProgram) -> Array:
    """Return the degree of each conjunction of `program`, as (conjunctions, samples)."""
    degrees = np.zeros((len(program.offsets) - 1, values.shape[1]), values.dtype)
    terms = np.arange(len(degrees)).repeat(2).reshape(-1, 2)
    sum_evidence(values, program, terms, np.ones(len(degrees), values.dtype), degrees, 0)
    return degrees


def _compile_rules(
    rules: Sequence[Rule], attributes: Sequence[Attribute], values: Array
) -> tuple[Array, SelectorProgram]:
    """Return `values` with a further row for each group in `rules`, and the program."""
    values = np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)
    if not any(isinstance(condition, Group) for rule in rules for condition in rule.selectors):
        return values, compile_program([r.leaf_selectors for r in rules], attributes, values.dtype)
    logic = LogicProgram(attributes)
    conjunctions = [logic.flatten_rule(rule) for rule in rules]
    values = logic.run(values[: len(attributes)]).values.astype(values.dtype, copy=False)
    return values, compile_program(conjunctions, logic.columns, values.dtype)


@inlined
def _match_selectors(block: Array, selectors: Array, bounds: Array, start: int, stop: int) -> int:
    """Return the mask of the samples on which the selectors `start:stop` all hold."""
    mask = np.int64(-1)
    for s in range(np.uint64(start), np.uint64(stop)):
        row, first_interval = selectors[s, 0], np.uint64(selectors[s, 1])
        holds = mask_between(block, row, bounds[first_interval, 0], bounds[first_interval, 1])
        if selectors[s, 2] - selectors[s, 1] + selectors[s, 3] > 1:
            for interval in range(selectors[s, 1] + 1, selectors[s, 2]):
                holds |= mask_between(block, row, bounds[interval, 0], bounds[interval, 1])
            if selectors[s, 3]:
                holds |= ~mask_between(block, row, -np.inf, np.inf)
        mask &= holds
    return mask  # type: ignore[return-value]


@inlined
def _match_with_ramps(
    block: Array, program: SelectorProgram, start: int, stop: int, degrees: Array, degree_row: int
) -> int:
    """Return the mask on which the crisp selectors among `start:stop` hold.

    If there are ramps among them, the product of their degrees is put in `degrees[degree_row]`.
    """
    mask, is_first_ramp, ramps = np.int64(-1), True, program.ramps
    for s in range(np.uint64(start), np.uint64(stop)):
        if ramps[s, 1] == 0:
            mask &= _match_selectors(block, program.selectors, program.bounds, s, s + np.uint64(1))
        else:
            row, ramp = program.selectors[s, 0], (ramps[s, 0], ramps[s, 1], ramps[s, 2])
            multiply_by_ramp(block, row, ramp, degrees, degree_row, is_first_ramp)
            is_first_ramp = False
    return mask  # type: ignore[return-value]


@kernel
def _match_blocks(values: Array, program: SelectorProgram, masks: Array) -> None:
    offsets, selectors, bounds = program.offsets, program.selectors, program.bounds
    block = allocate_block(len(values), values)
    for start in range(0, values.shape[1], LANES):
        copy_columns(values, start, block, np.int64(0), min(LANES, values.shape[1] - start))
        for r in range(len(masks)):
            masks[r, start // LANES] = _match_selectors(
                block, selectors, bounds, offsets[r], offsets[r + 1]
            )


@kernel
def sum_evidence(
    values: Array,
    program: SelectorProgram,
    terms: Array,
    weights: Array,
    scores: Array,
    offset: int,
) -> None:
    """Add each of `weights`, times the degree of its rule, to `scores[:, offset:]`.

    A row of `terms` has the indices of a weight's rule and class.
    """
    block, sums = allocate_block(len(values), values), allocate_block(len(scores), values)
    rule_count = len(program.has_ramp)
    masks, degrees = np.empty(rule_count, np.int64), allocate_block(rule_count, values)
    for start in range(0, values.shape[1], LANES):
        count = min(LANES, values.shape[1] - start)
        copy_columns(values, start, block, np.int64(0), count)
        copy_columns(scores, offset + start, sums, np.int64(0), count)
        _sum_block_evidence(block, program, terms, weights, masks, degrees, sums)
        copy_columns(sums, np.int64(0), scores, offset + start, count)


@nonallocating_kernel
def _sum_block_evidence(
    block: Array,
    program: SelectorProgram,
    terms: Array,
    weights: Array,
    masks: Array,
    degrees: Array,
    sums: Array,
) -> None:
    """This is separate from its caller, where reference counting would take most of the time."""
    offsets, selectors, _, bounds, _, has_ramp = program
    for r in range(len(masks)):
        if has_ramp[r]:
            masks[r] = _match_with_ramps(block, program, offsets[r], offsets[r + 1], degrees, r)
        else:
            masks[r] = _match_selectors(block, selectors, bounds, offsets[r], offsets[r + 1])
    for j in range(len(terms)):
        rule = np.uint64(terms[j, 0])
        if has_ramp[rule]:
            add_scaled_masked(sums, terms[j, 1], masks[rule], weights[j], degrees, terms[j, 0])
        else:
            add_masked(sums, terms[j, 1], masks[rule], weights[j])


@nonallocating_kernel
def _compute_distance(block: Array, program: SelectorProgram, s: int, scratch: Array) -> None:
    """Fill the rows `_HOLDS` and `_DISTANCE` of `scratch` for selector `s`.

    The distance is from the value to the nearest one on which the selector holds. It is NaN where
    the selector fails on a missing value, an unseen category or a category without order.
    """
    selectors, extents, bounds = program.selectors, program.extents, program.bounds
    row, is_categorical, nan = selectors[s, 0], selectors[s, 4] != 0, np.float32(np.nan)
    for i in range(LANES):
        scratch[_HOLDS, i], scratch[_DISTANCE, i] = 0, np.inf
    add_masked(scratch, _HOLDS, _match_selectors(block, selectors, bounds, s, s + 1), 1)
    for interval in range(selectors[s, 1], selectors[s, 2]):
        low, high = bounds[interval, 2], bounds[interval, 3]
        for i in range(LANES):
            distance = abs(low - block[row, i] if block[row, i] < low else block[row, i] - high)
            shortest = scratch[_DISTANCE, i]
            scratch[_DISTANCE, i] = distance if distance < shortest else shortest
    is_unordered = is_categorical & (extents[s] == 0)
    for i in range(LANES):
        shortest = scratch[_DISTANCE, i]
        is_undefined = is_unordered | (is_categorical & (block[row, i] < 0)) | (shortest == np.inf)
        scratch[_DISTANCE, i] = (
            _ZERO if scratch[_HOLDS, i] > 0 else nan if is_undefined else shortest
        )


@nonallocating_kernel
def _compute_shortfall(block: Array, program: SelectorProgram, s: int, scratch: Array) -> None:
    """As `_compute_distance`, and fill `scratch[_SHORTFALL]` with 1 minus the degree."""
    _compute_distance(block, program, s, scratch)
    if program.ramps[s, 1] != 0:
        _match_with_ramps(block, program, s, s + 1, scratch, _SHORTFALL)
        for i in range(LANES):
            scratch[_SHORTFALL, i] = _ONE - scratch[_SHORTFALL, i]
        return
    extent = program.extents[s]
    for i in range(LANES):
        fraction, holds = scratch[_DISTANCE, i] / extent, scratch[_HOLDS, i] > 0
        scratch[_SHORTFALL, i] = _ZERO if holds else fraction if fraction < _ONE else _ONE


@nonallocating_kernel
def _match_flexibly(
    block: Array, program: SelectorProgram, r: int, attribute_count: int, scratch: Array
) -> None:
    """Fill `scratch[_RULE_DEGREE]` with the mean degree of rule `r` over all attributes.

    Selectors on one attribute must be adjacent, and only the worst of them counts.
    """
    offsets, selectors = program.offsets, program.selectors
    worst, total = scratch[_WORST_SHORTFALL], scratch[_RULE_DEGREE]
    for i in range(LANES):
        total[i] = worst[i] = 0
    for s in range(offsets[r], offsets[r + 1]):
        _compute_shortfall(block, program, s, scratch)
        for i in range(LANES):
            worst[i] = max(worst[i], scratch[_SHORTFALL, i])
        if s + 1 == offsets[r + 1] or selectors[s + 1, 0] != selectors[s, 0]:
            for i in range(LANES):
                total[i] += worst[i]
                worst[i] = 0
    for i in range(LANES):
        scratch[_RULE_DEGREE, i] = 1 - total[i] / attribute_count


@kernel
def find_best_covers(
    values: Array,
    program: SelectorProgram,
    terms: Array,
    ranks: Array,
    attribute_count: int,
    out: Array,
) -> None:
    """Find the highest degree among each class's rules, and the highest rank at that degree.

    `out` has the shape (2, classes, samples) for these two, and must start at 0. `terms` is as
    in `sum_evidence`. Matching is strict if `attribute_count` is 0, and otherwise flexible.
    """
    offsets, selectors, bounds = program.offsets, program.selectors, program.bounds
    block, scratch = allocate_block(len(values), values), allocate_block(np.int64(5), values)
    for start in range(0, values.shape[1], LANES):
        count = min(LANES, values.shape[1] - start)
        copy_columns(values, start, block, np.int64(0), count)
        for j in range(len(terms)):
            r, k, rank = terms[j, 0], terms[j, 1], ranks[j]
            if attribute_count:
                _match_flexibly(block, program, r, attribute_count, scratch)
            else:
                scratch[_RULE_DEGREE] = 0
                mask = _match_selectors(block, selectors, bounds, offsets[r], offsets[r + 1])
                add_masked(scratch, _RULE_DEGREE, mask, 1)
            degree, best, best_rank = scratch[_RULE_DEGREE], out[0, k][start:], out[1, k][start:]
            for i in range(count):
                wins = (degree[i] > best[i]) | ((degree[i] == best[i]) & (rank > best_rank[i]))
                best_rank[i] = rank if wins else best_rank[i]
                best[i] = max(best[i], degree[i])


@kernel
def sum_excess(
    values: Array, program: SelectorProgram, class_indices: Array, best: Array, out: Array
) -> None:
    """Add to `out` how far each sample lies outside the conjunctions for its `best` class.

    `class_indices` has the class of each conjunction. Missing values add nothing.
    """
    offsets, selectors, extents = program.offsets, program.selectors, program.extents
    block, scratch = allocate_block(len(values), values), allocate_block(np.int64(2), values)
    for start in range(0, values.shape[1], LANES):
        classes, excess = best[start : start + LANES], out[start : start + LANES]
        copy_columns(values, start, block, np.int64(0), len(classes))
        for r in range(len(class_indices)):
            k, is_class_present = class_indices[r], False
            for i in range(len(classes)):
                is_class_present |= classes[i] == k
            for s in range(offsets[r], offsets[r + 1] if is_class_present else 0):
                row, extent = selectors[s, 0], extents[s]
                _compute_distance(block, program, s, scratch)
                for i in range(len(classes)):
                    fails = (scratch[_HOLDS, i] == 0) & (block[row, i] == block[row, i])
                    amount = scratch[_DISTANCE, i] / extent if extent > 0 else _ONE
                    excess[i] += amount if (classes[i] == k) & fails else _ZERO


@kernel
def sum_match_statistics(
    values: Array, program: SelectorProgram, weights: Array, rule_sums: Array, selector_sums: Array
) -> None:
    """Add up, over all samples, what an explanation reports.

    A row of `rule_sums` gets whether the rule fires, its degree, and its degree times the
    sample's entry in `weights`. A row of `selector_sums` gets whether the selector holds, its
    distance and its degree.
    """
    offsets, selectors, _, bounds, _, has_ramp = program
    block, scratch = allocate_block(len(values), values), allocate_block(np.int64(5), values)
    for start in range(0, len(weights), LANES):
        count = min(LANES, len(weights) - start)
        copy_columns(values, start, block, np.int64(0), count)
        for r in range(len(rule_sums)):
            first, stop = offsets[r], offsets[r + 1]
            mask = _match_selectors(block, selectors, bounds, first, stop)
            crisp_mask = _match_with_ramps(block, program, first, stop, scratch, _RULE_DEGREE)
            for i in range(count):
                degree = (crisp_mask >> i & 1) * (scratch[_RULE_DEGREE, i] if has_ramp[r] else _ONE)
                rule_sums[r, 0] += mask >> i & 1
                rule_sums[r, 1] += degree
                rule_sums[r, 2] += degree * weights[start + i]
        for s in range(len(selector_sums)):
            _compute_shortfall(block, program, s, scratch)
            for i in range(count):
                selector_sums[s, 0] += scratch[_HOLDS, i]
                selector_sums[s, 1] += scratch[_DISTANCE, i]
                selector_sums[s, 2] += 1 - scratch[_SHORTFALL, i]
