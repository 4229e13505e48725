"""Pairs within strata. Small strata are handled many at a time, so no Python runs for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from elam_cvx.data.block import Block, Columns, block_rows
from elam_cvx.data.source import ArraySource, BlockSource, RowSource
from elam_cvx.objective.base import Evaluate, Point
from elam_cvx.objective.combined import FusedPoint, SumPoint
from elam_cvx.objective.pairs import THINNING, Pairs, even_strides
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.objective.sums.common import PairedRows
from elam_cvx.objective.sums.listed import ListedPoint, list_pairs
from elam_cvx.validation.columns import chunks

_LISTED_ROWS = 40  # up to here, listing a stratum's pairs is the fastest way
_OWN_BLOCK_ROWS = 2_000  # from here, a stratum is worth its own sum
_THIN_FROM = 40_000
_REMEMBERED = 1_000_000  # rows of a stratum, beyond which its blend is computed twice
_FUSED_FROM = 300_000  # rows, beyond which a solve keeps nothing for each row or pair
_COPIED_ENTRIES = 1_000_000  # a larger matrix is centred only for cause


class StratifiedPairs(Pairs):
    """``block`` has its strata in order of rising size, and its scores near 0 in each."""

    def __init__(self, block: Block, columns: Columns) -> None:
        self._block, self.columns = block, columns
        assert block.strata is not None
        self._counts = _count(block.strata, block.side)
        self.n_pairs = int(self._counts.prod(axis=1).sum())
        self._originals, self.n_rows = block, len(block)

    @classmethod
    def of(cls, block: Block, codes: np.ndarray, columns: Columns) -> StratifiedPairs:
        """From rows in any order; strata with one class are dropped."""
        counts = _count(codes, block.side)
        mixed = np.flatnonzero(counts.min(axis=1) > 0)
        if len(mixed) == 0:
            raise ValueError("strata: no stratum holds both classes, so there are no pairs.")
        mixed = mixed[np.argsort(counts[mixed].sum(axis=1), kind="stable")]
        rank = np.full(len(counts), len(mixed), np.min_scalar_type(len(mixed)))  # a quicker sort
        rank[mixed] = np.arange(len(mixed))
        sizes = counts[mixed].sum(axis=1)
        order = np.argsort(rank[codes], kind="stable")[: sizes.sum()]
        order = order.astype(np.min_scalar_type(len(block)))  # it is held beside the copy
        originals = block.take(order, resident=False, centre=None)
        del order
        strata = originals.strata = np.repeat(np.arange(len(mixed), dtype=np.int32), sizes)

        if originals.is_sparse:
            pairs = cls(
                replace(originals, raw=replace(originals, centre=block.centre).entries()), columns
            )
            pairs._originals = originals
            return pairs
        # An offset cancels within each stratum.
        starts, raw = np.cumsum(sizes) - sizes, originals.raw
        if raw.size > _COPIED_ENTRIES and block.centre is None:
            runs = (
                _middles(raw, starts[run], sizes[run]) for run in chunks(len(sizes), raw.shape[1])
            )
            found = np.array([(np.abs(mid).max(axis=0), wide.sum(axis=0)) for mid, wide in runs])
            offset, scatter = found[:, 0].max(axis=0), found[:, 1].sum(axis=0) / len(sizes)
            if (offset < np.minimum(30 * scatter, 8)).all():
                return cls(originals, columns)
        centred = np.repeat(-_middles(raw, starts, sizes)[0], sizes, axis=0)
        centred += raw
        size = np.maximum(centred.max(axis=0), -centred.min(axis=0))
        pairs = cls(
            Block(centred, originals.side, originals.weight, strata=strata),
            Columns(size, np.minimum(columns.spread, 2 * size), size == 0, columns.probabilities),
        )
        pairs._originals = originals
        return pairs

    def gather(self, purpose: str) -> Block:
        return self._block

    def as_given(self, purpose: str) -> Block:
        return self._originals

    def on_block(self, block: Block) -> Pairs:
        return StratifiedPairs(block, self.columns)

    def balanced(self) -> StratifiedPairs:
        """The same pairs, weighted so that every stratum counts alike."""
        block = self._block
        masses = block.group_sums(block.weight).ravel()[block.groups()]
        weight = block.weighted(1 / masses)
        pairs = StratifiedPairs(replace(block, weight=weight), self.columns)
        pairs._originals = replace(self._originals, weight=weight)
        return pairs

    def each(self) -> list[Pairs]:
        """One set of pairs for each stratum."""
        return [Pairs.on_block(self, self._block.run(rows)) for rows in self._runs()]

    def least_auc(self, w: np.ndarray) -> float:
        return min(self._originals.run(rows).tally(w).auc() for rows in self._runs())

    def _runs(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([0, *np.cumsum(self._counts.sum(axis=1))])]

    def auc(self, w: np.ndarray) -> float:
        return self._originals.tally(w).auc()

    @cached_property
    def thinned(self) -> Pairs | None:
        """Some of the small strata whole, and some rows of each large one."""
        block = self._block
        assert block.strata is not None
        if len(block) < max(_THIN_FROM, 1_000 * block.raw.shape[1]):
            return None
        few = 20 * THINNING * self._counts.sum(axis=1) > len(block)
        is_large = few & (self._counts.min(axis=1) >= 10 * THINNING)
        large, strides = is_large[block.strata], even_strides(self._counts[is_large].sum(axis=0))
        picked = ~large & (np.arange(len(self._counts)) % THINNING == 0)[block.strata]
        for side, stride in enumerate(strides):
            picked[np.flatnonzero(large & (block.side == side))[::stride]] = True
        rows = np.flatnonzero(picked)
        if 3 * len(rows) > len(block):
            return None
        # Thinning both classes keeps the square of the share of pairs, so those rows weigh more.
        some = block.take(rows)
        if large.any():
            factors = strides[some.side] / np.sqrt(THINNING)
            some.weight = some.weighted(np.where(large[rows], factors, 1.0))
        return StratifiedPairs.of(some, block.strata[rows], self.columns)

    def evaluator(self, summation: Summation) -> Evaluate:
        parts: list[Evaluate] = []
        masses = []
        for rows, listed in self._batches(summation):
            block = self._batch(rows)
            masses.append(mass := float(block.group_sums(block.weight).prod(axis=1).sum()))
            prepare = partial(self._summed, summation, rows, listed, mass)
            large = self.n_rows >= _FUSED_FROM
            parts.append(partial(FusedPoint, partial(_afresh, prepare)) if large else prepare())
        divisible = self._counts[-1].sum() > block_rows(self._block.raw)
        return partial(SumPoint, parts, np.array(masses) / sum(masses), divisible=bool(divisible))

    def _summed(self, summation: Summation, rows: slice, listed: bool, mass: float) -> Evaluate:
        block, size = self._batch(rows), self.columns.size
        if listed:
            return partial(ListedPoint, list_pairs(block), size, summation.loss)
        source: RowSource = BlockSource([block])
        if block.strata is None and len(block) > block_rows(self._block.raw):
            source = ArraySource(
                block.raw, block.side == 0, block.weight, remembers=len(block) < _REMEMBERED
            )
        return summation.on(PairedRows(source, size, mass, source.longest))

    def _batch(self, rows: slice) -> Block:
        assert self._block.strata is not None
        strata = self._block.strata[rows]
        several = strata[0] < strata[-1]
        return self._block.run(rows, (strata - strata[0]).astype(np.intp) if several else None)

    def _batches(self, summation: Summation) -> Iterator[tuple[slice, bool]]:
        """Runs of whole strata, and whether to list their pairs."""
        sizes = self._counts.sum(axis=1)
        ends = np.cumsum(sizes)
        listed = sizes <= _LISTED_ROWS * (1 if summation.fast else 3)
        alone = ~listed & ((sizes >= _OWN_BLOCK_ROWS) | (not summation.fast))
        load = np.where(listed, np.maximum(sizes, sizes**2 // 12), sizes)
        batch = np.cumsum(load) // block_rows(self._block.raw)
        cuts = np.flatnonzero((np.diff(batch) != 0) | (listed[1:] != listed[:-1]) | alone[1:]) + 1
        for first, last in zip([0, *cuts], [*cuts, len(sizes)], strict=True):
            yield slice(ends[first] - sizes[first], ends[last - 1]), listed[first]


def _middles(
    raw: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of three rows in each stratum: the median, which shrugs off one outlier, and the range."""
    a, b, c = (raw[starts + place].astype(float) for place in (0, sizes // 2, sizes - 1))
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.maximum(low, np.minimum(high, c)), np.maximum(high, c) - np.minimum(low, c)


def _afresh(prepare: Callable[[], Evaluate], w: np.ndarray) -> Point:
    """So that a batch's lists, tables and copies do not outlive its turn."""
    return prepare()(w)


def _count(codes: np.ndarray, side: np.ndarray) -> np.ndarray:
    """The positives and the negatives of each code."""
    n_bins = 2 * int(codes.max()) + 2
    step = max(n_bins, 2**18)  # which bounds the temporaries
    runs = (slice(start, start + step) for start in range(0, len(codes), step))
    counts = sum(np.bincount(2 * codes[r].astype(np.intp) + side[r], None, n_bins) for r in runs)
    return np.reshape(counts, (-1, 2))
