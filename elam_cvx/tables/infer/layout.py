"""Where the table is in a file: its sheet, its separator and its header."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from elam_cvx.tables.lines import HEAD_ROWS, is_remark, lines_with_ends, split_rows
from elam_cvx.tables.spelling import MISSING, is_number, key
from elam_cvx.text import listed

Rows = Sequence[Sequence[str]]

_USUAL_SEPARATORS, _RARE_SEPARATORS = "\t;|,", "~^:\x01 "
_AGREEMENT = 0.5  # the share of rows that a separator must split into one width
_USUAL_WIDTH_QUANTILE = 2 / 3  # titles and rows with empty cells are narrower than the table
_FLOAT_ROWS = 3  # so many rows below the first are searched for plain fractions
_FRACTION = re.compile(r"\s*[+-]?\d*[.,]\d+([eE][+-]?\d+)?\s*%?\s*")
_PLAIN_FRACTION = re.compile(r"-?(0\.\d+|\d+\.\d{4,})(e[+-]?\d+)?")


@dataclass(frozen=True)
class Header:
    """The columns' names, and the position of their row, which is None if they are made up."""

    names: tuple[str, ...]
    position: int | None


def infer_sheet(
    path: str, sheets: Mapping[str, Sequence[Sequence[Any]]], wanted: Collection[str]
) -> str | None:
    """Return the sheet that has most of the ``wanted`` names in a row, or None if all are empty."""
    keys = {key(name) for name in wanted}

    def merit(name: str) -> tuple[int, bool]:
        top = sheets[name][:HEAD_ROWS]
        matches = (len(keys.intersection(key(str(cell)) for cell in row)) for row in top)
        return max(matches, default=0), len(top) > 1 and len(top[0]) > 1

    best = max(map(merit, sheets), default=None)
    chosen = [name for name in sheets if merit(name) == best and sheets[name]]
    if len(chosen) > 1:
        raise ValueError(f"{path} has tables on {listed(chosen)}. Choose one with --sheet.")
    return chosen[0] if chosen else None


def infer_separator(head: str) -> str:
    """Return the separator that gives the most rows of one width.

    `csv.Sniffer` is misled by decimal commas and by title rows. Here the header breaks the tie,
    and the rare separators are tried only when the usual ones split too few rows.
    """
    lines = [line for line in islice(lines_with_ends(head), HEAD_ROWS) if line.strip()]
    sample = "".join(line for line in lines if not is_remark([line]))

    def agreement(separator: str) -> float:
        widths: list[int] = []
        with suppress(csv.Error):
            widths.extend(map(len, split_rows(sample, separator)))
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) / max(len(widths), 1)

    for separators in (_USUAL_SEPARATORS, _RARE_SEPARATORS):
        best = max(separators, key=agreement)
        if agreement(best) > _AGREEMENT:
            return best
    return max(",\t;|", key=agreement)  # among equals, the comma comes first


def infer_header(rows: Rows, wanted: Collection[str], no_header: bool | None) -> Header | None:
    """Return the header of a table that starts with these rows, or None if it needs one.

    ``no_header`` covers all of a command's files, so a file that plainly has a header keeps it.
    """
    if no_header and (width := _width_without_header(rows)):
        return Header(numbered_names(width), None)
    position = _header_position(rows, wanted)
    if position is None:  # numpy.savetxt writes a single column without a header
        return Header(numbered_names(1), None) if all(len(row) == 1 for row in rows) else None
    names = tuple(rows[position])
    has_row_names = _has_row_names(names, rows[position + 1 :])
    return Header(("", *names) if has_row_names else names, position)


def numbered_names(width: int) -> tuple[str, ...]:
    return tuple(f"column_{k}" for k in range(1, width + 1))


def infer_float_columns(
    rows: Rows, names: Sequence[str], wanted: Collection[str], decimal: str | None
) -> frozenset[int]:
    """Return the positions of the columns of plain fractions, which need not be kept as text."""
    named = {key(name) for name in wanted}
    return frozenset(
        position
        for row in rows[1 : 1 + _FLOAT_ROWS]
        for position, (name, cell) in enumerate(zip(names, row, strict=False))
        if decimal != "," and key(name) not in named and _PLAIN_FRACTION.fullmatch(cell)
    )


def _width_without_header(rows: Rows) -> int | None:
    """Return the usual width, or None if the first row has no number and a word above a number."""
    rows = [row for row in rows if any(map(str.strip, row)) and not is_remark(row)]
    if not rows:
        return None
    top, below = rows[0], rows[1:2]
    above_numbers = [a for row in below for a, b in zip(top, row, strict=False) if is_number(b)]
    if not any(map(is_number, top)) and any(key(cell) not in MISSING for cell in above_numbers):
        return None
    ((width, _),) = Counter(map(len, rows)).most_common(1)
    return width


def _has_row_names(names: Sequence[str], rows: Rows) -> bool:
    """Tell whether the rows start with names of their own, above which R writes nothing."""
    rows = [row for row in rows if row and not is_remark(row)]
    if len(names) < 2 or not rows or any(len(row) != len(names) + 1 for row in rows):
        return False
    return any(row[-1].strip() for row in rows) and len({row[0] for row in rows}) == len(rows)


def _header_position(rows: Rows, wanted: Collection[str]) -> int | None:
    """Return the position of the row of column names, above which are only titles.

    Of the rows that are about as wide as the table, it is the one that has most of the
    ``wanted`` names, or else the most words. The result is None if the numbers start without one.
    """
    wanted = {key(name) for name in wanted}
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    widths = sorted(len(cells) for cells in filled if cells)
    usual = widths[int(len(widths) * _USUAL_WIDTH_QUANTILE)] if widths else 0
    best, best_merit = None, (-1, 0)
    for position, cells in enumerate(filled):
        if not cells or is_remark(rows[position]):
            continue
        is_data = len(cells) >= usual and any(map(_FRACTION.fullmatch, cells))
        is_data = is_data and not (position == 0 and _are_float_classes(cells))
        found = wanted.intersection(map(key, cells))
        # Among fractions, a whole number that a flag names is a label and no column's name.
        matches = sum(not (is_data and name.lstrip("+-").isdecimal()) for name in found)
        under_index = len(rows[position]) == usual == 2 and not rows[position][0].strip()
        if 2 * len(cells) < usual + (not matches) and not under_index:
            continue
        if is_data and best is not None and usual == 1 and not best_merit[0]:
            # Titles are as wide as a single column, whose header is the last word above it.
            named = (k for k in range(best, position) if filled[k] and _is_name(filled[k][0]))
            return max(named, default=best)
        if is_data and (best is not None or not matches):
            break
        words = 0 if matches else sum(not is_number(cell) for cell in cells)
        if (matches, words) > best_merit:
            best, best_merit = position, (matches, words)
    return best


def _is_name(cell: str) -> bool:
    return (
        key(cell) not in MISSING
        and bool(re.fullmatch(r"\s*[^\W\d]\w*\s*", cell))
        and not is_number(cell)
    )


def _are_float_classes(cells: Sequence[str]) -> bool:
    """Tell whether a row is 0.0, 1.0, 2.0 and so on, or the same from 1."""
    in_order = ([f"{k}.0" for k in range(start, start + len(cells))] for start in (0, 1))
    return len(cells) > 2 and sorted(cells, key=lambda cell: (len(cell), cell)) in in_order
