import numpy as np

from outlive.numerics.rounding import tie_rounded


def test_differences_of_decimals_become_the_decimals():
    rng = np.random.default_rng(0)
    entry, meant = rng.uniform(1990, 2020, 500).round(2), rng.uniform(0.1, 5, 500).round(2)
    computed = (entry + meant).round(2) - entry
    assert (computed != meant).mean() > 0.9
    assert (tie_rounded(computed) == meant).all()


def test_values_near_no_decimal_become_the_least_of_their_kind():
    rng = np.random.default_rng(0)
    entry, days = rng.integers(10_000, 30_000, 500), rng.integers(1, 50, 500)
    computed = (entry + days) / 365.25 - entry / 365.25
    tied = tie_rounded(computed)
    assert len(np.unique(tied)) == len(np.unique(days)) < len(np.unique(computed))
    assert (tied <= computed).all()


def test_real_differences_stay_at_any_size():
    values = np.array([0, 1e-300, 1e-20, 2e-20, 1, 1 + 1e-8, np.nan, 3e15, np.pi])
    np.testing.assert_array_equal(tie_rounded(values), values)


def test_starts_meet_stops_and_no_interval_closes():
    start, stop = tie_rounded(np.array([[0, 0.3, 7.0], [0.1 + 0.2, 1, 7 + 1e-12]]))
    assert stop[0] == start[1] == 0.3
    assert stop[2] > start[2]
