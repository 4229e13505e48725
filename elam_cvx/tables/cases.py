"""Rows from one or several files, joined on their ids, with the columns that the user named."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elam_cvx.tables.columns import _read_segments, _read_weights, read_groups
from elam_cvx.tables.infer.ids import is_id_name
from elam_cvx.tables.infer.roles import libsvm_roles
from elam_cvx.tables.infer.times import read_times
from elam_cvx.tables.joining import join
from elam_cvx.tables.notes import warn
from elam_cvx.tables.opening import check_options, read_table
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.table import SparseTable, Table
from elam_cvx.tables.queries import add_queries
from elam_cvx.tables.read.libsvm import LABEL, QUERY
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.targets import holders, read_targets
from elam_cvx.text import listed, shown
from elam_cvx.validation.rows import take

_FEWEST_IDS = 20  # a column with fewer values is a category, such as a site


@dataclass
class Cases:
    """Labelled rows from one or several files. All of ``tables`` have them in one order.

    ``y`` is true for ``classes[1]``, the positive class. With more classes it has their
    names, and with several labels it is a frame of them. It may also be an `Order`, which has no
    ``classes``. Folds, groups, strata and times are
    numbered from 0. ``free`` has each table's columns that have no role yet, and ``left_out`` the
    reason for each that turned out to be neither model nor feature.
    """

    roles: Roles
    tables: list[Table]
    free: list[tuple[Table, list[str]]]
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
    def several(self) -> bool:
        return len(self.classes) > 2 or len(self.y.shape) == 2

    @property
    def positive(self) -> Any:
        """The positive label, if there are two classes."""
        return None if self.several or self.roles.is_ordered else self.classes[1]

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
        """Keep the rows that share an id in one fold, unless folds, times or groups are given.

        The ids are those of ``--id``. If they do not repeat, they are the column that was left
        out for being named like an id, and that tells the most rows apart while still repeating.
        """
        if any(given is not None for given in (self.fold, self.time, self.group)):
            return
        table, found = self.tables[0], []
        stated = self.roles.id and table.get(self.roles.id)
        unused = [name for name in self.left_out if name in table.names and is_id_name(name)]
        for name in filter(None, [stated, *unused]):
            cells, codes = table.distinct(name)
            if "" in cells:  # a row without an id stands alone
                codes = np.where(codes == cells.index(""), -1 - np.arange(len(codes)), codes)
            n_ids = len(np.unique(codes))
            if n_ids < len(codes) and (name == stated or n_ids >= _FEWEST_IDS):
                found.append((name == stated, n_ids, name, codes))
        if found:
            *_, name, self.group = max(found, key=lambda each: each[:2])
            warn(
                f"{table.path}: {shown(name)} repeats, so the rows that share it stay in one fold. "
                "--group or --fold chooses otherwise."
            )

    def keep(self, positions: np.ndarray) -> None:
        """Keep the rows at ``positions``, and drop all others."""
        for table in self.tables:
            table.keep(positions)
        for name in ("y", "sample_weight", "fold", "group", "time", "strata", "segment"):
            setattr(self, name, take(getattr(self, name), positions))

    def leave_out(self, table: Table, name: str, reason: str, flag: str) -> None:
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
    named = roles.by_flag()
    if roles.targets and roles.target is not None:
        raise ValueError("Give --target for one column of labels, or --targets for several.")
    if roles.is_ordered and (roles.targets or roles.pos_label is not None):
        raise ValueError(
            "--graded and --survival have no classes, so drop --targets or --positive."
        )
    for flag, name in named.items():
        if flag != "--target" and name == roles.target:
            raise ValueError(f"--target and {flag} both name {shown(name)}. Change one.")
    wanted = [*named.values(), *roles.targets, *roles.ignore, *roles.use, "id"]
    tables = [read_table(path, wanted=wanted, options=options, checksum=checksum) for path in paths]
    sources = list(tables)
    if labels is not None:
        tables.append(read_table(labels, wanted=wanted, options=options, checksum=checksum))
    check_options(options := options or FileOptions(), tables)
    if isinstance(tables[0], SparseTable):
        roles = libsvm_roles(tables[0], roles)
    elif labels is not None and tables[-1].schema.is_array:
        if len(tables[-1].names) > 1:
            raise ValueError(f"{labels} must hold one label a row, not {len(tables[-1].names)}.")
        tables[-1].rename({"x0": roles.target or LABEL})
        roles = replace(roles, target=tables[-1].names[0])
    elif labels is None and tables[0].schema.is_array and len(tables[0].names) < 3:
        raise ValueError(f"{paths[0]} has no labels. Name a file that has them with --labels.")
    if not roles.targets:
        roles.label_column(paths[0])
    join(tables, roles.id, may_have_more=tables[len(sources) :])
    roles = add_queries(tables[0], options.queries, roles)
    named = roles.by_flag()

    def read(flag: str, reader: Callable[[Table, str], np.ndarray]) -> np.ndarray | None:
        return reader(*holders(tables, named[flag], flag)[-1]) if flag in named else None

    y, classes, labelled = read_targets(tables, sources, roles)
    # A segment may well be a feature too.
    free = ("--target", "--segment") if roles.is_raw else ("--target",)
    others = {flag: name for flag, name in named.items() if flag not in free}
    taken = {
        *labelled,
        *(pair for flag, name in others.items() for pair in holders(tables, name, flag)),
    }
    taken |= {
        (t, name) for t in sources if t.schema.score for name in t.names if name != t.schema.score
    }
    for ignored in roles.ignore:
        taken.update(holders(tables, ignored, "--ignore"))
    if len(tables) > 1 and roles.id is None:
        taken.update((t, ids) for t in tables if (ids := t.get("id")))
    return Cases(
        roles=roles,
        tables=tables,
        free=[(t, [name for name in t.names if (t, name) not in taken]) for t in sources],
        y=_with_names(y, classes, roles),
        classes=classes,
        sample_weight=read("--sample-weight", _read_weights),
        fold=read("--fold", read_groups),
        group=read("--group", read_groups),
        time=read("--time", read_times),
        strata=read("--strata", read_groups),
        segment=read("--segment", _read_segments),
    )


def _with_names(y: Any, classes: list[Any], roles: Roles) -> Any:
    """Give several classes or labels their own names, so that the library's messages use those."""
    if roles.targets:
        import pandas as pd

        return pd.DataFrame(y, columns=classes)
    return np.array(classes)[y] if len(classes) > 2 else y
