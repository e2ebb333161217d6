"""Assembly of a query from named columns, each computed once from earlier columns."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rulekb.export.sql.dialects import Dialect
from rulekb.export.sql.expressions import TRUE, build_and, build_or
from rulekb.model.intervals import Interval

_COLUMN_NAME = re.compile(r"\b[a-z]\w*_\d+\b", re.ASCII)


class _Column(NamedTuple):
    step: int
    expression: str
    dependencies: list[str]


class QueryBuilder:
    """Builds a chain of common table expressions, called steps.

    Each column goes in the first step after all its dependencies, and unused columns are dropped.
    `completion_index` is the column that numbers the repetitions of a row, or else "".
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.completion_index, self._series_source = dialect, "", ""
        self._columns: dict[str, _Column] = {}

    def add_column(
        self, title: str, expression: str, *, reads_table: bool = False, after: str = ""
    ) -> str:
        """Add a column for `expression`, and return its unique name, derived from `title`.

        A column that `reads_table` goes in the first step. `after` names an extra dependency.
        """
        if expression in self._columns:
            return expression
        stem = re.sub(r"^(?![a-z])", "x", re.sub(r"[^a-z0-9]+", "_", title.lower()))[:30]
        name = f"{stem}_{len(self._columns)}"
        dependencies = [] if reads_table else self._find_dependencies(f"{expression} {after}")
        first_step = 0 if reads_table else 1
        step = max((self._columns[d].step + 1 for d in dependencies), default=first_step)
        self._columns[name] = _Column(step, expression, dependencies)
        return name

    def repeat_rows(self, last: str) -> str:
        """Repeat each row for the indices 0 to the column `last`, and return the index column."""
        series, self._series_source = self.dialect.build_series(last)
        self.completion_index = self.add_column("world", series, after=last)
        return self.completion_index

    def build_query(self, outputs: dict[str, str], condition: str, table: str) -> str:
        """Build a query that adds the named `outputs` to `table` where `condition` holds."""
        pending, used = self._find_dependencies(" ".join([*outputs.values(), condition])), set()
        while pending:
            if (name := pending.pop()) not in used:
                used.add(name)
                pending += self._columns[name].dependencies
        steps: dict[int, list[str]] = defaultdict(list)
        for name, column in self._columns.items():
            if name in used:
                steps[column.step].append(f"{column.expression} AS {name}")
        last_step = max(steps, default=0)
        series_step = self.completion_index in used and self._columns[self.completion_index].step
        selects = [self.dialect.build_first_step(steps[0], table)]
        for step in range(1, last_step + 1):
            columns = ",\n  ".join([f"step{step - 1}.*", *steps[step]])
            series = self._series_source if step == series_step else ""
            selects.append(f"SELECT {columns}\nFROM step{step - 1}{series}")
        definitions = ",\n".join(
            f"step{step} AS ({select}{self.dialect.optimization_fence})"
            for step, select in enumerate(selects)
        )
        source = f"step{last_step}" + ("" if condition == TRUE else f" WHERE {condition}")
        return self.dialect.build_query(f"WITH {definitions}", source, outputs, table)

    def build_interval_test(self, low: str, high: str, intervals: Sequence[Interval]) -> str:
        """Build a test that, for any of `intervals`, `low` is not below and `high` not above.

        The test is NULL where the expressions are NULL.
        """
        tests = []
        for start, end in intervals:
            if start == end and low == high:
                tests.append(f"{low} = {self.dialect.format_number(start)}")
            else:
                bounds = [self._build_bound(low, ">", start), self._build_bound(high, "<", end)]
                tests.append(build_and(filter(None, bounds)) if any(bounds) else f"{low} = {low}")
        return build_or(tests or [f"{low} <> {low}"])

    def _build_bound(self, value: str, operator: str, bound: float) -> str:
        """Compare `value` with an inclusive `bound`, or return "" for an infinite one.

        If the adjacent double is shorter, the rule had a strict comparison, which is restored.
        """
        outwards = -math.inf if operator == ">" else math.inf
        if bound == outwards:
            return ""
        adjacent = math.nextafter(bound, outwards)
        if math.isfinite(adjacent) and len(repr(adjacent)) < len(repr(bound)):
            return f"{value} {operator} {self.dialect.format_number(adjacent)}"
        return f"{value} {operator}= {self.dialect.format_number(bound)}"

    def _find_dependencies(self, expression: str) -> list[str]:
        names = dict.fromkeys(_COLUMN_NAME.findall(expression))
        return [name for name in names if name in self._columns]
