"""The rows of an xlsx workbook's sheet, as text."""

import io
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from string import ascii_uppercase
from typing import Any

from elam_cvx.files.limits import check_size
from elam_cvx.panics import panics_as
from elam_cvx.tables.infer.layout import infer_sheet
from elam_cvx.tables.spelling import key, suggest
from elam_cvx.text import shown

_BYTES_A_CELL = 32  # the workbook reader allocates so much for each, even an empty one


def sheet_rows(
    path: str, data: bytes, archive: zipfile.ZipFile, wanted: Collection[str], sheet: str | None
) -> list[list[str]]:
    """Return the rows of ``sheet``, or else of the sheet that holds the table."""
    from python_calamine import CalamineError, CalamineWorkbook

    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            check_size(path, _BYTES_A_CELL * _cells_spanned(archive.read(member)))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [name for name in book.sheet_names if sheet is None or key(name) == key(sheet)]
        if sheet is not None and not names:
            raise ValueError(
                f"{path} has no sheet {shown(sheet)}. {suggest(sheet, book.sheet_names)}"
            )
        with _without_panics():
            sheets = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except CalamineError as error:
        raise ValueError(f"{path} is a damaged workbook ({error}). Save it again.") from None
    except OverflowError:
        raise ValueError(
            f"{path} has a cell that is formatted as a date or a duration, but holds a number too "
            "large for one. Format it as a number."
        ) from None

    chosen = infer_sheet(path, sheets, wanted)
    return [] if chosen is None else [[*map(_spell, row)] for row in sheets[chosen]]


@contextmanager
def _without_panics() -> Iterator[None]:
    """Silence a panic of the workbook reader, and raise it as an `OverflowError`.

    On a date far below 0 its Rust code prints a backtrace, and raises no `Exception`.
    """
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        with panics_as(OverflowError):
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _cells_spanned(sheet_xml: bytes) -> int:
    """Return the area from A1 to the farthest cell, all of which the reader would allocate."""
    width = height = 0
    for match in re.finditer(rb"""\br=["']([A-Z]*)(\d{1,10})["']""", sheet_xml):
        column = 0
        for letter in match[1]:
            column = len(ascii_uppercase) * column + letter - ord("A") + 1
        if column:
            width, height = max(width, column), max(height, int(match[2]))
    return width * height


def _spell(cell: Any) -> str:
    """Return a spreadsheet's typed cell as text that reads back as the same value."""
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    text = repr(cell)
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text  # not thousands
