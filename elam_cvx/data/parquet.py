"""A Parquet data set, read again for each pass, one row group at a time for each thread."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from elam_cvx.data.block import most_rows
from elam_cvx.data.streams import Part, StreamSource
from elam_cvx.summation import merge_all
from elam_cvx.threads import in_threads

T = TypeVar("T")


class ParquetFiles:
    """One list of files and one schema, whoever reads the rows.

    Left alone, Arrow takes the first file's columns and types for those of all.

    Attributes
    ----------
    dataset : pyarrow.dataset.Dataset
    columns : list of str
        Those stored in the files: not a saved index, and not the keys in folders' names.
    """

    def __init__(self, source: Any) -> None:
        given = isinstance(source, ds.Dataset)
        try:
            dataset = source if given else _discover(source)
            self._schemas = {
                fragment.path: fragment.physical_schema
                for fragment in dataset.get_fragments()
                if isinstance(fragment, ds.FileFragment)
            }
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"scores: cannot read {source} as Parquet: {error}") from error
        stored: dict[str, dict[pa.DataType, str]] = {}
        for path, schema in self._schemas.items():
            for field in schema:
                stored.setdefault(field.name, {}).setdefault(field.type, path)
        self._types = stored
        fields = {field.name: field for field in dataset.schema}
        for name, types in stored.items():
            differs = len(types) > 1 if name in fields else not given
            if differs and (field := _unified(name, types)) is not None:
                fields[name] = field
        schema = pa.schema(fields.values(), dataset.schema.metadata)
        if self._schemas and schema != dataset.schema:
            fragments = list(dataset.get_fragments())
            dataset = ds.FileSystemDataset(fragments, schema, dataset.format, dataset.filesystem)
        self.dataset: ds.Dataset = dataset
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in index if isinstance(name, str)] + ["__index_level_0__"]
        self.columns = [n for n in fields if (n in stored or not self._schemas) and n not in index]

    def check(self, names: Sequence[str]) -> None:
        """Refuse columns on which the files disagree."""
        for name in filter(self._types.__contains__, names):
            types = self._types[name]
            holder = next(iter(types.values()))
            for path, schema in self._schemas.items():
                if name not in schema.names:
                    raise ValueError(
                        f"scores: {path} has no column {name!r}, which {holder} "
                        "has. Give every file the same columns, or name the ones to use."
                    )
            if _unified(name, types) is None:
                found = ", but ".join(f"{kind} in {path}" for kind, path in types.items())
                raise ValueError(f"scores: column {name!r} holds {found}. Store it as one type.")

    def pieces(self) -> list[ds.Fragment]:
        return [
            piece
            for fragment in self.dataset.get_fragments()
            for piece in (
                fragment.split_by_row_group()
                if isinstance(fragment, ds.ParquetFileFragment)
                else [fragment]
            )
        ]

    def stamps(self) -> list[tuple[int, int | None]]:
        """Each file's size and time of change."""
        found = self.dataset.filesystem.get_file_info(list(self._schemas)) if self._schemas else []
        return [(about.size, about.mtime_ns) for about in found]


def _discover(source: Any) -> ds.Dataset:
    """Names that start with ``_`` or ``.`` are passed over, and extensions play no part."""
    path = os.path.abspath(source) if os.path.exists(source) else source
    return ds.dataset(path, format="parquet", partitioning=None if os.path.isfile(path) else "hive")


def _unified(name: str, types: Any) -> pa.Field | None:
    """The narrowest type that holds them all, if there is one."""
    kinds = list(types)
    if len(kinds) > 1:
        kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
        if any(map(pa.types.is_floating, kinds)) and any(map(pa.types.is_integer, kinds)):
            kinds.append(pa.float64())
    try:
        schemas = [pa.schema([(name, kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        return None


class ParquetSource(StreamSource):
    def __init__(
        self, files: ParquetFiles, names: Sequence[str], target: str, weight: str | None
    ) -> None:
        self.n_models, self._schema = len(names), files.dataset.schema
        self._names, self._target, self._weight = list(names), target, weight
        numeric = [*names, *([] if weight is None else [weight])]
        files.check([*numeric, target])
        for name in numeric:
            kind = self._schema.field(name).type
            if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
                raise ValueError(f"scores: column {name!r} holds {kind}, not numbers.")
        self._files, self._pieces, self._stamps = files, files.pieces(), files.stamps()

    def has_changed(self) -> bool:
        return self._files.stamps() != self._stamps

    def selecting(self, columns: Sequence[int]) -> Self:
        """The others are not even read."""
        if self._changes:
            return super().selecting(columns)
        twin = copy.copy(self)
        twin.n_models, twin._names = len(columns), [self._names[j] for j in columns]
        return twin

    def over_stored(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        def over_piece(piece: ds.Fragment) -> T | None:
            return merge_all(merge, map(function, self._parts(piece)))

        with in_threads(over_piece, self._pieces) as results:
            return merge_all(merge, results)

    def _parts(self, piece: ds.Fragment) -> Iterator[Part]:
        columns = [*self._names, self._target, *([] if self._weight is None else [self._weight])]
        place = "the data set"
        if isinstance(piece, ds.ParquetFileFragment):
            place = f"row group {piece.row_groups[0].id} of {piece.path}"
        start = 0
        for batch in piece.to_batches(
            schema=self._schema,
            columns=columns,
            batch_size=most_rows(self.n_models or 1),
            batch_readahead=1,
            use_threads=False,
        ):
            if not len(batch):
                continue
            arrays = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
            scores = np.array(arrays[: self.n_models], dtype=float).reshape(-1, len(batch)).T
            weight = None if self._weight is None else arrays[-1]
            where = f" after the first {start:,} of {place}" if start else f" of {place}"
            yield Part.of(scores, arrays[self.n_models], weight, self._names, where)
            start += len(batch)
