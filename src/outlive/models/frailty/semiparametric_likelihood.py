"""The frailty likelihood with a free jump at each event time, profiled over those jumps.

The information in the log jumps is a diagonal less one outer product for each cluster. It is never
formed: multiplying by it takes two passes over the rows, and conjugate gradients need a dozen such
products however many event times there are.
"""

from functools import cached_property

import numpy as np

from outlive.evaluation.partial_likelihood import weighted_gram
from outlive.evaluation.risk_sets import RiskSets
from outlive.families.law import FrailtyLaw, Moment
from outlive.models.frailty.rows import Rows
from outlive.numerics.arrays import FloatArray
from outlive.numerics.conjugate import conjugate_step
from outlive.numerics.optimize import Derivatives

_SETTLED = 1e-7  # A Newton step that promises less than this is taken on trust.
_MOST_STEPS = 100
_MOST_PRODUCTS = 300


class Stretches:
    """The spans of time that enter the likelihood, each summed into one term of it.

    A cluster has a term for its whole exposure and, if it was truncated, one of `sign` -1 for its
    exposure before entry. Spans that hold no event time add nothing and are left out.
    """

    def __init__(self, rows: Rows, has_start: bool) -> None:
        n, late = len(rows.time), np.flatnonzero(rows.truncated)
        self.n_clusters = n_clusters = int(rows.cluster.max()) + 1
        row = np.append(np.arange(n), late)
        time = np.append(rows.time, rows.start[late])
        event = np.append(rows.event, np.zeros(len(late), dtype=bool))
        start = np.append(np.where(rows.truncated, -1, rows.start), np.full(len(late), -1))
        if not has_start:
            start[:] = -1  # An event may then fall at time 0.
        term = np.append(rows.cluster, rows.cluster[late] + n_clusters)
        order = np.argsort(time)  # So that each pass reads the jumps in order.
        spans = RiskSets(time[order], event[order], start[order], rows.strata[row[order]]).spans
        kept = order[spans[:, 0] < spans[:, 1]]
        self.row = row[kept]
        self.sets = RiskSets(time[kept], event[kept], start[kept], rows.strata[self.row])
        self.terms, self.owner = np.unique(term[kept], return_inverse=True)
        self.sign = np.where(self.terms < n_clusters, 1.0, -1.0)
        self.events = np.bincount(self.owner[event[kept]], minlength=len(self.terms))
        self.centre = rows.x.mean(axis=0)
        self.x = rows.x[self.row] - self.centre
        self.event_x = self.x[event[kept]].sum(axis=0)
        self.count = self.sets.count.astype(float)
        # So that no frailty gives Breslow's partial likelihood.
        self.constant = self.count @ (1 - np.log(self.count))

    def breslow(self, coef: FloatArray) -> FloatArray:
        """The log jumps without frailty."""
        at_risk = self.sets.at_risk(self.sign[:, None], np.exp(self.x @ coef), self.owner)
        return np.log(self.count / np.maximum(at_risk[:, 0], 1e-300))


class Point:
    """The likelihood at given coefficients and v (`theta`) and log jumps."""

    def __init__(
        self, data: Stretches, law: FrailtyLaw, theta: FloatArray, log_jumps: FloatArray
    ) -> None:
        self.data, self.theta, self.log_jumps = data, theta, log_jumps
        self.jumps = np.exp(log_jumps)[:, None]
        self.risk = np.exp(data.x @ theta[:-1])
        self.hazard = self.risk * data.sets.accrued(self.jumps)[:, 0]
        self.exposure = np.bincount(data.owner, self.hazard).astype(float, copy=False)
        self.value = -np.inf
        if np.isfinite(self.exposure).all() and self.exposure.all():
            moment = law.log_moment(data.events, self.exposure, theta[-1])
            self.moment = Moment(*(data.sign * part for part in moment))
            self.value = data.count @ log_jumps + data.event_x @ theta[:-1] + data.constant
            self.value += self.moment.value.sum()

    def exposure_change(self, change: FloatArray) -> FloatArray:
        """How each term's exposure follows these columns of changes in the log jumps."""
        return self.data.sets.accrued_by(self.jumps * change, self.risk, self.data.owner)

    def by_jump(self, by_term: FloatArray) -> FloatArray:
        """Columns of values, each times its term's hazard at a jump, summed for that jump."""
        totals = self.data.sets.at_risk(by_term, self.risk, self.data.owner)
        totals *= self.jumps
        return totals

    @cached_property
    def exposure_gradient(self) -> FloatArray:
        """In the coefficients, with the jumps held still; a row for each term."""
        sums = [np.bincount(self.data.owner, x * self.hazard) for x in self.data.x.T]
        return np.array(sums, dtype=float).reshape(-1, len(self.exposure)).T

    @cached_property
    def expected(self) -> FloatArray:
        """The events expected at each jump, given what the data say of the frailties."""
        return self.by_jump(-self.moment.ds[:, None])[:, 0]

    @cached_property
    def cross(self) -> FloatArray:
        """The second derivatives in a log jump and an entry of theta."""
        data, moment = self.data, self.moment
        through = np.column_stack([moment.dss[:, None] * self.exposure_gradient, moment.dsv])
        cross = data.sets.at_risk(through, self.risk, data.owner)
        cross[:, :-1] += data.sets.at_risk(data.x, moment.ds[data.owner] * self.risk)
        cross *= self.jumps
        return cross

    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        """The gradient and Hessian in theta, with the jumps held still."""
        data, moment, slopes = self.data, self.moment, self.exposure_gradient
        hessian = np.empty((len(self.theta), len(self.theta)))
        hessian[:-1, :-1] = weighted_gram(data.x, moment.ds[data.owner] * self.hazard)
        hessian[:-1, :-1] += weighted_gram(slopes, moment.dss)
        hessian[-1] = hessian[:, -1] = np.append(moment.dsv @ slopes, moment.dvv.sum())
        return np.append(data.event_x + moment.ds @ slopes, moment.dv.sum()), hessian

    def solve(self, right: FloatArray, accuracy: float = 1e-7) -> tuple[FloatArray, bool]:
        """The inverse information of the log jumps times `right`, and whether that was reached.

        Away from the maximum the diagonal is the logarithmic mean of the events seen and expected,
        which makes a Newton step exact without frailty.
        """
        count = self.data.count
        gap = np.log(np.maximum(self.expected / count, 0.05))
        diagonal = count * np.where(gap == 0, 1, np.expm1(gap) / (gap + (gap == 0)))
        found, left = np.zeros_like(right), right.copy()
        direction = left / diagonal[:, None]
        size = np.einsum("ij,ij->j", left, direction)
        goal = size * accuracy**2
        for products in range(_MOST_PRODUCTS):
            going = size > goal
            if not going.any():
                return found, bool(np.isfinite(size).all())
            shared = self.moment.dss[:, None] * self.exposure_change(direction)
            image = self.by_jump(shared)
            if not conjugate_step(diagonal, image, going, direction, found, left, size):
                return found if products else direction, False
        return found, False


class ProfileLikelihood:
    """A function of the coefficients and v. Each call starts from the best point so far.

    `slopes` holds the derivatives in theta of that point's log jumps.
    """

    def __init__(self, data: Stretches, law: FrailtyLaw) -> None:
        self.data, self.law = data, law
        self._best: tuple[Point, FloatArray, FloatArray] | None = None

    def __call__(self, theta: FloatArray) -> Derivatives:
        found = self.settle(theta)
        if found is None:
            return -np.inf, theta, np.eye(len(theta))
        point, step, slopes = found
        gradient, hessian = point.derivatives()
        value = point.value + (self.data.count - point.expected) @ step / 2
        return value, gradient + step @ point.cross, hessian + point.cross.T @ slopes

    def settle(
        self, theta: FloatArray, tolerance: float = _SETTLED
    ) -> tuple[Point, FloatArray, FloatArray] | None:
        """The best jumps for `theta`, with the step still to go and their slopes in theta."""
        point, gain = self._first(theta), np.inf
        for _ in range(_MOST_STEPS):
            if point is None or not np.isfinite(point.value):
                return None
            score = (self.data.count - point.expected)[:, None]
            near = gain < 1e-3 or float(score[:, 0] ** 2 @ (1 / self.data.count)) < tolerance
            right = np.hstack([score, point.cross]) if near else score
            solved, reached = point.solve(right, 1e-6 if near else 1e-2)
            step = solved[:, 0]
            gain = float(score[:, 0] @ step)
            if near and reached and gain < tolerance:
                found = point, step, solved[:, 1:]
                if self._best is None or point.value > self._best[0].value:
                    self._best = found
                return found
            point = self._advance(point, step)
        return None

    def _first(self, theta: FloatArray) -> Point | None:
        if self._best is not None:
            best, step, slopes = self._best
            change = step + slopes @ (theta - best.theta)
            if np.abs(change).max() < 3:
                return Point(self.data, self.law, theta, best.log_jumps + change)
        return Point(self.data, self.law, theta, self.data.breslow(theta[:-1]))

    def _advance(self, point: Point, step: FloatArray) -> Point | None:
        step = step * min(1, 4 / max(np.abs(step).max(), 1))
        for _ in range(20):
            trial = Point(self.data, self.law, point.theta, point.log_jumps + step)
            if trial.value >= point.value - 1e-12 * abs(point.value):
                return trial
            step = step / 2
        return None
