"""The record of all that was guessed about one file. `tables.infer` makes it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType

HEADER_DOUBT = " Its first row has only numbers: if it has no header, give --no-header."


@dataclass(frozen=True)
class Notation:
    """How a column's numbers are written.

    Attributes
    ----------
    marks : frozenset of str
        The decimal marks that the column may have. With none or both, ``1,234`` is refused.
    has_percentages : bool
        Some cells end in %, so a bare number above 1 is refused.
    is_settled : bool
        Cells with a point or a comma have been seen, so later pages must keep to these marks.
    """

    marks: frozenset[str] = frozenset()
    has_percentages: bool = False
    is_settled: bool = False

    @property
    def mark(self) -> str:
        """The decimal mark by which the cells are read."""
        return "," if self.marks == {","} else "."


@dataclass(frozen=True)
class ColumnSchema:
    """What one column holds.

    Attributes
    ----------
    position : int
        The column's position in the file.
    number_share : float or None
        The share of numbers among its filled cells, or None if it has none.
    has_fractions : bool
        It holds numbers, of which some are not whole, as scores do and labels do not.
    notation : Notation
    is_unnamed : bool
        It had no name, and is called ``(column 3)`` or the like.
    """

    position: int
    number_share: float | None
    has_fractions: bool
    notation: Notation = Notation()
    is_unnamed: bool = False


@dataclass(frozen=True)
class Schema:
    """The names and the kinds of one file's columns, and the rows of a page that are no data.

    Attributes
    ----------
    columns : mapping
        Each column, under its name without stray spaces.
    is_mark_stated : bool
        The user stated the decimal mark.
    has_numeric_header : bool
        The names are all numbers, so the file may have no header at all.
    is_array : bool
        The file has no header, and its columns are called x0, x1, ...
    score : str or None
        The column that such a file is about, if it is one model's.
    is_numbered : bool
        The user said that the table has no header, and its columns are column_1, column_2, ...
    first_index : int or None
        The index from which a LIBSVM file counts its features.
    is_first_index_stated : bool
    is_paged : bool
        The file has more than one page.
    heeded : frozenset of str
        The fields of `FileOptions` that apply to the file.
    has_rule, has_totals : bool
        The page's first row is a drawn line, or its last row holds totals.
    notes : tuple of str
        What the user is to be told of the guesses about this page.
    """

    columns: Mapping[str, ColumnSchema]
    is_mark_stated: bool
    has_numeric_header: bool
    is_array: bool
    score: str | None
    is_numbered: bool
    first_index: int | None
    is_first_index_stated: bool
    is_paged: bool
    heeded: frozenset[str]
    has_rule: bool
    has_totals: bool
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", MappingProxyType(dict(self.columns)))

    @cached_property
    def unnamed(self) -> frozenset[str]:
        """The columns that had no name."""
        return frozenset(name for name, column in self.columns.items() if column.is_unnamed)

    def renamed(self, changes: Mapping[str, str]) -> Schema:
        """Return this schema with some columns under other names."""
        columns = {changes.get(name, name): column for name, column in self.columns.items()}
        score = self.score and changes.get(self.score, self.score)
        return replace(self, columns=columns, score=score)
