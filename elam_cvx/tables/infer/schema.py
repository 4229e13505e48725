"""Every guess about what a file's columns hold, made once, from its first page."""

from __future__ import annotations

import re
from contextlib import suppress
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.infer.layout import header_doubt
from elam_cvx.tables.page.cells import as_stored, as_text, is_blank, is_numeric
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.page.schema import Schema
from elam_cvx.tables.spelling import MISSING, decimal_mark, is_number, key
from elam_cvx.text import shown

SAMPLE_ROWS = 200  # a column is judged on so many of its cells
_FEW_FILLED = SAMPLE_ROWS // 10  # with fewer in the sample, the rest of the column is searched
_MARK_CELLS = 10  # so many cells must be numbers before a column can prove a decimal mark
_NO_NAME = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.\d+|")
_SUM_TOLERANCE = 2e-3  # two probabilities that were rounded to three digits still add up to 1


def infer_schema(path: str, grid: Grid, decimal: str | None = None) -> Schema:
    """Return the schema of a file whose first page is ``grid``."""
    places, unnamed = _name_columns(path, grid)
    columns = {name: as_stored(grid.columns[position]) for name, position in places.items()}
    point = "." if grid.has_points else ""
    marks = {decimal} if decimal else {point, *map(_mark_of, columns.values())}
    return Schema(
        places=MappingProxyType(places),
        unnamed=frozenset(unnamed),
        number_shares=MappingProxyType({n: _number_share(c) for n, c in columns.items()}),
        marks=frozenset(marks - {""}),
        is_mark_stated=bool(decimal),
        is_array=grid.is_array,
        score=_score_column(grid.columns) if grid.is_array else None,
        is_numbered=grid.is_numbered,
        heeded=grid.heeded,
    )


def _name_columns(path: str, grid: Grid) -> tuple[dict[str, int], set[str]]:
    """Return the positions and the made-up names. A column with no name or cell is left out."""
    places, unnamed = dict[str, int](), set[str]()
    for position, (name, column) in enumerate(zip(grid.names, grid.columns, strict=True)):
        name = name.strip().removeprefix("# " if position == 0 else "")  # as NumPy writes it
        if _NO_NAME.fullmatch(key(name)):
            if pc.all(is_blank(column), min_count=0).as_py():
                continue
            name = f"(column {position + 1})"
            unnamed.add(name)
        if name in places:
            doubt = header_doubt(grid.names)
            raise ValueError(f"{path} has two columns named {shown(name)}. Rename one.{doubt}")
        places[name] = position
    return places, unnamed


def _number_share(column: pa.ChunkedArray) -> float | None:
    if is_numeric(column.type):
        return 1.0 if column.null_count < len(column) else None
    try:
        head = as_text(column.slice(0, SAMPLE_ROWS))
        with suppress(pa.ArrowInvalid):
            if pc.any(pc.is_finite(head.cast(pa.float64()))).as_py():
                return 1.0
        cells = [cell for cell in head.to_pylist() if key(cell) not in MISSING]
        if len(cells) < _FEW_FILLED < len(column):
            text = as_text(column)
            missing = [cell for cell in pc.unique(text).to_pylist() if key(cell) in MISSING]
            filled = text.filter(pc.invert(pc.is_in(text, pa.array(missing, pa.string()))))
            cells = filled.slice(0, SAMPLE_ROWS).to_pylist()
    except pa.ArrowException:  # lists or raw bytes, which are refused only if they are used
        return 0.0
    return sum(map(is_number, cells)) / len(cells) if cells else None


def _mark_of(column: pa.ChunkedArray) -> str:
    """Return the decimal mark that a column's first rows prove, or an empty text."""
    if column.type != pa.string():
        return ""
    head = column.slice(0, SAMPLE_ROWS).drop_null()
    cells = head.filter(pc.match_substring_regex(head, r"[.,]\d")).to_pylist()
    if not all(map(is_number, cells[:_MARK_CELLS])):
        return ""
    return next(filter(None, map(decimal_mark, cells)), "")


def _score_column(columns: list[pa.ChunkedArray]) -> str | None:
    """Name an array's only column, or the second class's probability, if it is one model's."""
    first, *others = columns
    if len(others) == 1 and pa.types.is_floating(first.type):
        total = first.to_numpy() + others[0].to_numpy()
        return None if (np.abs(total - 1) > _SUM_TOLERANCE).any() else "x1"
    return None if others else "x0"
