import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from outlive.models.joint.marker import (
    CrossProducts,
    MarkerDensity,
    random_covariance,
    variance_components,
)
from outlive.numerics.differences import jacobian


def problem(q):
    rng = np.random.default_rng(q)
    owner = np.repeat(np.arange(6), [3, 1, 0, 5, 2, 7])
    x, z, y = rng.normal(size=(18, 3)), rng.normal(size=(18, q)), rng.normal(size=18)
    variance = rng.normal(size=q * (q + 1) // 2 + 1) / 2
    return x, z, y, owner, rng.normal(size=(2, 3)), variance


@pytest.mark.parametrize("q", [1, 2, 3])
def test_density_and_random_effects_match_the_full_covariance_matrix(q):
    x, z, y, owner, beta, variance = problem(q)
    density = MarkerDensity(CrossProducts.of(x, z, y, owner, 6), beta, variance)
    between = random_covariance(variance)
    for subject in (0, 1, 3):
        own = owner == subject
        total = z[own] @ between @ z[own].T + np.exp(2 * variance[-1]) * np.eye(own.sum())
        gain, residual = between @ z[own].T @ np.linalg.inv(total), y[own] - x[own] @ beta[1]
        assert_allclose(
            density.log_density[1, subject], multivariate_normal.logpdf(residual, cov=total)
        )
        assert_allclose(density.random_effects[1, :, subject], gain @ residual)
        assert_allclose(density.random_covariance[..., subject], between - gain @ z[own] @ between)
    assert_allclose(density.log_density[:, 2], 0)
    assert_allclose(density.random_covariance[..., 2], between)


@pytest.mark.parametrize("q", [1, 2, 3])
def test_derivatives_match_finite_differences(q):
    x, z, y, owner, beta, variance = problem(q)
    products = CrossProducts.of(x, z, y, owner, 6)
    weights = np.random.default_rng(0).random((2, 6))

    def at(theta):
        return MarkerDensity(products, theta[:6].reshape(2, 3), theta[6:])

    def gradient(theta):
        by_beta = np.einsum("gn,gpn->gp", weights, at(theta).beta_score)
        return np.append(by_beta, np.einsum("gn,gvn->v", weights, at(theta).variance_score))

    theta = np.append(beta, variance)
    slopes = jacobian(lambda theta: (weights * at(theta).log_density).sum(), theta)
    assert_allclose(gradient(theta), slopes, atol=1e-6)
    bends, hessian = jacobian(gradient, theta), at(theta).hessian(weights)
    assert_allclose(hessian.beta[1], bends[3:6, 3:6], atol=1e-6)
    assert_allclose(hessian.cross[1], bends[3:6, 6:], atol=1e-6)
    assert_allclose(hessian.variance, bends[6:, 6:], atol=1e-6)
    slopes = jacobian(lambda variance: variance_components(variance)[0], variance)
    assert_allclose(variance_components(variance)[1], slopes.T, atol=1e-8)
