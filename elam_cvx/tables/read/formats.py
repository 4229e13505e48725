"""From a file to named columns of cells. What the cells mean is the business of `table`.

Text has two parsers. Arrow's is about seven times as fast, but cannot split at runs of spaces, skip
a space before a quote, or say in which line a row began; Python's takes whatever it leaves.
"""

import csv
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from elam_cvx.errors import BlendWarning
from elam_cvx.files.content import ARCHIVE_ERRORS, decode, decompress, open_archive
from elam_cvx.files.limits import check_size, check_width
from elam_cvx.tables.infer.layout import (
    HEAD_ROWS,
    find_header,
    find_separator,
    is_remark,
    numbered_header,
    split_rows,
)
from elam_cvx.tables.read import arrays
from elam_cvx.tables.read.libsvm import Features, is_libsvm, read_libsvm
from elam_cvx.tables.read.workbook import sheet_rows
from elam_cvx.tables.spelling import key
from elam_cvx.text import listed

_HEAD_CHARACTERS = 2**20
_BATCH_CELLS = 200_000
_PLAIN_FRACTION = re.compile(r"-?(0\.\d+|\d+\.\d{4,})(e[+-]?\d+)?")
_FORMATS = "Give one table as CSV, TSV, Parquet, xlsx, .npy or LIBSVM."


@dataclass(frozen=True)
class FileOptions:
    """The user's statements about a file, where None leaves a matter to be detected."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    first_index: int | None = None
    first_pair: str | None = None  # of a LIBSVM line with no bare label: "label" or "feature"
    no_header: bool | None = None
    queries: str | None = None  # LightGBM's file of the queries' sizes


# For each option that only some files heed: its flag, and which files those are.
_HEEDED_BY = {
    "separator": ("--sep", "a table in a text file"),
    "decimal": ("--decimal", "a table with numbers that are written as text"),
    "encoding": ("--encoding", "a text file"),
    "sheet": ("--sheet", "an xlsx workbook"),
    "first_index": ("--first-index", "a LIBSVM file"),
    "first_pair": ("--first-pair", "a LIBSVM file whose lines have no bare label"),
    "no_header": ("--no-header", "a table in a text file or a workbook that has no header"),
}
_OF_TEXT = frozenset({"separator", "decimal", "encoding"})
_OF_WORKBOOK = frozenset({"sheet", "decimal"})
_OF_LIBSVM = frozenset({"first_index", "encoding"})
OF_PARQUET = frozenset({"decimal"})


def warn_of_unheeded(options: FileOptions, paths: Sequence[str], heeded: Collection[str]) -> None:
    """Warn of each option that was given, and is not among those that these files heed."""
    for name, (flag, files) in _HEEDED_BY.items():
        if getattr(options, name) is not None and name not in heeded:
            message = f"{flag} has no effect on {listed(paths, 3)}: it is for {files}."
            warnings.warn(message, BlendWarning, stacklevel=2)


class Grid(NamedTuple):
    names: list[str]
    columns: list[pa.ChunkedArray]
    rows: Sequence[int]  # each row's number, as an editor or a spreadsheet shows it
    has_points: bool = False  # some columns were read as floats, so had decimal points
    features: Features | None = None  # of a LIBSVM file, whose columns are label, weight and qid
    is_array: bool = False  # so the names are made up
    is_numbered: bool = False  # it has no header, and its columns are column_1, column_2, ...
    heeded: frozenset[str] = frozenset()  # the fields of `FileOptions` that apply to this file

    def heeding(self, options: frozenset[str]) -> "Grid":
        return self._replace(heeded=self.heeded | options)


class Gap(NamedTuple):
    """A run of ``lines`` that a text leaves out of its file, ``after`` so many first lines."""

    after: int
    lines: int


_NO_GAP = Gap(0, 0)
Records = Iterator[tuple[int, list[str]]]  # rows of cells, with their numbers


def read_grid(path: str, data: bytes, wanted: Collection[str], options: FileOptions) -> Grid:
    """Read a table of any supported format, which is told by content and not by name."""
    try:
        data = decompress(path, data)
        if data.startswith(b"PK\x03\x04"):
            archive = open_archive(path, data)
            members = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
            if "xl/workbook.xml" in members:
                rows = sheet_rows(path, data, archive, wanted, options.sheet)
                return _assemble(path, enumerate(rows, start=1), wanted, options).heeding(
                    _OF_WORKBOOK
                )
            if len(members) != 1:
                raise ValueError(f"{path} is an archive of {len(members)} files. {_FORMATS}")
            data = archive.read(members[0])
    except ARCHIVE_ERRORS as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Save it again.") from None
    if data.startswith(b"PAR1") and b"\x00" in data:
        return _read_parquet(path, data)
    if data.startswith(arrays.MAGIC):
        found = arrays.read_columns(path, data)
        columns = [pa.chunked_array([pa.array(column)]) for column in found.values()]
        numbers: Sequence[int] = range(1, len(columns[0]) + 1)
        return Grid(list(found), columns, numbers, is_array=True)
    return read_text(path, decode(path, data, options.encoding), wanted, options)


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


def _without_header(grid: Grid) -> Grid:
    """Mark a grid that was read by ``--no-header``. A lone column counts as an array."""
    grid = grid.heeding(frozenset({"no_header"}))
    if len(grid.names) == 1:
        return grid._replace(names=["x0"], is_array=True)
    return grid._replace(is_numbered=True)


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


def _read_parquet(path: str, data: bytes) -> Grid:
    from elam_cvx.data.parquet import ParquetFiles

    files = ParquetFiles(path, data)
    names, n_rows = files.schema.names, files.count_rows()
    check_width(path, len(names))
    check_size(path, files.unpacked_bytes())
    batches = files.files[0].batches(names, max(n_rows, 1), threads=True)
    table = pa.concat_tables(list(batches) or [files.schema.empty_table()])
    return Grid(names, table.columns, range(1, len(table) + 1), heeded=OF_PARQUET)
