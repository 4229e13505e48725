"""Pairs within strata."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from elam_cvx.data.block import Block, Columns
from elam_cvx.data.comparisons import Comparisons, count_sides
from elam_cvx.data.scores import needs_each_error
from elam_cvx.data.source import RowSource, changed
from elam_cvx.objective.batches import batched_summer
from elam_cvx.objective.pairs import SUBSAMPLING, Pairs, even_strides
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.objective.sums.common import Summer
from elam_cvx.validation.columns import chunks

_SUBSAMPLE_FROM = 40_000
_COPIED_ENTRIES = 1_000_000  # a larger matrix is centred only for cause
_OFFSET_SPREADS, _LARGE_OFFSET = 30.0, 8.0  # from either of which an offset is such a cause


class StratifiedPairs(Pairs):
    """The pairs of a block whose strata go in order of rising size.

    ``block`` has scores near 0 in each stratum, and ``originals`` the same entries as they were
    given. ``source`` has the user's rows, if they are read in place.
    """

    has_strata = True

    def __init__(
        self, block: Block, columns: Columns, originals: Block, source: RowSource | None = None
    ) -> None:
        self._block, self.columns, self._originals, self._source = block, columns, originals, source
        assert block.strata is not None
        self._counts = count_sides(block.strata, block.side)
        self.n_pairs, self.n_rows = int(self._counts.prod(axis=1).sum()), len(block)
        self.owned = source is None or source.owned

    @classmethod
    def of(
        cls, originals: Block, columns: Columns, source: RowSource | None = None
    ) -> StratifiedPairs:
        return cls(*near_zero(originals, columns), replace(originals, centre=None), source)

    def check_unchanged(self) -> None:
        if self._source is not None and self._source.has_changed():
            raise changed()

    def gather(self, purpose: str) -> Block:
        return self._block

    def as_given(self, purpose: str) -> Block:
        return self._originals

    def on_block(self, block: Block) -> Pairs:
        return StratifiedPairs(block, self.columns, block)

    def balanced(self) -> StratifiedPairs:
        """Return the same pairs, weighted so that every stratum counts alike."""
        block = self._block.balanced()
        originals = replace(self._originals, weight=block.weight)
        return StratifiedPairs(block, self.columns, originals, self._source)

    def each(self) -> list[Pairs]:
        """Return one set of pairs for each stratum."""
        block = self._block if self._block.weight is None else self._block.balanced()
        return [Pairs.on_block(self, block.run(entries)) for entries in self._runs()]

    def least_auc(self, w: np.ndarray) -> float:
        return min(self._originals.run(entries).tally(w).auc() for entries in self._runs())

    def _runs(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([0, *np.cumsum(self._counts.sum(axis=1))])]

    def auc(self, w: np.ndarray) -> float:
        return self._originals.tally(w).auc()

    @cached_property
    def subsampled(self) -> Pairs | None:
        """Return a subsample with some small strata whole, and some entries of each large one."""
        block = self._block
        assert block.strata is not None
        if len(block) < max(_SUBSAMPLE_FROM, 1_000 * block.raw.shape[1]):
            return None
        few = 20 * SUBSAMPLING * self._counts.sum(axis=1) > len(block)
        is_large = few & (self._counts.min(axis=1) >= 10 * SUBSAMPLING)
        large, strides = is_large[block.strata], even_strides(self._counts[is_large].sum(axis=0))
        picked = ~large & (np.arange(len(self._counts)) % SUBSAMPLING == 0)[block.strata]
        for k, stride in enumerate(strides):
            picked[np.flatnonzero(large & (block.side == k))[::stride]] = True
        entries = np.flatnonzero(picked)
        if 3 * len(entries) > len(block):
            return None
        # Subsampling both classes keeps the square of the share of pairs, so those rows weigh more.
        side, weight = block.side[entries], None if block.weight is None else block.weight[entries]
        if large.any():
            factors = np.where(large[entries], strides[side] / np.sqrt(SUBSAMPLING), 1.0)
            weight = factors if weight is None else factors * weight
        rows = entries if block.keep is None else block.keep[entries]
        some, _ = Comparisons.within_strata(side == 0, weight, block.strata[entries], rows)
        sample = Block.indexed(block.raw, some, block.centre)
        if len(sample) < block.raw.shape[0] / 2:  # a copy then spares reading the other rows
            sample = replace(sample, raw=sample.stored(), keep=None)
        return self.on_block(sample)

    def summer(self, summation: Summation) -> Summer:
        each_error = needs_each_error(self.columns.size, self._block.is_sparse)
        return batched_summer(self._block, self._counts, summation, each_error)


def near_zero(block: Block, columns: Columns) -> tuple[Block, Columns]:
    """Return the block as it is, unless its rows are few or a stratum has a large offset.

    An offset cancels within each stratum, but costs digits first. So those rows are copied, less
    their stratum's middle.
    """
    raw, given = block.raw, replace(block, centre=None)
    if block.is_sparse:
        return block, columns
    assert block.strata is not None
    sizes = np.diff(block.strata.searchsorted(np.arange(block.n_strata + 1, dtype=np.int32)))
    starts = np.cumsum(sizes) - sizes
    if len(block) * raw.shape[1] > _COPIED_ENTRIES:
        centre = 0.0 if block.centre is None else block.centre
        runs = (_middles(given, starts[r], sizes[r]) for r in chunks(len(sizes), raw.shape[1]))
        found = np.array([(abs(m - centre).max(axis=0), wide.sum(axis=0)) for m, wide in runs])
        offset, scatter = found[:, 0].max(axis=0), found[:, 1].sum(axis=0) / len(sizes)
        if (offset < np.minimum(_OFFSET_SPREADS * scatter, _LARGE_OFFSET)).all():
            return block, columns
    centred = np.repeat(-_middles(given, starts, sizes)[0], sizes, axis=0)
    for run in chunks(*centred.shape):
        centred[run] += given.run(run).stored()
    size = np.maximum(centred.max(axis=0), -centred.min(axis=0))
    own = Columns(size, np.minimum(columns.spread, 2 * size), size == 0, columns.probabilities)
    own = replace(own, sample_deviation=columns.sample_deviation)
    return replace(given, raw=centred, keep=None), own


def _middles(block: Block, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median and the range of three rows in each stratum."""
    places = (starts + place for place in (0, sizes // 2, sizes - 1))
    a, b, c = (block.raw[k if block.keep is None else block.keep[k]].astype(float) for k in places)
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.maximum(low, np.minimum(high, c)), np.maximum(high, c) - np.minimum(low, c)
