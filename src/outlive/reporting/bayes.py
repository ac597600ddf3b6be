"""The page of a Bayesian fit, and the sections that its study adds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from outlive.models.bayes import wording
from outlive.models.bayes.result import BayesFit
from outlive.plot import posteriors
from outlive.plot.frailty_fits import frailties
from outlive.plot.intervals import forest, rows_size
from outlive.plot.style import SIZE
from outlive.plot.unit_exponential import SQUARE, cox_snell
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.reporting.general import panels
from outlive.results.table import Block, Caution, Table

_MOST_PANELS, _MOST_ROWS = 30, 20
_LOW = (SIZE[0], 2.9)
_COX_SNELL = (
    "Each residual is minus the log of a row's predicted survival, given all other rows. If the "
    "model holds, their cumulative hazard follows the dashed line; the band is a 95% interval."
)
_RANKING_HEADINGS = {
    "lpml": "LPML",
    "delta_lpml": "ΔLPML",
    "delta_lpml_se": "its SE",
    "waic": "WAIC",
    "delta_waic": "ΔWAIC",
    "delta_waic_se": "its SE ",
    "dic": "DIC",
}


def page(fit: BayesFit, include_ids: bool = False) -> Document:
    """The model, its posterior densities and, unless it was loaded, its checks."""
    sections = [
        Section("Data", [fit.describe_data()]),
        *model_sections(fit),
        posterior_section(fit, include_ids),
        checks_section(fit, {}),
    ]
    return Document(fit.title, sections, fit.formula, lead(fit), methods([fit]))


def lead(fit: BayesFit) -> str:
    """The sentence of the effect that is most sure."""
    sentences = wording.effect_sentences(fit)
    sureness = (fit.coef / fit.se).abs()
    return sentences[max(sentences, key=lambda name: sureness[name])] if sentences else ""


def model_sections(fit: BayesFit, title: str = "Model") -> list[Section]:
    """The tables, the forest plot and a sentence for each effect."""
    ratios = fit.time_ratios().iloc[1:]
    items: list[Item] = [*fit.cautions, wording.effects_table(fit)]
    if fit.hyperparameter_marginals:
        items.append(wording.hyperparameter_table(fit))
    if len(ratios):
        draw = partial(forest, ratios, label="Acceleration factor (95% credible interval)")
        note = (
            "Squares are posterior medians of the ratio of survival times. Left of the dashed "
            "line, survival is shorter."
        )
        items.append(Figure("Effects on survival time", draw, note, rows_size(len(ratios))))
    return [
        Section(title, [*items, wording.priors_sentence(fit)]),
        Section("The effects in words", list(wording.effect_sentences(fit).values())),
    ]


def posterior_section(fit: BayesFit, include_ids: bool) -> Section:
    """Densities, the prior against the posterior, the frailties and a survival curve."""
    hyper = [name for name in ("sigma", "frailty_sd") if name in fit.hyperparameter_marginals]
    names = [*list(fit.marginals)[: _MOST_PANELS - len(hyper)], *hyper]
    draws = [partial(_density, fit, name) for name in names]
    note = "Coefficients are on log time. The shade is the 95% credible interval."
    if len(fit.marginals) + len(hyper) > len(names):
        note += f" Only the first {len(names) - len(hyper)} coefficients are shown."
    items: list[Item] = [panels("Posterior densities", draws, note, 3, 1.2)]
    if fit.has_frailty:
        items.append(_prior_figure(fit))
    if fit.clusters is not None:
        note = "Posterior means, with 95% credible intervals."
        draw = partial(frailties, fit, include_ids=include_ids)
        items.append(Figure("Frailties", draw, note, _LOW))
        items.append(Table(fit.frailty_table(), "Frailties", note, {}, wording.LIMITS, True))
    note = "The posterior mean, with its pointwise 95% credible band."
    draw = partial(posteriors.average_survival, fit)
    return Section(
        "Posterior", [*items, Figure("Survival at average covariates", draw, note, _LOW)]
    )


def frailty_section(fit: BayesFit) -> Section:
    """What a model that was not chosen says of the frailty."""
    name = wording.model_name(fit.family, fit.frailty)
    table = replace(wording.hyperparameter_table(fit), title=f"Scale and frailty in the {name}")
    said = f"The best model with a frailty is the {name}."
    return Section("The frailty", [said, *fit.cautions, table, _prior_figure(fit)])


def _prior_figure(fit: BayesFit) -> Figure:
    note = "Where the two curves agree, the data have said nothing and the prior decides."
    draw = partial(posteriors.prior_posterior, fit)
    return Figure("Prior and posterior of the frailty's sd", draw, note, _LOW)


def checks_section(fit: BayesFit, families: Mapping[str, BayesFit], seed: int = 0) -> Section:
    """Cox-Snell plots, of `families` if there are several, and the PIT and CPO plots of `fit`."""
    accuracy = (
        f"The integration's error in a posterior mean is about {fit.integration_error:.3f} "
        f"posterior sd, and its importance weights have Pareto k {fit.pareto_k:.2f}."
    )
    items: list[Item] = [wording.criteria_sentence(fit), accuracy]
    if fit.checks is None:
        return Section("Checks", items)
    title = "Bayesian Cox-Snell residuals"
    if len(families) > 1:
        draws = [partial(_cox_snell, name, one) for name, one in families.items()]
        items.append(panels(title, draws, _COX_SNELL, 2, 2.8))
    else:
        items.append(Figure(title, partial(cox_snell, fit), _COX_SNELL, SQUARE))
    note = (
        "The chance of an event by each row's time, given all other rows; for a censored row, a "
        "random value above that. If the model holds, about 95% of the bars end in the grey band."
    )
    items.append(Figure("PIT histogram", partial(posteriors.pit, fit, seed=seed), note, _LOW))
    note = "Each row's likelihood given all other rows. The lowest points surprise the model most."
    items.append(Figure("Conditional predictive ordinates", partial(posteriors.cpo, fit), note))
    rows = fit.row_checks().rename_axis("row")
    doubted = rows[rows["unreliable"]].nsmallest(_MOST_ROWS, "log_cpo")[
        ["time", "event", "log_cpo"]
    ]
    if len(doubted):
        note = "Leaving such a row out moves the posterior far. Check that it is recorded rightly."
        items.append(Table(doubted, "Rows with an approximate CPO", note, identifying=True))
    return Section("Checks", items)


def ranking_blocks(table: pd.DataFrame) -> list[Block]:
    """The table from `ol.compare`, and what a reader should make of it."""
    note = (
        "Ranked by LPML, the sum of each row's log likelihood given all other rows: higher is "
        "better. Lower WAIC and DIC are better, but they judge a row by a frailty that it helped "
        "to fit, which flatters small clusters. SE is the standard error of the difference."
    )
    formats = dict.fromkeys(_RANKING_HEADINGS, ".1f")
    shown = table[list(_RANKING_HEADINGS)]
    blocks: list[Block] = [Table(shown, "Model comparison", note, formats, _RANKING_HEADINGS)]
    best = table.index[0]
    others = {name.upper(): table[name].idxmin() for name in ("waic", "dic")}
    if differing := [f"{name} prefers the {its}" for name, its in others.items() if its != best]:
        text = f"The criteria disagree: LPML prefers the {best}, but {' and '.join(differing)}."
        blocks.append(Caution(text=text))
    else:
        blocks.append(f"LPML, WAIC and DIC all prefer the {best}.")
    if len(close := _close_to_best(table)):
        blocks.append(f"Within two standard errors of the best: the {'; the '.join(close)}.")
    return blocks


def ranking_lead(table: pd.DataFrame) -> str:
    """Which model leads, and whether the data can tell it from the others."""
    close = len(_close_to_best(table))
    rivals = {0: "no other is", 1: "one other is"}.get(close, f"{close} others are")
    return (
        f"Of {len(table)} models, the {table.index[0]} predicts best by LPML; {rivals} within "
        "two standard errors."
    )


def _close_to_best(table: pd.DataFrame) -> pd.Index:
    rest = table.iloc[1:]
    return rest.index[-rest["delta_lpml"] < 2 * rest["delta_lpml_se"]]


def ranking_figure(table: pd.DataFrame) -> Figure:
    """The differences in LPML."""
    note = "Lines reach two standard errors to either side."
    return Figure(
        "Differences in LPML", partial(posteriors.lpml, table), note, rows_size(len(table))
    )


def methods(fits: Sequence[BayesFit]) -> str:
    """For the models that were compared, best first."""
    families = list(dict.fromkeys(wording.FAMILY_LABELS[fit.family] for fit in fits))
    shared = {
        "gamma": "a gamma frailty on the hazard",
        "gaussian": "a normal effect on log time",
    }
    with_frailty = [fit for fit in fits if fit.has_frailty]
    kinds = " or ".join(dict.fromkeys(shared[fit.frailty] for fit in with_frailty))
    without = "and without " if len(with_frailty) < len(fits) else ""
    frailty = ", without a frailty"
    if with_frailty:
        frailty = f", with {without}{kinds} shared within {with_frailty[0].cluster}"
    fullest = max(fits, key=lambda fit: len(fit.hyperparameter_marginals))
    compared = " Models were ranked by the log pseudo-marginal likelihood (LPML)." * (len(fits) > 1)
    return (
        f"Bayesian accelerated failure time regression ({', '.join(families)}) was used{frailty}. "
        f"{wording.priors_sentence(fullest)} Posteriors were computed by nested Laplace "
        "approximations, corrected to the exact posterior by deterministic numerical "
        f"integration.{compared} Acceleration factors are posterior medians with equal-tailed 95% "
        "credible intervals."
    )


def _density(fit: BayesFit, name: str, ax: Axes) -> None:
    posteriors.posterior(fit, ax, term=name)
    ax.set(ylabel="", yticks=np.empty(0))
    ax.locator_params(axis="x", nbins=4)
    ax.spines["left"].set_visible(False)


def _cox_snell(title: str, fit: BayesFit, ax: Axes) -> None:
    cox_snell(fit, ax).set_title(title)
