"""Splines and polynomials. Each keeps what it learns in `state`, and uses it on new patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray

State = dict[str, Any]

MOST_BASIS_COLUMNS = 30


def b_spline(
    state: State,
    x: FloatArray,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    boundary_knots: Sequence[float] | None = None,
) -> FloatArray:
    """R's `bs`: beyond the boundary knots, the last polynomial piece goes on."""
    degree = _count(degree, "degree", 1)
    inner = 0 if df is None else _count(df, "df", degree) - degree
    lower, upper = boundary_knots or (lower_bound, upper_bound)
    return _basis(_knots(state, x, inner, knots, lower, upper), degree)(x)[:, 1:]


def natural_spline(
    state: State,
    x: FloatArray,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    boundary_knots: Sequence[float] | None = None,
) -> FloatArray:
    """R's `ns`: cubic, and straight beyond the boundary knots."""
    inner = 2 if df is None else _count(df, "df", 1) - 1
    lower, upper = boundary_knots or (lower_bound, upper_bound)
    placed = _knots(state, x, inner, knots, lower, upper)
    basis, ends = _basis(placed, 3), placed[[0, -1]]
    inside = np.clip(x, *ends)
    values = basis(inside) + (x - inside)[:, None] * basis(inside, nu=1)
    straight_at_ends = np.linalg.qr(basis(ends, nu=2)[:, 1:].T, mode="complete")[0][:, 2:]
    # Not a matrix product, whose rounding depends on where a row stands.
    return np.einsum("ij,jk->ik", values[:, 1:], straight_at_ends)


def polynomial(state: State, x: FloatArray, degree: int = 1, raw: bool = False) -> FloatArray:
    """R's `poly`: orthonormal on the rows that it was learned from, unless `raw`."""
    degree = _count(degree, "degree", 1)
    if raw:
        return x[:, None] ** np.arange(1, degree + 1)
    if not state and len(np.unique(x)) <= degree:
        raise DataError(f"a polynomial of degree {degree} needs more distinct values")
    shifts, norms = state.setdefault("shifts", []), state.setdefault("norms", [float(len(x))])
    columns = [np.ones_like(x)]
    for k in range(degree):
        if len(shifts) == k:
            shifts.append(float(x @ columns[k] ** 2 / norms[k]))
        earlier = norms[k] / norms[k - 1] * columns[k - 1] if k else 0
        columns.append((x - shifts[k]) * columns[k] - earlier)
        if len(norms) == k + 1:
            norms.append(float(columns[-1] @ columns[-1]))
    return np.column_stack(columns[1:]) / np.sqrt(norms[1:])


def _count(value: Any, name: str, least: int) -> int:
    if value not in range(least, MOST_BASIS_COLUMNS + 1):
        raise DataError(f"{name} must be a whole number from {least} to {MOST_BASIS_COLUMNS}")
    return int(value)


def _knots(
    state: State,
    x: FloatArray,
    inner: int,
    given: Sequence[float] | None,
    lower: float | None,
    upper: float | None,
) -> FloatArray:
    if "knots" not in state:
        lower, upper = x.min() if lower is None else lower, x.max() if upper is None else upper
        if given is None:
            inside = x[(x >= lower) & (x <= upper)]
            given = list(np.quantile(inside, np.linspace(0, 1, inner + 2)[1:-1]))
        knots = np.array([lower, *np.sort(np.ravel(given)), upper], dtype=float)
        if not (np.diff(knots) > 0).all() or len(knots) > MOST_BASIS_COLUMNS + 2:
            raise DataError(
                f"its knots ({', '.join(f'{knot:g}' for knot in knots)}) must be distinct and "
                "inside the values' range: lower df, or give knots=[...]"
            )
        state["knots"] = knots.tolist()
    return np.array(state["knots"])


def _basis(knots: FloatArray, degree: int) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(np.pad(knots, degree, mode="edge"), np.eye(len(knots) + degree - 1), degree)
