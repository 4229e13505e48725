"""What the user says about how files are to be read."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from elam_cvx.tables.notes import warn
from elam_cvx.text import listed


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
OF_TEXT = frozenset({"separator", "decimal", "encoding"})
OF_WORKBOOK = frozenset({"sheet", "decimal"})
OF_LIBSVM = frozenset({"first_index", "encoding"})
OF_PARQUET = frozenset({"decimal"})


def warn_of_unheeded(options: FileOptions, paths: Sequence[str], heeded: Collection[str]) -> None:
    """Warn of each option that was given, and is not among those that these files heed."""
    for name, (flag, files) in _HEEDED_BY.items():
        if getattr(options, name) is not None and name not in heeded:
            warn(f"{flag} has no effect on {listed(paths, 3)}: it is for {files}.")
