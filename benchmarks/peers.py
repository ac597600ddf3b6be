"""The peers' seconds: measured now where a peer is installed, and otherwise scaled."""

import csv
import shutil
import statistics
import subprocess
from pathlib import Path

from benchmarks.inputs import SHARED

# One run on a 2-core AMD EPYC, one thread: the peer that each goal is set against.
RECORDED = {
    "kidney_weibull_gamma": ("surpyval", 0.093),
    "asthma_gap_weibull_gamma": ("surpyval", 0.079),
    "asthma_gap_weibull_positive_stable": ("surpyval", 0.54),
    "insem_weibull_gamma": ("surpyval", 0.086),
    "cgd_semiparametric_gamma": ("frailtyEM", 0.14),
    "rats_semiparametric_positive_stable": ("frailtyEM", 0.18),
    "cox_1k": ("survival (Rust)", 0.006),
    "cox_1m": ("lifelines", 5.7),
    "concordance_1m": ("survival::concordance", 1.8),
    "auc_2k": ("riskRegression::Score", 0.050),
    "auc_100k": ("riskRegression::Score", 1.7),
    "stepwise_1024": ("MASS::stepAIC", 9.6),
    "kidney_lognormal_gaussian": ("R-INLA", 1.3),
    "kidney_weibull_gaussian": ("R-INLA", 0.50),
    "hf_synthetic_lognormal_gaussian": ("R-INLA", 0.88),
    "hf_synthetic_weibull_gaussian": ("R-INLA", 0.97),
    "asthma_lognormal_gaussian": ("R-INLA", 1.8),
    "asthma_weibull_gaussian": ("R-INLA", 2.6),
    "culling_lognormal_gaussian": ("R-INLA", 17),
    "culling_weibull_gaussian": ("R-INLA", 18),
    "srem_random_effects": ("frailtypack", 50),
    "srem_value": ("surpyval", 4.7),
    "jlcm_g3_grid10": ("lcmm", 73),
    "predict_jlcm": ("lcmm", 1.7),
    "predict_srem": ("JM", 45),
}
# The score builder has no peer: its goal is set against R's single stepwise pass.
STAND_INS = {"score_1024": "stepwise_1024"}
# These do less than the workload asks: no standard errors, or no formula.
PARTIAL = ("no SE", "coxph.fit")


def fastest(names, python):
    """For each workload, the fastest peer and its seconds. Without `python`, no peer is run."""
    wanted = {name: STAND_INS.get(name, name) for name in names}
    measured = _run_peers(set(wanted.values()), python) if python else {}
    ratios = [
        measured[name][peer] / seconds
        for name, (peer, seconds) in RECORDED.items()
        if peer in measured.get(name, {})
    ]
    scale = statistics.median(ratios) if ratios else 1.0

    def best(name):
        peer, seconds = RECORDED[name]
        times = dict(measured.get(name, {}))
        if peer not in times:
            times[f"{peer} (recorded × {scale:.2f})"] = seconds * scale
        return min(times.items(), key=lambda item: item[1])

    return {name: best(source) for name, source in wanted.items()}


def _run_peers(names, python):
    scripts = SHARED / "peers"
    subprocess.run([python, scripts / "classical.py", "data"], check=True)
    runners = [[python, scripts / "python_models.py"], [python, scripts / "classical.py"]]
    if shutil.which("Rscript"):
        runners += [["Rscript", scripts / "classical.R"]]
        runners += [["Rscript", Path(__file__).with_name("auc_peer.R")]]
    measured = {}
    for name in sorted(names):
        for runner in runners:
            # A script that does not know the workload, or lacks its package, prints no row.
            output = subprocess.run([*runner, name], capture_output=True, text=True).stdout
            for cells in csv.reader(output.splitlines()):
                if cells[:1] == [name] and not any(word in cells[1] for word in PARTIAL):
                    measured.setdefault(name, {})[cells[1]] = float(cells[2])
    return measured
