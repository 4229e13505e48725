"""Sums whose rounding stays small even when the terms are equal, as tied scores make them.

Adding k equal terms one by one rounds the same way each time, so the error grows with k. Summing
in two levels of ``sqrt(k)`` terms, or exactly, keeps it within ``rounding(k)``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeVar

import numpy as np

T = TypeVar("T")

ROUNDOFF = 2.0**-53
_SHORT = 256


def rounding(n_terms: int) -> float:
    """Return the error allowed to a sum of ``n_terms``, relative to the sum of their sizes."""
    return ROUNDOFF * (8 + math.sqrt(n_terms))


def row_sum(factors: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return ``factors @ x``, with little rounding."""
    if len(x) <= _SHORT:
        return factors @ x
    run = math.isqrt(len(x))
    whole = len(x) - len(x) % run
    parts = factors[:whole].reshape(-1, 1, run) @ x[:whole].reshape(-1, run, x.shape[1])
    return parts.sum(axis=0)[0] + factors[whole:] @ x[whole:]


def binned_sums(bins: np.ndarray, values: np.ndarray | None, n_bins: int) -> np.ndarray:
    """Return the sum of the values in each bin, as ``np.bincount`` does.

    The values' leading bits add up exactly, and the rest are tiny.
    """
    if values is None or len(bins) <= _SHORT:
        return np.bincount(bins, values, n_bins)
    largest = 2.0 * len(values) * max(values.max(), -values.min())
    if not largest < 1e300:
        return np.bincount(bins, values, n_bins)
    shift = 3.0 * 2.0 ** math.frexp(largest)[1]
    leading = (values + shift) - shift
    return np.bincount(bins, leading, n_bins) + np.bincount(bins, values - leading, n_bins)


def running_sum(values: np.ndarray, strata: np.ndarray | None, back: bool = False) -> np.ndarray:
    """Return the cumulative sums down the first axis, within runs of equal ``strata``.

    Each sum includes its own entry. With ``back``, the sums run upward.
    """
    if back:
        return running_sum(values[::-1], None if strata is None else strata[::-1])[::-1]
    if strata is None:
        return _cumulative(values)
    # By doubling: a difference of two global sums would let one stratum's outlier spoil the rest.
    total, step = values.astype(float), 1
    while (same := strata[step:] == strata[:-step]).any():
        total[step:] += np.where(same.reshape(-1, *[1] * (values.ndim - 1)), total[:-step], 0.0)
        step *= 2
    return total


def _cumulative(values: np.ndarray) -> np.ndarray:
    if len(values) <= _SHORT:
        return np.cumsum(values, axis=0)
    run, rest = math.isqrt(len(values)), values.shape[1:]
    padded = np.zeros((-(-len(values) // run), run, *rest))
    total = padded.reshape(-1, *rest)[: len(values)]
    total[:] = values
    np.cumsum(padded, axis=1, out=padded)
    padded[1:] += np.cumsum(padded[:-1, -1:], axis=0)
    return total


def merge_all(merge: Callable[[T, T], T], results: Iterable[T | None]) -> T | None:
    """Merge in order but as a balanced tree, passing over None."""
    stack: list[tuple[int, T]] = []
    for result in results:
        if result is None:
            continue
        depth, total = 0, result
        while stack and stack[-1][0] == depth:
            depth, total = depth + 1, merge(stack.pop()[1], total)
        stack.append((depth, total))
    return reduce(merge, (total for _, total in stack)) if stack else None
