"""The columns that describe a row: its weight, its group, its time and its segment."""

from __future__ import annotations

import numpy as np

from elam_cvx.tables.infer.times import has_dates, infer_date_ranks
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import value_key


def read_sample_weights(table: Table, name: str) -> np.ndarray:
    weights = table.numbers(name)
    if (weights < 0).any():
        place = table.where(name, int((weights < 0).argmax()))
        raise ValueError(f"{place}: the sample weight is negative. Use 0 to leave a row out.")
    return weights


def read_groups(table: Table, name: str) -> np.ndarray:
    """Number a column's values from 0, in their own order."""
    cells, codes = table.distinct(name)
    if "" in cells:
        place = table.where_first(name, "")
        raise ValueError(f"{place}: the value is missing. Fill it in or remove the row.")
    keys = [value_key(cell) for cell in cells]
    order = sorted(set(keys), key=lambda value: (len(value), value))
    number = {value: position for position, value in enumerate(order)}
    return np.array([number[value] for value in keys])[codes]


def read_times(table: Table, name: str) -> np.ndarray:
    """Number a column's times from 0, oldest first. Only their order is ever used."""
    if not has_dates(table, name):
        return np.unique(table.numbers(name), return_inverse=True)[1]
    cells, codes = table.distinct(name)
    return np.array(infer_date_ranks(table, name, cells))[codes]


def read_segments(table: Table, name: str) -> np.ndarray:
    """Return each row's segment, in the spelling in which that segment first appears."""
    cells, codes = table.distinct(name)
    spellings: dict[str, str] = {}
    segments = [spellings.setdefault(value_key(cell), cell or "(empty)") for cell in cells]
    return np.array(segments)[codes]
