"""Marks the classes that a model file may hold, and the fields that it must leave out."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

SAVABLE: dict[str, type] = {}
"""Classes by bare name. That name and the field names are the file format."""


def row_level() -> Any:
    """A field that holds patients' rows or a function of them: never saved, None once loaded."""
    return field(metadata={"privacy": "row_level"})


def identifying() -> Any:
    """A field that holds ids: saved only with `include_ids=True`, otherwise None once loaded."""
    return field(metadata={"privacy": "identifying"})


@dataclass_transform(
    frozen_default=True,
    kw_only_default=True,
    eq_default=False,
    field_specifiers=(field, row_level, identifying),
)
def savable(cls: type[T]) -> type[T]:
    """Make a frozen, keyword-only dataclass that `ol.save` writes field by field."""
    ours = cls.__module__.startswith("outlive.")
    if ours and SAVABLE.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two savable classes are called {cls.__name__}.")
    return dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
