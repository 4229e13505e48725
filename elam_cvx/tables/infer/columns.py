"""What one column of a table seems to be, from its schema, its name and its values."""

from __future__ import annotations

import numpy as np

from elam_cvx.tables.infer.schema import MOSTLY_NUMBERS
from elam_cvx.tables.page.numbers import are_whole
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import words

ID_WORDS = frozenset({"id", "index", "idx", "row", "rowid", "rownames", "key", "uuid"})
IGNORE_REMEDY = ", or leave the column out with --ignore"

_FOLD_WORDS = frozenset({"fold", "folds", "kfold", "split"})
_FEWEST_COUNTED = 4  # fewer numbers may rise by 1 by chance


def has_fractions(table: Table, name: str) -> bool:
    """Tell whether the column holds scores, as opposed to labels, whatever it is called."""
    return table.schema.columns[name].has_fractions


def has_only_numbers(table: Table, name: str) -> bool:
    return table.schema.columns[name].number_share == 1


def has_mostly_numbers(table: Table, name: str) -> bool:
    return (table.schema.columns[name].number_share or 0) >= MOSTLY_NUMBERS


def grades_hint(table: Table, name: str) -> str:
    """Return a sentence for a message about too many labels, if those are numbers."""
    return " If they are grades, add --graded." if has_only_numbers(table, name) else ""


def is_id_name(name: str) -> bool:
    """Tell whether a column's name says that it identifies someone or something."""
    parts = words(name)
    return bool(parts) and (parts[-1] in ("id", "uuid") or parts[0] == "id")


def bookkeeping(table: Table, name: str) -> str | None:
    """Return why a column looks like an index, an id or a fold, or None if it does not."""
    if table.schema.columns[name].number_share is None:
        return "which is empty"
    parts, values = words(name), None
    if len(parts) == 1 and parts[0] in ID_WORDS | _FOLD_WORDS:
        return "which is named like an id or a fold"
    if has_only_numbers(table, name):
        values = table.numbers(name, missing=True, remedy=IGNORE_REMEDY)
    if values is not None and not are_whole(values):
        return None
    if name in table.schema.unnamed:
        return "which looks like a saved row index"
    if is_id_name(name) or (parts and (parts[-1] in ("fold", "kfold") or parts[0] == "fold")):
        return "which is named like an id or a fold"
    if values is not None and len(values) >= _FEWEST_COUNTED and (np.diff(values) == 1).all():
        return "which counts the rows"
    return None
