"""Whether predicted risks agree with the risks observed by a horizon."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.bases import State, natural_spline
from outlive.errors import DataError
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.inputs import Inputs
from outlive.evaluation.observed import risk_with_limits
from outlive.evaluation.recalibration import Recalibration, recalibrate
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import normal_quantile
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable

_FEW_EVENTS = 100


@savable
class Calibration(Result):
    """Predicted against observed risk.

    `measures` has the rows observed, expected, observed_over_expected, slope and ici (the mean
    distance of the smooth `curve` from the diagonal). `groups` compares them by predicted risk.
    """

    horizon: float
    n: int
    n_events: int
    level: float
    measures: pd.DataFrame
    groups: pd.DataFrame
    curve: pd.DataFrame
    cautions: tuple[Caution, ...] = ()

    @property
    def title(self) -> str:
        return f"Calibration at time {self.horizon:g}"

    @property
    def slope(self) -> float:
        """Below 1 if the predictions are too extreme, and above 1 if they are too modest."""
        return float(self.measures["estimate"]["slope"])

    @property
    def observed_over_expected(self) -> float:
        """Above 1 if the predictions are too low on the whole."""
        return float(self.measures["estimate"]["observed_over_expected"])

    def table(self) -> pd.DataFrame:
        """`measures`, with columns estimate, lower and upper."""
        return self.measures

    def headline(self) -> dict[str, Any]:
        figures = {"horizon": self.horizon, "n": self.n, "n_events": self.n_events}
        return figures | dict(self.measures["estimate"])

    def summary(self) -> list[Block]:
        level = f"{self.level * 100:g}% intervals."
        note = (
            f"{level} The ratio and the slope are 1 for a calibrated model. ICI is the mean "
            "distance between the predicted risk and the smoothed observed risk."
        )
        names = ["observed risk", "mean predicted risk", "observed / expected", "slope", "ICI"]
        measures = self.measures.set_axis(pd.Index(names, name="measure"))
        if self.groups["observed"].isna().any():
            level += " A row is empty where no one in the group is followed to the horizon."
        risks = dict.fromkeys(["predicted", "observed", "lower", "upper"], ".3f")
        return [
            f"{self.n:,} patients, with {self.n_events:,} events by the horizon.",
            *self.cautions,
            Table(measures, "Calibration", note),
            Table(
                self.groups,
                "Observed risk by group of predicted risk",
                level,
                risks,
                {"n_events": "events"},
            ),
        ]


def calibration(
    time: ArrayLike,
    event: ArrayLike,
    risk: ArrayLike,
    horizon: float,
    *,
    groups: int | None = None,
    cause: Any = None,
    level: float = 0.95,
) -> Calibration:
    """Compare predicted probabilities of the event with what happened by a horizon.

    Args:
        time: Follow-up times.
        event: 1 for an event and 0 for a censored time, or the code of each cause.
        risk: Each patient's probability of the event (not of survival) by the horizon.
        horizon: One time within follow-up.
        groups: How many groups of predicted risk to compare. By default there is one for every
            ten events, from 3 to 10. Equal risks always share a group.
        cause: With competing risks, the code of the event whose cumulative incidence `risk` is.
        level: The coverage of the intervals.
    """
    inputs = Inputs(time, event, cause)
    horizon = inputs.reachable(horizon)
    follow_up, predicted = inputs.follow_up, inputs.risk(risk, horizon)
    n_events = int(follow_up.at(horizon).is_case.sum())
    if groups is None:
        groups = min(max(n_events // 10, 3), 10)
    if groups not in range(1, 101):
        raise DataError(f"groups is {groups}: give a whole number from 1 to 100.")
    scale = _log_log(predicted)
    line = recalibrate(follow_up, scale[:, None], horizon) if np.ptp(scale) > 0 else None
    curve, ici = _smooth(follow_up, predicted, scale, horizon, line)
    observed, expected = np.array(risk_with_limits(follow_up, horizon, level)), predicted.mean()
    margins = normal_quantile(level) * np.array([0, -1, 1])
    measures = {
        "observed": observed,
        "expected": [expected, np.nan, np.nan],
        "observed_over_expected": observed / (expected or np.nan),
        "slope": np.full(3, np.nan) if line is None else line.coef[0] + line.se * margins,
        "ici": [ici, np.nan, np.nan],
    }
    return Calibration(
        horizon=horizon,
        n=inputs.n,
        n_events=n_events,
        level=level,
        measures=pd.DataFrame(measures, ["estimate", "lower", "upper"]).T.rename_axis("measure"),
        groups=_by_group(follow_up, predicted, horizon, int(groups), level),
        curve=curve,
        cautions=_cautions(predicted, n_events, line),
    )


def _log_log(risk: FloatArray) -> FloatArray:
    """log(-log(1 - risk)), with 0 and 1 moved to the nearest of the other predictions."""
    inside = risk[(risk > 0) & (risk < 1)]
    if not len(inside):
        return np.zeros(len(risk))
    return np.log(-np.log1p(-risk.clip(inside.min(), inside.max())))


def _smooth(
    follow_up: FollowUp,
    risk: FloatArray,
    scale: FloatArray,
    horizon: float,
    line: Recalibration | None,
) -> tuple[pd.DataFrame, float]:
    """A spline with three knots, or the line if that cannot be fitted; and the ICI."""
    if line is None:
        return pd.DataFrame({"predicted": [], "observed": []}), np.nan
    lowest, highest = np.quantile(-np.expm1(-np.exp(scale)), [0.01, 0.99]).tolist()
    grid = np.linspace(lowest, highest, 100)
    points = np.append(scale, _log_log(grid))
    fitted, knots = line.risk(points[:, None]), np.quantile(scale, [0.1, 0.5, 0.9])
    if (np.diff(knots) > 0).all():
        state: State = {"knots": knots.tolist()}
        basis = natural_spline(state, points)
        if bent := recalibrate(follow_up, basis[: len(risk)], horizon):
            fitted = bent.risk(basis)
    curve = pd.DataFrame({"predicted": grid, "observed": fitted[len(risk) :]})
    return curve, float(np.abs(fitted[: len(risk)] - risk).mean())


def _by_group(
    follow_up: FollowUp, risk: FloatArray, horizon: float, groups: int, level: float
) -> pd.DataFrame:
    cuts = np.unique(risk)
    if len(cuts) > groups:
        cuts = np.quantile(risk, np.arange(1, groups) / groups, method="inverted_cdf")
    codes, is_case = np.searchsorted(cuts, risk), follow_up.at(horizon).is_case
    rows = []
    for code in np.flatnonzero(np.bincount(codes)):
        own = np.flatnonzero(codes == code)
        observed = risk_with_limits(follow_up.subset(own), horizon, level)
        rows.append((len(own), int(is_case[own].sum()), risk[own].mean(), *observed))
    columns = ["n", "n_events", "predicted", "observed", "lower", "upper"]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="group"), columns)


def _cautions(risk: FloatArray, n_events: int, line: Recalibration | None) -> tuple[Caution, ...]:
    texts = []
    if line is None:
        texts.append(
            "There is no slope: the predictions are all alike, or they order the events perfectly."
        )
    elif line.coef[0] < -2 * line.se:
        texts.append(
            "Higher predictions go with fewer events. Check that they are probabilities of the "
            "event, not of survival."
        )
    if line is not None and (certain := int(((risk == 0) | (risk == 1)).sum())):
        texts.append(
            f"{certain:,} predictions are exactly 0 or 1. For the slope and the curve they count "
            "as the nearest of the other predictions."
        )
    if n_events < _FEW_EVENTS:
        texts.append(f"With fewer than {_FEW_EVENTS} events, calibration is judged only roughly.")
    return tuple(Caution(text=text) for text in texts)
