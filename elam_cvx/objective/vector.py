"""A vector of pair risks: one for each positive, each negative or each stratum.

A row's risk is its mean loss against the other class of its stratum, and a stratum's risk is the
weighted mean of its positives'. A mixture of the entries is an ordinary pair risk with weights.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.objective.base import Objective
from elam_cvx.objective.combined import Sum
from elam_cvx.objective.partial import PartialRisk
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.sums.common import PairedRows, PairSum
from elam_cvx.objective.sums.listed import ListedSum, list_pairs
from elam_cvx.summation import rounding

if TYPE_CHECKING:
    import cvxpy as cp

BY = ("positive", "negative", "stratum")


class RiskVector:
    """The entries of ``risk``, in the order of their rows or of their strata's ``labels``.

    ``labels`` has a sortable label for each of the user's rows, and is used only by stratum.
    """

    def __init__(self, risk: PairRisk, by: str, labels: np.ndarray | None = None) -> None:
        self.risk, self.by = risk, by
        self.minimum, self.columns, self.n_pairs = risk.minimum, risk.columns, risk.n_pairs
        self.block = block = risk.pairs.gather("A vector of risks")
        # For the negatives' risks, the classes change sides and the scores change sign.
        self.sign = -1.0 if by == "negative" else 1.0
        self.side: np.ndarray = block.side if self.sign > 0 else 1 - block.side
        self.own = np.flatnonzero(self.side == 0)
        self.strata = np.zeros(len(block), int) if block.strata is None else block.strata
        self.weight = block.weighted(np.ones(len(block)))
        keep = risk.pairs.as_given("A vector of risks").keep
        rows = (np.arange(len(block)) if keep is None else keep)[self.own]
        keys, weight = rows, np.ones(len(rows))
        if labels is not None and by == "stratum":
            keys, weight = labels[rows], self.weight[self.own]
        if risk.pairs.ordered:  # a row is in several of the block's strata, with unequal masses
            partners = np.bincount(self.strata, self.weight * self.side)[self.strata[self.own]]
            weight = np.maximum(self.weight[self.own] * partners, np.finfo(float).tiny)
        self.entry = np.unique(keys, return_inverse=True)[1]
        shares = weight / np.bincount(self.entry, weight)[self.entry]
        self.means = sparse.csr_array((shares, (self.entry, np.arange(len(rows)))))
        self.size: int = self.means.shape[0]

    def at(self, w: np.ndarray) -> VectorPoint:
        return VectorPoint(self, w)

    def mixed(self, multipliers: np.ndarray) -> Objective:
        """Return the sum of the entries, each times its multiplier, which must be above 0."""
        weight, total = self.weight.copy(), multipliers.sum()
        others = np.bincount(self.strata, weight * self.side)[self.strata[self.own]]
        weight[self.own] = self.means.T @ (multipliers / total) / others
        pairs = self.risk.pairs.on_block(self.block.reweighted(weight))
        return Sum([self.risk.on(pairs)], np.array([total]))

    def expression(self, w: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Return the vector in CVXPY, one atom a pair, and the constraint on the rows' scores."""
        import cvxpy as cp

        listing = self.risk.pairs.listing("The CVXPY statement")
        losses, link = self.risk.listed_losses(listing, w)
        ends = listing.negative_rows if self.by == "negative" else listing.positive_rows
        row = self.own.searchsorted(ends)
        shares = listing.masses / np.bincount(row, listing.masses)[row]
        by_row = sparse.csr_array((shares, (row, np.arange(len(row)))))
        if not isinstance(self.risk, PartialRisk):
            return (self.means @ by_row) @ losses, [link]
        level = cp.Variable(len(self.own), name="level")
        excess = by_row @ cp.pos(losses - level[row])
        return self.means @ (level + excess / self.risk.max_fpr), [link]


class VectorPoint:
    """The entries at ``w``: their ``values``, and ``errors`` that bound how far off those are."""

    def __init__(self, vector: RiskVector, w: np.ndarray) -> None:
        self.w, self._vector, risk = w, vector, vector.risk
        weight = risk.top_weights(w) if isinstance(risk, PartialRisk) else vector.weight.copy()
        weight[vector.own] = 1.0  # a row's own weight plays no part in its risk
        self._kept, self._scores = np.flatnonzero(weight), vector.sign * vector.block.blend(w)
        self._entries = Comparisons(
            side=vector.side[self._kept],
            weight=weight[self._kept],
            strata=None if vector.block.strata is None else vector.strata[self._kept],
        )
        self._partners = np.bincount(vector.strata, weight * vector.side)[vector.strata[vector.own]]
        self._sum, mass = self._summed(self._entries)
        values, errors = self._sum.positive_losses()[:, self._entries.sides[0]] * (
            mass / self._partners
        )
        # The scores are rounded too, and a convex loss is steepest at one end of a row's pairs.
        partners = np.flatnonzero(vector.side)
        starts = np.flatnonzero(np.diff(vector.strata[partners], prepend=-1))
        extremes = [f.reduceat(self._scores[partners], starts) for f in (np.minimum, np.maximum)]
        ends = self._scores[vector.own, None] - np.transpose(extremes)[vector.strata[vector.own]]
        with np.errstate(over="ignore", invalid="ignore"):
            steepest = np.abs(risk.loss.derivative(ends.ravel())).reshape(-1, 2).max(axis=1)
            errors += 2 * rounding(len(w)) * (risk.columns.size @ np.abs(w)) * steepest
            errors += 3 * rounding(len(weight)) * (np.abs(values) + abs(risk.at_zero))
        self.values, self.errors = vector.means @ values, vector.means @ errors

    def _summed(self, entries: Comparisons) -> tuple[PairSum, float]:
        """Return the mean loss among these entries, and the mass of their pairs."""
        summation, scores = self._vector.risk.summation, self._scores[self._kept]
        mass = float(entries.group_sums(entries.weight).prod(axis=1).sum())
        summer = summation.on(PairedRows(_OneRun(entries), mass, len(entries)))
        if entries.strata is not None and not summation.fast:
            summer = partial(ListedSum, list_pairs(entries), summation.loss)
        return summer(lambda _, factor: scores * factor), mass

    def _slopes(self, factors: Any = 1.0) -> np.ndarray:
        """Return each entry's slope of the total loss, with the weights times these factors."""
        entries = replace(self._entries, weight=self._entries.weighted(factors))
        total, mass = self._summed(entries)
        return mass * total.slopes(lambda _, slopes: slopes.values)

    @cached_property
    def jacobian(self) -> np.ndarray:
        """Return the Jacobian, of shape (size, n_models).

        It steers a solver, and no bound rests on it.
        """
        vector, entries = self._vector, self._entries
        stored = vector.block.scores()
        columns = (vector.sign * stored.matvec(unit)[self._kept] for unit in np.eye(len(self.w)))
        own = entries.sides[0]
        if vector.by == "stratum":  # both sides' slopes belong to one entry, so one sum gives all
            factors = np.ones(len(entries))
            factors[own] = vector.means.sum(axis=0) / self._partners
            entry_of = np.zeros(entries.n_strata, int)
            entry_of[vector.strata[vector.own]] = vector.entry
            slopes, entry = self._slopes(factors), entry_of[vector.strata[self._kept]]
            return np.column_stack([np.bincount(entry, slopes * x) for x in columns])
        slopes = self._slopes()[own]

        def derivative(x: np.ndarray) -> np.ndarray:
            """Return each row's derivative along the column ``x``.

            A row's partners enter by their x, shifted so that it can serve as a weight.
            """
            span = np.ptp(x) or 1.0
            shifted = 1 + (x - x.min()) / span
            partners = self._slopes(np.where(entries.side, shifted, 1.0))[own]
            return span * (slopes * shifted[own] - partners) / self._partners

        return vector.means @ np.column_stack([derivative(x) for x in columns])


@dataclass(frozen=True, eq=False)
class _OneRun:
    entries: Comparisons

    def fold(self, function: Any, merge: Any, *args: Any) -> Any:
        return function(self.entries, *args)

    def gather(self, purpose: str) -> Comparisons:
        return self.entries
