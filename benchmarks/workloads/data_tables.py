"""Reading files, imputing and pooling."""

import numpy as np
import pandas as pd
import pyreadstat

import outlive as ol
from benchmarks.harness import as_csv, command, growing, growing_uses
from benchmarks.inputs import classical_data

FORMULA = "Surv(time, event) ~ x1 + x2 + x3 + x4 + site"


def export(rows):
    """As a hospital would send it: ids, a factor and a date among the numbers."""
    rng, data = np.random.default_rng(rows), classical_data(rows, 8)
    seen = pd.Timestamp("2010-01-01") + pd.to_timedelta(rng.integers(3650, size=rows), "D")
    site = rng.choice(["Bern", "Genève", "Zürich"], rows)
    return data.assign(id=data.index.map("{:08}".format), site=site, seen=seen)


def incomplete(rows):
    data, rng = export(rows), np.random.default_rng(0)
    holes = {name: data[name].mask(rng.random(rows) < 0.2) for name in ("x1", "x2", "site")}
    return data.assign(**holes)


def growing_read(name, path, write, usual=10_000):
    @growing(f"read: {name}", usual)
    def _(rows):
        write(export(rows), path)
        return lambda: ol.read(path)


EUROPEAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "cp1252"}
growing_read("CSV", "a.csv", as_csv)
growing_read("European CSV", "a.csv", lambda data, to: data.to_csv(to, index=False, **EUROPEAN))
growing_read("Parquet", "a.parquet", pd.DataFrame.to_parquet)
growing_read("SPSS", "a.sav", pyreadstat.write_sav, usual=1_000)
growing_read("Excel", "a.xlsx", lambda data, to: data.to_excel(to, index=False), usual=1_000)


@growing("impute", 1_000)
def _(rows):
    data = incomplete(rows)
    return lambda: ol.impute(FORMULA, data, m=5)


def pooled_fits(rows):
    tables = ol.impute(FORMULA, incomplete(rows), m=5)
    return [ol.cox(FORMULA, table) for table in tables], tables[0]


POOLED = {
    "pool": lambda fits, _: ol.pool(fits).table(),
    "pool: survival": lambda fits, table: ol.pool(fits).survival_curves(table, [365, 730]),
}
growing_uses(pooled_fits, 1_000, POOLED)


@growing("outlive cox --impute", 500)
def _(rows):
    return command("cox", as_csv(incomplete(rows)), FORMULA, "--impute", 5)
