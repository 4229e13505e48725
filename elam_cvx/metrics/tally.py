"""The weight of each class at each distinct score: one sort that serves AUC, cuts and curves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.metrics.inputs import as_numbers, as_weights, split_classes


class Tally(NamedTuple):
    """Increasing ``values``, and the weight of each class there. No value is weightless."""

    values: np.ndarray
    positive: np.ndarray
    negative: np.ndarray

    @classmethod
    def of(cls, positive: np.ndarray, score: np.ndarray, weight: np.ndarray | None) -> Tally:
        """From checked columns: a mask of the positives, float64 scores, weights or None."""
        if weight is not None and not weight.all():
            kept = weight > 0
            positive, score, weight = positive[kept], score[kept], weight[kept]
        order = np.argsort(score)
        values = score[order]
        ones = positive[order].astype(np.float64)
        zeros = 1.0 - ones
        if weight is not None:
            weight = weight[order]
            ones *= weight
            zeros *= weight
        fresh = np.concatenate([[True], values[1:] != values[:-1]])
        if fresh.all():
            return cls(values, ones, zeros)
        starts = np.flatnonzero(fresh)
        return cls(values[starts], np.add.reduceat(ones, starts), np.add.reduceat(zeros, starts))

    @classmethod
    def checked(cls, y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None) -> Tally:
        """From a user's columns."""
        _, positive = split_classes(y)
        values = as_numbers(score, "score", len(positive))
        return cls.of(positive, values, as_weights(sample_weight, positive))

    def auc(self) -> float:
        below = np.cumsum(self.negative)
        beaten = (below - self.negative / 2) / below[-1]
        return float((self.positive * beaten).sum() / self.positive.sum())

    def border(self) -> tuple[float, float]:
        """The highest negative's score and the lowest positive's."""
        last = len(self.values) - 1 - (self.negative[::-1] > 0).argmax()
        return float(self.values[last]), float(self.values[(self.positive > 0).argmax()])

    def spread(self) -> float:
        """A positive measure of the values' scatter that ignores outliers."""
        quarter = len(self.values) // 4
        width = float(self.values[-1 - quarter] - self.values[quarter])
        return width or max(abs(float(self.values[0])), 1.0)


def auc(y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The weighted share of (positive, negative) pairs that ``score`` puts in order.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels; the greater is the positive class.
    score : array-like of shape (n_samples,)
        Finite numbers. A tie counts one half.
    sample_weight : array-like of shape (n_samples,), optional
        A pair's weight is the product of its two rows' weights.
    """
    return Tally.checked(y, score, sample_weight).auc()
