"""The labels of a command's files: two classes or more, several labels, or an order."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.tables.infer.labels import NO_CLASS
from elam_cvx.tables.infer.roles import holders
from elam_cvx.tables.infer.targets import (
    are_several_classes,
    infer_class_column,
    infer_label_columns,
)
from elam_cvx.tables.labels import Labels, check_classes, read_classes, read_labels, unlabelled
from elam_cvx.tables.notes import warn, warn_of
from elam_cvx.tables.orders import read_grades, read_survival
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.roles import Roles
from elam_cvx.text import shown

_REMEDY = "; --drop-unlabelled leaves out all such rows"


class Targets(NamedTuple):
    """The labels ``y``, as booleans or positions in ``classes``, and the columns that hold them.

    ``tables`` have just the rows of ``y``.
    """

    y: Any
    classes: list[Any]
    columns: list[Column]
    tables: Sequence[Table]


def read_targets(tables: Sequence[Table], n_sources: int, roles: Roles) -> Targets:
    """Read the labels from the tables, of which the first ``n_sources`` may also have scores."""
    if roles.is_ordered:
        return _read_order(tables, n_sources, roles)
    names = roles.targets or [roles.label_column(tables[0].path)]
    places = [
        infer_label_columns(tables, n_sources, holders(tables, name, "--target")) for name in names
    ]
    if roles.targets:
        return _read_several_labels(tables, places, roles)
    return _read_one_label(tables, n_sources, places[0], roles)


def with_class_column(tables: Sequence[Table], name: str) -> list[Table]:
    """Return the tables with ``name`` as the score of each array of two probabilities."""
    return [table.with_score(name) if table.schema.score == "x1" else table for table in tables]


def _read_one_label(
    tables: Sequence[Table], n_sources: int, columns: Sequence[Column], roles: Roles
) -> Targets:
    several = _several(*columns[-1].among(tables), tables[:n_sources], roles)
    if several is not None:
        tables = _labelled_rows(tables, several.y == NO_CLASS, columns[-1], roles)
    elif roles.drop_unlabelled:
        tables = _labelled_rows(tables, unlabelled(*columns[-1].among(tables)), columns[-1], roles)
    y, classes = _agreed(tables, columns, roles, is_several=several is not None)
    if several is None:
        sources, others = tables[:n_sources], tables[n_sources:]
        chosen = infer_class_column([t for t in sources if t.schema.score == "x1"], y, classes)
        warn_of(chosen.notes)
        tables = [*with_class_column(sources, chosen.name), *others]
    return Targets(y, classes, list(columns), tables)


def _read_several_labels(
    tables: Sequence[Table], places: Sequence[Sequence[Column]], roles: Roles
) -> Targets:
    columns = [each[-1] for each in places]
    if len(columns) < 2 or len(set(columns)) < len(columns):
        raise ValueError("--targets needs two or more different columns. For one, use --target.")
    lacking = np.all([unlabelled(*column.among(tables)) for column in columns], axis=0)
    tables = _labelled_rows(tables, lacking, columns[0], roles)
    y = np.column_stack([_agreed(tables, each, roles, is_several=False).y for each in places])
    if (gaps := np.column_stack([unlabelled(*column.among(tables)) for column in columns])).any():
        y, count, path = (
            np.where(gaps, np.nan, y),
            gaps.any(axis=1).sum(),
            tables[columns[0].file].path,
        )
        warn(f"{path}: {count:,} rows lack some label. Each label uses its known rows.")
    return Targets(y, [column.name for column in columns], list(chain(*places)), tables)


def _read_order(tables: Sequence[Table], n_sources: int, roles: Roles) -> Targets:
    flag = "--target" if roles.graded else "--survival"
    names = filter(None, [roles.label_column(tables[0].path), roles.event])
    places = [holders(tables, name, flag) for name in names]
    places[0] = infer_label_columns(tables, n_sources, places[0])
    if roles.drop_unlabelled:
        lacking = np.any([unlabelled(*each[-1].among(tables)) for each in places], axis=0)
        tables = _without_rows(tables, lacking)
    columns = [each[-1].among(tables) for each in places]
    y = (
        read_grades(columns[0], _REMEDY)
        if roles.graded
        else read_survival(columns[0], columns[1], _REMEDY)
    )
    if lack := y.lack():
        table, name = columns[-1]
        raise ValueError(f"{table.path}, column {shown(name)}: {lack}.")
    return Targets(y, [], list(chain(*places)), tables)


def _labelled_rows(
    tables: Sequence[Table], lacking: np.ndarray, column: Column, roles: Roles
) -> Sequence[Table]:
    """Return the tables without the rows that lack a label, if the user lets those be dropped."""
    if lacking.any() and (lacking.all() or not roles.drop_unlabelled):
        place = tables[column.file].where(column.name, int(lacking.argmax()))
        remedy = "" if lacking.all() else _REMEDY
        raise ValueError(f"{place}: the label is missing. Fill it in or remove the row{remedy}.")
    return _without_rows(tables, lacking)


def _without_rows(tables: Sequence[Table], lacking: np.ndarray) -> Sequence[Table]:
    if not lacking.any():
        return tables
    warn(f"{tables[-1].path}: left out {lacking.sum():,} rows that have no label.")
    return [table.take(np.flatnonzero(~lacking)) for table in tables]


def _several(table: Table, name: str, sources: Sequence[Table], roles: Roles) -> Labels | None:
    """Return the labels as several classes, or None if nothing shows that they are.

    A third label is then reported as a mistake.
    """
    if roles.model_classes:
        check_classes(table, name, roles.model_classes)
    found = read_classes(table, name) if roles.classes_by and roles.pos_label is None else None
    if found and are_several_classes(sources, (table, name), *found, roles.classes_by):
        return found
    return None


def _agreed(
    tables: Sequence[Table], columns: Sequence[Column], roles: Roles, *, is_several: bool
) -> Labels:
    """Return the last column's labels, of which the others must be copies."""

    def read(table: Table, name: str) -> Labels:
        several = read_classes(table, name) if is_several else None
        return several or read_labels(
            table, name, roles.pos_label, _REMEDY, gaps=bool(roles.targets)
        )

    *copies, (table, name) = (column.among(tables) for column in columns)
    labels = read(table, name)
    for other, column in copies:
        if (differs := read(other, column).y != labels.y).any():
            first = int(differs.argmax())
            raise ValueError(
                f"{other.where(column, first)}: the label differs from that in {table.path}, "
                f"row {table.row(first)}. Check that the files describe the same cases."
            )
    return labels
