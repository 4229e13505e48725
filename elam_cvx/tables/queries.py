"""What the boosters' files say about their rows: a weight beside the label, and the queries."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np

from elam_cvx.tables.notes import warn
from elam_cvx.tables.opening import read_table
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.read.libsvm import QUERY
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.spelling import key


def add_queries(table: Table, path: str | None, roles: Roles) -> Roles:
    """Give the table the column ``qid``, from LightGBM's file of each query's number of rows.

    Unless a flag names that column, it becomes the strata; for a stack, the groups.
    """
    if path is None:
        if os.path.isfile(beside := f"{table.path}.query") and not table.get(QUERY):
            warn(f"{beside} was not read, so the rows form no queries. --queries reads it.")
        return roles
    if table.get(QUERY):
        raise ValueError(f"{table.path} has its own {QUERY}, so --queries cannot be used. Drop it.")
    sizes = _read_sizes(path)
    if sizes.sum() != len(table):
        raise ValueError(
            f"The queries of {path} have {sizes.sum():,.0f} rows, and {table.path} has "
            f"{len(table):,}. Each line must be the number of rows of the next query."
        )
    table.add_column(QUERY, np.arange(len(sizes)).repeat(sizes.astype(int)))
    if QUERY in map(key, roles.named().values()):
        return roles
    role = "group" if roles.is_raw else "strata"
    if getattr(roles, role) is not None:
        raise ValueError(
            f"--queries and --{role} both sort the rows into sets. Drop one, or name the queries' "
            f"column, {QUERY}, in another flag."
        )
    return replace(roles, group=QUERY) if roles.is_raw else replace(roles, strata=QUERY)


def _read_sizes(path: str) -> np.ndarray:
    table = read_table(path, options=FileOptions(no_header=True))
    if len(table.names) > 1:
        raise ValueError(f"{path} must have one number a line: each query's number of rows.")
    sizes = table.numbers(table.names[0])
    if (bad := (sizes < 0) | (sizes % 1 > 0)).any():
        row = table.row(int(bad.argmax()))
        raise ValueError(f"{path}, row {row}: {sizes[bad][0]:g} is not a number of rows.")
    return sizes
