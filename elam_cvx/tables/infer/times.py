"""How a column's times are written."""

from __future__ import annotations

import re
import warnings

import numpy as np

from elam_cvx.tables.page.table import Table
from elam_cvx.text import shown


def read_times(table: Table, name: str) -> np.ndarray:
    """Number a column's times from 0, oldest first. Only their order is ever used."""
    if (table.number_share(name) or 0) > 0.5:
        return np.unique(table.numbers(name), return_inverse=True)[1]

    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    cells, codes = table.distinct(name)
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
        return orders[0][codes]
    raise ValueError(
        f"{table.where(name, int((codes == code).argmax()))}: {shown(cells[code])} {fault}. "
        "Write dates as 2024-01-31."
    )
