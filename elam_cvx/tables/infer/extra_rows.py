"""Rows that stand among the data but are none: a drawn line at the top, and totals at the end."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import pyarrow.compute as pc

from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.spelling import key
from elam_cvx.text import shown

_TOTALS = ("total", "totals", "grand total", "sum")
_TOTALS_COLUMNS = 2  # the word stands in one of so many first columns
_RULE = re.compile(r"[-=:%\s]+")


@dataclass(frozen=True)
class ExtraRows:
    """Whether a page starts with a drawn line or a row of units, and ends with totals."""

    has_rule: bool = False
    has_totals: bool = False
    notes: tuple[str, ...] = ()


def infer_extra_rows(
    path: str, grid: Grid, positions: Mapping[str, int], *, is_first: bool, is_last: bool
) -> ExtraRows:
    """Judge the ends of a page, whose named columns are at ``positions``.

    A first page always keeps one row.
    """
    n_spare = len(grid.rows) - is_first
    totals = _totals_note(path, grid, positions) if is_last and n_spare > 0 else None
    may_have_rule = is_first and n_spare - bool(totals) > 0 and len(positions) > 1
    rule = _rule_note(path, grid, positions) if may_have_rule else None
    return ExtraRows(bool(rule), bool(totals), tuple(filter(None, [totals, rule])))


def _rule_note(path: str, grid: Grid, positions: Mapping[str, int]) -> str | None:
    first = (grid.columns[position][0].as_py() for position in positions.values())
    filled = (cell for cell in first if cell not in (None, ""))
    if all(isinstance(cell, str) and _RULE.fullmatch(cell) for cell in filled):
        return f"{path}: left out row {grid.rows[0]}, which has only dashes or signs."
    return None


def _totals_note(path: str, grid: Grid, positions: Mapping[str, int]) -> str | None:
    for name, position in islice(positions.items(), _TOTALS_COLUMNS):
        column = grid.columns[position]
        last = column[-1].as_py()
        is_named_so = isinstance(last, str) and key(last).rstrip(":") in _TOTALS
        if is_named_so and pc.sum(pc.equal(column, last)).as_py() == 1:
            place = f"{path}, row {grid.rows[-1]}, column {shown(name)}"
            return f"{place}: left out the row {shown(last)}."
    return None
