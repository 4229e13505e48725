"""The scores of fitted base models. This code runs on the workers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from elam_cvx.stacking.base_models import SCORE_METHODS, final_estimator, is_family
from elam_cvx.validation.rows import count_rows
from elam_cvx.validation.targets import PositiveClass, Wanted


def score_columns(
    model: Any,
    X: Any,
    positive: Wanted,
    members: Sequence[int] | None = None,
    trained_on: list[Any] | None = None,
    gaps: bool = False,
) -> np.ndarray:
    """Return a fitted model's scores for the positive class, of shape (n_samples, n_columns).

    There is one column, from the first of ``predict_proba``, ``decision_function`` and
    ``predict`` that the model has; or, for a family, one for each of ``members``.
    If all of several classes are wanted, a middle axis has those, and ``trained_on`` lists the
    classes that the model was fitted on, if it may have missed some. With ``gaps``, the model may
    give NaN for a row that it cannot score.
    """
    if not isinstance(positive, PositiveClass):
        scores = _class_scores(model, X, positive, trained_on or positive)
        return _checked_scores(scores, count_rows(X), gaps)[..., None]
    if is_family(model):
        return family_scores(model.predict_members(X, members), count_rows(X), positive)
    method = next(name for name in SCORE_METHODS if hasattr(model, name))
    classes = list(getattr(model, "classes_", ()))
    pos_label = positive.place if classes == [0, 1] else positive.label  # they may be codes
    if classes and (len(classes) != 2 or pos_label not in classes):
        shown = np.asarray(classes).tolist()
        raise ValueError(f"its classes are {shown}, not the two labels of y")
    side = classes.index(pos_label) if classes else positive.place
    output = np.asarray(getattr(model, method)(X))
    if method == "predict" and classes:
        output = output == pos_label
    elif output.ndim == 2 and output.shape[1] == 2:
        output = output[:, side]
    elif side == 0:
        output = 1 - output if method == "predict_proba" else -output
    if output.ndim != 1 and output.shape[1:] != (1,):
        raise ValueError(f"its {method} returned shape {output.shape}")
    return _checked_scores(output.reshape(-1, 1), count_rows(X), gaps)


def _class_scores(model: Any, X: Any, labels: list[Any], trained_on: list[Any]) -> np.ndarray:
    method = next(name for name in SCORE_METHODS if hasattr(model, name))
    known = np.asarray(getattr(model, "classes_", labels)).tolist()
    codes = known == list(range(len(trained_on)))  # as a learner that refuses the labels gets them
    known = trained_on if codes else known
    shape = getattr(final_estimator(model), "decision_function_shape", None)
    if method == "decision_function" and shape == "ovo":
        raise ValueError(
            "with decision_function_shape='ovo' its columns are pairs of classes. Set that to 'ovr'"
        )
    if not set(known) <= set(labels):
        raise ValueError(f"its classes are {known}, not those of y")
    output = np.asarray(getattr(model, method)(X))
    if method == "predict":
        output = output.reshape(-1, 1) == (np.arange(len(known)) if codes else np.array(known))
    elif method == "decision_function" and len(known) < len(labels):
        absent = next(label for label in labels if label not in known)
        raise ValueError(f"it was trained without the class {absent!r}, and has no probabilities")
    if output.shape[1:] != (len(known),):
        raise ValueError(f"its {method} returned shape {output.shape} for {len(known)} classes")
    scores = np.zeros((len(output), len(labels)))
    scores[:, [labels.index(label) for label in known]] = output
    return scores


def family_scores(output: Any, n_rows: int, positive: PositiveClass) -> np.ndarray:
    """Return the positive class's scores, given a family's probabilities of the greater label."""
    scores = _checked_scores(output, n_rows)
    return scores if positive.place else 1 - scores


def _checked_scores(output: Any, n_rows: int, gaps: bool = False) -> np.ndarray:
    scores = np.asarray(output, dtype=np.float64)
    if scores.ndim != 2 or len(scores) != n_rows:
        raise ValueError(f"it returned scores of shape {scores.shape} for {n_rows} rows")
    bad = (np.isinf(scores) if gaps else ~np.isfinite(scores)).any(axis=1)
    if bad.any():
        hint = "" if np.isinf(scores).any() else '; missing="fill" takes NaN for a missing score'
        raise ValueError(f"it returned NaN or infinity for {bad.sum()} of {n_rows} rows" + hint)
    return scores


def used_columns(
    models: Sequence[tuple[str, Any]],
    widths: Sequence[int],
    used: np.ndarray,
    X: Any,
    positive: Wanted,
    gaps: bool = False,
) -> list[np.ndarray]:
    """Return the score columns at the positions ``used``. No other model is asked.

    ``models`` holds (name, fitted model) pairs, and ``widths`` how many columns each gives.
    """
    columns: list[np.ndarray] = []
    start = 0
    for (name, model), width in zip(models, widths, strict=True):
        members = (used[(used >= start) & (used < start + width)] - start).tolist()
        start += width
        if members:
            columns.extend(
                np.moveaxis(_named_columns(name, model, X, positive, members, gaps), -1, 0)
            )
    return columns


def all_columns(
    models: Mapping[str, Any], X: Any, positive: Wanted, gaps: bool = False
) -> np.ndarray:
    """Return every model's score on ``X``, whatever its weight, of shape (n_samples, n_models)."""
    return np.concatenate(
        [_named_columns(n, models[n], X, positive, None, gaps) for n in models], -1
    )


def _named_columns(
    name: str, model: Any, X: Any, positive: Wanted, members: Sequence[int] | None, gaps: bool
) -> np.ndarray:
    try:
        return score_columns(model, X, positive, members, gaps=gaps)
    except Exception as error:
        raise ValueError(describe_failure(name, "to predict", error)) from error


def describe_failure(name: str, where: str, error: Exception) -> str:
    return f"Base model {name!r} failed {where}: {type(error).__name__}: {error}"
