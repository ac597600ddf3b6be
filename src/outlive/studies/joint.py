"""A shared random effect model against latent classes, judged by their dynamic predictions."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from outlive.data.columns import find_column
from outlive.data.expression import as_name
from outlive.data.history import readings
from outlive.data.outcome import LeftSide
from outlive.data.subjects import Linked
from outlive.data.visits import VisitLayout, Visits, prepare_visits
from outlive.errors import ConvergenceError, DataError
from outlive.models.joint.accuracy.compare import MAX_FOLDS, choose_landmarks, landmark_accuracy
from outlive.models.joint.accuracy.result import LandmarkAccuracy
from outlive.models.joint.base import JointFit
from outlive.models.joint.latent.fit import fits_up_to, latent_model
from outlive.models.joint.latent.table import ClassTable
from outlive.models.joint.shared.fit import fit_shared
from outlive.numerics.parallel import parallel_map
from outlive.reporting.joint_study import LATENT, SHARED, JointResults
from outlive.results.fit import Fit
from outlive.results.table import Caution
from outlive.studies.base import File, Several, Study
from outlive.studies.findings import Findings
from outlive.studies.missing import MissingValues
from outlive.workflow.pool import pool

_MEAN_READING = "mean reading"


class JointStudy(Study):
    """`classes` is the most to try. `model` is the one to save: "best" has the higher mean AUC."""

    marker: str
    event: str
    subject: str
    time: str
    visit_time: str | None = None
    subjects: File | None = None
    random: str | None = None
    association: str = "random_effects"
    baseline: str = "weibull"
    classes: int = 4
    class_specific: str | None = None
    membership: str | None = None
    class_hazards: str = "proportional"
    starts: int | None = None
    causes: Several[str] | None = None
    cause: str | None = None
    landmarks: Several[float] | None = None
    window: float | None = Field(None, gt=0)
    folds: int = Field(5, ge=0, le=MAX_FOLDS)
    model: Literal["best", "latent", "shared"] = "best"

    def analyse(self, frame: pd.DataFrame) -> Findings:
        if self.folds == 1:
            raise DataError("folds is 1: give 2 or more, or 0 to judge the fits in-sample.")
        second = self.read(self.subjects) if self.subjects else None
        visits = self._visits(frame, second)
        missing = self._missing(visits, Linked.of(frame, self.subject, second))
        others: list[Visits] = []
        if missing.imputed:
            visits = self._visits(frame, missing.frames[0])
            others = [self._visits(frame, table, visits.layout) for table in missing.frames[1:]]
        options = self.classes, self.class_specific, self.baseline, self.class_hazards
        structure = latent_model(visits, *options)

        cautions: list[Caution] = []
        fits: dict[str, JointFit] = {}
        try:
            fits[SHARED] = fit_shared(visits, self.association, self.baseline)
        except ConvergenceError as error:
            if self.model == "shared":
                raise
            cautions.append(Caution(text=f"The shared model is left out. {error}"))
        self._require_landmarks(visits, fits.get(SHARED))
        found = fits_up_to(structure, visits, self.starts, self.seed, self.jobs)
        table = ClassTable.of(list(found))
        fits = {LATENT: table.best} | fits
        accuracy = self._accuracy(fits, cautions)
        pooled = {name: self._pooled(fit, others) for name, fit in fits.items() if others}
        results = JointResults(
            table, fits, pooled, accuracy, self._cause, missing.blocks(), tuple(cautions)
        )
        kept = self._kept(fits, table, accuracy)
        extra: dict[str, Any] = {"model": kept, "class_table": table.headline()}
        extra["accuracy"] = accuracy.headline() if accuracy else None
        extra["fits"] = {name: pooled.get(name, fit).headline() for name, fit in fits.items()}
        printed = [
            *results.brief(),
            *([f"The {kept} model is the one saved."] if self.save else []),
        ]
        document = results.document(missing.methods())
        return Findings(document, pooled.get(kept, fits[kept]), printed, extra)

    @property
    def _cause(self) -> str | None:
        return self.cause or (self.causes[0] if self.causes else None)

    def _visits(
        self, frame: pd.DataFrame, subjects: pd.DataFrame | None, like: VisitLayout | None = None
    ) -> Visits:
        names = {"subject", "time", "visit_time", "event", "random", "membership", "causes"}
        return prepare_visits(
            self.marker, frame, subjects=subjects, like=like, **self.model_dump(include=names)
        )

    def _missing(self, visits: Visits, linked: Linked) -> MissingValues:
        """On a table with a row per subject, whose mean reading helps to impute the covariates."""
        layout = visits.layout
        names = [*LeftSide.parse(layout.outcome_text).variables, *layout.baseline_variables]
        table = linked.by_subject(list(dict.fromkeys(names)))
        _, y, used = readings(linked, layout.marker_name, [], table[[]])
        means = pd.Series(y).groupby(linked.owner[used]).mean().reindex(np.arange(len(table)))
        table[_MEAN_READING] = means.fillna(means.mean()).to_numpy()
        table[find_column(linked.frame, self.subject).name] = linked.ids
        further = [name for name in layout.baseline_variables if name not in layout.event.variables]
        return self.missing_values(
            " + ".join([self.event, *map(as_name, further)]),
            table.reset_index(drop=True),
            subject=self.subject,
            causes=self.causes,
            auxiliary=[_MEAN_READING],
        )

    def _require_landmarks(self, visits: Visits, fit: JointFit | None) -> None:
        """Refuse impossible settings before the long search, and not after it."""
        cause = (fit.cause_columns(self._cause).start or 0) if fit else 0
        if self.landmarks or self.window:
            visits.layout.require_clock()
            choose_landmarks(visits, self.landmarks, self.window, cause)

    def _accuracy(
        self, fits: dict[str, JointFit], cautions: list[Caution]
    ) -> LandmarkAccuracy | None:
        """None, with the reason added to `cautions`, if these data cannot give it."""
        options: dict[str, Any] = {"folds": self.folds, "seed": self.seed, "n_jobs": self.jobs}
        try:
            return landmark_accuracy(
                fits, self.landmarks, self.window, cause=self._cause, **options
            )
        except (DataError, ConvergenceError) as error:
            cautions.append(Caution(text=f"Accuracy could not be estimated. {error}"))
            return None

    def _pooled(self, fit: JointFit, others: list[Visits]) -> Fit:
        label = "Fitting each imputed table"
        return pool([fit, *parallel_map(_refit, others, shared=fit, n_jobs=self.jobs, label=label)])

    def _kept(
        self, fits: dict[str, JointFit], table: ClassTable, accuracy: LandmarkAccuracy | None
    ) -> str:
        if self.model != "best":
            return LATENT if self.model == "latent" else SHARED
        if accuracy is not None:
            return str(accuracy.mean_auc["estimate"].reindex(list(fits)).idxmax())
        return SHARED if SHARED in fits and table.best.classes == 1 else LATENT


def _refit(fit: JointFit, visits: Visits) -> JointFit:
    return fit.refit_imputed(visits)
