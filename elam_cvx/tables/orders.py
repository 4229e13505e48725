"""Columns of grades, or of survival times and events."""

from __future__ import annotations

import numpy as np

from elam_cvx.labels import Graded, Survival
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import KNOWN_PAIRS, value_key
from elam_cvx.text import shown

# -1 and "-" are no usual words for a censored row, and might as well mean that nothing is known.
_EVENTS = {
    word: bool(place)
    for pair in KNOWN_PAIRS
    if not pair[0].startswith("-")
    for place, word in enumerate(pair)
}


def read_grades(column: tuple[Table, str], remedy: str) -> Graded:
    table, name = column
    return Graded(table.numbers(name, remedy=remedy))


def read_survival(times: tuple[Table, str], events: tuple[Table, str], remedy: str) -> Survival:
    table, name = times
    time = table.numbers(name, remedy=remedy)
    if (time < 0).any():
        raise ValueError(f"{table.where(name, int((time < 0).argmax()))}: the time is negative.")
    table, name = events
    cells, codes = table.distinct(name)
    for cell in cells:
        if value_key(cell) not in _EVENTS:
            raise ValueError(
                f"{table.where_first(name, cell)}: the event is {shown(cell)}. "
                "Write 1 or true for an event, and 0 or false for a censored row."
            )
    return Survival(time, np.array([_EVENTS[value_key(cell)] for cell in cells])[codes])
