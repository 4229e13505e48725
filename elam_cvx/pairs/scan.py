"""Running sums that restart in each stratum."""

from __future__ import annotations

import numpy as np


def running_sum(values: np.ndarray, strata: np.ndarray | None, back: bool = False) -> np.ndarray:
    """Inclusive sums down the first axis (up, if ``back``), within runs of equal ``strata``.

    By doubling: a difference of two global sums would let one stratum's outlier spoil the rest.
    """
    if back:
        return running_sum(values[::-1], None if strata is None else strata[::-1])[::-1]
    if strata is None:
        return np.cumsum(values, axis=0)
    total, step = values.astype(float), 1
    while (same := strata[step:] == strata[:-step]).any():
        total[step:] += np.where(same.reshape(-1, *[1] * (values.ndim - 1)), total[:-step], 0.0)
        step *= 2
    return total
