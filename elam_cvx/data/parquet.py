"""The package's one reader of Parquet: a file, a folder of files, or an Arrow data set.

`ParquetFiles` lists the files and settles one schema for them. Its pieces are read in batches,
by a streamed fit through `data.parquet_rows`, and by the commands through ``tables``.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import FileSelector, FileSystem, FileType
from pyarrow.parquet import ParquetFile

# The names under which pandas and Dask store an index that has none.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_KEY = re.compile(r"-?\d{1,18}")  # fits in 64 bits
_BUFFER_BYTES = 2**16  # for each column; without a buffer, Arrow loads a whole row group
# Tables that keep replaced files on disk: the folder that lists the current ones, and the ending
# of a file in it.
_TABLE_LOGS = {
    "Delta": ("_delta_log", ""),
    "Hudi": (".hoodie", ""),
    "Iceberg": ("metadata", ".metadata.json"),
}


@contextmanager
def _naming_damage(name: object) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise ValueError(
            f"{name} is damaged Parquet, or not Parquet: cannot read it ({error}). Save it again."
        ) from None


@dataclass(frozen=True, eq=False)
class FilePiece:
    """A Parquet file, or one of its row groups.

    Attributes
    ----------
    keys : mapping
        The columns whose value the names of its folders give, as in ``run=3``.
    ranges : mapping
        The index columns that pandas stored as a range, for the rows of this piece.
    """

    path: str
    fragment: ds.ParquetFileFragment
    schema: pa.Schema
    keys: Mapping[str, str | None] = field(default_factory=dict)
    ranges: Mapping[str, range] = field(default_factory=dict)
    row_group: int | None = None

    @property
    def place(self) -> str:
        return f"row group {self.row_group} of {self.path}"

    def count_rows(self) -> int:
        about = self.fragment.metadata
        return int((about if self.row_group is None else about.row_group(self.row_group)).num_rows)

    def split(self) -> Iterator[FilePiece]:
        """Yield a piece for each row group."""
        start = 0
        for group in range(self.fragment.metadata.num_row_groups):
            ranges = {name: values[start:] for name, values in self.ranges.items()}
            yield (piece := replace(self, ranges=ranges, row_group=group))
            start += piece.count_rows()

    def batches(
        self, columns: Sequence[str], n_rows: int, *, threads: bool = False
    ) -> Iterator[pa.Table]:
        """Yield these columns, in the schema's types, up to ``n_rows`` rows at a time."""
        groups = None if self.row_group is None else [self.row_group]
        with _naming_damage(self.path), self.fragment.open() as stream:
            file = ParquetFile(
                stream, metadata=self.fragment.metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
            present = set(self.fragment.physical_schema.names)
            stored, start = [name for name in columns if name in present], 0
            for batch in file.iter_batches(n_rows, groups, stored, use_threads=threads):
                batch.validate(full=True)
                yield pa.table({name: self._column(name, batch, start) for name in columns})
                start += len(batch)

    def _column(self, name: str, batch: pa.RecordBatch, start: int) -> pa.Array:
        if batch.schema.get_field_index(name) >= 0:
            values = batch[name]
        elif name in self.ranges:
            values = pa.array(self.ranges[name][start : start + len(batch)])
        else:
            values = pa.repeat(self.keys.get(name), len(batch))
        kind = self.schema.field(name).type
        return values if values.type == kind else values.cast(kind, safe=False)


@dataclass(frozen=True, eq=False)
class DatasetPiece:
    """A user's Arrow data set, or a fragment of it, which is read with its own options."""

    place: str
    rows: ds.Dataset | ds.Fragment
    schema: pa.Schema | None = None  # a fragment is read in that of its data set

    def split(self) -> Iterator[DatasetPiece]:
        """Yield a piece for each row group, or else this one."""
        if not isinstance(self.rows, ds.ParquetFileFragment):
            yield self
            return
        for part in self.rows.split_by_row_group():
            yield replace(
                self, place=f"row group {part.row_groups[0].id} of {part.path}", rows=part
            )

    def batches(self, columns: Sequence[str], n_rows: int) -> Iterator[pa.Table]:
        """Yield these columns, up to ``n_rows`` rows at a time."""
        batches = self.rows.to_batches(
            columns=list(columns),
            batch_size=n_rows,
            batch_readahead=1,
            fragment_readahead=1,
            use_threads=False,
            **({} if self.schema is None else {"schema": self.schema}),
        )
        return (pa.table(batch) for batch in batches if len(batch))


class ParquetFiles:
    """A list of Parquet files with one schema, which every reader of their rows shares.

    Left alone, Arrow takes the first file's columns and types for those of all.

    Parameters
    ----------
    source : path or pyarrow.dataset.Dataset
    content : bytes, optional
        The content of the file ``source``, if it has been read or unpacked already.

    Attributes
    ----------
    schema : pyarrow.Schema
    index : list of str
        The columns that pandas or Dask stored as a frame's index.
    keys : list of str
        The columns whose values are in the names of folders.
    columns : list of str
        All the others.
    files : list of FilePiece
        In the order of their rows. It is empty for an Arrow data set.
    """

    def __init__(self, source: Any, content: bytes | None = None) -> None:
        self._dataset = source if isinstance(source, ds.Dataset) else None
        if self._dataset is None:
            root, self._fragments = _open(os.fspath(source), content)
        else:
            self._fragments = _fragments_of(self._dataset)
            folders = [posixpath.dirname(each.path) for each in self._fragments]
            root = posixpath.commonpath(folders) if folders else ""
        paths = [each.path if root or self._dataset else str(source) for each in self._fragments]
        keys = [_keys_in(each.path.removeprefix(root) if root else "") for each in self._fragments]
        self._names: dict[str, set[str]] = {}  # each file's columns
        self._types: dict[str, dict[pa.DataType, str]] = {}  # each column's, with a file of each
        index, ranges = set[str](), []
        for path, fragment in zip(paths, self._fragments, strict=True):
            with _naming_damage(path):
                stored = fragment.physical_schema
                index.update(_index_columns(stored))
                ranges.append(_index_ranges(fragment) if self._dataset is None else {})
            self._survey(path, [*(pa.field(name, pa.int64()) for name in ranges[-1]), *stored])
            index.update(ranges[-1])
        self.schema = self._common_schema(keys)
        index.update(_index_columns(self.schema))
        in_folders = {name for own in keys for name in own}
        names = self.schema.names
        self.index = [name for name in names if name in index]
        self.keys = [n for n in names if n in in_folders or (self._types and n not in self._types)]
        self.columns = [name for name in names if name not in index and name not in self.keys]
        self.files = [
            FilePiece(path, fragment, self.schema, own_keys, own_ranges)
            for path, fragment, own_keys, own_ranges in zip(
                paths, self._fragments, keys, ranges, strict=True
            )
            if self._dataset is None
        ]

    def _survey(self, path: str, fields: Sequence[pa.Field]) -> None:
        names = self._names[path] = set()
        for each in fields:
            if each.name in names:
                raise ValueError(f"{path} has two columns named {each.name!r}. Rename one.")
            names.add(each.name)
            self._types.setdefault(each.name, {}).setdefault(each.type, path)

    def _common_schema(self, keys: Sequence[Mapping[str, str | None]]) -> pa.Schema:
        """Give each column the narrowest type that holds its values in all the files."""
        widest = {name: _widest(kinds) or next(iter(kinds)) for name, kinds in self._types.items()}
        if self._dataset is not None:  # its own choice of columns and types stands, if it can
            given = self._dataset.schema
            mixed = {name for name, kinds in self._types.items() if len(kinds) > 1}
            fields = [f.with_type(widest[f.name]) if f.name in mixed else f for f in given]
            return pa.schema(fields, given.metadata)
        for name in dict.fromkeys(name for own in keys for name in own if name not in widest):
            whole = all(_WHOLE_KEY.fullmatch(own.get(name) or "0") for own in keys)
            widest[name] = pa.int64() if whole else pa.string()
        return pa.schema(widest)

    def check(self, names: Sequence[str]) -> None:
        """Refuse the columns among ``names`` on which the files disagree."""
        for name in filter(self._types.__contains__, names):
            types = self._types[name]
            holder = next(iter(types.values()))
            for path, present in self._names.items():
                if name not in present:
                    raise ValueError(
                        f"{path} has no column {name!r}, which {holder} has. "
                        "Give every file the same columns, or name the ones to use."
                    )
            if _widest(types) is None:
                found = ", but ".join(f"{kind} in {path}" for kind, path in types.items())
                raise ValueError(f"The column {name!r} holds {found}. Store it as one type.")

    def pieces(self) -> list[FilePiece | DatasetPiece]:
        """Split the rows into pieces that threads or workers can read independently."""
        wholes: Sequence[FilePiece | DatasetPiece] = self.files
        if _can_split(self._dataset):
            wholes = [DatasetPiece(each.path, each, self.schema) for each in self._fragments]
        elif self._dataset is not None:
            wholes = [DatasetPiece("the data set", self._dataset)]
        return [piece for whole in wholes for piece in whole.split()]

    def count_rows(self) -> int:
        """Count the rows of `files`."""
        return sum(file.count_rows() for file in self.files)

    def unpacked_bytes(self) -> int:
        """Estimate the memory that all rows of `files` take, at no less than 8 bytes a cell."""
        total = 0
        for about in (file.fragment.metadata for file in self.files):
            stored = sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups))
            total += max(stored, 8 * about.num_rows * about.num_columns)
        return total

    def stamps(self) -> list[tuple[int, int | None]]:
        """Return each file's size and time of change."""
        found = (each.filesystem.get_file_info(each.path) for each in self._fragments)
        return [(about.size, about.mtime_ns) for about in found]


def _open(source: str, content: bytes | None) -> tuple[str, list[ds.ParquetFileFragment]]:
    """Return the folder, or "" for a single file, and the files in the order of their rows.

    Names that start with ``_`` or ``.`` are passed over, and extensions play no part.
    """
    if content is not None:
        # In Arrow's own memory: a thread of Arrow's that frees Python's at exit aborts the process.
        buffer = pa.scalar(content, pa.large_binary()).as_buffer()
        return "", [ds.ParquetFileFormat().make_fragment(buffer)]
    try:
        system, root = FileSystem.from_uri(source if "://" in source else os.path.abspath(source))
        listing = ds.dataset(root, pa.schema([]), "parquet", system)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{source}: cannot read such a file or folder ({error}).") from None
    if system.get_file_info(root).type == FileType.File:
        return "", list(listing.get_fragments())
    _refuse_logged_tables(source, root, listing)
    return root, sorted(listing.get_fragments(), key=lambda each: _by_number(each.path))


def _by_number(path: str) -> list[Any]:
    """Return a sort key that puts ``part.2`` before ``part.10``, as Dask does."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path))]


def _refuse_logged_tables(source: str, root: str, listing: ds.FileSystemDataset) -> None:
    """Refuse a folder that is, holds or is part of a table whose log says which files count."""
    top = PurePosixPath(root)
    while "=" in top.name or top.name == "data":  # a partition, or Iceberg's folder of files
        top = top.parent
    parents = {folder for path in listing.files for folder in PurePosixPath(path).parents}
    for folder in sorted(parents):
        if "=" in folder.name or not folder.is_relative_to(top):
            continue
        for kind, (log, ending) in _TABLE_LOGS.items():
            if listing.filesystem.get_file_info(str(folder / log)).type != FileType.Directory:
                continue
            entries = listing.filesystem.get_file_info(FileSelector(str(folder / log)))
            if not ending or any(entry.path.endswith(ending) for entry in entries):
                raise ValueError(
                    f"{source} holds files of a {kind} table (see {folder / log}), which keeps "
                    "replaced and deleted rows on disk. Export its current rows as plain Parquet; "
                    "or, in Python, pass the Arrow data set that the table's own library gives."
                )


def _can_split(dataset: ds.Dataset | None) -> bool:
    """Tell whether a data set is just its files. Arrow lists no fragments of a filtered one."""
    if not isinstance(dataset, ds.FileSystemDataset):
        return False
    try:
        dataset.get_fragments()
    except ValueError:
        return False
    return True


def _fragments_of(dataset: ds.Dataset) -> list[ds.FileFragment]:
    """Return the files behind a data set; one that is held in memory has none."""
    if _can_split(dataset):
        return list(dataset.get_fragments())
    if isinstance(dataset, ds.FileSystemDataset):
        return [dataset.format.make_fragment(path, dataset.filesystem) for path in dataset.files]
    children = dataset.children if isinstance(dataset, ds.UnionDataset) else []
    return [fragment for child in children for fragment in _fragments_of(child)]


def _keys_in(path: str) -> dict[str, str | None]:
    folders = (part.partition("=") for part in path.split("/")[:-1] if "=" in part)
    return {
        unquote(name): None if text == _NULL_KEY else unquote(text) for name, _, text in folders
    }


def _stored_index(schema: pa.Schema) -> list[Any]:
    return list((schema.pandas_metadata or {}).get("index_columns", ()))


def _index_columns(schema: pa.Schema) -> list[str]:
    named = [entry for entry in _stored_index(schema) if isinstance(entry, str)]
    return [*named, *filter(UNNAMED_INDEX.fullmatch, schema.names)]


def _index_ranges(fragment: ds.ParquetFileFragment) -> dict[str, range]:
    """Return the named indexes of evenly spaced ids, of which pandas stores only the ends."""
    schema, found = fragment.physical_schema, {}
    for entry in _stored_index(schema):
        if isinstance(entry, dict) and entry["name"] and entry["name"] not in schema.names:
            ids = range(entry["start"], entry["stop"], entry["step"])
            if len(ids) == fragment.metadata.num_rows:
                found[str(entry["name"])] = ids
    return found


def _widest(types: Mapping[pa.DataType, str]) -> pa.DataType | None:
    """Return the narrowest type that holds all of ``types``, if there is one."""
    kinds = list(types)
    if len(kinds) == 1:
        return kinds[0]
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    if any(map(pa.types.is_floating, kinds)) and any(map(pa.types.is_integer, kinds)):
        kinds.append(pa.float64())
    try:
        schemas = [pa.schema([("column", kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """Convert a column, with floats in place of decimals."""
    return (column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column).to_numpy()
