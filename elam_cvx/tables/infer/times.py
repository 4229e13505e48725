"""Whether a column's times are numbers or dates, and in which order those dates come."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence

from elam_cvx.tables.infer.schema import MOSTLY_NUMBERS
from elam_cvx.tables.page.table import Table
from elam_cvx.text import shown


def has_dates(table: Table, name: str) -> bool:
    return (table.schema.columns[name].number_share or 0) <= MOSTLY_NUMBERS


def infer_date_ranks(table: Table, name: str, cells: Sequence[str]) -> tuple[int, ...]:
    """Return the rank of each of a column's distinct dates, with 0 for the oldest.

    The day may come before the month or after it, if the cells allow only one order of the rows.
    """
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # it objects to the order that we try
        guesses = [guess_datetime_format(cells[0], dayfirst=first) for first in (False, True)]
    # No one writes year, day, month, though pandas would offer it.
    formats = ["ISO8601", *(form for form in guesses if form and not re.match("%Y.?%d", form))]
    readings = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in formats]
    orders = [pd.factorize(times, sort=True)[0] for times in readings if not times.hasnans]
    if not orders:
        code = int(min(readings, key=lambda times: times.isna().sum()).isna().argmax())
        fault = "is not a date like the others"
    elif readings[0].hasnans and (orders[0] != orders[-1]).any():
        code, fault = int((orders[0] != orders[-1]).argmax()), "could be day first or month first"
    else:
        return tuple(orders[0].tolist())
    raise ValueError(
        f"{table.where_first(name, cells[code])}: {shown(cells[code])} {fault}. "
        "Write dates as 2024-01-31."
    )
