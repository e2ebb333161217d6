"""Translation of the engine's bytecode to SQL columns. NULL is "undecided" in Kleene's logic."""

import math
from collections.abc import Sequence

from rulekb.engine.interpreter import IfMissing, Opcode
from rulekb.engine.missing_values import MAX_COMPLETIONS, EnumeratedColumn
from rulekb.engine.rows import RowEngine
from rulekb.export.sql.builder import QueryBuilder
from rulekb.export.sql.cells import build_cell_value
from rulekb.export.sql.expressions import (
    FALSE,
    TRUE,
    build_and,
    build_case,
    build_count,
    build_not_false,
    build_or,
    build_sum,
)
from rulekb.model.formulas import ROUNDING_OFFSET, SNAP_LIMIT, SNAP_SCALE, SNAP_TOLERANCE
from rulekb.model.intervals import UNSEEN_CODE

_ARITHMETIC_OPERATORS = {
    Opcode.ADD: ("+", "{x} + {y}"),
    Opcode.SUBTRACT: ("-", "{x} - {y}"),
    Opcode.MULTIPLY: ("*", "{x} * {y}"),
    Opcode.DIVIDE: ("/", "{x} / nullif({y}, 0)"),
    Opcode.POWER: ("^", "CASE WHEN {y} = 2 THEN {x} * {x} ELSE power({x}, {y}) END"),
}
_HAS_REAL_POWER = (
    "{x} > 0 AND {y} IS NOT NULL OR {x} = 0 AND {y} >= 0 OR {x} < 0 AND {y} = floor({y})"
)
_FUNCTION_TEMPLATES = {
    Opcode.MIN: "CASE WHEN {x} < {y} THEN {x} WHEN {x} >= {y} THEN {y} END",
    Opcode.MAX: "CASE WHEN {x} < {y} THEN {y} WHEN {x} >= {y} THEN {x} END",
    Opcode.ABS: "abs({x})",
    Opcode.SQRT: "CASE WHEN {x} >= 0 THEN sqrt({x}) END",
    Opcode.LOG: "CASE WHEN {x} > 0 THEN ln({x}) END",
}
_MAX_INLINE_FACTORS = 12  # A longer product is stored in a column of its own.

_Operands = list[list[float]]
_Terms = list[tuple[str, float]]
"""Pairs of a condition and the amount that it contributes or concludes."""


class LogicTranslator:
    """Adds the attribute values and conditions of `engine` to `builder`.

    `value`, `low` and `high` map the index of each of the scorer's attributes to the SQL
    columns of its value and bounds. `conditions` maps an instruction's index to its expression.
    `two_valued` has indices of conditions that are never NULL. `has_unseen` is true for a row
    with an unseen category.

    A row with missing or unseen values is repeated: once as it is, then once for each completion
    of those values.
    """

    def __init__(self, engine: RowEngine, builder: QueryBuilder) -> None:
        self._builder, self._format_number = builder, builder.dialect.format_number
        self._names = [attribute.name for attribute in engine.scorer.columns]
        self.value = {
            index: builder.add_column(
                a.name, build_cell_value(a, builder.dialect), reads_table=True
            )
            for index, a in enumerate(engine.attributes)
        }
        self.low, self.high = dict(self.value), dict(self.value)
        self.conditions: dict[int, str] = {}
        self.two_valued: set[int] = set()
        self.has_unseen = FALSE
        self._stack: list[str] = []
        logic, variables = engine.scorer.logic, engine.enumerator.variables
        operands = logic.bytecode.operands.tolist() if logic else []
        instructions = [
            (Opcode(opcode), target, operands[start:stop], argument)
            for opcode, target, start, stop, argument in (
                logic.bytecode.instructions.tolist() if logic else []
            )
        ]
        # The instructions up to the last ASSUME compute values that the completions depend on.
        prologue_length = max(
            (n for n, (opcode, *_) in enumerate(instructions, 1) if opcode is Opcode.ASSUME),
            default=0,
        )
        for instruction in instructions[:prologue_length]:
            self._translate_instruction(*instruction)
        if variables:
            self._enumerate_completions(variables)
        for index, instruction in enumerate(instructions[prologue_length:], prologue_length):
            self.conditions[index] = self._translate_instruction(*instruction)
            if self._is_two_valued(*instruction):
                self.two_valued.add(index)

    def _is_two_valued(
        self, opcode: Opcode, target: int, operands: _Operands, argument: int
    ) -> bool:
        if opcode is Opcode.SELECT:
            return self.low[target] == self.high[target] and argument != IfMissing.UNDECIDED
        return opcode is Opcode.ALL and all(index in self.two_valued for index, _ in operands)

    def _enumerate_completions(self, variables: Sequence[EnumeratedColumn]) -> None:
        """Repeat each row for every combination of `variables`, as `engine.missing_values`.

        The completion index is a mixed-radix number with one digit for each variable. If there are
        more than `MAX_COMPLETIONS`, only the unseen categories are enumerated.
        """
        add_column = self._builder.add_column
        tests = [
            f"{self.value[v.row]} " + (f"= {UNSEEN_CODE:.0f}" if v.unseen else "IS NULL")
            for v in variables
        ]
        self.has_unseen = build_or(t for t, v in zip(tests, variables, strict=True) if v.unseen)
        strides, factors = [self._format_number(1)], [self._format_number(1)]
        for test, variable in zip(tests, variables, strict=True):
            factors.append(add_column("values", build_case([(test, len(variable.values))], 1)))
            strides.append(" * ".join(factors))
            if len(factors) > _MAX_INLINE_FACTORS:
                factors = [add_column("product", strides[-1])]
        total_count = add_column("worlds", strides[-1])
        unseen_count = add_column("unseen worlds", strides[sum(v.unseen for v in variables)])
        counts = [
            (f"{count} <= {MAX_COMPLETIONS}", f"CAST({count} AS INTEGER)")
            for count in (total_count, unseen_count)
        ]
        last = add_column("last world", build_case([(build_or(tests), build_case(counts, 0))], 0))
        completion, divide = self._builder.repeat_rows(last), self._builder.dialect.integer_division
        for test, (target, unseen, values), stride in zip(tests, variables, strides, strict=False):
            digit = f"({completion} - 1) {divide} CAST({stride} AS INTEGER) % {len(values)}"
            choices = " ".join(
                f"WHEN {index} THEN {self._format_number(value)}"
                for index, value in enumerate(values)
            )
            within_limit = TRUE if unseen else f"{total_count} <= {MAX_COMPLETIONS}"
            applies = build_and([f"{completion} > 0", test, within_limit])
            assumed = build_case([(applies, f"CASE {digit} {choices} END")], self.low[target])
            column = add_column(f"{self._names[target]} supposed", assumed)
            self.low[target] = self.high[target] = column
            if unseen:
                self.value[target] = column

    def _translate_instruction(
        self, opcode: Opcode, target: int, operands: _Operands, argument: int
    ) -> str:
        """Return an instruction's condition, or "" if it computes the attribute `target`."""
        if opcode is Opcode.SELECT:
            return self._build_selector(target, operands, argument)
        if opcode is Opcode.DECIDED:
            return f"nullif({self._build_undecided_test(target)}, {TRUE}) = ({FALSE})"
        if opcode >= Opcode.SET_BOUNDS:
            self._translate_arithmetic(opcode, target, operands)
            return ""
        terms = [(self.conditions[int(index)], amount) for index, amount in operands]
        if opcode in (Opcode.TOTAL, Opcode.CONCLUDE):
            is_total, name = opcode is Opcode.TOTAL, self._names[target]
            sql = self._build_total(terms, argument) if is_total else self._build_conclusion(terms)
            self.value[target], self.low[target], self.high[target] = map(
                self._builder.add_column, (name, f"{name} low", f"{name} high"), sql
            )
            return ""
        members = [condition for condition, _ in terms]
        return build_and(members) if opcode is Opcode.ALL else self._build_group(members, argument)

    def _build_group(self, members: list[str], min_count: int) -> str:
        """Build the test that at least `min_count` `members` hold. A count of 0 means none."""
        if min_count < 2:
            return build_or(members) if min_count else f"(NOT ({build_or(members)}))"
        members = [self._builder.add_column("member", member) for member in members]
        is_met = f"{build_count(members)} >= {min_count}"
        possible_count = build_sum(build_case([(f"NOT {member}", 0)], 1) for member in members)
        return build_case([(is_met, TRUE), (f"{possible_count} < {min_count}", FALSE)])

    def _build_selector(self, target: int, operands: _Operands, if_missing: int) -> str:
        value, low, high = self.value[target], self.low[target], self.high[target]
        intervals, build_test = [(a, b) for a, b in operands], self._builder.build_interval_test
        missing_result = TRUE if if_missing == IfMissing.HOLDS else FALSE
        if low == high and if_missing == IfMissing.UNDECIDED:
            return build_test(low, low, intervals)
        if low == high:
            return f"coalesce({build_test(value, value, intervals)}, {missing_result})"
        lowest, highest = self._format_number(-math.inf), self._format_number(math.inf)
        is_missing = FALSE if if_missing == IfMissing.UNDECIDED else f"{value} IS NULL"
        return build_case(
            [
                (f"{low} = {lowest} AND {high} = {highest}", "NULL"),
                (is_missing, missing_result),
                (build_test(low, high, intervals), TRUE),
                (f"NOT ({build_test(high, low, intervals)})", FALSE),
            ]
        )

    def _build_undecided_test(self, target: int) -> str:
        return f"coalesce({self.low[target]} < {self.high[target]}, {FALSE})"

    def _build_total(self, terms: _Terms, scale: int) -> list[str]:
        """Return the value, lower bound and upper bound of the sum of `terms` over `scale`.

        A bound also counts the undecided terms whose amounts move the sum in its direction.
        """
        sums = []
        for direction in (0, -1, 1):
            branches = (
                (build_not_false(test) if direction * amount > 0 else test, amount)
                for test, amount in terms
            )
            total = build_sum(
                build_case([(test, self._format_number(amount))], 0) for test, amount in branches
            )
            sums.append(f"{total} / {self._format_number(scale)}")
        return sums

    def _build_conclusion(self, terms: _Terms) -> list[str]:
        """Return the value, lower bound and upper bound that the first true term concludes."""
        number = self._format_number
        null, tests = f"{number(0)} + NULL", [test for test, _ in terms]
        first_true = build_case(((test, index) for index, test in enumerate(tests)), len(tests))
        first = self._builder.add_column("first", first_true)
        values = ((f"{first} = {index}", number(value)) for index, (_, value) in enumerate(terms))
        expressions = [build_case(values, null)]
        only_undecided = [f"{first} = {len(tests)}", build_or(map(build_not_false, tests))]
        is_unbounded = FALSE if TRUE in tests else build_and(only_undecided)
        for direction in (-1, 1):
            extreme_first = sorted(enumerate(terms), key=lambda item: -direction * item[1][1])
            reachable = [
                (build_and([f"{first} >= {index}", build_not_false(test)]), number(value))
                for index, (test, value) in extreme_first
            ]
            unbounded = (is_unbounded, number(direction * math.inf))
            expressions.append(build_case([unbounded, *reachable], null))
        return expressions

    def _translate_arithmetic(self, opcode: Opcode, target: int, operands: _Operands) -> None:
        """Translate one instruction of the stack machine that evaluates formulas."""
        add_column, number, stack = self._builder.add_column, self._format_number, self._stack
        if opcode is Opcode.SET_BOUNDS:
            undecided = build_or(self._build_undecided_test(int(index)) for index, _ in operands)
            for bounds, infinity in ((self.low, -math.inf), (self.high, math.inf)):
                bound = build_case([(undecided, number(infinity))], self.value[target])
                bounds[target] = add_column("bound", bound)
        elif opcode is Opcode.NUMBER:
            stack.append(self._build_constant(operands[0][0]))
        elif opcode is Opcode.STORE:
            x = stack.pop()
            snapped = f"round({x} * {number(SNAP_SCALE)}) / {number(SNAP_SCALE)}"
            is_close = f"abs({snapped} - {x}) <= {number(SNAP_TOLERANCE)} * abs({x})"
            can_snap = f"abs({x}) >= {number(0.5 / SNAP_SCALE)} AND abs({x}) < {number(SNAP_LIMIT)}"
            value = build_case([(f"NOT ({can_snap})", x), (is_close, snapped)], x)
            self.value[target] = add_column(self._names[target], value)
        elif opcode is Opcode.LOAD:
            stack.append(self._add_finite(self.value[target]))
        elif opcode is not Opcode.ASSUME:
            y = stack.pop() if opcode < Opcode.ABS else ""  # Binary operators precede ABS.
            stack.append(self._add_operation(opcode, stack.pop(), y))

    def _add_operation(self, opcode: Opcode, x: str, y: str) -> str:
        """Add a column for `opcode` applied to `x` and `y`, which are finite or NULL."""
        if opcode in _FUNCTION_TEMPLATES:
            return self._add_finite(_FUNCTION_TEMPLATES[opcode].format(x=x, y=y))
        if opcode is Opcode.ROUND and y == self._build_constant(0):
            offset = self._format_number(ROUNDING_OFFSET)
            return self._add_finite(f"sign({x}) * floor(abs({x}) + {offset})")
        if opcode is Opcode.ROUND:
            scale = self._add_operation(Opcode.POWER, self._build_constant(10), y)
            scaled = self._add_operation(Opcode.MULTIPLY, x, scale)
            rounded = self._add_operation(Opcode.ROUND, scaled, self._build_constant(0))
            return self._add_operation(Opcode.DIVIDE, rounded, scale)
        operator, template = _ARITHMETIC_OPERATORS[opcode]
        result = self._builder.dialect.guard_operation(operator, x, y, template.format(x=x, y=y))
        if opcode is Opcode.POWER:
            result = build_case([(_HAS_REAL_POWER.format(x=x, y=y), result)])
        return self._add_finite(result)

    def _build_constant(self, value: float) -> str:
        return self._builder.dialect.constant_template.format(self._format_number(value))

    def _add_finite(self, expression: str) -> str:
        return self._builder.add_column("term", self._builder.dialect.build_finite(expression))
