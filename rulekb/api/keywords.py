"""The error for a misspelt keyword in a public call."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar

from rulekb.errors import OptionError
from rulekb.names import format_suggestion

P = ParamSpec("P")
R = TypeVar("R")


def check_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` raise `OptionError`, with the closest name, for a keyword that it lacks."""
    parameter_names = [name for name in signature(function).parameters if name != "self"]

    @wraps(function)
    def call_checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name not in parameter_names:
                message = f"{function.__name__}() has no keyword {name!r}"
                raise OptionError(message + format_suggestion(name, parameter_names))
        return function(*args, **kwargs)

    return call_checked
