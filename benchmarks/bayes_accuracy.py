"""Our error and R-INLA's against long MCMC runs: `python -m benchmarks.bayes_accuracy`.

It prints the tables of docs/bayes-accuracy.md. The tests hold the same errors to their tolerances.
"""

import json

import numpy as np
import pandas as pd

import outlive as ol
from benchmarks.inputs import SHARED
from benchmarks.markdown import heading, row

CRITERIA = ("dic", "p_dic", "waic", "p_waic", "lpml", "log_evidence")
QUANTILES = {"q025": "lower", "q500": "median", "q975": "upper"}


LABELS = {
    "mean_in_sd": "mean",
    "sd_relative": "sd",
    "quantile_in_sd": "quantile",
    "frailty_mean_in_sd": "frailty mean",
    "frailty_sd_relative": "frailty sd",
    "frailty_quantile_in_sd": "frailty quantile",
    "dic": "DIC",
    "p_dic": "pD",
    "waic": "WAIC",
    "p_waic": "pWAIC",
    "lpml": "LPML",
    "log_evidence": "log evidence",
    "cpo_relative": "CPO",
    "pit_absolute": "PIT",
}


def fit_case(case):
    """A reference case, fitted with its own priors."""
    data = pd.read_csv(SHARED / "data" / case["data"])
    if case["prepare"]:  # Only the lung cases have any.
        data = data.dropna(subset=["inst", "ph.ecog"])
        data = data.assign(event=data["status"] == 2, ecog=data["ph.ecog"])
    stated = case["priors"].get("frailty", {"type": "exponential_sd"})
    priors = ol.Priors(
        coef_variance=1000,
        precision=ol.GammaPrior(1, 0.001),
        frailty=ol.PCPrior(1, 0.01)
        if stated["type"] == "exponential_sd"
        else ol.GammaPrior(stated["shape"], stated["rate"]),
    )
    options = {name: case[name] for name in ("family", "cluster", "frailty")}
    return ol.bayes_aft(case["formula"], data, priors=priors, **options)


def as_reference(fit):
    """A fit's figures, laid out as the reference lays out its own and R-INLA's."""
    names = {ours: theirs for theirs, ours in QUANTILES.items()}
    return {
        "coef": fit.table().rename(columns=names).to_dict("index"),
        **fit.hyperparameters().rename(columns=names).to_dict("index"),
        **{name: getattr(fit, name) for name in CRITERIA},
        "cpo_first10": fit.cpo.to_numpy()[:10],
        "pit_first10": fit.pit.to_numpy()[:10],
    }


def errors(found, expect):
    """The largest error of each kind, under the name of its tolerance."""
    pairs = [("", found["coef"][term], truth) for term, truth in expect["coef"].items()]
    for name, prefix in (
        ("sigma", ""),
        ("frailty_sd", "frailty_"),
        ("frailty_variance", "frailty_"),
    ):
        if expect.get(name) and found.get(name):
            pairs.append((prefix, found[name], expect[name]))
    worst = {name: abs(found[name] - expect[name]) for name in CRITERIA if found.get(name)}
    for prefix, ours, truth in pairs:
        for name, error in {
            "mean_in_sd": abs(ours["mean"] - truth["mean"]) / truth["sd"],
            "sd_relative": abs(ours["sd"] / truth["sd"] - 1),
            "quantile_in_sd": max(abs(ours[q] - truth[q]) for q in QUANTILES) / truth["sd"],
        }.items():
            worst[prefix + name] = max(worst.get(prefix + name, 0), error)
    if "cpo_first10" in found:
        worst["cpo_relative"] = np.abs(found["cpo_first10"] / expect["cpo_first10"] - 1).max()
        worst["pit_absolute"] = np.abs(found["pit_first10"] - expect["pit_first10"]).max()
    return worst


def shares_of_tolerance(found, case):
    """Each error over its tolerance."""
    return {k: v / case["tolerance"][k] for k, v in errors(found, case["expect"]).items()}


def main():
    cases = json.loads((SHARED / "reference" / "bayes.json").read_text())["cases"]
    ours = {case["id"]: as_reference(fit_case(case)) for case in cases}
    theirs = {case["id"]: case["peer"] for case in cases if case.get("peer")}
    both = [case for case in cases if case["id"] in theirs]

    def frame(results, some, measure):
        return pd.DataFrame({case["id"]: measure(results[case["id"]], case) for case in some}).T

    def absolute(found, case):
        return errors(found, case["expect"])

    tolerances = pd.DataFrame([case["tolerance"] for case in cases])
    mine, peer = frame(ours, cases, absolute), frame(theirs, both, absolute)
    heading(
        "Largest error in", "Tolerance", f"outlive, {len(mine)} cases", f"R-INLA, {len(peer)} cases"
    )
    for name, label in LABELS.items():
        allowed = " or ".join(f"{value:g}" for value in sorted(set(tolerances[name].dropna())))
        row(
            label,
            allowed,
            *(f"{one[name].max():.3f}" if name in one else "" for one in (mine, peer)),
        )

    def worst(shares):
        kinds = (shares.drop(list(CRITERIA), errors="ignore"), shares[list(CRITERIA)])
        return [f"{kind.max():.2f}" for kind in kinds]

    mine, peer = frame(ours, cases, shares_of_tolerance), frame(theirs, both, shares_of_tolerance)
    heading(
        "Case", "outlive, estimates", "outlive, criteria", "R-INLA, estimates", "R-INLA, criteria"
    )
    for name, shares in mine.iterrows():
        row(f"`{name}`", *worst(shares), *(worst(peer.loc[name]) if name in theirs else ["", ""]))


if __name__ == "__main__":
    main()
