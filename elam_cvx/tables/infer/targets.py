"""Which columns hold the labels, and whether those are several classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from elam_cvx.tables.infer.classes import are_classes
from elam_cvx.tables.infer.labels import ROWS_OF_A_CLASS, check_classes, read_classes
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.roles import Roles


def _label_columns(found: list[Column], sources: Sequence[Table]) -> list[Column]:
    """Return the columns that really hold labels.

    Predictions are often headed by the name of what they predict.
    """
    scored = [(t, name) for t, name in found if t in sources and t.has_fractions(name)]
    # Labels such as 0.5 and 1.5 have fractions too.
    if len(scored) == len(found) or (
        found[-1][0].has_fractions(found[-1][1]) and found[-1] not in scored
    ):
        return found
    return [pair for pair in found if pair not in scored]


def _several(table: Table, name: str, sources: Sequence[Table], roles: Roles) -> Any:
    """Return the labels as several classes, or None if nothing shows that they are.

    A third label is then reported as a mistake.
    """
    if roles.model_classes:
        check_classes(table, name, roles.model_classes)
    found = read_classes(table, name) if roles.classes_by and roles.pos_label is None else None
    if found is None:
        return None
    y, classes = found
    common = np.bincount(y[y >= 0]).min() >= ROWS_OF_A_CLASS
    if roles.classes_by == "columns":
        return found if are_classes(sources, (table, name), y, classes, common) else None
    return found if common or roles.classes_by == "model" else None


def _choose_class_column(tables: Sequence[Table], y: np.ndarray, classes: list[Any]) -> None:
    """Choose which of an array's two probabilities is the positive class's.

    It is the second, unless the positive label sorts first.

    Then it depends on whether the models saw the labels or 0 and 1, which only the scores can tell.
    """
    both = [table for table in tables if table.schema.score == "x1"]
    if both and classes[1] < classes[0]:
        second = np.mean([table.numbers("x1") for table in both], axis=0)
        if second[y].mean() < second[~y].mean():
            warn(
                f"Took the first of each array's two columns as the probability of {classes[1]!r}."
            )
            for table in both:
                table.use_score("x0")
