"""C and AUC at a horizon, and the columns that tables of scores give them."""

import numpy as np
import pandas as pd

from outlive.evaluation.auc import auc_estimate
from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp, rank
from outlive.evaluation.pairs import Pairs
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.scores.risk import LEVEL

MEASURES = {"c": "C", "auc": "AUC"}


def discrimination(
    marker: FloatArray | IntArray, follow_up: FollowUp, horizon: float
) -> dict[str, Estimate]:
    """Harrell's C with follow-up cut at the horizon, and the AUC on uncut times."""
    ranks = rank(marker)
    c, _ = Pairs(follow_up, horizon).concordance(ranks)
    return {"c": c, "auc": auc_estimate(follow_up, ranks, horizon)}


def interval_columns(
    key: str, estimate: Estimate, within: tuple[float, float] = (-np.inf, np.inf)
) -> dict[str, float]:
    """`key`, and the same with `_se`, `_lower` and `_upper`."""
    row = estimate.row(LEVEL, within)
    return {key: row.pop("estimate")} | {f"{key}_{part}": value for part, value in row.items()}


def spans(table: pd.DataFrame, key: str, spec: str = ".3f") -> pd.Series:
    """Such as "0.712 (0.650–0.774)" for each row; empty where there is no estimate."""
    rows = table[[key, f"{key}_lower", f"{key}_upper"]].to_numpy()
    to = " to " if "+" in spec or (rows < 0).any() else "–"
    text = ["" if np.isnan(v) else f"{v:{spec}} ({a:{spec}}{to}{b:{spec}})" for v, a, b in rows]
    return pd.Series(text, table.index, dtype=object)
