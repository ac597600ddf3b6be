"""Exact leave-one-out values for the few rows that the nodes of the full posterior cannot give."""

from dataclasses import replace

import numpy as np

from outlive.errors import ConvergenceError
from outlive.models.bayes.cubature import Integral, rough_integral
from outlive.models.bayes.posterior import Posterior
from outlive.models.bayes.rows import Rows

_REFIT_ERROR = 0.15
_MOST_REFITS = 5
_MOST_ROWS = 50_000  # Summed over the refits.


def with_refits(integral: Integral) -> Integral:
    """A row's CPO is the evidence with it over the evidence without it, so refit the worst."""
    posterior, values = integral.posterior, integral.pointwise
    rows, errors = posterior.rows, values.cpo_error[posterior.rows.order]
    worst = np.argsort(-errors, kind="stable")[: min(_MOST_REFITS, _MOST_ROWS // len(errors))]
    log_cpo, pit, cpo_error = values.log_cpo.copy(), values.pit.copy(), values.cpo_error.copy()
    for row in worst[errors[worst] > _REFIT_ERROR]:
        try:
            without = _refit(posterior, rows.censored(row, at_zero=True))
            censored = _refit(posterior, rows.censored(row)) if rows.event[row] else integral
        except ConvergenceError:
            continue  # The row keeps its flag.
        given, error = rows.order[row], float(np.hypot(without.error, censored.error))
        if error < cpo_error[given]:
            log_cpo[given], cpo_error[given] = integral.log_evidence - without.log_evidence, error
            pit[given] = -np.expm1(min(censored.log_evidence - without.log_evidence, 0))
    return replace(
        integral, pointwise=values._replace(log_cpo=log_cpo, pit=pit, cpo_error=cpo_error)
    )


def _refit(posterior: Posterior, rows: Rows) -> Integral:
    if not rows.event.any():
        raise ConvergenceError("No event is left.")
    return rough_integral(replace(posterior, rows=rows))
