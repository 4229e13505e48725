"""Samples of the training rows: the one way to draw them, and the judging of columns on one."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from elam_cvx.metrics.intervals import influence_of
from elam_cvx.validation.columns import chunks
from elam_cvx.validation.rows import MANY_STRATA, Rows

_ROWS_A_CLASS = 5_000
_SAMPLE_ENTRIES = 2_000_000
_SCREEN_ENTRIES = 100_000
_ROUNDED = 1.01e-3  # two probabilities, written to three places, may miss 1 by this


class Sample:
    """A dense sample of each class's rows. ``whole`` has all the rows, if they are at hand."""

    def __init__(self, rows: Rows, whole: np.ndarray | None = None) -> None:
        self.rows, self._whole = rows, whole
        if (codes := rows.stratum_codes()) is not None:
            paired = len(_paired(rows, codes))
            self.rows = replace(rows, strata=codes.astype(int) if paired else None)

    @classmethod
    def of(cls, rows: Rows) -> Sample:
        some = sample_rows(rows, rows_a_class(len(rows.names)))
        return cls(some, rows.X if rows.weight is None else None)

    @cached_property
    def rough_aucs(self) -> np.ndarray:
        """Each column's AUC, estimated from the same few pairs."""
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
        """Return each column that is 1 minus a better one, with that better one."""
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
        """Tell whether two columns sum to 1 within rounding, far more closely than they vary."""
        X = self.rows.X if self._whole is None else self._whole
        allowed = min(_ROUNDED, 0.01 * float(np.ptp(self.rows.X[:, j])))
        return allowed > 0 and all(
            np.abs(X[part, j] + X[part, k] - 1).max() <= allowed for part in chunks(len(X))
        )


def rows_a_class(n_models: int) -> int:
    return min(_ROWS_A_CLASS, max(_SAMPLE_ENTRIES // (2 * n_models), 200))


def sample_rows(rows: Rows, most: int, seed: int = 0) -> Rows:
    """Return about ``most`` rows of each class, which weigh what all of that class does.

    So a mean over pairs stays unbiased. Small strata would lose their pairs, and are drawn whole.
    """
    if len(rows) <= most and rows.weight is None:
        return rows
    rng, kinds, counted = np.random.default_rng(seed), rows.kinds, rows.counted
    classes = [np.flatnonzero((kinds == k) & counted) for k in range(int(kinds.max()) + 1)]
    if max(map(len, classes)) <= most:
        return rows if counted.all() else rows.take(np.flatnonzero(counted))
    if (codes := rows.stratum_codes()) is not None:
        chosen = rng.permutation(_paired(rows, codes))
        enough = np.bincount(codes)[chosen].cumsum().searchsorted(most * len(classes))
        if enough >= MANY_STRATA:
            return rows.take(np.flatnonzero(np.isin(codes, chosen[:enough]) & counted))
    drawn = [rng.choice(own, min(len(own), most), replace=False) for own in classes]
    kept = np.sort(np.concatenate(drawn))
    some, own = rows.take(kept), kinds[kept]
    weight = some.full_weight / np.bincount(own, some.weight)[own]
    return replace(some, weight=weight * np.bincount(kinds, rows.weight)[own])


def _paired(rows: Rows, codes: np.ndarray) -> np.ndarray:
    """Return the strata that have more than one class."""
    kinds, own = rows.kinds[rows.counted].astype(float), codes[rows.counted]
    sizes = np.bincount(own)
    return np.flatnonzero(sizes * np.bincount(own, kinds**2) > np.bincount(own, kinds) ** 2)
