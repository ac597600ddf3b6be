import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der, rosen_hess

from outlive.numerics.optimize import maximize


def valley(x):
    return -rosen(x), -rosen_der(x), -rosen_hess(x)


def test_it_follows_a_curved_valley_whatever_the_units():
    scale = np.array([1e-7, 1.0, 1e9])

    def rescaled(x):
        value, gradient, hessian = valley(x / scale)
        return value, gradient / scale, hessian / np.outer(scale, scale)

    start = np.array([-1.2, 1.0, 0.5])
    plain, scaled = maximize(valley, start), maximize(rescaled, start * scale)
    assert plain.converged
    assert plain.x == pytest.approx(1, abs=1e-8)
    assert scaled.x / scale == pytest.approx(plain.x)
    assert scaled.iterations == plain.iterations
    assert plain.covariance == pytest.approx(np.linalg.inv(rosen_hess(np.ones(3))), rel=1e-4)


def test_a_bound_is_an_answer_and_the_rest_keep_their_errors():
    optimum = maximize(valley, np.zeros(2), upper=np.array([0.5, np.inf]))
    assert optimum.converged
    assert optimum.x == pytest.approx([0.5, 0.25])
    assert optimum.at_bound.tolist() == [True, False]
    assert optimum.covariance == pytest.approx(np.diag([0, 1 / 200]))


def test_fixed_parameters_stay():
    optimum = maximize(valley, np.array([2.0, 0.0]), fixed=np.array([True, False]))
    assert optimum.x == pytest.approx([2, 4])


def test_a_maximum_at_infinity_is_not_convergence():
    def rising(x):
        tail = np.exp(-x[0])
        return -tail - x[1] ** 2, np.array([tail, -2 * x[1]]), np.diag([-tail, -2.0])

    optimum = maximize(rising, np.ones(2))
    assert not optimum.converged
    assert optimum.diverging.tolist() == [True, False]


def test_a_ridge_is_not_convergence():
    def ridge(x):
        return -(x.sum() ** 2), np.full(2, -2 * x.sum()), np.full((2, 2), -2.0)

    assert not maximize(ridge, np.ones(2)).converged


def test_it_rolls_off_a_saddle():
    def humps(x):
        return x[0] ** 2 - x[0] ** 4 / 2, 2 * x - 2 * x**3, np.diag(2 - 6 * x**2)

    optimum = maximize(humps, np.zeros(1))
    assert optimum.converged
    assert abs(optimum.x[0]) == pytest.approx(1)


def test_it_steps_back_from_where_the_objective_is_undefined():
    def edged(x):
        return np.log(x[0]) - x[0], 1 / x - 1, np.diag(-1 / x**2)

    assert maximize(edged, np.array([30.0])).x == pytest.approx(1)
    assert not maximize(edged, np.array([-1.0])).converged


@pytest.mark.parametrize("start", [-5.0, -24.0, -30.0])
def test_a_ridge_to_infinity_is_no_maximum_even_after_damped_steps(start):
    def objective(x):
        tail, bend = np.exp(x[0]), np.hypot(1, x[1])
        return -tail - bend, np.array([-tail, -x[1] / bend]), np.diag([-tail, -(bend**-3)])

    for other in np.linspace(1, 6, 11):
        assert not maximize(objective, np.array([start, other])).converged
