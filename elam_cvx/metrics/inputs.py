"""Checks of labels, scores and sample weights that name the argument and the row at fault."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def as_column(values: Any, name: str, n_rows: int | None = None) -> np.ndarray:
    """``values`` as an array of shape (n_rows,), taken by position."""
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} must have one value a row, but its shape is {column.shape}.")
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(f"{name} has length {len(column)}, but there are {n_rows} rows.")
    return column


def as_numbers(values: Any, name: str, n_rows: int | None = None) -> np.ndarray:
    """``values`` as a finite float64 column."""
    column = as_column(values, name, n_rows)
    if column.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers, not complex ones.")
    try:
        column = column.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    finite = np.isfinite(column)
    if not finite.all():
        raise ValueError(f"{name} has NaN or infinity in row {finite.argmin()}.")
    return column


def as_labels(values: Any, name: str, n_rows: int | None = None) -> np.ndarray:
    """``values`` as a column with nothing missing."""
    column = as_column(values, name, n_rows)
    if column.dtype.kind in "fmM":
        missing = ~np.isfinite(column)
    elif column.dtype.kind == "O":
        import pandas as pd

        missing = pd.isna(column)
    else:
        return column
    if missing.any():
        raise ValueError(f"{name} has a missing value, NaN or infinity in row {missing.argmax()}.")
    return column


def as_codes(values: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels of a grouping column, and each row's index among them."""
    column = as_labels(values, name, n_rows)
    try:
        return np.unique(column, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of different types: {error}") from error


def split_classes(y: ArrayLike, n_rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The two labels, sorted, and a mask of the rows that have the second. Sorts no rows."""
    labels = as_labels(y, "y", n_rows)
    if len(labels) == 0:
        raise ValueError("y is empty; two classes are needed.")
    other = labels != labels[0]
    if not other.any():
        raise ValueError(f"y has only one class, {labels[:1].tolist()[0]!r}; two are needed.")
    second = other.argmax()
    try:
        if (other & (labels != labels[second])).any():
            raise ValueError(_too_many_classes(np.unique(labels)))
        classes = np.sort(labels[[0, second]])
    except TypeError as error:
        raise ValueError(f"y mixes labels of different types: {error}") from error
    return classes, other if classes[1] == labels[second] else ~other


def _too_many_classes(found: np.ndarray) -> str:
    shown = ", ".join(map(repr, found[:5].tolist())) + (", ..." if len(found) > 5 else "")
    continuous = found.dtype.kind == "f" and (found % 1 != 0).any()
    kind = "continuous values" if continuous else "classes"
    return f"Only binary classification is supported. y has {len(found)} {kind}: {shown}."


def as_weights(sample_weight: ArrayLike | None, positive: np.ndarray) -> np.ndarray | None:
    """Non-negative weights that leave something of each class, or None."""
    if sample_weight is None:
        return None
    weight = as_numbers(sample_weight, "sample_weight", len(positive))
    if weight.min() < 0:
        raise ValueError(f"sample_weight is negative in row {(weight < 0).argmax()}.")
    for side, rows in (("positive", positive), ("negative", ~positive)):
        if not weight[rows].any():
            raise ValueError(
                f"sample_weight is zero for every {side} row, which leaves at most one class."
            )
    return weight


def as_fraction(value: Any, name: str) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0.0 < float(value) < 1.0:
        raise ValueError(f"{name} must be a number strictly between 0 and 1, not {value!r}.")
    return float(value)
