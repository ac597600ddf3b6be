"""Read and check a case of the classical reference."""

import numpy as np
import pandas as pd

from tests.reference import cases, shared_path


def of_kind(*kinds):
    return cases("classical", lambda case: case["kind"] in kinds)


def case_data(case):
    """The case's cohort, after its statements of preparation."""
    names = {"d": pd.read_csv(shared_path(f"data/{case['data']}")), "np": np}
    for statement in case.get("prepare") or []:
        exec(statement, names)
    return names["d"]


def assert_matches(got, want, tolerance, key=""):
    """Every number of `want`, within the case's own tolerance. None stands for undefined."""
    tolerance = tolerance | tolerance.get("by_key", {}).get(key, {})
    if isinstance(want, dict):
        for name, value in want.items():
            assert_matches(got[name], value, tolerance, name)
    else:
        got, want = np.asarray(got, dtype=float), np.asarray(want, dtype=float)
        np.testing.assert_allclose(got, want, tolerance["rel"], tolerance["abs"], err_msg=key)
