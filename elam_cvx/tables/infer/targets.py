"""Which columns hold the labels, and what the labels say of the other columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from elam_cvx.tables.infer.classes import columns_show_classes
from elam_cvx.tables.infer.columns import has_fractions
from elam_cvx.tables.infer.labels import NO_CLASS, ROWS_OF_A_CLASS
from elam_cvx.tables.page.table import Column, Table


@dataclass(frozen=True)
class ClassColumn:
    """Which of the two probabilities in each array of one model is the positive class's."""

    name: str = "x1"
    notes: tuple[str, ...] = ()


def infer_label_columns(
    tables: Sequence[Table], n_sources: int, found: Sequence[Column]
) -> tuple[Column, ...]:
    """Return those of the columns ``found`` under the target's name that really hold labels.

    In the first ``n_sources`` tables, predictions often have the name of what they predict.
    """
    scored = [
        each for each in found if each.file < n_sources and has_fractions(*each.among(tables))
    ]
    # Labels such as 0.5 and 1.5 have fractions too.
    last_has_fractions = found[-1] not in scored and has_fractions(*found[-1].among(tables))
    if len(scored) == len(found) or last_has_fractions:
        return tuple(found)
    return tuple(each for each in found if each not in scored)


def are_several_classes(
    sources: Sequence[Table],
    labels: tuple[Table, str],
    codes: np.ndarray,
    classes: Sequence[Any],
    classes_by: str | None,
    weights: np.ndarray | None = None,
) -> bool:
    """Tell whether three or more labels are classes, and not two classes and a mistake.

    ``codes`` has each row's position in ``classes``, and ``weights`` says for how many rows each
    stands. ``classes_by`` is what may show it, as in `Roles`.
    """
    known = codes != NO_CLASS
    counts = np.bincount(codes[known], None if weights is None else weights[known])
    are_common = bool(counts.min() >= ROWS_OF_A_CLASS)
    if classes_by == "columns":
        return columns_show_classes(sources, labels, codes, classes, are_common)
    return are_common or classes_by == "model"


def infer_class_column(
    arrays: Sequence[Table], is_positive: np.ndarray, classes: Sequence[Any]
) -> ClassColumn:
    """Choose which of the arrays' two probabilities is the positive class's.

    It is the second, unless the positive label sorts first. Then it depends on whether the models
    saw the labels or 0 and 1, which only the scores can tell.
    """
    if arrays and classes[1] < classes[0]:
        second = np.mean([table.numbers("x1") for table in arrays], axis=0)
        if second[is_positive].mean() < second[~is_positive].mean():
            note = (
                f"Took the first of each array's two columns as the probability of {classes[1]!r}."
            )
            return ClassColumn("x0", (note,))
    return ClassColumn()
