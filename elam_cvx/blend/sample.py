"""A sample of the training rows, on which the columns are judged one by one at little cost."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from elam_cvx.metrics.intervals import influence_of
from elam_cvx.validation.columns import chunks
from elam_cvx.validation.rows import Rows

_ROWS_A_CLASS = 5_000
_SAMPLE_ENTRIES = 2_000_000
_SCREEN_ENTRIES = 100_000
_FEWEST_STRATA = 20  # for a sample of whole strata
_ROUNDED = 1.01e-3  # two probabilities, written to three places, may miss 1 by this


class Sample:
    """Dense rows of each class. ``whole`` has all the rows, if they are at hand."""

    def __init__(self, rows: Rows, whole: np.ndarray | None = None) -> None:
        self.rows, self._whole = rows, whole
        if rows.strata is not None:
            codes = _codes(rows.strata)
            self.rows = replace(rows, strata=codes if len(_paired(rows, codes)) else None)

    @classmethod
    def of(cls, rows: Rows) -> Sample:
        each = rows_a_class(len(rows.names))
        if len(rows) <= each and rows.weight is None:
            return cls(rows, rows.X)
        kept = rows.thinned(each, 0)
        if rows.strata is not None and len(kept) < rows.counted.sum():  # or few pairs would be left
            whole = _whole_strata(rows, _codes(rows.strata), 2 * each)
            kept = kept if whole is None else whole
        return cls(rows.take(kept), rows.X if rows.weight is None else None)

    @cached_property
    def rough_aucs(self) -> np.ndarray:
        """Each column's, from the same few pairs."""
        rows, rng = self.rows, np.random.default_rng(0)
        n_pairs = min(max(_SCREEN_ENTRIES // len(rows.names), 200), 2_000)
        strata = np.zeros(len(rows), int) if rows.strata is None else rows.strata
        zeros = np.flatnonzero(~rows.is_positive)
        zeros = zeros[np.argsort(strata[zeros], kind="stable")]
        ones = np.flatnonzero(rows.is_positive & np.isin(strata, strata[zeros]))
        i = rng.choice(ones, n_pairs)
        first = strata[zeros].searchsorted(strata[i], "left")
        beyond = strata[zeros].searchsorted(strata[i], "right")
        j = zeros[rng.integers(first, beyond)]
        mass = np.prod([rows.full_weight[k] / rows.full_weight[k].max() for k in (i, j)], axis=0)
        return 0.5 + mass @ np.sign(rows.X[i] - rows.X[j]) / (2 * mass.sum())

    def measure(self, score: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the AUC, within strata if there are any, and each row's influence on it."""
        return influence_of(self.rows, score)

    def complements(self) -> dict[int, int]:
        """For each column that is 1 minus a better one, that one."""
        X, found = self.rows.X, {}
        head = X[:: max(1, len(X) // 16)]
        means, fits = head.mean(axis=0), (head.min(axis=0) >= 0) & (head.max(axis=0) <= 1)
        order = np.flatnonzero(fits)[np.argsort(means[fits])]
        low, high = (means[order].searchsorted(1 - means[order] + e) for e in (-_ROUNDED, _ROUNDED))
        for place in np.flatnonzero(high > low).tolist():
            j, others = int(order[place]), order[low[place] : high[place]]
            near = np.abs(head[:, others] + head[:, [j]] - 1).max(axis=0) <= _ROUNDED
            for k in others[near & (others > j)].tolist():
                if self._sum_to_one(j, k):
                    worse, better = (j, k) if self.measure(X[:, k])[0] >= 0.5 else (k, j)
                    found[worse] = better
        return {worse: better for worse, better in found.items() if better not in found}

    def _sum_to_one(self, j: int, k: int) -> bool:
        """To rounding, and far more closely than the columns vary."""
        X = self.rows.X if self._whole is None else self._whole
        allowed = min(_ROUNDED, 0.01 * float(np.ptp(self.rows.X[:, j])))
        return allowed > 0 and all(
            np.abs(X[part, j] + X[part, k] - 1).max() <= allowed for part in chunks(len(X))
        )


def rows_a_class(n_models: int) -> int:
    return min(_ROWS_A_CLASS, max(_SAMPLE_ENTRIES // (2 * n_models), 200))


def _codes(strata: np.ndarray) -> np.ndarray:
    import pandas as pd

    return pd.factorize(strata, size_hint=1_000)[0]


def _whole_strata(rows: Rows, codes: np.ndarray, most: int) -> np.ndarray | None:
    """Up to ``most`` rows, in whole strata; None if too few strata would fit."""
    if codes.max() + 1 < _FEWEST_STRATA:
        return None
    chosen = np.random.default_rng(0).permutation(_paired(rows, codes))
    enough = np.bincount(codes)[chosen].cumsum().searchsorted(most)
    if enough < _FEWEST_STRATA:
        return None
    return np.flatnonzero(np.isin(codes, chosen[:enough]) & rows.counted)


def _paired(rows: Rows, codes: np.ndarray) -> np.ndarray:
    """The strata that have both classes."""
    sides = (rows.is_positive, ~rows.is_positive)
    return np.flatnonzero(np.prod([np.bincount(codes, s & rows.counted) for s in sides], axis=0))
