"""Results as strict JSON and back. Decoding builds only arrays, tables and `@savable` classes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from outlive.errors import DataError
from outlive.results.result import Result
from outlive.savable import SAVABLE

_DTYPES = frozenset(
    {"bool", "float32", "float64", "str", "object"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)


@dataclass
class Encoder:
    """`classes` gathers the module of each class that it writes."""

    include_ids: bool
    classes: dict[str, str] = field(default_factory=dict)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        match value:
            case float() if not math.isfinite(value):
                return {"$": "float", "value": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case _ if SAVABLE.get(type(value).__name__) is type(value):
                return self._savable(value)
            case list():
                return [self(item) for item in value]
            case tuple() if not hasattr(value, "_fields"):
                return {"$": "tuple", "items": self(list(value))}
            case Mapping():
                return {"$": "dict", "items": [[self(k), self(v)] for k, v in value.items()]}
            case np.ndarray():
                return self._array(value)
            case pd.Index():
                levels = [value.get_level_values(k).to_numpy() for k in range(value.nlevels)]
                return self._tagged("index", names=list(value.names), levels=levels)
            case pd.Series():
                values = value.to_numpy()
                return self._tagged("series", name=value.name, index=value.index, values=values)
            case pd.DataFrame():
                values = [column.to_numpy() for _, column in value.items()]
                labels = {"index": value.index, "columns": value.columns, "attrs": value.attrs}
                return self._tagged("table", **labels, values=values)
            case _ if value is pd.NA:
                return None
        raise DataError(
            f"This result holds a {type(value).__name__}, which cannot be saved: a model file "
            "holds only numbers, text and outlive's own parts, and never code."
        )

    def _tagged(self, kind: str, /, **parts: Any) -> dict[str, Any]:
        return {"$": kind} | {name: self(part) for name, part in parts.items()}

    def _savable(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Result):
            value = value.for_saving()
        kind = type(value)
        self.classes[kind.__name__] = kind.__module__
        allowed = (None, "identifying") if self.include_ids else (None,)
        kept = [f.name for f in fields(value) if f.init and f.metadata.get("privacy") in allowed]
        return self._tagged(kind.__name__, **{name: getattr(value, name) for name in kept})

    def _array(self, array: NDArray[Any]) -> dict[str, Any]:
        if array.dtype.kind in "mM":  # Clusters may be labelled by dates.
            array = array.astype(str)
        dtype = "str" if array.dtype.kind == "U" else array.dtype.name
        if dtype not in _DTYPES:
            raise DataError(f"This result holds an array of {dtype}, which cannot be saved.")
        values = array.ravel().tolist()
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            values = self(values)
        return {"$": "array", "dtype": dtype, "shape": list(array.shape), "values": values}


def decode(entry: dict[str, Any]) -> Any:
    """One JSON object, whose parts have been decoded: an `object_hook` for `json.loads`."""
    kind = entry.pop("$")
    match kind:
        case "float":
            return float(entry["value"])
        case "tuple":
            return tuple(entry["items"])
        case "dict":
            return dict(entry["items"])
        case "array" if entry["dtype"] in _DTYPES:
            values, dtype = entry["values"], entry["dtype"]
            flat = np.fromiter(values, object) if dtype == "object" else np.array(values, dtype)
            return flat.reshape(entry["shape"])
        case "index" if len(entry["levels"]) == 1:
            return pd.Index(entry["levels"][0], name=entry["names"][0], tupleize_cols=False)
        case "index":
            return pd.MultiIndex.from_arrays(entry["levels"], names=entry["names"])
        case "series":
            return pd.Series(entry["values"], entry["index"], name=entry["name"])
        case "table":
            table = pd.DataFrame(dict(enumerate(entry["values"])), entry["index"])
            table.columns, table.attrs = entry["columns"], entry["attrs"]
            return table
    cls = SAVABLE[kind]
    left_out = {one.name: None for one in fields(cls) if "privacy" in one.metadata}
    return cls(**left_out | entry)
