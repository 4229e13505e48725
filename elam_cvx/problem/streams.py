"""Check streamed input: Dask collections and Parquet data sets."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from elam_cvx.data.streams import MOST_LABELS, StreamSource
from elam_cvx.labels import Order
from elam_cvx.objective.pairs import AllPairs
from elam_cvx.problem.inputs import NamedPairs, all_pairs, check_magnitude
from elam_cvx.text import listed
from elam_cvx.validation.classes import check_class_axis, models_in
from elam_cvx.validation.columns import is_continuous, model_names, two_classes

Change = Callable[[np.ndarray], np.ndarray] | None

ORDER_IN_MEMORY = (
    "A ranking by grades, survival times or preferences pairs rows from all over the data, so it "
    "cannot take streamed rows. Load them first."
)


@dataclass(frozen=True)
class StreamedColumns:
    """Some columns of a streamed table, and a rule that sorts its labels into classes.

    The rule gives the classes, and each one's labels. Of two, the second is the positive one.
    """

    table: Any
    names: Sequence[str]
    classify: Callable[[list[Any]], tuple[np.ndarray, list[list[Any]]]]


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows that are open for reading. ``groups`` has the labels of each of ``classes``.

    With several classes, ``layout`` has each one's columns, in the order of the models' ``names``.
    """

    rows: StreamSource
    columns: tuple[str, ...]
    classes: np.ndarray
    groups: list[list[Any]]
    names: tuple[str, ...]
    layout: np.ndarray | None
    weighted: bool

    def pairs(self) -> NamedPairs:
        """Return the pairs of two classes."""
        return NamedPairs(self._subproblem(None, 1, self.classes), self.names, self.classes)

    def subproblems(self, multi_class: str, change: Change = None) -> list[AllPairs]:
        """Return the two-class subproblems: each class against the rest, or against each other."""
        each = range(len(self.classes))
        if len(each) == 2:
            return [self._subproblem(change, 1, self.classes)]
        if multi_class == "ovr":
            return [self._subproblem(change, k, self.classes[[k - 1, k]]) for k in each]
        return [
            self._subproblem(change, a, self.classes[[b, a]], b) for a, b in permutations(each, 2)
        ]

    def census(self, subproblems: Sequence[AllPairs]) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's number of rows and its mass, from the one-vs-rest subproblems."""
        found = np.array([[part.census.counts, part.census.masses] for part in subproblems])
        # Of two classes, the first has no subproblem, and is the rest in the second's.
        counts, masses = np.vstack([found[0, :, 1], found[:, :, 0]])[-len(self.classes) :].T
        return counts, masses

    def _subproblem(
        self, change: Change, own: int, classes: np.ndarray, rival: int | None = None
    ) -> AllPairs:
        places = range(len(self.columns)) if self.layout is None else self.layout[own].tolist()
        rows = stored = self.rows if self.layout is None else self.rows.selecting(places)
        if rival is not None:
            rows = rows.having([*self.groups[own], *self.groups[rival]])
        rows = rows if change is None else rows.mapped(change)
        pairs = all_pairs(rows.labelled(self.groups[own]), classes)
        # The survey shows NaN and infinity, but not in rows of weight 0.
        if change is None and (self.weighted or not np.isfinite(pairs.columns.size).all()):
            stored.check_finite([self.columns[j] for j in places])
        check_magnitude(pairs, self.names)
        return pairs


def is_stream(scores: Any) -> bool:
    """Decided without importing Dask or PyArrow."""
    return (
        is_dask(scores)
        or isinstance(scores, str | os.PathLike | StreamedColumns)
        or hasattr(scores, "get_fragments")
    )


def is_dask(scores: Any) -> bool:
    return hasattr(scores, "__dask_graph__") and hasattr(scores, "to_delayed")


def open_stream(
    scores: Any,
    y: Any,
    sample_weight: Any,
    strata: Any,
    pos_label: Any,
    names: Sequence[Any] | None = None,
    *,
    several: bool = False,
) -> Stream:
    """Reads the labels. With ``several``, there may be more than two classes."""
    if isinstance(y, Order):
        raise ValueError(ORDER_IN_MEMORY)
    if strata is not None:
        raise ValueError(
            "strata needs each stratum's rows together, which for streamed scores means a "
            "shuffle. Load the rows first, or leave strata out."
        )
    selection = scores if isinstance(scores, StreamedColumns) else None
    if selection is not None:
        scores, names = selection.table, selection.names
    if getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
        raise ValueError("Streamed scores take one column of labels. Blend each label by itself.")
    cube = scores.shape[1:] if several and getattr(scores, "ndim", 2) == 3 else None
    if cube:
        scores = scores.rechunk({1: -1, 2: -1})
        scores = scores.map_blocks(_flat, drop_axis=2, chunks=(scores.chunks[0], math.prod(cube)))
    rows, columns = (_open_dask if is_dask(scores) else _open_parquet)(
        scores, y, sample_weight, names
    )
    found = rows.labels()
    if selection is not None:
        classes, groups = selection.classify(found)
    elif several and 2 < len(found) < MOST_LABELS and not is_continuous(found):
        classes, groups = np.array(sorted(found)), [[label] for label in sorted(found)]
    else:
        classes = two_classes(found, None, pos_label)
        groups = [[label] for label in classes]
    models, layout = _lay_out(columns, classes, cube)
    if layout is None and len(classes) > 2:
        two_classes(found)  # which says what several classes need
    return Stream(rows, columns, classes, groups, models, layout, sample_weight is not None)


def _flat(block: np.ndarray) -> np.ndarray:
    return block.reshape(len(block), math.prod(block.shape[1:]))


def _lay_out(
    columns: tuple[str, ...], classes: np.ndarray, cube: tuple[int, int] | None
) -> tuple[tuple[str, ...], np.ndarray | None]:
    """The models' names; and, if they have a column for each class, those of each class."""
    if cube:
        check_class_axis(cube[:1], classes.tolist(), "scores", ("rows", *cube))
        places = np.arange(len(columns)).reshape(cube)
        return model_names(None, cube[1]), places[np.argsort(np.argsort(classes))]
    if len(classes) == 2 or not (models := models_in(columns, classes.tolist())):
        return columns, None
    if others := [name for name in columns if not any(name in own for own in models.values())]:
        raise ValueError(f"scores has the column {listed(others)}, which is named after no class.")
    return tuple(models), np.array([list(map(columns.index, own)) for own in models.values()]).T


def _open_dask(
    scores: Any, y: Any, weight: Any, names: Sequence[Any] | None
) -> tuple[StreamSource, tuple[str, ...]]:
    from elam_cvx.data.dask_rows import DaskSource

    if scores.ndim != 2:
        raise ValueError("scores must have one row a case and one column a model.")
    columns = list(getattr(scores, "columns", ()))
    if isinstance(y, str):
        # Dask makes categories of the keys in folders' names.
        usual = [name for name in columns if scores.dtypes[name] != "category"]
        names = _model_columns(columns, usual, y, weight, names)
        roles = [y, weight] if isinstance(weight, str) else [y]
        labels = model_names(names, len(names))
        return DaskSource(scores[[*names, *roles]], y, weight, labels), labels
    n_models = len(scores.columns) if hasattr(scores, "columns") else scores.shape[1]
    labels = model_names(getattr(scores, "columns", None) if names is None else names, n_models)
    return DaskSource(scores, y, weight, labels), labels


def _open_parquet(
    scores: Any, y: Any, weight: Any, names: Sequence[Any] | None
) -> tuple[StreamSource, tuple[str, ...]]:
    from elam_cvx.data.parquet import ParquetFiles
    from elam_cvx.data.parquet_rows import ParquetSource

    if not isinstance(y, str) or not isinstance(weight, str | None):
        raise ValueError(
            "scores is a path or a data set, so y and sample_weight must be names of its columns."
        )
    files = ParquetFiles(scores)
    names = _model_columns(files.schema.names, files.columns, y, weight, names)
    labels = model_names(names, len(names))
    return ParquetSource(files, labels, y, weight), labels


def _model_columns(
    columns: list[Any], usual: list[Any], y: str, weight: Any, names: Sequence[Any] | None
) -> list[Any]:
    """``names``, or else all of the ``usual`` columns that have no other role."""
    roles = {"y": [y], "sample_weight": [weight] if isinstance(weight, str) else []}
    taken = [*roles["y"], *roles["sample_weight"]]
    roles["names"] = [c for c in usual if c not in taken] if names is None else list(names)
    for argument, wanted in roles.items():
        for name in wanted:
            if name not in columns:
                raise ValueError(
                    f"{argument}: scores has no column {name!r}; it has {columns[:20]}."
                )
    if not roles["names"] or any(name in taken for name in roles["names"]):
        raise ValueError("names must list at least one column, and neither y nor sample_weight.")
    return roles["names"]
