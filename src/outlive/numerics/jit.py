"""Compiled loops. Importing this module imports Numba, so import it only where a loop runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call, and keep the machine code on disk wherever that is possible."""
    options = {"error_model": "numpy", "nogil": True}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package nor the user's cache folder can be written.
        return cast(F, numba.njit(**options)(function))
