"""Time-dependent ROC curves of one model or several."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.evaluation.auc import auc_estimate, roc_points
from outlive.evaluation.follow_up import Ranks
from outlive.evaluation.inputs import Inputs, Models, by_model
from outlive.evaluation.risk_table import distinct_values
from outlive.results.result import Result
from outlive.results.table import Block, Table
from outlive.savable import row_level, savable


@savable
class Roc(Result):
    """`auc` has a row per model. `curves` has a row per model and threshold."""

    horizon: float
    n: int
    level: float
    auc: pd.DataFrame
    curves: pd.DataFrame = row_level()  # The thresholds are patients' own values.

    @property
    def title(self) -> str:
        return f"ROC curve at time {self.horizon:g}"

    def headline(self) -> dict[str, Any]:
        return {"horizon": self.horizon, "n": self.n}

    def summary(self) -> list[Block]:
        note = f"{self.n:,} patients, weighted for censoring; {self.level * 100:g}% intervals."
        return [Table(self.auc, "Area under the curve", note)]


def roc(
    time: ArrayLike,
    event: ArrayLike,
    risk: Models,
    horizon: float,
    *,
    cause: Any = None,
    level: float = 0.95,
) -> Roc:
    """Sensitivity and specificity of "risk >= threshold" for an event by the horizon.

    Args:
        time: Follow-up times.
        event: 1 for an event and 0 for a censored time, or the code of each cause.
        risk: Any marker, higher for an earlier event; or a dictionary of them by model name.
        horizon: One time within follow-up.
        cause: With competing risks, the code of the event of interest.
        level: The coverage of the AUC's interval.
    """
    inputs = Inputs(time, event, cause)
    horizon = inputs.reachable(horizon)
    curves, areas = {}, {}
    for model, values in by_model(risk).items():
        marker = inputs.markers(values, np.array([horizon]), model)[:, 0]
        distinct, codes = distinct_values(marker)
        ranks, threshold = Ranks(codes, len(distinct)), np.append(distinct, np.inf)
        sensitivity, specificity = roc_points(inputs.follow_up, ranks, horizon)
        columns = {"sensitivity": sensitivity, "specificity": specificity}
        curves[model] = pd.DataFrame(columns, pd.Index(threshold, name="threshold"))
        areas[model] = auc_estimate(inputs.follow_up, ranks, horizon).row(level)
    return Roc(
        horizon=horizon,
        n=inputs.n,
        level=level,
        auc=pd.DataFrame(areas).T.rename_axis("model"),
        curves=pd.concat(curves, names=["model"]),
    )
