"""Cut strata into batches, each with the sum that suits it, so that no Python runs for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from elam_cvx.data.block import Block, block_rows, split
from elam_cvx.data.comparisons import STACKED_ROWS, Comparisons, count_sides, shape_changes
from elam_cvx.data.source import BlockSource
from elam_cvx.objective.sums.batched import BatchedSum, Batches
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.objective.sums.common import PairedRows, Summer
from elam_cvx.objective.sums.listed import ListedSum, list_pairs
from elam_cvx.objective.sums.stacked import TILE_PAIRS, Stack, StackedSum

_LISTED_ROWS = 40  # up to here, listing a stratum's pairs beats any sum that is linear in the rows
_STACKED_PAIRS = 1_500  # from which the strata of one shape are worth a batch of their own
_OWN_BLOCK_ROWS = 2_000  # from here, a stratum is worth its own sum
_REMEMBERED = 1_000_000  # entries of a stratum, beyond which they are placed twice
_FUSED_FROM = 300_000  # entries, beyond which a solve keeps nothing for each entry or pair


class Way(IntEnum):
    """How a batch is summed."""

    STACKED = 0
    LISTED = 1
    TOGETHER = 2  # by the loss's own sum, which keeps the strata apart
    ALONE = 3


class Batch(NamedTuple):
    entries: slice
    way: Way
    mass: float
    counts: tuple[int, int]  # of the first stratum's positives and negatives


def batched_summer(
    block: Block, counts: np.ndarray, summation: Summation, each_error: bool
) -> Summer:
    """Return the sum over the strata of ``block``, which have these ``counts`` on their sides."""
    batches = list(_batches(block, counts, summation))
    mass, fused = sum(batch.mass for batch in batches), len(block) >= _FUSED_FROM
    builders: list[Callable[[], Summer]] = [
        partial(_summer, block, summation, batch, mass) for batch in batches
    ]
    every_row = split(block.raw, np.zeros(block.raw.shape[0], bool), None, centre=block.centre)
    plan = Batches(
        BlockSource(list(every_row)),
        builders if fused else [partial(_same, build()) for build in builders],
        most_entries=1 if block.keep is None else int(np.bincount(block.keep).max()),
        fused=fused,
        each_error=each_error,
        divisible=bool(counts[-1].sum() > block_rows(block.raw)),
    )
    return partial(BatchedSum, plan)


def summer_on_scores(entries: Comparisons, n_rows: int, summation: Summation) -> Summer:
    """Return the sum over comparisons whose rows' scores will be given, with no matrix in sight."""
    if entries.strata is None:
        n_negatives, mass = int(np.count_nonzero(entries.side)), float(entries.masses.prod())
        shape = len(entries) - n_negatives, n_negatives
        if shape[0] * shape[1] <= TILE_PAIRS // 4:
            return partial(StackedSum, Stack(entries, *shape, mass), summation.loss)
    block = Block.indexed(np.empty((n_rows, 1)), entries)  # which only sizes the runs
    if block.strata is None:
        return summation.on(PairedRows(BlockSource([block]), mass, len(block)))
    return batched_summer(block, count_sides(block.strata, block.side), summation, False)


def _summer(block: Block, summation: Summation, batch: Batch, mass: float) -> Summer:
    if batch.way is Way.STACKED:
        stack = Stack(block.run(batch.entries), *batch.counts, mass)
        return partial(StackedSum, stack, summation.loss)
    run, share = _run_of(block, batch.entries), batch.mass / mass
    if batch.way is Way.LISTED:
        return partial(ListedSum, list_pairs(run, share), summation.loss)
    step, remembers, runs = block_rows(block.raw, copied=True), len(run) < _REMEMBERED, [run]
    if run.strata is None and len(run) > block_rows(block.raw):
        runs = [run.run(slice(k, k + step), remembers=remembers) for k in range(0, len(run), step)]
    source = BlockSource(runs, run)
    return summation.on(PairedRows(source, mass, source.longest, share))


def _run_of(block: Block, entries: slice) -> Block:
    assert block.strata is not None
    strata = block.strata[entries]
    several = strata[0] < strata[-1]
    return block.run(entries, (strata - strata[0]).astype(np.intp) if several else None)


def _batches(block: Block, counts: np.ndarray, summation: Summation) -> Iterator[Batch]:
    sizes, n_pairs = counts.sum(axis=1), counts.prod(axis=1)
    ends, fresh = np.cumsum(sizes), shape_changes(counts)
    shape = np.cumsum(fresh) - 1
    common = np.bincount(shape, n_pairs)[shape] >= _STACKED_PAIRS
    is_large = (sizes >= _OWN_BLOCK_ROWS) | (not summation.fast)
    ways = np.where(is_large, Way.ALONE, Way.TOGETHER).astype(np.int8)
    ways[sizes <= _LISTED_ROWS * (1 if summation.fast else 3)] = Way.LISTED
    ways[common & (sizes <= (_LISTED_ROWS if summation.factors else STACKED_ROWS))] = Way.STACKED
    load = np.where(ways == Way.LISTED, np.maximum(sizes, sizes**2 // 12), sizes)
    starts = (ways == Way.ALONE) | (fresh & (ways == Way.STACKED))
    starts[1:] |= (np.diff(np.cumsum(load) // block_rows(block.raw)) != 0) | (np.diff(ways) != 0)
    cuts = (np.flatnonzero(starts[1:]) + 1).tolist()
    for first, last in zip([0, *cuts], [*cuts, len(sizes)], strict=True):
        entries = slice(int(ends[first] - sizes[first]), int(ends[last - 1]))
        masses = n_pairs[first:last]
        if block.weight is not None:
            run = _run_of(block, entries)
            masses = run.group_sums(run.weight).prod(axis=1)
        yield Batch(entries, Way(ways[first]), float(masses.sum()), tuple(counts[first].tolist()))


def _same(summer: Summer) -> Summer:
    return summer
