"""The linear mixed model, by maximum likelihood."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from outlive.data.read import DataSource
from outlive.data.visits import History, Visits, prepare_visits
from outlive.errors import ConvergenceError
from outlive.models.joint.marker import (
    CrossProducts,
    MarkerDensity,
    variance_components,
    variance_names,
)
from outlive.models.joint.marker_fit import (
    MarkerFit,
    estimates_block,
    estimates_table,
    marker_fields,
    singular_caution,
)
from outlive.numerics.arrays import BoolArray, FloatArray, row_slices
from outlive.numerics.inference import delta_se
from outlive.numerics.optimize import Derivatives, Optimum, maximize
from outlive.results.fit import from_rows
from outlive.results.table import Block
from outlive.savable import savable

_BLOCK = 4096  # Subjects at a time, so that the work stays in the processor's cache.


@savable
class MixedFit(MarkerFit):
    """A linear mixed model. `coef` holds the fixed effects, and `n` counts subjects."""

    ratio: ClassVar[str | None] = None

    @property
    def title(self) -> str:
        return "Linear mixed model"

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each subject's mean random effects, given their readings."""
        visits = from_rows(self.visits, "random effects")
        return pd.DataFrame(self._effects(visits), visits.ids, list(self.layout.z_names))

    def variance_table(self, level: float = 0.95) -> pd.DataFrame:
        """The variances and covariances of the random effects, and `sigma`."""
        values, jacobian = variance_components(self._variance)
        names, p = variance_names(self.layout.z_names), len(self.coef)
        se = delta_se(jacobian.T, self.parameter_covariance[p:, p:])
        table = estimates_table(pd.Series(values, names), pd.Series(se, names), level)
        return table.drop(columns="p_value")

    def predict(self, new: DataSource) -> pd.Series:
        """The population's mean marker at each row of `new`."""
        return self.layout.mean(new, self.coef.to_numpy())

    def loglik_without(self, columns: Sequence[str]) -> float:
        products = products_of(from_rows(self.visits, "a likelihood-ratio test"))
        return fit_marker(products, self._held(columns, list(self.coef.index))).value

    def headline(self) -> dict[str, Any]:
        return super().headline() | {"sigma": self.sigma}

    def summary(self) -> list[Block]:
        return [
            self.formula,
            self.layout.describe(self.sample, self.n_readings),
            *self.cautions,
            self.coefficient_table("Fixed effects"),
            estimates_block(self.variance_table(), "Variance components"),
            self.describe_likelihood(),
        ]

    @property
    def _variance(self) -> FloatArray:
        return self.parameters[len(self.coef) :]

    def _effects(self, visits: Visits) -> FloatArray:
        beta = self.coef.to_numpy()
        density = MarkerDensity(products_of(visits, beta), beta[None], self._variance)
        return density.random_effects[0].T

    def _fitted(self, visits: Visits) -> tuple[FloatArray, FloatArray]:
        return visits.levels(self.coef.to_numpy(), self._effects(visits))


def mixed(formula: str, data: DataSource, *, subject: str, random: str = "~ 1") -> MixedFit:
    """Fit a linear mixed model to a marker that is measured repeatedly.

    `formula` gives the marker and its fixed effects, such as "CD4 ~ obstime + drug". `data` has a
    row for each reading, and `subject` names its column of ids. `random` gives each subject's own
    effects, such as "~ obstime" for an intercept and a slope; their covariance is unstructured.
    The fit is by maximum likelihood, not REML, with errors from the full observed information.
    """
    visits = prepare_visits(formula, data, subject=subject, random=random)
    optimum, p = fit_marker(products_of(visits)), visits.x.shape[1]
    jacobian = np.eye(p, len(optimum.x))
    return MixedFit(
        **marker_fields(visits, optimum, visits.layout.x_names, optimum.x[:p], jacobian),
        design=visits.layout.fixed,
        likelihood="likelihood of the marker",
        cautions=singular_caution(visits, optimum.x[p:]),
    )


def products_of(visits: History, origin: FloatArray | None = None) -> CrossProducts:
    """The cross-products of these readings."""
    return CrossProducts.of(visits.x, visits.z, visits.y, visits.owner, visits.n, origin)


def fit_marker(products: CrossProducts, zero: BoolArray | None = None) -> Optimum:
    """The maximum over β and then the variance parameters, with β held at 0 where `zero`."""
    p, subjects = len(products.origin), np.arange(len(products.count))
    blocks = [products.take(subjects[part]) for part in row_slices(len(subjects), _BLOCK)]

    def objective(theta: FloatArray) -> Derivatives:
        parts = zip(*(of_block(block, theta) for block in blocks))
        value, gradient, hessian = (np.sum(part, axis=0) for part in parts)
        return value, gradient, hessian

    def of_block(block: CrossProducts, theta: FloatArray) -> Derivatives:
        density = MarkerDensity(block, theta[None, :p], theta[p:])
        beta, cross, variance = density.hessian(np.ones((1, len(block.count))))
        gradient = np.append(density.beta_score.sum(axis=2), density.variance_score.sum(axis=2))
        hessian = np.block([[beta[0], cross[0]], [cross[0].T, variance]])
        return density.log_density.sum(), gradient, hessian

    start = np.append(products.origin, products.start())
    fixed = np.zeros(len(start), dtype=bool)
    if zero is not None:
        fixed[:p], free = zero, ~zero
        xx = products.xx.sum(axis=2)
        start[:p][free] += np.linalg.solve(xx[free][:, free], xx[free][:, zero] @ start[:p][zero])
    optimum = maximize(objective, np.where(fixed, 0, start), fixed=fixed)
    if not optimum.converged:
        raise ConvergenceError(
            "The mixed model did not converge: the readings are too few, or too exact, to tell "
            "these random effects from the error. Use fewer random effects, such as random='~ 1'."
        )
    return optimum
