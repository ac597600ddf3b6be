"""The simple rival: a Cox model on the latest reading, fitted afresh at each landmark."""

import numpy as np

from outlive.data.visits import Visits
from outlive.evaluation.partial_likelihood import Hazards, PartialLikelihood
from outlive.numerics.arrays import FloatArray, row_dot

_STEPS = 64  # Competing causes share out the events within each of this many stretches.
_EVENTS_PER_PIECE, _MOST_PIECES = 15, 6


class LandmarkCox:
    """Learns from `train` and predicts for `test`, who are all at risk at the landmark.

    The covariates are the event's and the latest reading; without a reading, the mean of those.
    """

    def __init__(self, train: Visits, test: Visits, landmark: float) -> None:
        self._train, self._test, self._landmark = train, test, landmark
        known = latest_readings(train, landmark)
        usual = float(np.nanmean(known)) if np.isfinite(known).any() else 0.0
        self._x, self._new = (
            np.column_stack([each.w, np.nan_to_num(readings, nan=usual)])
            for each, readings in ((train, known), (test, latest_readings(test, landmark)))
        )

    def incidence(self, window: float) -> FloatArray:
        """Cumulative incidence by subject and cause, from follow-up cut at the window's end."""
        end, time = self._landmark + window, self._train.outcome.time
        events = (self._train.events.T > 0) & (time <= end) & (time > self._landmark)
        total = np.zeros((len(events), self._test.n))
        if not events.any():
            return total.T
        edges = np.unique(np.quantile(time[events.any(axis=0)], np.linspace(0, 1, _STEPS)))
        ratios, steps = np.zeros_like(total), np.zeros((len(events), len(edges)))
        for cause in np.flatnonzero(events.any(axis=1)):
            model = PartialLikelihood(self._x, np.minimum(time, end), events[cause])
            coef = model.fit().coef
            hazards = Hazards(model, model.x @ coef[:, None])
            ratios[cause] = _ratio(row_dot(self._new - model.centre, coef) - hazards.shift)
            stretch = np.searchsorted(edges, model.sets.time)
            steps[cause] = np.bincount(stretch, hazards.jumps[:, 0], len(edges))
        free = np.ones(self._test.n)
        for step in steps.T:
            by_cause = ratios * step[:, None]
            ending = free * -np.expm1(-by_cause.sum(axis=0))
            total += ending * by_cause / np.maximum(by_cause.sum(axis=0), 1e-300)
            free -= ending
        return total.T

    def log_predictive(self) -> FloatArray:
        """The log density of each outcome, or NaN if a cause has no events to learn from.

        A step function has no density, so the baseline is made constant between quantiles of the
        event times. All of the follow-up counts, as it does for the joint models.
        """
        time, new_time = self._train.outcome.time, self._test.outcome.time
        total = np.zeros(self._test.n)
        for events, happened in zip(self._train.events.T > 0, self._test.events.T):
            times = time[events & (time > self._landmark)]
            if not len(times):
                return np.full(self._test.n, np.nan)
            model = PartialLikelihood(self._x, time, events)
            coef = model.fit().coef
            pieces = int(np.clip(len(times) // _EVENTS_PER_PIECE, 1, _MOST_PIECES))
            knots = np.unique(np.quantile(times, np.arange(1, pieces) / pieces, method="lower"))
            knots = knots[knots < times.max()]
            edges = np.array([self._landmark, *knots, np.inf])
            counts = np.bincount(np.searchsorted(knots, time[events]), minlength=len(edges) - 1)
            ratio, new_ratio = (_ratio((x - model.centre) @ coef) for x in (self._x, self._new))
            rates = counts / (_exposure(edges, time) @ ratio)
            total += happened * np.log(new_ratio * rates[np.searchsorted(knots, new_time)])
            total -= new_ratio * (rates @ _exposure(edges, new_time))
        return total


def latest_readings(visits: Visits, landmark: float) -> FloatArray:
    """Each subject's last reading by the landmark (the mean, if tied); NaN if there is none."""
    history = visits.until(landmark)
    last = np.full(history.n, -np.inf)
    np.maximum.at(last, history.owner, history.when)
    latest = history.when == last[history.owner]
    counts = np.bincount(history.owner, latest, history.n)
    return np.bincount(history.owner, latest * history.y, history.n) / np.where(
        counts, counts, np.nan
    )


def _ratio(log_ratio: FloatArray) -> FloatArray:
    """An infinite coefficient must not overflow for a new patient."""
    return np.exp(np.clip(log_ratio, -200, 200))


def _exposure(edges: FloatArray, time: FloatArray) -> FloatArray:
    return np.clip(time, edges[:-1, None], edges[1:, None]) - edges[:-1, None]
