"""One column of labels, read as two classes or as more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.tables.infer.labels import (
    Spellings,
    infer_missing_cells,
    infer_several_classes,
    infer_spellings,
    infer_two_classes,
)
from elam_cvx.tables.notes import warn_of
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import MISSING, value_key
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import label_text


class Labels(NamedTuple):
    """Each row's class, as a mask of the positives or as a position in ``classes``."""

    y: np.ndarray
    classes: list[Any]


def unlabelled(table: Table, name: str) -> np.ndarray:
    """Return a mask of the rows that have no label in this column."""
    cells, codes = table.distinct(name)
    return np.array(infer_missing_cells(cells))[codes]


def read_labels(
    table: Table,
    name: str,
    pos_label: str | None,
    remedy: str = "",
    weights: np.ndarray | None = None,
    gaps: bool = False,
) -> Labels:
    """Return which rows are positive, and the negative and the positive class.

    ``weights`` says for how many rows each row stands. With ``gaps``, a row without a label is no
    error. It is not positive.
    """
    spellings, codes = _spellings(table, name, pos_label, weights)
    coding = infer_two_classes(table, name, spellings, pos_label, remedy, gaps)
    return Labels((np.array(coding.codes) == 1)[codes], list(coding.classes))


def read_classes(table: Table, name: str, weights: np.ndarray | None = None) -> Labels | None:
    """Return each row's position among three or more sorted classes, and those; or else None."""
    spellings, codes = _spellings(table, name, None, weights)
    coding = infer_several_classes(table, name, spellings)
    return None if coding is None else Labels(np.array(coding.codes)[codes], list(coding.classes))


def _spellings(
    table: Table, name: str, pos_label: str | None, weights: np.ndarray | None
) -> tuple[Spellings, np.ndarray]:
    """Return the labels of a column's distinct cells, and each row's position among those cells."""
    cells, codes = table.distinct(name)
    owner, counts = f"{table.path}, column {shown(name)}", np.bincount(codes, weights).tolist()
    spellings = infer_spellings(owner, cells, counts, pos_label)
    warn_of(spellings.notes)
    return spellings, codes


def check_classes(table: Table, name: str, classes: Sequence[object]) -> None:
    """Refuse labels that are not a saved model's ``classes``, or that lack some of those."""
    cells, _ = table.distinct(name)
    keys, titles = [value_key(cell) for cell in cells], [label_text(label) for label in classes]
    known = set(map(value_key, titles))
    for cell, value in zip(cells, keys, strict=True):
        if value not in known and value not in MISSING:
            raise ValueError(
                f"{table.where_first(name, cell)}: {shown(cell)} is not one of the model's "
                f"classes ({listed(titles)}). Mend the label or remove the row."
            )
    if absent := [title for title in titles if value_key(title) not in keys]:
        raise ValueError(
            f"{table.path}, column {shown(name)} lacks the model's "
            f"{'classes' if absent[1:] else 'class'} {listed(absent)}. Each class needs some rows."
        )
