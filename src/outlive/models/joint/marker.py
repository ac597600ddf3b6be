"""The linear mixed model's algebra, on each subject's cross-products.

Readings are y = Xβ + Zb + e, with e ~ N(0, σ²I) and b ~ N(0, σ²ΛΛ'). The `variance` parameters are
the lower triangle of Λ, row by row, and then log σ. They need no bounds, and a singular covariance
is an ordinary point. An evaluation costs the same however many readings a subject has.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np

from outlive.numerics.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Sums over each subject's readings; the last axis runs over subjects.

    The marker enters as its residual from the coefficients `origin`, so that nothing cancels.
    """

    count: FloatArray
    xx: FloatArray
    xz: FloatArray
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
        sums = np.empty((len(columns), len(columns), n_subjects))
        for i, j in zip(*triangle(len(columns))):
            sums[i, j] = sums[j, i] = np.bincount(owner, columns[i] * columns[j], n_subjects)
        xs, zs = slice(x.shape[1]), slice(x.shape[1], -1)
        blocks = ((xs, xs), (xs, zs), (zs, zs), (xs, -1), (zs, -1), (-1, -1))
        xx, xz, zz, xy, zy, yy = (sums[block].copy() for block in blocks)
        count = np.bincount(owner, minlength=n_subjects).astype(float)
        return cls(count, xx, xz, zz, xy, zy, yy, origin)

    def take(self, subjects: IntArray) -> "CrossProducts":
        """The same for some of the subjects."""
        parts = (self.count, self.xx, self.xz, self.zz, self.xy, self.zy, self.yy)
        count, xx, xz, zz, xy, zy, yy = (part.take(subjects, axis=-1) for part in parts)
        return CrossProducts(count, xx, xz, zz, xy, zy, yy, self.origin)

    def residuals(self, beta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """X'r, Z'r and r'r for r = y - Xβ, with a first axis for the rows of `beta`."""
        shift = beta - self.origin
        xr, zr = self.xy - _combined(shift, self.xx), self.zy - _combined(shift, self.xz)
        return xr, zr, self.yy - shift @ self.xy - (shift[:, None] @ xr)[:, 0]

    def start(self) -> FloatArray:
        """Variance parameters that split the least-squares residual evenly between b and e."""
        readings, q = self.count.sum(), len(self.zz)
        factor = np.linalg.cholesky(np.linalg.inv(self.zz.sum(axis=2) / readings) / q)
        return np.append(factor[triangle(q)], np.log(self.yy.sum() / readings / 2) / 2)


class MarkerHessian(NamedTuple):
    """Second derivatives, summed over subjects: by class where β is involved."""

    beta: FloatArray
    cross: FloatArray
    variance: FloatArray


class MarkerDensity:
    """The marker's marginal density under each row of `beta`, which is a class's coefficients.

    Arrays run over classes first and subjects last. A subject with no readings has a density of 1.
    """

    def __init__(self, products: CrossProducts, beta: FloatArray, variance: FloatArray) -> None:
        self._products = products
        self._factor, self._sigma2 = relative_factor(variance), np.exp(2 * variance[-1])
        inner = sandwich(self._factor.T, products.zz) + np.eye(len(self._factor))[..., None]
        self._inverse, log_determinant = invert(inner)
        self._shrink = sandwich(self._factor, self._inverse)
        self._xr, self._zr, rr = products.residuals(beta)
        self.random_effects = _applied(self._shrink, self._zr)
        """The mean of b given the readings."""
        explained = np.einsum("gqn,gqn->gn", self._zr, self.random_effects)
        self._squares = (rr - explained) / self._sigma2
        constant = products.count * np.log(2 * np.pi * self._sigma2) + log_determinant
        self.log_density: FloatArray = (constant + self._squares) / -2

    @property
    def random_covariance(self) -> FloatArray:
        """The covariance of b given the readings, which is the same in every class."""
        return self._sigma2 * self._shrink

    def spherical(self) -> tuple[FloatArray, FloatArray]:
        """The mean and covariance of u given the readings, where b = Λu."""
        return _applied(self._inverse, self._factor.T @ self._zr), self._sigma2 * self._inverse

    @cached_property
    def beta_score(self) -> FloatArray:
        """Derivatives of `log_density` in the class's own coefficients."""
        return (self._xr - _applied(self._products.xz, self.random_effects)) / self._sigma2

    @cached_property
    def variance_score(self) -> FloatArray:
        """Derivatives of `log_density` in the variance parameters."""
        rows, columns = triangle(len(self._factor))
        outer = self._zvr[:, rows] * (self._factor.T / self._sigma2 @ self._zvr)[:, columns]
        trace = (self._factor.T @ self._zvz)[rows, columns]
        by_sigma = self._squares - self._products.count
        return np.concatenate([outer - trace, by_sigma[:, None]], axis=1)

    def hessian(self, weights: FloatArray) -> MarkerHessian:
        """Second derivatives of `log_density`, summed with a weight per class and subject."""
        products, (classes, n) = self._products, weights.shape
        p, q = products.xz.shape[:2]
        shrunk = _applied(self._shrink, products.xz)
        xvx = products.xx - _applied(products.xz, shrunk)
        xvz = products.xz - _applied(products.zz, shrunk)
        slopes = _covariance_slopes(self._factor).reshape(-1, q * q)
        weighted = (weights / self._sigma2)[:, None] * self._zvr
        mixed = (xvz.reshape(-1, n) @ weighted.mT).reshape(classes, p, q * q)
        by_sigma = -2 * (self.beta_score @ weights[..., None])
        outer = np.einsum("gan,gbn->abn", weighted, self._zvr)
        return MarkerHessian(
            (weights @ xvx.reshape(-1, n).T).reshape(classes, p, p) / -self._sigma2,
            np.concatenate([mixed @ -slopes.T, by_sigma], axis=2),
            self._variance_hessian(weights, outer, slopes),
        )

    def _variance_hessian(
        self, weights: FloatArray, outer: FloatArray, slopes: FloatArray
    ) -> FloatArray:
        q, n = self._zvz.shape[1:]
        rows, columns = triangle(q)
        expected = weights.sum(axis=0) * self._zvz
        pairs = (expected / 2 - outer).reshape(-1, n) @ self._zvz.reshape(-1, n).T
        pairs = pairs.reshape(q, q, q, q).transpose(0, 2, 1, 3).reshape(q * q, q * q)
        total = outer.sum(axis=2)
        bend = (total - expected.sum(axis=2))[rows[:, None], rows] * (columns == columns[:, None])
        hessian = np.empty((len(rows) + 1, len(rows) + 1))
        hessian[:-1, :-1] = slopes @ pairs @ slopes.T + bend
        hessian[-1, :-1] = hessian[:-1, -1] = -slopes @ total.ravel()
        hessian[-1, -1] = -2 * np.vdot(weights, self._squares)
        return hessian

    @cached_property
    def _zvz(self) -> FloatArray:
        zz = self._products.zz
        return zz - _applied(zz, _applied(self._shrink, zz))

    @cached_property
    def _zvr(self) -> FloatArray:
        return self._zr - _applied(self._products.zz, self.random_effects)


@cache
def triangle(size: int) -> tuple[IntArray, IntArray]:
    """The rows and columns of a lower triangle."""
    rows, columns = np.tril_indices(size)
    return rows, columns


def relative_factor(variance: FloatArray) -> FloatArray:
    """Λ from the variance parameters."""
    size = isqrt(2 * (len(variance) - 1))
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


def sandwich(matrix: FloatArray, stack: FloatArray) -> FloatArray:
    """`matrix @ S @ matrix.T` for each matrix S along the last axis of `stack`."""
    return matrix @ _combined(matrix, stack)


def invert(stack: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Inverses and log determinants of small positive definite matrices along the last axis.

    A matrix that overflowed gives NaN, where LAPACK would raise.
    """
    swept, pivots = stack.copy(), np.empty(stack.shape[1:])
    for k in range(len(swept)):
        pivots[k] = swept[k, k]
        row = swept[k] / pivots[k]
        swept -= swept[k][:, None] * row
        swept[k] = swept[:, k] = row
        swept[k, k] = -1 / pivots[k]
    return -swept, np.log(pivots).sum(axis=0)


def _combined(matrix: FloatArray, stack: FloatArray) -> FloatArray:
    """`matrix` times the first axis of `stack`."""
    return (matrix @ stack.reshape(len(stack), -1)).reshape(len(matrix), *stack.shape[1:])


def _applied(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Each subject's matrix times each of that subject's vectors."""
    return np.einsum("abn,gbn->gan", matrices, vectors)


def _covariance_slopes(factor: FloatArray) -> FloatArray:
    """The derivative of ΛΛ' in each free entry of Λ."""
    rows, columns = triangle(len(factor))
    half = np.eye(len(factor))[rows][:, :, None] * factor.T[columns][:, None, :]
    return half + half.mT
