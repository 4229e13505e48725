"""The record of all that was guessed about one file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType


@dataclass(frozen=True)
class Schema:
    """The names and the kinds of one file's columns.

    Attributes
    ----------
    places : mapping
        Each column's position in the file, under its name without stray spaces.
    unnamed : frozenset of str
        The columns that had no name, and are called ``(column 3)`` or the like.
    number_shares : mapping
        The share of numbers among each column's filled cells, or None if it has none.
    marks : frozenset of str
        The decimal marks that the file proves, or the one that the user stated.
    is_mark_stated : bool
    is_array : bool
        The file has no header, and its columns are called x0, x1, ...
    score : str or None
        The column that such a file is about, if it is one model's.
    is_numbered : bool
        The user said that the table has no header, and its columns are column_1, column_2, ...
    heeded : frozenset of str
        The fields of `FileOptions` that apply to the file.
    """

    places: Mapping[str, int]
    unnamed: frozenset[str]
    number_shares: Mapping[str, float | None]
    marks: frozenset[str]
    is_mark_stated: bool
    is_array: bool
    score: str | None
    is_numbered: bool
    heeded: frozenset[str]

    def renamed(self, changes: Mapping[str, str]) -> Schema:
        """Return this schema with some columns under other names."""
        names = {name: changes.get(name, name) for name in self.places}
        return replace(
            self,
            places=MappingProxyType({names[n]: k for n, k in self.places.items()}),
            number_shares=MappingProxyType({names[n]: s for n, s in self.number_shares.items()}),
            score=self.score and names[self.score],
        )
