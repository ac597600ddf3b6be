"""Runs a study, from settings or from a study file, and writes what it asks for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from outlive.data.atomic import check_output
from outlive.errors import DataError
from outlive.numerics.parallel import use_scheduler
from outlive.reporting.export import export, export_targets
from outlive.reporting.report import SUFFIXES, report
from outlive.studies.base import Study
from outlive.studies.findings import Findings
from outlive.workflow.storage import save

STUDIES = {
    "km": "outlive.studies.km:KmStudy",
    "cox": "outlive.studies.cox:CoxStudy",
    "frailty": "outlive.studies.frailty:FrailtyStudy",
    "bayes": "outlive.studies.bayes:BayesStudy",
    "joint": "outlive.studies.joint:JointStudy",
    "score": "outlive.studies.score:ScoreStudy",
}


def study_of(kind: Any, settings: Mapping[str, Any], folder: Path | None = None) -> Study:
    """The checked study of this kind. Paths start at `folder`."""
    if not isinstance(kind, str) or kind not in STUDIES:
        given = "is missing" if kind is None else f"is {kind!r}"
        raise DataError(f"The setting 'study' {given}: choose from {', '.join(STUDIES)}.")
    return resolve_name(STUDIES[kind]).checked(settings, folder)


def run(study: Study, call: str = "", scheduler: str | None = None) -> tuple[Findings, list[Path]]:
    """The findings, and the files written. `call` is shown in the report."""
    _check_outputs(study)
    frame = study.read(study.data, study.sheet)
    with use_scheduler(scheduler):
        findings = study.answered(study.analyse(frame), frame)
    findings = replace(findings, document=replace(findings.document, call=call))
    written = [write(path) for path, write in findings.files.items()]
    if study.save:
        written.append(save(findings.result, study.save, include_ids=study.include_ids))
    if study.report:
        written.append(report(findings, study.report, include_ids=study.include_ids))
    for path in study.export:
        written += export(findings, path, include_ids=study.include_ids)
    return findings, written


def _check_outputs(study: Study) -> None:
    endings = {"report": SUFFIXES, "save": (".json",), **study.further_outputs()}
    named = {name: path for name in endings if (path := getattr(study, name))}
    targets = [check_output(path, endings[name], study.inputs) for name, path in named.items()]
    targets += [target for path in study.export for target in export_targets(path, study.inputs)]
    for place, count in Counter(target.resolve() for target in targets).items():
        if count > 1:
            raise DataError(f"Two outputs would be written to '{place.name}': rename one.")
