"""A cohort checked and laid out for any frailty model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outlive.data.cohort import Cohort, prepare
from outlive.data.columns import Groups, quoted, refuse
from outlive.data.read import DataSource
from outlive.errors import ConvergenceError, DataError
from outlive.families.law import FrailtyLaw
from outlive.families.registry import choose
from outlive.models.frailty.rows import Rows
from outlive.numerics.arrays import BoolArray, FloatArray
from outlive.numerics.optimize import Optimum
from outlive.results.table import Caution

MOST_STRATA = 100
_ENTRY_RULES = {"conditional": "conditional on entry", "at_risk": "at risk from entry"}


@dataclass(frozen=True)
class Problem:
    """Without a cluster column, each row is a cluster. `center` is the baseline's patient."""

    cohort: Cohort
    rows: Rows
    clusters: Groups | None
    center: FloatArray
    entry: str | None
    cautions: tuple[Caution, ...]

    @property
    def labels(self) -> pd.Index:
        """The clusters' names."""
        return self.cohort.index if self.clusters is None else self.clusters.labels

    @property
    def stratum_names(self) -> tuple[str, ...]:
        """What follows a baseline parameter's name in each stratum, such as "[sex=2]"."""
        return tuple(f"[{label}]" for label in self.cohort.design.strata_labels) or ("",)

    def likelihood_label(self, kind: str) -> str:
        """`kind` is "full" or "partial". Likelihoods under other entry rules do not compare."""
        return f"{kind} likelihood" + (f", {_ENTRY_RULES[self.entry]}" if self.entry else "")

    def require_clusters(self, law: FrailtyLaw) -> None:
        """A frailty is shared, so it needs to know by whom."""
        if self.clusters is None and law.name != "none":
            raise DataError(
                "Name the column whose rows share a frailty with cluster= (--cluster on the "
                "command line), or ask for frailty='none'."
            )

    @property
    def n_splits(self) -> int:
        """How many rows start just where a censored row of their subject stops."""
        subject = self.cohort.subject
        if subject is None or self.entry is None:
            return 0
        return int(replace(self.rows, cluster=subject.codes).continuing().sum())

    @property
    def unshared(self) -> bool:
        """Whether every cluster is a single row."""
        return len(self.labels) == len(self.rows.time)

    def require_shared_if_stable(self, law: FrailtyLaw) -> None:
        """For a baseline whose powers are of its own family, which absorbs a stable frailty."""
        if law.name == "positive_stable" and self.unshared and self.entry != "at_risk":
            raise DataError(
                "Every cluster has one row, so under this baseline a positive stable frailty "
                "cannot be told from none. Check cluster=, or choose another law."
            )

    def require(self, optimum: Optimum, law: FrailtyLaw, model: str) -> None:
        """Raise unless this is a maximum. The coefficients come first in it, and v last."""
        columns = self.cohort.design.columns
        if runaway := [name for name, going in zip(columns, optimum.diverging) if going]:
            raise DataError(
                f"The coefficient of {quoted(runaway)} is infinite: it separates the rows with "
                "events from the rest. Merge sparse levels, or take the term out of the formula."
            )
        if law.name != "none" and optimum.x[-1] >= law.upper:
            raise ConvergenceError(
                f"{model}: the likelihood still rises at a frailty {law.parameter} of "
                f"{law.upper:g}. Try another baseline or law, and check that the rows of a "
                "cluster are not copies of each other."
            )
        if not optimum.converged:
            raise ConvergenceError(
                f"{model}: the likelihood has no maximum that these data identify. Try another "
                "baseline or frailty law, or fewer terms."
            )

    def shared_fields(
        self, law: FrailtyLaw, coef: FloatArray, covariance: FloatArray, v: float
    ) -> dict[str, Any]:
        """What every `FrailtyFit` takes from the problem. `covariance` is of `coef` alone."""
        cohort = self.cohort
        terms = pd.Index(cohort.design.columns, name="term")
        cautions = list(self.cautions)
        if law.name != "none" and self.unshared:
            text = (
                "Every cluster has one row, so no frailty is shared: its estimate rests only on "
                "the shape of the baseline and on proportional hazards."
            )
            cautions.append(Caution(text=text))
        if law.name != "none" and v == 0:
            text = (
                f"The frailty {law.parameter} is estimated at its boundary, 0: these data show no "
                "more difference between clusters than chance, and the fit is that without frailty."
            )
            cautions.append(Caution(text=text))
        return {
            "formula": cohort.formula,
            "coef": pd.Series(coef, terms, name="coef"),
            "covariance": pd.DataFrame(covariance, terms, terms),
            "sample": cohort.sample,
            "design": cohort.design,
            "cautions": tuple(cautions),
            "law": law,
            "cluster": None if self.clusters is None else self.clusters.name,
            "n_clusters": len(self.labels),
            "frailty_parameter": float(v),
        }


def pose(
    formula: str,
    data: DataSource,
    *,
    cluster: str | None,
    subject: str | None,
    entry: str | None,
    center: bool,
) -> Problem:
    """Check the input of `ol.frailty`, and apply its rule for entry times."""
    cohort = prepare(
        formula, data, cluster=subject if cluster is None else cluster, subject=subject
    )
    if len(cohort.design.strata) > MOST_STRATA:
        raise DataError(
            f"There are {len(cohort.design.strata):,} strata, and the limit in a frailty model is "
            f"{MOST_STRATA}. If they are centres or patients, give them as the cluster."
        )
    cohort.require_events_in_levels()
    _require_events_in_strata(cohort)
    outcome, clusters = cohort.outcome, cohort.cluster
    entry = _entry_rule(entry, outcome.start is not None)
    start = np.zeros(len(outcome.time)) if outcome.start is None else outcome.start
    first = _first_rows(cohort, start) if entry else np.ones(len(start), dtype=bool)
    rows = Rows(
        start=start,
        time=outcome.time,
        upper=(
            outcome.time
            if outcome.upper is None
            else np.where(outcome.event, outcome.upper, outcome.time)
        ),
        event=outcome.event,
        truncated=first & (start > 0) & (entry == "conditional"),
        x=cohort.x,
        strata=cohort.strata_codes,
        cluster=np.arange(len(start)) if clusters is None else clusters.codes,
    )
    cautions = _split_rows(rows) if entry == "conditional" and subject is None else ()
    if entry == "at_risk" and subject is None:
        first = ~rows.continuing()
    # A patient counts once in the average, however often their follow-up is split.
    average = first @ cohort.x / first.sum() if center else np.zeros(cohort.x.shape[1])
    return Problem(cohort, rows, clusters, average, entry, cautions)


def _entry_rule(entry: str | None, has_start: bool) -> str | None:
    if entry is None and has_start:
        raise DataError(
            "Say what the start times mean, as the answer depends on it: entry='conditional' if "
            "patients were seen only because they had survived until then (left truncation), or "
            "entry='at_risk' if they were followed all along (recurrent events). On the command "
            "line, use --entry."
        )
    rule = None if entry is None else choose("entry", entry, _ENTRY_RULES)
    return rule if has_start else None


def _first_rows(cohort: Cohort, start: FloatArray) -> BoolArray:
    """Each subject's earliest row; every row, if there is no subject column."""
    first = np.ones(len(start), dtype=bool)
    if cohort.subject is None or cohort.cluster is None:
        return first
    subject, cluster, stop = cohort.subject, cohort.cluster, cohort.outcome.time
    order = np.lexsort((stop, start, subject.codes))
    same = subject.codes[order[1:]] == subject.codes[order[:-1]]
    later, earlier = order[1:][same], order[:-1][same]
    first[later] = False
    refuse(
        cohort.row_names[later],
        start[later] < stop[earlier],
        f"Follow-up overlaps with an earlier row of the same '{subject.name}'",
        "A subject is at risk in one row at a time: correct the times.",
    )
    refuse(
        cohort.row_names[later],
        cluster.codes[later] != cluster.codes[earlier],
        f"'{cluster.name}' changes within one '{subject.name}'",
        "A subject belongs to one cluster, and subjects' ids must differ between clusters.",
    )
    return first


def _split_rows(rows: Rows) -> tuple[Caution, ...]:
    """One patient's rows, taken for several who entered late, would inflate the frailty."""
    split = int(rows.continuing().sum())
    if not split:
        return ()
    text = (
        f"{split:,} rows start just where a censored row of their cluster stops. If they continue "
        "one patient's follow-up, name the patients' column with subject= (--subject on the "
        "command line); without it, each is taken for a new patient who entered late."
    )
    if rows.look_split():
        raise DataError(text)
    return (Caution(text=text),)


def _require_events_in_strata(cohort: Cohort) -> None:
    if cohort.strata is not None:
        events = np.bincount(cohort.strata.codes, cohort.outcome.event)
        if not events.all():
            raise DataError(
                f"There are no events in the stratum {quoted(cohort.strata.labels[events == 0])}, "
                "so its baseline cannot be estimated. Merge it with another, or leave out its rows."
            )
