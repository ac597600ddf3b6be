"""The pages of ROC curves, calibration and decision curves."""

from functools import partial

from outlive.evaluation.calibration import Calibration
from outlive.evaluation.decision import DecisionCurve
from outlive.evaluation.roc import Roc
from outlive.plot import accuracy
from outlive.reporting.document import Document, Figure, Section


def page(result: Roc | Calibration | DecisionCurve, include_ids: bool = False) -> Document:
    """The summary with its figure."""
    return Document(result.title, [Section("Results", [*result.summary(), *figures(result)])])


def figures(result: Roc | Calibration | DecisionCurve) -> list[Figure]:
    """The result's figure; none for a loaded ROC result, which has lost its thresholds."""
    if isinstance(result, DecisionCurve):
        note = "A model helps at the thresholds where it lies above both treating all and none."
        return [Figure(result.title, partial(accuracy.decision_curve, result), note)]
    if isinstance(result, Calibration):
        note = "Calibrated predictions lie on the diagonal."
        return [Figure(result.title, partial(accuracy.calibration, result), note, accuracy.SQUARE)]
    note = "Cases had the event by this time, and controls had not. Chance lies on the diagonal."
    drawn = Figure(result.title, partial(accuracy.roc, result), note, accuracy.SQUARE)
    return [] if result.curves is None else [drawn]
