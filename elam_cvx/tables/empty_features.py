"""The check of new rows for a feature that has gone missing."""

from __future__ import annotations

from collections.abc import Sequence

from elam_cvx.tables.page.table import Table
from elam_cvx.text import listed

_FEWEST_EMPTY_ROWS = 10  # fewer rows may all lack a value by chance


class EmptyFeatures:
    """A check, over all pages, for a feature that was never missing and is now always empty.

    That is a broken feed. The models would fill the column in and predict as if all were well.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._empty, self._n_rows = list(names), 0

    def see(self, table: Table) -> None:
        self._n_rows += len(table)
        self._empty = [
            name for name in self._empty if (own := table.get(name)) and table.is_empty(own)
        ]

    def check(self, path: str) -> None:
        if self._empty and self._n_rows >= _FEWEST_EMPTY_ROWS:
            raise ValueError(
                f"{path}: {listed(self._empty)} is empty in all {self._n_rows:,} rows, but was "
                "never missing in training. Mend the column, or fit a model without it."
            )
