"""A simulated cohort in the shape of a published heart failure study, whose rows are not public."""

import numpy as np
import pandas as pd

from outlive.numerics.inference import check_count
from outlive.workflow.simulate import simulate
from outlive.workflow.stated import StatedModel

# For each level: its number among the study's 497 patients, and its effect on log time.
_LEVELS: dict[str, dict[str, tuple[int, float]]] = {
    "sex": {"female": (268, 0), "male": (229, 0)},
    "age": {"49 or less": (137, 0), "50 to 64": (162, -0.307), "65 or more": (198, -0.361)},
    "alcohol": {"no": (315, 0), "yes": (182, 0)},
    "history": {"new": (192, 0), "outpatient": (162, 0.243), "prior": (143, 0.183)},
    "ckd": {"no": (342, 0), "yes": (155, -0.411)},
    "hypertension": {"no": (299, 0), "yes": (198, -0.312)},
    "anemia": {"no": (329, 0), "yes": (168, -0.169)},
    "diabetes": {"no": (283, 0), "type 1": (75, -0.443), "type 2": (139, -0.551)},
    "etiology": {
        "ischemic": (109, 0),
        "rheumatic": (112, -0.327),
        "cardiomyopathy": (117, -0.280),
        "hypertensive": (120, -0.299),
        "other": (39, -0.393),
    },
    "smoking": {"no": (394, 0), "yes": (103, -0.175)},
    "stage": {"I": (84, 0), "II": (108, -0.457), "III": (129, -0.352), "IV": (176, -0.446)},
    "residence": {"rural": (358, -0.115), "urban": (139, 0.115)},
}
_INTERCEPT, _SIGMA = 4.66, 0.538  # The intercept gives about the study's 39% of deaths.


def simulated_heart_failure(n: int = 497, seed: int = 0) -> pd.DataFrame:
    """Simulated patients, none real, with `months` of follow-up, `death` and 12 covariates.

    The covariates are independent, with the frequencies of a heart failure cohort from Jimma,
    Ethiopia. Times are log-normal with that study's effects; sex and alcohol have none.
    """
    check_count(n, "n", 1)
    check_count(seed, "seed", 0)
    rng, columns, effect = np.random.default_rng([seed, 1]), {}, np.zeros(n)
    for name, levels in _LEVELS.items():
        counts, effects = np.array(list(levels.values())).T
        in_order = np.searchsorted(np.cumsum(counts) / counts.sum(), (np.arange(n) + 0.5) / n)
        codes = rng.permutation(in_order)
        columns[name] = pd.Categorical.from_codes(codes, pd.Index(levels))
        effect += effects[codes]
    truth = StatedModel(
        baseline="lognormal",
        parameters={"mu": _INTERCEPT, "sigma": _SIGMA},
        coef={"effect": 1.0},
        acts_on="time",
    )
    death = simulate(truth, pd.DataFrame({"effect": effect}), seed=seed)["time"].to_numpy()
    last_seen = rng.uniform(6, 42, n)
    months = np.ceil(100 * np.minimum(death, last_seen)) / 100
    return pd.DataFrame({"months": months, "death": (death <= last_seen).astype(int)} | columns)
