"""Rows for a booster to stop on, which are never the rows that it is about to predict."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from elam_cvx.errors import BlendWarning
from elam_cvx.stacking.folds import Fold, make_folds
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows

_PARTS = 5  # one of which is held out
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
_VALIDATION = ("eval_set", "eval_X", "X_val")


def _booster(model: Any) -> Any:
    """A search hands its arguments on."""
    return _booster(model.estimator) if hasattr(model, "refit") else model


def lacks_validation(model: Any, arguments: Mapping[str, Any]) -> bool:
    """Whether the model, or a pipeline's last step, is to stop early but has no rows to stop on."""
    booster = _booster(model[-1] if isinstance(model, Pipeline) else model)
    if not has_fit_parameter(booster, "eval_set") or any(_validation_sets(arguments)):
        return False
    settings = booster.get_params() | {key.split("__")[-1]: v for key, v in arguments.items()}
    callbacks = settings.get("callbacks") or ()
    return any((settings.get(key) or 0) > 0 for key in _PATIENCE) or any(
        "EarlyStopping" in type(callback).__name__ for callback in callbacks
    )


def hold_out(rows: Rows) -> Fold:
    """Stratified, and with groups kept whole."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BlendWarning)  # of fewer parts, which is harmless here
        return make_folds(_PARTS, rows, 0)[0]


def validation_arguments(model: Any, rows: Rows) -> dict[str, Any]:
    """In the words of LightGBM or of XGBoost."""
    booster, arguments = _booster(model), dict[str, Any](eval_set=[(rows.X, rows.y)])
    if has_fit_parameter(booster, "eval_X"):
        arguments = {"eval_X": (rows.X,), "eval_y": (rows.y,)}
    for key in ("eval_sample_weight", "sample_weight_eval_set"):
        if rows.weight is not None and has_fit_parameter(booster, key):
            arguments[key] = [rows.weight]
    return arguments | ({"verbose": False} if has_fit_parameter(booster, "verbose") else {})


def relabelled(arguments: Mapping[str, Any], classes: np.ndarray) -> dict[str, Any]:
    """With the validation labels as their positions in the sorted ``classes``."""

    def codes(y: Any) -> Any:
        return tuple(map(codes, y)) if isinstance(y, tuple) else classes.searchsorted(y)

    changed = dict(arguments)
    for key, value in arguments.items():
        if key.split("__")[-1] == "eval_set" and value is not None:
            changed[key] = [(X, codes(y)) for X, y in _pairs(value)]
        elif key.split("__")[-1] in ("eval_y", "y_val") and value is not None:
            changed[key] = codes(value)
    return changed


def check_validation(arguments: Mapping[str, Any], X: Any) -> None:
    """Refuse validation rows that are taken from X, since each of those is predicted in some fold.

    Fresh rows match one of X about as often as its own rows match each other.
    """
    for key, rows in _validation_sets(arguments):
        seen = rows is X
        if not seen and getattr(rows, "shape", (0,))[1:] == getattr(X, "shape", (0, -1))[1:]:
            own, theirs = _hashes(X), _hashes(rows)
            counts = np.unique(own, return_counts=True)[1]
            by_chance = 1 - ((counts == 1).sum() - 1) / (len(own) + 1)
            noise = 5 * np.sqrt(by_chance * (1 - by_chance) * (1 / len(own) + 1 / len(theirs)))
            seen = np.isin(theirs, own).mean() > 1.1 * by_chance + noise
        if seen:
            raise ValueError(
                f"{key} holds rows of X, so early stopping would see the rows that it predicts. "
                "Give rows that are not in X; or give none, and a booster that stops early gets a "
                "fifth of each training fold."
            )


def _pairs(eval_set: Any) -> list[Any]:
    return [eval_set] if isinstance(eval_set, tuple) else list(eval_set)


def _validation_sets(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in arguments.items():
        if value is not None and (name := key.split("__")[-1]) in _VALIDATION:
            if name == "eval_set":
                value = tuple(pair[0] for pair in _pairs(value) if isinstance(pair, list | tuple))
            yield from ((key, rows) for rows in (value if isinstance(value, tuple) else [value]))


def _hashes(X: Any) -> np.ndarray:
    import pandas as pd

    if is_sparse(X):
        X = X.tocsr() @ np.random.default_rng(0).normal(size=(X.shape[1], 1))
    cells = np.asarray(X)
    with np.errstate(over="ignore"):  # boosters see float32, whatever type the numbers came in
        frame = pd.DataFrame(cells.astype(np.float32) if cells.dtype.kind in "biuf" else cells)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
