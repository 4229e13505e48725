"""The cells of a page as a reader found them, before anything is guessed about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from elam_cvx.tables.read.libsvm import Features


class Grid(NamedTuple):
    names: list[str]
    columns: list[pa.ChunkedArray]
    rows: Sequence[int]  # each row's number, as an editor or a spreadsheet shows it
    has_points: bool = False  # some columns were read as floats, so had decimal points
    features: Features | None = None  # of a LIBSVM file, whose columns are label, weight and qid
    is_array: bool = False  # so the names are made up
    is_numbered: bool = False  # it has no header, and its columns are column_1, column_2, ...
    heeded: frozenset[str] = frozenset()  # the fields of `FileOptions` that apply to this file

    def heeding(self, options: frozenset[str]) -> Grid:
        return self._replace(heeded=self.heeded | options)
