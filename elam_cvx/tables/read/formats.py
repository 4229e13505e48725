"""From a whole file to one page of cells, by the reader that its first bytes call for."""

import re
from collections.abc import Collection

from elam_cvx.files.content import ARCHIVE_ERRORS, decode, decompress, open_archive
from elam_cvx.tables.options import OF_WORKBOOK, FileOptions
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.read import arrays, parquet
from elam_cvx.tables.read.rows import FORMATS, assemble
from elam_cvx.tables.read.text import read_text
from elam_cvx.tables.read.workbook import sheet_rows

_ZIP_MAGIC = b"PK\x03\x04"


def read_grid(path: str, data: bytes, wanted: Collection[str], options: FileOptions) -> Grid:
    """Read a table of any supported format, which is told by content and not by name."""
    try:
        data = decompress(path, data)
        if data.startswith(_ZIP_MAGIC):
            archive = open_archive(path, data)
            members = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
            if "xl/workbook.xml" in members:
                rows = enumerate(sheet_rows(path, data, archive, wanted, options.sheet), start=1)
                return assemble(path, rows, wanted, options).heeding(OF_WORKBOOK)
            if len(members) != 1:
                raise ValueError(f"{path} is an archive of {len(members)} files. {FORMATS}")
            data = archive.read(members[0])
    except ARCHIVE_ERRORS as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Save it again.") from None
    if data.startswith(parquet.MAGIC) and b"\x00" in data:
        return parquet.read_parquet(path, data)
    if data.startswith(arrays.MAGIC):
        return arrays.read_array(path, data)
    return read_text(path, decode(path, data, options.encoding), wanted, options)
