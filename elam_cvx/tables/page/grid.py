"""The cells of a page as a reader found them, before anything is guessed about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from elam_cvx.tables.page.cells import is_blank

LABEL, WEIGHT, QUERY = "label", "weight", "qid"  # the named columns of a LIBSVM file


class Grid(NamedTuple):
    """Columns of cells under the names that their file gives them."""

    names: Sequence[str]
    columns: Sequence[pa.ChunkedArray]
    rows: Sequence[int]  # each row's number, as an editor or a spreadsheet shows it
    has_points: bool = False  # some columns were read as floats, so had decimal points
    features: Any = None  # a LIBSVM file's sparse matrix, whose column j holds the index j
    is_array: bool = False  # so the names are made up
    is_numbered: bool = False  # it has no header, and its columns are column_1, column_2, ...
    heeded: frozenset[str] = frozenset()  # the fields of `FileOptions` that apply to this file

    @classmethod
    def of(cls, names: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> Grid:
        """Return a grid whose rows are numbered from 1."""
        return cls(names, columns, range(1, len(columns[0]) + 1))

    def heeding(self, options: frozenset[str]) -> Grid:
        return self._replace(heeded=self.heeded | options)

    def sliced(self, start: int, stop: int | None = None) -> Grid:
        columns = [column[start:stop] for column in self.columns]
        return self._replace(columns=columns, rows=self.rows[start:stop])

    def with_plain_text(self) -> Grid:
        """Return the grid with the one type of text that the tables use."""
        columns = [
            column.cast(pa.string()) if pa.types.is_large_string(column.type) else column
            for column in self.columns
        ]
        return self._replace(columns=columns)

    def without_blank_rows(self) -> Grid:
        blank = np.ones(len(self.rows), dtype=bool)
        for column in self.columns:
            blank &= is_blank(column).to_numpy()
            if not blank.any():
                return self
        kept = np.flatnonzero(~blank)
        columns = [column.take(kept) for column in self.columns]
        return self._replace(columns=columns, rows=tuple(np.asarray(self.rows)[kept].tolist()))
