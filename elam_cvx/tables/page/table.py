"""A page of a user's table: columns found by name, and read as text or numbers on request.

Whole numbers stay text until a column's role is known, so an id such as ``007`` keeps its form.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.page.cells import as_text, factorized, is_numeric
from elam_cvx.tables.page.numbers import are_whole, check_finite, check_not_rounded, to_numbers
from elam_cvx.tables.page.schema import HEADER_DOUBT, ColumnSchema, Schema
from elam_cvx.tables.spelling import MISSING, key, suggest
from elam_cvx.text import shown


class Column(NamedTuple):
    """A column of one of several files. It names the same column on every page."""

    file: int  # the position of its table among the others
    name: str

    def among(self, tables: Sequence[Table]) -> tuple[Table, str]:
        return tables[self.file], self.name


@dataclass(frozen=True, eq=False)
class Table:
    """One page of a file's rows, of which a small file has only one. It never changes.

    Attributes
    ----------
    path : str
    schema : Schema
    columns : mapping
        Each column's cells, under its name.
    rows : sequence of int
        Each row's number in the file, for messages.
    sha256 : str or None
        The file's checksum, if it was asked for.
    """

    path: str
    schema: Schema
    columns: Mapping[str, pa.ChunkedArray]
    rows: Sequence[int]
    sha256: str | None = None
    _numbers: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", MappingProxyType(dict(self.columns)))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(key(name), []).append(name)
        return found

    def get(self, name: str) -> str | None:
        """Return the header's spelling of a name, or None."""
        if name in self.columns:
            return name
        found = self._names_by_key.get(key(name), [])
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: {shown(name)} could be the column {shown(found[0])} or "
                f"{shown(found[1])}. Spell it exactly."
            )
        return found[0] if found else None

    def find(self, name: str, purpose: str) -> str:
        """Return the header's spelling of a name, which ``purpose`` cannot do without."""
        found = self.get(name)
        if found is None:
            raise ValueError(
                f"{self.path} has no column {shown(name)} for {purpose}. "
                + suggest(name, self.names)
                + (HEADER_DOUBT if self.schema.has_numeric_header else "")
            )
        return found

    def row(self, position: int) -> int:
        return int(self.rows[position])

    def where(self, name: str, position: int) -> str:
        """Return the words that place a cell in a message."""
        return f"{self.path}, row {self.row(position)}, column {shown(name)}"

    def where_first(self, name: str, cell: str) -> str:
        """Return the words that place the first cell of a column that has this text."""
        return self.where(name, pc.index(self.text(name), cell).as_py())

    def take(self, positions: np.ndarray) -> Self:
        """Return a table of these rows, in this order."""
        columns = {name: cells.take(positions) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=tuple(np.asarray(self.rows)[positions].tolist()))

    def sliced(self, start: int, stop: int | None = None) -> Self:
        """Return a table of a run of rows, which shares this one's memory."""
        if len(rows := self.rows[start:stop]) == len(self):
            return self
        columns = {name: cells[start:stop] for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=rows)

    def renamed(self, changes: Mapping[str, str]) -> Self:
        """Return the table with some columns under other names."""
        columns = {changes.get(name, name): cells for name, cells in self.columns.items()}
        return replace(self, columns=columns, schema=self.schema.renamed(changes))

    def with_numbers(self, added: Mapping[str, np.ndarray]) -> Self:
        """Return the table with more columns, which hold these numbers."""
        columns, described = dict(self.columns), dict(self.schema.columns)
        last = max((column.position for column in described.values()), default=-1)
        for position, (name, values) in enumerate(added.items(), start=last + 1):
            columns[name] = pa.chunked_array([values])
            described[name] = ColumnSchema(position, 1.0, has_fractions=not are_whole(values))
        return replace(self, columns=columns, schema=replace(self.schema, columns=described))

    def with_score(self, name: str) -> Self:
        """Return the table with this one of an array's two columns as the positive class's."""
        return replace(self, schema=replace(self.schema, score=name))

    def text(self, name: str) -> pa.ChunkedArray:
        """Return a column's cells without stray spaces; a missing one is empty."""
        with self._naming_other_types(name):
            return as_text(self.columns[name])

    def distinct(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return a column's distinct texts as they first appear, and each row's code."""
        return factorized(self.text(name))

    def is_empty(self, name: str) -> bool:
        """Tell whether every cell of a column is missing."""
        column = self.columns[name]
        if is_numeric(column.type):
            return bool(pc.all(column.is_null(nan_is_null=True)).as_py())
        with self._naming_other_types(name):
            first = as_text(column[:1])[0].as_py()
        return key(first) in MISSING and all(key(c) in MISSING for c in self.distinct(name)[0])

    def numbers(self, name: str, *, missing: bool = False, remedy: str = "") -> np.ndarray:
        """Return a column as finite floats, with NaN for missing cells if those are allowed."""
        column, place = self.columns[name], partial(self.where, name)
        if name not in self._numbers:
            with self._naming_other_types(name):
                values = to_numbers(column, self.schema.columns[name].notation, place, remedy)
            values.flags.writeable = False
            self._numbers[name] = values
        check_finite(self._numbers[name], column, place, remedy, missing=missing)
        return self._numbers[name]

    def scores(self, name: str, *, missing: bool, remedy: str = "") -> np.ndarray:
        """Return a column as `numbers` does, and refuse whole numbers that floats would round."""
        values = self.numbers(name, missing=True, remedy=remedy)
        if not missing:
            self.numbers(name, remedy=f"{remedy}. A blend with --missing fill predicts it")
        check_not_rounded(values, self.columns[name], f"{self.path}, column {shown(name)},")
        return values

    @contextmanager
    def _naming_other_types(self, name: str) -> Iterator[None]:
        """Turn Arrow's failure to write a column as text into an error that names the column."""
        try:
            yield
        except pa.ArrowException:
            raise ValueError(
                f"{self.path}, column {shown(name)} holds {self.columns[name].type}, which is "
                "neither text nor numbers. Leave it out with --ignore."
            ) from None


Free = Sequence[tuple[Table, Sequence[str]]]  # tables, each with its columns that have no role
