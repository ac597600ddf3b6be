"""A model whose parameters are stated, not fitted: the truth in a simulation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from outlive.data.columns import quoted
from outlive.errors import DataError
from outlive.families.baseline import Baseline
from outlive.families.registry import choose, get_baseline, get_law
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import check_count


@dataclass(frozen=True, kw_only=True)
class StatedModel:
    """A baseline with its `parameters`, a frailty law, and a coefficient for each numeric column.

    Coefficients and frailties multiply the hazard, or the survival time if `acts_on="time"`.
    Covariates are not centred. Where `ol.simulate` is given no data, it makes clusters of
    `cluster_size` rows with standard normal covariates, or 0/1 for those named in `binary`.
    """

    baseline: str | Baseline = "weibull"
    parameters: Mapping[str, float]
    frailty: str = "none"
    frailty_parameter: float = 0.0
    coef: Mapping[str, float] = field(default_factory=dict)
    acts_on: Literal["hazard", "time"] = "hazard"
    cluster: str = "cluster"
    cluster_size: int = 1
    binary: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        choose("acts_on", self.acts_on, ["hazard", "time"])
        law = get_law(self.frailty)
        if not 0 <= self.frailty_parameter <= law.upper:
            raise DataError(
                f"frailty_parameter is {self.frailty_parameter}, but with frailty={law.name!r} it "
                f"must be from 0 to {law.upper:g}."
            )
        if isinstance(self.binary, str):
            object.__setattr__(self, "binary", (self.binary,))
        if unknown := [name for name in self.binary if name not in self.coef]:
            raise DataError(f"binary names {quoted(unknown)}, which coef does not.")
        check_count(self.cluster_size, "cluster_size", 1)
        self._working()

    @property
    def grouping(self) -> str | None:
        """The cluster column, if there is a frailty."""
        return None if get_law(self.frailty).name == "none" else self.cluster

    @property
    def last_time(self) -> float:
        """A parametric model has no end."""
        return np.inf

    def draw_covariates(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """The rows of `n` clusters."""
        cluster = np.repeat(np.arange(1, n + 1), self.cluster_size)
        size = len(cluster)
        columns = {
            name: rng.integers(2, size=size) if name in self.binary else rng.normal(size=size)
            for name in self.coef
        }
        return pd.DataFrame({self.cluster: cluster} | columns)

    def draw_times(self, data: pd.DataFrame, rng: np.random.Generator) -> FloatArray:
        """An uncensored event time for each row."""
        factor = np.ones(len(data))
        for name, value in self.coef.items():
            if name not in data or data[name].dtype.kind not in "biuf" or data[name].isna().any():
                raise DataError(f"coef names '{name}', which must be a complete numeric column.")
            factor *= np.exp(value * data[name].to_numpy(float))
        if self.frailty_parameter:
            codes, labels = pd.factorize(data[self.cluster])
            factor *= get_law(self.frailty).sample(self.frailty_parameter, len(labels), rng)[codes]
        hazard, baseline = rng.exponential(size=len(data)), get_baseline(self.baseline)
        with np.errstate(divide="ignore", over="ignore"):
            if self.acts_on == "hazard":
                return baseline.time_at(hazard / factor, self._working())
            return baseline.time_at(hazard, self._working()) * factor

    def _working(self) -> FloatArray:
        baseline = get_baseline(self.baseline)
        if set(self.parameters) != set(baseline.parameters):
            names = ", ".join(baseline.parameters)
            raise DataError(f"The {baseline.label} baseline needs exactly the parameters {names}.")
        with np.errstate(all="ignore"):
            natural = np.array([self.parameters[name] for name in baseline.parameters], float)
            working = baseline.from_natural(natural)
        lower, upper = baseline.bounds()
        if not (np.isfinite(working) & (working >= lower) & (working <= upper)).all():
            raise DataError(f"{dict(self.parameters)} is outside the {baseline.label} family.")
        return working
