"""From a raw table to what base models take: a matrix of numbers, or a frame for a pipeline.

The encoding is plain data, one dict a column, and uses no labels. scikit-learn's imputers would
do the same work, but their fitted state does not carry over from one release to the next.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elam_cvx.errors import TooLargeError
from elam_cvx.files.limits import check_size
from elam_cvx.tables.cases import Cases
from elam_cvx.tables.infer.features import (
    MAX_LEVELS,
    Category,
    NoFeature,
    infer_feature,
    is_numeric_feature,
    level_of,
)
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.cells import FLOAT_BYTES
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import MISSING, parse_number, value_key
from elam_cvx.text import listed, shown

Encoding = list[dict[str, Any]]

MAX_WIDTH = 5_000  # columns of the matrix
_LARGEST = float(np.finfo(np.float32).max)  # trees compare in single precision


def learn_encoding(cases: Cases, categorical: Sequence[str] = ()) -> Encoding:
    """Return the encoding of the one table's free columns, as numbers or as categories."""
    ((table, names),) = cases.free
    if isinstance(table, SparseTable):
        table, names = table.with_dense_features(), table.feature_names
        cases.tables[0], cases.columns = table, replace(cases.columns, free=(names,))
    forced = {table.find(name, "--categorical") for name in categorical}
    chosen = [table.find(name, "--features") for name in cases.roles.use]
    for name in (*chosen, *forced):
        if name not in names:
            raise ValueError(f"The column {shown(name)} has another role, so it is no feature.")
    encoding: Encoding = []
    # In order of name, so that the order of the columns does not change the fit.
    for name in sorted(set(chosen or names), key=str.casefold):
        found = infer_feature(table, name, is_chosen=bool(chosen), is_categorical=name in forced)
        if isinstance(found, NoFeature):
            cases.leave_out(table, name, found.reason, "--features")
        elif isinstance(found, Category):
            levels = list(found.levels)
            encoding.append({"name": name, "levels": levels, "missing": found.missing_share})
        else:
            values = _numbers(table, name, ", or name the column with --categorical or --ignore")
            median, missing = float(np.nanmedian(values)), float(np.isnan(values).mean())
            encoding.append(
                {"name": name, "median": median, "gaps": missing > 0, "missing": missing}
            )
    if not encoding:
        raise ValueError(f"{table.path} has no column to learn from. Name some with --features.")
    cases.features = missing_in(encoding)
    return encoding


def missing_in(encoding: Encoding) -> dict[str, float | None]:
    """Return each column's share of missing values in training. Older files do not have it."""
    return {entry["name"]: entry.get("missing") for entry in encoding}


def width(encoding: Encoding) -> int:
    return sum(len(e["levels"]) if "levels" in e else 1 + bool(e["gaps"]) for e in encoding)


def encode(table: Table, encoding: Encoding) -> np.ndarray:
    """Return the table as a matrix of numbers.

    A missing number becomes the median and sets a flag, and each level gets a column of 0 and 1.
    """
    n_columns = width(encoding)
    if n_columns > MAX_WIDTH:
        raise TooLargeError(
            f"{table.path} needs {n_columns:,} columns once its categories are spread out, and "
            f"the limit is {MAX_WIDTH:,}. Choose fewer with --features or --ignore."
        )
    check_size(table.path, FLOAT_BYTES * len(table) * n_columns)
    matrix = np.zeros((len(table), n_columns))
    start = 0
    for entry in encoding:
        name = table.find(entry["name"], "the model")
        if "levels" in entry:
            cells, codes = table.distinct(name)
            keys = [level_of(cell) for cell in cells]
            position = {level: k for k, level in enumerate(entry["levels"])}
            unseen = [level for level in dict.fromkeys(keys) if level not in position]
            if unseen and len(position) < MAX_LEVELS:
                warn(
                    f"{table.path}, column {shown(name)}: {listed(unseen, 3)} did not occur in "
                    "training, and counts as none of the known values."
                )
            found = np.array([position.get(level, -1) for level in keys])[codes]
            matrix[np.flatnonzero(found >= 0), start + found[found >= 0]] = 1.0
        else:
            values = _numbers(table, name, "")
            matrix[:, start] = np.where(np.isnan(values), entry["median"], values)
            if entry["gaps"]:
                matrix[:, start + 1] = np.isnan(values)
        start += width([entry])
    return matrix


def never_missing(encoding: Encoding) -> list[str]:
    """Return the columns that had a value in every training row."""
    return [e["name"] for e in encoding if not e.get("gaps") and "" not in e.get("levels", ())]


def plain_frame(table: Table, names: Sequence[str], kinds: Mapping[str, Any] | None = None) -> Any:
    """Return a frame of numbers and text, with NaN for missing cells, for a pipeline to encode.

    ``kinds`` has those that were text or categories in training.
    """
    import pandas as pd

    columns: dict[str, Any] = {}
    for wanted in names:
        name = table.find(wanted, "the model")
        kind = (kinds or {}).get(wanted)
        if isinstance(kind, Mapping):
            columns[wanted] = _categorical(table, name, kind["levels"], kind["ordered"])
        elif kind is None and is_numeric_feature(table, name):
            columns[wanted] = table.numbers(name, missing=True)
        else:
            cells, codes = table.distinct(name)
            columns[wanted] = np.array([cell or np.nan for cell in cells], dtype=object)[codes]
    return pd.DataFrame(columns)


def _categorical(table: Table, name: str, levels: list[Any], ordered: bool) -> Any:
    """Return a column as a categorical in which the training levels keep their codes.

    New values follow them, for the model to judge.
    """
    import pandas as pd

    cells, codes = table.distinct(name)
    exact = {str(level).strip(): k for k, level in enumerate(levels)}
    alike = {value_key(text): k for text, k in exact.items()}
    levels, numeric, places = list(levels), not any(isinstance(v, str) for v in levels), []
    for cell in cells:
        place = exact.get(cell, alike.get(level := value_key(cell)))
        if place is None and level not in MISSING:
            number = parse_number(level, ".") if numeric else None
            place = exact[cell] = alike[level] = len(levels)
            levels.append(cell if number is None else number if number % 1 else int(number))
        places.append(-1 if place is None else place)
    return pd.Categorical.from_codes(np.array(places)[codes], levels, ordered=ordered)


def _numbers(table: Table, name: str, remedy: str) -> np.ndarray:
    values = table.numbers(name, missing=True, remedy=remedy)
    huge = np.abs(values) > _LARGEST
    if huge.any():
        raise ValueError(
            f"{table.where(name, int(huge.argmax()))}: the number is beyond {_LARGEST:.0e}. "
            "Rescale the column, or empty the cell if it stands for a missing value."
        )
    return values
