"""Where the table is among a file's first rows: its separator and its header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice

from elam_cvx.tables.lines import HEAD_ROWS, _lines, is_remark, split_rows
from elam_cvx.tables.spelling import MISSING, is_number, key

_FRACTION = re.compile(r"\s*[+-]?\d*[.,]\d+([eE][+-]?\d+)?\s*%?\s*")


def find_separator(head: str) -> str:
    """Return the separator that gives the most rows of one width.

    `csv.Sniffer` is misled by decimal commas and by title rows. Here the header breaks the tie,
    and the rare separators are tried only when the usual ones split too few rows.
    """
    lines = [line for line in islice(_lines(head), HEAD_ROWS) if line.strip()]
    sample = "".join(line for line in lines if not is_remark([line]))

    def agreement(separator: str) -> float:
        widths: list[int] = []
        with suppress(csv.Error):
            widths.extend(map(len, split_rows(sample, separator)))
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) / max(len(widths), 1)

    for separators in ("\t;|,", "~^:\x01 "):
        best = max(separators, key=agreement)
        if agreement(best) > 0.5:
            return best
    return max(",\t;|", key=agreement)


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


def numbered_header(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """Return names for the columns of a table that is said to have no header.

    The flag covers all of a command's files, so it is None for one that plainly has a header: a
    first row without a number, in which a word stands above a number.
    """
    rows = [row for row in rows if any(map(str.strip, row)) and not is_remark(row)]
    if not rows:
        return None
    top, below = rows[0], rows[1:2]
    above_numbers = [a for row in below for a, b in zip(top, row, strict=False) if is_number(b)]
    if not any(map(is_number, top)) and any(key(cell) not in MISSING for cell in above_numbers):
        return None
    ((width, _),) = Counter(map(len, rows)).most_common(1)
    return numbered_names(width)


def numbered_names(width: int) -> list[str]:
    return [f"column_{k}" for k in range(1, width + 1)]


def header_doubt(names: Collection[str]) -> str:
    """Return a sentence to add to a message about a header that has only numbers, or else ""."""
    if not names or not all(map(is_number, names)):
        return ""
    return " Its first row has only numbers: if it has no header, give --no-header."


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int | None:
    """Return the position of the row of column names, above which are only titles.

    Of the rows that are about as wide as the table, it is the one that has most of the
    ``wanted`` names, or else the most words. None if the numbers start without one.
    """
    wanted = {key(name) for name in wanted}
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    widths = sorted(len(cells) for cells in filled if cells)
    usual = widths[len(widths) * 2 // 3] if widths else 0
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
