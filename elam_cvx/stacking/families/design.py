"""From a user's table to a family's design matrix: features, categories and standard units.

An encoding is plain data, one dict a column, so that a fitted family can be saved.
"""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import helmert

from elam_cvx.errors import TooLargeError
from elam_cvx.validation.columns import as_array
from elam_cvx.validation.settings import check_distinct

_MAX_WIDTH = 2000


class FeatureTable:
    """A table whose columns are read by position, from a frame, a matrix or a list of rows."""

    def __init__(self, X: Any) -> None:
        labels = list(getattr(X, "columns", ()))
        self.named = bool(labels) and all(isinstance(label, str) for label in labels)
        if sparse.issparse(X):
            X = sparse.csc_array(X)
        elif not isinstance(X, pd.DataFrame):
            # A list that mixes numbers and text must not become all text.
            X = np.asarray(X, dtype=object) if isinstance(X, list | tuple) else as_array(X, "X")
        if X.ndim != 2 or 0 in X.shape:
            raise ValueError(f"X must be a table with rows and columns; its shape is {X.shape}.")
        self._data = X
        self.n_rows = int(X.shape[0])
        self.names: list[str] = labels if self.named else [f"x{j}" for j in range(X.shape[1])]
        check_distinct(self.names, "The header of X", "Rename one.")

    def position(self, column: Any, argument: str) -> int:
        """Return the position of a column, given its name or its position."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        if isinstance(column, Integral) and 0 <= int(column) < len(self.names):
            return int(column)
        raise ValueError(f"{argument} names the column {column!r}, which X does not have.")

    def values(self, position: int) -> np.ndarray:
        """Return one column, and refuse it if a value is missing."""
        if isinstance(self._data, pd.DataFrame):
            values = self._data.iloc[:, position].to_numpy()
        elif sparse.issparse(self._data):
            values = self._data[:, [position]].toarray()[:, 0]
        else:
            values = self._data[:, position]
        self._refuse(position, pd.isna(values), "a missing value. Drop the row or fill it in")
        return values

    def numbers(self, position: int) -> np.ndarray:
        values = self.values(position)
        if values.dtype.kind not in "biuf":
            values = pd.to_numeric(values.astype(object), errors="coerce")
        if values.dtype.kind == "c":
            raise ValueError(f"Column {self.names[position]!r} of X has complex numbers.")
        numbers = values.astype(float)
        self._refuse(position, ~np.isfinite(numbers), "a value that is not a finite number")
        return numbers

    def is_categorical(self, position: int) -> bool:
        data = self._data
        dtype = data.iloc[:, position].dtype if isinstance(data, pd.DataFrame) else data.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return True
        return dtype.kind in "OUST" and all(
            isinstance(value, str | bytes) for value in self.values(position)
        )

    def _refuse(self, position: int, bad: np.ndarray, what: str) -> None:
        if bad.any():
            name = self.names[position]
            raise ValueError(f"Row {bad.argmax()} of column {name!r} in X has {what}.")


def one_or_many(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not np.iterable(value) else list(value)


def find_features(table: FeatureTable, features: Any) -> dict[str, list[int]]:
    """Return the positions of each feature's columns."""
    if features is None:
        return {name: [position] for position, name in enumerate(table.names)}
    if isinstance(features, Mapping):
        found = [
            (str(name), [table.position(column, "features") for column in one_or_many(columns)])
            for name, columns in features.items()
        ]
    else:
        positions = [table.position(column, "features") for column in one_or_many(features)]
        found = [(table.names[position], [position]) for position in positions]
    if not found or not all(columns for _, columns in found):
        raise ValueError("features must name at least one feature, and a column for each.")
    used = [position for _, columns in found for position in columns]
    if len(set(used)) < len(used):
        twice = next(position for position in used if used.count(position) > 1)
        raise ValueError(f"features names the column {table.names[twice]!r} more than once.")
    return dict(found)


def learn_design(
    table: FeatureTable, features: dict[str, list[int]], categorical: Any, rows: np.ndarray
) -> list[dict[str, Any]]:
    """Return each column's levels, or its centre and spread, on the given rows."""
    declared = [] if categorical is None else one_or_many(categorical)
    declared = [table.position(column, "categorical") for column in declared]
    encoding = []
    for feature, positions in enumerate(features.values()):
        for position in positions:
            entry: dict[str, Any] = {"feature": feature, "position": position}
            if position in declared or table.is_categorical(position):
                entry["levels"] = pd.unique(table.values(position).astype(object)[rows]).tolist()
                entry["width"] = len(entry["levels"]) - 1
            else:
                numbers = table.numbers(position)[rows]
                centre = float(np.partition(numbers, len(numbers) // 2)[len(numbers) // 2])
                spread = float(np.abs(numbers - centre).mean())
                entry |= {"centre": centre, "spread": spread or 1.0, "width": 1}
            encoding.append(entry)
    if (width := sum(entry["width"] for entry in encoding)) > _MAX_WIDTH:
        widest = max(encoding, key=lambda entry: entry["width"])
        cause = f", {widest['width']:,} of them for the levels of "
        cause = cause + repr(table.names[widest["position"]]) if widest["width"] > 1 else ""
        raise TooLargeError(
            f"The features need {width:,} coefficients{cause}, and a family takes at most "
            f"{_MAX_WIDTH:,}. Choose fewer with features=."
        )
    return encoding


def design_matrix(
    table: FeatureTable, encoding: list[dict[str, Any]], positions: list[int]
) -> np.ndarray:
    """Return the design, with a first column of ones.

    ``positions`` says where each entry is in X.
    """
    blocks = [np.ones((1, table.n_rows))]
    for entry, position in zip(encoding, positions, strict=True):
        if "levels" in entry:
            # Orthonormal contrasts: no level is special, and an unseen one (code -1) gets the
            # mean effect of those seen, as does a level that one fold's training rows lack.
            levels = pd.Index(entry["levels"], dtype=object)
            codes = levels.get_indexer(pd.Index(table.values(position), dtype=object))
            blocks.append(np.pad(helmert(len(levels)), [(0, 0), (0, 1)])[:, codes])
        else:
            blocks.append((table.numbers(position)[None] - entry["centre"]) / entry["spread"])
    return np.concatenate(blocks).T
