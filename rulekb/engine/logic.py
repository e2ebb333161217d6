"""Compiles formulas, totals, concluded attributes and groups to Kleene's three-valued logic.

Each of them becomes a further column, so the matcher sees only conjunctions of selectors. Where a
column is undecided, it holds the value that results if no undecided rule fires.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from rulekb.engine.interpreter import Bytecode, IfMissing, Opcode, run_bytecode
from rulekb.engine.simd import LANES
from rulekb.model import Attribute, Condition, Formula, Group, Op, Origin, Rule, Selector
from rulekb.model.intervals import holds_on_missing, selector_to_intervals
from rulekb.model.pixels import Array

_OPCODE_NAMES = {"+": "ADD", "-": "SUBTRACT", "*": "MULTIPLY", "/": "DIVIDE", "^": "POWER"}
_OPCODE_NAMES |= {"date": "ADD", "days": "SUBTRACT"}
_MAX_DECIMALS = 12


class LogicTrace(NamedTuple):
    """The result of `LogicProgram.run`.

    `values` has the shape (columns, samples). `low` and `high` are its bounds, or are empty
    if those were not requested. `condition_masks` is as in `run_bytecode`.
    """

    values: Array
    low: Array
    high: Array
    condition_masks: Array

    def unpack_conditions(self, conditions: Sequence[int] | slice = slice(None)) -> Array:
        """Return bool (2, conditions, samples): where each holds definitely, and where possibly."""
        masks = np.ascontiguousarray(self.condition_masks[:, :, conditions].transpose(1, 2, 0))
        sample_count = self.values.shape[1]
        return np.unpackbits(masks.view(np.uint8), 2, sample_count, bitorder="little").view(bool)

    def are_decided(self, conditions: Array) -> bool:
        """Return whether all `conditions` are decided for all samples."""
        masks = self.condition_masks.take(conditions, axis=2)
        return not np.count_nonzero(masks[:, 0] != masks[:, 1])


class CompiledAssignment(NamedTuple):
    """A `rule` that gives an attribute the encoded `value` where `condition` holds."""

    rule: Rule
    value: float
    condition: int


class LogicProgram:
    """Reads `inputs`, and computes the `derived` attributes in their order, using `rules`.

    The `add_*` methods return the index of a condition. They add it only if it is new, so they
    also serve to look one up.

    `rule_dependent_names` are the attributes that depend on rules, which alone can be undecided.
    For each other attribute, `undecidable_selectors` lists the selectors that are undecided where
    it is missing. `assignments` lists the rules that give each attribute its value.
    """

    def __init__(
        self,
        inputs: Sequence[Attribute],
        derived: Sequence[Attribute] = (),
        rules: Iterable[Rule] = (),
    ) -> None:
        self.inputs, self.derived, self.columns = inputs, derived, [*inputs, *derived]
        self.row_by_name = {attribute.name: row for row, attribute in enumerate(self.columns)}
        self.rule_dependent_names: set[str] = set()
        self.undecidable_selectors: dict[str, list[Selector]] = defaultdict(list)
        self.assignments: dict[str, list[CompiledAssignment]] = defaultdict(list)
        self._instructions: list[tuple[int, int, int, int, int]] = []
        self._operands: list[tuple[float, float]] = []
        self._conditions: dict[object, int] = {}
        self._group_selectors: dict[int, Selector] = {}
        self._bytecode: Bytecode | None = None
        self._stack_size = 0
        assigning_rules = defaultdict(list)
        for rule in rules:
            for assignment in () if rule.disabled else rule.assignments:
                assigning_rules[assignment.attribute].append((rule, assignment.value))
        dependent_names = self.rule_dependent_names
        for attribute in derived:
            if not attribute.formula or dependent_names.intersection(attribute.formula.names):
                dependent_names.add(attribute.name)
        for attribute in sorted(self.columns, key=lambda a: a.name in dependent_names):
            row = self.row_by_name[attribute.name]
            if row < len(inputs) or attribute.formula:
                self._emit_computed_column(row, attribute.formula if row >= len(inputs) else None)
                continue
            self.assignments[attribute.name] = [
                CompiledAssignment(rule, attribute.encode_value(value), self.add_rule(rule, False))
                for rule, value in assigning_rules[attribute.name]
            ]
            self._emit_assigned_column(row, attribute)

    @property
    def bytecode(self) -> Bytecode:
        if self._bytecode is None:
            instructions = np.array(self._instructions, np.int64).reshape(-1, 5)
            operands = np.array(self._operands, np.float64).reshape(-1, 2)
            self._bytecode = Bytecode(instructions, operands, len(self.columns), self._stack_size)
        return self._bytecode

    def run(
        self, inputs: Array, assumed: Array | None = None, with_bounds: bool = False
    ) -> LogicTrace:
        """Compute all columns and conditions from `inputs`, of shape (inputs, samples).

        `assumed` has a row for each input and derived attribute, to read where that is missing.
        """
        inputs, row_count = np.ascontiguousarray(inputs, np.float64), len(self.columns)
        out = np.empty((3 * row_count if with_bounds else row_count, inputs.shape[1]))
        masks = np.empty((-(-inputs.shape[1] // LANES), 2, len(self._instructions)), "<i8")
        run_bytecode(self.bytecode, inputs, inputs[:0] if assumed is None else assumed, out, masks)
        return LogicTrace(
            out[:row_count], out[row_count : 2 * row_count], out[2 * row_count :], masks
        )

    def add_condition(self, condition: Condition, two_valued: bool = False) -> int:
        """A missing value leaves a selector undecided, but decides a `two_valued` one.

        The members of a group are never two-valued.
        """
        if isinstance(condition, Group):
            return self.add_at_least(condition.count, map(self.add_condition, condition.members))
        name, if_missing = condition.attribute, IfMissing.UNDECIDED
        if two_valued or condition.missing:
            if_missing = IfMissing(holds_on_missing(condition))
        if (key := (condition, if_missing)) not in self._conditions:
            row = self.row_by_name[name]
            intervals = selector_to_intervals(condition, self.columns[row])
            self._conditions[key] = self._emit_instruction(
                Opcode.SELECT, row, intervals, if_missing
            )
            if if_missing is IfMissing.UNDECIDED and name not in self.rule_dependent_names:
                self.undecidable_selectors[name].append(condition)
        return self._conditions[key]

    def add_rule(self, rule: Rule, two_valued: bool | None = None) -> int:
        """Add the condition that `rule` fires: by default, two-valued if it scores a class."""
        two_valued = rule.affects_scores if two_valued is None else two_valued
        return self.add_conjunction(self.add_condition(c, two_valued) for c in rule.selectors)

    def add_conjunction(self, conditions: Iterable[int]) -> int:
        return self._emit_once(Opcode.ALL, 0, tuple(conditions), 0)

    def add_at_least(self, count: int, conditions: Iterable[int]) -> int:
        """Add the condition that at least `count` of `conditions` hold, or none if it is 0."""
        conditions = tuple(conditions)
        return self._emit_once(Opcode.COUNT, 0, conditions, min(count, len(conditions) + 1))

    def add_decided(self, name: str) -> int:
        """Add a condition that is undecided where the attribute `name` is, and otherwise true."""
        return self._emit_once(Opcode.DECIDED, self.row_by_name[name], (), 0)

    def add_integer_test(self, name: str) -> int:
        """Add the condition that the attribute `name` is an integer or is missing."""
        if (key := ("integer", name)) not in self._conditions:
            row = len(self.columns)
            self.columns.append(Attribute(f"\0{row}"))
            self._emit_expression(Formula("-", (name, Formula("round", (name,)))), 1)
            self._emit_instruction(Opcode.STORE, row)
            self._emit_instruction(Opcode.SET_BOUNDS, row)
            # Above 2^52, where every number is an integer, `round` can be off by 1.
            intervals = [(-np.inf, -1), (0, 0), (1, np.inf)]
            self._conditions[key] = self._emit_instruction(
                Opcode.SELECT, row, intervals, IfMissing.HOLDS
            )
        return self._conditions[key]

    def create_first_match_column(self, conditions: Sequence[int]) -> int:
        """Return the row of a new column: which of `conditions` holds first, from 1, or 0."""
        operands = [(condition, number) for number, condition in enumerate(conditions, 1)]
        row = len(self.columns)
        self.columns.append(Attribute(f"\0{row}"))
        self._emit_instruction(Opcode.CONCLUDE, row, [*operands, (self.add_conjunction(()), 0)])
        return row

    def flatten_rule(self, rule: Rule) -> list[Selector]:
        """Return the conditions of `rule`, with a selector on a new column for each group."""
        self.add_rule(rule)  # Explanations look this condition up.
        return [self._flatten_group(c) if isinstance(c, Group) else c for c in rule.selectors]

    def _flatten_group(self, group: Group) -> Selector:
        if (condition := self.add_condition(group)) not in self._group_selectors:
            column = self.columns[self.create_first_match_column([condition])]
            self._group_selectors[condition] = Selector(column.name, Op.EQ, (1.0,))
        return self._group_selectors[condition]

    def _emit_computed_column(self, row: int, formula: Formula | None) -> None:
        """Emit the column for `formula`, or for an input if that is None."""
        names = formula.names if formula else ()
        sources = [(self.row_by_name[n], 0) for n in names if n in self.rule_dependent_names]
        if formula:
            self._emit_expression(formula, 1)
            self._emit_instruction(Opcode.STORE, row)
        self._emit_instruction(Opcode.SET_BOUNDS, row, sources)
        if not sources:
            self._emit_instruction(Opcode.ASSUME, row, (), row)

    def _emit_assigned_column(self, row: int, attribute: Attribute) -> None:
        operands = [(condition, value) for _, value, condition in self.assignments[attribute.name]]
        if attribute.default is not None:
            operands.append((self.add_conjunction(()), attribute.encode_value(attribute.default)))
        if attribute.origin is Origin.TOTAL:
            scale = _find_integer_scale(amount for _, amount in operands)
            operands = [(condition, round(amount * scale, 0)) for condition, amount in operands]
            self._emit_instruction(Opcode.TOTAL, row, operands, scale)
        else:
            self._emit_instruction(Opcode.CONCLUDE, row, operands)

    def _emit_expression(self, expression: Formula | float | str, depth: int) -> None:
        """Emit instructions that leave `expression` in slot `depth` of the stack, from 1."""
        self._stack_size = max(self._stack_size, depth)
        if isinstance(expression, str):
            self._emit_instruction(Opcode.LOAD, self.row_by_name[expression])
        elif not isinstance(expression, Formula):
            self._emit_instruction(Opcode.NUMBER, 0, [(expression, 0)])
        else:
            opcode, operands = _lower_formula(expression)
            self._emit_expression(operands[0], depth)
            for operand in operands[1:]:
                self._emit_expression(operand, depth + 1)
                self._emit_instruction(opcode, 0)
            if opcode >= Opcode.ABS:
                self._emit_instruction(opcode, 0)

    def _emit_once(
        self, opcode: Opcode, row: int, conditions: tuple[int, ...], argument: int
    ) -> int:
        if (key := (opcode, row, conditions, argument)) not in self._conditions:
            operands = [(condition, 0) for condition in conditions]
            self._conditions[key] = self._emit_instruction(opcode, row, operands, argument)
        return self._conditions[key]

    def _emit_instruction(
        self,
        opcode: Opcode,
        row: int,
        operands: Sequence[tuple[float, float]] = (),
        argument: int = 0,
    ) -> int:
        start, self._bytecode = len(self._operands), None
        self._operands += operands
        self._instructions.append((opcode, row, start, len(self._operands), argument))
        return len(self._instructions) - 1


def _lower_formula(formula: Formula) -> tuple[Opcode, tuple[Formula | float | str, ...]]:
    """Return the outermost opcode, and its operands. A binary opcode folds them from the left."""
    op, operands = formula.op, formula.operands
    if len(operands) == 1 and op in ("-", "round"):
        operands = (0.0, *operands) if op == "-" else (*operands, 0.0)
    return Opcode[_OPCODE_NAMES.get(op, op.upper())], operands[::-1] if op == "days" else operands


def _find_integer_scale(amounts: Iterable[float]) -> int:
    """Return the power of ten that turns `amounts` into integers, so that sums are exact."""
    exponents = (Decimal(repr(amount)).normalize().as_tuple().exponent for amount in amounts)
    return int(10 ** min(max([0, *(-int(exponent) for exponent in exponents)]), _MAX_DECIMALS))
