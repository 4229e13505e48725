"""The conversion of a column's cells to numbers, in the notation that its schema gives."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.page.cells import as_text, factorized, is_numeric
from elam_cvx.tables.page.schema import Notation
from elam_cvx.tables.spelling import MISSING, is_number, key, parse_number
from elam_cvx.text import shown
from elam_cvx.validation.columns import EXACT_INTEGERS, check_exact

Place = Callable[[int], str]  # says in a message where the cell at a position is

_FIRST_VALUES = 100  # if one of so many has a fraction, the others need not be looked at


def to_numbers(
    column: pa.ChunkedArray, notation: Notation, place: Place, remedy: str
) -> np.ndarray:
    """Return the cells as floats, with NaN for a missing one. ``remedy`` ends a message."""
    values = plain_numbers(column, notation)
    return _written_numbers(column, notation, place, remedy) if values is None else values


def plain_numbers(column: pa.ChunkedArray, notation: Notation) -> np.ndarray | None:
    """Convert a column all at once, or return None if its cells must be read one by one."""
    if is_numeric(column.type) or pa.types.is_boolean(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy()
    may_have_commas = "," in notation.marks
    if column.type == pa.string() and not may_have_commas and not notation.has_percentages:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64()).to_numpy()
    text = as_text(column)
    text = pc.if_else(pc.equal(text, ""), None, text)
    if may_have_commas:
        if len(notation.marks) > 1 or pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    if pc.all(pc.ends_with(text, "%")).as_py():
        text = pc.replace_substring(text, "%", "e-2")
    elif notation.has_percentages:
        return None
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64()).to_numpy()
    return None


def _written_numbers(
    column: pa.ChunkedArray, notation: Notation, place: Place, remedy: str
) -> np.ndarray:
    """Read each distinct cell as people write numbers, and name the first that is not one."""
    cells, codes = factorized(as_text(column))

    def fault(code: int, what: str) -> ValueError:
        return ValueError(f"{place(int((codes == code).argmax()))}: {shown(cells[code])} {what}")

    marks, mark = notation.marks, notation.mark
    values = np.full(len(cells), np.nan)
    for code, cell in enumerate(cells):
        value = parse_number(cell, mark)
        if value is None and key(cell) in MISSING:
            continue
        if value is None and is_number(cell):
            raise fault(code, f"does not use the decimal mark {mark!r}. Keep to one mark.")
        if value is None:
            raise fault(code, f"is not a number. Mend the cell or remove the row{remedy}.")
        is_mark_unknown = len(marks) > 1 or (not marks and "," in cell)
        if is_mark_unknown and parse_number(cell, ",") not in (None, value):
            raise fault(code, "has a decimal or a thousands mark. Say which with --decimal.")
        values[code] = value
    is_percentage = np.array(["%" in cell for cell in cells])
    is_bare = ~is_percentage & (np.abs(values) > 1)
    if (notation.has_percentages or is_percentage.any()) and is_bare.any():
        raise fault(int(is_bare.argmax()), "stands among percentages. Add % or divide by 100.")
    return values[codes]


def check_finite(
    values: np.ndarray, column: pa.ChunkedArray, place: Place, remedy: str, *, missing: bool
) -> None:
    """Refuse an infinite number, and also a missing one unless ``missing`` is true."""
    bad = np.isinf(values) if missing else ~np.isfinite(values)
    if bad.any():
        first, count = int(bad.argmax()), int(bad.sum())
        cell = as_text(column)[first].as_py()
        fault = "infinite" if np.isinf(values[first]) else "missing"
        raise ValueError(
            f"{place(first)}: the number is {fault}"
            + (f" ({shown(cell)})" if cell else "")
            + (f", as are {count - 1:,} more below" if count > 1 else "")
            + f". Fill it in or remove the row{remedy}."
        )


def check_not_rounded(values: np.ndarray, column: pa.ChunkedArray, owner: str) -> None:
    """Refuse whole numbers that are too large for ``values`` to hold exactly."""
    if not pa.types.is_floating(column.type) and (huge := np.abs(values) >= EXACT_INTEGERS).any():
        cells = as_text(column).filter(huge).to_pylist()
        check_exact([int(cell) for cell in cells if cell.lstrip("+-").isdecimal()], owner)


def are_whole(values: np.ndarray) -> bool:
    """Tell whether no finite value has a fraction."""
    return not any((part > np.floor(part)).any() for part in (values[:_FIRST_VALUES], values))
