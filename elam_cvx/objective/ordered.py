"""The pairs of grades, survival times or preferences, which are strata of two classes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elam_cvx.data.block import Block, Columns
from elam_cvx.data.comparisons import Comparisons
from elam_cvx.data.source import RowSource
from elam_cvx.objective.pairs import Pairs
from elam_cvx.objective.strata import StratifiedPairs, near_zero
from elam_cvx.validation.rows import Rows


class OrderedPairs(StratifiedPairs):
    """These are the pairs of an `Order`.

    The block's strata are those of `Order.splits`, so a row has several entries.

    ``rows`` has the labels as the user gave them, with codes for the user's own strata.
    """

    ordered = True

    def __init__(
        self, block: Block, columns: Columns, originals: Block, source: RowSource | None, rows: Rows
    ) -> None:
        super().__init__(block, columns, originals, source)
        self.rows, self.has_strata = rows, rows.strata is not None

    @classmethod
    def among(
        cls, rows: Rows, centre: np.ndarray | None, columns: Columns, source: RowSource
    ) -> OrderedPairs:
        """Index the rows. Only the user's strata can be centred, since the others share rows."""
        found = Comparisons.of_rows(rows)
        block = Block.indexed(rows.X, found, centre)
        if rows.strata is not None and not block.is_sparse:
            order = np.flatnonzero(np.bincount(found.rows))
            order = order[np.argsort(rows.strata[order], kind="stable")]
            codes = np.unique(rows.strata[order], return_inverse=True)[1]
            by_stratum = Comparisons(side=np.zeros(len(order), np.uint8), keep=order, strata=codes)
            near, columns = near_zero(Block.indexed(rows.X, by_stratum, centre), columns)
            if near.keep is None:  # a copy
                places = np.zeros(len(rows), dtype=np.int32)
                places[order] = np.arange(len(order))
                block = Block.indexed(near.raw, replace(found, keep=places[found.rows]))
        return cls(block, columns, Block.indexed(rows.X, found), source, rows)

    def _users_strata(self) -> np.ndarray:
        """Return the place, among the user's strata that have pairs, of each of the block's."""
        assert self.rows.strata is not None
        sizes = self._counts.sum(axis=1)
        first_rows = self._originals.rows[np.cumsum(sizes) - sizes]
        return np.unique(self.rows.strata[first_rows], return_inverse=True)[1]

    def balanced(self) -> StratifiedPairs:
        block = self._block.balanced(self._users_strata())
        originals = replace(self._originals, weight=block.weight)
        return OrderedPairs(block, self.columns, originals, self._source, self.rows)

    def _parts(self, block: Block) -> list[Block]:
        """Return a block for each of the user's strata, on a copy of just its rows."""
        assert block.strata is not None
        own, parts = self._users_strata(), []
        block = block if block.weight is None else block.balanced(own)
        order = np.argsort(own[block.strata], kind="stable")
        for entries in np.split(order, np.cumsum(np.bincount(own[block.strata]))[:-1]):
            rows, keep = np.unique(block.rows[entries], return_inverse=True)
            strata = np.unique(block.strata[entries], return_inverse=True)[1]  # type: ignore[index]
            parts.append(block.take(entries, raw=block.raw[rows], keep=keep, strata=strata))
        return parts

    def each(self) -> list[Pairs]:
        return [self.on_block(part) for part in self._parts(self._block)]

    def least_auc(self, w: np.ndarray) -> float:
        return min(part.tally(w).auc() for part in self._parts(self._originals))
