"""Reading and type checking of formulas, and the check for cycles among derived attributes."""

import math
from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, NoReturn

from rulekb.language.literals import format_name
from rulekb.language.scope import Occurrence, Scope, split_words
from rulekb.language.syntax import Tree, get_span
from rulekb.language.tokens import Token
from rulekb.limits import MAX_CHAIN_DEPTH, MAX_FORMULA_DEPTH
from rulekb.model import Attribute, AttributeType, Formula, Level, Rule, RuleBase
from rulekb.model.dependencies import build_dependency_graph
from rulekb.names import pluralize


class Function(NamedTuple):
    """A function that formulas can call."""

    min_operands: int
    max_operands: float
    usage: str
    description: str


FUNCTIONS = {
    "min": Function(2, math.inf, "min(a, b)", "The least of two or more numbers or dates"),
    "max": Function(2, math.inf, "max(a, b)", "The greatest of two or more numbers or dates"),
    "abs": Function(1, 1, "abs(a)", "The number without its sign"),
    "round": Function(1, 2, "round(a, 1)", "To so many decimals, or none. Halves go away from 0"),
    "sqrt": Function(1, 1, "sqrt(a)", "The square root"),
    "log": Function(1, 1, "log(a)", "The natural logarithm"),
    "days": Function(2, 2, "days(start, end)", "The days from one date to another"),
}

# Maps an operator, and whether each operand is a date, to whether the result is a date. Apart from
# these, only min and max accept dates.
_DATE_OPERATIONS = {
    ("+", (True, False)): True,
    ("+", (False, True)): True,
    ("-", (True, False)): True,
    ("-", (True, True)): False,
    ("days", (True, True)): False,
}


class _InvalidFormula(Exception):
    """The formula has an error, which is already in the report."""


class _TypedTerm(NamedTuple):
    value: Formula | float | str
    is_date: bool


def read_formula(scope: Scope, body: Tree | Token, attribute: Attribute) -> Formula | None:
    """Read `body` as the formula of `attribute`. Returns None if it has an error."""
    try:
        value, is_date = _read_term(scope, body, 0)
    except _InvalidFormula:
        scope.unparsed_references.update(split_words(scope.report.text[slice(*get_span(body))]))
        return None
    declares_date = attribute.kind is AttributeType.DATE
    if attribute.is_categorical or attribute.is_derived or is_date != declares_date:
        scope.report_error(
            body,
            f"this formula gives a {'date' if is_date else 'number'}",
            f"write attribute {format_name(attribute.name)}{': date' * is_date} = ...",
        )
    return value if isinstance(value, Formula) else Formula("+", (value,))


def _reject_formula(scope: Scope, node: Tree | Token, message: str, fix: str) -> NoReturn:
    scope.report_error(node, message, fix)
    raise _InvalidFormula


def _read_term(scope: Scope, node: Tree | Token, depth: int) -> _TypedTerm:
    if isinstance(node, Token):
        return _read_atom(scope, node)
    if depth >= MAX_FORMULA_DEPTH:
        _reject_formula(
            scope,
            node,
            f"a formula has at most {MAX_FORMULA_DEPTH} operations nested in each other",
            "give a part of it an attribute of its own",
        )
    if node.data == "brackets":
        return _read_term(scope, node.children[1], depth)
    if node.data == "option":
        _reject_formula(scope, node, "a function takes no options", "write only the value")
    if node.data == "call":
        op_token, operands = node.children[0], node.children[2:-1:2]
        op = _read_function_name(scope, op_token, len(operands))
    else:
        op_token, operands = node.children[-2], [*node.children[:-2], node.children[-1]]
        op = op_token.text
    terms = [_read_term(scope, operand, depth + 1) for operand in operands]
    values, date_flags = zip(*terms, strict=True)
    if len(terms) == 1 and op == "+":
        return terms[0]
    if len(terms) == 1 and op == "-" and isinstance(values[0], float):
        return _TypedTerm(-values[0], False)
    if (op, date_flags) in _DATE_OPERATIONS or (op in ("min", "max") and all(date_flags)):
        return _TypedTerm(Formula(op, values), _DATE_OPERATIONS.get((op, date_flags), True))
    if op == "days":
        _reject_formula(scope, op_token, "days takes two dates", "write it as in days(start, end)")
    if any(date_flags):
        _reject_formula(
            scope,
            operands[date_flags.index(True)],
            f"'{op}' cannot take a date here",
            "count the days first, as in days(start, end)",
        )
    return _TypedTerm(Formula(op, values), False)


def _read_atom(scope: Scope, token: Token) -> _TypedTerm:
    if token.type == "NUMERAL":
        return _TypedTerm(scope.read_number(token), False)
    if token.type == "DAY":
        return _TypedTerm(Formula("date", (scope.read_date(token),)), True)
    if token.text in ("number", "integer", "date", "total") and token.text not in scope.attributes:
        _reject_formula(scope, token, "a type follows ':'", f"write attribute NAME: {token.text}")
    if (name := scope.resolve_name("attribute", token, scope.attributes)) is None:
        raise _InvalidFormula
    if scope.attributes[name].is_categorical:
        _reject_formula(
            scope,
            token,
            f"the values of {token.text} are names, and a formula needs numbers",
            "let rules conclude a number from it, and use that",
        )
    return _TypedTerm(name, scope.attributes[name].kind is AttributeType.DATE)


def _read_function_name(scope: Scope, token: Token, operand_count: int) -> str:
    if (name := token.text.lower()) not in FUNCTIONS:
        scope.report_unknown_word(token, f"there is no function {token.text}", FUNCTIONS)
        raise _InvalidFormula
    if not FUNCTIONS[name].min_operands <= operand_count <= FUNCTIONS[name].max_operands:
        _reject_formula(
            scope,
            token,
            f"{name} cannot take {pluralize(operand_count, 'value')}",
            f"write it as in {FUNCTIONS[name].usage}",
        )
    scope.occurrences.append(Occurrence("function", name, token))
    return name


def check_dependencies(scope: Scope, rules: Iterable[Rule], location: Token | None = None) -> None:
    """Report a cycle among the derived attributes, or a chain longer than `MAX_CHAIN_DEPTH`.

    Disabled `rules` count too. The error is at `location`, or at the attribute's declaration.
    """
    assigning_rules = tuple(replace(rule, disabled=False) for rule in rules if rule.assignments)
    level = Level(tuple(scope.attributes.values()), assigning_rules)
    graph = build_dependency_graph(RuleBase("", (), (level,)))
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(graph).static_order():
            depths[name] = max((depths[operand] + 1 for operand in graph.get(name, ())), default=0)
            if depths[name] > MAX_CHAIN_DEPTH:
                scope.report_error(
                    location or scope.definitions["attribute", name, ""],
                    f"at most {MAX_CHAIN_DEPTH} attributes can depend on each other in a chain",
                    "shorten it",
                )
                return
    except CycleError as error:
        cycle = error.args[1][::-1]
        first, *dependencies = map(format_name, cycle)
        scope.report_error(
            location or scope.definitions["attribute", cycle[0], ""],
            f"circular dependency: {first} needs {', which needs '.join(dependencies)}",
            "change a formula or a rule, so that no attribute depends on itself",
        )
