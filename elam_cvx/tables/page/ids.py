"""The cells of a column of ids."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.page.table import Table
from elam_cvx.text import shown


def id_fault(table: Table, name: str) -> str | None:
    """Return words for the first id that is missing or repeated, or None if there is none."""
    ids = table.text(name)
    blank = pc.index(ids, "").as_py()
    if blank >= 0:
        return f"{table.where(name, blank)}: the id is missing"
    with suppress(pa.ArrowInvalid):  # sorting numbers is far quicker than hashing text
        if np.diff(np.sort(ids.cast(pa.int64()).to_numpy())).all():
            return None
    n_repeats = len(ids) - len(pc.unique(ids))
    if not n_repeats:
        return None
    cells, codes = table.distinct(name)
    again = int((codes != np.arange(len(codes))).argmax())
    return (
        f"{table.where(name, again)}: the id {shown(cells[codes[again]])} is repeated from row "
        f"{table.row(codes[again])}" + (f", one of {n_repeats:,} repeats" if n_repeats > 1 else "")
    )


def unique_ids(table: Table, name: str) -> pa.ChunkedArray:
    """Return the ids, and refuse any that is missing or repeated."""
    if fault := id_fault(table, name):
        raise ValueError(f"{fault}. To join files, each row needs an id of its own.")
    return table.text(name)


def id_codes(table: Table, name: str) -> np.ndarray:
    """Return a code that the rows of one id share. A row without an id has a code of its own."""
    cells, codes = table.distinct(name)
    if "" not in cells:
        return codes
    return np.where(codes == cells.index(""), -1 - np.arange(len(codes)), codes)


def read_ids(table: Table, name: str | None, n_before: int = 0) -> np.ndarray:
    """Return the ids to write. Without a column, the rows are counted on from ``n_before``."""
    if name is None:
        return np.arange(n_before + 1, n_before + len(table) + 1)
    return table.text(name).to_numpy()
