"""A ranking of fits to the same data."""

from collections.abc import Iterable, Mapping

import pandas as pd

from outlive.errors import DataError
from outlive.results.fit import Fit


def compare(fits: Iterable[Fit] | Mapping[str, Fit]) -> pd.DataFrame:
    """Rank fits, best first: by AIC, or by LPML if they are Bayesian.

    Fits are named by their titles, or by their keys in a mapping. Fits to other rows or another
    outcome, under another entry rule, or by another kind of likelihood are refused.
    """
    named = _named(fits)
    if not named:
        raise DataError("There are no fits to compare.")
    (first_name, first), *others = named.items()
    for name, fit in others:
        if obstacle := _obstacle(first, fit):
            raise DataError(f"'{first_name}' and '{name}' cannot be compared: {obstacle}")
    # Rounding keeps fits that tie in the order given, whatever the last digits of each search.
    ranked = sorted(named, key=lambda name: round(named[name].rank_key, 6))
    rows = [named[name].criteria(named[ranked[0]]) for name in ranked]
    return pd.DataFrame(rows, pd.Index(ranked, name="model", tupleize_cols=False))


def _named(given: Iterable[Fit] | Mapping[str, Fit]) -> dict[str, Fit]:
    values = given.values() if isinstance(given, Mapping) else given
    fits = list(values) if isinstance(values, Iterable) else None
    if fits is None or not all(isinstance(fit, Fit) for fit in fits):
        raise DataError("compare takes a list of fitted models, such as [fit_1, fit_2].")
    if isinstance(given, Mapping):
        return dict(given)
    for name_of in (lambda fit: fit.title, lambda fit: f"{fit.title}: {fit.formula}"):
        if len(named := {name_of(fit): fit for fit in fits}) == len(fits):
            return named
    return {f"{place}. {fit.title}": fit for place, fit in enumerate(fits, 1)}


def _obstacle(one: Fit, other: Fit) -> str | None:
    if one.n != other.n:
        return (
            f"one uses {one.n:,} rows and the other {other.n:,}. Keep the rows that are complete "
            "for every model, and fit them again."
        )
    if not one.sample.same_rows(other.sample):
        return "they were fitted to different rows or outcomes. Fit both to the same ones."
    if one.comparable_as != other.comparable_as:
        return f"one has a {one.comparable_as} and the other a {other.comparable_as}."
    return None
