"""From rows of cells, as text and workbooks give them, to named columns."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

import pyarrow as pa

from elam_cvx.files.limits import check_width
from elam_cvx.tables.infer.layout import infer_header
from elam_cvx.tables.lines import HEAD_ROWS, is_remark
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.grid import Grid

Records = Iterator[tuple[int, list[str]]]  # rows of cells, with their numbers

FORMATS = "Give one table as CSV, TSV, Parquet, xlsx, .npy or LIBSVM."
_BATCH_CELLS = 200_000  # so many are held as Python's strings at a time


def assemble(path: str, records: Records, wanted: Collection[str], options: FileOptions) -> Grid:
    """Find the header among numbered rows, and turn the rows below it into columns."""
    records = (record for record in records if any(map(str.strip, record[1])))
    top = list(islice(records, HEAD_ROWS))
    if not top:
        raise ValueError(f"{path} is empty. Save the table again.")
    if "\x00" in "".join(top[0][1]).strip("\x00"):
        raise ValueError(
            f"{path} is not a table in a known format: its first row holds NUL characters. "
            f"{FORMATS} For UTF-16 without a byte-order mark, add --encoding utf-16-le."
        )
    header = infer_header([row for _, row in top], wanted, options.no_header)
    if header is None and options.no_header:
        raise ValueError(f"{path}, row {top[0][0]} is neither a header nor a row. Remove it.")
    if header is None:
        raise ValueError(
            f"{path} has no header. Add a first row that names the columns, or give --no-header."
        )
    if header.position is None:
        return without_header(_columns(path, header.names, chain(top, records), "the table"))
    body = chain(top[header.position + 1 :], records)
    return _columns(path, header.names, body, f"the header (row {top[header.position][0]})")


def without_header(grid: Grid) -> Grid:
    """Mark a grid whose names were made up. A lone column counts as an array."""
    grid = grid.heeding(frozenset({"no_header"}))
    if len(grid.names) == 1:
        return grid._replace(names=["x0"], is_array=True)
    return grid._replace(is_numbered=True)


def _columns(path: str, names: Sequence[str], body: Records, standard: str) -> Grid:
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
    return Grid(names, [pa.chunked_array(column, pa.string()) for column in chunks], tuple(numbers))
