"""Which column holds the rows' ids."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from elam_cvx.tables.page.ids import _id_fault
from elam_cvx.tables.page.table import SparseTable, Table
from elam_cvx.tables.spelling import key, words

ID_WORDS = {"id", "index", "idx", "row", "rowid", "rownames", "key", "uuid"}


def is_id_name(name: str) -> bool:
    """Tell whether a column's name says that it identifies someone or something."""
    parts = words(name)
    return bool(parts) and (parts[-1] in ("id", "uuid") or parts[0] == "id")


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
