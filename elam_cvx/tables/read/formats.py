"""From a file to named columns of cells. What the cells mean is the business of `table`.

Text has two parsers. Arrow's is about seven times as fast, but cannot split at runs of spaces, skip
a space before a quote, or say in which line a row began; Python's takes whatever it leaves.
"""

import re
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.csv

from elam_cvx.files.content import ARCHIVE_ERRORS, decode, decompress, open_archive
from elam_cvx.tables.options import _OF_WORKBOOK, FileOptions
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.read import arrays
from elam_cvx.tables.read.parquet import _read_parquet
from elam_cvx.tables.read.rows import _FORMATS, _assemble
from elam_cvx.tables.read.text import read_text
from elam_cvx.tables.read.workbook import sheet_rows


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
