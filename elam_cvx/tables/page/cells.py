"""Columns of cells, as Arrow holds them."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc


def as_stored(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the column with the one type of text that the tables use."""
    return column.cast(pa.string()) if pa.types.is_large_string(column.type) else column


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells without stray spaces. A missing one is empty."""
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column.is_null()
    return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
