"""Scores with a column for each class: an array (rows, classes, models), or a mapping by model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from elam_cvx.text import listed
from elam_cvx.validation.class_names import class_columns, label_text
from elam_cvx.validation.columns import (
    FILLING,
    as_array,
    as_floats,
    check_aligned,
    column_names,
    is_mapping,
)

_AXIS_ENTRIES = 100_000  # of the sample that the order of the axes is judged on
_AXIS_ERRORS = 3.0  # standard errors of a correlation


def has_class_axis(scores: Any) -> bool:
    if is_mapping(scores):
        return any(
            _is_by_label(each) or np.shape(each)[1:] not in ((), (1,)) for each in scores.values()
        )
    if isinstance(scores, list | tuple):
        return (
            bool(scores)
            and isinstance(scores[0], Sequence | np.ndarray)
            and any(isinstance(cell, list | tuple | np.ndarray) for cell in scores[0])
        )
    return getattr(scores, "ndim", 0) == 3


def with_label_columns(scores: Any, n_labels: int) -> Any:
    """Turn each model's list of (n_rows, 2) arrays, one a label, into a matrix of the labels.

    Such a list is what ``predict_proba`` gives for several labels. Other scores stay as they are.
    """
    if is_mapping(scores) and any(map(_is_by_label, scores.values())):
        return {
            name: _label_matrix(given, f"Model {str(name)!r}") if _is_by_label(given) else given
            for name, given in scores.items()
        }
    if isinstance(scores, list | tuple) and scores and all(map(_is_by_label, scores)):
        matrices = {f"x{j}": _label_matrix(given, f"Model {j}") for j, given in enumerate(scores)}
        check_aligned(matrices)
        return np.stack(list(matrices.values()), axis=-1)
    if not _is_by_label(scores) or len(scores) != n_labels:
        return scores
    # A list of rows, each of shape (labels, models), has the same form if there are two models.
    may_be_rows = all(len(part) == n_labels for part in scores)
    if may_be_rows and not all(np.allclose(np.sum(part, axis=1), 1) for part in scores):
        return scores
    return _label_matrix(scores, "scores")[..., None]


def _is_by_label(given: Any) -> bool:
    is_list = isinstance(given, list | tuple) and len(given) > 1
    return is_list and all(getattr(part, "ndim", 0) == 2 for part in given)


def _label_matrix(parts: Sequence[Any], owner: str) -> np.ndarray:
    for k, part in enumerate(parts):
        if part.shape != (len(parts[0]), 2):
            raise ValueError(
                f"{owner} is a list with an array for each label, so each needs the shape "
                f"({len(parts[0])}, 2): the scores of 0 and of 1. Array {k} has {part.shape}."
            )
    return np.column_stack([as_array(part, owner)[:, 1] for part in parts])


def in_class_order(columns: dict[int, str], classes: Sequence[Any], owner: str) -> list[str]:
    if absent := [label_text(label) for k, label in enumerate(classes) if k not in columns]:
        raise ValueError(
            f"{owner} has no column for the class {listed(absent)}. Give it one for each class, "
            "named after it; zeros will do for a class that the model never saw."
        )
    return [columns[k] for k in range(len(classes))]


def models_in(names: Sequence[str], classes: Sequence[Any]) -> dict[str, list[str]]:
    """Return each model's columns in the order of the classes, from names such as ``xgb_cat``."""
    return {
        model or "model": in_class_order(columns, classes, f"The model {model!r}")
        for model, columns in class_columns(names, classes).items()
        if len(columns) > 1
    }


def class_matrix(given: Any, classes: Sequence[Any], model: str) -> np.ndarray:
    """Return one model's scores, of shape (n_rows, n_classes).

    A frame's columns go by their names.
    """
    owner, names = f"Model {model!r}", column_names(given)
    matrix = as_floats(as_array(given, owner), owner)
    counted = tuple(map(str, range(len(classes))))
    if names is not None and (names != counted or set(names) == set(map(label_text, classes))):
        columns = max(class_columns(names, classes).values(), key=len, default={})
        if not columns:
            raise ValueError(
                f"{owner} has the columns {listed(names)}, whose names do not match the classes "
                f"{listed(map(label_text, classes))}. Name the columns after the classes, or pass "
                "an array with the columns in that order."
            )
        order = [names.index(name) for name in in_class_order(columns, classes, owner)]
        if len(names) > len(order):
            extra = [name for name in names if name not in columns.values()]
            raise ValueError(f"{owner} has the column {listed(extra)}, which is no class of y.")
        matrix = matrix[:, order]
    check_class_axis(matrix.shape[1:], classes, owner, matrix.shape)
    return matrix


def as_class_scores(scores: Any, classes: Sequence[Any]) -> np.ndarray:
    """Return an array of shape (n_rows, n_classes, n_models), with the classes in this order."""
    scores = with_label_columns(scores, len(classes))
    if not is_mapping(scores):
        array = as_floats(as_array(scores, "scores"), "scores")
        if array.ndim != 3 or not array.size:
            raise ValueError(
                "scores must have the shape (rows, classes, models), or be a mapping from models "
                f"to (rows, classes); its shape is {array.shape}."
            )
        check_class_axis(array.shape[1:2], classes, "scores", array.shape)
        check_axis_order(array)
        return array
    matrices = {name: class_matrix(given, classes, str(name)) for name, given in scores.items()}
    check_aligned(scores)
    return np.stack(list(matrices.values()), axis=-1)


def one_class(scores: Any, classes: Sequence[Any] | np.ndarray, label: Any) -> Any:
    """Return the scores of the class ``label``, as a matrix or a mapping to vectors."""
    place = list(classes).index(label)
    if not is_mapping(scores):
        return as_class_scores(scores, list(classes))[:, place]
    check_aligned(scores)
    return {
        name: class_matrix(given, list(classes), str(name))[:, place]
        if has_class_axis({name: given})
        else given
        for name, given in scores.items()
    }


def check_finite_scores(
    array: np.ndarray, classes: Sequence[Any], names: Sequence[str], gaps: bool = False
) -> None:
    if not (finite := ~np.isinf(array) if gaps else np.isfinite(array)).all():
        row, k, j = map(int, np.unravel_index(finite.argmin(), array.shape))
        raise ValueError(
            f"scores has NaN or infinity in row {row}, for the model {names[j]!r} and the class "
            f"{label_text(classes[k])!r}." + (f" {FILLING}" if np.isnan(array[row, k, j]) else "")
        )


def check_axis_order(array: np.ndarray, is_positive: np.ndarray | None = None) -> None:
    """Refuse an array of as many models as classes, if its last two axes look swapped.

    They do if the models' axis sums to 1 and the classes' does not. Given which rows have each
    class, they also do if the scores follow the classes along the models' axis alone.
    """
    if array.shape[1] != array.shape[2]:
        return
    step = max(1, array.size // _AXIS_ENTRIES)
    some = np.nan_to_num(array[::step].astype(float), posinf=0, neginf=0)
    over_classes, over_models = (np.allclose(some.sum(axis), 1, atol=0.01) for axis in (1, 2))
    swapped = over_models and not over_classes
    if is_positive is not None and not over_classes:
        marks, some = _standardised(is_positive[::step].astype(float)), _standardised(some)
        as_given, as_swapped = (
            np.einsum(f"n{axis},nkj->", marks, some) / some.size for axis in "kj"
        )
        swapped |= as_swapped > 2 * abs(as_given) + _AXIS_ERRORS / np.sqrt(len(some))
    if swapped:
        raise ValueError(
            f"scores of shape {array.shape} looks like (rows, models, classes), but must be (rows, "
            "classes, models). Pass scores.swapaxes(1, 2), or a mapping by model."
        )


def _standardised(values: np.ndarray) -> np.ndarray:
    values = values / np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1.0)


def check_class_axis(
    width: tuple[int, ...], classes: Sequence[Any], owner: str, shape: Any
) -> None:
    if width != (len(classes),):
        raise ValueError(
            f"{owner} has the shape {shape}, but needs a column for each of the {len(classes)} "
            f"classes, in the order {listed(map(label_text, classes))}."
        )
