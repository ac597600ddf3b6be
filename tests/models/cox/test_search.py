import numpy as np
import pytest

from outlive.evaluation.partial_likelihood import PartialLikelihood
from outlive.models.cox.neighbours import bound_neighbours
from outlive.models.cox.search import select

TERMS = [[0], [1], [2, 3], [4], [5], [6], [7]]


def awkward(seed):
    """Skewed, correlated and rare covariates, where a score test ranks terms wrongly."""
    rng = np.random.default_rng(seed)
    n = rng.choice([50, 150, 600])
    x = rng.normal(size=(n, 8))
    x[:, 1] += x[:, 0]
    x[:, 4] = np.exp(1.5 * x[:, 4])
    x[:, 5] = x[:, 5] > 1.6
    x[:, 7] = x[:, 6] * 1e6 if seed % 5 == 0 else x[:, 7] > 1
    time = np.ceil(20 * rng.exponential(size=n) / np.exp(x[:, :3] @ [0.6, -0.3, 0.3] - 2 * x[:, 5]))
    return PartialLikelihood(x, np.minimum(time, 15), time <= 15)


def fit(model, chosen):
    return model.subset(np.array(sorted(c for t in chosen for c in TERMS[t]), dtype=int)).fit()


def aic(model, chosen):
    estimate = fit(model, chosen)
    return 2 * (~estimate.aliased).sum() - 2 * estimate.loglik


@pytest.mark.parametrize("seed", range(20))
def test_path_is_that_of_refitting_every_neighbour(seed):
    model, full = awkward(seed), seed % 2 == 1
    chosen = set(range(len(TERMS))) if full else set()
    path = [aic(model, chosen)]
    while True:
        value, term = min((aic(model, chosen ^ {t}), t) for t in range(len(TERMS)))
        if value > path[-1] - 1e-6:
            break
        chosen ^= {term}
        path.append(value)
    steps = select(model, TERMS, full=full).steps
    assert [step.aic for step in steps] == pytest.approx(path, abs=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_no_neighbour_exceeds_its_bound(seed):
    model, chosen = awkward(seed), {0, 2, 4}
    moves = np.array([[column in term for term in TERMS] for column in range(8)])
    ceilings, _ = bound_neighbours(model, np.array([0, 2, 3, 5]), fit(model, chosen), moves)
    exact = [fit(model, chosen ^ {term}).loglik for term in range(len(TERMS))]
    assert (ceilings >= exact).all()


def test_forced_terms_stay_and_interactions_wait_for_their_parts():
    contains = np.zeros((7, 7), dtype=bool)
    contains[0, 5] = True
    model = awkward(2)
    assert 0 in select(model, TERMS).terms
    chosen = select(model, TERMS, forced=[3], contains=contains).terms
    assert 3 in chosen
    assert 0 not in chosen or 5 in chosen
