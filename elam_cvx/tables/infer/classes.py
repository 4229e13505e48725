"""Files with a column for each class, or for each of several labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.tables.infer.model_names import file_names
from elam_cvx.tables.page.table import Column, SparseTable, Table
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import class_columns, label_text, says_class
from elam_cvx.validation.classes import in_class_order

Free = Sequence[tuple[Table, list[str]]]

_SUM_TOLERANCE = 0.02  # a few probabilities that were rounded to two digits still add up to 1


class _Model(NamedTuple):
    names: tuple[str, ...]  # its own, and then another that it answers to
    table: Table
    columns: dict[int, str]

    def read(self, classes: Sequence[Any]) -> np.ndarray:
        owner = f"{self.table.path}: the model {shown(self.names[0])}"
        return np.column_stack(
            [self.table.scores(n) for n in in_class_order(self.columns, classes, owner)]
        )


def _groups(
    table: Table, names: Sequence[str], classes: Sequence[Any]
) -> dict[str, dict[int, str]]:
    if table.schema.is_array:
        return {"": dict(enumerate(table.names))} if len(table.names) == len(classes) else {}
    if table.schema.is_numbered:  # column_2 says nothing about the class 2
        scored = [name for name in names if table.has_fractions(name)]
        return {"": dict(enumerate(scored))} if len(scored) == len(classes) else {}
    try:
        groups = class_columns(
            [name for name in names if name not in table.schema.unnamed], classes
        )
    except ValueError as error:
        raise ValueError(f"{table.path}: {error}") from error
    return {prefix: columns for prefix, columns in groups.items() if len(columns) > 1}


def count_models(table: Table, classes: Sequence[Any]) -> int:
    return len(_groups(table, table.names, classes))


def are_classes(
    sources: Sequence[Table],
    labels: Column,
    codes: np.ndarray,
    classes: Sequence[Any],
    common: bool,
) -> bool:
    """Tell whether the columns of ``sources`` bear out that three or more labels are classes.

    ``codes`` has each row's position in ``classes``, and ``common`` says that none of those is
    rare enough to be a typo. Common labels that match no columns are refused.
    """
    table, column = labels
    models = [(t, own) for t in sources for own in _groups(t, t.names, classes).values()]
    if not models and common and not isinstance(table, SparseTable):
        others = [n for t in sources for n in t.names if t.has_fractions(n)]
        grades = " If they are grades, add --graded." if table.number_share(column) == 1 else ""
        raise ValueError(
            f"{table.path}, column {shown(column)} has more than two labels "
            f"({listed(map(label_text, classes))}), but the names of the columns of scores "
            f"({listed(others, 6)}) do not match them. Give each model a column for each class, "
            f"named like {shown('model_' + label_text(classes[0]))}; or check --target.{grades}"
        )
    if len(models) + common < 2 and not any(_is_one_model(*each, classes) for each in models):
        return False
    for k in sorted(set(range(len(classes))).difference(*(own for _, own in models)))[:1]:
        raise ValueError(
            f"{table.where(column, int((codes == k).argmax()))}: there is no column for the class "
            f"{shown(label_text(classes[k]))}. Mend the label, or give each model a column that "
            "is named after it; zeros will do for a class that a model never saw."
        )
    return True


def _is_one_model(table: Table, columns: dict[int, str], classes: Sequence[Any]) -> bool:
    """Tell a model's columns for all the classes from models that are called m0, m1 and m2."""
    names = list(columns.values())
    if len(names) < len(classes):
        return False
    is_named = not (table.schema.is_array or table.schema.is_numbered)
    if is_named and any(isinstance(label, str) for label in classes):
        return True
    total = sum(table.numbers(name, missing=True) for name in names)
    return all(map(says_class, names)) or not (np.abs(total - 1) > _SUM_TOLERANCE).any()


def _models(free: Free, classes: Sequence[Any]) -> list[_Model]:
    found = []
    for (table, names), stem in zip(free, file_names([t for t, _ in free]), strict=True):
        groups = _groups(table, names, classes)
        if not groups and (table.schema.is_array or any(map(table.has_fractions, names))):
            raise ValueError(
                f"{table.path} needs a column for each of {listed(map(label_text, classes))}"
                + (
                    f", and has {len(table.names)}."
                    if table.schema.is_array
                    else ", named after it."
                )
            )
        for prefix, columns in groups.items():
            several = (prefix,) if len(free) == 1 else (f"{stem}.{prefix}", prefix)
            found.append(_Model((stem, prefix) if len(groups) == 1 else several, table, columns))
    return found
