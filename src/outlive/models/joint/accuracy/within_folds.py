"""The AUC of cross-validated risks."""

import numpy as np

from outlive.evaluation.auc import auc_estimate
from outlive.evaluation.estimate import Estimate
from outlive.evaluation.follow_up import FollowUp, rank
from outlive.numerics.arrays import FloatArray, IntArray


def auc_within_folds(
    follow_up: FollowUp, risk: FloatArray, horizon: float, fold: IntArray
) -> Estimate:
    """Count only the pairs of a case and a control whose risks came from the same fit.

    A fold with many events is predicted by a fit that saw few, so pairs across folds would bias the
    AUC down. Ranking by fold first makes those pairs the same for any risk, and they cancel.
    """
    if not fold.any():
        return auc_estimate(follow_up, risk, horizon)
    ranks, is_case = rank(risk), follow_up.at(horizon).is_case
    blind = auc_estimate(follow_up, fold, horizon)
    gained = auc_estimate(follow_up, fold * ranks.size + ranks.codes, horizon) - blind
    possible = auc_estimate(follow_up, fold * 2 + is_case, horizon) - blind
    if not possible.value > 1e-12:
        return Estimate.undefined(len(risk))
    share = gained.value / possible.value
    influence = (gained.influence - share * possible.influence) / possible.value
    return Estimate(float(np.clip((1 + share) / 2, 0, 1)), influence / 2)
