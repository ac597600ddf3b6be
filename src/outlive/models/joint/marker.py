"""The linear mixed model's algebra, on each subject's cross-products.

Readings are y = Xβ + Zb + e, with e ~ N(0, σ²I) and b ~ N(0, σ²ΛΛ'). The `variance` parameters are
the lower triangle of Λ, row by row, and then log σ. They need no bounds, and a singular covariance
is an ordinary point. An evaluation costs the same however many readings a subject has.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from outlive.numerics.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Sums over each subject's readings; the first axis runs over subjects.

    The marker enters as its residual from the coefficients `origin`, so that nothing cancels.
    """

    count: FloatArray
    xx: FloatArray
    zx: FloatArray
    zz: FloatArray
    xy: FloatArray
    zy: FloatArray
    yy: FloatArray
    origin: FloatArray

    @classmethod
    def of(
        cls,
        x: FloatArray,
        z: FloatArray,
        y: FloatArray,
        owner: IntArray,
        n_subjects: int,
        origin: FloatArray | None = None,
    ) -> "CrossProducts":
        """From readings and the subject of each. `origin` defaults to least squares."""
        if origin is None:
            scale = np.linalg.norm(x, axis=0)
            origin = np.linalg.lstsq(x / scale, y)[0] / scale
        columns = np.vstack([x.T, z.T, y - x @ origin])
        sums = np.empty((n_subjects, len(columns), len(columns)))
        for i, j in zip(*np.tril_indices(len(columns))):
            sums[:, i, j] = sums[:, j, i] = np.bincount(owner, columns[i] * columns[j], n_subjects)
        xs, zs = slice(x.shape[1]), slice(x.shape[1], -1)
        blocks = ((xs, xs), (zs, xs), (zs, zs), (xs, -1), (zs, -1), (-1, -1))
        xx, zx, zz, xy, zy, yy = (sums[:, rows, across].copy() for rows, across in blocks)
        count = np.bincount(owner, minlength=n_subjects).astype(float)
        return cls(count, xx, zx, zz, xy, zy, yy, origin)

    def take(self, subjects: slice | IntArray) -> "CrossProducts":
        """The same for some of the subjects."""
        parts = (self.count, self.xx, self.zx, self.zz, self.xy, self.zy, self.yy)
        count, xx, zx, zz, xy, zy, yy = (part[subjects] for part in parts)
        return CrossProducts(count, xx, zx, zz, xy, zy, yy, self.origin)

    def residuals(self, beta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """X'r, Z'r and r'r for r = y - Xβ, by subject and row of `beta`."""
        shift = beta - self.origin
        xr = self.xy[:, None] - times_matrix(self.xx, shift.T).mT
        zr = self.zy[:, None] - times_matrix(self.zx, shift.T).mT
        rr = self.yy[:, None] - np.einsum("ngp,gp->ng", xr + self.xy[:, None], shift)
        return xr, zr, rr

    def start(self) -> FloatArray:
        """Variance parameters that split the least-squares residual evenly between b and e."""
        readings, q = self.count.sum(), self.zz.shape[1]
        factor = np.linalg.cholesky(np.linalg.inv(self.zz.sum(axis=0) / readings) / q)
        return np.append(factor[triangle(q)], np.log(self.yy.sum() / readings / 2) / 2)


class MarkerHessian(NamedTuple):
    """Second derivatives, summed over subjects: by class where β is involved."""

    beta: FloatArray
    cross: FloatArray
    variance: FloatArray


class MarkerDensity:
    """The marker's marginal density under each row of `beta`, which is a class's coefficients.

    Arrays run over subjects, then classes. A subject with no readings has a density of 1.
    """

    def __init__(self, products: CrossProducts, beta: FloatArray, variance: FloatArray) -> None:
        self._products = products
        self._factor, self._sigma2 = relative_factor(variance), np.exp(2 * variance[-1])
        inner = sandwich(self._factor.T, products.zz) + np.eye(len(self._factor))
        self._inverse, log_determinant = invert(inner)
        self._shrink = sandwich(self._factor, self._inverse)
        self._xr, self._zr, rr = products.residuals(beta)
        self.random_effects: FloatArray = self._zr @ self._shrink
        """The mean of b given the readings."""
        self._squares = (
            rr - np.einsum("ngq,ngq->ng", self._zr, self.random_effects)
        ) / self._sigma2
        constant = products.count * np.log(2 * np.pi * self._sigma2) + log_determinant
        self.log_density: FloatArray = -(constant[:, None] + self._squares) / 2

    @property
    def random_covariance(self) -> FloatArray:
        """The covariance of b given the readings, which is the same in every class."""
        return self._sigma2 * self._shrink

    def spherical(self) -> tuple[FloatArray, FloatArray]:
        """The mean and covariance of u given the readings, where b = Λu."""
        return times_matrix(self._zr, self._factor) @ self._inverse, self._sigma2 * self._inverse

    @cached_property
    def beta_score(self) -> FloatArray:
        """Derivatives of `log_density` in the class's own coefficients."""
        return (self._xr - self.random_effects @ self._products.zx) / self._sigma2

    @cached_property
    def variance_score(self) -> FloatArray:
        """Derivatives of `log_density` in the variance parameters."""
        rows, columns = triangle(len(self._factor))
        outer = self._zvr[..., rows] * times_matrix(self._zvr, self._factor)[..., columns]
        trace = times_matrix(self._zvz, self._factor)[:, None, rows, columns]
        by_sigma = self._squares - self._products.count[:, None]
        return np.concatenate([outer / self._sigma2 - trace, by_sigma[..., None]], axis=2)

    def hessian(self, weights: FloatArray) -> MarkerHessian:
        """Second derivatives of `log_density`, summed with a weight per subject and class."""
        products, (n, classes) = self._products, weights.shape
        q, p = products.zx.shape[1:]
        shrunk = self._shrink @ products.zx
        xvx = products.xx - products.zx.mT @ shrunk
        zvx = products.zx - products.zz @ shrunk
        weighted = weights[..., None] * self._zvr / self._sigma2
        mixed = (weighted.reshape(n, -1).T @ zvx.reshape(n, -1)).reshape(classes, q * q, p)
        by_factor = -mixed.mT @ _covariance_slopes(self._factor).reshape(-1, q * q).T
        by_sigma = -2 * np.einsum("ng,ngp->gp", weights, self.beta_score)
        return MarkerHessian(
            -(weights.T @ xvx.reshape(n, -1)).reshape(classes, p, p) / self._sigma2,
            np.concatenate([by_factor, by_sigma[..., None]], axis=2),
            self._variance_hessian(weights, weighted.mT @ self._zvr),
        )

    def _variance_hessian(self, weights: FloatArray, outer: FloatArray) -> FloatArray:
        n, q = self._zvz.shape[:2]
        rows, columns = triangle(q)
        slopes = _covariance_slopes(self._factor)
        expected = weights.sum(axis=1)[:, None, None] * self._zvz
        pairs = (expected / 2 - outer).reshape(n, -1).T @ self._zvz.reshape(n, -1)
        pairs = pairs.reshape(q, q, q, q).transpose(0, 2, 1, 3).reshape(q * q, q * q)
        flat, total = slopes.reshape(-1, q * q), outer.sum(axis=0)
        bend = (total - expected.sum(axis=0))[rows][:, rows] * (columns == columns[:, None])
        hessian = np.empty((len(rows) + 1, len(rows) + 1))
        hessian[:-1, :-1] = flat @ pairs @ flat.T + bend
        hessian[-1, :-1] = hessian[:-1, -1] = -flat @ total.ravel()
        hessian[-1, -1] = -2 * np.vdot(weights, self._squares)
        return hessian

    @cached_property
    def _zvz(self) -> FloatArray:
        zz = self._products.zz
        return zz - zz @ self._shrink @ zz

    @cached_property
    def _zvr(self) -> FloatArray:
        return self._zr - self.random_effects @ self._products.zz


@cache
def triangle(size: int) -> tuple[IntArray, IntArray]:
    """The rows and columns of a lower triangle."""
    rows, columns = np.tril_indices(size)
    return rows, columns


def relative_factor(variance: FloatArray) -> FloatArray:
    """Λ from the variance parameters."""
    size = int(np.sqrt(2 * (len(variance) - 1)))
    factor = np.zeros((size, size))
    factor[triangle(size)] = variance[:-1]
    return factor


def random_covariance(variance: FloatArray) -> FloatArray:
    """The covariance of the random effects."""
    factor = relative_factor(variance) * np.exp(variance[-1])
    return factor @ factor.T


def variance_names(terms: tuple[str, ...]) -> list[str]:
    """What `variance_components` gives, for these random effects."""
    pairs = [(terms[row], terms[column]) for row, column in zip(*triangle(len(terms)))]
    return [f"var:{a}" if a == b else f"cov:{b},{a}" for a, b in pairs] + ["sigma"]


def variance_components(variance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The covariance's lower triangle and σ, and their derivatives (a row for each of them)."""
    factor, sigma = relative_factor(variance), np.exp(variance[-1])
    rows, columns = triangle(len(factor))
    entries = random_covariance(variance)[rows, columns]
    slopes = np.zeros((len(variance), len(variance)))
    slopes[:-1, :-1] = sigma**2 * _covariance_slopes(factor)[:, rows, columns].T
    slopes[:, -1] = np.append(2 * entries, sigma)
    return np.append(entries, sigma), slopes


def times_matrix(stack: FloatArray, matrix: FloatArray) -> FloatArray:
    """`stack @ matrix` as one product, which is far quicker than many small ones."""
    flat = stack.reshape(int(np.prod(stack.shape[:-1])), len(matrix))
    return (flat @ matrix).reshape(*stack.shape[:-1], matrix.shape[1])


def sandwich(matrix: FloatArray, stack: FloatArray) -> FloatArray:
    """`matrix @ stack @ matrix.T` for a stack of symmetric matrices."""
    return times_matrix(times_matrix(stack, matrix.T).mT, matrix.T)


def invert(stack: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Inverses and log determinants of small positive definite matrices, all swept at once.

    A matrix that overflowed gives NaN, where LAPACK would raise.
    """
    swept = stack.transpose(1, 2, 0).copy()
    log_determinant = np.zeros(len(stack))
    for k in range(len(swept)):
        pivot, column = swept[k, k].copy(), swept[k].copy()
        row = column / pivot
        swept -= column[:, None] * row
        swept[k] = swept[:, k] = row
        swept[k, k] = -1 / pivot
        log_determinant += np.log(pivot)
    return np.ascontiguousarray(-swept.transpose(2, 0, 1)), log_determinant


def _covariance_slopes(factor: FloatArray) -> FloatArray:
    """The derivative of ΛΛ' in each free entry of Λ."""
    rows, columns = triangle(len(factor))
    half = np.eye(len(factor))[rows][:, :, None] * factor.T[columns][:, None, :]
    return half + half.mT
