"""One pass over the rows, for what every later pass needs to know."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elam_cvx.data.block import Block, Columns
from elam_cvx.data.source import BlockSource, RowSource

_PROBE_ROWS = 64
_DEVIATION_ENTRIES = 50_000  # of each block
_DEVIATION_RANGE = 30.0  # times the spread, either way: a sample misses rare values, or hits one
_RUN = 256


@dataclass(frozen=True)
class Census:
    """The number of rows and their total weight, for the positives and for the negatives."""

    counts: np.ndarray
    masses: np.ndarray

    def __add__(self, other: Census) -> Census:
        return Census(self.counts + other.counts, self.masses + other.masses)


@dataclass(frozen=True)
class _Findings:
    census: Census
    low: np.ndarray
    high: np.ndarray
    quartiles: np.ndarray  # shape (n_blocks, 4, n_models): the three, and a standard deviation

    def __add__(self, other: _Findings) -> _Findings:
        quartiles = np.concatenate([self.quartiles, other.quartiles])
        return _Findings(
            self.census + other.census,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            quartiles[::2] if len(quartiles) > _PROBE_ROWS else quartiles,
        )


def count(block: Block) -> Census:
    negatives = np.count_nonzero(block.side)
    return Census(np.array([len(block) - negatives, negatives]), block.masses)


def survey(rows: RowSource) -> tuple[RowSource, Census, Columns]:
    """Return the rows, centred if that saves digits, and their measurements.

    A column that holds NaN or infinity gets a ``size`` that is not finite.
    """
    if isinstance(rows, BlockSource) and rows.blocks[0].is_sparse:
        return _survey_sparse(rows)
    found = rows.fold(_inspect, _Findings.__add__)
    low, high = found.low, found.high
    lower, median, upper, deviation = np.sort(found.quartiles, axis=0)[len(found.quartiles) // 2]
    with np.errstate(invalid="ignore", over="ignore"):
        spread = np.where(upper > lower, upper - lower, high - low)
        offset = np.abs(median)
        # Centring costs a large matrix a copy in every pass, so it is done only for cause.
        needed = (offset > 30 * spread) | ((offset > 8) & (offset > spread))
        centre = median if needed.any() else None
        origin = 0.0 if centre is None else centre
        size = np.maximum(high - origin, origin - low)
        deviation = np.clip(deviation, spread / _DEVIATION_RANGE, spread * _DEVIATION_RANGE)
    probabilities = bool(low.min() >= 0 and high.max() <= 1)
    measured: dict[str, Any] = {"extremes": np.array([low, high]), "sample_deviation": deviation}
    columns = Columns(size, spread, low == high, probabilities, **measured)
    return rows if centre is None else rows.centred(centre), found.census, columns


def _survey_sparse(rows: BlockSource) -> tuple[RowSource, Census, Columns]:
    """Survey sparse rows as `survey` does dense ones.

    A column is centred only if it has no zeros to lose.
    """
    census, n_models = rows.fold(count, operator.add), rows.n_models
    low, high = np.full(n_models, np.inf), np.full(n_models, -np.inf)
    sums, row_length, n_rows = np.zeros((3, n_models)), 0, census.counts.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        for x in (block.entries() for block in rows.blocks):
            np.minimum.at(low, x.indices, x.data)
            np.maximum.at(high, x.indices, x.data)
            sums += [np.bincount(x.indices, terms, n_models) for terms in (None, x.data, x.data**2)]
            row_length = max(row_length, int(np.diff(x.indptr).max()))
        has_zero = sums[0] < n_rows
        low[has_zero], high[has_zero] = np.minimum(low, 0)[has_zero], np.maximum(high, 0)[has_zero]
        spread = np.where(low < high, np.sqrt(sums[2] / np.maximum(sums[0], 1)), 0.0)
        variance = np.maximum(sums[2] - sums[1] ** 2 / n_rows, 1e-12 * sums[2]) / n_rows
    probabilities = bool(low.min() >= 0 and high.max() <= 1)
    size, nearest = np.maximum(high, -low), np.clip(0.0, low, high)
    far = np.isfinite(size) & (np.abs(nearest) > 8)
    if far.any() and rows.blocks[0].centre is None:
        centred = rows.centred(np.where(far, nearest, 0.0))
        assert isinstance(centred, BlockSource)
        return centred, census, replace(_survey_sparse(centred)[2], probabilities=False)
    return (
        rows,
        census,
        Columns(size, spread, low == high, probabilities, row_length, variance**0.5),
    )


def _inspect(block: Block) -> _Findings:
    x = block.stored()
    probe = np.sort(x[:: max(1, len(x) // _PROBE_ROWS)], axis=0)
    quartiles = probe[[len(probe) // 4, len(probe) // 2, 3 * len(probe) // 4]].astype(float)
    low, high = extremes(x)
    return _Findings(count(block), low, high, np.vstack([quartiles, _deviation(x)])[None])


def _deviation(x: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation on some of the rows."""
    n_rows = max(_PROBE_ROWS, _DEVIATION_ENTRIES // x.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        return x[:: max(1, len(x) // n_rows)].std(axis=0, dtype=float)


def extremes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value, or NaN."""
    (n_rows, n_models), rest = x.shape, x
    fold = 1024 // n_models
    if x.flags.c_contiguous and 1 < fold < n_rows:
        # NumPy is slow on short rows, so many are laid end to end. Each run is read once.
        whole = n_rows - n_rows % fold
        long = x[:whole].reshape(-1, fold * n_models)
        runs = (long[start : start + _RUN] for start in range(0, len(long), _RUN))
        found = np.array([(run.min(axis=0), run.max(axis=0)) for run in runs])
        both = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
        rest = np.concatenate([np.reshape(both, (-1, n_models)), x[whole:]])
    return rest.min(axis=0).astype(float), rest.max(axis=0).astype(float)
