"""Every kind of model survives a file, a new process and the passing of releases."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from tests.saved.kinds import FILES, KINDS, cohort

each_kind = pytest.mark.parametrize("name", KINDS)
ONE_PATIENT = """
import sys
from pathlib import Path
import outlive as ol
from tests.saved.kinds import KINDS
for path in map(Path, sys.argv[1:]):
    kind = KINDS[path.stem]
    new = kind.patients()
    one = new[new["id"] == new["id"].iloc[-1]] if "landmark" in kind.asked else new.iloc[[-1]]
    kind.predict(ol.load(path), one).to_csv(path.with_suffix(".csv"), index=False)
"""


@cache
def fitted(name):
    return KINDS[name].fitted()


def assert_same(found, expected, tolerance):
    assert list(found.columns) == list(expected.columns)
    assert np.isfinite(expected.to_numpy(float)).any()
    np.testing.assert_allclose(found.to_numpy(float), expected.to_numpy(float), rtol=tolerance)


@each_kind
def test_a_loaded_model_reads_and_predicts_as_the_fit_did(name, tmp_path):
    fit, kind = fitted(name), KINDS[name]
    loaded = ol.load(ol.save(fit, tmp_path / "model.json"))
    assert type(loaded) is type(fit)
    assert repr(loaded) == repr(fit)
    assert_same(kind.predict(loaded), kind.predict(fit), 1e-9)
    again = ol.save(loaded, tmp_path / "again.json")
    assert again.read_text() == (tmp_path / "model.json").read_text()


def test_a_new_process_predicts_one_patient_as_within_the_table(tmp_path):
    paths = [ol.save(fitted(name), tmp_path / f"{name}.json") for name in KINDS]
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", ONE_PATIENT, *paths], check=True, cwd=root)
    for name, kind in KINDS.items():
        within = kind.predict(fitted(name)).iloc[[-1]]
        assert_same(pd.read_csv(tmp_path / f"{name}.csv"), within, 1e-7)


@each_kind
def test_a_kept_file_still_opens(name):
    loaded = ol.load(FILES / f"{name}.json")
    assert_same(KINDS[name].predict(loaded), pd.read_csv(FILES / f"{name}.csv"), 1e-6)


@pytest.mark.slow
@each_kind
def test_a_fit_and_its_loaded_copy_both_have_a_report(name, tmp_path):
    for result in (fitted(name), ol.load(FILES / f"{name}.json")):
        page = ol.report(result, tmp_path / "report.html").read_text("utf-8")
        assert "<table>" in page
        assert ol.export(result, tmp_path / "tables.xlsx") == [tmp_path / "tables.xlsx"]


def named(name):
    """A fit to a cohort whose ids and row labels are easy to find."""
    data = cohort(KINDS[name].data)
    data = data.assign(id=[f"patient-{one}" for one in data.get("id", data.index)])
    return KINDS[name].fit(data.rename(index="patient-row-{}".format))


@pytest.mark.slow
@each_kind
def test_no_output_holds_an_id_or_a_value_for_each_row(name, tmp_path):
    fit = named(name)
    saved = ol.save(fit, tmp_path / "model.json").read_text()
    page = ol.report(fit, tmp_path / "report.html").read_text("utf-8")
    assert not re.search(r"patient-(row|\d)", saved + page + str(fit.to_dict()))
    assert not re.search(rf'"shape": \[{fit.n}\b', saved)
