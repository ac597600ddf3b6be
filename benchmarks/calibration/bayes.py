"""Simulation-based calibration: with the truth drawn from the prior, a posterior is exact only if
the truth's rank in it is uniform. Then 95% intervals also cover 95% of the time."""

import numpy as np
import pandas as pd
from scipy import stats

import outlive as ol
from outlive.families.log_time import AFT_FAMILIES
from outlive.numerics.parallel import Failure, attempt, parallel_map
from outlive.results.table import Table

# Proper priors of a realistic width: draws from vague ones would have no events, or no censoring.
PRIORS = ol.Priors(
    coef_mean={"Intercept": 3.5},
    coef_variance={"Intercept": 0.25, "treated": 0.25, "age": 0.1},
    precision=ol.GammaPrior(8, 4),
    frailty=ol.PCPrior(1, 0.05),
)
MODELS = [
    ("weibull", "gaussian"),
    ("lognormal", "gamma"),
    ("loglogistic", "none"),
]
DESIGNS = {"38 of 2": (38, 2), "380 of 2": (380, 2), "2 of 249": (2, 249), "20 of 249": (20, 249)}


def draw(family, frailty, n_clusters, size, rng):
    """Parameters from the prior, and a cohort from them."""
    truth = {
        name: rng.normal(PRIORS.coef_mean.get(name, 0), np.sqrt(variance))
        for name, variance in PRIORS.coef_variance.items()
    }
    if family != "exponential":
        truth["sigma"] = PRIORS.precision.quantile(rng.random())
    if frailty != "none":
        truth["frailty_sd"] = sd = PRIORS.frailty.quantile(rng.random())
    cluster, n = np.repeat(np.arange(n_clusters), size), n_clusters * size
    treated, age, hazard = rng.integers(2, size=n), rng.normal(size=n), rng.exponential(size=n)
    log_time = truth["Intercept"] + truth["treated"] * treated + truth["age"] * age
    if frailty == "gamma":
        hazard /= np.maximum(rng.gamma(sd**-2, sd**2, n_clusters), 1e-100)[cluster]
    elif frailty == "gaussian":
        log_time += rng.normal(0, sd, n_clusters)[cluster]
    log_time += truth.get("sigma", 1) * AFT_FAMILIES[family].quantile(hazard)
    last_seen = np.log(rng.uniform(6, 100, n))
    outcome = {"time": np.exp(np.minimum(log_time, last_seen)), "event": log_time <= last_seen}
    return truth, pd.DataFrame(outcome | {"treated": treated, "age": age, "cluster": cluster})


def ranks(setting, repeat):
    """The posterior probability below each true value."""
    family, frailty, n_clusters, _ = setting
    rng = np.random.default_rng([repeat, n_clusters, MODELS.index((family, frailty))])
    truth, data = draw(*setting, rng)
    fit = ol.bayes_aft(
        "Surv(time, event) ~ treated + age", data, family, "cluster", frailty, PRIORS
    )
    marginals = fit.marginals | fit.hyperparameter_marginals
    return {name: marginals[name].probability_below(value) for name, value in truth.items()}


def run(repeats: int | None, n_jobs: int) -> list[Table]:
    repeats, rows = repeats or 300, {}
    for model in MODELS:
        for design, shape in DESIGNS.items():
            setting = (*model, *shape)
            found = parallel_map(attempt(ranks), range(repeats), shared=setting, n_jobs=n_jobs)
            done = pd.DataFrame([one for one in found if not isinstance(one, Failure)])
            covered = ((done - 0.5).abs() < 0.475).mean().add_prefix("covers ")
            least = min(stats.kstest(column, "uniform").pvalue for _, column in done.items())
            checks = {"failed": 1 - len(done) / repeats, "p_value": min(least * done.shape[1], 1)}
            rows[(*model, design)] = dict(covered) | checks
    frame = pd.DataFrame(rows).T.rename_axis(["family", "frailty", "clusters"])
    frame = frame[[*frame.filter(like="covers"), "failed", "p_value"]]
    note = (
        f"{repeats:,} repeats, each with its truth drawn from the prior. p tests that the truth's "
        "posterior ranks are uniform (Kolmogorov-Smirnov, Bonferroni over the parameters)."
    )
    formats = dict.fromkeys(frame.columns[:-1], ".1%")
    return [Table(frame, "Bayesian AFT: simulation-based calibration", note, formats)]
