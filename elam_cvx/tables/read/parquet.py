"""Parquet files and folders."""

from __future__ import annotations

import os

import pyarrow as pa
from pyarrow.parquet import read_metadata

from elam_cvx.files.limits import check_size, check_width, max_bytes
from elam_cvx.tables.options import OF_PARQUET
from elam_cvx.tables.page.grid import Grid


def _read_parquet(path: str, data: bytes) -> Grid:
    from elam_cvx.data.parquet import ParquetFiles

    files = ParquetFiles(path, data)
    names, n_rows = files.schema.names, files.count_rows()
    check_width(path, len(names))
    check_size(path, files.unpacked_bytes())
    batches = files.files[0].batches(names, max(n_rows, 1), threads=True)
    table = pa.concat_tables(list(batches) or [files.schema.empty_table()])
    return Grid(names, table.columns, range(1, len(table) + 1), heeded=OF_PARQUET)


def starts_as_parquet(path: str) -> bool:
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    with open(path, "rb") as stream:
        return stream.read(4) == b"PAR1"


def holds_parquet(path: str) -> bool:
    """Tell whether it is such a file, or a folder with some."""
    files = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    return starts_as_parquet(path) or any(map(starts_as_parquet, files))


def is_large_parquet(path: str) -> bool:
    """Tell whether ``path`` is a folder of Parquet files, or one that is too large to load."""
    if not starts_as_parquet(path):
        return holds_parquet(path)
    try:
        about = read_metadata(path)
    except (pa.ArrowException, OSError):
        return False  # the ordinary reader says what is wrong with it
    return 8 * about.num_rows * about.num_columns > max_bytes()
