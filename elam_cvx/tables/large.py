"""Files too large to load: decide the columns' roles from their first rows, and leave the rest."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from elam_cvx.files.content import sha256
from elam_cvx.tables.cases import Cases
from elam_cvx.tables.infer.classes import count_models
from elam_cvx.tables.infer.labels import NO_CLASS
from elam_cvx.tables.infer.roles import NO_ROLES, holders, infer_column_roles
from elam_cvx.tables.infer.targets import are_several_classes
from elam_cvx.tables.labels import read_classes, read_labels
from elam_cvx.tables.opening import verbatim_table
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.read.arrays import load_array
from elam_cvx.tables.read.parquet import first_rows
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.scores import read_scores
from elam_cvx.tables.spelling import key, suggest, value_key
from elam_cvx.text import shown
from elam_cvx.validation.columns import as_labels, distinct_labels

if TYPE_CHECKING:
    from elam_cvx.data.parquet import ParquetFiles

_HEAD_ROWS = 10_000  # the columns' roles are guessed from so many rows


class LargeTable:
    """A Parquet data set, with the columns that a blend needs.

    Attributes
    ----------
    cases : Cases
        The cases of the first rows. Their ``classes`` are known once ``classify`` has been called.
    """

    def __init__(self, path: str, roles: Roles) -> None:
        from elam_cvx.data.parquet import ParquetFiles

        label = roles.label_column(path)
        self.files = ParquetFiles(path)
        head = first_rows(self.files, _columns_to_read(path, self.files, roles), _HEAD_ROWS)
        table = verbatim_table(path, head)
        (target,) = holders([table], label, "--target")
        # The ignored columns were not read.
        found = infer_column_roles([table], 1, replace(roles, ignore=()), [target])
        self.cases = Cases(roles, [table], found, np.zeros(0, bool), [])
        stored = {name.strip(): name for name in head.names}
        weight = found.named.get("--sample-weight")
        self.target, self.weight = stored[target.name], weight and stored.get(weight.name)
        self.names = [stored.get(name, name) for name in read_scores(self.cases)]

    def classify(self, labels: list[Any]) -> tuple[np.ndarray, list[list[Any]]]:
        """Return the classes and each one's labels, by the rules for any table.

        Two classes are returned as False and True.
        """
        (head,), roles = self.cases.tables, self.cases.roles
        table = _one_column(f"{head.path} (its distinct labels)", self.target, labels)
        has_spellings = len({value_key(str(label)) for label in labels}) < len(labels)
        name, counts = table.names[0], self._counts(labels) if has_spellings else None
        found = read_classes(table, name, counts) if roles.pos_label is None else None
        if found and NO_CLASS not in found.y and self._are_classes(table, labels, *found):
            (codes, self.cases.classes), classes = found, np.array(found.classes)
        else:
            codes, self.cases.classes = read_labels(table, name, roles.pos_label, "", counts)
            classes = np.array([False, True])
        members = (np.flatnonzero(codes == k).tolist() for k in range(len(classes)))
        return classes, [[labels[j] for j in each] for each in members]

    def _are_classes(
        self, table: Table, labels: list[Any], codes: np.ndarray, classes: list[Any]
    ) -> bool:
        """Tell whether the labels are several classes, by the rules for any table.

        The rows are counted only if the columns leave a doubt.
        """
        (head,) = self.cases.tables
        if count_models(head, classes) > 1:
            return True
        column, counts = (table, table.names[0]), self._counts(labels)
        return are_several_classes([head], column, codes, classes, "columns", counts)

    def _counts(self, labels: list[Any]) -> np.ndarray:
        """Count the rows of each label. It costs a pass."""
        counts: Counter[Any] = Counter()
        for file in self.files.files:
            for batch in file.batches([self.target], _HEAD_ROWS):
                counts.update(batch[self.target].to_pylist())
        return np.array([counts[label] for label in labels])


def _columns_to_read(path: str, files: ParquetFiles, roles: Roles) -> list[str]:
    """Return the columns that may be of use. A key in the folders' names needs a flag."""
    wanted = {key(name) for name in (*roles.named().values(), *roles.use)}
    ignored = {key(name) for name in roles.ignore}
    columns = [
        name
        for name in files.schema.names
        if key(name) in wanted
        or (name in files.columns and not roles.use and key(name) not in ignored)
    ]
    files.check(columns)
    for name in roles.ignore:
        if key(name) not in map(key, files.schema.names):
            raise ValueError(
                f"{path} has no column {shown(name)} for --ignore. " + suggest(name, files.columns)
            )
    return columns


def open_arrays(scores_path: str, labels_path: str, roles: Roles) -> tuple[np.ndarray, Cases]:
    """Return a memory-mapped matrix of scores, and the labels that go with it."""
    scores, labels = _mapped(scores_path, 2), _mapped(labels_path, 1)
    found = distinct_labels(as_labels(labels, "y", where=f" of {labels_path}"))
    table = _one_column(labels_path, "labels", found)
    counts = np.array([np.count_nonzero(labels == label) for label in found])
    chosen, classes = read_labels(table, "labels", roles.pos_label, "", counts)
    y = np.logical_or.reduce([labels == label for label in np.array(found)[chosen]])
    first = _one_column(scores_path, "x0", scores[:1, 0].tolist())
    return scores, Cases(roles, [first, table], NO_ROLES, y, classes)


def with_checksum(table: Table) -> Table:
    """Return the table with the checksum of its file.

    A folder's is that of all its files' contents, in the order of their paths.
    """
    from elam_cvx.data.parquet import ParquetFiles

    paths = [table.path]
    if os.path.isdir(table.path):
        paths = sorted(file.path for file in ParquetFiles(table.path).files)
    return replace(table, sha256=sha256(paths))


def _one_column(path: str, name: str, values: Sequence[Any]) -> Table:
    return verbatim_table(path, Grid.of([name], [pa.chunked_array([pa.array(values)])]))


def _mapped(path: str, n_dimensions: int) -> np.ndarray:
    array = load_array(path)
    if array.ndim != n_dimensions or not array.size:
        wanted = "a column for each model" if n_dimensions == 2 else "one label a row"
        raise ValueError(f"{path} must hold one array, with {wanted}.")
    return array
