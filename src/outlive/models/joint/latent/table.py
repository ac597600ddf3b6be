"""Fits with one class, two and so on, and the choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from outlive.data.read import DataSource
from outlive.data.visits import prepare_visits
from outlive.families.baseline import Baseline
from outlive.models.joint.latent.fit import fits_up_to, latent_model
from outlive.models.joint.latent.result import LatentFit
from outlive.results.result import Result
from outlive.results.table import Block, Caution, Table

_SIZE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class ClassTable(Result):
    """`fits` by number of classes. A number up to `most` that the data do not hold is left out."""

    fits: Mapping[int, LatentFit]
    most: int

    @classmethod
    def of(cls, fits: Sequence[LatentFit | None]) -> "ClassTable":
        """From the fits with 1, 2, 3 ... classes."""
        return cls({fit.classes: fit for fit in fits if fit is not None}, len(fits))

    @property
    def title(self) -> str:
        return "Number of latent classes"

    @property
    def by_bic(self) -> int:
        """The number of classes with the lowest BIC."""
        return min(self.fits, key=lambda classes: self.fits[classes].bic)

    @property
    def by_test(self) -> int | None:
        """The lowest BIC among the fits that the score test does not reject, if there are any."""
        kept = [classes for classes, fit in self.fits.items() if fit.score_test.p_value >= _SIZE]
        return min(kept, key=lambda classes: self.fits[classes].bic, default=None)

    @property
    def best(self) -> LatentFit:
        """The fit that `by_test` chooses, or else `by_bic`."""
        return self.fits[self.by_test or self.by_bic]

    def table(self) -> pd.DataFrame:
        """A row for each number of classes."""
        rows = [_row(fit) for fit in self.fits.values()]
        return pd.DataFrame(rows, pd.Index(self.fits, name="classes"))

    def headline(self) -> dict[str, Any]:
        return {"by_bic": self.by_bic, "by_test": self.by_test, "chosen": self.best.classes}

    def summary(self) -> list[Block]:
        note = (
            "The score test is of independence between marker and event within a class. Its "
            "variance allows for the estimated parameters, and lcmm's does not. Proportions run "
            "from high risk to low."
        )
        formats = dict.fromkeys(["entropy", "score", "score_lcmm"], ".2f") | {"p_lcmm": "p"}
        headings = {"score_lcmm": "score (lcmm)", "p_lcmm": "p (lcmm)", "at_best": "starts at best"}
        blocks: list[Block] = [Table(self.table(), "Class table", note, formats, headings)]
        if absent := [str(g) for g in range(1, self.most + 1) if g not in self.fits]:
            blocks.append(
                f"The data do not hold {' or '.join(absent)} classes: every start ended with an "
                "empty or degenerate class, or no better than with fewer."
            )
        if edge := [str(g) for g, fit in self.fits.items() if fit.infinite]:
            text = (
                f"With {' or '.join(edge)} classes the maximum lies on the boundary: an estimate "
                "is infinite, so that fit's BIC and score test are only a rough guide."
            )
            blocks.append(Caution(text=text))
        return [*blocks, self.describe_choice()]

    def describe_choice(self) -> Block:
        """Both choices in a sentence, which is a caution if the test rejects every fit."""
        lowest = f"BIC is lowest with {_classes(self.by_bic)}"
        if self.by_test is None:
            return Caution(
                text=f"{lowest}, but the score test rejects every fit at 5%: the classes do not "
                "explain all of the link between marker and event."
            )
        if self.by_test == self.by_bic:
            return f"{lowest}, and the score test does not reject that fit."
        return (
            f"{lowest}, but the score test rejects that fit at 5%. Among those that it does not "
            f"reject, BIC is lowest with {_classes(self.by_test)}."
        )


def class_table(
    marker: str,
    event: str,
    data: DataSource,
    *,
    subject: str,
    time: str,
    classes: int = 4,
    random: str | None = None,
    class_specific: str | None = None,
    membership: str | None = None,
    baseline: str | Baseline = "weibull",
    class_hazards: str = "proportional",
    subjects: DataSource | None = None,
    visit_time: str | None = None,
    causes: Sequence[Any] | None = None,
    starts: int | None = None,
    seed: int = 0,
    n_jobs: int = 1,
) -> ClassTable:
    """Fit the joint latent class model with 1 to `classes` classes, and choose among the fits.

    It takes the arguments of `ol.joint_latent`, and costs about as much as its largest fit.
    """
    visits = prepare_visits(
        marker,
        data,
        subject=subject,
        random=random,
        time=time,
        event=event,
        subjects=subjects,
        visit_time=visit_time,
        causes=causes,
        membership=membership,
    )
    model = latent_model(visits, classes, class_specific, baseline, class_hazards)
    return ClassTable.of(list(fits_up_to(model, visits, starts, seed, n_jobs)))


def _row(fit: LatentFit) -> dict[str, Any]:
    return {
        "loglik": fit.loglik,
        "n_params": fit.n_params,
        "bic": fit.bic,
        "entropy": fit.entropy,
        "score": fit.score_test.statistic,
        "p_value": fit.score_test.p_value,
        "score_lcmm": fit.score_test_lcmm.statistic,
        "p_lcmm": fit.score_test_lcmm.p_value,
        "proportions": ", ".join(f"{share:.0%}" for share in fit.classification.proportions),
        "at_best": f"{fit.n_at_best} of {fit.n_starts}",
    }


def _classes(number: int) -> str:
    return f"{number} class{'es' * (number > 1)}"
