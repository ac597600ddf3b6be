"""The xgamma baselines: a mixture of Exponential(theta) and, with weight w, Gamma(3, theta)."""

import numpy as np
from scipy.special import expit, gammainc

from outlive.families.baseline import Baseline, Curve, Jet
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.savable import savable


@savable
class TwoParameterXGamma(Baseline):
    """Sen, Chandra and Maiti's law, with w = alpha / (alpha + theta).

    The working parameters are w and log(theta unit), since the maximum is often at w = 1, where
    alpha is infinite.
    """

    name, label = "tpxg", "two-parameter xgamma"

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("alpha", "theta")

    def bounds(self) -> tuple[FloatArray, FloatArray]:
        return np.array([0.0, -np.inf]), np.array([1.0, np.inf])

    def log_hazard(self, time: FloatArray) -> Curve:
        def curve(working: FloatArray) -> Jet:
            w, y = working[0], np.exp(working[1]) / self.unit * time
            density = _log_linear(w, y**2 / 2 - 1, y**2, 2 * y**2, 1 - w + w * y**2 / 2)
            survival = _log_survival_factor(w, y)
            gradient = density.gradient - survival.gradient
            gradient[1] += 1
            return Jet(
                working[1] - np.log(self.unit) + density.value - survival.value,
                gradient,
                lambda weight: density.curvature(weight) - survival.curvature(weight),
            )

        return curve

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        def curve(working: FloatArray) -> Jet:
            w, y = working[0], np.exp(working[1]) / self.unit * time
            survival = _log_survival_factor(w, y)
            value = y - survival.value
            early = y < 0.01  # Here that difference cancels when w is near 1.
            value[early] = -np.log1p((1 - w) * np.expm1(-y[early]) - w * gammainc(3, y[early]))
            slope = y * (1 - w + w * y**2 / 2) / (1 + w * (y + y**2 / 2))
            return Jet(
                value,
                np.array([-survival.gradient[0], slope]),
                lambda weight: np.diag([0, weight @ y]) - survival.curvature(weight),
            )

        return curve

    def natural(self, working: FloatArray) -> FloatArray:
        w, theta = working[0], np.exp(working[1]) / self.unit
        return np.array([theta * w / (1 - w) if w != 1 else np.inf, theta])

    def from_natural(self, natural: FloatArray) -> FloatArray:
        alpha, theta = natural
        return np.array([1 - theta / (alpha + theta), np.log(theta * self.unit)])

    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        mean = _mean_time(time, event, entry) / self.unit
        return [np.array([w, np.log((1 + 2 * w) / mean)]) for w in (0.02, 0.3, 0.6, 0.85, 0.98)]


@savable
class XGamma(Baseline):
    """Sen, Maiti and Chandra's law: alpha = 1. It has no scale, so the unit of time matters."""

    name = label = "xgamma"

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("theta",)

    def log_hazard(self, time: FloatArray) -> Curve:
        return self._restricted(TwoParameterXGamma().log_hazard(time))

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        return self._restricted(TwoParameterXGamma().positive_cumulative_hazard(time))

    def _restricted(self, general: Curve) -> Curve:
        def curve(working: FloatArray) -> Jet:
            log_theta = working[0] - np.log(self.unit)
            w = expit(-log_theta)
            jet = general(np.array([w, log_theta]))
            path = np.array([[-w * (1 - w), 1.0]])
            bend = w * (1 - w) * (1 - 2 * w) * jet.gradient[0]
            return Jet(
                jet.value,
                path @ jet.gradient,
                lambda weight: path @ jet.curvature(weight) @ path.T + weight @ bend,
            )

        return curve

    def natural(self, working: FloatArray) -> FloatArray:
        return np.exp(working) / self.unit

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return np.log(natural * self.unit)

    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        mean = _mean_time(time, event, entry) / self.unit
        return [np.log([factor / mean]) for factor in (1, 3)]


def _mean_time(time: FloatArray, event: BoolArray, entry: FloatArray | None) -> float:
    return float((time.sum() - (0 if entry is None else entry.sum())) / event.sum())


def _log_survival_factor(w: float, y: FloatArray) -> Jet:
    """log(S e^y)."""
    excess = y + y**2 / 2
    return _log_linear(w, excess, y + y**2, y + 2 * y**2, 1 + w * excess)


def _log_linear(
    w: float, q: FloatArray, first: FloatArray, second: FloatArray, total: FloatArray
) -> Jet:
    """log(total), where total = 1 + w q, from the derivatives of q in log theta."""
    gradient = np.array([q, w * first]) / total

    def curvature(weight: FloatArray) -> FloatArray:
        share = weight / total
        mixed = share @ first
        return (
            np.array([[0, mixed], [mixed, w * (share @ second)]]) - (gradient * weight) @ gradient.T
        )

    return Jet(np.log(total), gradient, curvature)
