"""Checks of scores, labels and weights that name the argument, and the row at fault.

``where`` places a run of streamed rows in a message. Some phrases are scikit-learn's, since its
estimator checks look for them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from elam_cvx.errors import NoPairsError
from elam_cvx.validation.mask_labels import own_labels
from elam_cvx.validation.settings import check_distinct

EXACT_INTEGERS = 2**53  # up to here, a float64 holds every integer
FILLING = 'A blend that is fitted with missing="fill" predicts a missing score from the others.'
_MOST_LABELS = 12
_CHUNK_ENTRIES = 1 << 17  # about a megabyte, which stays in cache
_FOR_SEVERAL_CLASSES = (
    " For several classes, a blend takes scores of shape (rows, classes, models). A "
    "StackingClassifier does not give those: use ELAMClassifier in its place."
)


class _NotNumbers(ValueError, TypeError):
    """The error for a cell that is neither text nor a number, a ``TypeError`` for scikit-learn."""


def chunks(n_rows: int, n_columns: int = 1) -> Iterator[slice]:
    """Yield slices of rows, so that no temporary array grows with the data."""
    step = max(_CHUNK_ENTRIES // max(n_columns, 1), 1024)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def as_array(values: Any, name: str) -> np.ndarray:
    """Convert to an array, without looking under a mask or wrapping a sparse matrix whole."""
    if is_sparse(values):
        return values.toarray()
    if hasattr(values, "_mask") and isinstance(values, np.ma.MaskedArray) and values.mask.any():
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(f"{name} has a masked cell in row {row}. Fill it in or remove the row.")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal length.") from error


def as_column(values: Any, name: str, n_rows: int | None = None, where: str = "") -> np.ndarray:
    """Return ``values`` as an array of shape (n_rows,), taken by position."""
    column = as_array(values, name)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} must have one value a row, but its shape is {column.shape}.")
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(
            f"{name} has length {len(column)}, but there are {n_rows} rows{where}: "
            "their lengths must be equal."
        )
    return column


def as_floats(values: np.ndarray, name: str) -> np.ndarray:
    """Return the values as floats, without a copy if they are float32 or float64.

    Anything missing becomes NaN.
    """
    if values.dtype in (np.float32, np.float64):
        return values
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} must hold real numbers, not dates or durations.")
    if values.dtype.kind == "O":
        import pandas as pd

        values = np.where(pd.isna(values), np.nan, values)
    try:
        floats = values.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise _NotNumbers(f"{name} must hold real numbers: {error}") from error
    if values.dtype.kind in "iuO" and values.itemsize == 8:
        check_exact(values[np.abs(floats) >= EXACT_INTEGERS].tolist(), name)
    return floats


def check_exact(values: Sequence[Any], name: str) -> None:
    """Refuse integers that a float64 would round, which could change their differences entirely."""
    for value in values:
        if isinstance(value, int | np.integer) and int(value) != float(value):
            raise ValueError(
                f"{name} holds the integer {value}, which a float64 would round. Subtract a "
                "constant from it, which changes no ranking; or convert it to float yourself."
            )


def as_numbers(values: Any, name: str, n_rows: int | None = None, where: str = "") -> np.ndarray:
    """Return ``values`` as a finite float64 column."""
    column = as_floats(as_column(values, name, n_rows, where), name).astype(float, copy=False)
    if len(column) and not (math.isfinite(column.min()) and math.isfinite(column.max())):
        raise ValueError(
            f"{name} has NaN or infinity in row {np.isfinite(column).argmin()}{where}."
        )
    return column


def as_weights(values: Any, n_rows: int, where: str = "") -> np.ndarray:
    weight = as_numbers(values, "sample_weight", n_rows, where)
    if weight.min(initial=0.0) < 0:
        raise ValueError(f"sample_weight is negative in row {(weight < 0).argmax()}{where}.")
    return weight


def as_labels(values: Any, name: str, n_rows: int | None = None, where: str = "") -> np.ndarray:
    """Return ``values`` as a column with nothing missing."""
    column = as_column(values, name, n_rows, where)
    if column.dtype.kind in "fmM":
        missing = ~np.isfinite(column)
    elif column.dtype.kind == "O":
        import pandas as pd

        missing = pd.isna(column)
    else:
        return column
    if missing.any():
        raise ValueError(
            f"{name} has a missing value, NaN or infinity in row {missing.argmax()}{where}."
        )
    return column


def as_codes(values: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels of a grouping column, and each row's index among them."""
    column = as_labels(values, name, n_rows)
    try:
        return np.unique(column, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of different types: {error}") from error


def distinct_labels(y: np.ndarray, most: int = _MOST_LABELS) -> list[Any]:
    """Return the labels in ``y``, up to the first few, found without a sort."""
    found: list[Any] = list(y[:1])
    for rows in chunks(len(y)):
        chunk = y[rows]
        new = chunk != found[0]
        for label in found[1:]:
            new &= chunk != label
        while len(found) < most and new[first := new.argmax()]:
            found.append(chunk[first])
            new &= chunk != found[-1]
    return found


def is_continuous(labels: Sequence[Any]) -> bool:
    return any(isinstance(label, float | np.floating) and label % 1 for label in labels)


def two_classes(
    labels: list[Any], dtype: np.dtype | None = None, pos_label: Any = None
) -> np.ndarray:
    """Return the negative and the positive label, which by default is the greater."""

    def shown() -> str:
        return ", ".join(repr(np.asarray(label).tolist()) for label in labels[:5])

    if len(labels) < 2:
        found = f"has only one class, {shown()}" if labels else "is empty"
        raise NoPairsError(f"y {found}; two classes are needed to form pairs.")
    if len(labels) > 2:
        continuous = is_continuous(labels)
        advice = "" if continuous else _FOR_SEVERAL_CLASSES
        if not isinstance(labels[0], str):
            advice += " To rank by grades, use elam_cvx.labels.Graded(y) or ELAMRanker."
        raise ValueError(
            "Only binary classification is supported. y must have two classes, but has "
            f"{min(len(labels), _MOST_LABELS)}{' or more' if len(labels) >= _MOST_LABELS else ''} "
            f"{'continuous values' if continuous else 'classes'}: {shown()}.{advice}"
        )
    try:
        classes = np.array(sorted(labels), dtype)
    except TypeError as error:
        raise ValueError(f"y mixes labels of different types: {shown()}.") from error
    if pos_label is None:
        return classes
    if np.ndim(pos_label) or pos_label not in list(classes):
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels in y: {shown()}.")
    return classes if classes[1] == pos_label else classes[::-1].copy()


def check_masses(classes: np.ndarray, has_weight: Sequence[Any]) -> None:
    """Refuse sample weights that leave a class with none.

    ``has_weight`` is for the positives, and then the negatives.
    """
    for side, label, has in zip(
        ("positive", "negative"), own_labels(classes)[::-1], has_weight, strict=True
    ):
        if not has:
            named = "" if isinstance(label, bool) else f" (class {label!r})"
            raise NoPairsError(
                f"sample_weight is zero for every {side} row{named}, which leaves at most one "
                "class."
            )


def column_keys(table: Any) -> Any:
    """Return a frame's column names, or a mapping's keys; None for anything else."""
    if hasattr(type(table), "column_names"):  # PyArrow's columns are its data
        return table.column_names
    keys = table if is_mapping(table) else getattr(table, "columns", None)
    return None if keys is None else list(keys)


def column_names(table: Any) -> tuple[str, ...] | None:
    """Return a frame's column names or a mapping's keys as text, or else None."""
    keys = column_keys(table)
    return None if keys is None else tuple(map(str, keys))


def column_kinds(X: Any) -> dict[str, Any]:
    """Return what a file would not say of a frame: "text", or a column's categories in order."""
    kinds: dict[str, Any] = {}
    for name, column in X.items() if hasattr(X, "iloc") and X.ndim == 2 else ():
        if column.dtype.name == "category":
            kinds[str(name)] = {
                "levels": column.cat.categories.tolist(),
                "ordered": bool(column.cat.ordered),
            }
        elif column.dtype.kind == "O" and isinstance(next(iter(column.dropna()), None), str):
            kinds[str(name)] = "text"
    return kinds


def is_mapping(scores: Any) -> bool:
    return isinstance(scores, Mapping) and not is_sparse(scores)  # one sparse format is a dict


def check_aligned(scores: Mapping[Any, Any]) -> None:
    """Refuse a mapping whose values disagree on the order of the rows, which go by position."""
    if not scores:
        raise ValueError("scores is an empty mapping. Give the scores of each model.")
    first = next(iter(scores))
    indexed = [name for name, column in scores.items() if hasattr(column, "iloc")]
    for name, given in scores.items():
        title = f"Column {str(name)!r} of scores"
        if len(given) != len(scores[first]):
            raise ValueError(
                f"{title} has length {len(given)}, and {first!r} {len(scores[first])}."
            )
        if name in indexed and not given.index.equals(scores[indexed[0]].index):
            raise ValueError(
                f"{title} has another index than {indexed[0]!r}. Align them, as "
                "pandas.DataFrame(scores) does, or pass arrays."
            )


def _stacked(scores: Mapping[Any, Any]) -> np.ndarray:
    titled = {f"Column {str(name)!r} of scores": given for name, given in scores.items()}
    columns = [as_floats(as_column(given, title), title) for title, given in titled.items()]
    check_aligned(scores)
    return np.array(columns).T


def model_names(given: Any, n_models: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"x{k}" for k in range(n_models))
    names = (given,) if isinstance(given, str) else tuple(str(name) for name in given)
    if len(names) != n_models:
        raise ValueError(f"names has {len(names)} entries, but scores has {n_models} columns.")
    check_distinct(names, "The list of models", "Rename one.")
    return names


def as_scores(scores: Any, names: Sequence[str] | None = None) -> Any:
    """Return the scores as a matrix of floats, without a copy if they are one already.

    See also `check_finite`.
    """
    if hasattr(scores, "tocsr"):
        matrix = _as_csr(scores) if scores.ndim == 2 else scores
    elif is_mapping(scores):
        matrix = _stacked(scores)
    elif hasattr(scores, "sparse") and all(dtype.fill_value == 0 for dtype in scores.dtypes):
        matrix = _as_csr(scores.sparse.to_coo())
    else:
        matrix = as_array(scores, "scores")
        _check_mixed_columns(scores, matrix)
    if matrix.ndim != 2:
        raise ValueError(
            f"scores must have a row a sample and a column a model, not shape {matrix.shape}. "
            "Reshape your data: reshape(-1, 1) for one model, reshape(1, -1) for one sample."
        )
    if is_sparse(matrix):
        return matrix
    if matrix.dtype.kind not in "OUS":
        return as_floats(matrix, "scores")
    converted = np.empty(matrix.shape, order="F")
    for j, name in enumerate(names or column_names(scores) or model_names(None, matrix.shape[1])):
        converted[:, j] = as_floats(matrix[:, j], f"Column {name!r} of scores")
    return converted


def _check_mixed_columns(scores: Any, matrix: np.ndarray) -> None:
    """Check the integers of a frame or a list, which NumPy rounds if floats stand beside them."""
    if isinstance(scores, np.ndarray) or matrix.dtype != float or matrix.ndim != 2:
        return
    if isinstance(scores, list | tuple):
        places = np.argwhere(np.abs(matrix) >= EXACT_INTEGERS).tolist()
        check_exact([scores[i][j] for i, j in places], "scores")
    for j, key in enumerate(column_keys(scores) or ()):
        column = scores.iloc[:, j] if hasattr(scores, "iloc") else scores[key]
        as_floats(np.asarray(column), f"Column {str(key)!r} of scores")


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def _as_csr(scores: Any) -> Any:
    """Return a CSR matrix in float64, with each row's entries in order and none twice."""
    from scipy import sparse

    matrix = sparse.csr_array(scores)
    matrix.data = as_floats(matrix.data, "scores").astype(float, copy=False)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def check_finite(matrix: Any, names: Sequence[str], where: str = "", gaps: bool = False) -> None:
    """Refuse scores that are NaN or infinite.

    With ``gaps``, NaN stands for a missing score, and only infinity is refused.
    """

    def refuse(value: float, row: int, column: int) -> None:
        fault, remedy = ("NaN", f" {FILLING}") if np.isnan(value) else ("infinity", "")
        place = f"in row {row}{where}, column {names[column]!r}"
        raise ValueError(f"scores has {fault} {place}.{remedy}")

    if is_sparse(matrix):
        for k in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
            refuse(matrix.data[k], matrix.indptr.searchsorted(k, "right") - 1, matrix.indices[k])
        return
    for rows in chunks(*matrix.shape):
        if not (finite := ~np.isinf(matrix[rows]) if gaps else np.isfinite(matrix[rows])).all():
            row, column = np.argwhere(~finite)[0]
            refuse(matrix[rows][row, column], rows.start + row, column)


def check_some_score(has_none: np.ndarray) -> None:
    """Refuse the rows that this mask marks. It may have a column for each class."""
    if has_none.any():
        raise ValueError(
            f"Row {np.argwhere(has_none)[0, 0]} has no score at all, so there is nothing to fill "
            "it in from. Remove the row."
        )


def is_by_name(w: Any) -> bool:
    """Tell whether ``w`` is a mapping, or a Series with names for its index."""
    return hasattr(w, "keys") and (
        not hasattr(w, "iloc") or isinstance(next(iter(w.keys()), 0), str)
    )


def as_vector(
    w: Any, name: str, names: Sequence[str], missing: float = 0.0, finite: bool = True
) -> np.ndarray:
    """Return a private copy of one weight a model: in order, or as a mapping by name."""
    if is_by_name(w):
        given = {str(key): value for key, value in w.items()}
        if unknown := sorted(given.keys() - set(names)):
            raise ValueError(f"{name} names the unknown model {unknown[0]!r}.")
        w = [given.get(model, missing) for model in names]
    vector = as_floats(as_array(w, name), name).astype(float)
    if vector.shape != (len(names),):
        raise ValueError(
            f"{name} must hold one number for each of {len(names)} models; "
            f"its shape is {vector.shape}."
        )
    if (bad := ~np.isfinite(vector) if finite else np.isnan(vector)).any():
        fault = "NaN or infinite" if finite else "NaN"
        raise ValueError(f"{name} is {fault} for model {names[int(bad.argmax())]!r}.")
    return vector
