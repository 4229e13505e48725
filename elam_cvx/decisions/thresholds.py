"""The threshold with the least cost-weighted error, for every cost at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.ranking import Tally
from elam_cvx.validation.settings import as_fraction

# "All positive" and "all negative" lie this many spreads beyond the scores. An infinite
# threshold would destroy the ranking in ``score - threshold``.
_FAR = 1024.0


class Runs(NamedTuple):
    """Runs of adjacent scores whose rates of positives increase: the ROC curve's convex hull."""

    first: np.ndarray
    last: np.ndarray
    rates: np.ndarray
    below: float  # a threshold that calls every score positive
    above: float  # one that calls every score negative

    @classmethod
    def of(cls, tally: Tally) -> Runs:
        from scipy.optimize import isotonic_regression

        # The rate can rise only where a positive follows a negative.
        rises = (tally.negatives[:-1] > 0) & (tally.positives[1:] > 0)
        starts = np.flatnonzero(np.append(True, rises))
        ones = np.add.reduceat(tally.positives, starts)
        total = ones + np.add.reduceat(tally.negatives, starts)
        kept = isotonic_regression(ones / total, weights=total).blocks[:-1]
        # Summed afresh, so that a rate such as one half is exact.
        rates, starts = np.add.reduceat(ones, kept) / np.add.reduceat(total, kept), starts[kept]
        first, last = tally.values[starts], tally.values[np.append(starts[1:] - 1, -1)]
        return cls(first, last, np.maximum.accumulate(rates), *far_ends(tally))


def far_ends(tally: Tally) -> tuple[float, float]:
    """Thresholds that call every score positive, and every score negative."""
    values, reach = tally.values, _FAR * tally.spread()
    return float(np.nextafter(values[0] - reach, -np.inf)), float(values[-1] + reach)


@dataclass(frozen=True, eq=False)
class CostCuts:
    """``cuts[k]`` is the best threshold for costs from ``rates[k - 1]`` up to ``rates[k]``.

    Calling a run positive lowers the error exactly when its rate of positives exceeds the cost,
    and no cut inside a run does better than both of its ends.
    """

    rates: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(cls, runs: Runs) -> CostCuts:
        inner = between(runs.last[:-1], runs.first[1:])
        return cls(runs.rates, np.concatenate([[runs.below], inner, [runs.above]]))

    def at(self, cost: float) -> float:
        # Stays a NumPy float64: a Python float is rounded when compared with float32 scores.
        return self.cuts[int(np.searchsorted(self.rates, as_fraction(cost, "cost"), "right"))]


def between(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """The midpoint t, with ``low <= t < high`` even for neighbouring floats."""
    middle = np.asarray(np.divide(low, 2) + np.divide(high, 2))
    np.copyto(middle, low, where=~(np.less(middle, high) & np.greater(middle, low)))
    return middle


def best_threshold(
    y: ArrayLike, score: ArrayLike, cost: float = 0.5, sample_weight: ArrayLike | None = None
) -> float:
    """The t for which the rule ``score > t`` has the least cost-weighted error on these rows.

    The error is ``(1 - cost) * P(missed positive) + cost * P(false positive)``. Every cut between
    distinct scores is considered, and so are "all positive" and "all negative".

    Parameters
    ----------
    y, score : array-like of shape (n_samples,)
    cost : float in (0, 1), default=0.5
        ``cost_FP / (cost_FP + cost_FN)``.
    sample_weight : array-like of shape (n_samples,), optional

    Returns
    -------
    float
        Midway between two scores, or finite but far beyond them all. The highest of equals.
    """
    return CostCuts.of(Runs.of(Tally.checked(y, score, sample_weight))).at(cost)
