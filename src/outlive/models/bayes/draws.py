"""Random draws from the joint posterior, and the importance-sampling check that goes with them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outlive.errors import DataError
from outlive.models.bayes.cubature import Integral, exact_weights, pareto_k
from outlive.models.bayes.summarise import hyperparameter_names
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.inference import check_count
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table

_PROPOSALS_PER_DRAW = 4
_MOST_DRAWS, _MOST_FRAILTIES = 1_000_000, 100_000_000
_WORST_K = 0.7
_DIMENSIONS = ("chain", "draw", "cluster_id")


@dataclass(frozen=True, eq=False, repr=False)
class Draws(Result):
    """A row per draw: `parameters` has a column for each, and `frailties` one for each cluster.

    Draws from the Laplace approximation are resampled by their exact importance weights.
    `pareto_k` is the shape of those weights' tail, and `effective_size` their worth in draws.
    """

    parameters: pd.DataFrame
    frailties: pd.DataFrame
    pareto_k: float
    effective_size: float

    @property
    def title(self) -> str:
        return f"{len(self.parameters):,} posterior draws"

    def headline(self) -> dict[str, Any]:
        return {"pareto_k": self.pareto_k, "effective_size": self.effective_size}

    def summary(self) -> list[Block]:
        table = self.parameters.agg(["mean", "std"]).T.set_axis(["mean", "sd"], axis=1)
        check = f"Pareto k {self.pareto_k:.2f}; effective sample size {self.effective_size:,.0f}."
        doubt = Caution(
            text=f"Pareto k is above {_WORST_K}: a few draws carry much of the weight, so the far "
            "tails of the posterior are uncertain."
        )
        blocks: list[Block] = [Table(table.rename_axis("parameter"), "Draws", check)]
        return [*blocks, doubt] if self.pareto_k > _WORST_K else blocks

    def to_arviz(self) -> Any:
        """The draws as one chain of an ArviZ `InferenceData`."""
        try:
            import arviz
        except ImportError:
            raise ImportError('This needs ArviZ: pip install "outlive[arviz]".') from None
        # A variable with the name of a dimension would be dropped without a word.
        posterior = {
            _unused(str(name), _DIMENSIONS): column.to_numpy()[None]
            for name, column in self.parameters.items()
        }
        if not len(self.frailties.columns):
            return arviz.convert_to_inference_data(posterior)
        name = _unused("frailty", posterior)
        return arviz.convert_to_inference_data(
            posterior | {name: self.frailties.to_numpy()[None]},
            coords={"cluster_id": list(self.frailties.columns)},
            dims={name: ["cluster_id"]},
        )


def draw(
    integrals: Sequence[Integral], names: list[str], clusters: pd.Index, n: int, seed: int
) -> Draws:
    """`n` draws, shared equally among the posteriors; `names` are those of the coefficients."""
    each = -(-check_count(n, "n", 1, _MOST_DRAWS) // len(integrals))
    if n * len(clusters) > _MOST_FRAILTIES:
        most = _MOST_FRAILTIES // len(clusters)
        raise DataError(f"With {len(clusters):,} clusters n is at most {most:,}: got {n:,}.")
    rng = np.random.default_rng(check_count(seed, "seed", 0))
    parameters, frailties, checks = zip(*(_draw(one, each, rng) for one in integrals))
    hyperparameters = hyperparameter_names(integrals[0].posterior)[
        : parameters[0].shape[1] - len(names)
    ]
    hyperparameters = [_unused(name, names) for name in hyperparameters]
    kept, index = rng.permutation(each * len(integrals))[:n], pd.RangeIndex(n, name="draw")
    return Draws(
        pd.DataFrame(np.vstack(parameters)[kept], index, names + hyperparameters),
        pd.DataFrame(np.vstack(frailties)[kept], index, clusters),
        max(map(pareto_k, checks)),
        float(sum(1 / (weights @ weights) for weights in checks)),
    )


def _unused(name: str, taken: Container[str]) -> str:
    """With an underscore after it if it is taken, as "sigma" is by a covariate of that name."""
    return _unused(f"{name}_", taken) if name in taken else name


def _draw(
    integral: Integral, n: int, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    posterior, proposal = integral.posterior, integral.proposal
    nodes = proposal.sample(max(_PROPOSALS_PER_DRAW * n, 400), rng)
    weights = exact_weights(posterior, proposal, nodes)
    points = nodes.points.take(resample(weights, n))
    *columns, log_sigma, log_sd = posterior.natural(points).T
    if posterior.sigma_prior is not None:
        columns.append(np.exp(log_sigma))
    if not posterior.has_frailty:
        return np.column_stack(columns), np.empty((n, 0)), weights
    effects = posterior.draw_effects(points, rng)
    frailties = effects if posterior.effect.shifts_time else np.exp(effects)
    return np.column_stack([*columns, np.exp(log_sd), np.exp(2 * log_sd)]), frailties, weights


def resample(weights: FloatArray, n: int) -> IntArray:
    """Systematic resampling: each position is taken as nearly as can be in proportion."""
    return np.searchsorted(np.cumsum(weights), (np.arange(n) + 0.5) / n * weights.sum())
