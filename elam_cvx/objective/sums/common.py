"""What every sum over pairs is given, and what it gives. Nothing here knows a matrix.

A sum sees its entries in runs, which may be on other threads or machines. It asks a `Scorer` for
each run's scores. It hands each run's slopes or curvatures to a function, and returns the total of
what that function returned. `objective.linear` supplies the functions that apply X and X'.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.summation import ROUNDOFF, rounding

T = TypeVar("T")


class Slopes(NamedTuple):
    """The derivative of the mean loss in each entry's score.

    ``errors()`` bounds each slope's error beyond ordinary rounding. ``total_error`` bounds their
    sum, where that is known without the call.
    """

    values: np.ndarray
    errors: Callable[[], np.ndarray]
    total_error: float | None = None


class Curvatures(NamedTuple):
    """The Hessian in the scores of a run: a diagonal, less K + K'.

    K holds each pair's curvature, at its positive's row and its negative's column. A sum that
    needs only some weighted sums of the entries to form K gives ``moments()``, the matrix of those
    weights. Any other gives ``partners``, which multiplies by K's part that has the rows
    ``positives`` and the columns ``negatives``.
    """

    diagonal: np.ndarray
    moments: Callable[[], Any] | None = None
    partners: Callable[[np.ndarray], np.ndarray] | None = None
    positives: Any = slice(None)
    negatives: Any = slice(None)


# A run's scores times a factor, as a fresh array. One scorer always gives the same scores.
Scorer = Callable[[Any, float], np.ndarray]
TakeSlopes = Callable[[Any, Slopes], Any]
# It returns what the diagonal gives, and what ``moments()`` or ``partners`` gives; or nothing.
TakeCurvatures = Callable[[Any, Curvatures], tuple[np.ndarray, ...]]


class Combiner(ABC):
    """A `Scorer` of a linear model, which can also add up the rows behind the scores.

    A weighted sum of rows acts as one more row. So a sum over pairs may reduce the rows to a few
    such sums in its first pass, and later hand over their slopes in place of the rows' own.
    """

    @property
    @abstractmethod
    def score_bound(self) -> float:
        """Return a bound on every score's size, or infinity if the rows should not be combined."""

    @abstractmethod
    def __call__(self, run: Any, factor: float) -> np.ndarray: ...

    @abstractmethod
    def combine(self, run: Any, weights: Any) -> np.ndarray:
        """Return a sum of the run's rows for each row of the matrix ``weights``."""

    @abstractmethod
    def as_run(self, sums: np.ndarray) -> Any:
        """Return a run whose rows are these sums."""


class PairSum(ABC):
    """The mean loss over pairs, at some scores. The constructor makes the first pass.

    Attributes
    ----------
    value : float
    noise : float
        The error of ``value``, apart from that of the scores.
    """

    value: float
    noise: float

    @abstractmethod
    def slopes(self, take: TakeSlopes) -> Any:
        """Return the sum over the runs of ``take(run, slopes)``."""

    @abstractmethod
    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        """Hand each run's curvatures to ``take``, and return the Hessian in its variables.

        The result is None if ``take`` returns nothing. Unless ``exact``, the curvatures are only
        good enough to steer a solver.
        """

    def positive_losses(self) -> np.ndarray:
        """Return each positive's part of the value and a bound on its error: shape (2, n_entries).

        The entries must be one run. What stands at a negative has no meaning.
        """
        raise TypeError(f"{type(self).__name__} does not keep its entries apart.")

    def differences(self) -> Iterator[np.ndarray]:
        """Yield where the loss's formulas were called. Tables and closed forms call none."""
        return iter(())


Summer = Callable[[Scorer], PairSum]


class Runs(Protocol):
    """Entries in runs, wherever they are."""

    def fold(self, function: Callable[..., T], merge: Callable[[T, T], T], *args: Any) -> T:
        """Merge ``function(run, *args)`` over all runs, in a fixed order."""

    def gather(self, purpose: str) -> Comparisons:
        """Return all the entries as one run."""


@dataclass(frozen=True, eq=False)
class PairedRows:
    """Entries, with the constants that a sum over their pairs needs.

    Attributes
    ----------
    mass : float
        The total weight of all the problem's pairs, which turns a sum into a mean.
    longest : int
        The most entries in one run.
    share : float
        The share of that mass which the pairs among these entries have.
    rereads : bool
        Whether a pass is so costly that a sum should make only one, if it can.
    """

    rows: Runs
    mass: float
    longest: int
    share: float = 1.0
    rereads: bool = False

    @property
    def rounding(self) -> float:
        """Return a value's relative error, from both classes' sums and the arithmetic on them."""
        return 2 * rounding(self.longest) + 32 * ROUNDOFF


def pair_gram(diagonal: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return ``sum c (p - n)(p - n)'`` from ``sum c (pp' + nn')`` and ``sum c pn'``."""
    half = diagonal / 2 - cross
    return half + half.T


def whole_hessian(found: tuple[np.ndarray, ...]) -> np.ndarray | None:
    """Return the Hessian from what a `TakeCurvatures` gave for a run with ``partners``."""
    return pair_gram(*found) if found else None


def add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=True))
