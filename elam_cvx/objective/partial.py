"""The risk of partial AUC: only the highest-scoring share of the negatives counts.

For a loss that never rises, those are every positive's costliest negatives. So F is the greatest of
the ordinary risks on all choices of that much of the negatives' weight: it is convex, and the
tangent of any one choice lies under it. Each stratum has its own top share.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.losses import Loss
from elam_cvx.objective.base import Objective, Point
from elam_cvx.objective.pairs import Pairs
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.summation import binned_sums, rounding, running_sum

if TYPE_CHECKING:
    import cvxpy as cp


class PartialRisk(PairRisk):
    def __init__(
        self, pairs: Pairs, loss: Loss, summation: Summation | None, max_fpr: float
    ) -> None:
        self._block, self.max_fpr = pairs.gather("max_fpr"), max_fpr
        super().__init__(pairs, loss, summation)
        self.smooth = self.may_be_smooth = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.pairs, self.loss, self.summation, self.max_fpr)

    def on(self, pairs: Pairs) -> PairRisk:
        return PartialRisk(pairs, self.loss, self.summation, self.max_fpr)

    def within(self, allowance: float) -> Objective | None:
        return None

    def smoothed(self, width: float) -> Objective | None:
        return None

    def at(self, w: np.ndarray) -> Point:
        return self.choice_at(self.top_weights(w), w)

    def choice_at(self, weight: np.ndarray, w: np.ndarray) -> Point:
        """Return the ordinary risk on one choice of the negatives' weight, which lies under F."""
        top = self.pairs.on_block(self._block.reweighted(weight))
        point = top.evaluator(self.summation)(w)
        point.row_length = self.columns.row_length
        # The share is cut to a few roundoffs, among scores that are rounded themselves.
        point.noise += 2 * rounding(len(self._block)) * (abs(point.value) + abs(self.at_zero))
        point.value_error *= 3
        return point

    def top_weights(self, w: np.ndarray) -> np.ndarray:
        return top_weights(self._block, self._block.blend(w), self.max_fpr)

    def expression(self, w: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Return the conditional value at risk of the negatives' mean losses, in each stratum."""
        import cvxpy as cp

        listing = self.pairs.listing("The CVXPY statement")
        losses, link = self.listed_losses(listing, w)
        rows, negative = np.unique(listing.negative_rows, return_inverse=True)
        masses = np.bincount(negative, listing.masses)
        places = (negative, np.arange(len(negative)))
        means = sparse.csr_array((listing.masses / masses[negative], places)) @ losses
        strata = (
            np.zeros(len(rows), dtype=int)
            if self._block.strata is None
            else self._block.strata[rows]
        )
        level = cp.Variable(strata[-1] + 1, name="level")[strata]
        return masses @ (level + cp.pos(means - level) / self.max_fpr), [link]


def top_weights(block: Comparisons, scores: np.ndarray, max_fpr: float) -> np.ndarray:
    """Return the entries' weights within the top share. Negatives that tie at the cut share it."""
    rows = block.sides[1]
    weight, scores = block.weighted(np.ones(len(block))).copy(), -scores[rows]
    strata = np.zeros(len(rows), dtype=int) if block.strata is None else block.strata[rows]
    order = np.argsort(scores) if block.strata is None else np.lexsort((scores, strata))
    rows, scores = rows[order], scores[order]
    fresh = np.append(True, (scores[1:] != scores[:-1]) | (strata[1:] != strata[:-1]))
    tie = np.cumsum(fresh) - 1
    masses, of_ties = binned_sums(tie, weight[rows], tie[-1] + 1), strata[fresh]
    through = running_sum(masses, None if block.strata is None else of_ties)
    before = np.append(0.0, through[:-1] * (of_ties[1:] == of_ties[:-1]))
    allowed = max_fpr * binned_sums(of_ties, masses, block.n_strata)[of_ties]
    weight[rows] *= np.clip((allowed - before) / masses, 0.0, 1.0)[tie]
    return weight
