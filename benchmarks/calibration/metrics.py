"""Do the intervals of the metrics and curves cover, and do their tests hold their size?

Patients are simulated with exponential times. The true values come from one cohort so large that
its own error is a small part of theirs. The paired tests compare two equally good markers.
"""

import numpy as np
import pandas as pd

import outlive as ol
from outlive.numerics.parallel import parallel_map
from outlive.results.table import Table

SIZES = (1_024, 10_240)
HORIZON = 1.0
TRUTH_SIZE = 4_000_000


def cohort(n, seed, competing):
    """`risk` is the true one. `first` and `second` each see half of what lies behind it."""
    rng = np.random.default_rng([seed, n, competing])
    x = rng.standard_normal((2, n))
    own, other = 0.4 * np.exp(0.55 * x.sum(axis=0)), 0.5 * competing
    end, lost = rng.exponential(1 / (own + other)), rng.uniform(0, 3, n)
    status = np.where(end > lost, 0, np.where(rng.random(n) < own / (own + other), 1, 2))

    def risk(rate):
        return rate / (rate + other) * -np.expm1(-(rate + other) * HORIZON)

    first, second = risk(0.45 * np.exp(0.55 * x))
    columns = {"time": np.minimum(end, lost), "status": status, "risk": risk(own)}
    return pd.DataFrame(
        columns | {"first": first, "second": second, "arm": rng.integers(3, size=n)}
    )


def intervals(data, competing):
    """Estimate, lower and upper by measure."""
    given, limits = (data.time, data.status, data.risk), ["estimate", "lower", "upper"]
    calibration = ol.calibration(*given, HORIZON, cause=1).measures
    rows = {
        "Harrell's C": ol.concordance(*given, cause=1).table().iloc[0],
        "Uno's C": ol.concordance(*given, method="uno", tau=HORIZON, cause=1).table().iloc[0],
        "AUC": ol.auc(*given, HORIZON, cause=1).iloc[0],
        "Brier score": ol.brier(*given, HORIZON, cause=1).iloc[0],
        "calibration slope": calibration.loc["slope"],
        "observed / expected": calibration.loc["observed_over_expected"],
    }
    if competing:
        curves = ol.aalen_johansen("Surv(time, status) ~ 1", data, causes=[1, 2])
    else:
        curves = ol.kaplan_meier("Surv(time, status) ~ 1", data)
        rows["restricted mean"] = curves.restricted_mean(HORIZON).iloc[0]
        rows["median"] = curves.quantile().iloc[0]
    rows["Aalen-Johansen" if competing else "Kaplan-Meier"] = curves.at(HORIZON).iloc[0]
    return pd.DataFrame({name: row[limits].astype(float) for name, row in rows.items()}).T


def p_values(data):
    given, paired = (data.time, data.status, data["first"]), {"against": data.second, "cause": 1}
    return {
        "Harrell's C, paired": ol.concordance(*given, **paired).p_value,
        "Uno's C, paired": ol.concordance(*given, method="uno", tau=HORIZON, **paired).p_value,
        "AUC, paired": ol.auc(*given, HORIZON, **paired).p_value[0],
        "Brier score, paired": ol.brier(*given, HORIZON, **paired).p_value[0],
        "log-rank": ol.logrank("Surv(time, status == 1) ~ arm", data).p_value,
        "Peto": ol.logrank("Surv(time, status == 1) ~ arm", data, rho=1).p_value,
    }


def repeat(setting, seed):
    n, competing, truth = setting
    data = cohort(n, seed, competing)
    found = intervals(data, competing)
    return (found.lower <= truth) & (truth <= found.upper), pd.Series(p_values(data)) < 0.05


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    repeats, coverage, size = repeats or 1_000, {}, {}
    for competing in (False, True):
        truth = intervals(cohort(TRUTH_SIZE, 0, competing), competing).estimate
        truth[["calibration slope", "observed / expected"]] = 1.0
        for n in SIZES:
            done = parallel_map(repeat, range(repeats), shared=(n, competing, truth), n_jobs=n_jobs)
            name = f"{n:,}, {'two causes' if competing else 'one cause'}"
            coverage[name], size[name] = (pd.DataFrame(part).mean() for part in zip(*done))
    note = f"{repeats:,} repeats; Monte Carlo error {np.sqrt(0.05 * 0.95 / repeats):.1%}."
    formats = dict.fromkeys(coverage, ".1%")
    titles = {"Coverage of the metrics' 95% intervals": coverage, "Size of 5% tests": size}
    return [
        Table(pd.DataFrame(shares).rename_axis("measure"), title, note, formats)
        for title, shares in titles.items()
    ]
