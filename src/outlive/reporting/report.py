"""Any result as a report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from outlive.data.atomic import PathLike, check_output, write_text
from outlive.errors import DataError
from outlive.reporting.document import Document, Section
from outlive.results.dispatch import handler
from outlive.results.table import Table

SUFFIXES = (".html", ".htm")

# By the name of a result's class, or of a base class: (result, include_ids, **options) -> Document.
PAGES = {
    "BayesFit": "outlive.reporting.bayes:page",
    "PartialFit": "outlive.reporting.cox:page",
    "PointScore": "outlive.reporting.scores:page",
    "BuiltScore": "outlive.reporting.scores:page",
    "Validation": "outlive.reporting.scores:page",
    "ScoreComparison": "outlive.reporting.scores:page",
    "SvmCheck": "outlive.reporting.scores:page",
    "MixedFit": "outlive.reporting.joint:mixed_page",
    "SharedFit": "outlive.reporting.joint:shared_page",
    "LatentFit": "outlive.reporting.joint:latent_page",
    "ClassTable": "outlive.reporting.joint:class_table_page",
    "LandmarkAccuracy": "outlive.reporting.joint:accuracy_page",
    "FrailtyFit": "outlive.reporting.frailty:page",
    "FrailtyRanking": "outlive.reporting.frailty:ranking_page",
    "AftFit": "outlive.reporting.aft:page",
    "Calibration": "outlive.reporting.accuracy:page",
    "Contrast": "outlive.reporting.contrasts:page",
    "DecisionCurve": "outlive.reporting.accuracy:page",
    "Roc": "outlive.reporting.accuracy:page",
    "StepCurves": "outlive.reporting.curves:page",
    "Result": "outlive.reporting.general:page",
}


def report(result: Any, path: PathLike, *, include_ids: bool = False, **options: Any) -> Path:
    """Write one HTML file that works offline and prints well, and return its path.

    Args:
        result: A fit, a score, an estimate, a study's findings, or a table.
        path: Where to write; the name ends in `.html`.
        include_ids: Whether tables and figures may show patients' or clusters' ids.
        **options: What this kind of result's page takes: for curves, the options of
            `ol.plot.kaplan_meier`.
    """
    from outlive.reporting.html import render

    target = check_output(path, SUFFIXES)
    document = document_of(result, include_ids, **options)
    if not document.call:
        model = "".join(f"\n# {formula}" for formula in [getattr(result, "formula", "")] if formula)
        call = f"ol.report(result, {target.name!r})\n# result: {document.title}{model}"
        document = replace(document, call=call)
    return write_text(target, render(document))


def document_of(result: Any, include_ids: bool = False, **options: Any) -> Document:
    """What a report or an export of `result` holds."""
    if isinstance(result, pd.Series):
        result = result.to_frame()
    if isinstance(result, pd.DataFrame):
        result = as_table(result)
    if isinstance(result, Table):
        result = Document(result.title, [Section("Results", [result])])
    if isinstance(getattr(result, "document", None), Document):  # A study lays out its own.
        result = result.document
    if isinstance(result, Document):
        return result.shown(include_ids)
    page = handler(PAGES, result)
    if page is None:
        raise DataError(
            f"Give a fit, a score, an estimate or a table, not {type(result).__name__}."
        )
    return page(result, include_ids, **options).shown(include_ids)


def as_table(frame: pd.DataFrame, title: str = "Table") -> Table:
    """A user's table, which keeps its row labels unless they only count the rows."""
    counted = frame.index.equals(pd.RangeIndex(len(frame)))
    if not counted and all(name is None for name in frame.index.names):
        frame = frame.rename_axis([""] * frame.index.nlevels)
    return Table(frame, frame.attrs.get("label", title))
