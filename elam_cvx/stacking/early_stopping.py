"""Rows for a booster to stop on, which are never the rows that it is about to predict."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from elam_cvx.errors import BlendWarning
from elam_cvx.stacking.base_models import is_search
from elam_cvx.stacking.features import row_hashes
from elam_cvx.stacking.folds import Fold, make_folds
from elam_cvx.validation.rows import Rows

_PARTS = 5  # one of which is held out
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
_VALIDATION = ("eval_set", "eval_X", "X_val")


def _booster(model: Any) -> Any:
    """Return the model inside any searches, which hand their arguments on to it."""
    return _booster(model.estimator) if is_search(model) else model


def lacks_validation(model: Any, arguments: Mapping[str, Any]) -> bool:
    """Tell whether a model or a pipeline's last step is to stop early, but has no rows for it."""
    booster = _booster(model[-1] if isinstance(model, Pipeline) else model)
    if not has_fit_parameter(booster, "eval_set") or any(_validation_sets(arguments)):
        return False
    settings = booster.get_params() | {key.split("__")[-1]: v for key, v in arguments.items()}
    callbacks = settings.get("callbacks") or ()
    return any((settings.get(key) or 0) > 0 for key in _PATIENCE) or any(
        "EarlyStopping" in type(callback).__name__ for callback in callbacks
    )


def hold_out(rows: Rows) -> Fold:
    """Split off stratified validation rows, and keep groups whole."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BlendWarning)  # of fewer parts, which is harmless here
        return make_folds(_PARTS, rows, 0)[0]


def validation_arguments(model: Any, rows: Rows) -> dict[str, Any]:
    """Return the arguments that give these rows to LightGBM or to XGBoost to stop on."""
    booster, arguments = _booster(model), dict[str, Any](eval_set=[(rows.X, rows.y)])
    for key in ("eval_sample_weight", "sample_weight_eval_set"):
        if rows.weight is not None and has_fit_parameter(booster, key):
            arguments[key] = [rows.weight]
    return arguments | ({"verbose": False} if has_fit_parameter(booster, "verbose") else {})


def request(model: Any, arguments: Mapping[str, Any]) -> None:
    """Make the booster in ``model`` ask for these arguments, as metadata routing requires."""
    with config_context(enable_metadata_routing=True):
        _booster(model).set_fit_request(**dict.fromkeys(arguments, True))


def as_eval_set(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments with ``eval_set`` in place of ``eval_X`` and ``eval_y``.

    LightGBM 4.7 encodes the labels of ``eval_set`` as it does y, but takes ``eval_y`` as it is.
    Coding them here would be wrong for a release that encodes both.
    """
    changed = dict(arguments)
    for key in arguments:
        prefix = key.removesuffix("eval_X")
        if key.split("__")[-1] == "eval_X" and arguments.get(f"{prefix}eval_y") is not None:
            X, y = changed.pop(key), changed.pop(f"{prefix}eval_y")
            pairs = zip(X, y, strict=True) if isinstance(X, tuple) else [(X, y)]
            changed[f"{prefix}eval_set"] = list(pairs)
    return changed


def relabelled(arguments: Mapping[str, Any], classes: np.ndarray) -> dict[str, Any]:
    """Return the arguments with each validation label replaced by its position in ``classes``."""

    def codes(y: Any) -> Any:
        if not np.isin(y, classes).all():
            raise ValueError("The validation rows have a class that the training rows lack.")
        return classes.searchsorted(y)

    changed = dict(arguments)
    for key, value in arguments.items():
        if key.split("__")[-1] == "eval_set" and value is not None:
            changed[key] = [(X, codes(y)) for X, y in _pairs(value)]
        elif key.split("__")[-1] == "y_val" and value is not None:
            changed[key] = codes(value)
    return changed


def check_validation(arguments: Mapping[str, Any], X: Any) -> None:
    """Refuse validation rows that are taken from X, since each of those is predicted in some fold.

    Fresh rows match one of X about as often as its own rows match each other.
    """
    for key, rows in _validation_sets(arguments):
        seen = rows is X
        if not seen and getattr(rows, "shape", (0,))[1:] == getattr(X, "shape", (0, -1))[1:]:
            own, theirs = row_hashes(X), row_hashes(rows)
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
