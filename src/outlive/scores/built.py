"""A built score, with the evidence for it and how well it can be expected to do."""

from typing import Any

import numpy as np
import pandas as pd

from outlive.data.cohort import Sample
from outlive.data.columns import listed
from outlive.data.read import DataSource
from outlive.numerics.arrays import FloatArray, IntArray
from outlive.numerics.inference import normal_quantile
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table
from outlive.savable import savable
from outlive.scores.bootstrap import Bootstrap, corrected, corrected_se
from outlive.scores.definition import PointScore
from outlive.scores.evidence import CutoffEvidence
from outlive.scores.measures import MEASURES, discrimination
from outlive.scores.outcomes import Outcomes
from outlive.scores.risk import LEVEL, pooled
from outlive.scores.units import is_laboratory_value
from outlive.scores.validation import Validation, validate_score

EVENTS_PER_CANDIDATE = 10


@savable
class BuiltScore(Result):
    """What `build_score` returns. It holds summaries of the cohort, and no patient.

    Attributes:
        score: The `PointScore`, with its risk table.
        performance: By horizon, `c` and `auc`, corrected for optimism, with their `_lower`,
            `_upper`, `_apparent` and `_out_of_bag`. Without a bootstrap only `_apparent` is known.
        item_table: Each item, the share of patients who meet it, and of repeats that chose it.
        stability: The share of repeats that chose each candidate.
        selection: For "stepwise", which candidates were selected at each horizon.
        failures: How many repeats gave no score, by reason.
    """

    score: PointScore
    formula: str
    method: str
    sample: Sample
    candidates: tuple[str, ...]
    imputations: int
    repeats: int
    failures: dict[str, int]
    performance: pd.DataFrame
    item_table: pd.DataFrame
    stability: pd.DataFrame | None
    selection: pd.DataFrame | None
    cut_by: dict[str, str]
    evidence: tuple[CutoffEvidence, ...]

    @property
    def title(self) -> str:
        return f"{self.score.name}: a point score by the {self.method} method"

    @property
    def n(self) -> int:
        """The number of patients that it was built on."""
        return self.sample.n

    @property
    def horizons(self) -> FloatArray:
        """The times that it was built for."""
        return self.performance.index.to_numpy()

    def table(self) -> pd.DataFrame:
        """`performance`."""
        return self.performance

    def predict_risk(self, new: DataSource, times: Any = None, **reading: Any) -> pd.DataFrame:
        """The score's `predict_risk`."""
        return self.score.predict_risk(new, times, **reading)

    def predict_survival(self, new: DataSource, times: Any = None, **reading: Any) -> pd.DataFrame:
        """The score's `predict_survival`."""
        return self.score.predict_survival(new, times, **reading)

    def validate(self, data: DataSource, outcome: str | None = None, **options: Any) -> Validation:
        """Judge the frozen score and risk table on another cohort, by `validate_score`."""
        return validate_score(self.score, data, outcome, **options)

    def finding(self) -> str:
        """The result in a sentence."""
        last, variables = self.performance.iloc[-1], len(self.score.by_variable)
        text = f"The score uses {variables} of {len(self.candidates)} candidates. "
        text += f"Its C up to time {self.horizons[-1]:g} is "
        if not self.repeats:
            return text + f"{last['c_apparent']:.3f} before any correction for optimism."
        return text + (
            f"{last['c']:.3f} ({last['c_lower']:.3f} to {last['c_upper']:.3f}) once corrected "
            f"for optimism, and {last['c_apparent']:.3f} before."
        )

    def cautions(self) -> list[Caution]:
        """What should temper trust in the score."""
        texts, events, sample = [], self.performance["cases"].iloc[-1], self.sample
        if not self.repeats:
            texts.append("With no bootstrap, the figures and the card's risks flatter the score.")
        elif not self.performance["c_lower"].max() > 0.5:
            texts.append("The score does no better than chance on patients that it has not seen.")
        if self.selection is not None and not (self.selection.mean(axis=1) > 0.5).any():
            texts.append("No candidate was selected at most horizons, so the nearest was kept.")
        if events < EVENTS_PER_CANDIDATE * len(self.candidates):
            texts.append(
                f"{events} events are few for {len(self.candidates)} candidates: another sample "
                "may well give other items."
            )
        if 4 * sample.n_dropped > sample.n:
            texts.append("Over a fifth of the rows were dropped for missing values: use impute=.")
        if bare := [
            name
            for name, (item, *_) in self.score.by_variable.items()
            if not (item.unit or item.is_category) and is_laboratory_value(name)
        ]:
            texts.append(
                f"No unit was declared for {listed(bare, 12)}, so the card cannot show or convert "
                "one: build with units= (--unit)."
            )
        for reason, count in self.failures.items():
            texts.append(f"{count} bootstrap repeats gave no score and were left out. {reason}")
        return [Caution(text=text) for text in texts]

    def data_text(self) -> str:
        """The rows used, and any imputation."""
        text = self.sample.describe()
        if self.imputations:
            text += f" Missing candidates were imputed {self.imputations} times"
            text += ", and afresh in each bootstrap repeat." if self.repeats else "."
        if cause := self.score.calibrated().cause:
            text += f" The score is for cause {cause}; the other causes compete with it."
        return text

    def performance_blocks(self) -> list[Block]:
        """C and AUC by horizon."""
        note = (
            f"Corrected by the .632+ rule over {self.repeats} bootstrap repeats of the whole "
            f"procedure. The {LEVEL:.0%} interval allows for error in the correction too."
        )
        blocks: list[Block] = []
        for key, name in MEASURES.items():
            headings = {key: f"corrected {name}", f"{key}_lower": "lower", f"{key}_upper": "upper"}
            headings |= {f"{key}_apparent": "apparent", f"{key}_out_of_bag": "out of bag"}
            shown = list(headings) if self.repeats else [f"{key}_apparent"]
            formats = dict.fromkeys(shown, ".3f") | {"horizon": "g"}
            frame, headings["cases"] = self.performance[["cases", *shown]], "events"
            blocks.append(
                Table(frame, f"{name} by horizon", note * (self.repeats > 0), formats, headings)
            )
        return blocks

    def choice_blocks(self) -> list[Block]:
        """How the items were chosen, and how often they were chosen again."""
        shares = {"patients": ".0%", "chosen": ".0%"}
        note = "The card's rows as cut-offs, whose points add up within a variable."
        if self.repeats:
            note += " 'chosen' is the share of bootstrap repeats with exactly this cut-off."
        items = self.item_table
        if self.cut_by:
            items = items.assign(cut_by=items["variable"].map(self.cut_by).fillna(""))
        headings = {"cut_by": "cut-off from", "in_score": "in the score"}
        blocks: list[Block] = [Table(items, "Items", note, shares, headings)]
        if self.stability is not None:
            note = "The share of bootstrap repeats with any item on the candidate."
            blocks.append(
                Table(self.stability, "How often each was chosen", note, shares, headings)
            )
        if self.selection is not None:
            frame = self.selection.rename(columns="{:g}".format)
            note = "Stepwise Cox regression by AIC, with follow-up cut at each horizon."
            if self.imputations:
                note += " The share of imputations that selected the candidate."
            else:
                frame = frame.astype(bool)
            blocks.append(
                Table(frame, "Selection by horizon", note, dict.fromkeys(frame.columns, ".0%"))
            )
        return blocks

    def headline(self) -> dict[str, Any]:
        return {
            **self.sample.counts(),
            "method": self.method,
            **self.score.headline(),
            "performance": self.performance.reset_index(),
            "risk": self.score.calibrated().table().reset_index(),
        }

    def summary(self) -> list[Block]:
        return [
            self.finding(),
            self.data_text(),
            *self.cautions(),
            *self.score.summary(),
            *self.performance_blocks(),
            *self.choice_blocks(),
        ]


def performance_table(
    points: IntArray, outcomes: Outcomes, repeats: Bootstrap | None
) -> pd.DataFrame:
    """C and AUC by horizon. `points` has a row for each imputation, pooled by Rubin's rules."""
    follow_up, horizons = outcomes.follow_up, outcomes.horizons
    found = [[discrimination(copy, follow_up, time) for time in horizons] for copy in points]
    table = outcomes.counts()
    out_of_bag = repeats.out_of_bag() if repeats else np.full((2, 2, len(horizons)), np.nan)
    for key, unseen, noise in zip(MEASURES, *out_of_bag):
        values = np.array([[(one[key].value, one[key].se ** 2) for one in row] for row in found])
        apparent, se = pooled(values[..., 0], values[..., 1])
        table[key] = best = corrected(apparent, unseen, 0.5)
        margin = normal_quantile(LEVEL) * corrected_se(apparent, se, unseen, noise)
        table[f"{key}_lower"] = np.maximum(best - margin, 0)
        table[f"{key}_upper"] = np.minimum(best + margin, 1)
        table[f"{key}_apparent"], table[f"{key}_out_of_bag"] = apparent, unseen
    return table
