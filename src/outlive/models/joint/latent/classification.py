"""How well the posterior probabilities sort the subjects into classes."""

import numpy as np
import pandas as pd
from scipy.special import entr

from outlive.numerics.arrays import FloatArray
from outlive.savable import savable


@savable
class Classification:
    """Totals over the subjects, each of whom is assigned to their most probable class.

    `mean_posterior` has a row for each assigned class. `entropy` is 1 when every subject's class
    is certain and 0 when all are equally likely.
    """

    counts: pd.Series
    events: pd.Series
    mean_posterior: pd.DataFrame
    entropy: float

    @property
    def proportions(self) -> pd.Series:
        """The share of subjects assigned to each class."""
        return (self.counts / self.counts.sum()).rename("proportion")

    def table(self) -> pd.DataFrame:
        """By assigned class: its subjects, its events and their mean chance of each class."""
        chances = self.mean_posterior.rename(columns="P(class {})".format)
        return pd.concat([self.counts, self.proportions, self.events, chances], axis=1)


def class_index(classes: int) -> pd.Index:
    """Classes are numbered from 1."""
    return pd.Index(range(1, classes + 1), name="class")


def classify(probabilities: FloatArray, events: FloatArray) -> Classification:
    """From probabilities by class and subject, and events by cause and subject."""
    classes, n = probabilities.shape
    index, assigned = class_index(classes), probabilities.argmax(axis=0)
    counts = np.bincount(assigned, minlength=classes)
    totals = np.column_stack([np.bincount(assigned, row, classes) for row in probabilities])
    happened = np.bincount(assigned, events.sum(axis=0), classes).round().astype(int)
    return Classification(
        counts=pd.Series(counts, index, name="subjects"),
        events=pd.Series(happened, index, name="events"),
        mean_posterior=pd.DataFrame(
            totals / np.where(counts, counts, np.nan)[:, None], index, index
        ),
        entropy=float(1 - entr(probabilities).sum() / n / np.log(classes))
        if classes > 1
        else np.nan,
    )
