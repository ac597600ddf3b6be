"""Runs a study, from settings or from a study file, and writes what it asks for."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from outlive.data.atomic import check_output
from outlive.errors import DataError
from outlive.numerics.parallel import use_scheduler
from outlive.reporting.export import export, export_targets
from outlive.reporting.report import SUFFIXES, report
from outlive.results.fit import Fit
from outlive.results.result import Result
from outlive.studies.base import Study
from outlive.studies.findings import Findings
from outlive.studies.source import SIMULATED
from outlive.workflow.effects import members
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
    findings = analyse(study, call, scheduler)
    return findings, list(write_outputs(study, findings))


def analyse(study: Study, call: str = "", scheduler: str | None = None) -> Findings:
    """The first half of `run`, which checks where the outputs will go but writes none."""
    _check_outputs(study)
    frame = study.read(study.data, study.sheet)
    with use_scheduler(scheduler):
        findings = study.answered(study.analyse(frame), frame)
    simulated = "The patients are simulated. " * (str(study.data) == SIMULATED)
    document = replace(findings.document, call=call, lead=simulated + findings.document.lead)
    document = document.in_unit(study.time_unit) if study.time_unit else document
    return replace(findings, document=document)


def write_outputs(study: Study, findings: Findings) -> Iterator[Path]:
    """Each file as it is written. The model comes last, as saving it may be refused."""
    include_ids, result = study.include_ids, findings.result
    if study.report:
        yield report(findings, study.report, include_ids=include_ids)
    yield from (write(path) for path, write in findings.files.items())
    for path in study.export:
        yield from export(findings, path, include_ids=include_ids)
    if study.save:
        yield save(
            result, study.save, include_ids=include_ids, smooth_baseline=study.smooth_baseline
        )
        if _has_steps(result) and not (study.smooth_baseline or include_ids):
            print(
                "The model's exact baseline can be worked back to some patients' covariates. To "
                "share the file, save it with --smooth-baseline.",
                file=sys.stderr,
            )


def _has_steps(result: Result) -> bool:
    kinds = type(members(result)[0]).__mro__ if isinstance(result, Fit) else ()
    return any(kind.__name__ in ("PartialFit", "SemiparametricFrailtyFit") for kind in kinds)


def _check_outputs(study: Study) -> None:
    endings = {"report": SUFFIXES, "save": (".json",), **study.further_outputs()}
    named = {name: path for name in endings if (path := getattr(study, name))}
    targets = [check_output(path, endings[name], study.inputs) for name, path in named.items()]
    targets += [target for path in study.export for target in export_targets(path, study.inputs)]
    for place, count in Counter(target.resolve() for target in targets).items():
        if count > 1:
            raise DataError(f"Two outputs would be written to '{place.name}': rename one.")
