"""The settings that every study shares. A study's fields are the keys of its study file."""

from abc import abstractmethod
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import pandas as pd
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from outlive.errors import DataError
from outlive.studies.findings import Findings
from outlive.studies.missing import MissingValues, check_missing
from outlive.studies.questions import Questions
from outlive.studies.source import BUNDLED, read_source
from outlive.workflow.impute import MOST_IMPUTATIONS

T = TypeVar("T")


def _beside_study_file(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder")
    if folder is None or str(path).startswith((BUNDLED, "~")):
        return path
    return folder / path


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


File = Annotated[Path, AfterValidator(_beside_study_file)]
"""A path, which in a study file starts at that file's folder; or `dataset:kidney`."""
Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, where one value may stand alone: `baseline = "weibull"`."""


class Study(Questions):
    """A subclass adds its own settings, and `analyse`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    data: File
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    na: Several[str] = ()
    impute: int | None = Field(None, ge=2, le=MOST_IMPUTATIONS, strict=True)
    complete_cases: bool = False
    seed: int = Field(0, ge=0, strict=True)
    jobs: int = Field(1, ge=-1, strict=True)
    time_unit: str = ""
    include_ids: bool = False
    smooth_baseline: bool = False
    report: File | None = None
    save: File | None = None
    export: Several[File] = ()

    @abstractmethod
    def analyse(self, frame: pd.DataFrame) -> Findings:
        """Do the statistics on the table in `data`, and lay out the report. Write no file."""

    def read(self, path: Path, sheet: str | None = None) -> pd.DataFrame:
        """The table in one of the study's files."""
        options = self.model_dump(include={"encoding", "decimal", "dates", "na"})
        return read_source(path, sheet=sheet, **options)

    def missing_values(self, formula: str, frame: pd.DataFrame, **model: Any) -> MissingValues:
        """`check_missing` under this study's settings; `model` holds its other options."""
        shared = self.model_dump(include={"impute", "complete_cases", "seed"})
        return check_missing(formula, frame, n_jobs=self.jobs, **shared, **model)

    def further_outputs(self) -> Mapping[str, tuple[str, ...]]:
        """A study's own settings that name a file to write, with the endings that each may have."""
        return {}

    @property
    def inputs(self) -> list[Path]:
        """Every file that the study reads."""
        outputs = ("report", "save", *self.further_outputs())
        return [value for name, value in self if isinstance(value, Path) and name not in outputs]

    @classmethod
    def checked(cls, settings: Mapping[str, Any], folder: Path | None = None) -> Self:
        """The study with these settings, or a `DataError` that says what is wrong with each."""
        try:
            return cls.model_validate(settings, context={"folder": folder})
        except ValidationError as error:
            problems = dict.fromkeys(cls._in_words(problem) for problem in error.errors())
            raise DataError(" ".join(problems)) from None

    @classmethod
    def _in_words(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(part for part in problem["loc"] if str(part).isidentifier())
        if problem["type"] == "missing":
            return f"The setting '{name}' is missing."
        if problem["type"] == "extra_forbidden":
            name = str(problem["loc"][-1])
            near = get_close_matches(name, cls.model_fields, 1)
            hint = f"Did you mean '{near[0]}'?" if near else f"Use {', '.join(cls.model_fields)}."
            return f"There is no setting '{name}'. {hint}"
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        reason = problem["msg"].replace("Input should", "it should")
        return f"The setting '{name}' is {problem['input']!r}: {reason}."

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.smooth_baseline and not self.save:
            raise DataError("--smooth-baseline changes only the saved model: give --save too.")
        if self.impute and self.complete_cases:
            raise DataError("Choose either --impute or --complete-cases, not both.")
        return self
