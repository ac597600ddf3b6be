"""What every frailty fit reports about its frailty, whatever its baseline."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from outlive.data.columns import as_label, find_column, quoted, refuse, to_groups
from outlive.errors import DataError
from outlive.families.law import FrailtyLaw
from outlive.models.frailty.evidence import ClusterEvidence, Tilt, marginal_tilt
from outlive.models.frailty.residuals import FittedRows
from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.inference import chi2_p_value, normal_quantile
from outlive.numerics.profile import profile_limit
from outlive.results.fit import LikelihoodFit, from_rows
from outlive.results.table import Block, Table
from outlive.savable import identifying, row_level, savable


class FrailtyTest(NamedTuple):
    """The likelihood-ratio test of no frailty."""

    statistic: float
    p_value: float


@savable
class FrailtyFit(LikelihoodFit):
    """A shared frailty model. Its hazard ratios compare patients within one cluster.

    `frailty_parameter` is v, which is 0 with no frailty. On that boundary it has no standard error.
    """

    law: FrailtyLaw
    cluster: str | None
    n_clusters: int
    frailty_parameter: float
    frailty_parameter_se: float
    loglik_no_frailty: float
    saved_interval: tuple[float, float] | None = None
    evidence: ClusterEvidence | None = identifying()
    profile: Callable[[float], float] | None = row_level()
    fitted_rows: FittedRows | None = row_level()

    @property
    @abstractmethod
    def baseline_label(self) -> str:
        """The baseline's name as it stands in a sentence."""

    def exposure(self, x: FloatArray, strata: IntArray, time: FloatArray) -> FloatArray:
        """Each row's cumulative hazard to its own time, at Z = 1. `x` is not centred."""
        raise NotImplementedError

    @property
    def event_flags(self) -> BoolArray:
        """Which of the residuals' rows ended in an event."""
        return from_rows(self.fitted_rows, "residuals").rows.event

    def baseline_blocks(self) -> list[Block]:
        """What the summary says of the baseline."""
        return []

    @property
    def title(self) -> str:
        frailty = self.law.label if self.has_frailty else "no"
        return (
            f"{self.baseline_label[0].upper()}{self.baseline_label[1:]} baseline, {frailty} frailty"
        )

    @property
    def grouping(self) -> str | None:
        return self.cluster if self.has_frailty else None

    @property
    def frailty(self) -> str:
        """The law's name, as `ol.frailty` takes it."""
        return self.law.name

    @property
    def has_frailty(self) -> bool:
        """Whether the model has a frailty parameter, even one estimated as 0."""
        return self.frailty != "none"

    @property
    def frailty_at_boundary(self) -> bool:
        """Whether the likelihood is highest with no frailty at all."""
        return self.has_frailty and self.frailty_parameter == 0

    @property
    def kendall_tau(self) -> float:
        """The rank correlation of two event times in one cluster."""
        return float(self.law.kendall_tau(self.frailty_parameter))

    @property
    def frailty_test(self) -> FrailtyTest:
        """The test of v = 0. As that is a boundary, the chi-square's tail is halved."""
        statistic = max(2 * (self.loglik - self.loglik_no_frailty), 0.0)
        positive = self.frailty_parameter > 0
        return FrailtyTest(statistic, chi2_p_value(statistic, 1) / 2 if positive else 1.0)

    def frailty_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The profile likelihood interval of v. A saved model keeps the one at 95%."""
        return self._usual_interval if level == 0.95 else self._profile_interval(level)

    @cached_property
    def _usual_interval(self) -> tuple[float, float]:
        return self.saved_interval or self._profile_interval(0.95)

    def _profile_interval(self, level: float) -> tuple[float, float]:
        z, v = normal_quantile(level), self.frailty_parameter
        if not self.has_frailty:
            return 0.0, 0.0
        profile = from_rows(self.profile, "a profile interval at another level than 0.95")

        def limit(guess: float, bound: float) -> float:
            return profile_limit(lambda at: self.loglik - profile(at), v, guess, bound, z)

        margin = (
            z * self.frailty_parameter_se if v > 0 else self.law.start / np.sqrt(self.n_clusters)
        )
        lower = limit(max(v - margin, v / 4), 0.0) if self.frailty_test.statistic > z**2 else 0.0
        upper = limit(min(v + margin, (v + self.law.upper) / 2), self.law.upper)
        return lower, upper if upper < self.law.upper else np.inf if self.law.has_mean else 1.0

    def for_saving(self) -> Self:
        return replace(self, saved_interval=self.frailty_interval())

    @property
    def frailties(self) -> pd.Series:
        """E[Z | data] by cluster."""
        evidence = self._known_clusters()
        return pd.Series(
            evidence.means(self.law, self.frailty_parameter), evidence.labels, name="frailty"
        )

    def frailty_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each cluster's frailty and the limits of its posterior, at the fitted parameters."""
        normal_quantile(level)
        tails = np.array([1 - level, 1 + level]) / 2
        lower, upper = self._known_clusters().quantiles(self.law, self.frailty_parameter, tails).T
        return self.frailties.to_frame().assign(lower=lower, upper=upper)

    def residuals(self, kind: str = "martingale") -> pd.Series:
        """By row: "martingale" or "deviance", at the predicted frailty, or "cox_snell".

        Cox-Snell residuals average over the frailty, so that under the model they are censored
        unit exponentials.
        """
        rows = from_rows(self.fitted_rows, "residuals")
        return rows.residuals(kind, self.law, self.frailty_parameter, self.frailties.to_numpy())

    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        table = super().estimates(level)
        if self.has_frailty:
            estimate = self.frailty_parameter, self.frailty_parameter_se
            row = *estimate, *self.frailty_interval(level), self.frailty_test.p_value
            table.loc["frailty_parameter"] = row
        return table

    def headline(self) -> dict[str, Any]:
        return super().headline() | {
            "frailty": self.frailty,
            "n_clusters": self.n_clusters,
            "frailty_parameter": self.frailty_parameter,
            "frailty_interval": self.frailty_interval(),
            "frailty_p_value": self.frailty_test.p_value,
            "kendall_tau": self.kendall_tau,
        }

    def criteria(self, best: Self) -> dict[str, Any]:
        frailty = {"frailty_parameter": self.frailty_parameter, "kendall_tau": self.kendall_tau}
        return super().criteria(best) | frailty

    def describe_data(self) -> str:
        """The rows and clusters in a sentence or two."""
        clusters = f" {self.n_clusters:,} clusters by {self.cluster}." if self.has_frailty else ""
        return self.sample.describe() + clusters

    def summary(self) -> list[Block]:
        title, note = "Hazard ratios", ""
        if self.has_frailty:
            title = "Within-cluster hazard ratios"
            note = "Each ratio compares two patients who have the same frailty."
        return [
            f"{self.formula}\n{self.describe_data()}",
            *self.cautions,
            *([self.coefficient_table(title, note)] if len(self.coef) else []),
            *([self._frailty_block()] if self.has_frailty else []),
            *self.baseline_blocks(),
            self.describe_likelihood(),
        ]

    def _frailty_block(self) -> Table:
        values = [self.frailty_parameter, *self.frailty_interval()]
        taus = [self.law.kendall_tau(v) if np.isfinite(v) else np.nan for v in values]
        names = pd.Index([self.law.parameter, "Kendall's tau"], name="parameter")
        statistic, p_value = self.frailty_test
        shown = "< 0.001" if p_value < 0.001 else f"= {p_value:.3f}"
        note = (
            "Profile likelihood interval. Test of no frailty, corrected for the boundary: "
            f"likelihood ratio {statistic:.2f}, p {shown}."
        )
        frame = pd.DataFrame([values, taus], names, ["estimate", "lower", "upper"])
        return Table(frame, "Frailty", note, headings={"lower": "95% lower", "upper": "95% upper"})

    def prediction_label(self, quantity: str, conditional: bool) -> str:
        """What a prediction is, in words."""
        if not self.has_frailty:
            return quantity
        if conditional:
            return f"{quantity}, conditional on a known cluster"
        return f"{quantity}, marginal (new cluster)"

    def cluster_codes(self, new: pd.DataFrame) -> IntArray:
        """The known cluster of each new row."""
        labels = self._known_clusters().labels
        groups = to_groups(find_column(new, str(self.cluster)))
        # By their text, as one file may hold as numbers the ids that another holds as words.
        known = labels.map(as_label).get_indexer(groups.names())
        codes = np.append(known, -1)[groups.codes]
        refuse(
            new.index,
            codes < 0,
            f"'{self.cluster}' is missing or unknown ({quoted(groups.labels[known < 0])})",
            "Predict for those rows with conditional=False.",
        )
        return codes

    def tilt(self, hazard: FloatArray, clusters: IntArray | None, n_others: int) -> Tilt:
        """Survival to these cumulative hazards at Z = 1, in known `clusters` or else new ones."""
        if clusters is None:
            return marginal_tilt(self.law, self.frailty_parameter, hazard, n_others)
        return self._known_clusters().tilt(self.law, self.frailty_parameter, clusters, hazard)

    def draw_frailties(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        """A new frailty for each cluster of `data`, by row."""
        if self.frailty_parameter == 0:
            return np.ones(len(data))
        codes, labels = pd.factorize(data[self.cluster])
        return self.law.sample(self.frailty_parameter, len(labels), rng)[codes]

    def _known_clusters(self) -> ClusterEvidence:
        if self.evidence is None:
            raise DataError(
                "This model was saved without its clusters. Save it with include_ids=True to keep "
                "their frailties."
            )
        return self.evidence
