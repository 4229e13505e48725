"""A run of rows that fits in cache: the unit that every sum is computed on."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.data.scores import Scores, SparseScores, on_arrays, run_of
from elam_cvx.ranking import Tally, blend_rows
from elam_cvx.threads import map_in_threads

BLOCK_ROWS = 32_768
_IN_PLACE = 4  # times as long, where rows need no copy: threads then wait less for each other
_SPARSE = 24  # with under one weight in this many, picking their columns beats a full product
_BLOCK_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Columns:
    """The size, the spread and other facts of each score column.

    Attributes
    ----------
    size : ndarray
        The largest absolute score, after any centring.
    spread : ndarray
        A typical distance from the median, which one outlier does not move.
    constant : ndarray of bool
        True where no pair sees a difference.
    probabilities : bool
        Whether every score lies in [0, 1].
    row_length : float
        The most entries in a row of a sparse matrix; infinite for a dense one.
    deviation : ndarray or None
        Of a sparse matrix, whose ``spread`` describes the entries that are not 0.
    extremes : ndarray of shape (2, n_models), or None
        Each dense column's least and greatest score, before any centring.
    sample_deviation : ndarray or None
        Of a dense matrix: each column's standard deviation on a sample of the rows.
        Unlike ``spread``, it suits a column that has one value in most rows.
    """

    size: np.ndarray
    spread: np.ndarray
    constant: np.ndarray
    probabilities: bool = False
    row_length: float = math.inf
    deviation: np.ndarray | None = None
    extremes: np.ndarray | None = None
    sample_deviation: np.ndarray | None = None

    @property
    def sparse(self) -> bool:
        return self.row_length < math.inf

    @property
    def deviations(self) -> np.ndarray:
        """An estimate of each column's standard deviation."""
        return self.spread if self.deviation is None else self.deviation

    @classmethod
    def joint(cls, parts: Sequence[Columns]) -> Columns:
        """Return the description that covers several sets of rows at once."""
        return cls(
            np.max([part.size for part in parts], axis=0),
            np.max([part.spread for part in parts], axis=0),
            np.logical_and.reduce([part.constant for part in parts]),
            all(part.probabilities for part in parts),
            max(part.row_length for part in parts),
            parts[0].deviation,
            sample_deviation=parts[0].sample_deviation,
        )

    @classmethod
    def ordinary(cls, n_models: int) -> Columns:
        """Return a stand-in, for the checks that come before there are scores."""
        return cls(np.ones(n_models), np.ones(n_models), np.zeros(n_models, dtype=bool))


@dataclass(eq=False, kw_only=True)
class Block(Comparisons):
    """Comparisons, with the rows of scores that they index, as the user stored those.

    Attributes
    ----------
    raw : ndarray or CSR matrix of shape (n_rows, n_models)
    centre : ndarray or None
        Subtracted from every row. An offset cancels in each pair, but costs digits first.
    resident : bool
        Whether to hold on to the entries' centred float64 matrix.
    """

    raw: Any
    centre: np.ndarray | None = None
    resident: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._matrix: Any = None

    @classmethod
    def of(
        cls, raw: np.ndarray, is_positive: np.ndarray, weight: np.ndarray | None, **options: Any
    ) -> Block:
        side = np.logical_not(is_positive).view(np.uint8)
        if weight is None or weight.all():
            return cls(raw=raw, side=side, weight=weight, **options)
        keep = np.flatnonzero(weight)
        return cls(raw=raw, side=side[keep], weight=weight[keep], keep=keep, **options)

    @classmethod
    def indexed(cls, raw: Any, by: Comparisons, centre: np.ndarray | None = None) -> Block:
        """Return these comparisons among the rows of ``raw``, which is not copied."""
        entries = {name: getattr(by, name) for name in ("side", "weight", "keep", "strata")}
        return cls(raw=raw, centre=centre, **entries)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_matrix": None}

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.raw, np.ndarray)

    def stored(self) -> Any:
        """Return the rows in use, neither centred nor converted."""
        return self.raw if self.keep is None else _rows_of(self.raw, self.keep)

    def entries(self) -> Any:
        """Return the sparse rows in use, centred. Only a column without zeros has a centre."""
        x = self.stored()
        if self.centre is not None:
            x = on_arrays(type(x), x.shape, x, 0, x.shape[0])
            x.data = x.data - self.centre[x.indices]
        return x

    def scores(self, columns: np.ndarray | None = None) -> Scores:
        """Return the scores of some columns or all, as a view of the user's array if possible."""
        if columns is not None and len(columns) == self.raw.shape[1]:
            columns = None
        if self.is_sparse:
            self._matrix = self._matrix or SparseScores(self.entries())
            return self._matrix if columns is None else SparseScores(self.entries()[:, columns])
        if self._matrix is None and self.resident:
            self._matrix = self._prepared(self.stored(), self.centre)
        x = self.stored() if self._matrix is None else self._matrix
        if columns is not None:
            x = x.take(columns, axis=1) if x.flags.c_contiguous else x[:, columns]
        if self._matrix is not None:
            return Scores(x)
        centre = self.centre if columns is None or self.centre is None else self.centre[columns]
        return Scores(self._prepared(x, centre))

    @staticmethod
    def _prepared(x: np.ndarray, centre: np.ndarray | None) -> np.ndarray:
        if centre is not None:
            return x - centre
        return np.asarray(x, dtype=float, order="K" if x.itemsize in x.strides else "C")

    def blend(self, w: np.ndarray) -> np.ndarray:
        """Return each entry's centred score."""
        as_stored = self.centre is None and self.raw.dtype == float and not self.resident
        if self.keep is not None and as_stored and 2 * len(self) > self.raw.shape[0]:
            with np.errstate(over="ignore", invalid="ignore"):  # in rows that are left out
                return (self.raw @ w).take(self.keep)  # which spares a copy of the rows
        if _SPARSE * np.count_nonzero(w) < len(w) and not self.is_sparse:
            used = w.nonzero()[0]
            return self.scores(used).matvec(w.take(used))
        return self.scores().matvec(w)

    def ranking(self, w: np.ndarray) -> np.ndarray:
        """Return the blend of the stored scores, where equal rows tie exactly, unlike in BLAS."""
        if self.keep is not None and len(self) > self.raw.shape[0] / 2:
            with np.errstate(over="ignore", invalid="ignore"):  # in rows that are left out
                return blend_rows(self.raw, w).take(self.keep)
        return blend_rows(self.stored(), w)

    def tally(self, w: np.ndarray) -> Tally:
        return Tally.of(self.side == 0, self.ranking(w), self.weight, self.strata)

    def take(self, rows: np.ndarray, **changes: Any) -> Block:
        """Return a copy of some rows."""
        fields: dict[str, Any] = {
            "raw": _rows_of(self.raw, rows if self.keep is None else self.keep[rows]),
            "side": self.side[rows],
            "weight": None if self.weight is None else self.weight[rows],
            "keep": None,
            "strata": None,
            "start": 0,
        }
        return replace(self, **(fields | changes))

    def run(self, entries: slice, strata: np.ndarray | None = None, **changes: Any) -> Block:
        """Return a view of consecutive entries."""
        raw, keep = (self.raw, self.keep[entries]) if self.keep is not None else (None, None)
        return Block(
            raw=run_of(self.raw, entries) if raw is None else raw,
            side=self.side[entries],
            weight=None if self.weight is None else self.weight[entries],
            keep=keep,
            strata=strata,
            centre=self.centre,
            start=self.start + entries.start,
            **changes,
        )

    def reweighted(self, weight: np.ndarray) -> Self:
        """Return the same rows and memory with other weights, which here may be 0."""
        if self.resident or self.is_sparse:
            self.scores()
        copied = replace(self, weight=weight)
        copied._matrix = self._matrix
        return copied


def _rows_of(raw: Any, rows: np.ndarray) -> Any:
    """Return some rows of the matrix.

    ``take`` is quicker than indexing, but would first copy an array of another layout.
    """
    if not (isinstance(raw, np.ndarray) and raw.flags.c_contiguous):
        return raw[rows]
    taken, step = np.empty((len(rows), raw.shape[1]), raw.dtype), most_rows(raw.shape[1])
    runs = (slice(start, start + step) for start in range(0, len(rows), step))
    map_in_threads(lambda run: raw.take(rows[run], axis=0, out=taken[run], mode="clip"), runs)
    return taken


def most_rows(n_models: int) -> int:
    """Return the most rows in any block that `split` makes of dense rows."""
    return _IN_PLACE * rows_per_block(n_models)


def rows_per_block(n_models: int) -> int:
    return min(BLOCK_ROWS, max(1024, _BLOCK_ENTRIES // n_models))


def block_rows(raw: Any, copied: bool = False, n_blocks: int = 8) -> int:
    """Return the number of rows for a block of this matrix.

    ``copied`` says that a block may be copied in each pass, and threads want ``n_blocks``.
    """
    if not isinstance(raw, np.ndarray):
        return BLOCK_ROWS
    step = rows_per_block(raw.shape[1])
    if copied or raw.dtype != float:
        return step
    return min(max(step, -(-len(raw) // n_blocks)), _IN_PLACE * step)


def split(
    raw: np.ndarray,
    is_positive: np.ndarray,
    weight: np.ndarray | None,
    n_blocks: int = 8,
    **options: Any,
) -> Iterator[Block]:
    """Cut rows into blocks, without copying the scores."""
    copied = options.get("centre") is not None or not (weight is None or weight.all())
    step = block_rows(raw, copied, n_blocks)
    for start in range(0, raw.shape[0], step):
        rows = slice(start, start + step)
        block = Block.of(
            run_of(raw, rows),
            is_positive[rows],
            None if weight is None else weight[rows],
            start=start,
            **options,
        )
        if len(block):
            yield block
