"""The numba decorators for the loops that decide a label."""

from collections.abc import Callable
from typing import Any

from numba import extending, njit

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Erases the signature: numba checks types itself, and accepts NumPy scalars for Python's."""


def _can_cache() -> bool:
    """Return False in a read-only installation without a writable home directory."""
    try:
        njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


CACHE = _can_cache()

kernel: Compiler = njit(nogil=True, cache=CACHE, error_model="numpy")
"""Without fast-math, every vector lane computes the same value, so tiling changes no bit."""

nonallocating_kernel: Compiler = njit(nogil=True, cache=CACHE, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
"""A kernel that allocates no memory. Its slices skip reference counting, which costs more than the
arithmetic on a row of a few hundred samples."""

inlined: Compiler = njit(inline="always", error_model="numpy")
"""For the helpers of a kernel. numba's cache does not notice a change in another module."""

intrinsic: Compiler = extending.intrinsic
