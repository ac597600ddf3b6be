"""The survival curve that a frailty fit expects Kaplan-Meier to show for its own rows."""

import numpy as np

from outlive.models.frailty.result import FrailtyFit
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.results.fit import from_rows

_CELLS = 200_000


def expected_survival(fit: FrailtyFit, members: IntArray, times: FloatArray) -> FloatArray:
    """For these rows at increasing `times`, averaged over covariates and frailty.

    Kaplan-Meier with late entries follows whoever is at risk, so then this curve does too.
    """
    fitted = from_rows(fit.fitted_rows, "its fitted curve")
    rows, law, v = fitted.rows, fit.law, fit.frailty_parameter
    # An even spread over the range of risk stands for a large cohort.
    by_risk = members[np.argsort(rows.x[members] @ fit.coef.to_numpy(), kind="stable")]
    stride = len(members) * len(times) // _CELLS + 1
    drawn = by_risk[stride // 2 :: stride]
    cells = np.repeat(drawn, len(times))
    at = np.tile(times, len(drawn))
    if not rows.start.any():
        exposure = fit.exposure(rows.x[cells], rows.strata[cells], at)
        return np.exp(law.marginal(exposure, v).value).reshape(len(drawn), -1).mean(axis=0)
    at = np.clip(at, rows.start[cells], rows.time[cells])
    late, early = (
        fit.exposure(rows.x[cells], rows.strata[cells], time) for time in (at, rows.start[cells])
    )
    d, s = fitted.past()
    hazard = -law.log_moment(d[cells], s[cells] + late - early, v).value
    events, followed = (np.diff(part.reshape(len(drawn), -1)).sum(axis=0) for part in (hazard, at))
    rate = np.divide(events, followed, out=np.zeros_like(events), where=followed > 0)
    return np.exp(-np.append(0, np.cumsum(rate * np.diff(times))))
