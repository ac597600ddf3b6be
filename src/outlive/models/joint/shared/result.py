"""A fitted shared random effect model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from outlive.data.visits import History, Visits
from outlive.families.baseline import Baseline
from outlive.models.joint.base import JointFit
from outlive.models.joint.marker_fit import estimates_block
from outlive.models.joint.naming import cause_tags
from outlive.models.joint.shared import predict
from outlive.models.joint.shared.draw import draw
from outlive.models.joint.shared.hazard import SharedModel
from outlive.models.joint.shared.likelihood import CHUNK
from outlive.models.joint.shared.search import solve
from outlive.models.joint.simulate import Drawn
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import delta_se
from outlive.results.fit import from_rows, wald_table
from outlive.results.table import Block
from outlive.savable import savable

LINKS = {
    "random_effects": "the subject's random effects",
    "value": "the marker's current value",
    "value+slope": "the marker's current value and slope",
}


@savable
class SharedFit(JointFit):
    """A shared random effect joint model.

    `baseline` is as it was asked for, and `model` holds it as set to the data.
    `quadrature_error` is how far the log-likelihood moved when the quadrature was last refined.
    """

    _BLOCK: ClassVar[int] = CHUNK

    model: SharedModel
    baseline: Baseline
    quadrature_error: float

    @property
    def title(self) -> str:
        link = self.association.replace("_", " ")
        return f"Shared random effect joint model ({link}, {self.baseline.label})"

    @property
    def association(self) -> str:
        """What the hazard follows: random_effects, value or value+slope."""
        return self.model.association

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each subject's mean random effects, given their readings and outcome."""
        ids = from_rows(self.visits, "random effects").ids
        return pd.DataFrame(self._given_outcomes[0], ids, list(self.layout.z_names), copy=True)

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The event's covariates and the association. `lower` and `upper` bound the ratio."""
        rows = np.r_[tuple(part for block in self.model.blocks for part in block[1:])]
        return wald_table(self.coef.iloc[rows], self.se.iloc[rows], "hazard_ratio", level)

    def loglik_without(self, columns: Sequence[str]) -> float:
        visits = from_rows(self.visits, "a likelihood-ratio test")
        fixed = self._held(
            columns, [*self.coef.index[self.model.beta], *self.hazard_ratios().index]
        )
        # Far from the estimate, the start that the information suggests can be a wild one.
        start = np.where(fixed, 0, self.parameters)
        return solve(self.model, visits, [start], fixed).optimum.value

    def refit(self, visits: Visits, seed: int = 0) -> "SharedFit":
        from outlive.models.joint.shared.fit import fit_shared

        return fit_shared(visits, self.association, self.baseline)

    def term_columns(self) -> dict[tuple[str, str], list[str]]:
        """Each formula's terms, and each cause's association."""
        terms = super().term_columns()
        for tag, block in zip(cause_tags(self.causes), self.model.blocks):
            terms[f"event{tag}", "association"] = list(self.coef.index[block.association])
        return terms

    def headline(self) -> dict[str, Any]:
        figures = {"association": self.association, "baseline": self.model.baselines[0].name}
        return super().headline() | figures | {"quadrature_error": self.quadrature_error}

    def summary(self) -> list[Block]:
        table, model = self.table(), self.model
        baselines = np.r_[tuple(block.baseline for block in model.blocks)]
        hazards = "Cause-specific hazards" if len(self.causes) > 1 else "Hazard"
        return [
            self.formula,
            self.layout.describe(self.sample, self.n_readings),
            *self.cautions,
            estimates_block(table.iloc[model.beta], f"Marker: {self.layout.marker_name}"),
            estimates_block(
                self.hazard_ratios(),
                hazards,
                f"The log hazard follows {LINKS[self.association]}. Limits are for the ratio.",
            ),
            estimates_block(table.iloc[model.variance], "Variance components"),
            estimates_block(table.iloc[baselines], "Baseline hazard", self._describe_baseline()),
            self.describe_likelihood(),
        ]

    def _describe_baseline(self) -> str:
        label, knots = self.model.baselines[0].label, self.model.knots
        where = f", with knots at {', '.join(f'{t:.4g}' for t in knots)}" if len(knots) else ""
        return f"The baseline is {label}{where}."

    @property
    def _variance(self) -> FloatArray:
        return self.parameters[self.model.variance]

    @cached_property
    def _given_outcomes(self) -> tuple[FloatArray, FloatArray]:
        return predict.given_outcomes(
            self.model, self.parameters, from_rows(self.visits, "residuals")
        )

    def _incidence(
        self, history: History, landmark: float, times: FloatArray, causes: slice, with_se: bool
    ) -> FloatArray:
        risk = predict.incidence(
            self.model, self.parameters, history, landmark, times, causes, with_se
        )
        return np.array([risk[..., 0], *([self._se(risk)] if with_se else [])])

    def _trajectory(
        self, history: History, landmark: float, times: FloatArray, with_se: bool
    ) -> FloatArray:
        level, variance = predict.trajectory(
            self.model, self.parameters, history, landmark, times, with_se
        )
        return np.array(
            [level[..., 0], np.sqrt(variance + (self._se(level) ** 2 if with_se else 0))]
        )

    def _contributions(self, visits: Visits, with_scores: bool) -> FloatArray:
        return predict.contributions(self.model, self.parameters, visits, with_scores)

    def _se(self, with_gradient: FloatArray) -> FloatArray:
        return delta_se(np.moveaxis(with_gradient[..., 1:], 2, 0), self.parameter_covariance)

    def _draw(self, history: History, entry: FloatArray | None, rng: np.random.Generator) -> Drawn:
        return draw(self.model, self.parameters, history, entry, self.last_time, rng)

    def _fitted(self, visits: Visits) -> tuple[FloatArray, FloatArray]:
        return visits.levels(self.parameters[self.model.beta], self._given_outcomes[0])

    def _expected_events(self) -> FloatArray:
        return self._given_outcomes[1]
