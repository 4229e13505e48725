"""Bring several files' rows into one order: by their ids, or by position if they have none."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.page.table import SparseTable, Table, warn
from elam_cvx.tables.spelling import key, words
from elam_cvx.text import listed, shown

ID_WORDS = {"id", "index", "idx", "row", "rowid", "rownames", "key", "uuid"}


def is_id_name(name: str) -> bool:
    """Tell whether a column's name says that it identifies someone or something."""
    parts = words(name)
    return bool(parts) and (parts[-1] in ("id", "uuid") or parts[0] == "id")


def join(
    tables: Sequence[Table], id_name: str | None, may_have_more: Collection[Table] = ()
) -> None:
    """Put every table's rows in the first one's order. Missing and repeated ids are reported.

    ``may_have_more`` are files of labels, whose ids are of no use if the scores have none.
    """
    first = tables[0]
    if len(tables) == 1:
        if id_name is not None and (fault := _id_fault(first, first.find(id_name, "--id"))):
            warn(f"{fault}. Every row is kept.")
        return
    if not (names := id_columns(tables, id_name, may_have_more)):
        return by_position(tables)
    ids = [unique_ids(table, name) for table, name in zip(tables, names, strict=True)]
    for table, own in zip(tables[1:], ids[1:], strict=True):
        if own.equals(ids[0]):
            continue
        positions = positions_in(table, own, first, ids[0])
        if len(table) > len(first) and table in may_have_more:
            warn(f"{table.path}: left out {len(table) - len(first):,} ids that have no scores.")
        elif len(table) > len(first):
            raise ValueError(_lacking(first, table, own, pc.invert(pc.is_in(own, ids[0]))))
        table.keep(positions)


def id_columns(
    tables: Sequence[Table], id_name: str | None, may_have_more: Collection[Table] = ()
) -> list[str]:
    """Return the column on which each table is joined, or none if they go by position."""
    for table in tables:
        if isinstance(table, SparseTable):
            raise ValueError(
                f"{table.path} is a LIBSVM file, with no ids to join on. Give it alone."
            )
    if not any(may_have_ids(table, id_name) for table in tables if table not in may_have_more):
        if id_name is not None and may_have_more:
            tables[-1].find(id_name, "--id")
        return []
    if id_name is None and not all(table.get("id") for table in tables):
        raise ValueError(
            "Several files are joined on a column of ids. Name it with --id. They are joined by "
            "position only if no file of scores has ids."
        )
    return [table.find(id_name or "id", "--id") for table in tables]


def may_have_ids(table: Table, id_name: str | None) -> bool:
    """Tell whether a column may hold ids, by its name or by distinct values without fractions."""
    if table.get(id_name or "id"):
        return True
    for name in table.names if len(table.names) > 1 and table.schema.score is None else ():
        is_number = table.number_share(name) == 1
        values = table.numbers(name, missing=True) if is_number else np.zeros(0)
        if (
            is_number
            and name in table.schema.unnamed
            and (np.diff(values) == 1).all()
            and values[0] < 2
        ):
            continue  # a saved row number says no more than the position
        if (values % 1 > 0).any():
            continue
        if ID_WORDS.intersection(words(name)[-1:]) or not _id_fault(table, name):
            return True
    return False


def by_position(tables: Sequence[Table]) -> None:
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


def unique_ids(table: Table, name: str) -> pa.ChunkedArray:
    if fault := _id_fault(table, name):
        raise ValueError(f"{fault}. To join files, each row needs an id of its own.")
    return table.text(name)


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


def _id_fault(table: Table, name: str) -> str | None:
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


def output_ids(table: Table, id_name: str | None) -> tuple[str, str | None]:
    """Return the title of the ids to write, and their column, or None if rows must be counted."""
    if id_name is not None:
        return id_name.strip(), table.find(id_name, "--id")
    if table.get("id"):
        return "id", table.get("id")
    for name in table.names:
        if words(name)[-1:] == ["id"] and not _id_fault(table, name):
            return name, name
    return "id", next(
        (n for n in table.names if n in table.schema.unnamed or key(n) == "index"), None
    )


def read_ids(table: Table, column: str | None, n_before: int = 0) -> np.ndarray:
    if column is None:
        return np.arange(n_before + 1, n_before + len(table) + 1)
    return table.text(column).to_numpy()
