"""Reading of recipes and steps, checked against their signatures."""

import math
from collections.abc import Mapping

from rulekb.features.catalogue import RECIPES
from rulekb.features.signatures import Option, Signature
from rulekb.language.literals import format_number
from rulekb.language.scope import Scope
from rulekb.language.syntax import Tree, find_children
from rulekb.language.tokens import Token
from rulekb.model import Recipe
from rulekb.names import find_closest_name, join_alternatives, pluralize


def read_call(
    scope: Scope, node: Tree, level: int, signatures: Mapping[str, Signature] = RECIPES
) -> Recipe | None:
    """Read a call of one of `signatures`, on the level with the index `level`.

    Returns None if the call has errors.
    """
    token, initial_error_count = node.children[0], scope.report.error_count
    noun = "recipe" if signatures is RECIPES else "step"
    if (name := scope.resolve_name("recipe", token, signatures, noun)) is None:
        return None
    signature = signatures[name]
    for argument in node.children[2:-1:2]:
        if isinstance(argument, Token) or argument.data not in ("call", "option"):
            report_non_call(scope, argument)
            return None
    inputs = [_read_input(scope, child, level) for child in find_children(node, "call")]
    options = _read_options(scope, signature, find_children(node, "option"))
    fix = f"write it as in {format_usage(signature)}"
    missing = [o.name for o in signature.options if o.default is None and o.name not in options]
    if len(inputs) != signature.input_count:
        scope.report_error(
            token,
            f"{name} takes {pluralize(signature.input_count, 'input')}, not {len(inputs)}",
            fix,
        )
    elif missing and options.keys() <= {option.name for option in signature.options}:
        scope.report_error(token, f"{name} needs a value for {' and '.join(missing)}", fix)
    if signature.reads_previous_level and level == 0:
        scope.report_error(
            token,
            f"{name} reads the previous level, and level 1 has none",
            "declare this attribute after a line 'level 2'",
        )
    if scope.report.error_count > initial_error_count or None in inputs or None in options.values():
        return None
    pairs = tuple((key, value) for key, value in options.items() if value is not None)
    return Recipe(name, tuple(filter(None, inputs)), pairs)


def report_non_call(scope: Scope, node: Tree | Token) -> None:
    """Report `node`, which is a formula, name or number where a call is required."""
    if isinstance(node, Tree):
        scope.report_error(
            node,
            "only rules for tables have formulas",
            "write a recipe, as in difference(brightness(), mean(brightness(), window=4))",
        )
    elif node.type == "NAME":
        scope.report_error(
            node,
            "a recipe or step needs brackets",
            f"write {node.text}(); a recipe's inputs are calls, not attributes' names",
        )
    else:
        scope.report_error(node, "an option needs its name", f"write it as in window={node.text}")


def format_usage(signature: Signature) -> str:
    """Return an example call of `signature`, with a value for each required option."""
    inputs = ["brightness()"] * signature.input_count
    options = [_format_example(option) for option in signature.options if option.default is None]
    return f"{signature.name}({', '.join(inputs + options)})"


def _get_range(option: Option) -> tuple[float, float]:
    low = -math.inf if option.low is None else option.low
    return low, math.inf if option.high is None else option.high


def _format_example(option: Option) -> str:
    if option.kind in ("band", "class"):
        return f"{option.name}={option.kind.upper()}"
    low, high = _get_range(option)
    value = option.choices[0] if option.choices else max(low, min(high, 4))
    return f"{option.name}={_format_option_value(value)}"


def _format_option_value(value: float | str) -> str:
    return value if isinstance(value, str) else format_number(value)


def _read_input(scope: Scope, node: Tree, level: int) -> Recipe | None:
    recipe = read_call(scope, node, level)
    if recipe and RECIPES[recipe.name].returns_class:
        scope.report_error(
            node,
            f"{recipe.name} gives a class, and a number is needed here",
            "use share(class=CLASS)",
        )
    return recipe


def _read_options(
    scope: Scope, signature: Signature, nodes: list[Tree]
) -> dict[str, float | str | None]:
    """Return the value of each option by name. An option with an error has the value None."""
    options = {option.name: option for option in signature.options}
    values: dict[str, float | str | None] = {}
    for name_token, _, value_token in (node.children for node in nodes):
        name = scope.read_name(name_token)
        if name in values:
            scope.report_error(name_token, f"the option {name} is given twice", "remove one")
        elif name in options:
            values[name] = _read_option_value(scope, options[name], value_token)
        else:
            message = f"{signature.name} has no option {name_token.text}"
            fix = f"write it as in {format_usage(signature)}" if options else "remove it"
            scope.report_unknown_word(name_token, message, options, fix)
            values[find_closest_name(name, options) or name] = None
    low, high = values.get("low"), values.get("high")
    if isinstance(low, float) and isinstance(high, float) and low >= high:
        scope.report_error(nodes[0], "low must be less than high", "swap or change them")
    return values


def _read_option_value(scope: Scope, option: Option, token: Token) -> float | str | None:
    if option.kind == "class":
        return scope.resolve_name("class", token, scope.classes)
    if option.kind == "band":
        if token.text == '""':
            return ""
        return scope.resolve_name("band", token, scope.image.bands) if scope.image else None
    value: float | str
    if option.kind == "word":
        value = scope.read_name(token)
    elif token.type != "NUMERAL":
        scope.report_error(
            token,
            f"{option.name} is a number, not {token.text}",
            f"write it as in {_format_example(option)}",
        )
        return None
    else:
        read = scope.read_integer if option.kind == "whole" else scope.read_number
        value = float(read(token, *_get_range(option)))
    if option.choices and value not in option.choices:
        scope.report_error(
            token,
            f"{option.name} cannot be {token.text}",
            f"use {join_alternatives(map(_format_option_value, option.choices))}",
        )
    return value
