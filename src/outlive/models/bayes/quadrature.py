"""Compiled integrals over each cluster's Gaussian effect.

The rule is the trapezoid's, which converges geometrically on such integrands and, unlike
Gauss-Hermite, can simply walk outwards from the mode until nothing is left. So one set of nodes
serves the cluster and also the cluster without any one of its rows, however far that row moves it.
"""

import math
from functools import cache

import numpy as np

from outlive.numerics.arrays import BoolArray, FloatArray, IntArray
from outlive.numerics.jit import kernel

_EXTREME_VALUE, _NORMAL, _LOGISTIC = range(3)
_WIDEST_STEP = (0.9, 1.1, 1.7)  # By law: a step must also resolve a single row's likelihood.
_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_TABLE_START, _TABLE_END, _PER_UNIT = -12.0, (2.5, 6.0, 12.0), 32
_MOST_NODES = 4000  # On each side of the mode.


@kernel
def _row(law: int, w: float, event: bool) -> tuple[float, float, float]:
    """A row's log-likelihood and likelihood, and the chance of surviving past its time."""
    if law == _EXTREME_VALUE:
        hazard = math.exp(min(w, 300.0))
        survival = math.exp(-hazard)
        return (w - hazard, hazard * survival, survival) if event else (-hazard, survival, survival)
    if law == _NORMAL:
        survival = 0.5 * math.erfc(w * math.sqrt(0.5))
        log_density = -0.5 * w * w - _LOG_ROOT_2PI
        if event:
            return log_density, math.exp(log_density), survival
        if w > 30:
            return log_density - math.log(w + 1 / (w + 2 / w)), survival, survival
        return math.log(survival), survival, survival
    tail = math.exp(-abs(w))
    near = 1 / (1 + tail)
    survival = tail * near if w > 0 else near
    if event:
        return 2 * math.log(near) - abs(w), tail * near * near, survival
    return math.log(near) - max(w, 0.0), survival, survival


@kernel
def _slopes(law: int, w: float, event: bool) -> tuple[float, float]:
    """The first two derivatives in w of a row's log-likelihood."""
    if law == _EXTREME_VALUE:
        hazard = math.exp(min(w, 300.0))
        return event - hazard, -hazard
    if law == _LOGISTIC:
        failed = 1 / (1 + math.exp(min(-w, 300.0)))
        return event - (1 + event) * failed, -(1 + event) * failed * (1 - failed)
    if event:
        return -w, -1.0
    if w > 30:
        return -w - 1 / (w + 2 / w), 1 / (w * w) - 1
    hazard = 2 * math.exp(-0.5 * w * w - _LOG_ROOT_2PI) / math.erfc(w * math.sqrt(0.5))
    return -hazard, hazard * (w - hazard)


@cache
def tabulate(law: int) -> FloatArray:
    """Taylor terms of a row's log-likelihood and likelihood, by event flag and residual.

    Looking them up is three times as fast as calling exp and erfc, and good to six digits.
    """
    residuals = np.arange(_TABLE_START, _TABLE_END[law], 1 / _PER_UNIT)
    table = np.empty((2, len(residuals), 6))
    for event in (False, True):
        value, likelihood, _, first, second = np.array(
            [(*_row(law, w, event), *_slopes(law, w, event)) for w in residuals]
        ).T
        curved = likelihood * (second + first**2) / 2
        table[int(event)] = np.array(
            [value, first, second / 2, likelihood, likelihood * first, curved]
        ).T
    return table


@kernel
def _cell(table: FloatArray, w: float) -> tuple[int, float]:
    """The nearest entry and the distance from it; -1 outside the table."""
    place = (w - _TABLE_START) * _PER_UNIT + 0.5
    if not 0 <= place < table.shape[1]:
        return -1, 0.0
    return int(place), (place - int(place) - 0.5) / _PER_UNIT


@kernel
def _taylor(table: FloatArray, event: int, cell: int, first: int, gap: float) -> float:
    curved = table[event, cell, first + 1] + gap * table[event, cell, first + 2]
    return table[event, cell, first] + gap * curved


@kernel
def _centre(
    law: int,
    table: FloatArray,
    w: FloatArray,
    event: BoolArray,
    first: int,
    last: int,
    spread: float,
) -> tuple[float, float]:
    """Roughly the mode of a cluster's effect, by bracketed Newton steps, and the step to use."""
    effect, low, high, reach, curvature = 0.0, -np.inf, np.inf, 2.0, 1.0
    for _ in range(400):
        slope, curvature = -effect / spread**2, 1 / spread**2
        for i in range(first, last):
            cell, gap = _cell(table, w[i] - effect)
            if cell < 0:
                one, two = _slopes(law, w[i] - effect, event[i])
            else:
                two = 2 * table[int(event[i]), cell, 2]
                one = table[int(event[i]), cell, 1] + two * gap
            slope -= one
            curvature -= two
        low, high = (effect, high) if slope > 0 else (low, effect)
        step = slope / curvature
        if abs(step) > reach:
            step, reach = math.copysign(reach, step), 2 * reach
        if law == _EXTREME_VALUE and step > 0.9:  # Down its wall, Newton only ever steps by 1.
            step = max(step, math.log(slope / (last - first + abs(effect) / spread**2)))
        effect += step
        if slope * slope < 0.1 * curvature and abs(step) < 0.3:
            break
        if not low < effect < high:
            effect = (low + high) / 2
    return effect, 1 / math.sqrt(curvature / 1.2**2 + 1 / _WIDEST_STEP[law] ** 2)


@kernel
def integrate_rows(
    law: int,
    table: FloatArray,
    w: FloatArray,
    event: BoolArray,
    bounds: IntArray,
    spreads: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each row of `w`: the log-likelihood, the five row averages of `Given`, and cumulants."""
    points, n = w.shape
    loglik, by_row = np.zeros(points), np.zeros((5, points, n))
    cumulants = np.zeros((3, points, len(bounds) - 1))
    values, likelihoods, survivals = np.empty(n), np.empty(n), np.empty(n)
    for k in range(points):
        spread, residuals = spreads[k], w[k]
        mean, square, likelihood = by_row[0, k], by_row[1, k], by_row[2, k]
        surprise, failing = by_row[3, k], by_row[4, k]
        for cluster in range(len(bounds) - 1):
            first, last = bounds[cluster], bounds[cluster + 1]
            centre, step = _centre(law, table, residuals, event, first, last, spread)
            peak = mass = moment_1 = moment_2 = moment_3 = 0.0
            node, direction, count = 0, 1, 0
            while True:
                offset = node * step
                effect = centre + offset
                # The worst row is kept out of the sum: it may be too large to subtract again.
                rest, worst = -0.5 * (effect / spread) ** 2, 0.0
                for i in range(first, last):
                    cell, gap = _cell(table, residuals[i] - effect)
                    if cell < 0:
                        value, likelihoods[i], survivals[i] = _row(
                            law, residuals[i] - effect, event[i]
                        )
                    else:
                        value = _taylor(table, int(event[i]), cell, 0, gap)
                        likelihoods[i] = _taylor(table, int(event[i]), cell, 3, gap)
                        survivals[i] = _taylor(table, 0, cell, 3, gap)
                    values[i] = value
                    rest += max(value, worst)
                    worst = min(value, worst)
                if node == 0:
                    peak = rest + worst
                weight = math.exp(rest + worst - peak)
                mass += weight
                moment_1 += weight * offset
                moment_2 += weight * offset**2
                moment_3 += weight * offset**3
                # The more nodes it took to get here, the more of them a tail still holds.
                count += 1
                negligible = 5e-4 / max(count / 7, 1.0) ** 2
                more = weight > negligible * mass
                for i in range(first, last):
                    value = values[i]
                    if value > -200:
                        without = weight / likelihoods[i]
                    else:
                        without = math.exp(min(rest + (worst - value) - peak, 300.0))
                    mean[i] += weight * value
                    square[i] += weight * value * value
                    likelihood[i] += weight * likelihoods[i]
                    surprise[i] += without
                    failing[i] += without * (1 - survivals[i])
                    more |= without > 8 * negligible * surprise[i]
                if not more or abs(node) == _MOST_NODES:
                    if direction < 0:
                        break
                    node, direction = 0, -1
                node += direction
            loglik[k] += peak + math.log(mass * step / spread) - _LOG_ROOT_2PI
            for i in range(first, last):
                mean[i] /= mass
                square[i] = square[i] / mass - mean[i] ** 2
                likelihood[i] /= mass
                failing[i] /= surprise[i]
                surprise[i] /= mass
            shift, second = moment_1 / mass, moment_2 / mass
            cumulants[0, k, cluster] = centre + shift
            cumulants[1, k, cluster] = second - shift**2
            cumulants[2, k, cluster] = moment_3 / mass - 3 * shift * second + 2 * shift**3
    return loglik, by_row, cumulants


@kernel
def integrate_derivatives(
    law: int,
    table: FloatArray,
    w: FloatArray,
    event: BoolArray,
    bounds: IntArray,
    spread: float,
    design: FloatArray,
) -> tuple[float, FloatArray, FloatArray, FloatArray]:
    """The log-likelihood, each row's mean slope and curvature, and the scores' covariance.

    In a large cluster the last two nearly cancel, so the nodes are closer and reach further here.
    """
    n, size = design.shape
    loglik, between = 0.0, np.zeros((size, size))
    mean_slope, mean_curvature = np.zeros(n), np.zeros(n)
    slope, curvature, central_slope = np.empty(n), np.empty(n), np.empty(n)
    scores, weights = np.empty((2 * _MOST_NODES + 1, size)), np.empty(2 * _MOST_NODES + 1)
    for cluster in range(len(bounds) - 1):
        first, last = bounds[cluster], bounds[cluster + 1]
        centre, step = _centre(law, table, w, event, first, last, spread)
        step *= 0.7
        peak = mass = 0.0
        node, direction, count = 0, 1, 0
        while True:
            effect = centre + node * step
            total = -0.5 * (effect / spread) ** 2
            scores[count] = 0.0
            for i in range(first, last):
                total += _row(law, w[i] - effect, event[i])[0]
                slope[i], curvature[i] = _slopes(law, w[i] - effect, event[i])
                if node == 0:
                    central_slope[i] = slope[i]
                for a in range(size):
                    scores[count, a] += (slope[i] - central_slope[i]) * design[i, a]
            if node == 0:
                peak = total
            weight = weights[count] = math.exp(total - peak)
            mass += weight
            count += 1
            for i in range(first, last):
                mean_slope[i] += weight * slope[i]
                mean_curvature[i] += weight * curvature[i]
            if not weight * (last - first) > 1e-7 * mass or abs(node) == _MOST_NODES:
                if direction < 0:
                    break
                node, direction = 0, -1
            node += direction
        loglik += peak + math.log(mass * step / spread) - _LOG_ROOT_2PI
        for i in range(first, last):
            mean_slope[i] /= mass
            mean_curvature[i] /= mass
        _add_covariance(between, scores, weights, count, mass)
    return loglik, mean_slope, mean_curvature, between


@kernel
def _add_covariance(
    total: FloatArray, scores: FloatArray, weights: FloatArray, count: int, mass: float
) -> None:
    size = len(total)
    for a in range(size):
        mean = 0.0
        for node in range(count):
            mean += weights[node] * scores[node, a]
        for node in range(count):
            scores[node, a] -= mean / mass
    for node in range(count):
        for a in range(size):
            weighted = weights[node] / mass * scores[node, a]
            for b in range(size):
                total[a, b] += weighted * scores[node, b]
