"""The score test that, within a class, the marker says nothing more about the event.

The alternative adds a multiple of each random effect to each cause's log hazard (Jacqmin-Gadda and
others, 2010). Hazards count from entry.
"""

import numpy as np
import pandas as pd

from outlive.models.joint.latent.likelihood import Likelihood
from outlive.models.joint.latent.model import LatentModel
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import chi2_p_value, score_statistic
from outlive.numerics.optimize import Optimum
from outlive.savable import savable

_STEP = 1e-5  # Of a standard error.


@savable
class ScoreTest:
    """A chi-square test. With competing causes, `by_cause` tests each of them alone."""

    statistic: float
    df: int
    p_value: float
    by_cause: pd.DataFrame | None = None

    def row(self) -> dict[str, float]:
        """The figures by name."""
        return {"statistic": self.statistic, "df": self.df, "p_value": self.p_value}

    def __repr__(self) -> str:
        return (
            f"ScoreTest(statistic={self.statistic:.4g}, df={self.df}, p_value={self.p_value:.3g})"
        )


def score_tests(
    likelihood: Likelihood,
    model: LatentModel,
    optimum: Optimum,
    events: FloatArray,
    causes: tuple[object, ...],
) -> tuple[ScoreTest, ScoreTest]:
    """The test with a variance that allows for the estimated parameters, and without (lcmm's)."""

    def scores_at(parameters: FloatArray) -> FloatArray:
        posterior = likelihood.posterior(model, parameters)
        residuals = posterior.probabilities[:, None] * (events - posterior.hazards)
        scores = np.einsum("gkn,gqn->kqn", residuals, posterior.random_effects)
        return scores.reshape(-1, scores.shape[2])

    scores = scores_at(optimum.x)
    total = scores.sum(axis=1)
    steps = _STEP * np.sqrt(np.abs(1 / optimum.hessian.diagonal()))
    slopes = [
        (scores_at(optimum.x + step).sum(axis=1) - total) / step.sum() for step in np.diag(steps)
    ]
    # Each subject also moves the estimates, and through them everyone's scores.
    moves = optimum.covariance @ likelihood.contributions(model, optimum.x)[1:]
    efficient = scores + np.transpose(slopes) @ moves
    return _test(total, efficient, causes), _test(total, scores, causes)


def _test(total: FloatArray, parts: FloatArray, causes: tuple[object, ...]) -> ScoreTest:
    centred = parts - parts.mean(axis=1, keepdims=True)
    variance, by_cause = centred @ centred.T, None
    if len(causes) > 1:
        groups = np.split(np.arange(len(total)), len(causes))
        rows = [_chi_square(total[own], variance[np.ix_(own, own)]) for own in groups]
        index = pd.Index(causes, name="cause")
        by_cause = pd.DataFrame(rows, index, ["statistic", "df", "p_value"])
    statistic, df, p_value = _chi_square(total, variance)
    return ScoreTest(statistic=statistic, df=df, p_value=p_value, by_cause=by_cause)


def _chi_square(total: FloatArray, variance: FloatArray) -> tuple[float, int, float]:
    """Random effects with a singular covariance leave fewer directions to test."""
    scale = np.sqrt(variance.diagonal()) + 1e-300
    statistic, df = score_statistic(total / scale, variance / scale / scale[:, None], 1e-7)
    return statistic, df, chi2_p_value(statistic, max(df, 1))
