"""Which pairs count: all of them, or a drawn list. ``strata`` and ``ordered`` have the others."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from elam_cvx.data.block import Block, Columns
from elam_cvx.data.source import BlockSource, RowSource, changed, streamed
from elam_cvx.data.survey import Census, count
from elam_cvx.objective.base import Evaluate
from elam_cvx.objective.combined import SumPoint
from elam_cvx.objective.linear import LinearPoint
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.objective.sums.common import PairedRows, Summer
from elam_cvx.objective.sums.listed import ListedSum, Listing, list_pairs

Draw = Callable[[int, np.random.Generator], Listing]

SUBSAMPLING = 12
_SUBSAMPLE_ROWS_PER_MODEL = 100
_SUBSAMPLE_FROM = 2_500  # rows that a subsampled class keeps at least


def even_strides(counts: np.ndarray, least: int = 1, most: int | None = None) -> np.ndarray:
    """Return strides that subsample two classes to like sizes, as the rarer sets accuracy."""
    each = counts.sum() // (2 * SUBSAMPLING)
    return np.maximum(1, counts // max(least, min(each, most or each)))


class Pairs(ABC):
    """A weighted set of positive-negative pairs."""

    n_pairs: int
    n_rows: int  # that one evaluation reads
    columns: Columns
    owned = True  # False if the rows are someone else's, and so may change
    has_strata = False  # of the user's, whose risks can be combined in other ways than pooled
    ordered = False  # True if the labels are an `Order`, which has no class of negatives

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if the rows are seen to have changed since they were surveyed."""

    @abstractmethod
    def summer(self, summation: Summation) -> Summer:
        """Return the function from the rows' scores to the mean loss over these pairs."""

    def evaluator(self, summation: Summation) -> Evaluate:
        """Return the function from weights, which it will not copy, to the mean loss there."""
        return partial(LinearPoint, self.summer(summation), self.columns.size)

    @abstractmethod
    def gather(self, purpose: str) -> Block:
        """Return the rows that the pairs are made of."""

    def as_given(self, purpose: str) -> Block:
        """Return the rows that the pairs are made of, with their scores as the user gave them."""
        return self.gather(purpose)

    @cached_property
    def subsampled(self) -> Pairs | None:
        """Return a much smaller set of pairs with about the same optimum, if there is one."""
        return None

    def on_block(self, block: Block) -> Pairs:
        """Return the pairs of this kind among other rows, which have these columns."""
        return AllPairs(BlockSource([block]), count(block), self.columns)

    def listing(self, purpose: str) -> Listing:
        return list_pairs(self.gather(purpose))

    def sampler(self) -> Draw:
        """Return a function that draws pairs with replacement, in proportion to their weight."""
        block = self.gather("Drawing pairs")
        order = np.argsort(block.groups(), kind="stable")
        counts = block.group_sums(None)
        ends = np.cumsum(counts).reshape(-1, 2)
        masses = block.group_sums(block.weight).astype(float)
        by_stratum = np.cumsum(masses.prod(axis=1))
        # Each group's weights are scaled to sum to 1, so group g covers (g, g + 1].
        by_row = None
        if block.weight is not None:
            by_row = np.cumsum((block.weight / masses.take(block.groups()))[order])

        def draw(n_pairs: int, rng: np.random.Generator) -> Listing:
            strata = _pick(by_stratum, n_pairs, rng)
            start, end = (ends - counts)[strata], ends[strata]
            if by_row is None:
                rows = rng.integers(start, end)
            else:
                marks = 2 * strata[:, None] + np.arange(2) + rng.random((n_pairs, 2))
                rows = np.searchsorted(by_row, marks).clip(start, end - 1)
            return _equal_listing(block, order[rows])

        return draw

    def auc(self, w: np.ndarray) -> float:
        return self.gather("The exact AUC").tally(w).auc()


class AllPairs(Pairs):
    def __init__(self, rows: RowSource, census: Census, columns: Columns) -> None:
        self.rows, self.census, self.columns = rows, census, columns
        self.n_pairs = int(census.counts[0]) * int(census.counts[1])
        self.owned, self.n_rows = rows.owned, int(census.counts.sum())

    def check_unchanged(self) -> None:
        if self.rows.has_changed():
            raise changed()

    def summer(self, summation: Summation) -> Summer:
        census = self.census
        longest = min(int(census.counts.sum()), self.rows.longest)
        mass = float(census.masses.prod())
        return summation.on(PairedRows(self.rows, mass, longest, rereads=self.rows.rereads))

    def gather(self, purpose: str) -> Block:
        return self.rows.gather(purpose)

    @cached_property
    def subsampled(self) -> Pairs | None:
        counts = self.census.counts
        # A sparse matrix's Hessian costs as much as ten gradients, so a rougher one pays.
        per_model = _SUBSAMPLE_ROWS_PER_MODEL / (5 if self.columns.sparse else 1)
        least = max(_SUBSAMPLE_FROM, int(per_model * self.rows.n_models))
        strides = even_strides(counts, least, 4_000_000 // self.rows.n_models)
        if 3 * (counts / strides).sum() > counts.sum():
            return None
        rows = self.rows.subsample((int(strides[0]), int(strides[1])))
        census = rows.fold(count, operator.add)
        # Each partition keeps a row of each class, so very many partitions stop shrinking.
        shrunk = 2 * census.counts.sum() < counts.sum()
        return AllPairs(rows, census, self.columns) if shrunk else None


class AveragedPairs(Pairs):
    """Sets of streamed pairs that count alike, such as the subproblems of several classes."""

    owned = False

    def __init__(self, parts: Sequence[Pairs]) -> None:
        self.parts, self.columns = parts, Columns.joint([part.columns for part in parts])
        self.n_pairs, self.n_rows = sum(p.n_pairs for p in parts), sum(p.n_rows for p in parts)

    def check_unchanged(self) -> None:
        self.parts[0].check_unchanged()

    def summer(self, summation: Summation) -> Summer:
        raise streamed("One score a row")

    def evaluator(self, summation: Summation) -> Evaluate:
        shares = np.full(len(self.parts), 1 / len(self.parts))
        evaluators = [part.evaluator(summation) for part in self.parts]
        return partial(SumPoint, evaluators, shares)

    def gather(self, purpose: str) -> Block:
        raise streamed(purpose)

    @cached_property
    def subsampled(self) -> Pairs | None:
        subsampled = [part.subsampled for part in self.parts]
        if not any(subsampled):
            return None
        return AveragedPairs(
            [sample or part for sample, part in zip(subsampled, self.parts, strict=True)]
        )


class ListedPairs(Pairs):
    def __init__(self, listing: Listing, columns: Columns) -> None:
        self._listing, self.columns, self.n_pairs = listing, columns, len(listing.masses)
        self.n_rows = 2 * self.n_pairs

    def summer(self, summation: Summation) -> Summer:
        return partial(ListedSum, self._listing, summation.loss)

    def gather(self, purpose: str) -> Block:
        raise ValueError(f"{purpose} needs all pairs of the rows, and this problem is a subsample.")

    def listing(self, purpose: str) -> Listing:
        return self._listing

    def sampler(self) -> Draw:
        listing = self._listing
        ends = np.column_stack([listing.positive_rows, listing.negative_rows])
        running = np.cumsum(listing.masses)
        return lambda n_pairs, rng: _equal_listing(
            listing.block, ends[_pick(running, n_pairs, rng)]
        )

    def auc(self, w: np.ndarray) -> float:
        d = self._listing.differences(self._listing.block.ranking(w))
        return float(np.average((1 + np.sign(d)) / 2, weights=self._listing.masses))


def _pick(running: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    marks = rng.random(n_draws) * running[-1]
    return np.minimum(np.searchsorted(running, marks, side="right"), len(running) - 1)


def _equal_listing(block: Block, ends: np.ndarray) -> Listing:
    """List the pairs ``ends``, of shape (n_pairs, 2), on a copy of just their rows."""
    used, inverse = np.unique(ends.T.ravel(), return_inverse=True)
    positive_rows, negative_rows = inverse.reshape(2, -1)
    touched = block.take(used, resident=True, weight=None)
    return Listing(touched, positive_rows, negative_rows, np.full(len(ends), 1 / len(ends)))
