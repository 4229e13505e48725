"""From text to named columns of cells.

There are two parsers. Arrow's is about seven times as fast, but cannot split at runs of spaces,
skip a space before a quote, or say in which line a row began; Python's takes whatever it leaves.
"""

from __future__ import annotations

import csv
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from elam_cvx.files.limits import check_width
from elam_cvx.tables.infer.layout import infer_float_columns, infer_header, infer_separator
from elam_cvx.tables.infer.libsvm import is_libsvm
from elam_cvx.tables.lines import HEAD_ROWS, is_remark, split_rows
from elam_cvx.tables.options import OF_TEXT, FileOptions
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.read.libsvm import read_libsvm
from elam_cvx.tables.read.rows import Records, assemble, without_header

_HEAD_CHARACTERS = 2**20  # the layout is guessed from so many first characters
_BLOCK_BYTES = 2**20  # Arrow parses so much at a time, and a row must fit in it
_BLOCK_BYTES_A_COLUMN = 2**12  # so a wide table has larger blocks
_PIECE_BLOCKS = 4  # a thread takes so many at a time


class Gap(NamedTuple):
    """A run of ``lines`` that a text leaves out of its file, ``after`` so many first lines."""

    after: int
    lines: int


_NO_GAP = Gap(0, 0)


def read_text(
    path: str, text: str, wanted: Collection[str], options: FileOptions, gap: Gap = _NO_GAP
) -> Grid:
    """Read a table or a LIBSVM file. Its rows' numbers count the lines of ``gap``."""
    if is_libsvm(text[:_HEAD_CHARACTERS]):
        return read_libsvm(path, text, options.first_pair)
    separator = options.separator or infer_separator(text[:_HEAD_CHARACTERS])
    if clean := _read_clean_text(path, text, separator, wanted, options):
        start = clean.rows[0] + gap.lines if clean.rows else 0
        return clean._replace(rows=range(start, start + len(clean.rows))).heeding(OF_TEXT)
    records = _records(path, text, separator, gap)
    if options.no_header and separator == " ":  # a comment was split into words, like a header
        records = (record for record in records if record[1][:1] != ["#"])
    return assemble(path, records, wanted, options).heeding(OF_TEXT)


def _read_clean_text(
    path: str, text: str, separator: str, wanted: Collection[str], options: FileOptions
) -> Grid | None:
    """Read text quickly if any header comes first and each line is one row; else return None."""
    head = text[:_HEAD_CHARACTERS]
    if separator == " " or not separator.isascii() or "\x00" in head:
        return None
    try:
        top = list(islice(split_rows(head, separator), HEAD_ROWS))
    except csv.Error:
        return None
    header = infer_header(top, wanted, options.no_header)
    if (
        not top
        or header is None
        or header.position not in (None, 0)
        or (top[0] and is_remark(top[0]))
    ):
        return None
    names, n_above = header.names, 0 if header.position is None else 1
    if len(names) < 2 or "\n" in "".join(names) or (n_above and len(names) != len(top[0])):
        return None
    check_width(path, len(names))
    # Columns of plain fractions become floats at once, which halves the time and the memory.
    floats = infer_float_columns(top, names, wanted, options.decimal)
    table = _parse(text, separator, len(names), floats, n_above)
    if table is None and floats:
        floats, table = frozenset(), _parse(text, separator, len(names), (), n_above)
    if table is None:
        return None
    if '"' in text:
        # Arrow lets an unclosed quote swallow rows, and keeps a quote that follows a space.
        n_lines = text.count("\n") + (not text.endswith("\n"))
        if n_lines != table.num_rows + n_above or f'{separator} "' in text:
            return None
    rows = range(n_above + 1, n_above + table.num_rows + 1)
    grid = Grid(names, table.columns, rows, bool(floats))
    return grid if n_above else without_header(grid)


def _parse(
    text: str, separator: str, width: int, floats: Collection[int], n_above: int
) -> pa.Table | None:
    """Parse the text with Arrow, or return None if a row or one of the ``floats`` does not fit."""
    types = {str(k): pa.float64() if k in floats else pa.string() for k in range(width)}
    block_size = max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * width)
    cuts = [0]
    while cuts[-1] < len(text):  # pieces reuse their memory, where one copy would map it afresh
        cuts.append(text.find("\n", cuts[-1] + _PIECE_BLOCKS * block_size) + 1 or len(text))

    def parse(start: int, stop: int) -> pa.Table:
        # In Arrow's own memory: a thread of Arrow's that frees Python's at exit aborts the process.
        piece = pa.scalar(text[start:stop], pa.large_string()).as_buffer()
        reading = {"column_names": list(types), "block_size": block_size, "use_threads": False}
        return pyarrow.csv.read_csv(
            pa.BufferReader(piece),
            pyarrow.csv.ReadOptions(skip_rows=n_above if start == 0 else 0, **reading),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[""]),
        )

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        pieces = pool.map(parse, cuts, cuts[1:])
        try:
            return pa.concat_tables(list(pieces))
        except pa.ArrowInvalid:
            return None


def _records(path: str, text: str, separator: str, gap: Gap) -> Records:
    """Yield the rows of any text, each with the number of the line in which it begins."""
    # A quote that is never closed swallows this last line, and so gives itself away.
    reader, start = split_rows(text + "\n\x00", separator), 1
    try:
        for row in reader:
            if row == ["\x00"]:
                return
            if row and row[-1].endswith(("\n\x00", "\n\x00\n")):
                break
            yield start, row
            start = reader.line_num + 1 + gap.lines * (reader.line_num >= gap.after)
    except csv.Error:
        pass
    raise ValueError(
        f"{path}, row {start}: a quote is never closed, or a cell has more than "
        f"{csv.field_size_limit():,} characters. Mend that row."
    )
