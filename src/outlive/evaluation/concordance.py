"""Harrell's and Uno's concordance, with standard errors and a paired comparison."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outlive.errors import DataError
from outlive.evaluation.inputs import Inputs, check_horizon
from outlive.evaluation.pairs import Pairs
from outlive.results.result import Result
from outlive.results.table import Block, Table
from outlive.savable import savable

_NAMES = {"harrell": "Harrell's C", "uno": "Uno's C"}


@savable
class Concordance(Result):
    """A concordance index and the pairs behind it, which are weighted for Uno's.

    With `against=`, `against` is the other model's C and `difference` is this one's minus that.
    """

    method: str
    tau: float | None
    n: int
    level: float
    estimate: float
    se: float
    lower: float
    upper: float
    concordant: float
    discordant: float
    tied: float
    against: float | None = None
    difference: float | None = None
    difference_se: float | None = None
    difference_lower: float | None = None
    difference_upper: float | None = None
    p_value: float | None = None

    @property
    def title(self) -> str:
        return _NAMES[self.method] + ("" if self.tau is None else f" up to time {self.tau:g}")

    def table(self) -> pd.DataFrame:
        """A row for C and, with `against=`, one for the difference."""
        rows = {"C": {name: getattr(self, name) for name in ("estimate", "se", "lower", "upper")}}
        if self.against is not None:
            spread = {
                name: getattr(self, f"difference_{name}") for name in ("se", "lower", "upper")
            }
            rows["difference"] = {"estimate": self.difference, **spread, "p_value": self.p_value}
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="measure"))

    def headline(self) -> dict[str, Any]:
        return {"n": self.n, "estimate": self.estimate, "se": self.se}

    def summary(self) -> list[Block]:
        note = f"{self.level * 100:g}% intervals."
        if self.against is not None:
            note += f" The difference is from the other model's C of {self.against:.3f}."
        return [
            f"{self.n:,} patients. {'Weighted pairs' if self.method == 'uno' else 'Pairs'}: "
            f"{self.concordant:,.0f} concordant, {self.discordant:,.0f} discordant and "
            f"{self.tied:,.0f} with equal risks.",
            Table(self.table(), "Concordance", note),
        ]


def concordance(
    time: ArrayLike,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    method: Literal["harrell", "uno"] = "harrell",
    tau: float | None = None,
    cause: Any = None,
    against: ArrayLike | None = None,
    level: float = 0.95,
) -> Concordance:
    """How often the patient with the earlier event has the higher risk.

    Args:
        time: Follow-up times.
        event: 1 for an event and 0 for a censored time, or the code of each cause.
        risk: Any marker. A higher value means an earlier event; equal values count half.
        method: "uno" weights pairs so that C does not depend on the censoring. Give it a `tau`
            at which a fair number are still followed.
        tau: Only events up to this time count.
        cause: With competing risks, the code of the event of interest. A patient who had
            another cause is compared as one who never has this event.
        against: Another model's marker for the same patients, for a paired comparison.
        level: The coverage of the intervals.
    """
    if method not in _NAMES:
        raise DataError(f"method is {method!r}: choose 'harrell' or 'uno'.")
    inputs = Inputs(time, event, cause)
    end = np.inf if tau is None or tau == np.inf else check_horizon(tau, "tau")
    pairs = Pairs(inputs.follow_up, end, uno=method == "uno")
    estimate, counts = pairs.concordance(inputs.marker(risk))
    if np.isnan(estimate.value):
        raise DataError(
            "No pair of patients can be compared: C needs an event"
            f"{'' if tau is None else f' by tau = {end:g}'} and someone followed beyond it."
        )
    figures = estimate.row(level) | counts._asdict()
    if against is not None:
        other, _ = pairs.concordance(inputs.marker(against, "against"))
        figures |= estimate.contrasted(other, level)
    limit = end if np.isfinite(end) else None
    return Concordance(method=method, tau=limit, n=inputs.n, level=level, **figures)
