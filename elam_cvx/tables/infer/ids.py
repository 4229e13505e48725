"""Which column holds the rows' ids: to join files on, to group rows by, or to write out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from elam_cvx.tables.infer.columns import ID_WORDS, has_only_numbers, is_id_name
from elam_cvx.tables.page.ids import id_codes, id_fault
from elam_cvx.tables.page.numbers import are_whole
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import key, words

_FEWEST_IDS = 20  # a column with fewer values is a category, such as a site


class OutputIds(NamedTuple):
    """The title of the ids to write, and their column, which is None if rows must be counted."""

    title: str
    column: str | None


def may_have_ids(table: Table, id_name: str | None) -> bool:
    """Tell whether a column may hold ids, by its name or by distinct values without fractions."""
    if table.get(id_name or "id"):
        return True
    for name in table.names if len(table.names) > 1 and table.schema.score is None else ():
        if has_only_numbers(table, name):
            values = table.numbers(name, missing=True)
            counts_rows = values[0] <= 1 and (np.diff(values) == 1).all()
            # A saved row number says no more than the position.
            if (name in table.schema.unnamed and counts_rows) or not are_whole(values):
                continue
        if ID_WORDS.intersection(words(name)[-1:]) or not id_fault(table, name):
            return True
    return False


def infer_join_columns(
    tables: Sequence[Table], id_name: str | None, has_labels_file: bool = False
) -> tuple[str, ...]:
    """Return the column on which each table is joined, or none if they go by position.

    With ``has_labels_file`` the last holds labels, whose ids are of no use if the scores have none.
    """
    for table in tables:
        if isinstance(table, SparseTable):
            raise ValueError(
                f"{table.path} is a LIBSVM file, with no ids to join on. Give it alone."
            )
    sources = tables[:-1] if has_labels_file else tables
    if not any(may_have_ids(table, id_name) for table in sources):
        if id_name is not None and has_labels_file:
            tables[-1].find(id_name, "--id")
        return ()
    if id_name is None and not all(table.get("id") for table in tables):
        raise ValueError(
            "Several files are joined on a column of ids. Name it with --id. They are joined by "
            "position only if no file of scores has ids."
        )
    return tuple(table.find(id_name or "id", "--id") for table in tables)


def infer_id_name(
    tables: Sequence[Table], stated: str | None, in_training: str | None, in_template: str | None
) -> str | None:
    """Return the name of new rows' ids: that of ``--id``, of training or of a ``--like`` file."""
    if stated == in_training and not any(may_have_ids(table, stated) for table in tables):
        stated = None  # only the file of labels had them
    if stated is not None:
        return stated
    return next((name for name in (in_training, in_template) if name and tables[0].get(name)), None)


def infer_output_ids(table: Table, id_name: str | None) -> OutputIds:
    """Return the ids that name the predictions for a table's rows."""
    if id_name is not None:
        return OutputIds(id_name.strip(), table.find(id_name, "--id"))
    if table.get("id"):
        return OutputIds("id", table.get("id"))
    for name in table.names:
        if words(name)[-1:] == ["id"] and not id_fault(table, name):
            return OutputIds(name, name)
    indexes = (name for name in table.names if name in table.schema.unnamed or key(name) == "index")
    return OutputIds("id", next(indexes, None))


def infer_repeated_ids(table: Table, id_name: str | None, unused: Iterable[str]) -> str | None:
    """Return the column of ids that repeat, whose rows belong in one fold, or None.

    It is that of ``--id``. If those do not repeat, it is the ``unused`` column that is named like
    an id, and that tells the most rows apart while still repeating.
    """
    stated, merits = id_name and table.get(id_name), {}
    named_like_ids = [name for name in unused if name in table.columns and is_id_name(name)]
    for name in filter(None, [stated, *named_like_ids]):
        n_ids = len(np.unique(id_codes(table, name)))
        if n_ids < len(table) and (name == stated or n_ids >= _FEWEST_IDS):
            merits[name] = (name == stated, n_ids)
    return max(merits, key=merits.__getitem__, default=None)
