"""The exponential and squared losses, whose sums over pairs factor into sums over each class."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.objective.sums.common import (
    Curvatures,
    PairedRows,
    PairSum,
    Scorer,
    Slopes,
    TakeCurvatures,
    TakeSlopes,
    add_each,
    pair_gram,
)
from elam_cvx.summation import rounding

_SIGNS = np.array([-1.0, 1.0])  # a higher score lowers a positive's loss, and raises a negative's

Arrays = tuple[np.ndarray, ...]  # each of shape (n_strata, 2)


def _scores(block: Comparisons, scorer: Scorer) -> np.ndarray:
    return block.remember(scorer, lambda: scorer(block, 1.0))


def _curvatures(
    block: Comparisons, shares: np.ndarray, factors: np.ndarray, take: TakeCurvatures
) -> Arrays:
    """Hand a run's curvatures to ``take``.

    The diagonal is ``factor * share``, and the moments are sums by share within each group.
    """
    groups, shape = block.groups(), (factors.size, len(block))

    def members() -> sparse.csc_array:
        return sparse.csc_array((shares, groups, np.arange(len(block) + 1)), shape=shape)

    found = take(block, Curvatures(shares * factors.ravel()[groups], members))
    return found and (found[0], found[1].reshape(*factors.shape, -1))


class ExponentialSum(PairSum):
    """This sum is ``mean(e^-s+) * mean(e^s-)`` in each stratum, computed through logarithms."""

    def __init__(self, paired: PairedRows, scorer: Scorer) -> None:
        self._scorer, self._paired = scorer, paired
        self._totals = peak, mass = paired.rows.fold(_log_sums, _merge_log_sums, scorer)
        with np.errstate(over="ignore", divide="ignore"):
            self._parts = np.exp(peak.sum(axis=1) + np.log(mass.prod(axis=1) / paired.mass))
            self.value = float(self._parts.sum())
        self.noise = 2 * paired.rounding * self.value

    def positive_losses(self) -> np.ndarray:
        block = self._paired.rows.gather("Each row's loss")
        with np.errstate(invalid="ignore", over="ignore"):
            values = _softmax(block, self._scorer, self._totals) * self._parts[block.groups() // 2]
        return np.array([values, 2 * self._paired.rounding * values])

    def slopes(self, take: TakeSlopes) -> Any:
        paired = self._paired
        factors = self._parts[:, None] * _SIGNS
        return paired.rows.fold(
            _exponential_slopes, operator.add, self._scorer, self._totals, factors, take
        )

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        factors = np.repeat(self._parts[:, None], 2, axis=1)
        found = self._paired.rows.fold(
            _exponential_curvatures, add_each, self._scorer, self._totals, factors, take
        )
        if not found:
            return None
        diagonal, means = found
        return pair_gram(diagonal, (means[:, 0].T * self._parts) @ means[:, 1])


def _log_sums(block: Comparisons, scorer: Scorer) -> Arrays:
    groups = block.groups()
    exponents = _scores(block, scorer) * _SIGNS.take(block.side)
    peak = np.full(2 * block.n_strata, -np.finfo(float).max)
    np.maximum.at(peak, groups, exponents)
    mass = block.group_sums(block.weighted(np.exp(exponents - peak.take(groups))))
    return peak.reshape(-1, 2), mass


def _merge_log_sums(a: Arrays, b: Arrays) -> Arrays:
    peak = np.maximum(a[0], b[0])
    return peak, a[1] * np.exp(a[0] - peak) + b[1] * np.exp(b[0] - peak)


def _softmax(block: Comparisons, scorer: Scorer, totals: Arrays) -> np.ndarray:
    """Return each row's share of its class's sum."""
    groups = block.groups()
    exponents = _scores(block, scorer) * _SIGNS.take(block.side) - totals[0].take(groups)
    return block.weighted(np.exp(exponents)) / totals[1].take(groups)


def _exponential_slopes(
    block: Comparisons, scorer: Scorer, totals: Arrays, factors: np.ndarray, take: TakeSlopes
) -> Any:
    with np.errstate(invalid="ignore", over="ignore"):  # where the value itself overflows
        slopes = _softmax(block, scorer, totals) * factors.take(block.groups())
        return take(block, Slopes(slopes, lambda: rounding(len(block)) * np.abs(slopes)))


def _exponential_curvatures(
    block: Comparisons, scorer: Scorer, totals: Arrays, factors: np.ndarray, take: TakeCurvatures
) -> Arrays:
    return _curvatures(block, _softmax(block, scorer, totals), factors, take)


class SquaredSum(PairSum):
    """This sum is ``(margin - mean+ + mean-)^2 + variance+ + variance-`` in each stratum."""

    def __init__(self, paired: PairedRows, margin: float, scorer: Scorer) -> None:
        self._scorer, self._paired = scorer, paired
        mass, mean, scatter = paired.rows.fold(_spreads, _merge_spreads, scorer)
        self._partners = mass[:, ::-1] / paired.mass
        self._targets = mean[:, ::-1] - margin * _SIGNS  # where a row's pairs would have it
        shortfall = margin - mean[:, 0] + mean[:, 1]
        shares = mass[:, 0] * self._partners[:, 0]
        self.value = float(shares @ shortfall**2 + (self._partners * scatter).sum())
        # The size of the terms that a mean was summed from, and so of its rounding.
        self._variances = scatter / mass
        self._levels = (np.abs(mean) + np.sqrt(self._variances))[:, ::-1] + margin
        drift = shares @ (np.abs(shortfall) * self._levels.sum(axis=1))
        self.noise = float(2 * paired.rounding * (self.value + drift))

    def positive_losses(self) -> np.ndarray:
        block = self._paired.rows.gather("Each row's loss")
        groups = block.groups()
        factors = block.weighted(self._partners.take(groups))
        shortfalls = np.abs(_scores(block, self._scorer) - self._targets.take(groups))
        values = factors * (shortfalls**2 + self._variances[groups // 2, 1])
        drift = factors * shortfalls * self._levels.take(groups)
        return np.array([values, 2 * self._paired.rounding * (values + drift)])

    def slopes(self, take: TakeSlopes) -> Any:
        parts = (2 * self._partners, self._targets, self._levels)
        return self._paired.rows.fold(_squared_slopes, operator.add, self._scorer, parts, take)

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        found = self._paired.rows.fold(_squared_curvatures, add_each, 2 * self._partners, take)
        if not found:
            return None
        diagonal, sums = found
        return pair_gram(diagonal, 2 * sums[:, 0].T @ sums[:, 1] / self._paired.mass)


def _spreads(block: Comparisons, scorer: Scorer) -> Arrays:
    scores = _scores(block, scorer)
    mass = block.group_sums(block.weight).astype(float)
    mean = block.group_sums(block.weighted(scores)) / np.where(mass > 0, mass, 1.0)
    return mass, mean, block.group_sums(block.weighted((scores - mean.take(block.groups())) ** 2))


def _merge_spreads(a: Arrays, b: Arrays) -> Arrays:
    mass = a[0] + b[0]
    share = b[0] / np.where(mass > 0, mass, 1.0)
    shift = b[1] - a[1]
    return mass, a[1] + share * shift, a[2] + b[2] + a[0] * share * shift**2


def _squared_slopes(block: Comparisons, scorer: Scorer, parts: Arrays, take: TakeSlopes) -> Any:
    groups = block.groups()
    factors, targets, levels = (part.take(groups) for part in parts)
    factors = block.weighted(factors)
    slopes = factors * (_scores(block, scorer) - targets)
    return take(block, Slopes(slopes, lambda: rounding(len(block)) / 4 * factors * levels))


def _squared_curvatures(block: Comparisons, factors: np.ndarray, take: TakeCurvatures) -> Arrays:
    return _curvatures(block, block.weighted(np.ones(len(block))), factors, take)
