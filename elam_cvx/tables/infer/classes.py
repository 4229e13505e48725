"""Which columns are one model's scores, where a model has a column for each class or label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from elam_cvx.tables.infer.columns import grades_hint, has_fractions
from elam_cvx.tables.infer.model_names import file_names
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Free, Table
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import class_columns, label_text, says_class

_SUM_TOLERANCE = 0.02  # a few probabilities that were rounded to two digits still add up to 1


@dataclass(frozen=True)
class ClassModel:
    """A model with a column for each class.

    Attributes
    ----------
    names : tuple of str
        Its own name, and then any other that it answers to.
    file : int
        The position of its table.
    columns : mapping
        The name of each class's column, under the position of that class.
    """

    names: tuple[str, ...]
    file: int
    columns: Mapping[int, str]


def count_models(table: Table, classes: Sequence[Any]) -> int:
    return len(_groups(table, table.names, classes))


def columns_show_classes(
    sources: Sequence[Table],
    labels: tuple[Table, str],
    codes: np.ndarray,
    classes: Sequence[Any],
    are_common: bool,
) -> bool:
    """Tell whether the columns of ``sources`` bear out that three or more labels are classes.

    ``codes`` has each row's position in ``classes``, and ``are_common`` says that none of those is
    rare enough to be a typo. Common labels that match no columns are refused.
    """
    table, column = labels
    models = [(t, own) for t in sources for own in _groups(t, t.names, classes).values()]
    if not models and are_common and not isinstance(table, SparseTable):
        others = [name for t in sources for name in t.names if has_fractions(t, name)]
        raise ValueError(
            f"{table.path}, column {shown(column)} has more than two labels "
            f"({listed(map(label_text, classes))}), but the names of the columns of scores "
            f"({listed(others, 6)}) do not match them. Give each model a column for each class, "
            f"named like {shown('model_' + label_text(classes[0]))}; or check --target."
            + grades_hint(table, column)
        )
    # Each model with such columns is one sign of classes, and so are common labels.
    if len(models) + are_common < 2 and not any(_is_one_model(*each, classes) for each in models):
        return False
    for k in sorted(set(range(len(classes))).difference(*(own for _, own in models)))[:1]:
        raise ValueError(
            f"{table.where(column, int((codes == k).argmax()))}: there is no column for the class "
            f"{shown(label_text(classes[k]))}. Mend the label, or give each model a column that "
            "is named after it; zeros will do for a class that a model never saw."
        )
    return True


def infer_class_models(free: Free, classes: Sequence[Any]) -> tuple[ClassModel, ...]:
    """Return the models among the free columns, named by those columns or by their files."""
    found, stems = [], file_names([table for table, _ in free])
    for file, ((table, names), stem) in enumerate(zip(free, stems, strict=True)):
        groups, is_array = _groups(table, names, classes), table.schema.is_array
        if not groups and (is_array or any(has_fractions(table, name) for name in names)):
            raise ValueError(
                f"{table.path} needs a column for each of {listed(map(label_text, classes))}"
                + (f", and has {len(table.names)}." if is_array else ", named after it.")
            )
        for prefix, columns in groups.items():
            among_others = (prefix,) if len(free) == 1 else (f"{stem}.{prefix}", prefix)
            titles = (stem, prefix) if len(groups) == 1 else among_others
            found.append(ClassModel(titles, file, MappingProxyType(columns)))
    return tuple(found)


def _groups(
    table: Table, names: Sequence[str], classes: Sequence[Any]
) -> dict[str, dict[int, str]]:
    """Return each model's columns by class, under what is left of their names without it."""
    if table.schema.is_array:
        return {"": dict(enumerate(table.names))} if len(table.names) == len(classes) else {}
    if table.schema.is_numbered:  # column_2 says nothing about the class 2
        scored = [name for name in names if has_fractions(table, name)]
        return {"": dict(enumerate(scored))} if len(scored) == len(classes) else {}
    try:
        groups = class_columns(
            [name for name in names if name not in table.schema.unnamed], classes
        )
    except ValueError as error:
        raise ValueError(f"{table.path}: {error}") from error
    return {prefix: columns for prefix, columns in groups.items() if len(columns) > 1}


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
