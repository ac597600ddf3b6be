"""Build a point score from candidate variables, and validate the whole procedure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.columns import find_column, listed, match_label, quoted
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.numerics.inference import check_count
from outlive.numerics.parallel import one_thread
from outlive.scores.bootstrap import bootstrap as run_bootstrap
from outlive.scores.built import BuiltScore, performance_table
from outlive.scores.candidates import Derivation, candidate_columns
from outlive.scores.definition import PointScore
from outlive.scores.evidence import gather_evidence
from outlive.scores.item import Item
from outlive.scores.outcomes import Causes, read_outcomes
from outlive.scores.reading import Names
from outlive.scores.risk import fit_risk
from outlive.scores.search.joint import joint_search
from outlive.scores.search.problem import Patients, Rules, Threshold
from outlive.scores.search.stepwise import stepwise_items, stepwise_search

Method = Literal["joint", "stepwise"]
Cutoffs = Mapping[str, Threshold | Sequence[Threshold]]

DEFAULT_VARIABLES = 6
MOST_VARIABLES = 30
FEWEST_EVENTS = 10
MOST_REPEATS = 10_000
MOST_IMPUTATIONS = 100


def build_score(
    formula: str,
    data: DataSource,
    horizons: ArrayLike,
    method: Method = "joint",
    bootstrap: int = 200,
    seed: int = 0,
    *,
    max_variables: int | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    cutoffs: Cutoffs | None = None,
    by_sex: Sequence[str] = (),
    by_percentile: Sequence[str] = (),
    sex: str = "sex",
    units: Names | None = None,
    labels: Names | None = None,
    causes: Causes = None,
    impute: int | None = None,
    name: str = "Score",
    event_label: str = "",
    time_unit: str = "",
    n_jobs: int = 1,
) -> BuiltScore:
    """Choose items, cut-offs and points that rank patients well at every horizon.

    Args:
        formula: The outcome and the candidates: "Surv(time, death) ~ age + sodium + C(stage)".
        data: A DataFrame or a path, with a row per patient.
        horizons: The times at which the score should hold, in the unit of the time column.
        method: "joint" chooses everything together. "stepwise" is the HANBAH paper's procedure.
        bootstrap: How often the whole procedure is repeated to correct for optimism; 0 for never.
        seed: For the bootstrap and the imputations.
        max_variables: By default six for "joint", and no limit for "stepwise".
        include: Candidates that must be in the score.
        exclude: Candidates that must not be, as when the formula has a dot.
        cutoffs: Guideline cut-offs, such as `{"age": 70, "hb": {"male": 130, "female": 120}}`, or
            a list of them. They are strict, on the side with the higher risk.
        by_sex: Candidates that get a cut-off for each sex.
        by_percentile: For "stepwise", candidates whose effect you know is not linear.
        sex: The column of sexes, if any cut-off depends on it.
        units: The candidates' units, for the card. Laboratory units given here must be declared
            whenever the score is applied.
        labels: What the card calls each candidate.
        causes: Competing causes, with the one that the score is for first.
        impute: The number of imputations, made afresh in each bootstrap repeat. By default rows
            that miss a candidate are dropped.
        name: What reports call the score.
        event_label: What the card calls the event, such as "death".
        time_unit: What the card calls the unit of time, such as "days".
        n_jobs: Workers for the bootstrap. The numbers do not depend on it.
    """
    if method not in ("joint", "stepwise"):
        raise DataError(f"method is {method!r}: choose 'joint' or 'stepwise'.")
    if by_percentile and method == "joint":
        raise DataError("by_percentile is for method='stepwise': the joint search finds bends.")
    check_count(bootstrap, "bootstrap", 0, MOST_REPEATS)
    check_count(seed, "seed", 0)
    if impute is not None:
        check_count(impute, "impute", 2, MOST_IMPUTATIONS)
    if max_variables is not None:
        check_count(max_variables, "max_variables", 1, MOST_VARIABLES)
    frame = as_frame(data, numbered=True)
    columns = candidate_columns(formula, frame)
    units, labels = _keyed("units", units, frame), _keyed("labels", labels, frame)
    for unwanted in _among("exclude", exclude, list(columns)):
        del columns[unwanted]
    names = list(columns)
    fixed = {_among("cutoffs", one, names)[0]: value for one, value in (cutoffs or {}).items()}
    rules = Rules(
        np.empty(0),
        max_variables or (DEFAULT_VARIABLES if method == "joint" else len(names)),
        _among("include", include, names),
        {one: tuple(v) if isinstance(v, list | tuple) else (v,) for one, v in fixed.items()},  # type: ignore[misc]
        _among("by_sex", by_sex, names),
        _among("by_percentile", by_percentile, names),
    )
    if len(rules.include) > rules.max_variables:
        raise DataError(f"include lists more than {rules.max_variables}: raise max_variables.")
    stated = [
        Item(variable=one, op=">", threshold=t) for one, v in rules.cutoffs.items() for t in v
    ]
    uses_sex = rules.by_sex or any(item.by_sex for item in stated)
    sex_column = str(find_column(frame, sex).name) if uses_sex else None
    needed = [] if impute else [*names, *filter(None, [sex_column])]
    outcomes = read_outcomes(formula, frame, horizons, causes, keep=needed)
    if (events := outcomes.counts()["cases"].iloc[-1]) < FEWEST_EVENTS:
        raise DataError(
            f"A score needs at least {FEWEST_EVENTS} events by the last horizon, and there are "
            f"{events}. {outcomes.sample.describe()}"
        )
    rules = replace(rules, horizons=outcomes.horizons)
    derivation = Derivation.read(frame, outcomes, columns, sex_column, units)
    _require_fitting_rules(rules, stated, derivation.recorded)
    if impute:
        derivation = derivation.imputing(frame, outcomes, causes, impute)

    first, *seeds = np.random.SeedSequence(seed).spawn(bootstrap + 1)
    with one_thread():
        patients = derivation.complete(np.arange(outcomes.sample.n), np.random.default_rng(first))
        steps = stepwise_search(patients, rules) if method == "stepwise" else None
        items = steps.items if steps else joint_search(patients, rules)
    search = stepwise_items if steps else joint_search
    repeats = run_bootstrap(derivation, search, rules, seeds, n_jobs) if seeds else None

    named = [
        replace(one, unit=units.get(one.variable), label=labels.get(one.variable)) for one in items
    ]
    score = PointScore(
        name=name, items=tuple(named), sex=sex_column or sex, typical=_typical(items, patients)
    )
    points = patients.points(items).reshape(patients.copies, -1)
    shrinkage = repeats.shrinkage() if repeats else 1.0
    risks = fit_risk(points.astype(float), outcomes, score.totals, "Derived on", shrinkage)
    chosen = pd.DataFrame(
        [(one.variable, one.condition, one.points) for one in named],
        columns=["variable", "condition", "points"],
    ).assign(patients=[patients.meets(one).mean() for one in items])
    return BuiltScore(
        score=replace(score, risk_table=risks).worded(event_label, time_unit),
        formula=formula,
        method=method,
        sample=outcomes.sample,
        candidates=tuple(names),
        imputations=patients.copies if derivation.imputer else 0,
        repeats=len(repeats.repeats) if repeats else 0,
        failures=repeats.failures if repeats else {},
        performance=performance_table(points, outcomes, repeats),
        item_table=chosen.assign(chosen=repeats.item_frequencies(items)) if repeats else chosen,
        stability=repeats.frequencies(items, names) if repeats else None,
        selection=steps and pd.DataFrame(steps.selected, rules.horizons).T.rename_axis("variable"),
        cut_by=steps.cut_by if steps else {},
        evidence=gather_evidence(items, patients, rules.horizons),
    )


def _among(option: str, wanted: Sequence[str], names: list[str]) -> tuple[str, ...]:
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if strays := [one for one in wanted if match_label(one, names) < 0]:
        raise DataError(
            f"{option} names {quoted(strays)}, but the candidates are {listed(names, 30)}."
        )
    return tuple(dict.fromkeys(names[match_label(one, names)] for one in wanted))


def _keyed(option: str, settings: Names | None, frame: pd.DataFrame) -> dict[str, str]:
    if not isinstance(settings or {}, Mapping):
        raise DataError(f"{option} must be a dictionary with an entry for each variable.")
    return {str(find_column(frame, key).name): value for key, value in (settings or {}).items()}


def _require_fitting_rules(rules: Rules, stated: list[Item], patients: Patients) -> None:
    for name in [*rules.cutoffs, *rules.by_sex, *rules.by_percentile]:
        if patients.candidates[name].levels is not None:
            raise DataError(f"'{name}' is a category, so it has no cut-off.")
    sexes = (patients.sex and patients.sex.levels) or ()
    for item in stated:
        if item.by_sex and set(item.cutoffs) != set(sexes):
            raise DataError(f"The cut-offs of '{item.variable}' must be for {quoted(sexes)}.")
        known = ~np.isnan(patients.candidates[item.variable].values)
        above = patients.meets(item)[known].mean() * len(patients)
        if not patients.fewest <= above <= len(patients) - patients.fewest:
            raise DataError(
                f"The cut-off of '{item.variable}' ({item.condition}) leaves fewer than "
                f"{patients.fewest} patients on one side: check its unit, or move it."
            )


def _typical(items: Sequence[Item], patients: Patients) -> dict[str, tuple[float, float]]:
    """The middle 98% of each measurement, to two digits so that it is no one patient's value."""
    ranges = {}
    for name in dict.fromkeys(item.variable for item in items if not item.is_category):
        ends = np.quantile(patients.candidates[name].values, [0.01, 0.99])
        digits = 1 - int(np.floor(np.log10(ends[1] - ends[0] or 1)))
        low, high = ends.round(digits).tolist()
        ranges[name] = (low, high)
    return ranges
