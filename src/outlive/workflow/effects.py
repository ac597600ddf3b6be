"""Where a fit keeps the coefficients of each of its formulas."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from outlive.data.design import Covariate, Design
from outlive.data.expression import parse
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.rubin import Rubin
from outlive.results.fit import Fit
from outlive.workflow.pool import rubin_of

# By how a part's name begins, in models that have no one kind of ratio.
_RATIOS = {"event": "hazard_ratio", "membership": "odds_ratio"}


class Part(NamedTuple):
    """One formula, cause, class or period: `names` has the entry of `coef` for each column."""

    design: Design
    names: list[str]
    ratio: str | None

    def of_term(self, term: str) -> list[str]:
        """The entries of `coef` for one term."""
        return [self.names[self.design.columns.index(one)] for one in self.design.terms[term]]


def members(fit: Fit) -> list[Any]:
    """The fits to each imputed table that were pooled, or else the fit alone."""
    if not isinstance(fit, Fit):
        raise DataError(f"Give a fitted model, not {type(fit).__name__}.")
    return list(getattr(fit, "fits", None) or [fit])


def parts_of(fit: Fit) -> dict[str, Part]:
    """By name; a model with only one part names it ""."""
    whole = {"": (fit.design, list(fit.design.columns))}
    found = fit.effect_parts() if hasattr(fit, "effect_parts") else whole
    return {
        label: Part(design, names, fit.ratio or _ratio(label))
        for label, (design, names) in found.items()
    }


def estimates(fit: Fit, names: list[str]) -> tuple[FloatArray, FloatArray]:
    """Some coefficients and their covariance. An infinite coefficient is NaN."""
    places = [fit.coef.index.get_loc(name) for name in names]
    infinite = [name in getattr(fit, "infinite", ()) for name in names]
    coef = np.where(infinite, np.nan, fit.coef.to_numpy(float)[places])
    return coef, fit.covariance.to_numpy(float)[np.ix_(places, places)]


def pooled(fits: list[Any], values: FloatArray, within: FloatArray) -> Rubin:
    """Rubin's rules for functions of the fits' coefficients, a row of `values` for each fit."""
    return replace(rubin_of(fits[:1]), estimates=values, within=within)


def spline_knots(covariate: Covariate) -> list[float] | None:
    """With the outer ones; None unless the covariate is a spline."""
    if parse(covariate.expression).function not in ("ns", "cr", "bs"):
        return None
    return next(state["knots"] for state in covariate.state.values() if "knots" in state)


def _ratio(label: str) -> str | None:
    return next((ratio for start, ratio in _RATIOS.items() if label.startswith(start)), None)
