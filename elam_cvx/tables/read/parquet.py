"""Pages of a Parquet file or folder, all of which come from `data.parquet`.

That module is imported late, since most commands read no Parquet.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from elam_cvx.files.limits import check_size, check_width, max_bytes
from elam_cvx.tables.options import OF_PARQUET
from elam_cvx.tables.page.cells import FLOAT_BYTES
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.spelling import key

if TYPE_CHECKING:
    from elam_cvx.data.parquet import ParquetFiles

MAGIC = b"PAR1"


def holds_parquet(path: str) -> bool:
    """Tell whether ``path`` is a Parquet file, or a folder with some."""
    files = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    return _starts_as_parquet(path) or any(map(_starts_as_parquet, files))


def is_large_parquet(path: str) -> bool:
    """Tell whether ``path`` is a folder of Parquet files, or one that is too large to load."""
    if not _starts_as_parquet(path):
        return holds_parquet(path)
    from pyarrow.parquet import read_metadata

    try:
        about = read_metadata(path)
    except (pa.ArrowException, OSError):
        return False  # the ordinary reader says what is wrong with it
    return FLOAT_BYTES * about.num_rows * about.num_columns > max_bytes()


def read_parquet(path: str, data: bytes) -> Grid:
    """Return all the rows of a file whose content is ``data``."""
    from elam_cvx.data.parquet import ParquetFiles

    files = ParquetFiles(path, data)
    names, n_rows = files.schema.names, files.count_rows()
    check_width(path, len(names))
    check_size(path, files.unpacked_bytes())
    return first_rows(files, names, max(n_rows, 1))


def first_rows(files: ParquetFiles, names: Sequence[str], n_rows: int) -> Grid:
    """Return these columns of the first ``n_rows`` rows, from as many files as that takes."""
    parts, n_read = [], 0
    for batch in _batches(files, names, n_rows):
        parts.append(batch)
        if (n_read := n_read + len(batch)) >= n_rows:
            break
    return _grid(pa.concat_tables(parts or [files.schema.empty_table().select(names)])[:n_rows], 0)


def parquet_pages(path: str, wanted: Collection[str], page_bytes: int) -> Iterator[Grid]:
    """Yield the pages of a folder, or of a file that is at least two pages long.

    A key in the folders' names is a column only if it is ``wanted``.
    """
    from elam_cvx.data.parquet import ParquetFiles

    files, n_read = ParquetFiles(path), 0
    named = set(map(key, wanted))
    names = [n for n in files.schema.names if n not in files.keys or key(n) in named]
    check_width(path, len(names))
    files.check(names)
    page_rows = max(1, page_bytes // (FLOAT_BYTES * len(names)))
    if os.path.isfile(path) and files.count_rows() < 2 * page_rows:
        return
    for batch in _batches(files, names, page_rows):
        yield _grid(batch, n_read)
        n_read += len(batch)


def _starts_as_parquet(path: str) -> bool:
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    with open(path, "rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def _batches(files: ParquetFiles, names: Sequence[str], n_rows: int) -> Iterator[pa.Table]:
    return (batch for file in files.files for batch in file.batches(names, n_rows, threads=True))


def _grid(batch: pa.Table, n_before: int) -> Grid:
    rows = range(n_before + 1, n_before + len(batch) + 1)
    return Grid(batch.column_names, batch.columns, rows, heeded=OF_PARQUET)
