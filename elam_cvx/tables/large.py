"""Files too large to load: decide the columns' roles from their first rows, and leave the rest."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from elam_cvx.files.content import sha256
from elam_cvx.tables.cases import Cases
from elam_cvx.tables.infer.classes import are_classes, count_models
from elam_cvx.tables.infer.labels import ROWS_OF_A_CLASS, read_classes, read_labels
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.read.arrays import load_array
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.scores import read_scores
from elam_cvx.tables.spelling import key, suggest, value_key
from elam_cvx.text import shown
from elam_cvx.validation.columns import as_labels, distinct_labels

_HEAD_ROWS = 10_000


class LargeTable:
    """A Parquet data set, with the columns that a blend needs.

    Attributes
    ----------
    cases : Cases
        Of the first rows. Its ``classes`` are known once ``classify`` has been called.
    """

    def __init__(self, path: str, roles: Roles) -> None:
        from elam_cvx.data.parquet import ParquetFiles

        roles.label_column(path)
        self.files = files = ParquetFiles(path)
        # A key in the folders' names counts only if a flag names it.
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
                    f"{path} has no column {shown(name)} for --ignore. "
                    + suggest(name, files.columns)
                )
        head = files.schema.empty_table().select(columns)
        for batch in (b for file in files.files for b in file.batches(columns, _HEAD_ROWS)):
            head = pa.concat_tables([head, batch])[:_HEAD_ROWS]
            if len(head) == _HEAD_ROWS:
                break
        table = _table(path, head.column_names, head.columns)
        taken = {flag: table.find(name, flag) for flag, name in roles.by_flag().items()}
        free = [(table, [name for name in table.names if name not in taken.values()])]
        self.cases = Cases(roles, [table], free, np.zeros(0, bool), [])
        stored = {name.strip(): name for name in head.column_names}
        self.target = stored[taken["--target"]]
        self.weight = stored.get(taken.get("--sample-weight", ""))
        self.names = [stored.get(name, name) for name in read_scores(self.cases)]

    def classify(self, labels: list[Any]) -> tuple[np.ndarray, list[list[Any]]]:
        """Return the classes and each one's labels, by the rules for any table.

        Two classes are returned as False and True.
        """
        (head,), roles = self.cases.tables, self.cases.roles
        column = pa.chunked_array([pa.array(labels)])
        table = _table(f"{head.path} (its distinct labels)", [self.target], [column])
        has_spellings = len({value_key(str(label)) for label in labels}) < len(labels)
        name, counts = table.names[0], self._counts(labels) if has_spellings else None
        found = read_classes(table, name, counts) if roles.pos_label is None else None
        if found and found[0].min() >= 0 and self._are_classes(table, labels, *found):
            (codes, self.cases.classes), classes = found, np.array(found[1])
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
        common = np.bincount(codes, self._counts(labels)).min() >= ROWS_OF_A_CLASS
        return are_classes([head], (table, table.names[0]), codes, classes, common)

    def _counts(self, labels: list[Any]) -> np.ndarray:
        """Count the rows of each label. It costs a pass."""
        counts: Counter[Any] = Counter()
        for file in self.files.files:
            for batch in file.batches([self.target], _HEAD_ROWS):
                counts.update(batch[self.target].to_pylist())
        return np.array([counts[label] for label in labels])


def open_arrays(scores_path: str, labels_path: str, roles: Roles) -> tuple[np.ndarray, Cases]:
    """Return a memory-mapped matrix of scores, and the labels that go with it."""
    scores, labels = _mapped(scores_path, 2), _mapped(labels_path, 1)
    found = distinct_labels(as_labels(labels, "y", where=f" of {labels_path}"))
    table = _table(labels_path, ["labels"], [pa.chunked_array([pa.array(found)])])
    counts = np.array([np.count_nonzero(labels == label) for label in found])
    chosen, classes = read_labels(table, "labels", roles.pos_label, "", counts)
    y = np.logical_or.reduce([labels == label for label in np.array(found)[chosen]])
    first = _table(scores_path, ["x0"], [pa.chunked_array([scores[:1, 0].tolist()])])
    return scores, Cases(roles, [first, table], [], y, classes)


def add_checksums(tables: Sequence[Table]) -> None:
    """Record the checksum of each table's file.

    A folder's is that of all its files' contents, in the order of their paths.
    """
    from elam_cvx.data.parquet import ParquetFiles

    for table in tables:
        is_folder = os.path.isdir(table.path)
        table.sha256 = sha256(
            sorted(file.path for file in ParquetFiles(table.path).files)
            if is_folder
            else [table.path]
        )


def _table(path: str, names: list[str], columns: list[pa.ChunkedArray]) -> Table:
    return Table(path, Grid(names, columns, range(1, len(columns[0]) + 1)), tidy=False)


def _mapped(path: str, n_dimensions: int) -> np.ndarray:
    array = load_array(path)
    if array.ndim != n_dimensions or not array.size:
        wanted = "a column for each model" if n_dimensions == 2 else "one label a row"
        raise ValueError(f"{path} must hold one array, with {wanted}.")
    return array
