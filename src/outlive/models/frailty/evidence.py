"""What each cluster's data say about its frailty, and what follows for a new row in it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from outlive.families.law import FrailtyLaw
from outlive.models.frailty.posterior import FrailtyGrid, Posterior
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.savable import savable

# The search for a median asks for one grid dozens of times, and the stable density is slow.
_kept_grid = lru_cache(maxsize=2)(FrailtyGrid)


class Tilt(NamedTuple):
    """For a new row that has survived some cumulative hazard: log survival, and Z given that.

    The gradients hold that hazard still. They have a row per parameter, v last.
    """

    log_survival: FloatArray
    mean: FloatArray
    variance: FloatArray
    log_survival_gradient: FloatArray
    mean_gradient: FloatArray


def tilt(
    law: FrailtyLaw, v: float, d: IntArray, s: FloatArray, s_gradient: FloatArray, extra: FloatArray
) -> Tilt:
    """For clusters with `d` events and exposure `s`, both zero for a new cluster."""
    before, after = law.log_moment(d, s, v), law.log_moment(d, s + extra, v)
    return Tilt(
        after.value - before.value,
        -after.ds,
        after.dss,
        np.vstack([(after.ds - before.ds) * s_gradient, after.dv - before.dv]),
        -np.vstack([after.dss * s_gradient, after.dsv]),
    )


def marginal_tilt(law: FrailtyLaw, v: float, extra: FloatArray, n_others: int) -> Tilt:
    """For a new cluster, in a model with `n_others` parameters besides v."""
    # Quadrature is shared within a batch, so equal patients get equal digits only if merged.
    distinct, where = np.unique(extra, return_inverse=True)
    value, ds, dss, dv, _, dsv = (part[where] for part in law.marginal(distinct, v))
    rest = np.zeros((n_others, len(extra)))
    return Tilt(value, -ds, dss, np.vstack([rest, dv]), np.vstack([rest, -dsv]))


@savable
class ClusterEvidence:
    """Each cluster's exactly timed events and summed cumulative hazard.

    An event known only to an interval has a `width`: the cumulative hazard across it. Gradients
    have a row for each parameter but v.
    """

    labels: pd.Index
    events: IntArray
    exposure: FloatArray
    exposure_gradient: FloatArray
    widths: FloatArray | None = None
    width_gradient: FloatArray | None = None
    width_owner: IntArray | None = None

    def means(self, law: FrailtyLaw, v: float) -> FloatArray:
        """E[Z | data] for each cluster."""
        if self.widths is None:
            means = -law.log_moment(self.events, self.exposure, v).ds
        else:
            means = np.concatenate([part.mass @ part.z for part in self._posteriors(law, v, 1)])
        # With no time survived, a frailty that has no mean beforehand has none afterwards.
        return np.where(self.exposure > 0, means, np.inf) if v and not law.has_mean else means

    def quantiles(self, law: FrailtyLaw, v: float, probabilities: FloatArray) -> FloatArray:
        """Of Z given the data, a row per cluster."""
        return np.vstack([part.quantiles(probabilities) for part in self._posteriors(law, v, 4)])

    def tilt(self, law: FrailtyLaw, v: float, clusters: IntArray, extra: FloatArray) -> Tilt:
        """For a new row in each of `clusters`."""
        if self.widths is None or self.width_gradient is None:
            s, s_gradient = self.exposure[clusters], self.exposure_gradient[:, clusters]
            return tilt(law, v, self.events[clusters], s, s_gradient, extra)
        grid, size = self._grid(law, v, 1), len(self.exposure_gradient) + 1
        scalars, gradients = np.empty((3, len(extra))), np.empty((2, size, len(extra)))
        for cluster in np.unique(clusters):
            own, rows = slice(cluster, cluster + 1), clusters == cluster
            posterior = self._posterior(grid, own)
            width_gradient = self.width_gradient[:, self.width_owner == cluster]
            scores = posterior.scores(self.exposure_gradient[:, own], width_gradient)[:, 0]
            mass, z = posterior.mass[0], posterior.z
            log_survival = logsumexp(-np.outer(extra[rows], z), b=mass, axis=1)
            tilted = mass * np.exp(
                np.minimum(-np.outer(extra[rows], z) - log_survival[:, None], 700)
            )
            mean = tilted @ z
            spread = tilted * (z - mean[:, None])
            scalars[:, rows] = log_survival, mean, spread @ z
            gradients[:, :, rows] = scores @ (tilted - mass).T, scores @ spread.T
        return Tilt(*scalars, *gradients)

    def _grid(self, law: FrailtyLaw, v: float, fineness: int) -> FrailtyGrid:
        events = self.events
        if self.width_owner is not None:
            events = events + np.bincount(self.width_owner, minlength=len(events))
        return _kept_grid(law, v, int(events.max()), fineness)

    def _posteriors(self, law: FrailtyLaw, v: float, fineness: int) -> Iterator[Posterior]:
        grid = self._grid(law, v, fineness)
        for start in range(0, len(self.events), 64):
            yield self._posterior(grid, slice(start, start + 64))

    def _posterior(self, grid: FrailtyGrid, clusters: slice) -> Posterior:
        widths, owner = np.empty(0), np.empty(0, dtype=np.intp)
        if self.widths is not None and self.width_owner is not None:
            rows = slice(*np.searchsorted(self.width_owner, [clusters.start, clusters.stop]))
            widths, owner = self.widths[rows], self.width_owner[rows] - clusters.start
        return Posterior(grid, self.events[clusters], self.exposure[clusters], widths, owner)
