"""Wald and likelihood-ratio tests of whole terms."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from outlive.data.bases import b_spline, natural_spline
from outlive.data.columns import quoted
from outlive.data.design import Covariate
from outlive.data.expression import parse
from outlive.errors import ConvergenceError, DataError
from outlive.numerics.arrays import FloatArray
from outlive.numerics.inference import chi2_p_value, wald_statistic
from outlive.results.fit import Fit, LikelihoodFit
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.workflow.effects import estimates, members, parts_of, pooled, spline_knots

TITLE = "Tests of terms"
_WITH_INTERACTIONS, _NONLINEAR = " and its interactions", ", departure from a line"
_SEARCH_ERROR = 1e-3


@savable
class Anova(Result):
    """`tests` has a row per term: df, wald, wald_p_value, likelihood_ratio and p_value.

    `p_value` is the likelihood ratio's. Where that test is not valid or the rows are not at hand,
    the columns are df, wald and p_value, which is then Wald's.
    """

    model: str
    formula: str
    tests: pd.DataFrame
    note: str
    cautions: tuple[Caution, ...] = ()

    @property
    def title(self) -> str:
        return f"{TITLE}: {self.model}"

    def table(self) -> pd.DataFrame:
        """`tests`."""
        return self.tests

    def headline(self) -> dict[str, Any]:
        return {"formula": self.formula}

    def summary(self) -> list[Block]:
        headings = {"wald": "Wald χ²", "wald_p_value": "p", "likelihood_ratio": "LR χ²"}
        formats = {"wald": ".2f", "likelihood_ratio": ".2f", "wald_p_value": "p"}
        table = Table(self.tests, TITLE, self.note, formats, headings)
        return [self.formula, *self.cautions, table]


class _Hypothesis(NamedTuple):
    """That the coefficients in `names` are zero; or, given a `matrix`, its product with them."""

    part: str
    term: str
    names: list[str]
    matrix: FloatArray | None = None


def anova(fit: Fit, terms: Sequence[str | Sequence[str]] | None = None) -> Anova:
    """Test each term, given all the others. A factor or a spline is tested as a whole.

    A term is tested together with its interactions, so that no result depends on a reference
    level or an origin. A spline also gets Wald's test of whether it is a straight line.

    Args:
        fit: A maximum likelihood fit, or a pool of them.
        terms: The terms to test; by default all. A list within the list is tested jointly.
    """
    fits = members(fit)
    if isinstance(terms, Fit):
        raise DataError(
            "anova takes one fit. To test a smaller model within it, list the terms that it lacks: "
            "terms=[['age', 'sex']]. To rank any two, use ol.compare."
        )
    if not isinstance(fits[0], LikelihoodFit):
        raise DataError(
            f"{fit.title} has no likelihood to test terms by. Read its intervals, or rank fits "
            "with and without the term with ol.compare."
        )
    hypotheses = list(_hypotheses(fits[0], terms))
    if not hypotheses:
        raise DataError("The model has no covariates, so there are no terms to test.")
    index = pd.MultiIndex.from_tuples([one[:2] for one in hypotheses], names=["part", "term"])
    tests = pd.DataFrame([_wald(fits, one) for one in hypotheses], index, ["df", "wald", "p_value"])
    cautions = []
    if tests["wald"].isna().any():
        cautions.append(
            "A Wald test is empty where a coefficient is infinite or the covariance is singular."
        )
    note = _why_wald_only(fits)
    if not note:
        try:
            ratios = [_likelihood_ratio(fits[0], one, cautions) for one in hypotheses]
        except DataError as error:
            note = f"Wald tests. {error}"
        else:
            note = "Wald and likelihood-ratio (LR) tests; prefer the second."
            p_values = [chi2_p_value(ratio, df) for ratio, df in zip(ratios, tests["df"])]
            tests = tests.rename(columns={"p_value": "wald_p_value"})
            tests = tests.assign(likelihood_ratio=ratios, p_value=p_values)
    return Anova(
        model=fit.title,
        formula=fit.formula,
        tests=tests if any(one.part for one in hypotheses) else tests.droplevel("part"),
        note=f"Each term is tested with all the others in the model. {note}",
        cautions=tuple(Caution(text=text) for text in cautions),
    )


def _why_wald_only(fits: list[LikelihoodFit]) -> str:
    if len(fits) > 1:
        return f"Wald tests pooled over {len(fits)} imputations, with p from an F distribution."
    if getattr(fits[0], "robust", False):
        return "Wald tests: with robust errors, the likelihood ratio is not valid."
    return ""


def _term_names(fit: Fit) -> dict[str, dict[str, list[str]]]:
    """The entries of `coef` by part and term. A term that the parts share is listed once."""
    found: dict[str, dict[str, list[str]]] = {}
    if hasattr(fit, "term_columns"):
        for (label, term), names in fit.term_columns().items():
            found.setdefault(label, {})[term] = names
        return found
    parts = parts_of(fit)
    for label, part in parts.items():
        for term in part.design.terms:
            names = part.of_term(term)
            shared = len(parts) > 1 and all({*names} <= {*other.names} for other in parts.values())
            found.setdefault("all" if shared else label, {})[term] = names
    return found


def _hypotheses(fit: Fit, asked: Sequence[str | Sequence[str]] | None) -> Iterator[_Hypothesis]:
    by_part, parts = _term_names(fit), parts_of(fit)
    known = list(dict.fromkeys(term for terms in by_part.values() for term in terms))
    asked = (
        known if asked is None or not len(asked) else [asked] if isinstance(asked, str) else asked
    )
    sets = [[one] if isinstance(one, str) else list(one) for one in asked]
    spelled = {term.replace(" ", ""): term for term in known}
    if unknown := [term for one in sets for term in one if term.replace(" ", "") not in spelled]:
        raise DataError(f"There is no term {quoted(unknown)}. The terms are {quoted(known, 30)}.")
    for label, terms in by_part.items():
        for one in sets:
            own = [term for typed in one if (term := spelled[typed.replace(" ", "")]) in terms]
            pieces = [set(term.split(":")) for term in own]
            above = [term for term in terms if any(p <= set(term.split(":")) for p in pieces)]
            if names := [name for term in above for name in terms[term]]:
                suffix = _WITH_INTERACTIONS if set(above) - set(own) else ""
                yield _Hypothesis(label, " + ".join(own) + suffix, names)
            if len(above) == 1 and label in parts:
                part = parts[label]
                pieces_named = (c for c in part.design.covariates if c.name == above[0])
                if (matrix := _bends(next(pieces_named, None))) is not None:
                    yield _Hypothesis(label, above[0] + _NONLINEAR, names, matrix)


def _bends(covariate: Covariate | None) -> FloatArray | None:
    """Rows whose products with a spline's coefficients are all zero just when it is straight."""
    if covariate is None or not covariate.width or covariate.width < 2:
        return None
    function, width = parse(covariate.expression).function, covariate.width
    if function == "poly":
        return np.eye(width)[1:]
    if (knots := spline_knots(covariate)) is None:
        return None
    state = {"knots": knots}
    x = np.unique(np.linspace(knots[:-1], knots[1:], width + 2))
    degree = width + 2 - len(knots)
    basis = b_spline(state, x, degree=degree) if function == "bs" else natural_spline(state, x)
    line = np.linalg.lstsq(basis - basis.mean(axis=0), x - x.mean())[0]
    return np.linalg.svd(line[None])[2][1:]


def _wald(fits: list[LikelihoodFit], hypothesis: _Hypothesis) -> tuple[int, float, float]:
    """Degrees of freedom, statistic and p. A pooled statistic is df times its F."""
    matrix = np.eye(len(hypothesis.names)) if hypothesis.matrix is None else hypothesis.matrix
    coefs, covariances = map(np.array, zip(*(estimates(fit, hypothesis.names) for fit in fits)))
    values, within = coefs @ matrix.T, matrix @ covariances.mean(axis=0) @ matrix.T
    df, se = len(matrix), np.sqrt(within.diagonal())
    usable = np.isfinite(values).all() and np.isfinite(se).all() and se.all()
    if not usable or np.linalg.eigvalsh(within / se / se[:, None])[0] < 1e-12:
        return df, np.nan, np.nan
    if len(fits) > 1:
        ratio, _, p_value = pooled(fits, values, within).joint_test(list(range(df)))
        return df, ratio * df, p_value
    statistic = wald_statistic(values[0], within)
    return df, statistic, chi2_p_value(statistic, df)


def _likelihood_ratio(fit: LikelihoodFit, hypothesis: _Hypothesis, cautions: list[str]) -> float:
    if hypothesis.matrix is not None:
        return np.nan
    name = f"{hypothesis.part} {hypothesis.term}".strip()
    try:
        drop = fit.loglik - fit.loglik_without(hypothesis.names)
    except ConvergenceError:
        cautions.append(f"The model without {name} reached no maximum, so it has no LR test.")
        return np.nan
    if drop < -_SEARCH_ERROR:
        cautions.append(
            f"The model without {name} reached a higher likelihood, so this fit is only a local "
            "maximum. Fit it again from more starts."
        )
        return np.nan
    return 2 * max(drop, 0.0)
