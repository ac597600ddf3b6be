"""Step baselines smoothed, so that a shared model file gives away no patient's covariates.

Where one patient leaves between two event times, the change in the steps is that patient's own.
Here each block of steps keeps its total, and shares it out as a Nelson-Aalen curve would.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from outlive.errors import DataError
from outlive.evaluation.risk_sets import RiskSets
from outlive.models.cox.baseline import StepHazard
from outlive.models.cox.causes import CauseSpecificCoxFit
from outlive.models.cox.periods import PeriodCoxFit
from outlive.models.cox.result import CoxFit
from outlive.models.frailty.semiparametric_result import SemiparametricFrailtyFit
from outlive.numerics.arrays import FloatArray
from outlive.results.fit import from_rows
from outlive.results.table import Caution
from outlive.workflow.pool import PooledFit

FEWEST_EVENTS = 10
_WANTED = "a smoothed baseline"
_SMOOTHED = Caution(
    text=f"The baseline was smoothed over every {FEWEST_EVENTS} or more events when this model was "
    "saved. Its predictions differ a little from the fit's, most where few are at risk."
)


def smoothed(result: Any) -> Any:
    """A copy that is fit only for saving, or the result itself if it has no step baseline."""
    changes: dict[str, Any] = {}
    match result:
        case PooledFit():
            fits = tuple(map(smoothed, result.fits))
            changes = {} if fits[0] is result.fits[0] else {"fits": fits}
        case CauseSpecificCoxFit():
            changes["by_cause"] = {cause: smoothed(fit) for cause, fit in result.by_cause.items()}
        case CoxFit():
            blocks = _Blocks(from_rows(result.rows, _WANTED).data.model.sets)
            changes["saved_baseline"] = blocks.baseline(result.baseline)
        case PeriodCoxFit():
            blocks = _Blocks(from_rows(result.rows, _WANTED).data.model.sets, result.cuts)
            changes["baseline"] = blocks.baseline(result.baseline)
            changes["cut_covariance"] = blocks.smooth(result.cut_covariance)
        case SemiparametricFrailtyFit():
            blocks = _Blocks(from_rows(result.solution, _WANTED).point.data.sets)
            changes["baseline"] = blocks.baseline(result.baseline)
            changes["saved_variance"] = blocks.smooth(result.step_variance, power=2)
    if not changes:
        return result
    return replace(result, **changes, cautions=(*result.cautions, _SMOOTHED))


class _Blocks:
    """Runs of steps with enough events, none of which crosses into another stratum or period."""

    def __init__(self, sets: RiskSets, cuts: FloatArray | None = None) -> None:
        period = np.searchsorted([] if cuts is None else cuts, sets.time)
        starts = np.flatnonzero(sets.opens | (np.diff(period, prepend=-1) != 0))
        passed, edges = np.append(0, sets.count.cumsum()), [0]
        for end in [*starts[1:], len(sets)]:
            if passed[end] - passed[edges[-1]] < FEWEST_EVENTS:
                raise DataError(
                    f"A stratum, cause or period has fewer than {FEWEST_EVENTS} events, too few "
                    "to hide one among the others. Merge it with another before sharing the model."
                )
            while edges[-1] < end:
                edge = int(np.searchsorted(passed, passed[edges[-1]] + FEWEST_EVENTS))
                edges.append(edge if passed[end] - passed[edge] >= FEWEST_EVENTS else end)
        self.sets = sets
        self.first = np.repeat(edges[:-1], np.diff(edges))
        self.last = np.repeat(edges[1:], np.diff(edges)) - 1
        everyone = np.ones(len(sets.spans))
        self.at_risk = sets.at_risk(everyone[:, None], everyone)

    def baseline(self, steps: StepHazard) -> StepHazard:
        """With every running total smoothed."""
        powers = {"cumulative": 1, "gradient": 1, "cross": 1, "variance": 2}
        held = vars(steps)
        smooth: dict[str, Any] = {
            name: self.smooth(held[name], power) for name, power in powers.items() if name in held
        }
        return replace(steps, **smooth)

    def smooth(self, running: FloatArray | None, power: int = 1) -> FloatArray | None:
        """Exact at each block's end, and rising between by events over `at_risk` to the `power`."""
        if running is None:
            return None
        guide = self.sets.running(self.sets.count[:, None] / self.at_risk**power)[:, 0]
        (low, high), (before, after) = self._ends(guide), self._ends(running)
        return (before + (after - before) * (guide - low) / (high - low)).T

    def _ends(self, running: FloatArray) -> tuple[FloatArray, FloatArray]:
        return running[self.first - 1].T * ~self.sets.opens[self.first], running[self.last].T
