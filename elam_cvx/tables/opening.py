"""From a file to tables: the readers give its pages, and `infer` gives their schema."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from elam_cvx.files.atomic import StrPath
from elam_cvx.files.content import read_bytes
from elam_cvx.tables.infer.schema import infer_later_schema, infer_schema
from elam_cvx.tables.infer.unnamed import infer_indices
from elam_cvx.tables.notes import warn_of
from elam_cvx.tables.options import FileOptions, warn_of_unheeded
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.page.schema import Schema
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.read.formats import read_grid
from elam_cvx.tables.read.pages import large_file_pages


def read_table(
    path: StrPath,
    *,
    wanted: Collection[str] = (),
    options: FileOptions | None = None,
    checksum: bool = False,
) -> Table:
    """Read a file of any format as one page. ``wanted`` names help to find its header and sheet."""
    name, options = os.fspath(path), options or FileOptions()
    data = read_bytes(name)
    table = _first_page(name, read_grid(name, data, wanted, options), options)
    return replace(table, sha256=hashlib.sha256(data).hexdigest()) if checksum else table


def read_pages(path: str, wanted: Collection[str], options: FileOptions) -> Iterator[Table]:
    """Yield a file's pages, none of which is empty.

    Only Parquet and lines of text can have several. A pipe is read whole.
    """
    grids = large_file_pages(path, wanted, options)
    if (grid := next(grids, None)) is None:
        yield read_table(path, wanted=wanted, options=options)
        return
    following = next(grids, None)
    page = _first_page(path, grid, options, is_paged=following is not None)
    schema = page.schema
    yield page
    while (grid := following) is not None:
        del page  # so that it is freed before another is read
        following = next(grids, None)
        grid = grid.with_plain_text().without_blank_rows()
        schema = infer_later_schema(path, grid, schema, is_last=following is None)
        if len(page := _page(path, grid, schema)):
            yield page


def table_of(frame: Any) -> Table:
    """Wrap a data frame as a table, which is then read by the same rules as a file."""
    if not hasattr(frame, "columns"):
        raise ValueError("X must be a data frame, since this model finds its columns by name.")
    columns = [
        pa.chunked_array([pa.array(cells if cells.dtype.kind in "fiu" else cells.astype("string"))])
        for _, cells in frame.items()
    ]
    return verbatim_table("X", Grid(list(map(str, frame.columns)), columns, range(len(frame))))


def verbatim_table(path: str, grid: Grid) -> Table:
    """Return a table of every row of ``grid``, even one that is blank or looks like totals."""
    return _first_page(path, grid, FileOptions(), is_verbatim=True)


def match_indices(table: SparseTable, width: int, first_index: int | None) -> SparseTable:
    """Return a LIBSVM table with a model's features, whose ``first_index`` may be known."""
    indices = infer_indices(table, width, first_index)
    warn_of(indices.notes)
    return table.with_indices(indices.first_index, width)


def check_options(options: FileOptions, tables: Sequence[Table]) -> None:
    """Warn of the options that apply to none of these files."""
    heeded = {name for table in tables for name in table.schema.heeded}
    warn_of_unheeded(options, [table.path for table in tables], heeded)


def _first_page(
    path: str,
    grid: Grid,
    options: FileOptions,
    *,
    is_paged: bool = False,
    is_verbatim: bool = False,
) -> Table:
    is_verbatim = is_verbatim or grid.is_array or grid.features is not None
    grid = grid.with_plain_text() if is_verbatim else grid.with_plain_text().without_blank_rows()
    schema = infer_schema(
        path, grid, options, is_paged=is_paged, may_have_extra_rows=not is_verbatim
    )
    if not len(page := _page(path, grid, schema)):
        raise ValueError(f"{path} has no rows below its header. Save the table again.")
    return page


def _page(path: str, grid: Grid, schema: Schema) -> Table:
    """Apply a schema to its page: name the columns, drop the extra rows, and give the warnings."""
    warn_of(schema.notes)
    columns = {name: grid.columns[column.position] for name, column in schema.columns.items()}
    if grid.features is not None:
        return SparseTable(path, schema, columns, grid.rows, features=grid.features)
    page = Table(path, schema, columns, grid.rows)
    return page.sliced(schema.has_rule, len(page) - schema.has_totals)
