"""Laws of the standardised log time z, behind both the baselines and the AFT families."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, ndtr, ndtri_exp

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
    def cumulative(self, z: FloatArray) -> FloatArray:
        """The value of `cumulative_hazard`, without the cost of its derivatives."""

    @abstractmethod
    def log_hazard_from(self, z: FloatArray, cumulative: FloatArray) -> FloatArray:
        """The value of `log_hazard`, from that of `cumulative`; it loses digits beyond z = 300."""

    @abstractmethod
    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        """The z at which the cumulative hazard reaches these values."""


class _ExtremeValue(ErrorLaw):
    sd = np.pi / np.sqrt(6)

    def log_hazard(self, z: FloatArray) -> Triple:
        return z, np.ones_like(z), np.zeros_like(z)

    def cumulative_hazard(self, z: FloatArray) -> Triple:
        value = self.cumulative(z)
        return value, value, value

    def cumulative(self, z: FloatArray) -> FloatArray:
        return np.exp(z)

    def log_hazard_from(self, z: FloatArray, cumulative: FloatArray) -> FloatArray:
        return z

    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        return np.log(cumulative_hazard)


class _Normal(ErrorLaw):
    sd = 1.0

    def log_hazard(self, z: FloatArray) -> Triple:
        hazard = self._hazard(z)
        value = np.log(hazard, out=self._log_density(z), where=z > -30)
        return value, hazard - z, hazard * (hazard - z) - 1

    def cumulative_hazard(self, z: FloatArray) -> Triple:
        hazard = self._hazard(z)
        return self.cumulative(z), hazard, hazard * (hazard - z)

    def cumulative(self, z: FloatArray) -> FloatArray:
        tail = ndtr(-np.abs(z))  # Twice as fast as log_ndtr, until it underflows.
        value = np.where(z > 0, -np.log(tail + 1e-300), -np.log1p(-tail))
        if np.any(far := z > 30):
            value[far] = -log_ndtr(-z[far])
        return value

    def log_hazard_from(self, z: FloatArray, cumulative: FloatArray) -> FloatArray:
        return self._log_density(z) + cumulative

    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        return -ndtri_exp(-cumulative_hazard)

    def _log_density(self, z: FloatArray) -> FloatArray:
        return -(z**2) / 2 - np.log(2 * np.pi) / 2

    def _hazard(self, z: FloatArray) -> FloatArray:
        return np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))


class _Logistic(ErrorLaw):
    sd = np.pi / np.sqrt(3)

    def log_hazard(self, z: FloatArray) -> Triple:
        value, first, second = self.cumulative_hazard(-z)
        return -value, first, -second

    def cumulative_hazard(self, z: FloatArray) -> Triple:
        tail = np.exp(-np.abs(z))
        return self.cumulative(z), expit(z), tail / (1 + tail) ** 2

    def cumulative(self, z: FloatArray) -> FloatArray:
        return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))

    def log_hazard_from(self, z: FloatArray, cumulative: FloatArray) -> FloatArray:
        return z - cumulative

    def quantile(self, cumulative_hazard: FloatArray) -> FloatArray:
        return cumulative_hazard + np.log(-np.expm1(-cumulative_hazard))


EXTREME_VALUE, NORMAL, LOGISTIC = _ExtremeValue(), _Normal(), _Logistic()

AFT_FAMILIES: dict[str, ErrorLaw] = {
    "exponential": EXTREME_VALUE,  # With its scale fixed at 1.
    "weibull": EXTREME_VALUE,
    "lognormal": NORMAL,
    "loglogistic": LOGISTIC,
}
