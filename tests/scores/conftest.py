import numpy as np
import pandas as pd
import pytest

import outlive as ol


def simulate(n, seed=0, competing=False):
    """Risk rises with age, low sodium, diabetes and stage III, and with a BUN high for the sex."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(70, 11, n).round(),
            "sodium": rng.normal(138, 5, n).round(),
            "sex": rng.choice(["male", "female"], n),
            "diabetes": rng.binomial(1, 0.3, n),
            "stage": rng.choice(["I", "II", "III"], n),
            "noise": rng.normal(size=n).round(2),
        }
    )
    usual = np.where(frame.sex == "male", 20, 40)
    frame["bun"] = (usual * rng.lognormal(0, 0.3, n)).round()
    log_hazard = (
        0.04 * (frame.age - 70)
        + 1.0 * (frame.sodium < 135)
        + 0.6 * frame.diabetes
        + 0.7 * (frame.stage == "III")
        + 0.7 * (frame.bun > usual)
    )
    ends = [
        rng.uniform(0, 3000, n),
        rng.exponential(3000, n) / np.exp(log_hazard),
        rng.exponential(900 if competing else 1e12, n),
    ]
    return frame.assign(time=np.ceil(np.min(ends, axis=0)), status=np.argmin(ends, axis=0))


@pytest.fixture(scope="session")
def simulated():
    return simulate


@pytest.fixture(scope="session")
def built():
    units = {"sodium": "mmol/L", "bun": "mg/dL", "age": "years"}
    return ol.build_score(
        "Surv(time, status) ~ .", simulate(1500), [90, 365, 1095], bootstrap=30, units=units
    )
