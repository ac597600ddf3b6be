"""The density of outcomes given what is known at a landmark, and its cross-entropy."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np
import pandas as pd

from outlive.data.visits import History, Visits
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray

Contributions = Callable[[Visits, bool], FloatArray]
"""Gives a column for each subject: their log-likelihood and then, if asked, its gradient."""

_BLOCK = 4096


def since_landmark(
    contributions: Contributions, visits: Visits, landmark: float, with_scores: bool
) -> FloatArray:
    """What each outcome adds to the likelihood of the readings and survival up to the landmark."""

    def added(part: Visits) -> FloatArray:
        history = part.until(landmark)
        known = {field.name: getattr(history, field.name) for field in fields(History)}
        ended, none = replace(part.outcome, kind="right", start=None), np.zeros(part.n, np.intp)
        alive = replace(ended, time=np.full(part.n, float(landmark)), event=none > 0, cause=none)
        after, before = (
            contributions(replace(part, **known, outcome=outcome), with_scores)
            for outcome in (ended, alive)
        )
        return after - before

    return np.hstack([added(part) for part in visits.chunks(_BLOCK)])


def epoce_table(
    contributions: Contributions, visits: Visits, covariance: FloatArray, landmarks: FloatArray
) -> pd.DataFrame:
    """What `JointFit.epoce` returns, for the subjects of a fit and its parameters' covariance."""
    for landmark in landmarks:
        if not visits.at_risk(landmark, inclusive=True).any():
            raise DataError(f"No one is at risk at landmark {landmark:g}: choose another.")
    totals = np.zeros((len(landmarks), 4))
    for part in visits.chunks(_BLOCK):
        moves = covariance @ contributions(part, True)[1:]  # Each subject's pull on the estimates.
        for total, landmark in zip(totals, landmarks):
            if len(followed := np.flatnonzero(part.at_risk(landmark, inclusive=True))):
                at_risk = part.take(followed)
                added = since_landmark(contributions, at_risk, landmark, True)
                pull = np.vdot(added[1:], moves[:, followed])
                total += np.array([at_risk.n, at_risk.events.sum(), -added[0].sum(), pull])
    count, events, surprise, optimism = totals.T
    return pd.DataFrame(
        {
            "landmark": landmarks,
            "n_risk": count.astype(int),
            "n_events": events.astype(int),
            "mpol": surprise / count,
            "cvpol": (surprise + optimism * visits.n / (visits.n - 1)) / count,
        }
    )
