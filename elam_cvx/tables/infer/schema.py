"""A file's `Schema`, which is guessed from its first page."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.infer.extra_rows import ExtraRows, infer_extra_rows
from elam_cvx.tables.infer.notation import any_fraction, file_marks, infer_notation, number_share
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.cells import is_blank
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.page.schema import HEADER_DOUBT, ColumnSchema, Notation, Schema
from elam_cvx.tables.spelling import is_number, key, parse_number
from elam_cvx.text import shown

MOSTLY_NUMBERS = 0.5  # the share from which a column holds numbers, and its other cells are faults

_NO_NAME = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.\d+|")
_SUM_TOLERANCE = 2e-3  # two probabilities that were rounded to three digits still add up to 1


def infer_schema(
    path: str, grid: Grid, options: FileOptions, *, is_paged: bool, may_have_extra_rows: bool
) -> Schema:
    """Return the schema of a file whose first page is ``grid``, which has no blank rows."""
    positions, unnamed = _name_columns(path, grid)
    extra = ExtraRows()
    if may_have_extra_rows:
        extra = infer_extra_rows(path, grid, positions, is_first=True, is_last=not is_paged)
    # A row of totals or dashes is no evidence of what a column holds.
    data = grid.sliced(extra.has_rule, len(grid.rows) - extra.has_totals).columns
    stated = options.decimal if grid.features is None else None
    named = [data[position] for position in positions.values()]
    of_file = Notation(frozenset(stated) if stated else file_marks(named, grid.has_points))
    columns = {
        name: _infer_column(data[position], position, name in unnamed, of_file, bool(stated))
        for name, position in positions.items()
    }
    has_numeric_header, notes = _are_numbers(positions), extra.notes
    if has_numeric_header and not _are_consecutive(positions):
        notes = (f"{path}: took the first row as the header.{HEADER_DOUBT}", *notes)
    return Schema(
        columns=columns,
        is_mark_stated=bool(stated),
        has_numeric_header=has_numeric_header,
        is_array=grid.is_array,
        score=_score_column(data) if grid.is_array else None,
        is_numbered=grid.is_numbered,
        first_index=_first_index(grid, options.first_index),
        is_first_index_stated=options.first_index is not None,
        is_paged=is_paged,
        heeded=grid.heeded,
        has_rule=extra.has_rule,
        has_totals=extra.has_totals,
        notes=notes,
    )


def infer_later_schema(path: str, grid: Grid, earlier: Schema, *, is_last: bool) -> Schema:
    """Return the schema of a later page, which keeps every guess that an earlier page made.

    Only a column that has shown no point or comma so far may now prove its decimal mark.
    """
    positions = {name: column.position for name, column in earlier.columns.items()}
    extra = infer_extra_rows(path, grid, positions, is_first=False, is_last=is_last)
    data, columns = grid.sliced(0, len(grid.rows) - extra.has_totals).columns, {}
    for name, column in earlier.columns.items():
        notation = column.notation
        if column.number_share != 0 and data[column.position].type == pa.string():
            notation = infer_notation(data[column.position], notation, earlier.is_mark_stated)
        columns[name] = replace(column, notation=notation)
    return replace(
        earlier, columns=columns, has_rule=False, has_totals=extra.has_totals, notes=extra.notes
    )


def _infer_column(
    cells: pa.ChunkedArray, position: int, is_unnamed: bool, of_file: Notation, is_stated: bool
) -> ColumnSchema:
    share = number_share(cells)
    notation = infer_notation(cells, of_file, is_stated) if share else of_file
    is_fractional = (share or 0) >= MOSTLY_NUMBERS and any_fraction(cells, notation)
    return ColumnSchema(position, share, is_fractional, notation, is_unnamed)


def _name_columns(path: str, grid: Grid) -> tuple[dict[str, int], set[str]]:
    """Return the positions and the made-up names. A column with no name or cell is left out."""
    positions, unnamed = dict[str, int](), set[str]()
    for position, (name, column) in enumerate(zip(grid.names, grid.columns, strict=True)):
        name = name.strip().removeprefix("# " if position == 0 else "")  # as NumPy writes it
        if _NO_NAME.fullmatch(key(name)):
            if pc.all(is_blank(column), min_count=0).as_py():
                continue
            name = f"(column {position + 1})"
            unnamed.add(name)
        if name in positions:
            doubt = HEADER_DOUBT if _are_numbers(grid.names) else ""
            raise ValueError(f"{path} has two columns named {shown(name)}. Rename one.{doubt}")
        positions[name] = position
    return positions, unnamed


def _are_numbers(names: Collection[str]) -> bool:
    return bool(names) and all(map(is_number, names))


def _are_consecutive(numbers: Collection[str]) -> bool:
    """Tell whether a header's numbers count up in some order, as classes and pandas' columns do."""
    values = sorted(parse_number(text, ".") or 0.0 for text in numbers)
    return bool((np.diff(values) == 1).all())


def _score_column(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """Name an array's only column, or the second class's probability, if it is one model's."""
    first, *others = columns
    if len(others) == 1 and pa.types.is_floating(first.type):
        total = first.to_numpy() + others[0].to_numpy()
        return None if (np.abs(total - 1) > _SUM_TOLERANCE).any() else "x1"
    return None if others else "x0"


def _first_index(grid: Grid, stated: int | None) -> int | None:
    """Return a LIBSVM file's first index, which is 0 if the file has that index, and else 1."""
    if grid.features is None:
        return None
    return int(grid.features.indices.min(initial=1) > 0) if stated is None else stated
