"""The numba decorators for the learners' loops, which are serial and written to vectorise."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

from rulekb.features.compiled import CACHE

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # Kernels allocate nothing, so they need no reference counting.
}
F = TypeVar("F", bound=Callable[..., Any])


def compile_kernel(function: F) -> F:
    """Compile `function` on its first call from Python, and cache the machine code."""
    return cast(F, njit(cache=CACHE, **_OPTIONS)(function))


def compile_helper(function: F) -> F:
    """Compile a `function` that only kernels call.

    Define it in the module of those kernels, because numba's cache does not watch other modules.
    """
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return cast(F, njit(**options)(function))
