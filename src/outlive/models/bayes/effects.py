"""How each kind of frailty is integrated out of its cluster's likelihood.

Everything here is a function of the standardised residuals `w` and of the frailty's `spread`: the
sd of a gamma frailty, or that of a Gaussian effect in units of sigma. Densities are those of `w`.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaincinv, gammaln, ndtr

from outlive.families.closed_laws import GammaFrailty
from outlive.families.log_time import EXTREME_VALUE, LOGISTIC, NORMAL, ErrorLaw
from outlive.models.bayes.rows import Rows
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Derivatives

_LARGEST_EXPONENT = 300.0  # Its square must stay finite.


class Given(NamedTuple):
    """Averages over the frailties given the data, with a first axis of parameter values.

    For each row, with l its log-likelihood given its frailty: the `mean` and `variance` of l, the
    mean `likelihood`, the `surprise` (one over the row's likelihood given its cluster's other
    rows), and the chance, given those rows, of `failing` by its time. `effect` is the mean of each
    cluster's Gaussian effect in units of sigma, or of its log frailty.
    """

    loglik: FloatArray
    mean: FloatArray
    variance: FloatArray
    likelihood: FloatArray
    surprise: FloatArray
    failing: FloatArray
    effect: FloatArray


class Effect(ABC):
    """A kind of frailty, on one family of survival times."""

    shifts_time: ClassVar[bool] = False
    """Whether the frailty is added to log time, so that its sd is `spread` times sigma."""

    def __init__(self, law: ErrorLaw) -> None:
        self.law = law

    @abstractmethod
    def derivatives(self, rows: Rows, w: FloatArray, spread: float) -> Derivatives:
        """The log-likelihood, with its gradient and Hessian in theta."""

    @abstractmethod
    def given(self, rows: Rows, w: FloatArray, spread: FloatArray) -> Given:
        """For a row of `w` and an entry of `spread` per parameter value."""

    def loglik(self, rows: Rows, w: FloatArray, spread: FloatArray) -> FloatArray:
        """That of `given`, where nothing else is wanted."""
        return self.given(rows, w, spread).loglik

    def effects_at(
        self, rows: Rows, w: FloatArray, spread: FloatArray, scores: FloatArray
    ) -> FloatArray:
        """Each cluster's effect given its rows, at a normal score for each row of `w`."""
        return np.zeros((len(w), len(rows.events)))

    def draw(
        self, rows: Rows, w: FloatArray, spread: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """The same as `effects_at`, but at random."""
        return self.effects_at(rows, w, spread, rng.standard_normal((len(w), len(rows.events))))

    def at_effect(self, event: BoolArray, w: FloatArray, effect: FloatArray) -> FloatArray:
        """Each row's log-likelihood when its frailty is known."""
        w, log_frailty = (w - effect, 0.0) if self.shifts_time else (w, effect)
        log_hazard, hazard = self._hazards(event, w)
        return log_hazard + event * log_frailty - hazard * np.exp(log_frailty)

    def _hazards(self, event: BoolArray, w: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The log hazard at events (0 elsewhere), and the cumulative hazard."""
        w = np.minimum(w, _LARGEST_EXPONENT)
        hazard = self.law.cumulative(w)
        return self.law.log_hazard_from(w, hazard) * event, hazard


class NoEffect(Effect):
    """Independent rows."""

    def derivatives(self, rows: Rows, w: FloatArray, spread: float) -> Derivatives:
        terms = zip(self.law.log_hazard(w), self.law.cumulative_hazard(w))
        value, first, second = (rows.event * log_hazard - hazard for log_hazard, hazard in terms)
        return float(value.sum()), first @ rows.design, (rows.design.T * second) @ rows.design

    def given(self, rows: Rows, w: FloatArray, spread: FloatArray) -> Given:
        log_hazard, hazard = self._hazards(rows.event, w)
        value = log_hazard - hazard
        likelihood = np.exp(np.maximum(value, -_LARGEST_EXPONENT))
        none, failing = np.zeros((len(w), 1)), -np.expm1(-hazard)
        return Given(value.sum(axis=1), value, none, likelihood, 1 / likelihood, failing, none)


class GammaEffect(Effect):
    """A gamma frailty on the hazard. It is still gamma given any rows, so all is in closed form."""

    def derivatives(self, rows: Rows, w: FloatArray, spread: float) -> Derivatives:
        log_hazard = [rows.event * term for term in self.law.log_hazard(w)]
        hazard, design = self.law.cumulative_hazard(w), rows.design
        moment = GammaFrailty().log_moment(rows.events, rows.by_cluster(hazard[0]), spread**2)
        first, second = (log_hazard[k] + moment.ds[rows.cluster] * hazard[k] for k in (1, 2))
        slopes = rows.by_cluster(design * hazard[1][:, None], axis=0)
        hessian = (design.T * second) @ design + (slopes.T * moment.dss) @ slopes
        return float(log_hazard[0].sum() + moment.value.sum()), first @ design, hessian

    def loglik(self, rows: Rows, w: FloatArray, spread: FloatArray) -> FloatArray:
        log_hazard, hazard = self._hazards(rows.event, w)
        return _gamma_loglik(rows, log_hazard, rows.by_cluster(hazard), spread[:, None] ** -2.0)

    def given(self, rows: Rows, w: FloatArray, spread: FloatArray) -> Given:
        event, prior = rows.event.astype(float), spread[:, None] ** -2.0
        log_hazard, hazard = self._hazards(rows.event, w)
        exposure = rows.by_cluster(hazard)
        # Special functions of the shape are taken once for each number of events.
        counts, which = rows.distinct_events
        shapes, rates = prior + counts, prior + exposure
        log_frailty = digamma(shapes).take(which, axis=1) - np.log(rates)
        by_cluster = prior + rows.events, rates, log_frailty, _trigamma(shapes).take(which, axis=1)
        shape, rate, mean_log, variance_log = map(rows.by_row, by_cluster)
        share = hazard / rate
        expected = shape * share
        mean = log_hazard + event * mean_log - expected
        variance = expected * share + event * (variance_log - 2 * share)
        likelihood = np.exp(log_hazard - (shape + event) * np.log1p(share))
        likelihood *= np.where(rows.event, shape / rate, 1.0)
        other_shape, other_rate = shape - event, np.maximum(rate - hazard, prior)
        cumulative = other_shape * np.log1p(hazard / other_rate)
        surprise = np.exp(np.minimum(cumulative - log_hazard, _LARGEST_EXPONENT))
        surprise *= np.where(rows.event, rate / other_shape, 1.0)
        loglik, failing = _gamma_loglik(rows, log_hazard, exposure, prior), -np.expm1(-cumulative)
        return Given(loglik, mean, variance, likelihood, surprise, failing, log_frailty)

    def effects_at(
        self, rows: Rows, w: FloatArray, spread: FloatArray, scores: FloatArray
    ) -> FloatArray:
        prior, (counts, which) = spread[:, None] ** -2.0, rows.distinct_events
        return self._at_rate(rows, w, prior, gammaincinv(prior + counts, ndtr(scores))[:, which])

    def draw(
        self, rows: Rows, w: FloatArray, spread: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        prior = spread[:, None] ** -2.0
        return self._at_rate(rows, w, prior, rng.standard_gamma(prior + rows.events))

    def _at_rate(
        self, rows: Rows, w: FloatArray, prior: FloatArray, unit: FloatArray
    ) -> FloatArray:
        """Log frailties, from gamma values of the right shape and a `unit` rate."""
        exposure = rows.by_cluster(self.law.cumulative(np.minimum(w, _LARGEST_EXPONENT)))
        return np.log(np.maximum(unit, 1e-300)) - np.log(prior + exposure)


def _gamma_loglik(
    rows: Rows, log_hazard: FloatArray, exposure: FloatArray, prior: FloatArray
) -> FloatArray:
    """`exposure` is each cluster's cumulative hazard, and `prior` the frailty's precision."""
    counts, which = rows.distinct_events
    some = np.maximum(counts, 1)
    log_rising = (counts > 0) * (gammaln(some) - betaln(prior, some) - some * np.log(prior))
    by_cluster = log_rising.take(which, axis=1) - (prior + rows.events) * np.log1p(exposure / prior)
    return log_hazard.sum(axis=1) + by_cluster.sum(axis=1)


def _trigamma(x: FloatArray) -> FloatArray:
    """Good to nine digits, and ten times as fast as SciPy's."""
    return (digamma(x * (1 + 1e-5)) - digamma(x * (1 - 1e-5))) / (2e-5 * x)


class GaussianEffect(Effect):
    """A normal effect on log time, integrated numerically in each cluster."""

    shifts_time = True

    def __init__(self, law: ErrorLaw) -> None:
        super().__init__(law)
        self.code = [EXTREME_VALUE, NORMAL, LOGISTIC].index(law)

    def derivatives(self, rows: Rows, w: FloatArray, spread: float) -> Derivatives:
        from outlive.models.bayes.quadrature import integrate_derivatives, tabulate

        value, first, second, between = integrate_derivatives(
            self.code, tabulate(self.code), w, rows.event, rows.bounds, spread, rows.design
        )
        return value, first @ rows.design, (rows.design.T * second) @ rows.design + between

    def given(self, rows: Rows, w: FloatArray, spread: FloatArray) -> Given:
        loglik, by_row, cumulants = self._integrate(rows, w, spread)
        mean, variance, likelihood, surprise, failing = by_row
        return Given(loglik, mean, variance, likelihood, surprise, failing, cumulants[0])

    def effects_at(
        self, rows: Rows, w: FloatArray, spread: FloatArray, scores: FloatArray
    ) -> FloatArray:
        """By a quadratic in the score that has the exact mean, variance and nearly the skewness."""
        mean, variance, third = self._integrate(rows, w, spread)[2]
        bend = np.clip(third / variance**1.5 / 6, -0.25, 0.25)
        return mean + np.sqrt(variance / (1 + 2 * bend**2)) * (scores + bend * (scores**2 - 1))

    def _integrate(
        self, rows: Rows, w: FloatArray, spread: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        from outlive.models.bayes.quadrature import integrate_rows, tabulate

        return integrate_rows(
            self.code, tabulate(self.code), w, rows.event, rows.bounds, np.ascontiguousarray(spread)
        )


EFFECTS: dict[str, type[Effect]] = {
    "none": NoEffect,
    "gamma": GammaEffect,
    "gaussian": GaussianEffect,
}
