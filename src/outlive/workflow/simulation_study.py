"""Draw, refit and count: bias, coverage, test size or power, and failures."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.numerics.inference import check_count, check_share
from outlive.numerics.parallel import Failure, attempt, parallel_map
from outlive.results.fit import Fit
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.workflow.simulate import simulate
from outlive.workflow.stated import StatedModel

Draw = Callable[[int | None, np.random.SeedSequence], Any]
Refit = Callable[[Any], Fit | pd.DataFrame]
_RECORDED = ["truth", "estimate", "se", "lower", "upper", "p_value"]


@dataclass(frozen=True, eq=False, repr=False)
class SimulationStudy(Result):
    """`records` has a row per size, repeat and term; `failures` a row per repeat with no fit."""

    records: pd.DataFrame
    failures: pd.DataFrame
    repeats: int
    level: float

    @property
    def title(self) -> str:
        return "Simulation study"

    def table(self) -> pd.DataFrame:
        """By size and term, over the repeats that gave a fit. `_mcse` is a Monte Carlo error.

        `rejection` is the share of p-values below 1 - level: the size of the test where the truth
        is zero, and otherwise its power.
        """
        records, truth = self.records, self.records["truth"]
        covered = (records["lower"] <= truth) & (truth <= records["upper"])
        outcomes = records.assign(
            bias=records["estimate"] - truth,
            coverage=covered.astype(float).where(truth.notna() & records["lower"].notna()),
            rejection=(records["p_value"] < 1 - self.level)
            .astype(float)
            .where(records["p_value"].notna()),
        ).groupby(["n", "term"], sort=False, dropna=False)
        columns = {"truth": outcomes["truth"].mean(), "sd": outcomes["estimate"].std()}
        columns["mean_se"] = outcomes["se"].mean()
        for name in ("bias", "coverage", "rejection"):
            columns[name], columns[f"{name}_mcse"] = outcomes[name].mean(), outcomes[name].sem()
        failure = 1 - outcomes.size() / self.repeats
        columns["failure"] = failure
        columns["failure_mcse"] = np.sqrt(failure * (1 - failure) / self.repeats)
        return pd.DataFrame(columns)

    def summary(self) -> list[Block]:
        shares = [a + b for a in ("coverage", "rejection", "failure") for b in ("", "_mcse")]
        note = (
            f"{self.repeats:,} repeats at each size; {self.level * 100:g}% intervals and "
            f"{100 - self.level * 100:g}% tests; mcse is the Monte Carlo standard error."
        )
        reasons = Counter(self.failures["reason"]).most_common()
        return [
            Table(self.table(), "Performance", note, dict.fromkeys(shares, ".1%")),
            *(
                Caution(text=f"{count:,} of the repeats gave no fit: {why}")
                for why, count in reasons
            ),
            *self._gaps(),
        ]

    def _gaps(self) -> list[Caution]:
        """A fit may lack a figure that other repeats have, such as an error on a boundary."""
        empty = self.records.set_index("term")[_RECORDED[1:]].isna()
        gaps = (empty & ~empty.groupby("term").transform("all")).any(axis=1).groupby("term").sum()
        return [
            Caution(text=f"In {count:,} of the fits, '{term}' lacks a figure, which its row omits.")
            for term, count in gaps[gaps > 0].items()
        ]


def simulation_study(
    model: Fit | StatedModel | Draw,
    fit: Refit,
    data: DataSource | None = None,
    *,
    n: int | Sequence[int] | None = None,
    truth: Mapping[str, float] | None = None,
    repeats: int = 1000,
    censoring: float = 0.0,
    follow_up: float | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int = 1,
) -> SimulationStudy:
    """Simulate from `model` many times, and see how `fit` does. Several `n` plan a sample size.

    Args:
        model: What `ol.simulate` draws from, given `data`, `n`, `censoring` and `follow_up`; or
            your own function of `n` and a seed.
        fit: From a simulated cohort to a fit, or to a table by term with any of the columns
            estimate, se, lower, upper, p_value and truth.
        truth: True values by term. The model's own are the default.
        repeats: At each size. One that fails is counted, and its reason is shown.
    """
    check_count(repeats, "repeats", 2)
    check_count(seed, "seed", 0)
    check_share(level, "level", 0.95)
    draw, known = model, dict(truth or {})
    if isinstance(model, Fit | StatedModel):
        frame = None if data is None else as_frame(data)
        draw = partial(_draw, model, frame, censoring, follow_up)
        known = _true_values(model) | known
    sizes = list(dict.fromkeys(n)) if isinstance(n, Iterable) else [n]
    if not sizes:
        raise DataError("n is empty: give one size or several, such as [100, 200].")
    plan = [(size, repeat) for size in sizes for repeat in range(repeats)]
    shared = draw, fit, level, seed
    outcomes = parallel_map(
        attempt(_repeat), plan, shared=shared, n_jobs=n_jobs, label="Simulating"
    )
    failed = [(*at, out.reason) for at, out in zip(plan, outcomes) if isinstance(out, Failure)]
    fitted = {at: out for at, out in zip(plan, outcomes) if not isinstance(out, Failure)}
    answered = {size for size, _ in fitted}
    if hopeless := [reason for size, _, reason in failed if size not in answered]:
        raise DataError(f"Every repeat of one size failed. The first said: {hopeless[0]}")
    records = pd.concat(fitted.values()).rename_axis("term").reset_index()
    keys = [at for at, table in fitted.items() for _ in range(len(table))]
    records = pd.DataFrame(keys, columns=["n", "repeat"]).join(records)
    records["truth"] = records["truth"].fillna(records["term"].map(known).astype(float))
    failures = pd.DataFrame(failed, columns=["n", "repeat", "reason"])
    return SimulationStudy(records, failures, repeats, level)


def _true_values(model: Fit | StatedModel) -> dict[str, float]:
    if isinstance(model, Fit):
        return dict(model.estimates()["estimate"])
    return {**model.coef, "frailty_parameter": model.frailty_parameter}


def _draw(
    model: Fit | StatedModel,
    data: pd.DataFrame | None,
    censoring: float,
    follow_up: float | None,
    n: int | None,
    seed: np.random.SeedSequence,
) -> pd.DataFrame:
    return simulate(model, data, n=n, censoring=censoring, follow_up=follow_up, seed=seed)


def _repeat(shared: tuple[Draw, Refit, float, int], at: tuple[int | None, int]) -> pd.DataFrame:
    (draw, fit, level, seed), (size, repeat) = shared, at
    fitted = fit(draw(size, np.random.SeedSequence(seed, spawn_key=(int(size or 0), repeat))))
    if not isinstance(fitted, Fit | pd.DataFrame):
        raise DataError(f"fit must return a fitted model or a table, not {type(fitted).__name__}.")
    table = fitted if isinstance(fitted, pd.DataFrame) else fitted.estimates(level)
    return table.reindex(columns=_RECORDED).astype(float)
