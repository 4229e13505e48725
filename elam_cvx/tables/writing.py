"""The writing of tables."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elam_cvx.errors import BlendWarning
from elam_cvx.files.atomic import StrPath, atomic_path
from elam_cvx.text import shown

if TYPE_CHECKING:
    import pandas as pd

_NOT_WRITTEN = (".xlsx", ".xlsm", ".xls", ".ods", ".feather", ".npy", ".npz", ".zst", ".7z")
_PARQUET = (".parquet", ".parq", ".pq")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# A number; or text such as an id, which has nothing to call a function or to name a program with.
_HARMLESS = re.compile(r"[+-]((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?|[\w.@-]+")
# A frame may list, under this key of its ``attrs``, the positions of columns that need no guard.
VERBATIM = "verbatim"


def check_table_name(path: StrPath | None) -> None:
    """Refuse, before any work, a name that promises a format which is not written."""
    suffixes = Path(str(path).lower()).suffixes
    packed = suffixes[-1:] in ([".gz"], [".bz2"], [".xz"], [".zip"])
    stated = suffixes[-1 - packed :]
    if {*_NOT_WRITTEN, *_PARQUET * packed}.intersection(stated):
        suffix = "".join(stated)
        raise ValueError(
            f"Cannot write {path}: {suffix} is not among the formats. Name a .csv, .tsv or "
            ".parquet file; the first two may also end in .gz, .bz2, .xz or .zip."
        )


def write_table(frame: pd.DataFrame, path: StrPath) -> None:
    """Write atomically, without the index, in the format that the name states.

    That is UTF-8 CSV by default, in which no cell is a live formula.
    """
    write_pages([frame], path)


def write_pages(frames: Iterable[pd.DataFrame], path: StrPath) -> None:
    """Write one table that arrives in parts, as `write_table` does.

    Only an archive holds them all at once.
    """
    import pandas as pd

    check_table_name(path)
    suffixes = Path(str(path).lower()).suffixes
    if {".zip", ".tar"}.intersection(suffixes[-2:]):
        frames = [pd.concat(frames)]
    with atomic_path(path) as temporary:
        if Path(path).suffix.lower() in _PARQUET:
            return _write_parquet(frames, temporary)
        how = {"index": False, "sep": "\t" if ".tsv" in suffixes else ",", "lineterminator": "\n"}
        guarded: list[str] = []  # the first cell that was changed
        for k, frame in enumerate(frames):
            safe = _defused(frame, guarded)
            safe.to_csv(temporary, header=k == 0, mode="a" if k else "w", **how)
    if guarded:
        message = (
            f"{path}: text that a spreadsheet could run as a formula, such as {shown(guarded[0])}, "
            "is written with a ' in front. A .parquet file keeps it as it is."
        )
        warnings.warn(message, BlendWarning, stacklevel=2)


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))  # gaps may change a page's types


def _defused(frame: pd.DataFrame, guarded: list[str]) -> pd.DataFrame:
    def defuse(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
            guarded[:] = guarded or [value]
            value = "'" + value
        # Not every Python quotes a lone carriage return, which would then start a new row.
        return re.sub(r"\r\n?", "\n", value) if "\r" in value else value

    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM" and position not in frame.attrs.get(VERBATIM, ()):
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(defuse))
    safe.columns = [defuse(name) for name in frame.columns]
    return safe
