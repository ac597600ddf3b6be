"""What a command reads a table from: a file, or a bundled cohort such as `dataset:kidney`."""

from pathlib import Path
from typing import Any

import pandas as pd

from outlive import datasets
from outlive.data.read import read_numbered

BUNDLED = "dataset:"
SIMULATED = f"{BUNDLED}simulated_heart_failure"


def read_source(path: Path, **options: Any) -> pd.DataFrame:
    """`options` are those of `ol.read`, which a bundled cohort does not need."""
    if str(path) == SIMULATED:
        from outlive.workflow.heart_failure import simulated_heart_failure

        return simulated_heart_failure()
    if str(path).startswith(BUNDLED):
        return datasets.load(str(path).removeprefix(BUNDLED))
    return read_numbered(path, **options)
