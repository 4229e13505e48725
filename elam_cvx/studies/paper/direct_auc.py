"""The paper's ME baseline: minimise the out-of-fold AUC risk itself (LeDell et al. 2016).

The paper names no optimiser, and on a step function the optimiser decides the result. So ME
gets two searches by L-BFGS-B, from equal weights and bounded below by 0, and keeps the better.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from elam_cvx.feasible.box import shares_of
from elam_cvx.ranking import blended

# R's step for central differences. SciPy's, 1e-8, would see a flat risk and never move.
_STEP = 1e-3
_R_DEFAULTS = {"maxcor": 5, "maxiter": 100, "ftol": 1e7 * np.finfo(float).eps, "gtol": 0.0}
_WINDOW = 0.01  # of the scores' range; among 0.003 to 0.1, it gave the least out-of-fold risk
_BLOCK = 2**15

Search = tuple[float, np.ndarray]


class _Sweep(NamedTuple):
    above: np.ndarray  # the positives' scores
    below: np.ndarray  # the negatives'
    rising: np.ndarray  # the positives in order
    order: np.ndarray  # the negatives in order
    first: np.ndarray  # for each of ``rising``, where in ``order`` its near negatives begin
    last: np.ndarray  # and end
    risk: float


def direct_auc_weights(
    scores: np.ndarray, y: np.ndarray, folds: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best weights of either search, and SuperLearner's. Each set sums to 1.

    The risk is over all pairs of rows or, given each row's fold, the mean of the folds' risks.
    """
    risk = AUCRisk(scores, y, folds)
    usual, wide = superlearner_search(risk), wide_search(risk)
    return (wide if wide[0] < usual[0] else usual)[1], usual[1]


def superlearner_search(risk: "AUCRisk") -> Search:
    """Search as ``method.AUC`` of R's SuperLearner does, with the defaults of ``optim``."""
    return _search(risk.with_differences, risk.n_models, line_trials=20)


def wide_search(risk: "AUCRisk") -> Search:
    """Search with slopes over a wide window, which smooth out the risk's small steps."""
    return _search(risk.with_wide_slope, risk.n_models, line_trials=6)


def _search(function: Callable[[np.ndarray], Search], n_models: int, line_trials: int) -> Search:
    best, least = np.full(n_models, 1 / n_models), np.inf

    def watched(w: np.ndarray) -> Search:
        nonlocal best, least
        value, slope = function(w)
        # On a step function the line search often fails, and would discard its best trial.
        if value < least and w.any():
            best, least = w.copy(), value
        return value, slope

    options = {**_R_DEFAULTS, "maxls": line_trials}
    minimize(watched, best, jac=True, method="L-BFGS-B", bounds=Bounds(0, np.inf), options=options)
    return least, shares_of(best)


class AUCRisk:
    """The risk is ``1 - AUC`` of ``scores @ w`` for ``w >= 0``, with two approximate gradients."""

    def __init__(self, scores: np.ndarray, y: np.ndarray, folds: np.ndarray | None = None) -> None:
        fold = np.zeros(len(y), dtype=int) if folds is None else folds
        is_positive = y.astype(bool)
        self.n_models, self.spread = scores.shape[1], float(np.ptp(scores))
        self.positives, self.negatives = scores[is_positive], scores[~is_positive]
        self.columns = np.vstack([self.positives, self.negatives]).T.copy()
        self.positive_fold, self.negative_fold = fold[is_positive], fold[~is_positive]
        n_positive, n_negative = np.bincount(self.positive_fold), np.bincount(self.negative_fold)
        # For each positive: the weight of one of its pairs, and where its fold's negatives end.
        self.weight = (1 / (n_positive * n_negative * len(n_positive)))[self.positive_fold]
        self.fold_end = np.cumsum(n_negative)[self.positive_fold]

    def with_differences(self, w: np.ndarray) -> Search:
        """Return the risk and its central differences, which are cut short at the bound 0.

        A step in one weight can reorder only pairs whose blended scores nearly tie. Listing
        those once gives the same differences as two sorts for every model.
        """
        above, below, rising, order, first, last, value = self._sweep(w, _STEP * self.spread)
        counts = last - first
        i = np.repeat(rising, counts)
        j = order[np.arange(len(i)) + np.repeat(last - counts.cumsum(), counts)]
        needed, weight = (below[j] - above[i])[:, None], self.weight[i]
        down = np.minimum(w, _STEP)
        change = np.zeros(len(w))
        size = max(1, _BLOCK // len(w))
        for start in range(0, len(i), size):
            block = slice(start, start + size)
            difference = self.positives.take(i[block], 0) - self.negatives.take(j[block], 0)
            raised, lowered = difference * _STEP, difference * -down
            flips = _side(lowered, needed[block]) - _side(raised, needed[block])
            change += weight[block] @ flips.astype(float)
        return value, change / (2 * (_STEP + down))

    def with_wide_slope(self, w: np.ndarray) -> Search:
        """Return the risk, and the gradient that it would have if each pair's step were a ramp."""
        half_width = _WINDOW * self.spread * w.sum()
        _, _, rising, order, first, last, value = self._sweep(w, half_width)
        if half_width == 0:
            return value, np.zeros(len(w))
        # The weight of the pairs on the ramp that each row takes part in.
        weight, size = self.weight[rising], len(order) + 1
        above, below = np.empty(len(rising)), np.empty(len(order))
        above[rising] = weight * (last - first)
        edges = np.bincount(first, weight, size) - np.bincount(last, weight, size)
        below[order] = edges.cumsum()[:-1]
        return value, (below @ self.negatives - above @ self.positives) / (2 * half_width)

    def _sweep(self, w: np.ndarray, half_width: float) -> _Sweep:
        score = blended(self.columns, w, self.columns.shape[1])
        above, below = np.split(score, [len(self.positives)])
        # Move the folds apart, so that one sort serves them all.
        half_width += 1e-9 * (1 + w.sum())
        apart = self.spread * w.sum() + 2 * half_width
        centres, keys = above + apart * self.positive_fold, below + apart * self.negative_fold
        rising, order = centres.argsort(), keys.argsort()
        centres, keys = centres[rising], keys[order]
        first, last = (
            keys.searchsorted(centres - half_width),
            keys.searchsorted(centres + half_width),
        )
        beaten = (keys.searchsorted(centres) + keys.searchsorted(centres, "right")) / 2
        value = float(self.weight[rising] @ (self.fold_end[rising] - beaten))
        return _Sweep(above, below, rising, order, first, last, value)


def _side(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``sign(left - right)``, in one byte an entry."""
    return (left > right).view(np.int8) - (left < right).view(np.int8)
