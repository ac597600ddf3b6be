"""Starts for a small class far from the others, which splitting a class seldom finds.

Each candidate is the class that would suit one subject best. Those that would also raise the
likelihood of other subjects the most become starts.
"""

from collections.abc import Iterator

import numpy as np

from outlive.models.joint.latent.model import normalised
from outlive.models.joint.latent.predict import membership
from outlive.models.joint.latent.starts import Parent, Start
from outlive.models.joint.marker import MarkerDensity
from outlive.models.joint.mixed import products_of
from outlive.numerics.arrays import FloatArray, IntArray

_SHRINKAGE = (1e-4, 0.1)  # In units of the average subject's information.
_MOST_CANDIDATES, _MOST_PAIRS = 300, 600_000
_SHARES = (0.003, 0.01, 0.03, 0.1)
_ALIKE = 0.75  # The cosine between two candidates' members.


class Outposts:
    """Candidates for one class more than `parent` has."""

    def __init__(self, parent: Parent) -> None:
        self._parent, self._model, self._rows = parent, parent.model, parent.rows
        self._products = products_of(parent.visits, parent.rows[0, parent.model.beta])
        self._prior = normalised(membership(parent.model, parent.rows, parent.visits.v))[0]

    def starts(self) -> Iterator[Start]:
        """The most promising first, and no two for much the same subjects."""
        homes, rows = self._candidates()
        ratios = np.exp(np.minimum(self._log_ratios(homes, rows), 300))
        terms = (np.log1p(share * (ratios - 1)) for share in _SHARES)
        gains = np.array([each.sum(axis=1) - each.max(axis=1) for each in terms])
        shares, taken = np.take(_SHARES, gains.argmax(axis=0)), np.empty((0, ratios.shape[1]))
        for c in np.argsort(-gains.max(axis=0), kind="stable"):
            members = ratios[c] / (ratios[c] + 1 / shares[c] - 1) + 1e-12
            members /= np.linalg.norm(members)
            if (taken @ members < _ALIKE).all():
                taken = np.vstack([taken, members])
                rows[c, 0] += np.log(shares[c] / self._prior[homes[c]].mean())
                yield Start(np.vstack([self._rows, rows[c]]))

    def _density(self, beta: FloatArray) -> MarkerDensity:
        return MarkerDensity(self._products, beta, self._rows[0, self._model.variance])

    def _candidates(self) -> tuple[IntArray, FloatArray]:
        """The class that each candidate comes from, and its row: for the worst-fitted subjects."""
        model, posterior = self._model, self._parent.posterior
        own, homes = np.flatnonzero(model.specific), posterior.probabilities.argmax(axis=0)
        everyone, beta = np.arange(len(homes)), self._rows[0, model.beta]
        moved = np.vstack([beta, beta + np.eye(len(beta))[own]])
        slopes = self._density(moved).beta_score[:, own]  # The score is linear in beta.
        information = (slopes[:1] - slopes[1:]).transpose(2, 0, 1)
        scores = posterior.beta_scores[homes, :, everyone][:, own]
        events, hazards = self._parent.visits.events, posterior.hazards[homes, :, everyone]
        shifts = np.log((events + 0.3) / (np.maximum(hazards, 0) + 0.3 - 0.297 * events))
        by_outcome = (events * shifts - hazards * np.expm1(shifts)).sum(axis=1)
        count = max(min(_MOST_CANDIDATES, _MOST_PAIRS // len(homes)) // len(_SHRINKAGE), 1)
        picked, rows = [], []
        for shrinkage in _SHRINKAGE:
            damped = information + shrinkage * information.mean(axis=0) + 1e-100 * np.eye(len(own))
            steps = np.linalg.solve(damped, scores[..., None])[..., 0]
            worst = np.argsort(-by_outcome - (steps * scores).sum(axis=1) / 2, kind="stable")[
                :count
            ]
            picked.append(homes[worst])
            rows.append(self._rows[homes[worst]])
            rows[-1][:, model.beta.start + own] += steps[worst]
            if model.proportional or model.baselines[0].has_multiplier:
                rows[-1][:, [cause.shift for cause in model.causes]] += shifts[worst]
        return np.concatenate(picked), np.vstack(rows)

    def _log_ratios(self, homes: IntArray, rows: FloatArray) -> FloatArray:
        """Each subject's log likelihood in each candidate (a row), less that under the parent."""
        model, posterior = self._model, self._parent.posterior
        columns = [cause.shift for cause in model.causes]
        shifts = (rows - self._rows[homes])[:, columns]
        at_home = np.log(posterior.probabilities + 1e-300) - np.log(self._prior + 1e-300)
        at_home -= self._density(self._rows[:, model.beta]).log_density
        outcome = shifts @ self._parent.visits.events.T
        outcome -= np.einsum("ck,ckn->cn", np.expm1(shifts), posterior.hazards[homes])
        return at_home[homes] + self._density(rows[:, model.beta]).log_density + outcome
