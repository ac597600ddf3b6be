"""Public cohorts from R's survival package. CREDITS.md gives their sources and licence."""

from importlib.resources import as_file, files

import pandas as pd

from outlive.data.read import read
from outlive.errors import DataError

__all__ = ["NAMES", "load"]

NAMES = ("gbsg", "kidney", "lung", "pbcseq", "rotterdam")


def load(name: str) -> pd.DataFrame:
    """A bundled cohort, with the columns and codes that it has in R.

    Args:
        name: "kidney" (catheter infections, two for each patient), "lung" (advanced lung cancer),
            "pbcseq" (primary biliary cholangitis, a row for each visit), or the breast cancer
            cohorts "rotterdam" and "gbsg".
    """
    if name not in NAMES:
        raise DataError(f"There is no data set called '{name}'. Choose from {', '.join(NAMES)}.")
    with as_file(files(__name__) / f"{name}.csv") as path:
        return read(path, encoding="utf-8")
