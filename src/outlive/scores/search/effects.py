"""A shrunken additive hazard model of all candidates: the target that the points approximate.

Choosing among hundreds of cut-offs by their fit to the outcomes mostly fits noise. So each
variable's effect is first averaged over shapes (none, a trend, a bend, a step) by how well each
is supported, and the points are then fitted to that average.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.jit import kernel
from outlive.scores.search.ladder import Ladder
from outlive.scores.search.problem import HorizonResiduals

# Prior standard deviations of a log hazard ratio per standard deviation of a shape.
SIZES = np.array([0.0, 0.06, 0.15, 0.4])
# Their prior shares, for a variable's main shape and for a second one that corrects it.
SIZE_SHARES = np.array([[0.2, 0.25, 0.35, 0.2], [0.7, 0.15, 0.1, 0.05]])
PRIOR_VARIABLES = 6.0
TREND, BEND, STEP = 0.5, 0.45, 0.05
SWEEPS = 12


def additive_effects(ladders: Sequence[Ladder], residuals: HorizonResiduals) -> FloatArray:
    """Posterior mean log hazard ratios, a row per variable and a column per patient."""
    dictionaries = [_shapes(ladder) for ladder in ladders]
    extent = np.array([shapes.shape for shapes, _ in dictionaries])
    shapes = np.zeros((len(ladders), *extent.max(axis=0)))
    shares = np.zeros(shapes.shape[:2])
    for j, (values, share) in enumerate(dictionaries):
        shapes[j, : len(values), : values.shape[1]] = values
        shares[j, : len(values)] = share
    bands = np.array([ladder.bands for ladder in ladders])
    layers = np.zeros((len(ladders), 2, shapes.shape[2]))
    log_hazard = np.zeros(bands.shape[1])
    # Imputed values repeat the chance patterns of the recorded ones, and add no evidence.
    trust = np.array([ladder.candidate.recorded for ladder in ladders])
    size_shares = SIZE_SHARES
    for sweep in range(SWEEPS):
        residual, expected = residuals(log_hazard)
        counts = np.zeros(SIZE_SHARES.shape)
        # Short first steps leave a shared signal to be divided fairly among correlated variables.
        pace = min(0.3 + 0.15 * sweep, 1.0)
        state = (layers, log_hazard, residual, expected, counts)
        _sweep(bands, shapes, extent, shares, trust, SIZES**2, size_shares, pace, *state)
        size_shares = (counts + PRIOR_VARIABLES * SIZE_SHARES) / (len(ladders) + PRIOR_VARIABLES)
    return np.take_along_axis(layers.sum(axis=1), bands, axis=1)


def _shapes(ladder: Ladder) -> tuple[FloatArray, FloatArray]:
    """Standardised shapes over a variable's bands, a row each, and their prior shares."""
    n_bands, n_steps = ladder.steps.shape
    share = np.bincount(ladder.bands, minlength=n_bands) / len(ladder.bands)
    families = [(ladder.steps.T, STEP)]
    if ladder.ordered and n_steps > 1:
        edges = np.concatenate(([0.0], np.cumsum(share))).clip(0, 1)
        density = np.exp(-(ndtri(edges) ** 2) / 2) / np.sqrt(2 * np.pi)
        normal = -np.diff(density) / np.maximum(share, 1e-12)
        rank = edges[1:] + edges[:-1]
        bend = normal - normal[1:-1, None]
        bends = np.concatenate((np.maximum(bend, 0), np.minimum(bend, 0), [normal**2]))
        families += [(np.array([normal, rank]), TREND), (bends, BEND)]
    shapes = np.concatenate([family for family, _ in families])
    prior = np.concatenate([np.full(len(family), part / len(family)) for family, part in families])
    shapes = shapes - (shapes @ share)[:, None]
    return shapes / np.sqrt(np.maximum(shapes**2 @ share, 1e-12))[:, None], prior / prior.sum()


@kernel
def _sweep(
    bands: IntArray,
    shapes: FloatArray,
    extent: IntArray,
    shares: FloatArray,
    trust: FloatArray,
    variances: FloatArray,
    size_shares: FloatArray,
    pace: float,
    layers: FloatArray,
    log_hazard: FloatArray,
    residual: FloatArray,
    expected: FloatArray,
    counts: FloatArray,
) -> None:
    """Update each variable's two layers in turn, on a quadratic approximation of the likelihood."""
    n_sizes = len(variances)
    work = np.zeros((4, shapes.shape[2]))
    score, weight, change, target = work[0], work[1], work[2], work[3]
    evidence = np.zeros((shapes.shape[1], n_sizes))
    mean = np.zeros((shapes.shape[1], n_sizes))
    for j in range(len(bands)):
        n_shapes, n_bands = extent[j, 0], extent[j, 1]
        total = 0.0
        for b in range(n_bands):
            score[b] = weight[b] = change[b] = 0.0
        for i in range(len(residual)):
            score[bands[j, i]] += residual[i]
            weight[bands[j, i]] += expected[i]
            total += expected[i]
        for layer in range(2):
            effect = layers[j, layer]
            best = 0.0
            for s in range(n_shapes):
                centre = slope = information = 0.0
                for b in range(n_bands):
                    centre += weight[b] * shapes[j, s, b] / total
                for b in range(n_bands):
                    value = shapes[j, s, b] - centre
                    slope += value * (score[b] + weight[b] * effect[b])
                    information += value * value * weight[b]
                slope, information = slope * trust[j], information * trust[j]
                for k in range(n_sizes):
                    mean[s, k] = slope * variances[k] / (1 + variances[k] * information)
                    evidence[s, k] = (slope * mean[s, k] - np.log1p(variances[k] * information)) / 2
                    best = max(best, evidence[s, k])
            mass = 0.0
            for s in range(n_shapes):
                for k in range(n_sizes):
                    prior = shares[j, s] * size_shares[layer, k]
                    evidence[s, k] = prior * np.exp(evidence[s, k] - best)
                    mass += evidence[s, k]
            centre = 0.0
            for b in range(n_bands):
                target[b] = -effect[b]
            for s in range(n_shapes):
                slope = 0.0
                for k in range(n_sizes):
                    slope += evidence[s, k] * mean[s, k] / mass
                    counts[layer, k] += evidence[s, k] / mass
                for b in range(n_bands):
                    target[b] += slope * shapes[j, s, b]
            for b in range(n_bands):
                centre += weight[b] * target[b] / total
            for b in range(n_bands):
                step = pace * (target[b] - centre)
                effect[b] += step
                change[b] += step
                score[b] -= weight[b] * step
        for i in range(len(residual)):
            log_hazard[i] += change[bands[j, i]]
            residual[i] -= expected[i] * change[bands[j, i]]
