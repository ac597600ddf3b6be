"""Decision curves: the net benefit of treating those whose predicted risk reaches a threshold."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.errors import DataError
from outlive.evaluation.follow_up import FollowUp
from outlive.evaluation.inputs import Inputs, Models, by_model
from outlive.evaluation.risk_table import tabulate
from outlive.numerics.arrays import FloatArray
from outlive.numerics.rounding import as_meant
from outlive.results.curves import check_times
from outlive.results.result import Result
from outlive.results.table import Block, Table
from outlive.savable import savable

TREAT_ALL, TREAT_NONE = "treat all", "treat none"


@savable
class DecisionCurve(Result):
    """`net_benefit` has a row per threshold, and a column for each model, all and none."""

    horizon: float
    n: int
    observed: float
    net_benefit: pd.DataFrame

    @property
    def title(self) -> str:
        return f"Decision curve at time {self.horizon:g}"

    def headline(self) -> dict[str, Any]:
        return {"horizon": self.horizon, "n": self.n, "observed": self.observed}

    def summary(self) -> list[Block]:
        shown = self.net_benefit
        if len(shown) > 20:
            shown = shown.iloc[4::5]
        note = "True positives per patient, less false positives times the threshold's odds."
        if shown.isna().any(axis=None):
            note += " A cell is empty where none of those treated is followed to the horizon."
        formats = dict.fromkeys(shown.columns, ".3f") | {"threshold": "g"}
        return [
            f"{self.n:,} patients, with an observed risk of {self.observed:.1%}.",
            Table(shown, "Net benefit", note, formats),
        ]


def decision_curve(
    time: ArrayLike,
    event: ArrayLike,
    risk: Models,
    horizon: float,
    *,
    thresholds: ArrayLike | None = None,
    cause: Any = None,
) -> DecisionCurve:
    """The net benefit of treating patients whose risk is at or above each threshold.

    The risk of those treated is their own Kaplan-Meier or Aalen-Johansen estimate.

    Args:
        time: Follow-up times.
        event: 1 for an event and 0 for a censored time, or the code of each cause.
        risk: The probability of the event by the horizon; or a dictionary of them by model name.
        horizon: One time within follow-up.
        thresholds: Probabilities below 1; by default 0.01 to 0.99.
        cause: With competing risks, the code of the event whose cumulative incidence `risk` is.
    """
    inputs = Inputs(time, event, cause)
    horizon = inputs.reachable(horizon, needs_controls=False)
    cuts = np.arange(1, 100) / 100 if thresholds is None else check_times(thresholds, "thresholds")
    if cuts.max() >= 1:
        raise DataError("thresholds must be probabilities below 1: write 20% as 0.2.")
    cuts, models = np.unique(cuts), by_model(risk)
    if models.keys() & {TREAT_ALL, TREAT_NONE}:
        raise DataError(f"'{TREAT_ALL}' and '{TREAT_NONE}' are always drawn: rename the model.")
    benefit = {
        model: net_benefit(inputs.follow_up, inputs.risk(values, horizon, model), horizon, cuts)
        for model, values in models.items()
    }
    observed = inputs.follow_up.at(horizon).risk
    benefit[TREAT_ALL] = observed - (1 - observed) * cuts / (1 - cuts)
    benefit[TREAT_NONE] = np.zeros(len(cuts))
    table = pd.DataFrame(benefit, pd.Index(cuts, name="threshold"))
    return DecisionCurve(horizon=horizon, n=inputs.n, observed=observed, net_benefit=table)


def net_benefit(
    follow_up: FollowUp, risk: FloatArray, horizon: float, thresholds: FloatArray
) -> FloatArray:
    """At each threshold, unchecked; NaN where none of those treated is followed to the horizon."""
    order = np.argsort(-risk)
    distinct, position = follow_up.positions[0], follow_up.positions[1][order]
    failed, event = follow_up.failed[order], follow_up.event[order]
    sizes = np.searchsorted(-risk[order], -thresholds, side="right")
    observed = {0: 0.0}
    for size in np.unique(sizes[sizes > 0]):
        table = tabulate(distinct, position[:size], failed[:size])
        incidence = float(table.at(table.incidence(event[:size]), as_meant(horizon), 0.0))
        observed[size] = incidence if table.reaches(horizon) else np.nan
    true = np.array([observed[size] for size in sizes])
    return sizes / len(risk) * (true - (1 - true) * thresholds / (1 - thresholds))
