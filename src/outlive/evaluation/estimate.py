"""An estimate that carries its influence function, so that paired differences are exact."""

from dataclasses import dataclass

import numpy as np

from outlive.evaluation.follow_up import FollowUp, Horizon
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.inference import normal_p_value, normal_quantile


@dataclass(frozen=True)
class Estimate:
    """A value and each row's influence on it, scaled so that their squares sum to its variance."""

    value: float
    influence: FloatArray

    @classmethod
    def undefined(cls, n: int) -> "Estimate":
        """What is returned where the data hold no answer."""
        return cls(np.nan, np.full(n, np.nan))

    @classmethod
    def from_derivative(cls, value: float, derivative: FloatArray, rows: FollowUp) -> "Estimate":
        """From the derivative in each case weight, with the n / (n - 1) of a sample variance."""
        n = len(derivative)
        return cls(value, derivative * rows.weights * np.sqrt(n / max(n - 1, 1)))

    @property
    def se(self) -> float:
        """Standard error."""
        return float(np.sqrt(self.influence @ self.influence))

    @property
    def p_value(self) -> float:
        """Two-sided normal test that the value is zero."""
        if self.se == 0:
            return 1.0 if self.value == 0 else np.nan
        return float(normal_p_value(self.value / self.se))

    def interval(
        self, level: float = 0.95, within: tuple[float, float] = (-np.inf, np.inf)
    ) -> tuple[float, float]:
        """Wald interval, cut to the range of possible values."""
        margin = normal_quantile(level) * self.se
        lower, upper = np.clip([self.value - margin, self.value + margin], *within)
        return float(lower), float(upper)

    def row(self, level: float, within: tuple[float, float] = (0.0, 1.0)) -> dict[str, float]:
        """The columns of a table."""
        lower, upper = self.interval(level, within)
        return {"estimate": self.value, "se": self.se, "lower": lower, "upper": upper}

    def contrasted(self, other: "Estimate", level: float) -> dict[str, float]:
        """The further columns of a table that compares this with another model's estimate."""
        difference = self - other
        lower, upper = difference.interval(level)
        return {
            "against": other.value,
            "difference": difference.value,
            "difference_se": difference.se,
            "difference_lower": lower,
            "difference_upper": upper,
            "p_value": difference.p_value,
        }

    def clustered(self, codes: IntArray) -> "Estimate":
        """The same estimate when clusters, not rows, are independent."""
        return Estimate(self.value, np.bincount(codes, self.influence).astype(float, copy=False))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference of two estimates from the same rows."""
        return Estimate(self.value - other.value, self.influence - other.influence)


def censored_mean(follow_up: FollowUp, state: Horizon, values: FloatArray) -> Estimate:
    """The mean of what is known only for cases and controls, had no one been censored."""
    derivative = values * state.inverse_censoring
    share = derivative * follow_up.weights
    mean = float(share.sum() / state.total)
    derivative -= mean
    derivative += follow_up.through_censoring(state.position, share)
    derivative /= state.total
    return Estimate.from_derivative(mean, derivative, follow_up)


def observed_risk(follow_up: FollowUp, horizon: float) -> Estimate:
    """One minus Kaplan-Meier, or the Aalen-Johansen incidence; undefined past follow-up."""
    state = follow_up.at(horizon)
    if not follow_up.table.reaches(horizon):
        return Estimate.undefined(len(follow_up.time))
    return censored_mean(follow_up, state, state.is_case.astype(float))
