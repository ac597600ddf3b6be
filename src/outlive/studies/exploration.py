"""A first look before a parametric model: curves by covariate, proportional hazards, screening."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from outlive.data.cohort import Cohort
from outlive.data.columns import find_column, holds_numbers, listed
from outlive.data.design import Design
from outlive.data.expression import as_name
from outlive.data.formula import split
from outlive.errors import ConvergenceError, DataError
from outlive.evaluation.kaplan_meier import kaplan_meier
from outlive.evaluation.logrank import logrank
from outlive.models.cox.fit import cox, fit_cohort
from outlive.plot import estimated
from outlive.reporting.document import Figure, Item, Section
from outlive.results.table import Block, Caution, Table, p_text
from outlive.workflow.anova import anova
from outlive.workflow.pool import combined

_MOST_GROUPS, _MOST_FIGURES = 6, 12


def curves_by_covariate(cohort: Cohort) -> Section:
    """Kaplan-Meier curves overall, and by each covariate; a measurement is cut into thirds."""
    outcome = pd.DataFrame({"time": cohort.outcome.time, "event": cohort.outcome.event})
    overall = kaplan_meier("Surv(time, event) ~ 1", outcome)
    draw, note = partial(estimated.kaplan_meier, overall), "With its pointwise 95% interval."
    items: list[Item] = [Figure("Overall survival", draw, note, _size(1))]
    names = cohort.design.variables
    cluster = (
        cohort.cluster.name if cohort.cluster and cohort.cluster.size <= _MOST_GROUPS else None
    )
    shown = names[:_MOST_FIGURES] + ([cluster] if cluster and cluster not in names else [])
    for name in shown:
        groups = _grouped(find_column(cohort.frame, name).reset_index(drop=True))
        if not 1 < groups.nunique() <= 2 * _MOST_GROUPS:
            continue
        label = f"{name} group" if name in outcome else name
        formula, table = f"Surv(time, event) ~ {as_name(label)}", outcome.assign(**{label: groups})
        curves = kaplan_meier(formula, table)
        try:
            note = f"Log-rank test: {p_text(logrank(formula, table).p_value)}."
        except DataError as error:
            note = str(error)
        draw, size = partial(estimated.kaplan_meier, curves), _size(groups.nunique())
        items.append(Figure(f"Survival by {name}", draw, note, size, identifying=name not in names))
    if len(names) > _MOST_FIGURES:
        items.append(f"For curves by {listed(names[_MOST_FIGURES:])}, use outlive km.")
    return Section("Kaplan-Meier curves", items)


def _size(n_groups: int) -> tuple[float, float]:
    return 6.4, 2.7 + 0.17 * n_groups


def _grouped(column: pd.Series) -> pd.Series:
    if column.nunique() <= _MOST_GROUPS or not holds_numbers(column):
        return column
    values = pd.to_numeric(column, errors="coerce")
    cuts = np.unique(values.quantile([1 / 3, 2 / 3], interpolation="lower"))
    labels = [
        f"up to {cuts[0]:g}",
        *(f"over {low:g} to {high:g}" for low, high in pairwise(cuts)),
    ]
    return pd.cut(values, [-np.inf, *cuts, np.inf], labels=[*labels, f"over {cuts[-1]:g}"])


def proportionality(cohort: Cohort) -> list[Block]:
    """The test on a Cox model with the same terms and no clusters, or why there is none."""
    if not cohort.design.columns:
        return []
    try:
        test = fit_cohort(replace(cohort, cluster=None), allow_infinite=True).ph_test()
    except (DataError, ConvergenceError) as error:
        return [Caution(text=f"Proportional hazards could not be tested: {error}")]
    verdict = "There is evidence" if test.p_value < 0.05 else "There is no clear evidence"
    return [
        f"{verdict} against proportional hazards in a Cox model with the same terms (global test, "
        f"{p_text(test.p_value)}). The log-normal and log-logistic families do not "
        "assume them; the exponential and Weibull do, within a cluster.",
        *test.summary(),
    ]


@dataclass(frozen=True)
class Screening:
    """The `formula` of the terms that were kept, and each term's test."""

    formula: str
    tests: pd.DataFrame
    level: float

    def blocks(self) -> list[Block]:
        """The table, and what screening does to the intervals that follow."""
        note = f"Each term alone in a Cox model; kept if p < {self.level:g}."
        if self.tests["p_value"].isna().any():
            note += " Terms without a p-value, such as the parts of interactions, are kept."
        text = (
            "The terms were chosen on these same rows, so the intervals are too narrow, and a "
            "confounder may have been left out."
        )
        return [Table(self.tests, "Univariable screening", note), Caution(text=text)]


def screen(cohort: Cohort, tables: list[pd.DataFrame], level: float) -> Screening:
    """Test each term alone, on the cohort's rows of each completed table."""
    left, pieces = split(cohort.formula)[0], _pieces(cohort.design)
    interacting = {piece for term in pieces.values() if len(term) > 1 for piece in term}
    p_values = {
        name: np.nan if interacting & set(term) else _p_value(f"{left} ~ {term[0]}", tables)
        for name, term in pieces.items()
    }
    tests = pd.Series(p_values, name="p_value", dtype=float).rename_axis("term").to_frame()
    tests["kept"] = ~(tests["p_value"] >= level)
    kept = [":".join(pieces[name]) for name in tests.index[tests["kept"]]]
    return Screening(f"{left} ~ {' + '.join(kept) or 1}", tests, level)


def _pieces(design: Design) -> dict[str, list[str]]:
    """Each term's pieces, as they are written in a formula."""
    products = dict(zip(design.columns, design.products))
    return {
        name: [design.covariates[which].expression for which, _ in products[columns[0]]]
        for name, columns in design.terms.items()
    }


def _p_value(formula: str, tables: list[pd.DataFrame]) -> float:
    try:
        fits = [cox(formula, table) for table in tables]
        return float(anova(combined(fits)).table()["p_value"].iloc[0])
    except (DataError, ConvergenceError):
        return np.nan
