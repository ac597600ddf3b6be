"""The outcomes that a score is built or judged on, checked against the horizons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import Sample, prepare
from outlive.data.formula import split
from outlive.errors import DataError
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.partial_likelihood import CoxEstimate, PartialLikelihood
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.results.curves import check_times

Causes = Sequence[Any] | None

MOST_HORIZONS = 20


@dataclass(frozen=True)
class Outcomes:
    """Follow-up of the `rows` used. Of competing `causes`, the first is the one of interest."""

    text: str
    follow_up: FollowUp
    horizons: FloatArray
    causes: tuple[str, ...]
    rows: IntArray
    sample: Sample

    @property
    def cause(self) -> str | None:
        """The cause of interest, where others compete with it."""
        return self.causes[0] if self.causes else None

    def counts(self) -> pd.DataFrame:
        """By horizon, how many have had the event and how many are known not to have."""
        states = [self.follow_up.at(horizon) for horizon in self.horizons]
        counts = [(state.is_case.sum(), state.is_control.sum()) for state in states]
        return pd.DataFrame(counts, pd.Index(self.horizons, name="horizon"), ["cases", "controls"])


def read_outcomes(
    outcome: str,
    frame: pd.DataFrame,
    horizons: ArrayLike,
    causes: Causes = None,
    *,
    keep: Sequence[str] = (),
    earned: Mapping[str, pd.DataFrame] | None = None,
) -> Outcomes:
    """The rows with an outcome, a value in each column of `keep`, and every item of each score.

    `earned` holds the scores' `item_points`, by name.
    """
    text = outcome_text(outcome)
    items = {
        f"{variable} of {name}": points.to_numpy()
        for name, table in (earned or {}).items()
        for variable, points in table.items()
    }
    cohort = prepare(f"{text} ~ 1", frame.assign(**items), causes=causes, keep=[*keep, *items])
    read = cohort.outcome
    if read.kind != "right":
        raise DataError(f"A score needs Surv(time, event), with one row per patient, not {text}.")
    event = read.event if read.cause is None else read.cause == 1
    follow_up = FollowUp(read.time, event, read.event & ~event)
    times = np.unique(check_times(horizons, "horizons"))
    if len(times) > MOST_HORIZONS:
        raise DataError(f"There are {len(times)} horizons, and the limit is {MOST_HORIZONS}.")
    for horizon in times:
        if obstacle := follow_up.at(horizon).obstacle():
            raise DataError(
                f"The horizon {horizon:g} cannot be used: {obstacle}. Give horizons within "
                "follow-up, in the unit of the time column."
            )
    sample = replace(cohort.sample, n_events=int(event.sum()))
    return Outcomes(text, follow_up, times, read.causes, cohort.rows, sample)


def outcome_text(outcome: str) -> str:
    """The left side of a formula, which may be given without its right."""
    return split(outcome if "~" in str(outcome) else f"{outcome} ~ 1")[0]


def cut_likelihood(x: FloatArray, follow_up: FollowUp, horizon: float) -> PartialLikelihood:
    """Cox's likelihood with follow-up cut at a horizon; cause-specific if causes compete."""
    event = follow_up.event & (follow_up.time <= horizon)
    return PartialLikelihood(x, np.minimum(follow_up.time, horizon), event)


def slope(marker: FloatArray | IntArray, follow_up: FollowUp, horizon: float) -> CoxEstimate:
    """The log hazard ratio for one unit of a marker, up to a horizon."""
    return cut_likelihood(marker.astype(float)[:, None], follow_up, horizon).fit()
