"""A small fit of each kind that can be saved, and what is asked of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pandas as pd

import outlive as ol
from outlive.workflow.prediction import Request, prediction_table

FILES = Path(__file__).with_name("files")
KIDNEY = "Surv(time, status) ~ age + C(sex)"
LIVER = "Surv(futime, status) ~ age + log(bili)"
JOINT = {"marker": "log(bili) ~ day", "subject": "id", "time": "day", "random": "~ 1"}


@cache
def cohort(name):
    if name == "liver":
        return cohort("pbcseq").groupby("id").head(1).reset_index(drop=True)
    if name == "visits":
        return cohort("pbcseq").query("id <= 150")
    return ol.datasets.load(name)


@dataclass(frozen=True)
class Kind:
    data: str
    fit: Callable
    asked: dict = field(default_factory=lambda: {"times": (30, 150)})

    def fitted(self):
        return self.fit(cohort(self.data))

    def patients(self):
        """Five patients, without their outcomes."""
        frame = cohort(self.data).drop(columns=["time", "futime", "status"], errors="ignore")
        if self.data == "visits":
            return frame.query("id <= 5")
        return frame.dropna().iloc[[0, 2, 5, 6, 9]]

    def predict(self, model, patients=None) -> pd.DataFrame:
        new = self.patients() if patients is None else patients
        return prediction_table(model, new, Request(**self.asked))


def frailty(**options):
    return Kind("kidney", lambda data: ol.frailty(KIDNEY, data, cluster="id", **options))


def bayes(**options):
    return Kind("kidney", lambda data: ol.bayes_aft(KIDNEY, data, **options))


def joint(name, event="Surv(futime, status == 2) ~ age", **options):
    def fit(data):
        return getattr(ol, name)(data=data, event=event, **JOINT, **options)

    return Kind("visits", fit, {"landmark": 365, "window": (730,)})


def score(formula, **options):
    def fit(data):
        return ol.build_score(formula, data, [1000, 2000], bootstrap=5, **options)

    return Kind("liver", fit, {})


def pooled(fit, formula="Surv(time, status == 2) ~ age + wt.loss"):
    def pool(data):
        return ol.pool([fit(formula, table) for table in ol.impute(formula, data, m=2)])

    return Kind("lung", pool)


def years(fit):
    return Kind("liver", fit, {"times": (1000, 2000)})


KINDS = {
    "cox": Kind(
        "kidney", lambda data: ol.cox("Surv(time, status) ~ ns(age, 2) + strata(sex)", data)
    ),
    "cox_causes": years(lambda data: ol.cox(LIVER, data, causes=[1, 2])),
    "cox_periods": Kind("kidney", lambda data: ol.cox(KIDNEY, data).by_period([50])),
    "cox_stepwise": Kind("kidney", lambda data: ol.stepwise(f"{KIDNEY} + disease", data)),
    "aft": Kind("kidney", lambda data: ol.aft("Surv(time, status) ~ age + disease", data)),
    "frailty": frailty(),
    "frailty_tpxg": frailty(baseline="tpxg", frailty="inverse_gaussian"),
    "frailty_spline": frailty(baseline="spline", frailty="lognormal"),
    "frailty_piecewise": frailty(baseline="piecewise", frailty="positive_stable"),
    "frailty_semiparametric": frailty(baseline="semiparametric"),
    "bayes": bayes(),
    "bayes_frailty": bayes(family="weibull", cluster="id"),
    "mixed": Kind("visits", lambda data: ol.mixed("log(bili) ~ day", data, subject="id"), {}),
    "joint_shared": joint("joint_shared"),
    "joint_value": joint("joint_shared", association="value"),
    "joint_causes": joint("joint_shared", "Surv(futime, status) ~ age", causes=[1, 2]),
    "joint_latent": joint("joint_latent", classes=2, starts=4),
    "score": score("Surv(futime, status == 2) ~ age + bili + albumin + sex"),
    "score_causes": score("Surv(futime, status) ~ age + bili + albumin", causes=[2, 1]),
    "pooled": pooled(lambda formula, table: ol.cox(formula, table)),
    "pooled_bayes": pooled(lambda formula, table: ol.bayes_aft(formula, table)),
}
