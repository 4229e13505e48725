"""The share of an order's pairs that a score ranks rightly, and each row's influence on it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.ranking import Tally
from elam_cvx.validation.columns import as_numbers
from elam_cvx.validation.rows import Rows


class RowSums(NamedTuple):
    """The weight of each row's pairs, and the weight of those that are in the right order."""

    masses: np.ndarray
    credits: np.ndarray

    @classmethod
    def of(cls, rows: Rows, score: np.ndarray) -> RowSums:
        """Tally each split of the rows' order, in O(n log^2 n) time and O(n) memory."""
        assert rows.order is not None
        ranks, sums = np.unique(score, return_inverse=True)[1], np.zeros((2, len(rows)))
        by_row = None if rows.weight is None else rows.weight / (rows.weight.max() or 1.0)
        for split in rows.order.splits(rows.stratum_codes()):
            weight, is_positive = split.weights(by_row), split.is_positive
            tally, place = Tally.placed(is_positive, ranks[split.rows], weight, split.codes)
            _, ones, zeros, strata, _ = tally
            assert strata is not None
            all_ones, all_zeros = (np.bincount(strata, side)[strata] for side in (ones, zeros))
            as_negative = all_ones, all_ones - tally.below(ones)
            as_positive = all_zeros, tally.below(zeros)
            slots = place + len(ones) * is_positive
            for total, *sides in zip(sums, as_negative, as_positive, strict=True):
                terms = np.concatenate(sides)[slots] * (1.0 if weight is None else weight)
                total += np.bincount(split.rows, terms, len(rows))
        if not sums[0].any():
            raise rows.no_pairs()
        return cls(*sums)

    def share(self) -> float:
        return min(1.0, float(self.credits.sum() / self.masses.sum()))


def concordance_of(rows: Rows, score: np.ndarray) -> float:
    """Return the concordance within the strata of checked rows, of two classes or an order."""
    if rows.order is not None:
        return RowSums.of(rows, score).share()
    if rows.strata is not None and not rows.has_both_classes(np.arange(len(rows))):
        raise rows.no_pairs()
    return Tally.of(rows.is_positive, score, rows.weight, rows.stratum_codes()).auc()


def influence_on_concordance(rows: Rows, score: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the concordance of an order, and each row's first-order term in its error.

    A row's term sums weight * (credit - C) over its pairs, where C is its stratum's concordance.
    A stratum's own distance from the whole is then shared among its rows, so that it counts once.
    """
    masses, credits = sums = RowSums.of(rows, score)
    codes, value = rows.stratum_codes(), sums.share()
    codes = np.zeros(len(rows), dtype=int) if codes is None else codes
    totals = np.bincount(codes, masses)
    own = (np.bincount(codes, credits) / np.where(totals > 0, totals, 1.0))[codes]
    return value, (credits - masses * (own + value) / 2) / (masses.sum() / 2)


def concordance(
    y: Any,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    strata: ArrayLike | None = None,
) -> float:
    """Return the weighted share of the pairs that ``score`` puts in the right order.

    A tie in the score counts one half. This is the AUC for two classes, and Harrell's C for
    survival times. It takes O(n log^2 n) time.

    Parameters
    ----------
    y : Graded, Survival, Preferences or array-like of shape (n_samples,)
        An array holds two classes, of which the greater is positive; or more numbers, which are
        grades; or records of an event and a time, as in scikit-survival.
    score : array-like of shape (n_samples,)
        Finite numbers, of which a greater one ranks higher.
    sample_weight : array-like of shape (n_samples,), optional
        A pair weighs the product of its rows' weights.
    strata : array-like of shape (n_samples,), optional
        Only pairs within a stratum count.

    Returns
    -------
    float
        The concordance, from 0 to 1.

    Examples
    --------
    >>> from elam_cvx.metrics import concordance
    >>> concordance([2, 1, 1, 0], [0.9, 0.1, 0.5, 0.1])
    0.9
    """
    values = as_numbers(score, "score")
    return concordance_of(Rows.of_ranked(values, y, sample_weight, strata=strata), values)
