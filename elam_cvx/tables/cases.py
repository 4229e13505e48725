"""Rows from one or several files, joined on their ids, with the columns that the user named."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elam_cvx.tables.columns import read_groups, read_sample_weights, read_segments, read_times
from elam_cvx.tables.infer.ids import infer_repeated_ids
from elam_cvx.tables.infer.roles import (
    ColumnRoles,
    infer_column_roles,
    infer_implied_roles,
    infer_query_role,
)
from elam_cvx.tables.joining import join
from elam_cvx.tables.notes import warn, warn_of
from elam_cvx.tables.opening import check_options, read_table
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.grid import QUERY
from elam_cvx.tables.page.ids import id_codes
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Free, Table
from elam_cvx.tables.queries import warn_of_unread_queries, with_queries
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.targets import read_targets
from elam_cvx.text import listed, shown
from elam_cvx.validation.mask_labels import naming_mask
from elam_cvx.validation.rows import take


@dataclass
class Cases:
    """Labelled rows from one or several files. All of ``tables`` have them in one order.

    ``y`` is true for ``classes[1]``, the positive class. With more classes it has their
    names, and with several labels it is a frame of them. It may also be an `Order`, which has no
    ``classes``. Folds, groups, strata and times are
    numbered from 0. ``columns`` has the roles of the tables' columns, and ``left_out`` the
    reason for each that turned out to be neither model nor feature.
    """

    roles: Roles
    tables: list[Table]
    columns: ColumnRoles
    y: Any
    classes: list[Any]
    sample_weight: np.ndarray | None = None
    fold: np.ndarray | None = None
    group: np.ndarray | None = None
    time: np.ndarray | None = None
    strata: np.ndarray | None = None
    segment: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    features: dict[str, float | None] = field(default_factory=dict)  # a stack's; shares missing
    pivots: dict[str, float] = field(default_factory=dict)  # of the models that were reversed
    n_streamed: int | None = None  # if set, the tables hold only the first of this many rows

    @property
    def free(self) -> Free:
        """Each table of scores or features, with its columns that have no role yet."""
        return list(zip(self.tables, self.columns.free, strict=False))

    @property
    def several(self) -> bool:
        return len(self.classes) > 2 or len(self.y.shape) == 2

    @property
    def positive(self) -> Any:
        """The positive label, if there are two classes."""
        return None if self.several or self.roles.is_ordered else self.classes[1]

    def naming_classes(self) -> AbstractContextManager[None]:
        """Return a context in which the library's messages name the two classes of ``y``."""
        return naming_mask(lambda: () if self.positive is None else self.classes)

    def describe_target(self) -> str:
        """Return a sentence that names the positive label, or else all the classes or labels."""
        if self.roles.graded:
            return f"A high score stands for a high {shown(str(self.roles.target))}."
        if self.roles.event is not None:
            share = self.y.event.mean()
            return f"A high score stands for an early event. {share:.1%} of the rows have one."
        if self.positive is None:
            kind = "labels" if self.roles.targets else "classes"
            return f"The {kind} are {listed(map(str, self.classes), 20)}."
        share = "" if self.n_streamed else f", in {self.y.mean():.1%} of the rows"
        return f"The positive label is {self.positive!r}{share}."

    def recorded_columns(self) -> dict[str, str]:
        """Return what a saved model keeps of how its file was read."""
        table = self.tables[0]
        counted = {"first_index": str(table.first_index)} if isinstance(table, SparseTable) else {}
        if table.schema.is_numbered and len(self.free) == 1:
            counted["n_columns"] = str(len(set(table.names) - {QUERY}))
        first = any(
            table.schema.is_array and len(table.names) == 2 and table.schema.score == "x0"
            for table in self.tables
        )
        named = {role: name for role, name in self.roles.named().items() if role != "segment"}
        return named | counted | ({"class_column": "x0"} if first else {})

    def group_by_ids(self) -> None:
        """Keep the rows that share an id in one fold, unless folds, times or groups are given."""
        if any(given is not None for given in (self.fold, self.time, self.group)):
            return
        table = self.tables[0]
        if (name := infer_repeated_ids(table, self.roles.id, self.left_out)) is not None:
            self.group = id_codes(table, name)
            warn(
                f"{table.path}: {shown(name)} repeats, so the rows that share it stay in one fold. "
                "--group or --fold chooses otherwise."
            )

    def keep(self, positions: np.ndarray) -> None:
        """Keep the rows at ``positions``, and drop all others."""
        self.tables = [table.take(positions) for table in self.tables]
        for name in ("y", "sample_weight", "fold", "group", "time", "strata", "segment"):
            setattr(self, name, take(getattr(self, name), positions))

    def leave_out(self, table: Table, name: str, reason: str, flag: str) -> None:
        """Record that a column is not used, and tell the user why."""
        self.left_out[name] = reason
        warn(
            f"{table.path}: left out the column {shown(name)}, {reason}. "
            f"--ignore does so quietly; {flag} names the columns to use."
        )


def read_cases(
    paths: Sequence[str],
    roles: Roles,
    *,
    labels: str | None = None,
    options: FileOptions | None = None,
    checksum: bool = False,
) -> Cases:
    """Read and join files. ``labels`` is one more, of which only the named columns are used."""
    _check_flags(roles)
    options, has_labels_file = options or FileOptions(), labels is not None
    wanted = [*roles.named().values(), *roles.targets, *roles.ignore, *roles.use, "id"]
    tables = [
        read_table(path, wanted=wanted, options=options, checksum=checksum)
        for path in (paths if labels is None else [*paths, labels])
    ]
    check_options(options, tables)
    implied = infer_implied_roles(tables, roles, has_labels_file)
    warn_of(implied.notes)
    roles = implied.roles
    if implied.label_name is not None:
        tables[-1] = tables[-1].renamed({"x0": implied.label_name})
    if not roles.targets:
        roles.label_column(paths[0])
    tables = join(tables, roles.id, has_labels_file)
    if options.queries is None:
        warn_of_unread_queries(tables[0])
    else:
        tables[0], roles = with_queries(tables[0], options.queries), infer_query_role(roles)
    targets = read_targets(tables, len(paths), roles)
    tables = list(targets.tables)
    columns = infer_column_roles(tables, len(paths), roles, targets.columns)

    def read(flag: str, reader: Callable[[Table, str], np.ndarray]) -> np.ndarray | None:
        return reader(*columns.named[flag].among(tables)) if flag in columns.named else None

    return Cases(
        roles=roles,
        tables=tables,
        columns=columns,
        y=_with_names(targets.y, targets.classes, roles),
        classes=targets.classes,
        sample_weight=read("--sample-weight", read_sample_weights),
        fold=read("--fold", read_groups),
        group=read("--group", read_groups),
        time=read("--time", read_times),
        strata=read("--strata", read_groups),
        segment=read("--segment", read_segments),
    )


def _check_flags(roles: Roles) -> None:
    """Refuse flags that contradict each other, before any file is read."""
    if roles.targets and roles.target is not None:
        raise ValueError("Give --target for one column of labels, or --targets for several.")
    if roles.is_ordered and (roles.targets or roles.pos_label is not None):
        raise ValueError(
            "--graded and --survival have no classes, so drop --targets or --positive."
        )
    for flag, name in roles.by_flag().items():
        if flag != "--target" and name == roles.target:
            raise ValueError(f"--target and {flag} both name {shown(name)}. Change one.")


def _with_names(y: Any, classes: list[Any], roles: Roles) -> Any:
    """Give several classes or labels their own names, so that the library's messages use those."""
    if roles.targets:
        import pandas as pd

        return pd.DataFrame(y, columns=classes)
    return np.array(classes)[y] if len(classes) > 2 else y
