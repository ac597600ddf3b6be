"""A frozen score and risk table, judged on a cohort that had no part in them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.data.cohort import Sample
from outlive.data.read import DataSource, as_frame
from outlive.errors import DataError
from outlive.evaluation.aalen_johansen import aalen_johansen
from outlive.evaluation.brier import brier_value
from outlive.evaluation.calibration import Calibration, calibration
from outlive.evaluation.decision import DecisionCurve, decision_curve
from outlive.evaluation.kaplan_meier import kaplan_meier
from outlive.evaluation.step_curves import StepCurves
from outlive.numerics.arrays import FloatArray
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.scores.definition import PointScore
from outlive.scores.measures import MEASURES, discrimination, interval_columns, spans
from outlive.scores.outcomes import Causes, Outcomes, read_outcomes
from outlive.scores.risk import LEVEL, fit_risk

MOST_CURVES = 5
OWN_PATIENTS = (
    "This is no external validation: the score or its risks were fitted to patients of this "
    "cohort, so the figures flatter it."
)


@savable
class Validation(Result):
    """How a score did on a cohort. Without a risk table, only its ranking can be judged.

    Attributes:
        performance: By horizon, `c` and `auc` and, given risks, `brier`, `observed`, `expected`,
            `observed_over_expected` and `slope`; most with `_lower` and `_upper`.
        calibration: One for each horizon at which the card gives risks.
        decision_curves: Likewise.
        curves: Kaplan-Meier, or with competing causes Aalen-Johansen, estimates by total.
        refitted: With `refit=True`, the same items with risks fitted to this cohort.
        own_patients: Whether the score is known to have been fitted to patients of this cohort.
    """

    score: PointScore
    sample: Sample
    performance: pd.DataFrame
    calibration: tuple[Calibration, ...]
    decision_curves: tuple[DecisionCurve, ...]
    curves: StepCurves
    cautions: tuple[Caution, ...]
    refitted: PointScore | None
    own_patients: bool = False

    @property
    def title(self) -> str:
        name = self.score.name
        return f"{name} on its own patients" if self.own_patients else f"Validation of {name}"

    @property
    def n(self) -> int:
        """The number of patients with a total and an outcome."""
        return self.sample.n

    def table(self) -> pd.DataFrame:
        """`performance`."""
        return self.performance

    def finding(self) -> str:
        """The result in a sentence."""
        last = self.performance.iloc[-1]
        who = "patients, not all new to it," if self.own_patients else "validation patients"
        return (
            f"On {self.n:,} {who} its C up to time {last.name:g} is "
            f"{last['c']:.3f} ({last['c_lower']:.3f} to {last['c_upper']:.3f})."
        )

    def headline(self) -> dict[str, Any]:
        return self.sample.counts() | {"performance": self.performance.reset_index()}

    def summary(self) -> list[Block]:
        table, level = self.performance, f"{LEVEL:.0%} intervals."
        ranking = pd.DataFrame(
            {"events": table["cases"]} | {name: spans(table, k) for k, name in MEASURES.items()}
        )
        frozen = "items and risk table were" if self.score.risk_table else "items were"
        blocks: list[Block] = [
            f"{self.sample.describe()} The score's {frozen} applied unchanged.",
            *[Caution(text=OWN_PATIENTS)] * self.own_patients,
            *self.cautions,
            Table(ranking, "Discrimination in validation", level, {"horizon": "g"}),
        ]
        if self.calibration:
            agreement = table[["observed", "expected", "brier"]].assign(
                ratio=spans(table, "observed_over_expected", ".2f"),
                slope=spans(table, "slope", ".2f"),
            )
            formats = {"horizon": "g", "observed": ".1%", "expected": ".1%", "brier": ".3f"}
            headings = {"ratio": "observed / expected", "brier": "Brier score"}
            note = f"{level} The ratio and the slope are 1 for a calibrated score."
            blocks.append(Table(agreement, "Calibration in validation", note, formats, headings))
        if self.refitted is not None:
            title = "Refitted risks, which are not validated"
            blocks += self.refitted.calibrated().blocks(title)
        return blocks


def validate_score(
    score: PointScore,
    data: DataSource,
    outcome: str | None = None,
    *,
    horizons: ArrayLike | None = None,
    causes: Causes = None,
    refit: bool = False,
    **reading: Any,
) -> Validation:
    """Discrimination, calibration, decision curves and survival by total, with nothing refitted.

    Args:
        score: A published, stated, calibrated or built score.
        data: A DataFrame or a path.
        outcome: Such as "Surv(time, death)"; by default as in the score's risk table.
        horizons: By default those of the risk table.
        causes: Competing causes, with the score's own first; by default as in the risk table.
        refit: Whether to fit a new risk table as well. It is kept apart, as `.refitted`.
        **reading: `units`, `columns` and `codes`, as for `PointScore.points`.
    """
    score = getattr(score, "score", score)
    frame, table = as_frame(data, numbered=True), score.risk_table
    if table is not None:
        outcome, horizons = outcome or table.outcome, table.pick(horizons)
        if causes is not None and not table.causes:
            raise DataError(
                f"{score.name}'s risks ignore competing causes: calibrate it with causes= first."
            )
        causes = causes or table.causes or None
    if outcome is None or horizons is None:
        raise DataError(f"{score.name} has no risk table: give the outcome and the horizons.")
    earned = score.item_points(frame, **reading)
    outcomes = read_outcomes(outcome, frame, horizons, causes, earned={score.name: earned})
    points, follow_up = earned.to_numpy()[outcomes.rows].sum(axis=1), outcomes.follow_up
    status = follow_up.failed * 2 - follow_up.event
    cause = None if follow_up.competing is None else 1
    rows, calibrations, decisions = [], [], []
    cautions = []
    if table is not None and table.cause != outcomes.cause:
        cautions.append(
            f"The score's risks are of cause {table.cause}, and are judged here against cause "
            f"{outcomes.cause}: make sure that these are the same event."
        )
    for horizon in outcomes.horizons:
        row: dict[str, float] = {}
        for key, estimate in discrimination(points, follow_up, horizon).items():
            row |= interval_columns(key, estimate, (0, 1))
        rows.append(row)
        if table is None:
            continue
        risk = table.lookup(points, np.array([horizon]))[:, 0]
        given = ~np.isnan(risk)
        if not given.all():
            cautions.append(
                f"At time {horizon:g} the card withholds the risk of {(~given).sum():,} patients, "
                "who are left out of its calibration and decision curve."
            )
        if not given.any() or follow_up.subset(given).at(horizon).obstacle():
            continue
        arguments = (follow_up.time[given], status[given], risk[given], horizon)
        calibrations.append(calibration(*arguments, cause=cause))
        decisions.append(
            decision_curve(*arguments[:2], {"Score": risk[given]}, horizon, cause=cause)
        )
        row["brier"] = brier_value(follow_up.subset(given), risk[given], horizon)
        for key, (value, lower, upper) in calibrations[-1].measures.drop("ici").iterrows():
            row |= {str(key): value, f"{key}_lower": lower, f"{key}_upper": upper}
    counts = outcomes.counts()
    refitted = None
    if refit:
        risks = fit_risk([points], outcomes, score.totals, "Refitted on")
        refitted = replace(score, name=f"{score.name} (refitted)", risk_table=risks)
        refitted = refitted.worded(table.event, table.time_unit) if table else refitted
    return Validation(
        score=score,
        sample=outcomes.sample,
        performance=counts.join(pd.DataFrame(rows, counts.index)),
        calibration=tuple(calibrations),
        decision_curves=tuple(decisions),
        curves=_curves_by_total(points, outcomes),
        cautions=tuple(Caution(text=text) for text in cautions),
        refitted=refitted,
        own_patients=table is not None and table.fingerprint == outcomes.sample.fingerprint,
    )


def _curves_by_total(points: FloatArray, outcomes: Outcomes) -> StepCurves:
    """A curve for each total or, if there are many, for groups of about equal size."""
    totals, codes, counts = np.unique(points.astype(int), return_inverse=True, return_counts=True)
    group = np.arange(len(totals))
    if len(totals) > MOST_CURVES + 2:
        group = (MOST_CURVES * (np.cumsum(counts) - counts / 2) / len(points)).astype(int)
    members = [totals[group == code] for code in group]
    labels = [f"{own[0]} to {own[-1]}" if len(own) > 1 else str(own[0]) for own in members]
    follow_up = outcomes.follow_up
    frame = pd.DataFrame(
        {
            "time": follow_up.time,
            "status": follow_up.event,
            "points": pd.Categorical(np.array(labels)[codes], list(dict.fromkeys(labels))),
        }
    )
    formula, times = "Surv(time, status) ~ points", outcomes.horizons
    if follow_up.competing is None:
        return kaplan_meier(formula, frame, times=times)
    causes = [str(outcomes.cause), "any other cause"]
    frame["status"] = np.select([follow_up.event, follow_up.competing], causes, "censored")
    return aalen_johansen(formula, frame, causes=causes, times=times)
