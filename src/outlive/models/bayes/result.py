"""A Bayesian AFT fit: its marginals, criteria, predictions and draws."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.families.registry import choose
from outlive.models.bayes import wording
from outlive.models.bayes.checks import RowChecks
from outlive.models.bayes.cubature import Integral
from outlive.models.bayes.draws import Draws, draw
from outlive.models.bayes.marginal import Marginal, at_probabilities, tails
from outlive.models.bayes.predictive import Predictive
from outlive.models.bayes.priors import Priors
from outlive.models.bayes.summarise import cluster_marginals
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.results.curves import Curves, by_time, check_times
from outlive.results.fit import Fit, from_rows
from outlive.results.table import Block
from outlive.savable import identifying, row_level, savable

_CRITERIA = ("lpml", "waic", "p_waic", "dic", "p_dic", "mean_deviance", "log_evidence")


@savable
class BayesFit(Fit):
    """The posterior of log T = x b + u + sigma e. `coef` and `se` are posterior means and sds.

    Attributes:
        marginals: Each coefficient's posterior.
        hyperparameter_marginals: Those of sigma, frailty_sd, frailty_variance and kendall_tau, as
            far as the model has them.
        kld: How far each coefficient's marginal is from its Gaussian approximation.
        lpml: The sum of the log CPOs. Higher is better, and lower for `dic` and `waic`.
        n_unreliable: The rows that `row_checks` flags.
        integration_error: About how far a posterior mean may be off, in posterior sds.
        pareto_k: The tail shape of the integration's weights; above 0.7, tails are uncertain.
        horizon: About the longest follow-up, where plotted curves end.
    """

    ratio: ClassVar[str | None] = "time_ratio"

    family: str
    frailty: str
    cluster: str | None
    n_clusters: int
    priors: Priors
    marginals: dict[str, Marginal]
    hyperparameter_marginals: dict[str, Marginal]
    kld: pd.Series
    lpml: float
    waic: float
    p_waic: float
    dic: float
    p_dic: float
    mean_deviance: float
    log_evidence: float
    n_unreliable: int
    integration_error: float
    pareto_k: float
    horizon: float
    average_x: FloatArray
    predictive: Predictive
    clusters: pd.Index | None = identifying()
    saved_frailties: pd.DataFrame | None = identifying()
    checks: RowChecks | None = row_level()
    integrals: tuple[Integral, ...] | None = row_level()

    @property
    def title(self) -> str:
        family, frailty = wording.FAMILY_LABELS[self.family], wording.FRAILTY_LABELS[self.frailty]
        return f"Bayesian {family} AFT, {frailty}"

    @property
    def has_frailty(self) -> bool:
        """Whether clusters share a gamma frailty or a Gaussian effect."""
        return self.frailty != "none"

    @property
    def grouping(self) -> str | None:
        return self.cluster if self.has_frailty else None

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient's posterior mean, sd, median and credible limits, on log time."""
        return _summaries(self.marginals, level, "term")

    def hyperparameters(self, level: float = 0.95) -> pd.DataFrame:
        """The same columns as `table`, for sigma and the frailty's spread."""
        return _summaries(self.hyperparameter_marginals, level, "parameter")

    def time_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Columns mean, sd, time_ratio (the acceleration factor), its limits, p_below_1 and kld."""
        table = self.table(level)
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["median", "lower", "upper"]])
        ratios["p_below_1"] = [one.probability_below(0) for one in self.marginals.values()]
        ratios.iloc[0] = np.nan  # The intercept is no ratio.
        ratios = ratios.rename(columns={"median": "time_ratio"})
        return table[["mean", "sd"]].join(ratios).assign(kld=self.kld)

    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        table = self.table(level)
        if self.has_frailty:
            table.loc["frailty_parameter"] = self.hyperparameters(level).loc["frailty_variance"]
        table = table.rename(columns={"mean": "estimate", "sd": "se"})
        return table.drop(columns="median").assign(p_value=np.nan)

    @property
    def sigma(self) -> float:
        """The posterior mean of the scale of log time; 1 in the exponential family."""
        return self._mean_of("sigma", 1.0)

    @property
    def frailty_parameter(self) -> float:
        """The posterior mean of the variance of the gamma frailty, or of the Gaussian effect."""
        return self._mean_of("frailty_variance", 0.0)

    def frailty_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The credible interval of `frailty_parameter`."""
        probabilities = tails(level)
        if not self.has_frailty:
            return 0.0, 0.0
        lower, _, upper = self.hyperparameter_marginals["frailty_variance"].quantile(probabilities)
        return float(lower), float(upper)

    @property
    def kendall_tau(self) -> float:
        """The posterior mean of the rank correlation of two like patients' times in a cluster."""
        return self._mean_of("kendall_tau", 0.0)

    @property
    def frailties(self) -> pd.Series:
        """Posterior means by cluster: of the hazard's multiplier, or of the effect on log time."""
        return self.frailty_table()["frailty"]

    def frailty_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each cluster's frailty (its posterior mean), sd, lower, median, upper and skewness."""
        probabilities = tails(level)
        if not self.has_frailty:
            raise DataError("This model has no frailty: fit it with cluster=.")
        if self.saved_frailties is not None and level == 0.95:
            return self.saved_frailties.copy()
        if self.clusters is None:
            raise DataError(
                "This model was saved without its clusters. Save it with include_ids=True to keep "
                "their frailties."
            )
        figures, curves = self._cluster_marginals
        limits = at_probabilities(curves, probabilities)
        limits = np.exp(limits) if self.frailty == "gamma" else limits
        columns = ["frailty", "sd", "lower", "median", "upper", "skewness"]
        values = np.column_stack([figures[:, :2], limits, figures[:, 2]])
        return pd.DataFrame(values, self.clusters, columns)

    def row_checks(self) -> pd.DataFrame:
        """By row, given all other rows: cpo, log_cpo, pit, cox_snell and whether unreliable."""
        return from_rows(self.checks, "CPO, PIT or residuals").table()

    @property
    def cpo(self) -> pd.Series:
        """Each row's likelihood given all others: a density, or a survival chance if censored."""
        return self.row_checks()["cpo"]

    @property
    def pit(self) -> pd.Series:
        """The chance, given all other rows, of an event by each row's time."""
        return self.row_checks()["pit"]

    def residuals(self, kind: str = "cox_snell") -> pd.Series:
        """Bayesian Cox-Snell residuals: minus each row's log survival, given all other rows."""
        return self.row_checks()[choose("kind", kind, ["cox_snell"])]

    @property
    def event_flags(self) -> BoolArray:
        """Which rows ended in an event."""
        return from_rows(self.checks, "residuals").event

    def randomised_pit(self, seed: int = 0) -> pd.Series:
        """`pit`, made uniform under the model by drawing a censored row's from above its own."""
        checks = from_rows(self.checks, "PIT")
        return pd.Series(checks.randomised_pit(seed), checks.index, name="pit")

    def predict_survival(self, new: DataSource, times: ArrayLike) -> pd.DataFrame:
        """The posterior mean survival in a new cluster: a row per patient, a column per time."""
        frame, at = as_frame(new), check_times(times)
        mean = self.predictive.survival(self.design.encode(frame), at)[0]
        return by_time(mean, frame.index, at, self._label("Survival"))

    def survival_curves(self, new: DataSource, times: ArrayLike, *, level: float = 0.95) -> Curves:
        """`predict_survival` with pointwise credible bands."""
        frame, at = as_frame(new), check_times(times)
        x, label = self.design.encode(frame), self._label("Survival")
        mean, lower, upper = self.predictive.survival(x, at, tails(level)[::2])
        return Curves.from_arrays((mean, lower, upper), frame.index, at, label, level)

    def predict_median(self, new: DataSource, *, level: float = 0.95) -> pd.DataFrame:
        """Each patient's median survival time: its posterior median (estimate), lower and upper."""
        frame = as_frame(new)
        lower, middle, upper = self.predictive.median(self.design.encode(frame), tails(level))
        table = pd.DataFrame({"estimate": middle, "lower": lower, "upper": upper}, frame.index)
        table.attrs["label"] = self._label("Median survival time")
        return table

    def draws(self, n: int = 1000, seed: int = 0) -> Draws:
        """Joint posterior draws of parameters and frailties, with their Pareto k."""
        integrals = from_rows(self.integrals, "posterior draws")
        clusters = pd.Index([]) if self.clusters is None else self.clusters
        return draw(integrals, list(self.marginals), clusters, n, seed)

    def to_arviz(self, n: int = 1000, seed: int = 0) -> Any:
        """`draws` as an ArviZ `InferenceData`. It needs the extra `outlive[arviz]`."""
        return self.draws(n, seed).to_arviz()

    def draw_times(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        clusters = pd.factorize(data[self.cluster])[0] if self.has_frailty else np.zeros(0, np.intp)
        return self.predictive.draw_times(self.design.encode(data), clusters, rng)

    def mixed_with(self, others: Sequence[Self]) -> Self:
        """The equal mixture of posteriors, for fits to imputed tables. Criteria are averaged."""
        fits = [self, *others]
        if any(repr(one.priors) != repr(self.priors) or one.title != self.title for one in others):
            raise DataError("Fits can be pooled only if they have the same model and priors.")
        marginals = _mixtures([one.marginals for one in fits])
        coef = pd.Series([one.mean for one in marginals.values()], self.coef.index, name="coef")
        gaps = np.array([one.coef - coef for one in fits])
        covariance = sum((one.covariance for one in others), self.covariance + gaps.T @ gaps)
        checks = [one.checks for one in fits if one.checks is not None]
        mixed = checks[0].mixed_with(checks[1:]) if len(checks) == len(fits) else None
        averages: dict[str, Any] = {
            name: sum(getattr(one, name) for one in fits) / len(fits)
            for name in (*_CRITERIA, "kld")
        }
        return replace(
            self,
            coef=coef,
            covariance=covariance / len(fits),
            marginals=marginals,
            hyperparameter_marginals=_mixtures([one.hyperparameter_marginals for one in fits]),
            n_unreliable=self.n_unreliable if mixed is None else int(mixed.unreliable.sum()),
            integration_error=max(one.integration_error for one in fits),
            pareto_k=max(one.pareto_k for one in fits),
            predictive=self.predictive.mixed_with([one.predictive for one in others]),
            clusters=None if mixed is None else self.clusters,
            saved_frailties=None,
            checks=mixed,
            integrals=None if mixed is None else sum((one.integrals or () for one in fits), ()),
            **averages,
        )

    def for_saving(self) -> Self:
        known = self.has_frailty and self.integrals is not None
        return replace(self, saved_frailties=self.frailty_table()) if known else self

    @property
    def comparable_as(self) -> str:
        return "posterior"

    @property
    def rank_key(self) -> float:
        return -self.lpml

    def criteria(self, best: Self) -> dict[str, Any]:
        errors = (np.nan, np.nan)
        if self.checks is not None and best.checks is not None:
            errors = self.checks.difference_errors(best.checks)
        return {
            "lpml": self.lpml,
            "delta_lpml": self.lpml - best.lpml,
            "delta_lpml_se": errors[0],
            "waic": self.waic,
            "delta_waic": self.waic - best.waic,
            "delta_waic_se": errors[1],
            "p_waic": self.p_waic,
            "dic": self.dic,
            "p_dic": self.p_dic,
            "log_evidence": self.log_evidence,
        }

    def headline(self) -> dict[str, Any]:
        names = ("family", "frailty", "n_clusters", "sigma", "frailty_parameter", "kendall_tau")
        accuracy = ("n_unreliable", "integration_error", "pareto_k")
        return super().headline() | {n: getattr(self, n) for n in (*names, *_CRITERIA, *accuracy)}

    def describe_data(self) -> str:
        """The rows and clusters in a sentence."""
        clusters = f" {self.n_clusters:,} clusters by {self.cluster}." if self.has_frailty else ""
        return self.sample.describe() + clusters

    def summary(self) -> list[Block]:
        sentences = "\n".join(wording.effect_sentences(self).values())
        return [
            f"{self.formula}\n{self.describe_data()}",
            *self.cautions,
            wording.effects_table(self),
            *([wording.hyperparameter_table(self)] if self.hyperparameter_marginals else []),
            *([sentences] if sentences else []),
            f"{wording.criteria_sentence(self)}\n{wording.priors_sentence(self)}",
        ]

    @cached_property
    def _cluster_marginals(self) -> tuple[FloatArray, FloatArray]:
        return cluster_marginals(from_rows(self.integrals, "frailties at another level than 0.95"))

    def _mean_of(self, name: str, otherwise: float) -> float:
        marginal = self.hyperparameter_marginals.get(name)
        return otherwise if marginal is None else marginal.mean

    def _label(self, quantity: str) -> str:
        return f"{quantity}, marginal (new cluster)" if self.has_frailty else quantity


def _summaries(marginals: Mapping[str, Marginal], level: float, name: str) -> pd.DataFrame:
    rows = [(one.mean, one.sd, *one.quantile(tails(level))) for one in marginals.values()]
    columns = ["mean", "sd", "lower", "median", "upper"]
    return pd.DataFrame(rows, pd.Index(list(marginals), name=name), columns, dtype=float)


def _mixtures(sets: list[dict[str, Marginal]]) -> dict[str, Marginal]:
    return {name: Marginal.mixture([one[name] for one in sets]) for name in sets[0]}
