"""Whether a column of a raw table is a number, a category, or no feature at all."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from elam_cvx.tables.infer.columns import bookkeeping
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import MISSING, value_key

MAX_LEVELS = 50  # a category keeps so many of its commonest values

_NUMERIC_SHARE = 0.8  # from this share of numbers, a column's other cells are faults
_FEW_LEVELS = 10  # so many values make a category, however few the rows are
_LEVELS_A_ROW = 0.5  # a column with more values than that is free text
_MAY_BE_LEVELS = frozenset({"none", "nil", "-"})


@dataclass(frozen=True)
class Number:
    """The verdict on a column that is a numeric feature."""


@dataclass(frozen=True)
class Category:
    """The verdict on a categorical feature: its commonest levels, and its share of empty cells."""

    levels: tuple[str, ...]
    missing_share: float


@dataclass(frozen=True)
class NoFeature:
    """The verdict on a column that is left out, with a ``reason`` that can follow its name."""

    reason: str


def infer_feature(
    table: Table, name: str, *, is_chosen: bool, is_categorical: bool
) -> Number | Category | NoFeature:
    """Judge a column, which the user may have chosen as a feature, or declared a category."""
    is_asked_for, share = is_chosen or is_categorical, table.schema.columns[name].number_share
    if (not is_asked_for or share is None) and (reason := bookkeeping(table, name)):
        return NoFeature(reason)
    if not is_categorical and is_numeric_feature(table, name):
        return Number()
    cells, codes = table.distinct(name)
    counts: Counter[str] = Counter()
    for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
        counts[level_of(cell)] += count
    if not is_asked_for and len(counts) > max(_LEVELS_A_ROW * len(table), _FEW_LEVELS):
        return NoFeature("whose text differs in most rows")
    common = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
    return Category(tuple(common), counts[""] / len(table))


def is_numeric_feature(table: Table, name: str) -> bool:
    """Tell whether a feature is to be read as numbers, as an empty one is."""
    share = table.schema.columns[name].number_share
    return share is None or share >= _NUMERIC_SHARE


def level_of(cell: str) -> str:
    """Return a cell's level, which is empty if missing. "none" and "-" are often real levels."""
    level = value_key(cell)
    return "" if level in MISSING and level not in _MAY_BE_LEVELS else level
