import numpy as np
import pytest
from scipy import stats

import outlive as ol

TIME = np.array([-1, 0, 1e-7, 0.3, 2, 40, np.inf])


@pytest.mark.parametrize("alpha", [0, 1, 4.5, np.inf])
def test_it_is_the_stated_mixture(alpha):
    law, w = ol.XGammaDistribution(theta=0.8, alpha=alpha), 1 - 0.8 / (alpha + 0.8)
    parts = [(1 - w, stats.expon(scale=1.25)), (w, stats.gamma(3, scale=1.25))]
    for name, at in [("pdf", TIME[:-1]), ("cdf", TIME), ("sf", TIME), ("moment", 3)]:
        truth = sum(share * getattr(part, name)(at) for share, part in parts)
        assert getattr(law, name)(at) == pytest.approx(truth, rel=1e-9, abs=0)
    assert law.quantile(law.cdf(TIME[1:5])) == pytest.approx(TIME[1:5], rel=1e-9, abs=0)
    assert law.quantile(1) == np.inf
    assert np.isnan(law.cdf(np.nan))
    draws = law.sample(5000, seed=1)
    assert stats.kstest(draws, law.cdf).pvalue > 0.01
    assert (law.mean, law.variance) == pytest.approx((draws.mean(), draws.var()), rel=0.08)
