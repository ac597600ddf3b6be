"""A Bayesian fit's tables and sentences."""

import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import numpy as np

from outlive.data.design import Design
from outlive.models.bayes.margins import variables_by_column
from outlive.results.table import Table, format_value

if TYPE_CHECKING:
    from outlive.models.bayes.result import BayesFit

FAMILY_LABELS = {
    "exponential": "exponential",
    "weibull": "Weibull",
    "lognormal": "log-normal",
    "loglogistic": "log-logistic",
}
FRAILTY_LABELS = {"none": "no frailty", "gamma": "gamma frailty", "gaussian": "Gaussian effect"}
PARAMETER_LABELS = {
    "sigma": "sigma (scale of log time)",
    "frailty_sd": "frailty sd",
    "frailty_variance": "frailty variance",
    "kendall_tau": "Kendall's tau",
}
LIMITS = {"lower": "95% lower", "upper": "95% upper"}


def model_name(family: str, frailty: str) -> str:
    """As it stands in a sentence, after "the"."""
    kind = {"none": "without frailty", "gaussian": "with a Gaussian effect"}
    return f"{FAMILY_LABELS[family]} model {kind.get(frailty, 'with gamma frailty')}"


def effects_table(fit: "BayesFit") -> Table:
    """Posterior means and acceleration factors, with a row for each factor's reference level."""
    table, design = fit.time_ratios(), fit.design
    order, references = ["Intercept"], []
    for column, pairs in zip(design.columns, design.products):
        covariate = design.covariates[pairs[0][0]]
        if len(pairs) == 1 and covariate.levels and pairs[0][1] == 1:
            references.append(f"{covariate.name}[{covariate.levels[0]}] (reference)")
            order.append(references[-1])
        order.append(column)
    table = table.reindex(order)
    table.loc[references, "time_ratio"] = 1.0
    within = " in the same cluster" if fit.has_frailty else ""
    note = (
        "Mean and sd are those of the coefficient, on log time. The acceleration factor is the "
        f"posterior median of the ratio of survival times{within}, with its credible interval: "
        "below 1, survival is shorter. KLD is the symmetric Kullback-Leibler divergence between "
        "the Gaussian approximation of the marginal and the corrected one reported here."
    )
    headings = {"time_ratio": "acceleration factor", "p_below_1": "P(factor < 1)", "kld": "KLD"}
    formats = {"p_below_1": "p", "kld": ".3f"}
    return Table(table, "Acceleration factors", note, formats, LIMITS | headings)


def hyperparameter_table(fit: "BayesFit") -> Table:
    """Sigma and the frailty's spread, on their own scales."""
    notes = {
        "none": "",
        "gamma": "The frailty multiplies the hazard, and is gamma with mean 1. ",
        "gaussian": "The frailty is a normal effect on log time. ",
    }
    tau = "Kendall's tau is the rank correlation of two like patients' times in one cluster."
    title = "Scale and frailty" if fit.has_frailty else "Scale"
    frame = fit.hyperparameters().rename(index=PARAMETER_LABELS)
    return Table(frame, title, notes[fit.frailty] + tau * fit.has_frailty, headings=LIMITS)


def effect_sentences(fit: "BayesFit") -> dict[str, str]:
    """A plain sentence for each coefficient that can be read alone."""
    design, table, sentences = fit.design, fit.time_ratios(), {}
    variables = dict(zip(design.columns, variables_by_column(design)))
    terms_with = Counter(
        name for columns in design.terms.values() if columns for name in variables[columns[0]]
    )
    for column, pairs in zip(design.columns, design.products):
        which, part = pairs[0]
        # Age cannot change while its square, or its product with sex, stays the same.
        tied = any(terms_with[name] > 1 for name in variables[column])
        if tied or len(pairs) > 1 or design.covariates[which].width:
            continue
        ratio, lower, upper, shorter = table.loc[
            column, ["time_ratio", "lower", "upper", "p_below_1"]
        ]
        sure = shorter if ratio < 1 else 1 - shorter
        chance = "over 99.9%" if sure > 0.999 else f"{sure:.1%}" if sure > 0.99 else f"{sure:.0%}"
        change = _change(ratio)
        article = "an" if re.match(r"8|1[18]\D", change) else "a"
        sentences[column] = (
            f"{_subject(design, which, part)} is associated with {article} {change} survival time "
            f"(95% credible interval {_span(lower, upper)}; probability {chance} "
            f"that it is {'shorter' if ratio < 1 else 'longer'})."
        )
    return sentences


def _subject(design: Design, which: int, part: int) -> str:
    covariate = design.covariates[which]
    if covariate.levels:
        reference, level = (f"{covariate.name} = {covariate.levels[k]}" for k in (0, part))
        return f"Compared with {reference}, {level}"
    return f"One unit more of {covariate.name}"


def _span(lower: float, upper: float) -> str:
    """Limits on one side of 1 share their last word, and run from the smaller change."""
    if lower < 1 <= upper:
        return f"{_change(lower)} to {_change(upper)}"
    near, far = (lower, upper) if lower >= 1 else (upper, lower)
    return f"{_change(near).rsplit(' ', 1)[0]} to {_change(far)}"


def _change(ratio: float) -> str:
    if not 1e-3 < ratio < 1e3:
        return f"1000-fold or more {'shorter' if ratio < 1 else 'longer'}"
    if ratio >= 3:
        return f"{format_value(ratio)}-fold longer"
    percent = abs(ratio - 1) * 100
    # Two significant digits, and one more where that would round to 100% shorter.
    digits = int(np.clip(1 - np.floor(np.log10(max(percent, 1e-12))), ratio < 0.01, 8))
    return f"{percent:.{digits}f}% {'shorter' if ratio < 1 else 'longer'}"


def criteria_sentence(fit: "BayesFit") -> str:
    """The criteria, and how many rows' CPOs are in doubt."""
    text = (
        f"LPML {fit.lpml:.2f}; WAIC {fit.waic:.2f} ({fit.p_waic:.1f} effective parameters); "
        f"DIC {fit.dic:.2f} ({fit.p_dic:.1f}); log evidence {fit.log_evidence:.2f}."
    )
    if not fit.n_unreliable:
        return text
    rows = "1 row is" if fit.n_unreliable == 1 else f"{fit.n_unreliable:,} rows are"
    return f"{text} {rows} so influential that the CPO is approximate: see row_checks()."


def priors_sentence(fit: "BayesFit") -> str:
    """The priors as they were used."""
    priors = fit.priors
    vague = "normal with variance 1000 on standardised covariates and centred log time"
    names, sharing = list(fit.marginals), defaultdict(list)
    for name, mean, variance in zip(names, *priors.stated(names, fit.design.terms)):
        stated = f"normal with mean {mean:g} and variance {variance:g}"
        sharing[vague if np.isnan(variance) else stated].append(name)
    usual = vague if vague in sharing else max(sharing, key=lambda law: len(sharing[law]))
    parts = [f"for {', '.join(own)}, {law}" for law, own in sharing.items() if law != usual]
    parts.append(f"{'other ' * bool(parts)}coefficients are {usual}")
    if "sigma" in fit.hyperparameter_marginals:
        parts.append(priors.precision.describe("sigma", "1 / sigma²"))
    if fit.has_frailty:
        parts.append(priors.frailty.describe("the frailty's sd", "the frailty's precision"))
    return f"Priors: {'; '.join(parts)}."
