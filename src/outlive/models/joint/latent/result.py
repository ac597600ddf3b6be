"""A fitted joint latent class model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from outlive.data.read import DataSource
from outlive.data.visits import History, Visits
from outlive.errors import ConvergenceError
from outlive.families.baseline import Baseline
from outlive.models.joint.base import JointFit, Patients, event_free
from outlive.models.joint.latent.classification import Classification, class_index
from outlive.models.joint.latent.climb import Climber
from outlive.models.joint.latent.independence import ScoreTest
from outlive.models.joint.latent.likelihood import Likelihood, Posterior
from outlive.models.joint.latent.model import LatentModel, normalised
from outlive.models.joint.latent.predict import Belief, Hazards, draw, membership
from outlive.models.joint.latent.typical import Typical
from outlive.models.joint.marker_fit import estimates_block
from outlive.models.joint.mixed import products_of
from outlive.models.joint.naming import cause_tags
from outlive.models.joint.simulate import Drawn
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.inference import delta_se, normal_quantile
from outlive.results.curves import Curves
from outlive.results.fit import from_rows, wald_table
from outlive.results.table import Block, Caution, Table, p_text
from outlive.savable import savable

_STEP = 0.01  # Of a standard error, for the delta method's differences.


@savable
class LatentFit(JointFit):
    """A joint latent class model. Classes are numbered from high risk to low.

    Attributes:
        classification: Class sizes, mean posterior probabilities and entropy.
        score_test: The test that marker and event are independent within a class.
        score_test_lcmm: The same with lcmm's variance, which treats the estimates as known.
        n_starts: The starts tried, of which `n_at_best` reached this maximum.
        maxima: Where the starts ended, highest first. Hopeless ones were given up on the way.
        infinite: The entries of `coef` that have no finite estimate; none at an interior maximum.
    """

    _BLOCK: ClassVar[int] = 4096

    model: LatentModel
    classification: Classification
    typical: Typical
    score_test: ScoreTest
    score_test_lcmm: ScoreTest
    n_starts: int
    n_at_best: int
    maxima: pd.DataFrame
    infinite: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"Joint latent class model with {self.classes} class{'es' * (self.classes > 1)}"

    @property
    def classes(self) -> int:
        """The number of classes."""
        return self.model.classes

    @property
    def baseline(self) -> Baseline:
        """The baseline hazard's family; that of the first cause, where causes compete."""
        return self.model.baselines[0]

    @property
    def class_hazards(self) -> str:
        """Whether the classes' hazards are "proportional" or "specific"."""
        return "proportional" if self.model.proportional else "specific"

    @property
    def entropy(self) -> float:
        """1 when every subject's class is certain, and 0 when all are equally likely."""
        return self.classification.entropy

    @property
    def class_probabilities(self) -> pd.DataFrame:
        """Each subject's chance of each class, given their readings and outcome."""
        ids = from_rows(self.visits, "class probabilities").ids
        return pd.DataFrame(
            self._posterior.probabilities.T, ids, class_index(self.classes), copy=True
        )

    @property
    def assigned_class(self) -> pd.Series:
        """Each subject's most probable class."""
        return self.class_probabilities.idxmax(axis=1).rename("class")

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each subject's mean departure from their class's trajectory."""
        ids, posterior = from_rows(self.visits, "random effects").ids, self._posterior
        effects = np.einsum("gn,gqn->nq", posterior.probabilities, posterior.random_effects)
        return pd.DataFrame(effects, ids, list(self.layout.z_names))

    def predict_class(
        self, visits: Patients, landmark: float | None = None, *, subjects: DataSource | None = None
    ) -> pd.DataFrame:
        """The chance of each class for patients alive at the landmark, given the readings by then.

        Without a `landmark` it is at time 0, on the covariates alone.
        """
        history, start = self._history(visits, landmark, subjects)
        weights = self._by_block(
            lambda part: self._beliefs(part, start)(self.parameters).weights, history
        )
        return pd.DataFrame(weights.T, history.ids, class_index(self.classes))

    def class_trajectories(self, level: float = 0.95) -> Curves:
        """Each class's mean marker over time, at the mean of the covariates."""
        slopes = np.einsum("tp,gpj->jgt", self.typical.x, self.model.spread[:, self.model.beta])
        mean = np.tensordot(self.parameters, slopes, 1)
        margin = normal_quantile(level) * delta_se(slopes, self.parameter_covariance)
        limits, index = (mean, mean - margin, mean + margin), class_index(self.classes)
        return Curves.from_arrays(limits, index, self.typical.times, self.layout.marker_name, level)

    def class_survival(self, *, cause: Any = None, level: float = 0.95) -> Curves:
        """Each class's survival at the mean of the covariates, or its incidence of a `cause`."""
        model, begin = self.model, self.typical.begin
        columns = slice(None) if cause is None else self.cause_columns(cause)
        times = (
            begin + (self.last_time - begin) * np.linspace(0, 1, 61) ** 2
        )  # Risk starts steeply.
        w = np.tile(self.typical.w, (self.classes, 1))

        def risk(parameters: FloatArray) -> FloatArray:
            hazards = Hazards(model, model.rows(parameters), w)
            return hazards.incidence(begin, times, np.eye(len(w)))[..., columns].sum(axis=2)

        limits = event_free(risk(self.parameters), self._delta_se(risk), level)
        index = class_index(self.classes)
        if cause is None:
            return Curves.from_arrays(limits, index, times, self._survival_label, level)
        return self._as_risk(limits, index, times, cause, level)

    def refit(self, visits: Visits, seed: int = 0) -> "LatentFit":
        """The same model on other subjects, with fewer classes if they do not hold this many."""
        from outlive.models.joint.latent.fit import largest_fit

        return largest_fit(self.model, visits, seed)

    def refit_imputed(self, visits: Visits) -> "LatentFit":
        """These classes under these numbers, which a fresh search would not keep."""
        from outlive.models.joint.latent.fit import same_classes

        return same_classes(self, visits)

    def renumbered(self, order: Sequence[int]) -> "LatentFit":
        """The same maximum, with class `order[k] + 1` as class `k + 1`, for `ol.pool`."""
        parameters = self.model.parameters(self.model.rows(self.parameters)[list(order)])
        visits = from_rows(self.visits, "classes under other numbers")
        moved = replace(self, parameters=parameters).refit_imputed(visits)
        return replace(moved, maxima=self.maxima)

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The event's covariates and, if hazards are proportional, each class against the last."""
        model, names, contrasts = self.model, [], []
        for tag, cause in zip(cause_tags(self.causes), model.causes):
            if model.proportional:
                names += [f"event{tag}:class{g}" for g in range(1, self.classes)]
                contrasts += list(model.spread[:-1, cause.shift] - model.spread[-1, cause.shift])
            names += [f"event{tag}:{name}" for name in self.layout.w_names]
            contrasts += list(model.spread[0, cause.covariates])
        matrix = np.reshape(contrasts, (len(names), self.n_params))
        se = delta_se(matrix.T, self.parameter_covariance)
        coef = pd.Series(matrix @ self.parameters, names)
        return wald_table(coef, pd.Series(se, names), "hazard_ratio", level)

    def loglik_without(self, columns: Sequence[str]) -> float:
        """The maximum that these same classes reach with some coefficients held at zero."""
        visits, model = from_rows(self.visits, "a likelihood-ratio test"), self.model
        slopes = [np.s_[1 : model.membership.stop], *(c.covariates for c in model.causes)]
        fixed = self._held(columns, list(self.coef.index[self._placed(*slopes, model.beta)]))
        climber = Climber(model, visits, model.rows(self.parameters).mean(axis=0))
        start = np.where(fixed, 0, self.parameters)
        known = self._posterior.probabilities
        settled = climber.climb(model, start, classes=known, fixed=fixed, tolerance=1e-3)
        climbs = [climber.climb(model, x, fixed=fixed, tolerance=1e-7) for x in (settled.x, start)]
        if not (values := [optimum.value for optimum in climbs if optimum.converged]):
            raise ConvergenceError(f"The model without {list(columns)} did not converge.")
        return max(values)

    def headline(self) -> dict[str, Any]:
        return super().headline() | {
            "classes": self.classes,
            "class_hazards": self.class_hazards,
            "baseline": self.baseline.name,
            "entropy": self.entropy,
            "n_starts": self.n_starts,
            "n_at_best": self.n_at_best,
            "infinite": self.infinite,
            "score_test": self.score_test.row(),
            "score_test_lcmm": self.score_test_lcmm.row(),
        }

    def summary(self) -> list[Block]:
        table, model, ratios = self.table(), self.model, self.hazard_ratios()
        baselines = self._placed(*(part for c in model.causes for part in (c.shift, c.baseline)))
        last = f"class {self.classes}, which has the lowest risk"
        against = f" Classes are against {last}." * (model.proportional and self.classes > 1)
        parts = [
            (table[self._placed(model.beta)], f"Marker: {self.layout.marker_name}", ""),
            (ratios, "Hazard", f"Limits are for the ratio.{against}"),
            (table[self._placed(model.membership)], "Membership", f"Log odds against {last}."),
            (table[self._placed(model.variance)], "Variance components", ""),
            (table[baselines], "Baseline hazard", self._describe_baseline()),
        ]
        return [
            self.formula,
            self.layout.describe(self.sample, self.n_readings),
            *self.cautions,
            *self._class_blocks(),
            *(estimates_block(*part) for part in parts if len(part[0])),
            self.describe_likelihood(),
            self._describe_test(),
        ]

    def _class_blocks(self) -> list[Block]:
        if self.classes == 1:
            return []
        table = self.classification.table()
        formats = dict.fromkeys(table.columns[3:], ".3f") | {"proportion": ".1%"}
        note = (
            "From high risk to low. Subjects go to their most probable class, and P is their mean "
            f"posterior probability. Entropy {self.entropy:.2f}. {self.n_at_best} of "
            f"{self.n_starts} starts reached this maximum."
        )
        higher = self.maxima[self.maxima["loglik"] > self.loglik + 0.01]
        if len(higher):
            note += (
                f" A higher point ({higher['loglik'].max():.2f}) was set aside: it is degenerate "
                "or on the boundary."
            )
        return [Table(table, "Classes", note, formats)]

    def _describe_baseline(self) -> str:
        own = "" if self.model.proportional or self.classes == 1 else ", and each class has its own"
        return f"The baseline is {self.baseline.label}{own}."

    def _describe_test(self) -> Block:
        test = self.score_test
        text = (
            f"Score test of conditional independence: {test.statistic:.2f} on {test.df} df, "
            f"{p_text(test.p_value)} ({self.score_test_lcmm.statistic:.2f} with lcmm's variance)."
        )
        if not test.p_value < 0.05:
            return text
        return Caution(
            text=f"{text} Within a class, the marker still says something about the event."
        )

    def _placed(self, *places: slice | int) -> BoolArray:
        """Which parameters fill these places of a class's row."""
        return np.isin(self.model.places, np.r_[places])

    @cached_property
    def _posterior(self) -> Posterior:
        visits = from_rows(self.visits, "posterior probabilities")
        return Likelihood(self.model, visits, self._mean_beta).posterior(
            self.model, self.parameters
        )

    @property
    def _variance(self) -> FloatArray:
        return self.model.rows(self.parameters)[0, self.model.variance]

    def _incidence(
        self, history: History, landmark: float, times: FloatArray, causes: slice, with_se: bool
    ) -> FloatArray:
        belief_at = self._beliefs(history, landmark)

        def risk(parameters: FloatArray) -> FloatArray:
            belief = belief_at(parameters)
            return belief.hazards.incidence(landmark, times, belief.weights)[..., causes].sum(2)

        return np.array([risk(self.parameters), *([self._delta_se(risk)] if with_se else [])])

    def _trajectory(
        self, history: History, landmark: float, times: FloatArray, with_se: bool
    ) -> FloatArray:
        belief_at, (x, z) = self._beliefs(history, landmark), history.designs_at(times)
        belief = belief_at(self.parameters)
        se = self._delta_se(lambda theta: belief_at(theta).level(x, z)) if with_se else 0.0
        return np.array([belief.level(x, z), np.sqrt(belief.variance(x, z) + se**2)])

    def _contributions(self, visits: Visits, with_scores: bool) -> FloatArray:
        likelihood = Likelihood(self.model, visits, self._mean_beta)
        return likelihood.contributions(self.model, self.parameters, with_scores)

    @property
    def _mean_beta(self) -> FloatArray:
        return self.model.rows(self.parameters)[:, self.model.beta].mean(axis=0)

    def _beliefs(self, history: History, landmark: float) -> Callable[[FloatArray], Belief]:
        """What is believed of these subjects, as a function of the parameters."""
        products = products_of(history, self._mean_beta)
        return lambda parameters: Belief(self.model, parameters, history, products, landmark)

    def _delta_se(self, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Differences along independent directions, so that correlations cannot magnify errors."""
        se = np.sqrt(self.parameter_covariance.diagonal())
        scale = np.where(se > 0, se, 1)
        values, vectors = np.linalg.eigh(self.parameter_covariance / scale / scale[:, None])
        shifts = _STEP * (vectors * np.sqrt(np.maximum(values, 0))).T * se
        gaps = (function(self.parameters + s) - function(self.parameters - s) for s in shifts)
        return np.sqrt(sum(gap**2 for gap in gaps)) / (2 * _STEP)

    def _draw(self, history: History, entry: FloatArray | None, rng: np.random.Generator) -> Drawn:
        return draw(self.model, self.parameters, history, entry, rng)

    def _fitted(self, visits: Visits) -> tuple[FloatArray, FloatArray]:
        """As in lcmm, classes are weighted by membership alone for the marginal value."""
        rows, posterior = self.model.rows(self.parameters), self._posterior
        means = rows[:, self.model.beta] @ visits.x.T
        prior = normalised(membership(self.model, rows, visits.v))[0]
        own = np.einsum("jq,jq->j", visits.z, self.random_effects.to_numpy()[visits.owner])
        marginal, by_class = (
            (means * weights[:, visits.owner]).sum(axis=0)
            for weights in (prior, posterior.probabilities)
        )
        return marginal, by_class + own

    def _expected_events(self) -> FloatArray:
        return np.einsum("gn,gkn->nk", self._posterior.probabilities, self._posterior.hazards)
