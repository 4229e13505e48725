"""Bring several files' rows into one order: by their ids, or by position if they have none."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.infer.ids import infer_join_columns
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.ids import id_fault, unique_ids
from elam_cvx.tables.page.table import Table
from elam_cvx.text import listed


def join(
    tables: Sequence[Table], id_name: str | None, has_labels_file: bool = False
) -> list[Table]:
    """Return the tables with their rows in the first one's order, and report faulty ids.

    With ``has_labels_file`` the last table holds labels, and may have more rows than the others.
    """
    first = tables[0]
    if len(tables) == 1:
        if id_name is not None and (fault := id_fault(first, first.find(id_name, "--id"))):
            warn(f"{fault}. Every row is kept.")
        return [first]
    if not (names := infer_join_columns(tables, id_name, has_labels_file)):
        check_by_position(tables)
        return list(tables)
    ids = [unique_ids(table, name) for table, name in zip(tables, names, strict=True)]
    joined = [first]
    for table, own in zip(tables[1:], ids[1:], strict=True):
        if own.equals(ids[0]):
            joined.append(table)
            continue
        positions = positions_in(table, own, first, ids[0])
        if len(table) > len(first) and has_labels_file and table is tables[-1]:
            warn(f"{table.path}: left out {len(table) - len(first):,} ids that have no scores.")
        elif len(table) > len(first):
            raise ValueError(_lacking(first, table, own, pc.invert(pc.is_in(own, ids[0]))))
        joined.append(table.take(positions))
    return joined


def check_by_position(tables: Sequence[Table]) -> None:
    """Refuse tables of different lengths, and warn that their rows are matched by position."""
    first = tables[0]
    for table in tables[1:]:
        if len(table) != len(first):
            raise ValueError(
                f"{first.path} has {len(first):,} rows and {table.path} has {len(table):,}, and "
                "there are no ids to join them on. Give each the same rows in the same order."
            )
    warn(
        f"Joined {listed([table.path for table in tables], 5)} by position, as there are no ids "
        "to go by. Their rows must be in the same order."
    )


def positions_in(
    table: Table, ids: pa.ChunkedArray, other: Table, wanted: pa.ChunkedArray
) -> np.ndarray:
    """Return the position of each of ``other``'s ids among those of ``table``."""
    positions = pc.index_in(wanted, value_set=ids)
    if positions.null_count:
        raise ValueError(_lacking(table, other, wanted, positions.is_null()))
    return positions.to_numpy()


def _lacking(table: Table, other: Table, ids: pa.ChunkedArray, absent: pa.ChunkedArray) -> str:
    lost = ids.filter(absent).to_pylist()
    return (
        f"{table.path} is missing {len(lost):,} of the ids in {other.path}: {listed(lost, 5)}. "
        "Every file needs the same ids, spelled alike."
    )
