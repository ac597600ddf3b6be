"""Columns that are built on others, as a product is on its factors and a square on its root."""

from collections.abc import Mapping

import numpy as np

from outlive.data.design import Design
from outlive.data.expression import parse
from outlive.numerics.arrays import FloatArray


def variables_by_column(design: Design) -> list[set[str]]:
    """The columns of the data that each column of the design is made from."""
    used = [parse(one.expression).variables for one in design.covariates]
    return [{name for which, _ in pairs for name in used[which]} for pairs in design.products]


def margins(design: Design) -> dict[int, list[int]]:
    """For each column that is built on simpler ones, their positions. Simpler columns come first.

    A product of factors alone is left out: it has no unit or origin.
    """
    variables = variables_by_column(design)
    term = [k for k, columns in enumerate(design.terms.values()) for _ in columns]
    found = {}
    for column in sorted(range(len(term)), key=lambda k: len(variables[k])):
        own = variables[column]
        simpler = [
            k
            for k, other in enumerate(variables)
            if other < own or (other == own and term[k] < term[column])
        ]
        numeric = any(not design.covariates[which].levels for which, _ in design.products[column])
        if simpler and numeric:
            found[column] = simpler
    return found


def beyond_margins(centred: FloatArray, simpler: Mapping[int, list[int]]) -> FloatArray:
    """The matrix that gives the coefficients if each built column kept only what it adds, at sd 1.

    Treatment times calendar year is nearly 2,000 times treatment. A prior that is vague for both
    columns as they stand is far from vague for the interaction, and depends on the year's origin.
    """
    matrix = np.eye(centred.shape[1])
    if not simpler:
        return matrix
    # The triangle has the columns' lengths and angles, whatever the number of rows.
    columns = np.linalg.qr(centred, mode="r") / np.sqrt(len(centred))
    for column, others in simpler.items():
        slopes = np.linalg.lstsq(columns[:, others], columns[:, column])[0]
        added = columns[:, column] - columns[:, others] @ slopes
        matrix[others, column], matrix[column, column] = slopes, np.linalg.norm(added)
        columns[:, column] = added / matrix[column, column]
    return matrix
