"""Columns of cells, as Arrow holds them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FLOAT_BYTES = 8  # the size of a cell, once it is a number


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells without stray spaces. A missing one is empty."""
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def factorized(text: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """Return the distinct texts as they first appear, and each row's position among them."""
    values = pc.unique(text)
    return values.to_pylist(), pc.index_in(text, value_set=values).to_numpy()


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column.is_null()
    return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
