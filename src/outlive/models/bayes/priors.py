"""The priors that a user can state, and the defaults for those that they do not."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import field, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import gammainccinv

from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.special import Triple
from outlive.savable import savable

VAGUE_VARIANCE = 1000.0


class SpreadPrior(ABC):
    """A prior for a standard deviation, however it is stated."""

    @abstractmethod
    def log_density(self, log_sd: FloatArray) -> Triple:
        """The log density of log sd, with two derivatives."""

    @abstractmethod
    def quantile(self, probability: FloatArray) -> FloatArray:
        """Quantiles of the sd."""

    @abstractmethod
    def describe(self, sd: str, precision: str) -> str:
        """The prior in words, given those for the sd and for the precision."""


@savable
class GammaPrior(SpreadPrior):
    """A gamma prior on a precision, 1 / sd², with mean `shape / rate`."""

    shape: float = field(kw_only=False)
    rate: float = field(kw_only=False)

    def __post_init__(self) -> None:
        _require_number("The shape of a GammaPrior", self.shape, above=0)
        _require_number("The rate of a GammaPrior", self.rate, above=0)

    def log_density(self, log_sd: FloatArray) -> Triple:
        log_scaled = math.log(self.rate) - 2 * log_sd
        scaled = np.exp(log_scaled)
        value = math.log(2) - math.lgamma(self.shape) + self.shape * log_scaled - scaled
        return value, 2 * (scaled - self.shape), -4 * scaled

    def quantile(self, probability: FloatArray) -> FloatArray:
        return np.sqrt(self.rate / np.maximum(gammainccinv(self.shape, probability), 1e-200))

    def describe(self, sd: str, precision: str) -> str:
        return f"{precision} is Gamma(shape {self.shape:g}, rate {self.rate:g})"

    def __repr__(self) -> str:
        return f"GammaPrior({self.shape:g}, {self.rate:g})"


@savable
class PCPrior(SpreadPrior):
    """The penalised-complexity prior: an exponential law for the sd, with P(sd > u) = p."""

    u: float = field(kw_only=False)
    p: float = field(kw_only=False)

    def __post_init__(self) -> None:
        _require_number("The u of a PCPrior", self.u, above=0)
        _require_number("The p of a PCPrior", self.p, above=0)
        if self.p >= 1:
            raise DataError(
                f"The p of a PCPrior is P(sd > u), so it must be below 1: got {self.p}."
            )

    @property
    def rate(self) -> float:
        """That of the exponential law."""
        return -math.log(self.p) / self.u

    def log_density(self, log_sd: FloatArray) -> Triple:
        scaled = self.rate * np.exp(log_sd)
        return math.log(self.rate) + log_sd - scaled, 1 - scaled, -scaled

    def quantile(self, probability: FloatArray) -> FloatArray:
        return -np.log1p(-probability) / self.rate

    def describe(self, sd: str, precision: str) -> str:
        return f"{sd} is exponential, above {self.u:g} with probability {self.p:g}"

    def __repr__(self) -> str:
        return f"PCPrior({self.u:g}, {self.p:g})"


def _require_number(name: str, value: Any, above: float = -math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not above < float(value) < math.inf
    ):
        kind = "a positive number" if above == 0 else "a finite number"
        raise DataError(f"{name} must be {kind}: got {value!r}.")


@savable
class Priors:
    """The priors of `ol.bayes_aft`. With the defaults, no unit changes a time ratio.

    Attributes:
        coef_variance: The variance of a normal prior, on the data's own scale: one number for the
            intercept and every coefficient, or a mapping from terms or columns to numbers. A
            coefficient without one gets variance 1000 for a change of one sd in its covariate (for
            the whole step, if it has two values). A product or power gets it for one sd of what it
            adds to its simpler terms. An intercept without one gets variance 1000 about the mean
            log event time, for a patient with average covariates.
        coef_mean: The means that go with `coef_variance`, in the same forms.
        precision: The prior of sigma, the scale of log time.
        frailty: The prior of the frailty's sd.
    """

    coef_variance: float | Mapping[str, float] | None = None
    coef_mean: float | Mapping[str, float] = 0.0
    precision: SpreadPrior = GammaPrior(1, 0.001)
    frailty: SpreadPrior = PCPrior(1, 0.01)

    def __post_init__(self) -> None:
        for name, above in (("coef_variance", 0), ("coef_mean", -math.inf)):
            stated = getattr(self, name)
            if isinstance(stated, Mapping):
                object.__setattr__(self, name, dict(stated))
                for term, value in stated.items():
                    _require_number(f"{name} for '{term}'", value, above)
            elif stated is not None or name == "coef_mean":
                _require_number(name, stated, above)
        for name in ("precision", "frailty"):
            if not isinstance(getattr(self, name), SpreadPrior):
                raise DataError(
                    f"{name} must be an ol.GammaPrior(shape, rate) or an ol.PCPrior(u, p): got "
                    f"{getattr(self, name)!r}."
                )

    def stated(
        self, columns: list[str], terms: Mapping[str, tuple[str, ...]]
    ) -> tuple[FloatArray, FloatArray]:
        """Each column's prior mean and variance; the variance is NaN where none is stated."""
        variance = _by_column("coef_variance", self.coef_variance, columns, terms, np.nan)
        mean = _by_column("coef_mean", self.coef_mean, columns, terms, 0.0)
        for column, centre, spread in zip(columns, mean, variance):
            if centre and np.isnan(spread):
                raise DataError(f"'{column}' has a coef_mean but no coef_variance: give both.")
        return mean, variance

    def for_terms(self, terms: Mapping[str, tuple[str, ...]]) -> "Priors":
        """Without what is stated for terms that have left the model."""
        kept = {"Intercept", *terms, *(column for columns in terms.values() for column in columns)}
        smaller: dict[str, Any] = {
            name: {key: value for key, value in stated.items() if key in kept}
            for name in ("coef_variance", "coef_mean")
            if isinstance(stated := getattr(self, name), Mapping)
        }
        return replace(self, **smaller)

    def __repr__(self) -> str:
        return f"Priors({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _by_column(
    name: str,
    stated: float | Mapping[str, float] | None,
    columns: list[str],
    terms: Mapping[str, tuple[str, ...]],
    default: float,
) -> FloatArray:
    if not isinstance(stated, Mapping):
        return np.full(len(columns), default if stated is None else stated, dtype=float)
    for key in stated:
        if key not in terms and key not in columns:
            known = ", ".join(dict.fromkeys([*columns, *terms]))
            raise DataError(f"{name} names '{key}', which is not in the model. It has: {known}.")
    from_terms = {column: value for key, value in stated.items() for column in terms.get(key, ())}
    values = from_terms | dict(stated)
    return np.array([values.get(column, default) for column in columns], dtype=float)
