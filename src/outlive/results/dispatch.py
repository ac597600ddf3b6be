"""Finds the function that handles a kind of result, importing only that one."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any


def handler(handlers: Mapping[str, str], result: object) -> Callable[..., Any] | None:
    """The "module:function" listed for the result's class, or else for its nearest base class."""
    names = (cls.__name__ for cls in type(result).__mro__)
    return next((resolve_name(handlers[name]) for name in names if name in handlers), None)
