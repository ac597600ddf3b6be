"""The typical subject, for whom each class's curves are drawn."""

import numpy as np

from outlive.data.visits import Visits
from outlive.errors import DataError
from outlive.numerics.arrays import FloatArray
from outlive.savable import savable

_POINTS, _BINS, _AT_ONCE = 61, 12, 1000


@savable
class Typical:
    """The means of the covariates: `w` of the hazard's, and `x` of the marker's at `times`.

    Follow-up begins at `begin`. `last_read` is when nearly all of each class's readings are over.
    """

    begin: float
    w: FloatArray
    times: FloatArray
    x: FloatArray
    last_read: FloatArray


def typical_subject(visits: Visits, probabilities: FloatArray) -> Typical:
    """From the subjects, and their probabilities by class and subject."""
    when, start = visits.when, visits.outcome.start
    times = np.linspace(when.min(), when.max(), _POINTS)
    try:
        sums = [part.designs_at(times)[0].sum(axis=0) for part in visits.chunks(_AT_ONCE)]
        x = np.sum(sums, axis=0) / visits.n
    except DataError:  # The marker's covariates are known only at the visits.
        times, x = binned_means(when, visits.x, np.ones(len(when)))
    weights = probabilities[:, visits.owner] + 1e-300
    last = [np.quantile(when, 0.99, weights=each, method="inverted_cdf") for each in weights]
    return Typical(
        begin=0.0 if start is None else float(start.min()),
        w=visits.w.mean(axis=0),
        times=times,
        x=x,
        last_read=np.array(last),
    )


def binned_means(
    position: FloatArray, values: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Weighted means of `position`, and of the columns of `values`, in bins of like weight."""
    bins = int(np.clip(weights.sum() // 10, 2, _BINS))
    edges = np.quantile(position, np.arange(1, bins) / bins, weights=weights, method="inverted_cdf")
    codes = np.searchsorted(np.unique(edges), position)
    totals = np.bincount(codes, weights)
    sums = np.column_stack([np.bincount(codes, weights * c) for c in (position, *values.T)])
    means = sums[totals >= 1] / totals[totals >= 1, None]
    return means[:, 0], means[:, 1:]
