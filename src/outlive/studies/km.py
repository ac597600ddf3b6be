"""Survival curves by group, or cumulative incidence, and the tests that compare them."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from outlive.data.formula import split
from outlive.errors import DataError
from outlive.evaluation.aalen_johansen import AalenJohansen, aalen_johansen
from outlive.evaluation.describe import MOST_GROUPS, describe
from outlive.evaluation.grouped import Grouped
from outlive.evaluation.kaplan_meier import KaplanMeier, kaplan_meier
from outlive.evaluation.logrank import LogRank, logrank
from outlive.reporting.curves import curves_section
from outlive.reporting.document import Document, Section
from outlive.results.table import Block, Caution, Table, format_value, p_text
from outlive.studies.base import Several, Study
from outlive.studies.findings import Findings


class KmStudy(Study):
    """What `strata()` lists stratifies the test; the curves are pooled over it."""

    formula: str
    times: Several[float] | None = None
    tau: float | None = Field(None, gt=0)
    conf_type: Literal["log", "log-log"] | None = None
    rho: float = Field(0.0, ge=0)
    causes: Several[str] | None = None
    describe: str | None = None

    def analyse(self, frame: pd.DataFrame) -> Findings:
        if self.impute:
            raise DataError("Curves are not imputed: use --complete-cases, or outlive cox.")
        if self.causes and (self.tau or self.conf_type == "log"):
            raise DataError("tau and conf_type are for Kaplan-Meier curves: leave out causes.")
        self.missing_values(self.formula, frame, causes=self.causes, can_impute=False)
        grouped = Grouped(self.formula, frame, self.causes, stratified=True)
        curves = self._curves(frame.iloc[grouped.rows], grouped)
        tests, obstacles = self._tests(frame, len(grouped.labels))
        data: list[Block] = [curves.sample.describe(), *curves.cautions]
        estimates = curves_section(curves)
        compared = [*obstacles, *_test_tables(tests)]
        described = self._table_one(frame, grouped)
        document = Document(
            curves.title.partition(":")[0],
            [Section("Data", data + described), estimates, Section("Comparison", compared)],
            subtitle=self.formula,
            lead=_lead(curves, tests),
            methods=self._methods(curves, tests),
        )
        tables = [item for item in estimates.items if isinstance(item, Table)]
        figures = {cause: test.headline() for cause, test in tests.items()}
        extra = {"logrank": figures if self.causes else figures.get("")}
        return Findings(
            document, curves, [self.formula, *data, *described, *tables, *compared], extra
        )

    def _curves(self, used: pd.DataFrame, grouped: Grouped) -> KaplanMeier | AalenJohansen:
        formula = grouped.pooled_formula
        curves: KaplanMeier | AalenJohansen
        if self.causes:
            curves = aalen_johansen(formula, used, causes=self.causes, times=self.times)
        else:
            scale = self.conf_type or "log"
            curves = kaplan_meier(formula, used, times=self.times, tau=self.tau, conf_type=scale)
        return replace(curves, formula=self.formula, sample=grouped.sample)

    def _tests(self, frame: pd.DataFrame, n_groups: int) -> tuple[dict[str, LogRank], list[Block]]:
        """By cause, or under "" without causes; and why any test could not be made."""
        tests: dict[str, LogRank] = {}
        obstacles: list[Block] = []
        for cause in (self.causes or [None]) if n_groups > 1 else []:
            try:
                tests[cause or ""] = logrank(
                    self.formula, frame, rho=self.rho, causes=self.causes, cause=cause
                )
            except DataError as error:
                obstacles.append(Caution(text=f"Cause {cause}: {error}" if cause else str(error)))
        return tests, obstacles

    def _table_one(self, frame: pd.DataFrame, grouped: Grouped) -> list[Block]:
        if self.describe is None:
            return []
        formula = f"{split(self.formula)[0]} ~ {self.describe}"
        by = None
        if 1 < len(grouped.labels) <= MOST_GROUPS:
            by = pd.Categorical.from_codes(grouped.codes, grouped.labels)
        return describe(formula, frame.iloc[grouped.rows], by=by, causes=self.causes).summary()

    def _methods(self, curves: KaplanMeier | AalenJohansen, tests: dict[str, LogRank]) -> str:
        if isinstance(curves, KaplanMeier):
            text = (
                "Survival was estimated by the Kaplan-Meier method, with pointwise 95% intervals "
                f"from Greenwood's variance on the {curves.conf_type} scale. The restricted mean "
                f"is the area under the curve up to time {curves.tau:g}."
            )
        else:
            text = (
                "The cumulative incidence of each cause was estimated by the Aalen-Johansen "
                "method, with pointwise 95% intervals on the log-log scale."
            )
        if tests:
            what = "cause-specific hazards" if self.causes else "hazards"
            name = replace(next(iter(tests.values())), cause=None).name
            name = name.replace("Log-rank", "the log-rank").replace("Fleming", "the Fleming")
            text += f" The groups' {what} were compared by {name}."
        return text


def _test_tables(tests: dict[str, LogRank]) -> list[Block]:
    return [block for test in tests.values() for block in test.summary()[1:]]


def _lead(curves: KaplanMeier | AalenJohansen, tests: dict[str, LogRank]) -> str:
    sentences = []
    if isinstance(curves, KaplanMeier) and len(curves.curves) <= 4:
        medians = [
            _time(row["median"])
            + (
                f" (95% interval {_time(row.lower)} to {_time(row.upper)})"
                if row["median"] >= 0
                else ""
            )
            + (f" for {label}" if len(curves.curves) > 1 else "")
            for label, row in curves.medians.iterrows()
        ]
        sentences.append(f"Median survival was {'; '.join(medians)}.")
    sentences += [f"{test.name}: {p_text(test.p_value)}." for test in tests.values()]
    return " ".join(sentences)


def _time(value: float) -> str:
    return "not reached" if np.isnan(value) else format_value(value)
