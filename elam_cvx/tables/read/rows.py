"""From rows of cells, as text and workbooks give them, to named columns."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, islice

import pyarrow as pa

from elam_cvx.files.limits import check_width
from elam_cvx.tables.infer.layout import find_header, numbered_header
from elam_cvx.tables.lines import HEAD_ROWS, is_remark
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.grid import Grid

_BATCH_CELLS = 200_000
_FORMATS = "Give one table as CSV, TSV, Parquet, xlsx, .npy or LIBSVM."
Records = Iterator[tuple[int, list[str]]]  # rows of cells, with their numbers


def _without_header(grid: Grid) -> Grid:
    """Mark a grid that was read by ``--no-header``. A lone column counts as an array."""
    grid = grid.heeding(frozenset({"no_header"}))
    if len(grid.names) == 1:
        return grid._replace(names=["x0"], is_array=True)
    return grid._replace(is_numbered=True)


def _assemble(path: str, records: Records, wanted: Collection[str], options: FileOptions) -> Grid:
    """Find the header among numbered rows, and turn the rows below it into columns."""
    records = (record for record in records if any(map(str.strip, record[1])))
    top = list(islice(records, HEAD_ROWS))
    if not top:
        raise ValueError(f"{path} is empty. Save the table again.")
    if "\x00" in "".join(top[0][1]).strip("\x00"):
        raise ValueError(
            f"{path} is not a table in a known format: its first row holds NUL characters. "
            f"{_FORMATS} For UTF-16 without a byte-order mark, add --encoding utf-16-le."
        )
    head = [row for _, row in top]
    numbered = numbered_header(head) if options.no_header else None
    position = None if numbered else find_header(head, wanted)
    if position is None and all(len(row) == 1 for row in head):  # as numpy.savetxt writes
        numbered = ["x0"]
    if numbered:
        return _without_header(_columns(path, numbered, chain(top, records), "the table"))
    if position is None and options.no_header:
        raise ValueError(f"{path}, row {top[0][0]} is neither a header nor a row. Remove it.")
    if position is None:
        raise ValueError(
            f"{path} has no header. Add a first row that names the columns, or give --no-header."
        )
    names = list(top[position][1])
    below = [row for _, row in top[position + 1 :] if not is_remark(row)]
    if len(names) > 1 and below and all(len(row) == len(names) + 1 for row in below):
        first = [row[0] for row in below]
        if any(row[-1].strip() for row in below) and len(set(first)) == len(first):
            names.insert(0, "")  # R writes no name above its row names
    body = chain(top[position + 1 :], records)
    return _columns(path, names, body, f"the header (row {top[position][0]})")


def _columns(path: str, names: list[str], body: Records, standard: str) -> Grid:
    """Turn rows into columns. ``standard`` says in a message what has the right width."""
    width = len(names)
    check_width(path, width)
    numbers: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in names]
    while batch := list(islice(body, _BATCH_CELLS // width)):
        kept = []
        for number, row in batch:
            if (width > 1 and is_remark(row)) or row == ["```"]:
                continue
            if len(row) < width or any(map(str.strip, row[width:])):
                raise ValueError(
                    f"{path}, row {number} has {len(row)} cells, but {standard} has {width}. "
                    "Mend or remove the row, quote cells that hold the separator, or name the "
                    "separator with --sep."
                )
            numbers.append(number)
            kept.append(row[:width])
        for column, cells in zip(chunks, zip(*kept, strict=True), strict=False):
            column.append(pa.array(cells, pa.string()))
    return Grid(names, [pa.chunked_array(column, pa.string()) for column in chunks], numbers)
