"""A Parquet data set, read again for each pass, one row group at a time for each thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from elam_cvx.pairs.block import rows_per_block
from elam_cvx.pairs.streams import Part, StreamRows
from elam_cvx.pairs.summation import merge_all
from elam_cvx.pairs.threads import in_threads

T = TypeVar("T")


def open_dataset(source: Any) -> ds.Dataset:
    if isinstance(source, ds.Dataset):
        return source
    try:
        return ds.dataset(source, format="parquet", partitioning="hive")
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"scores: cannot read {source} as Parquet: {error}") from error


class ParquetRows(StreamRows):
    def __init__(
        self, dataset: ds.Dataset, names: Sequence[str], target: str, weight: str | None
    ) -> None:
        self.n_models, self._schema = len(names), dataset.schema
        self._names, self._target, self._weight = list(names), target, weight
        for name in (*names, *([] if weight is None else [weight])):
            kind = dataset.schema.field(name).type
            if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
                raise ValueError(f"scores: column {name!r} holds {kind}, not numbers.")
        self._pieces = [
            piece
            for fragment in dataset.get_fragments()
            for piece in (
                fragment.split_by_row_group()
                if isinstance(fragment, ds.ParquetFileFragment)
                else [fragment]
            )
        ]

    def over_parts(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        def over_piece(piece: ds.Fragment) -> T | None:
            return merge_all(merge, map(function, self._parts(piece)))

        return merge_all(merge, in_threads(over_piece, self._pieces))

    def _parts(self, piece: ds.Fragment) -> Iterator[Part]:
        columns = [*self._names, self._target, *([] if self._weight is None else [self._weight])]
        place = "the data set"
        if isinstance(piece, ds.ParquetFileFragment):
            place = f"row group {piece.row_groups[0].id} of {piece.path}"
        start = 0
        for batch in piece.to_batches(
            schema=self._schema,
            columns=columns,
            batch_size=rows_per_block(self.n_models),
            batch_readahead=1,
            use_threads=False,
        ):
            arrays = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
            scores = np.array(arrays[: self.n_models], dtype=float).T
            weight = None if self._weight is None else arrays[-1]
            where = f" after the first {start:,} of {place}" if start else f" of {place}"
            yield Part.of(scores, arrays[self.n_models], weight, self._names, where)
            start += len(batch)
