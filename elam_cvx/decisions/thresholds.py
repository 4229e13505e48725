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
FAR = 1024.0
_SAME = 1e-9  # the relative difference that rounding may leave between two sums of the same rows


class Runs(NamedTuple):
    """Runs of adjacent scores whose rates of positives increase: the ROC curve's convex hull."""

    first: np.ndarray
    last: np.ndarray
    rates: np.ndarray
    below: float  # a threshold that calls every score positive
    above: float  # one that calls every score negative

    @classmethod
    def of(cls, tally: Tally) -> Runs:
        starts, rates = convex_runs(tally.positives, tally.negatives)
        first, last = tally.values[starts], tally.values[np.append(starts[1:] - 1, -1)]
        return cls(first, last, rates, *far_ends(tally))


def convex_runs(positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each run starts, and its rate, from the classes' weights at rising scores."""
    from scipy.optimize import isotonic_regression

    # The rate can rise only where a positive follows a negative.
    rises = (negatives[:-1] > 0) & (positives[1:] > 0)
    starts = np.flatnonzero(np.append(True, rises))
    ones = np.add.reduceat(positives, starts)
    total = ones + np.add.reduceat(negatives, starts)
    kept = isotonic_regression(ones / total, weights=total).blocks[:-1]
    # Summed afresh, so that a rate such as one half is exact.
    rates = np.add.reduceat(ones, kept) / np.add.reduceat(total, kept)
    return starts[kept], np.maximum.accumulate(rates)


def far_ends(tally: Tally) -> tuple[float, float]:
    """Return a threshold that calls every score positive, and one that calls all negative."""
    values, distance = tally.values, FAR * tally.spread()
    return float(np.nextafter(values[0] - distance, -np.inf)), float(values[-1] + distance)


@dataclass(frozen=True, eq=False)
class CostCuts:
    """The best threshold for every cost.

    ``cuts[k]`` serves the costs from ``rates[k - 1]`` up to ``rates[k]``.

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

    def are_of(self, tally: Tally) -> bool:
        """Return whether these cuts were fitted on the rows of ``tally``.

        The far ends recognise the scores, and the rates between the cuts recognise the labels.
        """
        run = np.searchsorted(self.cuts[1:-1], tally.values)
        ones, zeros = (
            np.bincount(run, side, len(self.rates)) for side in (tally.positives, tally.negatives)
        )
        same_ends = np.allclose(far_ends(tally), self.cuts[[0, -1]], _SAME, 0)
        same_rates = np.allclose(ones, self.rates * (ones + zeros), _SAME, 0)
        return bool(same_ends and same_rates and (ones + zeros).all())


def between(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """Return the midpoint t, with ``low <= t < high`` even for neighbouring floats."""
    middle = np.asarray(np.divide(low, 2) + np.divide(high, 2))
    np.copyto(middle, low, where=~(np.less(middle, high) & np.greater(middle, low)))
    return middle


def best_threshold(
    y: ArrayLike, score: ArrayLike, cost: float = 0.5, sample_weight: ArrayLike | None = None
) -> float:
    """Return the t for which the rule ``score > t`` has the least cost-weighted error.

    The error is ``(1 - cost) * P(missed positive) + cost * P(false positive)`` on these rows. Every
    cut between distinct scores is considered, and so are "all positive" and "all negative".

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score : array-like of shape (n_samples,)
        Finite numbers of any size, where greater means more likely to be positive.
    cost : float in (0, 1), default=0.5
        The ratio ``cost_FP / (cost_FP + cost_FN)``.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row.

    Returns
    -------
    float
        A threshold midway between two scores, or finite but far beyond them all. Of equally good
        thresholds it is the highest.

    Examples
    --------
    >>> from elam_cvx.decisions import best_threshold
    >>> y, score = [0, 1, 0, 1], [1, 2, 3, 4]
    >>> float(best_threshold(y, score, cost=0.1)), float(best_threshold(y, score, cost=0.9))
    (1.5, 3.5)
    """
    return CostCuts.of(Runs.of(Tally.checked(y, score, sample_weight))).at(cost)
