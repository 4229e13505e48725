"""LightGBM's file of queries, which has each query's number of rows."""

from __future__ import annotations

import os

import numpy as np

from elam_cvx.tables.notes import warn
from elam_cvx.tables.opening import read_table
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.grid import QUERY
from elam_cvx.tables.page.table import Table


def with_queries(table: Table, path: str) -> Table:
    """Return the table with the column ``qid``, which numbers the queries of the file ``path``."""
    if table.get(QUERY):
        raise ValueError(f"{table.path} has its own {QUERY}, so --queries cannot be used. Drop it.")
    sizes = _read_sizes(path)
    if sizes.sum() != len(table):
        raise ValueError(
            f"The queries of {path} have {sizes.sum():,.0f} rows, and {table.path} has "
            f"{len(table):,}. Each line must be the number of rows of the next query."
        )
    return table.with_numbers({QUERY: np.arange(len(sizes)).repeat(sizes.astype(int))})


def warn_of_unread_queries(table: Table) -> None:
    """Warn of a file of queries beside the table, which LightGBM would have read unasked."""
    if os.path.isfile(beside := f"{table.path}.query") and not table.get(QUERY):
        warn(f"{beside} was not read, so the rows form no queries. --queries reads it.")


def _read_sizes(path: str) -> np.ndarray:
    table = read_table(path, options=FileOptions(no_header=True))
    if len(table.names) > 1:
        raise ValueError(f"{path} must have one number a line: each query's number of rows.")
    sizes = table.numbers(table.names[0])
    if (bad := (sizes < 0) | (sizes % 1 > 0)).any():
        row = table.row(int(bad.argmax()))
        raise ValueError(f"{path}, row {row}: {sizes[bad][0]:g} is not a number of rows.")
    return sizes
