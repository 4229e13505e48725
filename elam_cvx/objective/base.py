"""All that solvers and the certificate know of what they minimise."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from elam_cvx.data.block import Columns

if TYPE_CHECKING:
    import cvxpy as cp


class Objective(Protocol):
    """F, a function of the weights: one pair risk, or a sum or a maximum of objectives.

    Attributes
    ----------
    name : str
        Of the loss, for messages.
    smooth : bool
        False if F has kinks, and its gradients are subgradients.
    may_be_smooth : bool
        True also where that is not known, so that Newton's method is worth a try.
    curved : bool
        True if F is smooth between its kinks, and its Hessians there can steer a solver.
    minimum : float
        A value that F never goes below.
    at_zero : float
    scale : float
        The difference of scores over which the loss bends.
    n_pairs, n_rows : int
    columns : Columns
    fixed : bool
        False if F rests on rows or code that its user can still change.
    """

    name: str
    convex: bool
    smooth: bool
    may_be_smooth: bool
    curved: bool
    minimum: float
    at_zero: float
    scale: float
    n_pairs: int
    n_rows: int
    columns: Columns
    fixed: bool

    def at(self, w: np.ndarray) -> Point:
        """Return F at ``w``, which is not copied."""

    def subsampled(self) -> Objective | None:
        """Return a much cheaper objective with about the same optimum, if there is one."""

    def within(self, allowance: float) -> Objective | None:
        """Return F by quicker sums whose values may be about ``allowance`` off, if there are any.

        ``value_error`` covers that. A gradient may be slightly off too, but its plane is under F.
        """

    def logistic(self) -> Objective:
        """Return a smooth, convex objective on the same rows, to steer by."""

    def smoothed(self, width: float) -> Objective | None:
        """Return a smooth objective under the hinge risk F, or None for any other risk.

        It is convex in ``width``, and equals F at a width of 0.
        """

    def terms(self) -> list[tuple[float, Objective]]:
        """Return F as a sum of factors times objectives, none of which is a sum itself."""

    def expression(self, w: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Return F in CVXPY, one atom a pair, and the constraints on the variables that it adds."""

    def audit(self, witnesses: Sequence[np.ndarray], radius: np.ndarray) -> None:
        """Raise if a user's loss is not what a bound took it for.

        The bound rests on tangents at ``witnesses``, and on ``minimum`` for ``|w| <= radius``.
        The last witness is the solution.
        """


class Point(ABC):
    """A point is F evaluated at ``w``.

    A subclass's constructor makes the first pass and sets ``value``.

    Attributes
    ----------
    value : float
    noise : float
        Error of ``value``, apart from what rounding the blended scores adds.
    row_length : float
        As in `Columns`.
    """

    w: np.ndarray
    value: float
    noise: float
    row_length = math.inf

    @abstractmethod
    def differentiate(self) -> np.ndarray:
        """Return the gradient and a bound on its error, of shape (2, n_models)."""

    @abstractmethod
    def hessian(self, columns: np.ndarray | None = None, exact: bool = False) -> np.ndarray:
        """Return the Hessian among ``columns``.

        Unless ``exact``, it is only good enough to steer a solver.
        """

    def branches(self) -> Sequence[Point]:
        """Return the functions that F is the greatest of, at ``w``.

        Each one's tangent lies under F.
        """
        return (self,)

    def differences(self) -> Iterator[np.ndarray]:
        """Yield the differences at which the loss's formulas were called.

        Tables and closed forms call none.
        """
        return iter(())

    @cached_property
    def _derivatives(self) -> np.ndarray:
        return self.differentiate()

    @property
    def gradient(self) -> np.ndarray:
        return self._derivatives[0]

    @property
    def gradient_error(self) -> np.ndarray:
        return self._derivatives[1]

    @cached_property
    def value_error(self) -> float:
        """Return a bound on the error of ``value``.

        A blended score is off by at most ``k`` roundoffs of ``|x| @ |w|``, for ``k`` weights in
        use; and ``gradient_error`` holds at least 8 roundoffs of ``|slopes| @ |x|``.
        """
        factor = 1 + min(int(np.count_nonzero(self.w)), self.row_length) / 8
        return float(self.noise + factor * (self.gradient_error @ np.abs(self.w)))


Evaluate = Callable[[np.ndarray], Point]
