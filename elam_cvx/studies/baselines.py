"""The usual ways to weight models, to compare a blend with.

Each takes ``scores`` of shape (n_samples, n_models) and two-valued labels ``y``, the greater
being positive, and returns one weight a model. Rank rows by ``scores @ weights``. With an
axis for several classes, the weights are shared, and each class stands against the rest.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.feasible.box import shares_of
from elam_cvx.ranking import Tally
from elam_cvx.validation.classes import has_class_axis
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows, refuse_order
from elam_cvx.validation.settings import as_count

__all__ = ["best_single_weights", "greedy_weights", "logistic_weights", "nnls_weights"]

_BLOCK = 1 << 15  # scores screened at once: few enough to stay in cache


def greedy_weights(
    scores: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, steps: int = 25
) -> np.ndarray:
    """Return the weights of greedy ensemble selection with replacement, which sum to 1.

    Each step adds the model that gives the running sum the highest AUC, the first of equals.
    The result is the shortest of the best prefixes of that sequence.
    """
    steps = as_count(steps, "steps")
    ensemble: _Ensemble | _ClassEnsemble
    if has_class_axis(scores):
        ensemble = _ClassEnsemble(Rows.of_any_scores(scores, y, sample_weight))
    else:
        ensemble = _Ensemble(*_checked(scores, y, sample_weight))
    chosen, wins = zip(*(ensemble.add_best() for _ in range(steps)), strict=True)
    size = int(np.argmax(wins)) + 1
    return np.bincount(chosen[:size], minlength=len(ensemble.columns)) / size


def best_single_weights(
    scores: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Return weight 1 for the model with the highest AUC, and 0 for the others."""
    return greedy_weights(scores, y, sample_weight, steps=1)


def nnls_weights(
    scores: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Return the non-negative least squares weights for the 0/1 label, which sum to 1 or are 0.

    The intercept is free, so that an offset in a score matters as little as it does to AUC.
    """
    from scipy.optimize import nnls

    matrix, is_positive, weight = _checked(scores, y, sample_weight)
    standard, spread = _standardised(matrix, weight)
    root = np.ones(len(matrix)) if weight is None else np.sqrt(weight)
    standard *= root[:, None]
    # The same least squares in at most n_models rows, through a factor of the Gram matrix.
    values, vectors = np.linalg.eigh(standard.T @ standard)
    kept = values > 1e-13 * values[-1]
    if not kept.any():
        return np.zeros(matrix.shape[1])
    roots, basis = np.sqrt(values[kept]), vectors[:, kept].T
    target = basis @ (standard.T @ (is_positive * root)) / roots
    return shares_of(nnls(roots[:, None] * basis, target, maxiter=100 * len(spread))[0] / spread)


def logistic_weights(
    scores: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Return the coefficients, of either sign, of scikit-learn's default logistic regression.

    On probabilities this is ``StackingClassifier``'s final estimator. Other scores are
    standardised first, so that their units do not set the strength of the ridge penalty.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import MaxAbsScaler

    matrix, is_positive, weight = _checked(scores, y, sample_weight, dense=False)
    spread = np.ones(matrix.shape[1])
    if is_sparse(matrix):  # centring would fill it
        scaler = MaxAbsScaler().fit(matrix)
        matrix, spread = scaler.transform(matrix), scaler.scale_
    elif matrix.min() < 0 or matrix.max() > 1:
        matrix, spread = _standardised(matrix, weight)
    model = LogisticRegression(max_iter=1000).fit(matrix, is_positive, sample_weight=weight)
    return model.coef_[0].astype(float) / spread


class _Ensemble:
    """A running sum of score columns, grown by the column that wins the most pairs.

    An exact count needs a sort of doubles. Rounding the sums keeps their
    order but for new ties, so a far cheaper count on rounded sums, with every tie won, bounds
    it from above. Only the few columns whose bound reaches the best count are counted exactly.
    """

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray, weight: np.ndarray | None):
        order = np.argsort(~is_positive, kind="stable")
        self.n_positive, self.is_positive = int(is_positive.sum()), is_positive[order]
        self.weight = None if weight is None else weight[order]
        self.columns: np.ndarray = np.empty(scores.shape[::-1])
        for start in range(0, len(order), 4096):  # in blocks: a plain transpose misses the cache
            self.columns[:, start : start + 4096] = scores[order[start : start + 4096]].T
        self.low: np.ndarray = self.columns.min(axis=1)
        self.high: np.ndarray = self.columns.max(axis=1)
        self.total = np.zeros(len(order))

    def add_best(self) -> tuple[int, float]:
        """Add the best column, and return it with the (weighted) number of pairs won."""
        best, most = _best(self.bounds(), self.wins)
        self.total += self.columns[best]
        return best, most

    def wins(self, j: int) -> float:
        return Tally.of(self.is_positive, self.total + self.columns[j], self.weight).wins()

    def bounds(self) -> np.ndarray:
        return self._sorted_bounds() if self.weight is None else self._binned_bounds(self.weight)

    def _sorted_bounds(self) -> np.ndarray:
        n_models, n_samples = self.columns.shape
        split, low = self.n_positive, self.total.min() + self.low.min()
        ranks = np.arange(n_samples, dtype=float)
        label = (ranks < split).astype(np.int32)
        rows = max(1, _BLOCK // n_samples)
        bounds = np.empty(n_models)
        for start in range(0, n_models, rows):
            sums = self.columns[start : start + rows] + self.total
            sums -= low
            # Non-negative floats sort as their bits do. The last bit carries the label.
            with np.errstate(over="ignore"):
                keys = sums.astype(np.float32).view(np.int32)
            keys &= 0x7FFFFFFE
            keys |= label
            keys.sort()
            np.bitwise_and(keys, 1, out=sums)
            bounds[start : start + rows] = sums @ ranks
        return bounds - split * (split - 1) / 2

    def _binned_bounds(self, weight: np.ndarray) -> np.ndarray:
        # Weights cannot ride along in a sort key, so they are added up in a fine histogram.
        split, n_bins = self.n_positive, min(8 * len(weight), 1 << 16)
        lows, highs = self.total.min() + self.low, self.total.max() + self.high
        bounds = np.empty(len(self.columns))
        for j in range(len(bounds)):
            sums = self.columns[j] + self.total
            sums -= lows[j]
            np.sqrt(sums, out=sums)  # finer bins where small probabilities crowd
            sums *= (n_bins - 1) / np.sqrt(max(highs[j] - lows[j], 1e-300))
            bins = sums.astype(np.intp)
            above = np.bincount(bins[:split], weight[:split], n_bins)
            bounds[j] = above @ np.cumsum(np.bincount(bins[split:], weight[split:], n_bins))
        return bounds * (1 + 1e-9)  # room for rounding in the sums of weights


class _ClassEnsemble:
    """A running sum of score columns, grown by the mean AUC over several classes.

    Each class's own bounds screen the models.
    """

    def __init__(self, rows: Rows) -> None:
        each = [rows] if rows.X.ndim == 2 else rows.by_label()
        checked = [_checked(own.X, own.is_positive, own.weight) for own in each]
        self._parts = [_Ensemble(*part) for part in checked]
        self._masses = [np.bincount(marks, weight).prod() for _, marks, weight in checked]
        self.columns = self._parts[0].columns

    def add_best(self) -> tuple[int, float]:
        parts = list(zip(self._parts, self._masses, strict=True))
        bounds = np.sum([part.bounds() / mass for part, mass in parts], axis=0) * (1 + 1e-12)
        best, most = _best(bounds, lambda j: sum(part.wins(j) / mass for part, mass in parts))
        for part in self._parts:
            part.total += part.columns[best]
        return best, most


def _best(bounds: np.ndarray, exact: Callable[[int], float]) -> tuple[int, float]:
    """Return the first position with the greatest ``exact`` value, and that value, using bounds."""
    best, most = 0, -1.0
    for j in np.argsort(-bounds, kind="stable").tolist():
        if (bounds[j], -j) < (most, -best):
            break
        if (wins := exact(j), -j) > (most, -best):
            best, most = j, wins
    return best, most


def _standardised(scores: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardised columns, and their spreads.

    A constant column's spread is infinite.
    """
    share = np.full(len(scores), 1 / len(scores)) if weight is None else weight / weight.sum()
    centred = np.subtract(scores, scores[0], dtype=float)  # makes a constant column exactly 0
    centred -= share @ centred
    spread = np.sqrt(np.einsum("i,ij,ij->j", share, centred, centred))
    spread[spread == 0] = np.inf
    centred /= spread
    return centred, spread


def _checked(
    scores: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, dense: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the scores, which rows are positive, and the weights, without the rows of weight 0."""
    refuse_order(y)
    rows = Rows.of_any_scores(scores, y, sample_weight).finite().flat()
    if dense and is_sparse(rows.X):
        raise ValueError(
            "This baseline needs dense scores. Only logistic_weights takes sparse ones."
        )
    if rows.weight is None:
        return rows.X, rows.is_positive, None
    kept = slice(None) if rows.weight.all() else rows.counted
    return rows.X[kept], rows.is_positive[kept], rows.weight[kept]
