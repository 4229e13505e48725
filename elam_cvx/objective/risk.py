"""A pair risk: one loss, averaged over one set of pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from elam_cvx.losses import FunctionLoss, Hinge, Logistic, Loss, SmoothedHinge, Squared
from elam_cvx.losses.checks import check_derivative, check_range, is_built_in
from elam_cvx.objective.base import Objective, Point
from elam_cvx.objective.pairs import Pairs
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.objective.sums.listed import Listing

if TYPE_CHECKING:
    import cvxpy as cp


class PairRisk:
    """This `Objective` is the mean of one loss over one set of pairs.

    ``summation`` may be shared, to spare tabulating the loss again.
    """

    def __init__(self, pairs: Pairs, loss: Loss, summation: Summation | None = None) -> None:
        self.pairs, self.loss, self.summation = pairs, loss, summation or Summation.of(loss)
        self.name, self.convex, self.smooth = loss.name, loss.convex, loss.smooth
        self.may_be_smooth = loss.smooth or isinstance(loss, FunctionLoss)
        self.curved = loss.smooth
        self.minimum, self.at_zero = self.summation.minimum, float(loss.value(np.zeros(1))[0])
        self.n_pairs, self.columns, self.scale = pairs.n_pairs, pairs.columns, loss.scale or 1.0
        self.n_rows = pairs.n_rows
        self.fixed = pairs.owned and is_built_in(loss)
        self._evaluate = pairs.evaluator(self.summation)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.pairs, self.loss, self.summation)

    def at(self, w: np.ndarray) -> Point:
        point = self._evaluate(w)
        point.row_length = self.columns.row_length
        return point

    def on(self, pairs: Pairs) -> PairRisk:
        return PairRisk(pairs, self.loss, self.summation)

    def subsampled(self) -> Objective | None:
        return self._subsampled

    @cached_property
    def _subsampled(self) -> PairRisk | None:
        if type(self.loss) is Squared and self.columns.sparse:
            return None  # one exact Newton step ends it, where a sparse sample's Hessian needs five
        pairs = self.pairs.subsampled
        return None if pairs is None else self.on(pairs)

    def within(self, allowance: float) -> Objective | None:
        summation = self.summation.within(allowance, self.n_rows)
        return None if summation is None else PairRisk(self.pairs, self.loss, summation)

    def logistic(self) -> Objective:
        return PairRisk(self.pairs, Logistic())

    def smoothed(self, width: float) -> Objective | None:
        if type(self.loss) is not Hinge:
            return None
        loss = SmoothedHinge(self.loss.margin, width * self.loss.margin)
        risk = PairRisk(self.pairs, loss, replace(self.summation, loss=loss))
        risk.scale = width * self.loss.margin
        return risk

    def terms(self) -> list[tuple[float, Objective]]:
        return [(1.0, self)]

    def expression(self, w: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        listing = self.pairs.listing("The CVXPY statement")
        losses, link = self.listed_losses(listing, w)
        return listing.masses @ losses, [link]

    def listed_losses(
        self, listing: Listing, w: cp.Expression
    ) -> tuple[cp.Expression, cp.Constraint]:
        """Return each pair's loss, and the constraint that ties the rows' scores to ``w``."""
        import cvxpy as cp

        n_pairs, n_rows = len(listing.masses), len(listing.block)
        # With a variable for each row's score, a pair touches two entries, not one for each model.
        s = cp.Variable(n_rows, name="s")
        ends = np.column_stack([listing.positive_rows, listing.negative_rows]).ravel()
        starts = np.arange(0, 2 * n_pairs + 1, 2)
        signs = sparse.csr_array((np.tile([1.0, -1.0], n_pairs), ends, starts), (n_pairs, n_rows))
        link = s == listing.block.scores().matvec(w)
        return self.loss.expression(signs @ s), link

    def audit(self, witnesses: Sequence[np.ndarray], radius: np.ndarray) -> None:
        if not self.convex or is_built_in(self.loss):
            return
        for w in witnesses:
            for d in self.at(w).differences():
                check_derivative(self.loss, d)
        used = self.columns.size @ np.abs(witnesses[-1])
        check_range(self.loss, 2 * float(used), 2 * float(self.columns.size @ radius))
