"""Kaplan-Meier and Nelson-Aalen curves, with medians and restricted means."""

from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.evaluation.grouped import Grouped
from outlive.evaluation.inputs import check_horizon
from outlive.evaluation.observed import risk_limits
from outlive.evaluation.risk_table import RiskTable, lagged, ratio, tail_sums
from outlive.evaluation.step_curves import StepCurve, StepCurves
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import check_share, normal_p_value, normal_quantile
from outlive.numerics.rounding import as_meant
from outlive.results.curves import log_limits
from outlive.results.table import Block, Table
from outlive.savable import savable

_ROUNDING = 1.5e-8  # A product of fractions that should be one half is within this of it.


@savable
class KaplanMeier(StepCurves):
    """Survival by group, with Greenwood's standard errors."""

    label: ClassVar[str] = "Survival"
    start: ClassVar[float] = 1.0

    conf_type: str
    tau: float

    @property
    def title(self) -> str:
        return f"Kaplan-Meier estimate: {self.formula}"

    def quantile(self, probability: float = 0.5) -> pd.DataFrame:
        """By group, the time by which this share has had the event; empty if never reached."""
        check_share(probability, "probability")
        columns = ["estimate", "lower", "upper"]
        rows = [
            [_crossing(curve.time, getattr(curve, name), 1 - probability) for name in columns]
            for curve in self.curves.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self.curves), name="group"), columns)

    @property
    def medians(self) -> pd.DataFrame:
        """By group: n, n_events, and the median with its limits."""
        counts = {
            "n": [curve.n for curve in self.curves.values()],
            "n_events": [int(curve.events.sum()) for curve in self.curves.values()],
        }
        medians = self.quantile().rename(columns={"estimate": "median"})
        return pd.DataFrame(counts, medians.index).join(medians)

    def restricted_mean(self, tau: float | None = None) -> pd.DataFrame:
        """By group, the mean time free of the event up to `tau`, and its difference from the first.

        By default `tau` is the last time to which every group is followed.
        """
        tau = self.tau if tau is None else check_horizon(tau, "tau")
        mean, variance = np.array([_area(curve, tau) for curve in self.curves.values()]).T
        z, se = normal_quantile(self.level), np.sqrt(variance)
        limits = {"lower": np.maximum(mean - z * se, 0), "upper": np.minimum(mean + z * se, tau)}
        columns = {"estimate": mean, "se": se} | limits
        if len(mean) > 1:
            difference = np.append(np.nan, mean[1:] - mean[0])
            spread = np.sqrt(variance + variance[0])
            columns |= {
                "difference": difference,
                "difference_lower": difference - z * spread,
                "difference_upper": difference + z * spread,
                "p_value": normal_p_value(difference / np.where(spread > 0, spread, np.nan)),
            }
        return pd.DataFrame(columns, pd.Index(list(self.curves), name="group"))

    def summary(self) -> list[Block]:
        medians, means = self.medians, self.restricted_mean()
        level = f"{self.level * 100:g}% intervals."
        unreached = " An empty cell was not reached." if medians.isna().any(axis=None) else ""
        mean_note = f"The mean time free of the event up to {self.tau:g}; {level}"
        if len(means) > 1:
            mean_note += " Differences are from the first group."
        if means["estimate"].isna().any():
            mean_note += " A row is empty where follow-up ended before then."
        headings = {"difference_lower": "lower", "difference_upper": "upper"}
        return [
            self.sample.describe(),
            *self.cautions,
            Table(medians, "Median survival", level + unreached, headings={"n_events": "events"}),
            self.times_table(f"Greenwood intervals on the {self.conf_type} scale"),
            Table(means, "Restricted mean survival", mean_note, headings=headings),
        ]


@savable
class NelsonAalen(StepCurves):
    """The cumulative hazard by group."""

    label: ClassVar[str] = "Cumulative hazard"
    start: ClassVar[float] = 0.0
    ceiling: ClassVar[float] = np.inf

    @property
    def title(self) -> str:
        return f"Nelson-Aalen estimate: {self.formula}"

    def summary(self) -> list[Block]:
        table = self.times_table("intervals on the log scale")
        return [self.sample.describe(), *self.cautions, table]


def kaplan_meier(
    formula: str,
    data: DataSource,
    *,
    times: ArrayLike | None = None,
    tau: float | None = None,
    conf_type: Literal["log", "log-log"] = "log",
    level: float = 0.95,
) -> KaplanMeier:
    """Estimate survival for each group.

    Args:
        formula: "Surv(time, event) ~ 1" or "~ sex + arm": each combination of values is a group.
            `Surv(entry, exit, event)` allows for delayed entry.
        data: A DataFrame or a path.
        times: The times that the summary shows; `.at(times)` gives any others.
        tau: Where the restricted mean ends; by default the last time that every group reaches.
        conf_type: The scale on which intervals are symmetric; "log" is R's default too.
        level: The coverage of the intervals.
    """
    if conf_type not in ("log", "log-log"):
        raise DataError(f"conf_type is {conf_type!r}: choose 'log' or 'log-log'.")
    grouped = Grouped(formula, data)
    curves = {
        label: StepCurve.of(table, entry, **_survival(table, conf_type, level))
        for label, table, entry, _ in grouped.tables()
    }
    if tau is None:
        ends = [(curve.known_until, curve.time[-1]) for curve in curves.values()]
        tau = min(min(known for known, _ in ends), max(last for _, last in ends))
    return KaplanMeier(
        **grouped.fields(curves, times, level), conf_type=conf_type, tau=check_horizon(tau, "tau")
    )


def nelson_aalen(
    formula: str, data: DataSource, *, times: ArrayLike | None = None, level: float = 0.95
) -> NelsonAalen:
    """Estimate the cumulative hazard for each group. Arguments are those of `kaplan_meier`."""
    grouped, curves = Grouped(formula, data), {}
    for label, table, entry, _ in grouped.tables():
        se = np.sqrt(table.cumulative_hazard_variance())
        estimate, lower, upper = log_limits(table.cumulative_hazard(), se, level)
        curves[label] = StepCurve.of(
            table, entry, estimate=estimate, se=se, lower=lower, upper=upper
        )
    return NelsonAalen(**grouped.fields(curves, times, level))


def _survival(table: RiskTable, conf_type: str, level: float) -> dict[str, FloatArray]:
    survival = table.survival()
    se = np.where(survival > 0, survival * np.sqrt(table.greenwood()), np.nan)
    if conf_type == "log":
        _, lower, upper = log_limits(np.where(survival > 0, survival, np.nan), se, level)
    else:
        upper, lower = (1 - limit for limit in risk_limits(1 - survival, se, level))
    return {"estimate": survival, "se": se, "lower": lower, "upper": np.minimum(upper, 1)}


def _crossing(time: FloatArray, curve: FloatArray, height: float) -> float:
    """The first time at or below `height`, or the middle of a step that lies at that height."""
    reached = np.flatnonzero(curve < height + _ROUNDING)
    if not len(reached):
        return np.nan
    below = np.flatnonzero(curve < height - _ROUNDING)
    return float(time[reached[0]] + time[below[0] if len(below) else reached[0]]) / 2


def _area(curve: StepCurve, tau: float) -> tuple[float, float]:
    """The area under a survival curve from 0 to `tau`, and its variance."""
    if as_meant(tau) > curve.known_until:
        return np.nan, np.nan
    ends = np.minimum(np.append(curve.time, tau), tau)
    areas = (ends - lagged(ends, 0.0)) * np.append(1.0, curve.estimate)
    greenwood = ratio(curve.events, curve.at_risk * (curve.at_risk - curve.events))
    return float(areas.sum()), float(tail_sums(areas)[1:] ** 2 @ greenwood)
