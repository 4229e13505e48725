"""The threshold for a false-positive rate, a recall, a precision or a share of rows flagged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.decisions.thresholds import CostCuts, between, convex_runs, far_ends
from elam_cvx.ranking import Tally
from elam_cvx.summation import running_sum

AIMS = {
    "fpr": "a false-positive rate of at most",
    "recall": "a recall of at least",
    "precision": "a precision of at least",
    "rate": "a share of rows flagged of at most",
}
_ROUNDING = 1e-13  # of sums of weights, which must not cost a cut that meets its aim exactly


def checked_point(point: Any) -> dict[str, float]:
    if not isinstance(point, Mapping) or len(point) != 1 or next(iter(point)) not in AIMS:
        raise ValueError(
            f"An operating point is exactly one of {', '.join(AIMS)} with its value, such as "
            f"{{'fpr': 0.01}}; not {point!r}."
        )
    ((aim, value),) = point.items()
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{aim} must be a number from 0 to 1, not {value!r}.")
    return {aim: float(value)}


def describe_point(point: Mapping[str, float]) -> str:
    ((aim, value),) = point.items()
    return f"{AIMS[aim]} {value:g}"


@dataclass(frozen=True, eq=False)
class Curve:
    """A ROC curve, as falling ``cuts`` and each class's weight between one cut and the next.

    ``counts`` has a lower bound on the rows in each such part, if the weights do not count them.
    """

    cuts: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    counts: np.ndarray | None = None
    _found: dict[tuple[str, float], int] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, tally: Tally) -> Curve:
        (below, above), values = far_ends(tally), tally.values[::-1]
        cuts = np.concatenate([[above], between(values[1:], values[:-1]), [below]])
        counts = None if tally.counts is None else tally.counts[::-1]
        return cls(cuts, tally.positives[::-1], tally.negatives[::-1], counts)

    @cached_property
    def cost_cuts(self) -> CostCuts:
        """The best of the cuts for every cost."""
        starts, rates = convex_runs(self.positives[::-1], self.negatives[::-1])
        return CostCuts(rates, self.cuts[::-1][np.append(starts, len(self.positives))])

    def flagged(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight of the positives and of the negatives above each cut."""
        ones, zeros = (
            np.append(0.0, running_sum(w, None)) for w in (self.positives, self.negatives)
        )
        return ones, zeros

    def at(self, point: Mapping[str, float]) -> float:
        (key,) = point.items()
        if key not in self._found:
            self._found[key] = self._search(*key)
        return self.cuts[self._found[key]]

    def _search(self, aim: str, value: float) -> int:
        ones, zeros = self.flagged()
        least, most = value * (1 - _ROUNDING), value * (1 + _ROUNDING)
        if aim == "recall":
            return int(np.argmax(ones >= least * ones[-1]))
        if aim != "precision":
            counted = zeros if aim == "fpr" else ones + zeros
            return int(np.flatnonzero(counted <= most * counted[-1])[-1])
        precision = ones[1:] / (ones + zeros)[1:]
        if precision.max() < least:
            raise ValueError(
                f"No threshold reaches a precision of {value:g} on these rows: the highest is "
                f"{precision.max():.4g}. Ask for less, or for a share of rows flagged."
            )
        return 1 + int(np.argmax(np.where(precision >= least, ones[1:], -1.0)))

    def rows_at_least(self) -> np.ndarray:
        """Return a lower bound on the number of rows in each part."""
        if self.counts is not None:
            return self.counts
        weights = self.positives + self.negatives
        if (weights == weights.round()).all():  # a whole weight stands for so many rows
            return weights
        return np.add(self.positives > 0, self.negatives > 0, dtype=int)


def threshold_at(
    y: ArrayLike,
    score: ArrayLike,
    *,
    fpr: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
    rate: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the t for which the rule ``score > t`` meets one aim on these rows.

    Give exactly one of ``fpr``, ``recall``, ``precision`` and ``rate``. Ties are never split.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score : array-like of shape (n_samples,)
        Finite numbers of any size, where greater means more likely to be positive.
    fpr : float, optional
        Flag as many rows as possible, but at most this share of the negatives.
    recall : float, optional
        Flag as few rows as catch at least this share of the positives.
    precision : float, optional
        Catch as many positives as this precision allows.
    rate : float, optional
        Flag as many rows as possible, but at most this share of all rows.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row. All shares are then shares of weight.

    Returns
    -------
    float
        A threshold midway between two scores, or finite but far beyond them all.

    Raises
    ------
    ValueError
        If no threshold has that precision. The message gives the highest that one has.

    Examples
    --------
    >>> from elam_cvx.decisions import threshold_at
    >>> y, score = [0, 1, 0, 1], [1, 2, 3, 4]
    >>> float(threshold_at(y, score, recall=1.0)), float(threshold_at(y, score, fpr=0.0))
    (1.5, 3.5)
    """
    aims = {"fpr": fpr, "recall": recall, "precision": precision, "rate": rate}
    point = checked_point({aim: value for aim, value in aims.items() if value is not None})
    return Curve.of(Tally.checked(y, score, sample_weight)).at(point)
