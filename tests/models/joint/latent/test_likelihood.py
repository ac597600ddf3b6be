"""The likelihood against brute force, and its derivatives against differences."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import softmax
from scipy.stats import multivariate_normal

import outlive as ol
from benchmarks.latent_cohort import MODEL, latent_cohort
from outlive.data.visits import prepare_visits
from outlive.models.joint.latent.fit import latent_model
from outlive.models.joint.latent.likelihood import Likelihood
from outlive.numerics.differences import jacobian

LATE = MODEL | {"event": "Surv(entry, end, cause) ~ x", "causes": [1, 2]}


def late_with_causes(n):
    data = latent_cohort(n)
    return data.assign(
        entry=data["end"] * (data["id"] % 4) / 8, cause=data["dead"] * (1 + (data["id"] % 3 == 0))
    )


@pytest.mark.parametrize("hazards", ["proportional", "specific"])
@pytest.mark.parametrize("baseline", ["weibull", "lognormal", "piecewise", "spline"])
def test_derivatives(baseline, hazards):
    visits = prepare_visits(data=late_with_causes(80), **LATE)
    model = latent_model(visits, 3, None, baseline, hazards)
    likelihood = Likelihood(model, visits)
    theta = np.random.default_rng(0).normal(0, 0.2, model.spread.shape[2])
    _, gradient, hessian = likelihood.derivatives(model, theta)
    for order, exact in enumerate([gradient, hessian]):
        rough = jacobian(lambda x, k=order: likelihood.derivatives(model, x)[k], theta, 1e-4)
        assert exact == pytest.approx(rough, rel=1e-5, abs=1e-4)
    assert likelihood.contributions(model, theta)[1:].sum(axis=1) == pytest.approx(gradient)


class ByHand:
    """One subject under a two-class fit, from the reported coefficients alone."""

    def __init__(self, fit, rows):
        self.coef, self.rows, self.x = fit.coef, rows, rows["x"].iloc[0]
        self.prior = softmax(
            [
                self.coef["membership:Intercept@class1"]
                + self.coef["membership:x@class1"] * self.x,
                0,
            ]
        )

    def each(self, name):
        return self.coef[[f"{name}@class1", f"{name}@class2"]].to_numpy()

    def cumulative(self, t, cause):
        linear = self.each(f"event[{cause}]:Intercept") + self.coef[f"event[{cause}]:x"] * self.x
        return np.exp(linear) * t ** self.each(f"shape[{cause}]")

    def hazard(self, t, cause):
        return self.cumulative(t, cause) * self.each(f"shape[{cause}]") / t

    def survival(self, t):
        return np.exp(-self.cumulative(t, 1) - self.cumulative(t, 2))

    def weights(self, until):
        c, rows = self.coef, self.rows[self.rows["t"] <= until]
        z = np.column_stack([np.ones(len(rows)), rows["t"]])
        b = [[c["var:Intercept"], c["cov:Intercept,t"]], [c["cov:Intercept,t"], c["var:t"]]]
        means = z @ [self.each("marker:Intercept"), self.each("marker:t")] + c["marker:x"] * self.x
        law = multivariate_normal(cov=z @ b @ z.T + c["sigma"] ** 2 * np.eye(len(z)))
        return self.prior * law.pdf(rows["y"].to_numpy() - means.T)

    def loglik(self):
        entry, end, cause = self.rows[["entry", "end", "cause"]].iloc[0]
        outcome = self.survival(end) * (self.hazard(end, int(cause)) if cause else 1)
        return np.log(self.weights(end) @ outcome / (self.prior @ self.survival(entry)))

    def incidence(self, landmark, window, cause):
        weights = self.weights(landmark)
        mass = quad(
            lambda t: weights @ (self.hazard(t, cause) * self.survival(t)),
            landmark,
            landmark + window,
        )
        return mass[0] / (weights @ self.survival(landmark))


@pytest.fixture(scope="module")
def competing():
    data = late_with_causes(250)
    return ol.joint_latent(data=data, classes=2, class_hazards="specific", starts=6, **LATE), data


def test_the_reported_coefficients_give_the_likelihood(competing):
    fit, data = competing
    assert fit.loglik == pytest.approx(
        sum(ByHand(fit, rows).loglik() for _, rows in data.groupby("id"))
    )


@pytest.mark.parametrize("landmark", [0, 2.5])
def test_cumulative_incidence(competing, landmark):
    fit, data = competing
    risks = {cause: fit.predict_risk(data, landmark, 4, cause=cause) for cause in (1, 2)}
    for subject in range(4):
        by_hand = ByHand(fit, data[data["id"] == subject])
        for cause, risk in risks.items():
            assert risk[subject] == pytest.approx(by_hand.incidence(landmark, 4, cause), abs=1e-6)
    free = fit.predict_survival(data, [landmark + 4], landmark=landmark).iloc[:, 0]
    assert (risks[1] + risks[2] + free).to_numpy() == pytest.approx(1)
    with pytest.raises(ol.DataError, match="cause="):
        fit.predict_risk(data, landmark, 4)


def test_martingale_residuals_sum_to_zero_without_delayed_entry():
    fit = ol.joint_latent(data=latent_cohort(150), classes=2, starts=4, **MODEL)
    assert fit.residuals().sum() == pytest.approx(0, abs=1e-4)


def test_simulated_cohorts_give_back_the_model(competing):
    fit, data = competing
    drawn = ol.simulate(fit, data, n=2500, seed=1)
    again = ol.joint_latent(data=drawn, classes=2, class_hazards="specific", starts=4, **LATE)
    assert ((again.coef - fit.coef) / again.se).abs().max() < 3.8
