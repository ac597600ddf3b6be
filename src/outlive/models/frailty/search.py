"""Finding the highest peak of the likelihood, with no starting values from the user."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from outlive.families.closed_laws import NoFrailty
from outlive.families.law import FrailtyLaw
from outlive.models.frailty.likelihood import Likelihood
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Optimum, maximize

_ROUGH = 1e-2  # The tolerance of a fit that only places the start of another.
_SAME_PEAK = 1e-6


class Search:
    """Maximises over all parameters but those that are `held` at zero."""

    def __init__(self, likelihood: Likelihood, held: BoolArray | None = None) -> None:
        self.likelihood = likelihood
        size = likelihood.size
        self.held = np.zeros(size, dtype=bool) if held is None else held
        self.v = np.arange(size) == size - 1
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        bounds = np.tile(likelihood.baseline.bounds(), likelihood.n_strata)
        self.lower[likelihood.n_coef : -1], self.upper[likelihood.n_coef : -1] = bounds
        # A bounded baseline parameter is a mixing weight, along which the peaks lie.
        self.weights = np.isfinite(self.upper)
        self.lower[-1] = likelihood.least_frailty

    def without_frailty(self) -> list[Optimum]:
        """The peaks at v = 0, highest first."""
        return _ranked([self._release(NoFrailty(), x, self.v) for x in self.starts()])

    def with_frailty(self, law: FrailtyLaw, plain: list[Optimum]) -> Optimum:
        """The highest peak under `law`, given the peaks without a frailty."""
        likelihood, null = self.likelihood, plain[0]
        if isinstance(law, NoFrailty):
            return null
        found = [self.climb(law, self._guess(law, peak.x)) for peak in plain]
        best = _ranked(found)[0]
        settled = best.converged and not best.at_bound[-1] and best.value > null.value
        truncated = likelihood.rows.truncated.any()
        if not (settled and likelihood.baseline.has_multiplier and not truncated):
            found += self._ladder(law, null.x)
            if self.weights.any():
                found += [self._release(law, _with_v(x, law.start)) for x in self.starts()]
        if null.value > _ranked(found)[0].value - _SAME_PEAK:
            found.append(self.climb(law, null.x))
        best = _ranked(found)[0]
        if best.converged and best.x[-1] <= likelihood.least_frailty and null.converged:
            return replace(null, at_bound=null.at_bound | self.v)
        return best

    def climb(
        self,
        law: FrailtyLaw,
        start: FloatArray,
        fixed: BoolArray | bool = False,
        tolerance: float = 1e-10,
    ) -> Optimum:
        """The nearest peak, with the `fixed` parameters left as they start."""
        return maximize(
            partial(self.likelihood, law),
            start,
            lower=self.lower,
            upper=_with_v(self.upper, law.upper),
            fixed=self.held | fixed,
            tolerance=tolerance,
        )

    def starts(self) -> list[FloatArray]:
        """The baseline's own starts, with no effects and no frailty."""
        likelihood, rows = self.likelihood, self.likelihood.rows
        return [
            np.concatenate([np.zeros(likelihood.n_coef), np.tile(start, likelihood.n_strata), [0]])
            for start in likelihood.baseline.starts(rows.typical_time, rows.event, rows.start)
        ]

    def _guess(self, law: FrailtyLaw, plain: FloatArray) -> FloatArray:
        """A start from how much more the clusters' events vary than Poisson counts would."""
        if self.likelihood.has_intervals or not law.has_mean:
            return _with_v(plain, law.start)
        with np.errstate(all="ignore"):
            d, s = self.likelihood.observed_and_expected(plain)
            excess = ((d - s) ** 2 - d).sum() / (s @ s)
        return _with_v(plain, np.clip(np.nan_to_num(excess), 0.05, 2 * law.start))

    def _release(
        self, law: FrailtyLaw, start: FloatArray, fixed: BoolArray | bool = False
    ) -> Optimum:
        """Climb with any mixing weights held at first, so that each start finds its own peak."""
        if self.weights.any():
            start = self.climb(law, start, self.weights | fixed, _ROUGH).x
        return self.climb(law, start, fixed)

    def _ladder(self, law: FrailtyLaw, start: FloatArray) -> list[Optimum]:
        """Step up through v, and climb from each step that is higher than those beside it."""
        steps = []
        for v in law.start * np.array([0.2, 0.7, 2, 4.5]):
            steps.append(self.climb(law, _with_v(start, v), self.v, _ROUGH))
            start = steps[-1].x
        heights = np.pad([step.value for step in steps], 1, constant_values=-np.inf)
        peaks = (heights[1:-1] >= heights[:-2]) & (heights[1:-1] >= heights[2:])
        return [self.climb(law, step.x) for step, peak in zip(steps, peaks) if peak]


class Profile:
    """The log-likelihood at a given v, with every other parameter at its best."""

    def __init__(self, search: Search, law: FrailtyLaw, optimum: Optimum) -> None:
        self.search, self.law, self.optimum = search, law, optimum

    def __call__(self, v: float) -> float:
        x, along = self.optimum.x, self.optimum.covariance[-1]
        # Near the peak, the other parameters move with v as their covariance says.
        near = (v - x[-1]) ** 2 < 9 * along[-1]
        starts = [x + along / along[-1] * (v - x[-1]) if near else x]
        if self.search.weights.any():
            starts += self.search.starts()
        climbs = [self.search.climb(self.law, _with_v(s, v), self.search.v, 1e-7) for s in starts]
        return max(climb.value for climb in climbs)


def _with_v(parameters: FloatArray, v: float) -> FloatArray:
    return np.append(parameters[:-1], v)


def _ranked(optima: list[Optimum]) -> list[Optimum]:
    """One of each height, highest first. A failed search that got higher than the rest leads."""
    ordered = sorted(optima, key=lambda peak: -peak.value - peak.converged * _SAME_PEAK)
    lower = (peak for above, peak in pairwise(ordered) if above.value > peak.value + _SAME_PEAK)
    return [ordered[0], *lower]
