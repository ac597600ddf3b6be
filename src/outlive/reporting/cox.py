"""The pages of Cox models: plain, stepwise, by period and by cause."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import pandas as pd

from outlive.data.columns import listed
from outlive.models.cox.causes import CauseSpecificCoxFit
from outlive.models.cox.partial import PartialFit
from outlive.models.cox.periods import PeriodCoxFit
from outlive.models.cox.proportionality import TRANSFORMS
from outlive.models.cox.result import CoxFit
from outlive.models.cox.stepwise import StepwiseFit
from outlive.plot.cox_fits import average_patient, cox_residuals, draw_schoenfeld, incidence
from outlive.plot.style import SIZE
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.reporting.general import forest_figures, panels, without_splines
from outlive.results.fit import Fit
from outlive.results.table import Caution, Table, format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12
_MOST_IN_LEAD = 3


def page(fit: PartialFit, include_ids: bool = False) -> Document:
    """The estimates, what they predict, and the checks that the fit's rows allow."""
    sections = [Section("Data", [fit.sample.describe()]), effects_section(fit)]
    sections += [prediction_section(fit), checks_section(fit, include_ids)]
    return Document(fit.title, sections, fit.formula, lead(fit), methods(fit))


def parts_of(fit: PartialFit) -> list[CoxFit]:
    """The plain Cox models in a fit."""
    if isinstance(fit, CauseSpecificCoxFit):
        return list(fit.by_cause.values())
    return [fit] if isinstance(fit, CoxFit) else []


def effects_section(fit: Fit, title: str = "Hazard ratios", more: Iterable[Item] = ()) -> Section:
    """The summary and its forest plot."""
    return Section(title, [*fit.summary()[1:], *more, *forest_figures(fit, title)])


def prediction_section(fit: PartialFit) -> Section:
    """The curve of a patient whose covariates are the means."""
    note = "For a patient whose covariates are all at their means."
    if isinstance(fit, CauseSpecificCoxFit):
        drawn = Figure("Predicted cumulative incidence", lambda ax: incidence(fit, ax), note)
    elif isinstance(fit, CoxFit) and fit.cause is None:
        note += " Bands, where shown, are pointwise 95% intervals."
        drawn = Figure("Predicted survival", lambda ax: average_patient(fit, ax=ax), note)
    else:
        return Section("Predictions", [])
    return Section("Predictions", [replace(drawn, identifying=fit.strata_are_ids)])


def checks_section(fit: PartialFit, include_ids: bool, transform: str = "km") -> Section:
    """Proportional hazards and residuals, for each cause.

    A patient's dots in these plots give their covariates beside their time, so they count as rows.
    """
    parts = [one for one in parts_of(fit) if len(one.coef)]
    items = [item for one in parts for item in _checks(one, transform, dots=include_ids)]
    return Section("Checks of the model", items)


def _checks(fit: CoxFit, transform: str, dots: bool) -> list[Item]:
    test, tag = fit.ph_test(transform), "" if fit.cause is None else f", cause {fit.cause}"
    items: list[Item] = [
        replace(block, title=block.title + tag)
        for block in test.summary()
        if isinstance(block, Table)
    ]
    p_values = test.table()["p_value"].iloc[:-1].sort_values()
    if test.p_value < 0.05:
        suspects = listed(p_values.index[p_values < 0.05]) or "the terms together"
        text = (
            f"Hazards do not look proportional ({suspects}{tag}), so a single hazard ratio is an "
            "average over time. Estimate it by period, or stratify by the term."
        )
        items.append(Caution(text=text))
    if fit.rows is None:
        return items
    doubtful = [column for term in p_values.index for column in fit.design.terms[term]]
    doubtful = [column for column in doubtful if column not in fit.infinite]
    shown = [column for column in fit.coef.index if column in doubtful[:_MOST_PANELS]]
    note = (
        "The trend of the scaled Schoenfeld residuals, with a 95% band. It follows the dashed line "
        f"if the hazard ratio is constant. The axis is spaced by {TRANSFORMS[transform]}."
    )
    if len(shown) < len(doubtful):
        note += f" These are the {len(shown)} coefficients whose terms have the smallest p."
    across = min(len(shown), 2 if len(shown) == 4 else 3)
    if shown:
        scaled = cache(partial(fit.residuals, "scaled_schoenfeld"))
        draws = [partial(_schoenfeld, fit, scaled, column, transform, dots) for column in shown]
        items.append(
            panels(f"Effects over time{tag}", draws, note, across, 2.1 if across == 3 else 2.6)
        )
    note = "A bend in the trend suggests that an effect is not linear."
    note += "" if dots else " The band is a rough 95% interval."
    drawn = Figure(
        f"Martingale residuals{tag}",
        lambda ax: cox_residuals(fit, ax, kind="martingale", dots=dots),
        note,
        (SIZE[0], 3),
    )
    return items if fit.infinite else [*items, drawn]


def _schoenfeld(
    fit: CoxFit,
    scaled: Callable[[], pd.DataFrame],
    column: str,
    transform: str,
    dots: bool,
    ax: "Axes",
) -> None:
    draw_schoenfeld(ax, fit, scaled()[column], transform, dots)
    ax.set_ylabel(ax.get_ylabel() if ax.get_subplotspec().is_first_col() else "")  # type: ignore[union-attr]


def lead(fit: Fit) -> str:
    """The hazard ratios with the strongest evidence."""
    table = without_splines(fit.table(), fit)
    if table.empty:
        return ""
    ratios = [
        "{} (95% interval {} to {}) for {}".format(
            *(format_value(row[name]) for name in ("hazard_ratio", "lower", "upper")), term
        )
        for term, row in table.nsmallest(_MOST_IN_LEAD, "p_value").iterrows()
    ]
    opening = "The hazard ratio is" if len(table) == 1 else "The hazard ratios are"
    if len(table) > _MOST_IN_LEAD:
        opening = f"Of {len(table)} hazard ratios, those with the smallest p are"
    return f"{opening} {listed(ratios)}."


def methods(fit: PartialFit, transform: str = "km") -> str:
    """A paragraph for a paper."""
    model = "a Cox proportional hazards model"
    if isinstance(fit, CauseSpecificCoxFit):
        model = f"a Cox model for the hazard of each competing cause ({listed(fit.causes, 20)})"
    if fit.design.strata:
        model += f", stratified by {listed(one.name for one in fit.design.stratifiers)}"
    sentences = [f"We fitted {model}, with {fit.ties.title()}'s method for tied times."]
    if isinstance(fit, StepwiseFit):
        rule = "AIC" if fit.criterion == "aic" else "likelihood-ratio tests"
        way = "in both directions" if fit.direction == "both" else fit.direction
        sentences.append(
            f"Terms were chosen from {len(fit.candidates)} candidates by {rule}, stepping {way}; "
            "intervals do not allow for that choice."
        )
    errors = "the observed information"
    if fit.robust:
        errors = "the sandwich variance" + (f", clustered by {fit.cluster}" if fit.cluster else "")
    sentences.append(f"Hazard ratios have 95% Wald intervals from {errors}.")
    if isinstance(fit, CauseSpecificCoxFit):
        sentences.append("Cumulative incidence was predicted from all causes by the product limit.")
    if isinstance(fit, PeriodCoxFit):
        sentences.append(periods_method(fit))
    elif len(fit.coef):
        sentences.append(
            "Proportional hazards were checked by the score test for an interaction with "
            f"{TRANSFORMS[transform]}, and by plots of scaled Schoenfeld residuals."
        )
    return " ".join(sentences)


def periods_method(fit: PeriodCoxFit) -> str:
    """A sentence for the methods."""
    terms, periods = listed(fit.change_tests().index, 20), listed(fit.periods, 20)
    return f"The effects of {terms} were estimated in each period of follow-up: {periods}."
