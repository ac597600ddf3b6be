"""Baselines and frailty laws by the names that users type."""

from collections.abc import Iterable

from outlive.errors import DataError
from outlive.families.baseline import Baseline
from outlive.families.closed_laws import GammaFrailty, InverseGaussianFrailty, NoFrailty
from outlive.families.flexible import Piecewise, Spline
from outlive.families.law import FrailtyLaw
from outlive.families.lognormal_law import LogNormalFrailty
from outlive.families.stable_law import PositiveStableFrailty
from outlive.families.standard import Exponential, Gompertz, LogLogistic, LogNormal, Weibull
from outlive.families.xgamma import TwoParameterXGamma, XGamma

_BASELINES: list[Baseline] = [
    Exponential(),
    Weibull(),
    Gompertz(),
    LogNormal(),
    LogLogistic(),
    XGamma(),
    TwoParameterXGamma(),
    Piecewise(),
    Spline(),
]
_LAWS: list[FrailtyLaw] = [
    NoFrailty(),
    GammaFrailty(),
    InverseGaussianFrailty(),
    PositiveStableFrailty(),
    LogNormalFrailty(),
]
BASELINES = {baseline.name: baseline for baseline in _BASELINES}
LAWS = {law.name: law for law in _LAWS}


def choose(what: str, typed: object, names: Iterable[str]) -> str:
    """The one of `names` that was typed, in any letter case and with or without hyphens."""

    def bare(text: object) -> str:
        return "".join(filter(str.isalnum, str(text).lower()))

    known = {bare(name): name for name in names}
    if bare(typed) not in known:
        raise DataError(f"{what} is {typed!r}: choose from {', '.join(known.values())}.")
    return known[bare(typed)]


def get_baseline(baseline: str | Baseline) -> Baseline:
    """A baseline from its name. Call `adapt` on it next."""
    if isinstance(baseline, Baseline):
        return baseline
    return BASELINES[choose("baseline", baseline, BASELINES)]


def get_law(frailty: str | None) -> FrailtyLaw:
    """A frailty law from its name."""
    return LAWS[choose("frailty", frailty, LAWS)]
