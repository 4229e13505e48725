"""The rows of Parquet files as a source for the sums, read again for each pass."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np

from elam_cvx.data.block import most_rows
from elam_cvx.data.parquet import DatasetPiece, FilePiece, ParquetFiles, is_numeric, to_numpy
from elam_cvx.data.streams import Part, StreamSource
from elam_cvx.summation import merge_all
from elam_cvx.threads import in_threads
from elam_cvx.validation.columns import as_floats

T = TypeVar("T")


class ParquetSource(StreamSource):
    """A source whose rows are read again for each pass, a row group at a time for each thread."""

    rereads = True

    def __init__(
        self, files: ParquetFiles, names: Sequence[str], target: str, weight: str | None
    ) -> None:
        self.n_models = len(names)
        self._names, self._target, self._weight = list(names), target, weight
        numeric = [*names, *([] if weight is None else [weight])]
        files.check([*numeric, target])
        for name in numeric:
            if not is_numeric(kind := files.schema.field(name).type):
                raise ValueError(f"scores: column {name!r} holds {kind}, not numbers.")
        self._files, self._pieces, self._stamps = files, files.pieces(), files.stamps()

    def has_changed(self) -> bool:
        return self._files.stamps() != self._stamps

    def selecting(self, columns: Sequence[int]) -> Self:
        """Keep these columns. The others are not even read."""
        if self._changes:
            return super().selecting(columns)
        copied = copy.copy(self)
        copied.n_models, copied._names = len(columns), [self._names[j] for j in columns]
        return copied

    def over_stored(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        def over_piece(piece: FilePiece | DatasetPiece) -> T | None:
            return merge_all(merge, map(function, self._parts(piece)))

        with in_threads(over_piece, self._pieces) as results:
            return merge_all(merge, results)

    def _parts(self, piece: FilePiece | DatasetPiece) -> Iterator[Part]:
        columns = [*self._names, self._target, *([] if self._weight is None else [self._weight])]
        start = 0
        for batch in piece.batches(list(dict.fromkeys(columns)), most_rows(self.n_models or 1)):
            arrays = [to_numpy(batch[name]) for name in columns]
            named = zip(arrays, self._names, strict=False)
            floats = [as_floats(array, f"Column {name!r} of scores") for array, name in named]
            scores = np.array(floats, dtype=float).reshape(-1, len(batch)).T
            weight = None if self._weight is None else arrays[-1]
            where = f" after the first {start:,}" if start else ""
            yield Part.of(
                scores, arrays[self.n_models], weight, self._names, f"{where} of {piece.place}"
            )
            start += len(batch)
