"""From text to named columns of cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from elam_cvx.files.limits import check_width
from elam_cvx.tables.infer.layout import find_header, find_separator, numbered_header
from elam_cvx.tables.lines import HEAD_ROWS, is_remark, split_rows
from elam_cvx.tables.options import _OF_LIBSVM, _OF_TEXT, FileOptions
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.read.libsvm import is_libsvm, read_libsvm
from elam_cvx.tables.read.rows import Records, _assemble, _without_header
from elam_cvx.tables.spelling import key

_HEAD_CHARACTERS = 2**20
_PLAIN_FRACTION = re.compile(r"-?(0\.\d+|\d+\.\d{4,})(e[+-]?\d+)?")


class Gap(NamedTuple):
    """A run of ``lines`` that a text leaves out of its file, ``after`` so many first lines."""

    after: int
    lines: int


_NO_GAP = Gap(0, 0)


def read_text(
    path: str, text: str, wanted: Collection[str], options: FileOptions, gap: Gap = _NO_GAP
) -> Grid:
    if is_libsvm(text[:_HEAD_CHARACTERS]):
        cells, numbers, features, has_first_pair = read_libsvm(path, text, options.first_pair)
        columns = [pa.chunked_array([column]) for column in cells.values()]
        heeded = _OF_LIBSVM | {"first_pair"} if has_first_pair else _OF_LIBSVM
        return Grid(list(cells), columns, numbers, features=features, heeded=heeded)
    separator = options.separator or find_separator(text[:_HEAD_CHARACTERS])
    if clean := _read_clean_text(path, text, separator, wanted, options):
        start = clean.rows[0] + gap.lines if clean.rows else 0
        return clean._replace(rows=range(start, start + len(clean.rows))).heeding(_OF_TEXT)
    records = _records(path, text, separator, gap)
    if options.no_header and separator == " ":  # a comment was split into words, like a header
        records = (record for record in records if record[1][:1] != ["#"])
    return _assemble(path, records, wanted, options).heeding(_OF_TEXT)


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
    numbered = numbered_header(top) if options.no_header else None
    if not numbered and find_header(top, wanted) != 0:
        return None
    header, named = numbered or top[0], {key(name) for name in wanted}
    if len(header) < 2 or "\n" in "".join(header) or (top[0] and is_remark(top[0])):
        return None
    n_above = 0 if numbered else 1
    check_width(path, len(header))
    # Columns of plain fractions become floats at once, which halves the time and the memory.
    floats = {
        position
        for row in top[1:4]
        for position, (name, cell) in enumerate(zip(header, row, strict=False))
        if options.decimal != "," and key(name) not in named and _PLAIN_FRACTION.fullmatch(cell)
    }
    table = _parse(text, separator, len(header), floats, n_above)
    if table is None and floats:
        floats, table = set(), _parse(text, separator, len(header), set(), n_above)
    if table is None:
        return None
    if '"' in text:
        # Arrow lets an unclosed quote swallow rows, and keeps a quote that follows a space.
        n_lines = text.count("\n") + (not text.endswith("\n"))
        if n_lines != table.num_rows + n_above or f'{separator} "' in text:
            return None
    rows = range(n_above + 1, n_above + table.num_rows + 1)
    grid = Grid(header, table.columns, rows, bool(floats))
    return _without_header(grid) if numbered else grid


def _parse(
    text: str, separator: str, width: int, floats: set[int], n_above: int
) -> pa.Table | None:
    types = {str(k): pa.float64() if k in floats else pa.string() for k in range(width)}
    block_size = max(2**20, 2**12 * width)
    cuts = [0]
    while cuts[-1] < len(text):  # pieces reuse their memory, where one copy would map it afresh
        cuts.append(text.find("\n", cuts[-1] + 4 * block_size) + 1 or len(text))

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
