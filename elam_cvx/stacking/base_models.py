"""The list of base models, and what each can take."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from elam_cvx.stacking.arguments import can_be_weighted
from elam_cvx.validation.rows import Rows, take
from elam_cvx.validation.settings import check_distinct

_LONE_FAMILY = "family"
SCORE_METHODS = ("predict_proba", "decision_function", "predict")


def is_family(model: Any) -> bool:
    """Tell whether the model gives several score columns; see `LogisticFamily`."""
    return hasattr(model, "predict_members") and hasattr(model, "member_names")


def listed_models(estimators: Any) -> list[tuple[str, Any]]:
    """Return the (name, model) pairs, or none if ``estimators`` is anything else."""
    if isinstance(estimators, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in estimators
    ):
        return [(name, model) for name, model in estimators]
    return []


def checked_models(estimators: Any, rows: Rows) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Return the models that are not dropped, and the names of each one's score columns."""
    listed = [(_LONE_FAMILY, estimators)] if is_family(estimators) else listed_models(estimators)
    models = {name: m for name, m in listed if not (isinstance(m, str) and m == "drop")}
    if not models:
        raise ValueError(
            "estimators must be a list of at least one (name, estimator) pair, or a family; "
            f"not {estimators!r}."
        )
    check_distinct([name for name, _ in listed], "estimators", "Rename one.")
    columns = {name: [name] for name in models}
    for name, model in models.items():
        _check_model(name, model, rows)
        if is_family(model):
            prefix = "" if model is estimators else f"{name}:"
            columns[name] = [prefix + member for member in model.member_names(rows.X)]
    check_distinct(chain(*columns.values()), "The list of score columns", "Rename one.")
    return models, columns


def _check_model(name: str, model: Any, rows: Rows) -> None:
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise ValueError(f"Base model {name!r} must be an estimator object, not {model!r}.")
    # A StackingClassifier has these methods only once it is fitted; its class always has them.
    last = model[-1] if isinstance(model, Pipeline) and model.steps else model
    scores = any(hasattr(owner, m) for owner in (last, type(last)) for m in SCORE_METHODS)
    if not (scores or is_family(model)):
        raise ValueError(f"Base model {name!r} has none of {', '.join(SCORE_METHODS)}.")
    if len(rows.classes) > 2 and (
        is_family(model) or (isinstance(model, BaseEstimator) and is_regressor(model))
    ):
        raise ValueError(
            f"Only binary classification is supported by the base model {name!r}, and y has "
            f"{len(rows.classes)} classes."
        )
    if rows.weight is not None and not can_be_weighted(model):
        raise ValueError(
            f"Base model {name!r} cannot take sample_weight. Replace it, or fit without weights."
        )
    if is_pairwise(model) and getattr(rows.X, "shape", None) != (len(rows), len(rows)):
        raise ValueError(
            f"Base model {name!r} takes a precomputed matrix, so X must be a square array with a "
            "row and a column for each sample."
        )
    if is_pairwise(model) and not rows.counted.all():
        raise ValueError(
            f"Base model {name!r} takes a precomputed matrix, which cannot have rows of weight 0. "
            "Remove those rows and their columns."
        )


def is_search(model: Any) -> bool:
    """Tell whether ``model`` tunes another one, as ``GridSearchCV`` does."""
    return hasattr(model, "refit") and hasattr(model, "estimator")


def final_estimator(model: Any) -> Any:
    """Return the fitted estimator whose output a pipeline, a search or a frozen model hands on."""
    if isinstance(model, FrozenEstimator):
        return final_estimator(model.estimator)
    if isinstance(model, Pipeline):
        return final_estimator(model[-1])
    return final_estimator(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def frozen_names(estimators: Any) -> list[str]:
    """Return the names of the (name, model) pairs that are frozen, in whole or in part."""

    def parts(model: Any) -> list[Any]:
        return [model, *(model.get_params().values() if hasattr(model, "get_params") else ())]

    return [
        name
        for name, model in listed_models(estimators)
        if any(isinstance(part, FrozenEstimator) for part in parts(model))
    ]


def is_pairwise(model: Any) -> bool:
    """Tell whether X's columns stand for the training rows, as with a precomputed kernel."""
    return isinstance(model, BaseEstimator) and get_tags(model).input_tags.pairwise


def rows_for(model: Any, X: Any, positions: np.ndarray, train: np.ndarray) -> Any:
    """Return some rows of X, as a model that is fitted on the rows ``train`` takes them."""
    return take(take(X, positions).T, train).T if is_pairwise(model) else take(X, positions)
