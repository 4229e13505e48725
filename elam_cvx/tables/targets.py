"""Which columns hold the labels, and whether they are two classes, more, or several labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.tables.infer.labels import (
    read_classes,
    read_labels,
    unlabelled,
)
from elam_cvx.tables.infer.targets import _choose_class_column, _label_columns, _several
from elam_cvx.tables.notes import warn
from elam_cvx.tables.orders import read_grades, read_survival
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.roles import Roles
from elam_cvx.text import shown

_REMEDY = "; --drop-unlabelled leaves out all such rows"


class Targets(NamedTuple):
    """The labels ``y``, as booleans or positions in ``classes``, and the columns that hold them."""

    y: Any
    classes: list[Any]
    columns: list[Column]


def holders(tables: Sequence[Table], name: str, flag: str) -> list[Column]:
    found = [(table, column) for table in tables if (column := table.get(name))]
    return found or [(tables[-1], tables[-1].find(name, flag))]


def read_targets(tables: Sequence[Table], sources: Sequence[Table], roles: Roles) -> Targets:
    """Read the labels from the tables, of which ``sources`` may also have scores.

    Rows without a label may be dropped from all the tables.
    """
    if roles.is_ordered:
        return _read_order(tables, sources, roles)
    names = roles.targets or [roles.label_column(tables[0].path)]
    places = [_label_columns(holders(tables, name, "--target"), sources) for name in names]
    if roles.targets and (len(names) < 2 or len({each[-1] for each in places}) < len(names)):
        raise ValueError("--targets needs two or more different columns. For one, use --target.")
    table, column = places[0][-1]
    several = None if roles.targets else _several(table, column, sources, roles)
    if several is not None:
        lacking = several[0] < 0
    elif roles.drop_unlabelled or roles.targets:
        lacking = np.all([unlabelled(*each[-1]) for each in places], axis=0)
    else:
        lacking = np.zeros(0, bool)
    if lacking.any():
        if not roles.drop_unlabelled or lacking.all():
            place, remedy = (
                table.where(column, int(lacking.argmax())),
                _REMEDY * (not lacking.all()),
            )
            raise ValueError(
                f"{place}: the label is missing. Fill it in or remove the row{remedy}."
            )
        _drop_rows(tables, lacking)
    found = [
        _agreed(each, roles.pos_label, several is not None, bool(roles.targets)) for each in places
    ]
    columns = [pair for each in places for pair in each]
    if roles.targets:
        y = np.column_stack([marks for marks, _ in found])
        if (gaps := np.column_stack([unlabelled(*each[-1]) for each in places])).any():
            y, count = np.where(gaps, np.nan, y), gaps.any(axis=1).sum()
            warn(f"{table.path}: {count:,} rows lack some label. Each label uses its known rows.")
        return Targets(y, [each[-1][1] for each in places], columns)
    if several is None:
        _choose_class_column(sources, *found[0])
    return Targets(*found[0], columns)


def _read_order(tables: Sequence[Table], sources: Sequence[Table], roles: Roles) -> Targets:
    flag = "--target" if roles.graded else "--survival"
    names = filter(None, [roles.label_column(tables[0].path), roles.event])
    places = [holders(tables, name, flag) for name in names]
    places[0] = _label_columns(places[0], sources)
    columns = [each[-1] for each in places]
    if (
        roles.drop_unlabelled
        and (lacking := np.any([unlabelled(*c) for c in columns], axis=0)).any()
    ):
        _drop_rows(tables, lacking)
    y = (
        read_grades(columns[0], _REMEDY)
        if roles.graded
        else read_survival(columns[0], columns[1], _REMEDY)
    )
    if lack := y.lack():
        raise ValueError(f"{columns[-1][0].path}, column {shown(columns[-1][1])}: {lack}.")
    return Targets(y, [], [pair for each in places for pair in each])


def _drop_rows(tables: Sequence[Table], lacking: np.ndarray) -> None:
    warn(f"{tables[-1].path}: left out {lacking.sum():,} rows that have no label.")
    for each in tables:
        each.keep(np.flatnonzero(~lacking))


def _agreed(
    columns: list[Column], pos_label: str | None, several: bool, gaps: bool
) -> tuple[np.ndarray, list[Any]]:
    """Return the last column's labels, of which the others must be copies."""

    def read(table: Table, name: str) -> tuple[np.ndarray, list[Any]]:
        return (several and read_classes(table, name)) or read_labels(
            table, name, pos_label, _REMEDY, gaps=gaps
        )

    *copies, (table, name) = columns
    y, classes = read(table, name)
    for other, column in copies:
        if (differs := read(other, column)[0] != y).any():
            first = int(differs.argmax())
            raise ValueError(
                f"{other.where(column, first)}: the label differs from that in {table.path}, "
                f"row {table.row(first)}. Check that the files describe the same cases."
            )
    return y, classes
