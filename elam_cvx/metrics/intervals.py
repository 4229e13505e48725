"""Intervals and tests for AUC, all built on each row's influence on the estimate.

Without weights or groups the variance is that of DeLong, DeLong and Clarke-Pearson (1988).
With G groups it is the cluster-robust variance, with the factor G / (G - 1), and the quantile is
that of Student's t with G - 1 degrees of freedom.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.metrics.orders import influence_on_concordance
from elam_cvx.ranking import Tally
from elam_cvx.validation.columns import as_codes, as_numbers
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_fraction


class AUCInterval(NamedTuple):
    """An AUC or a concordance with its confidence interval.

    Attributes
    ----------
    auc : float
        The estimate.
    low, high : float
        The ends of the interval, clipped to [0, 1].
    standard_error : float
        The standard error of the estimate.
    """

    auc: float
    low: float
    high: float
    standard_error: float


class AUCComparison(NamedTuple):
    """The result of `compare_auc`, a paired test of two scores' AUCs.

    Attributes
    ----------
    difference : float
        The first score's AUC minus the second's.
    low, high : float
        The ends of the confidence interval of the difference.
    standard_error : float
        The standard error of the difference.
    p_value : float
        The two-sided p-value for equal AUCs.
    """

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
    """Return the AUC with DeLong's confidence interval.

    The rows must have had no part in fitting the score. The interval is too narrow when the AUC is
    near 1 and a class has few rows.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score : array-like of shape (n_samples,)
        Finite numbers of any size, where greater means more likely to be positive.
    sample_weight : array-like of shape (n_samples,), optional
        A row is one observation whatever its weight, so scaling all weights changes nothing.
    level : float, default=0.95
        The confidence level.
    groups : array-like of shape (n_samples,), optional
        Rows of one group may depend on each other, as one patient's visits do. With G groups the
        variance has the factor ``G / (G - 1)`` and the interval uses Student's t, so that it holds
        for as few as three groups of similar size.

    Returns
    -------
    AUCInterval
        If a class has a single row, the error is infinite and the interval is [0, 1].

    Examples
    --------
    >>> from elam_cvx.metrics import auc_interval
    >>> found = auc_interval([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])
    >>> found.auc, round(found.standard_error, 3)
    (0.75, 0.354)
    """
    rows = Rows.of(None, y, sample_weight, groups=groups)
    return interval_of_rows(rows, as_numbers(score, "score", len(rows)), level)


def concordance_interval(
    y: Any,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    *,
    level: float = 0.95,
    groups: ArrayLike | None = None,
) -> AUCInterval:
    """Return the concordance C with its interval, on rows that had no part in fitting the score.

    The standard error is ``sqrt(sum(r**2)) / mass``, where a row's ``r`` sums
    ``weight * (credit - C)`` over its pairs. For two classes the result is that of `auc_interval`.

    Parameters
    ----------
    y, score, sample_weight, strata
        The rows, as in `concordance`. Without ``groups``, 20 or more strata also serve as the
        groups, so each query counts as one observation.
    level, groups
        The confidence level and the dependent rows, as in `auc_interval`.

    Returns
    -------
    AUCInterval
        Its field ``auc`` holds the concordance.

    Examples
    --------
    >>> from elam_cvx.metrics import concordance_interval
    >>> found = concordance_interval([0, 1, 2, 3, 4, 5], [0, 2, 1, 3, 5, 4])
    >>> round(found.auc, 3), round(found.standard_error, 3)
    (0.867, 0.077)
    """
    values = as_numbers(score, "score")
    rows = Rows.of_ranked(values, y, sample_weight, groups=groups, strata=strata)
    return interval_of_rows(rows, values, level)


def interval_of_rows(rows: Rows, score: np.ndarray, level: float = 0.95) -> AUCInterval:
    """Return the AUC or the concordance of checked rows, with its interval."""
    value, influence = influence_of(rows, score)
    return interval_of(value, standard_error_of(influence, rows), level, degrees_of_freedom(rows))


def compare_auc(
    y: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    level: float = 0.95,
    groups: ArrayLike | None = None,
) -> AUCComparison:
    """Compare the AUCs of two scores on the same rows, by DeLong's paired test.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score_a, score_b : array-like of shape (n_samples,)
        The two scores, neither of which may have been fitted on these rows.
    sample_weight, level, groups
        The rows' weights, the confidence level and the dependent rows, as in `auc_interval`.

    Returns
    -------
    AUCComparison
        The AUC of ``score_a`` minus that of ``score_b``, with its interval and p-value.

    Examples
    --------
    >>> from elam_cvx.metrics import compare_auc
    >>> found = compare_auc([0, 1, 0, 1], [0.1, 0.6, 0.5, 0.8], [0.1, 0.4, 0.5, 0.8])
    >>> found.difference, round(found.p_value, 2)
    (0.25, 0.48)
    """
    rows = Rows.of(None, y, sample_weight, groups=groups)
    a, b = as_numbers(score_a, "score_a", len(rows)), as_numbers(score_b, "score_b", len(rows))
    return comparison_of_rows(rows, a, b, level)


def comparison_of_rows(
    rows: Rows, score_a: np.ndarray, score_b: np.ndarray, level: float = 0.95
) -> AUCComparison:
    """Return the paired test of two scores on checked rows."""
    from scipy.special import stdtr

    (a, influence_a), (b, influence_b) = influence_of(rows, score_a), influence_of(rows, score_b)
    error = standard_error_of(influence_a - influence_b, rows)
    difference, freedom = a - b, degrees_of_freedom(rows)
    half_width = quantile(level, freedom) * error
    p_value = 2 * float(stdtr(freedom, -abs(difference) / error)) if error else float(a == b)
    low, high = max(difference - half_width, -1.0), min(difference + half_width, 1.0)
    return AUCComparison(difference, low, high, error, p_value)


def cv_auc_interval(
    y: ArrayLike,
    score: ArrayLike,
    folds: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    level: float = 0.95,
    groups: ArrayLike | None = None,
    small_sample: bool = True,
) -> AUCInterval:
    """Return the mean of the folds' AUCs with its confidence interval.

    The interval follows LeDell, Petersen and van der Laan (2015).

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score : array-like of shape (n_samples,)
        The out-of-fold predictions.
    folds : array-like of shape (n_samples,)
        The label of the fold in which each row was predicted. Every fold needs both classes.
    sample_weight, level, groups
        The rows' weights, the confidence level and the dependent rows, as in `auc_interval`. With
        repeated cross-validation, pass each prediction's row number as ``groups``.
    small_sample : bool, default=True
        Multiply each class's variance by ``n / (n - folds)``, for its n rows, since a mean was
        taken in every fold. False gives the published interval, which is narrower, and which R's
        cvAUC computes.

    Returns
    -------
    AUCInterval
        The mean AUC, its interval and its standard error.

    Examples
    --------
    >>> from elam_cvx.metrics import cv_auc_interval
    >>> y, score = [0, 1, 0, 1, 0, 1, 0, 1], [1, 4, 5, 8, 2, 6, 3, 7]
    >>> cv_auc_interval(y, score, folds=[0, 0, 0, 0, 1, 1, 1, 1]).auc
    0.875
    """
    rows = Rows.of(None, y, sample_weight, groups=groups)
    values = as_numbers(score, "score", len(rows))
    labels, codes = as_codes(folds, "folds", len(rows))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for label, positions in zip(labels.tolist(), members, strict=True):
        if not rows.has_both_classes(positions):
            raise ValueError(f"Fold {label!r} of folds lacks a class, so it has no AUC.")
    if small_sample:
        return interval_over_folds(rows, values, members, level)
    value, influence = mean_over_folds(replace(rows, groups=None), values, members)
    return interval_of(value, _published_error(influence, rows, members), level, math.inf)


def _published_error(influence: np.ndarray, rows: Rows, members: list[np.ndarray]) -> float:
    """Return the standard error as LeDell, Petersen and van der Laan published it.

    It takes the classes' shares over all folds, and weights the folds' variances alike.
    """
    units = (
        np.arange(len(rows))
        if rows.groups is None
        else as_codes(rows.groups, "groups", len(rows))[1]
    )
    side, scaled = rows.is_positive.astype(int), np.zeros(len(rows))
    totals, n_units = np.bincount(side, rows.full_weight), len(np.unique(units[rows.counted]))
    for positions in members:
        shares = np.bincount(side[positions], rows.full_weight[positions]) / totals
        own = len(np.unique(units[positions][rows.counted[positions]]))
        factor = math.sqrt(len(members) * n_units / own)
        scaled[positions] = influence[positions] * shares[side[positions]] * factor
    return float(np.linalg.norm(np.bincount(units, scaled)))


def placed_tally(rows: Rows, score: np.ndarray) -> tuple[Tally, np.ndarray]:
    """Return the tally of the scores' ranks, always with strata, and each row's place in it."""
    ranks, weight = np.unique(score, return_inverse=True)[1], rows.full_weight
    return Tally.placed(rows.is_positive, ranks, weight / weight.max(), rows.stratum_codes())


def influence_of(rows: Rows, score: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the AUC over the pairs within strata, and each row's first-order term in its error.

    The terms are centred within each stratum and class. A stratum's own distance from the whole
    AUC is then shared among its rows, so that it counts once when they are summed.
    """
    if rows.order is not None:
        return influence_on_concordance(rows, score)
    tally, place = placed_tally(rows, score)
    _, ones, zeros, strata, _ = tally
    assert strata is not None
    tally = tally if strata[-1] else tally._replace(strata=None)  # quicker for a single stratum
    all_ones, all_zeros = np.bincount(strata, ones), np.bincount(strata, zeros)
    masses = all_ones * all_zeros
    if not masses.any():
        raise ValueError("strata: no stratum has both classes in these rows, so there is no AUC.")
    value, beaten = tally.auc(), tally.below(zeros)
    own = np.bincount(strata, ones * beaten) / np.where(masses > 0, masses, 1.0)
    shared = masses * (own - value) / np.where(masses > 0, all_ones + all_zeros, 1.0)
    of_positives = beaten + (shared - own * all_zeros)[strata]
    of_negatives = (shared + (1.0 - own) * all_ones)[strata] - tally.below(ones)
    terms = np.where(rows.is_positive, of_positives[place], of_negatives[place])
    return value, rows.full_weight / rows.full_weight.max() * terms / masses.sum()


def mean_over_folds(
    rows: Rows, score: np.ndarray, members: list[np.ndarray]
) -> tuple[float, np.ndarray]:
    """Return the mean of the folds' AUCs and each row's influence on it.

    ``members`` has each fold's positions. With groups, a fold's distance from the mean is shared
    among its rows. Otherwise a fold of one group would show no variance at all.
    """
    aucs, influence = np.empty(len(members)), np.zeros(len(rows))
    for k, positions in enumerate(members):
        aucs[k], influence[positions] = influence_of(rows.take(positions), score[positions])
    if rows.groups is not None:
        for distance, positions in zip(aucs - aucs.mean(), members, strict=True):
            weight = rows.full_weight[positions]
            influence[positions] += distance * weight / weight.sum()
    return float(aucs.mean()), influence / len(members)


def interval_over_folds(
    rows: Rows, score: np.ndarray, members: list[np.ndarray], level: float
) -> AUCInterval:
    """Return the mean of the folds' AUCs with its interval."""
    value, influence = mean_over_folds(rows, score, members)
    error = standard_error_of(influence, rows, len(members))
    return interval_of(value, error, level, degrees_of_freedom(rows))


def standard_error_of(influence: np.ndarray, rows: Rows, n_means: int = 1) -> float:
    """Return the standard error, given that each class's influences lost ``n_means`` means."""
    codes, scaled = rows.independent_units(), influence.copy()
    for side in _sides(rows):
        count = int(side.sum())
        units = count if codes is None else len(np.unique(codes[side]))
        if count <= n_means or units < 2:
            return math.inf
        lost = n_means - (rows.order is not None)  # the usual error of a concordance ignores one
        by_units = 1.0 if codes is None else units / (units - 1)
        scaled[side] *= math.sqrt(max(count / (count - lost), by_units))
    return float(np.linalg.norm(scaled if codes is None else np.bincount(codes, scaled)))


def degrees_of_freedom(rows: Rows) -> float:
    """Return one less than the groups that have the rarer class, or infinity without groups."""
    if (codes := rows.independent_units()) is None:
        return math.inf
    return max(min(len(np.unique(codes[side])) for side in _sides(rows)) - 1, 1)


def _sides(rows: Rows) -> list[np.ndarray]:
    if rows.order is not None:
        return [rows.counted]
    return [side & rows.counted for side in (rows.is_positive, ~rows.is_positive)]


def quantile(level: float, freedom: float) -> float:
    """Return the half-width of a two-sided interval of Student's t, in standard errors."""
    from scipy.special import ndtri, stdtrit

    upper = (1 + as_fraction(level, "level")) / 2
    return float(ndtri(upper) if freedom == math.inf else stdtrit(freedom, upper))


def interval_of(value: float, error: float, level: float, freedom: float) -> AUCInterval:
    half_width = quantile(level, freedom) * error
    return AUCInterval(value, max(value - half_width, 0.0), min(value + half_width, 1.0), error)
