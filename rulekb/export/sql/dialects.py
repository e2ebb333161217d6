"""The differences between databases: literals, parsing of cells, errors and query structure."""

import math
from collections.abc import Sequence
from decimal import Decimal

from rulekb.errors import RulekbError
from rulekb.export.sql.expressions import quote_identifier, split_terms

ROW_ALIAS = '"the row"'

# The databases also accept forms that `classify` rejects: 0x10, 1_000, 24:00, or a zone's name.
_NUMBER_PATTERN = "^[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$"
_DATE_PATTERN = (
    "^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ]([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
    " ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2}){0,2})?)?$"
)

# The natural logarithms of the magnitudes at which a double rounds to infinity and to zero. The
# margin of 1e-12 covers the rounding error of a sum of logarithms.
_LOG_OVERFLOW, _LOG_UNDERFLOW = 1024 * math.log(2) - 1e-12, -1075 * math.log(2) + 1e-12


class PostgreSQL:
    """The base dialect. All rows pass through each step, with their number and original cells."""

    title = "PostgreSQL 12 or later"
    min_function, max_function = "least", "greatest"
    integer_division = "/"
    optimization_fence = " OFFSET 0"  # Prevents a column from being recomputed at every use.
    completion_window = "OVER (PARTITION BY number)"
    original_columns = "(original).*"
    raises_range_errors = True  # Instead of returning an infinity or zero, as IEEE 754 does.
    constant_template = "(SELECT {})"  # The planner would evaluate a literal in an unused branch.

    def format_number(self, value: float) -> str:
        """Return an expression that evaluates to exactly the double `value`."""
        return f"{float(value)!r}::float8" if math.isfinite(value) else f"'{value}'::float8"

    def format_string(self, value: str) -> str:
        if "\0" in value:
            raise RulekbError(f"{self.title} has no way to write the name {value!r}")
        literal = "'" + value.replace("'", "''") + "'"
        return "E" + literal.replace("\\", "\\\\") if "\\" in value else literal

    def build_min(self, terms: Sequence[str]) -> str:
        """Build the minimum of `terms`, which must never be NULL."""
        return _nest_calls(self.min_function, terms)

    def build_max(self, terms: Sequence[str]) -> str:
        """Build the maximum of `terms`, which must never be NULL."""
        return _nest_calls(self.max_function, terms)

    def build_finite(self, value: str) -> str:
        """Build `value`, with NULL in place of an infinity or NaN."""
        for excluded in (math.inf, -math.inf, math.nan):
            value = f"nullif({value}, {self.format_number(excluded)})"
        return value

    def guard_operation(self, operator: str, x: str, y: str, result: str) -> str:
        """Guard `result`, which is `x operator y` for finite operands, against a range error.

        The guarded expression is NULL on overflow, and 0 on underflow.
        """
        if not self.raises_range_errors:
            return result
        if operator in ("+", "-"):
            limit = self.format_number(2.0**1023)
            return (
                f"CASE WHEN abs({x}) < 1 OR abs({y}) < 1 THEN {result} "
                f"WHEN abs({x} / 2 {operator} {y} / 2) < {limit} THEN {result} END"
            )
        log_x, log_y = (f"ln(nullif(abs({operand}), 0))" for operand in (x, y))
        log_result = {
            "*": f"{log_x} + {log_y}",
            "/": f"{log_x} - {log_y}",
            "^": f"{log_x} * {self._clamp_magnitude(y, 1)}",
        }[operator]
        return (
            f"CASE WHEN {log_result} > {_LOG_OVERFLOW} THEN NULL "
            f"WHEN {log_result} < {_LOG_UNDERFLOW} THEN 0 ELSE {result} END"
        )

    def build_ratio(self, value: str, divisor: float) -> str:
        """Build `value / divisor` for a score, where a ratio beyond 1e±30 may be clamped."""
        dividend = self._clamp_magnitude(value, abs(divisor)) if self.raises_range_errors else value
        return f"{dividend} / {self.format_number(divisor)}"

    def _clamp_magnitude(self, value: str, scale: float) -> str:
        low, high = self.format_number(1e-30 * scale), self.format_number(1e30 * scale)
        return f"(sign({value}) * least(greatest(abs({value}), {low}), {high}))"

    def build_error(self, message: str, text: str) -> str:
        """Build an expression that fails with `message` and the value of the expression `text`.

        A query cannot raise an error directly, but a failed cast quotes its input.
        """
        return f"CAST({self.format_string(message)} || {text} AS float8)"

    def build_number_branches(self, column: str, text: str, error: str) -> str:
        """Build CASE branches that read `column`, whose trimmed text is `text`, as a double."""
        branches = [f"WHEN NOT lower({text}) ~ '{_NUMBER_PATTERN}' THEN {error}"]
        if self.raises_range_errors:
            exact = f"CAST({text} AS numeric)"
            branches.append(
                f"WHEN length({text}) > 200 OR {text} ~ '[eE].?[0-9]{{3}}' THEN CASE "
                f"WHEN abs({exact}) >= 2::numeric ^ 1024 - 2::numeric ^ 970 "
                f"THEN sign({exact}) * {self.format_number(math.inf)} "
                f"WHEN abs({exact}) * 2::numeric ^ 1075 <= 1 THEN 0 ELSE CAST({text} AS float8) END"
            )
        return "\n    ".join([*branches, f"ELSE CAST({text} AS float8)"])

    def build_date_branches(self, text: str, error: str) -> str:
        """Build CASE branches that read the ISO date `text` as days since 1970, or `error`."""
        # A cast would round 23:59:59.9999999 to the next day, so the excess digits are removed.
        first_group = self.format_string(r"\1")
        truncated = f"regexp_replace({text}, '([.][0-9]{{6}})[0-9]+', {first_group})"
        days = "round(CAST(extract(epoch FROM CAST({} AS {})) * 1e6 AS float8)) / (86400 * 1e6)"
        return (
            f"WHEN NOT {text} ~ '{_DATE_PATTERN}' THEN {error} "
            f"WHEN ltrim(substr({text}, 12), '0123456789:.') = '' "
            f"THEN {days.format(truncated, 'timestamp')} "
            f"ELSE {days.format(truncated, 'timestamptz')}"
        )

    def build_series(self, last: str) -> tuple[str, str]:
        """Return a column and a FROM suffix that repeat each row for the numbers 0 to `last`."""
        return f"generate_series(0, {last})", ""

    def build_first_step(self, cells: Sequence[str], table: str) -> str:
        """Build the SELECT that reads the expressions `cells` from `table`."""
        columns = ["row_number() OVER () AS number", f"{ROW_ALIAS} AS original", *cells]
        return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {table} AS {ROW_ALIAS}"

    def build_query(self, steps: str, source: str, outputs: dict[str, str], table: str) -> str:
        """Build a query for the columns of `table` and the named `outputs`.

        `steps` is the WITH clause, and `source` is its last step with any WHERE clause.
        """
        columns = "".join(f",\n  {sql} AS {quote_identifier(n)}" for n, sql in outputs.items())
        select = f"SELECT {self.original_columns}{columns}"
        return f"{steps}\n{select}\nFROM {source}\nORDER BY number;\n"


class DuckDB(PostgreSQL):
    title = "DuckDB"
    integer_division = "//"
    optimization_fence = ""
    original_columns = "original.*"
    raises_range_errors, constant_template = False, "({})"

    def format_number(self, value: float) -> str:
        text = repr(float(value))
        if not math.isfinite(value):
            return f"'{text}'::float8"
        return text if "e" in text else f"{text}e0"  # Without an exponent it would be a DECIMAL.

    def format_string(self, value: str) -> str:
        return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"

    def build_series(self, last: str) -> tuple[str, str]:
        return f"unnest(range({last} + 1))", ""


class SQLite(PostgreSQL):
    """SQLite has no row type, so the steps form a correlated subquery that runs for each row."""

    title = "SQLite 3.25 or later (3.35 for integers, most functions and probabilities)"
    min_function, max_function = "min", "max"
    optimization_fence = " LIMIT -1 OFFSET 0"
    completion_window = "OVER ()"
    raises_range_errors, constant_template = False, "({})"

    def format_number(self, value: float) -> str:
        """SQLite parses some decimals, such as 0.0040791, one bit off. Its arithmetic is exact."""
        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        if abs(value) < 1e12 and (8 * value) % 1 == 0:
            return repr(float(value))
        decimals = -int(Decimal(repr(float(value))).as_tuple().exponent)
        if 0 < decimals <= 22 and abs(value) * 10**decimals < 1e15:
            return f"({round(value * 10**decimals)} / 1e{decimals})"
        # Scale the 53-bit mantissa by powers of two that each fit in an integer.
        mantissa, exponent = math.frexp(value)
        repeats, remainder = divmod(abs(exponent - 53), 60)
        factors = [f"{int(mantissa * 2**53)} * 1.0", str(2**remainder), *[str(2**60)] * repeats]
        return f"({(' * ' if exponent > 53 else ' / ').join(factors)})"

    def format_string(self, value: str) -> str:
        return "'" + value.replace("'", "''").replace("\0", "' || char(0) || '") + "'"

    def build_finite(self, value: str) -> str:
        """SQLite itself turns NaN into NULL."""
        return f"nullif(nullif({value}, 9e999), -9e999)"

    def build_error(self, message: str, text: str) -> str:
        """Casts never fail in SQLite, but its error for an invalid JSON path quotes the path."""
        return f"json_extract('{{}}', {self.format_string(message)} || {text})"

    def build_number_branches(self, column: str, text: str, error: str) -> str:
        value, point = f"CAST({column} AS REAL)", f"instr({text}, '.')"
        return (
            f"WHEN typeof({column}) IN ('integer', 'real') THEN {value} "
            f"WHEN lower({text}) IN ('inf', '+inf', 'infinity', '+infinity') THEN 9e999 "
            f"WHEN lower({text}) IN ('-inf', '-infinity') THEN -9e999 "
            f"WHEN {value} <> {column} THEN {error} "
            f"WHEN {point} AND length({text}) < 17 AND {text} NOT LIKE '%e%' "
            f"THEN replace({text}, '.', '') / ('1e' || (length({text}) - {point})) ELSE {value}"
        )

    def build_date_branches(self, text: str, error: str) -> str:
        """SQLite rounds times to milliseconds, so the fraction of a second is read separately."""
        has_fraction = f"substr({text}, 20, 1) = '.'"
        without_fraction = f"substr({text}, 1, 19) || ltrim(substr({text}, 21), '0123456789')"
        seconds = (
            f"strftime('%s', CASE WHEN {has_fraction} THEN {without_fraction} ELSE {text} END)"
        )
        fraction = f"({has_fraction}) * round(CAST(substr({text}, 20, 7) AS REAL) * 1e6)"
        has_valid_hour = f"substr({text}, 11) GLOB '[T ][0-2][0-9]:*' AND substr({text}, 12) < '24'"
        return (
            f"WHEN date(substr({text}, 1, 10), '+0 days') = substr({text}, 1, 10) "
            f"AND (length({text}) = 10 OR {has_valid_hour}) AND {seconds} IS NOT NULL "
            f"THEN ({seconds} * 1e6 + {fraction}) / (86400 * 1e6) ELSE {error}"
        )

    def build_series(self, last: str) -> tuple[str, str]:
        zeros = f"replace(hex(zeroblob({last})), '00', ',0')"
        return "json_each.key", f", json_each('[0' || {zeros} || ']')"

    def build_first_step(self, cells: Sequence[str], table: str) -> str:
        return "SELECT\n  " + ",\n  ".join(cells or ["1"])

    def build_query(self, steps: str, source: str, outputs: dict[str, str], table: str) -> str:
        names, values = [*map(quote_identifier, outputs)], ", ".join(outputs.values())
        if len(names) == 1:
            label = f"(\n{steps}\nSELECT {values}\nFROM {source}\n) AS {names[0]}"
            return f"SELECT {ROW_ALIAS}.*, {label}\nFROM {table} AS {ROW_ALIAS};\n"
        # A subquery returns one value, so several outputs are packed in a JSON array.
        columns = "".join(
            f",\n  json_extract(found.value, '$[{index}]') AS {name}"
            for index, name in enumerate(names)
        )
        packed = f"json_each((\n{steps}\nSELECT json_array(json_array({values}))\nFROM {source}\n))"
        return f"SELECT {ROW_ALIAS}.*{columns}\nFROM {table} AS {ROW_ALIAS}, {packed} AS found;\n"


def _nest_calls(function: str, terms: Sequence[str]) -> str:
    while len(terms) > 1:
        terms = [
            f"{function}({', '.join(chunk)})" if len(chunk) > 1 else chunk[0]
            for chunk in split_terms(terms)
        ]
    return terms[0]


Dialect = PostgreSQL
DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}
