"""The frailty study: every baseline with every law, ranked, and the best examined."""

from dataclasses import replace

import pandas as pd

from outlive.reporting import frailty as pages
from outlive.reporting.document import Document, Section
from outlive.studies.base import Several, Study
from outlive.studies.findings import Findings
from outlive.workflow.pool import combined
from outlive.workflow.rank_frailty import FrailtyRanking, rank_frailty


class FrailtyStudy(Study):
    """The settings are those of `ol.frailty`, with lists of baselines and laws."""

    formula: str
    cluster: str | None = None
    subject: str | None = None
    baseline: Several[str] | None = None
    frailty: Several[str] | None = None
    entry: str | None = None
    center: bool = True

    def analyse(self, frame: pd.DataFrame) -> Findings:
        missing = self.missing_values(
            self.formula, frame, cluster=self.cluster, subject=self.subject
        )
        ranking = FrailtyRanking.averaged([self._rank(table) for table in missing.frames])
        best = ranking.best
        final = combined(ranking.best_fits)
        checks = pages.check_sections(best, self.include_ids)
        if missing.imputed:
            checks = [replace(one, title=f"{one.title}, first imputation") for one in checks]
        sections = [
            Section("Data", [best.describe_data(), *missing.blocks(len(best.coef))]),
            pages.ranking_section(ranking),
            pages.model_section(final),
            *checks,
            pages.appendix(ranking),
        ]
        several = len(ranking.fits) + len(ranking.failures) > 1
        lead = pages.lead(best, ranking, estimates=not missing.imputed)
        methods = pages.methods(best, ranking, missing.methods())
        title = ranking.title if several else final.title
        printed = [*ranking.summary(pages.LEADERS), final.title, *final.summary()]
        return Findings(
            Document(title, sections, self.formula, lead, methods),
            final,
            printed if several else (),
            {"ranking": ranking.table().reset_index()},
        )

    def _rank(self, table: pd.DataFrame) -> FrailtyRanking:
        return rank_frailty(
            self.formula,
            table,
            self.cluster,
            baselines=self.baseline,
            frailties=self.frailty,
            entry=self.entry,
            center=self.center,
            subject=self.subject,
            n_jobs=self.jobs,
        )
