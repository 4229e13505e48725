"""A partial risk as the greatest mixture of its negatives' own risks.

With r_j the mean loss of negative j against its stratum's positives, and M_g a stratum's share of
the pairs' mass,

    F = sum over strata of  M_g max { q'r :  sum(q) = 1,  0 <= q_j <= cap_j },

where cap_j is the negative's share of its stratum's negatives, over ``max_fpr``. Each such q is one
choice of the negatives' weight, so its tangent lies under F.
"""

from __future__ import annotations

import numpy as np

from elam_cvx.objective.base import Point
from elam_cvx.objective.partial import PartialRisk
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.vector import RiskVector
from elam_cvx.summation import binned_sums


class Negatives:
    """The negatives of ``risk``, each with its ``strata`` code and its ``caps`` entry."""

    def __init__(self, risk: PartialRisk) -> None:
        self._risk = risk
        self._vector = vector = RiskVector(
            PairRisk(risk.pairs, risk.loss, risk.summation), "negative"
        )
        self.strata = vector.strata[vector.own]
        sides = vector.block.group_sums(vector.weight)
        self._masses = (sides.prod(axis=1) / sides.prod(axis=1).sum())[self.strata]
        self._chosen = risk.max_fpr * sides[self.strata, 1]
        self.caps = vector.weight[vector.own] / self._chosen

    def tangents(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slopes and the values of ``M_g r_j``. They steer, and bound nothing."""
        point, entry = self._vector.at(w), self._vector.entry
        return self._masses[:, None] * point.jacobian[entry], self._masses * point.values[entry]

    def allowed(self, q: np.ndarray) -> np.ndarray:
        """Return a solver's q, moved to within the caps and to a sum of 1 in each stratum."""
        q = np.clip(q, 0.0, self.caps)
        q = q / np.maximum(self._totals(q), 1.0)
        room = self.caps - q
        missing = np.maximum(1 - self._totals(q), 0.0)
        return q + room * missing / np.maximum(self._totals(room), missing + 1e-300)

    def at(self, q: np.ndarray, w: np.ndarray) -> Point:
        """Return the mixture with an `allowed` q."""
        weight = self._vector.weight.copy()
        weight[self._vector.own] = q * self._chosen
        return self._risk.choice_at(weight, w)

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return binned_sums(self.strata, values, self.strata[-1] + 1)[self.strata]
