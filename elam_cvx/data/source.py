"""The sources of rows. Every sum is a fold over blocks, so each place serves every sum."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from elam_cvx.data.block import Block, most_rows, split
from elam_cvx.summation import merge_all
from elam_cvx.threads import in_threads

T = TypeVar("T")

# Blocks keep 16 bytes a row between the two passes of a step, up to this many rows.
_REMEMBERED_ROWS = 16_000_000
_WATCHED_ROWS = 128


class RowSource(ABC):
    """A collection of blocks."""

    n_models: int
    owned = False  # True if no one else can change them
    rereads = False  # True if each pass must decode the rows from files again

    @property
    def longest(self) -> int:
        """The most rows in a block."""
        return most_rows(self.n_models)

    def has_changed(self) -> bool:
        """Tell whether the rows have changed, by a quick check that may miss a few cells."""
        return False

    @abstractmethod
    def fold(self, function: Callable[..., T], merge: Callable[[T, T], T], *args: Any) -> T:
        """Merge ``function(block, *args)`` over all blocks, in a fixed order."""

    def centred(self, centre: np.ndarray) -> RowSource:
        """Return the same rows, less ``centre``."""
        raise NotImplementedError

    def with_weights_times(self, factor: float) -> RowSource:
        """Return the same rows, with every sample weight multiplied by ``factor``."""
        raise NotImplementedError

    def subsample(self, strides: tuple[int, int]) -> RowSource:
        """Return every so-many-th positive and negative, as a source in this process."""
        blocks = self.fold(_subsample_block, list.__add__, strides)
        return ArraySource.joined(blocks)

    def gather(self, purpose: str) -> Block:
        """Return all rows as one block."""
        raise streamed(purpose)


def changed() -> ValueError:
    return ValueError(
        "The scores or sample weights have changed since the problem was built. Large "
        "arrays and files are read in place, so build a new problem."
    )


def streamed(purpose: str) -> ValueError:
    return ValueError(
        f"{purpose} needs all rows in one place, and these scores are streamed. Use the "
        "logistic, exponential or squared loss with solver='auto', or load the rows first."
    )


class BlockSource(RowSource):
    """A source whose blocks are in this process.

    If they are several, ``whole`` is all of them as one.
    """

    def __init__(self, blocks: Sequence[Block], whole: Block | None = None) -> None:
        self.blocks, self._whole = blocks, blocks[0] if len(blocks) == 1 else whole
        self.n_models = blocks[0].raw.shape[1]

    @property
    def longest(self) -> int:
        return max(map(len, self.blocks))

    def fold(self, function: Callable[..., T], merge: Callable[[T, T], T], *args: Any) -> T:
        if len(self.blocks) == 1:
            return function(self.blocks[0], *args)
        with in_threads(lambda block: function(block, *args), self.blocks) as results:
            total = merge_all(merge, results)
        assert total is not None
        return total

    def gather(self, purpose: str) -> Block:
        assert self._whole is not None
        return self._whole


class ArraySource(BlockSource):
    """A source whose blocks are views of one array, in memory or memory-mapped."""

    def __init__(
        self,
        raw: Any,
        is_positive: np.ndarray,
        weight: np.ndarray | None,
        owned: bool = True,
        centre: np.ndarray | None = None,
        remembers: bool = True,
    ) -> None:
        self.raw = raw
        self._arrays, self.owned = (raw, is_positive, weight), owned
        self._watched = self._watch()
        remembers = remembers and raw.shape[0] <= _REMEMBERED_ROWS
        blocks = list(split(*self._arrays, centre=centre, remembers=remembers))
        blocks[0].resident = len(blocks) == 1
        super().__init__(blocks)

    def centred(self, centre: np.ndarray) -> RowSource:
        return ArraySource(*self._arrays, self.owned, centre)

    def with_weights_times(self, factor: float) -> RowSource:
        raw, is_positive, weight = self._arrays
        assert weight is not None
        return ArraySource(raw, is_positive, weight * factor, self.owned)

    def _watch(self) -> list[bytes]:
        raw, _, weight = self._arrays
        borrowed = [raw.data, raw.indices, weight] if sparse.issparse(raw) else [raw, weight]
        arrays = [array for array in borrowed if array is not None and not self.owned]
        return [array[:: max(1, len(array) // _WATCHED_ROWS)].tobytes() for array in arrays]

    def has_changed(self) -> bool:
        return self._watch() != self._watched

    @classmethod
    def joined(cls, blocks: Sequence[Block]) -> ArraySource:
        weights = [block.weight for block in blocks if block.weight is not None]
        stored = [block.stored() for block in blocks]
        return cls(
            sparse.vstack(stored, format="csr") if blocks[0].is_sparse else np.concatenate(stored),
            np.concatenate([block.side for block in blocks]) == 0,
            np.concatenate(weights) if weights else None,
            centre=blocks[0].centre,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._arrays, True, self.blocks[0].centre)  # views would be copied

    def gather(self, purpose: str) -> Block:
        first = self.blocks[0]
        if first.resident:
            return first
        # A matrix that must be centred or converted anyway is better done once.
        copied = first.centre is not None or first.raw.dtype != float
        return Block.of(*self._arrays, centre=first.centre, resident=copied)


def _subsample_block(block: Block, strides: tuple[int, int]) -> list[Block]:
    chosen = [np.flatnonzero(block.side == side)[::stride] for side, stride in enumerate(strides)]
    return [block.take(np.concatenate(chosen), resident=False)]
