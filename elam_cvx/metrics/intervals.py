"""Normal intervals and tests for AUC, all built on each row's influence on the estimate.

Without weights or groups the variance is that of DeLong, DeLong and Clarke-Pearson (1988).
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.metrics.inputs import as_codes, as_fraction, as_numbers, as_weights, split_classes


class AUCInterval(NamedTuple):
    """An AUC with its confidence interval, which is clipped to [0, 1]."""

    auc: float
    low: float
    high: float
    standard_error: float


class AUCComparison(NamedTuple):
    """The first score's AUC minus the second's, with its interval and two-sided p-value."""

    difference: float
    low: float
    high: float
    standard_error: float
    p_value: float


def auc_interval(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    level: float = 0.95,
    groups: ArrayLike | None = None,
) -> AUCInterval:
    """AUC with DeLong's interval. The rows must have had no part in fitting the score.

    Parameters
    ----------
    y, score : array-like of shape (n_samples,)
    sample_weight : array-like of shape (n_samples,), optional
        A row is one observation whatever its weight, so scaling all weights changes nothing.
    level : float, default=0.95
    groups : array-like of shape (n_samples,), optional
        Rows of one group may depend on each other, as one patient's visits do.

    Returns
    -------
    AUCInterval
        If a class has a single row, the error is infinite and the interval is [0, 1].
    """
    positive, weight = _rows(y, sample_weight)
    value, influence = influence_of(positive, as_numbers(score, "score", len(weight)), weight)
    return _interval(value, standard_error_of(influence, positive, weight, groups), level)


def compare_auc(
    y: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    level: float = 0.95,
    groups: ArrayLike | None = None,
) -> AUCComparison:
    """DeLong's paired test of two scores on the same rows. Options as in `auc_interval`."""
    positive, weight = _rows(y, sample_weight)
    a, influence_a = influence_of(positive, as_numbers(score_a, "score_a", len(weight)), weight)
    b, influence_b = influence_of(positive, as_numbers(score_b, "score_b", len(weight)), weight)
    error = standard_error_of(influence_a - influence_b, positive, weight, groups)
    difference, reach = a - b, normal_quantile(level) * error
    p_value = math.erfc(abs(difference) / error / math.sqrt(2)) if error else float(a == b)
    low, high = max(difference - reach, -1.0), min(difference + reach, 1.0)
    return AUCComparison(difference, low, high, error, p_value)


def cv_auc_interval(
    y: ArrayLike,
    score: ArrayLike,
    folds: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    level: float = 0.95,
    groups: ArrayLike | None = None,
) -> AUCInterval:
    """The mean of the folds' AUCs, with the interval of LeDell, Petersen and van der Laan (2015).

    ``score`` holds out-of-fold predictions and ``folds`` the label of the fold that each row was
    predicted in. Every fold needs both classes. Other options are as in `auc_interval`; with
    repeated cross-validation, pass each prediction's row number as ``groups``.
    """
    positive, weight = _rows(y, sample_weight)
    values = as_numbers(score, "score", len(weight))
    labels, codes = as_codes(folds, "folds", len(weight))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    aucs, influence = [], np.zeros(len(weight))
    for label, rows in zip(labels.tolist(), members, strict=True):
        if len(np.unique(positive[rows][weight[rows] > 0])) < 2:
            raise ValueError(f"Fold {label!r} of folds lacks a class, so it has no AUC.")
        value, influence[rows] = influence_of(positive[rows], values[rows], weight[rows])
        aucs.append(value)
    error = standard_error_of(influence / len(aucs), positive, weight, groups, len(aucs))
    return _interval(float(np.mean(aucs)), error, level)


def _rows(y: ArrayLike, sample_weight: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    _, positive = split_classes(y)
    weight = as_weights(sample_weight, positive)
    return positive, np.ones(len(positive)) if weight is None else weight


def influence_of(
    positive: np.ndarray, score: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The AUC, and each row's term in the first-order expansion of its error."""
    _, place = np.unique(score, return_inverse=True)
    ones, zeros = np.bincount(place, weight * positive), np.bincount(place, weight * ~positive)
    beaten = (np.cumsum(zeros) - zeros / 2) / zeros.sum()
    beating = 1.0 - (np.cumsum(ones) - ones / 2) / ones.sum()
    value = min(float((ones * beaten).sum() / ones.sum()), 1.0)
    terms = np.where(
        positive, (beaten[place] - value) / ones.sum(), (beating[place] - value) / zeros.sum()
    )
    return value, weight * terms


def standard_error_of(
    influence: np.ndarray,
    positive: np.ndarray,
    weight: np.ndarray,
    groups: ArrayLike | None,
    n_means: int = 1,
) -> float:
    """``n_means`` degrees of freedom went into centring each class's influences."""
    sides = [side & (weight > 0) for side in (positive, ~positive)]
    codes = None if groups is None else as_codes(groups, "groups", len(weight))[1]
    scaled = influence.copy()
    for side in sides:
        count = int(side.sum())
        units = count if codes is None else len(np.unique(codes[side]))
        if count <= n_means or units < 2:
            return math.inf
        scaled[side] *= math.sqrt(max(count / (count - n_means), units / (units - 1)))
    return float(np.linalg.norm(scaled if codes is None else np.bincount(codes, scaled)))


def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf((1 + as_fraction(level, "level")) / 2)


def _interval(value: float, error: float, level: float) -> AUCInterval:
    reach = normal_quantile(level) * error
    return AUCInterval(value, max(value - reach, 0.0), min(value + reach, 1.0), error)
