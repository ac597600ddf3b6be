"""The pages of point scores: the card, the building, a validation and a comparison."""

from dataclasses import replace
from functools import partial
from typing import Any

from outlive.data.columns import listed
from outlive.evaluation.aalen_johansen import AalenJohansen
from outlive.plot import accuracy
from outlive.plot import scores as plots
from outlive.plot.style import SIZE
from outlive.reporting.curves import curves_section
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.reporting.general import panels
from outlive.scores.built import BuiltScore
from outlive.scores.comparison import ScoreComparison
from outlive.scores.definition import PointScore
from outlive.scores.risk import LEVEL
from outlive.scores.svm import SvmCheck
from outlive.scores.validation import Validation

_METHODS = {
    "joint": (
        "Each candidate's effect on the hazard was estimated with shrinkage and averaged over "
        "shapes, with the partial likelihoods of all horizons added up. Variables, round cut-offs "
        "and whole points were then chosen together to follow that model as closely as possible."
    ),
    "stepwise": (
        "Stepwise Cox regression by AIC was run with follow-up cut at each horizon, and the "
        "variables selected at most horizons were given one point each. Cut-offs had a sensitivity "
        "and a specificity above 50% at every horizon; where none had, or the effect was not "
        "linear, the percentile that best parted the risks was used."
    ),
}


def page(
    result: PointScore | BuiltScore | Validation | ScoreComparison | SvmCheck,
    include_ids: bool = False,
) -> Document:
    """Whichever page the result has."""
    if isinstance(result, BuiltScore):
        sections = [Section("Data", [result.data_text()]), *built_sections(result)]
        return Document(result.title, sections, result.formula, result.finding(), methods(result))
    if isinstance(result, Validation):
        return Document(result.title, validation_sections(result), lead=result.finding())
    if isinstance(result, PointScore):
        return Document(result.title, [card_section(result)])
    return Document(result.title, [comparison_section(result)])


def card_section(score: PointScore) -> Section:
    """The points and, if there are any, the risks."""
    items: list[Item] = [*score.summary()]
    if score.risk_table is not None:
        note = (
            f"The card's risks with {LEVEL:.0%} intervals. Dots are those observed at each total."
        )
        items.append(Figure("Risk by total", partial(plots.risk_by_points, score), note))
    return Section("Score card", items)


def built_sections(built: BuiltScore) -> list[Section]:
    """The card, how well it does, and how it came about."""
    choice: list[Item] = [*built.choice_blocks()]
    if built.stability is not None:
        note = "Candidates in the score are coloured."
        size = _rows_size(len(built.stability))
        choice.append(
            Figure("Stability of the choice", partial(plots.stability, built), note, size)
        )
    if built.selection is not None:
        size = _rows_size(len(plots.ever_selected(built.selection)))
        note = "A filled circle marks a selection. Candidates in the score are coloured."
        choice.append(
            Figure("Selection at each horizon", partial(plots.selection, built), note, size)
        )
    evidence = []
    for found in built.evidence:
        which: dict[str, Any] = {"variable": found.variable, "sex": found.sex}
        pair = [
            partial(draw, built, **which) for draw in (plots.cutoff_roc, plots.risk_by_percentile)
        ]
        note = (
            "Left: ROC curves, with dots at the cut-offs; in the shaded corner sensitivity and "
            "specificity both pass 50%. Right: observed risk, with the cut-offs dotted."
        )
        evidence.append(panels(f"Cut-offs of {found.title}", pair, note))
    return [
        card_section(built.score),
        Section("Internal validation", [*built.cautions(), *built.performance_blocks()]),
        Section("Choice of items", choice),
        Section("Evidence for the cut-offs", evidence),
    ]


def validation_sections(result: Validation) -> list[Section]:
    """Discrimination, calibration, decision curves, and survival by total."""
    items: list[Item] = [*result.summary()]
    for fit, benefit in zip(result.calibration, result.decision_curves):
        pair = [partial(accuracy.calibration, fit), partial(accuracy.decision_curve, benefit)]
        note = (
            "Left: calibrated risks lie on the diagonal. Right: the score helps at thresholds "
            "where it lies above both treating all and none."
        )
        items.append(panels(f"Calibration and decision curve at {fit.horizon:g}", pair, note))
    curves, unit = result.curves, getattr(result.score.risk_table, "time_unit", "")
    options = {"cause": curves.keys[0][1]} if isinstance(curves, AalenJohansen) else {}
    by_total = curves_section(curves, xlabel=f"Time ({unit})" if unit else "Time", **options)
    title = f"{curves.label} by total in validation"
    figures = [replace(one, title=title) for one in by_total.items if isinstance(one, Figure)]
    return [
        Section(result.title if result.own_patients else "External validation", items),
        Section(title, figures),
    ]


def comparison_section(result: ScoreComparison | SvmCheck) -> Section:
    """The tables, and the paper's measures across horizons."""
    compared = isinstance(result, ScoreComparison)
    measures = ("c", "auc") if compared else ("accuracy", "sensitivity")
    pair = [partial(plots.by_horizon, result, measure=measure) for measure in measures]
    title = "C and AUC by horizon" if compared else "Accuracy and sensitivity by horizon"
    figure = panels(title, pair, f"Bars are {LEVEL:.0%} intervals.")
    return Section(result.title, [*result.summary(), figure])


def methods(built: BuiltScore) -> str:
    """A paragraph for a paper."""
    horizons = listed((f"{horizon:g}" for horizon in built.horizons), 20)
    text = (
        f"A point score was built from {len(built.candidates)} candidate variables for the "
        f"horizons {horizons}. {_METHODS[built.method]} Risks by total come from a "
    )
    if built.score.calibrated().cause is None:
        text += "Cox model of the total, with follow-up cut at each horizon."
    else:
        text += "binomial regression of the cumulative incidence, weighted for censoring."
    if built.repeats:
        steps = "imputation, selection" if built.imputations else "selection"
        text += (
            f" The whole procedure, {steps} and cut-off search included, was repeated on "
            f"{built.repeats} bootstrap samples. Harrell's C and the time-dependent AUC were "
            "corrected for optimism by the .632+ rule, from the patients left out of each sample. "
            "For the risks, the total's coefficient was multiplied by a shrinkage factor of "
            f"{built.score.calibrated().shrinkage:.2f}, estimated from the same samples."
        )
    if built.imputations:
        text += (
            f" Missing candidates were imputed {built.imputations} times by chained equations, "
            "with the outcome among the predictors, so C and AUC are those expected when every "
            "item is recorded."
        )
    return text


def _rows_size(rows: int) -> tuple[float, float]:
    return SIZE[0], 0.7 + 0.2 * min(rows, plots.MOST_BARS)
