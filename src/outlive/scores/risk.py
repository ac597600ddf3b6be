"""The risk that goes with each total of a score, at each horizon."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from outlive.data.columns import listed
from outlive.errors import DataError
from outlive.evaluation.estimate import observed_risk
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.recalibration import recalibrate
from outlive.evaluation.risk_table import tail_sums
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.inference import delta_se, normal_quantile
from outlive.results.curves import check_times
from outlive.results.table import Block, Table
from outlive.savable import savable
from outlive.scores.outcomes import Outcomes

LEVEL = 0.95
FEWEST_AT_AN_END = 20
FEWEST_FOLLOWED = 10
FEWEST_EVENTS = 5
WITHHELD = "withheld"


@savable
class RiskByPoints:
    """Risks with a row for each group of totals and a column per horizon, NaN where withheld.

    The groups are the totals from `first` on, one each, except that the first and the last take
    in every total beyond them. `observed` is each group's own Kaplan-Meier or Aalen-Johansen
    estimate. `basis` says which cohort the risks come from, and `fingerprint` recognises it.
    """

    first: int
    labels: tuple[str, ...]
    horizons: FloatArray
    patients: IntArray
    estimate: FloatArray
    lower: FloatArray
    upper: FloatArray
    observed: FloatArray
    outcome: str
    causes: tuple[str, ...]
    basis: str
    shrinkage: float = 1.0
    event: str = ""
    time_unit: str = ""
    fingerprint: str = ""

    @property
    def cause(self) -> str | None:
        """The cause whose cumulative incidence this is, where others compete with it."""
        return self.causes[0] if self.causes else None

    @property
    def label(self) -> str:
        """What the numbers are."""
        if self.cause is not None:
            return f"Cumulative incidence of {self.event or f'cause {self.cause}'}"
        return f"Risk of {self.event}" if self.event else "Risk"

    @property
    def headings(self) -> list[str]:
        """The horizons in words."""
        unit = self.time_unit
        return [f"by {time:g} {unit}" if unit else f"by time {time:g}" for time in self.horizons]

    def group_of(self, points: ArrayLike) -> IntArray:
        """The row for each total."""
        return np.clip(np.asarray(points) - self.first, 0, len(self.labels) - 1).astype(np.intp)

    def pick(self, times: ArrayLike | None) -> FloatArray:
        """Some of the horizons, or all. A table knows nothing of other times."""
        wanted = self.horizons if times is None else check_times(times)
        if not np.isin(wanted, self.horizons).all():
            known = listed((f"{horizon:g}" for horizon in self.horizons), len(self.horizons))
            raise DataError(f"The score's risk table is for the times {known} only.")
        return wanted

    def lookup(
        self, points: FloatArray, horizons: FloatArray, part: str = "estimate"
    ) -> FloatArray:
        """The estimate, "lower" or "upper" for each total, a column per horizon."""
        table = getattr(self, part)[:, np.searchsorted(self.horizons, horizons)]
        values = table[self.group_of(np.nan_to_num(points))]
        return np.where(np.isnan(points)[:, None], np.nan, values)

    def table(self) -> pd.DataFrame:
        """A row per total and horizon, with columns estimate, lower and upper."""
        index = pd.MultiIndex.from_product(
            [self.labels, self.horizons], names=["points", "horizon"]
        )
        parts = {"estimate": self.estimate, "lower": self.lower, "upper": self.upper}
        return pd.DataFrame({name: part.ravel() for name, part in parts.items()}, index)

    def cells(self) -> list[list[tuple[str, str]]]:
        """Each risk and its interval as the card prints them."""
        return [
            [
                (WITHHELD, "")
                if np.isnan(risk)
                else (percent(risk), f"{percent(a)[:-1]}–{percent(b)}")
                for risk, a, b in zip(*row)
            ]
            for row in zip(self.estimate, self.lower, self.upper)
        ]

    def note(self) -> str:
        """Where the numbers come from, and how to read them."""
        text = f"{self.basis} {LEVEL:.0%} intervals, which take the items as given."
        if self.shrinkage < 1:
            text += (
                f" A point's log hazard ratio is shrunk to {self.shrinkage:.0%} of that fitted, "
                "as the bootstrap expects of new patients."
            )
        if np.isnan(self.estimate).any():
            text += " A risk is withheld where too few patients were followed that long."
        if np.isnan(self.estimate).all(axis=0).any():
            text += " So is a horizon at which the total separates the events perfectly."
        return text

    def blocks(self, title: str = "") -> list[Block]:
        """The table for a summary."""
        text = [
            [f"{risk} ({span})" if span else risk for risk, span in row] for row in self.cells()
        ]
        frame = pd.DataFrame(text, pd.Index(self.labels, name="points"), self.headings)
        frame.insert(0, "patients", self.patients)
        return [Table(frame, title or f"{self.label} by total", self.note())]


def percent(risk: float) -> str:
    """A whole percentage that never claims certainty."""
    return "<1%" if risk < 0.005 else ">99%" if risk >= 0.995 else f"{risk:.0%}"


def fit_risk(
    copies: Sequence[FloatArray] | FloatArray,
    outcomes: Outcomes,
    totals: range,
    basis: str,
    shrinkage: float = 1.0,
) -> RiskByPoints:
    """Regress the outcome at each horizon on the total, of which each imputation has a copy.

    log(-log(1 - risk)) is linear in the total, with a slope for each horizon. Imputations are
    combined on that scale by Rubin's rules.
    """
    points, follow_up = np.asarray(copies, dtype=float), outcomes.follow_up
    if not np.ptp(points, axis=1).all():
        raise DataError("Every patient has the same total, so risks by total cannot be estimated.")
    first, last = _ends(points)
    groups = (np.clip(points, first, last) - first).astype(np.intp)
    size = last - first + 1
    counts = np.bincount(groups.ravel(), minlength=size)
    centres = np.arange(first, last + 1, dtype=float)
    centres[[0, -1]] = np.bincount(groups.ravel(), points.ravel())[[0, -1]] / counts[[0, -1]]
    scale, se = np.full((2, size, len(outcomes.horizons)), np.nan)
    for k, horizon in enumerate(outcomes.horizons):
        fits = np.array([_line(one, follow_up, horizon, centres, shrinkage) for one in points])
        line, se[:, k] = pooled(fits[:, 0], fits[:, 1])
        enough = _enough_followed(groups, follow_up, horizon)
        scale[enough, k] = line[enough]
    # Horizons are fitted one by one, yet a risk cannot fall with time.
    scale = np.where(np.isnan(scale), np.nan, np.fmax.accumulate(scale, axis=1))
    margin, sample = normal_quantile(LEVEL) * se, outcomes.sample
    return RiskByPoints(
        first=first,
        labels=_labels(totals, first, last),
        horizons=outcomes.horizons,
        patients=np.rint(counts / len(points)).astype(np.intp),
        estimate=_risk(scale),
        lower=_risk(scale - margin),
        upper=_risk(scale + margin),
        observed=np.where(np.isnan(scale), np.nan, _observed(groups, outcomes)),
        outcome=outcomes.text,
        causes=outcomes.causes,
        basis=f"{basis} {sample.n:,} patients with {sample.n_events:,} events.",
        shrinkage=shrinkage,
        fingerprint=sample.fingerprint,
    )


def pooled(values: FloatArray, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Estimates and standard errors by Rubin's rules, from a row for each of one or more copies."""
    between = values.var(axis=0, ddof=1) * (1 + 1 / len(values)) if len(values) > 1 else 0
    return values.mean(axis=0), np.sqrt(variances.mean(axis=0) + between)


def _ends(points: FloatArray) -> tuple[int, int]:
    """The totals from which the lowest and the highest are pooled."""
    ordered = np.sort(points, axis=None)
    depth = len(points) * max(min(FEWEST_AT_AN_END, points.shape[1] // 10), 1)
    first, last = ordered[depth - 1], ordered[-depth]
    return (int(first), int(last)) if first < last else (int(ordered[0]), int(ordered[-1]))


def _labels(totals: range, first: int, last: int) -> tuple[str, ...]:
    runs = [list(run) for _, run in groupby(totals, lambda total: min(max(total, first), last))]
    return tuple(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _line(
    points: FloatArray, follow_up: FollowUp, horizon: float, at: FloatArray, shrinkage: float
) -> FloatArray:
    """log(-log(1 - risk)) at some totals, and its variance. Shrinking keeps the mean risk."""
    line = recalibrate(follow_up, points[:, None], horizon)
    if line is None:
        return np.full((2, len(at)), np.nan)
    values, counts = np.unique(points, return_counts=True)
    fitted = line.intercept + line.coef[0] * values
    expected = counts @ _risk(fitted)

    def excess(centre: float) -> float:
        return float(counts @ _risk(centre + shrinkage * (fitted - centre)) - expected)

    centre = brentq(excess, fitted.min() - 1, fitted.max() + 1) if shrinkage < 0.999 else 0.0
    scale = line.intercept + line.coef[0] * at
    design = np.array([np.ones(len(at)), at])
    shrunk = centre + shrinkage * (scale - centre) if shrinkage < 0.999 else scale
    return np.array([shrunk, delta_se(design, line.covariance) ** 2])


def _enough_followed(groups: IntArray, follow_up: FollowUp, horizon: float) -> IntArray:
    """The groups with enough known outcomes at or beyond them on both sides."""
    state = follow_up.at(horizon)
    followed = np.count_nonzero(follow_up.time >= horizon)
    if followed < FEWEST_FOLLOWED or state.is_case.sum() < FEWEST_EVENTS:
        return np.empty(0, dtype=np.intp)
    known = groups[:, follow_up.failed | (follow_up.time >= horizon)]
    counts = np.bincount(known.ravel(), minlength=groups.max() + 1) / len(groups)
    return np.flatnonzero(np.minimum(np.cumsum(counts), tail_sums(counts)) >= FEWEST_FOLLOWED)


def _observed(groups: IntArray, outcomes: Outcomes) -> FloatArray:
    risks = np.full((groups.max() + 1, len(outcomes.horizons)), np.nan)
    for group in np.flatnonzero(np.bincount(groups.ravel()) >= FEWEST_FOLLOWED * len(groups)):
        own = outcomes.follow_up.subset(np.nonzero(groups == group)[1])
        risks[group] = [observed_risk(own, horizon).value for horizon in outcomes.horizons]
    return risks


def _risk(scale: FloatArray) -> FloatArray:
    return -np.expm1(-np.exp(np.minimum(scale, 50)))
