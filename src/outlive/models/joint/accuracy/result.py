"""The accuracy of several models by landmark."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table

MEASURES = {"auc": "AUC", "brier": "Brier score", "epoce": "EPOCE"}


@dataclass(frozen=True, eq=False, repr=False)
class LandmarkAccuracy(Result):
    """AUC, Brier score and EPOCE for predictions `window` ahead.

    Attributes:
        estimates: By measure, landmark and model: estimate, se, lower and upper.
        differences: The same for each pair of models, with a p-value.
        means: By measure and model, the mean over landmarks.
        mean_differences: By measure and pair of models, the difference of those means.
        counts: By landmark, the subjects at risk, and the cases and controls among them.
        validation: How the predictions were made, in words.
    """

    estimates: pd.DataFrame
    differences: pd.DataFrame
    means: pd.DataFrame
    mean_differences: pd.DataFrame
    counts: pd.DataFrame
    window: float
    validation: str
    level: float
    cautions: tuple[Caution, ...]

    @property
    def title(self) -> str:
        return "Accuracy by landmark"

    @property
    def mean_auc(self) -> pd.DataFrame:
        """Each model's mean AUC over the landmarks."""
        return self.means.loc["auc"]

    @property
    def _within(self) -> str:
        return f"for events within a window of {self.window:g}"

    def table(self) -> pd.DataFrame:
        """A row per landmark and model, with each measure and its standard error."""
        columns = {
            measure + suffix: self.estimates.loc[measure, column]
            for measure in MEASURES
            for suffix, column in (("", "estimate"), ("_se", "se"))
        }
        return pd.DataFrame(columns)

    def headline(self) -> dict[str, Any]:
        figures = {"window": self.window, "validation": self.validation}
        return figures | {"mean_auc": self.mean_auc["estimate"]}

    def describe(self) -> str:
        """The main result in a sentence or two."""
        means = "; ".join(f"{name} {row.estimate:.3f}" for name, row in self.mean_auc.iterrows())
        over = f"{len(self.counts)} landmark{'s' * (len(self.counts) > 1)}"
        text = f"Mean AUC over {over}, {self._within}, {self.validation}: {means}."
        if self.mean_differences.empty:
            return text
        pair, row = next(self.mean_differences.loc["auc"].iterrows())
        interval = f"{self.level * 100:g}% interval {row['lower']:.3f} to {row['upper']:.3f}"
        return f"{text} The difference, {pair}, is {row['estimate']:.3f} ({interval})."

    def summary(self, by_landmark: bool = True) -> list[Block]:
        limits = {"lower": f"{self.level * 100:g}% lower", "upper": f"{self.level * 100:g}% upper"}
        formats = dict.fromkeys(["estimate", "se", *limits, *self.table().columns], ".3f")
        headings = limits | MEASURES | {f"{name}_se": "SE" for name in MEASURES}
        meaning = (
            f"Predictions are {self._within}, among those at risk. Higher is "
            "better for AUC, and lower for the Brier score and for EPOCE, which judges the whole "
            "of the remaining follow-up."
        )
        paired = "Paired on the same subjects. Errors take the predictions as given."
        parts = [
            (self.means, "Mean over landmarks", meaning),
            (self.mean_differences, "Differences between means", paired),
            (self.table().join(self.counts), "By landmark", ""),
            (self.differences, "Differences by landmark", ""),
        ]
        tables = [
            Table(
                frame.rename(MEASURES),
                title,
                note,
                formats | {"landmark": "g"},
                headings | {"n_risk": "at risk"},
            )
            for frame, title, note in parts[: None if by_landmark else 2]
            if len(frame)
        ]
        return [self.describe(), *self.cautions, *tables]
