"""The usual baselines: exponential, Weibull, Gompertz, log-normal and log-logistic."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from outlive.families.baseline import Baseline, Curve, Jet
from outlive.families.log_time import EXTREME_VALUE, LOGISTIC, NORMAL, ErrorLaw
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.special import Triple, expm1_ratio
from outlive.savable import savable

_OF_LOG_SLOPE = np.array([[0.0], [1.0]])


def linear_curve(basis: FloatArray, offset: FloatArray | float) -> Curve:
    """`working @ basis + offset`."""
    flat = np.zeros((len(basis), len(basis)))
    return lambda working: Jet(working @ basis + offset, basis, lambda _: flat)


@savable
class Exponential(Baseline):
    """h(t) = lambda."""

    name = label = "exponential"
    has_multiplier = True

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("lambda",)

    def log_hazard(self, time: FloatArray) -> Curve:
        return linear_curve(np.ones((1, len(time))), -np.log(self.unit))

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        def curve(working: FloatArray) -> Jet:
            value = np.exp(working[0]) / self.unit * time
            return Jet(value, value[None], lambda w: np.array([[w @ value]]))

        return curve

    def natural(self, working: FloatArray) -> FloatArray:
        return np.exp(working) / self.unit

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return np.log(natural * self.unit)

    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        return [self.matched(np.zeros(1), time, event, entry)]


@savable
class Gompertz(Baseline):
    """h(t) = lambda exp(gamma t). With a negative gamma, some patients never have the event."""

    name, label = "gompertz", "Gompertz"
    has_multiplier = True

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("lambda", "gamma")

    def log_hazard(self, time: FloatArray) -> Curve:
        return linear_curve(np.array([np.ones(len(time)), time / self.unit]), -np.log(self.unit))

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        scaled = time / self.unit

        def curve(working: FloatArray) -> Jet:
            ratio, first, second = expm1_ratio(working[1] * scaled)
            level = np.exp(working[0]) * scaled
            gradient = np.array([level * ratio, level * scaled * first])

            def curvature(w: FloatArray) -> FloatArray:
                top = gradient @ w
                return np.array([top, [top[1], w @ (level * scaled**2 * second)]])

            return Jet(gradient[0], gradient, curvature)

        return curve

    def natural(self, working: FloatArray) -> FloatArray:
        return np.array([np.exp(working[0]), working[1]]) / self.unit

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return np.array([np.log(natural[0] * self.unit), natural[1] * self.unit])

    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        return [self.matched(np.zeros(2), time, event, entry)]


@savable
class LogTimeBaseline(Baseline):
    """z = a + b log(t / unit) follows `error`. The working parameters are a and log b."""

    error: ClassVar[ErrorLaw]

    def log_hazard(self, time: FloatArray) -> Curve:
        log_time = np.log(time)
        in_z = self._through_z(self.error.log_hazard, log_time)

        def curve(working: FloatArray) -> Jet:
            value, gradient, curvature = in_z(working)
            return Jet(value + (working[1] - log_time), gradient + _OF_LOG_SLOPE, curvature)

        return curve

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        return self._through_z(self.error.cumulative_hazard, np.log(time))

    def _through_z(self, function: Callable[[FloatArray], Triple], log_time: FloatArray) -> Curve:
        scaled = log_time - np.log(self.unit)

        def curve(working: FloatArray) -> Jet:
            stretched = np.exp(working[1]) * scaled
            value, first, second = function(working[0] + stretched)
            gradient = np.empty((2, len(scaled)))
            gradient[0] = first
            np.multiply(first, stretched, out=gradient[1])

            def curvature(w: FloatArray) -> FloatArray:
                bent = w * second
                mixed = bent @ stretched
                shape = (bent * stretched) @ stretched + w @ gradient[1]
                return np.array([[bent.sum(), mixed], [mixed, shape]])

            return Jet(value, gradient, curvature)

        return curve

    def time_at(self, cumulative_hazard: FloatArray, working: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore", over="ignore"):
            z = self.error.quantile(cumulative_hazard)
            return self.unit * np.exp((z - working[0]) / np.exp(working[1]))

    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        scaled = np.log(time[time > 0] / self.unit)
        spread = np.log(time[event & (time > 0)]).std()
        # The cap keeps far-out times from overflowing when the events are close together.
        slope = self.error.sd / max(spread, np.abs(scaled).max() / 20, 0.01)
        level = self.matched(np.array([0.0, np.log(slope)]), time, event, entry)[0]
        return [np.array([self.error.quantile(np.exp(level)), np.log(slope)])]

    def _line(self, working: FloatArray) -> tuple[float, float]:
        """The intercept and slope of z in log t."""
        slope = np.exp(working[1])
        return working[0] - slope * np.log(self.unit), slope

    def _from_line(self, intercept: float, slope: float) -> FloatArray:
        return np.array([intercept + slope * np.log(self.unit), np.log(slope)])


@savable
class Weibull(LogTimeBaseline):
    """H(t) = lambda t^rho."""

    name, label = "weibull", "Weibull"
    has_multiplier = True
    error = EXTREME_VALUE

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("lambda", "rho")

    def natural(self, working: FloatArray) -> FloatArray:
        intercept, slope = self._line(working)
        return np.array([np.exp(intercept), slope])

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return self._from_line(np.log(natural[0]), natural[1])


@savable
class LogNormal(LogTimeBaseline):
    """log T is normal with mean mu and standard deviation sigma."""

    name, label = "lognormal", "log-normal"
    error = NORMAL

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("mu", "sigma")

    def natural(self, working: FloatArray) -> FloatArray:
        intercept, slope = self._line(working)
        return np.array([-intercept / slope, 1 / slope])

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return self._from_line(-natural[0] / natural[1], 1 / natural[1])


@savable
class LogLogistic(LogTimeBaseline):
    """H(t) = log(1 + exp(alpha) t^kappa)."""

    name, label = "loglogistic", "log-logistic"
    error = LOGISTIC

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("alpha", "kappa")

    def natural(self, working: FloatArray) -> FloatArray:
        return np.array(self._line(working))

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return self._from_line(*natural)
