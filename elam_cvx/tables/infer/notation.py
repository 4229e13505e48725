"""Whether a column's cells are numbers, and how those are written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.tables.page.cells import as_text, is_numeric
from elam_cvx.tables.page.numbers import are_whole, plain_numbers
from elam_cvx.tables.page.schema import Notation
from elam_cvx.tables.spelling import MISSING, decimal_mark, is_number, key, parse_number

_SAMPLE_ROWS = 200  # a column is judged on so many of its cells
_FEW_FILLED = _SAMPLE_ROWS // 10  # with fewer in the sample, the rest of the column is searched
_SEARCHED_CELLS = 10 * _SAMPLE_ROWS  # at most so many are then read one by one
_MARK_CELLS = 10  # so many cells must be numbers before a column can prove the file's mark
_MARK_VOTES = 9  # so many cells that prove a mark vote on their column's


def number_share(column: pa.ChunkedArray) -> float | None:
    """Return the share of numbers among the first filled cells, or None if no cell is filled."""
    if is_numeric(column.type):
        return 1.0 if column.null_count < len(column) else None
    try:
        head = as_text(column[:_SAMPLE_ROWS])
        with suppress(pa.ArrowInvalid):
            if pc.any(pc.is_finite(head.cast(pa.float64()))).as_py():
                return 1.0
        cells = [cell for cell in head.to_pylist() if key(cell) not in MISSING]
        if len(cells) < _FEW_FILLED < len(column):
            text = as_text(column)
            missing = [cell for cell in pc.unique(text).to_pylist() if key(cell) in MISSING]
            filled = text.filter(pc.invert(pc.is_in(text, pa.array(missing, pa.string()))))
            cells = filled[:_SAMPLE_ROWS].to_pylist()
    except pa.ArrowException:  # lists or raw bytes, which are refused only if they are used
        return 0.0
    return sum(map(is_number, cells)) / len(cells) if cells else None


def file_marks(columns: Iterable[pa.ChunkedArray], has_points: bool) -> frozenset[str]:
    """Return the decimal marks that the first rows of a file's columns prove."""
    marks = {"." if has_points else None, *map(_first_mark, columns)}
    return frozenset(filter(None, marks))


def _first_mark(column: pa.ChunkedArray) -> str | None:
    if column.type != pa.string():
        return None
    head = column[:_SAMPLE_ROWS].drop_null()
    cells = head.filter(pc.match_substring_regex(head, r"[.,]\d")).to_pylist()
    if not all(map(is_number, cells[:_MARK_CELLS])):
        return None
    return next(filter(None, map(decimal_mark, cells)), None)


def infer_notation(column: pa.ChunkedArray, known: Notation, is_mark_stated: bool) -> Notation:
    """Return a column's notation, given what is ``known`` from the file or from earlier pages.

    The decimal mark that most of its own cells prove goes before those of the other columns.
    """
    if known.is_settled or is_numeric(column.type):
        return known
    has_percentages, is_settled = known.has_percentages, False
    for cells in _beyond_digits(column):
        has_percentages |= bool(pc.any(pc.match_substring(cells, "%")).as_py())
        is_marked = pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
        marked = cells.filter(is_marked)[:_SEARCHED_CELLS]
        is_settled = any(is_number(cell.as_py()) for cell in marked)
        if is_settled and is_mark_stated:
            break
        proven = filter(None, (decimal_mark(cell.as_py()) for cell in marked))
        if votes := Counter(islice(proven, _MARK_VOTES)):
            return Notation(frozenset(votes.most_common(1)[0][0]), has_percentages, True)
    return Notation(known.marks, has_percentages, is_settled)


def any_fraction(column: pa.ChunkedArray, notation: Notation) -> bool:
    """Tell whether some of a column's numbers are not whole. Other cells are skipped."""
    if pa.types.is_integer(column.type):
        return False
    parts = (column[:_SAMPLE_ROWS], column) if is_numeric(column.type) else _beyond_digits(column)
    for cells in parts:
        if (values := plain_numbers(cells, notation)) is not None:
            if not are_whole(values):
                return True
            continue
        distinct = pc.unique(cells)[:_SEARCHED_CELLS].to_pylist()
        if any(_is_fraction(cell, notation.mark) for cell in distinct):
            return True
    return False


def _is_fraction(cell: str, mark: str) -> bool:
    """Tell whether a cell has a fraction, by ``mark`` or by the mark that it proves itself."""
    return (parse_number(cell, decimal_mark(cell) or mark) or 0) % 1 > 0


def _beyond_digits(column: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    """Yield the cells that are more than digits: those of the first rows, and then of all rows."""
    for part in [column[:_SAMPLE_ROWS], column] if len(column) > _SAMPLE_ROWS else [column]:
        text = part.cast(pa.string())
        if len(cells := text.filter(pc.invert(pc.ascii_is_decimal(text)))):
            yield cells
