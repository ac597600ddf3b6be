"""How well a fit predicts each of its own rows, and the criteria that sum that up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from outlive.models.bayes.criteria import Pointwise
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.inference import check_count

UNRELIABLE_ERROR = 0.1
"""A CPO is flagged if random nodes would leave it this relative error."""


@dataclass(frozen=True)
class RowChecks:
    """The rows' outcomes, and what the posterior says of each."""

    index: pd.Index
    time: FloatArray
    event: BoolArray
    values: Pointwise

    def mixed_with(self, others: Sequence[Self]) -> Self:
        """The averages over fits to imputed tables."""
        averages = np.mean([one.values for one in (self, *others)], axis=0)
        return replace(self, values=Pointwise(*averages))

    def criteria(self) -> dict[str, float]:
        """DIC, WAIC and LPML with their parts, named as on the fit."""
        values = self.values
        mean_deviance = -2 * _total(values.mean_loglik)
        p_dic, p_waic = mean_deviance + 2 * _total(values.plug_in_loglik), _total(values.variance)
        return {
            "mean_deviance": mean_deviance,
            "p_dic": p_dic,
            "dic": mean_deviance + p_dic,
            "p_waic": p_waic,
            "waic": -2 * (_total(values.log_mean_likelihood) - p_waic),
            "lpml": _total(values.log_cpo),
        }

    @property
    def unreliable(self) -> BoolArray:
        """Rows so influential that few nodes describe the posterior without them."""
        return ~(self.values.cpo_error < UNRELIABLE_ERROR)

    def table(self) -> pd.DataFrame:
        """Columns time, event, cpo, log_cpo, pit, cox_snell and unreliable."""
        log_cpo, pit = self.values.log_cpo, self.values.pit
        cox_snell = np.where(self.event, -np.log(np.maximum(1 - pit, 1e-15)), np.abs(log_cpo))
        outcome = {"time": self.time, "event": self.event}
        checks = {"cpo": np.exp(log_cpo), "log_cpo": log_cpo, "pit": pit, "cox_snell": cox_snell}
        return pd.DataFrame(outcome | checks | {"unreliable": self.unreliable}, self.index)

    def randomised_pit(self, seed: int) -> FloatArray:
        """Uniform under the model: a censored row's value is drawn from above its PIT."""
        pit = self.values.pit
        uniform, rng = np.empty(len(pit)), np.random.default_rng(check_count(seed, "seed", 0))
        uniform[np.lexsort((pit, self.event))] = rng.random(len(pit))
        return np.where(self.event, pit, pit + (1 - pit) * uniform)

    def difference_errors(self, other: Self) -> tuple[float, float]:
        """Standard errors of the differences in LPML and WAIC; NaN if rows cannot be paired."""
        pairs = np.arange(len(self.time))
        if self.index.is_unique and other.index.is_unique and not self.index.equals(other.index):
            by_label = other.index.get_indexer(self.index)
            pairs = by_label if (by_label >= 0).all() else pairs
        if not np.array_equal(self.time, other.time[pairs]):
            return np.nan, np.nan
        gaps = self._scores() - other._scores()[:, pairs]
        lpml, waic = np.sqrt(len(pairs) * gaps.var(axis=1, ddof=1))
        return float(lpml), float(waic)

    def _scores(self) -> FloatArray:
        values = self.values
        return np.array([values.log_cpo, -2 * (values.log_mean_likelihood - values.variance)])


def _total(values: FloatArray) -> float:
    """A sum that does not depend on the order of the rows."""
    return float(np.sort(values).sum())
