"""The joint study's report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from outlive.data.columns import listed
from outlive.models.joint.accuracy.result import LandmarkAccuracy
from outlive.models.joint.base import JointFit
from outlive.models.joint.latent.table import ClassTable
from outlive.plot.joint import patient
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.reporting.general import panels
from outlive.reporting.joint import accuracy_figures, class_figures, diagnostic_figures
from outlive.reporting.report import document_of
from outlive.results.fit import Fit
from outlive.results.table import Block, Caution, Table

LATENT, SHARED = "latent class", "shared"


@dataclass(frozen=True, eq=False)
class JointResults:
    """`fits` by model. After imputation they are to the first table, and `pooled` has the rest."""

    classes: ClassTable
    fits: Mapping[str, JointFit]
    pooled: Mapping[str, Fit]
    accuracy: LandmarkAccuracy | None
    cause: str | None
    missing: Sequence[Block]
    cautions: tuple[Caution, ...]

    def brief(self) -> list[Block]:
        """For a terminal: the class table, both fits, and the means over landmarks."""
        blocks = [self.classes.best.formula, *self._data(), *self.classes.summary()]
        for name, fit in self.fits.items():
            blocks += [self.pooled.get(name, fit).title, *self._estimates(name)]
        if self.accuracy is not None:
            blocks += [*self._predicted(), *self.accuracy.summary(by_landmark=False)]
        return blocks

    def document(self, missing_methods: str) -> Document:
        """Accuracy comes first, since it is the main result."""
        fits, latent = self.fits, self.classes.best
        figures = {LATENT: class_figures(latent) if latent.classes > 1 else []}
        sections = [
            Section("Data", self._data()),
            Section("Accuracy of dynamic predictions", self._accuracy()),
            Section(self.classes.title, self.classes.summary()),
            *(
                Section(fit.title, [*figures.get(name, []), *_named(name, self._estimates(name))])
                for name, fit in fits.items()
            ),
            Section("Checks", self._checks()),
            Section("Accuracy at each landmark", self._by_landmark()),
        ]
        lead = [*self._predicted(), self.accuracy.describe()] if self.accuracy else []
        choice = self.classes.describe_choice()
        lead.append(choice.text if isinstance(choice, Caution) else str(choice))
        return Document(
            f"Joint models of {latent.layout.marker_name} and survival",
            sections,
            subtitle=latent.formula,
            lead=" ".join(lead),
            methods=" ".join(filter(None, [*self._methods(), missing_methods])),
        )

    def _data(self) -> list[Block]:
        latent = self.classes.best
        blocks = [latent.layout.describe(latent.sample, latent.n_readings), *self.missing]
        if self.pooled:
            text = (
                "The estimates are pooled, with the classes of the first imputed table. The class "
                "table, figures and accuracy come from that table alone. Imputation uses "
                "the outcome, which makes accuracy look somewhat better than it is."
            )
            blocks.append(Caution(text=text))
        return [*blocks, *self.cautions]

    def _estimates(self, name: str) -> list[Block]:
        """A fit's summary, without the formula and counts that it begins with."""
        return self.pooled[name].summary()[1:] if self.pooled else self.fits[name].summary()[2:]

    def _predicted(self) -> list[str]:
        return [f"Predictions are of cause {self.cause}."] if self.cause else []

    def _accuracy(self) -> list[Item]:
        if self.accuracy is None:
            return []
        _, *blocks = self.accuracy.summary(by_landmark=False)
        auc, *others = accuracy_figures(self.accuracy)
        return [auc, *blocks, *others, *self._patient(self.accuracy)]

    def _by_landmark(self) -> list[Block]:
        """The long tables, which would part the main result from the models."""
        if self.accuracy is None:
            return []
        return self.accuracy.summary()[len(self.accuracy.summary(by_landmark=False)) :]

    def _checks(self) -> list[Figure]:
        """Each residual plot, with the models side by side."""
        figures = []
        for same in zip(*map(diagnostic_figures, self.fits.values())):
            draws = [partial(_titled, one, name) for name, one in zip(self.fits, same)]
            figures.append(panels(same[0].title, draws, same[0].note, len(draws), 2.8))
        return figures

    def _patient(self, accuracy: LandmarkAccuracy) -> list[Figure]:
        """One subject's readings are their record, so these figures count as identifying."""
        landmark = float(accuracy.counts.index[len(accuracy.counts) // 2])
        note = f"The subject with the most readings by landmark {landmark:g}."
        figures = []
        for name, fit in self.fits.items():
            assert fit.visits is not None
            counts = np.bincount(fit.visits.until(landmark).owner, minlength=fit.n) + 1
            one = fit.visits.take((counts * fit.visits.at_risk(landmark)).argmax(0, keepdims=True))
            draw = partial(patient, fit, one, landmark=landmark, cause=self.cause)
            figures.append(Figure(f"One prediction, {name} model", draw, note, identifying=True))
        return figures

    def _methods(self) -> list[str]:
        text = [document_of(self.fits[SHARED]).methods] if SHARED in self.fits else []
        latent = self.classes.best
        hazards = "proportional hazards" if latent.model.proportional else "a baseline each"
        text.append(
            f"Joint latent class models with 1 to {self.classes.most} classes, which had their own "
            f"mean trajectories and {hazards}, were each maximised from many starts. Among the "
            "fits that the score test of conditional independence did not reject at 5%, or among "
            f"all if it rejected every one, that with the lowest BIC was chosen: {latent.classes}."
        )
        if accuracy := self.accuracy:
            landmarks = listed((f"{s:g}" for s in accuracy.counts.index), 20)
            text.append(
                f"Risks within {accuracy.window:g} of landmarks {landmarks} were predicted from "
                f"the readings so far, {accuracy.validation}, and compared with those of a Cox "
                "model on the latest reading. The number of classes was chosen once, on all "
                "subjects. AUC and Brier score were weighted for censoring, with errors from "
                "their influence functions. A cross-validated AUC compared subjects within a fold."
            )
        return text


def _titled(figure: Figure, model: str, ax: Axes) -> None:
    figure.draw(ax)
    ax.set_title(f"{model.capitalize()} model")


def _named(model: str, items: Iterable[Item]) -> list[Item]:
    """Both models have tables of the same titles."""
    return [
        replace(item, title=f"{item.title}, {model} model") if isinstance(item, Table) else item
        for item in items
    ]
