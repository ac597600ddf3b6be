"""Checked values and cohorts kept beside the repository. Tests that need them skip without them."""

import json
import os
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).parents[2] / "shared"

if os.environ.get("OUTLIVE_REQUIRE_REFERENCE") and not (SHARED / "reference").is_dir():
    raise RuntimeError(f"The reference checks must run, but {SHARED / 'reference'} is missing.")


def shared_path(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}", allow_module_level=True)
    return path


@cache
def reference(name):
    return json.loads(shared_path(f"reference/{name}.json").read_text())


def cases(name, keep=lambda case: True):
    """Parameters for `pytest.mark.parametrize("case", ...)`, named by their ids."""
    if not (SHARED / "reference").is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason="needs ../shared/reference"))]
    kept = [pytest.param(case, id=case["id"]) for case in reference(name)["cases"] if keep(case)]
    assert kept, f"no case of {name}.json was selected"
    return kept


def shared_csv(name, prepare=None):
    """A cohort, after a case's `prepare` lines: assignments are evaluated, the rest filter rows."""
    frame = pd.read_csv(shared_path(f"data/{name}.csv"))
    for line in (prepare or "").splitlines():
        frame = frame.eval(line) if re.match(r"\s*\w+\s*=[^=]", line) else frame.query(line)
    return frame
