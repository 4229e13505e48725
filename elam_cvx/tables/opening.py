"""From a file to tables."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from elam_cvx.files.atomic import StrPath
from elam_cvx.files.content import read_bytes
from elam_cvx.tables.options import FileOptions, warn_of_unheeded
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.page.table import SparseTable, Table
from elam_cvx.tables.read.formats import read_grid
from elam_cvx.tables.read.pages import _parquet_pages, _text_pages
from elam_cvx.tables.read.parquet import holds_parquet


def read_table(
    path: StrPath,
    *,
    wanted: Collection[str] = (),
    options: FileOptions | None = None,
    checksum: bool = False,
) -> Table:
    """Read a file of any format; ``wanted`` column names help to find the header and the sheet."""
    name, options = os.fspath(path), options or FileOptions()
    data = read_bytes(name)
    grid = read_grid(name, data, wanted, options)
    table = (
        Table(name, grid, options.decimal, tidy=not grid.is_array)
        if grid.features is None
        else SparseTable(name, grid, options.first_index)
    )
    table.sha256 = hashlib.sha256(data).hexdigest() if checksum else None
    return table


def check_options(options: FileOptions, tables: Sequence[Table]) -> None:
    """Warn of the options that apply to none of these files."""
    heeded = {name for table in tables for name in table.schema.heeded}
    warn_of_unheeded(options, [table.path for table in tables], heeded)


def table_of(frame: Any) -> Table:
    """Wrap a data frame as a table, which is then read by the same rules as a file."""
    if not hasattr(frame, "columns"):
        raise ValueError("X must be a data frame, since this model finds its columns by name.")
    columns = [
        pa.chunked_array([pa.array(cells if cells.dtype.kind in "fiu" else cells.astype("string"))])
        for _, cells in frame.items()
    ]
    return Table("X", Grid(list(map(str, frame.columns)), columns, range(len(frame))), tidy=False)


def open_table(path: str, wanted: Collection[str], options: FileOptions) -> Table:
    """Open a table, in pages if it is Parquet or lines of text and over two pages long.

    A pipe is read whole.
    """
    grids: Iterator[Grid] = iter(())
    if holds_parquet(path):
        grids = _parquet_pages(path, wanted)
    elif os.path.isfile(path):
        grids = _text_pages(path, wanted, options)
    if (first := next(grids, None)) is None:
        return read_table(path, wanted=wanted, options=options)
    return Table(path, first, options.decimal, tidy=not first.is_array, rest=grids)
