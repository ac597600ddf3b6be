"""What stands behind a cut-off: ROC curves and risk by percentile, as summaries of the cohort."""

from collections.abc import Sequence

import numpy as np

from outlive.evaluation.estimate import observed_risk
from outlive.numerics.arrays import FloatArray
from outlive.savable import savable
from outlive.scores.item import Item
from outlive.scores.search.ladder import round_ladder
from outlive.scores.search.problem import Patients
from outlive.scores.search.stepwise import SLOTS, accuracy

_GROUPS = 10
_SMALLEST_GROUP = 20


@savable
class CutoffEvidence:
    """One measurement in everyone or in one sex. Arrays by horizon have a row for each.

    `sensitivity` and `specificity` run over round cut-offs, and `chosen` holds both for the
    score's own. `risk` is observed between successive `percentiles`; `marks` are the percentiles
    of the score's `cutoffs`.
    """

    variable: str
    sex: str | None
    horizons: FloatArray
    sensitivity: FloatArray
    specificity: FloatArray
    chosen: FloatArray
    percentiles: FloatArray
    risk: FloatArray
    cutoffs: tuple[float, ...]
    marks: FloatArray

    @property
    def title(self) -> str:
        """The variable, and the sex if cut-offs depend on it."""
        return self.variable + (f" ({self.sex})" if self.sex else "")


def gather_evidence(
    items: Sequence[Item], patients: Patients, horizons: FloatArray
) -> tuple[CutoffEvidence, ...]:
    """The evidence on each measurement of a score."""
    found = []
    for name in dict.fromkeys(item.variable for item in items if not item.is_category):
        own = [item for item in items if item.variable == name]
        if any(item.by_sex for item in own):
            found += [
                _evidence(own, part, sex, horizons) for sex, part in patients.each_sex().items()
            ]
        else:
            found.append(_evidence(own, patients, None, horizons))
    return tuple(found)


def _evidence(
    items: list[Item], patients: Patients, sex: str | None, horizons: FloatArray
) -> CutoffEvidence:
    variable, follow_up = patients.candidates[items[0].variable], patients.follow_up
    ladder = round_ladder(variable, 5 * patients.copies, SLOTS)
    curve = np.array(accuracy(ladder.totals, follow_up, horizons))
    met = np.array([patients.meets(item) for item in items])
    chosen = np.array(accuracy(met.dot, follow_up, horizons))
    if max(items, key=lambda item: item.points).op[0] == "<":
        curve = 1 - curve[:, :, ::-1]
    groups = int(np.clip(len(patients) // (_SMALLEST_GROUP * patients.copies), 2, _GROUPS))
    ordered = np.sort(variable.values)
    # Equal values share a group: that of their middle rank.
    middle = np.searchsorted(ordered, variable.values) + np.searchsorted(
        ordered, variable.values, side="right"
    )
    group = middle * groups // (2 * len(ordered))
    parts = [follow_up.subset(group == code) for code in np.unique(group)]
    sizes = np.cumsum([0, *(len(part.time) for part in parts)])
    below = np.where([item.op[0] == "<" for item in items], met.mean(axis=1), 1 - met.mean(axis=1))
    return CutoffEvidence(
        variable=variable.name,
        sex=sex,
        horizons=horizons,
        sensitivity=curve[0],
        specificity=curve[1],
        chosen=chosen,
        percentiles=100 * sizes / sizes[-1],
        risk=np.array([[observed_risk(part, time).value for part in parts] for time in horizons]),
        cutoffs=tuple(float(item.cutoffs[sex if item.by_sex else None]) for item in items),
        marks=100 * below,
    )
