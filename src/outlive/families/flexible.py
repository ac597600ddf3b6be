"""Baselines that take their shape from the data: piecewise constant, and a spline."""

from dataclasses import replace
from typing import Self

import numpy as np

from outlive.errors import DataError
from outlive.families.baseline import Baseline, Curve, Jet
from outlive.families.standard import linear_curve
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.savable import savable

_PANELS = 32  # Between two knots of a spline; three Gauss nodes in each give about ten digits.


@savable
class KnottedBaseline(Baseline):
    """A baseline with `knots`, which `adapt` puts at quantiles of the event times if not given."""

    has_multiplier = True

    knots: tuple[float, ...] = ()

    def starts(
        self, time: FloatArray, event: BoolArray, entry: FloatArray | None = None
    ) -> list[FloatArray]:
        return [self.matched(np.zeros(self.size), time, event, entry)]

    def _with_knots(self, knots: FloatArray) -> Self:
        if not (np.isfinite(knots).all() and (np.diff(knots, prepend=0) > 0).all()):
            raise DataError(f"knots are {self.knots}: give positive times in increasing order.")
        return replace(self, knots=tuple(map(float, knots)))


@savable
class Piecewise(KnottedBaseline):
    """h(t) = lambda_j between knots; an event at a knot counts in the earlier piece.

    By default there is a piece for every ten events, from 2 to 6, with equal numbers of events.
    """

    name, label = "piecewise", "piecewise constant"

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(f"lambda{piece + 1}" for piece in range(len(self.knots) + 1))

    def adapt(self, time: FloatArray, event: BoolArray) -> Self:
        times = time[event & (time > 0)]
        knots = np.array(self.knots, dtype=float)
        if not len(knots):
            pieces = int(np.clip(len(times) // 10, 2, 6))
            knots = np.quantile(times, np.arange(1, pieces) / pieces)
            passed = np.searchsorted(np.sort(times), knots, side="right")
            knots = knots[(np.diff(passed, prepend=0) > 0) & (passed < len(times))]
        adapted = super().adapt(time, event)._with_knots(knots)
        if not np.bincount(np.searchsorted(knots, times), minlength=len(knots) + 1).all():
            raise DataError(f"knots {self.knots} leave a piece with no events: remove a knot.")
        return adapted

    def log_hazard(self, time: FloatArray) -> Curve:
        piece = np.searchsorted(self.knots, time)
        return linear_curve(self._contrasts[:, piece], -np.log(self.unit))

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        edges = np.array([0, *self.knots, np.inf])[:, None]
        spent = (np.clip(time, edges[:-1], edges[1:]) - edges[:-1]) / self.unit
        contrasts = self._contrasts

        def curve(working: FloatArray) -> Jet:
            scaled = contrasts * np.exp(working @ contrasts)
            gradient = scaled @ spent
            return Jet(gradient[0].copy(), gradient, lambda w: scaled * (spent @ w) @ contrasts.T)

        return curve

    def natural(self, working: FloatArray) -> FloatArray:
        return np.exp(working @ self._contrasts) / self.unit

    def from_natural(self, natural: FloatArray) -> FloatArray:
        return np.linalg.solve(self._contrasts.T, np.log(natural * self.unit)).astype(float)

    @property
    def _contrasts(self) -> FloatArray:
        """The first piece's log hazard is the multiplier, and the others differ from it."""
        contrasts = np.eye(self.size)
        contrasts[0] = 1
        return contrasts


@savable
class Spline(KnottedBaseline):
    """log h is a natural cubic spline in log t, so the hazard is Weibull beyond the outer knots.

    h(t) = lambda rho t^(rho - 1) exp(sum of spline_j v_j(log t)), where each v_j is 0 up to the
    first knot. By default there are 3 knots, 4 from 50 events and 5 from 200.
    """

    name, label = "spline", "spline"

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("lambda", "rho", *(f"spline{j}" for j in range(1, len(self.knots) - 1)))

    def adapt(self, time: FloatArray, event: BoolArray) -> Self:
        times = time[event & (time > 0)]
        knots = np.array(self.knots, dtype=float)
        if not len(knots):
            count = 3 + (len(times) >= 50) + (len(times) >= 200)
            # Over distinct times, so that a heap of ties cannot draw several knots to itself.
            knots = np.quantile(np.unique(times), np.linspace(0.05, 0.95, count))
        if len(knots) < 3 or len(np.unique(times)) <= len(knots):
            raise DataError(
                "A spline baseline needs at least 3 knots, and more distinct event times than "
                "knots: choose baseline='weibull'."
            )
        return super().adapt(time, event)._with_knots(knots)

    def log_hazard(self, time: FloatArray) -> Curve:
        return linear_curve(self._basis(np.log(time / self.unit)), -np.log(self.unit))

    def positive_cumulative_hazard(self, time: FloatArray) -> Curve:
        log_time = np.log(time / self.unit)
        edges = self._edges(log_time.max(initial=0))
        panel = np.maximum(np.searchsorted(edges, log_time) - 1, 0)
        head = self._head(np.minimum(log_time, edges[0]))
        whole = self._between(edges[:-1], edges[1:])
        part = self._between(edges[panel], np.maximum(log_time, edges[0]))

        def curve(working: FloatArray) -> Jet:
            first, panels, last = head(working), whole(working), part(working)
            before = np.cumsum(np.pad(panels.gradient[:, :-1], ((0, 0), (1, 0))), axis=1)
            gradient = first.gradient + before[:, panel] + last.gradient

            def curvature(w: FloatArray) -> FloatArray:
                later = np.cumsum(np.bincount(panel, w, len(edges))[::-1], dtype=float)[::-1][1:]
                return first.curvature(w) + panels.curvature(later) + last.curvature(w)

            return Jet(gradient[0].copy(), gradient, curvature)

        return curve

    def natural(self, working: FloatArray) -> FloatArray:
        rho = 1 + working[1]
        return np.array([np.exp(working[0] - rho * np.log(self.unit)) / rho, rho, *working[2:]])

    def from_natural(self, natural: FloatArray) -> FloatArray:
        scale, rho = natural[:2]
        return np.array([np.log(scale * rho) + rho * np.log(self.unit), rho - 1, *natural[2:]])

    @property
    def _log_knots(self) -> FloatArray:
        return np.log(np.array(self.knots) / self.unit)

    def _basis(self, log_time: FloatArray) -> FloatArray:
        knots = self._log_knots
        span = knots[-1] - knots[0]
        cubes = (np.maximum(log_time - knots[:, None], 0) / span) ** 3
        share = (knots[-1] - knots[1:-1, None]) / span
        bends = cubes[1:-1] - share * cubes[0] - (1 - share) * cubes[-1]
        return np.vstack([np.ones(len(log_time)), log_time, bends])

    def _edges(self, last: float) -> FloatArray:
        """Panels in log time from the first knot, which widen slowly after the last."""
        knots = self._log_knots
        steps = np.arange((len(knots) - 1) * _PANELS) / _PANELS
        width = (knots[-1] - knots[0]) / 2
        count = int(np.log1p(max(last - knots[-1], 0) / width) * _PANELS) + 2
        beyond = knots[-1] + width * np.expm1(np.arange(count) / _PANELS)
        return np.append(np.interp(steps, np.arange(len(knots)), knots), beyond)

    def _head(self, log_time: FloatArray) -> Curve:
        """H up to the first knot, in closed form; not a number if the integral diverges."""
        basis = self._basis(log_time)

        def curve(working: FloatArray) -> Jet:
            rho = 1 + working[1] if working[1] > -1 else np.nan
            value = np.exp(working @ basis + log_time) / rho
            slope = basis.copy()
            slope[1] -= 1 / rho

            def curvature(w: FloatArray) -> FloatArray:
                total = slope * (w * value) @ slope.T
                total[1, 1] += w @ value / rho**2
                return total

            return Jet(value, slope * value, curvature)

        return curve

    def _between(self, lower: FloatArray, upper: FloatArray) -> Curve:
        """The hazard's integral over short stretches of log time."""
        nodes, weights = np.polynomial.legendre.leggauss(3)
        half = (upper - lower) / 2
        log_time = (lower + half * (1 + nodes[:, None])).ravel()
        basis, widths = self._basis(log_time), (half * weights[:, None]).ravel()

        def curve(working: FloatArray) -> Jet:
            terms = basis * (widths * np.exp(working @ basis + log_time))
            gradient = terms.reshape(len(basis), len(nodes), -1).sum(axis=1)
            return Jet(gradient[0], gradient, lambda w: terms * np.tile(w, len(nodes)) @ basis.T)

        return curve


def knots_of(*baselines: Baseline) -> FloatArray:
    """The times at which these hazards are not smooth, where a quadrature rule should break."""
    knotted = [baseline for baseline in baselines if isinstance(baseline, KnottedBaseline)]
    return np.unique([knot for baseline in knotted for knot in baseline.knots])
