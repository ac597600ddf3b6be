"""Scores and continuous models side by side at each horizon, all on the same patients."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import Sample
from outlive.data.columns import quoted
from outlive.data.read import DataSource
from outlive.errors import DataError
from outlive.evaluation.estimate import Estimate
from outlive.numerics.arrays import row_dot
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.scores.measures import MEASURES, discrimination, interval_columns, spans
from outlive.scores.outcomes import Causes, cut_likelihood, slope
from outlive.scores.risk import LEVEL
from outlive.scores.rivals import Models, by_name, read_rivals

_COLUMNS = "Columns are horizons."


@savable
class ScoreComparison(Result):
    """`measures` has a row per model and horizon, and `coef` the Cox coefficients by horizon.

    Its columns are `c` and `auc`, each with `_se`, `_lower` and `_upper`; their `_ratio` to and
    `_difference` from the `reference` model, with limits, and `_p`; and `loglik`, `aic` and
    `aic_ratio`. If `external`, `calibration_slope` and its `_se` replace the last three.
    """

    reference: str
    external: bool
    sample: Sample
    counts: pd.DataFrame
    measures: pd.DataFrame
    coef: dict[str, pd.DataFrame]
    cautions: tuple[Caution, ...]

    @property
    def title(self) -> str:
        return "Comparison of scores" + " on a validation cohort" * self.external

    @property
    def n(self) -> int:
        """The number of patients that every model is judged on."""
        return self.sample.n

    def table(self) -> pd.DataFrame:
        """`measures`."""
        return self.measures

    def headline(self) -> dict[str, Any]:
        figures = {"reference": self.reference, "measures": self.measures.reset_index()}
        return self.sample.counts() | figures

    def summary(self) -> list[Block]:
        basis = (
            "Coefficients were fitted on the derivation cohort and frozen."
            if self.external
            else "Each model is a Cox fit to these patients, with follow-up cut at the horizon and "
            "no correction for optimism."
        )
        blocks: list[Block] = [
            f"Every model is judged on the same patients: {self.sample.describe()} {basis}",
            *self.cautions,
        ]
        if self.external:
            slopes = self._wide(spans(self.measures, "calibration_slope", ".2f"))
            note = (
                f"{_COLUMNS} {LEVEL:.0%} intervals. The slope is that of each model's own Cox fit, "
                "so it differs from the slope of a card, whose risks are shrunk."
            )
            blocks.append(Table(slopes, "Calibration slope of each model", note))
        else:
            aic = self.measures["aic"].map("{:.1f}".format)
            ratios = self.measures["aic_ratio"].map("{:.4f}".format)
            blocks.append(
                Table(
                    self._with_ratios(aic, ratios),
                    "AIC of each model",
                    f"{_COLUMNS} Lower is better.",
                )
            )
        for key, name in MEASURES.items():
            values, ratios = spans(self.measures, key), spans(self.measures, f"{key}_ratio")
            note = f"{_COLUMNS} {LEVEL:.0%} intervals." + " AUC uses uncut times." * (key == "auc")
            blocks.append(Table(self._with_ratios(values, ratios), f"{name} of each model", note))
        return blocks + self._differences()

    def _wide(self, cells: pd.Series) -> pd.DataFrame:
        models = cells.index.unique("model")
        return cells.unstack("horizon").loc[models].rename(columns="{:g}".format)

    def _with_ratios(self, values: pd.Series, ratios: pd.Series) -> pd.DataFrame:
        others = self._wide(ratios).drop(self.reference)
        named = others.rename(index=lambda name: f"Ratio: {name} / {self.reference}")
        return pd.concat([self._wide(values), named])

    def _differences(self) -> list[Block]:
        others = self.measures.drop(self.reference, level="model")
        columns = {}
        for key, name in MEASURES.items():
            columns[f"{name} difference"] = spans(others, f"{key}_difference", "+z.3f")
            columns[f"p ({name})"] = others[f"{key}_p"]
        formats = {"p (C)": "p", "p (AUC)": "p", "horizon": "g"}
        note = f"Each model less {self.reference}, with {LEVEL:.0%} intervals."
        return [Table(pd.DataFrame(columns), "Paired differences", note, formats)] * (
            len(others) > 0
        )


def compare_scores(
    outcome: str,
    data: DataSource,
    models: Models,
    horizons: ArrayLike,
    *,
    reference: str | None = None,
    validation: DataSource | None = None,
    causes: Causes = None,
    **reading: Any,
) -> ScoreComparison:
    """AIC, C and AUC at each horizon, with ratios to one model and paired differences from it.

    Args:
        outcome: Such as "Surv(time, death)".
        data: A DataFrame or a path. Patients who lack anything for any model are dropped.
        models: Scores and covariates, in a list or by name: `{"AHEAD": AHEAD, "Cox": "age + sod"}`.
        horizons: The times at which follow-up is cut.
        reference: The model that the others are measured against; by default the first.
        validation: Another cohort, on which the fits to `data` are judged unchanged.
        causes: Competing causes, with the one of interest first.
        **reading: `units`, `columns` and `codes`, as for `PointScore.points`.
    """
    named = by_name(models)
    reference = next(iter(named)) if reference is None else reference
    if reference not in named:
        raise DataError(f"reference is '{reference}', but the models are {quoted(named, 12)}.")
    fitted = judged = read_rivals(outcome, data, named, horizons, causes, reading)
    if validation is not None:
        judged = read_rivals(outcome, validation, named, horizons, causes, reading, fitted.designs)
    follow_up, times = judged.outcomes.follow_up, judged.outcomes.horizons
    rows: dict[tuple[str, float], dict[str, float]] = {}
    coef: dict[str, list[Any]] = {name: [] for name in named}
    doubts: dict[str, list[str]] = {}
    for horizon in times:
        found = {}
        for name in named:
            fit = cut_likelihood(fitted.regressors(name), fitted.outcomes.follow_up, horizon).fit()
            coef[name].append(fit.coef)
            marker = row_dot(judged.regressors(name), fit.coef)
            found[name] = discrimination(marker, follow_up, horizon)
            if validation is None:
                aic = 2 * np.count_nonzero(~fit.aliased) - 2 * fit.loglik
                rows[name, horizon] = {"loglik": fit.loglik, "aic": aic}
            else:
                line = slope(marker, follow_up, horizon)
                known = np.nan if line.aliased[0] or line.infinite[0] else 1.0
                rows[name, horizon] = interval_columns(
                    "calibration_slope", Estimate(line.coef[0] * known, line.se * known)
                )
            if fit.infinite.any():
                doubts.setdefault(f"'{name}' has an infinite coefficient", []).append(
                    f"{horizon:g}"
                )
            elif name not in fitted.designs and fit.coef[0] < 0:
                text = f"More points on '{name}' go with a lower risk, so its fit reverses them"
                doubts.setdefault(text, []).append(f"{horizon:g}")
        for name in named:
            row = rows[name, horizon]
            if validation is None:
                row["aic_ratio"] = row["aic"] / rows[reference, horizon]["aic"]
            for key in MEASURES:
                row |= _against(key, found[name][key], found[reference][key])
    index = pd.MultiIndex.from_product([list(named), times], names=["model", "horizon"])
    terms = {
        name: fitted.designs[name].columns if name in fitted.designs else ["points"]
        for name in named
    }
    return ScoreComparison(
        reference=reference,
        external=validation is not None,
        sample=judged.outcomes.sample,
        counts=judged.outcomes.counts(),
        measures=pd.DataFrame([rows[key] for key in index], index),
        coef={name: pd.DataFrame(coef[name], times, list(terms[name])) for name in named},
        cautions=tuple(Caution(text=f"{text}, at {', '.join(at)}.") for text, at in doubts.items()),
    )


def _against(key: str, own: Estimate, reference: Estimate) -> dict[str, float]:
    difference, scale = own - reference, reference.value or np.nan
    ratio = Estimate(
        own.value / scale, (own.influence - reference.influence * own.value / scale) / scale
    )
    return {
        **interval_columns(key, own, (0, 1)),
        **interval_columns(f"{key}_ratio", ratio),
        **interval_columns(f"{key}_difference", difference),
        f"{key}_p": difference.p_value,
    }
