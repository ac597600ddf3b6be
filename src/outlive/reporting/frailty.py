"""The pages of a frailty fit and of a ranking of them."""

from outlive.data.columns import listed
from outlive.models.frailty.parametric import ParametricFrailtyFit
from outlive.models.frailty.result import FrailtyFit
from outlive.plot.frailty_fits import fitted_survival, frailties, ranking, ranking_size
from outlive.plot.unit_exponential import SQUARE, cox_snell
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.reporting.general import forest_figures
from outlive.results.fit import Fit
from outlive.results.table import Table, format_value, p_text
from outlive.workflow.rank_frailty import FrailtyRanking

LEADERS = 10


def page(fit: FrailtyFit, include_ids: bool = False) -> Document:
    """One model."""
    sections = [
        Section("Data", [fit.describe_data()]),
        model_section(fit),
        *check_sections(fit, include_ids),
    ]
    return Document(fit.title, sections, fit.formula, lead(fit), methods(fit))


def ranking_page(result: FrailtyRanking, include_ids: bool = False) -> Document:
    """The ranking, and the best model."""
    best = result.best
    data, *rest = page(best, include_ids).sections
    sections = [data, ranking_section(result), *rest, appendix(result)]
    return Document(result.title, sections, best.formula, lead(best, result), methods(best, result))


def ranking_section(result: FrailtyRanking) -> Section:
    """The table and its plot; nothing for a single model."""
    if len(result.fits) + len(result.failures) == 1:
        return Section("Models compared", [])
    note = "The data hardly tell apart the models in the shaded band, within 2 of the best."
    size = ranking_size(result.table()["baseline"].nunique())
    plot = Figure("Models by AIC", lambda ax: ranking(result, ax), note, size)
    return Section("Models compared", [plot, *result.summary(LEADERS)])


def appendix(result: FrailtyRanking) -> Section:
    """The whole ranking, if it is too long for the main text."""
    return Section("Every model", result.summary()[:1] if len(result.table()) > LEADERS else [])


def model_section(fit: Fit) -> Section:
    """The estimates of one fit, or of several pooled."""
    title = "Within-cluster hazard ratios" if fit.grouping else "Hazard ratios"
    return Section(fit.title, [*fit.summary()[1:], *forest_figures(fit, title)])


def check_sections(fit: FrailtyFit, include_ids: bool) -> list[Section]:
    """The clusters' frailties, and how well the model fits. A loaded model has neither."""
    clusters: list[Item] = []
    if fit.frailty_parameter > 0 and fit.evidence is not None:
        note = "Means and 95% intervals given each cluster's data, at the fitted parameters."
        clusters.append(
            Figure(
                "Frailty by cluster", lambda ax: frailties(fit, ax, include_ids=include_ids), note
            )
        )
        if include_ids:
            clusters.append(Table(fit.frailty_table(), "Frailties", note, identifying=True))
    return [Section("Clusters", clusters), Section("Fit to the data", _checks(fit))]


def _checks(fit: FrailtyFit) -> list[Figure]:
    if fit.fitted_rows is None:
        return []
    in_intervals = fit.fitted_rows.rows.in_interval.any()
    observed = (
        "Shades lie between the Kaplan-Meier estimates from the two ends of the intervals."
        if in_intervals
        else "Thin steps are Kaplan-Meier estimates."
    )
    note = f"Thick lines are the model's, averaged over each group's rows. {observed}"
    curves = Figure("Fitted and observed survival", lambda ax: fitted_survival(fit, ax), note)
    note = "Under the model, the line follows the diagonal. The band is a pointwise 95% interval."
    residuals = Figure("Cox-Snell residuals", lambda ax: cox_snell(fit, ax), note, SQUARE)
    return [curves] if in_intervals else [curves, residuals]


def lead(fit: FrailtyFit, among: FrailtyRanking | None = None, estimates: bool = True) -> str:
    """The main finding; without `estimates` if the fit is only one of several to be pooled."""
    sentences = []
    if among is not None and len(table := among.table()) > 1:
        close = int((table["delta_aic"] <= 2).sum()) - 1
        rivals = {0: "no other is", 1: "one other is"}.get(close, f"{close} others are")
        sentences.append(
            f"Of {len(table)} models, that with {_in_words(fit)} has the lowest AIC; "
            f"{rivals} within 2."
        )
    if fit.has_frailty and estimates:
        lower, upper = map(format_value, fit.frailty_interval())
        sentences.append(
            f"The frailty parameter ({fit.law.parameter}) is {format_value(fit.frailty_parameter)} "
            f"(95% interval {lower} to {upper}; test of no frailty, "
            f"{p_text(fit.frailty_test.p_value)}), and Kendall's tau "
            f"within a cluster is {fit.kendall_tau:.2f}."
        )
    return " ".join(sentences)


def methods(fit: FrailtyFit, among: FrailtyRanking | None = None, missing: str = "") -> str:
    """A paragraph for a paper. `missing` says what a study did about missing values."""
    shared = f", shared by rows with the same {fit.cluster}" if fit.has_frailty else ""
    sentences = [
        f"We fitted a proportional hazards model with {_in_words(fit)}{shared}, by maximising the "
        f"{fit.likelihood}."
    ]
    if among is not None and len(table := among.labelled()) > 1:
        sentences.append(
            f"It had the lowest AIC of {len(table)} models (baselines: "
            f"{listed(table['baseline'].unique(), 20)}; frailty laws: "
            f"{listed(table['frailty'].unique(), 20)}); intervals do not allow for that choice."
        )
    if fit.design.strata:
        names = listed(one.name for one in fit.design.stratifiers)
        sentences.append(f"The baseline was stratified by {names}.")
    if isinstance(fit, ParametricFrailtyFit) and fit.center.any():
        sentences.append("Covariates were centred at their means.")
    if among is not None and among.further_imputations:
        sentences.append("Estimates were pooled over the imputations by Rubin's rules.")
    elif len(fit.coef):
        within = " are conditional on the frailty, and" if fit.has_frailty else ""
        sentences.append(
            f"Hazard ratios{within} have Wald intervals from the observed information."
        )
    if fit.has_frailty and not (among and among.further_imputations):
        sentences.append(
            "The frailty parameter has a profile likelihood interval, and was tested against zero "
            "by a likelihood ratio referred to an equal mixture of chi-squared distributions with "
            "0 and 1 degrees of freedom."
        )
    if missing:
        sentences.append(missing)
    elif dropped := fit.sample.n_dropped:
        sentences.append(f"Rows with missing values ({dropped:,}) were left out.")
    return " ".join(sentences)


def _in_words(fit: FrailtyFit) -> str:
    law = fit.law.label if fit.has_frailty else "no"
    return f"the {fit.baseline_label} baseline and {law} frailty"
