"""Choose the way to sum a loss."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from elam_cvx.errors import BlendWarning
from elam_cvx.losses import Exponential, Loss, Squared
from elam_cvx.losses.floor import least_loss
from elam_cvx.losses.piecewise import pieces_of
from elam_cvx.objective.sums.binned import LEAST_ROWS, binned_sum
from elam_cvx.objective.sums.cells import CellSum
from elam_cvx.objective.sums.chebyshev import Kernel, tabulate
from elam_cvx.objective.sums.common import (
    PairedRows,
    Summer,
)
from elam_cvx.objective.sums.factored import ExponentialSum, SquaredSum
from elam_cvx.objective.sums.listed import TiledSum
from elam_cvx.objective.sums.piecewise import PiecewiseSum


def _has_own_sum(loss: Loss) -> bool:
    """Tell whether the loss has a sum of its own.

    The test is by exact type, since a subclass may have changed the formula.
    """
    return type(loss) in (Exponential, Squared) or pieces_of(loss) is not None


@dataclass(frozen=True, eq=False)
class Summation:
    """A loss, with its tables if it has any. A value may be off by about ``allowance``."""

    loss: Loss
    kernel: Kernel | None
    allowance: float = 0.0

    @classmethod
    def of(cls, loss: Loss) -> Summation:
        kernel = None if _has_own_sum(loss) else tabulate(loss)
        if (
            kernel is None
            and not _has_own_sum(loss)
            and loss.scale is not None
            and loss.reach is not None
        ):
            warnings.warn(
                f"loss {loss.name} is not as smooth, or its tails not as straight, as its scale "
                "and reach declare. It is summed exactly, in time that grows with the pairs.",
                BlendWarning,
                stacklevel=5,
            )
        return cls(loss, kernel)

    @cached_property
    def minimum(self) -> float:
        """Return a value that the loss never goes below, which every risk of this sum shares."""
        return least_loss(self.loss)

    @property
    def fast(self) -> bool:
        """Tell whether the time grows with the rows, and not with the pairs."""
        return self.kernel is not None or _has_own_sum(self.loss)

    @property
    def factors(self) -> bool:
        """Tell whether the sum over pairs factors into sums over each side, which is quickest."""
        return type(self.loss) in (Exponential, Squared)

    def within(self, allowance: float, n_rows: int) -> Summation | None:
        """Return this summation with that allowance, if that may save time on so many rows."""
        pays = n_rows >= LEAST_ROWS and self.loss.convex and pieces_of(self.loss) is not None
        return replace(self, allowance=allowance) if pays else None

    def on(self, paired: PairedRows) -> Summer:
        loss = self.loss
        if self.kernel is not None:
            return partial(CellSum, paired, self.kernel)
        if type(loss) is Exponential:
            return partial(ExponentialSum, paired)
        if type(loss) is Squared:
            return partial(SquaredSum, paired, loss.margin)
        if (pieces := pieces_of(loss)) is not None:
            block = paired.rows.gather(f"The {loss.name} loss, which sorts the blended scores,")
            whole = replace(paired, longest=len(block))
            exact = partial(PiecewiseSum, whole, block, pieces)
            bends = np.diff(pieces.squares).any() and loss.smooth and loss.convex
            if self.allowance and bends and block.strata is None and len(block) >= LEAST_ROWS:
                return partial(binned_sum, paired, pieces, self.allowance, exact)
            return exact
        block = paired.rows.gather(f"The loss {loss.name}, which is summed pair by pair,")
        return partial(TiledSum, block, paired.share, loss)
