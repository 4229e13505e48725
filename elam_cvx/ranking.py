"""Scores in order: the product that keeps ties, and the one sort behind every AUC and cut."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.summation import binned_sums, running_sum
from elam_cvx.threads import map_in_threads
from elam_cvx.validation.columns import as_numbers, chunks
from elam_cvx.validation.rows import Rows

_RUNS = 16  # for a thread at a time
_SORTED_APART = 20_000  # rows
_PIVOT_ROWS = 2_000


def blended(columns: Sequence[np.ndarray] | np.ndarray, w: np.ndarray, n_rows: int) -> np.ndarray:
    """Return ``sum(w[j] * columns[j])`` in float64.

    A BLAS product can round equal rows differently, depending on where they stand, and so split
    ties; this gives a row the same score in any batch.
    """
    total, used = np.zeros(n_rows), np.flatnonzero(w)

    def add_up(runs: list[slice]) -> None:
        for rows in runs:
            part = total[rows]
            if isinstance(columns, np.ndarray) and len(part) > 1:
                # The same additions in the same order, in two calls.
                terms = columns[:, rows] if len(used) == len(w) else columns[used, rows]
                np.multiply(terms, w[used, None], order="C").sum(axis=0, out=part)
                continue
            for j in used.tolist():
                part += np.multiply(columns[j][rows], w[j], dtype=np.float64)

    runs = list(chunks(n_rows, len(w)))
    map_in_threads(add_up, (runs[k : k + _RUNS] for k in range(0, len(runs), _RUNS)))
    return total


def blend_rows(matrix: Any, w: np.ndarray) -> np.ndarray:
    """Return ``matrix @ w`` so that equal rows tie, as `blended` does.

    SciPy's CSR product, too, adds each row's terms in their order.
    """
    return blended(matrix.T, w, len(matrix)) if isinstance(matrix, np.ndarray) else matrix @ w


class Tally(NamedTuple):
    """The distinct ``values``, rising within each stratum, and the weight of each class there.

    ``counts`` has the number of rows at each value. It is None if every row weighs 1.
    """

    values: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    strata: np.ndarray | None = None
    counts: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        is_positive: np.ndarray,
        score: np.ndarray,
        weight: np.ndarray | None = None,
        strata: np.ndarray | None = None,
    ) -> Tally:
        """Tally checked columns, of which ``strata`` are codes. Rows of weight 0 are left out."""
        if weight is None and strata is None and len(score) > _SORTED_APART:
            values, ones = _sorted_apart(is_positive, score)
        else:
            order = np.argsort(score) if strata is None else np.lexsort((score, strata))
            if weight is not None and not weight.all():
                order = order[weight[order] > 0]
            values, ones = score[order], is_positive[order].astype(np.float64)
        zeros = 1.0 - ones
        if weight is not None:
            weight = weight[order]
            if not 1e-100 < weight.max() < 1e100:  # a product of two sums must stay in range
                weight /= weight.max()
            ones *= weight
            zeros *= weight
        fresh = np.concatenate([[True], values[1:] != values[:-1]])
        if strata is not None:
            strata = strata[order]
            fresh[1:] |= strata[1:] != strata[:-1]
        if fresh.all():
            counts = None if weight is None else np.broadcast_to(1, len(values))
            return cls(values, ones, zeros, strata, counts)
        starts = np.flatnonzero(fresh)
        sums = (np.add.reduceat(side, starts) for side in (ones, zeros))
        counts = None if weight is None else np.diff(starts, append=len(values))
        strata = None if strata is None else strata[starts]
        return cls(values[starts], next(sums), next(sums), strata, counts)

    @classmethod
    def placed(
        cls,
        is_positive: np.ndarray,
        ranks: np.ndarray,
        weight: np.ndarray | None,
        strata: np.ndarray | None,
    ) -> tuple[Tally, np.ndarray]:
        """Return the tally of whole ``ranks``, always with strata, and each row's place in it."""
        n_ranks, place = int(ranks.max()) + 1, ranks
        codes = np.zeros(n_ranks, int)
        if strata is not None:
            keys, place = np.unique(strata.astype(np.intp) * n_ranks + ranks, return_inverse=True)
            codes = keys // n_ranks
        sides = (is_positive, ~is_positive)
        ones, zeros = (np.bincount(place, s if weight is None else weight * s) for s in sides)
        return cls(np.arange(len(ones)), ones, zeros, codes), place

    @classmethod
    def checked(cls, y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None) -> Tally:
        """Check a user's columns, and tally them."""
        rows = Rows.of(None, y, sample_weight)
        return cls.of(rows.is_positive, as_numbers(score, "score", len(rows)), rows.weight)

    def below(self, masses: np.ndarray) -> np.ndarray:
        """Return how much of ``masses`` lies below each value; a tie counts one half."""
        total = running_sum(masses, self.strata)
        total -= masses / 2
        return total

    def wins(self) -> float:
        """Return the weight of the pairs that are in order. Without weights it is exact."""
        beaten = self.below(self.negatives)
        return float(np.multiply(beaten, self.positives, out=beaten).sum())

    def auc(self) -> float:
        sides = (self.positives, self.negatives)
        if self.strata is None:
            return min(1.0, self.wins() / float(sides[0].sum() * sides[1].sum()))
        ones, zeros = (binned_sums(self.strata, side, self.strata[-1] + 1) for side in sides)
        return min(1.0, self.wins() / float((ones * zeros).sum()))

    def border(self) -> tuple[float, float]:
        """Return the highest negative's score and the lowest positive's."""
        last = len(self.values) - 1 - (self.negatives[::-1] > 0).argmax()
        return float(self.values[last]), float(self.values[(self.positives > 0).argmax()])

    def spread(self) -> float:
        """Return a positive measure of the values' scatter that ignores outliers."""
        quarter = len(self.values) // 4
        width = float(self.values[-1 - quarter] - self.values[quarter])
        return width or max(abs(float(self.values[0])), 1.0)


def _sorted_apart(is_positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores in order, and 1.0 for each positive's.

    Threads share the low and the high half.

    Sorting values is far quicker than ordering rows, and two sorted runs merge at once.
    """
    some = np.sort(score[:: len(score) // _PIVOT_ROWS])
    low = score < some[len(some) // 2]
    values, ones, n_low = np.empty(len(score), score.dtype), np.empty(len(score)), int(low.sum())

    def fill(half: tuple[np.ndarray, slice]) -> None:
        chosen, place = half
        sides = chosen & is_positive, chosen & ~is_positive
        n_ones, runs = np.count_nonzero(sides[0]), np.empty_like(values[place])
        for side, run in zip(sides, (runs[:n_ones], runs[n_ones:]), strict=True):
            score.take(np.flatnonzero(side), out=run, mode="clip").sort()
        order = np.argsort(runs, kind="stable")
        runs.take(order, out=values[place], mode="clip")
        np.less(order, n_ones, out=ones[place])

    map_in_threads(fill, [(low, slice(n_low)), (~low, slice(n_low, None))])
    return values, ones


def auc(y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return the area under the ROC curve.

    It is the weighted share of the pairs of a positive and a negative in which the positive has
    the greater score. A tie counts one half.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score : array-like of shape (n_samples,)
        Finite numbers of any size, where greater means more likely to be positive.
    sample_weight : array-like of shape (n_samples,), optional
        A pair's weight is the product of its two rows' weights.

    Returns
    -------
    float
        The AUC, from 0 to 1.

    Examples
    --------
    >>> from elam_cvx.metrics import auc
    >>> auc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])
    0.75
    """
    return Tally.checked(y, score, sample_weight).auc()
