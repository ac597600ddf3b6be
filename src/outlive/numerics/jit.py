"""Compiled loops. Importing this module imports Numba, so import it only where a loop runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])


class _Cache(FunctionCache):
    """Numba's own stops the program on a full disk, or on a file that a crash cut short."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: F) -> F:
    """Compile on first call, and keep the machine code on disk wherever that is possible."""
    compiled: Any = numba.njit(error_model="numpy", nogil=True)(function)
    with suppress(RuntimeError):  # Neither the package nor the user's cache folder can be written.
        compiled._cache = _Cache(function)
    return cast(F, compiled)
