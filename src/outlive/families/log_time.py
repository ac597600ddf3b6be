"""Laws of the standardised log time z, behind both the baselines and the AFT families."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, ndtri_exp

from outlive.numerics.arrays import FloatArray
from outlive.numerics.special import Triple


class ErrorLaw(ABC):
    """Gives each function with its first and second derivatives in z, exact in both tails.

    The log density is `log_hazard - cumulative_hazard`, and log survival `-cumulative_hazard`.
    """

    sd: float

    @abstractmethod
    def log_hazard(self, z: FloatArray) -> Triple:
        """The log of the density over the survival function."""

    @abstractmethod
    def cumulative_hazard(self, z: FloatArray) -> Triple:
        """Minus the log of the survival function."""

    @abstractmethod
    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        """The z at which the cumulative hazard reaches these values."""


class _ExtremeValue(ErrorLaw):
    sd = np.pi / np.sqrt(6)

    def log_hazard(self, z: FloatArray) -> Triple:
        return z, np.ones_like(z), np.zeros_like(z)

    def cumulative_hazard(self, z: FloatArray) -> Triple:
        value = np.exp(z)
        return value, value, value

    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        return np.log(cumulative_hazard)


class _Normal(ErrorLaw):
    sd = 1.0

    def log_hazard(self, z: FloatArray) -> Triple:
        hazard = self._hazard(z)
        left = -(z**2) / 2 - np.log(2 * np.pi) / 2
        value = np.log(hazard, out=left, where=z > -30)
        return value, hazard - z, hazard * (hazard - z) - 1

    def cumulative_hazard(self, z: FloatArray) -> Triple:
        hazard = self._hazard(z)
        return -log_ndtr(-z), hazard, hazard * (hazard - z)

    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        return -ndtri_exp(-cumulative_hazard)

    def _hazard(self, z: FloatArray) -> FloatArray:
        return np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))


class _Logistic(ErrorLaw):
    sd = np.pi / np.sqrt(3)

    def log_hazard(self, z: FloatArray) -> Triple:
        value, first, second = self.cumulative_hazard(-z)
        return -value, first, -second

    def cumulative_hazard(self, z: FloatArray) -> Triple:
        hazard, tail = expit(z), np.exp(-np.abs(z))
        return np.maximum(z, 0) + np.log1p(tail), hazard, tail / (1 + tail) ** 2

    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        return cumulative_hazard + np.log(-np.expm1(-cumulative_hazard))


EXTREME_VALUE, NORMAL, LOGISTIC = _ExtremeValue(), _Normal(), _Logistic()

AFT_FAMILIES: dict[str, ErrorLaw] = {
    "exponential": EXTREME_VALUE,  # With its scale fixed at 1.
    "weibull": EXTREME_VALUE,
    "lognormal": NORMAL,
    "loglogistic": LOGISTIC,
}
