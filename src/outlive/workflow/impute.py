"""Multiple imputation of a formula's covariates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.columns import require_names
from outlive.data.read import DataSource, as_frame
from outlive.models.imputation import Imputer
from outlive.numerics.inference import check_count
from outlive.numerics.parallel import parallel_map

MOST_IMPUTATIONS = 1_000


def impute(
    formula: str,
    data: DataSource,
    m: int = 20,
    seed: int = 0,
    *,
    causes: Sequence[Any] | None = None,
    cluster: str | None = None,
    subject: str | None = None,
    auxiliary: Sequence[str] = (),
    n_jobs: int = 1,
) -> list[pd.DataFrame]:
    """Complete a table `m` times, by chained equations with predictive mean matching.

    Fit the same model to each table, and give the fits to `ol.pool`. The event flag and the
    Nelson-Aalen hazard are among the predictors. Only the formula's covariates are filled in:
    outcomes never are.

    Args:
        formula: The model that will be fitted, or one that holds all such models.
        data: A table or the path of one.
        m: How many completed tables to make.
        seed: The same seed gives the same tables, for any `n_jobs`.
        causes: The values of the event column that are competing causes.
        cluster: A column whose rows belong together. A covariate with one value in each cluster
            keeps one value in each.
        subject: The same, for the rows of one patient. It is used in place of `cluster`.
        auxiliary: Other columns that help to predict the missing values. They stay as they are.
        n_jobs: Workers; -1 uses every core.
    """
    m, seed = check_count(m, "m", 1, MOST_IMPUTATIONS), check_count(seed, "seed", 0)
    require_names(cluster=cluster, subject=subject)
    imputer = Imputer.learn(
        formula,
        as_frame(data),
        causes=causes,
        group=subject or cluster,
        auxiliary=[auxiliary] if isinstance(auxiliary, str) else auxiliary,
        exclude=[cluster] if cluster else [],
    )
    streams = np.random.default_rng(seed).spawn(m)
    donors = parallel_map(Imputer.donors, streams, shared=imputer, n_jobs=n_jobs, label="Imputing")
    return [imputer.filled(one) for one in donors]
