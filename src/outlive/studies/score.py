"""Point scores: build one, apply or validate one that exists, or compare several."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import AliasChoices, Field, model_validator

from outlive.data.cohort import Sample
from outlive.data.columns import holds_numbers, listed, match_label
from outlive.data.expression import as_name
from outlive.data.formula import split
from outlive.errors import DataError
from outlive.reporting import scores as pages
from outlive.reporting.card import score_card
from outlive.reporting.document import Document, Section
from outlive.reporting.report import SUFFIXES
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.scores.build import build_score
from outlive.scores.built import BuiltScore
from outlive.scores.candidates import candidate_columns
from outlive.scores.comparison import compare_scores
from outlive.scores.definition import PointScore
from outlive.scores.published import PUBLISHED
from outlive.scores.svm import svm_check
from outlive.scores.validation import validate_score
from outlive.studies import predict
from outlive.studies.base import File, Several, Study
from outlive.studies.derived import derived
from outlive.studies.findings import Findings
from outlive.studies.missing import MOST_DROPPED
from outlive.workflow.prediction import Request

Threshold = float | dict[str, float]

FULL_MODEL = "Cox, all candidates"
_DISTINCT = 0.95
_FOR_BUILDING = (
    *("method", "bootstrap", "max_variables", "include", "exclude", "cutoffs", "by_sex"),
    *("by_percentile", "sex", "labels", "name", "event_label", "impute"),
)


@dataclass
class _Parts:
    """What the steps of the study have found so far."""

    sections: list[Section] = field(default_factory=list)
    printed: list[Block] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    lead: list[str] = field(default_factory=list)

    def add(self, key: str, result: Result, *sections: Section) -> None:
        self.sections += sections
        self.printed += [result.title, *result.summary()]
        self.extra[key] = result.headline()


class ScoreStudy(Study):
    """A formula with candidates builds a score. `apply` and `compare` take scores that exist."""

    formula: str | None = None
    horizons: Several[float] | None = None
    causes: Several[str] | None = None
    where: str | None = None
    derive: dict[str, str] = Field(default_factory=dict)
    method: Literal["joint", "stepwise"] = "joint"
    bootstrap: int = Field(200, ge=0)
    max_variables: int | None = None
    include: Several[str] = ()
    exclude: Several[str] = ()
    cutoffs: dict[str, Several[Threshold]] = Field(default_factory=dict)
    by_sex: Several[str] = ()
    by_percentile: Several[str] = ()
    sex: str = "sex"
    name: str = "Score"
    labels: dict[str, str] = Field(default_factory=dict)
    event_label: str = ""
    units: dict[str, str] = Field(default_factory=dict)
    columns: dict[str, str] = Field(default_factory=dict)
    codes: dict[str, dict[str, str]] = Field(default_factory=dict)
    validation: File | None = Field(None, validation_alias=AliasChoices("validation", "validate"))
    validation_derive: dict[str, str] | None = None
    refit: bool = False
    apply: File | None = None
    compare: Several[File] = ()
    cox: Several[str] = ()
    svm: Literal["paper", "tuned"] | None = None
    keep: Several[str] = ()
    card: File | None = None
    output: File | None = None

    @property
    def builds(self) -> bool:
        """Whether the formula lists candidates."""
        return "~" in (self.formula or "") and split(self.formula or "")[1] != "1"

    @property
    def inputs(self) -> list[Path]:
        return [*super().inputs, *self.compare]

    def further_outputs(self) -> Mapping[str, tuple[str, ...]]:
        return {"card": SUFFIXES, "output": predict.SUFFIXES}

    @model_validator(mode="after")
    def _one_task(self) -> Self:
        rivals, outcome = self.compare or self.cox, self.formula is not None
        if self.builds == bool(self.apply) and (self.apply or not (rivals and outcome)):
            raise DataError(
                'Give one task: a formula with candidates to build a score ("Surv(time, death) ~ '
                'age + sod"), --apply SCORE, or an outcome alone with --compare SCORE.'
            )
        unused = [] if self.builds else list(_FOR_BUILDING)
        if self.refit and self.apply:
            unused = [name for name in unused if name != "event_label"]
        if self.apply:
            unused += ["validation", "validation_derive"]
            unused += [] if outcome else ["causes", "refit", "compare", "cox", "svm"]
        elif not self.builds:
            unused += ["card", "output", "keep", "refit"]
        elif not self.validation:
            unused += ["refit", "validation_derive"]
        if given := [
            name for name in unused if name in self.model_fields_set and getattr(self, name)
        ]:
            raise DataError(f"Leave out {listed(given, 12)}, which this task would not use.")
        if not (self.horizons or self.apply):
            raise DataError("Give the horizons, in the unit of the time column: --horizons 90 365.")
        return self

    def analyse(self, frame: pd.DataFrame) -> Findings:
        whole, frame, other = frame.index, derived(frame, self.derive, self.where), None
        if self.validation:
            steps = self.derive if self.validation_derive is None else self.validation_derive
            other = derived(self.read(self.validation), steps, None)
        rivals: dict[str, PointScore | str] = {}
        for path in self.compare:
            rival = _open_score(path)
            rivals[path.stem if rival.name in (*rivals, self.name) else rival.name] = rival
        rivals |= {f"Cox: {text}": text for text in self.cox}
        parts, files = _Parts(), dict[Path, Callable[[Path], Path]]()
        result: Result
        if self.builds:
            result = self._build(frame, other, rivals, parts)
        elif self.apply:
            result = self._apply(frame, _open_score(self.apply), rivals, parts)
        else:
            result = self._compare(frame, other, rivals, parts)
        if isinstance(result, PointScore | BuiltScore):
            if self.card:
                files[self.card] = partial(score_card, result)
            if self.output:
                table = self._points(result, frame, other, whole)
                files[self.output] = partial(predict.write_predictions, table)
                parts.printed.append(f"In {self.output.name}: {table.note}")
            elif self.formula is None:
                table = self._points(result, frame, other, whole)
                parts.printed.append(table)
                parts.extra["patients"] = table.frame
        methods = pages.methods(result) if isinstance(result, BuiltScore) else ""
        subtitle = (self.formula or "") + (f", where {self.where}" if self.where else "")
        document = Document(result.title, parts.sections, subtitle, " ".join(parts.lead), methods)
        return Findings(document, result, parts.printed, parts.extra, files)

    def _build(
        self,
        frame: pd.DataFrame,
        other: pd.DataFrame | None,
        rivals: dict[str, PointScore | str],
        parts: _Parts,
    ) -> BuiltScore:
        formula = self.formula or ""
        offered = candidate_columns(formula, frame)
        names = [name for name in offered if match_label(name, self.exclude) < 0]
        terms = " + ".join(f"C({as_name(n)})" if offered[n] else as_name(n) for n in names)
        missing = self.missing_values(
            f"{split(formula)[0]} ~ {terms or 1}", frame, causes=self.causes
        )
        options = {
            name: getattr(self, name) for name in (*_FOR_BUILDING, "seed", "causes", "time_unit")
        }
        scores = [one for one in rivals.values() if isinstance(one, PointScore)]
        of_others = {*self.columns, *(name for one in scores for name in one.variables)}
        units = {
            name: unit
            for name, unit in self._reading(frame, other)["units"].items()
            if name in frame or name not in of_others
        }
        built = build_score(
            formula, frame, self.horizons or (), units=units, n_jobs=self.jobs, **options
        )
        factors = [name for name in names if offered[name] or not holds_numbers(frame[name])]
        n_params = len(names) + sum(frame[name].nunique() - 2 for name in factors)
        parts.sections += [
            Section("Data", [built.data_text(), *missing.blocks(n_params)]),
            *pages.built_sections(built),
        ]
        parts.printed += built.summary()
        parts.lead.append(built.finding())
        if other is not None:
            shared = _share_patients(frame, other, built)
            self._validate(built.score, other, self._reading(other, frame), parts, shared)
        if rivals or self.svm:
            self._compare(frame, other, {**rivals, self.name: built.score}, parts)
        elif not built.imputations:
            full = terms if self.exclude else split(formula)[1]
            try:
                self._compare(frame, other, {FULL_MODEL: full, self.name: built.score}, parts)
            except DataError as error:
                text = f"The score could not be compared with a Cox model. {error}"
                parts.sections.append(Section("Comparison", [Caution(text=text)]))
        return built

    def _apply(
        self,
        frame: pd.DataFrame,
        score: PointScore,
        rivals: dict[str, PointScore | str],
        parts: _Parts,
    ) -> PointScore:
        reading = self._reading(frame, None)
        points = score.points(frame, **reading)
        counts = points.value_counts().sort_index().rename_axis("points").to_frame("patients")
        note = (
            f"{points.isna().sum():,} of {len(points):,} patients lack an item, so have no total."
        )
        totals = Table(counts, "Patients by total", note, {"points": "g"})
        parts.sections += [pages.card_section(score), Section("Data", [totals])]
        parts.printed += [*score.summary(), totals]
        if self.formula is None:
            return score
        refitted = self._validate(score, frame, reading, parts)
        if rivals or self.svm:
            self._compare(frame, None, {**rivals, score.name: score}, parts)
        return refitted or score

    def _validate(
        self,
        score: PointScore,
        frame: pd.DataFrame,
        reading: dict[str, Any],
        parts: _Parts,
        shared: bool = False,
    ) -> PointScore | None:
        outcome = self.formula if self.apply else None
        found = validate_score(
            score,
            frame,
            outcome,
            horizons=self.horizons,
            causes=self.causes,
            refit=self.refit,
            **reading,
        )
        found = replace(found, own_patients=found.own_patients or shared)
        self._require_few_dropped(found.sample)
        parts.add("validation", found, *pages.validation_sections(found))
        parts.lead.append(found.finding())
        return found.refitted and found.refitted.worded(self.event_label, self.time_unit)

    def _compare(
        self,
        frame: pd.DataFrame,
        other: pd.DataFrame | None,
        models: dict[str, PointScore | str],
        parts: _Parts,
    ) -> Result:
        scores = [one for one in models.values() if isinstance(one, PointScore)]
        horizons = self.horizons or scores[-1].calibrated().horizons
        task = (self.formula or "", frame, models, horizons)
        options = {"causes": self.causes, **self._reading(frame, other)}
        found = compare_scores(*task, validation=other, **options)
        self._require_few_dropped(found.sample)
        parts.add("comparison", found, pages.comparison_section(found))
        if self.svm:
            judged = frame if other is None else other
            options |= {"tune": self.svm == "tuned", "seed": self.seed, "n_jobs": self.jobs}
            checked = svm_check(task[0], judged, models, horizons, **options)
            if self.builds and other is None:
                text = "The score was built on the test patients too, which flatters it here."
                checked = replace(checked, cautions=(Caution(text=text),))
            parts.add("svm", checked, pages.comparison_section(checked))
        return found

    def _reading(self, frame: pd.DataFrame, other: pd.DataFrame | None) -> dict[str, Any]:
        """The settings for one table, without the column names that only the other has."""
        elsewhere = set() if other is None else set(other.columns) - set(frame.columns)
        columns = {name: own for name, own in self.columns.items() if own not in elsewhere}
        units = {columns.get(name, name): unit for name, unit in self.units.items()} | self.units
        units = {name: unit for name, unit in units.items() if name not in elsewhere}
        return {"units": units, "columns": columns, "codes": self.codes}

    def _points(
        self, score: Result, frame: pd.DataFrame, other: pd.DataFrame | None, whole: pd.Index
    ) -> Table:
        reading = self._reading(frame, other)
        times = () if self.formula else self.horizons or ()
        request = Request(
            times=times, unit=reading["units"], column=reading["columns"], code=reading["codes"]
        )
        return predict.predictions(score, frame, request, list(self.keep), whole)

    def _require_few_dropped(self, sample: Sample) -> None:
        many = sample.n_dropped > MOST_DROPPED * (sample.n + sample.n_dropped)
        if many and not (self.complete_cases or self.impute):
            raise DataError(
                f"{sample.describe()} That is over a fifth, and a score is judged on recorded "
                "values only: give --complete-cases to go on with the rest."
            )


def _share_patients(first: pd.DataFrame, second: pd.DataFrame, built: BuiltScore) -> bool:
    """Whether most rows of either table are in the other, as when one is part of the other."""
    names = [name for name in first.columns if name in second.columns]
    if not set(built.score.variables) <= set(names):
        return False
    one, two = (
        pd.util.hash_pandas_object(table[names], index=False).drop_duplicates()
        for table in (first, second)
    )
    # Rows that repeat within a table are too coarse to tell one patient from another.
    distinct = len(one) + len(two) > _DISTINCT * (len(first) + len(second))
    return bool(distinct and 2 * one.isin(two).sum() > min(len(one), len(two)))


def _open_score(path: Path) -> PointScore:
    """A saved score, or the published one of that name."""
    if not path.exists() and path.name.upper().replace("_", "-") not in PUBLISHED:
        raise DataError(f"'{path}' is neither a saved score nor one of {listed(PUBLISHED)}.")
    saved = predict.open_model(path if path.exists() else Path(path.name))
    score = getattr(saved, "score", saved)
    if not isinstance(score, PointScore):
        raise DataError(f"'{path}' holds no point score: use `outlive predict` for other models.")
    return score
